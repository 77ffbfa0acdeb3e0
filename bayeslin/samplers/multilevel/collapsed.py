"""Independence Metropolis on the few parameters that are left once the effects are integrated out.

The integral may be an unbiased estimate. A chain that keeps each estimate beside its point still
has the exact posterior (Andrieu and Roberts, 2009).
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import softmax

from bayeslin._utils.arrays import Array, slices
from bayeslin._utils.threads import parallel_map
from bayeslin.samplers.base import DeclinedError, Draws, Request
from bayeslin.samplers.independence.metropolis import run_chains
from bayeslin.samplers.independence.proposal_choice import Mixture, ProposalPilot
from bayeslin.samplers.multilevel.proposals import fitted_proposal
from bayeslin.samplers.multilevel.target import JointTarget
from bayeslin.samplers.target.normal import Normal

_EFFECT_COST = 1500  # In multiplications, for each draw that is kept.
_LEAST_EFFICIENCY = 0.06
_VANISHED = 5.0  # The fall in its log at which the noise is as good as none.
_STARTS = 32  # The states that the chains' first ones are chosen from.


class Collapsed:
    """A posterior without its effects. A state is a point, and then what was drawn to weigh it.

    Attributes
    ----------
    first_guess, skewed
        A normal approximation in the points, and the coordinates whose tails may be long.
    work, batch
        Roughly the multiplications that one point takes, and how many to weigh at a time.
    method
        How the effects are integrated out, in words.
    suits_hmc
        Whether HMC on the joint posterior is likely to be the quicker.
    """

    first_guess: Normal
    skewed: Array
    work: float
    batch: int
    method: str
    suits_hmc = False

    modes, share_read = None, 1.0  # No modes are searched for, and every row is read.

    def __init__(self, joint: JointTarget, rng: np.random.Generator) -> None:
        self.joint, self.rng = joint, rng

    def __len__(self) -> int:
        return len(self.first_guess.centre)

    @property
    def vanishing(self) -> dict[int, float]:
        """Where the scales that may be nearly 0 lie in a point, and their coordinates there."""
        problem, start = self.joint.multilevel, self.joint.head_size - len(self)
        floors = dict.fromkeys((self.joint.scale_map.index - start).tolist(), 0.0)
        at = problem.parameters.scale_position
        if at is not None and problem.rows.count < 2 * problem.effect_count:
            floors[at - start] = self.first_guess.centre[at - start] - _VANISHED
        return floors

    def settle(self, normal: Normal) -> None:
        """Suit the integration to points from this normal. Only the density's constant changes."""

    def weigh(self, points: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """Return the log density of a batch of points, up to a constant, and what was drawn."""
        raise NotImplementedError

    def reported(self, points: Array, drawn: Array, rng: np.random.Generator) -> Array:
        """Return the reported vectors of a batch of states."""
        raise NotImplementedError

    def states(self, points: Array) -> tuple[Array, Array]:
        """Return the states at any number of points, and their log densities."""
        parts = self._in_batches(lambda at, rng: self.weigh(points[at], rng), len(points))
        log_density, drawn = map(np.concatenate, zip(*parts, strict=True))
        return np.hstack([points, drawn]), np.where(np.isfinite(log_density), log_density, -np.inf)

    def log_density(self, points: Array) -> Array:
        """Return the second result of `states`."""
        return self.states(points)[1]

    def report(self, states: Array) -> Array:
        """Return the reported vectors of states, which are (chains, steps, entries)."""
        points, drawn = np.split(states.reshape(-1, states.shape[-1]), [len(self)], axis=1)
        parts = self._in_batches(
            lambda at, rng: self.reported(points[at], drawn[at], rng), len(points)
        )
        return np.concatenate(parts).reshape(*states.shape[:-1], -1)

    def _in_batches(self, function: Any, count: int) -> list[Any]:
        """Give each batch its own generator, so that the draws do not depend on the threads."""
        batches = 2 * -(-count // (2 * self.batch)) if count > self.batch else 1
        spans = slices(count, -(-count // batches))
        tasks = list(zip(spans, self.rng.spawn(len(spans)), strict=True))
        return parallel_map(lambda task: function(*task), tasks)


@dataclass(frozen=True)
class _StateProposal:
    """Proposes points, and returns them with what was drawn to weigh them."""

    of_points: Mixture
    size: int

    def sample(
        self, target: Collapsed, rng: np.random.Generator, count: int
    ) -> tuple[Array, Array]:
        points = self.of_points.draw(rng, count)
        states, log_density = target.states(points)
        return states, log_density - self.of_points.log_density(points)

    def log_density(self, states: Array) -> Array:
        return self.of_points.log_density(states[:, : self.size])


class _Pilot(ProposalPilot):
    @property
    def cheap(self) -> bool:
        """Whether a few proposals cost no more than it does to draw and check every effect."""
        target: Any = self.target
        return super().cheap or target.work < _EFFECT_COST * target.joint.multilevel.effect_count

    @property
    def least(self) -> float:
        """The efficiency below which HMC, which must move the effects too, is likely quicker."""
        return min(super().least, _LEAST_EFFICIENCY)


def run(target: Any, request: Request) -> Draws:
    """Tune a proposal for a `Collapsed` posterior, and run the chains."""
    of_points, efficiency = fitted_proposal(target, request.rng)
    proposal: Any = _StateProposal(of_points, len(target))
    states, log_weights = proposal.sample(target, request.rng, _STARTS)
    if not np.isfinite(log_weights).any():
        raise DeclinedError("its proposal misses the posterior")
    log_density, weights = log_weights + proposal.log_density(states), softmax(log_weights)
    return run_chains(_Pilot(target, proposal, efficiency, states, log_density, weights), request)

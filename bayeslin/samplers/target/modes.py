"""The separate modes of a posterior, the jumps between them, and whether draws neglect one."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from bayeslin._utils.arrays import Array
from bayeslin.objective.problem import Problem
from bayeslin.samplers.target.normal import Normal

_NOTABLE = 0.02  # A smaller share of the mass is too few draws to check.
_SLACK = 5  # Laplace's approximation can overstate a mode's share by about this factor.
_HELD_BY_PRIOR = 0.5  # A prior that gives this share of a coordinate's precision sets its tails.


@dataclass(frozen=True)
class Jump:
    """The translation between two modes, which also serves wherever other parameters differ.

    A point's `side` is -1/2 at one mode and 1/2 at the other. A point with a side between -1 and 1
    moves by one `step` to the other side, so the move is its own inverse and keeps volumes.

    Attributes
    ----------
    middle, step
        The point halfway between the modes, and their difference, in theta.
    across
        The gradient of `side`.
    share
        The second mode's share of the two's mass, by Laplace's approximation.
    """

    middle: Array
    step: Array
    across: Array
    share: float

    @classmethod
    def between(cls, start: Normal, end: Array, log_odds: float) -> "Jump":
        """Return the jump from a mode to another, which has exp(log_odds) times its mass."""
        # In the first mode's own metric, jumps that move different rows are nearly orthogonal.
        z, step = start.whiten(end), end - start.centre
        across = np.linalg.solve(start.root, z) / (z @ z)
        return cls(start.centre + step / 2, step, across, float(expit(log_odds)))

    def side(self, theta: Array) -> Array:
        """Return where the points lie along the jump."""
        return (theta[..., : len(self.step)] - self.middle) @ self.across

    def steps(self, theta: Array) -> Array:
        """Return the move of each of some points, which is 0 for one beyond the jump's reach."""
        side = self.side(theta)
        return np.outer(-np.sign(side) * (np.abs(side) < 1), self.step)


@dataclass(frozen=True)
class Modes:
    """Several modes.

    Attributes
    ----------
    normals, shares
        A normal in theta about each, and the share of their mass that it holds.
    jumps
        Translations that link them all.
    complete
        Whether proposals about the normals cover the posterior. They do not if jumps combine to
        make further modes, or if a mode can lie on a bound.
    """

    normals: list[Normal]
    shares: Array
    jumps: list[Jump]
    complete: bool

    def missed(self, problem: Problem, reported: Array) -> str | None:
        """Say so if some mode has far less than its share of the draws."""
        draws = reported.reshape(-1, reported.shape[-1])
        expected, seen = (self._by_mode if self.complete else self._by_jump)(problem, draws)
        if ((expected > _NOTABLE) & (seen < expected / _SLACK)).any():
            return f"the posterior has {self}, and the chains miss one"
        return None

    def __str__(self) -> str:
        return f"{len(self.shares)}{'' if self.complete else ' or more'} separate modes"

    def _by_mode(self, problem: Problem, draws: Array) -> tuple[Array, Array]:
        """Return each mode's share of the mass, and of the draws that are likeliest under it."""
        parameters, distances = problem.parameters, []
        for normal in self.normals:
            points = normal.at(np.r_[np.zeros((1, len(problem))), np.eye(len(problem))])
            at = parameters.report(parameters.values(points))
            sd = np.maximum(np.linalg.norm(at[1:] - at[0], axis=0), 1e-100)
            distances.append(np.sum(((draws - at[0]) / sd) ** 2 / 2 + np.log(sd), axis=-1))
        counts = np.bincount(np.argmin(distances, axis=0), minlength=len(self.shares))
        return self.shares, counts / len(draws)

    def _by_jump(self, problem: Problem, draws: Array) -> tuple[Array, Array]:
        """Return the shares of the mass, and of the draws, on both sides of every jump."""
        parameters, home = problem.parameters, self.normals[self.shares.argmax()].centre
        # The reported vector is linear in the values. What it leaves out is held at the mode's.
        known, to_reported = parameters.values(home), parameters.report(np.diag(parameters.unit))
        changes = np.linalg.lstsq(to_reported.T, (draws - parameters.report(known)).T)[0].T
        theta = parameters.theta(known + changes * parameters.unit)
        seen = np.array([np.mean(jump.side(theta) > 0) for jump in self.jumps])
        # Rival jumps divide the mass among them, which one pair's odds do not allow for.
        ends = np.array([jump.middle + jump.step / 2 for jump in self.jumps])
        rivals = np.array([np.sum(np.abs(jump.side(ends) + 0.5) > 0.25) for jump in self.jumps])
        shares = np.array([jump.share for jump in self.jumps])
        return np.r_[shares, 1 - shares] / np.tile(rivals, 2), np.r_[seen, 1 - seen]


def prior_tails(problem: Problem, mode: Normal) -> Array:
    """Return the prior's tail power where it gives most of a mode's precision, and else inf."""
    penalty, parameters = problem.penalty, problem.parameters
    values, curvature = parameters.values(mode.centre), np.zeros_like(mode.root)
    penalty.add_curvature(values, curvature)
    held = curvature.diagonal() * (parameters.stretch(values) * mode.sd) ** 2 > _HELD_BY_PRIOR
    return np.where(held, penalty.tail_powers, np.inf)

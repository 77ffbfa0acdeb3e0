"""The posterior as samplers see it: a batched log density on unbounded coordinates."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg

from bayeslin._utils.arrays import Array
from bayeslin.limits import require_memory
from bayeslin.objective.penalty import Penalty
from bayeslin.objective.problem import Problem
from bayeslin.samplers.target import hierarchy, tails
from bayeslin.samplers.target.bounds import Bounds
from bayeslin.samplers.target.mode_search import find_modes
from bayeslin.samplers.target.modes import Jump, Modes
from bayeslin.samplers.target.normal import Normal, normal_near
from bayeslin.solvers.base import Solution
from bayeslin.solvers.existence.propriety import mode_if_proper
from bayeslin.solvers.gaussian.reduction import reduced

_PRECISIONS = 4  # A refit averages the data's curvature over this many draws.
_NUDGE = 1e-4  # The step, in sds, of the differences that carry a normal through the bounds.
_LOSS_COST = 30  # One row's loss takes about as long as this many columns of its predictor.


class _Place(NamedTuple):
    """Some points, and each stage of their way to theta."""

    points: Array
    bounded: Array
    sections: list[hierarchy.Section]
    theta: Array


class Target:
    """The posterior of a problem. A point is theta, freed of `bounds` and `hierarchy`'s funnels.

    Attributes
    ----------
    posed, problem
        The problem as it was given, and on the fewest rows that keep its objective.
    fixed
        The latter with no learnt scale in its priors.
    share_read
        The work of `log_density`, as a share of that of reading every row.
    """

    def __init__(self, problem: Problem) -> None:
        self.posed, self.problem = problem, reduced(problem)
        self.fixed = hierarchy.with_fixed_scales(self.problem)
        self._loss: Callable[[Array], Array] | None = None
        self.share_read = 1.0

    def __len__(self) -> int:
        local = (p for p in self.problem.penalty.hierarchical if p.density.locally_scaled)
        return len(self.problem) + sum(len(placed.index) for placed in local)

    def with_loss(self, loss: Callable[[Array], Array], share_read: float) -> "Target":
        """Return the target whose `log_density` gets its loss from a function of many thetas."""
        other = copy(self)
        other._loss, other.share_read = loss, share_read
        return other

    @cached_property
    def work(self) -> float:
        """Roughly the multiplications that one point takes, if every row is read."""
        free = self.problem.parameters.free
        per_row = free.size + _LOSS_COST * np.prod(free.shape[:-1])
        return float(len(self.problem.rows) * per_row + _LOSS_COST * len(self) * 5)

    @cached_property
    def skewed(self) -> Array:
        """The coordinates of the positive extras, whose tails are often long."""
        parameters = self.problem.parameters
        first = parameters.coefs.stop
        return first + np.flatnonzero((parameters.logged | parameters.bounded)[first:])

    @cached_property
    def mode(self) -> Solution | None:
        """The mode of `fixed`, if there is one. Asking for it refuses an improper posterior."""
        return self._survey[0]

    @cached_property
    def _survey(self) -> tuple[Solution | None, list[Array]]:
        """The mode and the cones' spans. Each search refuses its kind of improper posterior."""
        mode = mode_if_proper(self.fixed)
        return mode, tails.cone_spans(self.fixed, None if mode is None else mode.theta)

    @cached_property
    def modes(self) -> Modes | None:
        """The separate modes, if a search finds any but `mode`."""
        # A learnt scale's stand-in is not the prior, so only the likelihood's modes carry over.
        learnt = bool(self.problem.penalty.hierarchical)
        if self.fixed.unimodal or (learnt and self.fixed.likelihood.convex) or self.mode is None:
            return None
        if len(self.fixed) > self.fixed.rows.count:
            return None
        found = find_modes(self.fixed, self.mode.theta)
        return replace(found, complete=False) if found and learnt else found

    @property
    def jumps(self) -> list[Jump]:
        """The translations between `modes`."""
        return self.modes.jumps if self.modes else []

    def jumped(self, points: Array, jump: Jump) -> tuple[Array, Array]:
        """Return the points on the other side of a jump, and that move's log Jacobian."""
        at, steps = self._place(points), np.zeros_like(points)
        steps[:, : len(self.fixed)] = jump.steps(at.theta)
        for funnel, section in zip(self._funnels, at.sections, strict=True):
            steps[:, funnel.placed.index] /= section.g
        return self._moved_to(points, at.bounded + steps)

    def _moved_to(self, points: Array, bounded: Array) -> tuple[Array, Array]:
        """Return the points at other bounded coordinates, and the bounds' log Jacobian of that."""
        moved = self._bounds.points(bounded)
        return moved, self._bounds.log_jacobian(points) - self._bounds.log_jacobian(moved)

    @property
    def cones(self) -> list[Array]:
        """The spans of the cones that the posterior fills, in which it falls only as a power."""
        return [] if self.problem.penalty.hierarchical else self._survey[1]

    @cached_property
    def loose_cones(self) -> list[Array]:
        """The span of any separation that only a learnt scale or Jeffreys' prior confines."""
        return tails.loose_spans(self.problem, self.fixed)

    @property
    def conical(self) -> bool:
        """Whether there are any `cones`."""
        return bool(self.cones)

    @property
    def beyond_proposals(self) -> bool:
        """Whether the posterior has a tail or a mode that independent proposals would miss."""
        if tails.scale_may_vanish(self.problem, self.near_mode) or self.conical:
            return True
        return self.modes is not None and not self.modes.complete

    def rescaled(self, points: Array, span: Array, factors: Array) -> tuple[Array, Array]:
        """Return the points with their parts in a span stretched, and that move's log Jacobian.

        Any learnt scales are stretched with them.
        """
        at, known, logs = self._place(points), len(self.fixed), np.log(factors)
        theta, bounded = at.theta[:, :known], at.bounded.copy()
        bounded[:, :known] = theta + (factors[:, None] - 1) * (theta @ span.T @ span)
        log_jacobian = len(span) * logs
        for funnel, old in zip(self._funnels, at.sections, strict=True):
            bounded[:, funnel.placed.stretcher] += logs
            new, index = funnel.section(bounded), funnel.placed.index
            bounded[:, index] += new.offset * (1 / new.g - 1)
            log_jacobian += np.log(old.g / new.g).sum(axis=-1)
        moved, of_bounds = self._moved_to(points, bounded)
        return moved, log_jacobian + of_bounds

    def carried_over(self, near: Normal) -> Normal:
        """Return the normal in the points that touches a normal in theta at its centre."""
        ends = self._bounds.points(
            near.at(np.r_[np.zeros((1, len(self))), _NUDGE * np.eye(len(self))])
        )
        return Normal(ends[0], (ends[1:] - ends[0]) / _NUDGE)

    def missed_mode(self, reported: Array) -> str | None:
        """Say so if these draws neglect one of `modes`."""
        if self.modes is None or self.problem.penalty.hierarchical:
            return None  # Under a learnt scale, the modes' shares are not known.
        return self.modes.missed(self.problem, reported)

    @cached_property
    def near_mode(self) -> Normal:
        """A normal approximation in the theta of `fixed`."""
        return normal_near(self.fixed, self.mode)

    @cached_property
    def first_guess(self) -> Normal:
        """`near_mode`, carried over to the points."""
        guess, known = self._bounds.guess, len(self.fixed)
        if not self._funnels:
            return guess
        require_memory(
            32 * len(self) ** 2, f"Whitening {len(self):,} unknowns", "Use fewer columns."
        )
        centre, sd = np.r_[guess.centre, np.zeros(len(self) - known)], np.zeros(len(self))
        for funnel in self._funnels:
            index = np.r_[funnel.placed.stretcher, funnel.locals]
            centre[index], sd[index] = funnel.guess(self.near_mode)
        if self.problem.rows.count < known < len(self):
            # Local scales decide which few columns compete, so no one set of correlations holds.
            sd[:known] = 1 / np.linalg.norm(np.linalg.inv(guess.root), axis=1)
            return Normal(centre, np.diag(sd), diagonal=True)
        return Normal(centre, linalg.block_diag(guess.root, np.diag(sd[known:])))

    def report(self, points: Array) -> Array:
        """Return the reported vectors at the points."""
        parameters = self.problem.parameters
        return parameters.report(parameters.values(self._place(points).theta))

    def log_density(self, points: Array) -> Array:
        """Return log(prior × likelihood) with every constant: it integrates to the evidence."""
        at = self._place(points)
        return self._log_density(at, self._objective(at.theta))

    def gradient(self, points: Array) -> Array:
        """Return the gradient of `log_density`."""
        at = self._place(points)
        return self._gradient(at, self._rest.gradient(at.theta))

    def log_density_and_gradient(self, points: Array) -> tuple[Array, Array]:
        """Return both from one pass over every row."""
        at = self._place(points)
        objective, by_theta = self._rest.value_and_gradient(at.theta)
        return self._log_density(at, objective), self._gradient(at, by_theta)

    def refitted(self, points: Array) -> tuple["Target", Array]:
        """Return the target with funnels that suit these posterior draws, and the draws there.

        The data's precision at the mode can be far from that at a typical draw.
        """
        other, (_, bounded, sections, theta) = copy(self), self._place(points)
        thetas = theta[:: -(-len(points) // _PRECISIONS), : len(self.fixed)]
        other._funnels = hierarchy.funnels(self.problem, self.fixed, thetas)
        for funnel, old in zip(other._funnels, sections, strict=True):
            bounded[..., funnel.placed.index] += old.offset * (
                old.g / funnel.section(bounded).g - 1
            )
        return other, self._bounds.points(bounded)

    def _objective(self, theta: Array) -> Array:
        if self._loss is None:
            return self._rest.objective(theta)
        return self._loss(theta) + self._rest.penalty.value(self.problem.parameters.values(theta))

    def _place(self, points: Array) -> _Place:
        bounded = self._bounds.theta(points)
        sections = [funnel.section(bounded) for funnel in self._funnels]
        theta = bounded[..., : len(self.problem)].copy() if sections else bounded
        for funnel, section in zip(self._funnels, sections, strict=True):
            theta[..., funnel.placed.index] = funnel.coefficients(section)
        return _Place(points, bounded, sections, theta)

    def _log_density(self, at: _Place, objective: Array) -> Array:
        total = self.problem.log_jacobian(at.theta) - objective
        total += self._bounds.log_jacobian(at.points)
        for funnel, section in zip(self._funnels, at.sections, strict=True):
            total += funnel.log_density(at.bounded, section)
        return np.where(np.isfinite(total), total, -np.inf)

    def _gradient(self, at: _Place, by_theta: Array) -> Array:
        gradient = np.empty_like(at.points)
        gradient[..., : len(self.problem)] = self.problem.jacobian_terms[1] - by_theta
        for funnel, section in zip(self._funnels, at.sections, strict=True):
            funnel.pull_back(at.bounded, section, gradient)
        return self._bounds.pull_back(at.points, at.bounded, gradient)

    @cached_property
    def _bounds(self) -> Bounds:
        return Bounds(self.fixed, self.near_mode)

    @cached_property
    def _funnels(self) -> list[hierarchy.Funnel]:
        return hierarchy.funnels(self.problem, self.fixed, self.near_mode.centre[None])

    @cached_property
    def _rest(self) -> Problem:
        """The problem without the priors that the funnels account for."""
        penalty = self.problem.penalty
        others = tuple(
            placed for placed in penalty.placements if placed not in penalty.hierarchical
        )
        return replace(self.problem, penalty=Penalty(others, penalty.size))

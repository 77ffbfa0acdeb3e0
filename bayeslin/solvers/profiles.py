"""The least of a function over the other parameters, at each point of a grid over one or two.

All the points descend together, so that one pass over the rows serves the whole grid. The method is
BFGS with a weak Wolfe line search, which also converges at kinks (Lewis and Overton, 2013). So one
method serves smooth losses, absolute error, hinges, L1 penalties and bounds, to a plot's accuracy.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import linalg

from bayeslin._utils.arrays import Array
from bayeslin._utils.hessian import positive_definite
from bayeslin.errors import ConvergenceError
from bayeslin.limits import require_memory
from bayeslin.objective.box import Box
from bayeslin.objective.parameters import Parameters
from bayeslin.objective.problem import Problem
from bayeslin.solvers.gaussian.reduction import reduced
from bayeslin.solvers.marginal.objective import Evaluation

_CONVERGED_FALL = 1e-5  # A point stops once a step promises less.
_SUFFICIENT_FALL, _SUFFICIENT_FLATTENING = 1e-4, 0.7  # The two conditions of Wolfe.
_MOST_PASSES, _PASSES_A_PARAMETER = 1000, 100
_NUDGE = 1e-3  # In standard errors. It moves a start off any kink, where no gradient points down.
_COLLAPSE = 12.0  # A scale that falls by a factor of e^12 is on its way to 0.
_RELUCTANCE = 1e-6  # An entry with a bound is solved for only if no other will do.

Evaluate = Callable[[Array], tuple[Array, Array]]


@dataclass(frozen=True, eq=False)
class Surface:
    """A function of theta, which may be followed by other coordinates.

    Attributes
    ----------
    evaluate
        Gives the values and the gradients at a batch of points.
    parameters, box
        The layout of theta, and the bounds on a whole point.
    centre, hessian
        A point near the minimum, and roughly the curvature there.
    """

    evaluate: Evaluate
    parameters: Parameters
    box: Box
    centre: Array
    hessian: Array

    @classmethod
    def of(cls, problem: Problem, centre: Array) -> Self:
        """Return a problem's objective."""
        problem = reduced(problem)
        hessian = problem.expand(centre).hessian
        return cls(problem.value_and_gradient, problem.parameters, problem.box, centre, hessian)

    @classmethod
    def of_marginal(cls, at: Evaluation) -> Self:
        """Return an objective whose group effects are integrated out."""

        def evaluate(points: Array) -> tuple[Array, Array]:
            values, gradients = np.full(len(points), np.inf), np.zeros(points.shape)
            for row, point in enumerate(points):
                if found := at.moved_to(point):
                    values[row], gradients[row] = found.value, found.gradient
            return values, gradients

        problem = at.objective.problem
        box = problem.box.padded(len(at.point))
        return cls(evaluate, problem.parameters, box, at.point, at.curvature.hessian)


@dataclass(frozen=True, eq=False)
class Profile:
    """A surface with some entries of the reported vector held.

    They are linear in the values. So as many coordinates, the `pivots`, follow from the others.
    """

    surface: Surface
    entries: list[int]

    @cached_property
    def _normals(self) -> Array:
        """The held entries' derivatives in the values."""
        parameters = self.surface.parameters
        return parameters.report(np.eye(len(parameters))).T[self.entries]

    @cached_property
    def _by_theta(self) -> Array:
        """The same in the coordinates, for those that are not logs."""
        rest = len(self.surface.centre) - len(self.surface.parameters)
        return np.pad(self._normals * self.surface.parameters.unit, [(0, 0), (0, rest)])

    @cached_property
    def _pivots(self) -> Array:
        sizes = self._by_theta / np.abs(self._by_theta).max(axis=1, keepdims=True)
        sizes *= np.where(self.surface.box.bounded, _RELUCTANCE, 1)
        return linalg.qr(sizes, mode="r", pivoting=True)[1][: len(self.entries)]

    @cached_property
    def _others(self) -> Array:
        return np.delete(np.arange(len(self.surface.centre)), self._pivots)

    @cached_property
    def _directions(self) -> Array:
        """How a point moves with each of the other coordinates, as (others, coordinates)."""
        directions = np.eye(len(self.surface.centre))[self._others]
        by_pivots, by_others = self._by_theta[:, self._pivots], self._by_theta[:, self._others]
        directions[:, self._pivots] = -np.linalg.solve(by_pivots, by_others).T
        return directions

    @property
    def spread(self) -> Array:
        """Roughly the held entries' standard errors."""
        surface, parameters = self.surface, self.surface.parameters
        stretch = parameters.stretch(parameters.values(surface.centre[: len(parameters)]))
        root = positive_definite(surface.hessian).root[:, : len(parameters)]
        return np.linalg.norm(root @ (self._normals * stretch).T, axis=0)

    def section(self, targets: Array) -> Array:
        """Return the points that report each row of `targets`, with the others at the centre."""
        parameters, pivots = self.surface.parameters, self._pivots
        values = np.tile(
            parameters.values(self.surface.centre[: len(parameters)]), (len(targets), 1)
        )
        gaps = targets - values @ self._normals.T
        values[:, pivots] += np.linalg.solve(self._normals[:, pivots], gaps.T).T
        points = np.tile(self.surface.centre, (len(targets), 1))
        points[:, pivots] = parameters.theta(values)[:, pivots]
        return points

    def minima(self, targets: Array) -> Array:
        """Return the least value at each row of `targets`.

        It is -inf if an exact fit lets the scale fall to 0. It is inf if it is not found, because
        the start lies outside the likelihood's support or the descent ends against its edge. Of
        several minima, it is the one that a descent from the centre reaches.
        """
        surface, directions, others = self.surface, self._directions, self._others
        what = f"A profile over {len(others):,} other parameters"
        require_memory(32.0 * len(targets) * len(others) ** 2, what, "Use fewer columns.")
        anchors, box = self.section(targets), surface.box[others]
        factor = positive_definite(directions @ surface.hessian @ directions.T)
        root, charge = factor.root, np.sqrt(factor.matrix.diagonal())

        def place(z: Array, rows: Array) -> tuple[Array, Array]:
            """Return the points at whitened steps z, and how far beyond the bounds z led."""
            wanted = surface.centre[others] + z @ root
            points = anchors[rows] + (box.clip(wanted) - surface.centre[others]) @ directions
            points[:, others] = box.clip(wanted)
            return points, wanted - points[:, others]

        def evaluate(z: Array, rows: Array) -> tuple[Array, Array]:
            points, excess = place(z, rows)
            value, gradient = surface.evaluate(points)
            gradient = np.where(excess == 0, gradient @ directions.T, charge * np.sign(excess))
            usable = np.isfinite(value) & np.isfinite(gradient).all(axis=1)
            return np.where(usable, value + np.abs(excess) @ charge, np.inf), gradient @ root.T

        every = np.arange(len(targets))
        still = _NUDGE * np.random.default_rng(0).standard_normal((len(targets), len(others)))
        # This is the minimum if the surface is quadratic.
        guess = still - (anchors - surface.centre) @ surface.hessian @ directions.T @ root.T
        better = evaluate(guess, every)[0] < evaluate(still, every)[0]
        z, values = _descend(evaluate, np.where(better[:, None], guess, still))
        fallen = (place(z, every)[0] - surface.centre)[:, others] < -_COLLAPSE
        scale = others == surface.parameters.scale_position
        return np.where((fallen & scale).any(axis=1), -np.inf, values)


def _descend(
    evaluate: Callable[[Array, Array], tuple[Array, Array]], z: Array
) -> tuple[Array, Array]:
    """Minimise one function for each row of z. Each pass is one trial of each row's line search."""
    count, size = z.shape
    value, gradient = evaluate(z, np.arange(count))
    inverse, step = np.tile(np.eye(size), (count, 1, 1)), -gradient
    length, short, long = np.ones(count), np.zeros(count), np.full(count, np.inf)
    blocked = np.zeros(count, bool)  # Whether the line's last trial that was too long had no value.
    for _ in range(_MOST_PASSES + _PASSES_A_PARAMETER * size):
        slope = np.vecdot(gradient, step)
        promise = -slope * np.minimum(long - short, 1)
        if not len(rows := np.flatnonzero(np.isfinite(value) & (promise > _CONVERGED_FALL))):
            return z, np.where(blocked, np.inf, value)
        move = length[rows, None] * step[rows]
        reached, new_gradient = evaluate(z[rows] + move, rows)
        fell = reached <= value[rows] + _SUFFICIENT_FALL * length[rows] * slope[rows]
        flat = np.vecdot(new_gradient, step[rows]) >= _SUFFICIENT_FLATTENING * slope[rows]
        long[rows[~fell]], short[rows[fell]] = length[rows[~fell]], length[rows[fell]]
        blocked[rows[~fell]] = np.isinf(reached[~fell])
        length[rows] = np.where(np.isinf(long), 2 * length, (short + long) / 2)[rows]

        taken, rows = fell & flat, rows[fell & flat]
        move, change = move[taken], new_gradient[taken] - gradient[rows]
        inverse[rows] = _updated(inverse[rows], move, change)
        z[rows], value[rows], gradient[rows] = z[rows] + move, reached[taken], new_gradient[taken]
        step[rows] = -np.vecdot(inverse[rows], gradient[rows, None])
        length[rows], short[rows], long[rows], blocked[rows] = 1, 0, np.inf, False
    raise ConvergenceError(
        "The minimum over the other parameters was not found. Draw a model with fewer columns."
    )


def _updated(inverse: Array, move: Array, change: Array) -> Array:
    """Return BFGS's inverse Hessians, which take each change in the gradient to its move."""
    curvature, image = np.vecdot(move, change)[:, None], np.vecdot(inverse, change[:, None])
    half = (move * (1 + np.vecdot(change, image)[:, None] / curvature) / 2 - image) / curvature
    return inverse + half[:, :, None] * move[:, None] + move[:, :, None] * half[:, None]

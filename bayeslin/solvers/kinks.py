"""A primal-dual interior-point method for sums of maxima of linear functions, made exact at the end.

    minimise  sum_g weight_g · max_j (a_gj · theta + c_gj)  +  sum_k precision_k (theta_k - centre_k)² / 2

Absolute error, any quantile, the hinges and the L1 penalty are all such sums. Each piece j of a
group g has a slack s >= 0, its distance below the group's ceiling, and a multiplier alpha >= 0;
a group's multipliers sum to its weight. Mehrotra's predictor-corrector steps drive sum(alpha · s),
the duality gap, to zero. Each step solves one weighted Gram system, as a step of Newton's does.

The iterates only approach the optimum, but they reveal which pieces tie there. Solving those ties
as equations gives the exact vertex, with exact zeros.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from bayeslin.arrays import Array
from bayeslin.solvers import quadratic

_TOLERANCE = 1e-13
_MOST_STEPS = 150


@dataclass(frozen=True)
class Kinks:
    """Groups of pieces that are linear in some image of theta, such as the predictor.

    Attributes
    ----------
    slopes, levels, weights
        As (groups, pieces, K, rows), (groups, pieces, rows) and (rows,).
    forward, backward
        The map from theta to its (K, rows) image, and its transpose.
    gram
        Sandwiches (K, K, rows) weights between `backward` and `forward`.
    equations
        Given rows, and a (K, rows) slope for each, returns those linear functions of theta.
    """

    slopes: Array
    levels: Array
    weights: Array
    forward: Callable[[Array], Array]
    backward: Callable[[Array], Array]
    gram: Callable[[Array], Array]
    equations: Callable[[Array, Array], Array]

    def heights(self, theta: Array) -> Array:
        """Return every piece's value."""
        return _along(self.slopes, self.forward(theta)) + self.levels

    def total(self, theta: Array) -> float:
        """Return the weighted sum of the groups' maxima."""
        return float(self.heights(theta).max(axis=1).sum(axis=0) @ self.weights)


def _along(slopes: Array, image: Array) -> Array:
    return np.einsum("gjkn,kn->gjn", slopes, image)


def _combine(slopes: Array, per_piece: Array) -> Array:
    return np.einsum("gjkn,gjn->kn", slopes, per_piece)


@dataclass(frozen=True)
class Vertex:
    """The minimum, the duality gap relative to the objective, and whether the minimum is unique."""

    theta: Array
    gap: float
    unique: bool


class _State:
    """The slacks and multipliers of one set of kinks, and their part in a step."""

    def __init__(self, kinks: Kinks, theta: Array) -> None:
        heights = kinks.heights(theta)
        below = heights.max(axis=1, keepdims=True) - heights
        self.kinks, self.slack = kinks, below + (below.mean() or 1.0)
        self.alpha = kinks.weights / self.slack / (1 / self.slack).sum(axis=1, keepdims=True)
        self.active = np.ones(heights.shape, bool)

    def linearise(self) -> tuple[Array, Array]:
        """Return this set's terms of the stationarity residual and of the step's matrix."""
        slopes, self.ratio = self.kinks.slopes, self.alpha / self.slack
        self.total = self.ratio.sum(axis=1, keepdims=True)
        # Eliminating a group's ceiling centres its slopes on their mean, weighted by alpha / s.
        self.centred = slopes - np.einsum("gjkn,gjn->gkn", slopes, self.ratio / self.total)[:, None]
        weights = np.einsum("gjkn,gjmn->kmn", self.centred * self.ratio[:, :, None], self.centred)
        return self.kinks.backward(_combine(slopes, self.alpha)), self.kinks.gram(weights)

    def pull(self, wanted: Array) -> Array:
        """Return the right-hand side's term, for a wanted change in alpha · s, divided by s."""
        return self.kinks.backward(_combine(self.centred, wanted))

    def changes(self, wanted: Array, step: Array) -> tuple[Array, Array]:
        """Return the changes in the slacks and the multipliers that go with a step in theta."""
        slack = wanted.sum(axis=1, keepdims=True) / self.total - _along(
            self.centred, self.kinks.forward(step)
        )
        return slack, wanted - self.ratio * slack

    def reach(self, slack: Array, alpha: Array) -> float:
        """Return the reciprocal of the longest step that keeps both positive."""
        return -min(float((slack / self.slack).min()), float((alpha / self.alpha).min()))

    def move(self, length: float, slack: Array, alpha: Array) -> None:
        """Take a step. A piece is active if its slack is vanishing faster than its multiplier."""
        self.active = slack / self.slack < alpha / self.alpha
        self.slack += length * slack
        self.alpha += length * alpha


def minimise(sets: Sequence[Kinks], precision: Array, centre: Array, theta: Array) -> Vertex:
    """Minimise the kinks plus the quadratic, from theta."""

    def objective(point: Array) -> float:
        return sum(kinks.total(point) for kinks in sets) + precision @ (point - centre) ** 2 / 2

    states = [_State(kinks, theta) for kinks in sets]
    floor = 1e-3 * objective(theta)  # An exact fit has no size of its own to be relative to.
    for _ in range(_MOST_STEPS):
        terms = [state.linearise() for state in states]
        residual = precision * (theta - centre) + sum(term for term, _ in terms)
        gap = sum(float(np.vdot(state.alpha, state.slack)) for state in states)
        if gap <= _TOLERANCE * max(objective(theta), floor) or not floor:
            break
        matrix = np.diag(precision) + sum(term for _, term in terms)
        theta = theta + _step(states, quadratic.positive_definite(matrix)[1], residual, gap)

    exact, unique = _solve_ties(states, precision, centre, theta)
    size = max(objective(theta), floor) or 1.0
    # The Lagrangian at the multipliers bounds the optimum from below, up to the residual's effect.
    bound = objective(theta) - gap - abs(residual @ (exact - theta))
    best = exact if objective(exact) <= objective(theta) + 10 * _TOLERANCE * size else theta
    return Vertex(best, max(objective(best) - bound, 0) / size if floor else 0.0, unique)


def _step(states: list[_State], factor: Array, residual: Array, gap: float) -> Array:
    """Move the states by one predictor-corrector step, and return the change in theta."""

    def direction(wanted: list[Array]) -> tuple[Array, list[tuple[Array, Array]], float]:
        pull = sum(state.pull(each) for state, each in zip(states, wanted, strict=True))
        step = -lapack.dpotrs(factor, residual + pull)[0]
        changes = [state.changes(each, step) for state, each in zip(states, wanted, strict=True)]
        return (
            step,
            changes,
            max(state.reach(*each) for state, each in zip(states, changes, strict=True)),
        )

    _, changes, reach = direction([-state.alpha for state in states])
    length = 1 / max(reach, 1)
    left = (1 - length) * gap + length**2 * sum(float(np.vdot(*change)) for change in changes)
    # The central path weighs each group by its weight, so that a weight acts as copies do.
    pieces = sum(state.kinks.weights.sum() * state.alpha[..., 0].size for state in states)
    level = (max(left, 0) / gap) ** 3 * gap / pieces
    step, changes, reach = direction(
        [
            (level * state.kinks.weights - slack * alpha) / state.slack - state.alpha
            for state, (slack, alpha) in zip(states, changes, strict=True)
        ]
    )
    length = 1 / max(reach / 0.9995, 1)
    for state, change in zip(states, changes, strict=True):
        state.move(length, *change)
    return length * step


def _solve_ties(
    states: list[_State], precision: Array, centre: Array, theta: Array
) -> tuple[Array, bool]:
    """Return the minimum on the face where the active pieces tie, and whether it is one point."""
    equations, errors, slope = [], [], np.zeros_like(theta)
    for state in states:
        kinks, leader = state.kinks, state.alpha.argmax(axis=1, keepdims=True)
        leading = np.take_along_axis(kinks.slopes, leader[:, :, None], axis=1)
        slope += kinks.backward(leading.sum(axis=(0, 1)) * kinks.weights)
        group, piece, row = np.nonzero(
            state.active & (np.arange(state.alpha.shape[1])[:, None] != leader)
        )
        heights = kinks.heights(theta)
        equations.append(
            kinks.equations(row, (kinks.slopes[group, piece, :, row] - leading[group, 0, :, row]).T)
        )
        errors.append(heights[group, piece, row] - heights[group, leader[group, 0, row], row])

    matrix = np.concatenate(equations)
    size = np.linalg.norm(matrix, axis=1).clip(min=1e-300)
    left, values, right = linalg.svd(matrix / size[:, None], full_matrices=len(matrix) < len(theta))
    rank = int((values > 1e-11 * values.max(initial=0)).sum())
    theta = theta - (np.concatenate(errors) / size @ left[:, :rank] / values[:rank]) @ right[:rank]

    face = right[rank:]
    curvatures, axes = np.linalg.eigh((face * precision) @ face.T)
    curved = curvatures > 1e-13 * precision.max(initial=0)
    along = axes[:, curved].T @ face
    theta = theta - (along @ (slope + precision * (theta - centre)) / curvatures[curved]) @ along
    return theta, bool(curved.all())

"""A primal-dual interior-point method for a `Program`, made exact at the end.

Each piece j of a group g has a slack s >= 0, its distance below the group's ceiling, and a
multiplier alpha >= 0; a group's multipliers sum to its weight. Mehrotra's predictor-corrector steps
drive sum(alpha · s), the duality gap, to zero. Each of them solves one weighted Gram system.

The iterates only approach the optimum, but they reveal which pieces tie there. Solving those ties
as equations gives the exact vertex, with exact zeros.
"""

from collections.abc import Callable

import numpy as np
from scipy import linalg

from bayeslin._utils.arrays import Array
from bayeslin.solvers.piecewise.program import (
    EXACT_FIT_SIZE,
    Kinks,
    Program,
    Vertex,
    along,
    combine,
)

_TOLERANCE = 1e-13  # At so small a relative gap, the pieces that tie can be told from the others.
# Beside a large factor, rounding can cut the steps short before that. After a step of less than the
# first number, the second is a small enough gap.
_STALLED_LENGTH, _STALLED_TOLERANCE = 0.1, 1e-10
_FEASIBLE = 1e-9  # The share of the first stationarity residual that may be left at the end.
_MOST_STEPS = 150  # The method usually takes 10 to 40.
_TO_BOUNDARY = 0.9995  # A step goes this share of the way to where a slack or a multiplier is 0.
_DEPENDENT = 1e-11  # Ties with a smaller relative singular value repeat the others.


class _State:
    """The slacks and multipliers of one set of kinks, and their part in a step."""

    def __init__(self, kinks: Kinks, theta: Array) -> None:
        heights = kinks.heights(theta)
        below = heights.max(axis=1, keepdims=True) - heights
        self.kinks, self.slack = kinks, below + (below.mean() or 1.0)
        self.alpha = kinks.weights / self.slack / (1 / self.slack).sum(axis=1, keepdims=True)
        self.active = np.ones(heights.shape, bool)

    def linearise(self) -> tuple[Array, Array]:
        """Return this set's term of the stationarity residual, and its weights in the step."""
        self.ratio = self.alpha / self.slack
        self.total = self.ratio.sum(axis=1, keepdims=True)
        # Eliminating a group's ceiling centres its slopes on their mean, weighted by alpha / s.
        self.centred, weights = self.kinks.spread(self.ratio)
        return self.kinks.gradient(self.alpha), weights

    def pull(self, wanted: Array) -> Array:
        """Return the right-hand side's term, for a wanted change in alpha · s, divided by s."""
        return self.kinks.backward(combine(self.centred, wanted))

    def changes(self, wanted: Array, step: Array) -> tuple[Array, Array]:
        """Return the changes in the slacks and the multipliers that go with a step in theta."""
        rise = along(self.centred, self.kinks.forward(step))
        slack = wanted.sum(axis=1, keepdims=True) / self.total - rise
        return slack, wanted - self.ratio * slack

    def reach(self, slack: Array, alpha: Array) -> float:
        """Return the reciprocal of the longest step that keeps both positive."""
        return -min(float((slack / self.slack).min()), float((alpha / self.alpha).min()))

    def move(self, length: float, slack: Array, alpha: Array) -> None:
        """Take a step. A piece is active if its slack is vanishing faster than its multiplier."""
        self.active = slack / self.slack < alpha / self.alpha
        self.slack += length * slack
        self.alpha += length * alpha


def minimise(program: Program, theta: Array) -> Vertex:
    """Minimise from theta. The gap is infinite if a linear term leaves the program unbounded."""
    states, value = [_State(kinks, theta) for kinks in program.sets], program.objective(theta)
    # An exact fit has no size of its own to be relative to.
    floor, unmet, length = EXACT_FIT_SIZE * value, 1.0, 1.0
    for _ in range(_MOST_STEPS):
        terms = [state.linearise() for state in states]
        residual = program.smooth_gradient(theta) + sum(term for term, _ in terms)
        gap = sum(float(np.vdot(state.alpha, state.slack)) for state in states)
        stalled = program.disjoint is not None and length < _STALLED_LENGTH
        tolerance = _STALLED_TOLERANCE if stalled else _TOLERANCE
        if not floor or (gap <= tolerance * max(value, floor) and unmet < _FEASIBLE):
            break
        if not (value >= -floor and np.isfinite(terms[0][1]).all()):
            return Vertex(theta, np.inf, multipliers=states[0].alpha)
        diagonal = program.precision
        if len(states) > 1:  # The L1 penalty's part is diagonal.
            diagonal = diagonal + states[1].kinks.gram_diagonal(terms[1][1])
        step, length = _step(states, program.solver(terms[0][1], diagonal), residual, gap)
        theta, unmet = theta + step, unmet * (1 - length)  # The residual's share that is left.
        value = program.objective(theta)

    if program.disjoint is None:
        exact, unique = _solve_ties(states, program, theta)
    else:  # Too many ties to solve densely.
        exact, unique = theta, program.pinned_by([state.active for state in states])
    size = max(value, floor) or 1.0
    # The Lagrangian at the multipliers bounds the optimum from below, up to the residual's effect.
    bound = value - gap - abs(residual @ (exact - theta))
    for candidate in (exact, theta):
        best = program.zeroed(candidate, states[-1].active & bool(floor))
        reached = program.objective(best)
        if reached <= value + 100 * _TOLERANCE * size:
            break
    gap = max((reached - bound) / size, unmet) if floor else 0.0
    return Vertex(best, gap, unique, states[0].alpha * bool(floor))


def _step(
    states: list[_State], solve: Callable[[Array], Array], residual: Array, gap: float
) -> tuple[Array, float]:
    """Move the states by one predictor-corrector step, and return theta's change and its length."""

    def direction(wanted: list[Array]) -> tuple[Array, list[tuple[Array, Array]], float]:
        pull = sum(state.pull(each) for state, each in zip(states, wanted, strict=True))
        step = -solve(residual + pull)
        changes = [state.changes(each, step) for state, each in zip(states, wanted, strict=True)]
        reach = max(state.reach(*each) for state, each in zip(states, changes, strict=True))
        return step, changes, reach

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
    length = 1 / max(reach / _TO_BOUNDARY, 1)
    for state, change in zip(states, changes, strict=True):
        state.move(length, *change)
    return length * step, length


def _solve_ties(states: list[_State], program: Program, theta: Array) -> tuple[Array, bool]:
    """Return the minimum on the face where the active pieces tie, and whether it is one point."""
    equations, errors, gradient = [], [], np.zeros_like(theta)
    for state in states:
        kinks, leader = state.kinks, state.alpha.argmax(axis=1, keepdims=True)
        leading = np.take_along_axis(kinks.slopes, leader[:, :, None], axis=1)
        gradient += kinks.backward(leading.sum(axis=(0, 1)) * kinks.weights)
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
    rank = int((values > _DEPENDENT * values.max(initial=0)).sum())
    theta = theta - (np.concatenate(errors) / size @ left[:, :rank] / values[:rank]) @ right[:rank]

    face, precision = right[rank:], program.precision
    curvatures, axes = np.linalg.eigh((face * precision) @ face.T)
    curved = curvatures > 1e-13 * precision.max(initial=0)
    ways = axes[:, curved].T @ face
    theta = theta - (ways @ (gradient + program.smooth_gradient(theta)) / curvatures[curved]) @ ways
    return theta, bool(curved.all())

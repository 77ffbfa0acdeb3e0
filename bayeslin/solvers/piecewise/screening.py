"""Solves a program with many rows on the few that lie near a kink, after Portnoy and Koenker.

Near the optimum most rows stay on one piece, so together they are one linear term. That term never
exceeds their true loss. So if, at the smaller program's optimum, they are still on those pieces,
it is the optimum of the whole.
"""

from dataclasses import replace

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin._utils.hessian import positive_definite
from bayeslin._utils.threads import parallel_map, parallel_reduce
from bayeslin.data.design.rows import add
from bayeslin.objective.box import Box
from bayeslin.solvers.newton import subproblem
from bayeslin.solvers.piecewise import interior_point
from bayeslin.solvers.piecewise.program import Program, Vertex

_FEWEST_ROWS = 3000  # With fewer, the interior point is quick enough on all of them.
_MOST_PILOT_STEPS = 12  # The pilot need only come within the band, which a few steps do.
_STRIDE = 7  # The band's width is estimated from one row in this many.


def minimise(program: Program, theta: Array, warm: bool) -> Vertex:
    """Return the minimum. A `warm` theta is near it already."""
    count = len(program.weights)
    # An estimate's error moves about √(rows · parameters) rows across their kinks.
    band = int(np.sqrt(count * len(theta))) + 10 * len(theta)
    if count < max(_FEWEST_ROWS, 5 * band) or program.disjoint is not None:
        return interior_point.minimise(program, theta)

    at = _Sides(program, theta) if warm else _pilot(program, theta, band)
    # The larger a row, the further its predictor may be from the optimum's.
    unit = np.abs(program.coef(np.ones(len(theta)))).max(axis=0)
    distance, crossed = at.distance, np.zeros(count, bool)
    for span, part in program.blocks:
        distance[span] /= part.design.row_lengths(unit)
    while 2 * band < count:
        near = np.flatnonzero(crossed | _least(distance, band))
        vertex = interior_point.minimise(at.reduced(near), at.theta)
        if np.isfinite(vertex.gap):
            wrong = at.crossed(vertex.theta)
            wrong[near] = False
            if not wrong.any():
                return replace(vertex, multipliers=None)
            if wrong.sum() < band / 4:
                crossed, band = crossed | wrong, band + band // 10
                continue
        band *= 2
    return interior_point.minimise(program, theta)


def _least(values: Array, count: int) -> Array:
    """Mark so many of the smallest values, without the index of every row that sorting needs."""
    cut = np.partition(values, count)[count]
    marked = values < cut
    level = np.flatnonzero(values == cut)
    marked[level[:: max(1, len(level) // max(1, count - marked.sum()))]] = True
    return marked


class _Sides:
    """Which piece of each group leads at theta, and how far each row is from a change of leader.

    The rows are read a block at a time, so that only this much is kept of each.
    """

    def __init__(self, program: Program, theta: Array) -> None:
        self.program, self.theta = program, theta
        self.leading = np.empty(program.levels.shape, bool)
        self.distance = np.empty(len(program.weights))
        self.loss, self.gradient = parallel_reduce(self._read, add, program.blocks)
        self.value = self.loss + program.l1 @ np.abs(theta) + program.smooth_value(theta)

    def _read(self, block: tuple[slice, Program]) -> tuple[float, Array]:
        span, part = block
        heights, leading = part.loss.heights(self.theta), self.leading[..., span]
        top, runner_up = heights[:, 0], np.full_like(heights[:, 0], -np.inf)
        for piece in heights.swapaxes(0, 1)[1:]:
            runner_up, top = np.maximum(runner_up, np.minimum(top, piece)), np.maximum(top, piece)
        leading[:] = heights == top[:, None]
        for piece in range(1, heights.shape[1]):  # Of pieces that tie, the first leads.
            leading[:, piece] &= ~leading[:, :piece].any(axis=1)
        self.distance[span] = (top - runner_up).min(axis=0)
        return float(top.sum(axis=0) @ part.weights), part.loss.gradient(leading * part.weights)

    def reduced(self, near: Array) -> Program:
        """Return the program with all but the `near` rows held on their leading pieces."""
        few = self.program.take(near)
        linear = self.gradient - few.loss.gradient(self.leading[..., near] * few.weights)
        constant = self.loss - few.loss.total(self.theta) - linear @ self.theta
        return replace(few, linear=linear, constant=constant)

    def crossed(self, theta: Array) -> Array:
        """Mark the rows whose leading piece is another at theta, by more than rounding."""
        rounding = 1e-13 * self.value / self.program.weights.sum()

        def on_block(block: tuple[slice, Program]) -> Array:
            heights = block[1].loss.heights(theta)
            behind = heights.max(axis=1) - (heights * self.leading[..., block[0]]).sum(axis=1)
            return behind.max(axis=0) > rounding

        return np.concatenate(parallel_map(on_block, self.program.blocks))


def _pilot(program: Program, theta: Array, band: int) -> _Sides:
    """Get near the optimum by Newton's method, with the kinks' curvature smeared over a band."""
    at, count, unbounded = _Sides(program, theta), len(program.weights), Box.everywhere(len(theta))
    rank = 2 * band // _STRIDE
    for _ in range(_MOST_PILOT_STEPS):
        width = float(np.partition(at.distance[::_STRIDE], rank)[rank])
        few = program.take(np.flatnonzero(at.distance <= width))
        heights = few.loss.heights(at.theta)
        close = heights >= heights.max(axis=1, keepdims=True) - width
        # Two pieces whose slopes differ by d scatter by d²/2, and their smeared kink has
        # a second derivative of d² / (2 · width).
        hessian = few.gram(few.loss.spread(close * few.weights)[1]) / width
        if not (width > 0 and len(few.weights) < count / 2 and np.isfinite(hessian).all()):
            break
        hessian += np.diag(program.precision + 1e-3 * hessian.diagonal().mean())
        factor = positive_definite(hessian)
        gradient = at.gradient + program.smooth_gradient(at.theta)
        step = subproblem.minimum(factor, gradient, at.theta, program.l1, unbounded) - at.theta
        tries = (_Sides(program, at.theta + step / 3**shorter) for shorter in range(5))
        lower = next((each for each in tries if each.value < at.value), None)
        at = lower or at
        # The near rows' mean squared move, in widths: what is left is a fraction of this step.
        if lower is None or 2 * factor.quadratic_form(step) / (few.weights.sum() * width) < 0.1:
            break
    return at

"""The augmented Lagrangian method, for programs too large for the interior point's dense steps.

A group's maximum is the largest mixture of its pieces. Charging the mixture's squared distance from
the last one rounds off the kink, which leaves a piecewise quadratic for Newton's method with
conjugate gradients. The best mixtures there are the next multipliers, and the rounding narrows.
"""

import numpy as np
import scipy  # It loads its slow `optimize` on first use.

from bayeslin._utils.arrays import Array
from bayeslin.solvers.newton.hessian_products import conjugate_gradients
from bayeslin.solvers.piecewise.program import Kinks, Program, Vertex, along

_TOLERANCE = 2e-9
_MOST_ROUNDS = 60
_MOST_STEPS = 30
_MOST_PRODUCTS = 400


def _on_simplex(points: Array) -> Array:
    """Return the nearest points whose entries along axis 1 are non-negative and sum to 1."""
    if points.shape[1] == 2:
        first = np.clip((1 + points[:, 0] - points[:, 1]) / 2, 0, 1)
        return np.stack([first, 1 - first], axis=1)
    points = points - points.max(axis=1, keepdims=True)
    excess = np.cumsum(-np.sort(-points, axis=1), axis=1) - 1
    cut = (excess / np.arange(1, points.shape[1] + 1)[:, None]).max(axis=1, keepdims=True)
    return np.maximum(points - cut, 0)


class _Rounded:
    """One set of kinks, with its last mixtures and how sharp its rounding is."""

    def __init__(self, kinks: Kinks, theta: Array) -> None:
        self.kinks, self.heights = kinks, kinks.heights(theta)
        self.shares = np.full(self.heights.shape, 1 / self.heights.shape[1])
        typical = np.ptp(self.heights, axis=1).mean() or np.abs(kinks.slopes).mean()
        self.sharpness = 1 / typical

    def mixtures(self, rise: Array | float = 0.0) -> Array:
        return _on_simplex(self.shares + self.sharpness * (self.heights + rise))

    def bend(self) -> Array:
        """Return the (K, K, rows) curvature in the image."""
        return self.kinks.spread((self.mixtures() > 0) * self.kinks.weights)[1] * self.sharpness


def minimise(program: Program, theta: Array) -> Vertex:
    """Return the minimum, to within the gap that it reports."""
    sets, floor = [_Rounded(each, theta) for each in program.sets], 1e-3 * program.objective(theta)
    # A pull towards the last round's point keeps the steps finite where nothing else is curved.
    squares = np.square(program.slopes).sum(axis=(0, 1)) * program.weights
    anchor = 1e-4 * sets[0].sharpness * (program.precision == 0)
    anchor, gap = anchor * program.loss.gram_diagonal(squares).clip(min=1e-12 * squares.sum()), 1.0
    for _ in range(_MOST_ROUNDS):
        size = max(program.objective(theta), floor) or 1.0
        theta = _descend(program, sets, theta, anchor, 0.1 * max(gap, _TOLERANCE) * size)
        slope, mixed = program.smooth_slope(theta), program.smooth_value(theta)
        for each in sets:
            each.shares, each.sharpness = each.mixtures(), 2.5 * each.sharpness
            slope = slope + each.kinks.slope(each.shares * each.kinks.weights)
            mixed += float(np.vdot(each.shares * each.kinks.weights, each.heights))
        found = program.zeroed(theta, sets[-1].shares > 0)
        gap = (program.objective(found) - mixed + _shortfall(program, slope, theta)) / size
        if gap <= _TOLERANCE:
            break
        anchor = anchor / 2
    unique = program.pinned_by([each.shares > 0 for each in sets])
    multipliers = sets[0].shares * program.weights
    return Vertex(found, max(gap, 0.0), unique, multipliers, "augmented Lagrangian")


def _shortfall(program: Program, slope: Array, theta: Array) -> float:
    """Return how far below its value here the Lagrangian can fall, given its slope.

    That is exact for entries with a quadratic penalty. Others are taken to be within 1% of the end.
    """
    linear = np.abs(slope) * 1e-2 * (np.abs(theta) + np.abs(theta).mean())
    return float(np.where(program.precision > 0, slope**2 / program.precision / 2, linear).sum())


def _descend(
    program: Program, sets: list[_Rounded], theta: Array, anchor: Array, enough: float
) -> Array:
    """Minimise the rounded objective by Newton's method with exact line searches."""
    origin, curvature = theta, program.precision + anchor
    for taken in range(_MOST_STEPS):
        smooth = program.smooth_slope(theta) + anchor * (theta - origin)
        slope = smooth + sum(s.kinks.slope(s.mixtures() * s.kinks.weights) for s in sets)
        if taken and _shortfall(program, slope, theta) <= enough:
            break
        step = _newton_step(program, sets, curvature, slope)
        rises = [along(each.kinks.slopes, each.kinks.forward(step)) for each in sets]
        length = _best_length(sets, rises, smooth @ step, curvature @ step**2)
        theta = theta + length * step
        for each, rise in zip(sets, rises, strict=True):
            each.heights = each.heights + length * rise
    return theta


def _newton_step(program: Program, sets: list[_Rounded], curvature: Array, slope: Array) -> Array:
    """Solve on the rows that lie within a rounded kink, since no others are curved."""
    bend = sets[0].bend()
    rows = np.flatnonzero(bend.any(axis=(0, 1)))
    loss, bend = program.take(rows).loss, bend.take(rows, axis=-1)
    curvature = curvature + sum(each.kinks.gram_diagonal(each.bend()[0]) for each in sets[1:])

    def times(direction: Array) -> Array:
        image = np.einsum("kmn,mn->kn", bend, loss.forward(direction))
        return loss.backward(image) + curvature * direction

    diagonal = curvature + loss.gram_diagonal(np.einsum("kkn->kn", bend))
    if len(rows) < len(slope):  # The penalty plus a low rank, which the full diagonal would blur.
        diagonal = np.where(
            program.precision > 0, curvature * np.median(diagonal / curvature), diagonal
        )
    return conjugate_gradients(
        times, -slope, lambda residual: residual / diagonal, 0.1, _MOST_PRODUCTS
    )[0]


def _best_length(sets: list[_Rounded], rises: list[Array], slope: float, curvature: float) -> float:
    def derivative(length: float) -> float:
        pairs = zip(sets, rises, strict=True)
        on_kinks = sum(
            np.vdot(s.mixtures(length * rise) * s.kinks.weights, rise) for s, rise in pairs
        )
        return float(slope + length * curvature + on_kinks)

    if derivative(1.0) <= 0:
        return 1.0
    return float(scipy.optimize.brentq(derivative, 0, 1, rtol=1e-2)) if derivative(0.0) < 0 else 0.0

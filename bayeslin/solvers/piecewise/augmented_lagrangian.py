"""The augmented Lagrangian method, for programs too large for the interior point's dense steps.

A group's maximum is the largest mixture of its pieces. Charging the mixture's squared distance from
the last one rounds off the kink, which leaves a piecewise quadratic for Newton's method with
conjugate gradients. The best mixtures there are the next multipliers, and the rounding narrows.
"""

import numpy as np
import scipy  # It loads its slow `optimize` on first use.

from bayeslin._utils.arrays import Array
from bayeslin.solvers.newton.hessian_products import conjugate_gradients
from bayeslin.solvers.piecewise.program import EXACT_FIT_SIZE, Kinks, Program, Vertex, along

_TOLERANCE = 2e-9  # The relative gap to stop at, safely within the 1e-8 that is certified.
_SHARPENING = 2.5  # Faster narrowing saves rounds, but makes each one's system harder to solve.
_ANCHOR = 1e-4  # The first pull towards the last point, as a share of the rounded loss's curvature.
# The limits on the rounds, on Newton's steps in a round, and on the products in a step.
_MOST_ROUNDS, _MOST_STEPS, _MOST_PRODUCTS = 60, 30, 400


def _on_simplex(points: Array) -> Array:
    """Return the nearest points whose entries along axis 1 are non-negative and sum to 1."""
    if points.shape[1] == 2:  # Two pieces need no sorting, which saves a quarter of a hinge's fit.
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

    def second_derivative(self) -> Array:
        """Return the (K, K, rows) curvature in the image."""
        return self.kinks.spread((self.mixtures() > 0) * self.kinks.weights)[1] * self.sharpness


def minimise(program: Program, theta: Array) -> Vertex:
    """Return the minimum, to within the gap that it reports."""
    sets, floor = (
        [_Rounded(each, theta) for each in program.sets],
        EXACT_FIT_SIZE * program.objective(theta),
    )
    # A pull towards the last round's point keeps the steps finite where nothing else is curved.
    squares = np.square(program.slopes).sum(axis=(0, 1)) * program.weights
    anchor = _ANCHOR * sets[0].sharpness * (program.precision == 0)
    anchor, gap = anchor * program.loss.gram_diagonal(squares).clip(min=1e-12 * squares.sum()), 1.0
    for _ in range(_MOST_ROUNDS):
        size = max(program.objective(theta), floor) or 1.0
        theta = _descend(program, sets, theta, anchor, 0.1 * max(gap, _TOLERANCE) * size)
        gradient, mixed = program.smooth_gradient(theta), program.smooth_value(theta)
        for each in sets:
            each.shares, each.sharpness = each.mixtures(), _SHARPENING * each.sharpness
            gradient = gradient + each.kinks.gradient(each.shares * each.kinks.weights)
            mixed += float(np.vdot(each.shares * each.kinks.weights, each.heights))
        found = program.zeroed(theta, sets[-1].shares > 0)
        gap = (program.objective(found) - mixed + _shortfall(program, gradient, theta)) / size
        if gap <= _TOLERANCE:
            break
        anchor = anchor / 2
    unique = program.pinned_by([each.shares > 0 for each in sets])
    multipliers = sets[0].shares * program.weights
    return Vertex(found, max(gap, 0.0), unique, multipliers, "augmented Lagrangian")


def _shortfall(program: Program, gradient: Array, theta: Array) -> float:
    """Return how far below its value here the Lagrangian can fall, given its gradient.

    That is exact for entries with a quadratic penalty. Others are taken to be within 1% of the end.
    """
    linear = np.abs(gradient) * 1e-2 * (np.abs(theta) + np.abs(theta).mean())
    return float(np.where(program.precision > 0, gradient**2 / program.precision / 2, linear).sum())


def _descend(
    program: Program, sets: list[_Rounded], theta: Array, anchor: Array, enough: float
) -> Array:
    """Minimise the rounded objective by Newton's method with exact line searches."""
    origin, curvature = theta, program.precision + anchor
    for taken in range(_MOST_STEPS):
        smooth = program.smooth_gradient(theta) + anchor * (theta - origin)
        gradient = smooth + sum(s.kinks.gradient(s.mixtures() * s.kinks.weights) for s in sets)
        if taken and _shortfall(program, gradient, theta) <= enough:
            break
        step = _newton_step(program, sets, curvature, gradient)
        rises = [along(each.kinks.slopes, each.kinks.forward(step)) for each in sets]
        length = _best_length(sets, rises, smooth @ step, curvature @ step**2)
        theta = theta + length * step
        for each, rise in zip(sets, rises, strict=True):
            each.heights = each.heights + length * rise
    return theta


def _newton_step(
    program: Program, sets: list[_Rounded], curvature: Array, gradient: Array
) -> Array:
    """Solve on the rows that lie within a rounded kink, since no others are curved."""
    second_derivative = sets[0].second_derivative()
    rows = np.flatnonzero(second_derivative.any(axis=(0, 1)))
    loss, second_derivative = program.take(rows).loss, second_derivative.take(rows, axis=-1)
    curvature = curvature + sum(
        each.kinks.gram_diagonal(each.second_derivative()[0]) for each in sets[1:]
    )

    def times(direction: Array) -> Array:
        image = np.einsum("kmn,mn->kn", second_derivative, loss.forward(direction))
        return loss.backward(image) + curvature * direction

    diagonal = curvature + loss.gram_diagonal(np.einsum("kkn->kn", second_derivative))
    if len(rows) < len(
        gradient
    ):  # The penalty plus a low rank, which the full diagonal would blur.
        diagonal = np.where(
            program.precision > 0, curvature * np.median(diagonal / curvature), diagonal
        )
    return conjugate_gradients(
        times, -gradient, lambda residual: residual / diagonal, 0.1, _MOST_PRODUCTS
    )[0]


def _best_length(
    sets: list[_Rounded], rises: list[Array], gradient: float, curvature: float
) -> float:
    def derivative(length: float) -> float:
        pairs = zip(sets, rises, strict=True)
        on_kinks = sum(
            np.vdot(s.mixtures(length * rise) * s.kinks.weights, rise) for s, rise in pairs
        )
        return float(gradient + length * curvature + on_kinks)

    if derivative(1.0) <= 0:
        return 1.0
    return float(scipy.optimize.brentq(derivative, 0, 1, rtol=1e-2)) if derivative(0.0) < 0 else 0.0

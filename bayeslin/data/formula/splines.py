"""Penalised spline bases, as in mgcv (Wood, Generalized Additive Models, 2017, chapter 5).

Each is learned as some functions whose roughness penalty is the identity. The functions that have
no roughness, a constant and usually a line or a plane, are left to the caller.

Points come centred, and scaled to about 1. A learned spline is its knots and its weights, so
evaluating one takes no eigenvectors, whose signs would depend on the BLAS.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg

from bayeslin._utils.arrays import Array, slices
from bayeslin.errors import DataError

# Up to this many distinct points are all knots of a thin-plate spline, as in mgcv.
_MOST_KNOTS = 2_000
# Of more, mgcv draws some at random. Evenly chosen ones find the leading eigenvectors with fewer.
_THINNED_KNOTS, _KNOTS_PER_FUNCTION = 500, 4
# Lanczos iteration pays when it is asked for less than this share of the eigenvectors.
_LANCZOS_SHARE = 0.1
# An eigenvalue of the penalty below this share of the largest is rounding error.
_ROUNDING = 1e-15
_BLOCK_ELEMENTS = 1 << 16  # The distances to the knots are taken in blocks that stay in the cache.


class Spline(NamedTuple):
    """Some functions of one or two variables.

    Attributes
    ----------
    kind
        "tp" for thin-plate, "cr" for natural cubic, or "cc" for cyclic cubic.
    knots
        As (knots, variables), sorted.
    weights
        As (knots, functions): each knot's radial weight for "tp", and else the value there.
    """

    kind: str
    knots: Array
    weights: Array

    def __call__(self, points: Array) -> Array:
        """Return the functions at some points, as (points, functions)."""
        if self.knots.shape[1] == 2:
            values = np.empty((len(points), self.weights.shape[1]))
            for block in slices(len(points), _BLOCK_ELEMENTS // len(self.knots)):
                values[block] = _radial(points[block], self.knots) @ self.weights
            return values
        knots, x = self.knots[:, 0], points[:, 0]
        if self.kind == "cc":
            return _interpolant(self.kind, knots, self.weights)(x)
        if self.kind == "cr":
            curve = _interpolant(self.kind, knots, self.weights)
            derivatives = [curve(knots, order) for order in range(4)]
        else:
            derivatives = _radial_derivatives(knots, self.weights)
        return _natural_pieces(knots, derivatives)(x)


def thin_plate(distinct: Array, k: int, unit: float) -> Spline:
    """Return a thin-plate regression spline (Wood, 2003) of dimension k, less its linear functions.

    The full spline is Σ δ_j η(|x - x_j|), with the penalty δ'Eδ where E_ij = η(|x_i - x_j|). Here δ
    is kept to the k leading eigenvectors of E, and is orthogonal to the linear functions.

    In the plane, a change of units adds a multiple of r² to η. That changes no function of the full
    spline, but it moves the eigenvectors, so they are found in the data's own `unit` as in mgcv.
    """
    knots = distinct
    if len(distinct) > _MOST_KNOTS:
        count = min(max(_THINNED_KNOTS, _KNOTS_PER_FUNCTION * k), _MOST_KNOTS)
        knots = distinct[np.linspace(0, len(distinct) - 1, count).round().astype(int)]
    values, vectors = _leading_eigenpairs(knots, k, unit)
    linear = np.column_stack([np.ones(len(knots)), knots])
    free = linalg.qr(vectors.T @ linear)[0][:, linear.shape[1] :]
    penalty = free.T @ (values[:, None] * free)
    return Spline("tp", knots, vectors @ free @ _inverse_root(penalty, len(penalty)))


def cubic(kind: str, distinct: Array, k: int) -> Spline:
    """Return a natural or cyclic cubic spline with k knots at quantiles, penalised by ∫ f''²."""
    knots, values = np.quantile(distinct, np.linspace(0, 1, k)), np.eye(k)
    if kind == "cc":  # The last knot is the first one again.
        values = values[np.r_[: k - 1, 0], :-1]
    second = _interpolant(kind, knots, values)(knots, 2)
    # On a piece of length h, f'' is linear with mean m and rise r, so ∫ f''² = h (m² + r² / 12).
    lengths = np.tile(np.diff(knots), 2)[:, None]
    parts = np.vstack([(second[1:] + second[:-1]) / 2, np.diff(second, axis=0) / np.sqrt(12)])
    return Spline(kind, knots[:, None], values @ _inverse_root(parts.T @ (lengths * parts), k - 2))


def _interpolant(kind: str, knots: Array, values: Array) -> Callable[..., Array]:
    from scipy.interpolate import CubicSpline

    return CubicSpline(knots, values, bc_type="periodic" if kind == "cc" else "natural")


def _natural_pieces(knots: Array, derivatives: list[Array]) -> Callable[[Array], Array]:
    """Return the cubics with these derivatives to the right of each knot, and lines outside."""
    from scipy.interpolate import PPoly

    value, first, second, third = derivatives
    pieces = np.zeros((4, len(knots) + 1, value.shape[1]))
    pieces[:, 1:] = third / 6, second / 2, first, value
    pieces[:2, -1] = 0
    pieces[2:, 0] = first[0], value[0] - first[0]
    return PPoly(pieces, np.r_[knots[0] - 1, knots, knots[-1] + 1])


def _radial_derivatives(knots: Array, weights: Array) -> list[Array]:
    """Return Σ δ_j |x - x_j|³ and its three derivatives, to the right of each sorted knot.

    Multiplied out, each power of x has the sum of δ_j x_j^p over the knots to the left, less that
    over the knots to the right. So running sums give all the values in one pass.
    """
    x = knots[:, None]
    sums = np.cumsum([weights, weights * x, weights * (x * x), weights * (x * x * x)], axis=1)
    s0, s1, s2, s3 = 2 * sums - sums[:, -1:]
    value = ((s0 * x - 3 * s1) * x + 3 * s2) * x - s3
    return [value, 3 * ((s0 * x - 2 * s1) * x + s2), 6 * (s0 * x - s1), 6 * s0]


def _radial(points: Array, knots: Array) -> Array:
    """Return η(r) = r² log r² between points and knots in the plane."""
    from scipy.spatial.distance import cdist

    squares = cdist(points, knots, "sqeuclidean")
    squares *= np.log(squares + np.finfo(float).tiny)
    return squares


def _leading_eigenpairs(knots: Array, k: int, unit: float) -> tuple[Array, Array]:
    """Return the k eigenvalues of E that are largest in size, and their vectors."""
    from scipy.sparse.linalg import LinearOperator, eigsh

    count, x = len(knots), knots[:, 0]
    if knots.shape[1] == 2:
        E = _radial(unit * knots, unit * knots) / unit**2
    else:
        E = LinearOperator(
            (count, count), lambda v: _radial_derivatives(x, v.reshape(-1, 1))[0], dtype=float
        )
    if k < _LANCZOS_SHARE * count:
        return eigsh(E, k, v0=np.random.default_rng(0).normal(size=count))
    values, vectors = np.linalg.eigh(E if knots.shape[1] == 2 else np.abs(x[:, None] - x) ** 3)
    leading = np.argsort(-np.abs(values))[:k]
    return values[leading], vectors[:, leading]


def _inverse_root(penalty: Array, rank: int) -> Array:
    """Return W with W' S W = I, which spans the range of a penalty S of this rank."""
    values, vectors = np.linalg.eigh(penalty)
    if values[-rank] <= _ROUNDING * values[-1]:
        raise DataError(
            "Its values are spread so unevenly that most of them fall on one point of the curve. "
            "Take a logarithm or remove the outliers, or lower k."
        )
    return vectors[:, -rank:] / np.sqrt(values[-rank:])

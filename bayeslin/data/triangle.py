"""Least squares' sufficient statistic: the data reduced to one triangular factor.

With A the weighted design beside the weighted response, any R with R'R = A'A gives the same
residual sum of squares for every w, and has no more rows than A has columns. Cholesky's factor of
A'A is the quickest, but its error is the condition number squared. So it is used as it is only on
well-conditioned data, corrected by a second pass on worse data, and replaced by Householder's QR
beyond that.
"""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
from scipy import linalg

from bayeslin.arrays import Array
from bayeslin.data.design import Columns, Design
from bayeslin.data.rows import Dataset, Rows
from bayeslin.limits import require_memory

_ONE_PASS_CONDITION = 300.0
_TWO_PASS_CONDITION = 1e6
_RANK_TOLERANCE = (
    5e-14  # Above the rounding of numbers typed to 15 digits, far below Filip's 2e-10.
)


@dataclass(frozen=True)
class Triangle:
    """A matrix and a target with |target - matrix w|² equal to the data's weighted RSS."""

    matrix: Array
    target: Array
    columns: Columns

    def null_space(self, among: Array) -> Array:
        """Return, as rows, the combinations of the standardised columns `among` that vanish.

        A column counts as a combination of others when it is one up to the rounding of the values
        as they were given, so the tolerance is relative to sizes before centring.
        """
        size = self.columns.size[among]
        scaled = self.matrix[:, among] / size
        values = linalg.svdvals(scaled, check_finite=False)
        rank = int((values > _RANK_TOLERANCE * values.max(initial=0)).sum())
        if rank == len(among):
            return np.empty((0, rank))
        return linalg.svd(scaled)[2][rank:] * (self.columns.spread[among] / size)

    def least_squares(self) -> tuple[Array, int]:
        """Return least-squares coefficients, the shortest if there are many, and the rank."""
        if not self.matrix.size:
            return np.zeros(self.matrix.shape[1]), 0
        coef, _, rank, _ = linalg.lstsq(
            self.matrix / self.columns.size, self.target, _RANK_TOLERANCE, lapack_driver="gelsy"
        )
        return coef / self.columns.size, rank

    def stand_for(self, rows: Dataset) -> None:
        """Record that this is the triangle of `rows` too, which were made from it."""
        _known[rows] = self

    def rss(self, coef: Array) -> float:
        """Return the weighted residual sum of squares."""
        return float(np.sum((self.target - self.matrix @ coef) ** 2))


_known: WeakKeyDictionary[Dataset, Triangle] = WeakKeyDictionary()


def triangle(rows: Dataset, columns: Columns) -> Triangle:
    """Reduce the rows, once for each dataset. Rows no more numerous than the columns stay as is."""
    if rows not in _known:
        width = len(columns.terms) + 1
        require_memory(
            32 * width * min(width, len(rows)),
            f"A dense factor of {width - 1:,} columns",
            "Use fewer columns.",
        )
        level = float(rows.sample(256).target.mean()) if columns.intercept else 0.0
        factor = _factor(rows, level, width)
        matrix, target = factor[:, :-1], factor[:, -1]
        _known[rows] = Triangle(matrix, target + level * matrix[:, 0] if level else target, columns)
    return _known[rows]


def _weights(block: Rows) -> Array | None:
    y = block.y
    return y.weigh(y["precision"]) if "precision" in y.columns else y.weights


def _augmented(block: Rows, level: float) -> Array:
    stacked, weights = np.c_[block.design.dense(), block.target - level], _weights(block)
    return stacked if weights is None else stacked * np.sqrt(weights)[:, None]


def _qr(matrix: Array) -> Array:
    return np.linalg.qr(matrix, mode="r") if len(matrix) > matrix.shape[1] else matrix


def _factor(rows: Dataset, level: float, width: int) -> Array:
    def cross_products(block: Rows) -> tuple[Array, Array, float]:
        target, weights = block.target - level, _weights(block)
        weighted = target if weights is None else weights * target
        return block.design.gram(weights), block.design.rmatvec(weighted), weighted @ target

    if len(rows) > max(width, 256):
        gram, with_target, square = rows.fold(cross_products)
        first, condition = _cholesky(
            np.block([[gram, with_target[:, None]], [with_target, square]])
        )
        if condition < _ONE_PASS_CONDITION:
            return first
        if condition < _TWO_PASS_CONDITION:
            # A R^-1 is all but orthogonal, so its own Cholesky factor is exact to rounding.
            inverse = linalg.solve_triangular(first, np.eye(width))
            near_identity = rows.fold(
                lambda block: Design(_augmented(block, level) @ inverse).gram()
            )
            return linalg.cholesky(near_identity) @ first
    return rows.fold(
        lambda block: _qr(_augmented(block, level)), lambda top, bottom: _qr(np.r_[top, bottom])
    )


def _cholesky(gram: Array) -> tuple[Array, float]:
    """Return the upper factor, and its condition number once its columns have unit length."""
    factor, failed = linalg.lapack.dpotrf(gram)
    if failed:
        return factor, np.inf
    reciprocal, _ = linalg.lapack.dtrcon(factor / np.sqrt(np.diag(gram)))
    return factor, 1 / reciprocal if reciprocal > 0 else np.inf

"""Least squares' sufficient statistic: the data reduced to one triangular factor.

With A the weighted design beside the weighted response, any R with R'R = A'A gives the same
residual sum of squares for every w, and has no more rows than A has columns. Cholesky's factor of
A'A is the quickest, but its error is the condition number squared. So it is used as it is only on
well-conditioned data, corrected by a second pass on worse data, and replaced by Householder's QR
beyond that.
"""

from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy import linalg, sparse

from bayeslin._utils.arrays import Array
from bayeslin._utils.hessian import cholesky
from bayeslin.data.design.matrix import Columns, Design
from bayeslin.data.design.rows import Dataset, Rows
from bayeslin.data.design.schur_complement import SchurComplement
from bayeslin.limits import require_memory

# Cholesky's relative error is eps times the condition number squared: 2e-11 at the first limit.
# A second pass repairs it as long as that error is well below 1, which sets the second.
_ONE_PASS_CONDITION, _TWO_PASS_CONDITION = 300.0, 1e6
_REFINABLE_CONDITION = 1e4  # One round of iterative refinement then restores every digit.
_FULL_RANK_RCOND = 1e-7  # LAPACK's estimate is never so wrong that such a matrix could be singular.
_RANK_TOLERANCE = 5e-14  # It is above the rounding of 15 typed digits, and far below Filip's 2e-10.
FEW_ROWS = 256  # Up to here QR costs no more than Cholesky.
_MANY_COLUMNS = 300  # Beyond this, a dense factorisation takes longer than the ways around it.
_MOST_SCHUR_COLUMNS = 3000  # With more beside the disjoint columns, LSQR is quicker.
_LSQR_ITERATIONS = 2000


class FirstPass(NamedTuple):
    """A level near the target's mean, and the `cross_products` of all the rows about it."""

    level: float
    products: Array


class RFactor:
    """A matrix and a target with |target - matrix w|² equal to the data's weighted RSS."""

    def __init__(self, rows: Dataset, columns: Columns, first: FirstPass | None = None) -> None:
        self.columns, self._factor = columns, _reduce(rows, columns, first)
        self._triangular = len(rows) > len(columns.terms) + 1

    @property
    def matrix(self) -> Array:
        """The factor's columns for the design."""
        return self._factor[0]

    @property
    def target(self) -> Array:
        """The factor's column for the response."""
        return self._factor[1]

    @cached_property
    def upper(self) -> Array:
        """The upper triangular factor of the matrix beside the target."""
        both = np.concatenate([self.matrix, self.target[:, None]], axis=1)
        return both if self._triangular else np.linalg.qr(both, mode="r")

    @cached_property
    def _plainly_full_rank(self) -> bool:
        """Whether an estimate of the condition number is so low that it needs no refining."""
        if not (self._triangular and self.matrix.size):
            return False
        return bool(
            linalg.lapack.dtrcon(self.matrix[:-1] / self.columns.size)[0] > _FULL_RANK_RCOND
        )

    def null_space(self, among: Array) -> Array:
        """Return, as rows, the combinations of the standardised columns `among` that vanish.

        A column counts as a combination of others when it is one up to the rounding of the values
        as they were given, so the tolerance is relative to sizes before centring.
        """
        if self._plainly_full_rank:
            return np.empty((0, len(among)))
        size = self.columns.size[among]
        scaled = self.matrix[:, among] / size
        values = linalg.svdvals(scaled, check_finite=False)
        rank = int((values > _RANK_TOLERANCE * values.max(initial=0)).sum())
        if rank == len(among):
            return np.empty((0, rank))
        return linalg.svd(scaled)[2][rank:] * (self.columns.spread[among] / size)

    def least_squares(self) -> tuple[Array, int]:
        """Return least-squares coefficients, one set of them if there are many, and the rank."""
        return self._fit

    @cached_property
    def _fit(self) -> tuple[Array, int]:
        (height, width), size = self.matrix.shape, self.columns.size
        coef = np.zeros(width)
        if not self.matrix.size:
            return coef, 0
        if self._plainly_full_rank:
            return linalg.lapack.dtrtrs(self.matrix[:-1], self.target[:-1])[0], width
        if width > max(2 * height, _MANY_COLUMNS):
            # A few more columns than rows usually fit exactly, at a small part of the cost of all.
            some = np.linspace(0, width - 1, 5 * height // 4 + 10).astype(int)
            scaled = self.matrix[:, some] / size[some]
            factor = cholesky(scaled @ scaled.T)
            if factor.condition < _REFINABLE_CONDITION:
                for _ in range(2):  # The second round wins back the digits that squaring lost.
                    dual = factor.solve(self.target - self.matrix @ coef)
                    coef[some] += dual @ scaled / size[some]
                return coef, height
        coef, _, rank, _ = linalg.lstsq(
            self.matrix / size, self.target, _RANK_TOLERANCE, lapack_driver="gelsy"
        )
        return coef / size, rank

    def stand_for(self, rows: Dataset) -> None:
        """Record that this is the R factor of `rows` too, which were made from it."""
        _known[rows] = self

    def rss(self, coef: Array) -> float:
        """Return the weighted residual sum of squares."""
        residuals = self.target - self.matrix @ coef
        return float(residuals @ residuals)


class _SparseRFactor(RFactor):
    """Answers from the sparse rows themselves, and forms the dense factor only if it is read."""

    def __init__(self, rows: Rows, columns: Columns) -> None:
        # The rows are copied, so that the cache's weak key can die.
        self.columns, self._rows = columns, replace(rows)

    @cached_property
    def _factor(self) -> tuple[Array, Array]:  # type: ignore[override]
        return _reduce(self._rows, self.columns)

    @cached_property
    def _weighted(self) -> tuple[Design, Array]:
        return _weighted(self._rows)

    @cached_property
    def _schur_complement(self) -> SchurComplement:
        return SchurComplement(self._weighted[0], self.columns.size)

    def null_space(self, among: Array) -> Array:
        if len(among) <= _MANY_COLUMNS:
            few = replace(self._rows, design=self._rows.design.select(among))
            return RFactor(few, self.columns.select(among)).null_space(np.arange(len(among)))
        every, size = len(among) == len(self.columns.terms), self.columns.size[among]
        some = (
            self._schur_complement
            if every
            else SchurComplement(self._weighted[0].select(among), size)
        )
        return some.null_space() * self.columns.spread[among] / size

    @cached_property
    def _fit(self) -> tuple[Array, int]:
        design, target = self._weighted
        height, width = design.matrix.shape
        if width - design.disjoint_columns.sum() <= min(_MOST_SCHUR_COLUMNS, height):
            coef, rank = self._schur_complement.least_squares(target)
        else:
            from scipy.sparse.linalg import lsqr

            X = design.matrix @ sparse.diags_array(1 / self.columns.size)
            coef = lsqr(X, target, atol=0, btol=0, conlim=0, iter_lim=_LSQR_ITERATIONS)[0]
            rank = min(height, int(np.count_nonzero(self.columns.mean**2 + self.columns.sd)))
        return coef / self.columns.size, rank

    def rss(self, coef: Array) -> float:
        squares, weights = self._rows.residuals(coef) ** 2, _weights(self._rows)
        return float(squares.sum() if weights is None else squares @ weights)


_known: WeakKeyDictionary[Dataset, RFactor] = WeakKeyDictionary()


def stays_sparse(rows: Dataset) -> bool:
    """Whether the rows are sparse, in memory, and too wide for a dense factor to pay."""
    if not isinstance(rows, Rows):
        return False
    return rows.design.is_sparse and rows.design.matrix.shape[1] > _MANY_COLUMNS


def r_factor(rows: Dataset, columns: Columns, first: FirstPass | None = None) -> RFactor:
    """Reduce the rows, once for each dataset. Rows no more numerous than the columns stay as is."""
    if rows not in _known:
        if isinstance(rows, Rows) and stays_sparse(rows):
            _known[rows] = _SparseRFactor(rows, columns)
        else:
            _known[rows] = RFactor(rows, columns, first)
    return _known[rows]


def _reduce(rows: Dataset, columns: Columns, first: FirstPass | None = None) -> tuple[Array, Array]:
    """Return the factor's columns for the design, and its column for the target."""
    width = len(columns.terms) + 1
    if isinstance(rows, Rows) and len(rows) <= width and not rows.design.is_sparse:
        design, target = _weighted(rows)
        return design.dense(), target
    what = f"A dense factor of {width - 1:,} columns"
    require_memory(32 * width * min(width, len(rows)), what, "Use fewer columns.")
    level = first.level if first else _level(rows, columns)
    factor = _factor(rows, level, width, first.products if first else None)
    matrix, target = factor[:, :-1], factor[:, -1]
    return matrix, target + level * matrix[:, 0] if level else target


def _level(rows: Dataset, columns: Columns) -> float:
    """Return a value near the target's mean, whose removal keeps the cross products accurate."""
    sample = rows.sample(max(32, 2**15 // (len(columns.terms) + 1)))
    # In rows that were reduced already, the intercept's column is not 1.
    has_ones = columns.intercept and (sample.design.select(np.arange(1)).dense() == 1).all()
    return float(sample.target.mean()) if has_ones else 0.0


def _weights(block: Rows) -> Array | None:
    y = block.y
    return y.weigh(y["precision"]) if "precision" in y.columns else y.weights


def _weighted(block: Rows, level: float = 0.0) -> tuple[Design, Array]:
    weights, target = _weights(block), block.target - level
    if weights is None:
        return block.design, target
    return block.design.scaled(np.sqrt(weights)), target * np.sqrt(weights)


def _augmented(block: Rows, level: float) -> Array:
    design, target = _weighted(block, level)
    return np.column_stack([design.dense(), target])


def _qr(matrix: Array) -> Array:
    return np.linalg.qr(matrix, mode="r") if len(matrix) > matrix.shape[1] else matrix


def cross_products(level: float, block: Rows) -> Array:
    """Return A'A for one block, with `level` taken from the target."""
    design, target = _weighted(block, level)
    gram = np.empty((design.shape[1] + 1,) * 2)
    gram[:-1, :-1], gram[-1, -1] = design.gram(), target @ target
    gram[-1, :-1] = gram[:-1, -1] = design.rmatvec(target)
    return gram


def _factor(rows: Dataset, level: float, width: int, products: Array | None) -> Array:
    """Return R by Cholesky, CholeskyQR2 or a tall-skinny QR, as the conditioning demands."""
    if len(rows) > max(width, FEW_ROWS):
        products = rows.fold(partial(cross_products, level)) if products is None else products
        first = cholesky(products)
        condition = first.condition
        if condition < _ONE_PASS_CONDITION:
            return first.upper
        if condition < _TWO_PASS_CONDITION:
            # A R^-1 is all but orthogonal, so its own Cholesky factor is exact to rounding.
            inverse = first.root.T
            near_identity = rows.fold(
                lambda block: Design(_augmented(block, level) @ inverse).gram()
            )
            return cholesky(near_identity).upper @ first.upper
    return rows.fold(
        lambda block: _qr(_augmented(block, level)), lambda top, bottom: _qr(np.r_[top, bottom])
    )

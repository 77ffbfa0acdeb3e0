"""The design matrix: its products over dense or sparse storage, and its columns' moments."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import add, iadd
from typing import Any

import numpy as np
from scipy import sparse

from bayeslin._utils.arrays import Array, slices
from bayeslin._utils.threads import parallel_map

INTERCEPT = "Intercept"
WIDE = 4096  # No Gram matrix is formed of more columns than this.
_STRIP_ELEMENTS = 1 << 16  # Half a megabyte, so that a strip and its squares stay in the L2 cache.
_BLOCK_ELEMENTS = 1 << 19  # A block stays in the L3 cache, and outweighs the calls that it costs.
# A block is tall enough for its Gram matrix to be worth adding up, and short enough for the
# likelihood's vectors to stay in the L2 cache. A wide design forms no Gram matrix.
_FEWEST_BLOCK_ROWS, _MOST_BLOCK_ROWS = 2048, 16_000
_WIDE_BLOCK_ROWS, _SPARSE_BLOCK_ROWS = 128, 1 << 16
# The inner products of rows are summed over strips of columns, which a fixed number of tasks share,
# so that the result does not depend on the number of threads.
_KERNEL_STRIP_COLUMNS, _KERNEL_TASKS = 1280, 4
_ROUNDING_VARIANCE = 1e-13  # A variance below this share of the mean square is rounding error.


@dataclass(frozen=True)
class Design:
    """Rows by columns. Any leading axes of an argument are a batch, done in one product."""

    matrix: Array | sparse.csr_array

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""
        return self.matrix.shape

    @property
    def is_sparse(self) -> bool:
        """Whether only the non-zero entries are stored."""
        return not isinstance(self.matrix, np.ndarray)

    @cached_property
    def block_rows(self) -> int:
        """How many rows to work on at a time."""
        if self.is_sparse:
            return _SPARSE_BLOCK_ROWS
        width = max(self.shape[1], 1)
        if width > WIDE:
            return _WIDE_BLOCK_ROWS
        return min(max(_BLOCK_ELEMENTS // width, _FEWEST_BLOCK_ROWS), _MOST_BLOCK_ROWS)

    @cached_property
    def _transposed(self) -> Array | sparse.csc_array:
        return self.matrix.T

    def matvec(self, coef: Array) -> Array:
        """Return X w, with the columns on the last axis of `coef` and the rows on the result's."""
        return _last_axis_product(coef, self._transposed, self.matrix)

    def rmatvec(self, per_row: Array) -> Array:
        """Return X' v."""
        return _last_axis_product(per_row, self.matrix, self._transposed)

    def gram(self, weights: Array | None = None) -> Array:
        """Return X' diag(weights) X, dense."""
        X = self.matrix
        if not isinstance(X, np.ndarray):
            return (X.T @ (X if weights is None else self.scaled(weights).matrix)).toarray()
        if weights is not None:
            if not weights.min(initial=0) >= 0:
                return X.T @ (X * weights[:, None])
            X = X * np.sqrt(weights)[:, None]  # BLAS computes only half of a product A'A.
        return X.T @ X

    def gram_diagonal(self, weights: Array) -> Array:
        """Return the diagonal of `gram`, for a batch of weights."""
        if self.is_sparse:
            return self._squared.rmatvec(weights)
        parts = (Design(self.matrix[at] ** 2).rmatvec(weights[..., at]) for at in self._strips())
        return reduce(add, parts)

    def row_lengths(self, scale: Array) -> Array:
        """Return each row's Euclidean length, with the columns multiplied by `scale`."""
        if self.is_sparse:
            return np.sqrt(self._squared.matvec(scale**2))
        return np.sqrt(np.concatenate([self.matrix[at] ** 2 @ scale**2 for at in self._strips()]))

    def kernel(self, scale: Array) -> Array:
        """Return the inner products between rows, with the columns multiplied by `scale`."""
        if self.is_sparse:
            return Design((self.matrix @ sparse.diags_array(scale)).T.tocsr()).gram()

        def of_strips(strips: list[slice]) -> Array:
            parts = (self.matrix[:, strip] * scale[strip] for strip in strips)
            return reduce(iadd, (part @ part.T for part in parts))

        strips = slices(len(scale), _KERNEL_STRIP_COLUMNS)
        shares = [strips[task::_KERNEL_TASKS] for task in range(min(len(strips), _KERNEL_TASKS))]
        return reduce(iadd, parallel_map(of_strips, shares))

    @cached_property
    def disjoint_columns(self) -> Array:
        """A mask of a large set of non-empty sparse columns of which no two share a row."""
        X = sparse.csr_array(self.matrix)
        if not X.data.all():
            X = X.copy()
            X.eliminate_zeros()
        width, columns = X.shape[1], X.indices.astype(np.intp)
        counts = np.bincount(columns, minlength=width)
        # Each row goes to its rarest column, and a column must win all its rows.
        key = (counts * width + np.arange(width)).take(columns)
        winners = np.minimum.reduceat(key, X.indptr[:-1][np.diff(X.indptr) > 0])
        won = np.bincount(winners % width, minlength=width)
        return (won == counts) & (counts > 0)

    @cached_property
    def _squared(self) -> "Design":
        X: Any = self.matrix
        return Design(sparse.csr_array((X.data**2, X.indices, X.indptr), X.shape))

    def _strips(self) -> list[slice]:
        step = max(1, _STRIP_ELEMENTS // max(self.matrix.shape[1], 1))
        return slices(max(len(self), 1), step)

    def scaled(self, per_row: Array) -> "Design":
        """Return a copy with each row multiplied by a number."""
        X = self.matrix
        if isinstance(X, np.ndarray):
            return Design(X * per_row[:, None])
        data = X.data * np.repeat(per_row, np.diff(X.indptr))
        return Design(sparse.csr_array((data, X.indices, X.indptr), X.shape))

    def dense(self) -> Array:
        """Return the matrix as an ordinary array."""
        return self.matrix if isinstance(self.matrix, np.ndarray) else self.matrix.toarray()

    def take(self, rows: slice | Array) -> "Design":
        """Return some of the rows."""
        X = self.matrix
        if isinstance(X, np.ndarray):
            if isinstance(rows, slice) or not X.flags.f_contiguous:
                return Design(X[rows])
            return Design(X.T.take(np.flatnonzero(rows) if rows.dtype == bool else rows, axis=1).T)
        if not isinstance(rows, slice) or rows.step is not None:
            return Design(X[rows])
        first, last, _ = rows.indices(len(self))  # SciPy's slice would be a copy, not a view.
        starts = X.indptr[first : max(first, last) + 1]
        data, indices = X.data[starts[0] : starts[-1]], X.indices[starts[0] : starts[-1]]
        shape = len(starts) - 1, X.shape[1]
        return Design(sparse.csr_array((data, indices, starts - starts[0]), shape))

    def select(self, columns: Array) -> "Design":
        """Return some of the columns."""
        return Design(self.matrix[:, columns])

    def shifted(self, shift: Array) -> "Design":
        """Return a copy with `shift` added to every row."""
        X = self.matrix
        if isinstance(X, np.ndarray):
            return Design(X + shift)
        return Design(X + ones_column(len(self)) @ sparse.csr_array(shift[None, :]))

    def moments(self, weights: Array | None) -> Array:
        """Return the weighted sums of each column and of its squares, stacked."""
        weights = np.ones(len(self)) if weights is None else weights
        # A new Design keeps the squares of a sparse matrix out of this one's cache.
        return np.stack([self.rmatvec(weights), Design(self.matrix).gram_diagonal(weights)])


def ones_column(rows: int) -> sparse.csr_array:
    """Return a sparse intercept's column."""
    starts = np.arange(rows + 1, dtype=np.int32)
    return sparse.csr_array((np.ones(rows), np.zeros(rows, np.int32), starts), (rows, 1))


def _last_axis_product(left: Array, right: Any, transposed: Any) -> Array:
    """Return left @ right, for any number of leading axes. `transposed` is right's transpose."""
    if left.ndim > 2:
        flat = left.reshape(int(np.prod(left.shape[:-1])), left.shape[-1])
        return _last_axis_product(flat, right, transposed).reshape(*left.shape[:-1], right.shape[1])
    # SciPy would build the transpose anew for each product from the left.
    return left @ right if isinstance(right, np.ndarray) else (transposed @ left.T).T


@dataclass(frozen=True)
class Columns:
    """The names of a design's columns, the shift taken out of them, and their moments.

    Attributes
    ----------
    terms
        The names, with the intercept's first if there is one.
    intercept
        Whether the first column is the intercept's.
    shift
        What was subtracted from each column: near its mean if there is an intercept, else zero.
    mean, sd
        The weighted mean and standard deviation (divisor n) of each column as it was given.
    """

    terms: tuple[str, ...]
    intercept: bool
    shift: Array
    mean: Array
    sd: Array

    @classmethod
    def measure(
        cls, terms: Sequence[str], intercept: bool, shift: Array, moments: Array
    ) -> "Columns":
        """Build from the mean of each shifted column and the mean of its square."""
        variance = moments[1] - moments[0] ** 2
        sd = np.sqrt(np.where(variance > _ROUNDING_VARIANCE * moments[1], variance, 0))
        return cls(
            (INTERCEPT,) * intercept + tuple(terms), intercept, shift, moments[0] + shift, sd
        )

    @cached_property
    def size(self) -> Array:
        """The root mean square of each column as it was given, or 1 for a column of zeros."""
        size = np.hypot(self.mean, self.sd)
        return np.where(size > 0, size, 1.0)

    @cached_property
    def spread(self) -> Array:
        """What a column is divided by to standardise it: its sd, or its size if it is constant."""
        return np.where(self.sd > 0, self.sd, self.size)

    def select(self, columns: Array) -> "Columns":
        """Return some of the columns. The intercept, if any, must stay first."""
        terms = tuple(self.terms[column] for column in columns)
        return replace(
            self,
            terms=terms,
            shift=self.shift[columns],
            mean=self.mean[columns],
            sd=self.sd[columns],
        )

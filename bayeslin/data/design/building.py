"""Turns features into a centred design, and measures each block while it is in the cache."""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from bayeslin._utils.arrays import Array, slices
from bayeslin._utils.threads import computing, parallel_reduce
from bayeslin.data.design.matrix import WIDE, Design, ones_column
from bayeslin.data.design.rows import add
from bayeslin.data.frames.table import Features
from bayeslin.errors import DataError

Measure = Callable[[slice, Design], Any]

MOST_CELLS_COPIED = 1 << 21  # A copy of more is made only if it is needed.
# A checksum weighs each row of a block by one of these numbers, so they also set a block's height.
_CHECKSUM_WEIGHTS = np.random.default_rng(0).uniform(1, 2, 1 << 13)
_CHECKSUM_ROUNDING = 1e-12  # BLAS's sums vary by less than this share of a column's length.
_ROW_MAJOR_BLOCK_CELLS = 1 << 17  # One megabyte, which is measured while it is in the L2 cache.
_TRANSPOSED_CELLS = 1 << 14  # Transposing is three times as quick in pieces that fit the L1 cache.
_NARROW = 64  # Up to this width, products are so much faster by column that transposing pays.
_SHIFT_ROWS, _WIDE_SHIFT_ROWS = 256, 64  # Their mean is within about sd/8 of the true one.
_GLIMPSED_ROWS = 64  # These are enough to show that most columns have more than two values.
_STORING = threading.RLock()


def _width(features: Features) -> int:
    return len(features) if isinstance(features, list) else features.shape[1]


def choose_shift(features: Features, intercept: bool) -> Array:
    """Return a value near each column's mean, from a sample of the rows; the intercept's is 0.

    Any value near the mean removes the column's correlation with the intercept, and taking it from
    a sample saves a pass over the data. Mostly empty sparse columns are left as they are.
    """
    shift = np.zeros(_width(features) + intercept)
    if not intercept or not _width(features):
        return shift
    rows = len(features[0]) if isinstance(features, list) else features.shape[0]
    step = max(1, rows // (_WIDE_SHIFT_ROWS if _width(features) > WIDE else _SHIFT_ROWS))
    if isinstance(features, list):
        sample = np.array([column[::step] for column in features]).T
    else:
        sample = features[::step]
    if isinstance(sample, np.ndarray):
        # Measuring from the first row makes a constant column's shift exact.
        shift[1:] = sample[0] + np.ones(len(sample)) @ (sample - sample[0]) / len(sample)
    else:
        filled = np.bincount(sample.indices, minlength=sample.shape[1]) == sample.shape[0]
        shift[1:] = np.where(filled, sample.mean(axis=0), 0.0)
    return shift


def build_design(
    features: Features, rows: int, shift: Array, measure: Measure, *, borrow: bool = False
) -> tuple[Design, Any]:
    """Return the features less the shift, and the sum of `measure` over blocks of their rows.

    The design has an intercept's column if `shift` is one longer than the features are wide. With
    `borrow`, a large dense design is not stored until its entries are next read, and is then
    refused if the features have changed.
    """
    if not isinstance(features, list | np.ndarray):
        parts = [ones_column(rows), features] if len(shift) > _width(features) else [features]
        design = Design(sparse.hstack(parts, format="csr", dtype=float))
        design.matrix.sum_duplicates()  # type: ignore[union-attr]
        design = design.shifted(-shift) if shift.any() else design
        return design, measure(slice(None), design)
    order, spans = _order(features, shift), _spans(features, rows, shift)
    if not borrow or rows * _width(features) <= MOST_CELLS_COPIED:
        matrix = np.empty((rows, len(shift)), order=order)
        return Design(matrix), parallel_reduce(
            lambda span: measure(span, _fill(features, span, shift, matrix[span])), add, spans
        )

    def visit(span: slice) -> tuple[list[Array], Any]:
        empty = np.empty((span.stop - span.start, len(shift)), order=order)
        block = _fill(features, span, shift, empty)
        return [_checksum(block)], measure(span, block)

    sums, measured = parallel_reduce(visit, add, spans)
    copy = partial(_checked_copy, features, rows, shift, np.array(sums))
    spaced = _evenly_spaced(rows)
    few = _fill(features, spaced, shift, np.empty((len(range(rows)[spaced]), len(shift))))
    return Deferred(copy, (rows, len(shift)), np.array(sums), few), measured


def glimpse(design: Design) -> Design:
    """Return a few evenly spaced rows, without storing a borrowed design."""
    if isinstance(design, Deferred) and design.few_rows is not None:
        return design.few_rows
    return design.take(_evenly_spaced(len(design)))


def _evenly_spaced(rows: int) -> slice:
    return slice(0, rows, rows // _GLIMPSED_ROWS + 1)


def checksums(design: Design) -> Array:
    """Return random sums of each column, by blocks of rows, without storing a borrowed design."""
    if isinstance(design, Deferred) and design.sums is not None:
        return design.sums
    starts = range(0, len(design), len(_CHECKSUM_WEIGHTS))
    return np.array(
        [_checksum(design.take(slice(at, at + len(_CHECKSUM_WEIGHTS)))) for at in starts]
    )


class Deferred(Design):
    """A dense design whose entries are made when they are first read, as are any of its rows'.

    Least squares needs only the sums from the first pass, so most of its fits never read them.
    """

    def __init__(
        self,
        make: Callable[[], Array],
        shape: tuple[int, int],
        sums: Array | None = None,
        few_rows: Design | None = None,
    ) -> None:
        self._held: Any = make
        self._shape, self.sums = shape, sums
        self.few_rows = few_rows

    @property
    def shape(self) -> tuple[int, int]:
        return self._shape

    @property
    def is_sparse(self) -> bool:
        return False

    @property
    def matrix(self) -> Array:
        if callable(self._held):
            with _STORING:
                self._held = self._held() if callable(self._held) else self._held
        return self._held

    def take(self, rows: slice | Array) -> Design:
        take = partial(Design.take, self, rows)
        if not callable(self._held):
            return take()
        height = len(np.empty((len(self), 0))[rows])
        return Deferred(partial(_matrix_of, take), (height, self.shape[1]))


def _matrix_of(make: Callable[[], Design]) -> Array:
    return make().dense()


def _checked_copy(features: list[Array] | Array, rows: int, shift: Array, sums: Array) -> Array:
    """Copy on this thread alone, since the pool's may all be waiting for the result."""
    matrix = np.empty((rows, len(shift)), order=_order(features, shift))
    with computing():
        for span, expected in zip(_spans(features, rows, shift), sums, strict=True):
            block = _fill(features, span, shift, matrix[span])
            rounding = _CHECKSUM_ROUNDING * np.sqrt(np.vecdot(matrix[span].T, matrix[span].T))
            if (
                not (np.abs(_checksum(block) - expected) <= rounding).all()
                or np.isinf(rounding).any()
            ):
                raise DataError(
                    "The features have been changed since the model was made, and this needs their "
                    "rows again. So large a table is not copied unless it must be: leave it as it "
                    "was, or give the model a copy."
                )
    return matrix


def _checksum(block: Design) -> Array:
    """Return a random sum of each column, which any edit or reordering of the rows changes."""
    return block.rmatvec(_CHECKSUM_WEIGHTS[: len(block)])


def _order(features: list[Array] | Array, shift: Array) -> Any:
    by_column = isinstance(features, list) or features.flags.f_contiguous or len(shift) <= _NARROW
    return "F" if by_column else "C"


def _spans(features: list[Array] | Array, rows: int, shift: Array) -> list[slice]:
    step = (
        len(_CHECKSUM_WEIGHTS)
        if _order(features, shift) == "F"
        else max(1, _ROW_MAJOR_BLOCK_CELLS // len(shift))
    )
    return slices(rows, step) or [slice(0, 0)]


def _fill(features: list[Array] | Array, span: slice, shift: Array, out: Array) -> Design:
    """Write some rows of the design into `out`."""
    first = len(shift) - _width(features)
    out[:, :first] = 1
    _subtract(features, span, shift[first:], out[:, first:])
    return Design(out)


def _subtract(features: list[Array] | Array, span: slice, shift: Array, out: Array) -> None:
    if isinstance(features, list):
        for position, column in enumerate(features):
            np.subtract(column[span], shift[position], out=out[:, position])
    elif features.flags.f_contiguous or out.strides[0] > out.itemsize:
        np.subtract(features[span], shift, out=out)
    else:
        given, step = features[span], _TRANSPOSED_CELLS // (len(shift) + 1) + 1
        for some in slices(len(out), step):
            out[some] = given[some]
        out -= shift

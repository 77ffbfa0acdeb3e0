"""Turns features into a centred design, and measures each block while it is in the cache."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from bayeslin.arrays import Array
from bayeslin.data.design import WIDE, Design, ones_column
from bayeslin.data.rows import Dataset, Rows, add
from bayeslin.data.table import Features
from bayeslin.errors import DataError
from bayeslin.threads import computing, parallel_reduce

Measure = Callable[[slice, Design], Any]

MOST_CELLS_COPIED = 1 << 21  # A copy of more is made only if it is needed.
_PROBE = np.random.default_rng(0).uniform(1, 2, 1 << 13)  # One number for each row of a block.
_NARROW = 64  # Up to here, products are so much faster by column that transposing pays.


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
    step = max(1, rows // (64 if _width(features) > WIDE else 256))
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
    `borrow`, a large dense design is not stored until its entries are next read.
    """
    if not isinstance(features, list | np.ndarray):
        parts = [ones_column(rows), features] if len(shift) > _width(features) else [features]
        design = Design(sparse.hstack(parts, format="csr", dtype=float))
        design.matrix.sum_duplicates()  # type: ignore[union-attr]
        design = design.shifted(-shift) if shift.any() else design
        return design, measure(slice(None), design)
    if borrow and rows * _width(features) > MOST_CELLS_COPIED:
        marks, measured = _sweep(
            features, rows, shift, lambda span, block: ([_mark(block)], measure(span, block)), None
        )
        return _Borrowed(features, rows, shift, np.array(marks)), measured
    matrix = np.empty((rows, len(shift)), order=_order(features, shift))
    return Design(matrix), _sweep(features, rows, shift, measure, matrix)


def responses(rows: Dataset) -> Dataset:
    """Return the rows for a reader of no feature, so that a borrowed design stays uncopied."""
    if not isinstance(rows, Rows):
        return rows
    return Rows(Design(np.empty((len(rows), 0))), rows.y, rows.offset, rows.coupled)


class _Borrowed(Design):
    """A design that is copied from the caller's memory when it is first read, if that is unchanged.

    Least squares needs only the sums from the first pass, so most of its fits never read it.
    """

    def __init__(self, features: list[Array] | Array, rows: int, shift: Array, marks: Array):
        vars(self).update(_origin=(features, shift, marks), _shape=(rows, len(shift)))

    @property
    def shape(self) -> tuple[int, int]:
        return vars(self)["_shape"]

    @property
    def is_sparse(self) -> bool:
        return False

    @cached_property
    def matrix(self) -> Array:  # type: ignore[override]
        features, shift, marks = vars(self)["_origin"]
        matrix = np.empty(self.shape, order=_order(features, shift))
        with computing():
            found = _sweep(features, len(self), shift, _mark_and_rounding, matrix)
            again, rounding = np.swapaxes(found, 0, 1)
            if not (np.abs(again - marks) < rounding).all():
                raise DataError(
                    "The features have been changed since the model was made, and this needs its "
                    "rows again. So large a table is not copied unless it must be: leave it as it "
                    "was, or give the model a copy."
                )
        return matrix


def _mark(block: Design) -> Array:
    """Return a random sum of each column, which any edit or reordering of the rows changes."""
    return block.rmatvec(_PROBE[: len(block)])


def _mark_and_rounding(_: slice, block: Design) -> list[tuple[Array, Array]]:
    lengths = np.sqrt(np.einsum("ij,ij->j", block.dense(), block.dense()))
    return [(_mark(block), 1e-12 * lengths + np.finfo(float).tiny)]


def _order(features: list[Array] | Array, shift: Array) -> Any:
    by_column = isinstance(features, list) or features.flags.f_contiguous or len(shift) <= _NARROW
    return "F" if by_column else "C"


def _sweep(
    features: list[Array] | Array, rows: int, shift: Array, measure: Measure, out: Array | None
) -> Any:
    """Write the design a block at a time, into `out` if there is one, and add up `measure`."""
    first, order = len(shift) - _width(features), _order(features, shift)
    step = len(_PROBE) if order == "F" else max(1, (1 << 17) // len(shift))

    def fill(start: int) -> Any:
        span = slice(start, min(start + step, rows))
        block = np.empty((span.stop - start, len(shift)), order=order) if out is None else out[span]
        block[:, :first] = 1
        _subtract(features, span, shift[first:], block[:, first:])
        return measure(span, Design(block))

    return parallel_reduce(fill, add, range(0, max(rows, 1), step))


def _subtract(features: list[Array] | Array, span: slice, shift: Array, out: Array) -> None:
    """Write some rows of the features, less the shift, into `out`."""
    if isinstance(features, list):
        for position, column in enumerate(features):
            np.subtract(column[span], shift[position], out=out[:, position])
    elif features.flags.f_contiguous or out.strides[0] > out.itemsize:
        np.subtract(features[span], shift, out=out)
    else:  # Transposing is quick only on as few rows as the nearest cache holds.
        given = features[span]
        for start in range(0, len(out), 256):
            out[start : start + 256] = given[start : start + 256]
        out -= shift

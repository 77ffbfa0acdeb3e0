"""Checks a dense or sparse matrix and its response, with no copy where none is needed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from bayeslin import limits
from bayeslin._utils.arrays import Array
from bayeslin.data.frames.columns import as_numbers, read_column, rows_named, surely_finite
from bayeslin.data.frames.conversion import to_pandas
from bayeslin.data.frames.selection import (
    LIMIT_ROLES,
    NAMED_COLUMNS,
    Selection,
    check_missing,
    per_row,
    require_same_order,
    response_series,
    role_series,
)
from bayeslin.data.frames.table import Features, Table
from bayeslin.errors import DataError, SpecError, listing

Matrix: TypeAlias = Array | sparse.csr_array


@dataclass
class MatrixEncoder:
    """The `Encoder` of a matrix, whose columns are x0, x1, ...

    `labels` are the columns' own names, if they came in a frame. New frames are matched by them.
    """

    width: int
    intercept: bool = True
    missing: str = "raise"
    labels: tuple[str, ...] = ()
    isotropic: tuple[str, ...] = ()
    groupings: tuple[Any, ...] = ()

    @cached_property
    def terms(self) -> tuple[str, ...]:
        """The columns' names, made on demand since there may be millions."""
        return tuple([f"x{column}" for column in range(self.width)])

    @property
    def groups(self) -> Mapping[str, tuple[str, ...]]:
        """Empty, since there is no formula whose terms expand to several columns."""
        return {}

    @cached_property
    def variables(self) -> tuple[str, ...]:
        """The same as `terms`."""
        return self.terms

    def encode(self, new: Any, roles: Mapping[str, Any], *, response: bool = False) -> Table:
        """Check a new matrix. Roles are arrays, and so is the response, as the role "response"."""
        if response and "response" not in roles:
            raise SpecError("A model made from arrays needs the response as an array too.")
        matrix, index, _ = _read_matrix(new, self.labels)
        if matrix.shape[1] != self.width:
            raise DataError(
                f"The model was fitted on {self.width:,} columns, and the new rows have "
                f"{matrix.shape[1]:,}. Give one row as a matrix of shape (1, {self.width})."
            )
        if hasattr(new, "iloc"):
            for name, values in roles.items():
                require_same_order(name, values, index)
        others = {role: values for role, values in roles.items() if role != "response"}
        y, doubtful = roles["response"] if response else None, not _surely_finite(matrix)
        _, table = _select(matrix, index, y, others, self.missing, scan=doubtful)
        if doubtful:
            _refuse_non_finite(table.features, None, index[table.kept])
        return table

    def to_dict(self) -> dict[str, Any]:
        """Return the whole learned state as plain JSON values."""
        return {
            "kind": "matrix",
            "width": self.width,
            "intercept": self.intercept,
            "missing": self.missing,
            "labels": list(self.labels),
        }

    @classmethod
    def from_dict(cls, state: Mapping[str, Any]) -> "MatrixEncoder":
        """Undo `to_dict`."""
        return cls(
            _check_width(int(state["width"])),
            bool(state["intercept"]),
            check_missing(state["missing"]),
            tuple(map(str, state["labels"])),
        )


def learn(
    X: Any, y: Any, roles: Mapping[str, Any], *, intercept: bool = True, missing: str = "raise"
) -> tuple[MatrixEncoder, Table]:
    """Check arrays for a fit.

    Unless `missing` is "drop", the values of X are not looked at. Whoever reads them next calls
    `refuse_non_finite` on finding one that is not finite.

    Parameters
    ----------
    X
        A dense or sparse matrix, nested lists or a numeric frame. A vector is one column.
    y
        The response, with one value a row, or None.
    roles
        For each role, an array with one value a row.
    """
    matrix, index, labels = _read_matrix(X)
    encoder = _checked(MatrixEncoder(matrix.shape[1], intercept, missing, labels))
    if hasattr(X, "iloc"):
        for name, values in {"y": y, **roles}.items():
            require_same_order(name, values, index)
    selection, table = _select(matrix, index, y, roles, missing, scan=missing == "drop")
    selection.require_rows()
    return encoder, table


def encoder_of(X: Any, *, intercept: bool, missing: str) -> MatrixEncoder:
    """Return the encoder of matrices with the columns of X, which needs no rows."""
    matrix, _, labels = _read_matrix(X)
    return _checked(MatrixEncoder(matrix.shape[1], intercept, missing, labels))


def _checked(encoder: MatrixEncoder) -> MatrixEncoder:
    check_missing(encoder.missing)
    if not _check_width(encoder.width) and not encoder.intercept:
        raise SpecError("X has no columns and there is no intercept, so there is nothing to fit.")
    return encoder


def refuse_non_finite(features: Features, terms: Sequence[str]) -> None:
    """Raise the `DataError` that names the columns holding NaN or infinity, if any does."""
    matrix = np.column_stack(features) if isinstance(features, list) else features
    _refuse_non_finite(matrix, terms, pd.RangeIndex(matrix.shape[0]))


def _refuse_non_finite(matrix: Any, terms: Sequence[str] | None, index: pd.Index) -> None:
    for test, what, way_out in (
        (np.isnan, "missing", 'Fill them in, or pass missing="drop" to leave out'),
        (np.isinf, "infinite", "Correct or remove"),
    ):
        rows, columns = _cells(matrix, test)
        if len(rows):
            found, counts = np.unique(columns, return_counts=True)
            named = ", ".join(
                f"{count:,} in '{terms[column] if terms else f'x{column}'}'"
                for column, count in zip(found[:NAMED_COLUMNS], counts, strict=False)
            )
            where = rows_named(index, np.bincount(rows, minlength=len(index)) > 0)
            more = ", ..." * (len(found) > NAMED_COLUMNS)
            raise DataError(f"Values are {what}: {named}{more}. {way_out} {where}.")


def _surely_finite(matrix: Any) -> bool:
    return surely_finite(matrix if isinstance(matrix, np.ndarray) else matrix.data)


def _cells(matrix: Any, test: np.ufunc) -> tuple[Array, Array]:
    """Return the rows and the columns of the values that are NaN, or that are infinite."""
    if _surely_finite(matrix):
        return np.empty(0, dtype=int), np.empty(0, dtype=int)
    if isinstance(matrix, np.ndarray):
        return np.nonzero(test(matrix))
    stored = np.flatnonzero(test(matrix.data))
    return np.searchsorted(matrix.indptr, stored, side="right") - 1, matrix.indices[stored]


def _select(
    matrix: Matrix, index: pd.Index, y: Any, roles: Mapping[str, Any], missing: str, *, scan: bool
) -> tuple[Selection, Table]:
    """Keep the usable rows. Only with `scan` are gaps in the matrix looked for."""
    if named := [role for role, values in roles.items() if isinstance(values, str)]:
        raise SpecError(f"Arrays have no named columns, so give {listing(named)} as an array.")
    given = {**({} if y is None else {"y": y}), **roles}
    selection = Selection(index)
    selection.add({name: per_row(name, values, index) for name, values in given.items()})
    selection.allow_infinite(LIMIT_ROLES)
    if "weights" in roles:
        rows = selection.complete(["weights"])
        selection.skip_weightless("weights", selection.take(rows, ["weights"])[0]["weights"], rows)
    if scan:
        gap_rows, gap_columns = _cells(matrix, np.isnan)
        # A mask for every column could outgrow the matrix, so the later ones share the last.
        for place, column in enumerate(np.unique(gap_columns)[: NAMED_COLUMNS + 1]):
            alone = place < NAMED_COLUMNS
            of_these = gap_columns == column if alone else gap_columns >= column
            name = f"x{column}" if alone else f"x{column} onwards"
            selection.note_gaps(name, np.bincount(gap_rows[of_these], minlength=len(index)) > 0)

    def is_blank(rows: Array) -> Array:
        empty = np.bincount(_cells(matrix[rows], np.isnan)[0], minlength=len(rows))
        return np.asarray(
            (empty == matrix.shape[1]) & (y is None or ~selection.complete(["y"])[rows])
        )

    selection.resolve_gaps(missing, is_blank)
    kept = selection.kept
    columns, labels = selection.take(kept, given)
    return selection, Table(
        matrix if kept.all() else matrix[kept],
        None if y is None else response_series("y", columns["y"], labels),
        {role: role_series(role, role, columns[role], labels) for role in roles},
        index,
        kept,
        selection.dropped,
    )


def _check_width(width: int) -> int:
    if not 0 <= width <= limits.MAX_MATRIX_COLUMNS:
        raise DataError(
            f"X has {width:,} columns, and the limit is {limits.MAX_MATRIX_COLUMNS:,}. "
            "Remove the columns that are all zero."
        )
    return width


def _read_matrix(
    given: Any, wanted: tuple[str, ...] = ()
) -> tuple[Matrix, pd.Index, tuple[str, ...]]:
    """Return a float64 matrix, the labels of its rows, and those of its columns if it has any."""
    if sparse.issparse(given):
        given = given.reshape(-1, 1) if given.ndim == 1 else given
        matrix = sparse.csr_array(given, dtype=_real(given.dtype))
        if not (given if given.format == "csr" else matrix).has_canonical_format:
            matrix = matrix.copy()  # The next step works in place, and the arrays are the caller's.
            matrix.sum_duplicates()
        return matrix, pd.RangeIndex(matrix.shape[0]), ()
    if isinstance(given, pd.Series):
        return _from_frame(given.to_frame()), given.index, ()
    if isinstance(given, pd.DataFrame | Mapping) or hasattr(given, "schema"):
        frame = to_pandas(given)
        labels = tuple(frame.columns)
        named = frame.columns.is_unique and all(isinstance(label, str) for label in labels)
        if named and wanted and labels != wanted:
            if absent := set(wanted).difference(labels):
                raise DataError(f"The new rows lack the columns {listing(sorted(absent))}.")
            frame = frame[list(wanted)]
        return _from_frame(frame), frame.index, labels if named else ()
    try:
        array = np.asarray(given)
    except ValueError:
        raise DataError("The rows of X differ in length.") from None
    if array.ndim not in (1, 2):
        raise DataError(f"X must be a matrix or a vector, and it has {array.ndim} dimensions.")
    if isinstance(given, np.ma.MaskedArray):
        array = np.where(np.ma.getmaskarray(given), np.nan, array)
    array = array[:, None] if array.ndim == 1 else array
    if array.dtype.kind not in "biuf":
        array = _from_frame(pd.DataFrame(array.astype(object)).add_prefix("x"))
    elif array.dtype != np.float64:
        limits.require_memory(8 * array.size, "X as float64", "Use fewer rows or a sparse matrix.")
    return array.astype(np.float64, copy=False), pd.RangeIndex(len(array)), ()


def _real(dtype: np.dtype[Any]) -> type:
    if dtype.kind not in "biuf":
        raise DataError(f"X must hold real numbers, not {dtype}.")
    return np.float64


def _from_frame(frame: pd.DataFrame) -> Array:
    if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in frame.dtypes):
        return frame.to_numpy(dtype=np.float64)
    matrix = np.full(frame.shape, np.nan, order="F")
    for place, (name, column) in enumerate(frame.items()):
        values, gaps = read_column(str(name), column.array)
        rows = slice(None) if gaps is None else ~gaps
        matrix[rows, place] = as_numbers(str(name), values[rows])
    return matrix

"""Which rows a model uses: the one treatment of gaps, blank rows and weights of zero."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from bayeslin._utils.arguments import check_choice
from bayeslin._utils.arrays import Array
from bayeslin.data.frames.columns import (
    LabelColumn,
    Values,
    as_numbers,
    as_series,
    read_column,
    require_finite,
    rows_named,
    surely_finite,
)
from bayeslin.data.frames.conversion import from_arrow, from_polars
from bayeslin.data.frames.levels import refuse_near_duplicates
from bayeslin.errors import DataError

MISSING = ("raise", "drop")
NAMED_COLUMNS = 12  # A message that names more is too long to read.
# These roles are limits on the response, so infinity in one means that the row has no limit.
LIMIT_ROLES = frozenset(
    {"censor_below", "censor_above", "interval_end", "truncate_below", "truncate_above"}
)


def check_missing(missing: Any) -> str:
    """Return a valid setting of `missing`."""
    return check_choice("setting of missing", missing, MISSING)


@dataclass
class Selection:
    """Columns of equal length, and the rows of them that are still in use.

    Attributes
    ----------
    index
        The labels of all rows.
    kept
        A mask over all rows.
    gaps
        For each column with missing values, a mask over all rows.
    dropped
        How many rows were left out for a gap.
    """

    index: pd.Index
    kept: Array = field(init=False)
    gaps: dict[str, Array] = field(default_factory=dict)
    dropped: int = 0
    _columns: dict[str, Values] = field(default_factory=dict)
    _infinite: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.kept = np.ones(len(self.index), dtype=bool)

    def add(self, columns: Mapping[str, Any]) -> None:
        """Read arrays of any dtype, and note their gaps."""
        for name, column in columns.items():
            values, gaps = read_column(name, column)
            self._columns[name] = values
            if gaps is not None:
                self.note_gaps(name, gaps)
            is_float = isinstance(values, np.ndarray) and values.dtype.kind == "f"
            if is_float and not surely_finite(numbers := as_numbers(name, values)):
                self.note_gaps(name, np.isnan(numbers))
                if np.isinf(numbers).any():
                    self._infinite.append(name)

    def allow_infinite(self, names: Collection[str]) -> None:
        """Let these columns, which have been added, hold infinite values."""
        self._infinite = [name for name in self._infinite if name not in names]

    def note_gaps(self, name: str, gaps: Array) -> None:
        """Record the rows in which a column has no value."""
        if gaps.any():
            self.gaps[name] = self.gaps.get(name, False) | gaps

    def complete(self, names: Iterable[str]) -> Array:
        """Return a mask of the rows with no gap in these columns."""
        rows = np.ones(len(self.index), dtype=bool)
        for name in self.gaps.keys() & names:
            rows &= ~self.gaps[name]
        return rows

    def take(self, rows: Array, names: Iterable[str]) -> tuple[dict[str, Values], pd.Index]:
        """Return some columns, and the labels, in the rows of a mask. All rows cost no copy."""
        columns = {name: self._columns[name] for name in names}
        index = self.index
        if not rows.all():
            columns, index = {name: values[rows] for name, values in columns.items()}, index[rows]
        for name in self._infinite:
            if name in columns:
                require_finite(name, as_numbers(name, columns[name]), index)
        return columns, index

    def skip_weightless(self, name: str, weights: Values, rows: Array) -> None:
        """Check the weights, given for the rows of a mask, and leave out those of zero."""
        weights = as_numbers(name, weights)
        if weights.min(initial=0) < 0:
            raise DataError(
                f"The weights '{name}' are negative in {rows_named(self.index[rows], weights < 0)}."
                " A weight must be zero or more."
            )
        self.kept[rows] &= weights > 0

    def resolve_gaps(self, missing: str, is_blank: Callable[[Array], Array]) -> None:
        """Skip the rows that `is_blank` finds wholly empty, then drop or refuse other gaps."""
        if not self.gaps:
            return
        incomplete = self.kept & ~self.complete(self.gaps)
        self.kept &= ~incomplete
        incomplete[incomplete] = ~is_blank(np.flatnonzero(incomplete))
        self.dropped = int(incomplete.sum())
        if self.dropped and missing == "raise":
            raise DataError(
                f"Values are missing: {self._gap_counts(incomplete)}. Fill them in, or pass "
                f'missing="drop" to leave out {rows_named(self.index, incomplete)}.'
            )

    def require_rows(self) -> None:
        """Refuse to learn from nothing."""
        if self.kept.any():
            return
        if self.dropped:
            raise DataError(
                "No row is complete. Values are missing: "
                f"{self._gap_counts(~self.kept)}. Leave out the emptiest columns."
            )
        if self.complete(self.gaps).any():
            raise DataError("The weights are all zero. At least one row needs a positive weight.")
        raise DataError("The data is empty: it has no rows with values.")

    def _gap_counts(self, rows: Array) -> str:
        in_order = [name for name in self._columns | self.gaps if name in self.gaps]
        counts = {name: int((self.gaps[name] & rows).sum()) for name in in_order}
        named = [f"{count:,} in '{name}'" for name, count in counts.items() if count]
        more = len(named) - NAMED_COLUMNS
        return ", ".join(named[:NAMED_COLUMNS]) + f" and {more:,} more columns" * (more > 0)


def per_row(name: str, values: Any, index: pd.Index) -> Any:
    """Check that an array given beside the data has one value a row. A number serves all rows."""
    if isinstance(values, int | float | np.number):
        return np.full(len(index), values)
    if hasattr(values, "to_dummies") and hasattr(values, "dtype"):
        values = from_polars(values)
    elif hasattr(values, "null_count") and hasattr(values, "type"):
        values = from_arrow(values)
    elif hasattr(values, "to_pandas"):
        values = values.to_pandas()
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        values = values.iloc[:, 0]
    if isinstance(values, list | tuple | range):
        values = np.array(values, dtype=None if _all_floats(values) else object)
    if isinstance(values, np.ndarray) and values.shape[1:] == (1,):
        values = values.reshape(-1) if type(values) is not np.matrix else values.A1
    if getattr(values, "shape", None) != (len(index),):
        given = f"shape {values.shape}" if hasattr(values, "shape") else type(values).__name__
        raise DataError(
            f"'{name}' needs one value for each of {len(index):,} rows, not {given}. To use "
            "several columns, combine them into one first."
        )
    return values if type(values) is np.ndarray else pd.Series(values).array


def _all_floats(values: Iterable[Any]) -> bool:
    return all(isinstance(value, float) for value in values)


def require_same_order(name: str, values: Any, index: pd.Index) -> None:
    """Refuse a Series that matches the rows one way by position and another way by label."""
    if (
        isinstance(values, pd.Series)
        and not values.index.equals(index)
        and len(values) == len(index)
        and values.index.isin(index).all()
    ):
        raise DataError(
            f"'{name}' has the rows' labels in another order. Reindex it to match by label, "
            "or pass its .to_numpy() to match by position."
        )


def role_series(role: str, name: str, values: Values, index: pd.Index) -> pd.Series:
    """Return a role's column. Weights and offsets are numbers under every likelihood."""
    if role.startswith("strata"):
        return response_series(name, values, index)
    numeric = role in ("weights", "offset")
    return as_series(name, as_numbers(name, values) if numeric else values, index)


def response_series(name: str, values: Values, index: pd.Index) -> pd.Series:
    """Return a response or strata, unless two labels look like one spelt in two ways."""
    if isinstance(values, LabelColumn) and values.origin == "text":
        refuse_near_duplicates(name, values.used(), "make the column a pandas Categorical")
    return as_series(name, values, index)

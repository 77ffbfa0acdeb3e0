"""A column of any dtype becomes floats, integers, booleans or labels, and a mask of its gaps."""

import math
import re
from dataclasses import dataclass, replace
from datetime import date, time, timedelta
from decimal import Decimal
from numbers import Real
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from bayeslin._utils.arrays import Array
from bayeslin.data.frames.conversion import from_arrow
from bayeslin.errors import DataError, listing

Level: TypeAlias = str | int | float | bool

# A number as people write it, with separators, a currency, a percent sign or an accountant's minus.
NUMERAL = re.compile(r"\s*[-+−(]?[$€£]?[.,]?\d[\d.,]*([eE][-+]?\d+)?\s*[%$€£]?[-)]?\s*")
_TIMES = (date, time, timedelta, np.datetime64, np.timedelta64, pd.Period)


@dataclass(frozen=True)
class LabelColumn:
    """A column of labels, as each row's position among the levels.

    `origin` is "category" if the dtype declares the levels and their order, "time" for dates and
    times, and otherwise "text".
    """

    codes: Array
    levels: tuple[Level, ...]
    origin: Literal["text", "category", "time"] = "text"
    ordered: bool = False

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Any) -> "LabelColumn":
        return replace(self, codes=self.codes[rows])

    def used(self) -> list[Level]:
        """Return the levels that some row has, in order."""
        counts = np.bincount(self.codes, minlength=len(self.levels))
        return [self.levels[code] for code in np.flatnonzero(counts).tolist()]


Values: TypeAlias = Array | LabelColumn


def read_column(name: str, column: Any) -> tuple[Values, Array | None]:
    """Return a column's values, and a mask of its gaps unless they are NaN among floats."""
    if isinstance(column, pd.arrays.NumpyExtensionArray):
        column = np.asarray(column)
    if isinstance(column.dtype, pd.ArrowDtype):
        return read_column(name, from_arrow(column.__arrow_array__()))
    if isinstance(column, pd.Categorical):
        return _read_labels(name, column.codes, column.categories.tolist(), column.ordered)
    kind = column.dtype.kind
    if kind == "f":
        if not isinstance(column, np.ndarray):
            column = column.to_numpy(dtype=np.float64, na_value=np.nan)
        return column.astype(np.float64, copy=False), None
    if kind in "biu":
        gaps = None
        if not isinstance(column, np.ndarray):
            gaps = np.asarray(column.isna())
            column = column.to_numpy(dtype=f"{kind}{1 if kind == 'b' else 8}", na_value=False)
        if kind == "u" and column.max(initial=0) >= 2**63:
            return column, gaps
        return column.astype(bool if kind == "b" else np.int64, copy=False), gaps
    try:
        codes, distinct = pd.factorize(column)
    except TypeError:
        raise DataError(f"'{name}' holds lists or other collections. Give one a row.") from None
    return _read_labels(name, codes, list(distinct.astype(object)), ordered=None)


def _read_labels(
    name: str, codes: Array, distinct: list[Any], ordered: bool | None
) -> tuple[Values, Array]:
    """Read a factorised column. `ordered` is None unless its dtype declares the levels."""
    levels = [level if type(level) is str else plain(name, level) for level in distinct]
    present = [level for level in levels if not isinstance(level, str) or level.strip()]
    all_numbers = not any(isinstance(level, str) for level in present)
    origin: Literal["text", "category", "time"] = "category"
    if ordered is None:
        origin = "time" if distinct and isinstance(distinct[0], _TIMES) else "text"
        if not all_numbers:
            levels, present = list(map(str, levels)), list(map(str, present))
        present.sort()
    position = {level: code for code, level in enumerate(dict.fromkeys(present))}
    # The last entry serves the code -1, which marks a gap.
    codes = np.array([*(position.get(level, -1) for level in levels), -1])[codes]
    if ordered is None and all_numbers:
        return _exact_array(list(position))[codes], codes < 0
    return LabelColumn(codes, tuple(position), origin, bool(ordered)), codes < 0


def _exact_array(numbers: list[Level]) -> Array:
    """Return numbers as an array. Integers past int64 stay Python's, so that no two merge."""
    array = np.array(numbers or [math.nan])
    if array.dtype.kind not in "biu" and set(map(type, numbers)) == {int}:
        return np.array(numbers, dtype=object)
    return array.astype(float) if array.dtype == object else array


def plain(name: str, level: Any) -> Level:
    """Return a level as a JSON value. 6.0 is 6, so that a column's dtype changes no name."""
    if isinstance(level, bool | np.bool_):
        return bool(level)
    if isinstance(level, _TIMES):
        return str(level).removesuffix(" 00:00:00")
    if isinstance(level, int | np.integer):
        return int(level)
    if isinstance(level, Real | Decimal):
        number = float(level)
        return int(number) if number.is_integer() and abs(number) < 2**53 else number
    if isinstance(level, complex):
        raise DataError(f"'{name}' holds complex numbers. Use their real and imaginary parts.")
    return level.decode(errors="replace") if isinstance(level, bytes) else str(level)


def as_labels(name: str, values: Values) -> LabelColumn:
    """Treat each distinct value as a level."""
    if isinstance(values, LabelColumn):
        return values
    codes, distinct = pd.factorize(values, sort=True)
    levels = distinct.tolist()
    if distinct.dtype.kind not in "biu":  # Those are plain already, and may be very many.
        levels = [plain(name, level) for level in levels]
    return LabelColumn(codes, tuple(levels), "category")


def as_numbers(name: str, values: Values) -> Array:
    """Return the values as float64, or say what is not a number."""
    if not isinstance(values, LabelColumn):
        return values.astype(np.float64, copy=False)
    if values.origin == "time":
        raise DataError(
            f"'{name}' holds dates or times. Convert it to a number in the unit that you mean, "
            f"such as days since the start, or write C({name}) for one level each."
        )
    if text := [level for level in values.used() if isinstance(level, str)]:
        words = [level for level in text if not NUMERAL.fullmatch(level)]
        raise DataError(
            f"'{name}' must be numeric, but holds the text {listing(words or text, most=5)}. "
            "Correct those cells, or convert the column with pd.to_numeric."
        )
    numbers = [math.nan if isinstance(level, str) else level for level in values.levels]
    return np.array(numbers, dtype=np.float64)[values.codes]


def as_series(name: str, values: Values, index: pd.Index) -> pd.Series:
    """Copy the values into a Series of numbers, booleans, objects or categories."""
    if not isinstance(values, LabelColumn):
        return pd.Series(values.copy(), index=index, name=name, copy=False)
    if values.origin == "category":
        categories = pd.Categorical.from_codes(
            values.codes, pd.Index(values.levels), values.ordered
        )
        return pd.Series(categories, index=index, name=name)
    text = np.array(values.levels, dtype=object)[values.codes]
    return pd.Series(text, index=index, name=name, dtype=object)


def surely_finite(values: Array) -> bool:
    """Tell in one pass that every float is finite. False may also mean that the sum overflowed."""
    with np.errstate(over="ignore", invalid="ignore"):
        return math.isfinite(values.sum())


def rows_named(index: pd.Index, rows: Array) -> str:
    """Count the rows of a mask and quote the first few labels, for a message."""
    count = int(rows.sum())
    first = index[np.flatnonzero(rows)[:5]].tolist()
    return f"{count:,} row{'s' * (count != 1)} ({listing(first)}{', ...' * (count > 5)})"


def require_finite(name: str, values: Array, index: pd.Index) -> None:
    """Refuse a vector, or vectors stacked one a row, with a value that is not finite."""
    if values.dtype.kind == "f" and not surely_finite(values):
        bad = np.atleast_2d(~np.isfinite(values)).any(axis=0)
        if bad.any():
            what = "undefined (NaN)" if np.isnan(values).any() else "infinite"
            raise DataError(
                f"'{name}' is {what} in {rows_named(index, bad)}. "
                "Correct or remove those rows, or change the term."
            )

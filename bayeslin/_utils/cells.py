"""Numbers as the cells of a table: rounded to the digits that matter, and aligned on the point."""

import re
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

_DIGITS = 4
_FORMATS = {"r_hat": ".3f", "ess": ",.0f", "p": ".2g", "distance": ".0e", "edf": ".2f"}
_STATISTICS = ("t", "z")
_SPREADS = ("se", "sd")  # These need no more digits, however narrow the interval is.
# These are in the parameter's units, as its spread is.
_ESTIMATES = ("MLE", "MAP", "find_MAP", "mean", "estimate", "effect", "lower", "upper")
_SMALLEST_P = 1e-300  # Near here a p value underflows, so it is shown as a bound.
NOISE = 1e-10  # An estimate below this share of its own standard error is rounding error.
_WHOLE_PART = re.compile(r"[^\d]*[\d,]*")


def row(values: Mapping[Any, Any], resolution: float = 0.0) -> list[str]:
    """Format a row, given by column. An estimate no larger than `resolution` is shown as 0."""
    lower, upper = (_real(values.get(end)) for end in ("lower", "upper"))
    spreads = (_real(values.get(name)) for name in _SPREADS)
    spread = min((each for each in spreads if 0 < each < np.inf), default=0.0)
    digits, noise = _digits(lower, upper), max(resolution, NOISE * spread)
    cells = []
    for column, value in values.items():
        if pd.isna(value):
            cells.append("")
        elif isinstance(value, bool) or not isinstance(value, Real):
            cells.append(str(value))
        elif column in (*_ESTIMATES, "distance") and abs(float(value)) <= noise:
            cells.append("0")
        elif column in _ESTIMATES and abs(float(value)) < spread and not lower > 0:
            # A positive quantity, such as a ratio, keeps its digits however small it is.
            cells.append(_beside(float(value), spread))
        else:
            cells.append(_cell(column, float(value), digits))
    return cells


def _real(value: object) -> float:
    return float(value) if isinstance(value, Real) else np.nan


def _digits(lower: float, upper: float) -> int:
    """Return enough significant digits to tell the ends of an interval apart."""
    if not 0 < upper - lower < np.inf:
        return _DIGITS
    return int(np.clip(np.log10(max(-lower, upper) / (upper - lower)) + 3, _DIGITS, 12))


def _beside(value: float, spread: float) -> str:
    """Round an estimate that is smaller than its spread to the spread's own decimals."""
    if "e" in number(spread):
        return number(value)
    return f"{value:z.{max(len(number(spread).partition('.')[2]), 1)}f}"


def _cell(column: object, value: float, digits: int) -> str:
    if column == "p" and value < _SMALLEST_P:
        return f"<{_SMALLEST_P:g}"
    if column in _STATISTICS:
        return f"{value:z.2f}" if abs(value) < 10 else number(value, 3)
    if column in _FORMATS and value:
        return format(value, _FORMATS[str(column)])
    return number(value, _DIGITS if column in _SPREADS else digits)


def number(value: float, digits: int = _DIGITS) -> str:
    """Round to significant digits, so that only an exact zero is shown as 0."""
    if abs(value) < 1e9 and (value % 1 == 0 or abs(value) >= 10 ** (digits - 1)):
        return f"{value + 0.0:.0f}"
    return f"{value:#.{digits}g}".rstrip(".")


def tails(cells: Sequence[str]) -> list[str]:
    """Return the blanks that line up a column's decimal points, when it is set flush right.

    Each is a "." for a missing point, and a "0" for any other missing character.
    """
    ends = [_WHOLE_PART.sub("", cell, count=1) for cell in cells]
    longest = max(ends, key=len, default="")
    blank = re.sub(r"[^.]", "0", longest)
    return [blank[len(end) :] for end in ends]

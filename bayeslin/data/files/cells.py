"""Turns a file's columns of text into numbers, truth values, dates and labels.

A column is read with a decimal point and with a decimal comma. Nearly always one reading fails or
the two agree. Where they differ (1,234), digits are never taken for thousands on a guess.
"""

import re
import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd

from bayeslin._utils.arrays import Array
from bayeslin.errors import DataError

# These mean "missing" among numbers. Among labels they may be labels: NA is also Namibia.
_NOT_AVAILABLE = frozenset({"NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null"})
GAPS = _NOT_AVAILABLE | {"", "."}
_TRUTH = {"true": True, "false": False}
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T][\d:.]+)?")
_UNITS = "$€£¥%"
_OTHER_MARK = {".": ",", ",": "."}
_GROUPING = " \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}'’"


@dataclass(frozen=True)
class Parsed:
    """A column that has been read as numbers already, and the decimal marks that it proves."""

    values: Array
    proven: set[str]


Cells: TypeAlias = Sequence[str] | Parsed


class _Notation:
    """The way to write numbers with one decimal mark."""

    def __init__(self, mark: str) -> None:
        grouping = _OTHER_MARK[mark] + _GROUPING
        whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{grouping}]\d{{3}})+)"
        digits = rf"(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)"
        self.matches = re.compile(
            rf"[-+−]?(?:{digits}(?:e[-+]?\d+)?|inf|infinity)", re.IGNORECASE
        ).fullmatch
        self._plain = str.maketrans(mark + "−", ".-", grouping)

    def plain(self, cell: str) -> str:
        """Spell a number as Python does."""
        return cell.translate(self._plain)


_NOTATIONS = {mark: _Notation(mark) for mark in _OTHER_MARK}


def is_number(cell: str) -> bool:
    """Tell whether a cell is a number under either decimal mark."""
    return any(notation.matches(cell) for notation in _NOTATIONS.values())


def is_word(cell: str) -> bool:
    """Tell whether a cell holds something that is neither a number nor a gap."""
    return cell not in GAPS and not is_number(cell)


def proven_marks(columns: Iterable[Sequence[str]]) -> set[str]:
    """Return the decimal marks that some column's numbers cannot be read without."""
    possible = (_possible_marks(_without_unit(list(set(cells)))) for cells in columns)
    return {marks for marks in possible if len(marks) == 1}


def typed(
    columns: Mapping[str, Cells],
    rows: Array,
    *,
    sep: str,
    decimal: str | None,
    na: Collection[str] | None,
) -> pd.DataFrame:
    """Give each column the type that its cells share. The options are those of `files.read`."""
    frame, codes, distinct, proven = {}, {}, {}, set[str]()
    for name, cells in columns.items():
        if isinstance(cells, Parsed):
            frame[name] = cells.values
            proven.update(cells.proven)
        else:  # Each distinct cell is read once.
            codes[name], found = pd.factorize(np.array(cells, dtype=object))
            distinct[name] = _without_unit(["" if na and c in na else c for c in found])
    marks = {name: _possible_marks(cells) for name, cells in distinct.items()}
    proven |= {possible for possible in marks.values() if len(possible) == 1}
    for name, texts in distinct.items():
        if marks[name]:
            first_rows = rows[np.unique(codes[name], return_index=True)[1]]
            mark = _choose_mark(name, texts, first_rows, marks[name], proven, sep, decimal)
            values = _numbers(texts, mark)
        else:
            values = _labels(name, texts, warn=na is None)
        frame[name] = values.array.take(codes[name])
    return pd.DataFrame({name: frame[name] for name in columns}, pd.Index(rows, name="row"))


def _without_unit(cells: Sequence[str]) -> Sequence[str]:
    """Drop a currency or percent sign from a column of numbers that has no other."""
    text = "".join(cells)
    units = [unit for unit in _UNITS if unit in text]
    if len(units) != 1:
        return cells
    bare = [cell.replace(units[0], "").strip() for cell in cells]
    return bare if any(map(is_number, bare)) and _possible_marks(bare) else cells


def _possible_marks(cells: Sequence[str]) -> str:
    """Return the decimal marks under which the most cells, and at least half, are numbers."""
    filled = set(cells) - GAPS
    if flawless := [mark for mark, way in _NOTATIONS.items() if all(map(way.matches, filled))]:
        return "".join(flawless)
    counts = {mark: len([*filter(way.matches, filled)]) for mark, way in _NOTATIONS.items()}
    most = max(counts.values())
    return "".join(mark for mark in counts if counts[mark] == most >= len(filled) / 2)


def _choose_mark(
    name: str,
    cells: Sequence[str],
    rows: Array,
    possible: str,
    proven: set[str],
    sep: str,
    decimal: str | None,
) -> str:
    """Choose a column's decimal mark, given the marks that other columns prove to be in use."""
    if decimal is None and len(possible) == 1:
        return possible
    if decimal is not None and decimal in possible:
        return decimal
    for row, cell in zip(rows, cells, strict=True):
        if ("." not in cell and "," not in cell) or not is_number(cell):
            continue
        place = f"Column '{name}' has '{cell}' in row {row}"
        if decimal is None:
            mark = "," if "," in cell else "."
            # Semicolons are what spreadsheets write where the comma is the decimal mark.
            usual = mark == "." and sep != ";" and "," not in proven
            if (usual or proven == {mark}) and _OTHER_MARK[mark] not in "".join(cells):
                return mark
            raise DataError(
                f"{place}, where '{mark}' may mark decimals or thousands. "
                "Give the file's decimal mark: --decimal '.' or --decimal ','."
            )
        if not _NOTATIONS[decimal].matches(cell):
            raise DataError(f"{place}, which is no number with --decimal '{decimal}'.")
    return possible[0]


def _numbers(cells: Sequence[str], mark: str) -> pd.Series:
    """Read a column of numbers.

    With a stray word it stays text, its numbers spelt plainly, so that a model which uses the
    column reports the word, and one which does not is not held up.
    """
    notation = _NOTATIONS[mark]
    if not all(map(notation.matches, set(cells) - GAPS)):
        plain = [notation.plain(cell) if notation.matches(cell) else cell for cell in cells]
        return pd.Series([None if cell in GAPS else cell for cell in plain])
    plain = notation.plain("\n".join(["nan" if c in GAPS else c for c in cells])).split("\n")
    with suppress(ValueError, OverflowError):
        return pd.Series(np.array(plain, dtype=np.int64))
    return pd.Series(np.array(plain, dtype=np.float64))


def _labels(name: str, cells: Sequence[str], *, warn: bool) -> pd.Series:
    """Read a column of truth values, dates or plain labels."""
    distinct = set(cells)
    filled = distinct - GAPS
    if all(cell.lower() in _TRUTH for cell in filled):
        truths = [_TRUTH.get(cell.lower()) for cell in cells]
        return pd.Series(truths, dtype="boolean" if distinct & GAPS else bool)
    if all(map(_ISO_DATE.fullmatch, filled)):
        with suppress(ValueError):
            dates = pd.Series([None if cell in GAPS else cell for cell in cells])
            return pd.to_datetime(dates, format="ISO8601")
    if warn and (doubtful := min(distinct & _NOT_AVAILABLE, default=None)):
        warnings.warn(
            f"'{doubtful}' in column '{name}' is read as a label. "
            f"Give --na '{doubtful}' if it marks a missing value, or --na '' if it does not.",
            stacklevel=4,
        )
    return pd.Series([cell or None for cell in cells])

"""Finds the table in a grid of text: its names, its columns, and rows that are not data."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import TypeAlias, TypeVar

import numpy as np
import pandas as pd

from bayeslin.data.files.cells import Cells, Parsed, is_number, is_word
from bayeslin.errors import DataError, listing

# The cells of each row that is not empty, by the row's number.
Grid: TypeAlias = dict[int, list[str]]
Column = TypeVar("Column", bound=Cells)

SAMPLE_ROWS = 30  # These are enough to get past a title and to tell numbers from text.
_TOTAL_TOLERANCE = 1e-4  # A spreadsheet's total is often of numbers that it saves rounded.
_SUMMARY_LABEL = re.compile(r"((grand |sub-?)?totals?|sum|mean|average):?", re.IGNORECASE)


def numbered(grid: Iterable[list[str]]) -> Iterator[tuple[int, list[str]]]:
    """Trim the cells, and number the rows that are not empty."""
    trimmed = (list(map(str.strip, cells)) for cells in grid)
    return ((number, cells) for number, cells in enumerate(trimmed, start=1) if any(cells))


def find_header(rows: Grid) -> int:
    """Pass over a title: lone cells, or key-value pairs that an empty row parts from the table."""
    top = dict(islice(rows.items(), SAMPLE_ROWS))
    filled = {number: np.flatnonzero(list(map(bool, cells))) for number, cells in top.items()}
    # A title starts at the margin. A name further in stands beside an unnamed index.
    margin = min((places[0] for places in filled.values()), default=0)
    widest = 0
    for number, cells in top.items():
        is_parted = number - 1 not in rows and not any(map(is_number, cells))
        if is_parted and len(filled[number]) > widest > 0:
            return number
        widest = max(widest, len(filled[number]))
        if widest > 2 or filled[number][0] > margin:
            break
    below_title = (number for number, places in filled.items() if list(places) != [margin])
    return next(below_title, min(top, default=1))


def transposed(header: int, names: list[str], body: Grid) -> list[tuple[str, ...]]:
    """Return the columns, once every row is known to line up with the names."""
    if all(cells[len(names) :] == [""] for cells in body.values()):
        names = [*names, ""]  # A separator ends each row of data.
    ragged = [number for number, cells in body.items() if len(cells) != len(names)]
    if ragged:
        raise DataError(
            f"The names in row {header} take {len(names)} cells, but row {ragged[0]} has "
            f"{len(body[ragged[0]])} (rows that differ: {listing(ragged)}). "
            "Mend those rows, or give --sep, --header-row or --last-row."
        )
    return list(zip(*body.values(), strict=True))


def named(header: int, names: list[str], given: Sequence[Column]) -> dict[str, Column]:
    """Put each column under its name, leaving out those with neither a name nor a value."""
    columns = [
        (name or f"column_{place}", cells)
        for place, (name, cells) in enumerate(zip([*names, ""], given, strict=False), start=1)
        if name or (not np.isnan(cells.values).all() if isinstance(cells, Parsed) else any(cells))
    ]
    repeated = [name for name, count in Counter(name for name, _ in columns).items() if count > 1]
    if repeated:
        raise DataError(
            f"Row {header} gives several columns the name {listing(repeated)}. "
            "Rename them, or give --header-row if the names are in another row."
        )
    return dict(columns)


def check_header(header: int, first: int, columns: Mapping[str, Sequence[str]]) -> None:
    """Refuse data in the place of the names, and more names or units in the place of data."""
    numeric = {
        name: cells[0]
        for name, cells in columns.items()
        if any(map(is_number, below := cells[1:SAMPLE_ROWS] or cells))
        and not any(map(is_word, below))
    }
    if numeric and all(map(is_number, numeric)):
        raise DataError(
            f"Row {header} holds numbers ({listing(numeric)}) where the column names should be. "
            f"Add a row of names, check --sep, or give --header-row {header} if these are names."
        )
    words = [cell for cell in numeric.values() if is_word(cell)]
    if len(words) > len(numeric) / 2:
        raise DataError(
            f"Row {first} holds text ({listing(words)}) above columns of numbers. Give "
            f"--header-row {first} if these are the column names, or delete a row of units."
        )


def check_totals(frame: pd.DataFrame, columns: Mapping[str, Cells]) -> None:
    """Refuse a last row that is labelled as a summary, or that adds up the rows above it."""
    sums = sum(_adds_up(column) for _, column in frame.items() if column.dtype.kind in "iuf")
    new = [cell for cell in map(_new_in_last_row, columns.values()) if cell is not None]
    labelled = any(map(_SUMMARY_LABEL.fullmatch, new))
    # One sum could be chance, so it takes a second, or a cell left blank in that row alone.
    if len(frame) > 2 and (labelled or sums >= (1 if "" in new else 2)):
        row = frame.index[-1]
        raise DataError(
            f"Row {row} looks like a total of the rows above it. "
            f"Give --last-row {row - 1} to leave it out, or --last-row {row} if it is data."
        )


def _adds_up(column: pd.Series) -> bool:
    values = column.to_numpy(float, na_value=0.0)
    above, last = values[:-1], values[-1]
    # Small counts and indicators add up by chance, so only a sum larger than its terms counts.
    if abs(last) <= max(above.max(initial=0), -above.min(initial=0)):
        return False
    with np.errstate(invalid="ignore", over="ignore"):
        return bool(
            np.count_nonzero(above) > 2 and np.isclose(above.sum(), last, _TOTAL_TOLERANCE, atol=0)
        )


def _new_in_last_row(cells: Cells) -> str | None:
    """Return the last cell if it is text or a gap that no cell above it holds."""
    if isinstance(cells, Parsed):
        gaps = np.isnan(cells.values)
        return "" if gaps[-1] and not gaps[:-1].any() else None
    return None if cells[-1] in cells[:-1] else cells[-1]

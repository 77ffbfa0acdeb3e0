"""Read a table from a CSV, TSV, Excel or Parquet file, and refuse what could be misread.

Text files and sheets both become numbered rows of text, so one set of rules finds the table in
either. Rows are counted from 1, as a spreadsheet shows them.
"""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import clevercsv
import numpy as np
import pandas as pd

from bayeslin.data.cells import is_number, is_word, typed
from bayeslin.errors import DataError, listing, unknown

# The cells of each row that is not empty, by the row's number.
Rows: TypeAlias = dict[int, list[str]]
Columns: TypeAlias = dict[str, tuple[str, ...]]

_WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_PARQUET = {".parquet", ".pq"}
_SEPARATORS = [",", ";", "\t", "|"]
_SAMPLE_ROWS = 30
_SUMMARY_LABEL = re.compile(r"((grand |sub-?)?totals?|sum|mean|average):?", re.IGNORECASE)


def read(
    path: str | PathLike[str],
    *,
    sep: str | None = None,
    decimal: str | None = None,
    header_row: int | None = None,
    last_row: int | None = None,
    sheet: str | None = None,
    na: Collection[str] | None = None,
    encoding: str = "utf-8",
) -> pd.DataFrame:
    """Read the table in a file. Messages name each option as the command line spells it.

    Parameters
    ----------
    path
        An Excel or Parquet file, known by its extension, or else delimited text.
    sep
        The character between cells. A comma, semicolon, tab or bar is detected.
    decimal
        The decimal mark, "." or ",". Needed only where the numbers leave it open.
    header_row
        The row with the column names. By default, the first one below any title.
    last_row
        The last row of the table, to leave out totals or notes.
    sheet
        The name of the sheet, where several hold a table.
    na
        More cell values that mean "missing", in any column.
    encoding
        The encoding of a text file.

    Returns
    -------
    pandas.DataFrame
        The table. For text and Excel, the index holds each row's number in the file.

    Raises
    ------
    DataError
        If the file is damaged, or could be read in more than one way.
    """
    path = Path(path)
    if decimal not in (None, ".", ","):
        raise DataError(unknown("decimal mark", decimal, ".,"))
    if path.suffix.lower() in _PARQUET:
        with path.open("rb") as file, reading(path, "parquet"):
            return pd.read_parquet(file)
    if path.suffix.lower() in _WORKBOOKS:
        # A sheet's numbers are not in doubt, like those of a comma-separated file.
        sep, grid = ",", _sheet(path, sheet, decimal or ".")
    else:
        text = _decode(path, encoding)
        sep = _separator(text, header_row) if sep is None else sep
        grid = _split(text, sep)
    rows = _numbered(islice(grid, last_row and max(last_row, 0)))
    header = _find_header(rows) if header_row is None else header_row
    body = {number: cells for number, cells in rows.items() if number > header}
    if header not in rows or not body:
        raise DataError(f"'{path}' has no table with names in row {header} and data below them.")
    columns = _columns(header, rows[header], body)
    if header_row is None:
        _check_header(header, min(body), columns)
    frame = typed(columns, list(body), sep=sep, decimal=decimal, na=na)
    if last_row is None:
        _check_totals(frame, columns)
    return frame


@contextmanager
def reading(path: Path, extra: str) -> Iterator[None]:
    """Word the failures of a reader that comes with one of the package's extras."""
    try:
        yield
    except ImportError as error:
        raise DataError(f"Reading '{path}' needs bayeslin's '{extra}' extra installed.") from error
    except Exception as error:  # Each library has its own classes for a damaged file.
        raise DataError(f"Cannot read '{path}': {error}") from error


def _decode(path: Path, encoding: str) -> str:
    try:
        text = path.read_text(encoding).removeprefix("\N{BYTE ORDER MARK}")
    except (UnicodeError, LookupError) as error:
        raise DataError(
            f"Cannot read '{path}' as {encoding} text ({error}). "
            "Give its --encoding, such as cp1252 or utf-16, or save it as UTF-8."
        ) from error
    return unicodedata.normalize("NFC", text)


def _separator(text: str, header_row: int | None) -> str:
    lines = islice(io.StringIO(text), max((header_row or 1) - 1, 0), None)
    sample = "".join(islice(filter(str.strip, lines), _SAMPLE_ROWS)).replace("\0", "")
    dialect = clevercsv.Detector().detect(sample, delimiters=_SEPARATORS)
    return (dialect and dialect.delimiter) or ","


def _split(text: str, sep: str) -> Iterator[list[str]]:
    if len(sep) != 1 or sep in '"\r\n':
        raise DataError(f"--sep takes one character other than a quote or line end, not {sep!r}.")
    reader = csv.reader(io.StringIO(text), delimiter=sep, skipinitialspace=True, strict=True)
    start = 1
    try:
        for cells in reader:
            yield cells
            start = reader.line_num + 1
    except csv.Error as error:
        raise DataError(
            f"Cannot split line {start} at {sep!r}: {error}. Mend its quotes, or give --sep."
        ) from error


def _sheet(path: Path, name: str | None, decimal: str) -> Iterator[list[str]]:
    with path.open("rb") as file, reading(path, "excel"):
        book = pd.read_excel(
            file, sheet_name=None, header=None, dtype=object, na_filter=False, engine="calamine"
        )
    if name is None:
        # Beside a sheet of several columns, a sheet of one column is taken for notes.
        tables = [title for title, cells in book.items() if cells.shape[1] > 1]
        tables = tables or [title for title, cells in book.items() if not cells.empty] or [*book]
        if len(tables) > 1:
            raise DataError(f"'{path}' has the sheets {listing(tables)}. Pick one with --sheet.")
        name = tables[0]
    if name not in book:
        raise DataError(unknown("sheet", name, book))
    for cells in book[name].to_numpy().tolist():
        yield [
            repr(cell).replace(".", decimal)
            if isinstance(cell, float)
            else unicodedata.normalize("NFC", str(cell))
            for cell in cells
        ]


def _numbered(grid: Iterable[list[str]]) -> Rows:
    trimmed = (list(map(str.strip, cells)) for cells in grid)
    return {number: cells for number, cells in enumerate(trimmed, start=1) if any(cells)}


def _find_header(rows: Rows) -> int:
    """Pass over a title: lone cells, or key-value pairs that an empty row parts from the table."""
    top = dict(islice(rows.items(), _SAMPLE_ROWS))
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


def _columns(header: int, names: list[str], body: Rows) -> Columns:
    """Put each cell under its name, once every row is known to line up with the names."""
    if all(cells[len(names) :] == [""] for cells in body.values()):
        names = [*names, ""]  # A separator ends each row of data.
    ragged = [number for number, cells in body.items() if len(cells) != len(names)]
    if ragged:
        raise DataError(
            f"The names in row {header} take {len(names)} cells, but row {ragged[0]} has "
            f"{len(body[ragged[0]])} (rows that differ: {listing(ragged)}). "
            "Mend those rows, or give --sep, --header-row or --last-row."
        )
    transposed = zip(*body.values(), strict=True)
    columns = [
        (name or f"column_{place}", cells)
        for place, (name, cells) in enumerate(zip(names, transposed, strict=True), start=1)
        if name or any(cells)
    ]
    repeated = [name for name, count in Counter(name for name, _ in columns).items() if count > 1]
    if repeated:
        raise DataError(
            f"Row {header} gives several columns the name {listing(repeated)}. "
            "Rename them, or give --header-row if the names are in another row."
        )
    return dict(columns)


def _check_header(header: int, first: int, columns: Columns) -> None:
    """Refuse data in the place of the names, and more names or units in the place of data."""
    numeric = {
        name: cells[0]
        for name, cells in columns.items()
        if any(map(is_number, below := cells[1:_SAMPLE_ROWS] or cells))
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


def _check_totals(frame: pd.DataFrame, columns: Columns) -> None:
    """Refuse a last row that is labelled as a summary, or that adds up the rows above it."""
    numbers = frame.select_dtypes("number").to_numpy(float, na_value=0.0)
    above, last = numbers[:-1], numbers[-1]
    # Small counts and indicators add up by chance, so only a sum larger than its terms counts.
    with np.errstate(invalid="ignore", over="ignore"):
        sums = np.isclose(above.sum(axis=0), last, rtol=1e-4, atol=0)
    sums &= (np.count_nonzero(above, axis=0) > 2) & (abs(last) > abs(above).max(axis=0, initial=0))
    new = [cells[-1] for cells in columns.values() if cells[-1] not in cells[:-1]]
    labelled = any(map(_SUMMARY_LABEL.fullmatch, new))
    if len(frame) > 2 and (labelled or sums.sum() >= (1 if "" in new else 2)):
        row = frame.index[-1]
        raise DataError(
            f"Row {row} looks like a total of the rows above it. "
            f"Give --last-row {row - 1} to leave it out, or --last-row {row} if it is data."
        )

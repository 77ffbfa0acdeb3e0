"""Reads a table from a CSV, TSV, Excel or Parquet file, and refuses what could be misread.

Text files and sheets both become numbered rows of text, so one set of rules finds the table in
either. Rows are counted from 1, as a spreadsheet shows them.
"""

import csv
import unicodedata
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import islice
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from bayeslin.data.files import bulk, grids
from bayeslin.data.files.cells import typed
from bayeslin.data.frames.conversion import to_pandas
from bayeslin.errors import DataError, listing, unknown

_WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_PARQUET = {".parquet", ".pq"}
_SEPARATORS = [",", ";", "\t", "|"]
_HEAD_ROWS = 100  # These are always read cell by cell.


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
    r"""Read the table in a file. Messages name each option as the command line spells it.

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

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from bayeslin.data.files import read
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "doses.csv")
    ...     _ = path.write_text("dose;weight\n1,5;70\n2,25;82\n")
    ...     read(path)["dose"].tolist()
    [1.5, 2.25]
    """
    path = Path(path)
    if decimal not in (None, ".", ","):
        raise DataError(unknown("decimal mark", decimal, ".,"))
    if path.suffix.lower() in _PARQUET:
        with path.open("rb") as file, reading(path, "parquet"):
            from pyarrow import parquet

            return to_pandas(parquet.read_table(file))
    lines: list[str] = []
    if path.suffix.lower() in _WORKBOOKS:
        # A sheet's numbers are not in doubt, like those of a comma-separated file.
        sep, grid = ",", _sheet(path, sheet, decimal or ".")
    else:
        lines = _decode(path, encoding).split("\n")
        sep = _separator(lines, header_row) if sep is None else sep
        grid = _split(lines, sep)
    stop = last_row and max(last_row, 0)
    rest = grids.numbered(islice(grid, stop))
    top = dict(islice(rest, max(header_row or 0, 0) + _HEAD_ROWS))
    header = grids.find_header(top) if header_row is None else header_row
    body = {number: cells for number, cells in top.items() if number > header}
    if header not in top or not body:
        raise DataError(f"'{path}' has no table with names in row {header} and data below them.")
    names = top[header]
    head = grids.transposed(header, names, body)
    if header_row is None:
        grids.check_header(header, min(body), grids.named(header, names, head))

    # Rows are lines unless a cell runs over several, which takes an odd number of quotes.
    found = None
    if len(lines) > 2 * _HEAD_ROWS and not any(line.count('"') % 2 for line in lines[:header]):
        found = bulk.split(lines[header:stop], head, sep=sep, decimal=decimal, na=na)
    if found is None:
        body.update(rest)
        found = np.array(list(body)) - header - 1, [*grids.transposed(header, names, body)]
    rows, columns = header + 1 + found[0], grids.named(header, names, found[1])
    frame = typed(columns, rows, sep=sep, decimal=decimal, na=na)
    if last_row is None:
        grids.check_totals(frame, columns)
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


def _separator(lines: list[str], header_row: int | None) -> str:
    below = islice(lines, max((header_row or 1) - 1, 0), None)
    sample = "\n".join([*islice(filter(str.strip, below), grids.SAMPLE_ROWS), ""]).replace("\0", "")
    if set(sample).intersection(_SEPARATORS) <= {","}:
        return ","

    import clevercsv  # It takes longer to load than a small model does to fit.

    dialect = clevercsv.Detector().detect(sample, delimiters=_SEPARATORS)
    return (dialect and dialect.delimiter) or ","


def _split(lines: list[str], sep: str) -> Iterator[list[str]]:
    if len(sep) != 1 or sep in '"\r\n':
        raise DataError(f"--sep takes one character other than a quote or line end, not {sep!r}.")
    ended = (f"{line}\n" for line in lines)
    reader = csv.reader(ended, delimiter=sep, skipinitialspace=True, strict=True)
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

"""Splits the body of a long, regular text file with pandas' parser, which is written in C.

That parser forgives short rows and stray quotes, so it is trusted only where it provably agrees
with the cell-by-cell rules. Anything else is left to those, which also word the errors. This second
path earns its place: a long file of numbers takes over ten times as long cell by cell.
"""

import io
import re
from collections.abc import Collection, Sequence
from itertools import compress, repeat
from typing import Any

import numpy as np
import pandas as pd

from bayeslin._utils.arrays import Array
from bayeslin.data.files.cells import GAPS, Cells, Parsed, is_word, proven_marks

# Before 3.1, pandas' default misreads the last bit of some numbers.
_PANDAS = tuple(map(int, pd.__version__.split(".")[:2]))
_EXACT = {"float_precision": "round_trip"} if _PANDAS < (3, 1) else {}


def split(
    lines: list[str],
    head: Sequence[Sequence[str]],
    *,
    sep: str,
    decimal: str | None,
    na: Collection[str] | None,
) -> tuple[Array, list[Cells]] | None:
    """Return the positions of the lines that are not empty and their columns, or None if in doubt.

    Parameters
    ----------
    lines
        The lines below the column names.
    head
        The first cells of each column, which tell numbers from text and show the decimal mark.
    sep, decimal, na
        As `files.read` takes them.
    """
    filled = list(map(bool, map(str.strip, lines, repeat(f"{sep} \t"))))
    body, rows = "\n".join(compress(lines, filled)), np.flatnonzero(filled)
    proofs = [proven_marks([cells]) for cells in head]
    mark = decimal or _decimal_mark(set().union(*proofs), body, sep)
    if mark is None or sep in (mark, " ") or "\0" in body or not _quotes_are_plain(body, sep):
        return None
    gaps, encoded = GAPS.union(na or ()), body.encode()

    def parse(text: set[int]) -> list[Any]:
        frame = pd.read_csv(
            io.BytesIO(encoded),
            sep=sep,
            header=None,
            decimal=mark,
            dtype=dict.fromkeys(text, object),
            na_values={at: gaps for at in range(len(head)) if at not in text},
            keep_default_na=False,
            skipinitialspace=True,
            low_memory=False,
            **_EXACT,
        )
        return [column.to_numpy() for _, column in frame.items()]

    text = {at for at, cells in enumerate(head) if any(map(is_word, set(cells) - gaps))}
    try:
        parsed = parse(text)
        others = {at for at, column in enumerate(parsed) if column.dtype.kind not in "if"}
        parsed = parsed if others == text else parse(others)
    except ValueError:
        return None
    texts = {at: parsed[at].tolist() for at in others}
    # Long rows are refused by the parser, so the right total of separators rules out short ones.
    quoted = sum("".join(cells).count(sep) for cells in texts.values()) if '"' in body else 0
    shape = len(parsed[0]), len(parsed)
    if shape != (len(rows), len(head)) or body.count(sep) - quoted != len(rows) * (len(head) - 1):
        return None
    columns: list[Cells] = [
        list(map(str.strip, texts[at])) if at in texts else Parsed(column, proofs[at])
        for at, column in enumerate(parsed)
    ]
    return (rows, columns) if _agree(columns, mark) else None


def _decimal_mark(proven: set[str], body: str, sep: str) -> str | None:
    """Return the decimal mark, or None if the first rows leave it in doubt."""
    if proven:
        return proven.pop() if len(proven) == 1 else None
    return None if sep == ";" and "." in body else "."


def _quotes_are_plain(body: str, sep: str) -> bool:
    """Tell whether every quote is part of a whole cell in quotes, on one line."""
    edge = rf"[^{re.escape(sep)}\n]"
    pattern = rf'(?:[^"]*+(?<!{edge})(?:"[^"\n]*+")++(?!{edge}))*+[^"]*+'
    return '"' not in body or bool(re.fullmatch(pattern, body))


def _agree(columns: list[Cells], mark: str) -> bool:
    """Tell whether no text proves another decimal mark, and no row may be an empty one."""
    texts = [cells for cells in columns if not isinstance(cells, Parsed)]
    numbers = [cells.values for cells in columns if isinstance(cells, Parsed)]
    doubtful = np.arange(len(numbers[0] if numbers else texts[0]))
    for values in numbers:
        doubtful = doubtful[np.isnan(values[doubtful])]
    if not all(any(cells[row] for cells in texts) for row in doubtful.tolist()):
        return False
    return not numbers or proven_marks(texts) <= {mark}

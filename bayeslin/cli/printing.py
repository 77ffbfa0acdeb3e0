"""What the command writes: text that any stream can carry, messages, and tables as CSV."""

import codecs
import io
import sys
from pathlib import Path
from typing import Any

import pandas as pd

from bayeslin._utils.files import write_whole

# A spreadsheet runs a cell that starts with one of these as a formula.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_IN_ASCII = {
    "Σ": "sum",
    "Π": "prod",
    "Γ": "Gamma",
    "η": "eta",
    "μ": "mu",
    "π": "pi",
    "χ": "chi",
    "‖": "||",
    "√": "sqrt",
    "∝": "~",
    "≠": "!=",
    "≥": ">=",
    "≤": "<=",
    "±": "+/-",
    "−": "-",
    "·": "*",
    "×": "x",
    "½": "(1/2)",
    "²": "^2",
    "³": "^3",
    "₀": "_0",
    "₁": "_1",
    "…": "...",
}


def allow_any_text() -> None:
    """Make the standard streams spell out what their encoding lacks, as on a Windows pipe."""
    codecs.register_error("bayeslin", _spelt_out)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="bayeslin")


def _spelt_out(error: UnicodeError) -> tuple[str, int]:
    """Replace mathematical signs by words, and other characters by escapes that stay distinct."""
    assert isinstance(error, UnicodeEncodeError)
    text = error.object[error.start : error.end].translate(str.maketrans(_IN_ASCII))
    return text.encode("ascii", "backslashreplace").decode(), error.end


def tell(message: str) -> None:
    """Print an error or a warning on standard error."""
    print(f"bayeslin: {message}", file=sys.stderr)


def export(table: pd.DataFrame, path: Path) -> None:
    """Write a table as UTF-8 CSV in which text stays text, whatever opens it."""

    def as_text(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell

    write_whole(path, table.map(as_text).rename(index=as_text, columns=as_text).to_csv().encode())

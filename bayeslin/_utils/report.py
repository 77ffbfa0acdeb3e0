"""A titled table with notes, shown as text or as HTML."""

import re
import textwrap
from dataclasses import dataclass, field
from html import escape
from numbers import Real

import numpy as np
import pandas as pd

from bayeslin.errors import KeywordChecked

# A table of more rows than fit a screen shows its first rows, and its last, where the extras are.
_MOST_ROWS, _FIRST_ROWS, _LAST_ROWS = 60, 30, 10
_DIGITS, _LINE_WIDTH = 4, 100
_WRAPPER = textwrap.TextWrapper(
    _LINE_WIDTH, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
)
_FORMATS = {"r_hat": ".3f", "ess": ",.0f", "t": "#.3g", "z": "#.3g", "p": ".2g", "distance": ".1e"}
_FORMATS |= {"edf": ".2f"}
_SPREADS = ("se", "sd")  # These need no more digits, however narrow the interval is.
_SMALLEST_P = 1e-300  # Near here a p value underflows, so it is shown as a bound.

# No colour is set but a translucent grey, so the table takes the page's own theme, light or dark.
_STYLE = (
    "<style>"
    ".bayeslin{line-height:1.45;overflow-x:auto}"
    ".bayeslin table{border-collapse:collapse;margin:.5em 0;table-layout:auto;color:inherit;"
    "font-variant-numeric:tabular-nums;border-bottom:1px solid #8889}"
    ".bayeslin th,.bayeslin td{padding:.2em .65em;text-align:right;white-space:nowrap}"
    ".bayeslin thead{border-bottom:1px solid #8889}"
    ".bayeslin tbody tr:nth-child(even){background:#8882}"
    ".bayeslin table .text{text-align:left;white-space:normal}"
    ".bayeslin p{margin:.15em 0;max-width:65em;font-size:.9em;opacity:.85}"
    "</style>"
)


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """A table between a heading and some notes. A long one is shown abridged.

    Attributes
    ----------
    heading, frame, notes
        The line above the table, its numbers, and the sentences below it.
    second
        Another table to show under the first, such as that of a fit's smooths.

    Examples
    --------
    >>> bl.Model("stack_loss ~ air_flow", bl.datasets.load("stackloss")).mle().summary().heading
    'Least squares...'
    """

    heading: str
    frame: pd.DataFrame
    notes: tuple[str, ...] = ()
    second: pd.DataFrame | None = field(default=None, kw_only=True)

    def to_frame(self) -> pd.DataFrame:
        """Return the whole table, unrounded.

        Returns
        -------
        DataFrame
            A copy, with every row.

        Examples
        --------
        >>> fit = bl.Model("stack_loss ~ air_flow", bl.datasets.load("stackloss")).mle()
        >>> fit.summary().to_frame().index.tolist()
        ['Intercept', 'air_flow', 'sigma']
        """
        return self.frame.copy()

    def __repr__(self) -> str:
        tables = (table._text_table() for table in self._tables)
        notes = "\n".join(map(wrapped, self._notes))
        return "\n\n".join(filter(None, [wrapped(self.heading), *tables, notes]))

    @property
    def _tables(self) -> list["Report"]:
        return [self] if self.second is None else [self, Report("", self.second)]

    def _text_table(self) -> str:
        rows = self._cells()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        pads = [str.ljust if text else str.rjust for text in self._is_text]
        lines = (
            "  ".join(pad(cell, width) for cell, pad, width in zip(row, pads, widths, strict=True))
            for row in rows
        )
        return "\n".join(line.rstrip() for line in lines)

    def _repr_html_(self) -> str:
        tables = "".join(table._html_table() for table in self._tables)
        notes = "".join(f"<p>{escape(note)}</p>" for note in self._notes)
        return (  # The last two classes stop MathJax from reading dollar signs as mathematics.
            f'{_STYLE}<div class="bayeslin tex2jax_ignore mathjax_ignore">'
            f"<strong>{escape(self.heading)}</strong>{tables}{notes}</div>"
        )

    def _html_table(self) -> str:
        header, *rows = self._cells()
        body = "".join(self._html_row(row, "td") for row in rows)
        return f"<table><thead>{self._html_row(header, 'th')}</thead><tbody>{body}</tbody></table>"

    def _html_row(self, cells: list[str], tag: str) -> str:
        opening = (f'<{tag} class="text">' if text else f"<{tag}>" for text in self._is_text)
        parts = (
            f"{start}{escape(cell)}</{tag}>" for start, cell in zip(opening, cells, strict=True)
        )
        return f"<tr>{''.join(parts)}</tr>"

    @property
    def _is_text(self) -> list[bool]:
        return [True, *(dtype.kind not in "fiu" for dtype in self.frame.dtypes)]

    @property
    def _notes(self) -> list[str]:
        hidden = len(self.frame) - _FIRST_ROWS - _LAST_ROWS
        abridged = f"{hidden:,} rows are not shown; to_frame() has them all."
        notes = [abridged] * (len(self.frame) > _MOST_ROWS) + list(self.notes)
        return list(dict.fromkeys(filter(None, notes)))

    def _cells(self) -> list[list[str]]:
        """Return the header and the rows that are shown, as text."""
        frame = self.frame
        header = [str(frame.index.name or ""), *map(str, frame.columns)]
        if len(frame) <= _MOST_ROWS:
            return [header, *_format(frame)]
        first, last = _format(frame.head(_FIRST_ROWS)), _format(frame.tail(_LAST_ROWS))
        return [header, *first, ["..."] * len(header), *last]


class Shown(KeywordChecked):
    """An object that a terminal and a notebook show as a `Report`."""

    def _report(self) -> Report:
        raise NotImplementedError

    def __repr__(self) -> str:
        return repr(self._report())

    def _repr_html_(self) -> str:
        return self._report()._repr_html_()


def wrapped(text: str) -> str:
    """Break prose into lines that fit a terminal: between sentences, or else between words."""
    lines: list[str] = []
    for sentence in re.split(r"(?<=\.) ", text.replace("\n", " ")):
        if lines and len(lines[-1]) + len(sentence) < _LINE_WIDTH:
            lines[-1] += f" {sentence}"
        else:
            lines += _WRAPPER.wrap(sentence)
    return "\n".join(lines)


def _format(frame: pd.DataFrame) -> list[list[str]]:
    rows = []
    for label, *values in frame.itertuples(name=None):
        row = dict(zip(frame.columns, values, strict=True))
        digits = _digits(row.get("lower", np.nan), row.get("upper", np.nan))
        rows.append([str(label), *(_cell(name, value, digits) for name, value in row.items())])
    return rows


def _digits(lower: float, upper: float) -> int:
    """Return enough significant digits to tell the ends of an interval apart."""
    if not 0 < upper - lower < np.inf:
        return _DIGITS
    return int(np.clip(np.log10(max(-lower, upper) / (upper - lower)) + 3, _DIGITS, 12))


def _cell(column: object, value: object, digits: int) -> str:
    if pd.isna(value):
        return ""
    if isinstance(value, bool) or not isinstance(value, Real):
        return str(value)
    if column == "p" and float(value) < _SMALLEST_P:
        return f"<{_SMALLEST_P:g}"
    if column in _FORMATS and value:
        return format(value, _FORMATS[str(column)]).rstrip(".")
    return number(float(value), _DIGITS if column in _SPREADS else digits)


def number(value: float, digits: int = _DIGITS) -> str:
    """Round to significant digits, so that only an exact zero is shown as 0."""
    if abs(value) < 1e9 and (value % 1 == 0 or abs(value) >= 10 ** (digits - 1)):
        return f"{value + 0.0:.0f}"
    return f"{value:#.{digits}g}".rstrip(".")

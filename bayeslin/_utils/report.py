"""A titled table with notes, shown as text or as HTML."""

import re
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from html import escape
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from bayeslin._utils import cells
from bayeslin._utils.arrays import Array
from bayeslin._utils.cells import number as number
from bayeslin.errors import KeywordChecked

# A table of more rows than fit a screen shows its first rows, and its last, where the extras are.
_MOST_ROWS, _FIRST_ROWS, _LAST_ROWS = 60, 30, 10
_LINE_WIDTH, _GAP = 100, "  "
_PAGE_WIDTH = 116  # The characters of a table that fit across 800 pixels of a page.
_WRAPPER = textwrap.TextWrapper(
    _LINE_WIDTH, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
)
# What pads a number in text, and in HTML, where these spaces are as wide as a digit and a point.
_SPACES, _FIGURE_SPACES = str.maketrans("0.", "  "), str.maketrans("0.", "\u2007\u2008")

# No colour is set but a translucent grey, so the table takes the page's own theme, light or dark.
_STYLE = (
    "<style>"
    ".bayeslin{line-height:1.45;overflow-x:auto}"
    "div.bayeslin table{border-collapse:collapse;margin:.5em 0;table-layout:auto;color:inherit;"
    "font-size:min(1em,13px);font-variant-numeric:tabular-nums;border-bottom:1px solid #8889}"
    "div.bayeslin table th,div.bayeslin table td{padding:.2em .45em;text-align:right;"
    "white-space:nowrap}"
    "div.bayeslin table th{text-align:center}"
    "div.bayeslin thead{border-bottom:1px solid #8889}"
    "div.bayeslin tbody tr:nth-child(even){background:#8882}"
    "div.bayeslin table .text{text-align:left;white-space:normal}"
    "div.bayeslin table .first{border-left:1px solid #8886}"
    "div.bayeslin p{margin:.15em 0;max-width:65em;font-size:.9em;opacity:.85}"
    "div.bayeslin p.finding{margin:.4em 0;font-size:1em;opacity:1}"
    "div.bayeslin summary{cursor:pointer;display:list-item;font-size:.9em;opacity:.85}"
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
    finding
        What the table shows, in words. It stands before the notes.
    details
        Those of the notes that are about the solver, which HTML folds away.
    headers
        For each column, the title of the group that it stands under, and its own title.
    checks
        The columns that move to a table of their own, if the whole would be too wide.
    label
        Gives the text that is shown for a row's name.
    estimator
        Whose numbers they are, such as "MAP". It sets their colour in a plot.
    resolution
        For each row, the size up to which an estimate is rounding error.

    Examples
    --------
    >>> bl.Model("stack_loss ~ air_flow", bl.datasets.load("stackloss")).mle().summary().heading
    'Least squares...'
    """

    heading: str
    frame: pd.DataFrame
    notes: tuple[str, ...] = ()
    second: pd.DataFrame | None = field(default=None, kw_only=True)
    finding: str = field(default="", kw_only=True)
    details: tuple[str, ...] = field(default=(), kw_only=True)
    headers: Mapping[Any, tuple[str, str]] = field(default_factory=dict, kw_only=True)
    checks: tuple[str, ...] = field(default=(), kw_only=True)
    label: Callable[[object], str] = field(default=str, kw_only=True)
    estimator: str = field(default="", kw_only=True)
    resolution: Array | float = field(default=0.0, kw_only=True)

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
        tables = (each._text_table(at) for each in self._tables for at in each._parts(_LINE_WIDTH))
        notes = "\n".join(map(wrapped, self._notes))
        parts = wrapped(self.heading), *tables, wrapped(self.finding), notes
        return "\n\n".join(filter(None, parts))

    @property
    def _tables(self) -> list["Report"]:
        return [self] if self.second is None else [self, Report("", self.second, label=self.label)]

    def _parts(self, width: int) -> list[list[int]]:
        """Return the places of the columns in each table: one, or the estimates and the checks."""
        is_check = [name in self.checks for name in self.frame.columns]
        every = list(range(1, len(is_check) + 1))
        if not any(is_check) or max(map(len, self._text_table(every).splitlines())) <= width:
            return [every]
        return [[at for at in every if is_check[at - 1] is apart] for apart in (False, True)]

    def _text_table(self, places: list[int]) -> str:
        columns = []
        for column, is_text in zip(self._columns(_SPACES), self._is_text, strict=True):
            width = max(map(len, column))
            columns.append([cell.ljust(width) if is_text else cell.rjust(width) for cell in column])
        blocks = []
        for title, own in self._groups(places):
            lines = [_GAP.join(row) for row in zip(*(columns[at] for at in own), strict=True)]
            top = f" {title} ".center(len(lines[0]), "-") if title else " " * len(lines[0])
            blocks.append([line.rjust(len(top)) for line in [top] * bool(self.headers) + lines])
        return "\n".join(_GAP.join(row).rstrip() for row in zip(*blocks, strict=True))

    def _repr_html_(self) -> str:
        main, *checks = map(self._html_table, self._parts(_PAGE_WIDTH))
        others = (each._html_table(*each._parts(_PAGE_WIDTH)) for each in self._tables[1:])
        tables = main + "".join(others)
        finding = f'<p class="finding">{escape(self.finding)}</p>' * bool(self.finding)
        notes, details = (
            "".join(f"<p>{escape(at)}</p>" for at in self._notes if (at in self.details) is folded)
            for folded in (False, True)
        )
        details += "".join(checks)
        details = details and f"<details><summary>How it was computed</summary>{details}</details>"
        return (  # The last two classes stop MathJax from reading dollar signs as mathematics.
            f'{_STYLE}<div class="bayeslin tex2jax_ignore mathjax_ignore">'
            f"<strong>{escape(self.heading)}</strong>{tables}{finding}{notes}{details}</div>"
        )

    def _html_table(self, places: list[int]) -> str:
        header, *rows = zip(*self._columns(_FIGURE_SPACES), strict=True)
        groups = self._groups(places)
        firsts = {own[0] for title, own in groups if title}
        classes = [
            ' class="text"' if is_text else ' class="first"' * (at in firsts)
            for at, is_text in enumerate(self._is_text)
        ]

        def line(row: tuple[str, ...], tag: str) -> str:
            pairs = ((classes[at], escape(row[at])) for at in (0, *places))
            return f"<tr>{''.join(f'<{tag}{style}>{cell}</{tag}>' for style, cell in pairs)}</tr>"

        spans = "".join(
            f'<th colspan="{len(own)}" class="{"first" * bool(title)}">{escape(title)}</th>'
            for title, own in groups
        )
        head = f"<tr>{spans}</tr>" * bool(self.headers) + line(header, "th")
        body = "".join(line(row, "td") for row in rows)
        return f"<table><thead>{head}</thead><tbody>{body}</tbody></table>"

    def _groups(self, places: list[int]) -> list[tuple[str, list[int]]]:
        """Each group's title and its columns' places. The rows' names are the first group."""
        titles = [self.headers.get(name, ("", ""))[0] for name in self.frame.columns]
        runs = groupby(places, lambda place: titles[place - 1])
        return [("", [0]), *((title, list(own)) for title, own in runs)]

    def _columns(self, spaces: Mapping[int, int]) -> list[list[str]]:
        """Return each column under its title, with numbers padded so that their points line up."""
        columns = []
        for (title, *body), is_text in zip(
            zip(*self._cells(), strict=True), self._is_text, strict=True
        ):
            tails = [""] * len(body) if is_text else cells.tails(body)
            padded = (cell + tail.translate(spaces) for cell, tail in zip(body, tails, strict=True))
            columns.append([title, *padded])
        return columns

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
        frame, size = self.frame, len(self.frame)
        if "parameter" in frame:  # In a long table, the names are in a column.
            frame = frame.assign(parameter=frame["parameter"].map(self.label))
        titles = (self.headers.get(name, ("", name))[1] for name in frame.columns)
        header = [str(frame.index.name or ""), *map(str, titles)]
        shown = np.r_[:size] if size <= _MOST_ROWS else np.r_[:_FIRST_ROWS, -_LAST_ROWS:0]
        resolutions = np.broadcast_to(self.resolution, size)[shown]
        rows = [
            [self.label(name), *cells.row(dict(zip(frame.columns, values, strict=True)), least)]
            for (name, *values), least in zip(
                frame.iloc[shown].itertuples(name=None), resolutions, strict=True
            )
        ]
        if size > _MOST_ROWS:
            rows.insert(_FIRST_ROWS, ["..."] * len(header))
        return [header, *rows]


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

"""Estimates with their intervals, one row a term."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayeslin.data.design.matrix import INTERCEPT
from bayeslin.errors import NoEstimateError, SpecError, unknown
from bayeslin.objective.labels import Labels
from bayeslin.plots import canvas

_MOST_TERMS = 250  # More would make a figure too tall to read.
_CROWDED = 40  # Beyond this many terms, the rows and the markers shrink.
_POINTS_PER_LABEL = 20 / 3  # The least height of a legible label. With less, some are skipped.
_POINTS_PER_INCH = 72


def forest(
    tables: Mapping[str, pd.DataFrame],
    terms: Any,
    labels: Labels,
    level: float,
    title: str,
    standardized: bool,
    ax: Any,
) -> Any:
    """Draw each estimator's table of "term", "estimate", "lower" and "upper". They share rows."""
    if not tables:
        raise NoEstimateError("There is no estimate to draw. The comparison's notes say why.")
    rows, omitted = _choose(next(iter(tables.values())), terms, labels)
    if not len(rows):
        raise SpecError("The model has no coefficients to draw. Its summary() shows the rest.")
    crowded = len(rows) > _CROWDED
    inches_a_row = (0.11 if crowded else 0.22) + (0.025 if crowded else 0.09) * len(tables)
    label = "Coefficient per sd of its column" if standardized else "Coefficient"
    if any(table["lower"].notna().any() for table in tables.values()):
        label += f", with {100 * level:g}% intervals"
    ax = canvas.prepare(ax, title, label, omitted, height=1.5 + inches_a_row * len(rows))
    ax.axvline(0, **canvas.GUIDE)
    handles, size = {}, 2.5 if crowded else 5
    for place, (name, table) in enumerate(tables.items()):
        shown, style = table.iloc[rows], canvas.points(canvas.ESTIMATORS[name])
        y = canvas.dodged(len(rows), place, len(tables), width=0.7)
        ax.hlines(y, shown["lower"], shown["upper"], style["color"], linewidth=size / 3.5)
        (handles[name],) = ax.plot(shown["estimate"], y, markersize=size, **style)
    canvas.legend(ax, handles)

    inches = ax.get_position().height * ax.figure.bbox.height / ax.figure.dpi
    room = _POINTS_PER_INCH * inches
    named = np.arange(0, len(rows), int(np.ceil(len(rows) * _POINTS_PER_LABEL / room)))
    names = [canvas.literal(labels(name)) for name in shown.index[named]]
    ax.set_yticks(named, names, fontsize=min(10, 0.9 * room / len(named)))
    ax.set_ylim(len(rows) - 0.5, -0.5)
    ax.tick_params(axis="x", top=crowded, labeltop=crowded)
    for edge in np.arange(0.5, len(rows) - 1, 2) if len(named) == len(rows) else ():
        ax.axhspan(edge, edge + 1, color="#888888", alpha=0.1, linewidth=0, zorder=0)
    return ax


def _choose(table: pd.DataFrame, terms: Any, labels: Labels) -> tuple[Any, str]:
    """Return the rows to draw, and words for those that are left out for want of room."""
    if terms is None:  # The intercept is in other units than the slopes, and would dwarf them.
        rows = np.flatnonzero(table["term"] != INTERCEPT)
        rows = rows if len(rows) else np.arange(len(table))
    else:
        wanted = [terms] if isinstance(terms, str) else list(terms)
        wanted = list(map(labels.key, wanted))
        known = {*table.index, *table["term"]}
        # A factor, or any other term of several columns, stands for them all.
        columns = labels.encoder.groups
        wanted = [
            at for term in wanted for at in ([term] if term in known else columns.get(term, [term]))
        ]
        for term in wanted or [""]:
            if term not in known:
                raise SpecError(unknown("term", term, table.index))
        rows = np.flatnonzero(table.index.isin(wanted) | table["term"].isin(wanted))
    if len(rows) <= _MOST_TERMS:
        return rows, ""
    largest = np.argsort(-table["estimate"].abs().to_numpy()[rows], kind="stable")[:_MOST_TERMS]
    return np.sort(rows[largest]), f"The {_MOST_TERMS} largest of {len(rows):,}"

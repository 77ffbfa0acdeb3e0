"""Plots that set models, estimators or settings side by side."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayeslin._utils.arguments import check_choice
from bayeslin._utils.arrays import Array
from bayeslin.data.design.matrix import INTERCEPT
from bayeslin.plots import canvas


def curves(
    tables: Mapping[str, pd.DataFrame], outcome: str, key: str, title: str, discrete: bool, ax: Any
) -> Any:
    """Draw tables of "estimate", "lower" and "upper" against their index: as points if discrete."""
    index = next(iter(tables.values())).index
    label = outcome.removeprefix("the ")
    ax = canvas.prepare(ax, title, str(index.name), label[:1].upper() + label[1:])
    handles = {}
    for series, (name, table) in enumerate(tables.items()):
        bounds, colour = (table["lower"], table["upper"]), canvas.colour(series)
        if discrete:
            x = canvas.dodged(len(table), series, len(tables))
            ax.vlines(x, *bounds, colour)
        else:
            x = table.index.to_numpy(float)
            ax.fill_between(x, *bounds, color=colour, alpha=0.15, linewidth=0)
        style = canvas.points(series) if discrete else canvas.line(series)
        (handles[name],) = ax.plot(x, table["estimate"].to_numpy(), **style)
    if discrete:
        labels = [canvas.literal(level, 24) for level in index]
        ax.set_xticks(range(len(index)), labels, rotation=90 * (len("".join(labels)) > 60))
    if len(tables) > 1:
        canvas.legend(ax, handles, key or None)
    return ax


def learning(table: pd.DataFrame, term: str | None, title: str, ax: Any) -> Any:
    """Draw one "parameter" of each "estimator" against the number of rows, which is the index."""
    known = list(dict.fromkeys(table["parameter"]))
    if term is None:
        term = next((name for name in known if not name.startswith(INTERCEPT)), known[0])
    check_choice("term", term, known)
    own = table[table["parameter"] == term].rename_axis("Rows used")
    parts = dict(list(own.groupby("estimator")))
    tables = {name: parts[name] for name in ("MLE", "MAP", "posterior") if name in parts}
    ax = curves(tables, f"coefficient of {term}", "", title, False, ax)
    ax.set_xscale("log")
    sizes = own.index.unique()
    ax.set_xticks(sizes, [f"{size:,}" for size in sizes])
    ax.set_xticks([], minor=True)
    # An MLE on a few rows may have an interval so wide that nothing else would show.
    low = min(own["estimate"].min(), own["lower"].quantile(0.15))
    high = max(own["estimate"].max(), own["upper"].quantile(0.85))
    if low < high:
        ax.set_ylim(low - (high - low) / 10, high + (high - low) / 10)
    return ax


def ranking(
    gaps: Mapping[str, pd.Series], half_width: pd.Series | None, label: str, title: str, ax: Any
) -> Any:
    """Draw each model's gap to the best by some criteria, with bars of this half-width if given."""
    names = next(iter(gaps.values())).index
    ax = canvas.prepare(ax, title, label, "", height=1.5 + 0.4 * len(names))
    ax.axvline(0, **canvas.GUIDE)
    handles = {}
    for series, (name, gap) in enumerate(gaps.items()):
        y = canvas.dodged(len(names), series, len(gaps))
        if half_width is not None:
            ax.hlines(y, gap - half_width, gap + half_width, canvas.colour(series))
        (handles[name],) = ax.plot(gap.to_numpy(), y, **canvas.points(series))
    if len(gaps) > 1:
        canvas.legend(ax, handles)
    ax.set_yticks(range(len(names)), [canvas.literal(name) for name in names])
    ax.set_ylim(len(names) - 0.5, -0.5)
    return ax


def pointwise(elpd: Array, flagged: Array, title: str, ax: Any) -> Any:
    """Draw each row's log predictive density, and mark the flagged rows."""
    ax = canvas.prepare(ax, title, "Row, by position", "Log predictive density, left out")
    rows, handles = np.arange(len(elpd)), {}
    for series, (name, shown) in enumerate({"good": ~flagged, "bad": flagged}.items()):
        style = canvas.points(series) | {"markersize": 3 + 3 * series, "rasterized": True}
        (handles[name],) = ax.plot(rows[shown], elpd[shown], **style)
    if flagged.any():
        canvas.legend(ax, handles, "Pareto k")
    return ax

"""Plots of a grouping factor's levels."""

from typing import Any

import numpy as np
import pandas as pd

from bayeslin.plots import canvas

_MOST_NAMED = 60  # More labels than this could not be read.


def caterpillar(
    table: pd.DataFrame, factor: str, term: str, level: float, ax: Any, estimator: str
) -> Any:
    """Draw a table of "estimate", "lower" and "upper" with one row for each level."""
    named, places = len(table) <= _MOST_NAMED, np.arange(len(table))
    label = f"Effect on {term}, with its {100 * level:g}% interval"
    height = 1.5 + 0.16 * len(table) if named else 5.0
    ax = canvas.prepare(ax, f"{len(table):,} levels of {factor}", label, factor, height=height)
    ax.axvline(0, **canvas.GUIDE)
    style = canvas.points(canvas.series_of(estimator))
    ax.hlines(
        places, table["lower"], table["upper"], style["color"], alpha=1 if named else 0.3, lw=1
    )
    ax.plot(table["estimate"], places, markersize=4 if named else 1.5, **style)
    ax.set_yticks(*((places, list(map(canvas.literal, table.index))) if named else ([],)))
    ax.tick_params(axis="y", labelsize=8)
    return ax


def pooling(table: pd.DataFrame, factor: str, term: str, ax: Any, estimator: str) -> Any:
    """Join each level's estimates under "none", "partial" and "complete" pooling by a line."""
    title = f"{len(table):,} levels of {factor}, sized by their rows"
    ax = canvas.prepare(ax, title, "", term, height=5.0)
    values = table[["none", "partial", "complete"]].to_numpy(copy=True)
    finite = values[np.isfinite(values)]
    margin = 0.08 * np.ptp(finite) or 1
    beyond = np.sign(values[:, 0]) * np.isinf(values[:, 0])
    values = values.clip(finite.min() - margin, finite.max() + margin)
    alpha = float(np.clip(6 / len(table) ** 0.5, 0.05, 0.7))
    ax.plot(values.T, **canvas.GUIDE, alpha=alpha)
    area = (90 * table["rows"] / table["rows"].max()).clip(6).to_numpy() * alpha
    for marker, side in {"o": 0, "^": 1, "v": -1}.items():
        shown = beyond == side
        ax.scatter(0 * area[shown], values[shown, 0], area[shown], color=canvas.GREY, marker=marker)
    colour = canvas.colour(canvas.series_of(estimator))
    ax.scatter(np.ones(len(area)), values[:, 1], area, color=colour, alpha=alpha)
    ax.scatter([2], values[:1, 2], 90, color=canvas.GREY)
    if len(table) <= _MOST_NAMED:
        _name_lines(ax, pd.Series(values[:, 0], table.index).dropna(), 0.45 * margin)
    lacking = np.count_nonzero(~np.isfinite(table["none"]))
    note = f"\n({lacking:,} with no finite estimate)" if lacking else ""
    ax.set_xticks(range(3), ["No pooling" + note, "Partial pooling", "Complete pooling"])
    ax.set_xlim(-0.6, 2.3)
    return ax


def _name_lines(ax: Any, heights: pd.Series, gap: float) -> None:
    """Name each line at its left end, unless the name would cover the one below."""
    last = -np.inf
    for label, height in heights.sort_values().items():
        if height - last >= gap:
            ax.text(
                -0.06, last := height, canvas.literal(label, 18), size=8, ha="right", va="center"
            )

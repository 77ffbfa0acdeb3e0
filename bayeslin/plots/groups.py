"""Plots of a grouping factor's levels."""

from typing import Any

import numpy as np
import pandas as pd

from bayeslin.plots import canvas

_MOST_NAMED = 60  # More labels than this could not be read.


def caterpillar(table: pd.DataFrame, factor: str, term: str, level: float, ax: Any) -> Any:
    """Draw a table of "estimate", "lower" and "upper" with one row for each level."""
    named, places = len(table) <= _MOST_NAMED, np.arange(len(table))
    label = f"Effect on {term}, with its {100 * level:g}% interval"
    height = 1.5 + 0.16 * len(table) if named else 5.0
    ax = canvas.prepare(ax, f"{len(table):,} levels of {factor}", label, factor, height=height)
    ax.axvline(0, **canvas.GUIDE)
    style = canvas.points(0)
    ax.hlines(
        places, table["lower"], table["upper"], style["color"], alpha=1 if named else 0.3, lw=1
    )
    ax.plot(table["estimate"], places, markersize=4 if named else 1.5, **style)
    ax.set_yticks(*((places, list(map(canvas.literal, table.index))) if named else ([],)))
    ax.tick_params(axis="y", labelsize=8)
    return ax

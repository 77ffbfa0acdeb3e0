"""Plots of what a model predicts."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayeslin.plots import canvas

_MOST_NAMED = 12  # More curves than this are drawn faintly, in one colour and with no legend.


def boundary(
    decisions: pd.DataFrame, rows: pd.DataFrame, classes: Sequence[Any], title: str, ax: Any
) -> Any:
    """Draw a grid of decisions under some rows of (x, y, class). Classes are given by position."""
    x, y, truth = (column for _, column in rows.items())
    ax = canvas.prepare(ax, title, str(x.name), str(y.name), height=5)
    grid, handles = (decisions.columns, decisions.index), {}
    for series, label in enumerate(classes):
        region = (decisions.to_numpy() == series).astype(float)
        ax.contourf(*grid, region, [0.5, 1.5], colors=canvas.colour(series), alpha=0.18)
        if 0 < region.mean() < 1:
            ax.contour(*grid, region, [0.5], colors="#888888", linewidths=0.8)
        own = (truth == series).to_numpy()
        (handles[label],) = ax.plot(x[own], y[own], markersize=4, **canvas.points(series))
    canvas.legend(ax, handles, str(truth.name))
    return ax


def survival(curves: pd.DataFrame, time: str, title: str, *, steps: bool, ax: Any) -> Any:
    """Draw one curve for each row of a table whose columns are times, or intervals by times."""
    intervals = curves if curves.columns.nlevels > 1 else None
    curves = curves if intervals is None else intervals["survival"]
    ax = canvas.prepare(ax, title, time, "Probability of surviving")
    few, handles = len(curves) <= _MOST_NAMED, {}
    for series, (label, curve) in enumerate(curves.iterrows()):
        style = canvas.line(series) if few else canvas.line(0) | {"alpha": 0.25, "linewidth": 0.7}
        drawn = "steps-post" if steps else "default"
        (handles[label],) = ax.plot(np.asarray(curves.columns), curve, drawstyle=drawn, **style)
        if intervals is not None:
            ends = (intervals[end].iloc[series] for end in ("lower", "upper"))
            shade = {"color": handles[label].get_color(), "alpha": 0.18, "linewidth": 0}
            ax.fill_between(curves.columns, *ends, step="post" if steps else None, **shade)
    ax.set_ylim(0, 1.02)
    if few:
        canvas.legend(ax, handles, curves.index.name or "Row")
    return ax

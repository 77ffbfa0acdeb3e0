"""Plots of what a model predicts."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayeslin.plots import canvas

_MOST_NAMED = 12  # More curves than this are drawn faintly, in one colour and with no legend.
_LEVELS = (0.6, 0.75, 0.9, 0.99)  # Of a class's probability.
_CONTOUR = {"linewidth": 0.7, "linestyle": "--"}


def boundary(
    decisions: pd.DataFrame,
    chances: Sequence[pd.DataFrame],
    rows: pd.DataFrame,
    classes: Sequence[Any],
    title: str,
    ax: Any,
) -> Any:
    """Draw a grid of decisions under some rows of (x, y, class). Classes are given by position.

    `chances` has a grid of probabilities for each class, or is empty.
    """
    from scipy.ndimage import gaussian_filter

    x, y, truth = (column for _, column in rows.items())
    ax = canvas.prepare(ax, title, str(x.name), str(y.name), height=5)
    grid, handles = (decisions.columns, decisions.index), {}
    for place, label in enumerate(classes):
        series, region = canvas.other(place), (decisions.to_numpy() == place).astype(float)
        region = gaussian_filter(region, 1, mode="nearest")  # This takes the steps off its edge.
        ax.contourf(*grid, region, [0.5, 1.5], colors=canvas.colour(series), alpha=0.1)
        if region.min() < 0.5 < region.max():
            ax.contour(*grid, region, [0.5], colors="#555555", linewidths=1)
        own = (truth == place).to_numpy()
        style = canvas.points(series) | {"markeredgecolor": "white", "markeredgewidth": 0.4}
        (handles[label],) = ax.plot(x[own], y[own], markersize=5, clip_on=False, **style)
    for place, chance in enumerate(chances):
        _contours(ax, chance, canvas.colour(canvas.other(place)))
    if chances:
        (handles["probability"],) = ax.plot([], [], color=canvas.GREY, **_CONTOUR)
    canvas.legend(ax, handles, str(truth.name))
    return ax


def _contours(ax: Any, chance: pd.DataFrame, colour: str) -> None:
    """Shade a class more deeply as its probability passes each level, and label the levels."""
    grid, values = (chance.columns, chance.index), chance.to_numpy()
    for level in _LEVELS:
        if level < values.max():
            ax.contourf(*grid, values, [level, 2], colors=colour, alpha=0.07, zorder=0)
        if values.min() < level < values.max():
            style = {"linewidths": _CONTOUR["linewidth"], "linestyles": _CONTOUR["linestyle"]}
            lines = ax.contour(*grid, values, [level], colors=colour, **style)
            ax.clabel(lines, fmt="%g", fontsize="small", colors="#333333")


def survival(
    curves: pd.DataFrame, time: str, title: str, estimator: str, *, steps: bool, ax: Any
) -> Any:
    """Draw one curve for each row of a table whose columns are times, or intervals by times."""
    intervals = curves if curves.columns.nlevels > 1 else None
    curves = curves if intervals is None else intervals["survival"]
    ax = canvas.prepare(ax, title, time, "Probability of surviving")
    few, handles = len(curves) <= _MOST_NAMED, {}
    for place, (label, curve) in enumerate(curves.iterrows()):
        style: dict[str, Any] = canvas.line(place) if few else {"alpha": 0.25, "linewidth": 0.7}
        style["color"] = canvas.colour(
            canvas.series_of(estimator, place, len(curves) if few else 1)
        )
        drawn = "steps-post" if steps else "default"
        (handles[label],) = ax.plot(np.asarray(curves.columns), curve, drawstyle=drawn, **style)
        if intervals is not None:
            ends = (intervals[end].iloc[place] for end in ("lower", "upper"))
            shade = {"color": handles[label].get_color(), "alpha": 0.18, "linewidth": 0}
            ax.fill_between(curves.columns, *ends, step="post" if steps else None, **shade)
    ax.set_ylim(0, 1.02)
    if few:
        canvas.legend(ax, handles, curves.index.name or "Row")
    return ax

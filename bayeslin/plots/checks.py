"""Plots of how well a model fits."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bayeslin._utils.arrays import Array
from bayeslin.plots import canvas


def _cloud(ax: Any, x: Array, y: Array) -> None:
    """Draw points, more faintly the more there are."""
    opacity = float(np.clip(12 / np.sqrt(len(x)), 0.2, 0.9))
    ax.plot(x, y, markersize=4, markeredgewidth=0, alpha=opacity, **canvas.points(0))


def residuals(fitted: pd.Series, residual: pd.Series, title: str, ax: Any) -> Any:
    """Draw residuals against fitted values, with their mean in bins of equal count."""
    ax = canvas.prepare(ax, title, str(fitted.name), str(residual.name))
    ax.axhline(0, **canvas.GUIDE)
    x, y = fitted.to_numpy(), residual.to_numpy()
    _cloud(ax, x, y)
    bins = np.array_split(np.argsort(x), int(np.clip(np.sqrt(len(x)) / 2, 1, 20)))
    (trend,) = ax.plot([x[at].mean() for at in bins], [y[at].mean() for at in bins])
    trend.set(color=canvas.colour(1), linewidth=2)
    ax.legend([trend], ["mean in bins"], frameon=False)
    return ax


def normal_quantiles(residual: pd.Series, title: str, ax: Any) -> Any:
    """Draw sorted residuals against the standard normal's quantiles."""
    ax = canvas.prepare(ax, title, "Standard normal quantile", str(residual.name))
    ax.axline((0, 0), slope=1, **canvas.GUIDE)
    expected = special.ndtri((np.arange(len(residual)) + 0.5) / len(residual))
    _cloud(ax, expected, np.sort(residual.to_numpy()))
    return ax


def calibration(curves: Mapping[Any, pd.DataFrame], title: str, ax: Any) -> Any:
    """Draw each class's table of "predicted", "observed", "lower" and "upper"."""
    ax = canvas.prepare(ax, title, "Predicted probability", "Observed share, 95% interval")
    # The diagonal spans only what is drawn, so that a rare class is not crushed into a corner.
    drawn = pd.concat(curves.values())[["predicted", "lower", "upper"]].to_numpy()
    ends = [drawn.min(), drawn.max()]
    ax.plot(ends, ends, **canvas.GUIDE)
    handles = {}
    for series, (label, bins) in enumerate(curves.items()):
        style = canvas.points(series) | canvas.line(series)
        ax.vlines(bins["predicted"], bins["lower"], bins["upper"], style["color"], alpha=0.5)
        (handles[label],) = ax.plot(bins["predicted"], bins["observed"], markersize=5, **style)
    canvas.legend(ax, handles, "Class")
    return ax


def descent(objective: Array, title: str, ax: Any) -> Any:
    """Draw by how much each iteration's objective exceeds the lowest, on a log scale."""
    ax = canvas.prepare(ax, title, "Iteration", "Objective, less its final value")
    excess = objective - objective.min()
    ax.plot(np.where(excess > 0, excess, np.nan), marker=".", markersize=3, **canvas.line(0))
    ax.set_yscale("log" if excess.any() else "linear")
    return ax

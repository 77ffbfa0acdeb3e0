"""Plots of how well a model fits."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bayeslin._utils.arrays import Array
from bayeslin.plots import canvas


def _cloud(ax: Any, x: Array, y: Array, estimator: str) -> None:
    """Draw points, more faintly the more there are."""
    opacity = float(np.clip(12 / np.sqrt(len(x)), 0.2, 0.9))
    style = canvas.points(0) | {"color": canvas.colour(canvas.series_of(estimator))}
    ax.plot(x, y, markersize=4, markeredgewidth=0, alpha=opacity, **style)


def residuals(fitted: pd.Series, residual: pd.Series, title: str, estimator: str, ax: Any) -> Any:
    """Draw residuals against fitted values, with their mean in bins of equal count."""
    ax = canvas.prepare(ax, title, str(fitted.name), str(residual.name))
    ax.axhline(0, **canvas.GUIDE)
    x, y = fitted.to_numpy(), residual.to_numpy()
    _cloud(ax, x, y, estimator)
    bins = np.array_split(np.argsort(x), int(np.clip(np.sqrt(len(x)) / 2, 1, 20)))
    (trend,) = ax.plot([x[at].mean() for at in bins], [y[at].mean() for at in bins])
    trend.set(color=canvas.GREY, linewidth=2)
    canvas.legend(ax, {"mean in bins": trend})
    return ax


def normal_quantiles(residual: pd.Series, title: str, estimator: str, ax: Any) -> Any:
    """Draw sorted residuals against the standard normal's quantiles."""
    ax = canvas.prepare(ax, title, "Standard normal quantile", str(residual.name))
    ax.axline((0, 0), slope=1, **canvas.GUIDE)
    expected = special.ndtri((np.arange(len(residual)) + 0.5) / len(residual))
    _cloud(ax, expected, np.sort(residual.to_numpy()), estimator)
    return ax


def calibration(curves: Mapping[Any, pd.DataFrame], title: str, estimator: str, ax: Any) -> Any:
    """Draw each class's table of "predicted", "observed", "lower" and "upper"."""
    ax = canvas.prepare(ax, title, "Predicted probability", "Observed share, 95% interval")
    # The diagonal spans only what is drawn, so that a rare class is not crushed into a corner.
    drawn = pd.concat(curves.values())[["predicted", "lower", "upper"]].to_numpy()
    ends = [drawn.min(), drawn.max()]
    ax.plot(ends, ends, **canvas.GUIDE)
    handles = {}
    for place, (label, bins) in enumerate(curves.items()):
        series = canvas.series_of(estimator, place, len(curves))
        style = canvas.points(series) | canvas.line(series)
        ax.vlines(bins["predicted"], bins["lower"], bins["upper"], style["color"], alpha=0.5)
        (handles[label],) = ax.plot(bins["predicted"], bins["observed"], markersize=5, **style)
    canvas.legend(ax, handles, "Class")
    return ax


def descent(objective: Array, title: str, ax: Any, estimator: str = "") -> Any:
    """Draw by how much each iteration's objective exceeds the lowest, on a log scale."""
    ax = canvas.prepare(ax, title, "Iteration", "Objective, less its final value")
    colour = canvas.colour(canvas.series_of(estimator))
    excess = objective - objective.min()
    ax.plot(np.where(excess > 0, excess, np.nan), marker=".", markersize=3, color=colour)
    ax.set_yscale("log" if excess.any() else "linear")
    return ax

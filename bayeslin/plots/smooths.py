"""Plots of a fitted smooth: a curve with its interval, or a surface."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayeslin._utils.arrays import Array
from bayeslin.plots import canvas

_TOO_FAR = 0.1  # A surface is drawn within this share of the axes from the data, as in mgcv.
_BANDS = 12  # Of colour in a surface.


def curve(
    tables: Mapping[Any, pd.DataFrame],
    dots: pd.DataFrame | None,
    title: str,
    label: str,
    estimator: str,
    ax: Any,
) -> Any:
    """Draw tables of x, "estimate", "lower" and "upper", over dots of x and "partial"."""
    x = next(iter(tables.values())).columns[0]
    ax, handles = canvas.prepare(ax, title, x, label), {}
    ax.axhline(0, **canvas.GUIDE)
    for place, (name, table) in enumerate(tables.items()):
        series = canvas.series_of(estimator, place, len(tables))
        shade = {"color": canvas.colour(series), "alpha": 0.22, "linewidth": 0}
        ax.fill_between(table.iloc[:, 0], table["lower"], table["upper"], **shade)
        style = canvas.line(place) | {"color": shade["color"]}
        (handles[name],) = ax.plot(table.iloc[:, 0], table["estimate"], **style)
    if dots is not None and len(dots):
        canvas.dots(ax, *_thinned(dots).to_numpy().T)
    if len(tables) > 1:
        canvas.legend(ax, handles)
    return ax


def surface(
    table: pd.DataFrame, seen: Array, dots: pd.DataFrame | None, title: str, label: str, ax: Any
) -> Any:
    """Draw a square grid of x, z, "estimate", "lower" and "upper", under dots of x, z, "partial".

    The surface is veiled where its interval holds 0, and left out far from the points `seen`.
    """
    from matplotlib.ticker import MaxNLocator
    from scipy.spatial import KDTree

    ax = canvas.prepare(ax, title, table.columns[0], table.columns[1], height=5)
    side = round(np.sqrt(len(table)))
    x, z = table.iloc[:, :2].to_numpy().T.reshape(2, side, side)
    estimate, lower, upper = (
        table[["estimate", "lower", "upper"]].to_numpy().T.reshape(3, side, side)
    )
    grid = table.iloc[:, :2].to_numpy()
    distances, _ = KDTree(seen / np.ptp(grid, axis=0)).query(grid / np.ptp(grid, axis=0))
    far = distances.reshape(side, side) > _TOO_FAR
    estimate = np.ma.masked_array(estimate, far)
    reach = np.abs(estimate).max() or 1.0
    levels = MaxNLocator(_BANDS, symmetric=True).tick_values(-reach, reach)
    filled = ax.contourf(x, z, estimate, levels, cmap="RdBu_r")
    ax.figure.colorbar(filled, ax=ax, label=canvas.literal(label, 80))
    unsure = np.minimum(-lower, upper)
    if unsure.max() > 0:
        ax.contourf(x, z, unsure, [0, np.inf], colors="white", alpha=0.55)
    if dots is not None and len(dots):
        *places, partial = _thinned(dots).to_numpy().T
        colours = {"c": partial, "cmap": filled.cmap, "norm": filled.norm}
        ax.scatter(*places, s=12, edgecolors="#333333", linewidths=0.3, **colours)
    return ax


def _thinned(dots: pd.DataFrame) -> pd.DataFrame:
    return dots.sample(min(len(dots), canvas.MOST_DOTS), random_state=0)

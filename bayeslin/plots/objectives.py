"""Plots of objectives: their contours, the course of a descent, and the shapes of their parts."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayeslin._utils.arrays import Array
from bayeslin.plots import canvas

_SHARES = np.linspace(0, 1, 9)[1:-1] ** 2  # Of the view that lies within each contour.
_MOST_MARKED = 200  # A longer path has no marker at each step.
_WIDE_RANGE = 100  # An objective that spans this ratio is drawn on a log scale.
_INK = "#222222"


class Layer(NamedTuple):
    """A function's heights on a grid, masked where it has none, and its value at the MAP."""

    x: Array
    y: Array
    heights: np.ma.MaskedArray
    at_mode: float

    @property
    def levels(self) -> Array:
        """Heights whose contours are about evenly spaced, or none if the function is level."""
        known = self.heights.compressed()
        if not len(known) or np.ptp(known) < 1e-9 * (1 + np.abs(known).max()):
            return np.empty(0)
        return np.unique(np.quantile(known, _SHARES))


def contours(
    layers: Mapping[str, Layer],
    marks: Mapping[str, Array],
    paths: Mapping[str, Array],
    names: Sequence[str],
    title: str,
    ax: Any,
) -> Any:
    """Shade the "objective", and outline any "loss" and "penalty", with some marked estimates."""
    from matplotlib.lines import Line2D
    from matplotlib.patches import Patch

    ax, shaded = canvas.prepare(ax, title, names[0], names[1], height=4.8), layers["objective"]
    handles: dict[str, Any] = {}
    tint = canvas.colour(canvas.ESTIMATORS["MAP"])
    if len(levels := shaded.levels):
        edges = np.unique([shaded.heights.min(), *levels])
        fading = [(tint, opacity) for opacity in np.linspace(0.42, 0.04, len(edges) - 1)]
        ax.contourf(*shaded[:3], edges, colors=fading)
        handles["objective"] = Patch(color=tint, alpha=0.3, linewidth=0)
    for name, series, dashes in (("loss", "MLE", "solid"), ("penalty", "prior", "dashed")):
        if name not in layers or not len(levels := layers[name].levels):
            continue
        layer, colour = layers[name], canvas.colour(canvas.ESTIMATORS[series])
        style = {"colors": colour, "linestyles": dashes}
        ax.contour(*layer[:3], levels, linewidths=0.6, alpha=0.7, **style)
        if layer.heights.min() < layer.at_mode < layer.heights.max():
            ax.contour(*layer[:3], [layer.at_mode], linewidths=1.8, **style)
        handles[name] = Line2D([], [], color=colour, linestyle=dashes)
    for name, path in paths.items():
        marker = "." if len(path) <= _MOST_MARKED else ""
        (handles[name],) = ax.plot(*path.T, color=_INK, linewidth=0.8, marker=marker, ms=4)
    for name, point in marks.items():
        style = canvas.points(canvas.ESTIMATORS[name]) | {"markeredgecolor": "white"}
        (handles[name],) = ax.plot(*point, markersize=11 if name == "MLE" else 7, **style)
    ax.axhline(0, **canvas.GUIDE)
    ax.axvline(0, **canvas.GUIDE)
    ax.set(xlim=shaded.x[[0, -1]], ylim=shaded.y[[0, -1]])
    absent = [name for name in ("MLE", "MAP") if name not in marks]
    canvas.legend(ax, handles | {f"no {name}": Line2D([], [], linestyle="") for name in absent})
    return ax


def trace(objective: pd.Series, diverged: bool, label: str, title: str, ax: Any) -> Any:
    """Add one run's objective to some axes. A run that diverged leaves a view that others set."""
    ax = canvas.prepare(ax, title, str(objective.index.name).capitalize(), "Objective")
    style = canvas.line(canvas.other(len(ax.lines))) | {
        "gid": "diverged" if diverged else "bounded"
    }
    ax.plot(objective.to_numpy(), label=label, marker="." * (len(objective) == 1), **style)
    runs = [line.get_ydata() for line in ax.lines if line.get_gid() == "bounded"]
    heights = np.concatenate(runs or [line.get_ydata() for line in ax.lines])
    low, high = heights.min(), heights.max()
    logarithmic = 0 < _WIDE_RANGE * low < high
    ax.set_yscale("log" if logarithmic else "linear")
    if low < high:
        span = high - low
        ax.set_ylim((low / 2, high * 10) if logarithmic else (low - span / 20, high + span / 2))
    canvas.legend(ax, {line.get_label(): line for line in ax.lines}, "Step size")
    return ax


def weights(table: pd.DataFrame, title: str, ax: Any) -> Any:
    """Draw each column against the steps."""
    ax = canvas.prepare(ax, title, str(table.index.name).capitalize(), "Weight")
    ax.axhline(0, **canvas.GUIDE)
    return _lines(ax, table)


def shapes(table: pd.DataFrame, y: str, title: str, top: float, ax: Any) -> Any:
    """Draw each column against the index, from 0 to `top`."""
    ax = canvas.prepare(ax, title, str(table.index.name), y)
    ax.axvline(0, **canvas.GUIDE)
    ax.set(xlim=table.index[[0, -1]], ylim=(-top / 50, top * 1.02))
    return _lines(ax, table)


def _lines(ax: Any, table: pd.DataFrame) -> Any:
    handles = {}
    for series, (name, column) in enumerate(table.items()):
        style = canvas.line(canvas.other(series))
        (handles[name],) = ax.plot(table.index.to_numpy(), column.to_numpy(), **style)
    canvas.legend(ax, handles)
    return ax

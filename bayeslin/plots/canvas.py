"""What every plot shares: its axes, its colours, and labels that stay text."""

import textwrap
from collections.abc import Mapping
from typing import Any

import numpy as np

from bayeslin._utils.arrays import Array

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness. Each
# series also has a marker or a dash of its own, so that no meaning rests on colour alone.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#777777")
_MARKERS = "osD^vPX*"
_DASHES = ("-", "--", "-.", ":")
GUIDE = {"color": "#888888", "linewidth": 0.8, "zorder": 0.5}
# An estimator is the same series in every plot. The prior, like the data, is grey.
ESTIMATORS = {"MLE": 0, "MAP": 1, "posterior": 2, "find_MAP": 3, "prior": 6}


def colour(series: int) -> str:
    """Return the colour of a numbered series."""
    return _COLOURS[series % len(_COLOURS)]


def points(series: int) -> dict[str, Any]:
    """Return the style of a numbered series of points."""
    return {"color": colour(series), "marker": _MARKERS[series % len(_MARKERS)], "linestyle": ""}


def line(series: int) -> dict[str, Any]:
    """Return the style of a numbered line."""
    return {"color": colour(series), "linestyle": _DASHES[series % len(_DASHES)]}


def dodged(places: int, series: int, count: int, width: float = 0.5) -> Array:
    """Return the places 0, 1, ..., shifted so that `count` series share this width about each."""
    return np.arange(places) + width * ((series + 0.5) / count - 0.5)


def literal(text: object, most: int = 48) -> str:
    """Shorten a user's label in its middle, and keep its dollar signs from becoming mathematics."""
    whole = str(text)
    short = whole if len(whole) <= most else f"{whole[: most // 2]}…{whole[1 - most // 2 :]}"
    return short.replace("$", r"\$")


def prepare(ax: Any, title: str, x: str, y: str, height: float = 4.2) -> Any:
    """Label the axes, making them first if there are none."""
    if ax is None:
        import matplotlib.pyplot as plt

        _, ax = plt.subplots(figsize=(7, height), layout="constrained")
        ax.spines[["top", "right"]].set_visible(False)
    ax.set_title(textwrap.fill(literal(title, 120), 64), loc="left", fontsize="medium")
    ax.set(xlabel=literal(x, 80), ylabel=literal(y, 80))
    return ax


def legend(ax: Any, handles: Mapping[Any, Any], title: str | None = None) -> None:
    """Name the series beside the axes, where the key hides no data."""
    names, place = list(map(literal, handles)), {"loc": "upper left", "bbox_to_anchor": (1, 1)}
    ax.legend(list(handles.values()), names, title=title and literal(title), frameon=False, **place)

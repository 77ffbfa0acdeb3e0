"""What every plot shares: its axes, its colours, and labels that stay text."""

import re
import textwrap
from collections.abc import Mapping
from typing import Any

import numpy as np

from bayeslin._utils.arrays import Array

# Both palettes stay distinct under the common kinds of colour blindness. Each series also has a
# marker or a dash of its own, so that no meaning rests on colour alone. Okabe and Ito's palette is
# kept for the estimators, and Paul Tol's muted one for classes, levels and all else.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#777777", "#000000")
_OTHERS = ("#332288", "#C9A227", "#AA4499", "#44AA99", "#882255", "#88CCEE", "#999933", "#CC6677")
_MARKERS = "osD^vPX*"
_DASHES = ("-", "--", "-.", ":")
GUIDE = {"color": "#888888", "linewidth": 0.8, "zorder": 0.5}
# An estimator is the same series in every plot. The prior, like the data, is grey.
ESTIMATORS = {"MLE": 0, "MAP": 1, "posterior": 2, "find_MAP": 3, "prior": 6}
GREY = _COLOURS[ESTIMATORS["prior"]]
MOST_DOTS = 2_000  # More rows than this would hide a curve.
_TITLE_WIDTH, _HEIGHT_IN_LETTERS = 64, 44  # What fits along the top, and up the side.
_TAIL = 0.01  # This share of the dots at each end may be cut off, so that a curve stays large.


def other(place: int) -> int:
    """Return the series of the first, second, ... of some things that are not estimators."""
    return len(_COLOURS) + place


def series_of(estimator: str, place: int = 0, count: int = 1) -> int:
    """Return the series of one of a fit's `count` curves: the estimator's, if it is alone."""
    return ESTIMATORS[estimator] if count == 1 and estimator in ESTIMATORS else other(place)


def colour(series: int) -> str:
    """Return the colour of a numbered series."""
    return _COLOURS[series] if series < len(_COLOURS) else _OTHERS[series % len(_OTHERS)]


def points(series: int) -> dict[str, Any]:
    """Return the style of a numbered series of points."""
    return {"color": colour(series), "marker": _MARKERS[series % len(_MARKERS)], "linestyle": ""}


def line(series: int) -> dict[str, Any]:
    """Return the style of a numbered line."""
    return {"color": colour(series), "linestyle": _DASHES[series % len(_DASHES)]}


def dodged(places: int, series: int, count: int, width: float = 0.5) -> Array:
    """Return the places 0, 1, ..., shifted so that `count` series share this width about each."""
    return np.arange(places) + width * ((series + 0.5) / count - 0.5)


def dots(ax: Any, x: Array, y: Array, colours: Any = GREY, series: Any = (0,)) -> None:
    """Draw data behind the curves, with these series' markers. Far outliers may be cut off."""
    from matplotlib.markers import MarkerStyle

    low, high = ax.get_ylim()
    opacity = float(np.clip(5 / np.sqrt(len(x)), 0.15, 0.6))
    cloud = ax.scatter(x, y, 14, colours, alpha=opacity, linewidths=0, zorder=0.8)
    markers = {at: MarkerStyle(points(at)["marker"]) for at in set(series)}
    paths = {at: own.get_path().transformed(own.get_transform()) for at, own in markers.items()}
    cloud.set_paths([paths[at] for at in series])
    ends, (bottom, top) = np.quantile(y, [_TAIL, 1 - _TAIL]), ax.get_ylim()
    if reach := np.ptp(ends) / 2:
        ax.set_ylim(min(low, max(bottom, ends[0] - reach)), max(high, min(top, ends[1] + reach)))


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
    title = literal(title, 120)
    # A long title breaks between the model's name and its formula, before it breaks within either.
    parts = [title] if len(title) <= _TITLE_WIDTH else re.split(r"(?<=:) ", title, maxsplit=1)
    ax.set_title(
        "\n".join(textwrap.fill(part, _TITLE_WIDTH) for part in parts),
        loc="left",
        fontsize="medium",
    )
    ax.set(xlabel=literal(x, 80), ylabel=textwrap.fill(literal(y, 80), _HEIGHT_IN_LETTERS))
    return ax


def legend(ax: Any, handles: Mapping[Any, Any], title: str | None = None) -> None:
    """Name the series beside the axes, where the key hides no data."""
    names, place = list(map(literal, handles)), {"loc": "upper left", "bbox_to_anchor": (1, 1)}
    ax.legend(
        list(handles.values()),
        names,
        title=title and literal(title),
        frameon=False,
        handlelength=3,
        **place,
    )

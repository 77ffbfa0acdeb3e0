"""Plots that set models, estimators or settings side by side."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayeslin._utils.arguments import check_choice
from bayeslin._utils.arrays import Array
from bayeslin.data.design.matrix import INTERCEPT
from bayeslin.plots import canvas


def curves(
    fits: Mapping[str, Mapping[str, pd.DataFrame]],
    rows: pd.DataFrame | None,
    outcome: str,
    key: str,
    title: str,
    discrete: bool,
    ax: Any,
) -> Any:
    """Draw each estimator's tables of "estimate", "lower" and "upper" against their index.

    They are points if it is discrete. `rows` holds the data's "x", "y" and "curve".
    """
    from matplotlib import rc_context

    first = next(iter(fits.values()))
    index, label = next(iter(first.values())).index, outcome.removeprefix("the ")
    ax = canvas.prepare(ax, title, str(index.name), label[:1].upper() + label[1:])
    handles: dict[str, Any] = {}
    count, compared = len(fits) * len(first), len(fits) > 1
    for layer, (estimator, tables) in enumerate(fits.items()):
        above = len(fits) - 1 - layer
        width = 1.5 + 1.1 * above  # A curve shows beside those that cover it.
        for place, (name, table) in enumerate(tables.items()):
            # Among estimators, the colour is the estimator's, and the dash tells its curves apart.
            series = canvas.series_of(estimator, place, 1 if compared else len(tables))
            shape = series if compared and len(tables) == 1 else place
            bounds, colour = (table["lower"], table["upper"]), canvas.colour(series)
            style = (canvas.points(shape) if discrete else canvas.line(shape)) | {"color": colour}
            if discrete:
                x = canvas.dodged(len(table), place * len(fits) + layer, count)
                ax.vlines(x, *bounds, colour)
            else:
                x = table.index.to_numpy(float)
                if len(tables) == 1 or not above:  # A band for every curve would hide them all.
                    ax.fill_between(x, *bounds, color=colour, alpha=0.2 / len(fits), linewidth=0)
            # The dashes of curves that coincide stay in step, whatever their widths.
            with rc_context({"lines.scale_dashes": len(tables) == 1 or not compared}):
                (line,) = ax.plot(x, table["estimate"].to_numpy(), lw=width, **style)
            handles.setdefault(estimator if compared else name, line)
    if compared and len(first) > 1:
        handles, key = _two_keys(list(fits), list(first), key, discrete), ""
    if rows is not None:
        _data(ax, rows, index, list(first), discrete, coloured=not compared)
    if discrete:
        labels = [canvas.literal(level, 24) for level in index]
        ax.set_xticks(range(len(index)), labels, rotation=90 * (len("".join(labels)) > 60))
        ax.set_xlim(-0.5, len(index) - 0.5)
    if count > 1:
        canvas.legend(ax, handles, key or None)
    return ax


def _two_keys(estimators: list[str], names: list[str], key: str, discrete: bool) -> dict[str, Any]:
    """Return a key to the estimators' colours, and then to the curves' dashes and markers."""
    from matplotlib.lines import Line2D

    handles = {}
    for name in estimators:
        banded = ", with interval" * (name == estimators[-1] and not discrete)
        handles[name + banded] = Line2D([], [], color=canvas.colour(canvas.ESTIMATORS[name]), lw=4)
    for place, name in enumerate(names):
        style = canvas.points(place) | ({} if discrete else canvas.line(place))
        style["color"] = canvas.GREY
        handles[f"{key}: {name}"] = Line2D([], [], ms=4, **style)
    return handles


def _data(
    ax: Any,
    rows: pd.DataFrame,
    index: pd.Index,
    names: list[str],
    discrete: bool,
    *,
    coloured: bool,
) -> None:
    """Draw the rows within the curves' range: as dots, or as a rug if they have no "y"."""
    x = pd.Index(list(dict.fromkeys(index))).get_indexer(rows["x"]) if discrete else rows["x"]
    within = np.asarray(x >= 0 if discrete else x.between(index.min(), index.max()))
    rows, x = rows[within], np.asarray(x[within], float)
    if not len(rows):
        return
    own = pd.Index(names if len(names) > 1 else [], object).get_indexer(rows["curve"])
    colours = [
        canvas.colour(canvas.other(at)) if coloured and at >= 0 else canvas.GREY for at in own
    ]
    if discrete:  # The dots of a level are spread about their curve's place.
        count = len(names) if (own >= 0).all() else 1
        x = x + canvas.dodged(1, own.clip(0), count)
        x += np.random.default_rng(0).uniform(-0.15, 0.15, len(x)) / count
    if "y" in rows:
        canvas.dots(ax, x, rows["y"].to_numpy(), colours, (0,) if coloured else own.clip(0))
    else:
        ax.vlines(x, 0, 0.04, colours, transform=ax.get_xaxis_transform(), alpha=0.5, lw=0.7)


def learning(
    table: pd.DataFrame, term: str | None, label: Callable[[object], str], title: str, ax: Any
) -> Any:
    """Draw one "parameter" of each "estimator" against the number of rows, which is the index."""
    known = list(dict.fromkeys(table["parameter"]))
    if term is None:
        term = next((name for name in known if not name.startswith(INTERCEPT)), known[0])
    term = check_choice("term", {label(name): name for name in known}.get(term, term), known)
    own = table[table["parameter"] == term].rename_axis("Rows used")
    parts = dict(list(own.groupby("estimator")))
    tables = {name: {"": parts[name]} for name in canvas.ESTIMATORS if name in parts}
    ax = curves(tables, None, f"coefficient of {label(term)}", "", title, False, ax)
    ax.set_xscale("log")
    sizes = own.index.unique()
    ax.set_xticks(sizes, [f"{size:,}" for size in sizes])
    ax.set_xticks([], minor=True)
    # An MLE on a few rows may have an interval so wide that nothing else would show.
    low = min(own["estimate"].min(), own["lower"].quantile(0.15))
    high = max(own["estimate"].max(), own["upper"].quantile(0.85))
    if low < high:
        ax.set_ylim(low - (high - low) / 10, high + (high - low) / 10)
    return ax


def ranking(
    gaps: Mapping[str, pd.Series], half_width: pd.Series | None, label: str, title: str, ax: Any
) -> Any:
    """Draw each model's gap to the best by some criteria, with bars of this half-width if given."""
    names = next(iter(gaps.values())).index
    ax = canvas.prepare(ax, title, label, "", height=1.5 + 0.4 * len(names))
    ax.axvline(0, **canvas.GUIDE)
    handles = {}
    for place, (name, gap) in enumerate(gaps.items()):
        y, series = canvas.dodged(len(names), place, len(gaps)), canvas.other(place)
        if half_width is not None:
            ax.hlines(y, gap - half_width, gap + half_width, canvas.colour(series))
        (handles[name],) = ax.plot(gap.to_numpy(), y, **canvas.points(series))
    if len(gaps) > 1:
        canvas.legend(ax, handles)
    ax.set_yticks(range(len(names)), [canvas.literal(name) for name in names])
    ax.set_ylim(len(names) - 0.5, -0.5)
    return ax


def pointwise(elpd: Array, flagged: Array, title: str, ax: Any) -> Any:
    """Draw each row's log predictive density, and mark the flagged rows."""
    ax = canvas.prepare(ax, title, "Row, by position", "Log predictive density, left out")
    rows, handles = np.arange(len(elpd)), {}
    kinds = {
        "good": (~flagged, canvas.ESTIMATORS["posterior"], 3),
        "bad": (flagged, canvas.other(4), 7),
    }
    for name, (shown, series, size) in kinds.items():
        style = canvas.points(series) | {"markersize": size, "rasterized": True}
        (handles[name],) = ax.plot(rows[shown], elpd[shown], **style)
    if flagged.any():
        canvas.legend(ax, handles, "Pareto k")
    return ax

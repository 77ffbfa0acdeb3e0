"""Plots of the answers to questions: forests of effects, and a hazard ratio over time."""

from typing import Any

import numpy as np
import pandas as pd

from bayeslin.errors import SpecError
from bayeslin.plots import canvas

_MOST_ROWS = 250  # More would make a figure too tall to read.
_MOST_POINTS = 5000  # More would hide each other.


def effects(
    table: pd.DataFrame, label: str, title: str, estimator: str, *, ratio: bool, ax: Any
) -> Any:
    """Draw each row's "estimate", "lower" and "upper", with any "p" in the right margin."""
    from matplotlib import ticker

    if not 0 < len(table) <= _MOST_ROWS:
        raise SpecError(
            f"A forest plot takes 1 to {_MOST_ROWS} rows, and the table has {len(table):,}."
        )
    ax, y = canvas.prepare(ax, title, label, "", 1.6 + 0.3 * len(table)), np.arange(len(table))
    if ratio:
        ax.set_xscale("log")
        decades = np.log10(table["upper"].max() / table["lower"].min())
        wide = ticker.LogLocator(subs=(1, 2, 5) if decades < 3 else (1,))
        ax.xaxis.set_major_locator(
            wide if decades > 1 else ticker.MaxNLocator(6, steps=[1, 2, 5, 10])
        )
        ax.xaxis.set_major_formatter("{x:g}")
        ax.xaxis.set_minor_locator(ticker.NullLocator())
    ax.axvline(float(ratio), **canvas.GUIDE)
    series = canvas.series_of(estimator)
    ax.hlines(y, table["lower"], table["upper"], canvas.colour(series))
    ax.plot(table["estimate"].to_numpy(), y, **canvas.points(series))
    ax.set_yticks(y, [canvas.literal(name) for name in table.index])
    ax.set_ylim(len(table) - 0.5, -0.5)
    for place, p in enumerate(table.get("p", ())):
        text = "" if np.isnan(p) else "p < 0.001" if p < 0.001 else f"p = {p:#.2g}"
        ax.text(1.02, place, text, transform=ax.get_yaxis_transform(), va="center", size="small")
    return ax


def drift(table: pd.DataFrame, term: str, constant: float, title: str, ax: Any) -> Any:
    """Draw each event's "residual" at its "place" in "time", and a "trend" with its interval."""
    ax = canvas.prepare(ax, title, "Time", f"Log hazard ratio of {term}")
    table = table.iloc[:: len(table) // _MOST_POINTS + 1]
    ax.plot(table["place"], table["residual"], "o", markersize=3, alpha=0.4, color=canvas.GREY)
    colour = canvas.colour(canvas.other(0))
    ax.plot(table["place"], table["trend"], color=colour)
    shade = {"color": colour, "alpha": 0.2, "linewidth": 0}
    ax.fill_between(table["place"], table["lower"], table["upper"], **shade)
    ax.axhline(constant, **canvas.GUIDE)
    even = np.linspace(table["place"].min(), table["place"].max(), 7)
    ticks = table.iloc[np.unique(table["place"].searchsorted(even).clip(max=len(table) - 1))]
    ax.set_xticks(ticks["place"], [f"{time:.4g}" for time in ticks["time"]])
    return ax

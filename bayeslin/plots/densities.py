"""One parameter's prior, likelihood and posterior on one axis."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayeslin.plots import canvas

_SERIES = {"prior": "--", "MLE": "-.", "posterior": "-"}  # Each curve's colour, with its dashes.
_TALLEST_PRIOR = 2.0  # Of the other curves' peak. A prior's spike is cut off there.


def curves(table: pd.DataFrame, marks: Mapping[str, float], name: str, title: str, ax: Any) -> Any:
    """Draw the three columns against the index, and mark the estimates that exist."""
    ax = canvas.prepare(ax, title, name, "Density")
    x, handles = table.index.to_numpy(), {}
    for (label, heights), (series, dashes) in zip(table.items(), _SERIES.items(), strict=True):
        colour, y = canvas.colour(canvas.ESTIMATORS[series]), heights.to_numpy()
        shown = "" if np.isnan(y).all() else dashes
        (handles[label],) = ax.plot(x, y, color=colour, linestyle=shown, label=label)
        if series == "posterior":
            ax.fill_between(x, y, color=colour, alpha=0.12, linewidth=0)
    # The markers stand at different heights, so that estimates that agree hide none.
    for rank, (estimator, at) in enumerate(marks.items()):
        style = canvas.points(canvas.ESTIMATORS[estimator])
        ax.axvline(at, color=style["color"], linewidth=0.8, alpha=0.7)
        label = "posterior mean" if estimator == "posterior" else estimator
        place = {"transform": ax.get_xaxis_transform(), "clip_on": False}
        (handles[f"{label} {at:.4g}"],) = ax.plot(
            [at], [0.14 - 0.05 * rank], label=label, **style, **place
        )
    prior, others = table.iloc[:, 0].fillna(0).max(), table.iloc[:, 1:].max(axis=None)
    ax.set(xlim=x[[0, -1]], ylim=(0, 1.05 * np.clip(prior, others, _TALLEST_PRIOR * others)))
    canvas.legend(ax, handles)
    return ax

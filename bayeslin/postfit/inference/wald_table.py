"""A point fit's table: estimates, standard errors, Wald intervals and tests."""

import numpy as np
import pandas as pd
from scipy import special

from bayeslin._utils.arrays import Array
from bayeslin.objective.layout import Layout
from bayeslin.postfit.predict.parameter_distribution import moved_share

_MOST_NAMED = 3
_SCALES = {"log": ("positive", "non-negative"), "logit": ("share",), "Fisher z": ("correlation",)}


def wald_table(
    layout: Layout, kind: str, estimate: Array, se: Array, df: Array, level: float, entries: Array
) -> pd.DataFrame:
    """Return some entries of an "MLE" or a "MAP". Intervals are symmetric on an unbounded scale."""
    estimate, se, df = estimate[entries], se[entries], df[entries]
    reach = np.outer([-1, 1], special.stdtrit(df, (1 + level) / 2) * se)
    logged, shares, correlations = (layout.having(*kinds)[entries] for kinds in _SCALES.values())
    with np.errstate(all="ignore"):
        ends = np.where(logged, estimate * np.exp(reach / estimate), estimate + reach)
        ends[:, shares] = moved_share(estimate[shares], reach[:, shares])
        # Fisher's z is the logit of (1 + r) / 2.
        halved = moved_share((1 + estimate[correlations]) / 2, reach[:, correlations] / 2)
        ends[:, correlations] = 2 * halved - 1
        ratio = estimate / se
    columns = {kind: estimate, "se": se, "lower": ends[0], "upper": ends[1]}
    tested = layout.coefficients[entries]  # A test of 0 means nothing for an extra.
    if kind == "MLE" and (tested.any() or not layout.groups):
        ratio[~tested] = np.nan
        if np.isfinite(df).any() and layout.groups:
            columns["df"] = np.where(tested, df, np.nan)
        columns["t" if np.isfinite(df).any() else "z"] = ratio
        columns["p"] = 2 * special.stdtr(df, -np.abs(ratio))
    return pd.DataFrame(columns, layout.labels_of(entries))


def interval_scales(layout: Layout) -> str:
    """Say which intervals are symmetric on another scale, as clauses to append."""
    entries = {
        scale: layout.shown[layout.having(*kinds)[layout.shown]] for scale, kinds in _SCALES.items()
    }
    return "".join(
        f"; for {_few(layout.labels_of(some))} on the {scale} scale"
        for scale, some in entries.items()
        if len(some)
    )


def _few(names: list[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")

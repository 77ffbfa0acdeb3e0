"""A point fit's table: estimates, standard errors, Wald intervals and tests."""

import numpy as np
import pandas as pd
from scipy import special

from bayeslin._utils.arrays import Array
from bayeslin.objective.layout import Layout
from bayeslin.postfit.predict.parameter_distribution import moved_share

_MOST_NAMED = 3


def wald_table(
    layout: Layout, kind: str, estimate: Array, se: Array, df: float, level: float
) -> pd.DataFrame:
    """Return the table of an "MLE" or a "MAP". An interval is symmetric on an unbounded scale."""
    reach = np.outer([-1, 1], special.stdtrit(df, (1 + level) / 2) * se)
    logged, shares = layout.having("positive", "non-negative"), layout.having("share")
    with np.errstate(all="ignore"):
        lower, upper = np.where(logged, estimate * np.exp(reach / estimate), estimate + reach)
        lower[shares], upper[shares] = moved_share(estimate[shares], reach[:, shares])
        ratio = estimate / se
    columns = {kind: estimate, "se": se, "lower": lower, "upper": upper}
    if kind == "MLE":
        ratio[layout.spans["coef"].stop :] = np.nan  # A test of 0 means nothing for an extra.
        columns["t" if np.isfinite(df) else "z"] = ratio
        columns["p"] = 2 * special.stdtr(df, -np.abs(ratio))
    return pd.DataFrame(columns, layout.labels)


def interval_scales(layout: Layout) -> str:
    """Say which intervals are symmetric on the log or the logit scale, as clauses to append."""
    masks = {"log": layout.having("positive", "non-negative"), "logit": layout.having("share")}
    return "".join(
        f"; for {_few(np.array(layout.labels)[mask].tolist())} on the {scale} scale"
        for scale, mask in masks.items()
        if mask.any()
    )


def _few(names: list[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")

"""Predictions averaged over models, with the intervals of the models' mixture.

Each model gives its own intervals at a few levels. Between them its distribution is taken as linear
on the normal scale, which is exact for a normal one, and the mixture's quantiles are solved for.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bayeslin._utils.arrays import Array
from bayeslin.postfit.predict.linear_info import LinearInfo
from bayeslin.results.fit import Fit

_REACHES = np.array([0.4, 1.1, 1.6, 2.3, 3.0])  # The levels of those intervals, in normal sds.
_TOO_CLOSE = 0.05  # Between reaches so near, Monte Carlo error would set the slope.
_HALVINGS = 20  # Bisection then finds a quantile to a millionth of the models' disagreement.


def predict(
    fits: Sequence[Fit], shares: Array, level: float | None, roles: Mapping[str, Any], new: Any
) -> pd.DataFrame:
    """Return the columns of `Fit.predict` for the mixture of the fits in these shares."""
    means = [fit.predict(new, None, **roles)["mean"] for fit in fits]
    table = pd.DataFrame({"mean": shares @ np.array(means)}, means[0].index)
    if level is None:
        return table
    own = special.ndtri((1 + level) / 2)
    reaches = np.sort(np.r_[own, _REACHES[np.abs(_REACHES - own) > _TOO_CLOSE]])
    tables = [
        [fit.predict(new, at, **roles) for at in special.erf(reaches / 2**0.5)] for fit in fits
    ]
    scores, model = np.r_[-reaches[::-1], reaches], fits[0]._info
    continuous = isinstance(model, LinearInfo) and not model.likelihood.discrete
    for name in ("mean", "pred"):
        lower, upper = f"{name}_lower", f"{name}_upper"
        quantiles = np.array(
            [[at[lower] for at in each[::-1]] + [at[upper] for at in each] for each in tables]
        )
        for column, score in ((lower, -own), (upper, own)):
            known = name == "mean" or continuous  # Steps cannot be interpolated.
            table[column] = _mixed(quantiles, scores, shares, score) if known else np.nan
    table.attrs = {"level": level, "interval": "equal-tailed, of the models' mixture"}
    return table


def _mixed(quantiles: Array, scores: Array, shares: Array, score: float) -> Array:
    """Return the mixture's quantile at one of the normal `scores`, from (models, scores, rows)."""
    each = quantiles[:, np.searchsorted(scores, score)]
    low, high = each.min(axis=0), each.max(axis=0)
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        span = (quantiles[:, 1:-1] < middle).sum(axis=1, keepdims=True)
        left, right = (np.take_along_axis(quantiles, span + end, 1) for end in (0, 1))
        with np.errstate(all="ignore"):
            reached = scores[span] + np.diff(scores)[span] * (middle - left) / (right - left)
        short = shares @ special.ndtr(reached[:, 0]) < special.ndtr(score)
        low, high = np.where(short, middle, low), np.where(short, high, middle)
    return (low + high) / 2

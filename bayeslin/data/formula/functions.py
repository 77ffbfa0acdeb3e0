"""The allowlist's elementwise functions. Each row's result depends on that row alone."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from bayeslin._utils.arrays import Array


def _round(x: Array, digits: Any = 0.0) -> Array:
    scale = 10.0 ** np.trunc(digits)
    return np.asarray(np.rint(x * scale) / scale)


def _log(x: Array, base: Array | None = None) -> Array:
    return np.asarray(np.log(x) if base is None else np.log(x) / np.log(base))


_UFUNCS = (
    "log2 log10 log1p exp exp2 expm1 sqrt cbrt square reciprocal abs absolute fabs sign floor "
    "ceil trunc rint sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh "
    "deg2rad rad2deg radians degrees negative positive add subtract multiply divide floor_divide "
    "mod power hypot arctan2 logaddexp minimum maximum heaviside less less_equal greater "
    "greater_equal equal not_equal logical_and logical_or logical_xor logical_not"
)
_R_NAMES = {
    "pmin": "minimum",
    "pmax": "maximum",
    "pow": "power",
    "ceiling": "ceil",
    **{f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
}

# Each function, with the numbers of arguments that it takes. A prefix of `np.` is allowed.
ELEMENTWISE: dict[str, tuple[Callable[..., Any], tuple[int, ...]]] = {
    **{
        name: (getattr(np, ufunc), (getattr(np, ufunc).nin,))
        for name, ufunc in ({name: name for name in _UFUNCS.split()} | _R_NAMES).items()
    },
    "log": (_log, (1, 2)),
    "exp10": (special.exp10, (1,)),
    "logit": (special.logit, (1,)),
    "expit": (special.expit, (1,)),
    "round": (_round, (1, 2)),
    "clip": (np.clip, (3,)),
    "where": (np.where, (3,)),
    "ifelse": (np.where, (3,)),
}

_ROW_DEPENDENT = (
    "It depends on the other rows, so it would change with the rows that you predict. Use "
    "center(x) or scale(x), which remember the training data, or add a column to the data."
)
_AGGREGATES = (
    "mean average median std sd var sum min max quantile percentile rank cumsum cumprod diff lag "
    "shift len nanmean nanstd nanmedian nanmin nanmax qcut rolling sort zscore"
)

# What to write in place of a function that is not allowed.
ADVICE = {
    **dict.fromkeys(_AGGREGATES.split(), _ROW_DEPENDENT),
    "offset": 'Pass offset="..." to the model.',
    "strata": 'Pass strata="..." or strata=["...", "..."] to the cox likelihood.',
    "Surv": 'Put the time on the left, and pass event="..." to the likelihood. For '
    'Surv(start, stop, event), put stop on the left and pass entry="start" too.',
    "cbind": 'Put the successes on the left, and pass trials="..." to the binomial likelihood.',
    "isin": "Write I(x in [...]).",
    "cut": "Add a column made by pd.cut to the data.",
    "interaction": "Write a:b.",
    "ordered": "Write C(x, contr.poly), or C(x, levels=[...]) for an ordinal response.",
    **dict.fromkeys(("numeric", "integer", "astype"), "Convert the column in the data."),
    "ns": "Write cr(x, df=...) for a natural cubic spline.",
    **dict.fromkeys(("te", "ti", "t2"), "Write s(scale(x), scale(z)) for a smooth surface."),
}

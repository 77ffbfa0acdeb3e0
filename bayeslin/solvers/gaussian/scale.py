"""The best residual scale once the coefficients are profiled out: a search in one dimension."""

from collections.abc import Callable

import numpy as np
import scipy  # It loads its slow `optimize` on first use.

from bayeslin._utils.arrays import Array
from bayeslin.priors.base import Density

_LOG_RANGE = (-40, 20)  # About the typical scale: from below rounding to far above any residual.
_LOG_STEP = 0.125  # Local minima in the log of the scale lie much further apart than this.


def best_scale(
    count: float,
    misfit: Callable[[Array], Array],
    misfit_derivative: Callable[[Array], Array],
    prior: Density,
    typical: float,
) -> float:
    """Return the s that minimises count · log s + misfit(s) + the prior's penalty, or 0.

    Both functions take a column of scales; the derivative is in log s. There can be
    several local minima, when the prior and the data disagree, so a grid picks the lowest.
    """
    with np.errstate(divide="ignore"):
        ends = np.log(np.ravel(prior.ends(positive=True)))
    grid = np.unique(np.clip(np.log(typical) + np.arange(*_LOG_RANGE, _LOG_STEP), *ends))
    scales = np.clip(np.exp(grid), *prior.ends(positive=True))[:, None]
    best = int(np.argmin(count * grid + misfit(scales) + prior.penalty(scales)[:, 0]))
    if best == 0 and np.isinf(ends[0]):
        return 0.0

    def derivative(log_scale: float) -> float:
        scale = np.exp([[log_scale]])
        return count + float(misfit_derivative(scale)[0] + (scale * prior.gradient(scale))[0, 0])

    below, above = max(best - 1, 0), min(best + 1, len(grid) - 1)
    if derivative(grid[below]) * derivative(grid[above]) > 0:  # The minimum lies on a bound.
        return float(scales[best, 0])
    return float(np.exp(scipy.optimize.brentq(derivative, grid[below], grid[above], xtol=1e-15)))

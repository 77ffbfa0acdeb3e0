"""The best residual scale once the coefficients are profiled out: a search in one dimension."""

from collections.abc import Callable

import numpy as np
import scipy  # It loads its slow `optimize` on first use.

from bayeslin._utils.arrays import Array
from bayeslin.priors.base import Density


def best_scale(
    count: float,
    misfit: Callable[[Array], Array],
    misfit_slope: Callable[[Array], Array],
    prior: Density,
    typical: float,
) -> float:
    """Return the s that minimises count · log s + misfit(s) + the prior's penalty, or 0.

    Both functions take a column of scales; `misfit_slope` is the derivative in log s. There can be
    several local minima, when the prior and the data disagree, so a grid picks the lowest.
    """
    grid = np.log(typical) + np.arange(-40, 20, 0.125)
    scales = np.exp(grid)[:, None]
    best = int(np.argmin(count * grid + misfit(scales) + prior.penalty(scales)[:, 0]))
    if best == 0:
        return 0.0

    def slope(log_scale: float) -> float:
        scale = np.exp([[log_scale]])
        return count + float(misfit_slope(scale)[0] + (scale * prior.gradient(scale))[0, 0])

    return float(
        np.exp(scipy.optimize.brentq(slope, grid[best] - 0.125, grid[best] + 0.125, xtol=1e-15))
    )

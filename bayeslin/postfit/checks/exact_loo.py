"""Leave-one-out densities of a Gaussian likelihood under Gaussian priors, with no draws.

Take sigma as known, and a row with residual r and leverage h. With the share f of it left out, its
prediction is normal, with residual r / (1 - f h) and variance sigma² (1 + h / (1 - f h)). Sigma's
own posterior changes too: it is divided by what that share of the row contributed. That leaves an
integral in one dimension, on which the trapezium rule converges geometrically.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin.data.design.rows import Rows
from bayeslin.objective.problem import Problem
from bayeslin.postfit.predict import training_rows
from bayeslin.solvers.gaussian.ridge import Ridge

_NEGLIGIBLE = 45.0  # The fall in log density at which a grid ends.
_COVERED = 23.0  # A row whose integrand falls by less at the ends gets a grid of its own.
_MANY_ROWS = 300  # From here on, log sigma is so near to normal that few nodes will do.
_ALONE = 1e-11  # A leverage this near to 1 is 1, and a singular value this near to 0 is 0.
_FEW_NODES, _MANY_NODES = 24, 400  # For log sigma's posterior with many rows, and with few.
_MOST_NODES = 100_000  # In the grid of one outlying row.
_LOG_REACH = 60.0  # How far the search for sigma's mass goes in its log, either way.
_LOG_DEPTH_WITHOUT_ROW = 14.0  # Any lower, the left-out row's share is lost in rounding.


def densities(problem: Problem) -> Array:
    """Return each row's log predictive density without it and with it, as (2, rows).

    The first is NaN where no posterior is left without the row.
    """
    algebra = Ridge(problem)
    grid = _Grid(algebra, _nodes(algebra, algebra.log_joint))
    depth = max(len(grid.sigma), problem.parameters.coefs.stop)
    return training_rows.by_row(problem.rows, partial(_on_rows, grid), 2 * depth)


@dataclass(frozen=True, eq=False)
class _Grid:
    """The posterior at a column of sigmas, evenly spaced in their logs."""

    algebra: Ridge
    sigma: Array

    @cached_property
    def log_weights(self) -> Array:
        """The log posterior of log sigma up to a constant, as a column."""
        return self.algebra.log_joint(self.sigma)[:, None]

    def integrands(self, rows: Rows) -> tuple[Array, Array, Array]:
        """Return, by node and row, sigma's log posterior without the row, and the row's two."""
        precision, share = rows.y.precision, training_rows.one_copy(rows)
        residual, rest = _residuals(self.algebra, self.sigma, rows, share * precision)
        leverage, variance = (1 - rest) / share, self.sigma**2 / precision
        half_square, level = residual**2 / (2 * variance), np.log(2 * np.pi * variance) / 2
        weights = self.log_weights + share * (level + half_square / rest) - np.log(rest) / 2
        wider, within = 1 + leverage / rest, 1 + leverage
        return (
            weights,
            -level - np.log(wider) / 2 - half_square / (rest**2 * wider),
            -level - np.log(within) / 2 - half_square / within,
        )


def _residuals(algebra: Ridge, sigma: Array, rows: Rows, weight: Array) -> tuple[Array, Array]:
    """Return r and 1 - f h, by node and row.

    Each is its value under least squares plus what the prior adds. Where least squares interpolates
    a row, the first is exactly 0, and so both keep their digits however small sigma is.
    """
    X = algebra.recentred(rows.design.dense())
    singular, kept = algebra.singular, algebra.kept(sigma)
    flat = X[:, algebra.flat] @ algebra.flat_inverse
    shrunk = X[:, algebra.shrunk] * algebra.scale - flat @ algebra.flat_overlap
    # Collinear columns leave directions that are rounding beside both the data and the prior.
    prior = np.sqrt(algebra.t(algebra.problem.parameters.unit[-1]))
    inverse = np.where(
        singular > _ALONE * min(singular.max(initial=0), 1e5 * prior), 1 / singular, 0
    )
    left = inverse[:, None] * (algebra.right @ shrunk.T)
    flat_rest = 1 - weight * np.sum(flat**2, axis=1)
    rest = flat_rest - weight * np.sum(left**2, axis=0)
    residual = rows.residuals(algebra.coef(inverse * algebra.projection @ algebra.right))
    saturated = len(algebra.problem.rows) <= len(algebra.flat) + np.count_nonzero(inverse)
    interpolated = saturated | (rest < _ALONE)
    residual[interpolated] = rest[interpolated] = 0
    rest[flat_rest < _ALONE] = np.nan
    return residual + kept * algebra.projection @ left, rest + weight * (kept @ left**2)


def _on_rows(grid: _Grid, rows: Rows) -> Array:
    weights, held_out, fitted = grid.integrands(rows)
    left_out = _log_mean(held_out, weights)
    if len(grid.sigma) > 1:  # Without an outlier, sigma may lie far from where it does with it.
        for row in np.flatnonzero(weights[[0, -1]].max(axis=0) > weights.max(axis=0) - _COVERED):
            left_out[row] = _on_own_grid(grid, rows.take(slice(row, row + 1)))
    return np.stack([left_out, _log_mean(fitted, grid.log_weights)])


def _on_own_grid(shared: _Grid, row: Rows) -> float:
    algebra = shared.algebra

    def without(sigma: Array) -> Array:
        return _Grid(algebra, sigma).integrands(row)[0][:, 0]

    sigma = _nodes(algebra, without, depth=_LOG_DEPTH_WITHOUT_ROW)
    weights = without(sigma)
    if weights[-1] > weights.max() - _COVERED:
        return np.nan
    # The numerator lies where sigma does with the row, so one grid must cover both.
    logs = np.log([sigma[:, 0], shared.sigma[:, 0]])
    count = int(min(np.ptp(logs) / np.diff(logs).min(), _MOST_NODES)) + 2
    both = np.exp(np.linspace(logs.min(), logs.max(), count))[:, None]
    weights, held_out, _ = _Grid(algebra, both).integrands(row)
    return float(_log_mean(held_out, weights)[0])


def _log_mean(log_values: Array, log_weights: Array) -> Array:
    return _log_sum(log_values + log_weights) - _log_sum(log_weights)


def _log_sum(logs: Array) -> Array:
    top = logs.max(axis=0)
    return top + np.log(np.exp(logs - top).sum(axis=0))


def _nodes(algebra: Ridge, log_density: Callable[[Array], Any], depth: float = _LOG_REACH) -> Array:
    """Return a column of sigmas that covers a density of log sigma, or the one that is fixed."""
    problem = algebra.problem
    if problem.parameters.scale_position is None:
        return np.array([[*problem.likelihood.fixed.values()]])
    typical = np.log(algebra.minimum(problem.parameters.unit[-1]) / problem.rows.count or 1) / 2
    low, high = typical - depth, typical + _LOG_REACH
    for _ in range(3):
        grid, step = np.linspace(low, high, 256, retstep=True)
        heights = np.nan_to_num(log_density(np.exp(grid)[:, None]), nan=-np.inf)
        live = grid[heights >= heights.max() - _NEGLIGIBLE]
        low, high = live[0] - step, live[-1] + step
    spare = problem.rows.count - problem.parameters.coefs.stop
    count = _FEW_NODES if spare > _MANY_ROWS else _MANY_NODES
    return np.exp(np.linspace(low, high, count))[:, None]

"""Pareto smoothing of importance weights, for many sets of weights at once.

The largest weights are replaced by the quantiles of a generalised Pareto distribution fitted to
them. Its shape k says whether the weighted averages can be trusted (Vehtari and others, 2024).
"""

import numpy as np
from scipy import special

from bayeslin._utils.arrays import Array
from bayeslin.errors import SpecError

_FEWEST_DRAWS = 100
_PRIOR_WEIGHTS = 10  # The fitted k is pulled towards 1/2, as if by this many more weights.


def tail_length(draws: int) -> int:
    """Return how many of the largest weights are smoothed."""
    if draws < _FEWEST_DRAWS:
        raise SpecError(f"Reweighting needs {_FEWEST_DRAWS} draws or more, not {draws}. Draw more.")
    return int(np.ceil(min(draws / 5, 3 * np.sqrt(draws))))


def largest_good_k(draws: int) -> float:
    """Return the k beyond which this many draws are too few."""
    return min(1 - 1 / float(np.log10(draws)), 0.7)


def smooth(largest: Array) -> Array:
    """Smooth rows of rising weights in place, all but the first of each, and return each k."""
    threshold, top = largest[:, :1], largest[:, -1:].copy()
    excess = largest[:, 1:] - threshold
    k, scale = _fit(excess)
    log_survival = np.log1p(-(np.arange(excess.shape[1]) + 0.5) / excess.shape[1])
    quantiles = threshold + scale * np.expm1(-k * log_survival) / k
    np.copyto(largest[:, 1:], np.minimum(quantiles, top), where=np.isfinite(quantiles))
    # No fit means ties: among weights that are all alike, or among those that one has swamped.
    return np.where(np.isfinite(k), k, np.where(threshold > top / 100, 0, np.inf))[:, 0]


def _fit(excess: Array) -> tuple[Array, Array]:
    """Return k and the scale as columns, by Zhang and Stephens's (2009) posterior mean.

    Given b = k / scale, the likeliest k is the mean of log(1 + b x). So b alone is averaged, over a
    grid of its prior's quantiles, with that profile likelihood as the weight.
    """
    count = excess.shape[1]
    nodes = 30 + int(np.sqrt(count))
    quartile, top = excess[:, [int(count / 4 + 0.5) - 1]], excess[:, -1:]
    grid = (np.sqrt(nodes / (np.arange(nodes) + 0.5)) - 1) / (3 * quartile) - 1 / top
    ks = np.stack([_mean_log1p(b[:, None] * excess) for b in grid.T], axis=1)
    weights = special.softmax(count * (np.log(grid / ks) - ks), axis=1)
    b = np.sum(weights * grid, axis=1, keepdims=True)
    k = _mean_log1p(b * excess)[:, None]
    return (count * k + _PRIOR_WEIGHTS / 2) / (count + _PRIOR_WEIGHTS), k / b


def _mean_log1p(values: Array) -> Array:
    return np.log1p(values, out=values).sum(axis=1) / values.shape[1]


def smoothed_weights(log_weights: Array) -> tuple[Array, float]:
    """Return one set of smoothed weights that sum to 1, and its k."""
    weights = np.exp(log_weights - log_weights.max())
    tail = np.argsort(weights)[-tail_length(len(weights)) - 1 :]
    largest = weights[None, tail]
    (k,) = smooth(largest)
    weights[tail] = largest[0]
    return weights / weights.sum(), float(k)

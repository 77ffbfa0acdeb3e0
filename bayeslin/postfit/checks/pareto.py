"""Pareto smoothing of importance weights, for many sets of weights at once.

The largest weights are replaced by the quantiles of a generalised Pareto distribution fitted to
them. Its shape k says whether the weighted averages can be trusted (Vehtari and others, 2024).
"""

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin.errors import SpecError
from bayeslin.samplers import pareto

_FEWEST_DRAWS = 100  # Fewer would leave under 20 weights to fit the tail to.


def tail_length(draws: int) -> int:
    """Return how many of the largest weights are smoothed."""
    if draws < _FEWEST_DRAWS:
        raise SpecError(f"Reweighting needs {_FEWEST_DRAWS} draws or more, not {draws}. Draw more.")
    return pareto.tail_count(draws)


def largest_good_k(draws: int) -> float:
    """Return the k beyond which this many draws are too few."""
    return min(1 - 1 / float(np.log10(draws)), pareto.HEAVIEST_TAIL)


def smooth(largest: Array) -> Array:
    """Smooth rows of rising weights in place, all but the first of each, and return each k."""
    threshold, top = largest[:, :1], largest[:, -1:].copy()
    excess = largest[:, 1:] - threshold
    k, scale = pareto.fit(excess)
    log_survival = np.log1p(-(np.arange(excess.shape[1]) + 0.5) / excess.shape[1])
    quantiles = threshold + scale * np.expm1(-k * log_survival) / k
    np.copyto(largest[:, 1:], np.minimum(quantiles, top), where=np.isfinite(quantiles))
    # No fit means ties: among weights that are all alike, or among those that one has swamped.
    return np.where(np.isfinite(k), k, np.where(threshold > top / 100, 0, np.inf))[:, 0]


def smoothed_weights(log_weights: Array) -> tuple[Array, float]:
    """Return one set of smoothed weights that sum to 1, and its k."""
    weights = np.exp(log_weights - log_weights.max())
    tail = np.argsort(weights)[-tail_length(len(weights)) - 1 :]
    largest = weights[None, tail]
    (k,) = smooth(largest)
    weights[tail] = largest[0]
    return weights / weights.sum(), float(k)

"""The Pareto k of importance weights: the shape of a generalised Pareto fit to the largest.

The weights' variance is finite if k is below 1/2, and averages under them converge too slowly to be
of use if it is above 0.7 (Vehtari and others, 2024).
"""

import numpy as np
from scipy import special

from bayeslin._utils.arrays import Array

HEAVIEST_TAIL = 0.7
_PRIOR_WEIGHTS = 10  # The fitted k is pulled towards 1/2, as if by this many more weights.


def tail_count(draws: int) -> int:
    """Return how many of the largest weights make the tail."""
    return int(np.ceil(min(draws / 5, 3 * np.sqrt(draws))))


def fit(excess: Array) -> tuple[Array, Array]:
    """Return k and the scale as columns, for rows of rising excesses over a threshold.

    This is Zhang and Stephens's (2009) posterior mean. Given b = k / scale, the likeliest k is the
    mean of log(1 + b x). So b alone is averaged, over a grid of its prior's quantiles, with that
    profile likelihood as the weight.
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


def proposal_k(log_weights: Array) -> float:
    """Return the k of a proposal's weights, or 0 if even the largest are too alike to do harm.

    The fit sees only the excesses' shape, so it takes slight bumps on level weights for a tail.
    But the m largest of a tail with shape k span a factor of about m^k, so a span below √m is safe.
    """
    count = tail_count(len(log_weights))
    largest = np.sort(log_weights)[-count - 1 :]
    if largest[-1] - largest[0] < np.log(count) / 2:
        return 0.0
    weights = np.exp(largest - largest[-1])
    k = fit(weights[None, 1:] - weights[0])[0].item()
    return k if np.isfinite(k) else np.inf  # There is no fit if one weight swamps the others.

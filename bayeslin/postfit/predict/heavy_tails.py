"""Tells from a posterior's draws whether a quantity has a mean.

Under flat or heavy-tailed priors, the posterior mean of exp(eta), or even of eta, can be infinite
or undefined. The average of the draws is then an arbitrary number, set by the largest of them.
"""

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin.postfit.checks import pareto

NO_MEAN = (
    "A mean is left out where the posterior's tail is too heavy to have one. Its interval stands. "
    "A tighter Gaussian prior gives lighter tails."
)

DOMINANT = 40  # A draw this many times the average size holds a hundredth of the sum of 4,000.
# A tail of Pareto shape 1 or more has no mean. Beyond 0.7, no practical number of draws can find
# one (Vehtari and others, 2024), and 0.3 is two standard errors of the shape's estimate.
_LARGEST_SHAPE = 0.7
_FEWEST_DRAWS = 100  # Fewer have no tail to fit.


def lacks_mean(values: Array, *, positive: bool = False) -> Array:
    """Mark the columns of (draws, quantities) whose average is set by a tail with no mean."""
    sizes = values if positive else np.abs(values - values.mean(axis=0))
    largest = sizes.max(axis=0)
    lacking = np.isinf(largest)
    suspects = np.flatnonzero(largest > DOMINANT * sizes.mean(axis=0))
    if len(suspects) and len(values) >= _FEWEST_DRAWS:
        own = values[:, suspects].T
        ordered = np.sort(np.abs(own - np.median(own, axis=1, keepdims=True)))
        tail = ordered[:, -pareto.tail_length(len(values)) - 1 :]
        with np.errstate(all="ignore"):
            heavy = pareto.smooth(tail / tail[:, -1:]) > _LARGEST_SHAPE
        lacking[suspects] = heavy & (tail[:, 0] > 0)  # A rare slab beside a spike is no tail.
    return lacking

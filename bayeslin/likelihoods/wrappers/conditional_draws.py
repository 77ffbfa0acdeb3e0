"""Draws of a response that is known to lie in an interval, however unlikely that interval is."""

from typing import Any

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin.data.design.rows import Observed
from bayeslin.likelihoods.base import Extras
from bayeslin.likelihoods.distribution import Distribution

_WORTHWHILE_ACCEPTANCE = 0.02  # Below this rate, inverting the distribution function is quicker.
_IGNORED_BITS = 16  # Of a float's 52: the search for a quantile stops at 11 digits.
_LARGEST_COUNT = 2.0**53


def draw_between(
    family: Distribution,
    rng: np.random.Generator,
    limits: tuple[Any, Any],
    eta: Array,
    y: Observed,
    extras: Extras,
) -> Array:
    """Draw from the family given low < Y <= high: by rejection, or by inversion if that is slow."""
    given = Observed({role: y[role] for role in family.prediction_roles if role in y.columns})
    drawn = np.array(family.simulate(rng, eta, given, extras))

    def flat(values: Any) -> Array:
        return np.broadcast_to(values, drawn.shape)[outside]

    outside = (drawn <= limits[0]) | (drawn > limits[1])
    low, high, eta = flat(limits[0]), flat(limits[1]), flat(eta)
    given = Observed({name: flat(column) for name, column in given.columns.items()})
    extras = {name: flat(values) for name, values in extras.items()}

    def arguments(at: Array) -> tuple[Array, Observed, Extras]:
        return eta[at], given.take(at), {name: values[at] for name, values in extras.items()}

    redrawn, left, rate = drawn[outside], np.arange(len(eta)), 1.0
    while len(left) and rate > _WORTHWHILE_ACCEPTANCE:
        redrawn[left] = trial = family.simulate(rng, *arguments(left))
        accepted = (trial > low[left]) & (trial <= high[left])
        left, rate = left[~accepted], accepted.mean()

    # The rest are the first x at which P(low < Y <= x) reaches a uniform share of the whole.
    bottom, top = family.ends(given)
    below, above = _key(family, np.maximum(low, bottom)), _key(family, np.minimum(high, top))
    wanted, searching = -rng.standard_exponential(len(eta)), left
    if len(left):
        wanted[left] += family.log_between(low[left], high[left], *arguments(left)).value
    stride = 1 if family.discrete else 2**60  # A count is most often just above its limit.
    while len(searching := searching[above[searching] - below[searching] > 1]):
        at = searching
        middle = below[at] + np.minimum((above[at] - below[at]) // 2, stride)
        with np.errstate(all="ignore"):
            reached = family.log_between(low[at], _value(family, middle), *arguments(at)).value
        short = reached < wanted[at]
        below[at[short]], above[at[~short]] = middle[short], middle[~short]
        stride = min(2 * stride, 2**60)
    redrawn[left] = np.minimum(_value(family, above[left]), high[left])
    drawn[outside] = redrawn
    return drawn


def _key(family: Distribution, value: Array) -> Array:
    """Return integers in the order of the values: counts as they are, and floats by their bits."""
    if family.discrete:
        return np.minimum(value, _LARGEST_COUNT).astype(np.int64)
    magnitude = np.abs(value).view(np.int64) >> _IGNORED_BITS
    return np.where(value < 0, -magnitude - 1, magnitude)


def _value(family: Distribution, key: Array) -> Array:
    """Invert `_key`."""
    if family.discrete:
        return key.astype(float)
    return np.sign(key) * (np.abs(key) << _IGNORED_BITS).view(float)

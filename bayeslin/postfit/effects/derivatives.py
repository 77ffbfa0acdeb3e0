"""The derivative of a formula's features in one variable, row by row.

No one step suits every row: log1p(income) bends within a unit of zero, and the column's sd may be a
million. So each row's step shrinks until two difference quotients in a row agree.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from bayeslin._utils.arrays import Array

_FIRST_STEP = 1e-5  # In sds of the variable.
_SHRINK, _MOST_STEPS = 16, 40  # The last step is 1e-52 sds.
_AGREEMENT = 1e-6  # Between two quotients, relative to their size.
_ROUND_OFF = 8 * np.finfo(float).eps  # Of a difference of features, relative to their size.
_SAME_RISE = 1e-3  # A rise that changes by less than this share as the step shrinks is a jump.


class Derivatives(NamedTuple):
    """Slopes of the features, as (rows, features), and masks of the rows that have none.

    Attributes
    ----------
    slopes
        Sparse, with zeros in the rows that have no slope.
    jumps, steep
        The rows that sit on a jump, and those whose slope is infinite, as sqrt's is at zero.
    """

    slopes: sparse.csr_array
    jumps: Array
    steep: Array


def differentiate(features: Callable[[Array, Array], Any], x: Array, ends: Any) -> Derivatives:
    """Differentiate ``features(rows, values)``, which is those rows' sparse features at the values.

    Differences are central, but stay between the two `ends`: a spline may not reach beyond them.
    """
    rows, step = np.arange(len(x)), _FIRST_STEP * (x.std() or abs(x[0]) or 1)
    previous, _, width = _quotients(features, rows, x, step, ends)
    typical = abs(previous).mean(axis=0)
    units = np.divide(1, typical, out=np.zeros_like(typical), where=typical > 0)
    slopes, jumps = sparse.csr_array(previous.shape), np.zeros(len(x), bool)
    steep = np.ones(len(x), bool)
    for _ in range(_MOST_STEPS):
        rise, step = abs(previous) @ units * width, step / _SHRINK
        current, round_off, width = _quotients(features, rows, x[rows], step, ends)
        size = abs(current) @ units
        gap = abs(current - previous) @ units
        agreed = (gap <= _AGREEMENT * (1 + size) + round_off @ units) & (width > 0)
        jumped = ~agreed & (abs(size * width - rise) < _SAME_RISE * rise)
        found = np.flatnonzero(agreed)
        placed = sparse.csr_array((np.ones(len(found)), (rows[found], found)), (len(x), len(rows)))
        slopes += placed @ previous  # The longer step has the smaller round-off.
        jumps[rows[jumped]], steep[rows[agreed | jumped]] = True, False
        going = np.flatnonzero(~agreed & ~jumped & (width > 0))
        if not len(going):
            break
        rows, previous, width = rows[going], current[going], width[going]
    return Derivatives(slopes, jumps, steep)


def _quotients(
    features: Callable[[Array, Array], Any], rows: Array, x: Array, step: float, ends: Any
) -> tuple[Any, Any, Array]:
    """Return the difference quotients, a bound on their round-off, and the differences' widths."""
    low, high = np.clip([x - step, x + step], *ends)
    below, above = features(rows, low), features(rows, high)
    per_width = sparse.diags_array(np.where(high > low, 1 / (high - low), 0), format="csr")
    return per_width @ (above - below), _ROUND_OFF * per_width @ abs(above), high - low

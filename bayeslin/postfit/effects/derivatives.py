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
_ROUGH_AGREEMENT = 1e-3  # It serves where round-off allows no better.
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
    steep, last_gap = np.ones(len(x), bool), np.full(len(x), np.inf)
    earlier = previous
    for _ in range(_MOST_STEPS):
        rise, step = abs(previous) @ units * width, step / _SHRINK
        current, round_off, width = _quotients(features, rows, x[rows], step, ends)
        size = abs(current) @ units
        gap = abs(current - previous) @ units
        agreed = (gap <= _AGREEMENT * (1 + size) + round_off @ units) & (width > 0)
        # A feature whose own terms cancel, as a spline's do, shows its round-off as a growing gap.
        noisy = ~agreed & (last_gap < np.minimum(gap, _ROUGH_AGREEMENT * size))
        best = _scaled(previous, agreed) + _scaled(earlier, noisy)
        agreed |= noisy
        jumped = ~agreed & (abs(size * width - rise) < _SAME_RISE * rise)
        found = np.flatnonzero(agreed)
        placed = sparse.csr_array((np.ones(len(found)), (rows[found], found)), (len(x), len(rows)))
        slopes += placed @ best  # The longer step has the smaller round-off.
        jumps[rows[jumped]], steep[rows[agreed | jumped]] = True, False
        going = np.flatnonzero(~agreed & ~jumped & (width > 0))
        if not len(going):
            break
        rows, earlier, previous = rows[going], previous[going], current[going]
        width, last_gap = width[going], gap[going]
    return Derivatives(slopes, jumps, steep)


def _scaled(matrix: Any, by_row: Array) -> Any:
    return sparse.diags_array(by_row * 1.0, format="csr") @ matrix


def _quotients(
    features: Callable[[Array, Array], Any], rows: Array, x: Array, step: float, ends: Any
) -> tuple[Any, Any, Array]:
    """Return the difference quotients, a bound on their round-off, and the differences' widths."""
    low, high = np.clip([x - step, x + step], *ends)
    below, above = features(rows, low), features(rows, high)
    per_width = np.where(high > low, 1 / (high - low), 0)
    round_off = _scaled(abs(above), _ROUND_OFF * per_width)
    return _scaled(above - below, per_width), round_off, high - low

"""Finds the columns that move in steps, whose standard deviation says only how rare a step is.

Such a column takes two values, or rests at one value on nearly every row. If it rests at a, and a
share p of the rows lie elsewhere, its step is the root mean square of x - a on those rows. It has
two values exactly when E[x - a]² = p · E[(x - a)²], the case of equality in Cauchy and Schwarz.
"""

from functools import partial

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin.data.design.building import glimpse
from bayeslin.data.design.matrix import Columns, Design
from bayeslin.data.design.rows import Dataset, Rows

_RARE = 0.1  # The share of rows off its resting value, below which a column moves in steps.
_ROUNDING = 1e-9  # The relative error that is allowed in an identity between moments.
_SAMPLE_ROWS = 256  # Of a partitioned dataset's sample, to be glimpsed.


def is_indicator(columns: Columns) -> Array:
    """Mark the columns that have the moments of zeros and ones: E[x²] = E[x] > 0."""
    square = columns.mean**2 + columns.sd**2
    return (columns.mean > 0) & (np.abs(square - columns.mean) <= _ROUNDING * square)


def steps(rows: Dataset, columns: Columns, among: Array) -> Array:
    """Return the step of each marked column that moves in steps, and 0 for every other."""
    few = glimpse((rows if isinstance(rows, Rows) else rows.sample(_SAMPLE_ROWS)).design)
    rest, possible = _resting_values(few, columns)
    possible &= among & (columns.sd > 0)
    step = 1.0 * (possible & is_indicator(columns))
    if len(index := np.flatnonzero(possible & (step == 0))):
        # The rows give the moments, since a ranking's `columns` count each pair both ways round.
        share, offset, square = rows.fold(partial(_departures, index, rest[index])) / rows.count
        two_valued = offset**2 >= (1 - _ROUNDING) * share * square
        stepwise = (share > 0) & ((share < _RARE) | two_valued)
        step[index[stepwise]] = np.sqrt(square[stepwise] / share[stepwise])
    return step


def _resting_values(few: Design, columns: Columns) -> tuple[Array, Array]:
    """Return where each column rests in a few rows, and whether it may move in steps."""
    rest, possible = np.zeros(few.shape[1]), np.ones(few.shape[1], bool)
    # A sparse column that was not centred rests at zero.
    full = np.flatnonzero(columns.shift) if few.is_sparse else np.arange(few.shape[1])
    ordered = np.sort(few.select(full).dense(), axis=0)
    rest[full] = ordered[len(ordered) // 2]
    two_valued = ((ordered == ordered[0]) | (ordered == ordered[-1])).all(axis=0)
    possible[full] = two_valued | ((ordered == rest[full]).mean(axis=0) > 0.5)
    return rest, possible


def _departures(index: Array, rest: Array, block: Rows) -> Array:
    """Return each column's weighted sums of [x ≠ a], x - a and (x - a)², where it rests at a."""
    X = block.design.select(index).shifted(-rest).matrix
    return np.stack([block.y.frequencies @ power for power in ((X != 0).astype(float), X, X * X)])

"""Finds whether the columns can fit any response exactly. Copies of a row count as one row."""

from functools import partial

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin.data.design.matrix import Columns
from bayeslin.data.design.r_factor import r_factor
from bayeslin.data.design.rows import Dataset, Rows

_EXACT_FIT = 1e-6  # Residuals below this share of the response's size may be only rounding.
_SAME_ROW = 1e-12  # Projections of standardised rows that are this close come from copies.


def saturated(rows: Dataset, columns: Columns, response_size: float) -> bool:
    """Whether a location family has no more distinct rows than its columns have rank."""
    reduced = r_factor(rows, columns)
    coef, rank = reduced.least_squares()
    if min(rows.count, len(rows)) <= rank:
        return True
    if reduced.rss(coef) > rows.count * (_EXACT_FIT * response_size) ** 2:
        return False
    # Rows that differ have different projections on a random direction.
    direction = np.random.default_rng(0).normal(size=len(coef)) / columns.size
    project = partial(_projections, direction, response_size, rank + 1)
    return len(rows.fold(project, partial(_distinct, rank + 1))) <= rank


def _projections(direction: Array, response_size: float, most: int, block: Rows) -> Array:
    return _distinct(most, block.design.matvec(direction) + block.target / response_size)


def _distinct(most: int, *parts: Array) -> Array:
    """Return up to `most` of the values that differ by more than rounding."""
    values = np.sort(np.concatenate(parts))
    return values[np.diff(values, prepend=-np.inf) > _SAME_ROW][:most]

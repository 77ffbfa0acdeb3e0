"""Compiled loops over a posterior's draws, one row at a time. Importing this loads Numba.

A row's values at all the draws stay in the cache, in single precision, and every loop over
them compiles to vector instructions. Nothing is sorted: a quantile is found by counting.
"""

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin._utils.compiling import compiled

_vectorised = compiled(fastmath=True, error_model="numpy")

_TILE = 24  # Rows that share one matrix product.
_GRAIN = 2**16  # Values are counted as integers, with this many to an sd.
_FAR = 2**30  # Beyond any of them.
_NEWTON_STEPS = 10  # About five find a nearly normal quantile. Any more bisect.


@_vectorised
def summarise(
    dense: tuple[Array, Array],
    scattered: tuple[Array, ...],
    noise: tuple[Array, Array],
    share: float,
    score: float,
) -> Array:
    """Describe each row of the sum of two products with centred (columns, draws) loadings.

    Parameters
    ----------
    dense, scattered
        A matrix, or the three arrays of a CSR matrix, and then its loadings.
    noise
        A multiplier for each row, and centred draws.
    share, score
        The share in each tail, or 0 for no intervals, and the normal quantile there.

    Returns
    -------
    ndarray
        For each row: the sd, the interval without and with the noise, and the standardised moments
        of orders 3 to 8, which include the noise.
    """
    (matrix, loadings), (starts, columns, entries, others) = dense, scattered
    found, grains = np.zeros((len(matrix), 11)), np.empty(loadings.shape[1], np.int32)
    tile = np.zeros((_TILE, len(grains)), np.float32)
    for row, own in enumerate(found):
        if row % _TILE == 0:
            some = matrix[row : row + _TILE]
            np.dot(some, loadings, tile[: len(some)])
        values = tile[row % _TILE]
        for at in range(starts[row], starts[row + 1]):
            _add(values, entries[at], others[columns[at]])
        own[0] = _describe(values, grains, share, score, own[1:3], own[5:])
        if noise[0][row]:
            _add(values, noise[0][row], noise[1])
            _describe(values, grains, share, score, own[3:5], own[5:])
    return found


@_vectorised
def _add(values: Array, multiplier: float, loading: Array) -> None:
    for draw in range(len(values)):
        values[draw] += multiplier * loading[draw]


@_vectorised
def _describe(
    values: Array, grains: Array, share: float, score: float, ends: Array, moments: Array
) -> float:
    """Return the sd of centred values, and fill in their `ends` and `moments`."""
    squares = m3 = m4 = m5 = m6 = m7 = m8 = np.float32(0)
    for draw in range(len(values)):
        squares += values[draw] * values[draw]
    sd = np.sqrt(squares / len(values))
    unit = np.float32(1 / sd if sd else 0)
    for draw in range(len(values)):
        t = values[draw] * unit
        t2 = t * t
        t3, t4 = t2 * t, t2 * t2
        m3, m4, m5 = m3 + t3, m4 + t4, m5 + t2 * t3
        m6, m7, m8 = m6 + t3 * t3, m7 + t3 * t4, m8 + t4 * t4
        grains[draw] = np.int32(t * np.float32(_GRAIN))
    for order, total in enumerate((m3, m4, m5, m6, m7, m8)):
        moments[order] = total / len(values)
    if share:
        ends[0] = sd * _quantile(grains, share, score)
        ends[1] = sd * _quantile(grains, 1 - share, -score)
    return sd


@_vectorised
def _quantile(grains: Array, share: float, score: float) -> float:
    """Return `numpy.quantile` in sds, by moving a threshold until the right number lie below it.

    The two order statistics that the quantile lies between are always from `low` to `high`.
    Newton's steps take the density to be normal, which affects only their number.
    """
    whole, part = divmod(share * (len(grains) - 1), 1)
    spacing = _GRAIN * np.sqrt(2 * np.pi) * np.exp(score**2 / 2) / len(grains)
    low, high, threshold, steps = -_FAR, _FAR, int(score * _GRAIN), 0
    while low < high:
        count, below, above = _split(grains, np.int32(threshold))
        missing, steps = whole + 1 - count, steps + 1
        if not missing:
            return ((1 - part) * below + part * above) / _GRAIN
        low, high = (above, high) if missing > 0 else (low, below)
        threshold = int((low if missing > 0 else high) + missing * spacing)
        if steps > _NEWTON_STEPS or not low < threshold <= high:
            threshold = (low + high + 1) // 2
    return low / _GRAIN


@_vectorised
def _split(grains: Array, threshold: np.int32) -> tuple[int, int, int]:
    """Return how many lie below a threshold, the largest of those, and the least of the others."""
    count, below, above = np.int32(0), np.int32(-_FAR), np.int32(_FAR)
    for draw in range(len(grains)):
        value = grains[draw]
        count = np.int32(count + (value < threshold))
        below = max(below, value if value < threshold else np.int32(-_FAR))
        above = min(above, np.int32(_FAR) if value < threshold else value)
    return int(count), int(below), int(above)

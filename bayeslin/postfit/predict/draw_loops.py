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
_LARGEST_EXPONENT = np.float32(30)  # Up to here, an exponential has five digits.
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
def softmax(matrix: Array, loadings: Array, odds: Array, share: float, score: float) -> Array:
    """Describe each row's probabilities, which are in proportion to odds · exp(matrix @ loadings).

    `loadings` is (columns, classes · draws), for all the classes but the first, and `odds` is
    (rows, classes). The result has each class's mean, and then the sd and the interval of the
    probability against the likeliest class. A row is NaN if an exponential would overflow.
    """
    classes = odds.shape[1]
    draws = loadings.shape[1] // (classes - 1)
    found, grains = np.zeros((len(matrix), classes + 3)), np.empty(draws, np.int32)
    tile = np.zeros((_TILE, loadings.shape[1]), np.float32)
    shares, against, moments = np.empty(draws, np.float32), np.empty(draws, np.float32), np.empty(6)
    for row, own in enumerate(found):
        if row % _TILE == 0:
            some = matrix[row : row + _TILE]
            np.dot(some, loadings, tile[: len(some)])
        if _exponentiate(tile[row % _TILE]):
            own[:] = np.nan
            continue
        tilts = tile[row % _TILE].reshape(classes - 1, draws)
        shares[:] = odds[row, 0]
        for other in range(1, classes):
            _add(shares, odds[row, other], tilts[other - 1])
        for draw in range(draws):
            shares[draw] = np.float32(1) / shares[draw]
        own[0] = odds[row, 0] * _total(shares, None) / draws
        for other in range(1, classes):
            own[other] = odds[row, other] * _total(shares, tilts[other - 1]) / draws
        winner = own[:classes].argmax()
        own[winner] = 0
        mean = np.float32(_total(own[:classes], None))
        against[:] = odds[row, 0] if winner else 0
        for other in range(1, classes):
            if other != winner:
                _add(against, odds[row, other], tilts[other - 1])
        for draw in range(draws):
            against[draw] = against[draw] * shares[draw] - mean
        own[winner] = 1 - mean
        own[classes] = _describe(against, grains, share, score, own[-2:], moments)
        own[-2], own[-1] = own[-2] + mean, own[-1] + mean
    return found


@_vectorised
def _exponentiate(values: Array) -> bool:
    """Replace x by exp(x / 128)^128, in arithmetic alone. Return whether any x was too large."""
    large = np.int32(0)
    for at in range(len(values)):
        large = np.int32(large + (abs(values[at]) > _LARGEST_EXPONENT))
        x, power = values[at] * np.float32(1 / 128), np.float32(1)
        for order in (6, 5, 4, 3, 2, 1):
            power = np.float32(1) + power * x * np.float32(1 / order)
        for _ in range(7):
            power *= power
        values[at] = power
    return bool(large)


@_vectorised
def _total(values: Array, weights: Array | None) -> float:
    total = np.float32(0)
    for draw in range(len(values)):
        total += values[draw] if weights is None else values[draw] * weights[draw]
    return float(total)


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

"""Harrell's concordance: the share of the comparable pairs of rows that a score puts in order.

A pair is comparable if one row has the event while the other is still at risk, in the same stratum.
Tied scores count a half. A wavelet matrix (Claude, Navarro and Ordóñez, 2015) counts the pairs in
one pass over the rows for each bit of a score's rank.
"""

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin.data.design.rows import Observed

_DIGITS = 11  # Scores that agree to this many digits of their range differ only by rounding.


def concordance(risk: Array, y: Observed) -> float:
    """Return how often the row with the smaller response has the higher risk; NaN if none has."""
    events = y.columns.get("event", np.ones(len(y))) > 0
    strata, weights = y.columns.get("stratum", np.zeros(len(y), int)), y.frequencies
    rank = np.unique(
        np.round((risk - risk.min()) / (np.ptp(risk) or 1), _DIGITS), return_inverse=True
    )[1]
    times, place = np.unique(np.r_[y["y"], y.columns.get("entry", [])], return_inverse=True)
    # One whole number orders the rows by stratum, then by time, and then events before censorings.
    span = 2 * len(times)
    origin = strata.astype(np.int64) * span
    exits = origin + 2 * place[: len(y)] + ~events
    dead = np.flatnonzero(events)[np.argsort(exits[events])]

    def outlasting(keys: Array) -> Array:
        """Sum over events the weight of the rows with a later key: concordant, and in all."""
        order = np.argsort(keys)
        low, high = np.searchsorted(keys[order], [exits[dead] + 1, origin[dead] + span])
        return _weight_below(rank[order], weights[order], low, high, rank[dead]) @ weights[dead]

    pairs = outlasting(exits)
    if "entry" in y.columns:  # A row that enters at an event's time, or later, was not at risk.
        pairs -= outlasting(origin + 2 * place[len(y) :] + 1)
    return float(pairs[0] / pairs[1]) if pairs[1] > 0 else np.nan


def _weight_below(rank: Array, weights: Array, low: Array, high: Array, limit: Array) -> Array:
    """Return each span's weight of ranks below its limit, with half the ties', and its whole."""
    summed = np.r_[0, np.cumsum(weights)]
    whole, below = summed[high] - summed[low], np.zeros(len(limit))
    for bit in reversed(range(int(rank.max()).bit_length())):
        # The rows with a 0 in this bit move to the front, and each span follows its limit's bit.
        clear, is_set = (rank >> bit) & 1 == 0, (limit >> bit) & 1 == 1
        before = np.r_[0, np.cumsum(clear)]
        order = np.argsort(~clear, kind="stable")
        rank, weights = rank[order], weights[order]
        summed, first, last = np.r_[0, np.cumsum(weights)], before[low], before[high]
        below += is_set * (summed[last] - summed[first])
        low = np.where(is_set, before[-1] + low - first, first)
        high = np.where(is_set, before[-1] + high - last, last)
    return np.array([below + (summed[high] - summed[low]) / 2, whole])

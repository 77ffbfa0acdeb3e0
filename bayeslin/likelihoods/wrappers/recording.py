"""Simulates responses as the study would have recorded them, so that they compare with the data.

A likelihood applies its own limits of censoring. It says nothing of when a subject would have left
a study, or of the interval that another value would have fallen in. Those come from the data.
"""

from typing import Any, Literal

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin.data.design.rows import Observed
from bayeslin.likelihoods.base import Extras, Likelihood

_CERTAIN = 1 - 1e-15  # A chance of censoring is held below 1, so that later hazards stay finite.


class Recorder:
    """Draws that are cut short by `event` and rounded by `interval_end`, as these rows were."""

    def __init__(self, likelihood: Likelihood, y: Observed) -> None:
        self._likelihood = likelihood
        self._departures = _Departures(y) if "event" in y.columns else None
        self._intervals = _Intervals(y) if "interval_end" in y.columns else None

    def simulate(self, rng: np.random.Generator, eta: Array, y: Observed, extras: Extras) -> Array:
        """Draw the recorded response of some of the rows."""
        drawn = self._likelihood.simulate(rng, eta, y, extras)
        if self._intervals is not None:
            censored: Any = self._likelihood.unmodelled
            floor, ceiling = censored.limits(y.columns)  # A draw at a limit is recorded there.
            rounded = self._intervals.rounded(drawn, y, self._likelihood.support[0])
            drawn = np.where((drawn <= floor) | (drawn >= ceiling), drawn, rounded)
        if self._departures is not None:
            drawn = np.minimum(drawn, self._departures.draw(rng, y, drawn.shape))
        return drawn


class _Departures:
    """The times at which rows leave the study, by Kaplan and Meier's estimate with roles reversed.

    A censored row keeps its own time. A row with an event would have left at some later time, which
    is drawn given that much. This is the conditional bootstrap of survival data.
    """

    def __init__(self, y: Observed) -> None:
        weights, censored = y.frequencies, (y["event"] == 0) & (y.frequencies > 0)
        self._times, position = np.unique(y["y"][censored], return_inverse=True)
        leaving = np.bincount(position, weights[censored])

        def passed(values: Array, side: Literal["left", "right"]) -> Array:
            """Return the weight of the values that lie beyond each of the times."""
            before = np.searchsorted(self._times, values, side)
            return np.bincount(before, weights, len(self._times) + 1)[::-1].cumsum()[::-1][1:]

        staying = passed(y["y"], "left")
        if "entry" in y.columns:
            staying = np.maximum(staying - passed(y["entry"], "right"), 0)
        chance = np.minimum(leaving / (leaving + staying), _CERTAIN)
        self._hazards = np.r_[0, -np.log1p(-chance).cumsum()]

    def draw(self, rng: np.random.Generator, y: Observed, shape: tuple[int, ...]) -> Array:
        survived = self._hazards[np.searchsorted(self._times, y["y"])]
        at = np.searchsorted(self._hazards[1:], survived + rng.standard_exponential(shape))
        return np.where(y["event"] == 0, y["y"], np.r_[self._times, np.inf][at])


class _Intervals:
    """Rounds a response down to the start of its interval, which is how the data records one.

    Intervals that never overlap, nor hold an exact response, are brackets that all the rows share.
    Elsewhere a row's own interval is repeated at its width, as visits to a clinic would be.
    """

    def __init__(self, y: Observed) -> None:
        own, exact = y["y"] < y["high"], y["low"] == y["high"]
        starts, ends = np.unique([y["y"][own], y["high"][own]], axis=1)
        self._starts, self._ends = np.r_[-np.inf, starts], np.r_[-np.inf, ends]
        if (starts[1:] < ends[:-1]).any() or self._bracket(y["y"][exact])[1].any():
            self._starts = self._ends = np.array([-np.inf])

    def _bracket(self, values: Array) -> tuple[Array, Array]:
        """Return the start of the last bracket below each value, and whether it holds the value."""
        at = np.maximum(np.searchsorted(self._starts, values) - 1, 0)
        return self._starts[at], values <= self._ends[at]

    def rounded(self, drawn: Array, y: Observed, lowest: float) -> Array:
        start, width = y["y"], y["high"] - y["y"]
        repeats = np.isfinite(width) & (width > 0)
        step = np.where(repeats, width, 1)
        repeated = start + step * (np.ceil((drawn - start) / step) - 1)
        own = np.where(np.isinf(width), np.minimum(drawn, start), drawn)
        own = np.where(repeats, np.maximum(repeated, np.minimum(lowest, start)), own)
        bracket, inside = self._bracket(drawn)
        return np.where(inside, bracket, own)

"""The baseline hazard that Cox's partial likelihood leaves out, estimated once eta is known."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from bayeslin._utils.arrays import Array
from bayeslin.likelihoods.support import codes

# Times that agree in half their digits are one time, as in R's survival package. A difference of
# two dates or ages keeps the absolute error of its larger operands, so it loses many digits.
_RELATIVE_ROUND_OFF = np.sqrt(np.finfo(float).eps)
_ABSOLUTE_ROUND_OFF = 1e-12  # Of the median time: it ties a time of 0 with its rounding errors.


def _round_off(times: Array, among: Array) -> Array:
    """Return how far from each time another may lie and be the same, given the distinct times.

    The span of the times caps it, so that timestamps far from their origin keep their seconds.
    """
    if not len(among):
        return np.zeros(len(times))
    size = np.minimum(np.abs(times), np.ptp(among))
    return _RELATIVE_ROUND_OFF * size + _ABSOLUTE_ROUND_OFF * np.median(np.abs(among))


def tied(times: Array) -> Array:
    """Return the times, with those that differ only by round-off replaced by their smallest."""
    distinct, position = np.unique(times, return_inverse=True)
    is_new = np.diff(distinct, prepend=-np.inf) > _round_off(distinct, distinct)
    return distinct[is_new][np.cumsum(is_new) - 1][position]


@dataclass(frozen=True, eq=False)
class Baseline:
    """The cumulative hazard at eta = 0: a step function for each stratum, kept in logs.

    Attributes
    ----------
    column, strata
        The column of strata and its labels. Without strata they are None and (0,).
    times
        Each stratum's event times, rising.
    log_hazards
        Each stratum's log cumulative hazard at those times, as (..., times).
    """

    column: str | None
    strata: tuple[Any, ...]
    times: tuple[Array, ...]
    log_hazards: tuple[Array, ...]

    def log_hazard(self, eta: Array, times: Array, labels: Array | None) -> Array:
        """Return each row's log cumulative hazard, as (..., rows, times)."""
        result = np.empty((*eta.shape, len(times)))
        for rows, steps, curve in self._curves(labels):
            padded = np.concatenate([np.full((*curve.shape[:-1], 1), -np.inf), curve], axis=-1)
            reached = np.searchsorted(steps, times + _round_off(times, steps), side="right")
            result[..., rows, :] = eta[..., rows, None] + padded[..., None, reached]
        return result

    def first_time(self, eta: Array, log_hazard: float, labels: Array | None) -> Array:
        """Return when each row's log cumulative hazard reaches a level; inf if it never does."""
        result = np.empty(eta.shape)
        for rows, steps, curve in self._curves(labels):
            needed = log_hazard - eta[..., rows]
            for point in np.ndindex(curve.shape[:-1]):
                result[point][..., rows] = np.r_[steps, np.inf][
                    np.searchsorted(curve[point], needed[point])
                ]
        return np.where(np.isnan(eta), np.nan, result)

    def _curves(self, labels: Array | None) -> Iterator[tuple[Any, Array, Array]]:
        """Yield each stratum's rows, times and log cumulative hazards."""
        if labels is None:
            yield slice(None), self.times[0], self.log_hazards[0]
            return
        stratum = codes(pd.Series(labels, name=self.column), self.strata)
        for at in np.unique(stratum):
            yield stratum == at, self.times[at], self.log_hazards[at]

    def to_dict(self) -> dict[str, Any]:
        """Return plain JSON values."""
        return {
            "column": self.column,
            "strata": list(self.strata),
            "times": [times.tolist() for times in self.times],
            "log_hazards": [curve.tolist() for curve in self.log_hazards],
        }

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Self:
        """Invert `to_dict`."""
        times, log_hazards = (
            tuple(np.array(values, float) for values in saved[key])
            for key in ("times", "log_hazards")
        )
        return cls(saved["column"], tuple(saved["strata"]), times, log_hazards)

"""The baseline hazard that Cox's partial likelihood leaves out, estimated once eta is known."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from bayeslin._utils.arrays import Array
from bayeslin.likelihoods.support import codes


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
            reached = padded[..., None, np.searchsorted(steps, times, side="right")]
            result[..., rows, :] = eta[..., rows, None] + reached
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

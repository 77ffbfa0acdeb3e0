"""What the families of censored survival times share."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from bayeslin._utils.arrays import Array
from bayeslin.data.design.rows import Observed
from bayeslin.likelihoods.base import Extras, Likelihood, Ratio, Roles
from bayeslin.likelihoods.baseline import Baseline as Baseline
from bayeslin.likelihoods.support import indicators

LOG_HAZARD_AT_MEDIAN = np.log(np.log(2))  # Survival is exp(-cumulative hazard).


@dataclass(frozen=True, repr=False)
class Survival(Likelihood):
    """The response is a time, and the hazard is proportional to exp(eta)."""

    event: str | None = None

    role_fields: ClassVar[tuple[str, ...]] = ("event",)
    separation: ClassVar[str] = "some rows have no event and are separated from the rest"

    @property
    def remarks(self) -> tuple[str, ...]:
        censoring = (
            "No time is censored." if self.event is None else f"'{self.event}' marks the events."
        )
        return (f"Coefficients are log hazard ratios. {censoring}",)

    @property
    def ratio(self) -> Ratio | None:
        return Ratio("hazard ratio", "the hazard")

    def events(self, response: pd.Series, roles: Roles) -> Array:
        """Return 1 for each row that ends in the event, and 0 for each that is censored."""
        return np.ones(len(response)) if self.event is None else indicators(roles["event"])

    def baseline(self, eta: Array, y: Observed, extras: Extras) -> Baseline | None:
        """Return the baseline hazard that the fitted rows imply, or None if it is parametric."""
        return None

    def log_cumulative_hazard(
        self, eta: Array, times: Array, y: Observed, extras: Extras, baseline: Baseline | None
    ) -> Array:
        """Return the log of the hazard summed up to each of `times`, as (..., rows, times)."""
        raise NotImplementedError

    def log_survival(
        self, eta: Array, times: Array, y: Observed, extras: Extras, baseline: Baseline | None
    ) -> Array:
        """Return log P(T > t) for each of `times`, as (..., rows, times)."""
        with np.errstate(divide="ignore", over="ignore"):
            return -np.exp(self.log_cumulative_hazard(eta, times, y, extras, baseline))

    def median(self, eta: Array, y: Observed, extras: Extras, baseline: Baseline | None) -> Array:
        """Return the first time at which survival is at most a half; inf if it never is."""
        raise NotImplementedError

"""What the families of censored survival times share."""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
import pandas as pd

from bayeslin._utils.arrays import Array
from bayeslin.data.design.rows import Observed
from bayeslin.likelihoods.base import Extras, Likelihood, Ratio, Roles
from bayeslin.likelihoods.baseline import Baseline as Baseline
from bayeslin.likelihoods.support import indicators, numbers, require

LOG_HAZARD_AT_MEDIAN = np.log(np.log(2))  # Survival is exp(-cumulative hazard).


def require_entry_before_exit(entry: pd.Series, response: pd.Series, valid: Array) -> None:
    """Refuse the rows that enter at or after their own time, since they are never at risk."""
    require(entry, valid, f"entry times before the times in '{response.name}'")


@dataclass(frozen=True, repr=False)
class Survival(Likelihood):
    """The response is a time, and the hazard is proportional to exp(eta)."""

    event: str | None = None
    entry: str | None = field(default=None, kw_only=True)

    role_fields: ClassVar[tuple[str, ...]] = ("event", "entry")
    separation: ClassVar[str] = "some rows have no event and are separated from the rest"

    @property
    def remarks(self) -> tuple[str, ...]:
        return (f"Coefficients are log hazard ratios. {self._follow_up}",)

    @property
    def _follow_up(self) -> str:
        """Say how the times were observed."""
        censoring = (
            "No time is censored." if self.event is None else f"'{self.event}' marks the events."
        )
        late = "" if self.entry is None else f" Each row is at risk after '{self.entry}'."
        return censoring + late

    @property
    def ratio(self) -> Ratio | None:
        return Ratio("hazard ratio", "the hazard")

    def events(self, response: pd.Series, roles: Roles) -> Array:
        """Return 1 for each row that ends in the event, and 0 for each that is censored."""
        return np.ones(len(response)) if self.event is None else indicators(roles["event"])

    def entries(self, response: pd.Series, roles: Roles) -> dict[str, Array]:
        """Check and return the times of entry, if there are any, on a scale that starts at 0."""
        if self.entry is None:
            return {}
        entries = numbers(roles["entry"], "finite times from 0 up", lambda v: v >= 0)
        require_entry_before_exit(roles["entry"], response, entries < numbers(response))
        return {"entry": entries}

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

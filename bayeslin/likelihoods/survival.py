"""What the families of censored survival times share."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from bayeslin.arrays import Array
from bayeslin.likelihoods.base import Likelihood, Roles
from bayeslin.likelihoods.support import indicators


@dataclass(frozen=True, repr=False)
class Survival(Likelihood):
    """The response is a time, and the hazard is proportional to exp(eta)."""

    event: str | None = None

    role_fields: ClassVar[tuple[str, ...]] = ("event",)
    runaway: ClassVar[str] = "some rows have no event and are separated from the rest"

    @property
    def remarks(self) -> tuple[str, ...]:
        censoring = (
            "No time is censored." if self.event is None else f"'{self.event}' marks the events."
        )
        return (f"Coefficients are log hazard ratios. {censoring}",)

    def events(self, response: pd.Series, roles: Roles) -> Array:
        """Return 1 for each row that ends in the event, and 0 for each that is censored."""
        return np.ones(len(response)) if self.event is None else indicators(roles["event"])

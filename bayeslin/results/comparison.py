"""The MLE, the MAP, find_MAP and the posterior side by side."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from bayeslin.results.blueprint import Blueprint
from bayeslin.results.point_fit import PointFit
from bayeslin.results.posterior import Posterior
from bayeslin.results.tables import Report


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """One model's estimates. One that does not exist is None, and `reasons` says why."""

    blueprint: Blueprint
    mle: PointFit | None
    map: PointFit | None
    find_map: PointFit | None
    posterior: Posterior | None
    reasons: Mapping[str, str]

    def to_frame(self) -> pd.DataFrame:
        """Return the table's numbers."""
        fits = {"MLE": self.mle, "MAP": self.map, "find_MAP": self.find_map, "mean": self.posterior}
        return pd.DataFrame(
            {name: fit.vector if fit else None for name, fit in fits.items()},
            self.blueprint.layout.labels,
            dtype=float,
        )

    def __repr__(self) -> str:
        notes = tuple(f"{name}: {reason}" for name, reason in self.reasons.items())
        return repr(Report(self.blueprint.heading, self.to_frame(), notes))

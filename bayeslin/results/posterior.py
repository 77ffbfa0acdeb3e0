"""A posterior distribution, held as draws."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayeslin.arrays import Array
from bayeslin.errors import SpecError
from bayeslin.results.belief import Belief
from bayeslin.results.fit import Fit
from bayeslin.results.tables import Report
from bayeslin.samplers import diagnostics
from bayeslin.samplers.base import Draws, Evidence
from bayeslin.samplers.diagnostics import Mixing
from bayeslin.threads import computing


@dataclass(frozen=True, eq=False, repr=False)
class Posterior(Fit):
    """Draws from the posterior, and its exact moments where it has a closed form.

    Attributes
    ----------
    draws
        The sampler's output.
    """

    draws: Draws

    @property
    def engine(self) -> str:
        """The sampler that drew it."""
        return self.draws.engine

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        if self.draws.moments:
            with computing():
                return self.draws.moments()
        return self.draws.reported.mean(axis=(0, 1)), self.draws.reported.std(axis=(0, 1), ddof=1)

    @property
    def vector(self) -> Array:
        return self._moments[0]

    @property
    def spread(self) -> Array:
        """The posterior sd of every parameter."""
        return self._moments[1]

    @property
    def sd(self) -> pd.Series | pd.DataFrame:
        """The coefficients' posterior standard deviations."""
        return self.blueprint.layout.coef(self.spread)

    @cached_property
    def mixing(self) -> Mixing:
        """R-hat and the bulk and tail effective sample sizes of every parameter."""
        return self.draws.mixing or diagnostics.measure(self.draws.reported)

    @property
    def diagnostics(self) -> str:
        """What ran and how well, in plain words."""
        return f"{self.draws.account} {self.mixing}."

    @cached_property
    def idata(self) -> Any:
        """The draws in the installed ArviZ's own container."""
        from bayeslin.bridges.arviz_data import container

        layout = self.blueprint.layout
        groups = {
            "posterior": layout.split(self.draws.reported),
            "sample_stats": self.draws.statistics,
        }
        return container(groups, layout.coords, layout.dims)

    @cached_property
    def evidence(self) -> Evidence:
        """The log marginal likelihood with its standard error."""
        if self.draws.evidence is None:
            raise SpecError("This posterior has no evidence.")
        with computing():
            return self.draws.evidence()

    @property
    def log_evidence(self) -> float:
        """The log marginal likelihood. A flat prior counts as density 1."""
        return float(self.evidence.value)

    @property
    def closed_form(self) -> dict[str, Any] | None:
        """The updated "mean", "precision", "shape" and "rate", if the posterior is conjugate.

        With sigma fixed, the coefficients are Normal(mean, precision^-1). Otherwise tau = 1 / sigma²
        is Gamma(shape, rate), and given tau they are Normal(mean, (tau · precision)^-1).
        """
        if self.draws.closed_form is None:
            return None
        form, terms = self.draws.closed_form(), self.coef.index
        labelled = {
            "mean": pd.Series(form["mean"], terms),
            "precision": pd.DataFrame(form["precision"], terms, terms),
        }
        return form | labelled

    def belief(self, *, spread: bool = False) -> Belief:
        draws = np.asfortranarray(self.draws.reported.reshape(-1, self.blueprint.layout.size))
        return Belief(self.blueprint.layout, self.vector, draws, None, "credible")

    def summary(self, level: float = 0.95) -> Report:
        lower, upper = np.quantile(
            self.draws.reported, [(1 - level) / 2, (1 + level) / 2], axis=(0, 1)
        )
        columns = {
            "mean": self.vector,
            "sd": self.spread,
            "lower": lower,
            "upper": upper,
            "r_hat": self.mixing.r_hat,
            "ess": self.mixing.ess_bulk,
        }
        notes = (f"{self.blueprint.rows_text}.", self.diagnostics, *self.blueprint.remarks)
        return Report(
            self.blueprint.heading, pd.DataFrame(columns, self.blueprint.layout.labels), notes
        )

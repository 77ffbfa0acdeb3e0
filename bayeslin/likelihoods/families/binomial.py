"""Successes out of a known number of trials."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import betaln, gammaln

from bayeslin._utils.arrays import Array, Tensor
from bayeslin.data.design.rows import Observed
from bayeslin.errors import SpecError
from bayeslin.likelihoods.base import Extras, Roles, RowExpansion, Score
from bayeslin.likelihoods.classes import Linked
from bayeslin.likelihoods.cones import one_sided
from bayeslin.likelihoods.information import Information, of_link
from bayeslin.likelihoods.predicts import Predicts
from bayeslin.likelihoods.special import summed_softplus
from bayeslin.likelihoods.support import counts, require

_TABLED = 256  # The logs of larger factorials would cancel.
_LOG_FACTORIALS = gammaln(np.arange(_TABLED) + 1)


@dataclass(frozen=True, repr=False)
class Binomial(Linked):
    """y ~ Binomial(trials, F(eta)). The response counts the successes.

    Parameters
    ----------
    link, nu
        F, as for `Bernoulli`.
    trials
        The column that holds each row's number of trials.
    """

    trials: str | None = field(default=None, kw_only=True)

    name: ClassVar[str] = "binomial"
    predicts: ClassVar[Predicts] = Predicts.MEAN
    role_fields: ClassVar[tuple[str, ...]] = ("trials",)
    counts_successes: ClassVar[bool] = True
    support: ClassVar[tuple[float, float]] = (0, np.inf)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.trials is None:
            raise SpecError(
                "The binomial likelihood needs 'trials', the column of trial counts: "
                "{'name': 'binomial', 'trials': 'n'}. For one trial a row, use 'bernoulli'."
            )

    @property
    def title(self) -> str:
        return f"Binomial regression ({self.link})"

    @property
    def loss_text(self) -> str:
        return f"-y·log F(η) - (trials - y)·log(1 - F(η)), F = inverse {self.link}"

    def conditions(self, roles: Roles) -> dict[str, Array]:
        return {"trials": counts(roles["trials"])}

    def observe(self, response: pd.Series, roles: Roles) -> dict[str, Array]:
        columns = {"y": counts(response), **self.conditions(roles)}
        require(response, columns["y"] <= columns["trials"], f"counts of at most '{self.trials}'")
        return columns

    def start(self, y: Observed) -> tuple[Any, Extras]:
        return self.cdf.quantile((y.total(y["y"]) + 0.5) / (y.total(y["trials"]) + 1)), {}

    def log_density(self, eta: Array, y: Observed, extras: Extras) -> Array:
        return self.cdf.log_trials(eta, y["y"], y["trials"] - y["y"]) + y.derived(_log_orders)

    def score(self, eta: Array, y: Observed, extras: Extras) -> Score:
        return {"eta": self.cdf.trials_slope(eta, y["y"], y["trials"] - y["y"])}

    def row_expansion(self, eta: Array, y: Observed, extras: Extras) -> RowExpansion:
        value, slope, bend = self.cdf.expand_trials(eta, y["y"], y["trials"] - y["y"])
        return value + y.derived(_log_orders), {"eta": slope}, {("eta", "eta"): bend}

    def loss(self, eta: Array, y: Observed, extras: Extras) -> Array:
        if self.link != "logit" or eta.ndim == 1:
            return super().loss(eta, y, extras)
        linear = eta @ y.weigh(y["y"]) + y.total(y.derived(_log_orders))  # As for `Bernoulli`.
        return summed_softplus(eta, y.weigh(y["trials"])) - linear

    def recession(self, y: Observed) -> sparse.csr_array:
        return one_sided(may_rise=y["y"] == y["trials"], may_fall=y["y"] == 0)

    def information(self) -> Information:
        return of_link(self.cdf)

    def mean(self, eta: Array, y: Observed, extras: Extras) -> Array:
        return y["trials"] * self.cdf.probability(eta)

    def simulate(self, rng: np.random.Generator, eta: Array, y: Observed, extras: Extras) -> Array:
        return rng.binomial(y["trials"].astype(int), self.cdf.probability(eta))

    def pymc_log_density(self, value: Tensor, eta: Tensor, y: Observed, extras: Extras) -> Tensor:
        import pytensor.tensor as pt

        failures = y["trials"] - value
        orders = pt.gammaln(y["trials"] + 1) - pt.gammaln(value + 1) - pt.gammaln(failures + 1)
        return (
            orders
            + value * self.cdf.pymc_log_cdf(eta)
            + failures * self.cdf.mirror.pymc_log_cdf(-eta)
        )


def _log_orders(y: Observed) -> Array:
    """Return the log of the binomial coefficient."""
    successes, trials = y["y"], y["trials"]
    if trials.max(initial=0) >= _TABLED:
        return -np.log1p(trials) - betaln(successes + 1, trials - successes + 1)
    k, n = successes.astype(int), trials.astype(int)
    return _LOG_FACTORIALS.take(n) - _LOG_FACTORIALS.take(k) - _LOG_FACTORIALS.take(n - k)

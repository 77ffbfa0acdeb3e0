"""Successes out of a known number of trials."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy.special import betaln, gammaln

from bayeslin._utils.arrays import Array, Tensor
from bayeslin.data.design.rows import Observed
from bayeslin.errors import SpecError
from bayeslin.likelihoods.base import Extras, Roles, RowExpansion, Score
from bayeslin.likelihoods.classes import Linked
from bayeslin.likelihoods.distribution import Tails
from bayeslin.likelihoods.families.poisson import above_zero
from bayeslin.likelihoods.incomplete import log_beta_cdf, pymc_log_beta_cdf
from bayeslin.likelihoods.information import Information, of_link
from bayeslin.likelihoods.predicts import Predicts
from bayeslin.likelihoods.special import summed_softplus
from bayeslin.likelihoods.support import counts, require

_TABLED = 256  # The logs of larger factorials would cancel.
_LOG_FACTORIALS = gammaln(np.arange(_TABLED) + 1)


@dataclass(frozen=True, repr=False)
class Binomial(Linked, Tails):
    """y ~ Binomial(trials, F(eta)). The response counts the successes.

    Parameters
    ----------
    link, nu
        F, as for `Bernoulli`.
    trials
        The column that holds each row's number of trials.

    Examples
    --------
    >>> data = bl.datasets.load("anes96").assign(days=7)
    >>> likelihood = bl.likelihoods.Binomial(trials="days")
    >>> fit = bl.Model("tv_news ~ age", data, likelihood=likelihood).mle()
    >>> float(fit.coef["age"].round(2))
    0.04
    """

    trials: str | None = field(default=None, kw_only=True)

    name: ClassVar[str] = "binomial"
    takes_log_link: ClassVar[bool] = True
    predicts: ClassVar[Predicts] = Predicts.MEAN
    role_fields: ClassVar[tuple[str, ...]] = ("trials",)
    levels_off_beyond: ClassVar[tuple[bool, bool]] = (False, False)
    counts_successes: ClassVar[bool] = True
    support: ClassVar[tuple[float, float]] = (0, np.inf)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_trials(self.name, self.trials)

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
        return self.cdf.log_trials(eta, y["y"], y["trials"] - y["y"]) + y.derived(log_orders)

    def score(self, eta: Array, y: Observed, extras: Extras) -> Score:
        return {"eta": self.cdf.trials_gradient(eta, y["y"], y["trials"] - y["y"])}

    def row_expansion(self, eta: Array, y: Observed, extras: Extras) -> RowExpansion:
        value, first, second = self.cdf.expand_trials(eta, y["y"], y["trials"] - y["y"])
        return value + y.derived(log_orders), {"eta": first}, {("eta", "eta"): second}

    def loss(self, eta: Array, y: Observed, extras: Extras) -> Array:
        if self.link != "logit" or eta.ndim == 1:
            return super().loss(eta, y, extras)
        linear = eta @ y.weigh(y["y"]) + y.total(y.derived(log_orders))  # As for `Bernoulli`.
        return summed_softplus(eta, y.weigh(y["trials"])) - linear

    def log_cdf(
        self, value: Array, eta: Array, y: Observed, extras: Extras, upper: bool = False
    ) -> Array:
        return self._log_tail(value, y["trials"], eta, upper)

    def log_mean_share(
        self, value: Array, eta: Array, y: Observed, extras: Extras, upper: bool
    ) -> Array:
        others = y["trials"] - 1
        return above_zero(value, upper, lambda fewer: self._log_tail(fewer, others, eta, upper))

    def _log_tail(self, value: Array, trials: Array, eta: Array, upper: bool) -> Array:
        """P(Y > k) is the incomplete beta function I_p(k + 1, trials - k)."""
        logs, rest = (self.cdf.log_cdf(eta), self.cdf.mirror.log_cdf(-eta)), trials - value
        if upper:
            return log_beta_cdf(value + 1, np.maximum(rest, 1), *logs)
        return log_beta_cdf(np.maximum(rest, 1), value + 1, *logs[::-1])

    def pymc_log_cdf(
        self, value: Array, eta: Tensor, y: Observed, extras: Extras, upper: bool
    ) -> Tensor:
        rest = np.maximum(y["trials"] - value, 1)
        logit = self.cdf.pymc_log_cdf(eta) - self.cdf.mirror.pymc_log_cdf(-eta)
        if upper:
            return pymc_log_beta_cdf(value + 1, rest, logit)
        return pymc_log_beta_cdf(rest, value + 1, -logit)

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


def require_trials(name: str, trials: Any) -> None:
    """Refuse a family of successes that was not told its column of trials."""
    if trials is None:
        raise SpecError(
            f"The {name} likelihood needs 'trials', the column of trial counts: "
            f"{{'name': '{name}', 'trials': 'n'}}. For one trial a row, use 'bernoulli'."
        )


def log_orders(y: Observed) -> Array:
    """Return the log of the binomial coefficient."""
    successes, trials = y["y"], y["trials"]
    if trials.max(initial=0) >= _TABLED:
        return -np.log1p(trials) - betaln(successes + 1, trials - successes + 1)
    k, n = successes.astype(int), trials.astype(int)
    return _LOG_FACTORIALS.take(n) - _LOG_FACTORIALS.take(k) - _LOG_FACTORIALS.take(n - k)

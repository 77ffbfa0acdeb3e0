"""Overdispersed successes out of trials, written so that the binomial limit is an ordinary point.

With mean share mu, dispersion d and G as in `rising.py`, log p(y) is the binomial's plus

    G(y, d / mu) + G(trials - y, d / (1 - mu)) - G(trials, d).
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import sparse

from bayeslin._utils.arrays import Array, Tensor
from bayeslin.data.design.rows import Observed
from bayeslin.likelihoods.base import Extra, Extras, FromJet, Likelihood, Ratio, Roles
from bayeslin.likelihoods.classes import Linked
from bayeslin.likelihoods.families.binomial import Binomial, log_orders, require_trials
from bayeslin.likelihoods.jets import Jet
from bayeslin.likelihoods.predicts import Predicts
from bayeslin.likelihoods.rising import NO_DISPERSION, Tally, log_rising, pymc_log_rising
from bayeslin.likelihoods.special import LARGEST_EXPONENT

_STARTING_DISPERSION = 0.1
_LEAST_LOG_SHARE = -LARGEST_EXPONENT / 5  # G's second derivative holds the share's fourth power.


@dataclass(frozen=True, repr=False)
class BetaBinomial(FromJet, Linked):
    """y ~ Binomial(trials, p), where each row's p is drawn from a beta distribution of mean F(eta).

    Parameters
    ----------
    link, nu
        F, as for `Bernoulli`.
    trials
        The column that holds each row's number of trials.
    dispersion
        1 / (a + b) for the beta's a and b. Two trials of a row have the correlation
        dispersion / (1 + dispersion). It is estimated unless given, and 0 is binomial.

    Examples
    --------
    >>> data = bl.datasets.load("anes96").assign(days=7)
    >>> likelihood = bl.likelihoods.BetaBinomial(trials="days")
    >>> fit = bl.Model("tv_news ~ age", data, likelihood=likelihood).mle()
    >>> round(fit.extras["dispersion"], 2)
    0.94
    """

    trials: str | None = field(default=None, kw_only=True)
    dispersion: float | None = field(default=None, kw_only=True)

    name: ClassVar[str] = "beta-binomial"
    predicts: ClassVar[Predicts] = Predicts.MEAN
    support: ClassVar[tuple[float, float]] = (0, np.inf)
    role_fields: ClassVar[tuple[str, ...]] = ("trials",)
    parameters: ClassVar[tuple[Extra, ...]] = (Extra("dispersion", "non-negative"),)
    special_cases: ClassVar[Mapping[str, Extras]] = {"binomial": {"dispersion": 0.0}}

    def __post_init__(self) -> None:
        super().__post_init__()
        require_trials(self.name, self.trials)
        self._check_number("dispersion", least=0, also=[None])

    @cached_property
    def _binomial(self) -> Binomial:
        return Binomial(self.link, nu=self.nu, trials=self.trials)

    @property
    def title(self) -> str:
        return f"Beta-binomial regression ({self.link})"

    @property
    def loss_text(self) -> str:
        return f"-log BetaBinomial(y; trials, mean F(η), dispersion), F = inverse {self.link}"

    @property
    def ratio(self) -> Ratio | None:
        return super().ratio if self.link == "logit" else None

    @property
    def convex(self) -> bool:
        return False

    @property
    def pilots(self) -> tuple[Likelihood, ...]:
        return () if self.tail_power == np.inf else (replace(self, link="logit", nu=None),)

    def conditions(self, roles: Roles) -> dict[str, Array]:
        return self._binomial.conditions(roles)

    def observe(self, response: pd.Series, roles: Roles) -> dict[str, Array]:
        return self._binomial.observe(response, roles)

    def start(self, y: Observed) -> tuple[Any, Extras]:
        return self._binomial.start(y)[0], {"dispersion": _STARTING_DISPERSION}

    def jet(self, eta: Array, y: Observed, extras: Extras, order: int) -> Jet:
        predictor, dispersion = self.variables(eta, extras, order)
        successes, failures, trials, constant = y.derived(_counts)
        density = constant - _log_rising(trials, dispersion)
        for link, z, tally in [
            (self.cdf, predictor, successes),
            (self.cdf.mirror, -predictor, failures),
        ]:
            log_share = _floored(link.log_cdf_jet(z))
            density += log_share * tally.counts + _log_rising(
                tally, dispersion * (-log_share).exp()
            )
        return density

    def recession(self, y: Observed) -> sparse.csr_array | None:
        return self._binomial.recession(y)

    def spare_rows(self, y: Observed) -> Array:
        return 1.0 * (y["y"] > 0) * (y["y"] < y["trials"])

    def mean(self, eta: Array, y: Observed, extras: Extras) -> Array:
        return self._binomial.mean(eta, y, extras)

    def simulate(self, rng: np.random.Generator, eta: Array, y: Observed, extras: Extras) -> Array:
        dispersion = np.maximum(extras["dispersion"], NO_DISPERSION)
        shares = self.cdf.probability(eta), self.cdf.mirror.probability(-eta)
        a, b = (np.maximum(share / dispersion, np.finfo(float).tiny) for share in shares)
        return rng.binomial(y["trials"].astype(int), rng.beta(a, b))

    def pymc_log_density(self, value: Tensor, eta: Tensor, y: Observed, extras: Extras) -> Tensor:
        import pytensor.tensor as pt

        d, trials = extras["dispersion"], y["trials"]
        successes = pt.cast(value, "float64")
        density = pt.gammaln(trials + 1) - pymc_log_rising(trials, d)
        for link, z, count in [
            (self.cdf, eta, successes),
            (self.cdf.mirror, -eta, trials - successes),
        ]:
            log_share = pt.maximum(link.pymc_log_cdf(z), _LEAST_LOG_SHARE)
            rising = pymc_log_rising(count, d * pt.exp(-log_share))
            density += count * log_share + rising - pt.gammaln(count + 1)
        return density


def _counts(y: Observed) -> tuple[Tally, Tally, Tally, Array]:
    return Tally(y["y"]), Tally(y["trials"] - y["y"]), Tally(y["trials"]), log_orders(y)


def _floored(log_share: Jet) -> Jet:
    value = np.maximum(log_share.value, _LEAST_LOG_SHARE)
    return log_share.map(value, lambda: (1.0 * (value > _LEAST_LOG_SHARE), 0.0))


def _log_rising(tally: Tally, dispersion: Jet) -> Jet:
    d = np.maximum(np.atleast_1d(dispersion.value), NO_DISPERSION)
    wanted = dispersion.second is not None
    return dispersion.map(
        log_rising(tally, d, 0),
        lambda: (log_rising(tally, d, 1), log_rising(tally, d, 2) if wanted else 0.0),
    )

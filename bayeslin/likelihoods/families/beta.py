"""Shares strictly between 0 and 1."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy.special import digamma, gammaln, logit, zeta

from bayeslin._utils.arrays import Array, Tensor
from bayeslin.data.design.rows import Observed
from bayeslin.likelihoods.base import Extra, Extras, Ratio, Roles, RowExpansion, Score
from bayeslin.likelihoods.distribution import Tails
from bayeslin.likelihoods.incomplete import log_beta_cdf, pymc_log_beta_cdf
from bayeslin.likelihoods.predicts import Predicts
from bayeslin.likelihoods.special import log_gamma, trigamma
from bayeslin.likelihoods.support import numbers


@dataclass(frozen=True, repr=False)
class Beta(Tails):
    """y ~ Beta(mu · precision, (1 - mu) · precision), with mean mu = 1 / (1 + exp(-eta)).

    Parameters
    ----------
    precision
        The variance is mu (1 - mu) / (1 + precision). It is estimated unless given.

    Examples
    --------
    >>> data = bl.datasets.load("engel")
    >>> likelihood = bl.likelihoods.Beta()
    >>> fit = bl.Model("I(food / income) ~ log(income)", data, likelihood=likelihood).mle()
    >>> float(fit.coef["log(income)"].round(2))
    -0.38
    """

    precision: float | None = None

    name: ClassVar[str] = "beta"
    predicts: ClassVar[Predicts] = Predicts.SHARE
    support: ClassVar[tuple[float, float]] = (0, 1)
    levels_off_beyond: ClassVar[tuple[bool, bool]] = (True, True)
    parameters: ClassVar[tuple[Extra, ...]] = (Extra("precision"),)

    def __post_init__(self) -> None:
        self._check_number("precision", above=0, also=[None])

    @property
    def title(self) -> str:
        return "Beta regression"

    @property
    def ratio(self) -> Ratio | None:
        return Ratio("odds ratio", "mean / (1 - mean)")

    @property
    def loss_text(self) -> str:
        return "-log Beta(y; μ·precision, (1 - μ)·precision), μ = 1/(1 + exp(-η))"

    def observe(self, response: pd.Series, roles: Roles) -> dict[str, Array]:
        values = numbers(response, "shares strictly between 0 and 1", lambda v: (v > 0) & (v < 1))
        return {"y": values, "log": np.log(values), "log_rest": np.log1p(-values)}

    def start(self, y: Observed) -> tuple[Any, Extras]:
        mean = y.mean(y["y"])
        # The moments' estimate, kept finite for a constant response and above 0 for any.
        variance = max(y.mean((y["y"] - mean) ** 2), 1e-8 * mean * (1 - mean))
        return logit(mean), {"precision": max(mean * (1 - mean) / variance - 1, 0.1)}

    def log_density(self, eta: Array, y: Observed, extras: Extras) -> Array:
        precision = extras["precision"]
        a, b = (precision * share for share in _shares(eta))
        kernel = (a - 1) * y["log"] + (b - 1) * y["log_rest"]
        return kernel + gammaln(precision) - log_gamma(a) - log_gamma(b)

    def score(self, eta: Array, y: Observed, extras: Extras) -> Score:
        precision, (mu, rest) = extras["precision"], _shares(eta)
        by_a, by_b = y["log"] - digamma(precision * mu), y["log_rest"] - digamma(precision * rest)
        by_precision = digamma(precision) + mu * by_a + rest * by_b
        return {"eta": precision * mu * rest * (by_a - by_b), "precision": by_precision}

    def row_expansion(self, eta: Array, y: Observed, extras: Extras) -> RowExpansion:
        precision, (mu, rest) = extras["precision"], _shares(eta)
        score = self.score(eta, y, extras)
        by_eta = score["eta"]
        # x² trigamma(x) = 1 + x² trigamma(1 + x), which stays finite as x falls to 0.
        second_a, second_b = (
            1 + x * x * trigamma(1 + x) for x in (precision * mu, precision * rest)
        )
        hessian = {
            ("eta", "eta"): by_eta * (rest - mu) - rest**2 * second_a - mu**2 * second_b,
            ("eta", "precision"): (by_eta - rest * second_a + mu * second_b) / precision,
            ("precision", "precision"): zeta(2, precision) - (second_a + second_b) / precision**2,
        }
        return self.log_density(eta, y, extras), score, hessian

    def concentration(self, value: Array, y: Observed, extras: Extras) -> Any:
        return extras["precision"]

    def log_cdf(
        self, value: Array, eta: Array, y: Observed, extras: Extras, upper: bool = False
    ) -> Array:
        a, b = (extras["precision"] * share for share in _shares(eta))
        return _log_tail(a, b, value, upper)

    def log_mean_share(
        self, value: Array, eta: Array, y: Observed, extras: Extras, upper: bool
    ) -> Array:
        a, b = (extras["precision"] * share for share in _shares(eta))
        return _log_tail(a + 1, b, value, upper)

    def pymc_log_cdf(
        self, value: Array, eta: Tensor, y: Observed, extras: Extras, upper: bool
    ) -> Tensor:
        import pytensor.tensor as pt

        a, b = (extras["precision"] * pt.sigmoid(side) for side in (eta, -eta))
        return (
            pymc_log_beta_cdf(b, a, -logit(value))
            if upper
            else pymc_log_beta_cdf(a, b, logit(value))
        )

    def mean(self, eta: Array, y: Observed, extras: Extras) -> Array:
        return _shares(eta)[0]

    def simulate(self, rng: np.random.Generator, eta: Array, y: Observed, extras: Extras) -> Array:
        a, b = (np.maximum(extras["precision"] * share, 1e-300) for share in _shares(eta))
        return rng.beta(a, b).clip(np.finfo(float).tiny, np.nextafter(1, 0))  # Never 0 or 1.

    def pymc_distribution(
        self, eta: Tensor, y: Observed, extras: Extras
    ) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        a, b = (extras["precision"] * pm.math.sigmoid(side) for side in (eta, -eta))
        return pm.Beta, {"alpha": a, "beta": b}


def _log_tail(a: Array, b: Array, value: Array, upper: bool) -> Array:
    logs = np.log(value), np.log1p(-value)
    return log_beta_cdf(b, a, *logs[::-1]) if upper else log_beta_cdf(a, b, *logs)


def _shares(eta: Array) -> tuple[Array, Array]:
    """Return mu and 1 - mu, each exact in its own tail."""
    odds = np.exp(eta)
    return 1 / (1 + 1 / odds), 1 / (1 + odds)

"""Overdispersed counts, written so that the Poisson limit is an ordinary point.

With mean mu and dispersion d,

    log p(y) = G(y, d) + y eta - y log(1 + d mu) - mu h(d mu) - log y!,

where G(y, d) is the sum of log(1 + j d) over j < y, and h(x) = log(1 + x) / x. Both are smooth at
d = 0, which the usual form in gamma functions of 1 / d is not.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from bayeslin._utils.arrays import Array, Tensor
from bayeslin.data.design.rows import Observed
from bayeslin.likelihoods.base import Extra, Extras, Hessian, Score
from bayeslin.likelihoods.families.poisson import Counts, above_zero, draw_counts, log_factorials
from bayeslin.likelihoods.incomplete import log_beta_cdf, log_gamma_cdf, pymc_log_beta_cdf
from bayeslin.likelihoods.information import CountInformation, Information, unsuitable
from bayeslin.likelihoods.rising import (
    NO_DISPERSION,
    Tally,
    log1p_ratio,
    log_rising,
    pymc_log_rising,
)
from bayeslin.likelihoods.special import softplus

_POISSON_BELOW = 1e-14  # At such a dispersion the tails are Poisson's, and the beta's forms cancel.
_PYMC_LEAST_DISPERSION = 1e-8  # PyTensor's incomplete beta function loses its digits below this.


@dataclass(frozen=True, repr=False)
class NegativeBinomial(Counts):
    """Counts with mean mu = exp(eta) and variance mu + dispersion · mu².

    Parameters
    ----------
    dispersion
        1 / theta in R and 1 / alpha in PyMC. It is estimated unless given, and 0 is Poisson.

    Examples
    --------
    >>> data = bl.datasets.load("randhie")
    >>> likelihood = bl.likelihoods.NegativeBinomial()
    >>> fit = bl.Model("visits ~ diseases", data, likelihood=likelihood).mle()
    >>> round(fit.extras["dispersion"], 2)
    1.41
    """

    dispersion: float | None = None

    name: ClassVar[str] = "negative-binomial"
    parameters: ClassVar[tuple[Extra, ...]] = (Extra("dispersion", "non-negative"),)
    special_cases: ClassVar[Mapping[str, Extras]] = {"poisson": {"dispersion": 0.0}}

    def __post_init__(self) -> None:
        self._check_number("dispersion", least=0, also=[None])

    @property
    def convex(self) -> bool:
        return True

    @property
    def title(self) -> str:
        return "Negative binomial regression"

    @property
    def loss_text(self) -> str:
        return "-log NegativeBinomial(y; mean exp(η), dispersion)"

    def start(self, y: Observed) -> tuple[Any, Extras]:
        eta, _ = super().start(y)
        # Half the moments' estimate, since the features will explain some of the spread.
        excess = y.mean((y["y"] / np.exp(eta) - 1) ** 2) - np.exp(-eta)
        return eta, {"dispersion": np.clip(excess / 2, 0.05, 2)}

    def log_density(self, eta: Array, y: Observed, extras: Extras) -> Array:
        d = _dispersion(extras)
        density = np.exp(eta)
        density *= d
        np.log1p(density, out=density)
        density *= -1 / d - y["y"]
        density += y["y"] * eta
        density += log_rising(y.derived(_tally), d, 0)
        density -= y.derived(log_factorials)
        return density

    def score(self, eta: Array, y: Observed, extras: Extras) -> Score:
        d, mu = _dispersion(extras), np.exp(eta)
        damping = 1 / (1 + d * mu)
        by_d = log_rising(y.derived(_tally), d, 1) - mu * (
            y["y"] * damping + mu * log1p_ratio(d * mu, 1)
        )
        return {"eta": (y["y"] - mu) * damping, "dispersion": by_d}

    def hessian(self, eta: Array, y: Observed, extras: Extras) -> Hessian:
        d, mu = _dispersion(extras), np.exp(eta)
        damped = mu / (1 + d * mu) ** 2
        by_d = log_rising(y.derived(_tally), d, 2) + mu * (
            y["y"] * damped - mu * mu * log1p_ratio(d * mu, 2)
        )
        return {
            ("eta", "eta"): -(1 + d * y["y"]) * damped,
            ("eta", "dispersion"): (mu - y["y"]) * damped,
            ("dispersion", "dispersion"): by_d,
        }

    def log_cdf(
        self, value: Array, eta: Array, y: Observed, extras: Extras, upper: bool = False
    ) -> Array:
        """P(Y > k) is the incomplete beta function I_x(k + 1, 1 / d) at logit x = log(d mu)."""
        d = np.maximum(_dispersion(extras), _POISSON_BELOW)
        logs = -softplus(-eta - np.log(d)), -softplus(eta + np.log(d))
        if upper:
            tail = log_beta_cdf(value + 1, 1 / d, *logs)
        else:
            tail = log_beta_cdf(1 / d, value + 1, *logs[::-1])
        if (d > _POISSON_BELOW).all():
            return tail
        return np.where(d > _POISSON_BELOW, tail, log_gamma_cdf(value + 1, eta, not upper))

    def log_mean_share(
        self, value: Array, eta: Array, y: Observed, extras: Extras, upper: bool
    ) -> Array:
        d = _dispersion(extras)
        biased = eta + np.log1p(d), y, {"dispersion": d / (1 + d)}
        return above_zero(value, upper, lambda fewer: self.log_cdf(fewer, *biased, upper))

    def spare_rows(self, y: Observed) -> Array:
        return 1.0 * (y["y"] > 0)

    def simulate(self, rng: np.random.Generator, eta: Array, y: Observed, extras: Extras) -> Array:
        d = _dispersion(extras)
        return draw_counts(rng, rng.gamma(1 / d, d * np.exp(eta)))

    def information(self) -> Information:
        if self.extras:
            raise unsuitable("its information depends on the dispersion, unless that is fixed")
        return CountInformation(self.fixed["dispersion"])

    def pymc_log_density(self, value: Tensor, eta: Tensor, y: Observed, extras: Extras) -> Tensor:
        """PyMC's own density drifts as the dispersion falls."""
        import pytensor.tensor as pt

        d, count = pt.maximum(extras["dispersion"], NO_DISPERSION), pt.cast(value, "float64")
        kernel = count * eta - (count + 1 / d) * pt.softplus(eta + pt.log(d))
        return kernel + pymc_log_rising(count, d) - pt.gammaln(count + 1)

    def pymc_log_tail(self, value: Array, eta: Tensor, extras: Extras, upper: bool) -> Tensor:
        import pytensor.tensor as pt

        d = pt.maximum(extras["dispersion"], _PYMC_LEAST_DISPERSION)
        if upper:
            return pymc_log_beta_cdf(value + 1, 1 / d, eta + pt.log(d))
        return pymc_log_beta_cdf(1 / d, value + 1, -eta - pt.log(d))


def _dispersion(extras: Extras) -> Array:
    return np.maximum(np.atleast_1d(extras["dispersion"]), NO_DISPERSION)


def _tally(y: Observed) -> Tally:
    return Tally(y["y"])

"""Positive amounts whose variance grows as the cube of their mean."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy.special import erfcx, log_ndtr

from bayeslin._utils.arrays import Array, Tensor
from bayeslin.data.design.rows import Observed
from bayeslin.likelihoods.base import Extra, Extras, Hessian, Ratio, Roles, Score
from bayeslin.likelihoods.distribution import Tails
from bayeslin.likelihoods.links import Probit
from bayeslin.likelihoods.predicts import Predicts
from bayeslin.likelihoods.special import log1mexp
from bayeslin.likelihoods.support import positives

_LEAST_SPREAD = 1e-6  # Of mean / shape at the start, which a constant response would make 0.


@dataclass(frozen=True, repr=False)
class InverseGaussian(Tails):
    """y is inverse Gaussian, with mean exp(eta) and variance mean³ / shape.

    Parameters
    ----------
    shape
        It is in the response's units, and is estimated unless given. R's dispersion is 1 / shape.

    Examples
    --------
    >>> data = bl.datasets.load("engel")
    >>> likelihood = bl.likelihoods.InverseGaussian()
    >>> fit = bl.Model("food ~ log(income)", data, likelihood=likelihood).mle()
    >>> float(fit.coef["log(income)"].round(2))
    0.88
    """

    shape: float | None = None

    name: ClassVar[str] = "inverse-gaussian"
    predicts: ClassVar[Predicts] = Predicts.MEAN
    support: ClassVar[tuple[float, float]] = (0, np.inf)
    parameters: ClassVar[tuple[Extra, ...]] = (Extra("shape"),)

    def __post_init__(self) -> None:
        self._check_number("shape", above=0, also=[None])

    @property
    def title(self) -> str:
        return "Inverse Gaussian regression"

    @property
    def ratio(self) -> Ratio | None:
        return Ratio("mean ratio", "the mean")

    @property
    def loss_text(self) -> str:
        return "shape·(y·exp(-η) - 1)²/(2·y) - log(shape)/2"

    def observe(self, response: pd.Series, roles: Roles) -> dict[str, Array]:
        values = positives(response)
        return {"y": values, "log": np.log(values)}

    def start(self, y: Observed) -> tuple[Any, Extras]:
        mean = y.mean(y["y"])
        return np.log(mean), {"shape": mean / max(y.mean(mean / y["y"]) - 1, _LEAST_SPREAD)}

    def log_density(self, eta: Array, y: Observed, extras: Extras) -> Array:
        shape, surplus = extras["shape"], np.expm1(y["log"] - eta)
        return (np.log(shape / (2 * np.pi)) - 3 * y["log"] - shape / y["y"] * surplus**2) / 2

    def score(self, eta: Array, y: Observed, extras: Extras) -> Score:
        shape, surplus = extras["shape"], np.expm1(y["log"] - eta)
        return {
            "eta": shape * surplus * np.exp(-eta),
            "shape": (1 / shape - surplus**2 / y["y"]) / 2,
        }

    def hessian(self, eta: Array, y: Observed, extras: Extras) -> Hessian:
        shape, surplus, inverse_mean = extras["shape"], np.expm1(y["log"] - eta), np.exp(-eta)
        return {
            ("eta", "eta"): -shape * inverse_mean * (2 * surplus + 1),
            ("eta", "shape"): surplus * inverse_mean,
            ("shape", "shape"): np.full_like(eta, -0.5) / shape**2,
        }

    def confining_rows(self, y: Observed) -> Array:
        """As the mean grows, the density tends to Lévy's, so no row's loss grows without limit."""
        return np.zeros(len(y), bool)

    def concentration(self, value: Array, y: Observed, extras: Extras) -> Any:
        return extras["shape"] / value

    def log_cdf(
        self, value: Array, eta: Array, y: Observed, extras: Extras, upper: bool = False
    ) -> Array:
        """F = Φ(a) + R, with R = exp(2 shape / mu) Φ(-b) and a, b = √(shape / y) (y / mu ∓ 1)."""
        return _log_tail(value, eta, extras["shape"], upper, adds=not upper)

    def log_mean_share(
        self, value: Array, eta: Array, y: Observed, extras: Extras, upper: bool
    ) -> Array:
        """The share from below is Φ(a) - R."""
        return _log_tail(value, eta, extras["shape"], upper, adds=upper)

    def mean(self, eta: Array, y: Observed, extras: Extras) -> Array:
        return np.exp(eta)

    def simulate(self, rng: np.random.Generator, eta: Array, y: Observed, extras: Extras) -> Array:
        """Michael, Schucany and Haas's (1976) method, in a form that does not cancel."""
        mean = np.exp(eta)
        half = mean * rng.standard_normal(eta.shape) ** 2 / (2 * extras["shape"])
        factor = 1 + half + np.sqrt(half * (2 + half))
        return np.where(rng.random(factor.shape) * (1 + factor) < 1, mean * factor, mean / factor)

    def pymc_log_density(self, value: Tensor, eta: Tensor, y: Observed, extras: Extras) -> Tensor:
        import pytensor.tensor as pt

        shape, surplus = extras["shape"], pt.expm1(pt.log(value) - eta)
        return (pt.log(shape / (2 * np.pi)) - 3 * pt.log(value) - shape / value * surplus**2) / 2

    def pymc_log_cdf(
        self, value: Array, eta: Tensor, y: Observed, extras: Extras, upper: bool
    ) -> Tensor:
        import pytensor.tensor as pt

        root, ratio = pt.sqrt(extras["shape"] / value), value * pt.exp(-eta)
        a, b = root * (ratio - 1), root * (ratio + 1)
        main = Probit().pymc_log_cdf(-a if upper else a)
        gap = pt.log(pt.erfcx(b / np.sqrt(2)) / 2) - a**2 / 2 - main
        return main + (pt.log1mexp(gap) if upper else pt.softplus(gap))


def _log_tail(value: Array, eta: Array, shape: Any, upper: bool, adds: bool) -> Array:
    """Return log(Φ(a) ± R), with Φ(-a) for the upper tail."""
    root, ratio = np.sqrt(shape / value), value * np.exp(-eta)
    z, b = root * (1 - ratio if upper else ratio - 1), root * (ratio + 1)
    # Both terms hold the factor exp(-a² / 2), which is left out of their ratio where it is tiny.
    scaled = np.where(z < 0, np.log(erfcx(np.abs(z) / np.sqrt(2)) / 2), log_ndtr(z) + z * z / 2)
    gap = scaled - np.log(erfcx(b / np.sqrt(2)) / 2)
    return log_ndtr(z) + (np.log1p(np.exp(-gap)) if adds else log1mexp(gap))

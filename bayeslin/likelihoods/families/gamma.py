"""Positive amounts whose spread grows in proportion to their mean."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy.special import digamma, gammaln, zeta

from bayeslin._utils.arrays import Array, Tensor
from bayeslin.data.design.rows import Observed
from bayeslin.likelihoods.base import Extra, Extras, Hessian, Ratio, Roles, Score
from bayeslin.likelihoods.distribution import Tails
from bayeslin.likelihoods.incomplete import log_gamma_cdf, pymc_log_gamma_cdf
from bayeslin.likelihoods.information import Information, unsuitable
from bayeslin.likelihoods.predicts import Predicts
from bayeslin.likelihoods.support import positives, precisions

_LEAST_DEVIANCE = 2e-6  # At the start, which a constant response would make 0.


@dataclass(frozen=True, repr=False)
class Gamma(Tails):
    """y ~ Gamma with mean exp(eta) and variance mean² / (shape · precision).

    Parameters
    ----------
    shape
        It is estimated unless given.
    precision
        A column of known relative precisions, such as the number of claims behind an average.
    link
        "log", or "identity" or "inverse" for a mean of eta or 1 / eta.

    Examples
    --------
    >>> data = bl.datasets.load("engel")
    >>> likelihood = bl.likelihoods.Gamma()
    >>> fit = bl.Model("food ~ log(income)", data, likelihood=likelihood).mle()
    >>> float(fit.coef["log(income)"].round(2))
    0.86
    """

    shape: float | None = None
    precision: str | None = None

    name: ClassVar[str] = "gamma"
    predicts: ClassVar[Predicts] = Predicts.MEAN
    support: ClassVar[tuple[float, float]] = (0, np.inf)
    links: ClassVar[tuple[str, ...]] = ("log", "identity", "inverse")
    role_fields: ClassVar[tuple[str, ...]] = ("precision",)
    parameters: ClassVar[tuple[Extra, ...]] = (Extra("shape"),)

    def __post_init__(self) -> None:
        self._check_number("shape", above=0, also=[None])

    @property
    def convex(self) -> bool:
        return True

    @property
    def title(self) -> str:
        return "Gamma regression"

    @property
    def ratio(self) -> Ratio | None:
        return Ratio("mean ratio", "the mean")

    @property
    def loss_text(self) -> str:
        shape = "shape" if self.precision is None else "shape·precision"
        return f"{shape}·(y·exp(-η) + η - log({shape}·y)) + log Γ({shape})"

    def conditions(self, roles: Roles) -> dict[str, Array]:
        return precisions(roles)

    def observe(self, response: pd.Series, roles: Roles) -> dict[str, Array]:
        values = positives(response)
        return {"y": values, "log": np.log(values), **self.conditions(roles)}

    def start(self, y: Observed) -> tuple[Any, Extras]:
        """The mean deviance is about 1 / shape."""
        eta = np.log(y.mean(y["y"]))
        excess = y["log"] - eta
        deviance = 2 * y.mean(y.precision * (np.expm1(excess) - excess))
        return eta, {"shape": 1 / max(deviance, _LEAST_DEVIANCE)}

    def log_density(self, eta: Array, y: Observed, extras: Extras) -> Array:
        shape, excess = extras["shape"] * y.precision, y["log"] - eta
        excess -= np.exp(excess)
        excess *= shape
        excess += shape * np.log(shape) - gammaln(shape)
        excess -= y["log"]
        return excess

    def score(self, eta: Array, y: Observed, extras: Extras) -> Score:
        shape, excess = extras["shape"] * y.precision, y["log"] - eta
        surplus = np.expm1(excess)
        by_shape = excess - surplus + (np.log(shape) - digamma(shape))
        return {"eta": shape * surplus, "shape": by_shape * y.precision}

    def hessian(self, eta: Array, y: Observed, extras: Extras) -> Hessian:
        shape, ratio = extras["shape"] * y.precision, np.exp(y["log"] - eta)
        by_shape = (1 / shape - zeta(2, shape)) * y.precision**2
        return {
            ("eta", "eta"): -shape * ratio,
            ("eta", "shape"): (ratio - 1) * y.precision,
            ("shape", "shape"): by_shape + np.zeros_like(ratio),
        }

    def concentration(self, value: Array, y: Observed, extras: Extras) -> Any:
        return extras["shape"] * y.precision

    def log_cdf(
        self, value: Array, eta: Array, y: Observed, extras: Extras, upper: bool = False
    ) -> Array:
        shape = extras["shape"] * y.precision
        return log_gamma_cdf(shape, np.log(shape * value) - eta, upper)

    def log_mean_share(
        self, value: Array, eta: Array, y: Observed, extras: Extras, upper: bool
    ) -> Array:
        shape = extras["shape"] * y.precision
        return log_gamma_cdf(shape + 1, np.log(shape * value) - eta, upper)

    def information(self) -> Information:
        raise unsuitable()

    def mean(self, eta: Array, y: Observed, extras: Extras) -> Array:
        return np.exp(eta)

    def simulate(self, rng: np.random.Generator, eta: Array, y: Observed, extras: Extras) -> Array:
        shape = extras["shape"] * y.precision
        return rng.gamma(shape, np.exp(eta) / shape)

    def pymc_distribution(
        self, eta: Tensor, y: Observed, extras: Extras
    ) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        shape = extras["shape"] * y.precision
        return pm.Gamma, {"alpha": shape, "beta": shape * pm.math.exp(-eta)}

    def pymc_log_cdf(
        self, value: Array, eta: Tensor, y: Observed, extras: Extras, upper: bool
    ) -> Tensor:
        import pytensor.tensor as pt

        shape = extras["shape"] * y.precision
        return pymc_log_gamma_cdf(shape, pt.log(shape * value) - eta, upper)

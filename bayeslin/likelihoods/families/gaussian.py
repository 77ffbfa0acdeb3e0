"""Gaussian noise: least squares."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from bayeslin._utils.arrays import Array, Tensor
from bayeslin.data.design.rows import Observed
from bayeslin.likelihoods.base import Extra, Extras, Roles
from bayeslin.likelihoods.jets import Jet
from bayeslin.likelihoods.links import Probit
from bayeslin.likelihoods.location import LocationScale
from bayeslin.likelihoods.support import precisions


@dataclass(frozen=True, repr=False)
class Gaussian(LocationScale):
    """y ~ Normal(eta, sigma² / precision).

    Parameters
    ----------
    sigma
        The noise's standard deviation. It is estimated unless given.
    precision
        A column of known relative precisions, as in weighted least squares. Unlike frequency
        weights, they do not change the number of observations.
    link
        "identity", or "log" or "inverse" for a mean of exp(eta) or 1 / eta.

    Examples
    --------
    >>> data = bl.datasets.load("stackloss")
    >>> likelihood = bl.likelihoods.Gaussian()
    >>> fit = bl.Model("stack_loss ~ air_flow", data, likelihood=likelihood).mle()
    >>> float(fit.coef["air_flow"].round(2))
    1.02
    """

    sigma: float | None = None
    precision: str | None = None

    name: ClassVar[str] = "gaussian"
    quadratic: ClassVar[bool] = True
    links: ClassVar[tuple[str, ...]] = ("identity", "log", "inverse")
    levels_off_beyond: ClassVar[tuple[bool, bool]] = (False, False)
    parameters: ClassVar[tuple[Extra, ...]] = (Extra("sigma", is_scale=True),)
    role_fields: ClassVar[tuple[str, ...]] = ("precision",)

    def __post_init__(self) -> None:
        self._check_number("sigma", above=0, also=[None])

    @property
    def convex(self) -> bool:
        return True

    @property
    def title(self) -> str:
        return "Least squares" if self.precision is None else "Weighted least squares"

    @property
    def loss_text(self) -> str:
        return f"{'' if self.precision is None else 'precision·'}(y - η)²/(2·sigma²) + log sigma"

    def conditions(self, roles: Roles) -> dict[str, Array]:
        return precisions(roles)

    def noise_log_density(self, z: Array, y: Observed, extras: Extras) -> Array:
        precision = y.precision
        return z * z * (-precision / 2) + np.log(precision / (2 * np.pi)) / 2

    def noise_gradient(self, z: Array, y: Observed, extras: Extras) -> Array:
        return z * -y.precision

    def noise_curvature(self, z: Array, y: Observed, extras: Extras) -> Array:
        return np.full_like(z, -1) * y.precision

    def noise(
        self, rng: np.random.Generator, shape: tuple[int, ...], y: Observed, extras: Extras
    ) -> Array:
        return rng.standard_normal(shape) / np.sqrt(y.precision)

    def noise_log_cdf(self, z: Array, extras: Extras, upper: bool) -> Array:
        return Probit().log_cdf(-z if upper else z)

    def noise_log_cdf_jet(self, z: Jet, others: list[Jet], extras: Extras, upper: bool) -> Jet:
        return Probit().log_cdf_jet(-z if upper else z)

    def pymc_noise_log_cdf(self, z: Tensor, extras: Extras) -> Tensor:
        return Probit().pymc_log_cdf(z)

    def noise_log_moment(self, z: Array, extras: Extras) -> Array:
        return Probit().log_pdf(z)

    def pymc_distribution(
        self, eta: Tensor, y: Observed, extras: Extras
    ) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        return pm.Normal, {"mu": eta, "sigma": extras["sigma"] / np.sqrt(y.precision)}

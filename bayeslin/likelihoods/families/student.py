"""Student's t noise: robust regression with a loss that is not convex."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
from scipy.special import betaln, digamma, polygamma

from bayeslin._utils.arrays import Array, Tensor
from bayeslin.data.design.rows import Observed
from bayeslin.likelihoods.base import Extra, Extras, Hessian, Likelihood, Score
from bayeslin.likelihoods.families.laplace import Laplace
from bayeslin.likelihoods.incomplete import log_beta_cdf, pymc_log_beta_cdf
from bayeslin.likelihoods.location import LocationScale
from bayeslin.likelihoods.special import softplus


@dataclass(frozen=True, repr=False)
class Student(LocationScale):
    """y = eta + sigma · t, where t has Student's distribution.

    Parameters
    ----------
    nu
        The degrees of freedom, or "estimate". Its default prior is then Gamma(2, rate 0.1).
    sigma
        The noise's scale. It is estimated unless given.

    Examples
    --------
    >>> data = bl.datasets.load("stackloss")
    >>> likelihood = bl.likelihoods.Student(nu=3)
    >>> fit = bl.Model("stack_loss ~ air_flow", data, likelihood=likelihood).mle()
    >>> float(fit.coef["air_flow"].round(2))
    1.03
    """

    nu: float | Literal["estimate"] = 4
    sigma: float | None = None

    name: ClassVar[str] = "student"
    parameters: ClassVar[tuple[Extra, ...]] = (
        Extra("sigma", is_scale=True),
        Extra("nu", default_prior={"name": "gamma", "shape": 2, "rate": 0.1}),
    )

    def __post_init__(self) -> None:
        self._check_number("nu", above=0, also=["estimate"])
        self._check_number("sigma", above=0, also=[None])

    @property
    def title(self) -> str:
        return "Robust regression (Student)"

    @property
    def loss_text(self) -> str:
        constant = " + log(√nu·B(nu/2, ½))" if self.nu == "estimate" else ""
        return f"(nu + 1)/2·log(1 + (y - η)²/(nu·sigma²)) + log sigma{constant}"

    @property
    def pilots(self) -> tuple[Likelihood, ...]:
        return (Laplace(),)

    def start(self, y: Observed) -> tuple[Any, Extras]:
        centre, extras = super().start(y)
        return centre, {**extras, "nu": 4.0}

    def noise_log_density(self, z: Array, y: Observed, extras: Extras) -> Array:
        nu = extras["nu"]
        density = z * z
        density *= 1 / nu
        np.log1p(density, out=density)
        density *= -(nu + 1) / 2
        density -= betaln(nu / 2, 0.5) + np.log(nu) / 2
        return density

    def noise_gradient(self, z: Array, y: Observed, extras: Extras) -> Array:
        nu = extras["nu"]
        return -(nu + 1) * z / (nu + z * z)

    def noise_curvature(self, z: Array, y: Observed, extras: Extras) -> Array:
        nu = extras["nu"]
        return (nu + 1) * (z * z - nu) / (nu + z * z) ** 2

    def noise_log_cdf(self, z: Array, extras: Extras, upper: bool) -> Array:
        """F(z) is the incomplete beta function I_x(nu/2, nu/2) at logit x = 2 asinh(z / √nu)."""
        nu = extras["nu"]
        logit = 2 * np.arcsinh((-z if upper else z) / np.sqrt(nu))
        return log_beta_cdf(nu / 2, nu / 2, -softplus(-logit), -softplus(logit))

    def pymc_noise_log_cdf(self, z: Tensor, extras: Extras) -> Tensor:
        import pytensor.tensor as pt

        nu = extras["nu"]
        return pymc_log_beta_cdf(nu / 2, nu / 2, 2 * pt.arcsinh(z / pt.sqrt(nu)))

    def noise_log_moment(self, z: Array, extras: Extras) -> Array:
        """It is NaN for nu <= 1, where the noise has no mean."""
        nu = np.where(extras["nu"] > 1, extras["nu"], np.nan)
        constant = np.log(np.sqrt(nu) / (nu - 1)) - betaln(nu / 2, 0.5)
        return constant - (nu - 1) / 2 * np.log1p(z * z / nu)

    def score(self, eta: Array, y: Observed, extras: Extras) -> Score:
        score = super().score(eta, y, extras)
        if self.nu == "estimate":
            nu, square = extras["nu"], self.standardise(eta, y, extras)[0] ** 2
            gammas = digamma((nu + 1) / 2) - digamma(nu / 2)
            score["nu"] = (gammas - np.log1p(square / nu) + (square - 1) / (nu + square)) / 2
        return score

    def hessian(self, eta: Array, y: Observed, extras: Extras) -> Hessian:
        hessian = super().hessian(eta, y, extras)
        if self.nu == "estimate":
            nu, (z, sigma) = extras["nu"], self.standardise(eta, y, extras)
            spread = nu + z * z
            tilt = (z * z - 1) / spread**2
            gammas = polygamma(1, (nu + 1) / 2) - polygamma(1, nu / 2)
            hessian["eta", "nu"] = z * tilt / sigma
            hessian["sigma", "nu"] = z * z * tilt / sigma
            hessian["nu", "nu"] = gammas / 4 + (z * z / (nu * spread) - tilt) / 2
        return hessian

    def noise(
        self, rng: np.random.Generator, shape: tuple[int, ...], y: Observed, extras: Extras
    ) -> Array:
        return rng.standard_t(extras["nu"], shape)

    def pymc_distribution(
        self, eta: Tensor, y: Observed, extras: Extras
    ) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        return pm.StudentT, {"nu": extras["nu"], "mu": eta, "sigma": extras["sigma"]}

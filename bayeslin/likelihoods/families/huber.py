"""Huber's noise: Gaussian in the middle, with Laplace's tails."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy.special import ndtr, ndtri

from bayeslin._utils.arrays import Array, Tensor
from bayeslin.data.design.rows import Observed
from bayeslin.likelihoods.base import Extra, Extras, Hessian, RowExpansion
from bayeslin.likelihoods.links import Probit
from bayeslin.likelihoods.location import LocationScale


@dataclass(frozen=True, repr=False)
class Huber(LocationScale):
    """p(y) ∝ exp(-huber(z)) / sigma, with z = (y - eta) / sigma.

    huber(z) is z²/2 up to `delta`, and delta·|z| - delta²/2 beyond.

    Parameters
    ----------
    delta
        Where the loss turns from quadratic to linear, in units of sigma.
    sigma
        The noise's scale. It is estimated unless given.

    Examples
    --------
    >>> data = bl.datasets.load("stackloss")
    >>> likelihood = bl.likelihoods.Huber()
    >>> fit = bl.Model("stack_loss ~ air_flow", data, likelihood=likelihood).mle()
    >>> float(fit.coef["air_flow"].round(2))
    1.07
    """

    delta: float = 1.345
    sigma: float | None = None

    name: ClassVar[str] = "huber"
    parameters: ClassVar[tuple[Extra, ...]] = (Extra("sigma", is_scale=True),)

    def __post_init__(self) -> None:
        self._check_number("delta", above=0)
        self._check_number("sigma", above=0, also=[None])

    @property
    def convex(self) -> bool:
        return True

    @property
    def averaged(self) -> "Huber":
        return _Averaged(self.delta, self.sigma)

    @property
    def title(self) -> str:
        return "Robust regression (Huber)"

    @property
    def loss_text(self) -> str:
        return f"huber_{self.delta:g}((y - η)/sigma) + log sigma"

    @cached_property
    def _masses(self) -> tuple[float, float]:
        """The integrals of exp(-huber(z)) over the middle and over both tails."""
        middle = np.sqrt(2 * np.pi) * (2 * ndtr(self.delta) - 1)
        return middle, 2 * np.exp(-(self.delta**2) / 2) / self.delta

    def noise_log_density(self, z: Array, y: Observed, extras: Extras) -> Array:
        first = self.noise_gradient(z, y, extras)
        return first * (first / 2 + z) - np.log(sum(self._masses))

    def noise_gradient(self, z: Array, y: Observed, extras: Extras) -> Array:
        return np.minimum(np.maximum(-z, -self.delta), self.delta)

    def noise_curvature(self, z: Array, y: Observed, extras: Extras) -> Array:
        return -(np.abs(z) <= self.delta).astype(float)

    def row_expansion(self, eta: Array, y: Observed, extras: Extras) -> RowExpansion:
        z, sigma = self.standardise(eta, y, extras)
        first = self.noise_gradient(z, y, extras)
        density = first * (first / 2 + z) - np.log(sigma * sum(self._masses))
        hessian = self._hessian(z, sigma, first, self.noise_curvature(z, y, extras))
        return density, self._score(z, sigma, first), hessian

    def noise_log_cdf(self, z: Array, extras: Extras, upper: bool) -> Array:
        z, delta, (middle, tails) = -z if upper else z, self.delta, self._masses
        inner = np.sqrt(2 * np.pi) * (ndtr(-np.minimum(np.abs(z), delta)) - ndtr(-delta))
        beyond = np.log((tails / 2 + inner) / (middle + tails)) - delta * np.maximum(
            np.abs(z) - delta, 0
        )
        return np.where(z < 0, beyond, np.log1p(-np.exp(beyond)))

    def pymc_noise_log_cdf(self, z: Tensor, extras: Extras) -> Tensor:
        import pytensor.tensor as pt

        size, delta, (middle, tails) = pt.switch(z < 0, -z, z), np.float64(self.delta), self._masses
        central = pt.exp(Probit().pymc_log_cdf(-pt.minimum(size, delta)))
        inner = np.sqrt(2 * np.pi) * (central - ndtr(-delta))
        beyond = pt.log((tails / 2 + inner) / (middle + tails)) - delta * pt.maximum(
            size - delta, 0
        )
        return pt.switch(z < 0, beyond, pt.log1mexp(beyond))

    def noise_log_moment(self, z: Array, extras: Extras) -> Array:
        delta, outer = self.delta, np.clip(z, self.delta, np.finfo(float).max ** 0.5)
        inner = np.exp(-(np.minimum(z, delta) ** 2) / 2) - np.exp(-(delta**2) / 2)
        log_outer = np.log((outer + 1 / delta) / delta) + delta * (delta / 2 - outer)
        moment = np.where(z < delta, np.log(inner + np.exp(log_outer)), log_outer)
        return moment - np.log(sum(self._masses))

    def noise(
        self, rng: np.random.Generator, shape: tuple[int, ...], y: Observed, extras: Extras
    ) -> Array:
        middle, tails = self._masses
        side = rng.uniform(-1, 1, shape)
        inner = ndtri(0.5 + side * (ndtr(self.delta) - 0.5))
        outer = np.sign(side) * (self.delta + rng.standard_exponential(shape) / self.delta)
        return np.where(rng.random(shape) < middle / (middle + tails), inner, outer)

    def pymc_log_density(self, value: Tensor, eta: Tensor, y: Observed, extras: Extras) -> Tensor:
        import pytensor.tensor as pt

        size, delta = pt.abs((value - eta) / extras["sigma"]), np.float64(self.delta)
        loss = pt.switch(size <= delta, size**2 / 2, delta * size - delta**2 / 2)
        return -loss - pt.log(extras["sigma"] * sum(self._masses))


class _Averaged(Huber):
    """Huber's noise, with the second derivatives of a parabola that has its expected curvature."""

    def _hessian(self, z: Array, scale: Array, first: Array, second: Array) -> Hessian:
        middle = self._masses[0] / sum(self._masses)
        return super()._hessian(z, scale, -middle * z, np.full(z.shape, -middle))

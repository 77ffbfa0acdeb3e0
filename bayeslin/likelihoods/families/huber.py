"""Huber's noise: Gaussian in the middle, with Laplace's tails."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy.special import ndtr, ndtri

from bayeslin._utils.arrays import Array, Tensor
from bayeslin.data.design.rows import Observed
from bayeslin.likelihoods.base import Extra, Extras, RowExpansion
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
        slope = self.noise_slope(z, y, extras)
        return slope * (slope / 2 + z) - np.log(sum(self._masses))

    def noise_slope(self, z: Array, y: Observed, extras: Extras) -> Array:
        return np.minimum(np.maximum(-z, -self.delta), self.delta)

    def noise_bend(self, z: Array, y: Observed, extras: Extras) -> Array:
        return -(np.abs(z) <= self.delta).astype(float)

    def row_expansion(self, eta: Array, y: Observed, extras: Extras) -> RowExpansion:
        z, sigma = self.standardise(eta, y, extras)
        sigma, slope = np.ravel(sigma)[0], self.noise_slope(z, y, extras)
        density = slope * (slope / 2 + z) - np.log(sigma * sum(self._masses))
        hessian = self._hessian(z, sigma, slope, self.noise_bend(z, y, extras))
        return density, self._score(z, sigma, slope), hessian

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

"""Gaussian noise: least squares."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from bayeslin._utils.arrays import Array, Tensor
from bayeslin.data.design.rows import Observed
from bayeslin.likelihoods.base import Extra, Extras, Roles
from bayeslin.likelihoods.location import LocationScale
from bayeslin.likelihoods.support import positives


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
    """

    sigma: float | None = None
    precision: str | None = None

    name: ClassVar[str] = "gaussian"
    quadratic: ClassVar[bool] = True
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
        return {"precision": positives(roles["precision"])} if "precision" in roles else {}

    def noise_log_density(self, z: Array, y: Observed, extras: Extras) -> Array:
        precision = y.precision
        return z * z * (-precision / 2) + np.log(precision / (2 * np.pi)) / 2

    def noise_slope(self, z: Array, y: Observed, extras: Extras) -> Array:
        return z * -y.precision

    def noise_bend(self, z: Array, y: Observed, extras: Extras) -> Array:
        return np.full_like(z, -1) * y.precision

    def noise(
        self, rng: np.random.Generator, shape: tuple[int, ...], y: Observed, extras: Extras
    ) -> Array:
        return rng.standard_normal(shape) / np.sqrt(y.precision)

    def pymc_distribution(
        self, eta: Tensor, y: Observed, extras: Extras
    ) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        return pm.Normal, {"mu": eta, "sigma": extras["sigma"] / np.sqrt(y.precision)}

"""Laplace noise: least absolute deviations, and quantile regression."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.special import ndtri

from bayeslin._utils.arrays import Array, Tensor
from bayeslin.data.design.rows import Observed
from bayeslin.likelihoods.base import Extra, Extras, Hessian, Pieces
from bayeslin.likelihoods.location import LocationScale

_ZERO_RESIDUAL = 1e-9  # Of the mean one. The fit passes through a row for each coefficient.
_INTERVAL_REACH = 1.96  # The bandwidth is the best for a 95% interval.


@dataclass(frozen=True, repr=False)
class Laplace(LocationScale):
    """p(y) = 2 q (1 - q) / scale · exp(-2 check_q(y - eta) / scale), so eta is y's q-quantile.

    At the median this is exp(-|y - eta| / scale) / (2 scale).

    Parameters
    ----------
    scale
        The noise's scale. It is estimated unless given.
    quantile
        The quantile q that the predictor models.

    Examples
    --------
    >>> data = bl.datasets.load("engel")
    >>> likelihood = bl.likelihoods.Laplace(quantile=0.9)
    >>> fit = bl.Model("food ~ income", data, likelihood=likelihood).mle()
    >>> float(fit.coef["income"].round(2))
    0.69
    """

    scale: float | None = None
    quantile: float = 0.5

    name: ClassVar[str] = "laplace"
    piecewise_linear: ClassVar[bool] = True
    parameters: ClassVar[tuple[Extra, ...]] = (Extra("scale", is_scale=True),)

    def __post_init__(self) -> None:
        self._check_number("scale", above=0, also=[None])
        self._check_number("quantile", above=0, below=1)

    @property
    def convex(self) -> bool:
        return True

    @property
    def title(self) -> str:
        if self.quantile == 0.5:
            return "Robust regression (Laplace)"
        return f"Quantile regression (q = {self.quantile:g})"

    @property
    def loss_text(self) -> str:
        error = "|y - η|" if self.quantile == 0.5 else f"2·check_{self.quantile:g}(y - η)"
        return f"{error}/scale + log scale"

    def noise_log_density(self, z: Array, y: Observed, extras: Extras) -> Array:
        q = self.quantile  # 2 check_q(z) = |z| + (2q - 1) z
        density = np.log(2 * q * (1 - q)) - np.abs(z)
        return density if q == 0.5 else density + (1 - 2 * q) * z

    def noise_gradient(self, z: Array, y: Observed, extras: Extras) -> Array:
        return (1 - 2 * self.quantile) - np.sign(z)

    def noise_log_cdf(self, z: Array, extras: Extras, upper: bool) -> Array:
        z, q = (-z, 1 - self.quantile) if upper else (z, self.quantile)
        beyond = np.log1p((q - 1) * np.exp(-2 * q * np.abs(z)))
        return np.where(z < 0, np.log(q) + 2 * (1 - q) * z, beyond)

    def hessian(self, eta: Array, y: Observed, extras: Extras) -> Hessian:
        """Return the expected second derivatives, since the observed ones vanish between kinks."""
        q, unit = self.quantile, np.full_like(eta, -1) / extras["scale"] ** 2
        return {("eta", "eta"): 4 * q * (1 - q) * unit, ("scale", "scale"): unit}

    def pieces(self, y: Observed) -> Pieces:
        slopes = np.array([-2 * self.quantile, 2 * (1 - self.quantile)])[None, :, None]
        return Pieces(np.broadcast_to(slopes[..., None], (1, 2, 1, len(y))), -slopes * y["y"])

    def se_factor(self, eta: Array, y: Observed, rank: int, extras: Extras) -> float:
        """Return the model's density at the quantile over the residuals' own.

        The variance of a fitted quantile is q (1 - q) / density², whatever the noise. Laplace's
        peak overstates the density of most noise, so it is measured from the spacing of the
        residuals' quantiles (Siddiqui's estimate, with Hall and Sheather's bandwidth).
        """
        q, residuals = self.quantile, y["y"] - eta
        loose = np.abs(residuals) > _ZERO_RESIDUAL * np.abs(residuals).mean()
        if loose.sum() < 2:
            return np.nan
        z = ndtri(q)
        shape = 1.5 * np.exp(-z * z) / (2 * np.pi) / (2 * z * z + 1)
        band = (_INTERVAL_REACH**2 * shape / y.count) ** (1 / 3)
        levels = np.clip([q - band, q + band], 0, 1)
        weights = y.weigh(loose.astype(float))
        low, high = np.quantile(residuals, levels, weights=weights, method="inverted_cdf")
        density = (levels[1] - levels[0]) / (high - low) if high > low else np.nan
        return float(np.squeeze(2 * q * (1 - q) / extras["scale"] / density))

    def noise(
        self, rng: np.random.Generator, shape: tuple[int, ...], y: Observed, extras: Extras
    ) -> Array:
        above, below = rng.standard_exponential((2, *shape))
        return (above / self.quantile - below / (1 - self.quantile)) / 2

    def pymc_distribution(
        self, eta: Tensor, y: Observed, extras: Extras
    ) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        q = np.float64(self.quantile)
        if q == 0.5:
            return pm.Laplace, {"mu": eta, "b": extras["scale"]}
        rate = 2 * np.sqrt(q * (1 - q)) / extras["scale"]
        return pm.AsymmetricLaplace, {"mu": eta, "b": rate, "kappa": np.sqrt(q / (1 - q))}

"""The Laplace prior: the L1 penalty of the lasso."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from bayeslin._utils.arrays import Array, Tensor
from bayeslin.priors.base import Density, Scales, coefficient_text
from bayeslin.priors.bounds import Symmetric
from bayeslin.priors.learning import learnt_if_asked
from bayeslin.priors.shrinkage import Shrinkage


@dataclass(frozen=True, repr=False)
class Laplace(Shrinkage):
    """The penalty lam · ‖w‖₁. With no number it is weak and scaled to the data.

    Parameters
    ----------
    lam
        The rate. "cv" and "evidence" choose it from the data. "learn" makes the scale a
        parameter, ``prior_scale``, for sampling.
    scale
        1 / lam, instead.
    lower, upper
        Bounds on each coefficient as it is reported.
    standardize
        Whether the numbers apply to the coefficients of standardised columns.
    folds, rule
        For ``lam="cv"``: the number of folds, and "min" for the best score or "1se" for the
        strongest penalty within one standard error of it.

    Examples
    --------
    >>> plant = bl.datasets.load("stackloss")
    >>> prior = bl.priors.Laplace(lam=10)
    >>> bl.Model("stack_loss ~ .", plant, prior=prior).map().coef.round(2).to_list()
    [-38.41, 0.93, 0.0, 0.0]
    """

    name: ClassVar[str] = "laplace"
    regression_name: ClassVar[str] = "Lasso"
    degree: ClassVar[int] = 1

    @property
    def penalty_text(self) -> str:
        if self.strength is None:
            return "‖w/scale‖₁"
        return f"{self.strength:g}·‖{coefficient_text(self.standardize)}‖₁"

    def resolve(self, scales: Scales) -> Density:
        if self.lam == 0:
            return self.level(scales)
        return learnt_if_asked(self, self.cut(LaplaceDensity(self.widths(scales)), scales), scales)


@dataclass(frozen=True, eq=False)
class LaplaceDensity(Symmetric):
    """exp(-|v| / scale) / (2 scale)."""

    convex: ClassVar[bool] = True

    @property
    def width(self) -> Array:
        return self.scale

    @property
    def l1(self) -> Array:
        return 1 / self.scale

    def penalty(self, values: Array) -> Array:
        return np.abs(values) / self.scale

    def log_peak(self) -> float:
        return -np.log(2)

    def log_cdf(self, z: Array) -> Array:
        return np.minimum(z, 0) + np.log1p(-np.exp(-np.maximum(z, 0)) / 2)

    def quantile(self, log_share: Array) -> Array:
        left = log_share + np.log(2)
        return np.where(left < 0, left, -np.log(-2 * np.expm1(log_share)))

    def variance(self, local: Array, s: Any) -> Array:
        return local * (self.scale * s) ** 2

    def draw_local(self, rng: np.random.Generator, values: Array, local: Array, s: Any) -> Array:
        return draw_laplace_variance(rng, np.abs(values) / (self.scale * s))

    def describe(self, position: int) -> str:
        stretch = f"·{self.scaled_by}" if self.scaled_by else ""
        return f"Laplace(scale {self.scale[position]:.4g}{stretch})"

    def pymc(self, name: str, positive: bool, stretch: Tensor, **shape: Any) -> Tensor:
        import pymc as pm

        if self.on_half_line(positive):
            return pm.Exponential(name, scale=self.scale * stretch, **shape)
        if self.bounded:
            return self.pymc_cut(name, pm.Laplace.dist(0, self.scale * stretch), positive, **shape)
        return pm.Laplace(name, 0, self.scale * stretch, **shape)


def draw_laplace_variance(rng: np.random.Generator, size: Array) -> Array:
    """Draw V given |u| = `size`, where V ~ Exponential(mean 2) and u given V is Normal(0, V).

    1 / V is inverse Gaussian with mean 1 / size. This is Michael, Schucany and Haas's method,
    written for V so that nothing cancels as the size nears 0.
    """
    half = rng.standard_normal(size.shape) ** 2 / 2
    larger = size + half + np.sqrt(half * (half + 2 * size))
    return np.where(rng.random(size.shape) * (larger + size) <= larger, larger, size**2 / larger)

"""The Laplace prior: the L1 penalty of the lasso."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from bayeslin.arrays import Array, Tensor
from bayeslin.priors.base import Density, Scales, Shrinkage, coefficient_text


@dataclass(frozen=True, repr=False)
class Laplace(Shrinkage):
    """The penalty lam · ‖w‖₁. With no number it is weak and scaled to the data.

    Parameters
    ----------
    lam
        The rate.
    scale
        1 / lam, instead.
    standardize
        Whether the numbers apply to the coefficients of standardised columns.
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
        return Density() if self.lam == 0 else LaplaceDensity(self.widths(scales))


@dataclass(frozen=True, eq=False)
class LaplaceDensity(Density):
    """exp(-|v| / scale) / (2 scale)."""

    scale: Array

    proper: ClassVar[bool] = True
    quadratic: ClassVar[bool] = False

    @property
    def l1(self) -> Array:
        return 1 / self.scale

    def penalty(self, values: Array) -> Array:
        return np.abs(values) / self.scale

    def log_constant(self, positive: bool) -> Array:
        return -np.log(self.scale * (1 if positive else 2))

    def describe(self, position: int) -> str:
        stretch = f"·{self.scaled_by}" if self.scaled_by else ""
        return f"Laplace(scale {self.scale[position]:.4g}{stretch})"

    def pymc(self, name: str, positive: bool, stretch: Tensor, **shape: Any) -> Tensor:
        import pymc as pm

        if positive:
            return pm.Exponential(name, scale=self.scale * stretch, **shape)
        return pm.Laplace(name, 0, self.scale * stretch, **shape)

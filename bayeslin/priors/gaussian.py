"""The Gaussian prior: the L2 penalty of ridge regression."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.special import log_ndtr

from bayeslin.arrays import Array, Tensor
from bayeslin.priors.base import Density, Scales, Shrinkage, coefficient_text, units


@dataclass(frozen=True, repr=False)
class Gaussian(Shrinkage):
    """The penalty (lam / 2) · ‖w - mean‖². With no number it is weak and scaled to the data.

    Parameters
    ----------
    lam
        The precision.
    scale
        The standard deviation, lam^-½, instead.
    mean
        The centre.
    standardize
        Whether the numbers apply to the coefficients of standardised columns.
    """

    mean: float = 0

    name: ClassVar[str] = "gaussian"
    regression_name: ClassVar[str] = "Ridge"
    degree: ClassVar[int] = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_number("mean")

    @property
    def penalty_text(self) -> str:
        vector = coefficient_text(self.standardize, self.mean)
        if self.strength is None:
            return f"½·‖({vector})/scale‖²" if self.mean else "½·‖w/scale‖²"
        return f"({self.strength:g}/2)·‖{vector}‖²"

    def resolve(self, scales: Scales) -> Density:
        if self.lam == 0:
            return Density()
        return NormalDensity(self.widths(scales), self.mean / units(self.standardize, scales))


@dataclass(frozen=True, eq=False)
class NormalDensity(Density):
    """Normal(mean, scale)."""

    scale: Array
    mean: Array

    proper: ClassVar[bool] = True

    @property
    def centre(self) -> Array:
        return self.mean

    def penalty(self, values: Array) -> Array:
        return ((values - self.mean) / self.scale) ** 2 / 2

    def precision(self, values: Array) -> Array:
        return self.scale**-2.0

    def log_constant(self, positive: bool) -> Array:
        kept = log_ndtr(self.mean / self.scale) if positive else 0
        return -np.log(np.sqrt(2 * np.pi) * self.scale) - kept

    def describe(self, position: int) -> str:
        stretch = f"·{self.scaled_by}" if self.scaled_by else ""
        return f"Normal(mean {self.mean[position]:.4g}, sd {self.scale[position]:.4g}{stretch})"

    def pymc(self, name: str, positive: bool, stretch: Tensor, **shape: Any) -> Tensor:
        import pymc as pm

        if not positive:
            return pm.Normal(name, self.mean, self.scale * stretch, **shape)
        if self.mean.any():
            return pm.TruncatedNormal(name, self.mean, self.scale * stretch, lower=0, **shape)
        return pm.HalfNormal(name, self.scale * stretch, **shape)

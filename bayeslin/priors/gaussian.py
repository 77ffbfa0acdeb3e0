"""The Gaussian prior: the L2 penalty of ridge regression."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from bayeslin._utils.arrays import Array, Tensor
from bayeslin.priors.base import Density, Scales, coefficient_text, units
from bayeslin.priors.learning import learnt_if_asked
from bayeslin.priors.shrinkage import Shrinkage


@dataclass(frozen=True, repr=False)
class Gaussian(Shrinkage):
    """The penalty (lam / 2) · ‖w - mean‖². With no number it is weak and scaled to the data.

    Parameters
    ----------
    lam
        The precision. "cv" and "evidence" choose it from the data. "learn" makes the scale a
        parameter, ``prior_scale``, for sampling.
    scale
        The standard deviation, lam^-½, instead.
    mean
        The centre.
    standardize
        Whether the numbers apply to the coefficients of standardised columns.
    folds, rule
        For ``lam="cv"``: the number of folds, and "min" for the best score or "1se" for the
        strongest penalty within one standard error of it.

    Examples
    --------
    >>> plant = bl.datasets.load("stackloss")
    >>> prior = bl.priors.Gaussian(scale=0.5)
    >>> bl.Model("stack_loss ~ .", plant, prior=prior).map().coef.round(2).to_list()
    [-39.27, 0.78, 0.95, -0.12]
    """

    mean: float = 0

    name: ClassVar[str] = "gaussian"
    regression_name: ClassVar[str] = "Ridge"
    degree: ClassVar[int] = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_number("mean")

    @property
    def weak(self) -> bool:
        return super().weak and not self.mean

    @property
    def penalty_text(self) -> str:
        vector = coefficient_text(self.standardize, self.mean)
        if self.strength is None:
            return f"½·‖({vector})/scale‖²" if self.mean else "½·‖w/scale‖²"
        return f"({self.strength:g}/2)·‖{vector}‖²"

    def resolve(self, scales: Scales) -> Density:
        density = NormalDensity(self.widths(scales), self.mean / units(self.standardize, scales))
        return learnt_if_asked(self, density, scales)


@dataclass(frozen=True, eq=False)
class NormalDensity(Density):
    """Normal(mean, scale)."""

    scale: Array
    mean: Array

    proper: ClassVar[bool] = True
    convex: ClassVar[bool] = True
    quadratic: ClassVar[bool] = True
    normal_mixture: ClassVar[bool] = True

    @property
    def centre(self) -> Array:
        return self.mean

    def penalty(self, values: Array) -> Array:
        return ((values - self.mean) / self.scale) ** 2 / 2

    def gradient(self, values: Array) -> Array:
        return self.precision(values) * (values - self.mean)

    def precision(self, values: Array) -> Array:
        return self.scale**-2.0

    def log_constant(self, positive: bool) -> Array:
        kept = log_ndtr(self.mean / self.scale) if positive else 0
        return -np.log(np.sqrt(2 * np.pi) * self.scale) - kept

    def variance(self, local: Array, s: Any) -> Array:
        return local * (self.scale * s) ** 2

    def unstretched_draws(self, rng: np.random.Generator, count: int, positive: bool) -> Array:
        kept = log_ndtr(self.mean / self.scale) if positive else 0
        log_above = kept - rng.standard_exponential((count, len(self.scale)))
        return self.mean - self.scale * ndtri_exp(log_above)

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

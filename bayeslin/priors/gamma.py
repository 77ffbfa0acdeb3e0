"""The gamma prior, for a positive extra."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.special import gammaln, xlogy

from bayeslin._utils.arrays import Array, Tensor
from bayeslin.errors import SpecError
from bayeslin.priors.base import Density, Prior, Scales


@dataclass(frozen=True, repr=False)
class Gamma(Prior):
    """A density proportional to v^(shape - 1) · exp(-rate · v), for ``prior_on``.

    Parameters
    ----------
    shape
        Above 1 the density vanishes at zero.
    rate
        With no number it is weak and scaled to the data.

    Examples
    --------
    >>> plant = bl.datasets.load("stackloss")
    >>> prior = bl.priors.Gamma(shape=4, rate=2)
    >>> model = bl.Model("stack_loss ~ .", plant, prior_on={"sigma": prior})
    >>> round(model.map().extras["sigma"], 2)
    2.76
    """

    shape: float = 2
    rate: float | None = None

    name: ClassVar[str] = "gamma"

    def __post_init__(self) -> None:
        self._check_number("shape", above=0)
        self._check_number("rate", above=0, also=[None])

    @property
    def penalty_text(self) -> str:
        rate = "rate" if self.rate is None else f"{self.rate:g}"
        return f"Σ ({rate}·w - {self.shape - 1:g}·log w)"

    def resolve(self, scales: Scales) -> Density:
        if not scales.positive:
            raise SpecError(
                "The gamma prior is for a positive parameter, such as prior_on={'sigma': ...}. "
                "Coefficients can be negative: use 'gaussian', 'laplace' or 'student'."
            )
        rate = 1 / scales.weak if self.rate is None else np.full_like(scales.weak, self.rate)
        return GammaDensity(self.shape, rate)


@dataclass(frozen=True, eq=False)
class GammaDensity(Density):
    """Gamma(shape, rate) on v to the `power`."""

    shape: float
    rate: Array

    proper: ClassVar[bool] = True
    convex: ClassVar[bool] = True

    @property
    def width(self) -> Array:
        return self.shape / self.rate

    def penalty(self, values: Array) -> Array:
        declared = values ** float(self.power)
        return self.rate * declared - xlogy(self.shape - 1, declared)

    def gradient(self, values: Array) -> Array:
        pull = self.rate * values ** (self.power - 1.0)
        return self.power * (pull if self.shape == 1 else pull - (self.shape - 1) / values)

    def curvature(self, values: Array) -> Array:
        pull = (self.power - 1) * self.rate * values ** float(self.power) + (self.shape - 1)
        return np.where(pull == 0, 0, self.power * pull / values**2)

    def log_constant(self, positive: bool) -> Array:
        return self.shape * np.log(self.rate) - gammaln(self.shape)

    def unstretched_draws(self, rng: np.random.Generator, count: int, positive: bool) -> Array:
        return rng.gamma(self.shape, 1 / self.rate, (count, len(self.rate))) ** (1 / self.power)

    def describe(self, position: int) -> str:
        return f"Gamma(shape {self.shape:.4g}, rate {self.rate[position]:.4g})"

    def pymc(self, name: str, positive: bool, stretch: Tensor, **shape: Any) -> Tensor:
        import pymc as pm

        return pm.Gamma(name, np.float64(self.shape), self.rate, **shape)

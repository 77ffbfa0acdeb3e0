"""The elastic net: L1 for selection, and L2 to keep correlated columns together."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import erfcx

from bayeslin._utils.arrays import Array, Tensor
from bayeslin.priors.base import Density, Prior, Scales
from bayeslin.priors.gaussian import Gaussian, NormalDensity
from bayeslin.priors.laplace import Laplace, draw_laplace_variance


@dataclass(frozen=True, repr=False)
class ElasticNet(Prior):
    """The penalty l1 · ‖w‖₁ + (l2 / 2) · ‖w‖². With no number, a weight is weak and data-scaled.

    Parameters
    ----------
    l1, l2
        The two penalties' weights.
    standardize
        Whether the numbers apply to the coefficients of standardised columns.

    Examples
    --------
    >>> plant = bl.datasets.load("stackloss")
    >>> prior = bl.priors.ElasticNet(l1=10, l2=1)
    >>> bl.Model("stack_loss ~ .", plant, prior=prior).map().coef.round(2).to_list()
    [-37.83, 0.92, 0.0, 0.0]
    """

    l1: float | None = None
    l2: float | None = None
    standardize: bool = False

    name: ClassVar[str] = "elastic-net"
    regression_name: ClassVar[str] = "Elastic net"

    def __post_init__(self) -> None:
        self._check_number("l1", least=0, also=[None])
        self._check_number("l2", least=0, also=[None])
        self._check_flag("standardize")

    @property
    def _parts(self) -> tuple[Laplace, Gaussian]:
        lasso = Laplace(self.l1, standardize=self.standardize)
        return lasso, Gaussian(self.l2, standardize=self.standardize)

    @property
    def flat(self) -> bool:
        return self.l1 == self.l2 == 0

    @property
    def weak(self) -> bool:
        return self.l1 is None and self.l2 is None

    @property
    def penalty_text(self) -> str:
        return " + ".join(part.penalty_text for part in self._parts)

    def with_lam(self, lam: float) -> Self:
        """Return the prior with l1 = `lam`. It keeps its ratio of l2 to l1, or takes 1."""
        if self.l1 == 0:
            return replace(self, l2=lam)
        ratio = 1.0 if self.l2 is None else self.l2 / (self.l1 or self.l2 or 1.0)
        return replace(self, l1=lam, l2=lam * ratio)

    def resolve(self, scales: Scales) -> Density:
        lasso, ridge = self._parts
        if self.l1 == 0 or self.l2 == 0:
            return (ridge if self.l1 == 0 else lasso).resolve(scales)
        return ElasticDensity(1 / lasso.widths(scales), ridge.widths(scales))


@dataclass(frozen=True, eq=False)
class ElasticDensity(Density):
    """A density proportional to exp(-rate · |v| - v² / (2 sd²))."""

    rate: Array
    sd: Array

    proper: ClassVar[bool] = True
    convex: ClassVar[bool] = True
    normal_mixture: ClassVar[bool] = True

    @property
    def l1(self) -> Array:
        return self.rate

    def penalty(self, values: Array) -> Array:
        return self.rate * np.abs(values) + (values / self.sd) ** 2 / 2

    def precision(self, values: Array) -> Array:
        return self.sd**-2.0

    def log_constant(self, positive: bool) -> Array:
        half = self.sd * np.sqrt(np.pi / 2) * erfcx(self.rate * self.sd / np.sqrt(2))
        return -np.log(half * (1 if positive else 2))

    def variance(self, local: Array, s: Any) -> Array:
        return 1 / (self.rate**2 / local + self.sd**-2.0)

    def draw_local(self, rng: np.random.Generator, values: Array, local: Array, s: Any) -> Array:
        return draw_laplace_variance(rng, self.rate * np.abs(values))

    def unstretched_draws(self, rng: np.random.Generator, count: int, positive: bool) -> Array:
        sizes = NormalDensity(self.sd, -self.rate * self.sd**2).unstretched_draws(rng, count, True)
        return sizes if positive else sizes * rng.choice([-1, 1], sizes.shape)

    def describe(self, position: int) -> str:
        return f"ElasticNet(l1 {self.rate[position]:.4g}, l2 {self.sd[position] ** -2:.4g})"

    def pymc(self, name: str, positive: bool, stretch: Tensor, **shape: Any) -> Tensor:
        """Each half is the tail of a normal beyond its mean, so PyMC normalises it on its own."""
        import pymc as pm

        variable = super().pymc(name, positive, stretch, **shape)
        half = pm.TruncatedNormal.dist(-self.rate * self.sd**2, self.sd, lower=0)
        log_density = pm.logp(half, abs(variable)) - np.log(1 if positive else 2)
        pm.Potential(f"{name}_prior", log_density.sum())
        return variable

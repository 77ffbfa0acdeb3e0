"""Priors that take `lower` and `upper`, and symmetric densities that are cut off there."""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from bayeslin._utils.arrays import Array, Tensor
from bayeslin.errors import SpecError
from bayeslin.priors.base import Density, Prior, Scales


@dataclass(frozen=True, repr=False)
class Boundable(Prior):
    """A prior that may be confined to an interval. The bounds are on the parameter as reported."""

    lower: float | None = field(default=None, kw_only=True)
    upper: float | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, absent in (("lower", -np.inf), ("upper", np.inf)):
            if isinstance(bound := getattr(self, name), float) and bound == absent:
                object.__setattr__(self, name, None)
            self._check_number(name, also=[None])
        if self.lower is not None and self.upper is not None and self.lower >= self.upper:
            raise SpecError(
                f"The {self.name} prior's 'lower' ({self.lower:g}) must be below its 'upper' "
                f"({self.upper:g}). To fix a coefficient at a number, use an offset."
            )

    @property
    def bounded(self) -> bool:
        return self.lower is not None or self.upper is not None

    @property
    def bounds_text(self) -> str:
        ends = {"≥": self.lower, "≤": self.upper}
        return " and ".join(f"w {sign} {at:g}" for sign, at in ends.items() if at is not None)

    def cut(self, density: Density, scales: Scales) -> Density:
        """Return the density with the prior's bounds."""
        if scales.positive and self.upper is not None and self.upper <= 0:
            raise SpecError(
                f"The {self.name} prior's 'upper' ({self.upper:g}) leaves no room for a parameter "
                "that cannot be negative."
            )
        lower = -np.inf if self.lower is None else float(self.lower)
        upper = np.inf if self.upper is None else float(self.upper)
        return replace(density, lower=lower, upper=upper) if self.bounded else density

    def level(self, scales: Scales) -> Density:
        """Return the density that is constant between the bounds."""
        finite = self.upper is not None and (self.lower is not None or scales.positive)
        if not finite:
            return self.cut(Density(), scales)
        lower, upper = self.cut(Density(), scales).ends(scales.positive)
        return UniformDensity(np.full(len(scales.weak), upper - lower), lower=lower, upper=upper)


@dataclass(frozen=True, eq=False)
class UniformDensity(Density):
    """1 / length between two bounds."""

    length: Array

    proper: ClassVar[bool] = True
    convex: ClassVar[bool] = True

    @property
    def width(self) -> Array:
        return self.length / 2

    @property
    def centre(self) -> Array:
        return self.lower + self.length / 2

    def log_constant(self, positive: bool) -> Array:
        return -np.log(self.length)

    def unstretched_draws(self, rng: np.random.Generator, count: int, positive: bool) -> Array:
        return rng.uniform(self.lower, self.upper, (count, len(self.length)))

    def describe(self, position: int) -> str:
        return "uniform"

    def pymc(self, name: str, positive: bool, stretch: Tensor, **shape: Any) -> Tensor:
        import pymc as pm

        return pm.Uniform(name, np.float64(self.lower), np.float64(self.upper), **shape)


@dataclass(frozen=True, eq=False)
class Symmetric(Density):
    """The density of centre + scale · z, where z is symmetric about 0, cut off at its `ends`."""

    scale: Array

    proper: ClassVar[bool] = True
    normal_mixture: ClassVar[bool] = True

    def log_peak(self) -> float:
        """Return the log density of z at 0."""
        raise NotImplementedError

    def log_cdf(self, z: Array) -> Array:
        """Return the log of z's distribution function."""
        raise NotImplementedError

    def quantile(self, log_share: Array) -> Array:
        """Invert `log_cdf`."""
        raise NotImplementedError

    def _kept(self, positive: bool) -> tuple[Array, Array, Array]:
        """Return a sign, and `log_cdf` at the ends of sign · z.

        The sign puts the interval on the left, where the logs keep their digits however far out.
        """
        low, high = ((end - self.centre) / self.scale for end in self.ends(positive))
        sign = np.where(high >= -low, -1.0, 1.0)
        left, right = np.sort([sign * low, sign * high], axis=0)
        return sign, self.log_cdf(left), self.log_cdf(right)

    def log_constant(self, positive: bool) -> Array:
        _, left, right = self._kept(positive)
        return self.log_peak() - np.log(self.scale) - right - np.log(-np.expm1(left - right))

    def unstretched_draws(self, rng: np.random.Generator, count: int, positive: bool) -> Array:
        sign, left, right = self._kept(positive)
        log_share = right + np.log1p(np.expm1(left - right) * rng.random((count, len(self.scale))))
        values = self.centre + sign * self.scale * self.quantile(log_share)
        return np.clip(values, *self.ends(positive))

    def pymc_cut(self, name: str, whole: Tensor, positive: bool, **shape: Any) -> Tensor:
        """Declare the PyMC distribution `whole`, truncated to the `ends`."""
        import pymc as pm

        return pm.Truncated(name, whole, *self.finite_ends(positive), **shape)

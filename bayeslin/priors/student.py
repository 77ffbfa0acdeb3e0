"""Student's t prior: it shrinks small coefficients and leaves large ones alone."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.special import betaln, stdtr, stdtrit

from bayeslin._utils.arrays import Array, Tensor
from bayeslin.priors.base import Density, Scales, coefficient_text, units
from bayeslin.priors.bounds import Boundable, Symmetric


@dataclass(frozen=True, repr=False)
class Student(Boundable):
    """Student's t density, which is Cauchy's at nu = 1.

    Parameters
    ----------
    nu
        The degrees of freedom.
    scale
        The scale. With no number it is weak and scaled to the data.
    mean
        The centre.
    lower, upper
        Bounds on each coefficient as it is reported.
    standardize
        Whether the numbers apply to the coefficients of standardised columns.

    Examples
    --------
    >>> plant = bl.datasets.load("stackloss")
    >>> prior = bl.priors.Student(nu=1, scale=0.5)
    >>> bl.Model("stack_loss ~ .", plant, prior=prior).map().coef.round(2).to_list()
    [-40.87, 0.72, 1.19, -0.12]
    """

    nu: float = 3
    scale: float | None = None
    mean: float = 0
    standardize: bool = False

    name: ClassVar[str] = "student"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_number("nu", above=0)
        self._check_number("scale", above=0, also=[None])
        self._check_number("mean")
        self._check_flag("standardize")

    @property
    def weak(self) -> bool:
        return self.scale is None and not self.mean

    @property
    def penalty_text(self) -> str:
        scale = "scale" if self.scale is None else f"{self.scale:g}"
        vector = coefficient_text(self.standardize, self.mean)
        return f"{(self.nu + 1) / 2:g}·Σ log(1 + ({vector})²/({self.nu:g}·{scale}²))"

    def resolve(self, scales: Scales) -> Density:
        unit = units(self.standardize, scales)
        scale = scales.weak if self.scale is None else self.scale / unit
        return self.cut(StudentDensity(scale, self.mean / unit, self.nu), scales)


@dataclass(frozen=True, eq=False)
class StudentDensity(Symmetric):
    """StudentT(nu, mean, scale)."""

    mean: Array
    nu: float

    @property
    def centre(self) -> Array:
        return self.mean

    @property
    def tail_power(self) -> float:
        return np.inf if np.isfinite([self.lower, self.upper]).all() else self.nu

    def penalty(self, values: Array) -> Array:
        return (self.nu + 1) / 2 * np.log1p(((values - self.mean) / self.scale) ** 2 / self.nu)

    def precision(self, values: Array) -> Array:
        return (self.nu + 1) / (self.nu * self.scale**2 + (values - self.mean) ** 2)

    def curvature(self, values: Array) -> Array:
        return self.precision(values) - 2 * self.gradient(values) ** 2 / (self.nu + 1)

    def log_peak(self) -> float:
        return -np.log(self.nu) / 2 - betaln(self.nu / 2, 0.5)

    def log_cdf(self, z: Array) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(stdtr(self.nu, z))

    def quantile(self, log_share: Array) -> Array:
        return stdtrit(self.nu, np.exp(log_share))

    def variance(self, local: Array, s: Any) -> Array:
        return local * self.scale**2

    def draw_local(self, rng: np.random.Generator, values: Array, local: Array, s: Any) -> Array:
        square = ((values - self.mean) / self.scale) ** 2
        return (self.nu + square) / rng.chisquare(self.nu + 1, square.shape)

    def describe(self, position: int) -> str:
        mean, scale = self.mean[position], self.scale[position]
        return f"Student(nu {self.nu:g}, mean {mean:.4g}, scale {scale:.4g})"

    def pymc(self, name: str, positive: bool, stretch: Tensor, **shape: Any) -> Tensor:
        import pymc as pm

        settings = {"nu": np.float64(self.nu), "sigma": self.scale * stretch}
        if not (positive or self.bounded):
            return pm.StudentT(name, mu=self.mean, **settings, **shape)
        if self.on_half_line(positive) and not self.mean.any():
            return pm.HalfStudentT(name, **settings, **shape)
        return self.pymc_cut(name, pm.StudentT.dist(mu=self.mean, **settings), positive, **shape)

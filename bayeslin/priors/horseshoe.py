"""The regularised horseshoe of Piironen and Vehtari (2017), for a few large effects among many."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from bayeslin._utils.arrays import Array, Tensor
from bayeslin.errors import SpecError
from bayeslin.priors.base import Density, Prior, Scales, units
from bayeslin.priors.gaussian import NormalDensity
from bayeslin.priors.learning import half_student

_COEFFICIENTS_PER_NONZERO = 10  # Unless `expected_nonzero` is given.


@dataclass(frozen=True, repr=False)
class Horseshoe(Prior):
    """Normal coefficients with 1 / sd² = 1 / (prior_scale · local)² + 1 / slab_scale².

    Each local factor is half-Cauchy. The global ``prior_scale`` is shared by the standardised
    columns, and is half-Cauchy too unless ``prior_on`` names it. There is no mode: use `sample`.

    Parameters
    ----------
    expected_nonzero
        A guess at how many coefficients are far from zero, which sets the global scale's prior.
        By default a tenth of them.
    slab_scale
        The sd of the largest coefficients. With no number it is weak and scaled to the data.
    standardize
        Whether `slab_scale` applies to the coefficients of standardised columns.

    Examples
    --------
    >>> plant = bl.datasets.load("stackloss")
    >>> prior = bl.priors.Horseshoe(expected_nonzero=1)
    >>> list(bl.Model("stack_loss ~ .", plant, prior=prior).sample(seed=1).extras)
    ['sigma', 'prior_scale']
    """

    expected_nonzero: float | None = None
    slab_scale: float | None = None
    standardize: bool = False

    name: ClassVar[str] = "horseshoe"
    regression_name: ClassVar[str] = "Horseshoe regression"

    def __post_init__(self) -> None:
        self._check_number("expected_nonzero", above=0, also=[None])
        self._check_number("slab_scale", above=0, also=[None])
        self._check_flag("standardize")

    @property
    def learns_scale(self) -> bool:
        return True

    @property
    def weak(self) -> bool:
        return self.slab_scale is None

    @property
    def penalty_text(self) -> str:
        return "Σ -log Horseshoe(w)"

    def resolve(self, scales: Scales) -> Density:
        count = len(scales.weak)
        if not count:
            return Density()
        expected = self.expected_nonzero or count / _COEFFICIENTS_PER_NONZERO
        if expected >= count:
            raise SpecError(
                f"The horseshoe's expected_nonzero must be below the {count:,} coefficients that "
                f"it covers, not {expected:g}. If all of them matter, use the 'gaussian' prior."
            )
        slab = self.slab_scale / units(self.standardize, scales) if self.slab_scale else scales.weak
        return HorseshoeDensity(
            1 / scales.spread,
            np.zeros(count),
            slab * scales.spread,
            scaled_by=scales.scale_name,
            hyperprior=half_student(1, expected / (count - expected) * scales.resolution),
        )


@dataclass(frozen=True, eq=False)
class HorseshoeDensity(NormalDensity):
    """Normal(0, scale · stretch) given the local factors, which only the samplers hold."""

    scale: Array
    mean: Array
    slab: Array

    convex: ClassVar[bool] = False
    quadratic: ClassVar[bool] = False
    locally_scaled: ClassVar[bool] = True

    @property
    def no_mode(self) -> str:
        return (
            "There is no mode under the horseshoe prior, whose density is infinite at zero. "
            "Use sample(), or the 'laplace' prior for a sparse point estimate."
        )

    def stretch(self, reach: Array) -> tuple[Array, Array]:
        unshrunk = 1 / (1 + (reach / self.slab) ** 2)
        return reach * unshrunk**0.5, unshrunk

    def local_log_density(self, log_local: Array) -> Array:
        return -np.log(np.pi * np.cosh(log_local))

    def local_slope(self, log_local: Array) -> Array:
        return -np.tanh(log_local)

    def variance(self, local: Array, s: Any) -> Array:
        return (self.scale * self.stretch(s * local)[0]) ** 2

    def draw_local(self, rng: np.random.Generator, values: Array, local: Array, s: Any) -> Array:
        """Move e = 1 / local², whose density is exp(-m e) / (1 + e) · sqrt(1 + cap / e).

        An exponential auxiliary variable removes 1 / (1 + e). That leaves an exponential proposal,
        which Metropolis corrects for the slab's square root.
        """
        m, cap, e = (values / (self.scale * s)) ** 2 / 2, (s / self.slab) ** 2, local**-2.0
        for auxiliary, fresh, threshold in rng.standard_exponential((2, 3, *local.shape)):
            proposed = fresh / (m + auxiliary / (1 + e))
            e = np.where((1 + cap / proposed) * np.exp(2 * threshold) > 1 + cap / e, proposed, e)
        return e**-0.5

    def draw(self, rng: np.random.Generator, s: Array, positive: bool) -> Array:
        local = np.abs(rng.standard_cauchy((len(s), len(self.scale))))
        return super().draw(rng, self.stretch(s * local)[0], positive)

    def describe(self, position: int) -> str:
        scale = self.scale[position]
        slab = scale * self.slab[position]
        return f"Horseshoe(global scale {scale:.4g}·{self.scaled_by}, slab sd {slab:.4g})"

    def pymc_stretch(self, name: str, s: Tensor, **shape: Any) -> Tensor:
        import pymc as pm

        return self.stretch(s * pm.HalfCauchy(f"{name}_local", 1, **shape))[0]

"""The conjugate prior of Bayesian linear regression."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from bayeslin._utils.arrays import Array, Tensor
from bayeslin.errors import SpecError
from bayeslin.priors.base import Density, Scales, coefficient_text, units
from bayeslin.priors.gamma import GammaDensity
from bayeslin.priors.gaussian import NormalDensity
from bayeslin.priors.shrinkage import TUNED, Tunable


@dataclass(frozen=True, repr=False)
class GaussGamma(Tunable):
    """tau = 1 / sigma² ~ Gamma(shape, rate), and w given tau ~ Normal(mean, I / (lam · tau)).

    A number that is left out is set from the least-squares residual variance, so that the
    posterior's centre and spread stay close to the MLE and its standard error.

    Parameters
    ----------
    lam, mean
        The coefficients' precision relative to the noise's, and their centre. `lam` may be
        "cv" or "evidence", to choose it from the data.
    shape, rate
        The gamma density of the noise's precision.
    standardize
        Whether `lam` and `mean` apply to the coefficients of standardised columns.
    folds, rule
        For ``lam="cv"``, as for `Gaussian`.

    Examples
    --------
    >>> plant = bl.datasets.load("stackloss")
    >>> prior = bl.priors.GaussGamma(lam=1, shape=2, rate=10)
    >>> bl.Model("stack_loss ~ .", plant, prior=prior).sample(seed=1).coef.round(2).to_list()
    [-39.88, 0.72, 1.28, -0.15]
    """

    mean: float = 0
    shape: float = 1
    rate: float | None = None
    standardize: bool = False

    name: ClassVar[str] = "gauss-gamma"
    regression_name: ClassVar[str] = "Bayesian linear regression"
    covers_rest: ClassVar[bool] = False  # A flat intercept keeps the closed form.

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_number("lam", above=0, also=[None, *TUNED])
        self._check_number("mean")
        self._check_number("shape", above=0)
        self._check_number("rate", above=0, also=[None])
        self._check_flag("standardize")

    @property
    def weak(self) -> bool:
        return self.lam is None and not self.mean

    @property
    def needs_slopes(self) -> bool:
        return not self.weak and self.rate is None  # A rate is for sigma.

    @property
    def penalty_text(self) -> str:
        vector, lam = coefficient_text(self.standardize, self.mean), self.strength
        scaled = f"({vector})/scale" if self.mean else "w/scale"
        ridge = f"½·‖{scaled}‖²" if lam is None else f"({lam:g}/2)·‖{vector}‖²"
        extra = 2 * self.shape - 2
        count = f"(len(w) {'+' if extra > 0 else '-'} {abs(extra):g})" if extra else "len(w)"
        rate = "rate" if self.rate is None else f"{self.rate:g}"
        return f"({ridge} + {rate})/sigma² + {count}·log sigma"

    def resolve(self, scales: Scales) -> Density:
        if scales.noise is None:
            raise SpecError(
                "The gauss-gamma prior is conjugate to the gaussian likelihood with sigma left "
                "free, and works only there, as the model's `prior`. Use the 'gaussian' prior."
            )
        unit, count, lam = units(self.standardize, scales), len(scales.weak), self.strength
        noise = scales.noise() if lam is None or self.rate is None else None
        if lam is not None:
            scale = lam**-0.5 / unit
        elif noise and not noise.saturated:
            scale = scales.weak / np.sqrt(noise.variance)
        else:  # The data cannot tell signal from noise, so the prior gives each half the variance.
            scale = 1 / (scales.spread * np.sqrt(max(count, 1)))
        rate = self.rate
        if noise and rate is None:
            # A prior that scales with sigma does not charge sigma for the fitted coefficients,
            # as dividing by n - rank does. The rate makes up for it, if the prior is weak.
            spent = min(count, noise.rank) if lam is None and not noise.saturated else 0
            rate = noise.variance * (self.shape + spent / 2)
        tau = PrecisionGamma(self.shape, np.array([rate], float))
        return ConjugateNormal(scale, self.mean / unit, tau, scaled_by="sigma")


class PrecisionGamma(GammaDensity):
    """A gamma density on 1 / sigma², in which the mode is taken too."""

    power: ClassVar[int] = -2

    @property
    def precision_gamma(self) -> tuple[float, float]:
        return self.shape, float(self.rate[0])

    def describe(self, position: int) -> str:
        return f"{super().describe(position)} on 1/sigma²"

    def pymc(self, name: str, positive: bool, stretch: Tensor, **shape: Any) -> Tensor:
        import pymc as pm

        return pm.Deterministic(name, super().pymc("tau", positive, stretch, **shape) ** -0.5)


@dataclass(frozen=True, eq=False)
class ConjugateNormal(NormalDensity):
    """Normal(mean, scale · sigma), which brings its prior on sigma along."""

    scale: Array
    mean: Array
    tau: PrecisionGamma

    @property
    def companions(self) -> Mapping[str, Density]:
        return {"sigma": self.tau}

"""Responses that are zero with one probability, and else positive. See `wrappers/zeros.py`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin.data.design.rows import Observed
from bayeslin.likelihoods.base import Extras
from bayeslin.likelihoods.distribution import Distribution
from bayeslin.likelihoods.families.gamma import Gamma
from bayeslin.likelihoods.families.lognormal import Lognormal
from bayeslin.likelihoods.families.negative_binomial import NO_DISPERSION, NegativeBinomial
from bayeslin.likelihoods.families.poisson import Poisson, draw_counts
from bayeslin.likelihoods.predicts import Predicts
from bayeslin.likelihoods.special import capped_exp
from bayeslin.likelihoods.wrappers.zeros import Hurdle

_ONLY_ZEROS = "some rows' responses are all zero, and say nothing of the others' size"


@dataclass(frozen=True, repr=False)
class HurdlePoisson(Hurdle):
    """y is 0 with probability `zero_share`, and otherwise Poisson(exp(eta)) given that it is not 0.

    Parameters
    ----------
    zero_share
        The probability of a zero. It is estimated unless given.

    Examples
    --------
    >>> data = bl.datasets.load("randhie")
    >>> likelihood = bl.likelihoods.HurdlePoisson()
    >>> fit = bl.Model("visits ~ diseases", data, likelihood=likelihood).mle()
    >>> float(fit.coef["diseases"].round(2))
    0.03
    """

    name: ClassVar[str] = "hurdle-poisson"
    wraps: ClassVar[type[Distribution]] = Poisson
    predicts: ClassVar[Predicts] = Predicts.GENERAL_MEAN


@dataclass(frozen=True, repr=False)
class HurdleNegativeBinomial(Hurdle):
    """y is 0 with probability `zero_share`, and otherwise `NegativeBinomial` without its zeros.

    Parameters
    ----------
    zero_share, dispersion
        The probability of a zero, and the counts' dispersion. Each is estimated unless given.

    Examples
    --------
    >>> data = bl.datasets.load("randhie")
    >>> likelihood = bl.likelihoods.HurdleNegativeBinomial()
    >>> fit = bl.Model("visits ~ diseases", data, likelihood=likelihood).mle()
    >>> float(fit.coef["diseases"].round(2))
    0.04
    """

    dispersion: float | None = None

    name: ClassVar[str] = "hurdle-negative-binomial"
    wraps: ClassVar[type[Distribution]] = NegativeBinomial
    predicts: ClassVar[Predicts] = Predicts.GENERAL_MEAN
    special_cases: ClassVar[Mapping[str, Extras]] = {"hurdle-poisson": {"dispersion": 0.0}}

    def simulate(self, rng: np.random.Generator, eta: Array, y: Observed, extras: Extras) -> Array:
        """Rejection is slow at a large dispersion, so draw the first of the count's clusters.

        Clusters of logarithmic size come at a constant rate over a unit of time. Given that there
        is one, the rest is a negative binomial count of the time that is left after it.
        """
        dispersion = np.maximum(extras["dispersion"], NO_DISPERSION)
        odds = dispersion * capped_exp(eta)
        rate = np.log1p(odds) / dispersion
        elapsed = -np.log1p(rng.random(odds.shape) * np.expm1(-rate)) / rate
        first = rng.logseries(np.fmin(odds / (1 + odds), 1 - np.finfo(float).eps))
        rest = draw_counts(rng, rng.gamma(np.fmax(1 - elapsed, 0) / dispersion, odds))
        return (first + rest) * (rng.random(odds.shape) >= extras["zero_share"])


@dataclass(frozen=True, repr=False)
class HurdleGamma(Hurdle):
    """y is 0 with probability `zero_share`, and otherwise `Gamma` with mean exp(eta).

    Parameters
    ----------
    zero_share, shape
        The probability of a zero, and the amounts' shape. Each is estimated unless given.

    Examples
    --------
    >>> data = bl.datasets.load("randhie")
    >>> likelihood = bl.likelihoods.HurdleGamma()
    >>> fit = bl.Model("visits ~ diseases", data, likelihood=likelihood).mle()
    >>> float(fit.coef["diseases"].round(2))
    0.03
    """

    shape: float | None = None

    name: ClassVar[str] = "hurdle-gamma"
    wraps: ClassVar[type[Distribution]] = Gamma
    separation: ClassVar[str] = _ONLY_ZEROS


@dataclass(frozen=True, repr=False)
class HurdleLognormal(Hurdle):
    """y is 0 with probability `zero_share`, and otherwise `Lognormal` with median exp(eta).

    Parameters
    ----------
    zero_share, sigma
        The probability of a zero, and the sd of the amounts' logs. Each is estimated unless given.

    Examples
    --------
    >>> data = bl.datasets.load("randhie")
    >>> likelihood = bl.likelihoods.HurdleLognormal()
    >>> fit = bl.Model("visits ~ diseases", data, likelihood=likelihood).mle()
    >>> float(fit.coef["diseases"].round(2))
    0.03
    """

    sigma: float | None = None

    name: ClassVar[str] = "hurdle-lognormal"
    wraps: ClassVar[type[Distribution]] = Lognormal
    separation: ClassVar[str] = _ONLY_ZEROS

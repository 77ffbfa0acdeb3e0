"""Responses that are zero with one probability, and else positive. See `wrappers/zeros.py`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from bayeslin.likelihoods.base import Extras
from bayeslin.likelihoods.distribution import Distribution
from bayeslin.likelihoods.families.gamma import Gamma
from bayeslin.likelihoods.families.lognormal import Lognormal
from bayeslin.likelihoods.families.negative_binomial import NegativeBinomial
from bayeslin.likelihoods.families.poisson import Poisson
from bayeslin.likelihoods.predicts import Predicts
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

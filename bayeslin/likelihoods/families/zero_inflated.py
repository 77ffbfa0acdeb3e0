"""Counts mixed with structural zeros. `wrappers/zeros.py` has the mixture."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar

from bayeslin.likelihoods.base import Extras
from bayeslin.likelihoods.distribution import Distribution
from bayeslin.likelihoods.families.binomial import Binomial
from bayeslin.likelihoods.families.negative_binomial import NegativeBinomial
from bayeslin.likelihoods.families.poisson import Poisson
from bayeslin.likelihoods.predicts import Predicts
from bayeslin.likelihoods.wrappers.zeros import ZeroInflated


@dataclass(frozen=True, repr=False)
class ZeroInflatedPoisson(ZeroInflated):
    """y is 0 with probability `zero_share`, and otherwise Poisson(exp(eta)).

    Parameters
    ----------
    zero_share
        The share of structural zeros. It is estimated unless given, and 0 is Poisson.

    Examples
    --------
    >>> data = bl.datasets.load("randhie")
    >>> likelihood = bl.likelihoods.ZeroInflatedPoisson()
    >>> fit = bl.Model("visits ~ diseases", data, likelihood=likelihood).mle()
    >>> round(fit.extras["zero_share"], 2)
    0.31
    """

    name: ClassVar[str] = "zero-inflated-poisson"
    wraps: ClassVar[type[Distribution]] = Poisson
    special_cases: ClassVar[Mapping[str, Extras]] = {"poisson": {"zero_share": 0.0}}


@dataclass(frozen=True, repr=False)
class ZeroInflatedNegativeBinomial(ZeroInflated):
    """y is 0 with probability `zero_share`, and otherwise `NegativeBinomial`.

    Parameters
    ----------
    zero_share, dispersion
        The share of structural zeros, and the counts' dispersion. Each is estimated unless given.

    Examples
    --------
    >>> data = bl.datasets.load("anes96")
    >>> likelihood = bl.likelihoods.ZeroInflatedNegativeBinomial()
    >>> fit = bl.Model("tv_news ~ age", data, likelihood=likelihood).mle()
    >>> round(fit.extras["zero_share"], 2)
    0.15
    """

    dispersion: float | None = None

    name: ClassVar[str] = "zero-inflated-negative-binomial"
    wraps: ClassVar[type[Distribution]] = NegativeBinomial
    special_cases: ClassVar[Mapping[str, Extras]] = {
        "negative-binomial": {"zero_share": 0.0},
        "zero-inflated-poisson": {"dispersion": 0.0},
        "poisson": {"zero_share": 0.0, "dispersion": 0.0},
    }


@dataclass(frozen=True, repr=False)
class ZeroInflatedBinomial(ZeroInflated):
    """y is 0 with probability `zero_share`, and otherwise `Binomial`.

    Parameters
    ----------
    zero_share
        The share of structural zeros. It is estimated unless given, and 0 is binomial.
    trials, link, nu
        As for `Binomial`.

    Examples
    --------
    >>> data = bl.datasets.load("anes96").assign(days=7)
    >>> likelihood = bl.likelihoods.ZeroInflatedBinomial(trials="days")
    >>> fit = bl.Model("tv_news ~ age", data, likelihood=likelihood).mle()
    >>> round(fit.extras["zero_share"], 2)
    0.17
    """

    trials: str | None = field(default=None, kw_only=True)
    link: str = field(default="logit", kw_only=True)
    nu: float | None = field(default=None, kw_only=True)

    name: ClassVar[str] = "zero-inflated-binomial"
    wraps: ClassVar[type[Distribution]] = Binomial
    predicts: ClassVar[Predicts] = Predicts.GENERAL_MEAN
    role_fields: ClassVar[tuple[str, ...]] = ("trials",)
    special_cases: ClassVar[Mapping[str, Extras]] = {"binomial": {"zero_share": 0.0}}
    separation: ClassVar[str] = Binomial.separation

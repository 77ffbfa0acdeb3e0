"""Counts whose variance equals their mean."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy.special import gammaln

from bayeslin._utils.arrays import Array, Tensor
from bayeslin.data.design.rows import Observed
from bayeslin.likelihoods.base import Extras, Hessian, Ratio, Roles, Score
from bayeslin.likelihoods.distribution import Tails
from bayeslin.likelihoods.incomplete import log_gamma_cdf, pymc_log_gamma_cdf
from bayeslin.likelihoods.information import CountInformation, Information
from bayeslin.likelihoods.jets import Jet
from bayeslin.likelihoods.predicts import Predicts
from bayeslin.likelihoods.support import counts

_LARGE_COUNT = 1000  # From here on y·eta, exp(eta) and log y! would cancel in their sum.
_LARGEST_MEAN = 1e18  # NumPy refuses to draw from means near the largest integer.


@dataclass(frozen=True, repr=False)
class Counts(Tails):
    """A family of counts whose mean is proportional to exp(eta)."""

    discrete: ClassVar[bool] = True
    predicts: ClassVar[Predicts] = Predicts.MEAN
    support: ClassVar[tuple[float, float]] = (0, np.inf)
    separation: ClassVar[str] = "some rows' counts are all zero and are separated from the rest"

    @property
    def ratio(self) -> Ratio | None:
        return Ratio("rate ratio", "the expected count")

    def observe(self, response: pd.Series, roles: Roles) -> dict[str, Array]:
        return {"y": counts(response)}

    def start(self, y: Observed) -> tuple[Any, Extras]:
        return np.log(y.mean(y["y"]) or 1 / len(y)), {}

    def log_cdf_jet(
        self, value: Array, eta: Array, y: Observed, extras: Extras, upper: bool, order: int
    ) -> Jet:
        """At 0, where hurdles and most truncation cut, the tails follow from the density."""
        if value.any():
            return super().log_cdf_jet(value, eta, y, extras, upper, order)
        zero = self.jet(eta, Observed({"y": np.zeros(eta.shape[-1])}), extras, order)
        return zero.log1mexp() if upper else zero

    def pymc_log_cdf(
        self, value: Array, eta: Tensor, y: Observed, extras: Extras, upper: bool
    ) -> Tensor:
        import pytensor.tensor as pt

        if value.any():
            return self.pymc_log_tail(value, eta, extras, upper)
        zero = self.pymc_log_density(pt.zeros_like(eta), eta, y, extras)
        return pt.log1mexp(zero) if upper else zero

    def pymc_log_tail(self, value: Array, eta: Tensor, extras: Extras, upper: bool) -> Tensor:
        """Return `pymc_log_cdf` at any counts."""
        raise NotImplementedError

    def mean(self, eta: Array, y: Observed, extras: Extras) -> Array:
        return np.exp(eta)


def log_factorials(y: Observed) -> Array:
    """Return log(y!)."""
    largest = y["y"].max(initial=0)
    if largest < len(y):  # A table is shorter than the rows.
        return gammaln(np.arange(largest + 1) + 1)[y["y"].astype(int)]
    return gammaln(y["y"] + 1)


def _saturated(y: Observed) -> tuple[Array, Array, Array]:
    """Return m = max(y, 1), its log, and the Poisson log density of y at the mean m."""
    size = np.maximum(y["y"], 1)
    log_size = np.log(size)
    level = y["y"] * log_size - size - y.derived(log_factorials)
    stirling = (1 / (30 * size**2) - 1) / (12 * size) - (np.log(2 * np.pi) + log_size) / 2
    return size, log_size, np.where(size < _LARGE_COUNT, level, stirling)


def above_zero(value: Array, upper: bool, log_tail: Callable[[Array], Array]) -> Array:
    """Return `log_mean_share` of a count, given the log tail of its size-biased form less 1."""
    at_zero = 0.0 if upper else -np.inf  # Zeros add nothing to the mean.
    if not value.any():
        return np.full(value.shape, at_zero)
    return np.where(value > 0, log_tail(np.maximum(value - 1, 0)), at_zero)


def draw_counts(rng: np.random.Generator, mean: Array) -> Array:
    """Draw Poisson counts."""
    return rng.poisson(np.minimum(mean, _LARGEST_MEAN))


@dataclass(frozen=True, repr=False)
class Poisson(Counts):
    """y ~ Poisson(exp(eta)).

    Parameters
    ----------
    link
        "log", or "identity" or "sqrt" for a mean of eta or eta².

    Examples
    --------
    >>> data = bl.datasets.load("randhie")
    >>> likelihood = bl.likelihoods.Poisson()
    >>> fit = bl.Model("visits ~ diseases", data, likelihood=likelihood).mle()
    >>> float(fit.coef["diseases"].round(2))
    0.04
    """

    name: ClassVar[str] = "poisson"
    links: ClassVar[tuple[str, ...]] = ("log", "identity", "sqrt")
    levels_off_beyond: ClassVar[tuple[bool, bool]] = (False, False)

    @property
    def convex(self) -> bool:
        return True

    @property
    def title(self) -> str:
        return "Poisson regression"

    @property
    def loss_text(self) -> str:
        return "exp(η) - y·η"

    def log_density(self, eta: Array, y: Observed, extras: Extras) -> Array:
        if y["y"].max(initial=0) < _LARGE_COUNT:
            return y["y"] * eta - np.exp(eta) - y.derived(log_factorials)
        size, log_size, level = y.derived(_saturated)
        excess = eta - log_size
        return y["y"] * excess - size * np.expm1(excess) + level

    def loss(self, eta: Array, y: Observed, extras: Extras) -> Array:
        if y["y"].max(initial=0) >= _LARGE_COUNT:
            return super().loss(eta, y, extras)
        return y.total(np.exp(eta)) - eta @ y.weigh(y["y"]) + y.total(y.derived(log_factorials))

    def score(self, eta: Array, y: Observed, extras: Extras) -> Score:
        return {"eta": y["y"] - np.exp(eta)}

    def hessian(self, eta: Array, y: Observed, extras: Extras) -> Hessian:
        return {("eta", "eta"): -np.exp(eta)}

    def log_cdf(
        self, value: Array, eta: Array, y: Observed, extras: Extras, upper: bool = False
    ) -> Array:
        """A count is at most k if the wait for event k + 1 is longer than the mean."""
        return log_gamma_cdf(value + 1, eta, not upper)

    def log_mean_share(
        self, value: Array, eta: Array, y: Observed, extras: Extras, upper: bool
    ) -> Array:
        return above_zero(value, upper, lambda fewer: self.log_cdf(fewer, eta, y, extras, upper))

    def pymc_log_tail(self, value: Array, eta: Tensor, extras: Extras, upper: bool) -> Tensor:
        return pymc_log_gamma_cdf(value + 1, eta, not upper)

    def simulate(self, rng: np.random.Generator, eta: Array, y: Observed, extras: Extras) -> Array:
        return draw_counts(rng, np.exp(eta))

    def information(self) -> Information:
        return CountInformation(dispersion=0.0)

    def pymc_distribution(
        self, eta: Tensor, y: Observed, extras: Extras
    ) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        return pm.Poisson, {"mu": pm.math.exp(eta)}

"""Counts whose variance equals their mean."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import gammaln

from bayeslin._utils.arrays import Array, Tensor
from bayeslin.data.design.rows import Observed
from bayeslin.likelihoods.base import Extras, Hessian, Likelihood, Ratio, Roles, Score
from bayeslin.likelihoods.cones import one_sided
from bayeslin.likelihoods.information import CountInformation, Information
from bayeslin.likelihoods.predicts import Predicts
from bayeslin.likelihoods.support import counts

_LARGE_COUNT = 1000  # From here on y·eta, exp(eta) and log y! would cancel in their sum.


@dataclass(frozen=True, repr=False)
class Counts(Likelihood):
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

    def recession(self, y: Observed) -> sparse.csr_array:
        return one_sided(may_rise=np.zeros(len(y), bool), may_fall=y["y"] == 0)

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
    if size.max(initial=0) >= _LARGE_COUNT:
        stirling = (1 / (30 * size**2) - 1) / (12 * size) - (np.log(2 * np.pi) + log_size) / 2
        level = np.where(size < _LARGE_COUNT, level, stirling)
    return size, log_size, level


def draw_counts(rng: np.random.Generator, mean: Array) -> Array:
    """Draw Poisson counts. NumPy refuses means near the largest integer, so those are capped."""
    return rng.poisson(np.minimum(mean, 1e18))


@dataclass(frozen=True, repr=False)
class Poisson(Counts):
    """y ~ Poisson(exp(eta))."""

    name: ClassVar[str] = "poisson"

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

    def simulate(self, rng: np.random.Generator, eta: Array, y: Observed, extras: Extras) -> Array:
        return draw_counts(rng, np.exp(eta))

    def information(self) -> Information:
        return CountInformation(dispersion=0.0)

    def pymc_distribution(
        self, eta: Tensor, y: Observed, extras: Extras
    ) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        return pm.Poisson, {"mu": pm.math.exp(eta)}

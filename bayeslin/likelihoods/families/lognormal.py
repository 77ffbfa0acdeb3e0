"""Positive amounts or survival times whose logs are Gaussian."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import sparse

from bayeslin._utils.arrays import Array, Tensor
from bayeslin.data.design.rows import Observed
from bayeslin.likelihoods import jets
from bayeslin.likelihoods.base import Extra, Extras, FromJet, Ratio, Roles
from bayeslin.likelihoods.cones import one_sided
from bayeslin.likelihoods.distribution import Tails
from bayeslin.likelihoods.families.gaussian import Gaussian
from bayeslin.likelihoods.jets import Jet
from bayeslin.likelihoods.predicts import Predicts
from bayeslin.likelihoods.support import positives
from bayeslin.likelihoods.survival import Baseline, Survival
from bayeslin.likelihoods.wrapper import Subset
from bayeslin.likelihoods.wrappers.conditional_draws import draw_between

_GAUSSIAN = Gaussian()
_NO_COLUMNS = Observed({})
_CERTAIN_SURVIVAL = -8.0  # Below this z, -log S(z) is F(z) to the last digit.


@dataclass(frozen=True, repr=False)
class Lognormal(FromJet, Survival, Tails):
    """log y ~ Normal(eta, sigma²). With `event` it is an accelerated failure time model.

    Parameters
    ----------
    event
        The column that is 1 where the time ends in the event and 0 where it is censored.
    sigma
        The standard deviation of log y. It is estimated unless given.
    entry
        The column of times after which each row is at risk, if that is not 0.

    Examples
    --------
    >>> data = bl.datasets.load("engel")
    >>> likelihood = bl.likelihoods.Lognormal()
    >>> fit = bl.Model("food ~ log(income)", data, likelihood=likelihood).mle()
    >>> round(fit.extras["sigma"], 2)
    0.14
    """

    sigma: float | None = None

    name: ClassVar[str] = "lognormal"
    predicts: ClassVar[Predicts] = Predicts.SCALED_MEAN
    support: ClassVar[tuple[float, float]] = (0, np.inf)
    levels_off_beyond: ClassVar[tuple[bool, bool]] = (False, False)
    parameters: ClassVar[tuple[Extra, ...]] = (Extra("sigma"),)

    def __post_init__(self) -> None:
        self._check_number("sigma", above=0, also=[None])
        if self.roles:
            self._state(predicts=Predicts.LIFETIME)

    @property
    def convex(self) -> bool:
        return self.entry is None

    @property
    def title(self) -> str:
        return "Lognormal survival regression" if self.roles else "Lognormal regression"

    @property
    def loss_text(self) -> str:
        censored = "" if self.event is None else ", or -log P(Y > y) if y is censored"
        late = "" if self.entry is None else "; + log P(Y > entry)"
        return f"(log y - η)²/(2·sigma²) + log sigma{censored}{late}"

    @property
    def remarks(self) -> tuple[str, ...]:
        return (f"Coefficients are log time ratios. {self._follow_up}",) if self.roles else ()

    @property
    def ratio(self) -> Ratio | None:
        if self.roles:
            return Ratio("time ratio", "the time to the event")
        return Ratio("mean ratio", "the mean")

    def observe(self, response: pd.Series, roles: Roles) -> dict[str, Array]:
        values = positives(response)
        events = {"event": self.events(response, roles)} if self.roles else {}
        return {"y": values, "log": np.log(values), **events, **self.entries(response, roles)}

    def start(self, y: Observed) -> tuple[Any, Extras]:
        centre = y.mean(y["log"])
        return centre, {"sigma": np.sqrt(y.mean((y["log"] - centre) ** 2)) or 1.0}

    def jet(self, eta: Array, y: Observed, extras: Extras, order: int) -> Jet:
        density = _GAUSSIAN.jet(eta, y.derived(_logs), extras, order) - y["log"]
        if self.event is not None:
            part = y.derived(_censored)
            beyond = self.log_between(part.y["y"], np.inf, *part.arguments(eta, extras), order)
            density = jets.assembled(density.value, [(slice(None), density), (part.rows, beyond)])
        if self.entry is not None:
            density -= self.log_between(y["entry"], np.inf, eta, y, extras, order)
        return density

    def log_cdf_jet(
        self, value: Array, eta: Array, y: Observed, extras: Extras, upper: bool, order: int
    ) -> Jet:
        return _GAUSSIAN.log_cdf_jet(np.log(value), eta, _NO_COLUMNS, extras, upper, order)

    def log_mean_share(
        self, value: Array, eta: Array, y: Observed, extras: Extras, upper: bool
    ) -> Array:
        return self.log_cdf(value, eta + extras["sigma"] ** 2, y, extras, upper)

    def cdf_bounds(self, eta: Array, y: Observed, extras: Extras) -> tuple[Array, Array]:
        alive, entered = (
            self.log_between(since, np.inf, eta, y, extras).value
            for since in (y["y"], y.columns.get("entry", 0.0))
        )
        below = -np.expm1(alive - entered)
        return below, np.where(_events(y), below, 1.0)

    def escapes(self, y: Observed) -> tuple[Array, Array]:
        return _events(y) == 0, np.zeros(len(y), bool)

    def recession(self, y: Observed) -> sparse.csr_array | None:
        return None if self.event is None else one_sided(*self.escapes(y))

    def spare_rows(self, y: Observed) -> Array:
        return _events(y) * (y.columns.get("entry", 0) == 0)

    def mean(self, eta: Array, y: Observed, extras: Extras) -> Array:
        return np.exp(eta + extras["sigma"] ** 2 / 2)

    def median(self, eta: Array, y: Observed, extras: Extras, baseline: Baseline | None) -> Array:
        return np.exp(eta)

    def log_cumulative_hazard(
        self, eta: Array, times: Array, y: Observed, extras: Extras, baseline: Baseline | None
    ) -> Array:
        z = (np.log(times) - eta[..., None]) / np.asarray(extras["sigma"])[..., None]
        log_survival = _GAUSSIAN.noise_log_cdf(-np.maximum(z, _CERTAIN_SURVIVAL), {}, False)
        early = _GAUSSIAN.noise_log_cdf(z, {}, False)
        return np.where(z < _CERTAIN_SURVIVAL, early, np.log(-log_survival))

    def simulate(self, rng: np.random.Generator, eta: Array, y: Observed, extras: Extras) -> Array:
        """Draw the time of the event, with no censoring, after the entry if `y` holds one."""
        if "entry" in y.columns:
            return draw_between(self, rng, (y["entry"], np.inf), eta, y, extras)
        return np.exp(eta + extras["sigma"] * rng.standard_normal(eta.shape))

    def pymc_log_density(self, value: Tensor, eta: Tensor, y: Observed, extras: Extras) -> Tensor:
        import pytensor.tensor as pt

        log_value = pt.log(value)
        density = _GAUSSIAN.pymc_log_density(log_value, eta, _NO_COLUMNS, extras) - log_value
        if self.event is not None:
            beyond = _GAUSSIAN.pymc_log_cdf(log_value, eta, _NO_COLUMNS, extras, True)
            density = pt.switch(y["event"] > 0, density, beyond)
        if self.entry is not None:
            density -= self.pymc_log_between(y["entry"], np.inf, eta, y, extras)
        return density

    def pymc_log_cdf(
        self, value: Array, eta: Tensor, y: Observed, extras: Extras, upper: bool
    ) -> Tensor:
        return _GAUSSIAN.pymc_log_cdf(np.log(value), eta, _NO_COLUMNS, extras, upper)


def _logs(y: Observed) -> Observed:
    return Observed({"y": y["log"]})


def _events(y: Observed) -> Array:
    return y.columns.get("event", np.ones(len(y)))


def _censored(y: Observed) -> Subset:
    return Subset.of(y, y["event"] == 0)

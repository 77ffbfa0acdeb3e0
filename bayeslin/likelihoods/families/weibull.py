"""Survival times whose cumulative hazard is exp(eta) t^shape, and the exponential special case."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import gammaln

from bayeslin._utils.arrays import Array, Tensor
from bayeslin.data.design.rows import Observed
from bayeslin.likelihoods.base import Extra, Extras, Hessian, Roles, Score
from bayeslin.likelihoods.cones import one_sided
from bayeslin.likelihoods.distribution import Tails
from bayeslin.likelihoods.incomplete import log_gamma_cdf
from bayeslin.likelihoods.jets import Jet
from bayeslin.likelihoods.links import Cloglog, Loglog
from bayeslin.likelihoods.predicts import Predicts
from bayeslin.likelihoods.support import positives
from bayeslin.likelihoods.survival import LOG_HAZARD_AT_MEDIAN, Baseline, Survival


@dataclass(frozen=True, repr=False)
class PowerHazard(Survival, Tails):
    """log p = event · log hazard(t) - H(t) + H(entry), with H(t) = exp(eta) t^shape."""

    rises: ClassVar[bool] = False
    support: ClassVar[tuple[float, float]] = (0, np.inf)
    predicts: ClassVar[Predicts] = Predicts.LIFETIME

    def observe(self, response: pd.Series, roles: Roles) -> dict[str, Array]:
        times = positives(response)
        columns = {"y": times, "log": np.log(times), "event": self.events(response, roles)}
        return columns | self.entries(response, roles)

    def start(self, y: Observed) -> tuple[Any, Extras]:
        shape = self.fixed.get("shape", 1.0)
        events = y.mean(y["event"]) or 1 / len(y)
        exposure = y["y"] ** shape - y.columns.get("entry", 0.0) ** shape
        return np.log(events / y.mean(exposure)), {"shape": shape}

    def log_density(self, eta: Array, y: Observed, extras: Extras) -> Array:
        shape = extras.get("shape", 1.0)
        log_hazard = eta + shape * y["log"]
        exposure = _exposure(log_hazard, y, shape)
        return y["event"] * (log_hazard + (np.log(shape) - y["log"])) - exposure

    def score(self, eta: Array, y: Observed, extras: Extras) -> Score:
        shape = extras.get("shape", 1.0)
        residual = y["event"] - _exposure(eta + shape * y["log"], y, shape)
        by_shape = residual * y["log"] + y["event"] / shape
        if "entry" in y.columns:
            span, before = _before_entry(eta, y, shape)
            by_shape -= before * span
        return {"eta": residual, "shape": by_shape}

    def hessian(self, eta: Array, y: Observed, extras: Extras) -> Hessian:
        shape = extras.get("shape", 1.0)
        by_eta = -_exposure(eta + shape * y["log"], y, shape)
        cross, by_shape = by_eta * y["log"], by_eta * y["log"] ** 2 - y["event"] / shape**2
        if "entry" in y.columns:
            span, before = _before_entry(eta, y, shape)
            cross -= before * span
            by_shape -= before * span * (2 * y["log"] - span)
        return {("eta", "eta"): by_eta, ("eta", "shape"): cross, ("shape", "shape"): by_shape}

    def level_shifts(self, y: Observed) -> dict[str, float]:
        return {"shape": y.mean(y["log"])} if self.extras else {}

    def log_cdf_jet(
        self, value: Array, eta: Array, y: Observed, extras: Extras, upper: bool, order: int
    ) -> Jet:
        predictor, *shape = self.variables(eta, extras, order)
        log_hazard = predictor + (shape[0] if shape else 1.0) * np.log(value)
        return Loglog().log_cdf_jet(-log_hazard) if upper else Cloglog().log_cdf_jet(log_hazard)

    def pymc_log_cdf(
        self, value: Array, eta: Tensor, y: Observed, extras: Extras, upper: bool
    ) -> Tensor:
        log_hazard = eta + extras.get("shape", 1.0) * np.log(value)
        return Loglog().pymc_log_cdf(-log_hazard) if upper else Cloglog().pymc_log_cdf(log_hazard)

    def log_mean_share(
        self, value: Array, eta: Array, y: Observed, extras: Extras, upper: bool
    ) -> Array:
        shape = extras.get("shape", 1.0)
        return log_gamma_cdf(1 + 1 / shape, eta + shape * np.log(value), upper)

    def escapes(self, y: Observed) -> tuple[Array, Array]:
        return np.zeros(len(y), bool), y["event"] == 0

    def recession(self, y: Observed) -> sparse.csr_array:
        """An event's log cumulative hazard must stay, a censored one's may fall; shape may rise."""
        cone = one_sided(*self.escapes(y))
        if not self.extras:
            return cone
        by_shape = sparse.csr_array((cone @ y["log"])[:, None])
        rising = sparse.csr_array([[float(y["event"].any())]])
        return sparse.block_array([[cone, by_shape], [None, rising]], format="csr")

    def mean(self, eta: Array, y: Observed, extras: Extras) -> Array:
        shape = extras.get("shape", 1.0)
        return np.exp(gammaln(1 + 1 / shape) - eta / shape)

    def log_cumulative_hazard(
        self, eta: Array, times: Array, y: Observed, extras: Extras, baseline: Baseline | None
    ) -> Array:
        return eta[..., None] + np.asarray(extras.get("shape", 1.0))[..., None] * np.log(times)

    def median(self, eta: Array, y: Observed, extras: Extras, baseline: Baseline | None) -> Array:
        return np.exp((LOG_HAZARD_AT_MEDIAN - eta) / extras.get("shape", 1.0))

    def cdf_bounds(self, eta: Array, y: Observed, extras: Extras) -> tuple[Array, Array]:
        shape = extras.get("shape", 1.0)
        below = -np.expm1(-_exposure(eta + shape * y["log"], y, shape))
        return below, np.where(y["event"], below, 1.0)

    def simulate(self, rng: np.random.Generator, eta: Array, y: Observed, extras: Extras) -> Array:
        """Draw the time of the event, with no censoring, after the entry if `y` holds one."""
        shape = extras.get("shape", 1.0)
        log_power = np.log(rng.standard_exponential(eta.shape)) - eta
        if "entry" in y.columns:
            with np.errstate(divide="ignore"):
                log_power = np.logaddexp(log_power, shape * np.log(y["entry"]))
        return np.exp(log_power / shape)

    def pymc_log_density(self, value: Tensor, eta: Tensor, y: Observed, extras: Extras) -> Tensor:
        import pytensor.tensor as pt

        shape, log_time = extras.get("shape", 1.0), pt.log(value)
        exposure = pt.exp(eta + shape * log_time)
        if "entry" in y.columns:
            late = y["entry"] > 0
            span = log_time - np.log(np.where(late, y["entry"], 1))
            exposure *= pt.switch(late, -pt.expm1(-shape * late * span), 1.0)
        return y["event"] * (eta + pt.log(shape) + (shape - 1) * log_time) - exposure


def _spans(y: Observed) -> Array:
    """Return log(time / entry), which is infinite for a row that is at risk from the start."""
    with np.errstate(divide="ignore"):
        return np.log1p((y["y"] - y["entry"]) / y["entry"])


def _exposure(log_hazard: Array, y: Observed, shape: Any) -> Array:
    """Return H(time) - H(entry), given log H(time)."""
    if "entry" not in y.columns:
        return np.exp(log_hazard)
    return np.exp(log_hazard) * -np.expm1(-shape * y.derived(_spans))


def _before_entry(eta: Array, y: Observed, shape: Any) -> tuple[Array, Array]:
    """Return log(time / entry) and H(entry), both 0 for a row that is at risk from the start."""
    span = y.derived(_spans)
    return np.nan_to_num(span, posinf=0), np.exp(eta + shape * (y["log"] - span))


@dataclass(frozen=True, repr=False)
class Exponential(PowerHazard):
    """A constant hazard, exp(eta).

    Parameters
    ----------
    event
        The column that is 1 where the time ends in the event and 0 where it is censored.
    entry
        The column of times after which each row is at risk, if that is not 0.

    Examples
    --------
    >>> data = bl.datasets.load("strikes")
    >>> likelihood = bl.likelihoods.Exponential()
    >>> fit = bl.Model("duration ~ production", data, likelihood=likelihood).mle()
    >>> float(fit.coef["production"].round(2))
    9.35
    """

    name: ClassVar[str] = "exponential"

    @property
    def convex(self) -> bool:
        return True

    @property
    def title(self) -> str:
        return "Exponential survival regression"

    @property
    def loss_text(self) -> str:
        return f"{'y' if self.entry is None else '(y - entry)'}·exp(η) - event·η"


@dataclass(frozen=True, repr=False)
class Weibull(PowerHazard):
    """The cumulative hazard is exp(eta) · t^shape.

    Parameters
    ----------
    event
        The column that is 1 where the time ends in the event and 0 where it is censored.
    entry
        The column of times after which each row is at risk, if that is not 0.
    shape
        Above 1 the hazard rises with time. It is estimated unless given.

    Examples
    --------
    >>> data = bl.datasets.load("strikes")
    >>> likelihood = bl.likelihoods.Weibull()
    >>> fit = bl.Model("duration ~ production", data, likelihood=likelihood).mle()
    >>> round(fit.extras["shape"], 2)
    1.0
    """

    shape: float | None = None

    name: ClassVar[str] = "weibull"
    # The loss is convex in the shape itself, but not in its log.
    parameters: ClassVar[tuple[Extra, ...]] = (Extra("shape", "non-negative", straight_ridge=True),)
    special_cases: ClassVar[Mapping[str, Extras]] = {"exponential": {"shape": 1.0}}
    separation: ClassVar[str] = (
        f"{Survival.separation}, or the columns fit the times of the events exactly"
    )

    def __post_init__(self) -> None:
        self._check_number("shape", above=0, also=[None])

    @property
    def convex(self) -> bool:
        return True

    @property
    def title(self) -> str:
        return "Weibull survival regression"

    @property
    def loss_text(self) -> str:
        exposure = "y^shape" if self.entry is None else "(y^shape - entry^shape)"
        return f"exp(η)·{exposure} - event·(η + log shape + (shape - 1)·log y)"

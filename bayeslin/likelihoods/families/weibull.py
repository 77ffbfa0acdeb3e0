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
from bayeslin.likelihoods.support import positives
from bayeslin.likelihoods.survival import LOG_HAZARD_AT_MEDIAN, Baseline, Survival


@dataclass(frozen=True, repr=False)
class PowerHazard(Survival):
    """log p = event · log hazard(t) - H(t), with H(t) = exp(eta) t^shape and shape 1 if absent."""

    def observe(self, response: pd.Series, roles: Roles) -> dict[str, Array]:
        times = positives(response)
        return {"y": times, "log": np.log(times), "event": self.events(response, roles)}

    def start(self, y: Observed) -> tuple[Any, Extras]:
        shape = self.fixed.get("shape", 1.0)
        events = y.mean(y["event"]) or 1 / len(y)
        return np.log(events / y.mean(y["y"] ** shape)), {"shape": shape}

    def log_density(self, eta: Array, y: Observed, extras: Extras) -> Array:
        shape = extras.get("shape", 1.0)
        log_hazard = eta + shape * y["log"]
        return y["event"] * (log_hazard + (np.log(shape) - y["log"])) - np.exp(log_hazard)

    def score(self, eta: Array, y: Observed, extras: Extras) -> Score:
        shape = extras.get("shape", 1.0)
        residual = y["event"] - np.exp(eta + shape * y["log"])
        return {"eta": residual, "shape": residual * y["log"] + y["event"] / shape}

    def hessian(self, eta: Array, y: Observed, extras: Extras) -> Hessian:
        shape = extras.get("shape", 1.0)
        bend = -np.exp(eta + shape * y["log"])
        return {
            ("eta", "eta"): bend,
            ("eta", "shape"): bend * y["log"],
            ("shape", "shape"): bend * y["log"] ** 2 - y["event"] / shape**2,
        }

    def recession(self, y: Observed) -> sparse.csr_array:
        """An event's log cumulative hazard must stay, a censored one's may fall; shape may rise."""
        cone = one_sided(may_rise=np.zeros(len(y), bool), may_fall=y["event"] == 0)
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

    def simulate(self, rng: np.random.Generator, eta: Array, y: Observed, extras: Extras) -> Array:
        """Draw the time of the event, with no censoring."""
        return np.exp(
            (np.log(rng.standard_exponential(eta.shape)) - eta) / extras.get("shape", 1.0)
        )

    def pymc_log_density(self, value: Tensor, eta: Tensor, y: Observed, extras: Extras) -> Tensor:
        import pytensor.tensor as pt

        shape, log_time = extras.get("shape", 1.0), pt.log(value)
        log_hazard = eta + pt.log(shape) + (shape - 1) * log_time
        return y["event"] * log_hazard - pt.exp(eta + shape * log_time)


@dataclass(frozen=True, repr=False)
class Exponential(PowerHazard):
    """A constant hazard, exp(eta).

    Parameters
    ----------
    event
        The column that is 1 where the time ends in the event and 0 where it is censored.
    """

    name: ClassVar[str] = "exponential"

    @property
    def title(self) -> str:
        return "Exponential survival regression"

    @property
    def loss_text(self) -> str:
        return "y·exp(η) - event·η"


@dataclass(frozen=True, repr=False)
class Weibull(PowerHazard):
    """The cumulative hazard is exp(eta) · t^shape.

    Parameters
    ----------
    event
        The column that is 1 where the time ends in the event and 0 where it is censored.
    shape
        Above 1 the hazard rises with time. It is estimated unless given.
    """

    shape: float | None = None

    name: ClassVar[str] = "weibull"
    # The loss is convex in the shape itself, but not in its log.
    parameters: ClassVar[tuple[Extra, ...]] = (Extra("shape", "non-negative"),)
    special_cases: ClassVar[Mapping[str, Extras]] = {"exponential": {"shape": 1.0}}
    separation: ClassVar[str] = (
        f"{Survival.separation}, or the columns fit the times of the events exactly"
    )

    def __post_init__(self) -> None:
        self._check_number("shape", above=0, also=[None])

    @property
    def title(self) -> str:
        return "Weibull survival regression"

    @property
    def loss_text(self) -> str:
        return "exp(η)·y^shape - event·(η + log shape + (shape - 1)·log y)"

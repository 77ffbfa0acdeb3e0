"""Positive amounts whose spread grows in proportion to their mean."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy.special import digamma, gammaln, zeta

from bayeslin._utils.arrays import Array, Tensor
from bayeslin.data.design.rows import Observed
from bayeslin.likelihoods.base import Extra, Extras, Likelihood, Ratio, Roles, RowExpansion, Score
from bayeslin.likelihoods.information import Information, unsuitable
from bayeslin.likelihoods.predicts import Predicts
from bayeslin.likelihoods.support import positives


@dataclass(frozen=True, repr=False)
class Gamma(Likelihood):
    """y ~ Gamma with mean exp(eta) and variance mean² / shape.

    Parameters
    ----------
    shape
        It is estimated unless given.
    """

    shape: float | None = None

    name: ClassVar[str] = "gamma"
    predicts: ClassVar[Predicts] = Predicts.MEAN
    support: ClassVar[tuple[float, float]] = (0, np.inf)
    parameters: ClassVar[tuple[Extra, ...]] = (Extra("shape"),)

    def __post_init__(self) -> None:
        self._check_number("shape", above=0, also=[None])

    @property
    def convex(self) -> bool:
        return True

    @property
    def title(self) -> str:
        return "Gamma regression"

    @property
    def ratio(self) -> Ratio | None:
        return Ratio("mean ratio", "the mean")

    @property
    def loss_text(self) -> str:
        return "shape·(y·exp(-η) + η - log(shape·y)) + log Γ(shape)"

    def observe(self, response: pd.Series, roles: Roles) -> dict[str, Array]:
        values = positives(response)
        return {"y": values, "log": np.log(values)}

    def start(self, y: Observed) -> tuple[Any, Extras]:
        eta = np.log(y.mean(y["y"]))
        return eta, {"shape": 0.5 / max(eta - y.mean(y["log"]), 1e-6)}

    def log_density(self, eta: Array, y: Observed, extras: Extras) -> Array:
        shape, excess = extras["shape"], y["log"] - eta
        excess -= np.exp(excess)
        excess *= shape
        excess += shape * np.log(shape) - gammaln(shape)
        excess -= y["log"]
        return excess

    def score(self, eta: Array, y: Observed, extras: Extras) -> Score:
        shape, excess = extras["shape"], y["log"] - eta
        surplus = np.expm1(excess)
        return {
            "eta": shape * surplus,
            "shape": excess - surplus + (np.log(shape) - digamma(shape)),
        }

    def row_expansion(self, eta: Array, y: Observed, extras: Extras) -> RowExpansion:
        shape = np.ravel(extras["shape"])[0]  # Functions of a number are quicker than of an array.
        at, ratio = (eta, y, {"shape": shape}), np.exp(y["log"] - eta)
        hessian = {
            ("eta", "eta"): -shape * ratio,
            ("eta", "shape"): ratio - 1,
            ("shape", "shape"): np.full(eta.shape, 1 / shape - zeta(2, shape)),
        }
        return self.log_density(*at), self.score(*at), hessian

    def information(self) -> Information:
        raise unsuitable()

    def mean(self, eta: Array, y: Observed, extras: Extras) -> Array:
        return np.exp(eta)

    def simulate(self, rng: np.random.Generator, eta: Array, y: Observed, extras: Extras) -> Array:
        return rng.gamma(extras["shape"], np.exp(eta) / extras["shape"])

    def pymc_distribution(
        self, eta: Tensor, y: Observed, extras: Extras
    ) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        return pm.Gamma, {"alpha": extras["shape"], "beta": extras["shape"] * pm.math.exp(-eta)}

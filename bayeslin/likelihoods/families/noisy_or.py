"""Noisy-OR: each cause that is present can bring the event about on its own."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from bayeslin._utils.arrays import Array, Tensor
from bayeslin.data.design.rows import Observed
from bayeslin.likelihoods.base import Extras, Hessian, Score
from bayeslin.likelihoods.classes import TwoClasses
from bayeslin.likelihoods.predicts import Predicts
from bayeslin.likelihoods.special import log1mexp


@dataclass(frozen=True, repr=False)
class NoisyOr(TwoClasses):
    """P(y = event) = 1 - exp(-eta). Coefficients, intercept and features are non-negative.

    A cause with coefficient w brings the event about with probability 1 - exp(-w).

    Parameters
    ----------
    event, levels
        As for `Bernoulli`.

    Examples
    --------
    >>> data = bl.datasets.load("randhie")
    >>> likelihood = bl.likelihoods.NoisyOr()
    >>> fit = bl.Model("I(visits > 0) ~ limitation", data, likelihood=likelihood).mle()
    >>> float(fit.coef["limitation"].round(2))
    0.31
    """

    name: ClassVar[str] = "noisy-or"
    predicts: ClassVar[Predicts] = Predicts.EVENT
    non_negative: ClassVar[bool] = True

    @property
    def convex(self) -> bool:
        return True

    @property
    def title(self) -> str:
        return "Noisy-OR regression"

    @property
    def loss_text(self) -> str:
        return "-y·log(1 - exp(-η)) + (1 - y)·η, w ≥ 0"

    def start(self, y: Observed) -> tuple[Any, Extras]:
        return -np.log(self.shares(y)[0]), {}

    def log_density(self, eta: Array, y: Observed, extras: Extras) -> Array:
        return np.where(y["y"], log1mexp(eta), -eta)

    def score(self, eta: Array, y: Observed, extras: Extras) -> Score:
        return {"eta": np.where(y["y"], 1 / np.expm1(eta), -1.0)}

    def hessian(self, eta: Array, y: Observed, extras: Extras) -> Hessian:
        odds = 1 / np.expm1(eta)
        return {("eta", "eta"): np.where(y["y"], -odds * (1 + odds), 0.0)}

    def mean(self, eta: Array, y: Observed, extras: Extras) -> Array:
        return -np.expm1(-np.maximum(eta, 0))

    def log_probabilities(self, eta: Array, extras: Extras) -> Array:
        eta = np.maximum(eta, 0)  # A Wald interval can reach below the bound.
        return np.stack([-eta, log1mexp(eta)], axis=-2)

    def pymc_log_density(self, value: Tensor, eta: Tensor, y: Observed, extras: Extras) -> Tensor:
        import pytensor.tensor as pt

        # The inner switch keeps the unused branch's gradient finite where eta is 0.
        return pt.switch(value, pt.log1mexp(-pt.switch(value, eta, 1.0)), -eta)

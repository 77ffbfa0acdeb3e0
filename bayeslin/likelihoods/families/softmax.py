"""Several unordered classes: multinomial logistic regression."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from bayeslin._utils.arrays import Array, Tensor
from bayeslin.data.design.rows import Observed
from bayeslin.likelihoods.base import Extras, Ratio, Score, SecondOrder
from bayeslin.likelihoods.classes import ManyClasses
from bayeslin.likelihoods.curvature import SoftmaxCurvature
from bayeslin.likelihoods.information import ClassInformation, Information
from bayeslin.likelihoods.predicts import Predicts


@dataclass(frozen=True, repr=False)
class Softmax(ManyClasses):
    """P(y = c) ∝ exp(eta_c).

    Parameters
    ----------
    reference
        The class that coefficients are reported against. By default the first level.
    levels
        The classes, in order. One that no row has keeps its place, with a probability of 0.

    Examples
    --------
    >>> data = bl.datasets.load("modechoice")
    >>> likelihood = bl.likelihoods.Softmax(reference="car")
    >>> fit = bl.Model("mode ~ group_size", data, likelihood=likelihood).mle()
    >>> float(fit.coef.loc["group_size", "bus"].round(2))
    -1.03
    """

    name: ClassVar[str] = "softmax"
    predicts: ClassVar[Predicts] = Predicts.LIKELIEST_CLASS

    @property
    def convex(self) -> bool:
        return True

    @property
    def title(self) -> str:
        return "Softmax regression"

    @property
    def ratio(self) -> Ratio | None:
        return Ratio("odds ratio", "the odds of the class against the reference class")

    @property
    def loss_text(self) -> str:
        return "log Σ_c exp(η_c) - η_y"

    def bind(self, response: pd.Series) -> Self:
        return self.declaring(response, self.levels)

    def start(self, y: Observed) -> tuple[Any, Extras]:
        shares = self.shares(y)
        return np.log(shares / shares[self.reference_class]), {}

    def log_density(self, eta: Array, y: Observed, extras: Extras) -> Array:
        return self.own_class(eta, y) - _log_sum_exp(eta)[..., 0, :]

    def score(self, eta: Array, y: Observed, extras: Extras) -> Score:
        return {"eta": y.derived(self.truth) - _probabilities(eta)}

    def first_order(self, eta: Array, y: Observed, extras: Extras) -> Score:
        return self._from_odds(*_odds(eta)[:2], y)

    def loss_and_first_order(self, eta: Array, y: Observed, extras: Extras) -> tuple[Array, Score]:
        odds, total, peak = _odds(eta)
        loss = y.total((peak + np.log(total))[..., 0, :] - self.own_class(eta, y))
        return loss, self._from_odds(odds, total, y)

    def _from_odds(self, odds: Array, total: Array, y: Observed) -> Score:
        """Return the gradient of the loss, in the memory of `odds`."""
        odds *= 1 / total
        odds -= y.derived(self.truth)
        return {"eta": y.weigh(odds)}

    def expansion(
        self, eta: Array, y: Observed, extras: Extras
    ) -> tuple[Array, Score, SecondOrder]:
        log_p = eta - _log_sum_exp(eta)
        p = np.exp(log_p)
        return (
            -y.total(self.own_class(log_p, y)),
            {"eta": y.weigh(p - y.derived(self.truth))},
            SecondOrder(SoftmaxCurvature(p, y.frequencies)),
        )

    def probabilities(self, eta: Array, extras: Extras) -> Array:
        return self.with_empty(_probabilities(eta), 0.0)

    def log_probabilities(self, eta: Array, extras: Extras) -> Array:
        return self.with_empty(eta - _log_sum_exp(eta), -np.inf)

    def information(self) -> Information:
        return ClassInformation(len(self.fitted_classes))

    def pymc_log_density(self, value: Tensor, eta: Tensor, y: Observed, extras: Extras) -> Tensor:
        import pytensor.tensor as pt

        rows = pt.arange(eta.shape[1])
        return pt.special.log_softmax(eta, axis=0)[self.pymc_positions(value), rows]


def _odds(eta: Array) -> tuple[Array, Array, Array]:
    """Return the odds against the likeliest class, their sum, and that class's predictor."""
    peak = eta.max(axis=-2, keepdims=True)
    odds = np.subtract(eta, peak, dtype=float)
    np.exp(odds, out=odds)
    return odds, odds.sum(axis=-2, keepdims=True), peak


def _log_sum_exp(eta: Array) -> Array:
    _, total, peak = _odds(eta)
    return peak + np.log(total)


def _probabilities(eta: Array) -> Array:
    odds, total, _ = _odds(eta)
    return np.divide(odds, total, out=odds)

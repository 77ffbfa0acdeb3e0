"""Two classes: logistic regression, and its relatives under the other links."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from bayeslin._utils.arrays import Array, Tensor
from bayeslin.data.design.rows import Observed
from bayeslin.likelihoods.base import Extras, RowExpansion, Score
from bayeslin.likelihoods.classes import Linked, TwoClasses, signs
from bayeslin.likelihoods.information import Information, of_link
from bayeslin.likelihoods.predicts import Predicts
from bayeslin.likelihoods.special import shifted_softplus, summed_softplus


@dataclass(frozen=True, repr=False)
class Bernoulli(Linked, TwoClasses):
    """P(y = event) = F(eta).

    Parameters
    ----------
    link
        F: "logit", "probit", "cloglog" (extreme value), "loglog", "cauchit", "gosset" or "log".
    nu
        The "gosset" link's degrees of freedom, 4 unless given.
    event
        The class that is modelled. By default True, the larger number or the last level.
    levels
        Both labels, for data that holds only one of them.

    Examples
    --------
    >>> data = bl.datasets.load("anes96")
    >>> likelihood = bl.likelihoods.Bernoulli(link="probit", event="Dole")
    >>> fit = bl.Model("vote ~ self_placement", data, likelihood=likelihood).mle()
    >>> float(fit.coef["self_placement"].round(2))
    0.68
    """

    name: ClassVar[str] = "bernoulli"
    takes_log_link: ClassVar[bool] = True
    predicts: ClassVar[Predicts] = Predicts.EVENT

    def __post_init__(self) -> None:
        Linked.__post_init__(self)
        TwoClasses.__post_init__(self)

    @property
    def title(self) -> str:
        name = {"logit": "Logistic", "log": "Log-binomial"}.get(self.link, self.link.capitalize())
        return f"{name} regression"

    @property
    def loss_text(self) -> str:
        if self.link == "logit":
            return "log(1 + exp(-y·η)), y = ±1"
        return f"-y·log F(η) - (1 - y)·log(1 - F(η)), F = inverse {self.link}"

    @property
    def _symmetric(self) -> bool:
        """Whether P(y) = F(±eta), which halves the work."""
        return self.cdf.mirror is self.cdf

    @property
    def ranks(self) -> bool:
        return self._symmetric

    def start(self, y: Observed) -> tuple[Any, Extras]:
        return self.cdf.quantile(self.shares(y)[1]), {}

    def log_density(self, eta: Array, y: Observed, extras: Extras) -> Array:
        if self._symmetric:
            return self.cdf.log_cdf(eta * y.derived(signs))
        return self.cdf.log_trials(eta, *y.derived(_outcomes))

    def score(self, eta: Array, y: Observed, extras: Extras) -> Score:
        if self._symmetric:
            return {"eta": y.derived(signs) * self.cdf.gradient(eta * y.derived(signs))}
        return {"eta": self.cdf.trials_gradient(eta, *y.derived(_outcomes))}

    def row_expansion(self, eta: Array, y: Observed, extras: Extras) -> RowExpansion:
        if self._symmetric:
            value, first, second = self.cdf.expand(eta * y.derived(signs))
            first *= y.derived(signs)
        else:
            value, first, second = self.cdf.expand_trials(eta, *y.derived(_outcomes))
        return value, {"eta": first}, {("eta", "eta"): second}

    def loss(self, eta: Array, y: Observed, extras: Extras) -> Array:
        if self.link != "logit" or eta.ndim == 1:
            return super().loss(eta, y, extras)
        # F / (1 - F) = e^eta. A sampler needs no digits of a loss below rounding; a solver does.
        return summed_softplus(eta, y.weights) - eta @ y.weigh(y.derived(_outcomes)[0])

    def shifted_totals(self, eta: Array, shifts: Array, y: Observed, extras: Extras) -> Array:
        if self.link != "logit" or y.weights is not None:
            return super().shifted_totals(eta, shifts, y, extras)
        by_level, nodes = eta.T.reshape(-1, shifts.shape[-1], len(eta)), shifts.swapaxes(1, 2)
        events = y.derived(_outcomes)[0].reshape(len(by_level), -1, 1)
        totals = nodes * events.sum(axis=0)
        totals += np.einsum("rlp,rl->lp", by_level, events[..., 0])
        totals -= shifted_softplus(by_level, nodes)
        return totals.swapaxes(1, 2)

    def information(self) -> Information:
        return of_link(self.cdf)

    def mean(self, eta: Array, y: Observed, extras: Extras) -> Array:
        return self.cdf.probability(eta)

    def pymc_distribution(
        self, eta: Tensor, y: Observed, extras: Extras
    ) -> tuple[Any, dict[str, Any]] | None:
        import pymc as pm

        return (pm.Bernoulli, {"logit_p": eta}) if self.link == "logit" else None

    def pymc_log_density(self, value: Tensor, eta: Tensor, y: Observed, extras: Extras) -> Tensor:
        return value * self.cdf.pymc_log_cdf(eta) + (1 - value) * self.cdf.mirror.pymc_log_cdf(-eta)


def _outcomes(y: Observed) -> tuple[Array, Array]:
    return y["y"].astype(float), 1.0 - y["y"]

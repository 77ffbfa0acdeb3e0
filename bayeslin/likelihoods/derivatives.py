"""A likelihood's log density and its derivatives, by row and summed into a loss.

Shapes. Rows run along the last axis, and any leading axes are a batch of parameter values:
``eta`` is (..., rows), or (..., K, rows) with K predictors, and each extra is (..., size), so
that a scalar extra broadcasts against the rows. Second derivatives are asked at one point only.
A scalar extra may also hold one value for each row, as (..., rows), in every method that gives one
result a row.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

from bayeslin._utils.arrays import Array
from bayeslin.data.design.rows import Observed
from bayeslin.likelihoods.curvature import Curvature, by_row
from bayeslin.likelihoods.facts import Extras, Facts
from bayeslin.likelihoods.jets import Jet

Score: TypeAlias = dict[str, Array]
Hessian: TypeAlias = dict[tuple[str, str], Array]
RowExpansion: TypeAlias = tuple[Array, Score, Hessian]


@dataclass(frozen=True)
class SecondOrder:
    """Second derivatives of the summed loss. A pair that is left out is zero.

    Attributes
    ----------
    predictor
        Between entries of the predictor.
    cross
        Between each extra and the predictor: (size, *eta.shape).
    extras
        Between two extras, each pair once: (size, size).
    """

    predictor: Curvature
    cross: Mapping[str, Array] = field(default_factory=dict)
    extras: Mapping[tuple[str, str], Array] = field(default_factory=dict)


@dataclass(frozen=True, repr=False)
class Differentiable(Facts):
    """The part of `Likelihood` that solvers and samplers evaluate."""

    def log_density(self, eta: Array, y: Observed, extras: Extras) -> Array:
        """Return log p(y_i | eta_i) for each row, unweighted, with every constant."""
        raise NotImplementedError

    def paired_log_density(self, eta: Array, y: Observed, estimated: Extras) -> Array:
        """Return `log_density` where each row has its own estimated extras, as (rows, size)."""
        own = {name: values[:, 0] for name, values in estimated.items()}
        return self.log_density(eta, y, self.fixed | own)

    def shifted_totals(self, eta: Array, shifts: Array, y: Observed, extras: Extras) -> Array:
        """Return the log likelihood of each level's rows, with each of some shifts added to eta.

        `eta` is (points, rows), and `shifts` and the result are (shifts, points, levels). The
        levels have equally many rows, and row i is of level i mod levels.
        """
        by_level = eta.reshape(len(eta), -1, shifts.shape[-1]) + shifts[:, :, None]
        each = self.log_density(by_level.reshape(len(shifts), *eta.shape), y, extras)
        return y.weigh(each).reshape(by_level.shape).sum(axis=2)

    def score(self, eta: Array, y: Observed, extras: Extras) -> Score:
        """Return each row's derivative of `log_density` in "eta" and in each estimated extra."""
        raise NotImplementedError

    def hessian(self, eta: Array, y: Observed, extras: Extras) -> Hessian:
        """Return each row's second derivatives, by pair of names, with "eta" first in a pair."""
        if type(self).row_expansion is Differentiable.row_expansion:
            raise NotImplementedError
        return self.row_expansion(eta, y, extras)[2]

    def row_expansion(self, eta: Array, y: Observed, extras: Extras) -> RowExpansion:
        """Return `log_density`, `score` and `hessian`. A family overrides it to share work."""
        at = eta, y, extras
        return self.log_density(*at), self.score(*at), self.hessian(*at)

    def jet(self, eta: Array, y: Observed, extras: Extras, order: int) -> Jet:
        """Return `log_density` with its derivatives up to an order, for a wrapper to build on."""
        if order == 0:
            return Jet(self.log_density(eta, y, extras))
        hessian: Hessian = {}
        if order == 1:
            value, score = self.log_density(eta, y, extras), self.score(eta, y, extras)
        else:
            value, score, hessian = self.row_expansion(eta, y, extras)
        first = {name: at for name, at in score.items() if name in self._variable_names}
        second = {(min(p), max(p)): at for p, at in hessian.items() if first.keys() >= set(p)}
        return Jet(value, first, None if order == 1 else second)

    def variables(self, eta: Array, extras: Extras, order: int) -> list[Jet]:
        """Return the predictor and each of `parameters` as jets. The fixed ones are constants."""
        own = [(extra.name, extra.name not in self.fixed) for extra in self.parameters]
        others = (Jet.variable(name, extras[name], order * varies) for name, varies in own)
        return [Jet.variable("eta", eta, order), *others]

    @property
    def _variable_names(self) -> list[str]:
        return ["eta", *(extra.name for extra in self.extras)]

    def loss(self, eta: Array, y: Observed, extras: Extras) -> Array:
        """Return the weighted sum of the negative log densities."""
        return -y.total(self.log_density(eta, y, extras))

    def first_order(self, eta: Array, y: Observed, extras: Extras) -> Score:
        """Return the gradient of `loss`: in the shape of `eta`, and of each extra."""
        return summed_score(self.score(eta, y, extras), y)

    def loss_and_first_order(self, eta: Array, y: Observed, extras: Extras) -> tuple[Array, Score]:
        """Return both. A family overrides it to share work."""
        return self.loss(eta, y, extras), self.first_order(eta, y, extras)

    def second_order(self, eta: Array, y: Observed, extras: Extras) -> SecondOrder:
        """Return the second derivatives of `loss`."""
        return self.expansion(eta, y, extras)[2]

    def expansion(
        self, eta: Array, y: Observed, extras: Extras
    ) -> tuple[Array, Score, SecondOrder]:
        """Return `loss`, `first_order` and `second_order` at one point, from shared work."""
        log_density, score, hessian = self.row_expansion(eta, y, extras)
        return -y.total(log_density), summed_score(score, y), _summed_hessian(hessian, y)


def summed_score(score: Score, y: Observed) -> Score:
    """Turn each row's derivatives of its log density into those of the loss."""
    return {
        name: -y.weigh(term) if name == "eta" else -y.total(term)[..., None]
        for name, term in score.items()
    }


def _summed_hessian(hessian: Hessian, y: Observed) -> SecondOrder:
    terms = {pair: -y.weigh(term) for pair, term in hessian.items()}
    predictor = by_row(terms.pop(("eta", "eta")))
    cross = {b: term[None] for (a, b), term in terms.items() if a == "eta"}
    between = {pair: term.sum().reshape(1, 1) for pair, term in terms.items() if "eta" not in pair}
    return SecondOrder(predictor, cross, between)

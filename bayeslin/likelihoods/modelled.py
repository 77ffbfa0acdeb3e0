"""A family in which some extras have formulas, as in ``Gaussian(sigma="~ age")``.

Each such extra v takes one value a row, v = g(t) with t = Z c, where g is the inverse of the log
or the logit. The family differentiates its log density l in v, and the chain rule gives the rest:

    dl/dt = l' g',    d²l/dt² = l'' g'² + l' g''.

The coefficients c are one vector-valued extra, so solvers and samplers need not know of them.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy import sparse

from bayeslin._utils.arrays import Array
from bayeslin.data.design.rows import Observed
from bayeslin.data.formula.terms import parse_formula
from bayeslin.data.frames.table import Encoder
from bayeslin.data.submodels import JointEncoder, terms_of
from bayeslin.errors import SpecError, listing
from bayeslin.likelihoods.base import Extras, Likelihood, Roles, RowExpansion, Score, SecondOrder
from bayeslin.likelihoods.baseline import Baseline
from bayeslin.likelihoods.cones import one_sided
from bayeslin.likelihoods.curvature import by_row
from bayeslin.likelihoods.predicts import Predicts
from bayeslin.likelihoods.submodel import Submodel
from bayeslin.likelihoods.survival import Survival
from bayeslin.likelihoods.wrapper import Wrapper


def with_formulas(kind: type[Likelihood], given: tuple[Any, ...], named: Extras) -> Likelihood:
    """Return the family of these parameters, among which some extras are formulas."""
    formulas = {name: at for name, at in named.items() if kind.is_formula(name, at)}
    # An extra that is fixed by default has a word that frees it.
    defaults = {field.name: field.default for field in fields(kind)}
    freed = {name: None if defaults.get(name) is None else "estimate" for name in formulas}
    family = kind(*given, **{**named, **freed})
    extras = {extra.name: extra for extra in family.extras if extra.support != "ordered"}
    if family.piecewise_linear:
        raise SpecError(
            f"The {family.name} likelihood has kinks, so {listing(formulas)} takes no formula. "
            "Use 'student' or 'huber' with a formula for 'sigma'."
        )
    for name, text in formulas.items():
        if name not in extras:
            way_out = f"Give the formula to {listing(extras)}." if extras else "Leave out the '~'."
            raise SpecError(f"The {family.name} likelihood's '{name}' names a column. {way_out}")
        if parse_formula(text).response is not None:
            raise SpecError(f"The formula for '{name}' takes no left side. Write it as '~ x'.")
    submodels = (Submodel.of(extras[name], formulas[name]) for name in extras if name in formulas)
    return _wrapped(family, tuple(submodels))


def _wrapped(family: Any, submodels: tuple[Submodel, ...]) -> "Modelled":
    return (ModelledSurvival if isinstance(family, Survival) else Modelled)(family, submodels)


@dataclass(frozen=True, repr=False)
class Modelled(Wrapper):
    """A family whose `submodels` give some of its extras a value for each row."""

    submodels: tuple[Submodel, ...] = ()

    adjective: ClassVar[str] = "given a formula for an extra"

    def __post_init__(self) -> None:
        super().__post_init__()
        family, own = self.family, {each.modelled.name: each for each in self.submodels}
        scaled = family.predicts is Predicts.SCALED_MEAN  # The scale then differs between rows.
        self._state(
            parameters=tuple(own.get(extra.name, extra) for extra in family.parameters),
            predicts=Predicts.GENERAL_MEAN if scaled else family.predicts,
            special_cases={},
        )

    @property
    def settings(self) -> dict[str, Any]:
        return {each.modelled.name: each.formula for each in self.submodels}

    @property
    def unmodelled(self) -> Likelihood:
        return self.family

    @property
    def title(self) -> str:
        plain = "Gaussian regression" if self.family.quadratic else self.family.title
        return f"{plain}, modelled {' and '.join(self.settings)}"

    @property
    def loss_text(self) -> str:
        return self.family.loss_text

    @property
    def remarks(self) -> tuple[str, ...]:
        own = (f"{each.text}." for each in self.submodels)
        return (*self.family.remarks, *own)

    @property
    def convex(self) -> bool:
        return self.family.convex

    @property
    def pilots(self) -> tuple[Likelihood, ...]:
        pilots = self.family.pilots
        return tuple(p if p.piecewise_linear else _wrapped(p, self.submodels) for p in pilots)

    def predicted(self, response: str | None = None) -> Likelihood:
        family = self.family.predicted(response)
        return self if family is self.family else _wrapped(family, self.submodels)

    def predicted_text(self, response: str | None = None) -> str:
        return self.family.predicted_text(response)

    def encoded_by(self, encoder: Encoder) -> Self:
        assert isinstance(encoder, JointEncoder)

        def encoded(submodel: Submodel) -> Submodel:
            name = submodel.modelled.name
            terms = terms_of(encoder.submodels[name])
            groupings = tuple(each for each in encoder.groupings if each.extra == name)
            return replace(submodel, size=len(terms), terms=terms, groupings=groupings)

        return replace(self, submodels=tuple(map(encoded, self.submodels)))

    def from_reported(self, blocks: Mapping[str, Array]) -> dict[str, Any]:
        extras = super().from_reported(blocks)
        for each in self.submodels:
            extras[each.name] = each.from_given(extras[each.name])
            names = (f"effects_{grouping.name}" for grouping in each.groupings)
            extras |= {name: blocks[name] for name in names}
        return extras

    def observe(self, response: pd.Series, roles: Roles) -> dict[str, Array]:
        return self.family.observe(response, roles) | self._vectors(roles)

    def conditions(self, roles: Roles) -> dict[str, Array]:
        return self.family.conditions(roles) | self._vectors(roles)

    def _vectors(self, roles: Roles) -> dict[str, Array]:
        own = (each.vectors(roles).columns for each in self.submodels)
        return {key: vector for columns in own for key, vector in columns.items()}

    def start(self, y: Observed) -> tuple[Any, Extras]:
        """Return the family's own start, beside coefficients of 0 that assembly replaces."""
        level, extras = self.family.start(y)
        return level, {**extras, **{each.name: np.zeros(each.size) for each in self.submodels}}

    def recession(self, y: Observed) -> sparse.csr_array | None:
        """Return the family's cone in the predictor alone."""
        cone = self.family.recession(y)
        in_extras = cone is not None and cone.shape[1] > len(y)
        return one_sided(*self.family.escapes(y)) if in_extras else cone

    def predictors(self, y: Observed, extras: Extras) -> dict[str, Array]:
        """Return each modelled extra on its link's scale, as (..., rows)."""
        return {each.modelled.name: each.predictor(y, extras) for each in self.submodels}

    def arguments(
        self, eta: Array, y: Observed, extras: Extras, predictors: Extras | None = None
    ) -> tuple[Array, Observed, Extras]:
        """Return the family's arguments, in which each modelled extra has a value for each row."""
        predictors = predictors or self.predictors(y, extras)
        own = {extra.name: extras.get(extra.name) for extra in self.family.parameters}
        for each in self.submodels:
            own[each.modelled.name] = each.inverse_link(predictors[each.modelled.name])
        shape = np.broadcast_shapes(eta.shape, *(at.shape for at in predictors.values()))
        return np.broadcast_to(eta, shape), y, own

    def linked_score(self, eta: Array, y: Observed, by_row: Extras) -> Score:
        """Return the family's score at its `arguments`, with modelled extras on their links."""
        score = self.family.score(eta, y, by_row)
        return score | {name: score[name] * first for name, (first, _) in self._links(by_row)}

    def linked_expansion(self, eta: Array, y: Observed, by_row: Extras) -> RowExpansion:
        """Return the family's `row_expansion` in the same way."""
        log_density, score, hessian = self.family.row_expansion(eta, y, by_row)
        for name, (first, ratio) in self._links(by_row):
            for pair in hessian:
                for _ in range(pair.count(name)):  # Each factor keeps the product from overflowing.
                    hessian[pair] = hessian[pair] * first
            score[name] = score[name] * first
            hessian[name, name] = hessian.get((name, name), 0) + score[name] * ratio
        return log_density, score, hessian

    def _links(self, by_row: Extras) -> list[tuple[str, tuple[Array, Any]]]:
        named = self._by_extra.items()
        return [(name, each.link_derivatives(by_row[name])) for name, each in named]

    @cached_property
    def _by_extra(self) -> dict[str, Submodel]:
        return {each.modelled.name: each for each in self.submodels}

    def log_density(self, eta: Array, y: Observed, extras: Extras) -> Array:
        return self.family.log_density(*self.arguments(eta, y, extras))

    def paired_log_density(self, eta: Array, y: Observed, estimated: Extras) -> Array:
        own = {name: values[:, 0] for name, values in estimated.items()}
        predictors = {
            name: np.vecdot(each.design(y).dense(), estimated[each.name])
            for name, each in self._by_extra.items()
        }
        return self.family.log_density(*self.arguments(eta, y, self.fixed | own, predictors))

    def score(self, eta: Array, y: Observed, extras: Extras) -> Score:
        """Return each row's derivatives, of which a submodel's are (..., coefficients, rows)."""
        score = self.linked_score(*self.arguments(eta, y, extras))
        for name, each in self._by_extra.items():
            score[each.name] = score.pop(name)[..., None, :] * each.design(y).dense().T
        return score

    def loss_and_first_order(self, eta: Array, y: Observed, extras: Extras) -> tuple[Array, Score]:
        return self.loss(eta, y, extras), self.first_order(eta, y, extras)

    def first_order(self, eta: Array, y: Observed, extras: Extras) -> Score:
        return self.summed_score(self.linked_score(*self.arguments(eta, y, extras)), y)

    def summed_score(self, score: Score, y: Observed) -> Score:
        """Turn a `linked_score` into `first_order`."""
        first = {"eta": -y.weigh(score["eta"])}
        for name in score.keys() - {"eta"}:
            if each := self._by_extra.get(name):
                first[each.name] = -each.design(y).rmatvec(y.weigh(score[name]))
            else:
                first[name] = -y.total(score[name])[..., None]
        return first

    def expansion(
        self, eta: Array, y: Observed, extras: Extras
    ) -> tuple[Array, Score, SecondOrder]:
        log_density, score, hessian = self.linked_expansion(*self.arguments(eta, y, extras))
        terms = {pair: -y.weigh(term) for pair, term in hessian.items()}
        predictor, cross, between = by_row(terms.pop(("eta", "eta"))), {}, {}
        for (one, other), term in terms.items():
            name, columns = self.block_of(other, y)
            if one == "eta":
                cross[name] = columns * term
            else:
                first, rows = self.block_of(one, y)
                between[first, name] = (rows * term) @ columns.T
        second = SecondOrder(predictor, cross, between)
        return -y.total(log_density), self.summed_score(score, y), second

    def block_of(self, extra: str, y: Observed) -> tuple[str, Array]:
        """Return the name of an extra's block of theta, and its columns as (size, rows)."""
        if each := self._by_extra.get(extra):
            return each.name, each.design(y).dense().T
        return extra, np.ones((1, len(y)))

    def mean(self, eta: Array, y: Observed, extras: Extras) -> Array:
        if self.predicts in (Predicts.LOCATION, Predicts.MEAN, Predicts.SHARE):
            return self.family.mean(eta, y, extras)  # These means read no extra.
        return self.family.mean(*self.arguments(eta, y, extras))

    def cdf_bounds(self, eta: Array, y: Observed, extras: Extras) -> tuple[Array, Array] | None:
        return self.family.cdf_bounds(*self.arguments(eta, y, extras))

    def simulate(self, rng: np.random.Generator, eta: Array, y: Observed, extras: Extras) -> Array:
        return self.family.simulate(rng, *self.arguments(eta, y, extras))


class ModelledSurvival(Modelled, Survival):
    """The same for a family of survival times, which also has survival curves."""

    family: Any

    def log_cumulative_hazard(
        self, eta: Array, times: Array, y: Observed, extras: Extras, baseline: Baseline | None
    ) -> Array:
        eta, y, own = self.arguments(eta, y, extras)
        return self.family.log_cumulative_hazard(eta, times, y, own, baseline)

    def median(self, eta: Array, y: Observed, extras: Extras, baseline: Baseline | None) -> Array:
        return self.family.median(*self.arguments(eta, y, extras), baseline)

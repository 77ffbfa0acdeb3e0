"""A problem with group terms, each of which has a Gaussian prior on its effects."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, NoReturn, Self

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin.data.design.grouping import Grouping
from bayeslin.errors import SpecError
from bayeslin.objective.blocks import end_to_end
from bayeslin.objective.layout import Layout
from bayeslin.objective.multilevel.covariance import GroupPrior
from bayeslin.objective.multilevel.joint_loss import JointLoss, RowLoss, joint_loss
from bayeslin.objective.problem import Problem
from bayeslin.objective.submodel_loss import SubmodelLoss


@dataclass(frozen=True, eq=False)
class MultilevelProblem(Problem):
    """The joint density of theta, each factor's covariance, and the effects.

    Theta holds the population's coefficients and the extras, as in any problem. It does not
    determine the loss alone, so the methods that evaluate one at theta refuse.

    Attributes
    ----------
    priors
        One for each factor, with the one that has the most effects first.
    """

    priors: tuple[GroupPrior, ...] = field(kw_only=True)

    @classmethod
    def of(cls, population: Problem, priors: Sequence[GroupPrior]) -> Self:
        """Add group terms to a problem whose rows hold their vectors."""
        return cls(**_fields(population), priors=tuple(priors))

    @cached_property
    def population(self) -> Problem:
        """The same model without its group terms."""
        return Problem(**_fields(self))

    @cached_property
    def spans(self) -> list[slice]:
        """Where each factor lies in the vector of all the effects."""
        return end_to_end([prior.width * prior.levels for prior in self.priors])

    @property
    def effect_count(self) -> int:
        """The length of the vector of all the effects."""
        return self.spans[-1].stop

    @cached_property
    def joint_loss(self) -> JointLoss:
        """Minus the log likelihood, given the effects."""
        if any(grouping.extra for grouping in self.groupings):
            return SubmodelLoss(self.population, self.priors)
        return joint_loss(self.population, self.priors)

    @cached_property
    def whole_loss(self) -> RowLoss:
        """The same on all the rows at once, for sums over each level's rows."""
        return RowLoss(self.population, self.priors, self.rows.collect("Quadrature"))

    def report(self, values: Array, covariances: Sequence[Array], effects: Array) -> Array:
        """Return the reported vector: the population's part, and then each factor's."""
        factors = zip(self.priors, covariances, self.spans, strict=True)
        parts = [prior.report(covariance, effects[..., at]) for prior, covariance, at in factors]
        return np.concatenate([self.parameters.report(values), *parts], axis=-1)

    @cached_property
    def reported_effects(self) -> list[slice]:
        """Where each factor's effects lie in the reported vector."""
        sizes = [size for prior in self.priors for size in prior.reported_sizes]
        return end_to_end(sizes, len(self.parameters.report(self.start)))[2::3]

    @property
    def groupings(self) -> tuple[Grouping, ...]:
        return tuple(prior.grouping for prior in self.priors)

    @cached_property
    def layout(self) -> Layout:
        layout = Layout.of(self.parameters)
        for prior in self.priors:
            layout = layout.with_group(prior.name, prior.grouping.levels, prior.terms, prior.pairs)
            if prior.grouping.is_basis:
                layout = layout.with_smooth(prior.name, prior.grouping.linear)
        return layout

    def _refuse(self, theta: Array) -> NoReturn:
        raise SpecError("This is not available for a model with group terms.")

    loss = gradient = value_and_gradient = expand = _refuse


def _fields(problem: Problem) -> dict[str, Any]:
    return {item.name: getattr(problem, item.name) for item in fields(Problem)}

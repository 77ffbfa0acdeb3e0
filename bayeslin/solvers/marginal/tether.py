"""The marginal objective with one reported quantity g tied to a centre, as if by a normal prior.

Its minimum also minimises the objective among the points with the same g. So it lies on the profile
of g, and the tether's pull there is the profile's derivative.
"""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin.objective.multilevel.problem import MultilevelProblem
from bayeslin.solvers.marginal.objective import Curvature, Evaluation, MarginalObjective


class Reading(NamedTuple):
    """A quantity's value, and its gradients in theta and in each factor's Σ."""

    value: float
    by_theta: Array
    by_covariances: list[Array]

    def gradient(self, at: Evaluation) -> Array:
        """Return the gradient in the point."""
        parts = zip(at.derivatives, self.by_covariances, strict=True)
        return np.concatenate([self.by_theta, *((of.changes * by).sum((1, 2)) for of, by in parts)])


@dataclass(frozen=True, eq=False)
class Quantity:
    """A reported entry on a scale where it is smooth: a variance for an sd, or an extra's log."""

    problem: MultilevelProblem
    entry: int

    @cached_property
    def pair(self) -> tuple[int, int, int] | None:
        """For an sd or a correlation, the factor and the row and the column of its Σ."""
        for which, prior in enumerate(self.problem.priors):
            at = self.entry - self.problem.layout.spans[f"sd_{prior.name}"].start
            if 0 <= at < prior.width:
                return which, at, at
            if 0 <= at - prior.width < prior.reported_sizes[1]:
                row, column = divmod(at - prior.width, prior.width)
                return which, row, column
        return None

    @cached_property
    def _weights(self) -> Array:
        """The derivative in the values, in which the population's entries are linear."""
        parameters = self.problem.parameters
        if self.pair:
            return np.zeros(len(parameters))
        reported = parameters.report(np.eye(len(parameters) + 1, len(parameters)))[:, self.entry]
        return reported[:-1] - reported[-1]

    @cached_property
    def logged(self) -> bool:
        """Whether the quantity is the log of the entry."""
        used = self._weights != 0
        return bool(used.sum() == 1 and self.problem.parameters.logged[used].all())

    @cached_property
    def ends(self) -> tuple[float, float]:
        """The least and the greatest value that it can take."""
        if self.pair:
            return (0, np.inf) if self.pair[1] == self.pair[2] else (-1, 1)
        parameters, box, used = self.problem.parameters, self.problem.box, self._weights != 0
        if used.sum() > 1 or not parameters.bounded[used].any():
            return -np.inf, np.inf
        origin = parameters.report(np.zeros(len(parameters)))[self.entry]
        ((lower,), (upper,)) = (
            origin
            + self._weights[used] * parameters.values(np.array([box.lower, box.upper]))[:, used]
        )
        return lower, upper

    def reported(self, value: float) -> float:
        """Return the entry at which the quantity has this value."""
        if self.pair and self.pair[1] == self.pair[2]:
            return float(np.sqrt(max(value, 0)))
        return float(np.exp(value) if self.logged else value)

    def read(self, at: Evaluation) -> Reading:
        """Return the quantity at a point."""
        parameters = self.problem.parameters
        by_theta = self._weights * parameters.stretch(at.values)
        by_covariances = [np.zeros(covariance.shape) for covariance in at.covariances]
        if not self.pair:
            value = parameters.report(at.values)[self.entry]
            if self.logged:
                value, by_theta = np.log(value), by_theta / value
            return Reading(value, by_theta, by_covariances)
        which, i, j = self.pair
        rows = self.problem.priors[which].basis[[i, j]]
        given = rows @ at.covariances[which] @ rows.T
        value, by_given = given[0, 0], np.diag([1.0, 0.0])
        if i != j:
            inverse_sds = given.diagonal() ** -0.5
            value = given[0, 1] * inverse_sds.prod()
            by_given = np.array([[-value, 1], [1, -value]]) * np.outer(inverse_sds, inverse_sds) / 2
        by_covariances[which] = rows.T @ by_given @ rows
        return Reading(value, by_theta, by_covariances)


class Tether(NamedTuple):
    """Adds ½ ((g - centre) / sd)² to the objective, and a known `correction` to its curvature."""

    quantity: Quantity
    centre: float
    sd: float
    correction: Array | float

    def on(self, at: Evaluation) -> "Tethered":
        """Return the same point under this tether alone."""
        kept = {item.name: getattr(at.objective, item.name) for item in fields(MarginalObjective)}
        objective = _TetheredObjective(**kept, tether=self)
        return Tethered(objective, at.point, at.values, at.covariances, at.mode)


@dataclass(frozen=True, eq=False)
class _TetheredObjective(MarginalObjective):
    tether: Tether = field(kw_only=True)

    def evaluation(self, *parts: Any) -> Evaluation:
        return Tethered(self, *parts)


@dataclass(frozen=True, eq=False)
class Tethered(Evaluation):
    """The tethered objective at one point."""

    objective: _TetheredObjective

    @cached_property
    def reading(self) -> Reading:
        """The tethered quantity."""
        return self.objective.tether.quantity.read(self)

    @property
    def pull(self) -> float:
        """Minus the tether's derivative in the quantity."""
        tether = self.objective.tether
        return (tether.centre - self.reading.value) / tether.sd**2

    @property
    def height(self) -> float:
        """The objective without the tether."""
        return self.loss + self.penalty

    @cached_property
    def value(self) -> float:
        return self.height + (self.pull * self.objective.tether.sd) ** 2 / 2

    @property
    def by_theta(self) -> Array:
        return super().by_theta - self.pull * self.reading.by_theta

    @property
    def by_covariances(self) -> list[Array]:
        parts = zip(super().by_covariances, self.reading.by_covariances, strict=True)
        return [own - self.pull * by for own, by in parts]

    @cached_property
    def curvature(self) -> Curvature:
        own, tether = super().curvature, self.objective.tether
        gradient = self.reading.gradient(self) / tether.sd
        return replace(own, hessian=own.hessian + np.outer(gradient, gradient) + tether.correction)

"""The marginal objective as a function of one vector: theta, and each covariance's coordinates."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin.objective.blocks import end_to_end
from bayeslin.objective.multilevel.covariance import GroupPrior
from bayeslin.objective.multilevel.problem import MultilevelProblem
from bayeslin.solvers.marginal import quadrature
from bayeslin.solvers.marginal.coordinates import Derivatives, SymmetricRoot, coordinates_for
from bayeslin.solvers.marginal.laplace import Mode, find_mode

_TANGENT_REACH = 1.0  # After a longer step, the old mode is a safer guess than its tangent.


class Curvature(NamedTuple):
    """A stand-in for the Hessian, and the derivative of the mode in each entry of the point."""

    hessian: Array
    moves: Array


@dataclass(frozen=True, eq=False)
class MarginalObjective:
    """The marginal loss plus the penalties.

    Attributes
    ----------
    reml
        Whether the coefficients are integrated out too. Their entries of a point are then unused.
    order
        The quadrature's nodes along each axis, or 1 for Laplace's approximation.
    order_error
        How far that quadrature is known to be from the next finer one.
    kind
        Gives the coordinates of a factor's covariance.
    """

    problem: MultilevelProblem
    reml: bool = False
    order: int = 1
    order_error: float = 0.0
    kind: Callable[[GroupPrior], SymmetricRoot] = coordinates_for

    @cached_property
    def coordinates(self) -> list[tuple[SymmetricRoot, slice]]:
        """Each covariance's coordinates, and where they lie in a point."""
        priors = self.problem.priors
        spans = end_to_end([prior.size for prior in priors], len(self.problem))
        return list(zip(map(self.kind, priors), spans, strict=True))

    @cached_property
    def moving(self) -> slice:
        """The entries of a point that the objective depends on."""
        return slice(self.reml * self.problem.parameters.coefs.stop, None)

    def join(self, theta: Array, covariances: list[Array]) -> Array:
        """Return the point with this theta and these covariances."""
        parts = zip(self.coordinates, covariances, strict=True)
        return np.concatenate([theta, *(of.at(covariance) for (of, _), covariance in parts)])

    def split(self, points: Array) -> tuple[Array, list[Array]]:
        """Return the values and the covariances at a batch of points."""
        population = self.problem.population
        values = population.parameters.values(points[..., : len(population)])
        return values, [of.covariance(points[..., span]) for of, span in self.coordinates]

    def at(self, point: Array, guess: Array | None = None) -> "Evaluation | None":
        """Evaluate the objective, given a guess at the mode. Return None where it has no value."""
        population = self.problem.population
        values, covariances = self.split(point)
        w = np.r_[np.zeros(self.problem.effect_count), values]
        if guess is not None:
            w[: len(guess)] = guess
        if population.parameters.outside(point[: len(population)]):
            return None
        mode = find_mode(self.problem, w, covariances, self.reml)
        if mode is None:
            return None
        found = Evaluation(self, point, values, covariances, mode)
        return found if np.isfinite(found.value) else None


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The marginal objective at one point."""

    objective: MarginalObjective
    point: Array
    values: Array
    covariances: list[Array]
    mode: Mode

    @cached_property
    def _integral(self) -> tuple[float, Array, list[Array]] | None:
        order = self.objective.order
        return quadrature.integrate(self.mode, order) if order > 1 else None

    @property
    def loss(self) -> float:
        """Minus the marginal log likelihood."""
        return self._integral[0] if self._integral else self.mode.value

    @cached_property
    def value(self) -> float:
        """The loss plus the penalties."""
        penalty = self.objective.problem.penalty.value(self.values)
        of_groups = sum(of.penalty(self.point[span]) for of, span in self.objective.coordinates)
        return float(self.loss + penalty + of_groups)

    @property
    def integrated(self) -> Array:
        """The mode of the effects, and under REML of the coefficients."""
        return self.mode.local.w[: len(self.mode.standard)]

    @property
    def estimated_values(self) -> Array:
        """The values, with the coefficients at their mode under REML."""
        return self.mode.local.w[self.objective.problem.effect_count :]

    @property
    def by_covariances(self) -> list[Array]:
        """The loss's gradient in each Σ."""
        return self._integral[2] if self._integral else self.mode.gradients[1]

    @cached_property
    def gradient(self) -> Array:
        """The objective's gradient. At a kink it holds 0 for the kink."""
        population = self.objective.problem.population
        by_values = self._integral[1] if self._integral else self.mode.gradients[0]
        by_values = by_values + population.penalty.gradient(self.values)
        by_theta = by_values * population.parameters.stretch(self.values)
        return np.concatenate([by_theta, *(gradient for gradient, _ in self._chained)])

    @cached_property
    def curvature(self) -> Curvature:
        """The average information with the priors' curvature, and the mode's derivative."""
        population = self.objective.problem.population
        parameters, size = population.parameters, len(population)
        hessian, moves = self.mode.information([each.changes for each in self._derivatives])
        population.penalty.add_curvature(self.values, hessian[:size, :size])
        stretch = np.ones(len(self.point))
        stretch[:size] = parameters.stretch(self.values)
        hessian *= np.outer(stretch, stretch)
        # exp is its own derivative. The information has allowed for that in a scale's loss.
        by_penalty = population.penalty.gradient(self.values) * stretch[:size]
        for at in np.flatnonzero(parameters.logged):
            hessian[at, at] += (by_penalty if at == parameters.scale_position else self.gradient)[
                at
            ]
        for (_, span), (_, own) in zip(self.objective.coordinates, self._chained, strict=True):
            hessian[span, span] += own
        return Curvature(hessian, moves * stretch)

    def moved_to(self, point: Array) -> "Evaluation | None":
        """Evaluate the objective nearby, starting the search for the mode from its tangent."""
        step = point - self.point
        near = np.abs(step).max() < _TANGENT_REACH
        return self.objective.at(point, self.integrated + near * (self.curvature.moves @ step))

    @cached_property
    def _derivatives(self) -> list[Derivatives]:
        return [of.derivatives(self.point[span]) for of, span in self.objective.coordinates]

    @cached_property
    def _chained(self) -> list[tuple[Array, Array]]:
        return list(map(Derivatives.chain, self._derivatives, self.by_covariances))

"""The marginal objective as a function of one vector: theta, and each covariance's coordinates."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin.objective.blocks import end_to_end
from bayeslin.objective.box import Box
from bayeslin.objective.multilevel.covariance import GroupPrior
from bayeslin.objective.multilevel.joint_loss import JointLoss
from bayeslin.objective.multilevel.problem import MultilevelProblem
from bayeslin.solvers.marginal import quadrature
from bayeslin.solvers.marginal.coordinates import Derivatives, SymmetricRoot, coordinates_for
from bayeslin.solvers.marginal.laplace import Mode, find_mode

_TANGENT_REACH = 1.0  # After a longer step, the old mode is a safer guess than its tangent.


@dataclass(frozen=True, eq=False)
class Curvature:
    """A stand-in for the Hessian, and the means to find how the mode moves with the values."""

    hessian: Array
    with_values: Callable[[], Array]
    stretch: Array

    @cached_property
    def moves(self) -> Array:
        """The derivative of the mode in each entry of the point."""
        return self.with_values() * self.stretch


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
    log_volume
        The log determinant of any change of the coefficients' basis, which REML's integral undoes.
    """

    problem: MultilevelProblem
    reml: bool = False
    order: int = 1
    order_error: float = 0.0
    kind: Callable[[GroupPrior], SymmetricRoot] = coordinates_for
    log_volume: float = 0.0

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

    @cached_property
    def kinks(self) -> tuple[Array, Box]:
        """The weights of any L1 penalty, and the bounds, on a whole point."""
        population, size = self.problem.population, self.coordinates[-1][1].stop
        return np.r_[population.l1, np.zeros(size - len(population))], population.box.padded(size)

    @cached_property
    def _averaged_loss(self) -> JointLoss | None:
        """The loss with its expected second derivatives, if the true ones jump."""
        problem, likelihood = self.problem, self.problem.likelihood.averaged
        if likelihood is problem.likelihood:
            return None
        parameters = replace(problem.parameters, likelihood=likelihood)
        return replace(problem, parameters=parameters).joint_loss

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
        mode = find_mode(self.problem, w, covariances, self.reml, self._averaged_loss)
        if mode is None:
            return None
        found = self.evaluation(point, values, covariances, mode)
        return found if np.isfinite(found.value) else None

    def evaluation(self, *parts: Any) -> "Evaluation":
        """Return the record of a point, its values, its covariances and its mode."""
        return Evaluation(self, *parts)


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The marginal objective at one point."""

    objective: MarginalObjective
    point: Array
    values: Array
    covariances: list[Array]
    mode: Mode

    @property
    def _integral(self) -> tuple[float, Array, list[Array]] | None:
        order, known = self.objective.order, self.mode.integrals
        if order > 1 and order not in known:
            known[order] = quadrature.integrate(self.mode, order)
        return known.get(order)

    @property
    def loss(self) -> float:
        """Minus the marginal log likelihood."""
        loss = self._integral[0] if self._integral else self.mode.value
        return loss - self.objective.reml * self.objective.log_volume

    @cached_property
    def penalty(self) -> float:
        """Minus the log priors."""
        of_groups = sum(of.penalty(self.point[span]) for of, span in self.objective.coordinates)
        return float(self.objective.problem.penalty.value(self.values) + of_groups)

    @cached_property
    def value(self) -> float:
        """The loss plus the penalties."""
        return self.loss + self.penalty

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

    @property
    def by_theta(self) -> Array:
        """The objective's gradient in theta."""
        population = self.objective.problem.population
        by_values = self._integral[1] if self._integral else self.mode.gradients[0]
        by_values = by_values + population.penalty.gradient(self.values)
        return by_values * population.parameters.stretch(self.values)

    @cached_property
    def gradient(self) -> Array:
        """The objective's gradient. At a kink it holds 0 for the kink."""
        return np.concatenate([self.by_theta, *(gradient for gradient, _ in self._chained)])

    @cached_property
    def curvature(self) -> Curvature:
        """The average information with the priors' curvature, and the mode's derivative."""
        population = self.objective.problem.population
        parameters, size = population.parameters, len(population)
        hessian, moves = self.mode.information([each.changes for each in self.derivatives])
        population.penalty.add_curvature(self.values, hessian[:size, :size])
        stretch = np.ones(len(self.point))
        stretch[:size] = parameters.stretch(self.values)
        hessian *= np.outer(stretch, stretch)
        # exp is its own derivative. The information has allowed for that in a scale's loss.
        by_penalty = population.penalty.gradient(self.values) * stretch[:size]
        by_values = self._integral[1] if self._integral else self.mode.gradients[0]
        for at in np.flatnonzero(parameters.logged):
            by_loss = by_values[at] * stretch[at] * (at != parameters.scale_position)
            hessian[at, at] += by_penalty[at] + by_loss
        for (_, span), (_, own) in zip(self.objective.coordinates, self._chained, strict=True):
            hessian[span, span] += own
        return Curvature(hessian, moves, stretch)

    def moved_to(self, point: Array) -> "Evaluation | None":
        """Evaluate the objective nearby, starting the search for the mode from its tangent."""
        if self.objective.problem.likelihood.quadratic:  # One step finds the mode from anywhere.
            return self.objective.at(point)
        step = point - self.point
        near = np.abs(step).max() < _TANGENT_REACH
        return self.objective.at(point, self.integrated + near * (self.curvature.moves @ step))

    @cached_property
    def derivatives(self) -> list[Derivatives]:
        """Those of each Σ in its coordinates."""
        return [of.derivatives(self.point[span]) for of, span in self.objective.coordinates]

    @cached_property
    def _chained(self) -> list[tuple[Array, Array]]:
        return [of.chain(by) for of, by in zip(self.derivatives, self.by_covariances, strict=True)]

"""The joint posterior of a multilevel model, as a batched log density on unbounded coordinates.

A point holds the population's coordinates, then each covariance's, and then the effects' with the
largest factor last. The first two parts are its head.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin.objective.blocks import end_to_end
from bayeslin.objective.multilevel.problem import MultilevelProblem
from bayeslin.samplers.multilevel.effects import Conditional, Quadratic
from bayeslin.samplers.multilevel.scales import LogScales, ScaleMap, Stretch, Variances
from bayeslin.samplers.target.density import Target


class PopulationTarget(Target):
    """The population's coordinates and priors, for a loss that is computed elsewhere."""

    def values(self, points: Array) -> Array:
        """Return the values at the points."""
        return self.problem.parameters.values(self._place(points).theta)

    def log_prior(self, points: Array) -> tuple[Array, Array]:
        """Return the values at the points, and the target's log density there without a loss."""
        at = self._place(points)
        values = self.problem.parameters.values(at.theta)
        return values, self._with_loss(at, values, 0.0)

    def _with_loss(self, at: Any, values: Array, loss: Any) -> Array:
        objective = loss + self._rest.penalty.value(values)
        outside = self.problem.parameters.outside(at.theta)
        return self._log_density(at, np.where(outside, np.inf, objective))

    def opened(self, points: Array) -> tuple[Array, Callable[[Any, Array], tuple[Array, Array]]]:
        """Return the values, and what turns a loss and its gradient there into the target's."""
        at, parameters, penalty = self._place(points), self.problem.parameters, self._rest.penalty
        values = parameters.values(at.theta)

        def close(loss: Any, by_values: Array) -> tuple[Array, Array]:
            by_theta = (by_values + penalty.gradient(values)) * parameters.stretch(values)
            gradient = self._gradient(at, by_theta)
            total = np.zeros(len(points)) if loss is None else self._with_loss(at, values, loss)
            return total, gradient

        return values, close


class _Place(NamedTuple):
    """Some points, and each stage of their way to w, which is held as (entries, points)."""

    mapped: Array
    head: Array
    close: Callable[[Any, Array], tuple[Array, Array]]
    conditionals: list[Conditional]
    w: Array


@dataclass(frozen=True, eq=False)
class JointTarget:
    """The posterior, in coordinates that are fitted about one typical point.

    Attributes
    ----------
    quadratics, scale_map, stretch
        What the coordinates of the effects, the sds and the coefficients are built from.
    dilutions
        For each factor, the variance of a level's own estimate. It grows with the noise, and with
        the sds of the factors that are nested in it.
    """

    multilevel: MultilevelProblem
    population: PopulationTarget
    scales: list[tuple[LogScales, slice]]
    quadratics: list[Quadratic]
    scale_map: ScaleMap
    stretch: Stretch
    dilutions: list[Variances]

    # The moves that HMC adds for cones and separate modes are not used here.
    conical, jumps, modes = False, (), None

    def __len__(self) -> int:
        return self.head_size + self.multilevel.effect_count

    @property
    def head_size(self) -> int:
        """The number of coordinates that are not effects'."""
        return self.scales[-1][1].stop

    @cached_property
    def effect_spans(self) -> list[slice]:
        """Where each factor's effects lie in a point."""
        sizes = [span.stop - span.start for span in self.multilevel.spans]
        return end_to_end(sizes[::-1], self.head_size)[::-1]

    def joint(self, points: Array) -> tuple[Array, Array]:
        """Return the head with log sds and with its stretch applied, and w."""
        at = self._place(points)
        return at.head, at.w.T

    def points(self, head: Array, w: Array) -> Array:
        """Invert `joint`."""
        parts = [
            self._conditional(which, head, w.T).coordinates(w.T[span]).T
            for which, span in enumerate(self.multilevel.spans)
        ]
        return np.hstack([self.scale_map.undone(self.stretch.applied(head, -1)), *parts[::-1]])

    def report(self, points: Array) -> Array:
        """Return the reported vectors at the points."""
        return self.reported(*self.joint(points))

    def reported(self, head: Array, w: Array) -> Array:
        """Return the reported vectors, given what `joint` returns."""
        count = self.multilevel.effect_count
        covariances = [scales.covariance(head[:, span]) for scales, span in self.scales]
        return self.multilevel.report(w[:, count:], covariances, w[:, :count])

    def head(self, points: Array) -> Array:
        """Return the first result of `joint`, for which the points need no effects."""
        return self.stretch.applied(self.scale_map.applied(points[:, : self.head_size]))

    def scales_log_prior(self, points: Array, head: Array) -> Array:
        """Return the log prior density of the covariances' coordinates."""
        penalty = sum(scales.penalty(head[:, own]) for scales, own in self.scales)
        return np.log(self.scale_map.derivatives(points)).sum(axis=1) - penalty

    def log_density(self, points: Array) -> Array:
        """Return log(prior × likelihood) with every constant."""
        return self.log_density_and_gradient(points)[0]

    def gradient(self, points: Array) -> Array:
        """Return the gradient of `log_density`."""
        return self.log_density_and_gradient(points, value=False)[1]

    def log_density_and_gradient(self, points: Array, value: bool = True) -> tuple[Array, Array]:
        """Return both from one pass over the rows. Without `value`, the first is left at zero."""
        at, problem = self._place(points), self.multilevel
        loss, by_w = problem.joint_loss.value_and_gradient(at.w.T, value)
        by_w, count, gradient = -by_w.T, problem.effect_count, np.empty_like(points)
        by_scales = np.zeros_like(at.head)
        for which, (scales, own) in enumerate(self.scales):
            conditional, span = at.conditionals[which], problem.spans[which]
            by_v, by_root, by_later, by_precision = conditional.pull_back(by_w[span])
            by_w[span.stop :] += by_later
            gradient[:, self.effect_spans[which]] = by_v.T
            gradient[:, own] = scales.pull_back(at.head[:, own], by_root.transpose(2, 0, 1))
            self.dilutions[which].pull_back(at.head, -by_precision[:, None], by_scales)
            if value:
                loss = loss - conditional.log_density()
        if value:
            loss -= self.scales_log_prior(points, at.head) + self.stretch.log_jacobian(at.head)
        size, head = len(self.population), points[:, : self.head_size]
        total, gradient[:, :size] = at.close(loss if value else None, -by_w[count:].T)
        gradient[:, : self.head_size] += by_scales
        self.stretch.pull_back(at.mapped, gradient)
        self.scale_map.pull_back(head, gradient)
        return total, gradient

    def missed_mode(self, reported: Array) -> None:
        """Return nothing, since no modes are searched for."""

    def _place(self, points: Array) -> _Place:
        problem, mapped = self.multilevel, self.scale_map.applied(points[:, : self.head_size])
        head = self.stretch.applied(mapped)
        values, close = self.population.opened(head[:, : len(self.population)])
        w = np.empty((problem.effect_count + values.shape[1], len(points)))
        w[problem.effect_count :], conditionals = values.T, list[Conditional]()
        for which, place in reversed(list(enumerate(self.effect_spans))):
            conditionals.insert(0, self._conditional(which, head, w))
            w[problem.spans[which]] = conditionals[0].effects(points[:, place].T)
        return _Place(mapped, head, close, conditionals, w)

    def _conditional(self, which: int, head: Array, w: Array) -> Conditional:
        (scales, own), later = self.scales[which], w[self.multilevel.spans[which].stop :]
        root = np.ascontiguousarray(scales.root(head[:, own]).transpose(1, 2, 0))[:, :, None]
        return Conditional(
            self.quadratics[which], root, later, 1 / self.dilutions[which].ratios(head)[:, 0]
        )

"""Coordinates in which a prior that learns its scale has no funnel.

As the scale shrinks, so does the coefficients' posterior, and no one step size suits both ends.
So a coefficient is centre + x · g, where g = (1 + 1 / (h · width²))^-½ is its sd given the scale,
relative to its sd under the data's precision h alone. Where the data rules, g is 1 and this is the
centred form. Where the prior rules, g follows the scale and this is the non-centred form.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin.errors import NoEstimateError
from bayeslin.objective.penalty import Penalty, Placement
from bayeslin.objective.problem import Problem
from bayeslin.priors.gaussian import NormalDensity
from bayeslin.samplers.target.normal import Normal

_STAND_IN_SD = 2.0  # The normal that stands in gives all its columns together this sd, in theta.
_LEAST_PRECISION = 1e-2  # Keeps g above 0 for a coefficient of which the data say nothing.


def with_fixed_scales(problem: Problem) -> Problem:
    """Return the problem with a plain normal for each prior that learns its scale or has a pole.

    Both posteriors are proper or neither is, and this one can have a mode to start from.
    """
    parameters, learning = problem.parameters, problem.penalty.hierarchical
    if not problem.penalty.no_mode:
        return problem
    size, placements = len(problem) - len(learning), []
    for placed in problem.penalty.placements:
        if placed in learning:
            sd = _STAND_IN_SD * parameters.unit[placed.index] / np.sqrt(len(placed.index))
            placements.append(_as_normal(placed, sd))
        elif placed.density.no_mode and placed.index[0] < size:
            placements.append(_as_normal(placed, placed.density.width))
        elif placed.index[0] < size:
            placements.append(placed)
        elif not placed.density.proper:
            raise NoEstimateError(
                f"A flat prior on '{placed.name}' can leave the posterior improper. Leave it out "
                "of prior_on, or give it a proper prior."
            )
    fewer = replace(parameters, extras=problem.likelihood.extras, unit=parameters.unit[:size])
    penalty = Penalty(tuple(placements), size)
    return replace(problem, parameters=fewer, penalty=penalty, start=problem.start[:size])


def _as_normal(placed: Placement, sd: Array) -> Placement:
    density = placed.density
    centre = np.zeros_like(sd) + density.centre
    normal = NormalDensity(sd, centre, lower=density.lower, upper=density.upper)
    return replace(placed, density=normal, stretcher=None)


class Section(NamedTuple):
    """A funnel at some points: x less the centre, g, the stretch, and the stretch's elasticity."""

    offset: Array
    g: Array
    stretch: Array
    elasticity: Any


@dataclass(frozen=True)
class Funnel:
    """A prior that learns its scale. A point holds theta's coordinates, then log local factors.

    Attributes
    ----------
    placed
        The prior.
    unit, scale_unit
        The units of its coefficients in theta, and of its scale.
    precision
        h, in theta.
    locals
        Where its local factors lie in a point: an empty span if it has none.
    """

    placed: Placement
    unit: Array
    scale_unit: float
    precision: Array
    locals: slice

    @cached_property
    def _balance(self) -> Array:
        """The squared stretch at which the prior is as precise as the data."""
        return (self.unit / self.placed.density.width) ** 2 / self.precision

    def guess(self, near: Normal) -> tuple[Array, Array]:
        """Return a likely value and sd of the scale's coordinate, then of the local factors'."""
        density, index = self.placed.density, self.placed.index
        width = density.width * self.scale_unit / self.unit
        distance = np.abs(near.centre[index] - density.centre / self.unit) / width
        if density.locally_scaled:
            return np.r_[0, np.log(np.maximum(distance, 1))], np.r_[0.5, np.ones(len(index))]
        square = np.mean(distance**2 + (near.sd[index] / width) ** 2)
        return np.log([square]) / 2, np.array([1 / np.sqrt(2 * len(index))])

    def coefficients(self, section: Section) -> Array:
        """Return the covered entries of theta."""
        return self.placed.density.centre / self.unit + section.offset * section.g

    def log_density(self, points: Array, section: Section) -> Array:
        """Return the log prior, without the density's constant, plus the log Jacobian."""
        density, (offset, g, stretch, _) = self.placed.density, section
        ratio = g / stretch
        total = np.log(ratio) - density.penalty(density.centre + offset * ratio * self.unit)
        if density.locally_scaled:
            total += density.local_log_density(points[..., self.locals])
        return total.sum(axis=-1)

    def pull_back(self, points: Array, section: Section, gradient: Array) -> None:
        """Carry a gradient in theta over to the points, in place, and add `log_density`'s."""
        density, index = self.placed.density, self.placed.index
        offset, g, stretch, elasticity = section
        to_standard = g / stretch * self.unit
        from_prior = density.gradient(density.centre + offset * to_standard) * to_standard
        from_rest = gradient[..., index] * g
        gradient[..., index] = by_offset = from_rest - from_prior
        # In logs, g has the derivative 1 - g² in the stretch, so g / stretch has -g².
        by_reach = elasticity * (from_rest * offset - (by_offset * offset + 1) * g**2)
        gradient[..., self.placed.stretcher] += by_reach.sum(axis=-1)
        if density.locally_scaled:
            gradient[..., self.locals] = by_reach + density.local_slope(points[..., self.locals])

    def section(self, points: Array) -> Section:
        """Return what the other methods share at these points."""
        density, log_reach = self.placed.density, points[..., self.placed.stretcher, None]
        if density.locally_scaled:
            log_reach = log_reach + points[..., self.locals]
        stretch, elasticity = density.stretch(self.scale_unit * np.exp(log_reach))
        g = 1 / np.sqrt(1 + self._balance / stretch**2)
        offset = points[..., self.placed.index] - density.centre / self.unit
        return Section(offset, g, stretch, elasticity)


def funnels(problem: Problem, fixed: Problem, thetas: Array) -> list[Funnel]:
    """Return the problem's funnels, with the data's mean precision at some thetas of `fixed`."""
    if not problem.penalty.hierarchical:
        return []
    unit, first, found = problem.parameters.unit, len(problem), []
    curvature = np.mean([fixed.unpenalised.expand(at).hessian.diagonal() for at in thetas], axis=0)
    for placed in problem.penalty.hierarchical:
        last = first + len(placed.index) * placed.density.locally_scaled
        precision = np.maximum(curvature[placed.index], _LEAST_PRECISION)
        scale_unit = float(unit[placed.stretcher])
        found.append(Funnel(placed, unit[placed.index], scale_unit, precision, slice(first, last)))
        first = last
    return found

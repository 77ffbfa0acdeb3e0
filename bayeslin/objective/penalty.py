"""All of a model's priors, placed on its parameters and summed."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin.priors.base import Density


@dataclass(frozen=True, eq=False)
class Placement:
    """One density and the parameters that it covers.

    Attributes
    ----------
    name
        What it is called in the compiled model: an extra's name, a term's, or "slopes".
    density
        The resolved prior.
    index
        The entries of theta that it covers.
    positive
        Whether it is cut off at zero.
    stretcher
        The entry of theta that holds the density's ``scaled_by``.
    """

    name: str
    density: Density
    index: Array
    positive: bool = False
    stretcher: int | None = None

    def stretch(self, values: Array) -> Any:
        """Return the value of the density's ``scaled_by``, or 1."""
        return 1.0 if self.stretcher is None else values[..., self.stretcher, None]

    def standardise(self, values: Array) -> tuple[Array, Any]:
        """Return the covered values with the stretch s undone, and s."""
        covered = values.take(self.index, -1)
        if self.stretcher is None:
            return covered, 1.0
        stretch, centre = self.stretch(values), self.density.centre
        return centre + (covered - centre) / stretch, stretch


@dataclass(frozen=True, eq=False)
class Penalty:
    """Minus the log prior density, without constants, as a function of the values.

    A stretched density charges penalty(u) + log s, where u = centre + (v - centre) / s.
    """

    placements: tuple[Placement, ...]
    size: int

    @cached_property
    def proper(self) -> tuple[Placement, ...]:
        """The placements that are not flat."""
        return tuple(placed for placed in self.placements if placed.density.proper)

    def gather(self, read: Callable[[Placement], Any], default: Any = 0.0) -> Array:
        """Return one number for each parameter, read from the placement that covers it."""
        gathered = np.full(self.size, default)
        for placed in self.proper:
            gathered[placed.index] = read(placed)
        return gathered

    @cached_property
    def flat(self) -> Array:
        """Which parameters have a flat prior."""
        return self.gather(lambda _: False, True)

    @cached_property
    def l1(self) -> Array:
        """The weight of each parameter's kink at zero."""
        return self.gather(lambda placed: placed.density.l1)

    @cached_property
    def selected(self) -> Array:
        """Which parameters pay a fixed charge for not being zero."""
        return self.gather(lambda placed: placed.density.selects, False)

    @cached_property
    def joint(self) -> bool:
        """Whether the objective has a prior that depends on the rows, which `value` leaves out."""
        return any(placed.density.joint for placed in self.proper)

    @cached_property
    def centre(self) -> Array:
        """The point that each parameter is pulled towards."""
        return self.gather(lambda placed: placed.density.centre)

    @cached_property
    def power(self) -> Array:
        """The power of each parameter on which its density is declared."""
        return self.gather(lambda placed: placed.density.power, 1.0)

    @cached_property
    def tail_powers(self) -> Array:
        """The `tail_power` of each parameter's density; inf under a flat prior."""
        return self.gather(lambda placed: placed.density.tail_power, np.inf)

    @cached_property
    def convex(self) -> bool:
        """Whether the penalty is convex while any stretch is held fixed."""
        return all(placed.density.convex for placed in self.proper)

    @cached_property
    def no_mode(self) -> str | None:
        """Why these priors leave every posterior without a mode, and the way out; or None."""
        return next(filter(None, (placed.density.no_mode for placed in self.proper)), None)

    @cached_property
    def hierarchical(self) -> tuple[Placement, ...]:
        """The placements whose scale is a parameter of the prior's own."""
        return tuple(placed for placed in self.proper if placed.density.hyperprior)

    @cached_property
    def log_constant(self) -> float:
        """The log prior density plus `value`."""
        return float(self.gather(lambda placed: placed.density.log_constant(placed.positive)).sum())

    def covering(self, position: int) -> Density:
        """Return the density on one parameter."""
        return next(placed.density for placed in self.placements if position in placed.index)

    def value(self, values: Array) -> Array:
        """Return the penalty."""
        total = np.zeros(values.shape[:-1])
        for placed in self.proper:
            standard, stretch = placed.standardise(values)
            total += placed.density.penalty(standard).sum(axis=-1)
            if placed.stretcher is not None:
                total += len(placed.index) * np.log(stretch[..., 0])
        return total

    def gradient(self, values: Array) -> Array:
        """Return the penalty's gradient."""
        gradient = np.zeros(values.shape)
        for placed in self.proper:
            standard, stretch = placed.standardise(values)
            slope = placed.density.gradient(standard)
            gradient[..., placed.index] += slope / stretch
            if placed.stretcher is not None:
                pull = (1 - slope * (standard - placed.density.centre)) / stretch
                gradient[..., placed.stretcher] += pull.sum(axis=-1)
        return gradient

    def precision(self, values: Array) -> Array:
        """Return each density's `precision` at one point, before any stretch."""
        return self.gather(lambda placed: placed.density.precision(values[placed.index]))

    def curvature(self, values: Array) -> Array:
        """Return the penalty's second derivative in each value that it covers, at one point."""

        def read(placed: Placement) -> Array:
            standard, stretch = placed.standardise(values)
            return placed.density.curvature(standard) / stretch**2

        return self.gather(read)

    def add_curvature(self, values: Array, hessian: Array) -> None:
        """Add the penalty's Hessian at one point to `hessian`."""
        for placed in self.proper:
            index, at = placed.index, placed.stretcher
            standard, stretch = placed.standardise(values)
            curvature = placed.density.curvature(standard) / stretch**2
            hessian[index, index] += curvature
            if at is not None:
                offset = standard - placed.density.centre
                slope = placed.density.gradient(standard) / stretch**2
                cross = -(curvature * offset + slope)
                hessian[index, at] += cross
                hessian[at, index] += cross
                hessian[at, at] += np.sum(offset * (slope - cross) - 1 / stretch**2)

"""All of a model's priors, placed on its parameters and summed."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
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
    leans_on, leaning
        Other entries of theta and their weights, with a row for each covered entry. The density is
        then on that entry plus the weighted sum of those: on the intercept at the columns' means,
        or on a cutpoint less the one below.
    """

    name: str
    density: Density
    index: Array
    positive: bool = False
    stretcher: int | None = None
    leans_on: Array | None = None
    leaning: Array | None = None

    def covered(self, values: Array) -> Array:
        """Return the quantities that the density is on."""
        own = values.take(self.index, -1)
        if self.leans_on is None or self.leaning is None:
            return own
        return own + np.vecdot(values.take(self.leans_on, -1), self.leaning)

    def add_gradient(self, by_covered: Array, gradient: Array) -> None:
        """Add a gradient in the covered quantities to one in the values."""
        gradient[..., self.index] += by_covered
        if self.leans_on is not None and self.leaning is not None:
            for row, (others, weights) in enumerate(zip(self.leans_on, self.leaning, strict=True)):
                gradient[..., others] += by_covered[..., row, None] * weights

    def combinations(self) -> Iterator[tuple[Array, Array]]:
        """Yield the entries and the weights of each covered quantity, if it leans on others."""
        if self.leans_on is not None and self.leaning is not None:
            for own, others, weights in zip(self.index, self.leans_on, self.leaning, strict=True):
                yield np.r_[own, others[weights != 0]], np.r_[1, weights[weights != 0]]

    def moved(self, place: Array) -> "Placement":
        """Return the placement with each entry at its new place, and without those placed at -1."""
        stays, leans_on, leaning = place[self.index] >= 0, None, None
        arrays = {name: at[stays] for name, at in vars(self.density).items() if np.ndim(at) == 1}
        if self.leans_on is not None and self.leaning is not None:
            others = place[self.leans_on[stays]]
            weights = self.leaning[stays] * (others >= 0)
            used = weights.any(axis=0)
            leans_on, leaning = np.maximum(others, 0)[:, used], weights[:, used]
        return replace(
            self,
            density=replace(self.density, **arrays),
            index=place[self.index[stays]],
            stretcher=None if self.stretcher is None else int(place[self.stretcher]),
            leans_on=leans_on,
            leaning=leaning,
        )

    def stretch(self, values: Array) -> Any:
        """Return the value of the density's ``scaled_by``, or 1."""
        return 1.0 if self.stretcher is None else values[..., self.stretcher, None]

    def standardise(self, values: Array) -> tuple[Array, Any]:
        """Return the covered values with the stretch s undone, and s."""
        covered = self.covered(values)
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
    def bounded(self) -> bool:
        """Whether any prior states a bound."""
        return any(placed.density.bounded for placed in self.placements)

    @cached_property
    def ends(self) -> Array:
        """The lower and the upper bounds that the priors state, as two rows."""
        ends = np.outer([-np.inf, np.inf], np.ones(self.size))
        for placed in self.placements:
            ends[0, placed.index], ends[1, placed.index] = (
                placed.density.lower,
                placed.density.upper,
            )
        return ends

    @cached_property
    def irregular(self) -> Array:
        """Which parameters have a density of whose shape nothing is known."""
        return self.gather(lambda placed: placed.density.irregular, False)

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

    @cached_property
    def leaning(self) -> tuple[Placement, ...]:
        """The placements whose densities are on combinations of entries."""
        return tuple(placed for placed in self.proper if placed.leans_on is not None)

    def recovery(self) -> dict[int, Array]:
        """Return each entry that leans, as weights on the quantities that the densities are on."""
        found: dict[int, Array] = {}
        for placed in self.leaning:
            for (own, *others), (_, *weights) in placed.combinations():
                row = np.zeros(self.size)
                row[own] = 1
                for other, weight in zip(others, weights, strict=True):
                    if other in found:
                        row -= weight * found[other]
                    else:
                        row[other] -= weight
                found[int(own)] = row
        return found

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
            first = placed.density.gradient(standard)
            placed.add_gradient(first / stretch, gradient)
            if placed.stretcher is not None:
                pull = (1 - first * (standard - placed.density.centre)) / stretch
                gradient[..., placed.stretcher] += pull.sum(axis=-1)
        return gradient

    def precision(self, values: Array) -> Array:
        """Return each density's `precision` at one point, before any stretch."""
        return self.gather(lambda placed: placed.density.precision(placed.covered(values)))

    def parabolas(self, values: Array) -> tuple[Array, Array]:
        """Return the curvature and the centre of each density's `parabola` at one point."""
        precision, centre = np.zeros((2, self.size))
        for placed in self.proper:
            parabola = placed.density.parabola(placed.covered(values))
            precision[placed.index], centre[placed.index] = parabola
        return precision, centre

    def curvature(self, values: Array) -> Array:
        """Return the penalty's second derivative in each value that it covers, at one point."""

        def read(placed: Placement) -> Array:
            standard, stretch = placed.standardise(values)
            return placed.density.curvature(standard) / stretch**2

        return self.gather(read)

    def add_curvature(self, values: Array, hessian: Array) -> None:
        """Add the penalty's Hessian at one point to `hessian`."""
        self.add_sparse_curvature(values, hessian)
        for placed in self.leaning:
            curvatures = placed.density.curvature(placed.covered(values))
            for curvature, (at, weights) in zip(curvatures, placed.combinations(), strict=True):
                hessian[np.ix_(at, at)] += np.outer(curvature * weights, weights)

    def add_sparse_curvature(self, values: Array, hessian: Array) -> None:
        """Add the Hessian of every placement that does not lean. See `leaning_times`."""
        for placed in self.proper:
            if placed.leans_on is not None:
                continue
            index, at = placed.index, placed.stretcher
            standard, stretch = placed.standardise(values)
            curvature = placed.density.curvature(standard) / stretch**2
            hessian[index, index] += curvature
            if at is not None:
                offset = standard - placed.density.centre
                first = placed.density.gradient(standard) / stretch**2
                cross = -(curvature * offset + first)
                hessian[index, at] += cross
                hessian[at, index] += cross
                hessian[at, at] += np.sum(offset * (first - cross) - 1 / stretch**2)

    def leaning_times(self, values: Array, change: Array) -> Array:
        """Return the rest of the Hessian, which is dense but of low rank, times a change."""
        product = np.zeros(self.size)
        for placed in self.leaning:
            curvature = placed.density.curvature(placed.covered(values))
            placed.add_gradient(curvature * placed.covered(change), product)
        return product

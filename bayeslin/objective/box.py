"""Bounds on each entry of theta: those of its own support, and those that priors state."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin.objective.parameters import Parameters
from bayeslin.objective.penalty import Penalty

_INSIDE = 0.7  # A mode on its bound is moved this many sds inside, to about a half-normal's median.
_AT_BOUND = 1e-11  # An entry of theta that is this near a bound differs from it only by rounding.
_ROUNDING = 4 * np.finfo(float).eps  # What a value can lose on its way to theta and back.


@dataclass(frozen=True, eq=False)
class Box:
    """The points with lower <= x <= upper. An absent bound is infinite."""

    lower: Array
    upper: Array

    @classmethod
    def everywhere(cls, size: int) -> Self:
        """Return the box with no bounds."""
        return cls(np.full(size, -np.inf), np.full(size, np.inf))

    @classmethod
    def of(cls, parameters: Parameters, penalty: Penalty) -> Self:
        """Return the bounds on theta. A share never reaches 1, so that is not among them."""
        own = np.where(parameters.bounded, 0, -np.inf)
        if not penalty.bounded:
            return cls(own, np.full(len(own), np.inf))
        ends, inwards = penalty.ends, np.array([[1], [-1]])
        with np.errstate(all="ignore"):
            theta = parameters.theta(np.where(parameters.logged, np.maximum(ends, 0), ends))
            lost = (parameters.values(theta) - ends) * inwards < 0
            lower, upper = np.where(lost, theta + inwards * _ROUNDING * (1 + np.abs(theta)), theta)
        upper[parameters.shares & (upper >= 1)] = np.inf
        return cls(np.maximum(own, lower), upper)

    def __getitem__(self, entries: Any) -> "Box":
        return Box(self.lower[entries], self.upper[entries])

    def padded(self, size: int) -> "Box":
        """Return the box with unbounded entries appended, up to this size."""
        rest = np.full(size - len(self.lower), np.inf)
        return Box(np.r_[self.lower, -rest], np.r_[self.upper, rest])

    @cached_property
    def bounded(self) -> Array:
        """Which entries have a bound."""
        return np.isfinite(self.lower) | np.isfinite(self.upper)

    def touches(self, point: Array) -> Array:
        """Mark the entries that lie on a bound."""
        return self.bounded & ((point == self.lower) | (point == self.upper))

    def excludes(self, points: Array) -> Array:
        """Mark the entries that lie beyond a bound."""
        return (points < self.lower) | (points > self.upper)

    def clip(self, points: Array) -> Array:
        """Return the nearest points in the box."""
        return np.clip(points, self.lower, self.upper)

    def snap(self, point: Array) -> Array:
        """Return the point with whatever lies beyond a bound, or within rounding of it, on it."""
        point = self.clip(point)
        for bound in (self.lower, self.upper):
            point = np.where(np.abs(point - bound) < _AT_BOUND * (1 + np.abs(point)), bound, point)
        return point

    def reflect(self, points: Array) -> Array:
        """Return the points with whatever lies beyond a bound mirrored in it."""
        with np.errstate(invalid="ignore"):
            return np.where(
                self.excludes(points), self.clip(2 * self.clip(points) - points), points
            )

    def cleared(self, centre: Array, sd: Array) -> Array:
        """Return a typical point of a normal that the box cuts off: near its centre, but inside."""
        above, below = centre - self.lower, self.upper - centre
        with np.errstate(invalid="ignore"):
            nearest = np.minimum(above, below)
            move = np.minimum(np.hypot(nearest, _INSIDE * sd), (above + below) / 2) - nearest
        return centre + np.where(self.bounded, np.where(above <= below, move, -move), 0)

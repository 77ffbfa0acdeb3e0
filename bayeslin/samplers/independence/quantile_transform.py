"""Coordinates that take the skew, or the heavy tails, out of a few directions.

The coefficient of a rare indicator, or of a group with no events, is informed by a handful of rows
however many there are in all. Its posterior has a wall on one side and a long tail on the other, or
both the long tails of a Cauchy prior, and no ellipse fits it. But it is nearly independent of the
rest, so the density along one line through the mode is nearly its marginal, and that line's
quantile function makes it normal.
"""

from functools import cached_property

import numpy as np
from scipy.special import ndtr

from bayeslin._utils.arrays import Array
from bayeslin.samplers.target.density import Target
from bayeslin.samplers.target.normal import Normal

_PROBE = 4.0  # The density's shape is judged this many sds from the mode, where tails show.
_NUDGE = 1e-3  # The step, in sds, of the differences that give the reported vector's derivatives.
_LOPSIDED = 3.0  # The ratio of the density's falls on the two sides that counts as skew.
_LAGGING = 1.37  # A normal's fall over the density's. For Laplace's distribution it is √2.
_MOST_AXES = 256  # Each costs about a hundred evaluations of the density.
_MOST_COUPLED = (
    100  # Where rows are coupled, so are the axes, and maps of more than this seldom fit.
)
_DEEPEST = -100  # A relative log density below this is as good as none, and is cut off there.
_EVEN = np.linspace(-4.5, 4.5, 1801)
_FINE = np.sinh(_EVEN + _EVEN**3 / 15)  # Closest near the mode, and out to 20,000 sds.
_GRID = _FINE[::20]  # The density is evaluated here, and interpolated on the fine grid.
_KNOTS = np.linspace(-3.5, 3.5, 15)  # The normal scores between which each map is linear.


class QuantileTransform(Target):
    """A target in whitened coordinates, mapped along `axes` by increasing piecewise-linear maps."""

    def __init__(self, target: Target, axes: Array) -> None:
        self.posed, self.problem, self.fixed = target.posed, target.problem, target.fixed
        self.modes = target.modes
        self._target, self._normal, self._axes = target, target.first_guess, axes
        self._log_volume, self.share_read = self._normal.log_volume, target.share_read
        lines = self._normal.at(axes[:, None] * _GRID[:, None]).reshape(-1, len(target))
        self._quantiles = np.array(
            [_quantiles(line) for line in target.log_density(lines).reshape(len(axes), -1)]
        )
        self._slopes = np.maximum(np.diff(self._quantiles) / np.diff(_KNOTS), 1e-9)
        self._quantiles[:, 1:] = self._quantiles[:, :1] + np.cumsum(
            self._slopes * np.diff(_KNOTS), axis=1
        )

    @cached_property
    def first_guess(self) -> Normal:
        """The standard normal."""
        return Normal(np.zeros(len(self)), np.eye(len(self)))

    @cached_property
    def skewed(self) -> Array:
        """No coordinate is skewed, once the maps have been applied."""
        return np.empty(0, int)

    def report(self, points: Array) -> Array:
        """Return the reported vectors at the points."""
        return self._target.report(self._transform(points)[0])

    def log_density(self, points: Array) -> Array:
        """Return the target's log density, plus the log Jacobian of the maps."""
        mapped, slopes = self._transform(points)
        return self._target.log_density(mapped) + np.log(slopes).sum(axis=-1) + self._log_volume

    def gradient(self, points: Array) -> Array:
        """Return the gradient, taking the density to be normal along the axes, as it nearly is."""
        gradient = self._target.gradient(self._transform(points)[0]) @ self._normal.root.T
        return gradient - (gradient + points) @ self._axes.T @ self._axes

    def _transform(self, points: Array) -> tuple[Array, Array]:
        along = points @ self._axes.T
        piece = np.searchsorted(_KNOTS[1:-1], along)
        at = np.arange(len(self._axes)), piece
        mapped = self._quantiles[at] + self._slopes[at] * (along - _KNOTS[piece])
        return self._normal.at(points + (mapped - along) @ self._axes), self._slopes[at]


def skewed_axes(target: Target) -> Array:
    """Return orthonormal whitened directions, as rows, in which the posterior is far from normal.

    The first candidates move one reported parameter alone, which finds a rare level even if the
    reference level is rare too. The next move one parameter, and the rest by their regression.
    """
    normal, size = target.first_guess, len(target)
    ends = target.report(normal.at(np.r_[np.zeros((1, size)), _NUDGE * np.eye(size)]))
    moves, axes = ends[1:] - ends[0], np.empty((0, size))
    alone = np.linalg.pinv(moves / np.maximum(np.linalg.norm(moves, axis=0), 1e-100))
    candidates = np.r_[alone, normal.root.T]
    candidates /= np.linalg.norm(candidates, axis=1, keepdims=True)
    skew, parameters = _skew(target, candidates), target.problem.parameters
    mapped = np.flatnonzero(
        target.problem.box.bounded[parameters.coefs]
    )  # `Bounds` maps these already.
    skew[mapped] = skew[len(alone) + mapped] = 0
    if (
        not target.problem.likelihood.independent_rows
        and np.sum(skew[: len(alone)] > 1) > _MOST_COUPLED
    ):
        return axes
    order = np.lexsort([-skew, np.arange(len(skew)) >= len(alone)])
    for at in order[skew[order] > 1]:
        fresh = candidates[at] - axes.T @ (axes @ candidates[at])
        if fresh @ fresh > 0.5 and len(axes) < _MOST_AXES:
            axes = np.r_[axes, [fresh / np.linalg.norm(fresh)]]
    return axes


def _skew(target: Target, directions: Array) -> Array:
    """Return how lopsided or heavy-tailed the density is along each direction. Above 1 counts."""
    probes = np.r_[_PROBE * directions, -_PROBE * directions, np.zeros((1, len(target)))]
    level = target.log_density(target.first_guess.at(probes))
    falls = np.maximum(level[-1] - level[:-1], 1e-3).reshape(2, -1)
    lopsided, lagging = falls.max(axis=0) / falls.min(axis=0), _PROBE**2 / 2 / falls.min(axis=0)
    return np.maximum(np.log(lopsided) / np.log(_LOPSIDED), np.log(lagging) / np.log(_LAGGING))


def _quantiles(log_density: Array) -> Array:
    """Return the quantiles at the knots of a density that is known on the grid."""
    relative = np.maximum(log_density - log_density.max(), _DEEPEST)
    mass = np.exp(np.interp(_FINE, _GRID, relative)) * np.gradient(_FINE)
    return np.interp(ndtr(_KNOTS), (mass.cumsum() - mass / 2) / mass.sum(), _FINE)

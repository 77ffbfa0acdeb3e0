"""HMC for more columns than rows, where each coefficient has a scale of its own.

Gibbs sampling would crawl there, since the global scale can move only with hundreds of local ones.
And so few rows fix no coefficient by itself, so each is fully non-centred: it is a standard normal
times its sd. Most of the work is then elementwise, and trajectories do it in single precision.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin.samplers import hmc
from bayeslin.samplers.target.density import Target
from bayeslin.samplers.wide.latent import LatentModel

_FIRST_DURATION = 10.0  # The global scale drags all the local ones along, and so turns slowly.
_FIRST_SPREAD = 0.5  # The chains start this far apart in each coordinate.
_MOST_RESCALING = 10  # One refit changes no axis by more.


class NonCentred:
    """The posterior of points that hold w standardised, the log local factors and the log scale."""

    conical, jumps, modes = False, (), None

    def __init__(self, target: Target) -> None:
        self.problem, (placed,) = target.problem, target.problem.penalty.hierarchical
        self._model = model = LatentModel(target, [placed])
        self._density, self._span, self._size = placed.density, model.spans[placed], model.unit.size
        self._single = replace(placed.density, **_in_single(vars(placed.density)))
        self._origin, self._unit = model.start.copy(), model.unit.copy()
        self._origin.flat[self._span] = placed.density.centre
        self._unit.flat[self._span] = placed.density.width
        # Entries that the prior does not cover have theirs in the latent model, unless they are 0.
        self._standard = np.ones(self._size, np.float32)
        self._standard[model.others] = 0
        self._length, self._first_scale = (
            self._size + len(placed.index) + 1,
            self.problem.parameters.unit[-1],
        )
        self._x = self._origin @ model.matrix.T
        self._matrix = (model.matrix * self._unit[:, None]).astype(np.float32)
        self._transposed = np.ascontiguousarray(self._matrix.mT)

    def __len__(self) -> int:
        return self._length

    def missed_mode(self, reported: Array) -> None:
        """No search for modes runs with more parameters than rows."""

    def report(self, points: Array) -> Array:
        """Return the reported vectors at the points."""
        return self._model.report(self._w(points), self._scale(points))

    def log_density(self, points: Array) -> Array:
        """Return the log density, up to a constant."""
        model, scale, (prior,) = self._model, self._scale(points), self._model.hyperpriors
        total = model.log_density(self._w(points) @ model.matrix.T)
        total -= points[:, : self._size] ** 2 @ self._standard / 2
        total += self._density.local_log_density(points[:, self._size : -1]).sum(axis=-1)
        total += prior.power * points[:, -1] - prior.penalty(scale)[:, 0]
        return np.where(np.isfinite(total), total, -np.inf)

    def gradient(self, points: Array) -> Array:
        """Return the gradient, in single precision."""
        points, span, (prior,) = (
            points.astype(np.float32, copy=False),
            self._span,
            self._model.hyperpriors,
        )
        z, log_local, scale = (
            points[:, : self._size],
            points[:, self._size : -1],
            self._scale(points),
        )
        stretch, elasticity = self._single.stretch(np.exp(log_local) * scale.astype(np.float32))
        w = z.copy()
        w[:, span] *= stretch
        x = (w.reshape(len(w), *self._unit.shape).swapaxes(0, 1) @ self._transposed).swapaxes(0, 1)
        by_x = self._model.gradient(x + self._x).astype(np.float32)
        by_w = (by_x.swapaxes(0, 1) @ self._matrix).swapaxes(0, 1).reshape(w.shape)
        by_reach, gradient = by_w[:, span] * w[:, span] * elasticity, np.empty_like(points)
        by_w[:, span] *= stretch
        np.subtract(by_w, z * self._standard, out=gradient[:, : self._size])
        np.add(by_reach, self._single.local_slope(log_local), out=gradient[:, self._size : -1])
        gradient[:, -1] = by_reach.sum(axis=1) + prior.power - (prior.gradient(scale) * scale)[:, 0]
        return gradient

    def log_density_and_gradient(self, points: Array) -> tuple[Array, Array]:
        """Return both."""
        return self.log_density(points), self.gradient(points)

    def _scale(self, points: Array) -> Array:
        return self._first_scale * np.exp(points[..., -1:], dtype=float)

    def _w(self, points: Array) -> Array:
        w, reach = points[..., : self._size].copy(), np.exp(points[..., self._size : -1])
        w[..., self._span] *= self._density.stretch(reach * self._scale(points))[0]
        return self._origin + w.reshape(*w.shape[:-1], *self._unit.shape) * self._unit


def _in_single(fields: dict[str, Any]) -> dict[str, Any]:
    return {
        name: at.astype(np.float32) for name, at in fields.items() if isinstance(at, np.ndarray)
    }


@dataclass(frozen=True)
class _Axes:
    """A normal about 0 with independent coordinates, which serves as a metric."""

    sd: Array

    def at(self, z: Array) -> Array:
        return z * self.sd


class LocalScaleChains(hmc.Chains):
    """Chains on a `NonCentred` target, with a diagonal metric."""

    engine, most_steps = "wide", 400
    normal: Any

    def __init__(self, target: Target, count: int, rng: np.random.Generator) -> None:
        own: Any = NonCentred(target)
        self.normal = _Axes(np.full(len(own), _FIRST_SPREAD))
        self.start(own, self.normal, count, rng, threaded=False)
        self.duration = _FIRST_DURATION

    def refit(self, window: int, points: Array, gradients: Array) -> Array:
        """Match each axis to the spread of the draws and of their gradients."""
        change = np.sqrt(points.std(axis=0) / gradients.std(axis=0)) / self.normal.sd
        change = np.clip(np.nan_to_num(change, nan=1), 1 / _MOST_RESCALING, _MOST_RESCALING)
        self.normal = _Axes(self.normal.sd * change)
        return points

    def _leapfrog(
        self, momenta: Array, steps: Array, n_steps: int, batch: slice
    ) -> tuple[Array, ...]:
        # The velocity is the move that one step makes, which saves a product in each.
        stride = (steps * self.normal.sd).astype(np.float32)
        pull, points = stride**2, self.points.astype(np.float32)
        velocity = (stride * momenta + pull * self.gradient / 2).astype(np.float32)
        for _ in range(n_steps - 1):
            points += velocity
            gradient = self.target.gradient(points)
            gradient *= pull
            velocity += gradient
        points = (points + velocity).astype(float)
        log_density, gradient = self.target.log_density_and_gradient(points)
        return (
            points,
            (velocity + pull * gradient / 2) / stride.astype(float),
            gradient,
            log_density,
        )

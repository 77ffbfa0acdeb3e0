"""Normal approximations to a posterior, which every Markov sampler here uses as its coordinates."""

from dataclasses import dataclass

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin._utils.hessian import positive_definite
from bayeslin.objective.problem import Problem
from bayeslin.solvers.base import Solution

_MOST_ROTATED = 600  # Beyond this many dimensions, refitting only rescales the axes.
_MOST_RESCALING = 100  # One refit changes no axis by more, so that a wild gradient does no harm.


@dataclass(frozen=True)
class Normal:
    """The distribution of centre + z @ root, for standard normal z.

    If it is `diagonal`, its root is diagonal, and stays so when it is fitted to gradients.
    """

    centre: Array
    root: Array
    diagonal: bool = False

    @property
    def sd(self) -> Array:
        """The standard deviation of each coordinate."""
        return np.linalg.norm(self.root, axis=0)

    @property
    def log_volume(self) -> float:
        """The log of the Jacobian of `at`."""
        return float(np.linalg.slogdet(self.root)[1])

    def at(self, z: Array) -> Array:
        """Return the points with whitened coordinates z."""
        return self.centre + self.stretch(z)

    def stretch(self, z: Array) -> Array:
        """Return z @ root: the move in the points that a move in z makes."""
        return z * self.root.diagonal() if self.diagonal else z @ self.root

    def pull_back(self, gradient: Array) -> Array:
        """Turn a gradient in the points into one in z."""
        return self.stretch(gradient) if self.diagonal else gradient @ self.root.T

    def whiten(self, points: Array) -> Array:
        """Invert `at`."""
        if self.diagonal:
            return (points - self.centre) / self.root.diagonal()
        return np.linalg.solve(self.root.T, (points - self.centre).T).T

    def matching_moments(self, z: Array, weights: Array) -> "Normal":
        """Return the normal with the moments of weighted points, as far as they are trusted."""
        weights = weights / weights.sum()
        # The moments get half their say when there are two effective points to a dimension.
        trust = 1 / (1 + 2 * z.shape[1] * (weights @ weights))
        mean = weights @ z
        covariance = trust * ((z - mean).T * weights) @ (z - mean) + (1 - trust) * np.eye(len(mean))
        return Normal(self.at(trust * mean), _power(covariance, 0.5) @ self.root)

    def matching_gradients(self, z: Array, gradients: Array, caution: float) -> "Normal":
        """Return the normal whose log density has gradients most like these, taken at `at(z)`.

        Under a normal with covariance S the gradient is -S^-1 (z - mean). So S G S = Z, where Z and
        G are the covariances of the points and of the gradients. This is exact for a normal, from
        any points, and needs no second derivative. `caution` holds correlations near the old ones.
        """
        gradients = self.pull_back(gradients)
        scale = np.sqrt(z.std(axis=0) / gradients.std(axis=0))
        scale = np.clip(np.nan_to_num(scale, nan=1), 1 / _MOST_RESCALING, _MOST_RESCALING)
        root = np.diag(scale)
        if len(scale) <= _MOST_ROTATED and not self.diagonal:
            Z, G = (_covariance(part, caution) for part in (z / scale, gradients * scale))
            half = _power(Z, 0.5)
            root = _power(half @ _power(half @ G @ half, -0.5) @ half, 0.5) * scale
        mean = z.mean(axis=0) + root.T @ (root @ gradients.mean(axis=0))
        return Normal(self.at(mean), self.stretch(root), self.diagonal)


def normal_near(problem: Problem, mode: Solution | None) -> Normal:
    """Return a normal approximation in theta: at the mode, or at the start if there is none."""
    theta = problem.start if mode is None else mode.theta
    if mode is not None and mode.root is not None:
        return Normal(theta, mode.root)
    return normal_at(problem, theta, None if mode is None else mode.hessian)


def normal_at(problem: Problem, theta: Array, hessian: Array | None = None) -> Normal:
    """Return the normal with the curvature at theta, which is `hessian` if that is at hand."""
    hessian = problem.expand(theta).hessian if hessian is None else hessian
    # A Laplace prior has no curvature, so it stands in as the normal of the same variance.
    # At a bound, the posterior falls away as an exponential whose rate is the gradient.
    stand_in = problem.l1**2 / 2
    if (at_bound := problem.box.touches(theta)).any():
        stand_in += at_bound * problem.gradient(theta) ** 2
    stand_in += 12 / (problem.box.upper - problem.box.lower) ** 2  # A uniform's precision.
    return Normal(theta, positive_definite(hessian + np.diag(stand_in)).root)


def _covariance(points: Array, caution: float) -> Array:
    centred = points - points.mean(axis=0)
    covariance = centred.T @ centred / len(points)
    return covariance + caution * np.diag(np.diag(covariance))


def _power(matrix: Array, exponent: float) -> Array:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.maximum(values, 1e-12 * values[-1] + 1e-100) ** exponent @ vectors.T

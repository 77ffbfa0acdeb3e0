"""The posterior as samplers see it: a batched log density on unbounded coordinates."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayeslin.arrays import Array
from bayeslin.problem import Problem
from bayeslin.solvers import quadratic
from bayeslin.solvers.base import Solution
from bayeslin.solvers.propriety import mode_if_proper
from bayeslin.solvers.reduction import reduced

_CLEAR_OF_BOUND = 8.0  # sds


@dataclass(frozen=True)
class Normal:
    """The distribution of centre + z @ root, for standard normal z."""

    centre: Array
    root: Array

    def at(self, z: Array) -> Array:
        """Return the points with whitened coordinates z."""
        return self.centre + z @ self.root


def normal_near(problem: Problem, mode: Solution | None) -> Normal:
    """Return a normal approximation in theta: at the mode, or at the start if there is none."""
    theta = problem.start if mode is None else mode.theta
    if mode is not None and mode.root is not None:
        return Normal(theta, mode.root)
    hessian = (
        problem.expand(theta).hessian if mode is None or mode.hessian is None else mode.hessian
    )
    # A Laplace prior has no curvature, so it stands in as the normal of the same variance.
    factor = quadratic.positive_definite(hessian + np.diag(problem.l1**2 / 2))[1]
    return Normal(theta, quadratic.inverse_root(factor))


class Target:
    """The posterior of a problem. Its coordinates are theta's, in logs where a bound is near.

    Attributes
    ----------
    posed, problem
        The problem as it was given, and on the fewest rows that keep its objective.
    """

    def __init__(self, problem: Problem) -> None:
        self.posed, self.problem = problem, reduced(problem)

    def __len__(self) -> int:
        return len(self.problem)

    @cached_property
    def mode(self) -> Solution | None:
        """The joint mode, if there is one. Asking for it refuses an improper posterior."""
        return mode_if_proper(self.problem)

    @cached_property
    def near_mode(self) -> Normal:
        """A normal approximation in theta."""
        return normal_near(self.problem, self.mode)

    @cached_property
    def _logged(self) -> Array:
        sd = np.linalg.norm(self.near_mode.root, axis=0)
        return self.problem.parameters.bounded & (self.near_mode.centre < _CLEAR_OF_BOUND * sd)

    @cached_property
    def first_guess(self) -> Normal:
        """`near_mode`, carried over to the samplers' coordinates."""
        centre, root, logged = (
            self.near_mode.centre.copy(),
            self.near_mode.root.copy(),
            self._logged,
        )
        typical = np.hypot(centre[logged], np.linalg.norm(root[:, logged], axis=0))
        root[:, logged] /= typical
        centre[logged] = np.log(typical)
        return Normal(centre, root)

    def theta(self, points: Array) -> Array:
        """Return theta at the points."""
        theta = points.copy()
        theta[..., self._logged] = np.exp(points[..., self._logged])
        return theta

    def report(self, points: Array) -> Array:
        """Return the reported vectors at the points."""
        parameters = self.problem.parameters
        return parameters.report(parameters.values(self.theta(points)))

    def log_density(self, points: Array) -> Array:
        """Return log(prior × likelihood) with every constant, so that it integrates to the evidence."""
        theta = self.theta(points)
        return (
            self.problem.log_jacobian(theta) + points @ self._logged - self.problem.objective(theta)
        )

    def gradient(self, points: Array) -> Array:
        """Return the gradient of `log_density`."""
        theta = self.theta(points)
        by_theta = self.problem.jacobian_terms[1] - self.problem.gradient(theta)
        return np.where(self._logged, by_theta * theta + 1, by_theta)

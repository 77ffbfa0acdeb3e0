"""Checks the core's mode against `pm.find_MAP` on the compiled model."""

from dataclasses import replace

import numpy as np

from bayeslin.errors import ConvergenceError, NoEstimateError
from bayeslin.problem import Problem
from bayeslin.samplers.target import normal_near
from bayeslin.solvers import newton
from bayeslin.solvers.base import Solution
from bayeslin.threads import computing

_LARGEST_GRADIENT = 1e-3  # In standard errors, on a smooth problem.


def find_map(problem: Problem, core: Solution) -> Solution:
    """Return where find_MAP stops, from a start about one standard error off in every direction.

    The core's solution supplies the whitening and shows that a mode exists. On a smooth problem,
    find_MAP must then converge. At a kink or a bound it cannot, and its optimality is the amount
    by which its objective exceeds the core's.
    """
    from bayeslin.bridges.pymc_runs import Whitened

    if not np.isfinite(core.theta).all():
        raise NoEstimateError(
            "The fit is exact, so the density has no finite peak for find_MAP to reach."
        )
    parameters = problem.parameters
    with computing():
        near = normal_near(core.problem, core)
        whitened = Whitened(problem, near.centre, near.root, jacobian=False)
        start = np.random.default_rng(0).choice([-1.0, 1.0], whitened.size) * min(
            1, 3 / np.sqrt(whitened.size)
        )
        theta = parameters.theta(whitened.find_map(start))
        at = core.problem.expand(theta)
        found = Solution(
            core.problem,
            theta,
            at.value,
            "pm.find_MAP",
            newton.optimality(problem, at),
            "gradient",
            at.hessian,
        )
    if not problem.smooth or (core.theta[parameters.bounded] == 0).any():
        gap = at.value - core.value
        note = f"find_MAP is inexact at a kink or a bound: its objective is {gap:.2g} above the core's."
        return replace(found, optimality=max(gap, 0.0), criterion="objective gap", notes=(note,))
    if not found.optimality < _LARGEST_GRADIENT:
        raise ConvergenceError(
            f"pm.find_MAP stopped with a gradient of {found.optimality:.1e} standard errors. "
            "map() gives the core's certified mode."
        )
    return found

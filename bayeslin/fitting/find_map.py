"""Checks the core's mode against `pm.find_MAP` on the compiled model."""

from dataclasses import replace

import numpy as np

from bayeslin._utils.threads import computing
from bayeslin.errors import ConvergenceError, NoEstimateError, SpecError
from bayeslin.objective.problem import Problem
from bayeslin.samplers.target.normal import normal_near
from bayeslin.solvers.base import Solution
from bayeslin.solvers.newton import full_hessian

_NEGLIGIBLE_GAP = 1e-8  # A smaller excess in the objective is not worth a note.
_FARTHEST_START = 3.0  # The start's distance from the mode in standard errors, over all directions.
_LARGEST_GRADIENT = 1e-3  # In standard errors, on a smooth problem.


def find_map(problem: Problem, core: Solution) -> Solution:
    """Return where find_MAP stops, from a start about one standard error off in every direction.

    The core's solution supplies the whitening and shows that a mode exists. On a smooth problem,
    find_MAP must then converge. At a kink or a bound it cannot, and its optimality is the amount
    by which its objective exceeds the core's.
    """
    if problem.groupings:
        raise SpecError("find_MAP takes no group terms or smooths. Use map().")
    if problem.penalty.selected.any():
        raise SpecError(
            "find_MAP follows gradients, and a count of non-zero coefficients has none. Use map()."
        )

    from bayeslin.bridges import pymc_runs

    if not np.isfinite(core.theta).all():
        raise NoEstimateError(
            "The fit is exact, so the density has no finite peak for find_MAP to reach."
        )
    parameters = problem.parameters
    with computing():
        near = normal_near(core.problem, core)
        model = pymc_runs.whitened(problem, near.centre, near.root, jacobian=False)
        signs = np.random.default_rng(0).choice([-1.0, 1.0], len(problem))
        theta = parameters.theta(
            pymc_runs.find_map(model, signs * min(1, _FARTHEST_START / len(problem) ** 0.5))
        )
        at = core.problem.expand(theta)
        optimality = full_hessian.optimality(problem, at)
    found = Solution(
        core.problem, theta, at.value, "pm.find_MAP", optimality, "gradient", at.hessian
    )
    if not problem.smooth or (core.theta[parameters.bounded] == 0).any():
        gap = at.value - core.value
        note = f"find_MAP is inexact at a kink or a bound: its objective is higher by {gap:.2g}."
        notes = (note,) if gap > _NEGLIGIBLE_GAP else ()
        return replace(found, optimality=max(gap, 0.0), criterion="objective gap", notes=notes)
    if not found.optimality < _LARGEST_GRADIENT:
        raise ConvergenceError(
            f"pm.find_MAP stopped with a gradient of {found.optimality:.1e} standard errors. "
            "map() gives the core's certified mode."
        )
    return found

"""Checks the core's mode against `pm.find_MAP` on the compiled model."""

from dataclasses import replace

import numpy as np

from bayeslin._utils import small_matrices as small
from bayeslin._utils.arrays import Array
from bayeslin._utils.hessian import FactoredHessian
from bayeslin._utils.threads import computing
from bayeslin.errors import ConvergenceError, NoEstimateError, SpecError
from bayeslin.objective.problem import Problem
from bayeslin.samplers.target.normal import normal_near
from bayeslin.solvers.base import Solution
from bayeslin.solvers.marginal.solution import MarginalSolution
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
    if isinstance(core, MarginalSolution):
        return _at_held_scales(core)
    _require_peak(problem, core)

    from bayeslin.bridges import pymc_runs

    parameters = problem.parameters
    with computing():
        near = normal_near(core.problem, core)
        model = pymc_runs.whitened(problem, near.centre, near.root, jacobian=False)
        theta = parameters.theta(pymc_runs.find_map(model, _start(len(problem))))
        at = core.problem.expand(theta)
        optimality = full_hessian.optimality(problem, at)
    found = Solution(
        core.problem, theta, at.value, "pm.find_MAP", optimality, "gradient", at.hessian
    )
    if not problem.smooth or problem.box.touches(core.theta).any():
        gap = at.value - core.value
        note = f"find_MAP is inexact at a kink or a bound: its objective is higher by {gap:.2g}."
        notes = (note,) if gap > _NEGLIGIBLE_GAP else ()
        return replace(found, optimality=max(gap, 0.0), criterion="objective gap", notes=notes)
    _require_converged(found.optimality)
    return found


def plain_find_map(problem: Problem, core: Solution) -> Solution:
    """Return where find_MAP stops with its own defaults, with a note on how far off that is."""
    if problem.groupings:
        raise SpecError(
            "With its defaults, find_MAP seeks the joint mode of the effects and their sds, which "
            "is no estimate: it lies at an sd of 0. Use find_map=True."
        )
    _require_peak(problem, core)

    from bayeslin.bridges import pymc_runs

    with computing(), np.errstate(all="ignore"):
        theta = problem.parameters.theta(pymc_runs.plain_find_map(problem))
        value = float(problem.objective(theta))
    if not np.isfinite(value):
        raise ConvergenceError("With its defaults, pm.find_MAP stopped where the density is 0.")
    gap = max(value - core.value, 0.0)
    note = (
        "find_MAP ran with its own defaults, in the data's units, and is not checked: its "
        f"objective is higher by {gap:.2g}."
    )
    return Solution(
        core.problem, theta, value, "plain pm.find_MAP", gap, "objective gap", notes=(note,)
    )


def _at_held_scales(core: MarginalSolution) -> MarginalSolution:
    """Return the joint mode of the coefficients and the effects, with the rest held at the core's.

    The core's Newton step from that point measures its distance from the core's own joint mode.
    """
    at = core.as_posed
    problem = at.objective.problem
    if problem.kinked[problem.parameters.coefs].any():
        raise SpecError(
            "Beside group terms, find_MAP takes no kink or bound on a coefficient. Use map()."
        )

    from bayeslin.bridges import pymc_runs

    count, coefs, roots = problem.effect_count, problem.parameters.coefs, at.mode.roots
    size, values = count + coefs.stop, at.values.copy()
    with computing():
        sd = roots.sandwich(at.mode.local.effects_hessian, transpose=True).diagonal()
        model = pymc_runs.held(
            problem, roots.each, values, at.mode.standard[:count], (1 + np.abs(sd)) ** -0.5
        )
        found = pymc_runs.find_map(model, _start(count + len(problem)))
        values[coefs] = found[count:size]
        effects = roots.times(found[:count])
        local, curvature = (
            problem.joint_loss.expand(np.r_[effects, values]),
            np.zeros((len(values),) * 2),
        )
        problem.penalty.add_curvature(values, curvature)
        of_priors = np.r_[found[:count], problem.penalty.gradient(values)[coefs]]
        gradient = roots.transposed_times(local.gradient[:size]) + of_priors
        hessian = roots.sandwich(local.hessian(size), transpose=True)
        small.diagonal(hessian.blocks)[...] += 1
        small.diagonal(hessian.corner)[: count - hessian.split] += 1
        hessian.corner[count - hessian.split :, count - hessian.split :] += curvature[coefs, coefs]
        distance = float(np.linalg.norm(FactoredHessian(hessian).whiten(gradient)))
        _require_converged(distance)
        theta = problem.parameters.theta(values)
        there = at.objective.at(np.r_[theta, at.point[len(theta) :]], effects)
    if there is None:
        raise ConvergenceError("The group effects have no mode where pm.find_MAP stopped.")
    estimate = core.estimate.copy()  # The sds and correlations stay as the core rounded them.
    reported = problem.report(values, at.covariances, effects)
    for span in (problem.layout.spans["coef"], *problem.reported_effects):
        estimate[span] = reported[span]
    note = (
        "find_MAP holds the scales at the MAP's and finds the joint mode of the coefficients and "
        f"the effects, which is {distance:.1g} standard errors from the core's."
    )
    if not problem.likelihood.quadratic:
        note += " The MAP integrates the effects out, so its coefficients differ a little."
    moved = replace(core, theta=theta, value=there.value, at=there, estimate=estimate)
    return replace(moved, engine="pm.find_MAP", optimality=distance, notes=(note,))


def _start(size: int) -> Array:
    """Return a point about one standard error off in every direction, in whitened coordinates."""
    signs = np.random.default_rng(0).choice([-1.0, 1.0], size)
    return signs * min(1, _FARTHEST_START / size**0.5)


def _require_peak(problem: Problem, core: Solution) -> None:
    if problem.penalty.selected.any():
        raise SpecError(
            "find_MAP follows gradients, and a count of non-zero coefficients has none. Use map()."
        )
    if not np.isfinite(core.theta).all():
        raise NoEstimateError(
            "The fit is exact, so the density has no finite peak for find_MAP to reach."
        )


def _require_converged(distance: float) -> None:
    if not distance < _LARGEST_GRADIENT:
        raise ConvergenceError(
            f"pm.find_MAP stopped with a gradient of {distance:.1e} standard errors. "
            "map() gives the core's certified mode."
        )

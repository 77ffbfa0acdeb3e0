"""Finds and certifies the minimum of the marginal objective."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin._utils.threads import computing
from bayeslin.errors import ConvergenceError, NoEstimateError, SpecError
from bayeslin.objective.multilevel.problem import MultilevelProblem
from bayeslin.objective.problem import Problem
from bayeslin.solvers.base import Solution
from bayeslin.solvers.marginal import existence, quadrature
from bayeslin.solvers.marginal.conditioning import well_conditioned
from bayeslin.solvers.marginal.descent import TOLERANCE, Descent, descend
from bayeslin.solvers.marginal.objective import Evaluation, MarginalObjective
from bayeslin.solvers.marginal.solution import MarginalSolution
from bayeslin.solvers.marginal.starts import moment_start, other_starts

# Two orders of quadrature agree when their log likelihoods differ by less than this, or by this
# much for each hundred levels.
_QUADRATURE_TOLERANCE = 1e-4
# A density with a kink in its curvature, as Huber's has, converges slowly. The finest order may
# miss the tolerance by this factor, and the fit then states its error.
_LAST_RESORT = 100
_ROUGH = 0.1  # Laplace's minimum is wanted only this closely when quadrature will move it.
_SCOUTING = 1e-2  # Another start is followed this closely before it must promise a lower minimum.
_SAME_MINIMUM = 1e-3
_NEAR = 0.2  # Of the variance of a level's own estimate.


class Marginal(NamedTuple):
    """Whether the coefficients are integrated out too, and whether quadrature may be used.

    The `tolerance` is a squared distance from the minimum, in standard errors.
    """

    reml: bool = False
    adaptive: bool = True
    tolerance: float = TOLERANCE


def solve(
    problem: MultilevelProblem, marginal: Marginal, solve_plain: Callable[[Problem], Solution]
) -> MarginalSolution:
    """Return the certified minimum, starting from that of the model without its group terms."""
    require_smooth_priors(problem)
    if problem.likelihood.piecewise_linear:
        raise SpecError(
            f"The {problem.likelihood.name} likelihood has kinks, so group terms and smooths "
            "cannot be integrated out about their mode. Use sample(), or a smooth likelihood."
        )
    existence.require_identified(problem)
    adaptive = marginal.adaptive and not marginal.reml and quadrature.suits(problem)
    with computing():
        theta = _plain_start(problem.population, solve_plain)
        existence.require_noise(problem, theta)
        solved, basis = well_conditioned(problem)
        theta = np.linalg.solve(basis, theta)
        objective = MarginalObjective(solved, marginal.reml, log_volume=np.linalg.slogdet(basis)[1])
        found = _by_laplace(objective, theta, _ROUGH if adaptive else marginal.tolerance)
        if adaptive:
            found = _by_quadrature(found.at, marginal.tolerance)
        existence.refuse_runaway(found.at)
        if not (found.converged or found.distance < marginal.tolerance):
            existence.explain_failure(found.at)
            raise ConvergenceError(
                f"The search for the group terms' covariance stopped {np.sqrt(found.distance):.2g} "
                "standard errors from a minimum. Simplify the group terms, or use sample()."
            )
        existence.require_determined(found.at)
        return MarginalSolution.of(found, problem, basis)


def _plain_start(population: Problem, solve_plain: Callable[[Problem], Solution]) -> Array:
    """Fit the model without its group terms, which also refuses an estimate that cannot exist.

    One that exists on some rows exists on them all, so on Dask the rows at hand save a pass.
    """
    if (some := population.subsampled(len(population.rows))) is not population:
        with suppress(NoEstimateError):
            return solve_plain(some).theta
    return solve_plain(population).theta


def require_smooth_priors(problem: MultilevelProblem) -> None:
    """Refuse the priors that need more of a likelihood than its derivatives."""
    if problem.penalty.selected.any() or problem.penalty.joint:
        raise SpecError(
            "The 'l0' and 'jeffreys' priors take no group terms or smooths. Use 'laplace' or "
            "'horseshoe' to select columns, and the default prior for separated classes."
        )


def _by_laplace(objective: MarginalObjective, theta: Array, tolerance: float) -> Descent:
    """Return the lowest minimum that is found from the population's parameters theta."""
    problem = objective.problem
    values = problem.parameters.values(theta)
    first = objective.at(objective.join(theta, moment_start(problem, values)))
    if first is None:
        raise ConvergenceError("The group effects have no mode to start from. Use sample().")
    best = descend(first, tolerance)
    if best.distance > tolerance and existence.far_out(best.at):
        existence.explain_failure(best.at)
    for near, covariances in other_starts(best.at):
        if start := objective.at(objective.join(near, covariances), best.at.integrated):
            # Most starts lead back to the same minimum, which shows well before they arrive.
            other = descend(start, max(tolerance, _SCOUTING), partial(_near, best.at))
            if _near(best.at, other.at) or other.at.value - other.distance > best.at.value:
                continue
            other = descend(other.at, tolerance)
            if other.distance < max(tolerance, 1e-6) and other.at.value < best.at.value - 1e-7:
                best = other
    return best


def _near(best: Evaluation, other: Evaluation) -> bool:
    """Whether a point is no lower than a minimum, and has nearly the same covariances."""
    parts = zip(other.covariances, best.covariances, best.mode.sampling_variances, strict=True)
    same = all(np.abs(a - b).max() < _NEAR * (noise + np.abs(b).max()) for a, b, noise in parts)
    return same and other.value > best.value - _SAME_MINIMUM


def _by_quadrature(at: Evaluation, closeness: float) -> Descent:
    """Raise the order until it agrees with the next, move to the minimum, and check it again."""
    (prior,) = at.objective.problem.priors
    orders, found = quadrature.ORDERS[prior.width], None
    tolerance = _QUADRATURE_TOLERANCE * max(1, prior.levels / 100)
    at = replace(at, objective=replace(at.objective, order=orders[0]))
    for order in orders[1:]:
        tolerance *= _LAST_RESORT if order == orders[-1] else 1
        finer = replace(at, objective=replace(at.objective, order=order))
        while (error := abs(finer.loss - at.loss)) < tolerance:
            if found and found.at.point is at.point:
                return found
            found = descend(
                replace(at, objective=replace(at.objective, order_error=error)), closeness
            )
            at, finer = found.at, replace(found.at, objective=finer.objective)
        at, found = finer, None
    existence.refuse_runaway(at)
    raise ConvergenceError(
        f"Quadrature over the levels of '{prior.name}' had not converged at {orders[-1]} nodes. "
        "If the link bounds the predictor, as the identity and the inverse do, normal effects "
        "reach that bound: use the log link. Otherwise use sample(), or integration='laplace'."
    )

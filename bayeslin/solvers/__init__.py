"""Point estimates. One ordered list picks the first solver that can take a problem."""

from functools import partial

from bayeslin._utils.arrays import Array
from bayeslin._utils.threads import computing
from bayeslin.errors import NoEstimateError, SpecError
from bayeslin.objective.multilevel.problem import MultilevelProblem
from bayeslin.objective.problem import Problem
from bayeslin.solvers.base import Solution, Solver
from bayeslin.solvers.best_subset import search
from bayeslin.solvers.gaussian.least_squares import LEAST_SQUARES
from bayeslin.solvers.gradient_descent import GRADIENT_DESCENT, SGD
from bayeslin.solvers.marginal import search as marginal_search
from bayeslin.solvers.marginal.search import Marginal
from bayeslin.solvers.newton.jeffreys import JOINT
from bayeslin.solvers.newton.smooth_loss import NEWTON
from bayeslin.solvers.piecewise.piecewise_loss import INTERIOR_POINT


def solve(
    problem: Problem,
    solver: str = "auto",
    start: Array | None = None,
    marginal: Marginal | None = None,
) -> Solution:
    """Return the certified minimum of a problem, by the named solver or the first that can.

    A `start` in theta is used alone, so of several local minima the one below it is found.
    `marginal` says how the effects of any group terms are integrated out.
    """
    if problem.penalty.no_mode:
        raise NoEstimateError(problem.penalty.no_mode)
    if isinstance(problem, MultilevelProblem):
        if solver not in ("auto", NEWTON.name):
            raise SpecError(f"The '{solver}' solver takes no group terms. Use solver='auto'.")
        return marginal_search.solve(problem, marginal or Marginal(), solve)
    for sole in SOLE:
        if solver not in ("auto", sole.name) and sole.unsupported_reason(problem) is None:
            raise SpecError(f"Only the '{sole.name}' solver takes this prior. Use solver='auto'.")
    reasons = []
    for candidate in AUTOMATIC if solver == "auto" else [SOLVERS[solver]]:
        unsupported_reason = candidate.unsupported_reason(problem)
        if unsupported_reason is None:
            with computing():
                return candidate.solve(problem, start)
        reasons.append(f"'{candidate.name}' cannot, because {unsupported_reason}")
    raise SpecError(f"No solver takes this model: {'; '.join(reasons)}.")


# A problem that one of these takes can go to no other.
SOLE = (Solver("subsets", search.unsupported_reason, partial(search.solve, solve)), JOINT)
AUTOMATIC = (*SOLE, LEAST_SQUARES, INTERIOR_POINT, NEWTON)
SOLVERS = {solver.name: solver for solver in (*AUTOMATIC, GRADIENT_DESCENT, SGD)}

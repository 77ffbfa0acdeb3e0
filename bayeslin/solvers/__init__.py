"""Point estimates. One ordered list picks the first solver that can take a problem."""

from functools import partial

from bayeslin.arrays import Array
from bayeslin.errors import NoEstimateError, SpecError
from bayeslin.problem import Problem
from bayeslin.solvers import subsets
from bayeslin.solvers.base import Solution, Solver
from bayeslin.solvers.first_order import GRADIENT_DESCENT, SGD
from bayeslin.solvers.interior_point import INTERIOR_POINT
from bayeslin.solvers.joint import JOINT
from bayeslin.solvers.least_squares import LEAST_SQUARES
from bayeslin.solvers.smooth import NEWTON
from bayeslin.threads import computing


def solve(problem: Problem, solver: str = "auto", start: Array | None = None) -> Solution:
    """Return the certified minimum of a problem, by the named solver or the first that can.

    A `start` in theta is used alone, so of several local minima the one below it is found.
    """
    if problem.penalty.no_mode:
        raise NoEstimateError(problem.penalty.no_mode)
    for sole in SOLE:
        if solver not in ("auto", sole.name) and sole.objection(problem) is None:
            raise SpecError(f"Only the '{sole.name}' solver takes this prior. Use solver='auto'.")
    objections = []
    for candidate in AUTOMATIC if solver == "auto" else [SOLVERS[solver]]:
        objection = candidate.objection(problem)
        if objection is None:
            with computing():
                return candidate.solve(problem, start)
        objections.append(f"'{candidate.name}' cannot, because {objection}")
    raise SpecError(f"No solver takes this model: {'; '.join(objections)}.")


# A problem that one of these takes can go to no other.
SOLE = (Solver("subsets", subsets.objection, partial(subsets.solve, solve)), JOINT)
AUTOMATIC = (*SOLE, LEAST_SQUARES, INTERIOR_POINT, NEWTON)
SOLVERS = {solver.name: solver for solver in (*AUTOMATIC, GRADIENT_DESCENT, SGD)}

"""Newton's method under a prior that is built from the rows' own information."""

from contextlib import suppress
from dataclasses import replace

from bayeslin._utils.arrays import Array
from bayeslin.errors import ConvergenceError, NoEstimateError
from bayeslin.objective.firth import FirthProblem
from bayeslin.objective.problem import Problem
from bayeslin.solvers.base import Solution, Solver
from bayeslin.solvers.existence import estimates
from bayeslin.solvers.newton import smooth_loss

_COSTLY_HESSIAN = 2e6  # Above this many rows × parameters³, the exact Hessian is worth avoiding.
_SETTLED = 1e-6  # A gradient below this many standard errors needs no exact Hessian to finish.


def require_information(problem: FirthProblem) -> None:
    """Refuse columns whose information is singular, so that the prior is zero everywhere."""
    try:
        estimates.require_full_rank(problem.unpenalised)
    except NoEstimateError as error:
        raise NoEstimateError(f"The information is singular, so this prior is 0. {error}") from None


def solve(problem: Problem, start: Array | None = None) -> Solution:
    """Descend on the cheap bound on the Hessian, and on the Hessian itself if that falls short."""
    assert isinstance(problem, FirthProblem)
    require_information(problem)
    found = None
    if len(problem.rows) * len(problem) ** 3 > _COSTLY_HESSIAN:
        with suppress(ConvergenceError):
            found = replace(
                smooth_loss.solve(replace(problem, exact=False), start), hessian=None, root=None
            )
    if found is None or found.optimality > _SETTLED:
        found = smooth_loss.solve(problem, start if found is None else found.theta)
    # A run that ends on orthogonalised columns has their determinant in its value.
    return replace(found, problem=problem, value=float(problem.objective(found.theta)))


def unsupported_reason(problem: Problem) -> str | None:
    """Say that the prior does not depend on the rows, or return None."""
    return None if problem.penalty.joint else "the prior is not built from the information"


JOINT = Solver("penalised-newton", unsupported_reason, solve)

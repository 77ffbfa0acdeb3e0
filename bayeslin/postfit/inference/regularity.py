"""What sandwiches, profiles and tests need of a fit: a finite peak of a true likelihood."""

from typing import NamedTuple

import numpy as np

from bayeslin.errors import NoEstimateError, SpecError
from bayeslin.objective.problem import Problem
from bayeslin.solvers.base import Solution
from bayeslin.solvers.covariance import Wald, wald


class Fitted(NamedTuple):
    """A problem on all its rows, its solution, and the sandwich covariance if the fit has one."""

    problem: Problem
    solution: Solution
    sandwich: Wald | None = None


def require_errors(solution: Solution, purpose: str) -> Wald:
    """Return the model-based covariance, or refuse `purpose` with the reason."""
    if not np.isfinite(solution.theta).all():
        raise NoEstimateError(f"{purpose} need residuals, and the fit is exact.")
    plain = wald(solution)
    if plain.spread is None:
        raise SpecError(f"{purpose} do not exist for this fit. {plain.note}")
    return plain

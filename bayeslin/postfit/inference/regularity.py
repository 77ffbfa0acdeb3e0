"""What the sandwich and the profile both need of a fit: a smooth peak of a true likelihood."""

import numpy as np

from bayeslin.errors import NoEstimateError, SpecError
from bayeslin.solvers.base import Solution
from bayeslin.solvers.covariance import Wald, wald


def require_smooth_peak(solution: Solution, purpose: str) -> Wald:
    """Return the model-based covariance, or refuse `purpose` with the reason."""
    if solution.problem.likelihood.piecewise_linear:
        raise SpecError(f"{purpose} need a smooth loss, and this one has kinks. Use sample().")
    if not np.isfinite(solution.theta).all():
        raise NoEstimateError(f"{purpose} need residuals, and the fit is exact.")
    plain = wald(solution)
    if plain.spread is None:
        raise SpecError(f"{purpose} do not exist for this fit. {plain.note}")
    return plain

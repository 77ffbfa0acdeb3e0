"""Profile-likelihood intervals for a model with group terms.

A limit is the furthest that a parameter can go while the marginal deviance rises by no more than
the cutoff. So each is one constrained optimisation (Neale and Miller, 1997), in coordinates where
the Hessian at the estimate is the identity.
"""

from dataclasses import replace
from functools import lru_cache

import numpy as np
import pandas as pd
import scipy  # It loads its slow `optimize` on first use.
from scipy import special

from bayeslin import solvers
from bayeslin._utils.arguments import check_level
from bayeslin._utils.arrays import Array
from bayeslin._utils.hessian import positive_definite
from bayeslin._utils.threads import computing
from bayeslin.errors import ConvergenceError, SpecError
from bayeslin.solvers.marginal.descent import hessian_rows
from bayeslin.solvers.marginal.objective import Evaluation
from bayeslin.solvers.marginal.search import Marginal
from bayeslin.solvers.marginal.solution import MarginalSolution

_STEP = 1e-5  # Of finite differences, in standard errors.
_TOLERANCE = 1e-8  # Of a limit in standard errors, and of the objective.
_MOST_STEPS = 200
_NUDGE = (
    0.1  # In standard errors. At an sd of 0 every gradient vanishes, so searches start beside it.
)
_ZERO = 2e-3  # An sd's limit below this share of its upper one is 0 to within the tolerance.
_NO_VALUE = 1e6  # Stands for the rise in the objective where it has no value.


def profile_multilevel(solution: MarginalSolution, level: float) -> pd.DataFrame:
    """Return the "lower" and "upper" limits of all but the effects. REML's are those of the MLE."""
    problem, cutoff = solution.at.objective.problem, special.ndtri((1 + check_level(level)) / 2)
    if (
        problem.l1.any()
        or problem.penalty.bounded
        or any(each.is_basis for each in problem.groupings)
    ):
        raise SpecError(
            "Profile intervals with group terms take no smooths, bounds or L1 prior. Use sample()."
        )
    at, layout = solution.at, problem.layout
    if solution.reml:
        at = solvers.solve(problem, marginal=Marginal(adaptive=False)).at  # type: ignore[attr-defined]
    if at.objective.order > 1:  # The order that suffices at the estimate may not at a limit.
        at = replace(at, objective=replace(at.objective, order=2 * at.objective.order + 1))
    # A variance is smooth in the coordinates where its sd is not.
    sds = np.zeros(layout.size, bool)
    for name in layout.groups:
        sds[layout.spans[f"sd_{name}"]] = True
    limits = np.full((layout.size, 2), np.nan)
    with computing():
        hessian = hessian_rows(at, np.arange(len(at.point)))
        root = positive_definite((hessian + hessian.T) / 2).root
        for entry in layout.shown:
            if layout.having("correlation")[entry] and _has_vanishing_sd(at, limits, entry):
                limits[entry] = -1, 1
                continue
            power = 1 + int(sds[entry])
            limits[entry] = [_limit(at, root, entry, power, side, cutoff) for side in (-1, 1)]
            if sds[entry] and limits[entry, 0] < _ZERO * limits[entry, 1]:
                limits[entry, 0] = 0
    return pd.DataFrame(limits[layout.shown], layout.labels_of(layout.shown), ["lower", "upper"])


def _has_vanishing_sd(at: Evaluation, limits: Array, entry: int) -> bool:
    """Whether one of a correlation's two sds may be 0, so that any correlation fits as well."""
    spans = at.objective.problem.layout.spans
    name = next(name for name, span in spans.items() if span.start <= entry < span.stop)
    lower = limits[spans[f"sd_{name.removeprefix('corr_')}"], 0]
    return not lower[list(divmod(entry - spans[name].start, len(lower)))].all()


def _limit(at: Evaluation, root: Array, entry: int, power: int, side: int, cutoff: float) -> float:
    """Return the extreme of a reported entry on one side, by optimising a power of it."""
    objective, size = at.objective, len(root)
    problem, stencil = objective.problem, _STEP * np.vstack([np.eye(size), -np.eye(size)])
    bounded = np.flatnonzero(problem.parameters.bounded)

    def point(z: Array) -> Array:
        moved = at.point + z @ root
        moved[..., bounded] = moved[..., bounded].clip(0)
        return moved

    def reported(z: Array) -> Array:
        effects = np.zeros((*z.shape[:-1], problem.effect_count))
        return problem.report(*objective.split(at.point + z @ root), effects)[..., entry]

    def gradient(z: Array) -> Array:
        up, down = np.split(reported(z + stencil) ** power, 2)
        return side * (up - down) / (2 * _STEP)

    @lru_cache(maxsize=1)
    def slack(key: bytes) -> tuple[float, Array]:
        z = np.frombuffer(key)
        if (found := objective.at(point(z), at.integrated)) is None:
            return -_NO_VALUE, -z
        return cutoff**2 / 2 - (found.value - at.value), -root @ found.gradient

    nudged = _NUDGE * np.random.default_rng(0).standard_normal(size)
    scale = np.linalg.norm(gradient(nudged))
    start = nudged + cutoff / 2 * gradient(nudged) / scale
    constraints = [
        {
            "type": "ineq",
            "fun": lambda z: slack(z.tobytes())[0],
            "jac": lambda z: slack(z.tobytes())[1],
        },
        {
            "type": "ineq",
            "fun": lambda z: (at.point + z @ root)[bounded],
            "jac": lambda _: root.T[bounded],
        },
    ]
    found = scipy.optimize.minimize(
        lambda z: -side * reported(z) ** power / scale,
        start,
        jac=lambda z: -gradient(z) / scale,
        method="SLSQP",
        constraints=constraints,
        options={"ftol": max(_TOLERANCE, objective.order_error / 10), "maxiter": _MOST_STEPS},
    )
    if not found.success:
        label = problem.layout.labels[entry]
        raise ConvergenceError(f"The profile of '{label}' did not converge. Use sample().")
    return float(reported(found.x))

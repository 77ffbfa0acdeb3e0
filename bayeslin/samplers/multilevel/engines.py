"""The samplers of a model with group terms, in the order that they are tried."""

from dataclasses import replace
from math import ceil

import numpy as np

from bayeslin import limits
from bayeslin._utils.threads import computing
from bayeslin.errors import SpecError
from bayeslin.objective.multilevel.problem import MultilevelProblem
from bayeslin.samplers.base import DeclinedError, Draws, Keeping, Request
from bayeslin.samplers.hmc import HMC
from bayeslin.samplers.independence.metropolis import METROPOLIS
from bayeslin.samplers.multilevel import collapsed, gaussian, hmc, intercepts
from bayeslin.samplers.multilevel.fitting import first_target
from bayeslin.samplers.multilevel.target import JointTarget
from bayeslin.samplers.nuts import NUTS, run_multilevel
from bayeslin.samplers.running import checked_shape
from bayeslin.samplers.target.normal import Normal
from bayeslin.solvers.marginal.existence import require_proper
from bayeslin.solvers.marginal.search import require_smooth_priors

_MEMORY_SHARE = 0.3  # Draws may take this much of it, which leaves room for two working copies.
_MOST_STRIDE = 20  # Fewer draws than one in this many give no useful interval.


def sample(problem: MultilevelProblem, request: Request, engine: str) -> Draws:
    """Integrate the effects out where that is quick and its draws pass, and else run HMC."""
    if engine not in ("auto", METROPOLIS.name, HMC.name, NUTS.name):
        raise SpecError(f"The '{engine}' engine takes no group terms. Use engine='auto'.")
    require_smooth_priors(problem)
    require_proper(problem)
    request = replace(request, force=engine != "auto", keeping=_keeping(problem, request))
    with computing():
        if engine == NUTS.name:
            what = f"PyMC's draws of {problem.effect_count:,} group effects"
            limits.require_memory(_room(problem, request), what, "Use engine='auto'.")
            return run_multilevel(problem, request)
        target, head = first_target(problem)
        if engine != HMC.name:
            try:
                draws = _collapsed(target, head, request)
                if request.force or not draws.fault:
                    return draws
                del draws  # HMC's draws need the room.
            except (DeclinedError, np.linalg.LinAlgError) as error:
                if request.force:
                    raise SpecError(
                        f"The engine '{engine}' cannot, because {error}. Use engine='auto'."
                    ) from None
        return hmc.run(target, head, request)


def _room(problem: MultilevelProblem, request: Request) -> float:
    """Return the free bytes that keeping every draw calls for."""
    return float(8 * np.prod(checked_shape(request)) * problem.layout.size / _MEMORY_SHARE)


def _keeping(problem: MultilevelProblem, request: Request) -> Keeping:
    """Keep every draw of the effects if they fit, and else as many as do."""
    layout, room = problem.layout, _room(problem, request)
    limits.require_memory(
        room / _MOST_STRIDE,
        f"Even one in {_MOST_STRIDE} of the draws of {problem.effect_count:,} group effects",
        "Merge levels, or use map().",
    )
    stride = ceil(room / limits.available_memory())
    return Keeping(layout.size, stride, layout.without_effects[1])


def _collapsed(target: JointTarget, head: Normal, request: Request) -> Draws:
    problem = target.multilevel
    unsupported_reason, kind = (
        (gaussian.unsupported_reason, gaussian.GaussianCollapsed)
        if problem.likelihood.quadratic
        else (intercepts.unsupported_reason, intercepts.InterceptsCollapsed)
    )
    if reason := unsupported_reason(problem):
        raise DeclinedError(reason)
    posterior = kind(target, head, request.rng)
    if posterior.suits_hmc and not request.force:
        raise DeclinedError("HMC is quicker")
    draws = collapsed.run(posterior, request)
    return replace(draws, account=f"The effects were {posterior.method}. {draws.account}")

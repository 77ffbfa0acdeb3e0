"""Posterior draws. One ordered list tries each sampler that can take a problem until one passes."""

from dataclasses import replace

from bayeslin.errors import SpecError, unknown
from bayeslin.problem import Problem
from bayeslin.samplers.base import DeclinedError, Draws, Request
from bayeslin.samplers.conjugate import CONJUGATE
from bayeslin.samplers.metropolis import METROPOLIS
from bayeslin.samplers.nuts import NUTS
from bayeslin.samplers.target import Target
from bayeslin.threads import computing

SAMPLERS = {sampler.name: sampler for sampler in (CONJUGATE, METROPOLIS, NUTS)}


def sample(problem: Problem, request: Request, engine: str = "auto") -> Draws:
    """Return the first draws that pass their checks, or else the last ones, with their `fault`."""
    if engine != "auto" and engine not in SAMPLERS:
        raise SpecError(unknown("engine", engine, ["auto", *SAMPLERS]))
    draws, reasons = None, []
    with computing():
        target = Target(problem)
        for sampler in SAMPLERS.values() if engine == "auto" else [SAMPLERS[engine]]:
            try:
                objection = sampler.objection(target)
                if objection is None:
                    draws = sampler.run(target, request)
                    if draws.mixing and not draws.mixing.passed:
                        draws = replace(draws, fault=draws.fault or str(draws.mixing))
                    if draws.fault is None:
                        break
            except DeclinedError as error:
                objection = str(error)
            reasons.append(f"'{sampler.name}' cannot, because {objection}")
    if draws is None:
        raise SpecError(f"No engine samples this model: {'; '.join(reasons)}.")
    return draws

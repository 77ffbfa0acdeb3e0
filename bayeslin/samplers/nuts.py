"""PyMC's NUTS on the compiled model: the independent check, and the last resort."""

from collections.abc import Callable
from typing import Any

from bayeslin._utils.arrays import Array
from bayeslin.data.design.rows import Rows
from bayeslin.objective.problem import Problem
from bayeslin.samplers import diagnostics, running
from bayeslin.samplers.base import DeclinedError, Draws, Request, Sampler
from bayeslin.samplers.target.density import Target

# The acceptance rate to aim for and the thinning, in the order that they are tried.
_ATTEMPTS = ((0.85, 1), (0.97, 3))


def run(target: Target, request: Request) -> Draws:
    """Sample the whitened model."""
    if not (request.force or isinstance(target.posed.rows, Rows)):
        raise DeclinedError("the rows are not in memory")
    near, problem = target.near_mode, target.posed  # This refuses an improper posterior first.

    from bayeslin.bridges import pymc_runs

    if problem.penalty.hierarchical:  # With no mode to whiten at, NUTS adapts on its own.
        model = pymc_runs.unwhitened(problem)
    else:
        model = pymc_runs.whitened(problem, near.centre, near.root, jacobian=True)
    return _until_passed(model, request, target.missed_mode)


def run_multilevel(problem: Problem, request: Request) -> Draws:
    """Sample a model with group terms, whose joint density has no mode to whiten at."""
    from bayeslin.bridges import pymc_runs

    return _until_passed(pymc_runs.unwhitened(problem), request, lambda reported: None)


def _until_passed(
    model: Any, request: Request, missed_mode: Callable[[Array], str | None]
) -> Draws:
    """Sample, and again with smaller steps if the checks fail."""
    from bayeslin.bridges import pymc_runs

    chains, length = running.checked_shape(request)
    for acceptance, thin in _ATTEMPTS:
        record = pymc_runs.sample(model, length * thin, chains, acceptance, request.rng)
        kept = {name: steps[:, ::thin] for name, steps in record.items()}
        kept["reported"] = kept.pop("values")
        done = running.Run(kept, diagnostics.measure(kept["reported"]), thin)
        diverged, fault = running.divergences(record["diverging"].sum(), record["diverging"].size)
        if done.mixing.passed and not fault:
            break
    fault = fault or missed_mode(done.chains["reported"])
    return done.draws(request, "pymc", f"PyMC's NUTS on the compiled model; {diverged}", fault)


NUTS = Sampler("pymc", lambda target: None, run)

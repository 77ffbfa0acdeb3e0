"""Posterior draws. One ordered list tries each sampler that can take a problem until one passes."""

from dataclasses import replace
from functools import partial

from bayeslin._utils.threads import computing
from bayeslin.errors import SpecError, unknown
from bayeslin.objective.multilevel.problem import MultilevelProblem
from bayeslin.objective.problem import Problem
from bayeslin.samplers.base import DeclinedError, Draws, Evidence, Request, Sampler
from bayeslin.samplers.gaussian.conjugate import CONJUGATE
from bayeslin.samplers.gaussian.gibbs import GIBBS
from bayeslin.samplers.gaussian.spike_slab import SPIKE_AND_SLAB
from bayeslin.samplers.hmc import HMC
from bayeslin.samplers.independence import evidence
from bayeslin.samplers.independence.metropolis import METROPOLIS
from bayeslin.samplers.laplace import LAPLACE
from bayeslin.samplers.multilevel import engines as multilevel
from bayeslin.samplers.nuts import NUTS
from bayeslin.samplers.target.density import Target
from bayeslin.samplers.wide.engine import WIDE

SAMPLERS = {
    sampler.name: sampler
    for sampler in (CONJUGATE, METROPOLIS, GIBBS, WIDE, HMC, NUTS, LAPLACE, SPIKE_AND_SLAB)
}
_FEWEST_WIDE = 20  # With no more columns than this, independent proposals may fit.
_MOST_FOR_HMC_FIRST = 1000  # Under local scales, HMC beats Gibbs up to this many unknowns.


def sample(problem: Problem, request: Request, engine: str = "auto") -> Draws:
    """Return the first draws that pass their checks, or else the last ones, with their `fault`."""
    if not isinstance(engine, str) or engine not in ("auto", *SAMPLERS):
        raise SpecError(unknown("engine", engine, ["auto", *SAMPLERS]))
    if isinstance(problem, MultilevelProblem):
        drawn = multilevel.sample(problem, request, engine)
        return replace(drawn, account=drawn.account + _caveat(problem))
    if not len(problem):
        raise SpecError("The model has no parameter to sample. Add a term or the intercept.")
    draws, reasons, request = None, [], replace(request, force=engine != "auto")
    with computing():
        target = Target(problem)
        if problem.penalty.selected.any():
            _require_subset_sampler(target, engine)
            engine = SPIKE_AND_SLAB.name
        for sampler in _order(target) if engine == "auto" else [SAMPLERS[engine]]:
            try:
                unsupported_reason = sampler.unsupported_reason(target)
                if unsupported_reason is None:
                    draws = sampler.run(target, request)
                    if draws.fault is None:
                        break
            except DeclinedError as error:
                unsupported_reason = str(error)
            reasons.append(f"'{sampler.name}' cannot, because {unsupported_reason}")
    if draws is None:
        raise SpecError(f"The engine {'; '.join(reasons)}. Use engine='auto'.")
    estimate = partial(_estimate_evidence, target, int(request.rng.integers(2**63)))
    return replace(
        draws, account=draws.account + _caveat(problem), evidence=draws.evidence or estimate
    )


def _require_subset_sampler(target: Target, engine: str) -> None:
    """Refuse to move continuously through a posterior that has mass at exactly zero."""
    if unsupported_reason := SPIKE_AND_SLAB.unsupported_reason(target):
        raise SpecError(f"This prior is sampled as spike-and-slab, and {unsupported_reason}.")
    if engine not in ("auto", SPIKE_AND_SLAB.name):
        raise SpecError(f"The '{engine}' engine cannot draw exact zeros. Use engine='auto'.")


def _estimate_evidence(target: Target, seed: int) -> Evidence:
    if target.problem.penalty.joint:
        raise SpecError(
            "There is no evidence: this prior is known only up to a constant that depends on the "
            "columns. Compare such models by loo()."
        )
    return evidence.estimate(target, seed)


def _order(target: Target) -> list[Sampler]:
    """Return the exact samplers, the likeliest to be quickest first."""
    problem = target.problem
    wide = problem.parameters.free.shape[-1] > max(len(problem.rows), _FEWEST_WIDE)
    if wide and not problem.likelihood.quadratic:
        return [WIDE, METROPOLIS, HMC, NUTS]
    # Gibbs moves heavy-tailed local scales slowly, but its cost grows less with the columns.
    hmc_is_quicker = len(target.problem) < len(target) < _MOST_FOR_HMC_FIRST
    return [CONJUGATE, METROPOLIS, *((HMC, GIBBS) if hmc_is_quicker else (GIBBS, HMC)), NUTS]


def _caveat(problem: Problem) -> str:
    """Say so if what stands in for the likelihood is not a probability of the data."""
    if not problem.likelihood.independent_rows:
        return " This is a generalised posterior: the prior times the partial likelihood."
    if not problem.likelihood.is_density:
        return (
            " This is a generalised posterior: the prior times exp(-loss). The loss is not a "
            "likelihood, so intervals need not have their stated coverage."
        )
    return ""

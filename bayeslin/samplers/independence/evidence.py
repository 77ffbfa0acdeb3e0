"""Estimates the log evidence, the integral of prior × likelihood, with its standard error.

Where a tuned proposal fits the posterior, that is the mean of its importance weights. Elsewhere it
is Meng and Wong's bridge between a normal and draws from the posterior.
"""

from functools import partial
from math import ceil

import numpy as np
import scipy  # It loads its slow `optimize` on first use.
from scipy.special import expit, logsumexp

from bayeslin._utils.arrays import Array
from bayeslin.errors import ConvergenceError, SpecError
from bayeslin.samplers import hmc, running
from bayeslin.samplers.base import Evidence
from bayeslin.samplers.independence.proposal import Proposal
from bayeslin.samplers.independence.proposal_choice import Mixture, best_pilot
from bayeslin.samplers.independence.subsampling import on_few_rows
from bayeslin.samplers.pareto import HEAVIEST_TAIL, proposal_k
from bayeslin.samplers.target.density import Target

_WANTED_SE = 0.003  # A Bayes factor is then right to about 1%.
_BATCH, _MOST_BATCHES = 4096, 100  # Proposals are scored this many at a time, this many times.
_MOST_WORK = 2e10  # The multiplications after which a larger standard error is accepted.
_LEAST_EFFICIENCY = 0.05  # With a poorer proposal, the bridge is the more accurate.
_CHAINS, _STEPS = 32, 250  # The bridge's standard error comes from the spread among the chains.
_LEAST_OVERLAP = 10  # With fewer draws that both samples could have made, that error is unreliable.


def estimate(target: Target, seed: int) -> Evidence:
    """Return the log evidence. One seed gives one result."""
    likelihood, rng = target.problem.likelihood, np.random.default_rng(seed)
    if likelihood.independent_rows and not likelihood.is_density:
        raise SpecError(
            f"There is no evidence: the {likelihood.name} loss is not a probability of the data. "
            "Compare such models by cross-validation, or use 'bernoulli' or 'softmax'."
        )
    if target.beyond_proposals:
        return by_bridge(target, rng)
    return on_few_rows(partial(_by_proposal, rng), target, rng) or by_bridge(target, rng)


def _by_proposal(rng: np.random.Generator, target: Target) -> Evidence | None:
    pilot = best_pilot(target, rng)
    if pilot.efficiency > _LEAST_EFFICIENCY or target.modes:
        affordable = _MOST_WORK / target.work / pilot.target.share_read
        wanted = min((1 / pilot.efficiency - 1) / _WANTED_SE**2, affordable)
        batches = int(np.clip(wanted / _BATCH, 1, _MOST_BATCHES))
        log_weights = _log_weights(pilot.target, pilot.proposal, rng, batches)
        if proposal_k(log_weights) < HEAVIEST_TAIL:
            return _by_importance(log_weights)
    return None


def _log_weights(
    target: Target, proposal: Mixture, rng: np.random.Generator, batches: int
) -> Array:
    count = running.progress(batches, "Evidence")
    return np.concatenate([proposal.sample(target, rng, _BATCH)[1] for _ in count])


def _by_importance(log_weights: Array) -> Evidence:
    value = logsumexp(log_weights) - np.log(len(log_weights))
    return Evidence(
        float(value), float(np.exp(log_weights - value).std() / len(log_weights) ** 0.5)
    )


def by_bridge(target: Target, rng: np.random.Generator) -> Evidence:
    """Fit a normal to some of the posterior's draws, and bridge from it to the others."""
    chains = hmc.Chains(target, _CHAINS, rng)
    chains.warm_up()
    chains.tune_step(0.9, 16)
    target = chains.target
    fitted, held_out = (
        running.record(chains.move, _STEPS, 1, "Evidence")["points"].reshape(-1, len(target))
        for _ in range(2)
    )
    if missed := target.missed_mode(target.report(held_out)):
        raise ConvergenceError(f"There is no estimate of the evidence: {missed}. Use loo().")
    normal = chains.normal.matching_moments(chains.normal.whiten(fitted), np.ones(len(fitted)))
    proposal = Mixture([Proposal(normal, target.skewed, share=0.02)], np.ones(1))
    from_posterior = target.log_density(held_out) - proposal.log_density(held_out)
    from_proposal = _log_weights(target, proposal, rng, ceil(4 * len(held_out) / _BATCH))

    # At the right level, each sample is taken for the other equally often.
    def mistaken(level: float) -> tuple[Array, Array]:
        return expit(from_proposal - level), expit(level - from_posterior)

    level = scipy.optimize.brentq(
        lambda level: np.subtract(*map(np.sum, mistaken(level))),
        from_posterior.min() - 1000,
        max(from_posterior.max(), from_proposal.max()) + 50,
    )
    proposals, draws = mistaken(level)
    if draws.sum() < _LEAST_OVERLAP:
        raise ConvergenceError(
            "The evidence cannot be estimated: the posterior is too far from any normal for a "
            "bridge to reach it. Compare such models by loo()."
        )
    by_chain = draws.reshape(_CHAINS, -1).mean(axis=1)  # Chains are independent; steps are not.
    variance = sum(
        part.var(ddof=1) / part.mean() ** 2 / len(part) for part in (proposals, by_chain)
    )
    return Evidence(float(level + np.log(len(draws) / len(proposals))), float(np.sqrt(variance)))

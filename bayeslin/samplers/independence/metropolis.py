"""Independence Metropolis with all proposals scored at once.

A GLM's posterior is close to normal, so proposals need not depend on the current state. Thousands
of them are then scored in a few matrix products, in one pass over the data, and only the cheap
accept-or-reject step runs in sequence. That step makes the chain target the exact posterior.
"""

from functools import partial
from math import ceil

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin.samplers import running
from bayeslin.samplers.base import DeclinedError, Draws, Request, Sampler
from bayeslin.samplers.independence.proposal_choice import (
    LEAST_EFFICIENCY,
    ProposalPilot,
    best_pilot,
)
from bayeslin.samplers.independence.subsampling import on_few_rows
from bayeslin.samplers.pareto import HEAVIEST_TAIL, proposal_k
from bayeslin.samplers.target.density import Target

_BATCH_NUMBERS = 1 << 18  # The most numbers in a batch of proposals, which bounds the memory.
_BATCH_WORK = 5e10  # The most multiplications in one, so that the progress bar keeps moving.
_SMALLEST_BATCH = 1024  # Fewer proposals would not repay a pass over the data.
# The thinning, in autocorrelation times. Cheap proposals buy nearly independent draws, and costly
# ones only enough to pass the checks.
_CHEAP_THINNING, _COSTLY_THINNING = 1.5, 0.45
_MOST_CHEAP_THINNING = 200
_FORCED_PATIENCE = 4  # An engine that the user named runs this many times longer before it fails.


def accept(current: float, log_weights: Array, rng: np.random.Generator) -> Array:
    """Return the proposal held after each step, or -1 for the state with weight `current`."""
    thresholds = log_weights + rng.standard_exponential(len(log_weights))
    moves, weights = [], log_weights.tolist()
    for step, threshold in enumerate(thresholds.tolist()):
        if threshold > current:
            current = weights[step]
            moves.append(step)
    held = np.full(len(weights), -1)
    held[moves] = moves
    return np.maximum.accumulate(held)


class _IndependenceChains:
    """Chains that start from the pilot's draws, resampled by weight, and so need no warm-up."""

    def __init__(self, pilot: ProposalPilot, request: Request) -> None:
        self.target, self.proposal, self.rng = pilot.target, pilot.proposal, request.rng
        first = self.rng.choice(
            len(pilot.points), running.checked_shape(request)[0], p=pilot.weights
        )
        self.points = pilot.points[first]
        self.log_weights = pilot.log_target[first] - self.proposal.log_density(self.points)
        self.moves, self.steps, self.tail = 0, 0, 0.0

    def advance(self, count: int, thin: int) -> running.Record:
        """Take count · thin steps in every chain, a batch at a time."""
        target, chains = self.target, len(self.points)
        quick = max(_BATCH_WORK / target.work, _SMALLEST_BATCH) / target.share_read
        batch = max(min(_BATCH_NUMBERS / len(target), quick), _SMALLEST_BATCH)
        stride = thin * ceil(count / ceil(count * thin * chains / batch))
        kept = [
            target.report(self._step(min(stride, count * thin - done), thin))
            for done in running.progress(count * thin, "Metropolis", stride)
        ]
        return {"reported": np.concatenate(kept, axis=1)}

    def _step(self, steps: int, thin: int) -> Array:
        proposed, log_weights = self.proposal.sample(
            self.target, self.rng, len(self.points) * steps
        )
        kept = []
        for chain, weights in enumerate(log_weights.reshape(-1, steps)):
            held = accept(self.log_weights[chain], weights, self.rng)
            self.moves += int(np.count_nonzero(np.diff(held, prepend=-1)))
            held = held[thin - 1 :: thin]
            points = proposed[chain * steps + held]
            points[held < 0] = self.points[chain]
            if held[-1] >= 0:
                self.points[chain], self.log_weights[chain] = points[-1], weights[held[-1]]
            kept.append(points)
        self.steps += len(proposed)
        self.tail += proposal_k(log_weights) * len(proposed)
        return np.array(kept)


def run(target: Target, request: Request) -> Draws:
    """Tune the proposal and run the chains, thinned so that the draws are nearly independent."""
    if not request.force and target.beyond_proposals:
        raise DeclinedError("its proposals would miss a long tail or some of many modes")
    return on_few_rows(partial(_run, request), target, request.rng)


def _run(request: Request, target: Target) -> Draws:
    return run_chains(best_pilot(target, request.rng), request)


def run_chains(pilot: ProposalPilot, request: Request) -> Draws:
    """Run and check chains on a pilot's proposal, or decline if it fits too poorly."""
    target = pilot.target
    if pilot.efficiency < pilot.least and not request.force:
        raise DeclinedError("its proposal fits the posterior too poorly")
    # A chain that moves with probability e has an autocorrelation time of 2 / e - 1. Uneven
    # weights make it a little longer.
    time = 2 / max(pilot.efficiency, LEAST_EFFICIENCY) - 0.8
    thin = round(_CHEAP_THINNING * time) if pilot.cheap else ceil(_COSTLY_THINNING * time)
    most = _MOST_CHEAP_THINNING if pilot.cheap else round(3 / pilot.least)
    most *= _FORCED_PATIENCE if request.force else 1
    chains = _IndependenceChains(pilot, request)
    done = running.until_mixed(chains.advance, len(chains.points), request, thin, most)
    k = chains.tail / chains.steps
    fault = (
        None if k <= HEAVIEST_TAIL else f"the proposal's tails are too light (Pareto k is {k:.2f})"
    )
    account = f"Batched Metropolis accepted {chains.moves / chains.steps:.0%} of its proposals"
    if target.share_read < 1:
        account += " by unbiased estimates of the likelihood"
    if target.modes and len(target.modes.shares) > 1:
        account += f" about {target.modes}"
    if target.modes and not target.modes.complete:
        fault = f"the posterior has {target.modes}, which its proposals do not cover"
    return done.draws(request, "metropolis", account, fault)


def unsupported_reason(target: Target) -> str | None:
    """Say why no one proposal can be like the posterior, or return None."""
    return "each coefficient has a scale of its own" if len(target) > len(target.problem) else None


METROPOLIS = Sampler("metropolis", unsupported_reason, run)

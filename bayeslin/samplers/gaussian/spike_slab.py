"""Averages over subsets of the columns: all of them if they are few, or else by collapsed Gibbs."""

from dataclasses import replace
from functools import lru_cache, partial

import numpy as np
from scipy import special

from bayeslin._utils.arrays import Array
from bayeslin.errors import ConvergenceError
from bayeslin.samplers import running
from bayeslin.samplers.base import Draws, Evidence, Request, Sampler
from bayeslin.samplers.gaussian.slab import Slab
from bayeslin.samplers.target.density import Target
from bayeslin.solvers.best_subset.subset_algebra import Subset, SubsetFit
from bayeslin.solvers.existence import estimates

_NAME = "spike-and-slab"
_MOST_ENUMERATED = 18  # Columns, whose 262,144 subsets take a fraction of a second to score.
_WARM_UP = 200  # Sweeps that are discarded.
_MOST_THINNING = 16  # Chains that need more have failed to mix.
_REMEMBERED_NUMBERS = 1 << 23  # The cache of visited subsets' scores holds about 64 MB.
_PATIENCE = 50  # Columns that the greedy start adds past its best subset before it stops.
_MOST_ADDED = 50  # Random columns that a chain's start adds, so that the chains start apart.
_BATCHES = 20  # The evidence's error is estimated from the means of so many batches.


def unsupported_reason(target: Target) -> str | None:
    """Say why the coefficients and sigma cannot be integrated out, or return None."""
    penalty = target.problem.penalty
    if not penalty.selected.any():
        return "no prior charges for non-zero coefficients"
    if not target.problem.likelihood.quadratic:
        return (
            "only the 'gaussian' likelihood lets it integrate the coefficients out. Use map(), or "
            "sample under the 'horseshoe' prior"
        )
    if not (penalty.flat | penalty.selected).all():
        return "it integrates out only flat priors. Give 'uniform' to whatever prior_on names"
    return None


def run(target: Target, request: Request) -> Draws:
    """Draw subsets, and then sigma and the coefficients given each."""
    estimates.require_full_rank(target.posed)
    slab = Slab(target.posed)
    return (enumerated if len(slab.candidates) <= _MOST_ENUMERATED else by_gibbs)(slab, request)


def enumerated(slab: Slab, request: Request) -> Draws:
    """Return independent draws, with the exact inclusion probabilities and evidence."""
    log_joint, bits = slab.every_subset(), range(len(slab.candidates))
    probability = special.softmax(log_joint)
    codes = request.rng.choice(len(probability), request.chains * request.draws, p=probability)
    subsets = [tuple(j for j in bits if code >> j & 1) for code in codes.tolist()]
    reported = slab.draw(subsets, request.rng).reshape(request.chains, request.draws, -1)
    inclusion = np.ones(reported.shape[-1])
    inclusion[slab.candidates.shrunk] = [
        probability.reshape(-1, 2, 1 << j)[:, 1].sum() for j in bits
    ]
    return Draws(
        reported,
        _NAME,
        f"Independent draws from the exact average over all {len(log_joint):,} subsets.",
        evidence=partial(Evidence, float(special.logsumexp(log_joint))),
        closed_form=partial(dict, inclusion=inclusion.clip(max=1)),
    )


def by_gibbs(slab: Slab, request: Request) -> Draws:
    """Run chains on the subsets until the coefficients that are drawn from them have mixed."""
    chains = _Chains(slab, running.checked_shape(request)[0], request.rng)
    done = running.until_mixed(chains.advance, len(chains.subsets), request, 1, _MOST_THINNING)
    draws = done.draws(request, _NAME, "Collapsed Gibbs over subsets, with swaps", None)
    included = done.chains["reported"][..., slab.candidates.shrunk] != 0
    return replace(draws, evidence=partial(_evidence, slab, included))


class _Chains:
    """Chains that start at a good subset, each with a different number of random columns added."""

    def __init__(self, slab: Slab, count: int, rng: np.random.Generator) -> None:
        self.slab, self.rng, width = slab, rng, len(slab.candidates)
        self.neighbours = lru_cache(_REMEMBERED_NUMBERS // (width + 100))(slab.neighbours)
        sizes = np.linspace(
            0, min(width, len(slab.candidates.stacked) // 2, _MOST_ADDED), count
        ).astype(int)
        peak = self._greedy_peak()
        self.subsets = [tuple(sorted({*peak, *rng.permutation(width)[:k].tolist()})) for k in sizes]
        self.advance(1, _WARM_UP)

    def _greedy_peak(self) -> Subset:
        """Add columns well past the point where they pay: on a close fit, only all of them do."""
        candidates, subset = self.slab.candidates, tuple[int, ...]()
        best, highest = subset, self.neighbours(subset)[0]
        while len(subset) < min(len(best) + _PATIENCE, len(candidates), len(candidates.stacked)):
            scores = self.neighbours(subset)[1].copy()
            scores[list(subset)] = -np.inf
            subset = (*subset, int(scores.argmax()))
            if scores.max() > highest:
                best, highest = subset, scores.max()
        return best

    def advance(self, count: int, thin: int) -> running.Record:
        """Take count · thin sweeps in every chain, and draw the rest at every `thin`-th."""
        kept = []
        for step in running.progress(count * thin, "Spike-and-slab"):
            self.subsets = [self._swap(self._sweep(subset)) for subset in self.subsets]
            if (step + 1) % thin == 0:
                kept += self.subsets
        reported = self.slab.draw(kept, self.rng).reshape(count, len(self.subsets), -1)
        return {"reported": reported.swapaxes(0, 1)}

    def _sweep(self, subset: Subset) -> Subset:
        """Redraw each column's membership in turn. The odds change only when one flips."""
        thresholds, first = self.rng.logistic(size=len(self.slab.candidates)), 0
        while True:
            own, flipped = self.neighbours(subset)
            flips = np.flatnonzero(flipped[first:] - own > thresholds[first:])
            if not len(flips):
                return subset
            first += int(flips[0]) + 1
            subset = tuple(sorted({*subset} ^ {first - 1}))

    def _swap(self, subset: Subset) -> Subset:
        """Redraw one member from all the columns, which crosses between correlated ones."""
        if not subset:
            return subset
        at = self.rng.integers(len(subset))
        others = subset[:at] + subset[at + 1 :]
        scores = self.neighbours(others)[1] + self.rng.gumbel(size=len(self.slab.candidates))
        scores[list(others)] = -np.inf
        return tuple(sorted((*others, int(scores.argmax()))))


def _evidence(slab: Slab, included: Array) -> Evidence:
    """p(y) = p(y, S) / p(S | y) for any set S of subsets: some chains pick S, others measure it."""
    picking, measuring = (
        [tuple(np.flatnonzero(row).tolist()) for row in half.reshape(-1, half.shape[-1])]
        for half in np.array_split(included, 2)
    )
    picked = set(picking)
    hits = np.array([subset in picked for subset in measuring])
    if hits.sum() < _BATCHES:
        raise ConvergenceError(
            "The evidence cannot be estimated: the chains hardly ever meet the same subset. Ask "
            "for more draws, or compare such models by loo()."
        )
    fits = (SubsetFit(slab.candidates, subset) for subset in sorted(picked))
    mass = special.logsumexp([slab.log_joint(len(f.subset), f.log_det, f.minimum) for f in fits])
    shares = [batch.mean() for batch in np.array_split(hits, _BATCHES)]
    se = np.std(shares, ddof=1) / np.sqrt(_BATCHES) / hits.mean()
    return Evidence(float(mass - np.log(hits.mean())), float(se))


SPIKE_AND_SLAB = Sampler(_NAME, unsupported_reason, run)

"""Runs Markov chains until their draws pass the checks, keeping fewer steps the longer they run."""

from collections.abc import Callable
from dataclasses import dataclass
from math import ceil

import numpy as np

from bayeslin.samplers import diagnostics
from bayeslin.samplers.base import Draws, Request
from bayeslin.samplers.diagnostics import Mixing
from bayeslin.samplers.keeping import Advance, Kept, Record, Summarised, progress

# The checks need this much to go on, so a smaller request is a part of a run of this size.
_FEWEST_CHAINS, _FEWEST_DRAWS = 4, 1000
_WANTED_EFFICIENCY = 0.2  # The effective draws to aim for, as a share of those that are kept.
_MOST_GROWTH = 4  # One long stay overstates a shortfall, so a run grows by stages of this factor.
_GROWTH_MARGIN = 1.2  # The effective sample size is noisy, so a run grows by a little too much.
_HOPELESS = 3  # A run is given up if passing would take this many times the thinning allowed.
DIVERGENT_SHARE = 2e-3  # More divergences than this mean that the chains avoid some region.


def checked_shape(request: Request) -> tuple[int, int]:
    """Return how many chains to run, and how many draws to keep of each."""
    return max(request.chains, _FEWEST_CHAINS), max(request.draws, _FEWEST_DRAWS)


def chain_count(request: Request, wanted: float) -> int:
    """Return how many chains to run side by side: about `wanted`, in equal sets for joining."""
    chains = checked_shape(request)[0]
    return chains * max(1, round(wanted / chains))


def divergences(count: int, trajectories: int) -> tuple[str, str | None]:
    """Put a count of divergent trajectories in words, and again as a fault if it is too high."""
    words = f"{count:,} of {trajectories:,} trajectories diverged"
    return words, words if count > DIVERGENT_SHARE * trajectories else None


def record(step: Callable[[], Record], count: int, thin: int, label: str) -> Record:
    """Take count · thin steps, each of which returns arrays of (chains, ...), and keep `count`."""
    every = (step() for _ in progress(count * thin, label))
    kept = [state for taken, state in enumerate(every, 1) if taken % thin == 0]
    return {name: np.stack([state[name] for state in kept], axis=1) for name in kept[0]}


@dataclass(frozen=True)
class Run:
    """Chains as (chains, draws, ...) by name, how they mixed, and the steps to each draw."""

    chains: Record
    mixing: Mixing
    thin: int
    finished: Callable[[Draws], Draws] = lambda draws: draws

    def draws(self, request: Request, engine: str, account: str, fault: str | None) -> Draws:
        """Return as many draws as were asked for, evenly spaced, and finish the account."""
        count, length = self.chains["reported"].shape[:2]
        stride = length // request.draws
        kept = {
            name: np.ascontiguousarray(chains[: request.chains, ::stride][:, : request.draws])
            for name, chains in self.chains.items()
        }
        account += f", keeping 1 step in {self.thin}." if self.thin > 1 else "."
        if (count, length) != (request.chains, request.draws):
            account += f" The draws are part of a run of {count} × {length:,}, which was checked."
        if not self.mixing.passed:
            fault = fault or str(self.mixing)
        return self.finished(Draws(kept.pop("reported"), engine, account, self.mixing, fault, kept))


def until_mixed(advance: Advance, chains: int, request: Request, thin: int, most: int) -> Run:
    """Call ``advance(count, thin)`` with ever more thinning, up to `most`, until the checks pass.

    `advance` runs `chains` short chains, which are laid end to end to make the few long ones that
    were asked for. Short chains that disagree then show as autocorrelation within a long one, so
    the effective sample size stays honest.
    """
    long_chains, length = checked_shape(request)
    kind = Summarised if request.keeping.stride > 1 else Kept
    kept = kind(advance, chains, (long_chains, length), request.keeping)
    kept.fill(thin)
    while True:
        mixing = kept.mixing()
        shortfall = _WANTED_EFFICIENCY * long_chains * length / mixing.ess
        hopeless = not diagnostics.SMALLEST_ESS / mixing.ess * thin < _HOPELESS * most
        if (mixing.passed and shortfall <= 1) or 2 * thin > most or hopeless:
            return Run(kept.joined(), mixing, thin, kept.finished)
        factor = int(np.clip(ceil(_GROWTH_MARGIN * shortfall), 2, min(_MOST_GROWTH, most // thin)))
        thin *= factor
        kept.grow(factor, thin)

"""What every sampler is asked for, and what it returns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin.samplers.diagnostics import Mixing
from bayeslin.samplers.target.density import Target


@dataclass(frozen=True)
class Keeping:
    """How long a reported vector is, where that matters, and whether all its draws fit in memory.

    Attributes
    ----------
    size
        The vector's length.
    stride, population
        The whole vector is kept at one draw in `stride`, and these entries of it at every draw.
    """

    size: int = 1
    stride: int = 1
    population: Array | slice = field(default_factory=lambda: slice(None))


@dataclass(frozen=True)
class Request:
    """How many draws are wanted, and the one source of randomness.

    Attributes
    ----------
    draws, chains
        The draws to return of each chain, and the number of chains.
    rng
        The generator that every random number comes from.
    force
        Whether the sampler must run even if it expects to mix slowly, because the user named it.
    keeping
        How the draws are held.
    """

    draws: int
    chains: int
    rng: np.random.Generator
    force: bool = False
    keeping: Keeping = field(default_factory=Keeping)


@dataclass(frozen=True)
class Evidence:
    """The log marginal likelihood, and its Monte Carlo standard error: 0 if it is exact."""

    value: float
    se: float = 0.0


@dataclass(frozen=True, eq=False)
class Draws:
    """The output of a sampler.

    Attributes
    ----------
    reported
        The reported vector, as (chains, draws, parameters).
    engine
        The sampler's name.
    account
        What ran and how it went, in plain words.
    mixing
        R-hat and effective sample sizes, unless the draws are independent and need no check.
    fault
        Why the draws must not be trusted, if the sampler itself knows of a reason.
    statistics
        The sampler's own record, under ArviZ's names, each as (chains, draws).
    moments
        Computes the exact mean and sd of the reported vector, where there is a closed form.
    evidence
        Computes the log evidence.
    closed_form
        Computes the posterior's own parameters by name, where it has them.
    population
        Where group effects left room for only some of the draws, all those of the other entries.
    """

    reported: Array
    engine: str
    account: str
    mixing: Mixing | None = None
    fault: str | None = None
    statistics: Mapping[str, Array] = field(default_factory=dict)
    moments: Callable[[], tuple[Array, Array]] | None = None
    evidence: Callable[[], Evidence] | None = None
    closed_form: Callable[[], dict[str, Array | float]] | None = None
    population: "Draws | None" = None


class DeclinedError(Exception):
    """A sampler tried the posterior and found that it would mix too slowly."""


@dataclass(frozen=True)
class Sampler:
    """An engine: `unsupported_reason` says why it cannot take a posterior, or is None."""

    name: str
    unsupported_reason: Callable[[Target], str | None]
    run: Callable[[Target, Request], Draws]

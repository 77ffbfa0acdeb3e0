"""Holds a run's draws in one array that is filled a piece at a time, or else holds summaries."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from math import ceil
from typing import Any

import numpy as np
from tqdm import tqdm

from bayeslin._utils.arrays import Array
from bayeslin.samplers import diagnostics
from bayeslin.samplers.base import Draws, Keeping
from bayeslin.samplers.diagnostics import Mixing

_PIECE_NUMBERS = 1 << 23  # The reported numbers that are made at a time: 64 MB.
_QUIET_SECONDS = 2.0  # A stage that is quicker than this shows no progress bar.

Record = dict[str, Array]
"""Kept steps by name, each as (chains, steps, ...): "reported", and the sampler's statistics."""

Advance = Callable[[int, int], Record]
"""Takes count · thin steps in every chain, and returns `count` of them."""


def progress(steps: int, label: str, stride: int = 1) -> Iterator[int]:
    """Count through the steps, with a bar on stderr once they have taken a couple of seconds."""
    with tqdm(total=steps, desc=label, delay=_QUIET_SECONDS, leave=False, unit="step") as bar:
        for step in range(0, steps, stride):
            yield step
            bar.update(min(stride, steps - step))


class Kept:
    """The steps of some short chains, which are laid end to end to make a few long ones.

    Parameters
    ----------
    chains, shape
        The number of short chains, and the number and length of the long ones.
    """

    def __init__(
        self, advance: Advance, chains: int, shape: tuple[int, int], keeping: Keeping
    ) -> None:
        self._advance, self._shape, self._keeping = advance, shape, keeping
        self._count = ceil(shape[0] * shape[1] / chains)
        self._piece = ceil(_PIECE_NUMBERS / (chains * keeping.size))
        self._steps: Record = {}

    def fill(self, thin: int, start: int = 0) -> None:
        """Advance the chains until the steps from `start` on are new."""
        left = self._count - start
        for done in progress(left, "Sampling", self._piece) if left > self._piece else [0]:
            span = slice(start + done, min(start + done + self._piece, self._count))
            self._write(span, self._advance(span.stop - span.start, thin))

    def grow(self, factor: int, thin: int) -> None:
        """Keep one step in `factor`, and replace the others by fresh ones at the new thinning."""
        left = self._count // factor
        for steps in self._steps.values():
            for chain in steps:  # The copy that an overlap needs is then of one chain.
                chain[:left] = chain[factor - 1 :: factor]
        self.fill(thin, left)

    def joined(self) -> Record:
        """Return the long chains."""
        return {name: self._end_to_end(steps) for name, steps in self._steps.items()}

    def mixing(self) -> Mixing:
        """Diagnose the long chains."""
        return diagnostics.measure(self.joined()["reported"])

    def finished(self, draws: Draws) -> Draws:
        """Return the draws that were made of `joined`, with anything that is held apart."""
        return draws

    def _end_to_end(self, steps: Array) -> Array:
        return steps.reshape(self._shape[0], -1, *steps.shape[2:])[:, : self._shape[1]]

    def _write(self, span: slice, fresh: Record) -> None:
        for name, steps in fresh.items():
            if name not in self._steps:
                self._steps[name] = np.empty(
                    (len(steps), self._count, *steps.shape[2:]), steps.dtype
                )
            self._steps[name][:, span] = steps


class Summarised(Kept):
    """Holds running sums of the effects, and their draws at only one step in `Keeping.stride`.

    Their R-hat is the split one without ranks. Their effective sample size is that of a chain whose
    autocorrelation falls geometrically from its value at lag 1, and they have none for the tails.
    """

    def fill(self, thin: int, start: int = 0) -> None:
        self._last: Array | None = None
        super().fill(thin)

    def grow(self, factor: int, thin: int) -> None:
        self.fill(thin)

    def _write(self, span: slice, fresh: Record) -> None:
        reported, stride, long_chains = fresh["reported"], self._keeping.stride, self._shape[0]
        if self._last is None:
            chains, _, size = reported.shape
            self._joint = np.empty((chains, ceil(self._count / stride), size))
            self._origin, self._last = reported[0, 0].copy(), reported[:, 0] - reported[0, 0]
            # The sums and the sums of squares in each half of each long chain, and squared steps.
            self._sums, self._jumps = np.zeros((2, 2, long_chains, size)), np.zeros(size)
            self._counts = np.zeros((2, 1, 1))
        for step, drawn in enumerate(reported.swapaxes(0, 1), span.start):
            if step % stride == 0:
                self._joint[:, step // stride] = drawn
            moved, half = drawn - self._origin, 2 * step // self._count
            by_chain = moved.reshape(long_chains, -1, len(self._origin))
            self._sums[0, half] += by_chain.sum(axis=1)
            self._sums[1, half] += (by_chain**2).sum(axis=1)
            self._counts[half] += by_chain.shape[1]
            self._jumps += ((moved - self._last) ** 2).mean(axis=0)
            self._last = moved
        super()._write(span, fresh | {"reported": reported[..., self._keeping.population]})

    def _moments(self) -> tuple[Array, Array]:
        mean, square = self._sums.sum(axis=(1, 2)) / (self._counts.sum() * self._shape[0])
        return self._origin + mean, np.sqrt(square - mean**2)

    def mixing(self) -> Mixing:
        means, squares = (self._sums / self._counts).reshape(2, -1, len(self._origin))
        r_hat = np.sqrt(1 + means.var(axis=0, ddof=1) / (squares - means**2).mean(axis=0))
        # The mean squared step is twice the variance times 1 - ρ.
        freshness = self._jumps / (self._count - 1) / (2 * self._moments()[1] ** 2)
        ess = np.prod(self._shape) * np.minimum(freshness / (2 - freshness), 1)
        measures, own = np.array([r_hat, ess, np.full_like(ess, np.nan)]), super().mixing()
        measures[:, self._keeping.population] = own.r_hat, own.ess_bulk, own.ess_tail
        return Mixing(*measures)

    def finished(self, draws: Draws) -> Draws:
        chains, length, _ = draws.reported.shape
        joint = self._end_to_end(self._joint)[:chains, :length]
        whole = np.prod(self._shape) * self._keeping.size * 8 / 1e9
        account = (
            f"{draws.account} The effects' draws would take {whole:,.2g} GB, so their means and "
            f"sds are kept. Their intervals, and any prediction, use {chains} × "
            f"{joint.shape[1]:,} draws."
        )
        moments: Any = partial(tuple, self._moments())
        return replace(
            draws, reported=joint, account=account, moments=moments, statistics={}, population=draws
        )

"""Rank-normalised split R-hat and bulk and tail effective sample sizes, vectorised.

These are the measures of Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021), which ArviZ also
computes. They are here because every fit checks itself, and ArviZ would take longer than the fit.
"""

from dataclasses import dataclass
from functools import lru_cache
from math import ceil

import numpy as np
from scipy import fft
from scipy.special import ndtri

from bayeslin._utils.arrays import Array
from bayeslin._utils.threads import parallel_map

# Both limits are the ones that the paper recommends for four chains.
LARGEST_R_HAT = 1.01
SMALLEST_ESS = 400
_TAIL_LEVELS = (0.05, 0.95)  # The quantiles whose effective sample size is the tail's.
_BLOCK = 1 << 16  # Numbers diagnosed at a time, which bounds the temporaries.


@dataclass(frozen=True)
class Mixing:
    """One R-hat, bulk ESS and tail ESS for each parameter."""

    r_hat: Array
    ess_bulk: Array
    ess_tail: Array

    @property
    def ess(self) -> float:
        """The smallest effective sample size of either kind."""
        return float(np.fmin(self.ess_bulk, self.ess_tail).min())

    @property
    def passed(self) -> bool:
        """Whether the chains agree and are long enough."""
        return bool(self.r_hat.max() <= LARGEST_R_HAT and self.ess >= SMALLEST_ESS)

    def __str__(self) -> str:
        return (
            f"R-hat is at most {self.r_hat.max():.3f}, bulk ESS at least "
            f"{self.ess_bulk.min():,.0f} and tail ESS at least {np.fmin.reduce(self.ess_tail):,.0f}"
        )


def measure(draws: Array) -> Mixing:
    """Diagnose draws of shape (chains, draws, parameters). Too few to split give NaN."""
    _, length, size = draws.shape
    if length < 4 or not size:
        return Mixing(*np.full((3, size), np.nan))
    blocks = np.array_split(draws, min(size, 2 * ceil(draws.size / _BLOCK / 2)), axis=2)
    return Mixing(*np.concatenate(parallel_map(_measure_block, blocks), axis=1))


def _measure_block(draws: Array) -> Array:
    """Stack each parameter's R-hat, bulk ESS and tail ESS, with every chain split in two."""
    chains, length, size = draws.shape
    half = length // 2
    by_parameter = draws.transpose(2, 0, 1)
    split = np.concatenate([by_parameter[..., :half], by_parameter[..., -half:]], axis=1)
    flat = np.ascontiguousarray(split.reshape(size, -1), float)
    bulk, order = _normal_scores(flat - flat[:, :1])
    places = [flat.shape[1] // 2, *(int(level * (flat.shape[1] - 1)) for level in _TAIL_LEVELS)]
    median, *quantiles = flat.ravel().take(order[:, places].T[..., None])
    folded, _ = _normal_scores(np.abs(flat - median))
    tails = [flat <= quantile for quantile in quantiles]
    shape = (-1, 2 * chains, half)
    r_hat = np.maximum(_r_hat(bulk.reshape(shape)), _r_hat(folded.reshape(shape)))
    ess = _ess(np.concatenate([bulk, *tails], dtype=np.float32).reshape(shape)).reshape(3, size)
    return np.array([r_hat, ess[0], np.minimum(ess[1], ess[2])])


def _normal_scores(values: Array) -> tuple[Array, Array]:
    """Return the normal quantiles of each row's ranks, and the flat positions that sort each row.

    Tied values, which a rejected move makes, share a rank. `values` is overwritten.
    """
    count = values.shape[1]
    # A sort is three times as quick as an argsort, so each position rides in its value's last bits.
    # With a negative number's other bits flipped, floats are in the order of integers.
    keys, bits = values.view(np.int64), count.bit_length()
    keys ^= (keys >> 63) & np.iinfo(np.int64).max
    keys &= -1 << bits
    keys |= np.arange(count)
    keys.sort()
    order = keys & ((1 << bits) - 1)
    order += count * np.arange(len(values))[:, None]
    keys >>= bits
    fresh = np.ones(values.shape, bool)
    np.not_equal(keys[:, 1:], keys[:, :-1], out=fresh[:, 1:])
    first = np.flatnonzero(fresh)
    ties = np.diff(first, append=order.size)
    twice_rank = 2 * (first - first // count * count) + ties - 1
    scores = np.empty(order.size, np.float32)
    scores[order.ravel()] = np.repeat(_score_table(count).take(twice_rank), ties)
    return scores.reshape(values.shape), order


@lru_cache(1)
def _score_table(count: int) -> Array:
    """Return Blom's normal scores of the ranks 1, 1.5, 2 and so on, among `count` values."""
    return ndtri((np.arange(2 * count) / 2 + 5 / 8) / (count + 1 / 4)).astype(np.float32)


def _r_hat(chains: Array) -> Array:
    """Return the root of the pooled variance over the variance within the chains."""
    within = chains.var(axis=2, ddof=1).mean(axis=1)
    between = chains.mean(axis=2).var(axis=1, ddof=1)
    # Chains that never move agree only if they all hold one value, as at a spike.
    ratio = np.divide(between, within, out=np.where(between > 0, np.inf, 0.0), where=within > 0)
    return np.sqrt(1 - 1 / chains.shape[2] + ratio)


def _ess(chains: Array) -> Array:
    """Sum the autocorrelations by Geyer's initial monotone sequence."""
    count, length = chains.shape[1:]
    means, padded = chains.mean(axis=2, keepdims=True), fft.next_fast_len(2 * length, real=True)
    spectrum = fft.rfft(chains - means, padded)
    power = (spectrum.real**2 + spectrum.imag**2).mean(axis=1)
    covariance = fft.irfft(power, padded)[:, : length - length % 2].astype(float) / length
    variance = covariance[:, :1] + means.var(axis=1, ddof=1)
    correlation = 1 - (covariance[:, :1] * length / (length - 1) - covariance) / variance
    correlation[:, 0] = 1
    pairs = np.minimum.accumulate(correlation[:, ::2] + correlation[:, 1::2], axis=1).clip(min=0)
    total = count * length
    # Antithetic chains can make the sum tiny, so the ESS is capped at total · log10(total).
    ess = total / np.maximum(2 * pairs.sum(axis=1) - 1, 1 / np.log10(total))
    return np.where(variance[:, 0] > 0, ess, total)  # A tail indicator of an atom is constant.

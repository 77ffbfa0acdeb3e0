"""Sums over overlapping ranges of positions, with no subtraction.

Adding each range's value where it starts and taking it away where it ends would lose a small sum
that follows a large one. Instead a range is cut at the roundest binary position inside it, as in a
disjoint sparse table. Its left part runs to the end of a block of 2^k positions, and its right part
from the start of the next. With the right-hand blocks reversed, both are running sums in a block.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayeslin._utils.arrays import Array, Tensor

_SHORT_BLOCK = 64  # Adding this many whole slices beats NumPy's `cumsum` along a middle axis.


class _Level(NamedTuple):
    """The ranges that are cut between blocks of one length.

    `mirror` reverses every second block, and `starts` marks where in that order each part starts.
    """

    block: int
    mirror: Array
    starts: sparse.csr_array


class RangeSums:
    """The matrix whose entry (position, range) is 1 if first <= position <= last.

    Products with it run along the first axis, and cost O(ranges + positions · log positions).
    """

    def __init__(self, first: Array, last: Array, positions: int) -> None:
        self._positions, self._levels = positions, list[_Level]()
        highest_differing_bit = np.frexp((first ^ last) | 1)[1] - 1
        lengths = np.maximum(last - first + 1, 0)
        # A level costs a pass over all the positions, so one that covers fewer is listed outright.
        covered = np.bincount(highest_differing_bit[lengths > 0], lengths[lengths > 0])
        listed = np.isin(highest_differing_bit, np.flatnonzero(covered <= positions))
        self._levels.append(_listed(first, lengths * listed, positions))
        for bit in np.flatnonzero(covered > positions).tolist():
            block = 1 << bit
            padded = np.arange(-(-positions // block) * block)
            mirror = np.where(padded & block, padded ^ (block - 1), padded)
            own = np.flatnonzero((highest_differing_bit == bit) & (first <= last))
            cut = own[first[own] < last[own]]
            where = mirror[np.r_[first[own], last[cut]]], np.r_[own, cut]
            starts = sparse.csr_array((np.ones(len(where[0])), where), (len(mirror), len(first)))
            self._levels.append(_Level(block, mirror, starts))
        self._ranges = len(first)

    def at_positions(self, per_range: Array) -> Array:
        """Return, for each position, the sum of the values of the ranges that cover it."""
        total = np.zeros((self._positions, *per_range.shape[1:]))
        for block, mirror, starts in self._levels:
            placed = starts @ per_range
            blocks = placed.reshape(-1, block, *placed.shape[1:])
            total += _running_sums(blocks).reshape(placed.shape).take(mirror[: len(total)], axis=0)
        return total

    def over_ranges(self, per_position: Array) -> Array:
        """Return, for each range, the sum of the values at its positions."""
        batch = per_position.shape[1:]
        total = np.zeros((self._ranges, *batch))
        for block, mirror, starts in self._levels:
            placed = np.zeros((len(mirror), *batch))
            placed[mirror[: self._positions]] = per_position
            backwards = placed.reshape(-1, block, *batch)[:, ::-1]
            total += starts.T @ _running_sums(backwards)[:, ::-1].reshape(placed.shape)
        return total

    def pymc_at_positions(self, per_range: Tensor) -> Tensor:
        """Return `at_positions` as a PyTensor graph."""
        import pytensor.tensor as pt

        total = pt.zeros(self._positions)
        for block, mirror, starts in self._levels:
            slot, own = starts.nonzero()
            placed = pt.inc_subtensor(pt.zeros(len(mirror))[slot], per_range[own])
            total += placed.reshape((-1, block)).cumsum(axis=1).ravel()[mirror[: self._positions]]
        return total


def _listed(first: Array, lengths: Array, positions: int) -> _Level:
    """Return the level whose blocks are single positions, at each of which its ranges start."""
    ends = np.cumsum(lengths)
    covered = np.arange(lengths.sum()) + np.repeat(first - (ends - lengths), lengths)
    starts = sparse.csc_array(
        (np.ones(len(covered)), covered, np.r_[0, ends]), (positions, len(first))
    )
    return _Level(1, np.arange(positions), starts.tocsr())


def _running_sums(blocks: Array) -> Array:
    """Return the running sums along the second axis, in place."""
    if blocks.ndim == 2:
        return np.cumsum(blocks, axis=1, out=blocks)
    if blocks.shape[1] > _SHORT_BLOCK:  # Sum within short parts, then add the parts before each.
        parts = blocks.reshape(len(blocks), -1, _SHORT_BLOCK, *blocks.shape[2:])
        for position in range(1, _SHORT_BLOCK):
            parts[:, :, position] += parts[:, :, position - 1]
        parts[:, 1:] += np.cumsum(parts[:, :-1, -1:], axis=1)
        return parts.reshape(blocks.shape)
    for position in range(1, blocks.shape[1]):
        blocks[:, position] += blocks[:, position - 1]
    return blocks

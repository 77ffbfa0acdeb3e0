"""Deals rows into folds: the same way each time, evenly by class, and copy by copy."""

from typing import Self

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin.data.design.rows import Dataset, Rows
from bayeslin.likelihoods.base import Likelihood

_MOST_COPIES = 1 << 22  # Beyond this, whole rounds of a row's copies are dealt without shuffling.


def has_copies(rows: Dataset) -> bool:
    """Whether there are weights, all whole numbers. Otherwise a row is held out in one piece."""
    if rows.sample(1).y.weights is None:
        return False
    return not rows.fold(lambda block: int((block.y.frequencies % 1).any()))


class Folds:
    """A partition of some rows' weight into `size` folds.

    The only member of a class is never held out, since no fit without it could score it.
    """

    def __init__(self, rows: Rows, size: int, strata: Array | None, copies: bool) -> None:
        self.rows, self.size = rows, size
        self.weights = rows.y.frequencies
        self._in_every_fold = np.zeros(len(rows))
        self._card_weight = np.ones(len(rows)) if copies else self.weights
        cards = np.arange(len(rows))
        if copies:
            if rows.count > _MOST_COPIES:
                self._in_every_fold = np.maximum(self.weights // size - 1, 0)
            cards = np.repeat(cards, (self.weights - size * self._in_every_fold).astype(int))
        cards = np.random.default_rng(0).permutation(cards)
        if strata is not None:
            cards = cards[np.argsort(strata[cards], kind="stable")]
            cards = cards[np.bincount(strata[cards])[strata[cards]] > 1]
        self._cards = cards

    @classmethod
    def stratified(cls, rows: Rows, size: int, likelihood: Likelihood) -> Self:
        """Deal evenly by class, or by whether a row ends in an event, if it has either."""
        key = rows.y["y"] if likelihood.classes else rows.y.columns.get("event")
        return cls(rows, size, None if key is None else key.astype(int), has_copies(rows))

    def __len__(self) -> int:
        """How many folds are not empty."""
        return min(self.size, len(self._cards))

    def _share(self, fold: int) -> Array:
        dealt = np.bincount(self._cards[fold :: self.size], minlength=len(self.rows))
        return dealt * self._card_weight + self._in_every_fold

    def held_out(self, fold: int) -> Rows:
        """Return one fold."""
        return self._weighted(self._share(fold))

    def training(self, fold: int) -> Rows:
        """Return all the rows but one fold."""
        return self._weighted(self.kept(fold))

    def kept(self, fold: int) -> Array:
        """Return each row's weight outside one fold."""
        return self.weights - self._share(fold)

    def _weighted(self, weights: Array) -> Rows:
        kept = np.flatnonzero(weights)
        rows = self.rows.take(kept)
        if rows.y.weights is None:
            return rows
        return rows.reweighted(weights[kept])

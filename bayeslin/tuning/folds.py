"""Deals rows into folds: the same way each time, evenly by class, and each row in one piece.

A weighted row is never split. A copy that stayed among the training rows would predict the one
held out, which rewards overfitting.
"""

from typing import Self

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin.data.design.rows import Rows
from bayeslin.likelihoods.base import Likelihood


class Folds:
    """A partition of some rows into `size` folds.

    The only row of a stratum is never held out, since no fit without it could score it.
    """

    def __init__(self, rows: Rows, size: int, strata: Array | None = None) -> None:
        self.rows, self.size = rows, size
        order = np.random.default_rng(0).permutation(len(rows))
        if strata is not None:
            order = order[np.argsort(strata[order], kind="stable")]
            order = order[np.bincount(strata)[strata[order]] > 1]
        self._order = order

    @classmethod
    def stratified(cls, rows: Rows, size: int, likelihood: Likelihood) -> Self:
        """Deal evenly by class, or by whether a row ends in an event, if it has either."""
        key = rows.y["y"] if likelihood.classes else rows.y.columns.get("event")
        return cls(rows, size, None if key is None else key.astype(int))

    def __len__(self) -> int:
        """How many folds are not empty."""
        return min(self.size, len(self._order))

    def held_out(self, fold: int) -> Rows:
        """Return one fold."""
        return self.rows.take(np.sort(self._order[fold :: self.size]))

    def training(self, fold: int) -> Rows:
        """Return all the rows but one fold."""
        return self.rows.take(self.training_positions(fold))

    def training_positions(self, fold: int) -> Array:
        """Return the positions of all the rows but one fold."""
        return np.delete(np.arange(len(self.rows)), self._order[fold :: self.size])

    def training_weights(self, fold: int) -> Array:
        """Return the rows' weights, with zeros for one fold."""
        weights = self.rows.y.frequencies
        weights[self._order[fold :: self.size]] = 0
        return weights

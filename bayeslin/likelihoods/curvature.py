"""The second derivative of a loss in its predictor, as an operator that a design can sandwich."""

from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Protocol

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin.data.design.matrix import Design


class Curvature(Protocol):
    """The matrix C of second derivatives between all the entries of the predictor."""

    def gram(self, design: Design) -> Array:
        """Return X' C X, with one block for each pair of predictors."""

    def apply(self, direction: Array) -> Array:
        """Return C times a change in the predictor."""

    def diagonal(self) -> Array:
        """Return the diagonal of C, or a bound on it, in the shape of the predictor."""


@dataclass(frozen=True)
class RowWeights:
    """One predictor and independent rows: C is diagonal."""

    weights: Array

    def gram(self, design: Design) -> Array:
        """Return X' diag(weights) X."""
        return design.gram(self.weights)

    def apply(self, direction: Array) -> Array:
        """Scale each row's change by its weight."""
        return self.weights * direction

    def diagonal(self) -> Array:
        """Return the weights."""
        return self.weights


@dataclass(frozen=True)
class RowBlocks:
    """K predictors and independent rows: C has one K by K block a row, stored (K, K, rows)."""

    blocks: Array

    def gram(self, design: Design) -> Array:
        """Return the K by K arrangement of weighted Gram matrices."""
        count, width = len(self.blocks), design.matrix.shape[1]
        gram = np.empty((count, width, count, width))
        for k, m in combinations_with_replacement(range(count), 2):
            sign = 1 if k == m else -1  # Off the diagonal the weights are usually all negative.
            gram[k, :, m] = gram[m, :, k] = sign * design.gram(sign * self.blocks[k, m])
        return gram.reshape(count * width, count * width)

    def apply(self, direction: Array) -> Array:
        """Multiply each row's K changes by its block."""
        return np.einsum("kmn,mn->kn", self.blocks, direction)

    def diagonal(self) -> Array:
        """Return the blocks' diagonals."""
        return np.einsum("kkn->kn", self.blocks)


def by_row(second_derivatives: Array) -> Curvature:
    """Wrap second derivatives of shape (rows,) or (K, K, rows)."""
    if second_derivatives.ndim == 1:
        return RowWeights(second_derivatives)
    return RowBlocks(second_derivatives)

"""The second derivative of a loss in its predictor, as an operator that a design can sandwich."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Protocol

import numpy as np

from bayeslin._utils.arrays import Array, slices
from bayeslin.data.design.matrix import Design

_FEW_CLASSES = 3  # Up to here, one product for each pair of classes is as quick as one for all.
_PRODUCT_ROWS = 1024  # The rows of Z that are formed at a time.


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


class ClassCurvature(Curvature, Protocol):
    """The curvature of K predictors and independent rows."""

    def total(self) -> Array:
        """Return the K by K curvature between the predictors, summed over the rows."""


@dataclass(frozen=True)
class RowBlocks:
    """K predictors and independent rows: C has one K by K block a row, stored (K, K, rows)."""

    blocks: Array

    def gram(self, design: Design) -> Array:
        """Return the K by K arrangement of weighted Gram matrices."""
        return _gram_by_pairs(design, len(self.blocks), lambda k, m: self.blocks[k, m])

    def apply(self, direction: Array) -> Array:
        """Multiply each row's K changes by its block."""
        return np.einsum("kmn,mn->kn", self.blocks, direction)

    def diagonal(self) -> Array:
        """Return the blocks' diagonals."""
        return np.einsum("kkn->kn", self.blocks)

    def total(self) -> Array:
        """Return the sum of the blocks."""
        return self.blocks.sum(axis=-1)


@dataclass(frozen=True)
class SoftmaxCurvature:
    """Each row's block is weight · (diag(p) - p p'), so only the (K, rows) chances p are stored."""

    chances: Array
    weights: Array

    def gram(self, design: Design) -> Array:
        """Return X' C X. Its blocks between classes are those of -Z'Z, with Z = √weight · p ⊗ x."""
        p, own = self.chances, self.diagonal()
        count, width = len(p), design.matrix.shape[1]
        if design.is_sparse or count <= _FEW_CLASSES:
            return _gram_by_pairs(
                design, count, lambda k, m: own[k] if k == m else -self.weights * p[k] * p[m]
            )
        gram, scaled = np.zeros((count * width,) * 2), (p * np.sqrt(self.weights)).T
        for rows in slices(len(scaled), _PRODUCT_ROWS):
            Z = (scaled[rows, :, None] * design.matrix[rows, None, :]).reshape(-1, len(gram))
            gram -= Z.T @ Z
        for k, span in enumerate(slices(len(gram), width)):
            gram[span, span] = design.gram(own[k])
        return gram

    def apply(self, direction: Array) -> Array:
        """Return weight · p · (the change less its mean under p)."""
        mean = np.einsum("kn,kn->n", self.chances, direction)
        return self.weights * self.chances * (direction - mean)

    def diagonal(self) -> Array:
        """Return weight · p (1 - p)."""
        return self.weights * self.chances * (1 - self.chances)

    def total(self) -> Array:
        """Return the sum of the blocks."""
        weighted = self.chances * self.weights
        return np.diag(weighted.sum(axis=-1)) - weighted @ self.chances.T


def _gram_by_pairs(design: Design, count: int, weights: Callable[[int, int], Array]) -> Array:
    """Return X' C X, given the rows' curvature between each pair of predictors."""
    width = design.matrix.shape[1]
    gram = np.empty((count, width, count, width))
    for k, m in combinations_with_replacement(range(count), 2):
        sign = 1 if k == m else -1  # `Design.gram` is quickest for weights that are positive.
        gram[k, :, m] = gram[m, :, k] = sign * design.gram(sign * weights(k, m))
    return gram.reshape(count * width, count * width)


def by_row(second_derivatives: Array) -> Curvature:
    """Wrap second derivatives of shape (rows,) or (K, K, rows)."""
    if second_derivatives.ndim == 1:
        return RowWeights(second_derivatives)
    return RowBlocks(second_derivatives)

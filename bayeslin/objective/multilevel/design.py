"""The matrix Z that takes every factor's effects to the rows, and its weighted products."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any, Self

import numpy as np
from scipy import sparse

from bayeslin._utils.arrays import Array
from bayeslin._utils.hessian import Blocked, dense, row_products
from bayeslin.data.design.matrix import Design
from bayeslin.data.design.rows import Observed
from bayeslin.objective.multilevel.covariance import GroupPrior

# Up to this many entries, a dense product costs less than SciPy's overhead on a sparse one.
SMALL_MATRIX = 50_000


@dataclass(frozen=True, eq=False)
class FactorRows:
    """Each row's level of one factor, and its standardised columns as (width, rows)."""

    codes: Array
    columns: Array
    levels: int

    @classmethod
    def of(cls, prior: GroupPrior, y: Observed) -> Self:
        """Read the factor from some rows. Every class has the same columns."""
        grouping, width = prior.grouping, len(prior.grouping.terms)
        columns = prior.basis[:width, :width].T @ grouping.columns(y.columns)
        return cls(grouping.codes(y.columns), columns, prior.levels)

    @cached_property
    def matrix(self) -> sparse.csr_array:
        """The factor's part of Z, in which column j of level l is column j · levels + l."""
        width, rows = self.columns.shape
        index = self.codes[:, None] + self.levels * np.arange(width)
        entries = self.columns.T.ravel(), index.ravel(), width * np.arange(rows + 1)
        return sparse.csr_array(entries, (rows, width * self.levels))

    def sums(self, per_row: Array) -> Array:
        """Return the sum over each level's rows."""
        return np.bincount(self.codes, per_row, self.levels)

    def blocks(self, weights: Array) -> Array:
        """Return each level's part of Z' diag(weights) Z, as (width, width, levels)."""
        width, weighted = len(self.columns), self.columns * weights
        blocks = np.empty((width, width, self.levels))
        for i, j in combinations_with_replacement(range(width), 2):
            blocks[i, j] = blocks[j, i] = self.sums(weighted[i] * self.columns[j])
        return blocks


class EffectsDesign:
    """Z = [Z₁ Z₂ S]: the largest factor, the other factors, and the smooths' dense bases."""

    def __init__(self, priors: Sequence[GroupPrior], y: Observed) -> None:
        self.factors = [FactorRows.of(prior, y) for prior in priors if not prior.grouping.is_basis]
        smooths = [prior for prior in priors if prior.grouping.is_basis]
        scaled = [
            (key, prior.basis[0, 0])
            for prior in smooths
            for key in prior.grouping.keys[: prior.levels]
        ]
        bases = np.empty((len(scaled), len(y)))
        for row, (key, scale) in zip(bases, scaled, strict=True):
            np.multiply(y[key], scale, out=row)
        self._bases = Design(bases.T)
        self._levels = _side_by_side([factor.matrix for factor in self.factors], len(y))

    @cached_property
    def whole(self) -> Design:
        """Z as one matrix."""
        if not self.factors or not self._bases.shape[1]:
            whole = self._levels if self.factors else self._bases
        else:
            whole = _side_by_side([self._levels.matrix, self._bases.matrix], len(self._bases))
        return Design(dense(whole.matrix)) if np.prod(whole.shape) <= SMALL_MATRIX else whole

    def matvec(self, effects: Array) -> Array:
        """Return Z u."""
        if not self.factors or not self._bases.shape[1]:
            return self.whole.matvec(effects)
        of_levels, of_bases = np.split(effects, [self._levels.shape[1]], axis=-1)
        return self._levels.matvec(of_levels) + self._bases.matvec(of_bases)

    def rmatvec(self, per_row: Array) -> Array:
        """Return Z' v."""
        if not self.factors or not self._bases.shape[1]:
            return self.whole.rmatvec(per_row)
        return np.concatenate([self._levels.rmatvec(per_row), self._bases.rmatvec(per_row)], -1)

    def gram(self, weights: Array) -> Blocked:
        """Return Z' diag(weights) Z."""
        if not self.factors:
            return Blocked.dense(self._bases.gram(weights))
        first = self.factors[0]
        gram = Blocked(
            first.blocks(weights), np.empty((first.matrix.shape[1], 0)), np.empty((0, 0))
        )
        if len(self.factors) > 1:
            weighted = self._others.scaled(weights).matrix
            border = self._first_transposed @ weighted
            border = dense(border) if np.prod(border.shape) <= SMALL_MATRIX else border
            gram = Blocked(gram.blocks, border, dense(self._others.matrix.T @ weighted))
        if self._bases.shape[1]:
            cross = _cross(self._levels, self._bases.scaled(weights))
            gram = gram.bordered(cross, self._bases.gram(weights))
        return gram

    def cross(self, weights: Array, X: Design) -> Array:
        """Return Z' diag(weights) X."""
        weighted = X.scaled(weights)
        return np.vstack([_cross(Z, weighted) for Z in (self._levels, self._bases) if Z.shape[1]])

    def variances(self, K: Blocked, X: Array) -> Array:
        """Return the variance of each row of [Z X] w, when w has the covariance K."""
        # Each of a factor's columns gives every row one value, and one place in K.
        first, others, start = [], [], 0
        for factor in self.factors:
            for column in factor.columns:
                if start < K.split:
                    first.append((column, start + factor.codes))
                else:
                    others.append((column, start - K.split + factor.codes))
                start += factor.levels
        full, tail = np.hstack([self._bases.matrix, X]), slice(start - K.split, None)
        total = row_products(full, full @ K.corner[tail, tail]) if full.size else np.zeros(len(X))
        for entries, matrix, twice in ((first, K.border, 2), (others, K.corner, 1)):
            for column, at in entries:
                total += twice * column * sum(other * matrix[at, place] for other, place in others)
                if full.size:
                    total += 2 * column * row_products(full, matrix[:, tail][at])
        for j, (column, _) in enumerate(first):
            largest = self.factors[0]
            total += column * (K.blocks[j].take(largest.codes, axis=-1) * largest.columns).sum(0)
        return total

    @cached_property
    def _first_transposed(self) -> sparse.csr_array:
        return self.factors[0].matrix.T.tocsr()

    @cached_property
    def _others(self) -> Design:
        return _side_by_side([factor.matrix for factor in self.factors[1:]], len(self._bases))


def _side_by_side(parts: list[Any], rows: int) -> Design:
    if len(parts) < 2:
        return Design(parts[0] if parts else np.empty((rows, 0)))
    return Design(sparse.hstack([sparse.csr_array(part) for part in parts], "csr"))


def _cross(Z: Design, X: Design) -> Array:
    """Return Z' X, without the copy that SciPy would make of an X that is stored by column."""
    if Z.is_sparse and not X.is_sparse and not X.dense().flags.c_contiguous:
        return np.array([Z.rmatvec(column) for column in X.dense().T]).T
    return dense(Z.matrix.T @ X.matrix)

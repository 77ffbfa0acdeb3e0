"""Terms become columns: which factors drop a level, what the columns are called, and their values.

A categorical factor is the sum of a constant and a reduced coding, so a term with k of them is the
sum of 2^k pieces. Each piece goes to the first term that holds it, which keeps the design at full
rank, and pieces that together make a full coding are merged again. These are Patsy's rules.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import product
from typing import TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from bayeslin import limits
from bayeslin._utils.arrays import Array
from bayeslin.data.formula.contrasts import Contrast
from bayeslin.data.formula.expressions import Expression
from bayeslin.data.formula.factors import FormulaState
from bayeslin.data.formula.terms import Term
from bayeslin.data.frames.columns import require_finite
from bayeslin.data.frames.table import Features
from bayeslin.errors import DataError, SpecError, listing

# Sparse storage pays only for a design of over 100 columns with at most a quarter non-zeros.
_DENSE_WIDTH, _SPARSE_FILL = 100, 0.25
_MOST_PIECES = 5 * limits.MAX_TERMS  # More would take too long to sort into terms.

# A piece is a set of factors, each with whether its coding is reduced by one level.
_Piece: TypeAlias = frozenset[tuple[Expression, bool]]


@dataclass(slots=True)
class CodedFactor:
    """One factor's columns. `matrix` has a row for each level, and is None for a numeric factor."""

    factor: str
    names: list[str]
    matrix: sparse.csr_array | None = None

    @property
    def fill(self) -> float:
        """The non-zeros in a typical row."""
        return len(self.names) if self.matrix is None else self.matrix.nnz / self.matrix.shape[0]

    def dense(self, values: Array) -> list[Array]:
        """Return the columns as vectors."""
        if self.matrix is not None:
            return list(self.matrix.toarray().T.take(values, axis=1))
        return [values] if values.ndim == 1 else list(values[len(values) - len(self.names) :])

    def sparse(self, values: Array) -> sparse.csr_array:
        """Return the columns as a sparse matrix."""
        if self.matrix is not None:
            return self.matrix[values]
        return sparse.csr_array(np.column_stack(self.dense(values)))


class Coding:
    """The columns of a formula: blocks of them, each the product of some factors' parts."""

    def __init__(self, terms: Sequence[Term], intercept: bool, memory: FormulaState) -> None:
        self.blocks: list[list[CodedFactor]] = []
        self.groups: dict[str, tuple[str, ...]] = {}
        self._memory = memory
        self._parts: dict[tuple[Expression, bool], CodedFactor] = {}
        # These factors' columns add up to a constant.
        self._spanning = {
            *memory.levels,
            *(name for name, (*_, spans) in memory.bases.items() if spans),
        }
        self._spanned: set[frozenset[Expression]] = {frozenset()} if intercept else set()
        pieces = sum([2 ** sum([f.name in self._spanning for f in term]) for term in terms])
        if pieces > _MOST_PIECES:
            raise SpecError("The formula crosses factors beyond the limit. Cross fewer of them.")
        blocks = [(":".join([f.name for f in term]), self._blocks(term)) for term in terms]
        self._check_width(blocks)
        for name, of_term in blocks:
            self.blocks += of_term
            self.groups[name] = tuple([label for block in of_term for label in _names(block)])
        self.names = tuple([name for names in self.groups.values() for name in names])
        if len(self.groups) < len(blocks) or len(set(self.names)) < len(self.names):
            every = pd.Index(
                self.names if len(self.groups) == len(blocks) else [b[0] for b in blocks]
            )
            raise DataError(
                f"Several columns would be named {listing(every[every.duplicated()])}. "
                "Rename a column or a level."
            )

    def _blocks(self, term: Term) -> list[list[CodedFactor]]:
        """Return the blocks for those pieces of a term that no earlier term holds."""
        spanning = [factor for factor in term if factor.name in self._spanning]
        if not spanning:
            self._spanned.add(frozenset(term))
            return [[self._part(factor, reduced=False) for factor in term]]
        choices = [(factor, None) if factor in spanning else (factor,) for factor in term]
        subsets = [frozenset(filter(None, chosen)) for chosen in product(*choices)]
        new = [subset for subset in subsets if subset not in self._spanned]
        self._spanned.update(new)
        pieces = _merged([frozenset((f, f in spanning) for f in subset) for subset in new])
        return [
            [self._part(factor, reduced[factor]) for factor in term if factor in reduced]
            for reduced in map(dict, pieces)
        ]

    def _part(self, factor: Expression, reduced: bool) -> CodedFactor:
        name = factor.name
        if name in self._memory.bases:
            width, first, _ = self._memory.bases[name]
            return CodedFactor(name, [f"{name}[{first + i}]" for i in range(reduced, width)])
        if name not in self._memory.levels:
            return CodedFactor(name, [name])
        if (factor, reduced) not in self._parts:
            levels = self._memory.levels[name]
            if reduced and len(levels) == 1:
                raise DataError(
                    f"'{name}' has the one level {listing(levels)} in the rows used, so it has "
                    "no effect to estimate. Leave it out of the formula."
                )
            coded = (factor.contrast or Contrast()).code(name, levels, reduced=reduced)
            self._parts[factor, reduced] = CodedFactor(name, *coded)
        return self._parts[factor, reduced]

    @staticmethod
    def _check_width(blocks: list[tuple[str, list[list[CodedFactor]]]]) -> None:
        total = 0
        for name, of_term in blocks:
            for block in of_term:
                total += math.prod([len(part.names) for part in block])
            if total > limits.MAX_COLUMNS:
                raise SpecError(
                    f"With '{name}' the formula expands to {total:,} columns, and the limit is "
                    f"{limits.MAX_COLUMNS:,}. Cross fewer factors, or merge their levels."
                )

    def build(self, values: Mapping[str, Array], index: pd.Index) -> Features:
        """Return the columns, for factors evaluated on the rows `index`."""
        rows, width = len(index), len(self.names)
        if not rows:
            return [np.empty(0)] * width if width <= _DENSE_WIDTH else sparse.csr_array((0, width))
        what, way_out = f"A design of {rows:,} by {width:,}", "Use fewer terms or levels."
        if width > _DENSE_WIDTH:
            fill = sum(math.prod(part.fill for part in block) for block in self.blocks)
            if fill <= _SPARSE_FILL * width:
                limits.require_memory(40 * rows * fill, what, way_out)
                blocks = [_sparse_block(block, values, index) for block in self.blocks]
                return sparse.hstack(blocks, format="csr")
        not_copied = sum([len(block) == 1 and block[0].matrix is None for block in self.blocks])
        limits.require_memory(8 * rows * (width - not_copied), what, way_out)
        return [vector for block in self.blocks for vector in _dense_block(block, values, index)]


def _merged(pieces: Sequence[_Piece]) -> list[_Piece]:
    """Merge a piece that lacks one reduced factor with the piece that has it, while one can."""
    merged: list[_Piece] = []
    for given in sorted(pieces, key=len):
        piece = given
        while pair := next(((p, piece - p) for p in merged if _absorbs(piece, p)), None):
            smaller, ((factor, _),) = pair
            merged.remove(smaller)
            piece = smaller | {(factor, False)}
        merged.append(piece)
    return merged


def _absorbs(piece: _Piece, smaller: _Piece) -> bool:
    return len(piece) == len(smaller) + 1 and [reduced for _, reduced in piece - smaller] == [True]


def _names(block: list[CodedFactor]) -> list[str]:
    """Name a block's columns. The first factor varies fastest, here and in the values."""
    names = block[0].names
    for part in block[1:]:
        names = [f"{left}:{right}" for right in part.names for left in names]
    return names


def _dense_block(
    block: list[CodedFactor], values: Mapping[str, Array], index: pd.Index
) -> list[Array]:
    vectors = block[0].dense(values[block[0].factor])
    if len(block) > 1:
        with np.errstate(all="ignore"):
            for part in block[1:]:
                vectors = [a * b for b in part.dense(values[part.factor]) for a in vectors]
        for name, vector in zip(_names(block), vectors, strict=True):
            require_finite(name, vector, index)
    return vectors


def _sparse_block(
    block: list[CodedFactor], values: Mapping[str, Array], index: pd.Index
) -> sparse.csr_array:
    with np.errstate(all="ignore"):
        matrix = reduce(row_products, [part.sparse(values[part.factor]) for part in block])
    if len(block) > 1:
        name = ":".join(part.factor for part in block)
        require_finite(name, matrix @ np.full(matrix.shape[1], 1 / matrix.shape[1]), index)
    return matrix


def row_products(left: sparse.csr_array, right: sparse.csr_array) -> sparse.csr_array:
    """Return the Kronecker product of each row of `right` with the same row of `left`."""
    # Repeat a row of `left` for each non-zero in that row of `right`, then scale and shift it.
    copies = left[np.repeat(np.arange(left.shape[0]), np.diff(right.indptr))]
    counts = np.diff(copies.indptr)
    data = copies.data * np.repeat(right.data, counts)
    columns = copies.indices + np.repeat(right.indices, counts) * left.shape[1]
    shape = left.shape[0], left.shape[1] * right.shape[1]
    return sparse.csr_array((data, columns, copies.indptr[right.indptr]), shape=shape)

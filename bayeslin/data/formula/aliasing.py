"""Leaves out the columns that empty cells alias, and refuses new rows that would need them."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import combinations
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse

from bayeslin._utils.arrays import Array
from bayeslin.data.formula.coding import CodedFactor, Coding, row_products
from bayeslin.data.formula.empty_cells import TOLERANCE, aliased_columns, is_binary, occupied_cells
from bayeslin.data.formula.states import pack, unpack
from bayeslin.data.frames.columns import Level, rows_named
from bayeslin.data.frames.table import Features
from bayeslin.errors import DataError

Levels = Mapping[str, Sequence[Level]]


@dataclass(frozen=True)
class Aliasing:
    """What the empty cells of some crossed factors take from a design.

    Attributes
    ----------
    factors
        The factors that are crossed.
    aliased
        The positions of the columns that are left out, among all that the formula makes.
    columns, weights, constant
        A combination of columns and a constant, which is zero in a row only if it is estimable.
    """

    factors: tuple[str, ...]
    aliased: Array
    columns: Array
    weights: Array
    constant: float

    def require_estimable(
        self, features: Features, values: Mapping[str, Array], levels: Levels, index: pd.Index
    ) -> None:
        """Refuse rows in an empty cell, given all the formula's columns and its factors' values."""
        if isinstance(features, list):
            used = np.column_stack([features[column] for column in self.columns])
        else:
            used = features[:, self.columns]
        size = abs(used) @ np.abs(self.weights) + abs(self.constant)
        empty = np.abs(used @ self.weights + self.constant) > TOLERANCE * size
        if empty.any():
            first = {name: values[name][empty.argmax()] for name in self.factors}
            cell = " and ".join(
                f"{name} = {levels[name][at]!r}" if name in levels else f"{name} = {at:g}"
                for name, at in first.items()
            )
            raise DataError(
                f"No row of the fit had {cell}, so the interaction has no estimate for that empty "
                f"cell, which {rows_named(index, empty)} would need. Leave out those rows or the "
                "interaction, merge levels, or state a prior with a scale."
            )

    def to_dict(self) -> dict[str, Any]:
        """Return the state as plain JSON values."""
        return {name: pack(value) for name, value in vars(self).items()}

    @classmethod
    def from_dict(cls, state: Mapping[str, Any]) -> Self:
        """Undo `to_dict`."""
        aliased, columns = (unpack(state[name]).astype(np.intp) for name in ("aliased", "columns"))
        factors, weights = tuple(map(str, state["factors"])), unpack(state["weights"])
        return cls(factors, aliased, columns, weights, float(state["constant"]))


class _Block(NamedTuple):
    """A product of coded factors, split into those that define cells and the continuous ones.

    `columns` holds the block's positions in the design: a row for each column of the discrete
    factors' product, and a column for each of the continuous factors'.
    """

    discrete: list[CodedFactor]
    continuous: tuple[tuple[str, int], ...]
    columns: Array


def find_aliasing(
    coding: Coding, values: Mapping[str, Array], levels: Levels, intercept: bool
) -> tuple[Aliasing, ...]:
    """Return what each interaction loses to its empty cells. A 0/1 column counts as a factor."""
    crossed = {part.factor for block in coding.blocks if len(block) > 1 for part in block}
    counts = {name: 2 for name in crossed - levels.keys() if is_binary(values[name])}
    counts |= {name: len(each) for name, each in levels.items()}
    crossings = {
        tuple(sorted(part.factor for part in block if part.factor in counts)): None
        for block in coding.blocks
        if len(block) > 1
    }
    found, blocks = [], None
    # The last entry stands for the intercept, at position -1, which comes first and so is kept.
    kept = np.ones(len(coding.names) + 1, dtype=bool)
    rng = np.random.default_rng(0)
    for factors in sorted((each for each in crossings if len(each) > 1), key=len):
        cells = occupied_cells([values[name] for name in factors], [counts[f] for f in factors])
        if cells is None:
            continue
        blocks = blocks or _split_blocks(coding, counts, intercept)
        within = [
            block
            for size in range(len(factors) + 1)
            for subset in combinations(factors, size)
            for block in blocks.get(subset, ())
        ]
        aliased, weights = _alias(within, dict(zip(factors, cells, strict=True)), kept, rng)
        if len(aliased):
            kept[aliased] = False
            columns = np.flatnonzero(weights[:-1])
            found.append(Aliasing(factors, aliased, columns, weights[columns], float(weights[-1])))
    return tuple(found)


def _split_blocks(
    coding: Coding, counts: Mapping[str, int], intercept: bool
) -> dict[tuple[str, ...], list[_Block]]:
    """Return the design's blocks, under the sorted names of their discrete factors."""
    blocks: dict[tuple[str, ...], list[_Block]] = defaultdict(list)
    if intercept:
        blocks[()].append(_Block([], (), np.array([[-1]])))
    start = 0
    for parts in coding.blocks:
        widths = [len(part.names) for part in parts]
        # The first factor varies fastest, as in the design.
        positions = start + np.arange(np.prod(widths)).reshape(widths, order="F")
        start += positions.size
        order = sorted(
            range(len(parts)), key=lambda at: (parts[at].factor not in counts, parts[at].factor)
        )
        discrete = [parts[at] for at in order if parts[at].factor in counts]
        continuous = tuple((parts[at].factor, widths[at]) for at in order[len(discrete) :])
        height = math.prod(len(part.names) for part in discrete)
        columns = positions.transpose(order).reshape((height, -1), order="F")
        blocks[tuple(part.factor for part in discrete)].append(
            _Block(discrete, continuous, columns)
        )
    return blocks


def _alias(
    blocks: list[_Block], cells: Mapping[str, Array], kept: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Return the kept columns of these blocks that are aliased on the cells, and a null vector.

    Blocks can alias each other only if the same continuous factors multiply them.
    """
    ones = sparse.csr_array(np.ones((len(next(iter(cells.values()))), 1)))
    aliased, weights = [], np.zeros(len(kept))
    for continuous in dict.fromkeys(block.continuous for block in blocks):
        alike = [block for block in blocks if block.continuous == continuous]
        alike.sort(key=lambda block: block.columns[0, 0])
        coded = [
            reduce(row_products, [part.sparse(cells[part.factor]) for part in block.discrete], ones)
            for block in alike
        ]
        columns = np.concatenate([block.columns for block in alike])
        remaining = np.flatnonzero(kept[columns[:, 0]])
        columns = columns[remaining]
        lost, null_vector = aliased_columns(sparse.hstack(coded, format="csr")[:, remaining], rng)
        aliased.append(columns[lost].ravel())
        weights[columns] = np.outer(null_vector, rng.uniform(1, 2, columns.shape[1]))
    return np.concatenate(aliased), weights

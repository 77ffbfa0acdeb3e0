"""Applies a function to new rows, a block at a time, and lays its values on the rows' index."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayeslin._utils.arrays import Array, slices
from bayeslin._utils.threads import parallel_map
from bayeslin.data.dask.alignment import is_dask
from bayeslin.data.dask.lazy import OfRows, map_partitions
from bayeslin.data.design.matrix import Columns, Design
from bayeslin.data.design.rows import Rows
from bayeslin.data.formula.reading import role_expression
from bayeslin.data.formula.terms import parse_formula
from bayeslin.data.frames.conversion import Frame, to_pandas
from bayeslin.data.frames.matrix import MatrixEncoder
from bayeslin.data.frames.selection import per_row, require_same_order
from bayeslin.data.frames.table import Encoder, Table
from bayeslin.errors import BayeslinError
from bayeslin.limits import require_memory
from bayeslin.objective.basis import unmixed

_BLOCK_ELEMENTS = 1 << 18  # Of the largest temporary: two megabytes.
_ENCODED_ELEMENTS = 1 << 24  # Of the features that a formula expands to at one time.
_FEWEST_ROWS = 8  # In a block. With fewer, Python's overhead outweighs the cache.
_WORTH_A_SHORTCUT = 10**8  # Numbers to work on, which take as long as loading Numba does.
_SHORTCUT_DEPTH = 16  # How many numbers a shortcut holds for each row.

# Gives a function's values for a block sooner, and marks the rows in which they can be trusted.
Shortcut = Callable[["Block"], tuple[Any, Array]]


@dataclass(frozen=True)
class Block:
    """Some usable rows: their features as a matrix, their roles and, if wanted, their response."""

    features: Array | sparse.csr_array
    roles: Mapping[str, pd.Series]
    response: pd.Series | None = None

    @classmethod
    def of(cls, table: Table, span: slice | None = None) -> "Block":
        """Return a span of a table's rows, which must not pass their end; by default all."""
        features, response = table.features, table.response
        span = span or slice(0, int(table.kept.sum()))
        if isinstance(features, list):
            features = np.array([column[span] for column in features], float)
            features = features.reshape(len(features), span.stop - span.start).T
        else:
            features = Design(features).take(span).matrix
        roles = {role: column.iloc[span] for role, column in table.roles.items()}
        return cls(features, roles, None if response is None else response.iloc[span])

    @classmethod
    def recovered(cls, rows: Rows, columns: Columns, classes: tuple[Any, ...]) -> "Block":
        """Return training rows with their features as given, and their classes as labels."""
        named = {**rows.y.columns, "weights": rows.y.weights, "offset": rows.offset}
        named["strata"] = named.pop("label", None)
        roles = {name: pd.Series(at, name=name) for name, at in named.items() if at is not None}
        response = labelled(roles["y"], classes) if classes else roles["y"]
        return cls(features_as_given(rows, columns), roles, response)

    def __len__(self) -> int:
        return int(self.features.shape[0])

    def take(self, rows: slice | Array) -> "Block":
        """Return some of the rows."""
        roles = {role: column.iloc[rows] for role, column in self.roles.items()}
        response = None if self.response is None else self.response.iloc[rows]
        return Block(self.features[rows], roles, response)

    def sample(self, most: int) -> "Block":
        """Return at most this many of the rows, the same ones each time."""
        return self.take(np.sort(np.random.default_rng(0).permutation(len(self))[:most]))

    def by_parts(self, function: Callable[["Block"], Array], depth: int) -> Array:
        """Join `function`'s values on parts of the rows, given how many numbers a row takes."""
        step = max(_FEWEST_ROWS, _BLOCK_ELEMENTS // depth)
        parts = [self.take(span) for span in slices(len(self), step)]
        return np.concatenate(parallel_map(function, parts), axis=-1)

    @property
    def offset(self) -> Array:
        """What is added to each row's predictor."""
        given = self.roles.get("offset")
        return np.zeros(len(self)) if given is None else given.to_numpy(float)

    @property
    def weights(self) -> Array:
        """The rows' weights."""
        given = self.roles.get("weights")
        return np.ones(len(self)) if given is None else given.to_numpy(float)


@dataclass(frozen=True)
class NewRows:
    """Data as the user gave it, and how to read it.

    Attributes
    ----------
    encoder, data
        The maker of the features, and a frame or a matrix.
    roles
        A column, an expression or an array for each role that is wanted.
    response
        Whether the response is wanted.
    """

    encoder: Encoder
    data: Any
    roles: Mapping[str, Any]
    response: bool = False

    def apply(
        self,
        function: Callable[[Block], Any],
        names: Any,
        depth: int = 1,
        shortcut: Shortcut | None = None,
    ) -> pd.DataFrame:
        """Return `function`'s values, with NaN in the rows that could not be used.

        Parameters
        ----------
        function
            Gives (len(names), rows) numbers for a block. It runs on several threads.
        names
            The labels of the result's columns.
        depth
            How many numbers `function` works on for each row, which sets the size of a block.
        shortcut
            Takes the place of `function` where there is much to do.
        """
        parts = []
        for table in self._tables():
            if shortcut and len(table.index) * depth >= _WORTH_A_SHORTCUT:
                function = partial(_shortened, shortcut, function, depth)
                depth, shortcut = _SHORTCUT_DEPTH, None
            parts.append(self._apply(function, names, depth, table))
        return parts[0] if len(parts) == 1 else pd.concat(parts)

    def table(self) -> Table:
        """Encode all the rows at once."""
        return self.encoder.encode(self.data, self.roles, response=self.response)

    def whole(self) -> Block:
        """Return all the usable rows as one block."""
        return Block.of(self.table())

    def _apply(
        self, function: Callable[[Block], Any], names: Any, depth: int, table: Table
    ) -> pd.DataFrame:
        require_memory(
            8 * len(names) * len(table.index),
            f"A table of {len(table.index):,} rows by {len(names):,} columns",
            "Predict fewer rows at a time.",
        )
        values, usable = np.full((len(names), len(table.index)), np.nan), np.flatnonzero(table.kept)
        width = 1 if sparse.issparse(table.features) else len(self.encoder.terms)
        step = max(_FEWEST_ROWS, _BLOCK_ELEMENTS // max(depth, width, 8))

        def fill(span: slice) -> None:
            values[:, usable[span]] = function(Block.of(table, span))

        parallel_map(fill, slices(len(usable), step))
        return pd.DataFrame(values.T, table.index.copy(), names, copy=False)

    def _tables(self) -> Iterator[Table]:
        """Encode a long frame in pieces, since its features may be far larger than it is."""
        step = _ENCODED_ELEMENTS // max(len(self.encoder.terms), 1) + 1
        frame = None if isinstance(self.encoder, MatrixEncoder) else to_pandas(self.data)
        if frame is None or len(frame) <= step:
            yield (self if frame is None else replace(self, data=frame)).table()
            return
        arrays = {}
        for role, source in self.roles.items():
            if not isinstance(source, str):
                require_same_order(role, source, frame.index)
                arrays[role] = per_row(role, source, frame.index)
        for span in slices(len(frame), step):
            roles = {**self.roles, **{role: values[span] for role, values in arrays.items()}}
            yield replace(self, data=frame.iloc[span], roles=roles).table()


def _shortened(
    shortcut: Shortcut, function: Callable[[Block], Any], depth: int, block: Block
) -> Array:
    columns, trusted = shortcut(block)
    values = np.array(columns, float)
    if not trusted.all():
        values[..., ~trusted] = block.take(~trusted).by_parts(function, depth)
    return values


def eagerly_or_lazily(
    function: OfRows, roles: Mapping[str, Any], new: Any, info: Any = None
) -> Any:
    """Return ``function(roles, new)``: lazily for Dask, on the columns that `info` reads."""
    if not is_dask(new):
        return function(roles, new)
    if info is None or info.formula is None or not hasattr(new, "columns"):
        return map_partitions(function, roles, new)
    frame, sources = Frame(new._meta), {**info.roles("everything"), **roles}
    expressions = [parse_formula(info.formula).response]
    for role, source in sources.items():
        with suppress(BayeslinError):  # Prediction needs no weights; `function` names what it does.
            expressions.append(role_expression(role, source, frame))
    used = {name for each in filter(None, expressions) for name in each.variables}
    return map_partitions(function, roles, new, used.union(info.encoder.variables))


def features_as_given(rows: Rows, columns: Columns) -> Any:
    """Return training rows' features with their centring undone, and without the intercept."""
    rows, columns = unmixed(rows, columns)
    return rows.design.shifted(columns.shift).matrix[:, int(columns.intercept) :]


def labelled(codes: pd.Series, labels: Any) -> pd.Series:
    """Turn positions among `labels` into the labels, and leave missing ones missing."""
    positions = np.nan_to_num(codes.to_numpy(), nan=-1).astype(int)
    return pd.Series(list(labels), name=codes.name).reindex(positions).set_axis(codes.index)

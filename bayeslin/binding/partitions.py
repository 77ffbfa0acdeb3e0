"""Binds Dask partitions, usually in one pass.

The first partition is a guess at the levels and the classes. The pass that measures the columns
also tests that guess, because encoding refuses a label that it has not seen. Only then, or for a
transform that needs every row, is there a pass that learns from all partitions.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from bayeslin.arrays import Array
from bayeslin.binding.recipe import Bound, Recipe
from bayeslin.data.partitioned import Partitioned, Partitions, cannot_split
from bayeslin.data.pilots import Pilot, Source
from bayeslin.data.reservoir import Reservoir
from bayeslin.data.rows import Rows, add
from bayeslin.errors import BayeslinError
from bayeslin.spec import BALANCED, Spec


class _Totals(NamedTuple):
    """What is known of some partitions once they have been read."""

    dropped: int
    length: int = 0
    weight: float = 0.0
    moments: Array | float = 0.0
    reservoirs: tuple[Reservoir, ...] = ()  # One, unless there are no rows.

    def merge(self, other: "_Totals") -> "_Totals":
        sums, both = add(self[:-1], other[:-1]), self.reservoirs + other.reservoirs
        return _Totals._make([*sums, (add(*both),) if len(both) == 2 else both])


@dataclass(frozen=True)
class _Reader:
    """What a worker does with the pieces of one partition, out of so many `partitions`."""

    source: Source
    recipe: Recipe
    partitions: int

    def class_counts(self, _: int, pieces: dict[str, Any]) -> Array | None:
        table = self.source.table(self.recipe.encoder, pieces)
        return self.recipe.class_counts(table) if table.kept.any() else None

    def measure(self, position: int, pieces: dict[str, Any]) -> _Totals:
        table = self.source.table(self.recipe.encoder, pieces)
        if not table.kept.any():
            return _Totals(table.dropped)
        rows, moments = self.recipe.prepare(table)
        drawn = Reservoir.draw(rows, position, self.partitions)
        return _Totals(table.dropped, len(rows), rows.count, moments, (drawn,))

    def rows(self, pieces: dict[str, Any]) -> Rows | None:
        table = self.source.table(self.recipe.encoder, pieces)
        return self.recipe.prepare(table, measure=False)[0] if table.kept.any() else None


def bind_partitions(spec: Spec, source: Source, partitions: Partitions) -> Bound:
    """Bind a spec to rows that stay in their partitions."""
    if not spec.likelihood.independent_rows:
        raise cannot_split(f"The {spec.likelihood.name} likelihood ties rows together, so it")
    if not source.needs_every_row:
        with suppress(BayeslinError):  # A fault in the data itself is met again below.
            return _bind(spec, source, partitions, source.pilot(partitions.first()))
    return _bind(spec, source, partitions, source.pilot(partitions))


def _bind(spec: Spec, source: Source, partitions: Partitions, pilot: Pilot) -> Bound:
    reader = _Reader(source, Recipe.learn(spec.likelihood, *pilot), len(partitions))
    if spec.weights == BALANCED:
        counts = partitions.reduce(reader.class_counts, add)
        assert counts is not None
        reader = replace(reader, recipe=reader.recipe.balanced(counts))
    totals = partitions.reduce(reader.measure, _Totals.merge)
    assert totals is not None
    dropped, length, weight, moments, (reservoir,) = totals
    rows = Partitioned(partitions, reader.rows, length, weight, reservoir.rows)
    return reader.recipe.bound(rows, moments, None, dropped)

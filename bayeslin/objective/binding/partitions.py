"""Binds Dask partitions, usually in one pass.

The first partition is a guess at the levels, cells and classes. The pass that measures the columns
also tests that guess, because encoding refuses a label that it has not seen. A partition that does
not fit is surveyed instead, and a second pass measures under what those surveys add.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from bayeslin._utils.arrays import Array
from bayeslin.data.dask.partitioned import Partitioned, Partitions, cannot_split
from bayeslin.data.dask.representatives import PartitionReader, Representatives, surveyed
from bayeslin.data.design.reservoir import Reservoir
from bayeslin.data.design.rows import Rows, add
from bayeslin.data.design.spread import Spread
from bayeslin.errors import BayeslinError, DataError
from bayeslin.objective.binding.recipe import Bound, Recipe
from bayeslin.spec import BALANCED, Spec


class _Totals(NamedTuple):
    """What is known of some partitions once they have been read. None stands for no rows."""

    dropped: int = 0
    length: int = 0
    weight: float = 0.0
    moments: Array | None = None
    spread: Spread | None = None
    reservoir: Reservoir | None = None
    misfits: Any = None  # The survey of the partitions that a guess did not fit.


@dataclass(frozen=True)
class _PartitionTasks:
    """What a worker does with the pieces of one partition, out of so many `partitions`."""

    source: PartitionReader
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
        spread = rows.spread if self.recipe.likelihood.location else None
        drawn = Reservoir.draw(rows, position, self.partitions)
        return _Totals(table.dropped, len(rows), rows.count, moments, spread, drawn)

    def measure_or_survey(self, position: int, pieces: dict[str, Any]) -> _Totals:
        try:
            return self.measure(position, pieces)
        except DataError:
            if (survey := self.source.survey(position, pieces)) is None:
                raise
            return _Totals(misfits=survey)

    def merge(self, left: _Totals, right: _Totals) -> _Totals:
        sums = (_either(add, *pair) for pair in zip(left[:-1], right[:-1], strict=True))
        return _Totals._make([*sums, _either(self.source.merge, left.misfits, right.misfits)])

    def rows(self, pieces: dict[str, Any]) -> Rows | None:
        table = self.source.table(self.recipe.encoder, pieces)
        return self.recipe.prepare(table, measure=False)[0] if table.kept.any() else None


def _either(combine: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    """Combine two results, of which either may be None."""
    return right if left is None else left if right is None else combine(left, right)


def bind_partitions(spec: Spec, source: PartitionReader, partitions: Partitions) -> Bound:
    """Bind a spec to rows that stay in their partitions."""
    if not spec.likelihood.independent_rows:
        raise cannot_split(f"The {spec.likelihood.name} likelihood ties rows together, so it")
    totals = None
    with suppress(BayeslinError):  # A fault in the data itself is met again below.
        first = surveyed(source, partitions.first())
        if not source.needs_every_row(first):
            tasks = _tasks(spec, source, partitions, source.learn(first))
            totals = partitions.reduce(tasks.measure_or_survey, tasks.merge)
    if totals is None or totals.misfits is not None:
        learned = (
            source.learn(source.merge(first, totals.misfits))
            if totals
            else source.learn_from_all(partitions)
        )
        tasks = _tasks(spec, source, partitions, learned)
        totals = partitions.reduce(tasks.measure, tasks.merge)
    assert totals is not None
    assert totals.reservoir is not None
    known = totals.length, totals.weight, totals.spread, totals.reservoir.rows
    rows = Partitioned(partitions, tasks.rows, *known)
    return tasks.recipe.bound(rows, totals.moments, totals.dropped)


def _tasks(
    spec: Spec, source: PartitionReader, partitions: Partitions, learned: Representatives
) -> _PartitionTasks:
    tasks = _PartitionTasks(source, Recipe.learn(spec.likelihood, *learned), len(partitions))
    if spec.weights != BALANCED:
        return tasks
    counts = partitions.reduce(tasks.class_counts, add)
    assert counts is not None
    return replace(tasks, recipe=tasks.recipe.balanced(counts))

"""Rows that stay in Dask partitions, and the fold over them.

A pass is one graph: each partition is read, turned into rows, reduced to a small result and let go,
and the results meet in a tree of fixed shape. So the answer does not depend on which worker ran
what, or on how often. Dask is imported only once the user has handed over one of its collections.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from typing import Any, Self, TypeVar
from uuid import uuid4

from bayeslin._utils.threads import computing
from bayeslin.data.dask.alignment import row_blocks
from bayeslin.data.design.rows import Rows, add
from bayeslin.data.design.spread import Spread
from bayeslin.errors import BayeslinError, DataError, SpecError

Result = TypeVar("Result")

# Results that one task adds up. More would hold more of them in a worker's memory at once.
_FAN_IN = 8


@dataclass(frozen=True)
class _Job:
    """The work of one pass, which travels once to each worker.

    None stands for a partition with nothing to say. Our own errors travel as results, so that the
    one raised is always the first partition's, and no worker logs it as a crash.
    """

    function: Callable[[int, dict[str, Any]], Any]
    combine: Callable[[Any, Any], Any]
    names: tuple[str, ...]

    def apply(self, position: int, *pieces: Any) -> Any:
        try:
            with computing():
                return self.function(position, dict(zip(self.names, pieces, strict=True)))
        except DataError as error:
            return DataError(f"{error} (In partition {position}, counted from 0.)")
        except BayeslinError as error:
            return error.with_traceback(None)

    def merge(self, *results: Any) -> Any:
        found = [result for result in results if result is not None]
        if errors := [result for result in found if isinstance(result, BayeslinError)]:
            return errors[0]
        with computing():
            return reduce(self.combine, found) if found else None


@dataclass(frozen=True, eq=False)
class Partitions:
    """Dask collections whose partitions hold the same rows, as one low-level graph.

    Attributes
    ----------
    graph, names
        The tasks that make the partitions, and the collections' names.
    pieces
        For each partition, a reference to, or the task of, each collection's piece of it.
    """

    graph: Mapping[Any, Any]
    names: tuple[str, ...]
    pieces: list[tuple[Any, ...]]

    @classmethod
    def of(cls, collections: Mapping[str, Any]) -> Self:
        """Line up collections, by name, that are partitioned alike."""
        from dask.task_spec import Task, TaskRef

        graph, keys = row_blocks(collections)

        def piece(key: Any) -> Any:
            """Inline a lone collection's task, so that its partition stays on one worker."""
            alone = len(collections) == 1 and isinstance(graph[key], Task)
            return graph[key] if alone else TaskRef(key)

        pieces = [tuple(map(piece, row)) for row in keys]
        return cls(graph, tuple(collections), pieces)

    def __len__(self) -> int:
        return len(self.pieces)

    def first(self) -> Self:
        """Return the first partition alone."""
        return replace(self, pieces=self.pieces[:1])

    def reduce(
        self,
        function: Callable[[int, dict[str, Any]], Result | None],
        combine: Callable[[Result, Result], Result],
    ) -> Result | None:
        """Make one pass: combine ``function(position, pieces by name)``, leaving out each None."""
        from dask.delayed import Delayed
        from dask.optimization import cull
        from dask.task_spec import DataNode, Task, TaskRef

        name = f"bayeslin-{uuid4().hex}"
        job = DataNode(name, _Job(function, combine, self.names))
        level = [
            Task((f"fold-{name}", position), _Job.apply, TaskRef(name), position, *pieces)
            for position, pieces in enumerate(self.pieces)
        ]
        tasks = [job, *level]
        while len(level) > 1:
            below = [TaskRef(task.key) for task in level]
            level = [
                Task(
                    (f"merge-{name}", len(below), at),
                    _Job.merge,
                    TaskRef(name),
                    *below[at : at + _FAN_IN],
                )
                for at in range(0, len(below), _FAN_IN)
            ]
            tasks += level
        root = level[0].key
        graph, _ = cull({**self.graph, **{task.key: task for task in tasks}}, [root])
        result = Delayed(root, graph).compute(optimize_graph=False)
        if isinstance(result, BayeslinError):
            raise result
        return result


@dataclass(frozen=True, eq=False)
class Partitioned:
    """The `Dataset` of rows in Dask partitions. It keeps none of them but a small sample.

    Attributes
    ----------
    partitions, prepare
        The raw data, and what makes rows of one partition's pieces, or None if it has none.
    length, known_count, known_spread
        The number of rows, and their `count` and `spread` if those are known without a pass.
    drawn
        A uniform sample of the rows.
    """

    partitions: Partitions
    prepare: Callable[[dict[str, Any]], Rows | None]
    length: int
    known_count: float | None
    known_spread: Spread | None
    drawn: Rows
    _samples: dict[int, Rows] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return self.length

    @cached_property
    def count(self) -> float:
        """The number of rows, counting each as often as its weight."""
        return self.known_count or self.fold(lambda block: block.count)

    @cached_property
    def spread(self) -> Spread:
        """The mean and the spread of the rows' `target`."""
        return self.known_spread or self.fold(lambda block: block.spread)

    def fold(
        self,
        function: Callable[[Rows], Result],
        combine: Callable[[Result, Result], Result] = add,
        *,
        batch: int = 1,
    ) -> Result:
        """Let each partition fold its own blocks, and combine the partitions' results in order."""
        prepare = self.prepare

        def fold_one(position: int, pieces: dict[str, Any]) -> tuple[int, Result] | None:
            if (rows := prepare(pieces)) is None:
                return None
            return len(rows), replace(rows, place=(position,)).fold(function, combine, batch=batch)

        def merge(left: tuple[int, Result], right: tuple[int, Result]) -> tuple[int, Result]:
            return left[0] + right[0], combine(left[1], right[1])

        found = self.partitions.reduce(fold_one, merge)
        if found is None or found[0] != self.length:
            raise DataError(
                f"The partitions no longer hold the {self.length:,} rows that the model was made "
                "on. Make it again if the files changed, and persist() data that is made at random."
            )
        return found[1]

    def map(self, function: Callable[[Rows], Rows]) -> "Partitioned":
        """Return the rows that `function` makes of these, as each pass reads them."""
        drawn, mapped = function(self.drawn), partial(_then, self.prepare, function)
        count = self.known_count if drawn.y.weights is self.drawn.y.weights else None
        same_target = drawn.y is self.drawn.y and drawn.offset is self.drawn.offset
        spread = self.known_spread if same_target else None
        return Partitioned(self.partitions, mapped, self.length, count, spread, drawn)

    def rescaled(self, factor: float) -> "Partitioned":
        """Return the same rows with every weight multiplied by `factor`, at the cost of no pass."""
        return replace(
            self.map(partial(Rows.rescaled, factor=factor)),
            known_count=self.known_count and factor * self.known_count,
            known_spread=self.known_spread and self.known_spread.rescaled(factor),
        )

    def sample(self, size: int) -> Rows:
        """Return `size` of the rows drawn when the data was bound, or all of those."""
        if size not in self._samples:
            self._samples[size] = self.drawn.sample(size)
        return self._samples[size]

    def collect(self, purpose: str) -> Rows:
        """Refuse: the rows stay where they are."""
        raise cannot_split(purpose)


def _then(
    prepare: Callable[[Any], Rows | None], function: Callable[[Rows], Rows], pieces: Any
) -> Rows | None:
    rows = prepare(pieces)
    return None if rows is None else function(rows)


def cannot_split(purpose: str) -> SpecError:
    """Return the error for work that needs every row at once."""
    return SpecError(
        f"{purpose} needs all the rows on one machine, and these are in Dask partitions. "
        "If they fit in memory, call .compute() on the data first; if not, on a sample of it."
    )

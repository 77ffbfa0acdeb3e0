"""Rows of data, and the fold over their blocks that every solver and sampler is written on."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol, TypeVar

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin._utils.threads import parallel_reduce
from bayeslin.data.design.matrix import Design
from bayeslin.data.design.spread import Spread

Result = TypeVar("Result")

# When this many points are scored at once, blocks of so many rows keep the product in the cache.
_LARGE_BATCH, _BATCH_BLOCK_ROWS = 128, 1024
_GOLDEN_RATIO = (5**0.5 - 1) / 2


@dataclass(frozen=True)
class Observed:
    """What a likelihood reads of each row, by name, and the rows' weights."""

    columns: Mapping[str, Array]
    weights: Array | None = None
    _derived: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    def __getitem__(self, name: str) -> Array:
        return self.columns[name]

    def __len__(self) -> int:
        return len(self.columns["y"])

    @cached_property
    def count(self) -> float:
        """The number of rows, counting each as often as its weight."""
        return float(len(self) if self.weights is None else self.weights.sum())

    @property
    def frequencies(self) -> Array:
        """The weights in a new array, with ones if there are none."""
        return self.weigh(np.ones(len(self)))

    @property
    def precision(self) -> Any:
        """What each row's squared residual is multiplied by: a column, or 1."""
        return self.columns.get("precision", 1.0)

    def weigh(self, per_row: Array) -> Array:
        """Multiply by the weights, along the last axis."""
        return per_row if self.weights is None else per_row * self.weights

    def total(self, per_row: Array) -> Array:
        """Return the weighted sum along the last axis."""
        return per_row.sum(axis=-1) if self.weights is None else per_row @ self.weights

    def mean(self, per_row: Array) -> float:
        """Return the weighted mean of one value a row."""
        return float(self.total(per_row)) / self.count

    def derived(self, compute: Callable[["Observed"], Result]) -> Result:
        """Return ``compute(self)``, computed once: for what does not change with the parameters."""
        if compute not in self._derived:
            self._derived[compute] = compute(self)
        return self._derived[compute]

    def take(self, rows: slice | Array) -> "Observed":
        """Return some of the rows."""
        columns = {name: column[rows] for name, column in self.columns.items()}
        return Observed(columns, None if self.weights is None else self.weights[rows])


def add(left: Any, right: Any) -> Any:
    """Add two results, or two tuples of them term by term."""
    if isinstance(left, tuple):
        return tuple(map(add, left, right))
    return left + right


class Dataset(Protocol):
    """Rows that can be folded over, wherever they are kept."""

    def __len__(self) -> int: ...

    @property
    def count(self) -> float:
        """The number of rows, counting each as often as its weight."""

    @property
    def spread(self) -> Spread:
        """The mean and the spread of the rows' `target`."""

    def fold(
        self,
        function: Callable[["Rows"], Result],
        combine: Callable[[Result, Result], Result] = add,
        *,
        batch: int = 1,
    ) -> Result:
        """Apply `function` to each block and combine the results: one pass over the data.

        `batch` says at how many points `function` evaluates each row, which sets the block size.
        """

    def map(self, function: Callable[["Rows"], "Rows"]) -> "Dataset":
        """Return the rows that `function` makes of these, row for row."""

    def rescaled(self, factor: float) -> "Dataset":
        """Return the same rows with every weight multiplied by `factor`."""

    def sample(self, size: int) -> "Rows":
        """Return about `size` of the rows, in memory, the same ones each time."""

    def collect(self, purpose: str) -> "Rows":
        """Return all the rows if they are in memory, or else refuse, naming `purpose`."""


@dataclass(frozen=True, eq=False)
class Rows:
    """A `Dataset` in memory, and one block of any `Dataset`.

    Attributes
    ----------
    design, y, offset
        The features, what the likelihood reads, and what is added to the predictor.
    coupled
        Whether the loss ties rows together, so that it does not add up over blocks.
    place
        What tells this block from the others of its dataset, the same on every pass.
    """

    design: Design
    y: Observed
    offset: Array | None = None
    coupled: bool = False
    place: tuple[int, ...] = ()
    _blocks: dict[int, list["Rows"]] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.y)

    @property
    def count(self) -> float:
        """The number of rows, counting each as often as its weight."""
        return self.y.count

    @property
    def target(self) -> Array:
        """What a location family's X w explains: the response less the offset."""
        return self.y["y"] if self.offset is None else self.y["y"] - self.offset

    @property
    def spread(self) -> Spread:
        """The mean and the spread of `target`."""
        return self.fold(lambda block: Spread.of(block.target, block.y.weights))

    def predictor(self, coef: Array) -> Array:
        """Return eta = X w + offset."""
        eta = self.design.matvec(coef)
        return eta if self.offset is None else np.add(eta, self.offset, out=eta)

    def residuals(self, coef: Array) -> Array:
        """Return y - eta."""
        return self.y["y"] - self.predictor(coef)

    def reweighted(self, weights: Array) -> "Rows":
        """Return the same rows under other weights."""
        return replace(self, y=Observed(self.y.columns, weights))

    def rescaled(self, factor: float) -> "Rows":
        """Return the same rows with every weight multiplied by `factor`."""
        return self.reweighted(factor * self.y.frequencies)

    def take(self, rows: slice | Array, place: tuple[int, ...] = ()) -> "Rows":
        """Return some of the rows."""
        offset = None if self.offset is None else self.offset[rows]
        return Rows(self.design.take(rows), self.y.take(rows), offset, self.coupled, place)

    def fold(
        self,
        function: Callable[["Rows"], Result],
        combine: Callable[[Result, Result], Result] = add,
        *,
        batch: int = 1,
    ) -> Result:
        """Apply `function` to cache-sized blocks, on threads, and combine the results in order."""
        size = _BATCH_BLOCK_ROWS if batch >= _LARGE_BATCH else self.design.block_rows
        if self.coupled or len(self) <= size:
            return function(self)
        return parallel_reduce(function, combine, self._split(size))

    def _split(self, size: int) -> list["Rows"]:
        if size not in self._blocks:
            edges = np.linspace(0, len(self), -(-len(self) // size) + 1).astype(int)
            spans = enumerate(map(slice, edges[:-1], edges[1:]))
            self._blocks[size] = [self.take(span, (*self.place, at)) for at, span in spans]
        return self._blocks[size]

    def map(self, function: Callable[["Rows"], "Rows"]) -> "Rows":
        """Return ``function(self)``."""
        return function(self)

    def sample(self, size: int) -> "Rows":
        """Return `size` of the rows, or all of them if that is no dearer than copying some."""
        # Rows far fewer than the columns are each costly to copy, and are few in any case.
        if len(self) <= size or len(self) <= min(4 * size, self.design.shape[1] // 4):
            return self
        # One row from each of `size` stretches. The places k² φ mod 1 follow no period of the data.
        edges = np.arange(size + 1) * len(self) // size
        places = np.arange(size) ** 2 * _GOLDEN_RATIO
        places -= np.floor(places)
        return self.take(edges[:-1] + (places * (edges[1:] - edges[:-1])).astype(int))

    def collect(self, purpose: str) -> "Rows":
        """Return these rows: they are in memory already."""
        return self

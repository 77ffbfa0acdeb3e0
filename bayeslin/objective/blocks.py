"""A vector as a list of named blocks, each with its size, its support and its link.

Theta and the reported vector are both such lists. `Parameters` and `Layout` ask this module where
a block lies and which entries have a support.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Literal, Self

import numpy as np

from bayeslin._utils.arrays import Array


def end_to_end(sizes: Iterable[int], first: int = 0) -> list[slice]:
    """Return the spans of parts with these sizes in one vector, starting from `first`."""
    return [slice(*ends) for ends in pairwise(accumulate(sizes, initial=first))]


@dataclass(frozen=True)
class ParameterBlock:
    """Some neighbouring entries of a vector.

    Attributes
    ----------
    name, size
        What it is called, and how many entries it has.
    support
        "real", "positive", "non-negative", "ordered", "share" or "correlation".
    lowest
        Where a "share" starts. It stays below this plus 1.
    """

    name: str
    size: int
    support: str = "real"
    lowest: float = 0.0

    @property
    def link(self) -> Literal["log", "identity"]:
        """The scale on which theta holds it. One that may end at a bound is held as it is."""
        return "log" if self.support == "positive" else "identity"


@dataclass(frozen=True)
class ParameterBlocks:
    """Blocks laid end to end."""

    blocks: tuple[ParameterBlock, ...]

    def __iter__(self) -> Iterator[ParameterBlock]:
        return iter(self.blocks)

    @cached_property
    def size(self) -> int:
        """The length of the vector."""
        return sum(block.size for block in self)

    @cached_property
    def spans(self) -> dict[str, slice]:
        """Where each block lies."""
        spans = end_to_end(block.size for block in self)
        return {block.name: span for block, span in zip(self, spans, strict=True)}

    def after_first(self) -> Self:
        """Return the blocks of the vector that starts where the first block ends."""
        return type(self)(self.blocks[1:])

    def by_entry(self, by_block: Iterable[object]) -> Array:
        """Repeat one value a block for each of the block's entries."""
        return np.repeat(np.array(list(by_block)), np.array([block.size for block in self], int))

    def having(self, *supports: str) -> Array:
        """Mark the entries whose support is one of these."""
        return self.by_entry(block.support in supports for block in self).astype(bool)

    def split(self, vectors: Array) -> dict[str, Array]:
        """Cut (..., entries) into views of shape (..., size), by name."""
        return {name: vectors[..., span] for name, span in self.spans.items()}

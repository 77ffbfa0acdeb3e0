"""A uniform sample of rows, drawn in one pass over partitions of unknown lengths.

Every row gets a random key, and the sample is the rows whose keys lie below one limit. A partition
offers only its lowest few, and lowers the limit to the first key that it holds back.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from bayeslin._utils.arrays import Array
from bayeslin.data.design.matrix import Design
from bayeslin.data.design.rows import Observed, Rows

_CELLS = 1 << 22  # The client holds about 32 MB.
# Fewer rows give a poor start, and more save no pass over the data.
_FEWEST_ROWS, _MOST_ROWS = 2048, 1 << 17


@dataclass(frozen=True)
class Reservoir:
    """Of the rows seen so far, all whose `keys` are below `limit`."""

    rows: Rows
    keys: Array
    limit: float = 1.0

    @classmethod
    def draw(cls, rows: Rows, position: int, partitions: int) -> "Reservoir":
        """Return the offer of the partition at `position`, which seeds its keys."""
        share = max(_capacity(rows) // partitions, _FEWEST_ROWS)
        return cls(rows, np.random.default_rng(position).random(len(rows)))._at_most(share)

    def __add__(self, other: "Reservoir") -> "Reservoir":
        both = joined(self.rows, other.rows), np.r_[self.keys, other.keys]
        return Reservoir(*both, min(self.limit, other.limit))._at_most(_capacity(self.rows))

    def _at_most(self, size: int) -> "Reservoir":
        limit = self.limit
        if len(self.keys) > size:
            limit = min(limit, np.partition(self.keys, size)[size])
        kept = np.flatnonzero(self.keys < limit)
        return Reservoir(self.rows.take(kept), self.keys[kept], limit)


def _capacity(rows: Rows) -> int:
    return int(np.clip(_CELLS // rows.design.matrix.shape[1], _FEWEST_ROWS, _MOST_ROWS))


def stack(parts: Sequence[Any]) -> Any:
    """Put vectors, dense matrices or sparse ones end to end. Nones give None."""
    if parts[0] is None:
        return None
    return (
        sparse.vstack(parts, format="csr") if sparse.issparse(parts[0]) else np.concatenate(parts)
    )


def joined(*parts: Rows) -> Rows:
    """Put rows end to end."""
    columns = {name: stack([part.y[name] for part in parts]) for name in parts[0].y.columns}
    return Rows(
        Design(stack([part.design.matrix for part in parts])),
        Observed(columns, stack([part.y.weights for part in parts])),
        stack([part.offset for part in parts]),
    )

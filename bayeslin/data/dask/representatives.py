"""A few rows of partitioned data that teach an encoder what all the rows would.

They include rows of every level, cell and class, so the code that learns in memory can run on them
unchanged, with all its checks.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

from bayeslin import limits
from bayeslin._utils.arrays import Array
from bayeslin.data.dask.partitioned import Partitions
from bayeslin.data.frames.table import Encoder, Features, Table
from bayeslin.errors import DataError

_TYPICAL_ROWS = 1024  # Their means are close enough to centre the columns by.


class Representatives(NamedTuple):
    """An encoder, with the features and the response of the rows that it was learned from."""

    encoder: Encoder
    features: Features
    response: pd.Series


class PartitionReader(Protocol):
    """Reads partitions as tables. It holds no data, and travels to the workers."""

    def needs_every_row(self, first: Any) -> bool:
        """Tell whether the survey `first` could mislead, with no other partition objecting."""

    def learn_from_all(self, partitions: Partitions) -> Representatives:
        """Learn from a survey of every partition."""

    def survey(self, position: int, pieces: dict[str, Any]) -> Any:
        """Return the few rows that stand for one partition, or None if it has none to use."""

    def merge(self, left: Any, right: Any) -> Any:
        """Unite two surveys."""

    def learn(self, survey: Any) -> Representatives:
        """Learn from a survey, unless the reader `needs_every_row`."""

    def table(self, encoder: Encoder, pieces: dict[str, Any]) -> Table:
        """Encode one partition."""


def representatives(rows: int, labelled: Iterable[Sequence[Any]]) -> Array:
    """Pick evenly spread rows, and the first and last with each value of each set of columns.

    Past the limit on a design's columns, more values are left out: the model is refused anyway.
    """
    chosen = [np.arange(0, rows, rows // _TYPICAL_ROWS + 1)]
    for columns in labelled:
        values = pd.DataFrame(dict(enumerate(columns)))
        ends = np.flatnonzero(~values.duplicated(keep="first") | ~values.duplicated(keep="last"))
        chosen.append(ends[: 2 * limits.MAX_COLUMNS + 4])
    return np.unique(np.concatenate(chosen))


def surveyed(source: PartitionReader, partitions: Partitions) -> Any:
    """Return the survey of these partitions, from one pass."""
    if (survey := partitions.reduce(source.survey, source.merge)) is None:
        raise DataError(
            "The data is empty: no partition has a complete row of positive weight. "
            "Check the filters and the weights, and leave out the emptiest columns."
        )
    return survey

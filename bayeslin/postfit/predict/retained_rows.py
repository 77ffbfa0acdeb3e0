"""Some training rows as the user gave them, so that effects need no data argument."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayeslin._utils.arrays import Array
from bayeslin.data.dask.partitioned import is_dask
from bayeslin.data.formula.reading import role_expression
from bayeslin.data.formula.terms import parse_formula
from bayeslin.data.frames.conversion import Frame
from bayeslin.data.frames.selection import per_row
from bayeslin.data.frames.table import Encoder
from bayeslin.spec import Spec

_MOST_ROWS, _FEWEST_ROWS = 10_000, 100
_MOST_CELLS = 1 << 21


def affordable_rows(columns: int) -> int:
    """Return how many rows of this many columns are kept, or averaged over, by default."""
    return min(_MOST_ROWS, max(_FEWEST_ROWS, _MOST_CELLS // max(columns, 1)))


def some_rows(count: int, most: int) -> Array:
    """Return the positions of at most `most` of `count` rows, the same ones each time."""
    if count <= most:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, most, replace=False, shuffle=False))


@dataclass(frozen=True, eq=False)
class RetainedRows:
    """A copy of the columns that a formula reads, on a bounded sample of the rows. It is not saved.

    Attributes
    ----------
    columns, arrays
        The columns by name, and the roles that were given as arrays.
    source
        The whole frame and those roles, in the user's own memory. A pickle leaves them out.
    """

    columns: Mapping[str, Any]
    arrays: Mapping[str, Any]
    source: tuple[pd.DataFrame, Mapping[str, Any]] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"source": None}

    @classmethod
    def of(
        cls, spec: Spec, encoder: Encoder, data: Any, arrays: Mapping[str, Any]
    ) -> "RetainedRows | None":
        """Copy from a frame in memory. A matrix needs no copy, since it is its own design."""
        if spec.formula is None or isinstance(data, tuple) or is_dask(data):
            return None
        frame, response = Frame(data), parse_formula(spec.formula).response
        names = [*encoder.variables, *(response.variables if response else ())]
        for role in spec.roles.keys() - arrays.keys():
            names += role_expression(role, spec.roles[role], frame).variables
        names, index = list(dict.fromkeys(names)), frame.data.index
        rows = some_rows(len(index), affordable_rows(len(names)))
        given = {role: per_row(role, values, index)[rows] for role, values in arrays.items()}
        source = (frame.data.copy(deep=False), arrays)
        return cls({name: frame[name][rows] for name in names}, given, source)

    @property
    def frame(self) -> pd.DataFrame:
        """The columns as a frame, which costs too much to make for every small fit."""
        return pd.DataFrame(self.columns)

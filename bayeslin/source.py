"""The data as the user gave it, kept so that a changed model can prepare it again."""

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayeslin.binding import Bound
from bayeslin.data.building import MOST_CELLS_COPIED
from bayeslin.spec import ARRAY, Spec

Binder = Callable[[Spec, Any, Mapping[str, Any]], Bound]


@dataclass(frozen=True, eq=False)
class Source:
    """A frame or a pair of things, the function that binds it, and the arrays for roles."""

    binder: Binder
    data: Any
    arrays: Mapping[str, Any]

    def bind(self, spec: Spec) -> Bound:
        """Prepare the data for a spec."""
        return self.binder(spec, self.data, self.arrays)

    def snapshot(self) -> "Source":
        """Return a source that later changes to the user's objects do not reach.

        A fit never reads the source, so it is not worth a second copy of a large table. That is
        shared with the user, under copy-on-write where pandas has it.
        """
        return Source(self.binder, _snapshot(self.data), _snapshot(self.arrays))

    def changed(self, spec: Spec, data: Any, arrays: Mapping[str, Any]) -> "Source":
        """Return the source for a changed spec. Arrays stay only with their own rows."""
        if data is not None:
            return replace(self, data=data, arrays=arrays)
        kept = {role: at for role, at in self.arrays.items() if spec.roles.get(role) == ARRAY}
        return replace(self, arrays={**kept, **arrays})


def _snapshot(data: Any) -> Any:
    if isinstance(data, tuple) and len(data) == 2:
        return tuple(map(_snapshot, data))
    if isinstance(data, Mapping):
        return {name: _snapshot(column) for name, column in data.items()}
    if isinstance(data, pd.DataFrame | pd.Series):
        return data.copy(deep=data.size <= MOST_CELLS_COPIED)
    if isinstance(data, np.ndarray) or sparse.issparse(data):
        return data.copy() if data.size <= MOST_CELLS_COPIED else data
    if isinstance(data, list):
        return [row.copy() if isinstance(row, list | np.ndarray) else row for row in data]
    return copy(data)  # Polars, Arrow and Dask objects share buffers that never change.

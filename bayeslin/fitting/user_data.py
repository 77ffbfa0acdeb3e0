"""The data as the user gave it, kept so that a changed model can prepare it again."""

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayeslin._utils.threads import computing
from bayeslin.data.design.building import MOST_CELLS_COPIED, checksums
from bayeslin.data.design.rows import Rows
from bayeslin.errors import DataError
from bayeslin.fitting.weights import resolve_weights
from bayeslin.objective.assembly import Prepared
from bayeslin.objective.binding import Bound
from bayeslin.spec import ARRAY, Spec

Binder = Callable[[Spec, Any, Mapping[str, Any]], Bound]


@dataclass(frozen=True, eq=False)
class UserData:
    """A frame or a pair of things, the function that binds it, and the arrays for roles."""

    binder: Binder
    data: Any
    arrays: Mapping[str, Any]

    def bind(self, spec: Spec) -> Bound:
        """Prepare the data for a spec."""
        with computing():
            return resolve_weights(spec, self.binder(spec, self.data, self.arrays))

    def snapshot(self) -> "UserData":
        """Return a copy that later changes to the user's objects do not reach.

        A fit never reads this data, so a large table is not worth a second copy. Such a table is
        shared with the user, under copy-on-write where pandas has it.
        """
        return UserData(self.binder, _snapshot(self.data), _snapshot(self.arrays))

    def require_unedited(self, spec: Spec, bound: Bound) -> None:
        """Refuse data that is shared with the user and no longer gives what it gave for `spec`."""
        shared = isinstance(bound.prepared.rows, Rows) and _is_shared((self.data, self.arrays))
        if shared and not _agree(bound.prepared, self.bind(spec).prepared):
            raise DataError(
                "The data has been changed since the model was made, and so large a table is not "
                "copied. To use it as it now stands, pass it as data= or make a new model."
            )

    def changed(self, spec: Spec, data: Any, arrays: Mapping[str, Any]) -> "UserData":
        """Return the data for a changed spec. Arrays stay only with their own rows."""
        if data is not None:
            return replace(self, data=data, arrays=arrays)
        kept = {role: at for role, at in self.arrays.items() if spec.roles.get(role) == ARRAY}
        return replace(self, arrays={**kept, **arrays})


def _is_shared(data: Any) -> bool:
    """Whether `_snapshot` leaves any part of the data uncopied."""
    if isinstance(data, tuple | Mapping):
        return any(map(_is_shared, data if isinstance(data, tuple) else data.values()))
    editable = isinstance(data, pd.DataFrame | pd.Series | np.ndarray) or sparse.issparse(data)
    return editable and data.size > MOST_CELLS_COPIED


def _agree(then: Prepared, now: Prepared) -> bool:
    """Whether two bindings hold the same rows, judging the design by its columns' checksums."""
    old, new, columns = then.rows.collect("replace()"), now.rows.collect("replace()"), then.columns
    if (len(old), columns.terms) != (len(new), now.columns.terms):
        return False
    per_row = ([*rows.y.columns.values(), rows.y.weights, rows.offset] for rows in (old, new))
    moved = np.vstack(
        [checksums(old.design) - checksums(new.design), columns.shift - now.columns.shift]
    )
    return all(map(np.array_equal, *per_row)) and np.allclose(moved / columns.spread, 0, atol=1e-10)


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

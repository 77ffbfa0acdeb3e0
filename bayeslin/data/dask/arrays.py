"""A matrix and its response, of which some are Dask collections, read block by block."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from bayeslin.data.dask.partitioned import Partitions, is_dask
from bayeslin.data.dask.representatives import Representatives, representatives, surveyed
from bayeslin.data.design.reservoir import stack
from bayeslin.data.frames import matrix
from bayeslin.data.frames.table import Encoder, Table
from bayeslin.errors import DataError

_Survey = tuple[Any, pd.Series]


@dataclass(frozen=True)
class ArraySource:
    """Reads Dask arrays. `constants` are the roles that are the same in every block."""

    encoder: Encoder
    constants: Mapping[str, Any]
    classifies: bool
    needs_every_row: bool = False

    @classmethod
    def open(
        cls,
        X: Any,
        y: Any,
        roles: Mapping[str, Any],
        *,
        missing: str,
        intercept: bool,
        classifies: bool,
    ) -> tuple[Self, Partitions]:
        """Cut the response and the roles into the same blocks of rows as X. No row is read."""
        import dask.array

        if not is_dask(X):
            X = dask.array.from_array(np.asarray(X))
        no_row = np.empty((0, *X.shape[1:])) if hasattr(X, "chunks") else X._meta
        encoder = matrix.encoder_of(no_row, intercept=intercept, missing=missing)
        constants = {role: values for role, values in roles.items() if np.isscalar(values)}
        beside = {
            name: cut_like(X, name, values)
            for name, values in {"response": y, **roles}.items()
            if name not in constants
        }
        return cls(encoder, constants, classifies), Partitions.of({"X": X, **beside})

    def pilot(self, partitions: Partitions) -> Representatives:
        return self.learn(surveyed(self, partitions))

    def learn(self, survey: _Survey) -> Representatives:
        return Representatives(self.encoder, *survey)

    def table(self, encoder: Encoder, pieces: dict[str, Any]) -> Table:
        roles = {**pieces, **self.constants}
        return encoder.encode(roles.pop("X"), roles, response=True)

    def survey(self, _: int, pieces: dict[str, Any]) -> _Survey | None:
        table = self.table(self.encoder, pieces)
        return self._thinned(table.features, table.response) if table.kept.any() else None

    def merge(self, left: _Survey, right: _Survey) -> _Survey:
        from dask.dataframe.dispatch import concat

        return self._thinned(stack([left[0], right[0]]), concat([left[1], right[1]]))

    def _thinned(self, features: Any, response: pd.Series) -> _Survey:
        rows = representatives(len(response), [response] * self.classifies)
        return features[rows], response.iloc[rows]


def cut_like(X: Any, name: str, values: Any) -> Any:
    """Return one value a row in X's blocks. Those of unknown length are checked when read."""
    import dask.array

    known = hasattr(X, "chunks") and not np.isnan(X.shape[0])
    if is_dask(values):
        if not (known and hasattr(values, "chunks")) or np.isnan(values.shape[0]):
            return values
    elif known:
        values = np.asarray(values)
    else:
        raise DataError(
            f"The partitions' lengths are unknown, so the {name} must be a Dask collection "
            "with the same partitions."
        )
    if values.shape[:1] != X.shape[:1]:
        raise DataError(
            f"The {name} needs one value for each of {X.shape[0]:,} rows, not shape {values.shape}."
        )
    chunks = (X.chunks[0], *values.shape[1:])
    return values.rechunk(chunks) if is_dask(values) else dask.array.from_array(values, chunks)

"""A matrix and its response, of which some are Dask collections, read block by block."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from bayeslin.data.dask import categories
from bayeslin.data.dask.alignment import cut_like, is_dask
from bayeslin.data.dask.partitioned import Partitions
from bayeslin.data.dask.representatives import Representatives, representatives, surveyed
from bayeslin.data.design.reservoir import stack
from bayeslin.data.frames import matrix
from bayeslin.data.frames.table import Encoder, Table

# Representative rows of the matrix and of the response.
_Survey = tuple[Any, pd.Series]


@dataclass(frozen=True)
class DaskArrayReader:
    """The `PartitionReader` of a matrix and its response.

    Attributes
    ----------
    encoder, constants
        The matrix's encoder, and the roles that are one number for all rows.
    classifies, unknown_classes
        Whether the response holds class labels, and whether Dask does not know their order.
    """

    encoder: Encoder
    constants: Mapping[str, Any]
    classifies: bool
    unknown_classes: bool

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
        unknown = bool(categories.unknown_columns(beside["response"]._meta))
        beside["response"] = categories.with_arrow_sorted(beside["response"])
        return cls(encoder, constants, classifies, unknown), Partitions.of({"X": X, **beside})

    def needs_every_row(self, first: _Survey) -> bool:
        return self.unknown_classes and not categories.are_sorted(first[1].to_frame("y"), ["y"])

    def learn_from_all(self, partitions: Partitions) -> Representatives:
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
        return self._thinned(stack([left[0], right[0]]), categories.concat(left[1], right[1]))

    def _thinned(self, features: Any, response: pd.Series) -> _Survey:
        rows = representatives(len(response), [[response.array]] * self.classifies)
        return features[rows], response.iloc[rows]

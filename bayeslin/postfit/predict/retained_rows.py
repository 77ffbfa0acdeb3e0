"""The training rows as the user gave them, so that effects need no data argument."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayeslin._utils.threads import computing
from bayeslin.data.dask.alignment import is_dask
from bayeslin.data.design.building import MOST_CELLS_COPIED
from bayeslin.data.formula.reading import role_expression
from bayeslin.data.formula.terms import parse_formula
from bayeslin.data.frames.conversion import Frame
from bayeslin.data.frames.selection import per_row
from bayeslin.data.frames.table import Encoder
from bayeslin.errors import DataError
from bayeslin.spec import Spec

_ROUND_OFF = 1e-12  # What centring a 0 or a 1, and undoing that, can leave.
_CHECKSUM_ROUNDING = 1e-11  # BLAS's sums vary by less than this share of their terms' total size.
_GLANCE = 64  # So many rows tell most columns from an indicator, with no pass over the rest.


def neither_0_nor_1(values: Any) -> Any:
    """Mark the numbers that an indicator cannot take. A missing one is not marked."""
    return abs(abs(values - 0.5) - 0.5) > _ROUND_OFF


def is_indicator(column: Any) -> bool:
    """Tell whether all of a numeric column's values are 0 or 1."""
    return not (neither_0_nor_1(column[:_GLANCE]).any() or neither_0_nor_1(column).any())


@dataclass(frozen=True, eq=False)
class RetainedRows:
    """The columns that a formula reads. They are not saved.

    Attributes
    ----------
    frame, arrays
        The columns, and the roles that were given as arrays.
    checksums
        Of each column that is borrowed from the user, since the table was too large to copy.
    source
        The whole frame and those roles, in the user's own memory. A pickle leaves them out.
    """

    frame: pd.DataFrame
    arrays: Mapping[str, Any]
    checksums: Mapping[str, float]
    source: tuple[pd.DataFrame, Mapping[str, Any]] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"source": None}

    @classmethod
    def of(
        cls, spec: Spec, encoder: Encoder, data: Any, arrays: Mapping[str, Any]
    ) -> "RetainedRows | None":
        """Take them from a frame in memory. A matrix needs none, since it is its own design."""
        if spec.formula is None or isinstance(data, tuple) or is_dask(data):
            return None
        frame, response = Frame(data), parse_formula(spec.formula).response
        names = [*encoder.variables, *(response.variables if response else ())]
        for role in spec.roles.keys() - arrays.keys():
            names += role_expression(role, spec.roles[role], frame).variables
        columns, index = {name: frame[name] for name in names}, frame.data.index
        sums = _checksums(columns) if len(columns) * len(index) > MOST_CELLS_COPIED else {}
        columns = {name: at if name in sums else at.copy() for name, at in columns.items()}
        given = {role: per_row(role, values, index).copy() for role, values in arrays.items()}
        source = frame.data.copy(deep=False), arrays
        return cls(pd.DataFrame(columns, copy=False), given, sums, source)

    def require_unchanged(self) -> None:
        """Refuse if the user has edited a borrowed column."""
        columns = {name: self.frame[name].to_numpy() for name in self.checksums}
        sums = _checksums(columns)
        for name, expected in self.checksums.items():
            if (
                not abs(sums.get(name, np.nan) - expected)
                <= _CHECKSUM_ROUNDING * abs(columns[name]).sum()
            ):
                raise DataError(
                    f"'{name}' has been changed since the model was made, and so large a table is "
                    "not copied. Pass the data to average over."
                )


def _checksums(columns: Mapping[str, Any]) -> dict[str, float]:
    """Return a sum that any edit or reordering changes, for each complete column of floats."""
    floats = {name: np.asarray(at) for name, at in columns.items() if at.dtype.kind == "f"}
    weights = np.linspace(1, 2, max(map(len, floats.values()), default=0))
    with computing():
        sums = {name: float(at @ weights) for name, at in floats.items()}
    return {name: total for name, total in sums.items() if np.isfinite(total)}

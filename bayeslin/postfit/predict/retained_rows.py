"""The training rows as the user gave them, so that effects need no data argument."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from bayeslin.data.dask.alignment import is_dask
from bayeslin.data.formula.reading import role_expression
from bayeslin.data.formula.terms import parse_formula
from bayeslin.data.frames.conversion import Frame
from bayeslin.data.frames.selection import per_row
from bayeslin.data.frames.table import Encoder
from bayeslin.spec import Spec

_ROUND_OFF = 1e-12  # What centring a 0 or a 1, and undoing that, can leave.
_GLANCE = 64  # So many rows tell most columns from an indicator, with no pass over the rest.


def neither_0_nor_1(values: Any) -> Any:
    """Mark the numbers that an indicator cannot take. A missing one is not marked."""
    return abs(abs(values - 0.5) - 0.5) > _ROUND_OFF


def is_indicator(column: Any) -> bool:
    """Tell whether all of a numeric column's values are 0 or 1."""
    return not (neither_0_nor_1(column[:_GLANCE]).any() or neither_0_nor_1(column).any())


@dataclass(frozen=True, eq=False)
class RetainedRows:
    """A copy of the columns that a formula reads. It is not saved.

    Attributes
    ----------
    frame, arrays
        The columns, and the roles that were given as arrays.
    source
        The whole frame and those roles, in the user's own memory. A pickle leaves them out.
    """

    frame: pd.DataFrame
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
        index = frame.data.index
        columns = pd.DataFrame({name: frame[name] for name in dict.fromkeys(names)}, copy=True)
        given = {role: per_row(role, values, index).copy() for role, values in arrays.items()}
        return cls(columns, given, (frame.data.copy(deep=False), arrays))

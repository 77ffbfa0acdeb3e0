"""What a formula or an array turns into: checked numbers, and the means to make them again."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import pandas as pd
from scipy import sparse

from bayeslin._utils.arrays import Array
from bayeslin.data.design.grouping import Grouping

# One float64 vector a column, a dense matrix, or a sparse one. It may share the caller's memory.
Features: TypeAlias = list[Array] | Array | sparse.csr_array


@dataclass(frozen=True)
class Table:
    """The usable rows of some data.

    Attributes
    ----------
    features
        The encoded columns, without the intercept's.
    response
        The left side of the formula, under its name, if it was asked for.
    roles
        The other columns that the model reads (weights, offset, trials, ...), by role.
    index
        The labels of all the rows that were given.
    kept
        Which of those rows the table holds.
    dropped
        How many rows were left out for a missing value.
    """

    features: Features
    response: pd.Series | None
    roles: Mapping[str, pd.Series]
    index: pd.Index
    kept: Array
    dropped: int = 0


class Encoder(Protocol):
    """Turns new rows into the columns that a model was fitted on."""

    @property
    def terms(self) -> tuple[str, ...]:
        """The names of the encoded columns, without the intercept."""

    @property
    def intercept(self) -> bool:
        """Whether the model asks for an intercept."""

    @property
    def groups(self) -> Mapping[str, tuple[str, ...]]:
        """For each term of the formula, the names of the columns that it expands to."""

    @property
    def variables(self) -> tuple[str, ...]:
        """The columns of the data that the features are made from."""

    @property
    def isotropic(self) -> tuple[str, ...]:
        """The keys of `groups` whose columns must share one prior scale: the kernel terms."""

    @property
    def groupings(self) -> tuple[Grouping, ...]:
        """The factors of the group terms, whose vectors `encode` puts among a table's roles."""

    def encode(self, new: Any, roles: Mapping[str, Any], *, response: bool = False) -> Table:
        """Encode new rows. `roles` maps each wanted role to a column, expression or array."""

    def to_dict(self) -> dict[str, Any]:
        """Return the whole learned state as plain JSON values."""

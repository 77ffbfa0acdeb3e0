"""A grouping factor, and the columns whose coefficients vary between its levels."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin.data.design.matrix import INTERCEPT

UNSEEN = -1  # The code of a level that no training row had.


@dataclass(frozen=True)
class Grouping:
    """All of a formula's group terms on one factor.

    A row's level and columns travel beside its response, as vectors under the names that `code_key`
    and `column_key` give. So whatever selects, samples, partitions or saves rows keeps them too.

    Attributes
    ----------
    name
        Such as "school" or "school:class".
    levels
        The user's own labels.
    terms
        The names of the columns.
    blocks
        The positions among `terms` of each set of columns whose effects are correlated.
    is_basis
        Whether this is a smooth. Its levels are then basis functions, of which every row has a
        value, and their effects share one sd.
    variables
        The names of what a smooth is a function of. Their values travel with the rows too.
    linear
        The names of a smooth's unpenalised columns, which are among the ordinary ones.
    extra
        The extra whose predictor the effects add to, or "" for the main predictor.
    """

    name: str
    levels: tuple[Any, ...]
    terms: tuple[str, ...]
    blocks: tuple[tuple[int, ...], ...]
    is_basis: bool = False
    variables: tuple[str, ...] = ()
    linear: tuple[str, ...] = ()
    extra: str = ""

    @property
    def code_key(self) -> str:
        """The name of the vector of each row's position among the levels."""
        return f"(level|{self.name})"

    def column_key(self, term: str) -> str:
        """Return the name of one column's vector. The intercept has none."""
        return f"({term}|{self.name})"

    @property
    def keys(self) -> list[str]:
        """The names of all its vectors. A smooth has its basis, its variables and then `by`."""
        if self.is_basis:
            own = [*self.levels, *(f"at {name}" for name in self.variables), "by"]
            return [self.column_key(str(name)) for name in own]
        return [self.code_key, *(self.column_key(t) for t in self.terms if t != INTERCEPT)]

    def codes(self, vectors: Mapping[str, Any]) -> Array:
        """Return each row's position among the levels."""
        return np.asarray(vectors[self.code_key], np.intp)

    def positions(self, vectors: Mapping[str, Any]) -> tuple[Array, Array]:
        """Return a smooth's variables as (rows, variables), and what multiplies it in each row."""
        *variables, by = (np.asarray(vectors[key], float) for key in self.keys[len(self.levels) :])
        return np.column_stack(variables), by

    def columns(self, vectors: Mapping[str, Any]) -> Array:
        """Return the columns as (terms, rows), or a smooth's basis as (levels, rows)."""
        if self.is_basis:
            return np.array([vectors[key] for key in self.keys[: len(self.levels)]], float)
        columns = np.ones((len(self.terms), len(vectors[self.code_key])))
        for at, term in enumerate(self.terms):
            if term != INTERCEPT:
                columns[at] = vectors[self.column_key(term)]
        return columns

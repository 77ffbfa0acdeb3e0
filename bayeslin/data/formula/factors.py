"""What is remembered of each factor of a formula, and its values in that form."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin.data.formula.evaluation import Scope
from bayeslin.data.formula.expressions import Expression
from bayeslin.data.formula.transforms import Basis, State
from bayeslin.data.frames.columns import LabelColumn, Level, Values, as_labels, as_numbers, plain
from bayeslin.data.frames.levels import (
    codes_among,
    refuse_disguised_numbers,
    refuse_near_duplicates,
)
from bayeslin.errors import DataError, SpecError


@dataclass
class FormulaState:
    """All that a formula learns from data. A factor in neither mapping is one numeric column.

    Attributes
    ----------
    levels
        The levels of each categorical factor, the reference first.
    bases
        Of each factor with several numeric columns: their number, the first one's label, and
        whether they add up to a constant.
    states
        The state of each stateful transform, by its text.
    """

    levels: dict[str, tuple[Level, ...]] = field(default_factory=dict)
    bases: dict[str, tuple[int, int, bool]] = field(default_factory=dict)
    states: dict[str, State] = field(default_factory=dict)

    @classmethod
    def given(
        cls, levels: Mapping[str, Sequence[Any]], states: Mapping[str, State]
    ) -> "FormulaState":
        """Start from levels and states that were found elsewhere."""
        memory = cls(states={name: dict(state) for name, state in states.items()})
        for name, known in levels.items():
            memory.levels[name] = tuple(plain(name, level) for level in known)
            if not 0 < len(known) == len(set(memory.levels[name])):
                raise SpecError(f"The levels given for '{name}' must be distinct, and not none.")
        return memory

    def values(self, factors: Iterable[Expression], scope: Scope) -> dict[str, Array]:
        """Evaluate each factor to a float vector, the codes of its levels, or stacked vectors."""
        found = {}
        for factor in factors:
            name, values = factor.name, scope.evaluate(factor)
            if isinstance(values, Basis):
                found[name] = self._basis(name, values, scope.learning)
                continue
            if scope.learning and (factor.contrast or isinstance(values, LabelColumn)):
                values = as_labels(name, values)
                if name not in self.levels:
                    self.levels[name] = factor.levels or _learn_levels(factor, values)
            found[name] = self._vector(name, values)
        return found

    def _vector(self, name: str, values: Values) -> Array:
        if name in self.levels:
            return codes_among(name, as_labels(name, values), self.levels[name])
        return as_numbers(name, values)

    def _basis(self, name: str, basis: Basis, learning: bool) -> Array:
        shape = len(basis.columns), basis.first_label, basis.spans_intercept
        if learning:
            self.bases[name] = shape
        if self.bases.get(name) != shape:
            raise DataError(f"The saved state of '{name}' is damaged. Fit the model again.")
        return np.ascontiguousarray(basis.columns)


def _learn_levels(factor: Expression, labels: LabelColumn) -> tuple[Level, ...]:
    if not factor.contrast:
        refuse_disguised_numbers(factor.name, labels)
    levels = labels.used()
    refuse_near_duplicates(factor.name, levels, "list them in C(..., levels=[...])")
    return tuple(levels)

"""A formula's variables, cleaned and typed but not dummy coded, and what it must learn."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayeslin.data.columns import Labels, Level, as_labels
from bayeslin.data.evaluation import Scope
from bayeslin.data.expressions import Call, Expression
from bayeslin.data.factors import Memory
from bayeslin.data.formula import FormulaReader
from bayeslin.data.frames import Frame
from bayeslin.data.reading import expand_on, read
from bayeslin.data.syntax import Word
from bayeslin.data.table import Table
from bayeslin.data.terms import Expansion
from bayeslin.errors import SpecError, listing


class VariableEncoder(FormulaReader):
    """An `Encoder` that gives one float64 vector for each term of a formula.

    Attributes
    ----------
    levels
        The levels of each categorical term, whose vector holds positions among them. The other
        terms are numbers, with booleans as 0 and 1.
    """

    kind = "variables"

    def __init__(self, expansion: Expansion, memory: Memory, missing: str, intercept: bool) -> None:
        super().__init__(expansion, memory, missing, intercept)
        crossed = [":".join(f.name for f in term) for term in expansion.terms if len(term) > 1]
        if refused := [*crossed, *memory.bases]:
            raise SpecError(
                f"This model takes each variable on its own, so it cannot use {listing(refused)}. "
                "Join plain variables with '+'."
            )
        self.terms = tuple(factor.name for factor in expansion.factors)
        self.groups: Mapping[str, tuple[str, ...]] = {name: (name,) for name in self.terms}
        self.isotropic: tuple[str, ...] = ()
        self.levels: Mapping[str, tuple[Level, ...]] = memory.levels

    def encode(self, new: Any, roles: Mapping[str, Any], *, response: bool = False) -> Table:
        """Encode new rows as the training rows were. Nothing is learned from them."""
        reading, values = self._read(new, roles, response)
        return reading.table([np.asarray(vector, dtype=float) for vector in values.values()])


def learn(
    formula: str, data: Any, roles: Mapping[str, Any], *, missing: str = "raise"
) -> tuple[VariableEncoder, Table]:
    """Do as `formula.learn` does, but leave each categorical variable as one vector of codes."""
    encoder, reading, values = VariableEncoder._learn(formula, data, roles, Memory(), missing, None)
    return encoder, reading.table([np.asarray(vector, dtype=float) for vector in values.values()])


@dataclass(frozen=True)
class Survey:
    """What a formula learns from data, as found in one part of it.

    Attributes
    ----------
    levels
        For each categorical factor, the levels in this part, in order. Factors that list their own
        levels are not here.
    transforms
        The stateful transforms by their text, inner ones first.
    scope
        This part's usable rows, with their weights. `scope.vector(Expression(name, argument))`
        evaluates a transform's argument, given the states of any transforms inside it.
    """

    levels: dict[str, list[Level]]
    transforms: dict[str, Call]
    scope: Scope


def survey(formula: str, data: Any, roles: Mapping[str, Any], *, missing: str = "raise") -> Survey:
    """Find a formula's factors and transforms in a part of the data, which may be empty."""
    frame = Frame(data)
    expansion = expand_on(formula, frame, roles)
    response = expansion.formula.response
    left = list(response.variables if response else ())
    reading = read(
        frame,
        [*left, *expansion.variables],
        None,
        roles,
        missing=missing,
        states={},
        learning=False,
    )
    expressions = [*expansion.factors, *filter(None, [response])]
    transforms = {call.text: call for each in expressions for call in each.transforms}
    levels = {}
    for factor in expansion.factors:
        if factor.contrast and factor.transforms and not factor.levels:
            raise SpecError(f"The levels of '{factor.name}' depend on all rows. Give levels=[...].")
        if (found := _levels_in(factor, reading.scope)) is not None:
            levels[factor.name] = found
    return Survey(levels, transforms, reading.scope)


def _levels_in(factor: Expression, scope: Scope) -> list[Level] | None:
    if factor.levels or factor.transforms:
        return None
    if not len(scope.index) and not isinstance(factor.node, Word):
        return [] if factor.contrast else None
    values = scope.vector(factor)
    if factor.contrast or isinstance(values, Labels):
        return as_labels(factor.name, values).used()
    return None

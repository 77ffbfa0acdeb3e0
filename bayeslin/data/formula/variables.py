"""A formula's variables, cleaned and typed but not dummy coded."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayeslin._utils.arrays import Array
from bayeslin.data.formula.encoder import FormulaReader
from bayeslin.data.formula.factors import FormulaState
from bayeslin.data.formula.terms import ExpandedTerms
from bayeslin.data.frames.columns import Level
from bayeslin.data.frames.table import Features, Table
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

    def __init__(
        self, expansion: ExpandedTerms, memory: FormulaState, missing: str, intercept: bool
    ) -> None:
        super().__init__(expansion, memory, missing, intercept)
        crossed = [":".join(f.name for f in term) for term in expansion.terms if len(term) > 1]
        grouped = [f"a group term on {term.name}" for term in expansion.formula.group_terms]
        smooths = [smooth.name for smooth in expansion.smooths]
        if refused := [*crossed, *memory.bases, *grouped, *smooths]:
            raise SpecError(
                f"This model takes each variable on its own, so it cannot use {listing(refused)}. "
                "Join plain variables with '+'."
            )
        self.terms = tuple(factor.name for factor in expansion.factors)
        self.groups: Mapping[str, tuple[str, ...]] = {name: (name,) for name in self.terms}
        self.isotropic: tuple[str, ...] = ()
        self.levels: Mapping[str, tuple[Level, ...]] = memory.levels

    def _features(self, values: Mapping[str, Array], index: pd.Index) -> Features:
        return [np.asarray(vector, dtype=float) for vector in values.values()]


def learn(
    formula: str, data: Any, roles: Mapping[str, Any], *, missing: str = "raise"
) -> tuple[VariableEncoder, Table]:
    """Do as `formula.learn` does, but leave each categorical variable as one vector of codes."""
    return VariableEncoder.learn(formula, data, roles, FormulaState(), missing, None)

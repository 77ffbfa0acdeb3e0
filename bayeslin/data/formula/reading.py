"""A frame is read for a formula: its usable rows, its response and its roles."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayeslin.data.formula.evaluation import Scope
from bayeslin.data.formula.expressions import Expression, parse_expression
from bayeslin.data.formula.syntax import Word
from bayeslin.data.formula.terms import ExpandedTerms, expand, parse_formula
from bayeslin.data.formula.transforms import State
from bayeslin.data.frames.columns import LabelColumn, Values, as_labels, as_numbers
from bayeslin.data.frames.conversion import Frame
from bayeslin.data.frames.levels import codes_among
from bayeslin.data.frames.selection import (
    LIMIT_ROLES,
    Selection,
    per_row,
    require_same_order,
    response_series,
    role_series,
)
from bayeslin.data.frames.table import Features, Table
from bayeslin.errors import SpecError


def expand_on(formula: str, frame: Frame, roles: Mapping[str, Any]) -> ExpandedTerms:
    """Multiply a formula out over a frame, in which every column that it names must exist."""
    parsed = parse_formula(formula)
    for factor in parsed.placeholders.values():  # This includes those removed, as in `. - id`.
        for name in factor.variables:
            frame.position(name)
    if not parsed.has_dot:
        return expand(parsed, ())
    taken = set(parsed.response.variables if parsed.response else ())
    taken.update(parsed.grouping_variables)
    for role, source in roles.items():
        taken.update(role_expression(role, source, frame).variables)
        if isinstance(source, pd.Series):  # weights=data["n"] gives that column a role as well.
            taken.add(str(source.name))
    return expand(parsed, tuple(name for name in frame.positions if name not in taken))


def role_expression(role: str, source: Any, frame: Frame) -> Expression:
    """Return what computes a role that is given as a column, an expression or an array."""
    if not isinstance(source, str):
        return Expression(role, Word(f"{role} (the array)" if role in frame.positions else role))
    if source in frame.positions:
        return Expression(source, Word(source))
    try:
        return parse_expression(source)
    except SpecError:
        if "(" not in source:  # It is most likely a misspelt name with spaces in it.
            frame.position(source)
        raise


@dataclass(frozen=True)
class Reading:
    """The usable rows of a frame, ready for the formula's factors to be evaluated in `scope`."""

    selection: Selection
    scope: Scope
    response: pd.Series | None
    roles: dict[str, pd.Series]

    def table(self, features: Features) -> Table:
        """Put the encoded features beside the rest."""
        rows = self.selection
        return Table(features, self.response, self.roles, rows.index, rows.kept, rows.dropped)


def read(
    frame: Frame,
    variables: Collection[str],
    response: Expression | None,
    roles: Mapping[str, Any],
    *,
    missing: str,
    states: dict[str, State],
    learning: bool,
    weight_type: str = "auto",
) -> Reading:
    """Select the rows that are complete in all the columns used, and evaluate the roles."""
    selection = Selection(frame.data.index)
    expressions = {role: role_expression(role, source, frame) for role, source in roles.items()}
    arrays = {}
    for role, source in roles.items():
        if not isinstance(source, str):
            require_same_order(role, source, selection.index)
            arrays[expressions[role].variables[0]] = per_row(role, source, selection.index)
    names = [*(response.variables if response else ()), *variables]
    names += [name for expression in expressions.values() for name in expression.variables]
    selection.add(frame.columns(name for name in names if name not in arrays) | arrays)
    selection.allow_infinite(
        {name for role in LIMIT_ROLES & roles.keys() for name in expressions[role].variables}
        - {*variables, *(response.variables if response else ())}
        - {name for role in roles.keys() - LIMIT_ROLES for name in expressions[role].variables}
    )
    if not names and frame.positions:
        selection.kept = ~frame.is_blank(np.arange(len(selection.index)))

    weights = expressions.get("weights")
    if weights and (rows := selection.complete(weights.variables)).any():
        values = Scope(*selection.take(rows, weights.variables), {}).vector(weights)
        selection.skip_weightless(weights.name, values, rows)
    selection.resolve_gaps(missing, frame.is_blank)
    if learning:
        selection.require_rows()

    scope = Scope(*selection.take(selection.kept, names), states, learning, weight_type=weight_type)
    if weights and len(scope.index):
        scope.weights = as_numbers(weights.name, scope.vector(weights))
    return Reading(
        selection,
        scope,
        response_series(response.name, _vector(response, scope), scope.index) if response else None,
        {
            role: role_series(role, expression.name, _vector(expression, scope), scope.index)
            for role, expression in expressions.items()
        },
    )


def _vector(expression: Expression, scope: Scope) -> Values:
    """Evaluate the response or a role. Inside C() it becomes labels, ordered if they are listed."""
    if not len(scope.index):
        return np.empty(0)
    values = scope.vector(expression)
    if not expression.contrast:
        return values
    labels = as_labels(expression.name, values)
    if not expression.levels:
        return LabelColumn(labels.codes, labels.levels, "category", labels.ordered)
    codes = codes_among(expression.name, labels, expression.levels)
    return LabelColumn(codes, expression.levels, "category", ordered=True)

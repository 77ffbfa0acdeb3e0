"""Computes checked expressions on clean columns."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayeslin._utils.arrays import Array
from bayeslin.data.formula.expressions import SMOOTH, Call, Expression, Node
from bayeslin.data.formula.functions import ELEMENTWISE
from bayeslin.data.formula.syntax import Word
from bayeslin.data.formula.transforms import STATEFUL, Basis, State, TransformInput
from bayeslin.data.frames.columns import (
    LabelColumn,
    Values,
    as_labels,
    as_numbers,
    require_finite,
    rows_named,
)
from bayeslin.errors import DataError, SpecError, listing


@dataclass
class Scope:
    """All that an expression can see: complete columns, and the states of its transforms.

    Transforms add to `states` only while `learning`.
    """

    columns: Mapping[str, Values]
    index: pd.Index
    states: dict[str, State]
    learning: bool = False
    weights: Array | None = None
    weight_type: str = "auto"

    @property
    def counts_copies(self) -> bool:
        """Whether the weights are frequencies. By default, whole numbers are."""
        if self.weights is None or self.weight_type != "auto":
            return self.weight_type != "sampling"
        return bool((self.weights == np.trunc(self.weights)).all())

    def evaluate(self, expression: Expression) -> Values | Basis:
        """Return an expression's finite values, one a row."""
        if isinstance(expression.node, Word):
            return self.columns[expression.node.text]
        with np.errstate(all="ignore"):
            values = self._value(expression.node, expression.name)
        if not isinstance(values, LabelColumn):
            numbers = values.columns if isinstance(values, Basis) else values
            require_finite(expression.name, numbers, self.index)
        return values

    def vector(self, expression: Expression) -> Values:
        """Evaluate an expression that must give one column."""
        values = self.evaluate(expression)
        if isinstance(values, Basis):
            raise SpecError(f"'{expression.name}' makes several columns where one is needed.")
        return values

    def _value(self, node: Node, term: str) -> Any:
        if isinstance(node, Word):
            return self.columns[node.text]
        if isinstance(node, str):
            return LabelColumn(np.zeros(len(self.index), dtype=np.intp), (node,))
        if not isinstance(node, Call):
            return np.broadcast_to(node if abs(node) < 2**63 else float(node), len(self.index))
        if node.function == SMOOTH:
            raise SpecError(f"The smooth '{term}' can only be a term on the right of a formula.")
        values = [self._value(argument, term) for argument in node.arguments]
        if node.function == "in":
            return _is_among(term, values[0], node.options["among"])
        if any(isinstance(value, LabelColumn) for value in values):
            if node.function in ("equal", "not_equal"):
                return _same_labels(term, *values) == (node.function == "equal")
            if node.function in ("where", "ifelse") and not isinstance(values[0], LabelColumn):
                return _choose_labels(term, self._defined(term, values[0]), *values[1:])
        elif node.function in ("equal", "not_equal") and all(v.dtype.kind in "iuO" for v in values):
            return np.equal(*values) == (
                node.function == "equal"
            )  # Floats would merge large codes.
        # Arithmetic is in floats: small integers would overflow, and 9**9**9 would never finish.
        numbers = [
            as_numbers(argument.text if isinstance(argument, Word) else term, value)
            for argument, value in zip(node.arguments, values, strict=True)
        ]
        if node.function in STATEFUL:
            return self._transform(node, numbers)
        function, _ = ELEMENTWISE[node.function]
        result = function(*numbers)
        if result.dtype == bool or function is np.where:  # These would hide an undefined argument.
            for argument in numbers[: 1 if function is np.where else None]:
                self._defined(term, argument)
        return result

    def _defined(self, term: str, values: Array) -> Array:
        if (undefined := np.isnan(values)).any():
            raise DataError(
                f"'{term}' tests a value that is undefined (NaN) in "
                f"{rows_named(self.index, undefined)}. Remove those rows, or change the term."
            )
        return values

    def _transform(self, call: Call, numbers: list[Array]) -> Any:
        for argument in numbers:
            require_finite(call.text, argument, self.index)
        if call.text not in self.states and not self.learning:
            raise SpecError(f"'{call.text}' has learned nothing to apply. Add it as a column.")
        state = dict(self.states.get(call.text, {}))
        weights = None if state else self.weights
        copies = weights is not None and self.counts_copies
        given = TransformInput(np.column_stack(numbers), weights, copies, state)
        try:
            result = STATEFUL[call.function](given, **call.options)
        except (ValueError, TypeError, LookupError, ArithmeticError) as error:
            raise DataError(f"Cannot compute '{call.text}'. {error}") from None
        if self.learning:
            self.states[call.text] = state
        return result


def _require_comparable(term: str, left: Any, right: Any) -> None:
    """Refuse to compare numbers with text, which would be false in every row."""
    if not {isinstance(v, str) for v in left} & {isinstance(v, str) for v in right}:
        raise DataError(
            f"'{term}' compares text with numbers: {listing(left, most=3)} with "
            f"{listing(right, most=3)}. Convert the column, or change the quotes."
        )


def _is_among(term: str, values: Values, among: tuple[Any, ...]) -> Array:
    if not isinstance(values, LabelColumn) and np.isnan(values).any():
        raise DataError(f"'{term}' tests a value that is undefined (NaN). Change the term.")
    labels = as_labels(term, values)
    _require_comparable(term, labels.levels, among)
    wanted = set(among)
    return np.array([level in wanted for level in labels.levels])[labels.codes]


def _shared_codes(term: str, left: Values, right: Values) -> tuple[Array, Array, tuple[Any, ...]]:
    """Code two columns by one sorted list of levels."""
    sides = as_labels(term, left), as_labels(term, right)
    _require_comparable(term, sides[0].levels, sides[1].levels)
    levels = sorted({*sides[0].levels, *sides[1].levels}, key=lambda v: (isinstance(v, str), v))
    position = {level: code for code, level in enumerate(levels)}
    first, second = (np.array([position[v] for v in side.levels])[side.codes] for side in sides)
    return first, second, tuple(levels)


def _same_labels(term: str, left: Values, right: Values) -> Array:
    first, second, _ = _shared_codes(term, left, right)
    return np.asarray(first == second)


def _choose_labels(term: str, condition: Array, left: Values, right: Values) -> LabelColumn:
    first, second, levels = _shared_codes(term, left, right)
    return LabelColumn(np.where(condition, first, second), levels, "category")

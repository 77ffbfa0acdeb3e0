"""Reads the columns of a Dask frame that a formula uses, and learns from all its partitions."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from bayeslin.data import submodels
from bayeslin.data.dask import categories
from bayeslin.data.dask.partitioned import Partitions
from bayeslin.data.dask.representatives import Representatives, representatives, surveyed
from bayeslin.data.design.spread import Spread
from bayeslin.data.formula.expressions import Call, Expression
from bayeslin.data.formula.group_coding import row_levels
from bayeslin.data.formula.reading import Reading, expand_on, read, role_expression
from bayeslin.data.formula.terms import Term, parse_formula
from bayeslin.data.formula.transforms import SCALINGS, State
from bayeslin.data.frames.columns import LabelColumn, as_numbers
from bayeslin.data.frames.conversion import Frame
from bayeslin.data.frames.table import Encoder, Table
from bayeslin.errors import DataError, SpecError, listing

# This column stands for those that are not read, so that no row passes for wholly blank.
UNREAD = "(the columns not read)"
_KNOTS = "Give its knots=, lower_bound= and upper_bound=, and no constraints="
_WAYS_OUT = {
    "poly": "Write poly(scale(x), degree, raw=True), which spans the same curves",
    "rbf": "Give its centers= as a list",
    "kernel": "Use rbf() with a list of centers=",
}


class _Survey(NamedTuple):
    """Representative rows, the spreads of the scalings' arguments, and if weights are copies."""

    rows: pd.DataFrame
    spreads: dict[str, Spread]
    copies: bool


@dataclass(frozen=True)
class DaskFrameReader:
    """The `PartitionReader` of a Dask frame.

    Attributes
    ----------
    text, roles, missing, intercept, weight_type, keep_aliased, formulas
        As `submodels.learn` takes them.
    columns, variables
        The labels of all the frame's columns, and the names of those that are read.
    terms, classes
        The formula's terms, and its response if that holds class labels.
    scalings
        The uses of center() and scale(), by their text.
    unknown
        The labels of the columns whose categories Dask does not know.
    states
        What the scalings have learned so far.
    """

    text: str
    roles: Mapping[str, str]
    missing: str
    intercept: bool | None
    weight_type: str
    keep_aliased: bool
    formulas: Mapping[str, str]
    columns: pd.Index
    variables: tuple[str, ...]
    terms: tuple[Term, ...]
    classes: Expression | None
    scalings: Mapping[str, Call]
    unknown: tuple[Any, ...]
    states: dict[str, State] = field(default_factory=dict)

    @classmethod
    def open(
        cls,
        text: str,
        data: Any,
        roles: Mapping[str, Any],
        *,
        missing: str,
        intercept: bool | None,
        classifies: bool,
        weight_type: str = "auto",
        keep_aliased: bool = False,
        formulas: Mapping[str, str] | None = None,
    ) -> tuple[Self, Partitions]:
        """Check a formula that has a response against the frame's columns. No row is read."""
        if not hasattr(data, "columns"):
            raise DataError("A formula needs a Dask frame. Give Dask arrays to Model.from_arrays.")
        if arrays := [role for role, source in roles.items() if not isinstance(source, str)]:
            raise SpecError(
                f"With a Dask frame, give {listing(arrays)} as the name of a column, "
                "which .assign() can add."
            )
        frame = Frame(data._meta)
        expansion = expand_on(text, frame, roles)
        response = expansion.formula.response
        assert response is not None
        formulas = formulas or {}
        every = [expansion, *submodels.expand_submodels(formulas, expansion, frame, roles).values()]
        if smooths := [smooth for each in every for smooth in each.smooths]:
            raise SpecError(
                f"'{smooths[0].factor.name}' learns its basis from all the rows at once, "
                "and these are in Dask partitions. Call .compute() on the columns that the formula "
                "uses, or write cr() with its knots=, lower_bound= and upper_bound=."
            )
        grouped = [term for each in every for term in each.formula.group_terms]
        used = [response, *(factor for each in every for factor in each.factors)]
        used += [factor for term in grouped for factor in term.factors]
        terms = [term for each in every for term in each.terms]
        used += [role_expression(role, source, frame) for role, source in roles.items()]
        calls = [call for expression in used for call in expression.transforms]
        for call in calls:
            _require_learnable(call)
        variables = tuple(dict.fromkeys(name for each in used for name in each.variables))
        data = data[list(data.columns[sorted(map(frame.position, variables))])]
        source = cls(
            text,
            roles,
            missing,
            intercept,
            weight_type,
            keep_aliased,
            formulas,
            frame.data.columns,
            variables,
            (*terms, *(columns for term in grouped for columns in term.columns)),
            response if classifies else None,
            {call.text: call for call in calls if call.function in SCALINGS},
            categories.unknown_columns(data._meta),
        )
        return source, Partitions.of({"data": categories.with_arrow_sorted(data)})

    def needs_every_row(self, first: _Survey) -> bool:
        return bool(self.scalings) or not categories.are_sorted(first.rows, self.unknown)

    def learn_from_all(self, partitions: Partitions) -> Representatives:
        """Learn in one pass, and one more for each scaling nested inside another."""
        source = self
        while True:
            survey = surveyed(source, partitions)
            learned = {
                text: _state(self.scalings[text], spread if survey.copies else spread.by_rows())
                for text, spread in survey.spreads.items()
            }
            source = replace(source, states=source.states | learned)
            if len(source.states) == len(self.scalings):
                return source.learn(survey)

    def learn(self, survey: _Survey) -> Representatives:
        encoder, table = submodels.learn(
            self.text,
            survey.rows.reindex(
                columns=self.columns
            ),  # '.' and '- id' need the unread columns too.
            self.roles,
            formulas=self.formulas,
            missing=self.missing,
            intercept=self.intercept,
            states=self.states,
            keep_aliased=self.keep_aliased,
        )
        assert table.response is not None
        return Representatives(encoder, table.features, table.response)

    def table(self, encoder: Encoder, pieces: dict[str, Any]) -> Table:
        return encoder.encode(self._marked(pieces["data"]), self.roles, response=True)

    def _marked(self, part: pd.DataFrame) -> pd.DataFrame:
        """Keep a row from passing for blank, and being skipped, when not all of it was read."""
        if len(self.variables) < len(self.columns):
            part = part.copy(deep=False)
            part[UNREAD] = True
        return part

    def _read(self, part: pd.DataFrame) -> Reading:
        weights = {role: at for role, at in self.roles.items() if role == "weights"}
        return read(
            Frame(self._marked(part)),
            self.variables,
            None,
            weights,
            missing=self.missing,
            states=self.states,
            learning=False,
            weight_type=self.weight_type,
        )

    def survey(self, _: int, pieces: dict[str, Any]) -> _Survey | None:
        reading = self._read(pieces["data"])
        scope, spreads = reading.scope, {}
        if not len(scope.index):
            return None
        for text, call in self.scalings.items():
            argument = Expression(text, call.arguments[0])
            if text not in self.states and all(c.text in self.states for c in argument.transforms):
                spreads[text] = Spread.of(as_numbers(text, scope.vector(argument)), scope.weights)
        return _Survey(self._thinned(pieces["data"], reading), spreads, scope.counts_copies)

    def merge(self, left: _Survey, right: _Survey) -> _Survey:
        rows = categories.concat(left.rows, right.rows)
        spreads = {text: spread + right.spreads[text] for text, spread in left.spreads.items()}
        return _Survey(self._thinned(rows, self._read(rows)), spreads, left.copies and right.copies)

    def _thinned(self, part: pd.DataFrame, reading: Reading) -> pd.DataFrame:
        """Keep some rows of each level, each class and each cell of an interaction."""
        crossed = {factor for term in self.terms if len(term) > 1 for factor in term}
        codes = {}
        for factor in filter(None, {*chain.from_iterable(self.terms), self.classes}):
            if not factor.transforms:
                values = reading.scope.vector(factor)
                if isinstance(values, LabelColumn):
                    codes[factor] = values.codes
                elif factor.contrast or factor is self.classes:
                    codes[factor] = values
                elif factor in crossed:  # Only a 0/1 column defines cells.
                    codes[factor] = np.where((values == 0) | (values == 1), values, 2)
        cells = {frozenset(codes.keys() & term) for term in (*self.terms, (self.classes,))}
        labelled = [[codes[factor] for factor in factors] for factors in cells if factors]
        texts = self.text, *self.formulas.values()
        grouped = [term for text in texts for term in parse_formula(text).group_terms]
        labelled += [[row_levels(term.factors, reading.scope).codes] for term in grouped]
        usable = reading.selection.kept.nonzero()[0]
        return part.iloc[usable[representatives(len(usable), labelled)]]


def _state(call: Call, spread: Spread) -> State:
    try:
        return spread.state(**{"scale": call.function != "center", **call.options})
    except DataError as error:
        raise DataError(f"Cannot compute '{call.text}'. {error}") from None


def _require_learnable(call: Call) -> None:
    """Refuse a transform unless its state is a mean and a spread, or is set by its options."""
    option = call.options.get
    placed = None not in map(option, ("knots", "lower_bound", "upper_bound"))
    if not (
        call.function in SCALINGS
        or option("raw")
        or (placed and not option("constraints"))
        or isinstance(option("centers"), list)
        or (option("kind") == "linear" and not option("rank"))
    ):
        raise SpecError(
            f"'{call.text}' learns from all the rows at once, and these are in Dask partitions. "
            f"{_WAYS_OUT.get(call.function, _KNOTS)}."
        )

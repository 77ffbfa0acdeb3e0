"""Encodes the formulas of modelled extras, such as sigma="~ age", beside the main formula.

All the formulas share one reading of the frame, so a row with a gap in any of their columns is
dropped from all. An extra's columns travel as vectors among a table's roles, as a group term's do,
so whatever selects, samples, partitions or saves rows keeps them too.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import Any, Self

import numpy as np
import pandas as pd

from bayeslin import limits
from bayeslin.data.design.grouping import Grouping
from bayeslin.data.design.matrix import INTERCEPT
from bayeslin.data.formula import encoder as formula
from bayeslin.data.formula.encoder import FormulaEncoder
from bayeslin.data.formula.factors import FormulaState
from bayeslin.data.formula.group_coding import Unseen
from bayeslin.data.formula.reading import Reading, expand_on, read
from bayeslin.data.formula.terms import ExpandedTerms, expand, parse_formula
from bayeslin.data.formula.transforms import State
from bayeslin.data.frames.conversion import Frame
from bayeslin.data.frames.selection import check_missing
from bayeslin.data.frames.table import Table
from bayeslin.errors import SpecError

# The columns are held as given, centred for the likelihood, and once more for their priors.
_BYTES_PER_CELL = 24


def label(extra: str, name: str) -> str:
    """Name a term or a grouping factor of an extra's formula, as in "sigma: age"."""
    return f"{extra}: {name}"


def column_key(extra: str, term: str) -> str:
    """Return the name under which one of an extra's columns travels."""
    return f"({label(extra, term)})"


def terms_of(encoder: FormulaEncoder) -> tuple[str, ...]:
    """Return the names of a formula's columns, with any intercept's first."""
    return (INTERCEPT,) * encoder.intercept + encoder.terms


class JointEncoder(FormulaEncoder):
    """The encoder of a main formula, which also puts the extras' columns among a table's roles.

    Its `variables` and `groupings` include those of the extras' formulas.

    Attributes
    ----------
    submodels
        The encoder of each modelled extra's own formula.
    """

    kind = "joint"
    submodels: Mapping[str, FormulaEncoder]

    @classmethod
    def of(cls, main: FormulaEncoder, submodels: Mapping[str, FormulaEncoder]) -> Self:
        """Join the encoders."""
        joint = cls.__new__(cls)
        vars(joint).update(vars(main))
        joint._adopt(submodels)
        joint.groupings += tuple(
            _renamed(grouping, extra)
            for extra, encoder in submodels.items()
            for grouping in encoder.groupings
        )
        return joint

    def _adopt(self, submodels: Mapping[str, FormulaEncoder]) -> None:
        self.submodels = submodels
        others = (encoder.variables for encoder in submodels.values())
        self.variables = tuple(dict.fromkeys(chain(self.variables, *others)))

    def with_unseen(self, unseen: Unseen) -> Self:
        other = super().with_unseen(unseen)
        other._adopt({extra: each.with_unseen(unseen) for extra, each in self.submodels.items()})
        return other

    @cached_property
    def plain(self) -> dict[str, int]:
        """The variables that enter only as a column of their own, and in no extra's formula."""
        shared = {name for encoder in self.submodels.values() for name in encoder.variables}
        return {name: at for name, at in super().plain.items() if name not in shared}

    def table_of(self, reading: Reading) -> Table:
        tables = {
            extra: encoder.table_of(_for_submodel(reading, encoder.memory))
            for extra, encoder in self.submodels.items()
        }
        return self.joined(super().table_of(reading), tables)

    def joined(self, table: Table, tables: Mapping[str, Table]) -> Table:
        """Add the vectors of each extra's table to the roles of the main one."""
        vectors: dict[str, Any] = {}
        index = table.index[table.kept]
        for extra, own in tables.items():
            encoder, columns = self.submodels[extra], own.features
            limits.require_memory(
                _BYTES_PER_CELL * len(index) * len(encoder.terms),
                f"The formula for '{extra}'",
                "Use fewer columns, or a group term for a factor with many levels.",
            )
            if not isinstance(columns, list):
                columns = list(
                    columns.T if isinstance(columns, np.ndarray) else columns.toarray().T
                )
            columns = [np.ones(len(index))] * encoder.intercept + columns
            keys = (column_key(extra, term) for term in terms_of(encoder))
            vectors |= dict(zip(keys, columns, strict=True))
            for grouping in encoder.groupings:
                renamed = zip(grouping.keys, _renamed(grouping, extra).keys, strict=True)
                vectors |= {new: own.roles[old].to_numpy() for old, new in renamed}
        series = {key: pd.Series(at, index, name=key, copy=False) for key, at in vectors.items()}
        return replace(table, roles={**table.roles, **series})

    def to_dict(self) -> dict[str, Any]:
        submodels = {extra: encoder.to_dict() for extra, encoder in self.submodels.items()}
        return super().to_dict() | {"submodels": submodels}

    @classmethod
    def from_dict(cls, state: Mapping[str, Any]) -> Self:
        submodels = {
            str(extra): FormulaEncoder.from_dict(own) for extra, own in state["submodels"].items()
        }
        return cls.of(FormulaEncoder.from_dict(state), submodels)

    def __reduce__(self) -> tuple[Any, ...]:
        restore, arguments, state = super().__reduce__()
        return restore, arguments, state | {"submodels": self.submodels}


def expand_submodels(
    formulas: Mapping[str, str], main: ExpandedTerms, frame: Frame, roles: Mapping[str, Any]
) -> dict[str, ExpandedTerms]:
    """Multiply out each extra's formula, in which `.` does not stand for the response."""
    response, expansions = main.formula.response, {}
    for extra, text in formulas.items():
        own = expand_on(text, frame, roles)
        others = (name for name in own.others if not (response and name in response.variables))
        expansions[extra] = expand(own.formula, tuple(others))
        if response and response.name in (factor.name for factor in expansions[extra].factors):
            raise SpecError(f"The response '{response.name}' is also in the formula for '{extra}'.")
    return expansions


def learn(
    text: str,
    data: Any,
    roles: Mapping[str, Any],
    *,
    formulas: Mapping[str, str] | None = None,
    missing: str,
    intercept: bool | None,
    states: Mapping[str, State] | None = None,
    weight_type: str = "auto",
    keep_aliased: bool = False,
) -> tuple[FormulaEncoder, Table]:
    """Do as the main formula's `learn` does, with the `formulas` of any extras by their names."""
    if not formulas:
        return formula.learn(
            text,
            data,
            roles,
            missing=missing,
            intercept=intercept,
            states=states,
            weight_type=weight_type,
            keep_aliased=keep_aliased,
        )
    parse_formula(text)  # A fault in the formula is reported before one in the data.
    frame, memory = Frame(data), FormulaState.given({}, states or {})
    main = expand_on(text, frame, roles)
    expansions = expand_submodels(formulas, main, frame, roles)
    reading = read(
        frame,
        dict.fromkeys(name for each in (main, *expansions.values()) for name in each.variables),
        main.formula.response,
        roles,
        missing=check_missing(missing),
        states=memory.states,
        learning=True,
        weight_type=weight_type,
    )
    encoder, table = FormulaEncoder.from_reading(
        main, reading, memory, missing, intercept, keep_aliased
    )
    encoders, tables = {}, {}
    for extra, expansion in expansions.items():
        own = FormulaState.given({}, states or {})
        encoders[extra], tables[extra] = FormulaEncoder.from_reading(
            expansion, _for_submodel(reading, own), own, missing, None, keep_aliased
        )
    joint = JointEncoder.of(encoder, encoders)
    return joint, joint.joined(table, tables)


def _for_submodel(reading: Reading, memory: FormulaState) -> Reading:
    """Return the same rows, with an extra's own states for its transforms."""
    return replace(reading, scope=replace(reading.scope, states=memory.states), roles={})


def _renamed(grouping: Grouping, extra: str) -> Grouping:
    linear = tuple(label(extra, term) for term in grouping.linear)
    return replace(grouping, name=label(extra, grouping.name), linear=linear, extra=extra)

"""Learns a formula's levels and transforms from a frame, and encodes rows with them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain, compress, zip_longest
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from bayeslin import limits
from bayeslin._utils.arrays import Array
from bayeslin._utils.hessian import dense
from bayeslin._utils.threads import parallel_map
from bayeslin.data.design.grouping import Grouping
from bayeslin.data.formula.aliasing import Aliasing, find_aliasing
from bayeslin.data.formula.coding import Coding
from bayeslin.data.formula.expressions import Call
from bayeslin.data.formula.factors import FormulaState
from bayeslin.data.formula.group_coding import Unseen, group_codings, learn_levels
from bayeslin.data.formula.reading import Reading, expand_on, read
from bayeslin.data.formula.smooth_coding import Curve, SmoothCoding, learn_smooth
from bayeslin.data.formula.states import pack, unpack
from bayeslin.data.formula.syntax import Word
from bayeslin.data.formula.terms import ExpandedTerms, expand, parse_formula
from bayeslin.data.formula.transforms import State
from bayeslin.data.frames.conversion import Frame
from bayeslin.data.frames.selection import check_missing
from bayeslin.data.frames.table import Features, Table
from bayeslin.errors import SpecError, listing


class FormulaReader:
    """A formula and what it learned, which evaluates its factors on new rows.

    Attributes
    ----------
    formula, missing, intercept
        What it was learned with.
    expansion, variables
        The formula's terms, and the columns that the right side reads.
    memory
        The levels of its factors and the states of its transforms.
    groupings
        The factors of its group terms, and then the penalised parts of its smooths.
    curves
        Its smooths by name, with one for each level of a factor in `by`.
    """

    kind = "formula"

    def __init__(
        self, expansion: ExpandedTerms, memory: FormulaState, missing: str, intercept: bool
    ) -> None:
        self.formula = expansion.formula.text
        self.missing = missing
        self.intercept = intercept
        self.variables = expansion.variables
        self.memory = memory
        self.expansion = expansion
        self._group_codings = group_codings(expansion.formula.group_terms, memory)
        self._set_smooths()
        self._unseen: Unseen = "refuse"

    def _set_smooths(self) -> None:
        self._smooths = [SmoothCoding(term, self.memory) for term in self.expansion.smooths]
        curves = [curve for smooth in self._smooths for curve in smooth.curves]
        self.curves: Mapping[str, Curve] = {curve.name: curve for curve in curves}
        if twice := [curve.name for curve in curves if self.curves[curve.name] is not curve]:
            raise SpecError(f"The formula has the smooth {listing(twice)} twice. Keep one.")
        self.groupings: tuple[Grouping, ...] = (
            *(coding.grouping for coding in self._group_codings),
            *(curve.grouping for curve in curves),
        )

    def with_unseen(self, unseen: Unseen) -> Self:
        """Return the encoder with another rule for the levels that no training row had."""
        other = copy(self)
        other._unseen = unseen
        other.variables = (
            self.expansion.feature_variables if unseen == "all" else self.expansion.variables
        )
        return other

    @classmethod
    def learn(
        cls,
        formula: str,
        data: Any,
        roles: Mapping[str, Any],
        memory: FormulaState,
        missing: str,
        intercept: bool | None,
        *,
        weight_type: str = "auto",
        keep_aliased: bool = False,
    ) -> tuple[Self, Table]:
        """Add what the data teaches to `memory`, and return the encoder and the encoded data."""
        parse_formula(formula)  # A fault in the formula is reported before one in the data.
        frame = Frame(data)
        expansion = expand_on(formula, frame, roles)
        reading = read(
            frame,
            expansion.variables,
            expansion.formula.response,
            roles,
            missing=check_missing(missing),
            states=memory.states,
            learning=True,
            weight_type=weight_type,
        )
        return cls.from_reading(expansion, reading, memory, missing, intercept, keep_aliased)

    @classmethod
    def from_reading(
        cls,
        expansion: ExpandedTerms,
        reading: Reading,
        memory: FormulaState,
        missing: str,
        intercept: bool | None,
        keep_aliased: bool,
    ) -> tuple[Self, Table]:
        """Do as `learn` does, on rows that have been read already."""
        values = memory.values(expansion.factors, reading.scope)
        learn_levels(expansion.formula.group_terms, reading.scope, memory)
        learner = partial(learn_smooth, values=values, weights=reading.scope.weights, memory=memory)
        learned = dict(
            zip(expansion.smooths, parallel_map(learner, expansion.smooths), strict=True)
        )
        memory.states.update({term.factor.name: state for term, (state, _) in learned.items()})
        bases = [basis for _, basis in learned.values()]
        intercept = expansion.intercept if intercept is None else intercept
        encoder = cls(expansion, memory, missing, intercept)
        if not keep_aliased:
            encoder._leave_out_aliased(values)
        if expansion.smooths:
            encoder._leave_out_spanned(values, reading.scope.index)
        return encoder, encoder._table(reading, values, bases)

    def encode(self, new: Any, roles: Mapping[str, Any], *, response: bool = False) -> Table:
        """Encode new rows as the training rows were. Nothing is learned from them."""
        reading = read(
            Frame(new),
            self.variables,
            self.expansion.formula.response if response else None,
            roles,
            missing=self.missing,
            states=self.memory.states,
            learning=False,
        )
        return self.table_of(reading)

    def table_of(self, reading: Reading) -> Table:
        """Encode rows that have been read already."""
        factors, index = self.expansion.factors, reading.scope.index
        if len(index):
            values = self.memory.values(factors, reading.scope)
        else:
            values = {factor.name: np.empty(0) for factor in factors}
        return self._table(reading, values)

    def _table(
        self, reading: Reading, values: Mapping[str, Array], bases: Sequence[Array] = ()
    ) -> Table:
        """Return the encoded rows, with the vectors of group terms and smooths among their roles.

        `bases` holds the smooths' splines on these rows, if learning has computed them.
        """
        roles, index = dict(reading.roles), reading.scope.index
        features = self._features(values, index)
        for coding in self._group_codings:
            roles |= coding.vectors(values, reading.scope, self._unseen)
        for smooth, basis in zip_longest(self._smooths, bases):
            columns, vectors = smooth.vectors(values, basis)
            roles |= {key: pd.Series(v, index, name=key, copy=False) for key, v in vectors.items()}
            if isinstance(features, list):
                features = features + columns
            elif columns:
                features = sparse.hstack([features, np.column_stack(columns)], format="csr")
        return replace(reading, roles=roles).table(features)

    def _leave_out_aliased(self, values: Mapping[str, Array]) -> None:
        """Learn from the factors' values which columns have no estimate. By default none."""

    def _leave_out_spanned(self, values: Mapping[str, Array], index: pd.Index) -> None:
        """Learn which of the smooths' unpenalised columns other terms hold. By default none."""

    def _features(self, values: Mapping[str, Array], index: pd.Index) -> Features:
        """Return the columns, for factors evaluated on the rows `index`."""
        raise NotImplementedError

    def to_dict(self) -> dict[str, Any]:
        """Return the whole learned state as plain JSON values."""
        return {
            "kind": self.kind,
            "formula": self.formula,
            "others": list(self.expansion.others),
            "missing": self.missing,
            "intercept": self.intercept,
            "levels": {name: list(levels) for name, levels in self.memory.levels.items()},
            "bases": {name: list(shape) for name, shape in self.memory.bases.items()},
            "states": {name: pack(state) for name, state in self.memory.states.items()},
        }

    @classmethod
    def from_dict(cls, state: Mapping[str, Any]) -> Self:
        """Undo `to_dict`. The formula passes the allowlist again."""
        expansion = expand(parse_formula(state["formula"]), tuple(map(str, state["others"])))
        states = {name: unpack(packed) for name, packed in state["states"].items()}
        memory = FormulaState.given(state["levels"], states)
        for name, (width, first, spans) in state["bases"].items():
            if not 0 < width <= limits.MAX_KERNEL_RANK or name in memory.levels:
                raise ValueError(f"the columns of '{name}' are out of range")
            memory.bases[name] = int(width), int(first), bool(spans)
        return cls(expansion, memory, check_missing(state["missing"]), bool(state["intercept"]))

    def __reduce__(self) -> tuple[Any, ...]:
        return (
            self.from_dict,
            (self.to_dict(),),
            {"_unseen": self._unseen, "variables": self.variables},
        )


class FormulaEncoder(FormulaReader):
    """The `Encoder` of a formula.

    Attributes
    ----------
    term_of
        The factors of each term, under its name in `groups`.
    aliased
        The names of the columns that are left out, since empty cells give them no estimate.
    """

    def __init__(
        self, expansion: ExpandedTerms, memory: FormulaState, missing: str, intercept: bool
    ) -> None:
        super().__init__(expansion, memory, missing, intercept)
        self._coding = Coding(expansion.terms, intercept, memory)
        self.term_of = dict(zip(self._coding.groups, expansion.terms, strict=True))
        self.term_of |= {name: (curve.coding.term.factor,) for name, curve in self.curves.items()}
        self._set_aliasing(())
        if not self.terms and not intercept:
            raise SpecError(f"The formula '{self.formula}' has no term and no intercept.")

    def _leave_out_aliased(self, values: Mapping[str, Array]) -> None:
        if found := find_aliasing(self._coding, values, self.memory.levels, self.intercept):
            self._set_aliasing(found)

    def _leave_out_spanned(self, values: Mapping[str, Array], index: pd.Index) -> None:
        """In x + s(x), or s(x) + s(x, z), the earlier term keeps the line that both hold."""
        earlier: list[tuple[set[str], list[Array]]] = []
        for smooth in self._smooths:
            variables = set(smooth.term.factor.variables)
            within = [t for t in self.expansion.terms if all(variables & {*f.variables} for f in t)]
            plain = Coding(within, self.intercept, self.memory).build(values, index)
            others = plain if isinstance(plain, list) else list(dense(plain).T)
            others += [column for read, own in earlier if read & variables for column in own]
            constant = self.intercept or bool(self.memory.levels)
            earlier.append((variables, smooth.leave_out_spanned(values, others, constant)))
        self._set_smooths()
        self._set_aliasing(self._aliasing)

    def _set_aliasing(self, aliasing: tuple[Aliasing, ...]) -> None:
        """Name the columns that remain. A term that has none left is in no group."""
        coding, self._aliasing = self._coding, aliasing
        self._kept = np.ones(len(coding.names), dtype=bool)
        for each in aliasing:
            self._kept[each.aliased] = False
        linear = {name: tuple(curve.linear) for name, curve in self.curves.items()}
        self.terms = (*compress(coding.names, self._kept), *chain.from_iterable(linear.values()))
        self.aliased = tuple(compress(coding.names, ~self._kept))
        lost = set(self.aliased)
        self.groups: Mapping[str, tuple[str, ...]] = {
            name: left
            for name, columns in (coding.groups | linear).items()
            if (left := tuple(column for column in columns if column not in lost))
        }
        self.isotropic: tuple[str, ...] = tuple(
            name
            for name in self.groups
            if any(
                isinstance(factor.node, Call) and factor.node.function == "kernel"
                for factor in self.term_of[name]
            )
        )

    @cached_property
    def inputs(self) -> tuple[frozenset[str], ...]:
        """The variables that each of `terms` is made from."""
        return tuple(
            frozenset(name for factor in self.term_of[term] for name in factor.variables)
            for term, columns in self.groups.items()
            for _ in columns
        )

    @cached_property
    def plain(self) -> dict[str, int]:
        """The variables that enter only as a column of their own, and that column's position."""
        terms, place = self.expansion.terms, {name: at for at, name in enumerate(self.terms)}
        every = [
            *terms,
            *(smooth.factors for smooth in self.expansion.smooths),
            *(
                t
                for group in self.expansion.formula.group_terms
                for t in (*group.columns, group.factors)
            ),
        ]
        uses = Counter(name for term in every for factor in term for name in factor.variables)
        return {
            first.node.text: place[first.name]
            for first, *others in terms
            if isinstance(first.node, Word)
            and not others
            and uses[first.node.text] == 1
            and first.name not in self.memory.levels
        }

    def _features(self, values: Mapping[str, Array], index: pd.Index) -> Features:
        features = self._coding.build(values, index)
        if not self._aliasing:
            return features
        for each in self._aliasing:
            each.require_estimable(features, values, self.memory.levels, index)
        if isinstance(features, list):
            return list(compress(features, self._kept))
        return features[:, self._kept]

    def to_dict(self) -> dict[str, Any]:
        """Return the whole learned state as plain JSON values."""
        return super().to_dict() | {"aliasing": [each.to_dict() for each in self._aliasing]}

    @classmethod
    def from_dict(cls, state: Mapping[str, Any]) -> Self:
        """Undo `to_dict`. Files of format 1 have no aliasing."""
        encoder = super().from_dict(state)
        if aliasing := state.get("aliasing"):
            encoder._set_aliasing(tuple(map(Aliasing.from_dict, aliasing)))
        return encoder


def learn(
    formula: str,
    data: Any,
    roles: Mapping[str, Any],
    *,
    missing: str = "raise",
    intercept: bool | None = None,
    states: Mapping[str, State] | None = None,
    weight_type: str = "auto",
    keep_aliased: bool = False,
) -> tuple[FormulaEncoder, Table]:
    """Learn a formula's levels and transforms from data, and encode that data.

    Parameters
    ----------
    formula
        Such as "y ~ x + C(g)". Without a left side, the table has no response.
    data
        A pandas or Polars frame, a PyArrow table or a dict of columns.
    roles
        For each role, a column's name, an expression, or an array with one value a row.
    missing
        "raise" or "drop", for rows with a gap in a column that is used.
    intercept
        Overrides the formula's own intercept, and with it how factors are coded.
    states
        States by the text of their transform, to use in place of what `data` would give, as when it
        is a sample of something larger.
    weight_type
        As `Model` takes it. Transforms learn from frequencies as from copies of the rows.
    keep_aliased
        Whether to keep the columns that empty cells alias, for a prior to determine.
    """
    memory = FormulaState.given({}, states or {})
    return FormulaEncoder.learn(
        formula,
        data,
        roles,
        memory,
        missing,
        intercept,
        weight_type=weight_type,
        keep_aliased=keep_aliased,
    )

"""Turns a formula's group terms into each row's level and columns."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
import pandas as pd

from bayeslin import limits
from bayeslin._utils.arrays import Array
from bayeslin.data.design.grouping import UNSEEN, Grouping
from bayeslin.data.design.matrix import INTERCEPT
from bayeslin.data.formula.coding import Coding
from bayeslin.data.formula.evaluation import Scope
from bayeslin.data.formula.factors import FormulaState
from bayeslin.data.formula.terms import GroupTerm, Term
from bayeslin.data.frames.columns import LabelColumn, as_labels
from bayeslin.data.frames.levels import refuse_near_duplicates
from bayeslin.errors import DataError, SpecError, listing

# What becomes of a level that no training row had: it is refused, or coded as `UNSEEN`. Under
# "all", every row is taken to have such a level, and the factor's column is not read.
Unseen = Literal["refuse", "allow", "all"]


def learn_levels(terms: Sequence[GroupTerm], scope: Scope, memory: FormulaState) -> None:
    """Remember the levels that some row has, of each grouping factor."""
    for name, factors in {term.name: term.factors for term in terms}.items():
        levels = row_levels(factors, scope).used()
        refuse_near_duplicates(name, levels, "number them")
        memory.levels[_key(name)] = tuple(levels)


class GroupCoding:
    """The columns of all the group terms on one factor."""

    def __init__(self, terms: Sequence[GroupTerm], memory: FormulaState) -> None:
        name, self._factors = terms[0].name, terms[0].factors
        self._codings = [Coding(term.columns, term.intercept, memory) for term in terms]
        names: list[str] = []
        blocks: list[tuple[int, ...]] = []
        for term, coding in zip(terms, self._codings, strict=True):
            own = [INTERCEPT] * term.intercept + list(coding.names)
            places = range(len(names), len(names) + len(own))
            blocks += [(at,) for at in places] if term.independent else [tuple(places)]
            names += own
        if twice := [column for at, column in enumerate(names) if column in names[:at]]:
            raise SpecError(
                f"The group terms on '{name}' give it {listing(twice)} twice. Write '0 +' in a "
                f"term to leave its intercept out, as in (1 | {name}) + (0 + x | {name})."
            )
        if len(names) > limits.MAX_GROUP_COLUMNS:
            raise SpecError(
                f"The group terms on '{name}' have {len(names):,} columns, and the limit is "
                f"{limits.MAX_GROUP_COLUMNS}. For a factor f, write (1 | {name}) + (1 | {name}:f)."
            )
        self.grouping = Grouping(name, memory.levels[_key(name)], tuple(names), tuple(blocks))
        self._position = {level: code for code, level in enumerate(self.grouping.levels)}

    def vectors(
        self, values: Mapping[str, Array], scope: Scope, unseen: Unseen
    ) -> dict[str, pd.Series]:
        """Return the rows' codes and columns, under the grouping's keys."""
        index = scope.index
        codes = np.full(len(index), UNSEEN)
        if len(index) and unseen != "all":
            codes = self._codes(row_levels(self._factors, scope), unseen)
        columns = [column for coding in self._codings for column in coding.build(values, index)]
        vectors = zip(self.grouping.keys, [codes, *columns], strict=True)
        return {key: pd.Series(vector, index, name=key, copy=False) for key, vector in vectors}

    def _codes(self, labels: LabelColumn, unseen: Unseen) -> Array:
        if labels.levels == self.grouping.levels:
            return labels.codes
        known = [self._position.get(level, UNSEEN) for level in labels.levels]
        codes = np.array(known, np.intp)[labels.codes]
        if unseen == "refuse" and (codes == UNSEEN).any():
            raise DataError(
                f"'{self.grouping.name}' has the level {listing(labels[codes == UNSEEN].used())}, "
                "which no training row had. To predict for a new group, pass groups='either'."
            )
        return codes


def group_codings(terms: Sequence[GroupTerm], memory: FormulaState) -> list[GroupCoding]:
    """Gather the terms by their factor, in which a:b is b:a."""
    by_factor: dict[frozenset[str], list[GroupTerm]] = {}
    for term in terms:
        by_factor.setdefault(frozenset(f.name for f in term.factors), []).append(term)
    return [GroupCoding(own, memory) for own in by_factor.values()]


def _key(name: str) -> str:
    """Name a grouping factor's levels apart from those that it has as an ordinary term."""
    return f"|{name}"


def row_levels(factors: Term, scope: Scope) -> LabelColumn:
    """Return each row's level. Several factors give only the combinations that some row has."""
    labels, *others = (as_labels(factor.name, scope.vector(factor)) for factor in factors)
    for inner in others:
        codes, cells = pd.factorize(
            labels.codes.astype(np.int64) * len(inner.levels) + inner.codes, sort=True
        )
        pairs = zip(*(part.tolist() for part in np.divmod(cells, len(inner.levels))), strict=True)
        labels = LabelColumn(
            codes, tuple(f"{labels.levels[a]}:{inner.levels[b]}" for a, b in pairs)
        )
        if len(set(labels.levels)) < len(labels.levels):
            raise DataError(
                f"The labels of {listing(factor.name for factor in factors)} hold ':', so two of "
                "their combinations read the same. Replace that sign."
            )
    return labels

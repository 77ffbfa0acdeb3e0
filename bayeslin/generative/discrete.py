"""The parts whose parameters are tables of probabilities."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import sparse, special

from bayeslin._utils.arrays import Array
from bayeslin.data.frames.matrix import Matrix
from bayeslin.errors import DataError, NoEstimateError, listing
from bayeslin.generative.conjugates import Conjugate, Tables, Values
from bayeslin.generative.part import ClassMembers, Part, Rule, dense, linear, linear_odds, stored
from bayeslin.generative.priors import Priors


@dataclass(frozen=True, eq=False)
class Discrete(Part):
    """A part with one table for each class, over the outcomes that are its terms."""

    conjugate: ClassVar[type[Conjugate]] = Tables

    def counts(self, X: Matrix, labels: ClassMembers) -> Array:
        """Return its tables of counts, with the outcomes on the last axis."""
        raise NotImplementedError

    def learn(self, X: Matrix, labels: ClassMembers, priors: Priors) -> Conjugate:
        counts = self.counts(X, labels)
        return Tables(priors.concentration(counts.shape[-1]), counts)

    def learn_more(self, X: Matrix, labels: ClassMembers, known: Tables) -> Conjugate:
        return replace(known, counts=known.counts + self.counts(X, labels))

    def report(self, values: Values) -> dict[str, Array]:
        return {"coef": values[0].mT}

    def _refuse(self, X: Matrix, is_bad: Callable[[Array], Array], rule: str) -> None:
        if (bad := is_bad(stored(X))).any():
            columns = np.nonzero(bad)[1] if isinstance(X, np.ndarray) else X.indices[bad]
            raise DataError(f"{listing(self.names[j] for j in np.unique(columns))} must {rule}.")


@dataclass(frozen=True, eq=False)
class Shares(Discrete):
    """P(class), which reads no feature."""

    kind: ClassVar[str] = "shares"
    extras: ClassVar[Mapping[str, tuple[str, ...]]] = {"shares": ("class",)}

    def counts(self, X: Matrix, labels: ClassMembers) -> Array:
        return labels.totals

    def averaged_groups(self, X: Matrix, labels: ClassMembers) -> Array:
        return np.zeros_like(labels.codes)

    def report(self, values: Values) -> dict[str, Array]:
        return {"shares": values[0]}

    def rule(self, reported: Mapping[str, Array]) -> Rule:
        logs = np.log(reported["shares"])[..., None]
        return lambda X: logs


def is_not_binary(values: Array) -> Array:
    """Mark the values that are neither 0 nor 1."""
    return (values != 0) & (values != 1)


@dataclass(frozen=True, eq=False)
class Binary(Discrete):
    """Bernoulli features. With `presence`, any positive number counts as 1."""

    presence: bool = False

    kind: ClassVar[str] = "binary"
    meaning: ClassVar[str] = "P(feature = 1 | class) for a binary feature"

    def _ones(self, X: Matrix) -> Matrix:
        if not self.presence:
            rule = 'be 0 or 1, as in training. With features="binary", any positive number is a 1'
            self._refuse(X, is_not_binary, rule)
            return X
        ones = (stored(X) > 0).astype(float)
        if isinstance(X, np.ndarray):
            return ones
        return sparse.csr_array((ones, X.indices, X.indptr), X.shape)

    def counts(self, X: Matrix, labels: ClassMembers) -> Array:
        both = np.empty((2, labels.count, len(self.names)))
        both[1] = labels.sums(self._ones(X))
        np.subtract(labels.totals[:, None], both[1], out=both[0])
        np.maximum(both[0], 0, out=both[0])  # Rounding can leave a count just below 0.
        return np.moveaxis(both, 0, -1)

    def report(self, values: Values) -> dict[str, Array]:
        return {"coef": values[0][..., 1].mT}

    def rule(self, reported: Mapping[str, Array]) -> Rule:
        def form(on: Array, off: Array) -> tuple[Array, ...]:
            return np.subtract(on, off, out=on), off.sum(axis=1)

        score = _in_logs(form, reported["coef"], 1 - reported["coef"])
        return lambda X: score(self._ones(X))

    def zero_factors(self, coef: Array, row: Matrix) -> Array:
        return coef == 1 - dense(self._ones(row)).T


@dataclass(frozen=True, eq=False)
class Words(Discrete):
    """Counts of words, each word drawn on its own from the class's vocabulary.

    The probability is that of the words in their order, so it has no multinomial coefficient.
    """

    kind: ClassVar[str] = "counts"
    meaning: ClassVar[str] = "P(word | class) for a count"

    def _checked(self, X: Matrix) -> Matrix:
        rule = 'not be negative to be counts. For measurements, give features="continuous"'
        if stored(X).min(initial=0) < 0:
            self._refuse(X, lambda values: values < 0, rule)
        return X

    def counts(self, X: Matrix, labels: ClassMembers) -> Array:
        return labels.sums(self._checked(X))

    def rule(self, reported: Mapping[str, Array]) -> Rule:
        score = _in_logs(lambda logs: (logs,), reported["coef"])
        return lambda X: score(self._checked(X))

    def predictive(self, posterior: Tables) -> Rule:
        """Return the Dirichlet-multinomial: Π Γ(a + x) / Γ(a) over Γ(Σa + Σx) / Γ(Σa)."""
        a, total = np.ascontiguousarray(posterior.concentration.T), posterior.total.T
        logs = np.log(a)

        def score(X: Matrix) -> Array:
            X = sparse.csr_array(self._checked(X))
            once = X.data == 1  # Most words occur once, and then the ratio is a itself.
            scores = sparse.csr_array((once * 1.0, X.indices, X.indptr), X.shape) @ logs
            others = np.flatnonzero(~once)
            # Each distinct pair of a word and its count, as one complex key, is worked out once.
            which, pairs = pd.factorize(X.indices[others] + 1j * X.data[others])
            rising = _log_rising(a[pairs.real.astype(int)], pairs.imag[:, None])
            members = np.ones(len(which)), which, np.searchsorted(others, X.indptr)
            scores += sparse.csr_array(members, (X.shape[0], len(pairs))) @ rising
            return (scores - _log_rising(total, X.sum(axis=1)[:, None])).T[None]

        return score

    def zero_factors(self, coef: Array, row: Matrix) -> Array:
        return (coef == 0) & (dense(row).T > 0)


@dataclass(frozen=True, eq=False)
class Keyed(Discrete):
    """A part with one term for each distinct row of its columns.

    Attributes
    ----------
    keys, labels
        Those rows, and their names.
    """

    keys: tuple[Any, ...]
    labels: tuple[str, ...]

    @property
    def terms(self) -> tuple[str, ...]:
        return self.labels

    def find(self, X: Matrix) -> Array:
        """Return each row's position among the terms."""
        raise NotImplementedError

    def counts(self, X: Matrix, labels: ClassMembers) -> Array:
        return labels.tally(self.find(X), len(self.keys))

    def rule(self, reported: Mapping[str, Array]) -> Rule:
        logs = np.log(reported["coef"]).mT
        return lambda X: logs[..., self.find(X)]


@dataclass(frozen=True, eq=False)
class Categorical(Keyed):
    """One feature with a few levels."""

    kind: ClassVar[str] = "categorical"
    meaning: ClassVar[str] = "P(level | class) for a categorical feature"

    @cached_property
    def _levels(self) -> Array:
        return np.array(self.keys, float)[:, 0]

    def find(self, X: Matrix) -> Array:
        values = dense(X)[:, 0]
        found = np.searchsorted(self._levels[:-1], values)
        if (unknown := self._levels[found] != values).any():
            raise DataError(
                f"'{self.names[0]}' has the unknown level "
                f"{listing(np.unique(values[unknown]).tolist())}. Recode or remove those rows."
            )
        return found

    def zero_factors(self, coef: Array, row: Matrix) -> Array:
        return (coef == 0) & (np.arange(len(coef)) == self.find(row))[:, None]


@dataclass(frozen=True, eq=False)
class Cells(Keyed):
    """P(class | x) itself, with a table of its own for each x that was seen.

    Attributes
    ----------
    levels
        For each feature, the levels that its codes stand for; none if it is a number.
    """

    levels: tuple[Any, ...]

    kind: ClassVar[str] = "cells"
    meaning: ClassVar[str] = "P(class | x) for each x that was seen"

    def counts(self, X: Matrix, labels: ClassMembers) -> Array:
        return super().counts(X, labels).T

    def learn_more(self, X: Matrix, labels: ClassMembers, known: Tables) -> Conjugate:
        try:
            return super().learn_more(X, labels, known)
        except NoEstimateError:
            raise DataError(
                "The new rows hold an x that Counting has no table for, and update() adds none. "
                "Fit the model again on all the rows."
            ) from None

    def averaged_groups(self, X: Matrix, labels: ClassMembers) -> Array:
        return self.find(X)

    def report(self, values: Values) -> dict[str, Array]:
        return {"coef": values[0]}

    @cached_property
    def _index(self) -> pd.MultiIndex:
        return pd.MultiIndex.from_arrays(np.array(self.keys, float).T)

    def find(self, X: Matrix) -> Array:
        rows = dense(X)
        found: Array = self._index.get_indexer(pd.MultiIndex.from_arrays(rows.T))
        if found.min() < 0:
            x = name_cell(self.names, self.levels, rows[found.argmin()])
            raise NoEstimateError(
                f"Counting has never seen ({x}), so it has no estimate there. The training rows "
                f"hold {len(self.keys):,} distinct values of x. NaiveBayes, LDA and logistic "
                "regression generalise to others."
            )
        return found


@dataclass(frozen=True, eq=False)
class Coin(Cells):
    """P(class) with no features, which is one table for all the rows."""

    kind: ClassVar[str] = "coin"
    meaning: ClassVar[str] = "the probability of a class"

    def find(self, X: Matrix) -> Array:
        return np.zeros(X.shape[0], int)


def name_cell(names: tuple[str, ...], levels: tuple[Any, ...], row: Array) -> str:
    """Spell out one value of x."""
    return ", ".join(
        f"{name}={known[int(value)] if known else format(value, '.15g')}"
        for name, known, value in zip(names, levels, row, strict=True)
    )


def _log_rising(a: Array, x: Array) -> Array:
    """Return the log of the rising factorial, a (a + 1) ... (a + x - 1)."""
    return special.gammaln(a + x) - special.gammaln(a)


def _in_logs(form: Callable[..., tuple[Array, ...]], *chances: Array) -> Rule:
    """Return the linear rule that `form` makes of the logs of probabilities, with 0 log 0 = 0."""
    if all(table.min() > 0 for table in chances):
        return linear_odds(*form(*map(np.log, chances)))
    finite = linear_odds(*form(*(np.log(np.where(table > 0, table, 1)) for table in chances)))
    zeros = linear(*form(*((table <= 0) * 1.0 for table in chances)))
    return lambda X: np.where(zeros(X) > 0, -np.inf, finite(X))

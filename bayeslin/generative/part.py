"""One independent factor of a classifier's probability."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from bayeslin._utils.arrays import Array
from bayeslin._utils.threads import parallel_map
from bayeslin.data.frames.matrix import Matrix
from bayeslin.generative.conjugates import Conjugate, Values
from bayeslin.generative.priors import Priors
from bayeslin.limits import require_memory

_FEWEST_THREADED = 1 << 18  # Values. On fewer, handing out the work takes longer than doing it.

Rule = Callable[[Matrix], Array]
"""Turns a part's columns of some rows into its log probability, as (points, classes, rows).

It may leave out any term that is the same for all classes.
"""


@dataclass(frozen=True)
class ClassMembers:
    """The training rows' classes, by position among `count` of them, and their weights."""

    codes: Array
    count: int
    weights: Array | None

    @cached_property
    def totals(self) -> Array:
        """Each class's weight."""
        return np.bincount(self.codes, self.weights, self.count).astype(float)

    def effective(self, groups: Array) -> "ClassMembers":
        """Scale sampling weights so that each group's sum to its effective size, (Σw)² / Σw².

        A weighted mean then has the variance of a plain mean of that many rows (Kish's formula).
        """
        assert self.weights is not None
        scales = np.bincount(groups, self.weights) / np.bincount(groups, self.weights**2)
        return replace(self, weights=self.weights * scales[groups])

    def each(self, function: Callable[[int], Any], work: int) -> list[Any]:
        """Call a function for each class, on threads if it has this many values to work on."""
        return list((parallel_map if work > _FEWEST_THREADED else map)(function, range(self.count)))

    def sums(self, X: Matrix) -> Array:
        """Return each class's weighted sum of rows, as (classes, columns)."""
        weights = np.ones(len(self.codes)) if self.weights is None else self.weights
        if self.count == 2:  # Two passes are quicker than grouping the values by class.
            return np.array(self.each(lambda code: (weights * (self.codes == code)) @ X, X.size))
        if isinstance(X, np.ndarray):
            members = (weights, self.codes, np.arange(len(X) + 1))
            return sparse.csc_array(members, (self.count, len(X))) @ X
        lengths = np.diff(X.indptr)
        data = X.data if self.weights is None else X.data * np.repeat(self.weights, lengths)
        rows = np.repeat(self.codes.astype(X.indices.dtype), lengths)
        return sparse.coo_array((data, (rows, X.indices)), (self.count, X.shape[1])).toarray()

    def tally(self, outcomes: Array, size: int) -> Array:
        """Return how often each class had each outcome, as (classes, size)."""
        counts = np.bincount(self.codes * size + outcomes, self.weights, self.count * size)
        return counts.reshape(self.count, size).astype(float)


@dataclass(frozen=True, eq=False)
class Part:
    """How some features depend on the class. It holds no parameters.

    Attributes
    ----------
    columns, names
        The positions and the names of the features that it reads.
    """

    columns: Array
    names: tuple[str, ...]

    kind: ClassVar[str]
    conjugate: ClassVar[type[Conjugate]]
    extras: ClassVar[Mapping[str, tuple[str, ...]]] = {}  # Its arrays beside coef, with their dims.
    meaning: ClassVar[str] = ""
    registry: ClassVar[dict[str, type["Part"]]] = {}

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            cls.registry[cls.kind] = cls

    @property
    def terms(self) -> tuple[str, ...]:
        """The labels of its rows of coef."""
        return self.names

    def select(self, features: Matrix) -> Matrix:
        """Return its own columns."""
        return features if len(self.columns) == features.shape[1] else features[:, self.columns]

    def learn(self, X: Matrix, labels: ClassMembers, priors: Priors) -> Conjugate:
        """Return its prior with the sufficient statistics of its columns."""
        raise NotImplementedError

    def learn_more(self, X: Matrix, labels: ClassMembers, known: Any) -> Conjugate:
        """Return what `learn` gave, with more rows added, among which a class may be absent."""
        raise NotImplementedError

    def learn_effective(self, X: Matrix, labels: ClassMembers, priors: Priors) -> Conjugate:
        """Return `learn` under sampling weights: the same averages, with their true precision."""
        return self.learn(X, labels.effective(self.averaged_groups(X, labels)), priors)

    def averaged_groups(self, X: Matrix, labels: ClassMembers) -> Array:
        """Return each row's group, where an estimate is an average over one group."""
        return labels.codes

    def report(self, values: Values) -> dict[str, Array]:
        """Return its rows of "coef", as (..., terms, classes), and its extras."""
        raise NotImplementedError

    def rule(self, reported: Mapping[str, Array]) -> Rule:
        """Return its log probability at some points, given as `report` gives them."""
        raise NotImplementedError

    def predictive(self, posterior: Any) -> Rule:
        """Return the log of its probability averaged over the posterior, as one point."""
        return self.rule(self.report((posterior.mean()[None],)))

    def zero_factors(self, coef: Array, row: Matrix) -> Array:
        """Mark the entries of its coef that give one row a probability of 0."""
        return np.zeros(coef.shape, bool)

    def to_dict(self) -> dict[str, Any]:
        """Return the part as JSON values."""
        plain = {item.name: getattr(self, item.name) for item in fields(self)}
        arrays = {name: at.tolist() for name, at in plain.items() if isinstance(at, np.ndarray)}
        return {"kind": self.kind} | plain | arrays

    @staticmethod
    def from_dict(plain: Mapping[str, Any]) -> "Part":
        """Undo `to_dict`, for any kind of part."""
        given: dict[str, Any] = {
            name: tuple(at) if isinstance(at, list) else at for name, at in plain.items()
        }
        cls, given["columns"] = Part.registry[given.pop("kind")], np.array(plain["columns"], int)
        return cls(**given)


def dense(X: Matrix) -> Array:
    """Return a matrix as an array."""
    if isinstance(X, np.ndarray):
        return X
    way_out = "NaiveBayes keeps binary features and counts sparse."
    require_memory(8 * X.shape[0] * X.shape[1], "These features as a dense matrix", way_out)
    return X.toarray()


def stored(X: Any) -> Array:
    """Return the values that a matrix holds, which leaves out a sparse one's zeros."""
    return X if isinstance(X, np.ndarray) else X.data


def linear(weights: Array, constant: Array | float = 0.0) -> Rule:
    """Return X w + constant, for (points, terms, classes) and (points, classes)."""
    points, terms, classes = weights.shape
    matrix = np.ascontiguousarray(weights.transpose(1, 0, 2)).reshape(terms, -1)
    return lambda X: ((X @ matrix).reshape(-1, points, classes) + constant).transpose(1, 2, 0)


def linear_odds(weights: Array, constant: Array | float = 0.0) -> Rule:
    """Return `linear` up to a term that the classes share. Two classes then take one product."""
    if weights.shape[-1] != 2:
        return linear(weights, constant)
    second, shift = linear(np.diff(weights)), np.reshape(constant, (*np.shape(constant), 1))
    return lambda X: second(X) * np.array([[0], [1]]) + shift

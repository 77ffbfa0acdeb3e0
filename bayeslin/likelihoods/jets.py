"""Values that carry their first and second derivatives: forward-mode differentiation, row by row.

A wrapper such as censoring is a short formula in the densities and tails of the family that it
wraps. Written in jets, that one formula gives the log density, the score and the Hessian.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations, combinations_with_replacement, product
from typing import Any, TypeAlias

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin.likelihoods.special import log1mexp

Pair: TypeAlias = tuple[str, str]

# Five-point differences at this step are wrong by about 1e-11, from truncation and rounding alike.
_STEP = 2e-3
# The multiples of the step, and their weights in the first and in the second derivative.
_CENTRAL = np.array([[-2, -1, 1, 2], [1, -8, 8, -1], [-1, 16, 16, -1]]) / [[1], [12], [12]]
_FORWARD = np.array([[1, 2, 3, 4], [48, -36, 16, -3], [-104, 114, -56, 11]]) / [[1], [12], [12]]


@dataclass(frozen=True, eq=False)
class Jet:
    """A value with its derivatives by name. Those that are left out are zero.

    Attributes
    ----------
    value, first
        The value, and its derivative in each variable. All broadcast against each other.
    second
        The second derivative in each sorted pair of variables, or None if they are not wanted.
    """

    value: Any
    first: Mapping[str, Any] = field(default_factory=dict)
    second: Mapping[Pair, Any] | None = field(default_factory=dict)

    __array_ufunc__ = None  # An array on the left of an operator then defers to the jet.

    @classmethod
    def variable(cls, name: str, value: Any, order: int) -> "Jet":
        """Return a variable that tracks derivatives up to an order of 0, 1 or 2."""
        return cls(value, {name: 1.0} if order else {}, None if order == 1 else {})

    def __add__(self, other: Any) -> "Jet":
        if not isinstance(other, Jet):
            return Jet(self.value + other, self.first, self.second)
        second = None
        if self.second is not None and other.second is not None:
            second = _sums([*self.second.items(), *other.second.items()])
        first = _sums([*self.first.items(), *other.first.items()])
        return Jet(self.value + other.value, first, second)

    def __mul__(self, other: Any) -> "Jet":
        if not isinstance(other, Jet):
            return self._each(lambda part: part * other)
        return chain(
            self.value * other.value, [self, other], [other.value, self.value], {(0, 1): 1}
        )

    def __neg__(self) -> "Jet":
        return self._each(np.negative)

    def __sub__(self, other: Any) -> "Jet":
        return self + -other

    def __rsub__(self, other: Any) -> "Jet":
        return -self + other

    def __truediv__(self, other: Any) -> "Jet":
        return self * (1 / other)

    def __rtruediv__(self, other: Any) -> "Jet":
        inverse = 1 / self.value
        return self.map(inverse, lambda: (-(inverse**2), 2 * inverse**3)) * other

    __radd__, __rmul__ = __add__, __mul__

    def map(self, value: Any, derivatives: Callable[[], Sequence[Any]]) -> "Jet":
        """Return f of this jet, given f's value here and a way to its two derivatives."""
        if not self.first:
            return Jet(value)
        first, second = derivatives()
        return chain(value, [self], [first], {(0, 0): second})

    def exp(self) -> "Jet":
        """Return e^x."""
        value = np.exp(self.value)
        return self.map(value, lambda: (value, value))

    def log(self) -> "Jet":
        """Return log x."""
        return self.map(np.log(self.value), lambda: (1 / self.value, -1 / self.value**2))

    def log1m(self) -> "Jet":
        """Return log(1 - x)."""
        rest = 1 - self.value
        return self.map(np.log1p(-self.value), lambda: (-1 / rest, -1 / rest**2))

    def log1mexp(self) -> "Jet":
        """Return log(1 - e^x) for x <= 0: the log of a log probability's complement."""

        def derivatives() -> tuple[Any, Any]:
            odds = np.exp(self.value) / -np.expm1(self.value)
            return -odds, -odds * (1 + odds)

        return self.map(log1mexp(-self.value), derivatives)

    def substitute(self, name: str, inner: "Jet") -> "Jet":
        """Return this jet with one of its variables replaced by a function of others."""
        names = list(self.first)
        order = 1 if self.second is None else 2
        arguments = [inner if at == name else Jet.variable(at, 0.0, order) for at in names]
        second = {
            (names.index(a), names.index(b)): at for (a, b), at in (self.second or {}).items()
        }
        return chain(self.value, arguments, list(self.first.values()), second)

    def take(self, rows: Array) -> "Jet":
        """Return some of the rows."""
        return self._each(lambda part: of_rows(part, rows))

    def _each(self, function: Callable[[Any], Any]) -> "Jet":
        return _combined(function, [self])


def of_rows(values: Any, rows: Array) -> Any:
    """Return some rows of what has one value a row, and anything else as it is."""
    return values[..., rows] if np.ndim(values) and np.shape(values)[-1] > 1 else values


def chain(
    value: Any,
    arguments: Sequence[Jet],
    first: Sequence[Any],
    second: Mapping[tuple[int, int], Any],
) -> Jet:
    """Return f of some jets by the chain rule, given f's own derivatives, each pair once."""
    own = list(zip(arguments, first, strict=True))
    gradient = _sums((name, by * at) for jet, by in own for name, at in jet.first.items())
    if any(jet.second is None for jet in arguments):
        return Jet(value, gradient, None)
    terms = [(pair, by * at) for jet, by in own for pair, at in (jet.second or {}).items()]
    for (i, j), by in second.items():
        for one, other in dict.fromkeys([(i, j), (j, i)]):
            both = product(arguments[one].first.items(), arguments[other].first.items())
            terms += [((a, b), by * by_a * by_b) for (a, by_a), (b, by_b) in both if a <= b]
    return Jet(value, gradient, _sums(terms))


def where(condition: Any, one: Jet, other: Jet) -> Jet:
    """Return the first jet where a condition holds, and the other elsewhere."""
    if np.all(condition):
        return one
    return _combined(lambda a, b: np.where(condition, a, b), [one, other])


def assembled(like: Array, parts: Sequence[tuple[Any, Jet]]) -> Jet:
    """Return a jet in the shape of an array, from (rows, jet) parts. Later parts overwrite."""

    def assemble(*values: Any) -> Array:
        whole = np.empty_like(like, float)
        for (rows, _), part in zip(parts, values, strict=True):
            whole[..., rows] = part
        return whole

    return _combined(assemble, [jet for _, jet in parts])


def log_sums(terms: Jet, lengths: Array) -> Jet:
    """Return log Σ e^x over each run of consecutive rows, given the runs' lengths of 1 or more."""
    starts = np.cumsum(lengths) - lengths
    largest = np.maximum.reduceat(terms.value, starts, axis=-1)
    scaled = (terms - np.repeat(largest, lengths, axis=-1)).exp()
    return scaled._each(lambda part: np.add.reduceat(part, starts, axis=-1)).log() + largest


def concatenated(parts: Sequence[Jet]) -> Jet:
    """Join the rows of some jets whose derivatives all have their values' shapes."""
    return _combined(lambda *values: np.concatenate(values, axis=-1), parts)


def differenced(
    function: Callable[..., Array],
    arguments: Sequence[Jet],
    units: Sequence[Any],
    forward: Any = False,
) -> Jet:
    """Return a function of jets, with its own derivatives from five-point differences.

    It serves where there is no closed form, as for an incomplete gamma function in its shape.

    Parameters
    ----------
    function, arguments
        The function of the arguments' values, and the arguments.
    units
        For each argument, a change over which the function stays smooth.
    forward
        Where no argument may be lowered, because one of them is at or near its bound.
    """
    at, steps = [jet.value for jet in arguments], [_STEP * unit for unit in units]
    value, moving = function(*at), [i for i, jet in enumerate(arguments) if jet.first]

    def along(*moved: int) -> tuple[Array, Array]:
        """Return the first and the second difference, for one step in each of these arguments."""
        first, second = np.zeros_like(value), np.zeros_like(value)
        for weights in zip(_FORWARD.T, _CENTRAL.T, strict=True):
            multiple, in_first, in_second = map(np.where, [forward] * 3, *weights)
            near = (x + multiple * steps[i] if i in moved else x for i, x in enumerate(at))
            change = function(*near) - value
            first, second = first + in_first * change, second + in_second * change
        return first, second

    own = {i: along(i) for i in moving}
    second = {(i, i): own[i][1] / steps[i] ** 2 for i in moving}
    if all(jet.second is not None for jet in arguments):
        for i, j in combinations(moving, 2):
            second[i, j] = (along(i, j)[1] - own[i][1] - own[j][1]) / (2 * steps[i] * steps[j])
    first = [own[i][0] / steps[i] if i in own else 0.0 for i in range(len(arguments))]
    return chain(value, arguments, first, second)


def unpacked(jet: Jet, names: Sequence[str]) -> tuple[dict[str, Array], dict[Pair, Array]]:
    """Return every derivative in these variables, in the value's shape. Pairs keep their order."""

    def full(part: Any) -> Array:
        return part if np.shape(part) == jet.value.shape else part + np.zeros_like(jet.value)

    first = {name: full(jet.first.get(name, 0.0)) for name in names}
    if jet.second is None:
        return first, {}
    pairs = combinations_with_replacement(names, 2)
    return first, {(a, b): full(jet.second.get((min(a, b), max(a, b)), 0.0)) for a, b in pairs}


def _sums(terms: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
    totals: dict[Any, Any] = {}
    for key, term in terms:
        totals[key] = totals[key] + term if key in totals else term
    return totals


def _combined(function: Callable[..., Any], jets: Sequence[Jet]) -> Jet:
    """Apply a linear function to the values of some jets, and likewise to each derivative."""

    def by_key(parts: list[Any]) -> dict[Any, Any]:
        keys = dict.fromkeys(key for part in parts for key in part)
        return {key: function(*(part.get(key, 0.0) for part in parts)) for key in keys}

    seconds = [jet.second for jet in jets]
    return Jet(
        function(*(jet.value for jet in jets)),
        by_key([jet.first for jet in jets]),
        None if None in seconds else by_key(seconds),
    )

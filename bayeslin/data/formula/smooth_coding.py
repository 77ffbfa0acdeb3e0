"""Turns a smooth into ordinary columns, which have no penalty, and the basis of a group term.

With the spline's functions B, whose penalty is the identity, and the linear functions N, a curve is
N w + Z u where Z = (B - [1 N] A) Q / c. Over the training rows, A makes Z orthogonal to N, the
rotation Q makes Z'Z diagonal, and c gives a row of Z a mean squared length of 1. None of the three
changes the penalty's form, so the effects u are independent with one standard deviation.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import compress

import numpy as np

from bayeslin import limits
from bayeslin._utils.arrays import Array
from bayeslin.data.design.grouping import Grouping
from bayeslin.data.formula import splines
from bayeslin.data.formula.factors import FormulaState
from bayeslin.data.formula.smooth_terms import SmoothTerm, least_dimension
from bayeslin.data.formula.transforms import State
from bayeslin.errors import DataError, listing

WIGGLE = "wiggle"  # The one term of a smooth's grouping.
# Rows show no curvature if less than this share of the basis's sum of squares is off their line.
_STRAIGHT = 1e-20
_SPANNED = 1e-7  # A column counts as made of others if this share of its length is left.


@dataclass(frozen=True, eq=False)
class Curve:
    """One smooth with one smoothing parameter. A factor in `by` gives one for each level.

    Attributes
    ----------
    coding
        The term that it belongs to.
    grouping
        Its penalised part.
    level
        Its position among the levels of `by`, or None.
    linear
        The names of its unpenalised columns, each with its position among [1, x, z].
    transform
        The matrix that takes [1, x, z, B] to Z.
    root
        The R factor of its unpenalised and penalised columns over the training rows.
    ranges
        The least and the greatest value of each variable in its rows, as (2, variables).
    """

    coding: "SmoothCoding"
    grouping: Grouping
    level: int | None
    linear: Mapping[str, int]
    transform: Array
    root: Array
    ranges: Array

    @property
    def name(self) -> str:
        """Such as "s(x)", "s(x):z" or "s(x):g[a]"."""
        return self.grouping.name

    def columns(self, points: Array) -> Array:
        """Return the unpenalised and then the penalised columns, as (points, columns)."""
        raw = self.coding.raw(points)
        return np.vstack([raw[list(self.linear.values())], self.transform.T @ raw]).T


class SmoothCoding:
    """The columns of one s(), from the state that `learn_smooth` gave.

    Attributes
    ----------
    term
        What the formula says.
    curves
        One for each level of a factor in `by`, and otherwise one.
    k
        The dimension of the basis, which is at most the number of distinct points.
    can_grow
        Whether there are enough distinct points for a larger basis.
    """

    def __init__(self, term: SmoothTerm, memory: FormulaState) -> None:
        self.term, self._state = term, memory.states[term.factor.name]
        state, variables = self._state, tuple(argument.name for argument in term.arguments)
        self._spline = splines.Spline(term.kind, state["knots"], state["weights"])
        count = self._spline.weights.shape[1]
        self.k = count + len(variables) + 1
        self.can_grow = bool(state["distinct"] > self.k)
        functions, labels = tuple(range(1, count + 1)), ("1", *variables)
        self.curves: list[Curve] = []
        for at, (name, level) in enumerate(_curve_names(term, memory).items()):
            possible = _unpenalised(term, memory)
            kept = [j for j in possible if [at, j] not in state["spanned"]]
            columns = [possible.index(j) for j in kept] + [len(possible) + j for j in range(count)]
            linear = {f"{name}[{labels[j]}]": j for j in kept}
            grouping = Grouping(name, functions, (WIGGLE,), ((0,),), True, variables, (*linear,))
            root = state["roots"][at][:, columns]
            transform, limits_seen = state["transforms"][at], state["ranges"][at]
            self.curves.append(Curve(self, grouping, level, linear, transform, root, limits_seen))

    def leave_out_spanned(
        self, values: Mapping[str, Array], others: list[Array], constant: bool
    ) -> list[Array]:
        """Note in the state which unpenalised columns the `others` span, and return them all."""
        centred = _points(self.term, values) - self._state["center"]
        lines = [np.ones(len(centred)), *centred.T]
        own = {
            (at, j): lines[j] * _multiplier(self.term, values, curve.level)
            for at, curve in enumerate(self.curves)
            for j in curve.linear.values()
        }
        if own and (others or self.term.by):
            columns = np.array([*others, *own.values()])
            sizes = np.linalg.norm(columns[len(others) :], axis=1)
            columns -= constant * columns.mean(axis=1, keepdims=True)
            left = np.zeros(len(columns))
            left[: len(centred)] = np.abs(np.linalg.qr(columns.T, mode="r").diagonal())
            spanned = left[len(others) :] <= _SPANNED * sizes
            self._state["spanned"] = [list(place) for place in compress(own, spanned)]
        return list(own.values())

    @property
    def knots(self) -> Array:
        """The knots in the data's units. Those of a surface are training points."""
        return self._state["center"] + self._state["scale"] * self._spline.knots

    def raw(self, points: Array) -> Array:
        """Return [1, x, z, B] at some points, as (columns, points)."""
        return _raw(self._spline, points - self._state["center"], self._state["scale"])

    def vectors(
        self, values: Mapping[str, Array], raw: Array | None = None
    ) -> tuple[list[Array], dict[str, Array]]:
        """Return the rows' unpenalised columns, and their vectors under the groupings' keys."""
        points = _points(self.term, values)
        if raw is None:
            _require_memory(self.term, len(points), self.k, len(self.curves))
            raw = self.raw(points)
        columns: list[Array] = []
        vectors: dict[str, Array] = {}
        for curve in self.curves:
            by = _multiplier(self.term, values, curve.level)
            own = raw if self.term.by is None else raw * by
            columns += [own[at].copy() for at in curve.linear.values()]
            every = [*(curve.transform.T @ own), *points.T, by]
            vectors |= dict(zip(curve.grouping.keys, every, strict=True))
        return columns, vectors


def learn_smooth(
    term: SmoothTerm, values: Mapping[str, Array], weights: Array | None, memory: FormulaState
) -> tuple[State, Array]:
    """Return a smooth's state, and `SmoothCoding.raw` of the rows."""
    for factor in term.factors:
        if factor.name in memory.bases or (factor.name in memory.levels and factor is not term.by):
            raise DataError(
                f"'{term.factor.name}' needs '{factor.name}' to be one column of numbers. For a "
                "curve for each level of a factor, write s(x, by=g)."
            )
    points, names = _points(term, values), _curve_names(term, memory)
    _require_memory(term, len(points), term.k, len(names))
    weights = np.ones(len(points)) if weights is None else weights
    shares = weights / weights.sum()
    center = shares @ points
    centred = points - center
    scale = float(np.abs(centred).max()) or 1.0
    try:
        spline, distinct = _spline(term, centred / scale, center, scale)
    except DataError as error:
        raise DataError(f"Cannot compute '{term.factor.name}'. {error}") from None
    raw, possible = _raw(spline, centred, scale), _unpenalised(term, memory)
    # A smooth sums to zero over all the rows, unless a number multiplies it.
    means = np.zeros(len(raw)) if 0 in possible else raw @ shares
    transforms, roots, ranges = [], [], []
    for name, level in names.items():
        by = _multiplier(term, values, level)
        rows = slice(None) if by.all() else by != 0
        transform, root = _decorrelated(name, raw[:, rows], by[rows], shares[rows], means, possible)
        transforms.append(transform)
        roots.append(root)
        ranges.append([points[rows].min(axis=0), points[rows].max(axis=0)])
    state: State = {"center": center, "scale": scale, "distinct": distinct, "spanned": []}
    state |= {"knots": spline.knots, "weights": spline.weights, "ranges": np.array(ranges)}
    state |= {"transforms": np.array(transforms), "roots": np.array(roots)}
    return state, raw


def _spline(
    term: SmoothTerm, points: Array, center: Array, scale: float
) -> tuple[splines.Spline, int]:
    """Learn the spline on standardised points, and count the distinct ones, which bound its k."""
    if term.period:
        ends = (np.array(term.period)[:, None] - center) / scale
        if points.min() < ends[0] or points.max() > ends[1]:
            raise DataError(f"Some values lie outside its knots, {listing(term.period)}.")
        points = np.vstack([points, ends])
    # As complex numbers, pairs are sorted far faster than as the rows of a matrix.
    packed = np.ascontiguousarray(points).view(complex if points.shape[1] == 2 else float)
    distinct = np.unique(packed).view(float).reshape(-1, points.shape[1])
    if len(distinct) < (least := least_dimension(term.kind, points.shape[1])):
        raise DataError(
            f"It has {len(distinct)} distinct value(s), and a curve needs {least}. "
            "Use the variable as an ordinary term."
        )
    k = min(term.k, len(distinct))
    if term.kind != "tp":
        return splines.cubic(term.kind, distinct, k), len(distinct)
    if points.shape[1] == 2 and np.linalg.matrix_rank(distinct - distinct[0]) < 2:
        raise DataError("Its points lie on one line. Use a smooth of one of the variables.")
    return splines.thin_plate(distinct, k, scale), len(distinct)


def _decorrelated(
    name: str, raw: Array, by: Array, shares: Array, means: Array, linear: list[int]
) -> tuple[Array, Array]:
    """Return a curve's `transform` and `root`, given the rows in which it is not zero."""
    total = shares.sum()
    weighted = raw * (by * np.sqrt(shares / (total or 1)))
    transform = np.eye(len(raw))
    transform[0] -= means
    first = 1 + max(linear, default=1)  # The spline's functions follow the constant and variables.
    N, B = weighted[linear], transform[:, first:].T @ weighted
    sizes = np.sqrt(np.vecdot(N, N))[:, None]
    N /= np.where(sizes > 0, sizes, 1)
    among = N @ N.T
    along = np.linalg.lstsq(among, N @ B.T)[0]
    whole = np.vdot(B, B)
    B -= along.T @ N
    squares, rotation = np.linalg.eigh(B @ B.T)
    squares, rotation = squares[::-1].clip(0), rotation[:, ::-1]
    if squares.sum() <= _STRAIGHT * whole:
        raise DataError(
            f"'{name}' has too few distinct values in its rows for a curve. Merge levels, or use "
            "the variable as an ordinary term."
        )
    transform[linear, first:] -= along / np.where(sizes > 0, sizes, 1)
    root = np.diag(np.r_[np.zeros(len(linear)), np.sqrt(squares / squares.sum())])
    values, vectors = np.linalg.eigh(among)
    root[: len(linear), : len(linear)] = (sizes * vectors * np.sqrt(values.clip(0))).T
    return transform[:, first:] @ rotation / np.sqrt(squares.sum()), root


def _raw(spline: splines.Spline, centred: Array, scale: float) -> Array:
    count = centred.shape[1]
    raw = np.empty((1 + count + spline.weights.shape[1], len(centred)))
    raw[0], raw[1 : 1 + count], raw[1 + count :] = 1, centred.T, spline(centred / scale).T
    return raw


def _points(term: SmoothTerm, values: Mapping[str, Array]) -> Array:
    return np.array([values[argument.name] for argument in term.arguments], float).T


def _curve_names(term: SmoothTerm, memory: FormulaState) -> dict[str, int | None]:
    """Return each curve's name, with its position among the levels of `by`."""
    if term.by is None:
        return {term.name: None}
    name = f"{term.name}:{term.by.name}"
    if term.by.name not in memory.levels:
        return {name: None}
    return {f"{name}[{level}]": at for at, level in enumerate(memory.levels[term.by.name])}


def _multiplier(term: SmoothTerm, values: Mapping[str, Array], level: int | None) -> Array:
    """Return what multiplies a curve in each row: 1, a number, or whether the row has its level."""
    if term.by is None:
        return np.ones(len(values[term.arguments[0].name]))
    by = values[term.by.name]
    return np.asarray(by if level is None else by == level, float)


def _unpenalised(term: SmoothTerm, memory: FormulaState) -> list[int]:
    """Return the positions among [1, x, z] of the functions that a curve has without a penalty."""
    constant = term.by is not None and term.by.name not in memory.levels
    return list(range(not constant, 1 + len(term.arguments) * (term.kind != "cc")))


def _require_memory(term: SmoothTerm, rows: int, k: int, curves: int) -> None:
    limits.require_memory(
        8.0 * k * (rows * (curves + 3) + 2 * k * curves),
        f"'{term.factor.name}'",
        "Lower k, or merge the levels of by.",
    )

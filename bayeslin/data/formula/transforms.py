"""The formula functions that learn from the training rows and remember what they learned.

Each takes a `TransformInput`, whose points have a column for each argument. It fills an empty state
and only reads a full one. Its options are literals, which `check_options` has seen at parse time.
"""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from bayeslin import limits
from bayeslin._utils.arguments import check_choice
from bayeslin._utils.arrays import Array
from bayeslin.data.design.spread import Spread
from bayeslin.data.formula.kernels import KINDS, Kernel, KernelMap, squared_distances
from bayeslin.errors import DataError, SpecError, listing

State: TypeAlias = dict[str, Any]

# Beyond this, copies would cost more than the fit, and knots are placed by the rows alone.
_MOST_REPEATED_ROWS = 1_000_000


class TransformInput(NamedTuple):
    """What a transform works on. `copies` says whether the weights are frequencies."""

    points: Array
    weights: Array | None
    copies: bool
    state: State


class Basis(NamedTuple):
    """Several columns, stacked one a row, and whether they add up to a constant."""

    columns: Array
    first_label: int = 1
    spans_intercept: bool = False


def _scale(given: TransformInput, center: Any = True, scale: Any = True, ddof: float = 1) -> Array:
    x, state = given.points[:, 0], given.state
    if not state:
        spread = Spread.of(x, given.weights)
        state.update((spread if given.copies else spread.by_rows()).state(center, scale, ddof))
    return np.asarray((x - float(state["center"])) / float(state["scale"]))


def _center(given: TransformInput) -> Array:
    return _scale(given, scale=False)


def _repeated(given: TransformInput) -> Array:
    """Return the first argument, with each row as often as its whole frequency weight says."""
    x, weights = given.points[:, 0], given.weights
    if weights is None or not given.copies or weights.sum() > _MOST_REPEATED_ROWS:
        return x
    return x if (weights % 1).any() else np.repeat(x, weights.astype(int))


def _formulaic_basis(name: str, given: TransformInput, width: int, **options: Any) -> Array:
    """Run one of formulaic's bases. It learns from as many copies of a row as its weight says."""
    from formulaic.transforms import TRANSFORMS

    transform: Any = TRANSFORMS[name]
    x, state = given.points[:, 0], given.state
    repeated = _repeated(given)
    limits.require_memory(32 * len(repeated) * width, f"{name}()", "Ask for fewer columns.")
    if len(repeated) > len(x):
        transform(repeated, **options, _state=state)
    basis = transform(x, **options, _state=state)
    return np.array(list(basis.values())) if isinstance(basis, dict) else np.asarray(basis).T


def _poly(given: TransformInput, degree: int = 1, raw: bool = False) -> Basis:
    if not (raw or given.state) and (distinct := len(np.unique(given.points))) <= degree:
        raise DataError(f"It has {distinct} distinct values, so the degree must be less than that.")
    columns = _formulaic_basis("poly", given, degree, degree=degree, raw=raw)
    return Basis(columns, first_label=0 if raw else 1)


def _untied_knots(
    x: Array, count: int, degree: int, lower: float | None, upper: float | None
) -> list[float] | None:
    """Return knots at quantiles of the distinct values, if ties spoil the quantiles of the rows.

    In a column that is mostly zero, several quantiles are zero. A knot on a boundary gives a basis
    function that vanishes everywhere, and more than `degree` knots in one place give a jump.
    """
    lower, upper = x.min() if lower is None else lower, x.max() if upper is None else upper
    x = x[(lower <= x) & (x <= upper)]
    distinct = np.unique(x)
    if count < 1 or len(distinct) <= count + degree:  # No knots could give so many columns.
        return None
    shares = np.linspace(0, 1, count + 2)[1:-1]
    usual, repeats = np.unique(np.quantile(x, shares), return_counts=True)
    if lower < usual[0] and usual[-1] < upper and repeats.max() <= degree:
        return None
    return np.quantile(distinct, shares).tolist()


def _bs(
    given: TransformInput,
    df: int | None = None,
    knots: list[float] | None = None,
    degree: int = 3,
    include_intercept: bool = False,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    extrapolation: str = "extend",
) -> Basis:
    if df and knots is None and not given.state:
        count = df - degree - include_intercept
        if knots := _untied_knots(_repeated(given), count, degree, lower_bound, upper_bound):
            df = None
    columns = _formulaic_basis(
        "bs",
        given,
        (df or len(knots or ())) + 2 * degree,
        df=df,
        knots=knots and sorted(knots),
        degree=degree,
        include_intercept=include_intercept,
        lower_bound=lower_bound,
        upper_bound=upper_bound,
        extrapolation=extrapolation,
    )
    lower, *inner, upper = given.state["knots"][degree:-degree]
    if lower >= upper or not all(lower < knot < upper for knot in inner):
        raise DataError(
            f"Its knots {listing(inner)} must lie strictly between {lower} and {upper}. "
            "Lower df, or give other knots=."
        )
    return Basis(columns, 0 if include_intercept else 1, spans_intercept=include_intercept)


def _cubic(
    name: str,
    given: TransformInput,
    df: int | None = None,
    knots: list[float] | None = None,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    constraints: str | None = None,
    extrapolation: str = "extend",
) -> Basis:
    columns = _formulaic_basis(
        name,
        given,
        2 * ((df or len(knots or ())) + 2),
        df=df,
        knots=knots,
        lower_bound=lower_bound,
        upper_bound=upper_bound,
        constraints=constraints,
        extrapolation=extrapolation,
    )
    return Basis(columns, spans_intercept=constraints is None)


def _choose_centers(points: Array, count: int) -> Array:
    """Pick centres: evenly over one column's range, or each the farthest row from the others."""
    if points.shape[1] == 1 and count > 1:
        return np.unique(np.linspace(points.min(), points.max(), count))[:, None]
    points = np.unique(points, axis=0)
    chosen = [squared_distances(points, points.mean(axis=0, keepdims=True)).argmin()]
    nearest = np.full(len(points), np.inf)
    for _ in range(min(count, len(points)) - 1):
        nearest = np.minimum(nearest, squared_distances(points, points[chosen[-1:]])[:, 0])
        chosen.append(nearest.argmax())
    return points[chosen]


def _rbf(given: TransformInput, centers: Any = 10, width: float | None = None) -> Basis:
    """Gaussian bumps exp(-|x - centre|^2 / (2 width^2))."""
    points, state = given.points, given.state
    if not state:
        if isinstance(centers, int):
            centers = _choose_centers(points, centers)
        centers = np.array(centers, dtype=float).reshape(len(centers), -1)
        if centers.shape[1] != points.shape[1]:
            raise DataError(f"Each centre needs {points.shape[1]} coordinates.")
        if width is None:  # Take the mean distance from a centre to its nearest neighbour.
            apart = np.sqrt(squared_distances(centers, centers))
            width = float(np.where(apart > 0, apart, np.inf).min(axis=1).mean())
            if width == np.inf:
                raise DataError("It has only one distinct centre. Give width=.")
        state.update(centers=centers, width=width)
    limits.require_memory(24 * len(points) * len(state["centers"]), "rbf()", "Use fewer centers.")
    return Basis(np.exp(squared_distances(state["centers"], points) / (-2 * state["width"] ** 2)))


def _kernel(
    given: TransformInput,
    kind: str = "rbf",
    gamma: float | None = None,
    degree: int = 3,
    coef0: float = 1,
    rank: int | None = None,
    remainder: bool = True,
) -> Basis:
    points, state = given.points, given.state
    kernel, training = Kernel(kind, gamma, degree, coef0), not state
    if training:
        learned = KernelMap.learn(kernel, points, rank)
        state.update(landmarks=learned.landmarks, projection=learned.projection)
    phi = KernelMap(kernel, state["landmarks"], state["projection"])
    return Basis((phi.with_remainder(points, training=training) if remainder else phi(points)).T)


SCALINGS: dict[str, Callable[..., Any]] = {
    "center": _center,
    "scale": _scale,
    "standardize": _scale,
}
BASES: dict[str, Callable[..., Any]] = {
    "poly": _poly,
    "bs": _bs,
    "cr": partial(_cubic, "cr"),
    "cc": partial(_cubic, "cc"),
    "rbf": _rbf,
    "kernel": _kernel,
}
STATEFUL = SCALINGS | BASES
MULTIVARIATE = ("rbf", "kernel")

_Rule: TypeAlias = tuple[str, Callable[[Any], bool]]


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)


def _is_list(value: Any, test: Callable[[Any], bool] = _is_number) -> bool:
    return (
        isinstance(value, list)
        and 0 < len(value) <= limits.MAX_BASIS_COLUMNS
        and all(map(test, value))
    )


def _count(most: int) -> _Rule:
    return f"a whole number from 1 to {most:,}", lambda v: type(v) is int and 1 <= v <= most


def _choice(*choices: str) -> _Rule:
    return f"one of {listing(choices)}", lambda v: v in choices


_WIDTH = _count(limits.MAX_BASIS_COLUMNS)
_FLAG: _Rule = "True or False", lambda v: type(v) is bool
_RULES: dict[str, _Rule] = {
    **dict.fromkeys(("raw", "include_intercept", "remainder"), _FLAG),
    **dict.fromkeys(("lower_bound", "upper_bound"), ("a number", _is_number)),
    **dict.fromkeys(("gamma", "width"), ("above zero", lambda v: _is_number(v) and v > 0)),
    **dict.fromkeys(("ddof", "coef0"), ("zero or more", lambda v: _is_number(v) and v >= 0)),
    "center": ("True, False or a number", lambda v: isinstance(v, int | float)),
    "scale": ("True, False or above zero", lambda v: type(v) is bool or (_is_number(v) and v > 0)),
    "degree": _count(limits.MAX_DEGREE),
    "df": _WIDTH,
    "rank": _count(limits.MAX_KERNEL_RANK),
    "knots": ("a list of numbers", _is_list),
    "centers": (
        f"{_WIDTH[0]} or a list of points",
        lambda v: _WIDTH[1](v) or _is_list(v) or _is_list(v, _is_list),
    ),
    "kind": _choice(*KINDS),
    "constraints": _choice("center"),
    "extrapolation": _choice("extend", "clip", "raise"),
}


def check_options(function: str, given: list[Any], named: Mapping[str, Any]) -> dict[str, Any]:
    """Match a transform's literal arguments to its options, and check each one's value."""
    _, *parameters = inspect.signature(STATEFUL[function]).parameters.values()
    defaults = {parameter.name: parameter.default for parameter in parameters}
    options = dict(zip(defaults, given, strict=False))
    if len(options) < len(given) or options.keys() & named:
        raise SpecError(f"{function}() has too many arguments. It takes {listing(defaults)}.")
    options.update(named)
    for name, value in options.items():
        check_choice(f"option of {function}()", name, defaults)
        wanted, test = _RULES[name]
        if value is not defaults[name] and not test(value):
            raise SpecError(f"In {function}(), {name} must be {wanted}, not {value!r}.")
    return options

"""What a formula says of a smooth: s(x), s(x, z), and their options."""

from dataclasses import dataclass
from typing import Any, Self

from bayeslin import limits
from bayeslin.data.formula.expressions import SMOOTH, Call, Expression
from bayeslin.errors import SpecError, listing, unknown

_KINDS = ("tp", "cr", "cc")
_DEFAULT_K = {1: 10, 2: 30}  # These are mgcv's, by the number of variables.


@dataclass(frozen=True, eq=False)
class SmoothTerm:
    """One s() of a formula.

    Attributes
    ----------
    factor
        The whole call, whose text is the key of its state.
    arguments, by
        What it is a function of, and the factor or the number that multiplies it.
    kind, k
        The kind of spline and the dimension of its basis, before it is centred.
    period
        The two ends of a cyclic smooth, if they are not those of the data.
    """

    factor: Expression
    arguments: tuple[Expression, ...]
    by: Expression | None
    kind: str
    k: int
    period: tuple[float, float] | None

    @classmethod
    def of(cls, factor: Expression) -> Self:
        """Check the options of a call of s()."""
        assert isinstance(factor.node, Call)
        options, text = dict(factor.node.options), factor.name[:80]
        arguments, by = options.pop("arguments"), options.pop("by")
        for name in sorted(options.keys() - {"k", "bs", "knots"}):
            raise SpecError(unknown(f"option of '{text}'", name, ["k", "bs", "by", "knots"]))
        kind, count = options.get("bs", "tp"), len(arguments)
        if kind not in _KINDS:
            advice = " For a random effect, write (1 | g)." if kind == "re" else ""
            raise SpecError(f"In '{text}', bs must be one of {listing(_KINDS)}.{advice}")
        if not 0 < count <= (2 if kind == "tp" else 1):
            raise SpecError(
                f"'{text}' has {count} variables. A smooth takes one, or two if bs is 'tp'."
            )
        k, least = options.get("k", _DEFAULT_K[count]), least_dimension(kind, count)
        if type(k) is not int or not least <= k <= limits.MAX_BASIS_COLUMNS:
            raise SpecError(
                f"In '{text}', k must be a whole number from {least} to "
                f"{limits.MAX_BASIS_COLUMNS:,}, not {k!r}."
            )
        return cls(factor, arguments, by, kind, k, _period(text, kind, options.get("knots")))

    @property
    def name(self) -> str:
        """The call without its options, such as "s(x, z)"."""
        return f"{SMOOTH}({', '.join(argument.name for argument in self.arguments)})"

    @property
    def factors(self) -> tuple[Expression, ...]:
        """All that must be evaluated on the rows."""
        return (*self.arguments, self.by) if self.by else self.arguments


def is_smooth(factor: Expression) -> bool:
    """Tell whether a factor is a call of s()."""
    return isinstance(factor.node, Call) and factor.node.function == SMOOTH


def least_dimension(kind: str, variables: int) -> int:
    """Return the smallest k that leaves a smooth something to penalise."""
    return variables + 2 + (kind == "cc")


def _period(text: str, kind: str, ends: Any) -> tuple[float, float] | None:
    if ends is None:
        return None
    numbers = isinstance(ends, list) and all(type(end) in (int, float) for end in ends)
    if kind != "cc" or not numbers or len(ends) != 2 or ends[0] >= ends[1]:
        raise SpecError(
            f"In '{text}', knots gives the two ends of a cycle, as in "
            "s(hour, bs='cc', knots=[0, 24])."
        )
    return float(ends[0]), float(ends[1])

"""Reads from a formula which columns are products or powers, and what each is built from.

A numeric factor is known by its leading term: ``I((x - 3)**2 / 10)`` is x² / 10 plus lower powers.
Whatever is no polynomial, such as ``log(x)``, counts as a variable of its own.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin.data.design.matrix import Columns
from bayeslin.data.formula.encoder import FormulaEncoder
from bayeslin.data.formula.expressions import Call, Expression, Node
from bayeslin.data.frames.table import Encoder


class Monomial(NamedTuple):
    """A coefficient times a product of variables, each to a whole power."""

    coefficient: float
    powers: Counter[str]


@dataclass(frozen=True, eq=False)
class Product:
    """Some columns: each column of the crossed `factors`, times one monomial.

    Attributes
    ----------
    columns
        Their positions in the design.
    factors, has_basis
        The categorical factors and the bases, such as splines, and whether any is a basis.
    coefficient, powers
        The monomial.
    """

    columns: Array
    factors: frozenset[str]
    has_basis: bool
    coefficient: float
    powers: Counter[str]

    @property
    def degree(self) -> int:
        """The sum of the powers."""
        return self.powers.total()

    @property
    def is_compound(self) -> bool:
        """Whether a variable is multiplied by a factor, by another variable or by itself."""
        return self.degree + bool(self.factors) > 1


def products(encoder: Encoder | None, columns: Columns) -> list[Product]:
    """Return a formula's terms as products, kernels apart. Arrays have no known structure."""
    if not isinstance(encoder, FormulaEncoder):
        return []
    memory, position = encoder.memory, {name: at for at, name in enumerate(columns.terms)}
    found = []
    for term in encoder.expansion.terms:
        name = ":".join(factor.name for factor in term)
        if name in encoder.isotropic:
            continue
        numeric = [f for f in term if f.name not in memory.levels and f.name not in memory.bases]
        raw = [factor for factor in term if _is_raw_polynomial(factor.node)]
        factors = frozenset(f.name for f in term if f not in numeric and f not in raw)
        for chosen in product(*(_raw_powers(f, memory.bases[f.name][0]) for f in raw)):
            own = [c for c in encoder.groups.get(name, ()) if all(tag in c for tag, _ in chosen)]
            parts = [*(_leading(f.node) for f in numeric), *(power for _, power in chosen)]
            if own:
                index = np.array([position[column] for column in own])
                has_basis = not memory.bases.keys().isdisjoint(factors)
                found.append(Product(index, factors, has_basis, *_multiplied(parts)))
    return found


def lower_orders(terms: Sequence[Product], constant: Array) -> dict[Product, Array]:
    """Return the columns that a change of origin would add to each product that has any.

    Moving x's origin adds a multiple of g to g:x. That stays within the design only if g is a term,
    whose columns may need those of its own factors, and the `constant` ones, to span every level.
    """
    by_variable: dict[str | None, list[Product]] = defaultdict(list)
    for term in terms:
        by_variable[min(term.powers, default=None)].append(term)
    found = {}
    for term in terms:
        lower = [
            other
            for variable in (None, *term.powers)
            for other in (by_variable[variable] if term.is_compound else ())
            if other.factors <= term.factors and other.powers < term.powers
        ]
        spanned = [other.powers for other in lower if other.factors == term.factors]
        if parts := [other.columns for other in lower if other.powers in spanned]:
            has_constant = not term.factors or Counter() in spanned
            found[term] = np.unique(np.concatenate([*parts, *[constant] * has_constant]))
    return found


def _is_raw_polynomial(node: Node) -> bool:
    return isinstance(node, Call) and node.function == "poly" and node.options.get("raw", False)


def _raw_powers(factor: Expression, degree: int) -> Iterator[tuple[str, Monomial]]:
    """Yield the name and the monomial of each column of ``poly(x, raw=True)``."""
    assert isinstance(factor.node, Call)
    for at in range(degree):
        yield f"{factor.name}[{at}]", _raised(_leading(factor.node.arguments[0]), at + 1)


def _leading(node: Node) -> Monomial:
    """Return the term of an expression that has the highest powers."""
    if isinstance(node, int | float):
        return Monomial(float(node), Counter())
    if isinstance(node, Call):
        match node.function, [_leading(argument) for argument in node.arguments]:
            case "positive" | "negative" | "center", [inner] if inner.powers:
                return inner  # Only the coefficient's size matters.
            case "multiply", parts:
                return _multiplied(parts)
            case "divide", [top, bottom] if bottom.coefficient and not bottom.powers:
                return Monomial(top.coefficient / bottom.coefficient, top.powers)
            case "square", [base]:
                return _raised(base, 2)
            case "power" | "pow", [base, (power, variables)] if not variables and _whole(power):
                return _raised(base, int(power))
            case "negative", [inner]:
                return Monomial(-inner.coefficient, inner.powers)
            case "add" | "subtract", [left, right] if not (left.powers or right.powers):
                sign = 1 if node.function == "add" else -1
                return Monomial(left.coefficient + sign * right.coefficient, Counter())
            case "add" | "subtract", [left, right] if left.powers > right.powers:
                return left
            case "add" | "subtract", [left, right] if left.powers < right.powers:
                return right
    return Monomial(1.0, Counter([_key(node)]))


def _key(node: Node) -> str:
    """Return text that is the same for every occurrence of an expression."""
    if isinstance(node, Call):
        return f"{node.function}({', '.join(map(_key, node.arguments))}, {node.options})"
    return repr(getattr(node, "text", node))


def _whole(power: float) -> bool:
    return power > 0 and power.is_integer()


def _multiplied(parts: Sequence[Monomial]) -> Monomial:
    powers = sum((part.powers for part in parts), Counter())
    return Monomial(prod(part.coefficient for part in parts), powers)


def _raised(base: Monomial, power: int) -> Monomial:
    powers = Counter({variable: own * power for variable, own in base.powers.items()})
    with np.errstate(over="ignore"):
        return Monomial(float(np.float64(base.coefficient) ** power), powers)

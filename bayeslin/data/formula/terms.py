"""A formula becomes a response and a list of terms.

formulaic tokenises the text, and parses it once each factor has passed the allowlist and been
swapped for a placeholder. The tree is multiplied out here, where its growth can be bounded.
"""

import math
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from itertools import chain, combinations, product
from typing import Any, TypeAlias

from bayeslin import limits
from bayeslin.data.formula.expressions import Expression, column, parse_expression
from bayeslin.data.formula.group_terms import GroupText, split_group_terms
from bayeslin.data.formula.smooth_terms import SmoothTerm, is_smooth
from bayeslin.data.formula.syntax import QUOTED, check_size
from bayeslin.errors import SpecError

Term: TypeAlias = tuple[Expression, ...]
# Terms in order, each under the set of its factors, since a:b is b:a. The empty term is 1.
_Terms: TypeAlias = dict[frozenset[Expression], Term]


@dataclass(frozen=True, eq=False)
class GroupTerm:
    """The terms `columns`, whose coefficients vary between the combinations of `factors`."""

    columns: tuple[Term, ...]
    intercept: bool
    factors: Term
    independent: bool

    @property
    def name(self) -> str:
        """The grouping factor's name."""
        return ":".join(factor.name for factor in self.factors)


@dataclass(frozen=True, eq=False)
class Formula:
    """A parsed formula.

    Attributes
    ----------
    tree
        formulaic's tree of the right side.
    placeholders
        The factor that each leaf of the tree stands for.
    has_dot
        Whether the formula uses `.` for all other columns.
    group_terms
        The terms such as (x | g), which are not in the tree.
    """

    text: str
    response: Expression | None
    tree: Any
    placeholders: dict[str, Expression]
    has_dot: bool
    group_terms: tuple[GroupTerm, ...] = ()

    @cached_property
    def grouping_variables(self) -> tuple[str, ...]:
        """The columns that the grouping factors read."""
        return _variables(factor for term in self.group_terms for factor in term.factors)


@dataclass(frozen=True, eq=False)
class ExpandedTerms:
    """A formula's terms, lowest order first, once `.` is known to stand for `others`.

    The smooths are not among `terms`.
    """

    formula: Formula
    others: tuple[str, ...]
    terms: tuple[Term, ...]
    intercept: bool
    smooths: tuple[SmoothTerm, ...] = ()

    @cached_property
    def factors(self) -> tuple[Expression, ...]:
        """The distinct factors of the terms, of the group terms' columns and of the smooths."""
        varying = (term.columns for term in self.formula.group_terms)
        smoothed = (smooth.factors for smooth in self.smooths)
        return tuple(dict.fromkeys(chain.from_iterable(chain(self.terms, *varying, smoothed))))

    @cached_property
    def feature_variables(self) -> tuple[str, ...]:
        """The columns that the factors read."""
        return _variables(self.factors)

    @cached_property
    def variables(self) -> tuple[str, ...]:
        """All the columns that the right side reads."""
        return tuple(dict.fromkeys([*self.feature_variables, *self.formula.grouping_variables]))


def _variables(factors: Iterable[Expression]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for factor in factors for name in factor.variables))


def parse_formula(text: str) -> Formula:
    """Check a formula against the allowlist and the limits, and parse it."""
    if not isinstance(text, str):
        raise SpecError(f"The formula must be text such as 'y ~ x', not {type(text).__name__}.")
    return _parse(text)


@lru_cache(maxsize=128)
def _parse(text: str) -> Formula:
    from formulaic.errors import FormulaicError

    check_size(text, limits.MAX_FORMULA_LENGTH)
    plain, grouped = split_group_terms(text)
    try:
        pieces, placeholders = _swap_factors(plain)
        if pieces.count("~") != 1:
            raise SpecError(f"The formula '{text[:80]}' needs one '~', as in 'y ~ x'.")
        left, right = pieces[: pieces.index("~")], pieces[pieces.index("~") + 1 :]
        if not right:
            raise SpecError("The formula has no right side. Write 'y ~ 1' for an intercept alone.")
        tree = _parser().get_ast(" ".join(["~", *right]))
    except FormulaicError:
        raise SpecError(
            f"Cannot read the formula '{text[:80]}'. Join terms with + - * : / or **, put "
            "backticks around a name with spaces or signs, and put arithmetic inside I()."
        ) from None
    if left and (len(left) > 1 or left[0] not in placeholders):
        raise SpecError(
            "The left side of a formula is one column or expression. Put backticks around a name "
            "with spaces or signs, and arithmetic inside I()."
        )
    response = placeholders[left[0]] if left else None
    group_terms = tuple(term for written in grouped for term in _group_terms(written, response))
    return Formula(text, response, tree, placeholders, "others" in right, group_terms)


def _group_terms(written: GroupText, response: Expression | None) -> list[GroupTerm]:
    """Return one term for each factor on the right of the bar, where a/b is a and a:b."""
    sides = [_parse(f"~ {side}") for side in written[:2]]
    columns, factors = (expand(side, ()) for side in sides)
    if columns.smooths or factors.smooths:
        raise SpecError("A group term cannot hold a smooth. Write s(x, by=g) for a curve a level.")
    nested = any(side.has_dot or side.group_terms for side in sides)
    if nested or not factors.terms or not (columns.terms or columns.intercept):
        raise SpecError(
            f"The group term ({written.columns[:40]} | {written.factors[:40]}) needs 1 or some "
            "columns on the left of its bar, and a column, a:b or a/b on the right."
        )
    if response and response.name in (f.name for f in (*columns.factors, *factors.factors)):
        raise SpecError(f"The response '{response.name}' is also in a group term.")
    return [
        GroupTerm(columns.terms, columns.intercept, term, written.independent)
        for term in factors.terms
    ]


@cache
def _parser() -> Any:
    from formulaic.parser import DefaultFormulaParser

    return DefaultFormulaParser()


def _swap_factors(text: str) -> tuple[list[str], dict[str, Expression]]:
    """Return the tokens, with a placeholder for each checked factor, and what each stands for."""
    from formulaic.parser.algos import tokenize

    # The tokeniser would count brackets inside quotes, so it gets quotes with filler in them.
    masked = re.sub(
        QUOTED, lambda match: match[0][0] + "x" * (len(match[0]) - 2) + match[0][0], text
    )
    pieces: list[str] = []
    known: dict[str, tuple[str, Expression]] = {}
    for token in tokenize(masked):
        kind, end = token.kind and token.kind.value, (token.source_end or 0) + 1
        if token.token == ".":
            pieces.append("others")
        elif kind in ("name", "python"):
            source = text[end - len(token.token) : end]
            factor = column(source) if kind == "name" else parse_expression(source)
            if not factor.variables:
                raise SpecError(f"The term '{factor.name[:80]}' uses no column of the data.")
            placeholder, first = known.setdefault(factor.name, (f"f{len(known)}", factor))
            if first.node != factor.node:
                raise SpecError(f"'{factor.name}' is both a column and an expression. Rename it.")
            pieces.append(placeholder)
        else:
            pieces += _punctuation(kind, token.token)
    return pieces, dict(known.values())


def _punctuation(kind: str | None, token: str) -> list[str]:
    if "|" in token:
        raise SpecError(
            "Put a group term in brackets, and add it to the others: 'y ~ x + (1 | group)'."
        )
    if kind == "value" and re.fullmatch("[0-9]{1,9}", token):
        return [str(int(token))]
    if token == "in":
        return ["%in%"]
    if kind != "value" and re.fullmatch(r"[-+*/:^~()]{1,8}", token):
        return [piece for piece in re.split("(~)", token) if piece]
    raise SpecError(
        f"'{token[:40]}' is not allowed between the terms of a formula. Put backticks around a "
        "column's name, and arithmetic or comparisons inside I()."
    )


@lru_cache(maxsize=128)
def expand(formula: Formula, others: tuple[str, ...]) -> ExpandedTerms:
    """Multiply a formula out, with `.` standing for the columns `others`."""
    terms = _Algebra(formula, others).terms(formula.tree)
    intercept = terms.pop(frozenset(), None) is not None
    if formula.response and frozenset([formula.response]) in terms:
        raise SpecError(f"The response '{formula.response.name}' is also on the right side.")
    smooths = tuple(
        _smooth(terms.pop(key), formula) for key in list(terms) if any(map(is_smooth, key))
    )
    ordered = tuple(sorted(terms.values(), key=len))
    return ExpandedTerms(formula, others, ordered, intercept, smooths)


def _smooth(term: Term, formula: Formula) -> SmoothTerm:
    if len(term) > 1:
        raise SpecError(
            f"'{':'.join(factor.name for factor in term)[:80]}' crosses a smooth with another "
            "term. Write g + s(x, by=g) for a curve a level, or s(x, z) for a surface."
        )
    smooth = SmoothTerm.of(term[0])
    if formula.response and formula.response.name in (each.name for each in smooth.factors):
        raise SpecError(f"The response '{formula.response.name}' is also in '{smooth.name}'.")
    return smooth


def spelling_among(text: str, terms: Collection[str]) -> str:
    """Return the name of the term that `text` writes another way, or else `text`."""
    if text in terms:
        return text
    try:
        (term,) = expand(parse_formula(f"~ {text}"), ()).terms
    except ValueError:  # It is no formula, or not one term.
        return text
    parts = sorted(":".join(factor.name for factor in term).split(":"))
    return next((name for name in terms if sorted(name.split(":")) == parts), text)


class _Algebra:
    """Wilkinson's operators on sets of terms, with one budget for all the terms that they form."""

    def __init__(self, formula: Formula, others: tuple[str, ...]) -> None:
        self.placeholders = formula.placeholders
        named = {factor.name: factor for factor in formula.placeholders.values()}
        self.others = [named.get(factor.name, factor) for factor in map(column, others)]
        self.budget = limits.MAX_TERMS

    def terms(self, tree: Any, depth: int = 0) -> _Terms:
        if depth > limits.MAX_EXPRESSION_DEPTH:
            raise SpecError("The formula's operators nest too deeply. Simplify it.")
        pending = []  # A long sum is a deep tree, so a loop walks down its left edge.
        while len(getattr(tree, "args", ())) == 2:
            pending.append((tree.operator.symbol, tree.args[1]))
            tree = tree.args[0]
        if not hasattr(tree, "args"):
            terms = self.leaf(tree.token)
        elif tree.operator.symbol == "-":
            raise SpecError("A '-' needs terms on its left to remove from. Write I(-x) to negate.")
        else:
            terms = self.terms(tree.args[0], depth + 1)
        for symbol, right in reversed(pending):
            if symbol in ("**", "^"):
                terms = self.power(terms, getattr(right, "token", ""))
            else:
                terms = self.combine(symbol, terms, self.terms(right, depth + 1))
        return terms

    def leaf(self, token: str) -> _Terms:
        if token == "others":
            return self.form(len(self.others), ([(factor,)] for factor in self.others))
        if token == "1":
            return {frozenset(): ()}
        if token not in self.placeholders:
            raise SpecError(
                f"The number {token} is not a term. Put arithmetic inside I(), or backticks "
                "around a column's name."
            )
        return {frozenset([self.placeholders[token]]): (self.placeholders[token],)}

    def combine(self, symbol: str, left: _Terms, right: _Terms) -> _Terms:
        if symbol == "-":
            for key in right:
                left.pop(key, None)
            return left
        if symbol == "in":
            symbol, left, right = "/", right, left
        if symbol == "/":
            parents = tuple(chain.from_iterable(left.values()))
            right = self.form(len(right), product([parents], right.values()))
        elif symbol != "+":
            crossed = self.form(len(left) * len(right), product(left.values(), right.values()))
            if symbol == ":":
                return crossed
            right = self.combine("+", right, crossed)
        for key, term in right.items():
            left.setdefault(key, term)
        return left

    def power(self, base: _Terms, exponent: str) -> _Terms:
        if not exponent.isdigit() or len(base) == 1:
            raise SpecError(
                "Between terms, ** crosses a sum with itself, as in (a + b + c)**2. "
                "Write I(x**2) for a column's square."
            )
        terms: _Terms = {}
        for order in range(1, min(int(exponent), len(base)) + 1):
            self.spend(math.comb(len(base), order))
        for order in range(1, min(int(exponent), len(base)) + 1):
            self.combine("+", terms, self.form(0, combinations(base.values(), order)))
        return terms

    def spend(self, count: int) -> None:
        self.budget -= count
        if self.budget < 0:
            raise SpecError(
                f"The formula expands beyond the limit of {limits.MAX_TERMS:,} terms. "
                "Cross fewer columns, or use kernel() or Model.from_arrays."
            )

    def form(self, count: int, products: Iterable[Iterable[Term]]) -> _Terms:
        """Multiply each of `count` groups of terms into one term."""
        self.spend(count)
        terms: _Terms = {}
        for group in products:
            term = tuple(dict.fromkeys(chain.from_iterable(group)))
            if len(term) > limits.MAX_INTERACTION_ORDER:
                raise SpecError(
                    f"A term crosses more than the limit of {limits.MAX_INTERACTION_ORDER} "
                    "factors. Cross fewer, or use kernel()."
                )
            terms.setdefault(frozenset(term), term)
        return terms

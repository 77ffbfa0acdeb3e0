"""The allowlist: an expression becomes a tree of known operations, or it is refused.

Nothing here or later calls `eval`. What has no node below cannot happen.
"""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any, TypeAlias

from bayeslin.data.formula.contrasts import CONTRASTS, Contrast
from bayeslin.data.formula.functions import ADVICE, ELEMENTWISE
from bayeslin.data.formula.syntax import Word, read_tree
from bayeslin.data.formula.transforms import BASES, MULTIVARIATE, STATEFUL, check_options
from bayeslin.errors import SpecError, unknown

SMOOTH = "s"
_FACTOR_FUNCTIONS = ("C", "factor", "as.factor")
_OPERATORS: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "mod",
    ast.Pow: "power",
    ast.USub: "negative",
    ast.UAdd: "positive",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
    **dict.fromkeys((ast.And, ast.BitAnd), "logical_and"),
    **dict.fromkeys((ast.Or, ast.BitOr), "logical_or"),
    **dict.fromkeys((ast.Not, ast.Invert), "logical_not"),
}


@dataclass(frozen=True)
class Call:
    """An elementwise function, a stateful transform, or "in", applied to its arguments.

    A transform's `text` is the key of its state.
    """

    function: str
    arguments: tuple["Node", ...]
    options: dict[str, Any] = field(default_factory=dict)
    text: str = ""


Node: TypeAlias = Call | Word | str | int | float | bool


@dataclass(frozen=True, eq=False)
class Expression:
    """One factor of a formula, or a role.

    Attributes
    ----------
    name
        The text in formulaic's spelling.
    node
        What to compute.
    contrast, levels
        What C() says: how to code the values as a factor, and their levels if it lists them.
    """

    name: str
    node: Node
    contrast: Contrast | None = None
    levels: tuple[Any, ...] | None = None

    @cached_property
    def variables(self) -> tuple[str, ...]:
        """The columns that it reads."""
        return tuple(dict.fromkeys(n.text for n in _walk(self.node) if isinstance(n, Word)))

    @property
    def transforms(self) -> list[Call]:
        """Its stateful transforms, inner ones first."""
        return [n for n in _walk(self.node) if isinstance(n, Call) and n.function in STATEFUL]


def _walk(node: Node) -> Iterator[Node]:
    if isinstance(node, Call):
        for argument in node.arguments:
            yield from _walk(argument)
    yield node


def column(name: str) -> Expression:
    """Return the expression that reads one column."""
    return Expression("`Intercept`" if name == "Intercept" else name, Word(name))


@lru_cache(maxsize=256)
def parse_expression(text: str) -> Expression:
    """Check an expression against the allowlist, and return it ready to evaluate."""
    tree, atoms = read_tree(text)
    return _Checker(atoms).expression(tree)


@dataclass(frozen=True)
class _Checker:
    atoms: dict[str, Any]

    def expression(self, tree: ast.expr) -> Expression:
        name = ast.unparse(tree)
        if isinstance(tree, ast.Call) and self.word(tree.func) in _FACTOR_FUNCTIONS:
            return self.factor(name, tree)
        if isinstance(tree, ast.Call) and self.word(tree.func) == "relevel":
            return self.releveled(name, tree)
        if isinstance(tree, ast.Call) and self.word(tree.func) == SMOOTH:
            return self.smooth(name, tree)
        node = self.call(tree, outermost=True) if isinstance(tree, ast.Call) else self.node(tree)
        is_column = isinstance(tree, ast.Name) and isinstance(node, Word)
        return column(self.word(tree)) if is_column else Expression(name, node)

    def word(self, tree: ast.expr) -> str:
        """Return a plain name, or "" for anything else."""
        atom = self.atoms[tree.id] if isinstance(tree, ast.Name) else None
        return atom.text if isinstance(atom, Word) else ""

    def node(self, tree: ast.expr) -> Node:
        match tree:
            case ast.Name(id=spelling) if self.atoms[spelling] is not None:
                return self.atoms[spelling]
            case ast.UnaryOp(op=op, operand=operand):
                return Call(_OPERATORS[type(op)], (self.node(operand),))
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
                return Call(_OPERATORS[type(op)], (self.node(left), self.node(right)))
            case ast.BoolOp(op=op, values=values):
                return _join(_OPERATORS[type(op)], [self.node(value) for value in values])
            case ast.Compare(left=left, ops=ops, comparators=others) if len(ops) <= 2:
                if len(ops) == 2 and not isinstance(others[0], ast.Name):
                    self.node(others[0])  # A fault within the middle term is reported first.
                    raise SpecError(_brackets_advice(tree))
                links = zip([left, *others], ops, others, strict=False)
                return _join("logical_and", [self.comparison(*link) for link in links])
            case ast.Compare():
                raise SpecError(_brackets_advice(tree))
            case ast.Call():
                return self.call(tree, outermost=False)
        raise SpecError(
            f"'{ast.unparse(tree)[:80]}' is not allowed in a formula, which may hold columns, "
            "numbers, arithmetic, comparisons and the listed functions. Add a column to the data."
        )

    def comparison(self, left: ast.expr, op: ast.cmpop, right: ast.expr) -> Node:
        for side in (left, right):  # Python reads a > 1 & b as a > (1 & b), which nobody means.
            if isinstance(side, ast.BinOp) and isinstance(side.op, ast.BitAnd | ast.BitOr):
                raise SpecError(_brackets_advice(side))
        if isinstance(op, ast.In | ast.NotIn):
            test = Call("in", (self.node(left),), {"among": self.scalars(right)})
            return test if isinstance(op, ast.In) else Call("logical_not", (test,))
        return Call(_OPERATORS[type(op)], (self.node(left), self.node(right)))

    def call(self, tree: ast.Call, *, outermost: bool) -> Node:
        written = self.word(tree.func) or ast.unparse(tree.func)
        function = written.removeprefix("np.").removeprefix("numpy.")
        if written in (*_FACTOR_FUNCTIONS, "relevel", SMOOTH, *BASES) and not outermost:
            raise SpecError(f"{written}() makes several columns, so nothing can be applied to it.")
        if written in STATEFUL:
            return self.transform(written, tree)
        if written not in ("I", "Q") and function not in ELEMENTWISE:
            if advice := ADVICE.get(written.rpartition(".")[2]):
                raise SpecError(f"'{ast.unparse(tree)[:80]}' is not allowed here. {advice}")
            known = ["I", "C", "Q", SMOOTH, *STATEFUL, *ELEMENTWISE]
            raise SpecError(unknown("formula function", written[:80], known))
        counts = ELEMENTWISE[function][1] if function in ELEMENTWISE else (1,)
        if tree.keywords or len(tree.args) not in counts:
            raise SpecError(f"{written}() takes {counts[-1]} unnamed argument(s).")
        arguments = tuple(self.node(argument) for argument in tree.args)
        if function == "Q":
            if not isinstance(arguments[0], str):
                raise SpecError("Q() takes a column's name in quotes.")
            return Word(arguments[0])
        return arguments[0] if function == "I" else Call(function, arguments)

    def transform(self, function: str, tree: ast.Call) -> Call:
        if not tree.args:
            raise SpecError(f"{function}() needs a column as its first argument.")
        count = len(tree.args) if function in MULTIVARIATE else 1
        arguments = tuple(self.node(argument) for argument in tree.args[:count])
        if not all(Expression("", argument).variables for argument in arguments):
            raise SpecError(f"{function}() takes columns first, and then options by name.")
        options = check_options(function, *self.literals(tree, skip=count))
        return Call(function, arguments, options, ast.unparse(tree))

    def smooth(self, name: str, tree: ast.Call) -> Expression:
        """Read s(), whose options hold its variables and `by` as expressions of their own."""
        by = [self.expression(each.value) for each in tree.keywords if each.arg == "by"]
        others = [each for each in tree.keywords if each.arg != "by"]
        _, options = self.literals(ast.Call(tree.func, [], others), skip=0)
        arguments = tuple(self.expression(argument) for argument in tree.args)
        nodes = tuple(each.node for each in (*arguments, *by))
        nested = any(isinstance(node, Call) and node.function == SMOOTH for node in nodes)
        constant = not all(each.variables for each in (*arguments, *by))
        if nested or constant or len(by) > 1 or "arguments" in options:
            raise SpecError(
                f"Cannot read '{name[:80]}'. Give columns first and then options by name, as in "
                "s(x, k=20, by=g)."
            )
        options |= {"arguments": arguments, "by": by[0] if by else None}
        return Expression(name, Call(SMOOTH, nodes, options, name))

    def factor(self, name: str, tree: ast.Call) -> Expression:
        given = dict(zip(("data", "contrasts"), tree.args, strict=False))
        named = {str(keyword.arg): keyword.value for keyword in tree.keywords}
        if len(tree.args) not in (1, 2) or named.keys() - ({"contrasts", "levels"} - given.keys()):
            raise SpecError(f"Cannot read '{name[:80]}'. Write C(x, contrasts, levels=[...]).")
        given |= named
        levels = self.scalars(given["levels"]) if "levels" in given else None
        if levels and len(set(levels)) < len(levels):
            raise SpecError(f"'{name[:80]}' lists a level twice.")
        contrast = self.contrast(given["contrasts"]) if "contrasts" in given else Contrast()
        return Expression(name, self.node(given["data"]), contrast, levels)

    def releveled(self, name: str, tree: ast.Call) -> Expression:
        given, named = self.literals(tree, skip=1)
        if not tree.args or len(given) + len(named) != 1 or named.keys() - {"ref"}:
            raise SpecError(f"Cannot read '{name[:80]}'. Write relevel(x, ref='level').")
        contrast = Contrast(given=[*given, *named.values()])
        return replace(self.expression(tree.args[0]), name=name, contrast=contrast)

    def contrast(self, tree: ast.expr) -> Contrast:
        if isinstance(tree, ast.List | ast.Dict):
            return Contrast("contr.custom", [self.literal(tree)])
        head = tree.func if isinstance(tree, ast.Call) else tree
        if self.word(head) not in CONTRASTS:
            raise SpecError(unknown("contrast", ast.unparse(head)[:80], CONTRASTS))
        arguments = self.literals(tree, skip=0) if isinstance(tree, ast.Call) else ([], {})
        return Contrast(self.word(head), *arguments)

    def literals(self, tree: ast.Call, *, skip: int) -> tuple[list[Any], dict[str, Any]]:
        named = {str(keyword.arg): self.literal(keyword.value) for keyword in tree.keywords}
        if len(named) < len(tree.keywords):
            raise SpecError(f"'{ast.unparse(tree)[:80]}' gives an option twice.")
        return [self.literal(argument) for argument in tree.args[skip:]], named

    def scalars(self, tree: ast.expr) -> tuple[Any, ...]:
        items = self.literal(tree)
        if (
            isinstance(items, list)
            and items
            and all(isinstance(i, str | int | float) for i in items)
        ):
            return tuple(items)
        raise SpecError(f"'{ast.unparse(tree)[:80]}' must be a list of numbers or quoted text.")

    def literal(self, tree: ast.expr | None) -> Any:
        match tree:
            case ast.Name(id=spelling) if not isinstance(self.atoms[spelling], Word):
                return self.atoms[spelling]
            case ast.UnaryOp(op=ast.USub(), operand=ast.Name(id=spelling)) if spelling[0].isdigit():
                return -self.atoms[spelling]
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return [self.literal(item) for item in items]
            case ast.Call(func=func, args=items, keywords=[]) if self.word(func) == "c":
                return [self.literal(item) for item in items]
            case ast.Dict(keys=keys, values=values) if all(keys):
                pairs = zip(keys, values, strict=True)
                return {str(self.literal(key)): self.literal(value) for key, value in pairs}
        raise SpecError(
            f"'{ast.unparse(tree)[:80] if tree else ''}' must be written out as a number, quoted "
            "text or a list. A formula sees no variables but the data's columns."
        )


def _join(function: str, nodes: list[Node]) -> Node:
    """Fold an associative function over nodes, by halves, so that the tree stays shallow."""
    if len(nodes) == 1:
        return nodes[0]
    half = len(nodes) // 2
    return Call(function, (_join(function, nodes[:half]), _join(function, nodes[half:])))


def _brackets_advice(tree: ast.expr) -> str:
    return (
        f"Put brackets around each comparison near '{ast.unparse(tree)[:80]}': (a > 1) & (b < 2)."
    )

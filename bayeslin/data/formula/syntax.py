"""The text of an expression becomes a Python syntax tree, which is inspected but never run.

Every name, number and string is lifted out first. Python's parser sees only operators, brackets and
placeholders, so columns such as `Sepal.Length`, `class` and `µg` need no quoting.
"""

import ast
import math
import re
from dataclasses import dataclass
from typing import Any

from bayeslin import limits
from bayeslin.errors import SpecError

QUOTED = r"""`[^`]*`|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_TOKEN = re.compile(
    rf"""(?P<quoted>{QUOTED})
    |(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
    |(?P<option>[a-z][a-z_0-9]*\s*=(?!=))
    |(?P<name>[^\W\d][\w.]*)
    |(?P<symbol>%in%|\*\*|//|[<>=!]=|[-+*/%^<>&|~!()\[\]{{}}:,.])
    |(?P<other>\S)""",
    re.VERBOSE,
)
_OPERATORS = {"^": "**", "!": "not", "%in%": "in"} | {w: w for w in ("and", "or", "not", "in")}
_CONSTANTS = {"True": True, "False": False, "TRUE": True, "FALSE": False, "None": None}
_CONSTANTS_OF_NUMPY = {"np.pi": math.pi, "np.e": math.e}


@dataclass(frozen=True)
class Word:
    """The name of a column, a function or a contrast."""

    text: str


def check_size(text: str, most: int) -> None:
    """Refuse text that is too long, or whose brackets nest too deeply."""
    if len(text) > most:
        raise SpecError(
            f"'{text[:40]}...' has {len(text):,} characters, and the limit is {most:,}. "
            "Use '.' for all other columns, or compute the column beforehand."
        )
    depth = 0
    for token in re.findall(rf"{QUOTED}|[][(){{}}]|['\"`]", text):
        depth += (token in "([{") - (token in ")]}")
        if token in "'\"`":
            raise SpecError(f"A quote ({token}) in '{text[:80]}' is never closed.")
        if depth > limits.MAX_NESTING:
            raise SpecError(f"Brackets nest beyond the limit of {limits.MAX_NESTING} levels.")


def _atom(kind: str | None, token: str) -> tuple[str, Any]:
    """Return how a name or a literal is spelt in term names, and what it stands for."""
    if kind == "number":
        number = int(token) if token.isdigit() and len(token) < 20 else float(token)
        if math.isinf(number):
            raise SpecError(f"The number {token[:40]} is too large.")
        return repr(number), number
    if kind == "name":
        return token, (_CONSTANTS | _CONSTANTS_OF_NUMPY).get(token, Word(token))
    inside = token[1:-1]
    if token[0] == "`":
        needless = inside.isidentifier() and inside not in _CONSTANTS | _OPERATORS
        return inside if needless else token, Word(inside)
    string = re.sub(r"\\([\\'\"])", r"\1", inside)
    return repr(string), string


def read_tree(text: str) -> tuple[ast.expr, dict[str, Any]]:
    """Return the tree, whose every leaf is an `ast.Name`, and what each leaf's id stands for."""
    check_size(text, limits.MAX_EXPRESSION_LENGTH)
    atoms: list[tuple[str, Any]] = []
    pieces = []
    for match in _TOKEN.finditer(text):
        kind, token = match.lastgroup, match[0]
        if kind == "other":
            raise SpecError(
                f"The character {token!r} is not allowed in '{text[:80]}'. "
                "Put backticks around a column's name that holds it."
            )
        if kind in ("symbol", "option") or token in _OPERATORS:
            pieces.append(_OPERATORS.get(token, "".join(token.split())))
        else:
            pieces.append(f"_{len(atoms)}")
            atoms.append(_atom(kind, token))
    try:
        tree = ast.parse(" ".join(pieces), mode="eval").body
    except (SyntaxError, RecursionError, MemoryError):
        raise SpecError(
            f"Cannot read the expression '{text[:80]}'. Check its brackets and commas, and put "
            "backticks around a column's name that holds spaces or signs."
        ) from None
    _restore(tree, {f"_{i}": spelling for i, (spelling, _) in enumerate(atoms)})
    return tree, dict(atoms)


def _restore(tree: ast.AST, spellings: dict[str, str]) -> None:
    """Put the spellings back, level by level, so that depth is checked without recursion."""
    level = [tree]
    for _ in range(limits.MAX_EXPRESSION_DEPTH):
        for node in level:
            if isinstance(node, ast.Name):
                node.id = spellings[node.id]
            elif isinstance(node, ast.Attribute):
                node.attr = spellings[node.attr]
        level = [child for node in level for child in ast.iter_child_nodes(node)]
        if not level:
            return
    raise SpecError(
        f"An expression chains more than the limit of {limits.MAX_EXPRESSION_DEPTH} operations. "
        "Compute the column beforehand."
    )

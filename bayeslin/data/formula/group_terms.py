"""Takes the group terms, such as (1 + x | school), out of a formula's text."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from bayeslin.data.formula.syntax import QUOTED
from bayeslin.errors import SpecError


class GroupText(NamedTuple):
    """The two sides of a group term, and whether its bar is doubled."""

    columns: str
    factors: str
    independent: bool


def split_group_terms(text: str) -> tuple[str, list[GroupText]]:
    """Return the formula without its group terms, and those terms."""
    masked = re.sub(QUOTED, lambda quoted: "x" * len(quoted[0]), text)
    pieces, found, done = [], [], 0
    for start, bars, end in _barred_brackets(masked):
        before, after = masked[:start].rstrip(), masked[end + 1 :].lstrip()
        if re.search(r"\w$", before):  # These are a function's brackets, and the bar means "or".
            continue
        doubled = bars == [bars[0], bars[0] + 1]
        added = before.endswith(("+", "~")) and "~" in before and after[:1] in ("", "+", "-")
        sides = text[start + 1 : bars[0]].strip(), text[bars[-1] + 1 : end].strip()
        if not (added and all(sides) and (doubled or len(bars) == 1)):
            raise SpecError(
                f"Cannot read the group term '{text[start : end + 1][:80]}'. Add it to the other "
                "terms on the right of the '~', as in 'y ~ x + (1 + x | group)'."
            )
        found.append(GroupText(*sides, doubled))
        first = before.endswith("~")
        pieces += [text[done : start if first else len(before) - 1], "1" * first]
        done = end + 1
    return "".join([*pieces, text[done:]]), found


def _barred_brackets(text: str) -> Iterator[tuple[int, list[int], int]]:
    """Yield where each outermost bracket that holds a bar opens, its bars, and where it closes."""
    depth, start, bars = 0, 0, list[int]()
    for mark in re.finditer(r"[()|]", text):
        if mark[0] == "(":
            depth, start, bars = (depth + 1, start, bars) if depth else (1, mark.start(), [])
        elif mark[0] == "|":
            bars += [mark.start()] * (depth == 1)
        elif not (depth := depth - 1) and bars:
            yield start, bars, mark.start()

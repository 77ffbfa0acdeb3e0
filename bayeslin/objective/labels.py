"""What tables and plots call a parameter: "Treat: FT" for ``relevel(Treat, ref='Cont')[T.FT]``.

The names in `coef` and in frames are formulaic's. A label leaves out how a column was coded, and
joins the factors of an interaction with a times sign.
"""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from bayeslin.data.formula.contrasts import CONTRASTS
from bayeslin.data.formula.expressions import Call, Expression
from bayeslin.data.formula.factors import FormulaState
from bayeslin.data.formula.syntax import Word
from bayeslin.objective.layout import Layout

_FACTOR_END = re.compile(r"[\[:]|$")
_COLUMN = re.compile(r"(?:\[(.*?)\])?(?::|$)", re.DOTALL)  # What follows a factor's name.
_FIRST_ARGUMENT = re.compile(r"\w+\(((?:`[^`]*`|[^(),]|\([^()]*\))+)[,)]")
_BY = re.compile(r"(.*?\)):(.+)")  # A smooth, and the variable or the level that it is for.
_NUMPY = re.compile(r"(?<![\w.`])np\.(?=\w+\()")
_POWERS = {2: "²", 3: "³"}
# The prefix that formulaic gives a contrast's columns, and what a label says in its place.
_CONTRASTS = {
    "treatment": ("T.", ""),
    "SAS": ("T.", ""),
    "sum": ("S.", " vs mean"),
    "helmert": ("H.", " (Helmert)"),
    "diff": ("D.", " (step)"),
}
_TRENDS = {".L": "linear", ".Q": "quadratic", ".C": "cubic"}


@dataclass(frozen=True, eq=False)
class Labels:
    """The labels of one model's terms and parameters. No two names share one."""

    encoder: Any
    layout: Layout

    def __call__(self, name: object) -> str:
        """Return the label of a name. Any other text is its own label."""
        return self.changed.get(str(name), str(name))

    def within(self, message: str) -> str:
        """Return a message with labels in the place of the names that it quotes."""
        for name, label in self.changed.items():
            message = message.replace(f"'{name}'", f"'{label}'")
        return message

    def key(self, typed: Any) -> Any:
        """Return the name that a label stands for. Anything else is returned as it is."""
        return self._names.get(typed, typed) if isinstance(typed, str) else typed

    @cached_property
    def _names(self) -> dict[str, str]:
        return {label: name for name, label in self.changed.items()}

    @cached_property
    def changed(self) -> dict[str, str]:
        """The labels that differ from their names."""
        if not self._factors:
            return {}
        effects = {f"effects_{name}" for name in self.layout.groups}
        dims = {name: axes for name, axes in self.layout.dims.items() if name not in effects}
        layout = replace(self.layout, dims=dims)
        of_terms = [dim for dim in layout.coords if "term" in dim.split("_")]
        of_terms = [dim for dim in of_terms if not dim.startswith("level_")]
        terms = [*layout.smooths, *(term for dim in of_terms for term in layout.coords[dim])]
        labels = {
            term: self.of_term(term) for term in (*terms, *getattr(self.encoder, "groups", ()))
        }
        coords = {dim: tuple(labels[term] for term in layout.coords[dim]) for dim in of_terms}
        if len(dims["coef"]) > 1:  # A space parts a level from the class that follows it.
            coords["term"] = tuple(term + " " * (": " in term) for term in coords["term"])
        relabelled = replace(layout, coords={**layout.coords, **coords})
        parameters = dict(zip(layout.labels, relabelled.labels, strict=True))
        # A term that is no parameter, such as a group term's column, gives way to those that are.
        taken = set(parameters.values())
        labels = {term: label for term, label in labels.items() if label not in taken} | parameters
        uses = Counter(labels.values())
        return {
            name: label
            for name, label in labels.items()
            if uses[label] == 1 and label not in labels
        }

    @cached_property
    def _factors(self) -> Mapping[str, tuple[Expression, FormulaState]]:
        """The factors of every formula. A model that is made from arrays has none."""
        encoders = self.encoder, *getattr(self.encoder, "submodels", {}).values()
        return {
            factor.name: (factor, encoder.memory)
            for encoder in encoders
            if hasattr(encoder, "expansion")
            for factor in encoder.expansion.factors
        }

    def of_term(self, term: str) -> str:
        """Label a term or one of its columns. A name or a level may itself hold a colon."""
        if term in self.layout.smooths and (by := _BY.fullmatch(term)):
            return f"{by[1]} × {self.of_term(by[2])}"
        parts, rest = [], term
        while rest:
            ends = [end.start() for end in _FACTOR_END.finditer(rest)]
            name = next((rest[:end] for end in reversed(ends) if rest[:end] in self._factors), None)
            if name is None or not (column := _COLUMN.match(rest, len(name))):
                return term
            parts.append(_label(*self._factors[name], column[1]))
            rest = rest[column.end() :]
        return " × ".join(parts)


def _label(factor: Expression, memory: FormulaState, column: str | None) -> str:
    """Label one factor, or one of its columns."""
    name, first = _NUMPY.sub("", factor.name), _FIRST_ARGUMENT.match(_NUMPY.sub("", factor.name))
    match factor.node:
        case Word(text=text) if text != "Intercept":
            name = text
        case _ if factor.contrast and first:
            name = first[1]
        case Call("power", (Word(text=text), int(power) | float(power))) if power in _POWERS:
            name = text + _POWERS[int(power)]
        case Call(function, (_,)) if factor.name in memory.bases and first:
            name = f"{function}({first[1]})"
    if column is None:
        return name
    if factor.name not in memory.levels:
        return f"{name}[{column}]"
    kind = CONTRASTS[factor.contrast.name] if factor.contrast else "treatment"
    prefix, meaning = _CONTRASTS.get(kind, ("", ""))
    if kind == "poly":
        column = _TRENDS.get(column, column)
    elif column.startswith(prefix):
        column = column.removeprefix(prefix) + meaning
    return f"{name}: {column}"

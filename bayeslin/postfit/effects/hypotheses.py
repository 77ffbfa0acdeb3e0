"""Hypotheses about the parameters, written as equations or inequalities.

The text passes the formulas' allowlist, with the parameters' names in the place of columns.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from bayeslin import limits
from bayeslin._utils.arrays import Array
from bayeslin._utils.report import number
from bayeslin.data.formula.expressions import Call, Expression, Node, parse_expression
from bayeslin.data.formula.functions import ELEMENTWISE
from bayeslin.data.formula.syntax import Word, check_size
from bayeslin.errors import NoEstimateError, SpecError, unknown
from bayeslin.objective.labels import Labels
from bayeslin.objective.layout import Layout
from bayeslin.postfit.effects.estimates import Drawn, Estimates, Linearised, Satterthwaite
from bayeslin.postfit.effects.forest import EffectTable
from bayeslin.postfit.effects.joint import JointTest, joint_test, rank
from bayeslin.postfit.predict.parameter_distribution import ParameterDistribution

# The side of zero on which each inequality puts its left side less its right.
_SIDES = {"greater": 1, "greater_equal": 1, "less": -1, "less_equal": -1}
_EQUALS = re.compile(r"(?<![<>!=])==?(?=(?:[^`]*`[^`]*`)*[^`]*$)")  # Outside backticks.
# A central difference's step in standard errors, and its least size beside the estimate.
_STEP, _LEAST_STEP = 1e-4, 1e-7


@dataclass(frozen=True, eq=False, repr=False)
class Hypotheses(EffectTable):
    """Some hypotheses. Each one's ``effect`` is its left side less its right.

    Attributes
    ----------
    joint
        The ``statistic``, ``df`` and ``p`` of all the equations at once, if there are several.
    probability
        The posterior probability that all the inequalities hold, if there are any.

    Examples
    --------
    >>> fit = bl.Model("stack_loss ~ .", bl.datasets.load("stackloss")).mle()
    >>> fit.hypothesis(["air_flow = 1", "water_temp = 1"]).joint.df
    2
    """

    joint: JointTest | None = field(kw_only=True)
    probability: float | None = field(kw_only=True)


class _Claim(NamedTuple):
    """That `difference` is zero, or has the sign of `side`."""

    label: str
    difference: Call
    side: int


def hypotheses(
    texts: Any,
    distribution: ParameterDistribution,
    satterthwaite: Satterthwaite | None,
    level: float,
    heading: str,
    labels: Labels,
) -> Hypotheses:
    """Estimate and test one hypothesis, or a list of them."""
    texts = [texts] if isinstance(texts, str) else texts
    if not (isinstance(texts, list | tuple) and texts and all(isinstance(t, str) for t in texts)):
        raise SpecError(f"A hypothesis is text such as 'a = b', or a list of such, not {texts!r}.")
    if not distribution.uncertain:
        raise NoEstimateError("The fit has no standard errors to test with. Use sample().")
    layout = distribution.layout
    names = {each: at for at, name in enumerate(layout.labels) for each in (name, labels(name))}
    claims = [claim for text in texts for claim in _claims(text, layout, names)]
    places = {_spelt(name): at for name, at in names.items()}
    with np.errstate(all="ignore"):
        found = Estimates.joined(
            [_estimate(c, places, distribution, satterthwaite) for c in claims]
        )
    sides, columns = np.array([claim.side for claim in claims]), found.summary(level)
    columns = {"effect": columns.pop("estimate")} | columns
    notes = [f"'effect' is left less right. {100 * level:g}% intervals: {distribution.kind}."]
    probability = None
    if isinstance(found, Linearised):
        t = found.values[0] / found.se
        columns["p"] = np.where(sides, special.stdtr(found.df, -sides * t), found.p)
        notes += ["A function that is not linear has its error from the delta method."]
        notes += ["An inequality's p is one-sided: a small one supports it."] * bool(sides.any())
    else:
        holds = found.values * np.where(sides, sides, 1) > 0
        columns["probability"] = holds.mean(axis=0)
        if (heavy := np.isnan(columns["effect"])).any():
            columns["effect"][heavy] = np.median(found.values[:, heavy], axis=0)
            notes += ["Where the tails are too heavy for a mean and an sd, 'effect' is the median."]
        notes += [
            "'probability' is that the inequality holds, or that an equation's left side is larger."
        ]
        if sides.any():
            probability = float(holds[:, sides != 0].all(axis=1).mean())
            notes += [f"All the inequalities hold with probability {probability:.3g}."] * int(
                np.count_nonzero(sides) > 1
            )
    joint = None
    if np.sum(sides == 0) > 1:
        joint = joint_test(found[sides == 0])
        notes.append(_joint_note(joint, found[sides == 0]))
    frame = pd.DataFrame(columns, [claim.label for claim in claims])
    return Hypotheses(
        heading,
        frame,
        tuple(notes),
        quantity="Left side less right",
        level=level,
        joint=joint,
        probability=probability,
    )


def _joint_note(test: JointTest, found: Estimates) -> str:
    if np.isnan(test.p):
        free = rank(found.values[1:] - found.values[0] * isinstance(found, Drawn))
        return (
            f"There is no joint test, since only {free} of the equations can vary apart: some "
            "follow from the others, or there are too few clusters."
        )
    if isinstance(found, Drawn):
        return f"A share of {test.p:.2g} of the posterior lies beyond all the equations at once."
    name = f"χ²({test.df})" if np.isinf(test.df_error) else f"F({test.df}, {number(test.df_error)})"
    return f"All the equations at once: {name} = {number(test.statistic)}, p = {test.p:.2g}."


def _spelt(label: str) -> str:
    """Return a parameter's label as it can stand between backticks."""
    return label.replace("`", "")


def _claims(text: str, layout: Layout, known: Mapping[str, int]) -> Iterator[_Claim]:
    """Read an inequality, a chain of equations, or an expression that is claimed to be zero."""
    check_size(re.sub("['\"]", "", text), limits.MAX_EXPRESSION_LENGTH)
    # Labels such as x:g[T.b] are put in backticks, the longest first.
    places = {_spelt(name): at for name, at in known.items()}
    present = sorted((at for at in known if at in text and not at.isidentifier()), key=len)
    names = "".join(rf"(?<![\w.]){re.escape(at)}(?![\w.])|" for at in reversed(present))
    quoted = re.sub(names + "`[^`]*`", lambda match: f"`{_spelt(match[0])}`", text)
    parts = [part.strip() for part in _EQUALS.split(quoted)]
    nodes = [parse_expression(part).node for part in parts]
    first = nodes[0]
    if len(parts) == 1 and isinstance(first, Call) and first.function in _SIDES:
        claims = [_Claim(text.strip(), Call("subtract", first.arguments), _SIDES[first.function])]
    else:
        sides = [*zip(parts, nodes, strict=True), *[("0", 0)] * (len(parts) == 1)]
        claims = [
            _Claim(
                text.strip() if len(parts) == 2 else _spelt(f"{a} = {b}"),
                Call("subtract", (left, right)),
                0,
            )
            for (a, left), (b, right) in pairwise(sides)
        ]
    for claim in claims:
        variables = Expression("", claim.difference).variables
        for name in variables:
            if name not in places:
                raise SpecError(unknown("parameter", name, layout.labels_of(layout.shown)))
        if not variables:
            raise SpecError(f"The hypothesis '{text}' names no parameter.")
        bounded = layout.having("positive", "non-negative", "share")[places[variables[0]]]
        if bounded and all(at in (0, Word(variables[0])) for at in claim.difference.arguments):
            raise SpecError(
                f"'{variables[0]}' cannot be below 0, so its standard error or its draws give no "
                "test of that value. Fit the model without it, and use lr_test() or bl.compare()."
            )
    yield from claims


def _estimate(
    claim: _Claim,
    places: Mapping[str, int],
    distribution: ParameterDistribution,
    satterthwaite: Satterthwaite | None,
) -> Estimates:
    """Return a claim's difference at each draw, or with its gradient by central differences."""
    names = Expression("", claim.difference).variables
    entries = [places[name] for name in names]

    def at(points: Array) -> Array:
        values = _evaluate(claim.difference, dict(zip(names, points.T, strict=True)))
        if not np.isfinite(values).all():
            where = "beside the estimate" if distribution.draws is None else "at some draws"
            raise NoEstimateError(f"'{claim.label}' has no finite value {where}.")
        return np.asarray(values)

    if distribution.draws is not None:
        return Drawn(at(distribution.draws[:, entries]), has_mean=False)
    assert distribution.ellipse is not None
    centre, root = distribution.centre[entries], distribution.ellipse.root[:, entries]
    if not (se := np.linalg.norm(root, axis=0)).all():
        raise NoEstimateError(
            f"'{names[se.argmin()]}' lies at its bound, and has no standard error. Use sample()."
        )
    steps = np.maximum(_STEP * se, _LEAST_STEP * abs(centre))
    gradient = (at(centre + np.diag(steps)) - at(centre - np.diag(steps))) / (2 * steps)
    if not gradient.any():
        raise NoEstimateError(f"'{claim.label}' does not vary with the parameters at the estimate.")
    found = Linearised(np.r_[at(centre[None]), root @ gradient], distribution.ellipse, False)
    return replace(found, satterthwaite=satterthwaite)


def _evaluate(node: Node, values: Mapping[str, Array]) -> Any:
    if isinstance(node, Word):
        return values[node.text]
    if isinstance(node, int | float):
        return float(node)
    if isinstance(node, Call) and node.function in ELEMENTWISE:
        result = ELEMENTWISE[node.function][0](*(_evaluate(at, values) for at in node.arguments))
        if np.asarray(result).dtype != bool:
            return result
    raise SpecError(
        "A hypothesis is one equation or inequality, between expressions of parameters, numbers "
        "and elementwise functions. For several at once, pass a list."
    )

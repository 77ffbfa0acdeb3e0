"""Contrasts: the average outcome at each level of a factor, compared pair by pair."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayeslin._utils.arguments import check_choice
from bayeslin._utils.arrays import Array
from bayeslin._utils.threads import computing
from bayeslin.errors import SpecError, unknown
from bayeslin.postfit.effects import multiplicity
from bayeslin.postfit.effects.averages import Averages
from bayeslin.postfit.effects.estimates import IDENTITY, LOG, LOGIT, Estimates, Linearised, Scale
from bayeslin.postfit.effects.forest import EffectTable
from bayeslin.postfit.effects.outcome import Outcome
from bayeslin.postfit.effects.reference_grid import ReferenceGrid

_MOST_PAIRS = 5000  # Those of 100 levels. Each holds a number for every draw.


class _Kind(NamedTuple):
    """A contrast is a difference on one scale, which is then reported on another."""

    name: str
    symbol: str
    compared_on: Scale
    reported_from: Scale


_KINDS = {
    "difference": _Kind("Differences", "-", IDENTITY, IDENTITY),
    "ratio": _Kind("Ratios", "/", LOG, LOG),
    "odds-ratio": _Kind("Odds ratios", "/", LOGIT, LOG),
}
_ADJUSTED = {
    "tukey": "Intervals and p-values are adjusted by Tukey's method, for {levels} levels.",
    "holm": "P-values are Holm's and intervals are Bonferroni's, for {pairs} tests.",
    None: "Intervals and p-values are not adjusted for their number.",
}


def contrasts(
    grid: ReferenceGrid,
    outcome: Outcome,
    variable: Any,
    kind: str,
    by: Any,
    control: Any,
    adjust: str | None,
    level: float,
) -> EffectTable:
    """Compare every pair of levels, or each with a control, overall or at each value of `by`."""
    name, how = grid.check(variable), _KINDS[check_choice("kind", kind, _KINDS)]
    if adjust is not None:
        check_choice("adjustment", adjust, ["tukey", "holm"])
    if (levels := grid.levels(name)) is None:
        raise SpecError(
            f"'{name}' is a number, and has no levels to compare. Use marginal_effects() or "
            f"effect(), or write C({name}) in the formula."
        )
    if by == name:
        raise SpecError(f"'by' must name another variable than '{name}'.")
    if how.compared_on is LOGIT and outcome.scale is not LOGIT:
        raise SpecError(
            f"An odds ratio needs a probability, and this model gives {outcome.meaning}. "
            "Use kind='ratio' or kind='difference'."
        )
    first, second = _pairs(name, levels, control)
    labels = [f"{levels[b]} {how.symbol} {levels[a]}" for a, b in zip(first, second, strict=True)]

    def compared(means: Estimates) -> Estimates:
        if how.compared_on is not IDENTITY and (means.chance_positive < 0.5).any():
            raise SpecError(
                f"A ratio needs positive averages, and {outcome.meaning} is not positive at "
                f"some level of '{name}'. Use kind='difference'."
            )
        linked = means.on(how.compared_on)
        return linked[second] - linked[first]

    if how.reported_from is LOG and outcome.distribution.draws is not None:
        # A closed form gives differences exactly, but a ratio needs the draws.
        outcome = replace(outcome, distribution=replace(outcome.distribution, ellipse=None))
    averages, tables = Averages(outcome, grid, len(levels)), []
    with computing():
        for keys, part in averages.subgroups(by):
            found = part.answer(compared, part.grid.settings({name: levels}))
            if isinstance(found, Linearised) and not found.posterior:
                columns = _tested(found, how.reported_from, len(levels), adjust, level)
            else:
                columns = _credible(Estimates.joined([found]), how.reported_from, level)
            tables.append(pd.DataFrame(keys | columns, outcome.labelled(labels)))
    frame = pd.concat(tables)
    meaning = f"{how.name} of {outcome.meaning}, with every row's {name} set to each level in turn."
    if outcome.distribution.draws is not None:
        larger = "'probability' is that of the level named first having the larger average."
        reading = "Ratios are posterior medians. " * (how.reported_from is LOG) + larger
    else:
        adjusting = outcome.distribution.uncertain and len(levels) > 2
        reading = _ADJUSTED[adjust].format(levels=len(levels), pairs=len(labels)) * adjusting
    notes = meaning, *averages.notes(level, frame["effect"], by), reading
    quantity, ratio = f"{how.name} of {outcome.meaning}", how.reported_from is LOG
    return EffectTable(
        grid.info.heading, frame, notes, quantity=quantity, level=level, is_ratio=ratio
    )


def _pairs(name: str, levels: list[Any], control: Any) -> tuple[Array, Array]:
    """Return the positions of each pair's first level and of its second."""
    if control is not None:
        if control not in levels:
            raise SpecError(unknown(f"level of '{name}'", control, levels))
        others = np.delete(np.arange(len(levels)), levels.index(control))
        return np.full(len(others), levels.index(control)), others
    if (count := len(levels) * (len(levels) - 1) // 2) > _MOST_PAIRS:
        raise SpecError(
            f"'{name}' has {count:,} pairs of levels, and the limit is {_MOST_PAIRS:,}. Compare "
            "each level with one: control=..."
        )
    first, second = np.triu_indices(len(levels), 1)
    return first, second


def _tested(
    found: Linearised, scale: Scale, levels: int, adjust: str | None, level: float
) -> dict[str, Array]:
    """Return a point fit's columns. The pairs of each class are one family of tests."""
    estimate, se = found.values[0], found.se
    by_class = zip((estimate / se).T, np.broadcast_to(found.df, se.shape).T, strict=True)
    families = [multiplicity.adjusted(t, df, levels, adjust, level) for t, df in by_class]
    p, reach = np.moveaxis(np.array(families), 0, -1)
    reach = reach * se
    effect, lower, upper = scale.inverse(np.array([estimate, estimate - reach, estimate + reach]))
    columns = {
        "effect": effect,
        "se": se / scale.derivative(effect),
        "lower": lower,
        "upper": upper,
    }
    return {name: values.ravel() for name, values in (columns | {"p": p}).items()}


def _credible(found: Estimates, scale: Scale, level: float) -> dict[str, Array]:
    """Return a posterior's columns. A ratio's is its median, which inverts when the pair does."""
    summary = found.summary(level)
    effect = summary.pop("estimate")
    if scale is LOG:
        ratios = np.exp(found.values)
        effect, summary = np.median(ratios, axis=0), replace(found, values=ratios).summary(level)
        del summary["estimate"]
    return {"effect": effect} | summary | found.evidence

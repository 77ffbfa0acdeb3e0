"""Average marginal effects: each number's slope, and each level's difference from the reference.

Each is a difference between averages over versions of the rows, so interactions, splines and
offsets need no case of their own.
"""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from bayeslin._utils.arrays import Array
from bayeslin._utils.threads import computing
from bayeslin.errors import SpecError, listing
from bayeslin.postfit.effects.averages import Averages
from bayeslin.postfit.effects.estimates import Estimates
from bayeslin.postfit.effects.forest import EffectTable
from bayeslin.postfit.effects.outcome import LinkedOutcome, Outcome, carried_columns
from bayeslin.postfit.effects.reference_grid import ReferenceGrid, Settings
from bayeslin.postfit.effects.shifts import Shifts
from bayeslin.postfit.predict.new_rows import Block

# How far a slope's central difference moves a predictor. The truncation error is 4e-8 of the slope,
# and enough digits are left to differentiate the slope again for its standard error.
_MOVE = 1e-3


class _Effects(NamedTuple):
    """Some effects of one variable. A slope that is not `defined` is infinite at some row."""

    labels: list[str]
    estimates: Estimates
    defined: bool = True


def marginal_effects(
    grid: ReferenceGrid, outcome: Outcome, variables: Any, by: Any, level: float
) -> EffectTable:
    """Return each variable's average effect, over all the rows or within each level of `by`."""
    chosen = grid.info.encoder.variables if variables is None else variables
    names = [grid.check(name) for name in (chosen if np.ndim(chosen) else [chosen])]
    if not names:
        raise SpecError("The model has no variable whose effect could be measured.")
    levels = {name: grid.levels(name) for name in names}
    # Unless the user named it, a factor that would put rows in an empty cell is only left out.
    unanswered = [name for name in names if variables is None and grid.reaches_empty_cell(name)]
    if len(unanswered) < len(names):
        levels = {name: own for name, own in levels.items() if name not in unanswered}
    shared = grid.plain if outcome.has_one_predictor else {}
    versions = 2 + sum(
        len(own) if own else 2 * (name not in shared) for name, own in levels.items()
    )
    averages, tables = Averages(outcome, grid, versions), []
    undefined: dict[str, None] = {}
    with computing():
        for keys, part in averages.subgroups(by):
            effects = list(_effects(part, levels))
            undefined |= {each.labels[0]: None for each in effects if not each.defined}
            found = Estimates.joined([each.estimates for each in effects])
            summary = found.summary(level)
            summary |= {
                name: np.where(np.isnan(summary["lower"]), np.nan, at)
                for name, at in found.evidence.items()
            }
            labels = outcome.labelled([label for each in effects for label in each.labels])
            tables.append(
                pd.DataFrame(keys | {"effect": summary.pop("estimate")} | summary, labels)
            )
    frame = pd.concat(tables)
    meaning = (
        f"Effects on {outcome.meaning}: for a number its slope, per unit, and for a level its "
        "difference from the reference."
    )
    indicators = [name for name, own in levels.items() if own and not grid.is_factor(name)]
    stepped = [
        name
        for name in levels
        if name not in grid.plain and not levels[name] and grid.has_steps(name)
    ]
    special = {
        "The effect of {} is left out: it needs an empty cell of an interaction.": unanswered,
        "The effect of {} is that of the whole step from 0 to 1.": indicators,
        "The slope of {} leaves out its jumps: see effect().": stepped,
        "The slope of {} is infinite at some rows, so it has no average: see effect().": [
            *undefined
        ],
    }
    remarks = (text.format(listing(found)) for text, found in special.items() if found)
    means = frame["effect"].drop(outcome.labelled([*undefined]))
    reading = "'probability' is that of an effect above 0." * ("probability" in frame.columns)
    notes = meaning, *remarks, *averages.notes(level, means, by), reading
    return EffectTable(
        grid.info.heading, frame, notes, quantity=f"Effects on {outcome.meaning}", level=level
    )


def _effects(averages: Averages, levels: Mapping[str, Any]) -> Iterator[_Effects]:
    """Return the effects of each variable, given its levels or None."""
    grid, outcome = averages.grid, averages.outcome
    # With one predictor, a plain variable's slope is its coefficient times one shared average. If
    # the outcome is the predictor itself, then so is an indicator's step.
    plain = [
        name
        for name, own in levels.items()
        if name in grid.plain and (outcome.is_linear or not own)
    ]
    slopes = dict(zip(plain, _plain_slopes(averages, plain), strict=True))
    for name, own in levels.items():
        if name in slopes:
            yield _Effects([name], slopes[name])
        else:
            yield _differences(averages, name, own) if own else _slope(averages, name)


def _differences(averages: Averages, name: str, levels: list[Any]) -> _Effects:
    grid = averages.grid
    reference = grid.reference(name)
    others = np.delete(np.arange(len(levels)), reference)
    found = averages.answer(lambda at: at[others] - at[[reference]], grid.settings({name: levels}))
    labels = [f"{name}: {levels[other]} - {levels[reference]}" for other in others]
    return _Effects(labels if grid.is_factor(name) else [name], found)


def _plain_slopes(averages: Averages, names: list[str]) -> list[Estimates]:
    if not names:
        return []
    grid, outcome = averages.grid, averages.outcome
    assert isinstance(outcome, LinkedOutcome)
    units = sparse.eye_array(grid.encoded.features.shape[1], format="csr")
    places = [grid.plain[name] for name in names]
    if not outcome.has_one_predictor:
        steps = _MOVE / outcome.sensitivities(grid.encoded)[places]
        moves = sparse.kron(sparse.diags_array(steps) @ units[places], [[-0.5], [0.5]], "csr")
        nudged = Settings(grid.encoded.take, Shifts(moves, np.zeros(2 * len(names))))
        rises = averages.answer(lambda at: at[1::2] - at[::2], [nudged])
        return [rises[[at]].scaled(1 / step) for at, step in enumerate(steps)]
    coefs = averages.of_change(units[places])
    if outcome.is_linear:
        return [coefs[[at]] for at in range(len(names))]
    ends = outcome.ends(_MOVE)
    nudged = Settings(grid.encoded.take, Shifts.of_offset(ends))
    mean_slope = averages.answer(_rise, [nudged]).scaled(1 / np.ptp(ends))
    return [coefs[[at]] * mean_slope for at in range(len(names))]


def _slope(averages: Averages, name: str) -> _Effects:
    """Average the outcome's derivative along each row's own direction in the features.

    Each row's step moves its predictor by the same small amount, and its weight makes up for that.
    """
    grid, outcome = averages.grid, averages.outcome
    slopes, jumps, steep = grid.derivatives(name)
    defined, smooth = not grid.shares @ steep, grid.shares @ ~jumps
    carried = carried_columns(grid.info)
    sizes = [abs(grid.encoded.roles[key]).mean() or 1 for key in carried]
    rates = (
        abs(slopes) @ np.r_[outcome.sensitivities(grid.encoded), np.reciprocal(sizes, dtype=float)]
    )
    emphasis = rates / rates.max() if rates.any() else np.ones(len(grid))
    direction = sparse.diags_array(np.where(rates > 0, 1 / rates, 0), format="csr") @ slopes
    ends = outcome.ends(outcome.magnitude(grid.encoded) * _MOVE)
    same = Shifts.of_offset([0])
    sides = [
        Settings(partial(_moved, grid.encoded, carried, end * direction), same, emphasis)
        for end in ends
    ]
    factor = rates.max() / np.ptp(ends) / (smooth or 1) if defined else np.nan
    return _Effects([name], averages.answer(_rise, sides).scaled(factor), defined)


def _rise(sides: Estimates) -> Estimates:
    return sides[1] - sides[0]


def _moved(block: Block, carried: list[str], moves: Any, rows: slice | Array) -> Block:
    """Return some rows with their features, their offset and their carried columns moved."""
    block, moves = block.take(rows), moves[rows]
    width = block.features.shape[1]
    others = {"offset": block.offset} | {key: block.roles[key].to_numpy(float) for key in carried}
    pairs = zip(others.items(), moves[:, width:].toarray().T, strict=True)
    moved = {key: pd.Series(values + move) for (key, values), move in pairs}
    return Block(block.features + moves[:, :width], {**block.roles, **moved})

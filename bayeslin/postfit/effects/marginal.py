"""Average marginal effects and effect curves.

Both set a variable to other values and run the formula again, so that interactions, splines and
offsets need no case of their own.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayeslin import plots
from bayeslin._utils.arrays import Array
from bayeslin._utils.report import Report
from bayeslin._utils.threads import computing
from bayeslin.errors import SpecError, listing
from bayeslin.postfit.effects.outcome import Move, Outcome
from bayeslin.postfit.effects.reference_grid import ReferenceGrid
from bayeslin.postfit.predict.linear_info import LinearInfo
from bayeslin.postfit.predict.new_rows import Block
from bayeslin.postfit.predict.parameter_distribution import ParameterDistribution

_STEP = 1e-5  # Of a slope's finite difference, in sds of the variable.
_JUMP = 0.1  # A move of the features, relative to their sizes, that no such step can make.
_CURVE_ROWS, _CURVE_POINTS, _MOST_GROUPS = 1000, 41, 12


def marginal_effects(
    grid: ReferenceGrid, distribution: ParameterDistribution, variables: Any, level: float
) -> Report:
    """Return each number's average slope, and each level's average contrast with the first."""
    info = grid.info
    chosen = info.encoder.variables if variables is None else variables
    names = [grid.check(name) for name in (chosen if np.ndim(chosen) else [chosen])]
    if not names:
        raise SpecError("The model has no variable whose effect could be measured.")
    outcome = Outcome(info, distribution, len(grid.frame))
    suffixes = [f"[{label}]" for label in outcome.classes] if outcome.classes[1:] else [""]
    with computing():
        levels = {name: None if name in grid.plain else grid.levels(name) for name in names}
        slopes = _slopes(grid, outcome, [name for name in names if levels[name] is None])
        changes: list[tuple[str, Array]] = []
        for name, own in levels.items():
            changes += _contrasts(grid, outcome, name, own) if own else [(name, slopes[name])]
        summary = outcome.summarise(np.hstack([values for _, values in changes]), level)
    labels = [label + suffix for label, _ in changes for suffix in suffixes]
    meaning = (
        f"Effects on {outcome.meaning}: for a number its slope, per unit, and for a level its "
        "difference from the first level."
    )
    stepped = [name for name in names if name not in grid.plain and grid.has_steps(name)]
    steps = (
        f"The slope of {listing(stepped)} leaves out its jumps: see effect()." if stepped else ""
    )
    frame = pd.DataFrame(np.transpose([*summary.values()]), labels, ["effect", *[*summary][1:]])
    return Report(info.heading, frame, (meaning, steps, *outcome.notes(grid, level)))


def _contrasts(
    grid: ReferenceGrid, outcome: Outcome, name: str, levels: list[Any]
) -> Iterator[tuple[str, Array]]:
    reference, *others = (outcome.total(grid.block({name: at}), grid.shares) for at in levels)
    for level, other in zip(levels[1:], others, strict=True):
        yield f"{name}: {level} - {levels[0]}", other - reference


def _slopes(grid: ReferenceGrid, outcome: Outcome, names: list[str]) -> dict[str, Array]:
    if names and isinstance(grid.info, LinearInfo):
        moves = [_move(grid, name) for name in names]
        return dict(zip(names, outcome.slopes(grid.encoded, grid.shares, moves), strict=True))
    slopes = {}
    for name in names:
        below, above, weights = _either_side(grid, name)
        slopes[name] = outcome.total(above, weights) - outcome.total(below, weights)
    return slopes


def _move(grid: ReferenceGrid, name: str) -> Move:
    if name in grid.plain:
        return Move([grid.plain[name]])
    below, above, weights = _either_side(grid, name)
    moved = above.features - below.features
    if "offset" in above.roles:
        offset = (above.roles["offset"] - below.roles["offset"]).to_numpy(float)[:, None]
        thin = sparse.issparse(moved)
        moved = sparse.hstack([moved, offset], "csr") if thin else np.hstack([moved, offset])
    columns = np.flatnonzero(abs(moved).sum(axis=0))
    return Move(columns, sparse.diags_array(weights) @ moved[:, columns])


def _either_side(grid: ReferenceGrid, name: str) -> tuple[Block, Block, Array]:
    """Return the rows just below and above their values, and weights that give the mean slope."""
    x = grid.frame[name].to_numpy(float)
    step = np.full(len(x), _STEP * (x.std() or abs(x[0]) or 1))
    if (x > 0).all():  # A log bends on the scale of the value itself.
        step = np.minimum(step, 10 * _STEP * x)
    # A spline may not reach beyond the data, so the difference is one-sided at the two ends.
    ends = (x.min(), x.max()) if np.ptp(x) else (-np.inf, np.inf)
    low, high = np.clip([x - step, x + step], *ends)
    below, above = grid.block({name: low}), grid.block({name: high})
    shares = grid.shares
    if grid.has_steps(name):  # A row that sits on a jump has no slope.
        sizes = np.asarray(abs(above.features).sum(axis=0)) / len(x)
        moved = abs(above.features - below.features) @ (1 / np.where(sizes > 0, sizes, 1))
        shares = shares * (moved < _JUMP) / (shares @ (moved < _JUMP))
    return below, above, shares / (high - low)


@dataclass(frozen=True, eq=False, repr=False)
class Effect(Report):
    """The average outcome with one variable set to each of some values.

    The frame's index is those values. Its columns are any grouping variable and "class", and then
    "estimate", "se" or "sd", "lower" and "upper".
    """

    meaning: str = ""
    groups: tuple[str, ...] = ()
    discrete: bool = False

    def curves(self) -> dict[str, pd.DataFrame]:
        """Return the table of each group, under its name."""
        if not self.groups:
            return {"": self.frame}
        parts = self.frame.groupby(
            [self.frame[name].to_numpy() for name in self.groups], sort=False
        )
        return {", ".join(map(_text, key)): part for key, part in parts}

    def plot(self, ax: Any = None) -> Any:
        """Draw the curves with their intervals, and return the Matplotlib axes."""
        key = ", ".join(self.groups)
        return plots.curves(self.curves(), self.meaning, key, self.heading, self.discrete, ax)


def _text(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def effect(
    grid: ReferenceGrid,
    distribution: ParameterDistribution,
    variable: Any,
    by: Any,
    values: Any,
    level: float,
) -> Effect:
    """Return the average outcome along one variable, at each of a few values of another."""
    info, name = grid.info, grid.check(variable)
    levels = grid.levels(name)
    if by is not None and grid.check(by) == name:
        raise SpecError(f"'by' must name another variable than '{name}'.")
    if values is None:
        column = grid.frame[name]
        values = levels or np.unique(np.linspace(column.min(), column.max(), _CURVE_POINTS))
    if np.ndim(values) != 1 or not len(values):
        raise SpecError(f"'values' must be a list of values of '{name}', not {values!r}.")
    index = pd.Index(values, name=name)
    settings = [{}] if by is None else [{by: at} for at in _few_values(grid, by)]
    grid = grid.thinned(_CURVE_ROWS)
    outcome, tables = Outcome(info, distribution, len(grid.frame) * len(index)), []
    classes = [{"class": label} for label in outcome.classes] if outcome.classes[1:] else [{}]
    with computing():
        for setting in settings:
            totals = [outcome.total(grid.block({name: at} | setting), grid.shares) for at in index]
            for keys, curve in zip(classes, np.transpose(totals), strict=True):
                summary = outcome.summarise(curve, level, bounded=True)
                tables.append(pd.DataFrame(setting | keys | summary, index))
    meaning = f"Estimates of {outcome.meaning}, with every row's {name} set to the value shown."
    notes, groups = (meaning, *outcome.notes(grid, level)), (*settings[0], *classes[0])
    frame = pd.concat(tables)
    return Effect(info.heading, frame, notes, outcome.meaning, groups, levels is not None)


def _few_values(grid: ReferenceGrid, name: str) -> list[Any]:
    """Return a factor's levels, or a number's 10th, 50th and 90th percentiles."""
    levels = grid.levels(name)
    if levels is None:
        return grid.frame[name].quantile([0.1, 0.5, 0.9], "nearest").unique().tolist()
    if len(levels) > _MOST_GROUPS:
        raise SpecError(f"'{name}' has {len(levels):,} levels, too many for one curve each.")
    return levels

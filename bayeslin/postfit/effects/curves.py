"""Effect curves: the average outcome with one variable set to each of some values."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from bayeslin import plots
from bayeslin._utils.arrays import Array
from bayeslin._utils.report import Report
from bayeslin._utils.threads import computing
from bayeslin.errors import BayeslinError, SpecError
from bayeslin.plots.canvas import MOST_DOTS
from bayeslin.postfit.effects.averages import Averages, group_column
from bayeslin.postfit.effects.outcome import Outcome
from bayeslin.postfit.effects.reference_grid import ReferenceGrid

_POINTS = 41  # Enough for a smooth line.
_MOST_CURVES = 12  # A plot has no more colours that can be told apart.
_FEW_VALUES = 5  # A number with no more values than this gets a curve at each.
_PERCENTILES = [0.1, 0.5, 0.9]


@dataclass(frozen=True, eq=False, repr=False)
class Effect(Report):
    """The average outcome with one variable set to each of some values.

    The frame's index is those values. Its columns are any grouping variable and "class", and then
    "estimate", "se" or "sd", "lower" and "upper".

    Examples
    --------
    >>> fit = bl.Model("stack_loss ~ air_flow", bl.datasets.load("stackloss")).mle()
    >>> fit.effect("air_flow").to_frame().columns.tolist()
    ['estimate', 'se', 'lower', 'upper']
    """

    meaning: str = ""
    groups: tuple[str, ...] = ()
    discrete: bool = False
    # Some of the rows that were averaged over: each one's "x", its "curve" and any "y".
    _rows: pd.DataFrame | None = field(default=None, kw_only=True)

    def curves(self) -> dict[str, pd.DataFrame]:
        """Return the table of each curve.

        Returns
        -------
        dict
            Each group's rows of the frame under its name, which is "" if there are no groups.

        Examples
        --------
        >>> plant = bl.datasets.load("stackloss")
        >>> fit = bl.Model("stack_loss ~ air_flow * water_temp", plant).mle()
        >>> list(fit.effect("air_flow", by="water_temp").curves())
        ['18', '20', '25']
        """
        if not self.groups:
            return {"": self.frame}
        parts = self.frame.groupby(
            [self.frame[name].to_numpy() for name in self.groups], sort=False
        )
        return {", ".join(map(_text, key)): part for key, part in parts}

    def plot(self, ax: Any = None, *, points: bool = True) -> Any:
        """Draw the curves with their intervals, over the data.

        Parameters
        ----------
        ax
            The Matplotlib axes to draw on; by default new ones.
        points
            Whether to draw the rows, or 2,000 of them. Where the response is not on the curve's
            scale, or is not known, they are a rug along the axis.

        Returns
        -------
        Axes

        Examples
        --------
        >>> fit = bl.Model("stack_loss ~ air_flow", bl.datasets.load("stackloss")).mle()
        >>> ax = fit.effect("air_flow").plot()
        """
        return draw({self.estimator: self}, self.heading, points, ax)


def draw(effects: Mapping[str, Effect], title: str, points: bool, ax: Any) -> Any:
    """Draw the same effect as each estimator has it."""
    first = next(iter(effects.values()))
    curves = {estimator: effect.curves() for estimator, effect in effects.items()}
    rows, key = first._rows if points else None, ", ".join(first.groups)
    return plots.curves(curves, rows, first.meaning, key, title, first.discrete, ax)


def _text(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def effect(
    grid: ReferenceGrid, outcome: Outcome, variable: Any, by: Any, values: Any, level: float
) -> Effect:
    """Return the average outcome along one variable, at each of a few values of another."""
    name = grid.check(variable)
    levels = grid.levels(name)
    if by is not None and grid.check(by) == name:
        raise SpecError(f"'by' must name another variable than '{name}'.")
    if values is None:
        column = grid.column(name)
        values = levels or np.unique(np.linspace(column.min(), column.max(), _POINTS))
    if np.ndim(values) != 1 or not len(values):
        raise SpecError(f"'values' must be a list of values of '{name}', not {values!r}.")
    index = pd.Index(values, name=name)
    groups = [{}] if by is None else [{by: at} for at in few_values(grid, by)]
    classes = [{"class": label} for label in outcome.classes] if outcome.width > 1 else [{}]
    averages, tables = Averages(outcome, grid, len(index) * len(groups)), []
    if by == "class" and outcome.width > 1:
        raise SpecError("The table's 'class' column holds the response's classes. Rename yours.")
    with computing():
        for group in groups:
            fixed = {other: [at] * len(index) for other, at in group.items()}
            curves = averages.answer(lambda at: at, grid.settings({name: index.tolist()} | fixed))
            heading = {group_column(other): at for other, at in group.items()}
            for place, keys in enumerate(classes):
                summary = curves[..., place].summary(level, outcome.scale)
                tables.append(pd.DataFrame(heading | keys | summary, index))
    frame = pd.concat(tables)
    meaning = f"Estimates of {outcome.meaning}, with every row's {name} set to the value shown."
    notes = meaning, *averages.notes(level, frame["estimate"])
    names = (*heading, *classes[0])
    rows, discrete = _rows(grid, outcome, name, by), levels is not None
    return Effect(grid.info.heading, frame, notes, outcome.meaning, names, discrete, _rows=rows)


def _rows(grid: ReferenceGrid, outcome: Outcome, variable: str, by: Any) -> pd.DataFrame:
    """Return the rows to draw: the same ones each time, if there are too many for a plot."""
    if len(grid) > MOST_DOTS:
        grid = grid.take(np.random.default_rng(0).choice(len(grid), MOST_DOTS, replace=False))
    rows = pd.DataFrame({"x": grid.column(variable).to_numpy(), "curve": ""})
    if by is not None:
        rows["curve"] = [_text(value) for value in grid.column(by).tolist()]
    observed = _observed(grid, outcome)
    return rows if observed is None else rows.assign(y=observed).dropna()


def _observed(grid: ReferenceGrid, outcome: Outcome) -> Array | None:
    """Return each row's response on the outcome's scale, if it is known and has such a value."""
    info, block = grid.info, grid.encoded
    if outcome.width > 1 or not info.probabilistic:
        return None
    if block.response is None:
        try:
            block = info.read(grid.frame, grid.arrays, "everything").whole()
        except BayeslinError:  # The rows that were given need not hold a response.
            return None
    if block.response is None or len(block) != len(grid):
        return None
    if outcome.classes:
        counts = info.outcomes(block)
        with np.errstate(invalid="ignore"):
            return counts[-1] / counts.sum(axis=0)
    # A time that may be censored is no observation of the expected time, nor a class of its rank.
    if info.classes or "squared_error" not in info.metrics:
        return None
    return block.response.to_numpy(float)


def few_values(grid: ReferenceGrid, name: str) -> list[Any]:
    """Return a factor's levels, a number's few values, or else three of its percentiles."""
    levels = grid.levels(name)
    if levels is not None and len(levels) > _MOST_CURVES:
        raise SpecError(f"'{name}' has {len(levels):,} levels, too many for one curve each.")
    if levels is not None:
        return levels
    column = grid.column(name)
    distinct = column.drop_duplicates().sort_values()
    if len(distinct) <= _FEW_VALUES:
        return distinct.tolist()
    chosen = column.quantile(_PERCENTILES, "nearest").unique().tolist()
    if len(chosen) == 1:  # One value, such as 0, fills most rows. The others still get a curve.
        chosen += column[column != chosen[0]].quantile(_PERCENTILES[1:], "nearest").tolist()
    return sorted(set(chosen))

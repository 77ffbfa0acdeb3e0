"""Survival curves averaged over the rows, with every row set to each arm in turn.

This is direct standardisation (Makuch, 1982). The arms' curves share their sources of error, so the
differences between them have the right intervals too.
"""

import operator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from bayeslin import plots
from bayeslin._utils.arrays import Array
from bayeslin._utils.report import Report
from bayeslin._utils.threads import computing, parallel_reduce
from bayeslin.errors import SpecError
from bayeslin.objective.problem import Problem
from bayeslin.postfit.effects.averages import group_column, groups_note
from bayeslin.postfit.effects.curves import few_values
from bayeslin.postfit.effects.estimates import Drawn, Estimates, Linearised, Scale
from bayeslin.postfit.effects.forest import EffectTable
from bayeslin.postfit.effects.reference_grid import ReferenceGrid
from bayeslin.postfit.predict import training_rows
from bayeslin.postfit.predict.linear_info import LinearInfo
from bayeslin.postfit.predict.new_rows import Block
from bayeslin.postfit.predict.parameter_distribution import ParameterDistribution
from bayeslin.postfit.predict.survival_intervals import CoxIntervals, SurvivalIntervals

_MOST_TIMES = 200  # By default. A plot shows no more steps than this.
_MOST_DRAWS = 1000  # Their mean is good to 0.03 sd.
_STEP = 1e-5  # Of finite differences: in a log hazard, or in standard errors.
# Minus the log of the cumulative hazard, on which an interval stays between 0 and 1.
_LOG_LOG = Scale(
    lambda share: -np.log(-np.log(share)),
    lambda value: np.exp(-np.exp(-value)),
    lambda share: -1 / (share * np.log(share)),
)


@dataclass(frozen=True, eq=False, repr=False)
class SurvivalCurves(Report):
    """Each arm's average survival, by time, with pointwise intervals.

    Attributes
    ----------
    differences
        Each arm's survival less the first arm's, at each time.

    Examples
    --------
    >>> strikes = bl.datasets.load("strikes").eval("boom = production > 0")
    >>> fit = bl.Model("duration ~ boom", strikes, likelihood="cox").mle()
    >>> fit.survival_curves("boom", times=[30]).differences.to_frame().index.tolist()
    ['True - False']
    """

    differences: EffectTable = field(kw_only=True)
    _steps: bool = field(kw_only=True)

    def plot(self, ax: Any = None) -> Any:
        """Draw the curves with their intervals.

        Parameters
        ----------
        ax
            The Matplotlib axes to draw on; by default new ones.

        Returns
        -------
        Axes

        Examples
        --------
        >>> strikes = bl.datasets.load("strikes").eval("boom = production > 0")
        >>> fit = bl.Model("duration ~ boom", strikes, likelihood="cox").mle()
        >>> ax = fit.survival_curves("boom").plot()
        """
        arm = self.frame.columns[0]
        table = self.frame.set_index(arm, append=True).rename(columns={"estimate": "survival"})
        wide = table[["survival", "lower", "upper"]].unstack(level=0)
        wide = wide.reindex(self.frame[arm].unique())  # `loc` would take boolean arms as a mask.
        return plots.survival(wide, "Time", self.heading, self.estimator, steps=self._steps, ax=ax)


def survival_curves(
    grid: ReferenceGrid,
    distribution: ParameterDistribution,
    problem: Problem | None,
    variable: Any,
    times: Any,
    level: float,
) -> SurvivalCurves:
    """Return the average curve at each of a variable's levels, or at a few of its values."""
    info, name = grid.info, grid.check(variable)
    assert isinstance(info, LinearInfo)
    assert info.hazards is not None
    arms, at = few_values(grid, name), np.unique(info.hazards.times(times))
    if times is None and len(at) > _MOST_TIMES:
        at = np.unique(np.quantile(at, np.linspace(0, 1, _MOST_TIMES), method="nearest"))
    if not len(at):
        raise SpecError("'times' must hold at least one time.")
    curves = SurvivalIntervals(info.hazards, distribution, at, level)
    with computing():
        if info.hazards.baseline and distribution.uncertain:
            curves = CoxIntervals.learn(
                curves, training_rows.require_rows(info, problem, "A baseline's error")
            )
        blocks = (grid.with_values({name: arm}) for arm in arms)
        values = np.stack([_average(curves, block, grid.shares) for block in blocks], axis=1)
        found: Estimates = Drawn(values, True)
        if curves.distribution.draws is None:
            found = Linearised(values, curves.distribution.ellipse, distribution.draws is not None)
        summary = found.summary(level, _LOG_LOG)
        gaps = found[1:] - found[:1]
        columns = gaps.summary(level) | gaps.evidence

    frame = pd.DataFrame(
        {group_column(name): np.repeat(arms, len(at))}
        | {key: own.ravel() for key, own in summary.items()}
    )
    frame.index = pd.Index(np.tile(at, len(arms)), name="time")
    columns = {"time": np.tile(at, len(arms) - 1), "effect": columns.pop("estimate")} | columns
    labels = np.repeat([f"{arm} - {arms[0]}" for arm in arms[1:]], len(at))
    how = ", by the delta method" * isinstance(found, Linearised)
    notes = (
        f"Survival averaged over {grid.origin}, with every row's {name} set to each value in turn.",
        groups_note(info),
        f"Pointwise {100 * level:g}% intervals: {distribution.kind}{how}.",
    )
    differences = pd.DataFrame({key: own.ravel() for key, own in columns.items()}, labels)
    table = EffectTable(
        info.heading, differences, notes, quantity="Differences in survival", level=level
    )
    return SurvivalCurves(
        info.heading, frame, notes, differences=table, _steps=bool(info.hazards.baseline)
    )


def _average(curves: SurvivalIntervals, block: Block, shares: Array) -> Array:
    """Return the average curve at each draw, or at the estimate followed by its changes."""
    distribution, ellipse = curves.distribution, curves.distribution.ellipse
    points = distribution.points[:: max(len(distribution.points) // _MOST_DRAWS, 1)]
    linearised = distribution.draws is None and ellipse is not None
    if linearised and not isinstance(curves, CoxIntervals):
        assert ellipse is not None
        points = np.vstack([points, points + _STEP * ellipse.root])

    def part(span: slice) -> Array:
        rows = block.take(span)
        if isinstance(curves, CoxIntervals):
            return _cox_totals(curves, rows, shares[span])
        return shares[span] @ np.exp(
            -np.exp(curves.hazards.log_cumulative(points, curves.times, rows))
        )

    spans = training_rows.spans(len(block), len(points) * len(curves.times))
    totals: Array = parallel_reduce(part, operator.add, spans)
    if linearised and not isinstance(curves, CoxIntervals):
        totals[1:] = (totals[1:] - totals[0]) / _STEP
    if distribution.draws is None:
        totals[0] = np.where(
            np.isclose(totals[0], 1, rtol=0, atol=1e-12), 1, totals[0]
        )  # Rounding.
    return totals


def _cox_totals(curves: CoxIntervals, rows: Block, shares: Array) -> Array:
    """Sum the rows' curves, and their changes with the parameters and with each baseline."""
    hazards, errors, times = curves.hazards, curves.errors, curves.times
    at, centre = hazards.predictor, curves.distribution.centre[None]
    assert curves.distribution.ellipse is not None
    root = curves.distribution.ellipse.root
    eta, conditions, extras = at.arguments(centre, rows)
    new = at.new_effects(centre, rows.roles)

    def survival(new: Any, eta: Array) -> Array:
        return np.exp(-np.exp(hazards.over_groups(new, times, eta, conditions, extras)[0]))

    curve = survival(new, eta)
    rates = shares[:, None] * (survival(new, eta + _STEP) - curve) / _STEP  # In the log hazard.
    changes = at.linear(root, rows.features, rows.roles) @ rates
    if new.covariance is not None:
        by_variance = (
            survival(replace(new, covariance=new.covariance + _STEP), eta) - curve
        ) / _STEP
        moved = (at.new_effects(centre + _STEP * root, rows.roles).variance - new.variance) / _STEP
        changes += moved * shares @ by_variance
    labels = conditions.columns.get("label")
    strata = (
        np.zeros(len(rows), int) if labels is None else pd.Index(errors.strata).get_indexer(labels)
    )
    by_baseline = np.zeros((len(errors.strata), len(times)))
    for stratum in np.unique(strata):
        first = None if labels is None else labels[[np.argmax(strata == stratum)]]
        steps = errors.log_hazard(np.zeros((1 + len(root), 1)), times, first)[:, 0]
        steps, rate = np.where(np.isfinite(steps), steps, 0), rates[strata == stratum].sum(axis=0)
        by_baseline[stratum] = rate * np.sqrt(steps[0])
        changes += rate * steps[1:]
    return np.vstack([shares @ curve, changes, by_baseline])

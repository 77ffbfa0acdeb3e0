"""The course of gradient descent at a step size of the user's choice."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, Self

import numpy as np
import pandas as pd

from bayeslin._utils.arguments import check_choice
from bayeslin._utils.arrays import Array
from bayeslin._utils.report import Report, Shown, number
from bayeslin.limits import require_memory
from bayeslin.objective.labels import Labels
from bayeslin.plots import objectives
from bayeslin.postfit.predict.model_info import ModelInfo

_RUNAWAY = 1e30  # A run ends once its objective is this many times its first, before it overflows.
_ROUNDING = 1e-12  # A rise in the objective, or a weight, that is relatively this small is none.
_ROWS_SHOWN, _MOST_WEIGHTS_SHOWN = 8, 8


@dataclass(frozen=True, eq=False, repr=False)
class Trace(Shown):
    """The points that `Objective.gradient_descent` passed through, good or bad.

    Its last point is only where the steps ran out. So it has no `coef`, no errors and no
    predictions: `Model.mle` and `Model.map` give those.

    Attributes
    ----------
    weights
        Each parameter at the start, and after each step or pass over the rows.
    objective
        The objective at those points, on all the rows.
    step_size
        The learning rate.
    stochastic
        Whether each step saw only a batch of the rows.
    diverged
        Whether the objective became infinite, or was still climbing above its start at the end.

    Examples
    --------
    >>> line, unit = {"x": [1, 2], "y": [1, 2]}, {"name": "gaussian", "sigma": 1}
    >>> objective = bl.Model("y ~ 0 + x", line, likelihood=unit, prior="uniform").objective()
    >>> objective.gradient_descent(0.1, steps=3).weights["x"].round(3).tolist()
    [0.0, 0.5, 0.75, 0.875]
    >>> objective.gradient_descent(0.5).diverged
    True
    """

    weights: pd.DataFrame
    objective: pd.Series
    step_size: float
    stochastic: bool
    diverged: bool
    _heading: str
    _notes: tuple[str, ...]
    _labels: Labels

    @classmethod
    def _of(
        cls,
        iterates: Iterator[tuple[Array, float, Array]],
        steps: int,
        info: ModelInfo,
        step_size: float,
        stochastic: bool,
        minimum: float | str,
    ) -> Self:
        """Follow an iteration. `minimum` is the least objective, or why there is none."""
        what = f"A trace of {steps:,} steps"
        require_memory(24.0 * steps * info.layout.size, what, "Take fewer.")
        points: list[Array] = []
        values: list[float] = []
        for point, value, _ in islice(iterates, steps + 1):
            if values and not abs(value) < _RUNAWAY * (1 + abs(values[0])):
                break
            points.append(point)
            values.append(value)
        unit, taken = "epoch" if stochastic else "step", len(values) - 1
        rose = np.diff(values) > _ROUNDING * np.abs(values[:-1])
        diverged = taken < steps or bool(rose[taken // 2 :].all() and values[-1] > values[0])

        notes = [f"These are the points that the {unit}s reached. None of them is a fit."]
        if taken < steps:
            notes.append(
                f"It diverged: {unit} {taken + 1:,} left the range where the objective has a "
                "usable value. Use a smaller step_size."
            )
        elif diverged:
            notes.append("It is diverging: the objective keeps rising. Use a smaller step_size.")
        elif rose.any():
            notes.append(f"The objective rose in {rose.sum():,} of the {taken:,} {unit}s.")
        if isinstance(minimum, str):
            notes.append(f"map() finds no minimum. {minimum}")
        elif not diverged:
            gap = max(values[-1] - minimum, 0)
            notes.append(f"It ends {number(gap, 2)} above the minimum, which is {number(minimum)}.")
        index = pd.RangeIndex(len(values), name=unit)
        return cls(
            pd.DataFrame(points, index, info.layout.labels),
            pd.Series(values, index, name="objective"),
            step_size,
            stochastic,
            diverged,
            f"A trace of gradient descent. {info.heading}",
            tuple(notes),
            Labels(info.encoder, info.layout),
        )

    def plot(self, ax: Any = None) -> Any:
        """Draw the objective against the steps. Traces that share `ax` can be compared.

        Parameters
        ----------
        ax
            The Matplotlib axes to draw on. By default new ones.

        Returns
        -------
        Axes
            The axes drawn on.

        Examples
        --------
        >>> coin = bl.Model("y ~ 1", {"y": [0, 1, 1]}, likelihood="bernoulli").objective()
        >>> ax = coin.gradient_descent(0.1).plot()
        >>> ax = coin.gradient_descent(1).plot(ax)
        """
        label = f"{self.step_size:g}{', SGD' * self.stochastic}{', diverged' * self.diverged}"
        return objectives.trace(self.objective, self.diverged, label, self._heading, ax)

    def plot_weights(self, terms: Any = None, ax: Any = None) -> Any:
        """Draw the weights against the steps.

        Parameters
        ----------
        terms
            The parameters to draw. By default the eight that end furthest from 0.
        ax
            The Matplotlib axes to draw on. By default new ones.

        Returns
        -------
        Axes
            The axes drawn on.

        Examples
        --------
        >>> coin = bl.Model("y ~ 1", {"y": [0, 1, 1]}, likelihood="bernoulli").objective()
        >>> ax = coin.gradient_descent(0.1).plot_weights()
        """
        shown = self._largest
        if terms is not None:
            wanted = np.ravel(terms).tolist() or [""]
            keys = map(self._labels.key, wanted)
            shown = self.weights[[check_choice("term", key, list(self.weights)) for key in keys]]
        return objectives.weights(shown.rename(columns=self._labels), self._heading, ax)

    @property
    def _largest(self) -> pd.DataFrame:
        order = np.argsort(-self.weights.iloc[-1].abs().to_numpy(), kind="stable")
        return self.weights.iloc[:, np.sort(order[:_MOST_WEIGHTS_SHOWN])]

    def _report(self) -> Report:
        rows = np.unique(np.geomspace(1, len(self.weights), _ROWS_SHOWN).round().astype(int)) - 1
        shown = self._largest.iloc[rows]
        rounding = shown.abs().lt(_ROUNDING * shown.abs().max(axis=1), axis=0)
        frame = pd.concat([self.objective.iloc[rows], shown.mask(rounding, 0)], axis=1)
        # The columns are numbered, so that a weight named "p" is not rounded as a p value.
        titles = [("", "objective"), *(("weights", self._labels(name)) for name in shown)]
        frame.columns = pd.RangeIndex(len(titles))
        scope = f"The step size is {self.step_size:g}{', on batches of rows' * self.stochastic}."
        scope += " `weights` and `objective` hold every point."
        return Report(self._heading, frame, (*self._notes, scope), headers=dict(enumerate(titles)))

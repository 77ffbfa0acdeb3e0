"""A model's objective as a function that the user can call, draw and descend."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from math import ceil
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayeslin._utils.arguments import check_choice, check_count, generator
from bayeslin._utils.arrays import Array
from bayeslin._utils.report import Report, Shown
from bayeslin._utils.threads import computing
from bayeslin.errors import ConvergenceError, NoEstimateError, SpecError, listing
from bayeslin.fitting import contours, description
from bayeslin.fitting.stages import Stage
from bayeslin.objective.labels import Labels
from bayeslin.objective.problem import Problem
from bayeslin.objective.reported import ReportedProblem
from bayeslin.results.fit import Fit
from bayeslin.results.point_fit import PointFit
from bayeslin.results.trace import Trace
from bayeslin.solvers.gradient_descent import iterates

_MOST_UPDATES = 1_000_000  # Each is a call from Python, so this many take minutes.


class Objective(Shown):
    """The loss plus the penalty, as `Model.objective` returns it.

    It is a sum over the rows, with every constant of the likelihood and none of the prior. So at
    the MAP it is that fit's `objective`. Outside the parameters' range it is infinite.

    Calling it, or any method that takes `weights`, needs a value for each of its `parameters`: a
    dict or a Series by name, a fit, or numbers in order. A frame, or an array with the parameters
    along its last axis, is many points at once.

    Examples
    --------
    >>> model = bl.Model("stack_loss ~ air_flow", bl.datasets.load("stackloss"), prior="uniform")
    >>> objective = model.objective()
    >>> objective.parameters
    ['Intercept', 'air_flow', 'sigma']
    >>> round(objective([-44, 1, 4]), 2), round(objective(model.mle()), 2)
    (59.19, 58.37)
    """

    def __init__(self, stage: Stage, estimators: Mapping[str, Callable[[], PointFit]]) -> None:
        _require_function(stage.problem)
        self._stage, self._estimators = stage, estimators
        self._labels = Labels(stage.info.encoder, stage.info.layout)
        self._reported = ReportedProblem.of(stage.problem)

    @property
    def parameters(self) -> list[str]:
        """The names of its arguments: the coefficients, and then any extra that is not fixed."""
        return list(self._stage.info.layout.labels)

    def __call__(self, weights: Any) -> Any:
        """Return the objective: a number for one point, and an array for many."""
        return self._evaluate(self._stage.problem.objective, weights)

    def loss(self, weights: Any) -> Any:
        """Return the negative log likelihood.

        Parameters
        ----------
        weights
            One point or many.

        Returns
        -------
        float or ndarray
            The loss at each point.

        Examples
        --------
        >>> coin = bl.Model("y ~ 1", {"y": [0, 1, 1]}, likelihood="bernoulli")
        >>> round(coin.objective().loss({"Intercept": 0}), 3)  # 3 log 2
        2.079
        """
        return self._evaluate(self._stage.problem.unpenalised.loss, weights)

    def penalty(self, weights: Any) -> Any:
        """Return the negative log prior, without its constant.

        Parameters
        ----------
        weights
            One point or many.

        Returns
        -------
        float or ndarray
            The penalty at each point.

        Examples
        --------
        >>> plant, lasso = bl.datasets.load("stackloss"), {"name": "laplace", "lam": 10}
        >>> objective = bl.Model("stack_loss ~ air_flow", plant, prior=lasso).objective()
        >>> objective.penalty([[0, -2, 1], [0, 0.5, 1]]).round(2).tolist()
        [20.0, 5.0]
        """
        return self._evaluate(lambda theta: contours.penalty(self._stage.problem, theta), weights)

    def gradient(self, weights: Any) -> pd.Series | Array:
        """Return the objective's gradient. At a kink it is a subgradient.

        Parameters
        ----------
        weights
            One point or many.

        Returns
        -------
        Series or ndarray
            The derivative in each parameter, which is NaN where the objective is infinite.

        Examples
        --------
        >>> coin = bl.Model("y ~ 1", {"y": [0, 1, 1]}, likelihood="bernoulli", prior="uniform")
        >>> coin.objective().gradient([0]).to_dict()
        {'Intercept': -0.5}
        """
        points = self._points(weights)
        with computing():
            value, gradient = self._reported.value_and_gradient(
                points.reshape(-1, points.shape[-1])
            )
        gradient = np.where(np.isfinite(value)[:, None], gradient, np.nan).reshape(points.shape)
        return pd.Series(gradient, self.parameters) if points.ndim == 1 else gradient

    def plot(
        self, x: str | None = None, y: str | None = None, trace: Trace | None = None, ax: Any = None
    ) -> Any:
        """Draw the objective over two weights, with the loss's and the penalty's contours.

        The shading is the objective and the solid contours are the loss, each at its least over
        the other parameters. So they centre on the MAP and on the MLE, which are marked. The dashed
        contours are the penalty, with the other parameters held at the MAP. The two thick contours
        pass through the MAP, and touch there if no other parameter has a prior.

        Parameters
        ----------
        x, y
            The two parameters. By default the first slopes, or the intercept and the only slope.
        trace
            A result of `gradient_descent`, whose path is drawn too.
        ax
            The Matplotlib axes to draw on. By default new ones.

        Returns
        -------
        Axes
            The axes drawn on.

        Examples
        --------
        >>> plant, lasso = bl.datasets.load("stackloss"), {"name": "laplace", "lam": 2}
        >>> model = bl.Model("stack_loss ~ air_flow + water_temp", plant, prior=lasso)
        >>> ax = model.objective().plot("air_flow", "water_temp")
        """
        if trace is not None and not (
            isinstance(trace, Trace) and list(trace.weights) == self.parameters
        ):
            raise SpecError("'trace' must come from gradient_descent() on the same parameters.")
        contours.require_drawable(self._stage.problem)
        entries = contours.choose(self._labels, x, y)
        names = [self._labels(self.parameters[at]) for at in entries]
        return contours.draw(self._stage, entries, names, self._estimates, trace, ax)

    def gradient_descent(
        self,
        step_size: float,
        steps: int = 100,
        *,
        batch_size: int | None = None,
        start: Any = None,
        seed: Any = 0,
    ) -> Trace:
        """Repeat w ← w - step_size · gradient(w), and return where that leads.

        It works in the data's units, on the summed loss, and nothing guards it. A step that is too
        large diverges, and on separated classes the weights grow for ever. A weight that would
        cross a bound stops on it, which is projected gradient descent.

        Parameters
        ----------
        step_size
            The learning rate.
        steps
            How many steps to take. With a `batch_size`, how many passes over the rows.
        batch_size
            For stochastic gradient descent, the most rows in a batch. The rows are dealt once, the
            batches are shuffled in each pass, and each one's loss is scaled up to all the rows.
        start
            The first point. By default the coefficients are as near 0 as any bounds allow, and any
            extras are those of the model with no features.
        seed
            The seed of the batches.

        Returns
        -------
        Trace
            The weights and the objective after each step or pass. It is no fit.

        Examples
        --------
        >>> apart = {"x": [-2, -1, 1, 2], "y": [0, 0, 1, 1]}
        >>> model = bl.Model("y ~ 0 + x", apart, likelihood="bernoulli", prior="uniform")
        >>> trace = model.objective().gradient_descent(step_size=1, steps=1000)
        >>> trace.weights["x"][[10, 100, 1000]].round(1).tolist()
        [3.7, 5.4, 7.6]
        """
        if isinstance(step_size, bool) or not (
            isinstance(step_size, Real) and 0 < step_size < np.inf
        ):
            raise SpecError(f"'step_size' must be a number above 0, not {step_size!r}.")
        problem, rng = self._stage.problem, generator(seed)
        rows = len(problem.rows)
        batches = 1 if batch_size is None else ceil(rows / check_count("batch_size", batch_size))
        _require_descent(problem, check_count("steps", steps), batches)
        first = self._origin if start is None else self._points(start)
        if first.ndim != 1 or not np.isfinite(self(first)):
            raise SpecError("Give 'start' as one point at which the objective is finite.")
        with computing():
            points = iterates(self._reported, first, batches, rng, float(step_size))
            return Trace._of(
                points, steps, self._stage.info, float(step_size), batches > 1, self._minimum
            )

    @property
    def _origin(self) -> Array:
        """The point with every coefficient at 0, and the extras of the model with no features."""
        parameters = self._stage.problem.parameters
        values = np.where(parameters.coefficients, 0, parameters.values(self._stage.problem.start))
        return self._reported.box.clip(parameters.report(values))

    @property
    def _minimum(self) -> float | str:
        """The least value, or why it is not known."""
        try:
            return self._stage.solve("auto").value
        except (NoEstimateError, ConvergenceError) as error:
            return str(error)

    @cached_property
    def _estimates(self) -> dict[str, Array]:
        """The estimates that exist, as points."""
        points = {}
        for name, estimator in self._estimators.items():
            with suppress(NoEstimateError, ConvergenceError):
                points[name] = self._points(estimator())
        return points

    def _evaluate(self, function: Callable[[Array], Array], weights: Any) -> Any:
        points = self._points(weights)
        with computing():
            values = function(self._reported.theta(points.reshape(-1, points.shape[-1])))
        values = np.where(np.isnan(values), np.inf, values).reshape(points.shape[:-1])
        return float(values) if points.ndim == 1 else values

    def _points(self, weights: Any) -> Array:
        """Return what the user gave as an array with the parameters along its last axis."""
        names = self.parameters
        if isinstance(weights, Fit):
            known = dict(zip(weights._info.layout.labels, weights._vector, strict=True))
            same = weights._info.layout.labels == names
            weights = weights._vector if same else {n: known[n] for n in names if n in known}
        if isinstance(weights, Mapping | pd.Series | pd.DataFrame):
            given = {
                check_choice("parameter", self._labels.key(key), names): at
                for key, at in weights.items()
            }
            if missing := [name for name in names if name not in given]:
                raise SpecError(
                    f"The objective also needs {listing(missing)}. An extra is no argument once "
                    "the likelihood fixes it, as {'name': 'gaussian', 'sigma': 1} does."
                )
        else:
            given = {}
        try:
            if given:
                weights = np.stack(np.broadcast_arrays(*(given[name] for name in names)), axis=-1)
            points = np.atleast_1d(np.array(weights, float))
        except (TypeError, ValueError):
            points = np.empty(0)
        if points.shape[-1] != len(names) or not points.size or not np.isfinite(points).all():
            raise SpecError(f"The objective takes one finite number for each of {listing(names)}.")
        return points

    def _report(self) -> Report:
        info = self._stage.info
        frame = pd.DataFrame(self._estimates, self.parameters)
        return Report(
            info.heading,
            frame,
            (f"Objective: {description.objective(info.spec)}",),
            label=self._labels,
        )


def _require_function(problem: Problem) -> None:
    """Refuse a model whose objective is no function of the reported parameters."""
    if problem.groupings:
        raise SpecError(
            "objective() takes no group terms or smooths, since their effects are integrated out. "
            "The least value is map().objective."
        )
    if problem.penalty.no_mode:
        raise SpecError(f"This model has no objective to minimise. {problem.penalty.no_mode}")
    if not len(problem):
        raise SpecError("The model has no parameters, so its objective is only a number.")
    convertible = all(placed.density.quadratic for placed in problem.penalty.proper)
    if len(problem) > problem.layout.size and not convertible:
        raise SpecError(
            "The weights are contrasts between classes, whose penalty has a closed form only "
            "under a 'gaussian' or a 'uniform' prior. Use one of those."
        )


def _require_descent(problem: Problem, steps: int, batches: int) -> None:
    """Refuse what plain gradient descent would get wrong, or would take too long over."""
    reasons = {
        "the 'l0' penalty has no gradient": problem.penalty.selected.any(),
        "the objective is no sum over rows to take batches of. Leave out batch_size": batches > 1
        and (problem.penalty.joint or not problem.likelihood.independent_rows),
        f"it would take {steps * batches:,} steps, and the limit is {_MOST_UPDATES:,}": (
            steps * batches > _MOST_UPDATES
        ),
    }
    for reason in (reason for reason, holds in reasons.items() if holds):
        raise SpecError(f"gradient_descent() cannot run: {reason}. map() finds the minimum.")

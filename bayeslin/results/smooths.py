"""What a fit says of its smooths: how wiggly each is, whether it matters, and its curve."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayeslin._utils.arguments import check_level
from bayeslin._utils.arrays import Array
from bayeslin._utils.report import Report, Shown
from bayeslin._utils.threads import computing
from bayeslin.errors import DataError, SpecError, unknown
from bayeslin.objective.labels import Labels
from bayeslin.objective.problem import Problem
from bayeslin.plots import smooths as plots
from bayeslin.postfit.predict.model_info import ModelInfo
from bayeslin.postfit.predict.parameter_distribution import ParameterDistribution, tails
from bayeslin.postfit.smooths import residuals
from bayeslin.postfit.smooths.entries import SmoothEntries, smooth_entries
from bayeslin.postfit.smooths.freedom import PointFreedom, SmoothTest, edf_of_draws

_GRID = {1: 200, 2: 40}  # The points along each axis of a curve, and of a surface.
# A basis looks too small if the edf reaches this share of the most that it allows, or if the
# residuals still follow the variable with a p value below this.
_CROWDED, _PATTERN_P = 0.95, 0.001


class Smooths(Shown, Mapping[str, "Smooth"]):
    """A fit's smooths by name, as ``fit.smooths`` gives them. It prints as a table.

    Examples
    --------
    >>> fit = bl.Model("income ~ s(age)", bl.datasets.load("anes96")).mle(reml=True)
    >>> list(fit.smooths)
    ['s(age)']
    """

    def __init__(
        self,
        info: ModelInfo,
        problem: Problem | None,
        distribution: Callable[[], ParameterDistribution],
        estimator: str,
    ) -> None:
        self._estimator = estimator
        self._info, self._problem, self._find_distribution = info, problem, distribution
        self._labels = Labels(info.encoder, info.layout)
        self._entries = smooth_entries(getattr(info, "encoder", None), info.layout)
        self._each = {name: Smooth(name, self, each) for name, each in self._entries.items()}

    def __getitem__(self, name: str) -> "Smooth":
        if (name := self._labels.key(name)) not in self._each:
            raise KeyError(unknown("smooth", name, self._each))
        return self._each[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._each)

    def __len__(self) -> int:
        return len(self._each)

    def to_frame(self) -> pd.DataFrame:
        """Return one row for each smooth.

        Returns
        -------
        DataFrame
            Its ``k`` and ``edf``, and for a point fit its `Smooth.test`.

        Examples
        --------
        >>> fit = bl.Model("income ~ s(age)", bl.datasets.load("anes96")).mle(reml=True)
        >>> list(fit.smooths.to_frame().columns)
        ['k', 'edf', 'df', 'F', 'p']
        """
        rows = [(smooth.k, smooth.edf) for smooth in self.values()]
        frame = pd.DataFrame(rows, pd.Index(list(self), name="smooth"), ["k", "edf"])
        if self and self._freedom:
            statistic = "chi2" if np.isinf(self._residual_df) else "F"
            frame[["df", statistic, "p"]] = [smooth.test() for smooth in self.values()]
        return frame

    def _report(self) -> Report:
        return Report(self._info.heading, self.to_frame(), self._notes, label=self._labels)

    def _added_to(self, report: Report) -> Report:
        """Return a fit's summary with the smooths' table and notes."""
        if not self:
            return report
        return replace(report, second=self.to_frame(), notes=(*report.notes, *self._notes))

    @property
    def _notes(self) -> tuple[str, ...]:
        if not self:
            return ("The formula has no smooth.",)
        tested = " Its p tests that it is 0 everywhere." if self._freedom else ""
        meaning = f"A smooth's edf is its effective degrees of freedom: 1 for a line.{tested}"
        return (meaning, *(smooth._advice for smooth in self.values()))

    @cached_property
    def _distribution(self) -> ParameterDistribution:
        return self._find_distribution()

    def _for_criteria(self, loglik: float, parameters: float, reml: bool) -> tuple[float, float]:
        """Turn a point fit's log likelihood and parameter count into those of AIC and BIC.

        As in mgcv, the likelihood is that of the fitted curves, and their edf replace their sds.
        """
        if not self:
            return loglik, parameters
        if not (freedom := self._freedom):
            return np.nan, np.nan
        sds = sum(len(each.sds) for each in self._entries.values())
        return (
            freedom.conditional_loglik(loglik, reml),
            parameters - sds + freedom.penalised_parameters(),
        )

    @cached_property
    def _freedom(self) -> PointFreedom | None:
        """The degrees of freedom of a point fit that has a covariance."""
        at = self._distribution
        if at.draws is not None or at.ellipse is None:
            return None
        return PointFreedom(self._entries, at.layout, at.centre, at.ellipse.root)

    @cached_property
    def _residual_df(self) -> float:
        """The rows that are left to estimate Gaussian noise, or inf for another likelihood."""
        likelihood, layout = getattr(self._info, "likelihood"), self._info.layout  # noqa: B009
        if not (likelihood.quadratic and likelihood.extras):
            return np.inf
        penalised = sum(smooth.edf - smooth._entries.linear.size for smooth in self.values())
        return max(self._info.count - layout.spans["coef"].stop - penalised, 1.0)

    @cached_property
    def _residuals(self) -> residuals.Residuals | None:
        if self._problem is None or self._problem.likelihood.predictor_shape:
            return None
        with computing():
            return residuals.residuals(self._problem, self._info.layout, self._distribution.centre)


@dataclass(frozen=True, eq=False, repr=False)
class Smooth(Shown):
    """One smooth of a fit, on the scale of the linear predictor.

    Attributes
    ----------
    name
        Such as "s(x)" or "s(x, z)". With ``by=``, "s(x):z" for a number or "s(x):g[a]" for a level.

    Examples
    --------
    >>> fit = bl.Model("income ~ s(age)", bl.datasets.load("anes96")).mle(reml=True)
    >>> round(fit.smooths["s(age)"].edf)
    5
    """

    name: str
    _all: Smooths
    _entries: SmoothEntries

    @property
    def k(self) -> int:
        """The dimension of its basis: as asked for, or the number of distinct points if fewer."""
        return self._entries.curve.coding.k

    @cached_property
    def edf(self) -> float:
        """The effective degrees of freedom, or their posterior mean. A straight line has 1."""
        draws, freedom = self._all._distribution.draws, self._all._freedom
        if draws is not None:
            return edf_of_draws(self._entries, draws)
        return freedom.edf(self._entries) if freedom else np.nan

    @property
    def sd(self) -> float:
        """The prior sd of its departure from a line, in the predictor's units; 0 for a line."""
        return float(np.sqrt(np.mean(self._all._distribution.centre[self._entries.sds] ** 2)))

    def test(self) -> SmoothTest:
        """Test that the smooth is zero everywhere, as mgcv's summary does.

        Returns
        -------
        SmoothTest
            The reference ``df``, the ``statistic`` and ``p``.

        Examples
        --------
        >>> fit = bl.Model("income ~ s(age)", bl.datasets.load("anes96")).mle(reml=True)
        >>> fit.smooths["s(age)"].test().p < 0.001
        True
        """
        if not (freedom := self._all._freedom):
            raise SpecError(
                f"A test of '{self.name}' needs a point fit with standard errors. Use mle(), or "
                "compare posteriors with and without the smooth by bl.compare()."
            )
        return freedom.test(self._entries, self._all._residual_df)

    def to_frame(self, at: Any = None, level: float = 0.95) -> pd.DataFrame:
        """Return the curve or the surface, with intervals that allow for its uncertain smoothness.

        Parameters
        ----------
        at
            Values of the smooth's variable, or pairs for a surface. By default a grid over the
            training range. For s(log(x)), they are values of log(x).
        level
            The coverage of the interval at each point.

        Returns
        -------
        DataFrame
            The variables, any ``class``, and the ``estimate``, ``se``, ``lower`` and ``upper``.

        Examples
        --------
        >>> fit = bl.Model("income ~ s(age)", bl.datasets.load("anes96")).mle(reml=True)
        >>> list(fit.smooths["s(age)"].to_frame([30, 50]).columns)
        ['age', 'estimate', 'se', 'lower', 'upper']
        """
        tables = self._tables(self._points(at), check_level(level))
        if len(tables) == 1:
            return next(iter(tables.values()))
        return pd.concat(tables, names=["class", None]).reset_index(level=0).reset_index(drop=True)

    def plot(self, level: float = 0.95, residuals: bool = True, ax: Any = None) -> Any:
        """Draw the curve with its interval, or the surface, over the partial residuals.

        Parameters
        ----------
        level
            The intervals' coverage. A surface is veiled where its interval holds 0.
        residuals
            Whether to draw the smooth plus each row's working residual, if the fit holds its rows.
        ax
            The axes to draw on, or None for new ones.

        Returns
        -------
        matplotlib.axes.Axes

        Examples
        --------
        >>> fit = bl.Model("income ~ s(age)", bl.datasets.load("anes96")).mle(reml=True)
        >>> fit.smooths["s(age)"].plot().get_xlabel()
        'age'
        """
        tables = self._tables(self._points(None), check_level(level))
        dots = self._partial_residuals() if residuals else None
        name = self._all._labels(self.name)
        title = f"{name}: edf {self.edf:.1f}"
        if len(self._entries.grouping.variables) == 1:
            title += f", {100 * level:g}% interval"
            return plots.curve(tables, dots, title, name, self._all._estimator, ax)
        if len(tables) > 1:
            raise SpecError(f"'{self.name}' has a surface for each class. Draw from to_frame().")
        (table,) = tables.values()
        title += f", veiled where the {100 * level:g}% interval holds 0"
        return plots.surface(table, self._entries.curve.coding.knots, dots, title, name, ax)

    def _report(self) -> Report:
        whole = self._all._report()
        return replace(whole, frame=whole.frame.loc[[self.name]], notes=(self._advice,))

    def _points(self, at: Any) -> Array:
        """Return the points that were asked for, or a grid, as (points, variables)."""
        variables = self._entries.grouping.variables
        if at is None:
            least, most = self._entries.curve.ranges
            axes = np.linspace(least, most, _GRID[len(variables)]).T
            return np.column_stack([each.ravel() for each in np.meshgrid(*axes)])
        try:
            given = at[list(variables)] if isinstance(at, pd.DataFrame) else at
            points = np.array(given, float, ndmin=1)
            points = (
                points[:, None] if points.ndim == len(variables) == 1 else np.atleast_2d(points)
            )
        except (KeyError, TypeError, ValueError):
            points = np.empty(0)
        if points.shape[1:] != (len(variables),) or not np.isfinite(points).all():
            raise DataError(f"at must hold finite values of {' and '.join(variables)}, one a row.")
        return points

    def _tables(self, points: Array, level: float) -> dict[Any, pd.DataFrame]:
        """Return the curve of each class that has one, or the only curve."""
        at, columns = self._all._distribution, self._entries.curve.columns(points).T
        labels = at.layout.coords["class"] if len(self._entries.sds) > 1 else ("",)
        places, tables = pd.DataFrame(points, columns=list(self._entries.grouping.variables)), {}
        for label, entries in zip(labels, self._entries.coefficients, strict=True):
            estimate = at.centre[entries] @ columns
            if at.draws is not None:
                curves = at.draws[:, entries] @ columns
                se, (lower, upper) = curves.std(axis=0), tails(curves, level)
            elif at.ellipse is not None:
                se = np.linalg.norm(at.ellipse.root[:, entries] @ columns, axis=0)
                lower, upper = estimate + np.outer([-1, 1], at.ellipse.reach(level) * se)
            else:
                se = lower = upper = np.full(len(points), np.nan)
            values = {"estimate": estimate, "se": se, "lower": lower, "upper": upper}
            tables[label] = pd.concat([places, pd.DataFrame(values)], axis=1)
        return tables

    @property
    def _residuals(self) -> residuals.Residuals | None:
        """The residuals, unless this is a smooth in an extra, of which they say nothing."""
        return None if self._entries.grouping.extra else self._all._residuals

    def _partial_residuals(self) -> pd.DataFrame | None:
        if (left := self._residuals) is None:
            return None
        points, by = self._entries.grouping.positions(left.vectors)
        own, (entries,) = by != 0, self._entries.coefficients
        fitted = self._entries.curve.columns(points[own]) @ self._all._distribution.centre[entries]
        return pd.DataFrame(points[own]).assign(partial=fitted + left.working[own] / by[own])

    @cached_property
    def _advice(self) -> str:
        """A sentence that says why k looks too small, if it does."""
        entries, most = self._entries, self._entries.coefficients.size
        if not entries.curve.coding.can_grow:
            return ""
        if self.edf > _CROWDED * most:
            why = f"its edf is near the most that the basis allows, {most}"
        elif (left := self._residuals) and (
            residuals.pattern_p(left, entries.grouping, self.edf) < _PATTERN_P
        ):
            why = f"the residuals still follow {' and '.join(entries.grouping.variables)}"
        else:
            return ""
        return f"k looks too small for {self.name}: {why}. Try k={2 * self.k}."


def add_compared(report: Report, each: Mapping[str, Smooths]) -> Report:
    """Return a comparison's summary with each estimator's edf, and the first one's tests."""
    first = next(iter(each.values()), None)
    if not first:
        return report
    table = first.to_frame()
    edfs = pd.DataFrame({f"edf, {name}": own.to_frame()["edf"] for name, own in each.items()})
    table = pd.concat([table[["k"]], edfs, table.drop(columns=["k", "edf"])], axis=1)
    return replace(first._added_to(report), second=table)

"""A fit's plots."""

from functools import partial
from typing import Any

import pandas as pd

from bayeslin import plots
from bayeslin.errors import SpecError
from bayeslin.objective.basis import MixedColumns
from bayeslin.postfit.checks import diagnostic_plots
from bayeslin.results.methods.estimate import with_response
from bayeslin.results.methods.predicting import Predicting


class Plotting(Predicting):
    """The methods that draw."""

    def plot(
        self, terms: Any = None, level: float = 0.95, ax: Any = None, *, standardize: bool = False
    ) -> Any:
        """Draw the coefficients with their intervals.

        Parameters
        ----------
        terms
            The terms, by name or by label. By default all but the intercept, or the 250 largest.
        level, ax
            The intervals' coverage, and the axes to draw on.
        standardize
            Whether to multiply each coefficient by its column's standard deviation, so that terms
            in different units can be compared. An intercept stays as it is.

        Returns
        -------
        Axes
            The Matplotlib axes.

        Examples
        --------
        >>> voters = bl.datasets.load("anes96")
        >>> fit = bl.Model("vote ~ age + income", voters, likelihood="bernoulli").mle()
        >>> ax = fit.plot()
        """
        tables = {self._estimator: self._drawn_coefficients(level, standardize)}
        return plots.forest(tables, terms, self._labels, level, self._info.heading, standardize, ax)

    def _drawn_coefficients(self, level: float, standardize: bool) -> pd.DataFrame:
        """Return `_coefficient_table`, for the columns as they are or standardised."""
        table = self._coefficient_table(level)
        if not standardize:
            return table
        if self._problem is None:
            raise SpecError(
                "'standardize' needs the columns of a linear model's training rows, and this fit "
                f"holds none. {self._info.why_no_rows}"
            )
        columns = self._problem.parameters.columns
        columns = columns.given if isinstance(columns, MixedColumns) else columns
        sd = table["term"].map(dict(zip(columns.terms, columns.spread, strict=True)))
        return table.assign(**{name: table[name] * sd for name in ("estimate", "lower", "upper")})

    def plot_residuals(
        self,
        data: Any = None,
        y: Any = None,
        *,
        kind: str = "fitted",
        groups: str = "known",
        ax: Any = None,
        **roles: Any,
    ) -> Any:
        """Draw randomised quantile residuals, which are standard normal if the model is right.

        Parameters
        ----------
        data, y, groups, **roles
            Rows as for `score`; by default the training rows. At most 5,000 are drawn.
        kind
            "fitted" for residuals against fitted values, or "qq" against normal quantiles.
        ax
            The axes to draw on.

        Returns
        -------
        Axes
            The Matplotlib axes.

        Examples
        --------
        >>> fit = bl.Model("stack_loss ~ air_flow", bl.datasets.load("stackloss")).mle()
        >>> ax = fit.plot_residuals(kind="qq")
        """
        rows = diagnostic_plots.Known(self._problem, data, with_response(roles, y))
        info = self._forecasting.for_groups(groups)
        return diagnostic_plots.residuals(info, self._vector, rows, kind, self._estimator, ax)

    def plot_calibration(
        self,
        data: Any = None,
        y: Any = None,
        *,
        bins: int = 10,
        groups: str = "known",
        ax: Any = None,
        **roles: Any,
    ) -> Any:
        """Draw each class's observed share against its predicted probability.

        Parameters
        ----------
        data, y, groups, **roles
            Rows as for `score`; by default the training rows. Held-out ones make the fairer test.
        bins, ax
            How many bins of equal count the rows are put in, and the axes to draw on.

        Returns
        -------
        Axes
            The Matplotlib axes.

        Examples
        --------
        >>> voters = bl.datasets.load("anes96")
        >>> fit = bl.Model("vote ~ age + income", voters, likelihood="bernoulli").mle()
        >>> ax = fit.plot_calibration(bins=5)
        """
        rows = diagnostic_plots.Known(self._problem, data, with_response(roles, y))
        info = self._info.for_groups(groups)
        return diagnostic_plots.calibration(
            info, self._distribution().points, rows, bins, self._estimator, ax
        )

    def plot_boundary(
        self, data: Any, y: Any = None, *, features: Any = None, cost: Any = None, ax: Any = None
    ) -> Any:
        """Draw the regions of `classify` over two numeric features, under some rows.

        Contours show each class's probability, if the model has one. A posterior's are averaged
        over its draws, so they fan out away from the rows.

        Parameters
        ----------
        data, y
            The rows, as for `score`.
        features
            The two features, if the model has more. The others are held at typical values.
        cost, ax
            As for `classify`, and the axes to draw on.

        Returns
        -------
        Axes
            The Matplotlib axes.

        Examples
        --------
        >>> voters = bl.datasets.load("anes96")
        >>> fit = bl.Model("vote ~ age + income", voters, likelihood="bernoulli").mle()
        >>> ax = fit.plot_boundary(voters)
        """
        classify = partial(self.classify, cost=cost)
        chances = self.predict_proba if self._info.probabilistic else None
        return diagnostic_plots.boundary(self._info, classify, chances, data, y, features, ax)

    def plot_survival(
        self,
        new: Any,
        times: Any = None,
        ax: Any = None,
        *,
        level: float | None = None,
        groups: str = "known",
        **roles: Any,
    ) -> Any:
        """Draw a survival curve for each new row, named by its index.

        Parameters
        ----------
        new, times, level, groups, **roles
            As for `predict_survival`.
        ax
            The axes to draw on.

        Returns
        -------
        Axes
            The Matplotlib axes.

        Examples
        --------
        >>> strikes = bl.datasets.load("strikes")
        >>> fit = bl.Model("duration ~ 1", strikes, likelihood="weibull").mle()
        >>> ax = fit.plot_survival(strikes.head(1), level=0.95)
        """
        table = self.predict_survival(new, times, level=level, groups=groups, **roles)
        model = self._info
        return plots.survival(
            table,
            str(model.response),
            model.heading,
            self._estimator,
            steps=table.attrs["steps"],
            ax=ax,
        )

"""What point fits and posteriors have in common."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from bayeslin import plots
from bayeslin._utils.arguments import check_level
from bayeslin._utils.arrays import Array
from bayeslin._utils.report import Report, Shown
from bayeslin._utils.threads import computing
from bayeslin.errors import listing
from bayeslin.objective.problem import Problem
from bayeslin.postfit.checks import diagnostic_plots
from bayeslin.postfit.effects import curves, marginal
from bayeslin.postfit.effects.contrasts import contrasts
from bayeslin.postfit.effects.outcome import Outcome
from bayeslin.postfit.effects.ratios import ratios
from bayeslin.postfit.effects.reference_grid import ReferenceGrid
from bayeslin.postfit.predict import decisions, scoring, training_rows
from bayeslin.postfit.predict.model_info import ModelInfo
from bayeslin.postfit.predict.new_rows import eagerly_or_lazily
from bayeslin.postfit.predict.parameter_distribution import ParameterDistribution
from bayeslin.postfit.predict.prediction import predict, survival_curves
from bayeslin.results.groups import GroupEffects
from bayeslin.results.storage import archive, saving


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Shown):
    """An estimate of a model's parameters.

    Attributes
    ----------
    _info
        The model, without its data.
    _problem
        A linear model with its training rows, unless the fit was loaded without them.
    tuning
        How `lam` was chosen, if it was chosen from the data.
    _saved_fingerprint
        The `fingerprint` of a fit that was loaded.
    """

    _info: ModelInfo
    _problem: Problem | None
    tuning: Any = field(default=None, kw_only=True)
    _saved_fingerprint: str | None = field(default=None, kw_only=True)

    @property
    def _vector(self) -> Array:
        """The estimate of every parameter, in the order of the layout's labels."""
        raise NotImplementedError

    @property
    def spec(self) -> Any:
        """The `Spec` that reproduces this fit, with a number in the place of a tuned `lam`."""
        return getattr(self._info, "spec", None)

    @property
    def coef(self) -> pd.Series | pd.DataFrame:
        """The coefficients by term, in the data's units; by term and class for several classes."""
        return self._info.layout.coef(self._vector)

    @property
    def extras(self) -> dict[str, Any]:
        """The other estimated parameters, by name."""
        return self._info.layout.extras(self._vector)

    @property
    def groups(self) -> dict[str, GroupEffects]:
        """Each grouping factor's standard deviations, correlations and effects, by its name."""
        layout, estimate = self._info.layout, self._vector
        return {name: GroupEffects(name, layout, estimate, self._table) for name in layout.groups}

    def _table(self, level: float, entries: Array) -> pd.DataFrame:
        """Return the columns of `to_frame` for any entries of the reported vector."""
        raise NotImplementedError

    @property
    def lam(self) -> float | None:
        """The prior's `lam`, as given or as chosen from the data; None if it has no such number."""
        return self.tuning.lam if self.tuning else self._info.lam

    @property
    def _interval_kind(self) -> str:
        """What kind of interval the fit gives, in words."""
        raise NotImplementedError

    @property
    def _remarks(self) -> tuple[str, ...]:
        """The rows used, how to read the coefficients, and how `lam` was chosen."""
        chosen = [str(self.tuning)] if self.tuning else []
        aliased = getattr(self._info.encoder, "aliased", ())
        left_out = (
            [f"Left out, since an interaction has empty cells: {listing(aliased)}."]
            if aliased
            else []
        )
        return (f"{self._info.rows_text}.", *self._info.remarks, *left_out, *chosen)

    @cached_property
    def _forecasting(self) -> ModelInfo:
        """The model info, with what `predict` needs. It holds no rows, since Dask ships it."""
        info = self._info.for_forecasts(self._problem, self._vector)
        return replace(info, retained=None) if info.retained else info

    @cached_property
    def _trained_info(self) -> ModelInfo:
        """That, with all else that is asked of the training rows. It takes a pass over them."""
        return replace(self._forecasting, retained=self._info.retained).with_training(self._problem)

    @cached_property
    def _fingerprint(self) -> str | None:
        """A hash of the training rows' responses and weights, by which `bl.compare` knows them."""
        return (
            self._saved_fingerprint
            if self._problem is None
            else training_rows.fingerprint(self._problem)
        )

    def _distribution(self, *, spread: bool = False) -> ParameterDistribution:
        """Return what prediction needs of the estimate; with `spread`, what intervals need too."""
        raise NotImplementedError

    def predict(
        self, new: Any, level: float | None = 0.95, *, response: str | None = None, **roles: Any
    ) -> pd.DataFrame:
        """Predict new rows, which need no response.

        Parameters
        ----------
        new
            A frame, or a matrix for a model made from arrays. A Dask one gives a lazy result.
        level
            The coverage of the equal-tailed intervals. None skips them, which is far quicker.
        response
            Under censoring or truncation, "latent" or "observed".
        **roles
            An array, a number or a column for ``offset``, ``trials``, ``precision`` or ``strata``.
            By default they are read from the columns that the model names.

        Returns
        -------
        DataFrame
            On the new rows' index: ``mean`` with ``mean_lower`` and ``mean_upper``, and for a new
            observation ``pred_lower`` and ``pred_upper``. Dropped rows hold NaN. Its ``attrs`` say
            what ``mean`` is, and what kind the intervals are.

        Examples
        --------
        >>> fit = bl.Model("stack_loss ~ air_flow", bl.datasets.load("stackloss")).mle()
        >>> fit.predict({"air_flow": [60]}).round(1)
           mean  mean_lower  mean_upper  pred_lower  pred_upper
        0  17.1        15.2        19.0         8.3        25.9
        """
        level = None if level is None else check_level(level)
        distribution = self._distribution(spread=level is not None)
        info = self._forecasting.predicted(response)
        return eagerly_or_lazily(partial(predict, info, distribution, level), roles, new, info)

    def predict_survival(
        self, new: Any, times: Any = None, *, level: float | None = None, **roles: Any
    ) -> pd.DataFrame:
        """Return each new row's probability of surviving past each of some times.

        Parameters
        ----------
        new, **roles
            As for `predict`.
        times
            By default Cox's event times, or else an even grid over the training rows' times.
        level
            The coverage of pointwise intervals, if any are wanted.

        Returns
        -------
        DataFrame
            One column a time. With a `level`, the columns come in three groups: "survival",
            "lower" and "upper".

        Examples
        --------
        >>> strikes = bl.datasets.load("strikes")
        >>> fit = bl.Model("duration ~ 1", strikes, likelihood="weibull").mle()
        >>> fit.predict_survival(strikes.head(1), times=[30, 90]).round(2)
        time  30.0  90.0
        0     0.47  0.13
        """
        level = None if level is None else check_level(level)
        distribution = self._distribution(spread=level is not None)
        with computing():
            info = self._forecasting.predicted("latent")
            table = survival_curves(info, self._problem, distribution, times, level)
        return eagerly_or_lazily(table, roles, new, self._info)

    def predict_proba(self, new: Any, *, class_shares: Any = None, **roles: Any) -> pd.DataFrame:
        """Return each class's probability. A posterior averages over its draws.

        Parameters
        ----------
        new, class_shares, **roles
            As for `classify`.

        Returns
        -------
        DataFrame
            One column a class, under its label. A binomial's are those of one trial.

        Examples
        --------
        >>> voters = bl.datasets.load("anes96")
        >>> fit = bl.Model("vote ~ age + income", voters, likelihood="bernoulli").mle()
        >>> fit.predict_proba({"age": [40], "income": [20]}).round(2)
           Clinton  Dole
        0     0.54  0.46
        """
        info = self._forecasting if class_shares is None else self._trained_info
        points = self._distribution().points
        probabilities = partial(decisions.probabilities, info, points, class_shares)
        return eagerly_or_lazily(probabilities, roles, new, self._info)

    def classify(
        self, new: Any, cost: Any = None, class_shares: Any = None, **roles: Any
    ) -> pd.Series:
        """Return the decision of least expected cost for each row: by default the likeliest class.

        Parameters
        ----------
        new, **roles
            As for `predict`.
        cost
            A table of truth (rows) by decision (columns). A decision need not be a class.
        class_shares
            Each class's share of the population, by label, where that differs from its share of
            the training rows' weight.

        Returns
        -------
        Series
            The decisions, on the new rows' index.

        Examples
        --------
        >>> voters = bl.datasets.load("anes96")
        >>> fit = bl.Model("vote ~ age + income", voters, likelihood="bernoulli").mle()
        >>> fit.classify({"age": [20, 80], "income": [1, 24]}).tolist()
        ['Clinton', 'Dole']
        """
        info = self._forecasting if class_shares is None else self._trained_info
        decide = partial(decisions.classify, info, self._distribution().points, cost, class_shares)
        return eagerly_or_lazily(decide, roles, new, self._info)

    def score(self, new: Any, y: Any = None, *, metric: str | None = None, **roles: Any) -> float:
        """Measure the predictions on rows whose response is known.

        Parameters
        ----------
        new, **roles
            As for `predict`, and ``weights`` and ``event`` too.
        y
            The response, for a model made from arrays.
        metric
            "log_loss", "error_rate" or "squared_error". The default is the squared error for
            Gaussian and robust regression, the error rate for a hinge loss, and else the log loss.

        Returns
        -------
        float
            The weighted mean loss. Lower is better.

        Examples
        --------
        >>> voters = bl.datasets.load("anes96")
        >>> fit = bl.Model("vote ~ age + income", voters, likelihood="bernoulli").mle()
        >>> round(fit.score(voters, metric="error_rate"), 2)
        0.4
        """
        arrays = with_response(roles, y)
        return scoring.score(self._forecasting, self._distribution(), metric, arrays, new)

    def to_frame(self, level: float = 0.95) -> pd.DataFrame:
        """Return the numbers of `summary`, unrounded.

        Parameters
        ----------
        level
            The coverage of the equal-tailed intervals.

        Returns
        -------
        DataFrame
            One row a parameter. The first column is the estimate.

        Examples
        --------
        >>> fit = bl.Model("stack_loss ~ air_flow", bl.datasets.load("stackloss")).mle()
        >>> fit.to_frame().loc["air_flow", ["lower", "upper"]].round(2).tolist()
        [0.81, 1.23]
        """
        raise NotImplementedError

    def summary(self, level: float = 0.95) -> Report:
        """Return the table of estimates, with notes on how to read it.

        Parameters
        ----------
        level
            The coverage of the equal-tailed intervals.

        Returns
        -------
        Report
            It prints as a table, and has `to_frame()`.

        Examples
        --------
        >>> fit = bl.Model("stack_loss ~ air_flow", bl.datasets.load("stackloss")).mle()
        >>> fit.summary(level=0.9).to_frame().index.tolist()
        ['Intercept', 'air_flow', 'sigma']
        """
        raise NotImplementedError

    def _report(self) -> Report:
        return self.summary()

    def _coefficient_table(self, level: float = 0.95) -> pd.DataFrame:
        """Return each coefficient's "term", "estimate", "lower" and "upper"."""
        layout = self._info.layout
        table = self.to_frame(level).iloc[layout.spans["coef"]]
        terms = np.resize(np.array(layout.coords[layout.dims["coef"][0]], object), len(table))
        return table[["lower", "upper"]].assign(term=terms, estimate=table.iloc[:, 0].to_numpy())

    def ratios(self, level: float = 0.95) -> Report:
        """Return the odds, rate or hazard ratios, if the link gives any.

        Parameters
        ----------
        level
            The intervals' coverage.

        Returns
        -------
        Report
            Each term's ratio with its interval. A posterior's ratio is its median.

        Examples
        --------
        >>> voters = bl.datasets.load("anes96")
        >>> fit = bl.Model("vote ~ age + income", voters, likelihood="bernoulli").mle()
        >>> fit.ratios().to_frame()["odds ratio"].round(2).to_dict()
        {'age': 1.01, 'income': 1.08}
        """
        intervals = f"{100 * check_level(level):g}% intervals: {self._interval_kind}."
        table, draws = self._coefficient_table(level), self._distribution().draws
        if draws is None:
            return ratios(self._info, table, intervals)
        medians = np.median(draws[:, self._info.layout.spans["coef"]], axis=0)
        return ratios(self._info, table.assign(estimate=medians), "Posterior medians.", intervals)

    def marginal_effects(
        self,
        data: Any = None,
        variables: Any = None,
        level: float = 0.95,
        *,
        by: str | None = None,
        response: str | None = None,
        **roles: Any,
    ) -> Report:
        """Return each variable's average effect on the mean, or on each class's probability.

        Parameters
        ----------
        data, response, **roles
            The rows to average over, as for `predict`: by default all the training rows.
        variables
            Columns of the data: by default all that the formula uses.
        level
            The intervals' coverage.
        by
            A column, for one average over the rows at each of its values.

        Returns
        -------
        Report
            A number's slope, a 0/1 column's step, and each level's difference from the reference.

        Examples
        --------
        >>> people = bl.datasets.load("randhie")
        >>> fit = bl.Model("visits ~ diseases + health", people, likelihood="poisson").mle()
        >>> fit.marginal_effects(variables="diseases").to_frame().round(2)
                  effect    se  lower  upper
        diseases    0.11  0.01    0.1   0.12
        """
        grid, outcome = self._averaging(data, response, roles)
        return marginal.marginal_effects(grid, outcome, variables, by, check_level(level))

    def effect(
        self,
        variable: str,
        data: Any = None,
        *,
        by: str | None = None,
        values: Any = None,
        level: float = 0.95,
        response: str | None = None,
        **roles: Any,
    ) -> curves.Effect:
        """Return the average prediction as one variable is set to each of some values.

        Parameters
        ----------
        variable, values
            A column of the data, and its values: by default its levels, or a grid over its range.
        by
            Another variable, which is set to each of its levels or to three of its percentiles.
        data, level, response, **roles
            As for `marginal_effects`.

        Returns
        -------
        Effect
            It prints as a table, and has `to_frame()` and `plot()`.

        Examples
        --------
        >>> people = bl.datasets.load("randhie")
        >>> fit = bl.Model("visits ~ diseases + health", people, likelihood="poisson").mle()
        >>> fit.effect("diseases", values=[0, 20]).to_frame()["estimate"].round(1).to_dict()
        {0: 1.7, 20: 3.8}
        """
        grid, outcome = self._averaging(data, response, roles)
        return curves.effect(grid, outcome, variable, by, values, check_level(level))

    def contrasts(
        self,
        variable: str,
        data: Any = None,
        *,
        kind: str = "difference",
        by: str | None = None,
        control: Any = None,
        adjust: str | None = "tukey",
        level: float = 0.95,
        response: str | None = None,
        **roles: Any,
    ) -> Report:
        """Compare the average predictions at the levels of a factor, pair by pair.

        Parameters
        ----------
        variable
            A factor or a 0/1 column. Every row is set to each of its levels in turn.
        kind
            "difference", "ratio" or "odds-ratio", of the two averages.
        control
            A level to compare each of the others with, in place of all the pairs.
        adjust
            "tukey", "holm" or None: how a point fit's p-values and intervals allow for their
            number. A posterior's are not adjusted.
        data, by, level, response, **roles
            As for `marginal_effects`.

        Returns
        -------
        Report
            Rows such as "b - a", with ``effect``, ``se``, ``lower``, ``upper`` and ``p``. A
            posterior has ``sd``, and the ``probability`` that b's average is the larger.

        Examples
        --------
        >>> people = bl.datasets.load("randhie")
        >>> fit = bl.Model("visits ~ diseases + health", people, likelihood="poisson").mle()
        >>> ratios = fit.contrasts("health", kind="ratio", control="good")
        >>> ratios.to_frame()["effect"].round(2).to_dict()
        {'excellent / good': 0.89, 'fair / good': 1.18, 'poor / good': 1.18}
        """
        grid, outcome = self._averaging(data, response, roles)
        return contrasts(grid, outcome, variable, kind, by, control, adjust, check_level(level))

    def _averaging(
        self, data: Any, response: str | None, roles: dict[str, Any]
    ) -> tuple[ReferenceGrid, Outcome]:
        """Return the rows that a question averages over, and what it averages."""
        info = self._trained_info.predicted(response)
        grid = ReferenceGrid.of(info, self._problem, data, roles)
        return grid, Outcome.of(info, self._distribution(spread=True))

    def plot(self, terms: Any = None, level: float = 0.95, ax: Any = None) -> Any:
        """Draw the coefficients with their intervals.

        Parameters
        ----------
        terms
            The terms to draw: by default all but the intercept, or the 250 largest.
        level, ax
            The intervals' coverage, and the axes to draw on.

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
        tables = {"": self._coefficient_table(level)}
        return plots.forest(tables, terms, level, self._info.heading, ax)

    def plot_residuals(
        self, data: Any = None, y: Any = None, *, kind: str = "fitted", ax: Any = None, **roles: Any
    ) -> Any:
        """Draw randomised quantile residuals, which are standard normal if the model is right.

        Parameters
        ----------
        data, y, **roles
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
        return diagnostic_plots.residuals(self._forecasting, self._vector, rows, kind, ax)

    def plot_calibration(
        self, data: Any = None, y: Any = None, *, bins: int = 10, ax: Any = None, **roles: Any
    ) -> Any:
        """Draw each class's observed share against its predicted probability.

        Parameters
        ----------
        data, y, **roles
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
        return diagnostic_plots.calibration(self._info, self._distribution().points, rows, bins, ax)

    def plot_boundary(
        self, data: Any, y: Any = None, *, features: Any = None, cost: Any = None, ax: Any = None
    ) -> Any:
        """Draw the regions of `classify` over two numeric features, under some rows.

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
        return diagnostic_plots.boundary(self._info, classify, data, y, features, ax)

    def plot_survival(
        self,
        new: Any,
        times: Any = None,
        ax: Any = None,
        *,
        level: float | None = None,
        **roles: Any,
    ) -> Any:
        """Draw a survival curve for each new row, named by its index.

        Parameters
        ----------
        new, times, level, **roles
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
        table, model = self.predict_survival(new, times, level=level, **roles), self._info
        return plots.survival(
            table, str(model.response), model.heading, steps=table.attrs["steps"], ax=ax
        )

    def save(self, path: str | PathLike[str], data: bool = False) -> None:
        """Write the fit to one netCDF file, which `bl.load` reads and ArviZ opens.

        Parameters
        ----------
        path
            The file. An existing one is replaced only once the new one is whole.
        data
            Whether to keep the encoded training rows too, for checks that need them, and an R
            factor that would give back a row.

        Examples
        --------
        >>> fit = bl.Model("stack_loss ~ air_flow", bl.datasets.load("stackloss")).mle()
        >>> fit.save("fit.nc")
        >>> bl.load("fit.nc").coef.equals(fit.coef)
        True
        """
        saving.save(self, path, data)

    def _packed(self, data: bool) -> archive.Packed:
        """Return the record and the arrays that a file holds of this kind of fit."""
        raise NotImplementedError


def with_response(roles: dict[str, Any], y: Any) -> dict[str, Any]:
    """Add the response of a model made from arrays to the roles, if it was given."""
    return roles if y is None else roles | {"response": y}

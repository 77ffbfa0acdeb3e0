"""What point fits and posteriors have in common."""

from dataclasses import dataclass, field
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
from bayeslin.objective.problem import Problem
from bayeslin.postfit.checks import diagnostic_plots
from bayeslin.postfit.effects import marginal
from bayeslin.postfit.effects.ratios import ratios
from bayeslin.postfit.effects.reference_grid import ReferenceGrid
from bayeslin.postfit.predict import decisions, scoring, training_rows
from bayeslin.postfit.predict.model_info import ModelInfo
from bayeslin.postfit.predict.new_rows import eagerly_or_lazily
from bayeslin.postfit.predict.parameter_distribution import ParameterDistribution
from bayeslin.postfit.predict.prediction import predict, survival_curves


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
        return (f"{self._info.rows_text}.", *self._info.remarks, *chosen)

    @cached_property
    def _trained_info(self) -> ModelInfo:
        """The model info, with all that prediction needs to know of the training rows."""
        return self._info.with_training(self._problem, self._vector)

    @property
    def _forecasting(self) -> ModelInfo:
        """`_trained_info`, but for a classifier, whose forecasts need no class shares."""
        return self._info if self._info.classes else self._trained_info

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

    def predict(self, new: Any, level: float | None = 0.95, **roles: Any) -> pd.DataFrame:
        """Predict new rows, which need no response.

        Parameters
        ----------
        new
            A frame, or a matrix for a model made from arrays. A Dask one gives a lazy result.
        level
            The coverage of the equal-tailed intervals. None skips them, which is far quicker.
        **roles
            An array, a number or a column for ``offset``, ``trials``, ``precision`` or ``strata``.
            By default they are read from the columns that the model names.

        Returns
        -------
        DataFrame
            On the new rows' index: ``mean`` with ``mean_lower`` and ``mean_upper``, and for a new
            observation ``pred_lower`` and ``pred_upper``. Dropped rows hold NaN. Its ``attrs`` say
            what ``mean`` is, and what kind the intervals are.
        """
        level = None if level is None else check_level(level)
        distribution, info = self._distribution(spread=level is not None), self._forecasting
        return eagerly_or_lazily(partial(predict, info, distribution, level), roles, new, info)

    def predict_survival(
        self, new: Any, times: Any = None, *, level: float | None = None, **roles: Any
    ) -> pd.DataFrame:
        """Return each new row's probability of surviving past each of `times`, one column a time.

        The default times are Cox's event times, or else an even grid over the training rows' times.
        With a `level`, the columns come in three groups: "survival", and the "lower" and "upper"
        ends of its pointwise intervals.
        """
        level = None if level is None else check_level(level)
        distribution = self._distribution(spread=level is not None)
        with computing():
            curves = survival_curves(self._trained_info, self._problem, distribution, times, level)
        return eagerly_or_lazily(curves, roles, new, self._info)

    def predict_proba(self, new: Any, *, class_shares: Any = None, **roles: Any) -> pd.DataFrame:
        """Return each class's probability, under its label; for a binomial, those of one trial.

        A posterior averages over its draws. The arguments are as for `classify`.
        """
        at = (
            self._info if class_shares is None else self._trained_info,
            self._distribution().points,
        )
        probabilities = partial(decisions.probabilities, *at, class_shares)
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
        """
        at = (
            self._info if class_shares is None else self._trained_info,
            self._distribution().points,
        )
        decide = partial(decisions.classify, *at, cost, class_shares)
        return eagerly_or_lazily(decide, roles, new, self._info)

    def score(self, new: Any, y: Any = None, *, metric: str | None = None, **roles: Any) -> float:
        """Return the weighted mean loss on rows whose response is known. Lower is better.

        Parameters
        ----------
        new, **roles
            As for `predict`, and ``weights`` and ``event`` too.
        y
            The response, for a model made from arrays.
        metric
            "log_loss", "error_rate" or "squared_error". The default is the squared error for
            Gaussian and robust regression, the error rate for a hinge loss, and else the log loss.
        """
        return scoring.score(self._info, self._distribution(), metric, with_response(roles, y), new)

    def to_frame(self, level: float = 0.95) -> pd.DataFrame:
        """Return the numbers of `summary`. The first column is the estimate."""
        raise NotImplementedError

    def summary(self, level: float = 0.95) -> Report:
        """Return the table of estimates, with equal-tailed intervals at this level."""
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
        """Return the odds, rate or hazard ratios with their intervals, if the link gives any."""
        intervals = f"{100 * check_level(level):g}% intervals: {self._interval_kind}."
        table, draws = self._coefficient_table(level), self._distribution().draws
        if draws is None:
            return ratios(self._info, table, intervals)
        medians = np.median(draws[:, self._info.layout.spans["coef"]], axis=0)
        return ratios(self._info, table.assign(estimate=medians), "Posterior medians.", intervals)

    def marginal_effects(
        self, data: Any = None, variables: Any = None, level: float = 0.95, **roles: Any
    ) -> Report:
        """Return each variable's average effect on the mean, or on each class's probability.

        Parameters
        ----------
        data, **roles
            The rows to average over, as for `predict`: by default up to 10,000 training rows.
        variables, level
            Columns of the data, by default all that the formula uses, and the intervals' coverage.
        """
        grid = ReferenceGrid.of(self._forecasting, self._problem, data, roles)
        return marginal.marginal_effects(
            grid, self._distribution(spread=True), variables, check_level(level)
        )

    def effect(
        self,
        variable: str,
        data: Any = None,
        *,
        by: str | None = None,
        values: Any = None,
        level: float = 0.95,
        **roles: Any,
    ) -> marginal.Effect:
        """Return the average prediction as one variable is set to each of some values.

        Parameters
        ----------
        variable, values
            A column of the data, and its values: by default its levels, or a grid over its range.
        by
            Another column, for one curve at each of its levels or at three of its percentiles.
        data, level, **roles
            As for `marginal_effects`. At most 1,000 of the rows are averaged over.
        """
        grid = ReferenceGrid.of(self._forecasting, self._problem, data, roles)
        distribution = self._distribution(spread=True)
        return marginal.effect(grid, distribution, variable, by, values, check_level(level))

    def plot(self, terms: Any = None, level: float = 0.95, ax: Any = None) -> Any:
        """Draw the coefficients with their intervals, and return the Matplotlib axes.

        Parameters
        ----------
        terms
            The terms to draw: by default all but the intercept, or the 250 largest.
        level, ax
            The intervals' coverage, and the axes to draw on.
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
        """
        rows = diagnostic_plots.Known(self._problem, data, with_response(roles, y))
        return diagnostic_plots.residuals(self._trained_info, self._vector, rows, kind, ax)

    def plot_calibration(
        self, data: Any = None, y: Any = None, *, bins: int = 10, ax: Any = None, **roles: Any
    ) -> Any:
        """Draw each class's observed share against its predicted probability, in bins of rows.

        The rows are as for `plot_residuals`. Held-out ones make the fairer test.
        """
        rows = diagnostic_plots.Known(self._problem, data, with_response(roles, y))
        return diagnostic_plots.calibration(self._info, self._distribution().points, rows, bins, ax)

    def plot_boundary(
        self, data: Any, y: Any = None, *, features: Any = None, cost: Any = None, ax: Any = None
    ) -> Any:
        """Draw the regions of `classify` over two numeric features, under the rows of `data`.

        `features` names the two if the model has more. The others are held at typical values.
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
        """Draw the curves and any intervals of `predict_survival`, named by the new rows' index."""
        curves, model = self.predict_survival(new, times, level=level, **roles), self._info
        return plots.survival(
            curves, str(model.response), model.heading, steps=curves.attrs["steps"], ax=ax
        )

    def save(self, path: str | PathLike[str], data: bool = False) -> None:
        """Write the fit to one netCDF file, which `bl.load` reads and ArviZ opens.

        Parameters
        ----------
        path
            The file. An existing one is replaced only once the new one is whole.
        data
            Whether to keep the encoded training rows too, for checks that need them.
        """
        from bayeslin.results.storage.fits import save  # It imports this class's subclasses.

        save(self, path, data)


def with_response(roles: dict[str, Any], y: Any) -> dict[str, Any]:
    """Add the response of a model made from arrays to the roles, if it was given."""
    return roles if y is None else roles | {"response": y}

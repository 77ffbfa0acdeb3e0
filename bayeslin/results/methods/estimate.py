"""What every fit holds: its model, its estimate, and the estimate's uncertainty."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from bayeslin._utils.arrays import Array
from bayeslin._utils.report import Report, Shown
from bayeslin.errors import listing
from bayeslin.objective.labels import Labels
from bayeslin.objective.problem import Problem
from bayeslin.postfit.predict import training_rows
from bayeslin.postfit.predict.model_info import ModelInfo
from bayeslin.postfit.predict.parameter_distribution import ParameterDistribution
from bayeslin.results.smooths import Smooths


@dataclass(frozen=True, eq=False, repr=False)
class Estimate(Shown):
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

    @cached_property
    def smooths(self) -> Smooths:
        """Each smooth's effective degrees of freedom, test, curve and plot, by its name."""
        distribution = partial(self._distribution, spread=True)
        return Smooths(self._info, self._problem, distribution, self._estimator)

    @cached_property
    def _labels(self) -> Labels:
        """What tables and plots call the terms and the parameters."""
        return Labels(self._info.encoder, self._info.layout)

    @property
    def _estimator(self) -> str:
        """The name under which a comparison lists it."""
        return "posterior"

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
        entries = layout.shown[layout.shown < layout.spans["coef"].stop]
        table = self.to_frame(level).iloc[: len(entries)]
        terms = np.array(layout.coords[layout.dims["coef"][0]], object).take(entries, mode="wrap")
        return table[["lower", "upper"]].assign(term=terms, estimate=table.iloc[:, 0].to_numpy())


def with_response(roles: dict[str, Any], y: Any) -> dict[str, Any]:
    """Add the response of a model made from arrays to the roles, if it was given."""
    return roles if y is None else roles | {"response": y}

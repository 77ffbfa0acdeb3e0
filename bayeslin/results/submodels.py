"""What a fit says of one extra that has a formula."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayeslin._utils.arguments import check_level
from bayeslin._utils.arrays import Array
from bayeslin._utils.report import Report, Shown
from bayeslin.likelihoods.submodel import Submodel
from bayeslin.objective.layout import Layout
from bayeslin.results.groups import GroupEffects

_ANY_LEVEL = 0.95  # An estimate's spread does not depend on the intervals' coverage.


@dataclass(frozen=True, eq=False, repr=False)
class SubmodelFit(Shown):
    """The linear model of one extra, as ``fit.submodels[name]`` gives it.

    Its coefficients are on the log scale, or for a share on the logit scale.

    Attributes
    ----------
    groups
        The grouping factors of the extra's own formula, as ``fit.groups`` gives them.

    Examples
    --------
    >>> likelihood = {"name": "gaussian", "sigma": "~ log(income)"}
    >>> fit = bl.Model("food ~ income", bl.datasets.load("engel"), likelihood=likelihood).mle()
    >>> fit.submodels["sigma"].coef.index.to_list()
    ['Intercept', 'log(income)']
    """

    groups: Mapping[str, GroupEffects]
    _submodel: Submodel
    _layout: Layout
    _estimate: Array
    _table: Callable[[float, Array], pd.DataFrame]
    _label: Callable[[object], str]

    @property
    def formula(self) -> str:
        """The extra's formula, as it was given."""
        return self._submodel.formula

    @property
    def link(self) -> str:
        """The scale of the coefficients: "log" or "logit"."""
        return "logit" if self._submodel.is_share else "log"

    @property
    def coef(self) -> pd.Series:
        """The coefficients by term."""
        return pd.Series(self._estimate[self._entries], self._terms)

    @property
    def se(self) -> pd.Series:
        """A point fit's standard errors of `coef`."""
        return self._spread("se", "A posterior has `sd`")

    @property
    def sd(self) -> pd.Series:
        """A posterior's standard deviations of `coef`."""
        return self._spread("sd", "A point fit has `se`")

    def to_frame(self, level: float = 0.95) -> pd.DataFrame:
        """Return each coefficient with its uncertainty.

        Parameters
        ----------
        level
            The coverage of the intervals.

        Returns
        -------
        DataFrame
            One row a term, with the columns of the fit's own summary.

        Examples
        --------
        >>> likelihood = {"name": "gaussian", "sigma": "~ log(income)"}
        >>> fit = bl.Model("food ~ income", bl.datasets.load("engel"), likelihood=likelihood).mle()
        >>> list(fit.submodels["sigma"].to_frame().columns)
        ['MLE', 'se', 'lower', 'upper', 'z', 'p']
        """
        return self._table(check_level(level), self._entries).set_axis(self._terms)

    def summary(self, level: float = 0.95) -> Report:
        """Return the table of `to_frame`, under the extra's formula.

        Parameters
        ----------
        level
            The coverage of the intervals.

        Returns
        -------
        Report
            The rows that the fit's own summary has for this extra's coefficients.

        Examples
        --------
        >>> likelihood = {"name": "gaussian", "sigma": "~ log(income)"}
        >>> fit = bl.Model("food ~ income", bl.datasets.load("engel"), likelihood=likelihood).mle()
        >>> str(fit.submodels["sigma"].summary()).splitlines()[0]
        'log(sigma) ~ log(income)'
        """
        table = self.to_frame(level)[np.isin(self._entries, self._layout.shown)]
        return Report(
            self._submodel.text, table, (f"{100 * level:g}% intervals.",), label=self._label
        )

    def _report(self) -> Report:
        return self.summary()

    @property
    def _entries(self) -> Array:
        return np.arange(self._layout.size)[self._layout.spans[self._submodel.name]]

    @property
    def _terms(self) -> pd.Index:
        return pd.Index(self._submodel.terms, name="term")

    def _spread(self, column: str, instead: str) -> pd.Series:
        table = self.to_frame(_ANY_LEVEL)
        if column not in table:
            raise AttributeError(f"This fit has no `{column}`. {instead}.")
        return table[column].rename(None)

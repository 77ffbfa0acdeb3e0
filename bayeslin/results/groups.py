"""What a fit says of one grouping factor: how its levels vary, and each one's effects."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayeslin import plots
from bayeslin._utils.arguments import check_choice, check_level
from bayeslin._utils.arrays import Array
from bayeslin._utils.report import Report, Shown
from bayeslin.errors import SpecError
from bayeslin.objective.labels import Labels
from bayeslin.objective.layout import Layout
from bayeslin.objective.problem import Problem
from bayeslin.postfit.checks.pooling import unpooled_and_pooled


@dataclass(frozen=True, eq=False, repr=False)
class GroupEffects(Shown):
    """One grouping factor of a fit, as ``fit.groups[name]`` gives it.

    A point fit's effects are their modes given the estimates, and a posterior's are their means.

    Attributes
    ----------
    name
        The factor's name, such as "school" or "school:class".

    Examples
    --------
    >>> voters = bl.datasets.load("anes96")
    >>> fit = bl.Model("income ~ age + (1 | education)", voters).mle(reml=True)
    >>> fit.groups["education"].effects.shape
    (7, 1)
    """

    name: str
    _layout: Layout
    _estimate: Array
    _table: Callable[[float, Array], pd.DataFrame]
    _labels: Labels
    _estimator: str
    _problem: Problem | None = None

    @property
    def sd(self) -> pd.Series:
        """The standard deviation of each term's effects between the levels."""
        return pd.Series(self._part("sd"), self._terms, name="sd")

    @property
    def corr(self) -> pd.DataFrame:
        """The correlations between the terms' effects. One with an sd of 0 is given as 0."""
        correlated = f"corr_{self.name}" in self._layout.dims
        corr = self._part("corr") if correlated else np.eye(len(self._terms))
        return pd.DataFrame(corr, self._terms, self._terms)

    @property
    def effects(self) -> pd.DataFrame:
        """Each level's distance from the population's coefficients, by term."""
        return pd.DataFrame(self._part("effects"), self._levels, self._terms)

    def summary(self, level: float = 0.95) -> Report:
        """Return the standard deviations and the correlations, with their uncertainty.

        Parameters
        ----------
        level
            The coverage of the intervals.

        Returns
        -------
        Report
            The rows that the fit's own summary has for this factor.

        Examples
        --------
        >>> fit = bl.Model("income ~ (1 | education)", bl.datasets.load("anes96")).mle()
        >>> list(fit.groups["education"].summary().to_frame().index)
        ['sd_education[Intercept]']
        """
        entries = np.intersect1d(
            np.r_[self._entries("sd"), self._entries("corr")], self._layout.shown
        )
        note = f"{100 * level:g}% intervals. `effects` and to_frame() have each level's own."
        heading = f"{len(self._levels):,} levels of {self.name}"
        return Report(
            heading, self._table(check_level(level), entries), (note,), label=self._labels
        )

    def to_frame(self, level: float = 0.95) -> pd.DataFrame:
        """Return each effect with its uncertainty.

        Parameters
        ----------
        level
            The coverage of the intervals. A point fit's allow for the error in the parameters too.

        Returns
        -------
        DataFrame
            One row for each term and level, with the columns of the fit's own summary.

        Examples
        --------
        >>> fit = bl.Model("income ~ (1 | education)", bl.datasets.load("anes96")).mle()
        >>> list(fit.groups["education"].to_frame().columns)
        ['MLE', 'se', 'lower', 'upper']
        """
        index = pd.MultiIndex.from_product([self._terms, self._levels])
        return self._table(check_level(level), self._entries("effects")).set_axis(index)

    def plot(self, term: str | None = None, level: float = 0.95, ax: Any = None) -> Any:
        """Draw a caterpillar plot: one term's effects in order of size, with their intervals.

        Parameters
        ----------
        term
            By default the first.
        level
            The coverage of the intervals.
        ax
            The axes to draw on, or None for new ones.

        Returns
        -------
        matplotlib.axes.Axes

        Examples
        --------
        >>> fit = bl.Model("income ~ (1 | education)", bl.datasets.load("anes96")).mle()
        >>> fit.groups["education"].plot().get_ylabel()
        'education'
        """
        term = self._term(term)
        table = self.to_frame(level).xs(term, level="term")
        table = table.assign(estimate=table.iloc[:, 0]).sort_values("estimate")
        return plots.caterpillar(
            table, self.name, self._labels.of_term(term), level, ax, self._estimator
        )

    def pooling(self, term: str | None = None) -> pd.DataFrame:
        """Return each level's own coefficient under no, partial and complete pooling.

        With no pooling a level's effects are fitted to its rows alone, and with complete pooling
        all the levels share one set. The rest of the model stays at this fit's estimate.

        Parameters
        ----------
        term
            By default the first.

        Returns
        -------
        DataFrame
            By level: its "rows", and under "none", "partial" and "complete" its effect plus the
            population's coefficient of that term. "none" is NaN where a level has too few rows, and
            infinite where its response is separated.

        Examples
        --------
        >>> fit = bl.Model("income ~ (1 | education)", bl.datasets.load("anes96")).mle()
        >>> fit.groups["education"].pooling().loc[1].round(1).to_dict()
        {'rows': 13.0, 'none': 9.2, 'partial': 10.3, 'complete': 16.3}
        """
        term = self._term(term)
        if self._problem is None:
            raise SpecError(
                "Fitting each level alone needs the training rows, and a loaded fit has them only "
                "if it was saved with data=True."
            )
        own, common, rows = unpooled_and_pooled(
            self._problem, self._layout, self.name, self._estimate
        )
        at, shared = self._terms.get_loc(term), self._layout.coef(self._estimate).get(term, 0.0)
        effects = {"none": own[:, at], "partial": self.effects[term], "complete": common[at]}
        table = pd.DataFrame(effects, self._levels) + shared
        return table.assign(rows=rows)[["rows", *effects]]

    def plot_pooling(self, term: str | None = None, ax: Any = None) -> Any:
        """Draw the table of `pooling`, with one line for each level.

        Parameters
        ----------
        term
            By default the first.
        ax
            The axes to draw on, or None for new ones.

        Returns
        -------
        matplotlib.axes.Axes
            A level whose own estimate is infinite starts from a triangle at the edge.

        Examples
        --------
        >>> fit = bl.Model("income ~ (1 | education)", bl.datasets.load("anes96")).mle()
        >>> fit.groups["education"].plot_pooling().get_ylabel()
        'Intercept'
        """
        term = self._term(term)
        label = self._labels.of_term(term)
        return plots.pooling(self.pooling(term), self.name, label, ax, self._estimator)

    def _term(self, term: str | None) -> str:
        """Return the name of a term, given its name or its label. By default the first."""
        named = {self._labels.of_term(name): name for name in self._terms}
        term = self._terms[0] if term is None else named.get(term, term)
        return check_choice("term", term, list(self._terms))

    def _report(self) -> Report:
        return self.summary()

    def _part(self, kind: str) -> Array:
        return self._layout.split(self._estimate)[f"{kind}_{self.name}"].copy()

    def _entries(self, kind: str) -> Array:
        span = self._layout.spans.get(f"{kind}_{self.name}", slice(0, 0))
        return np.arange(span.start, span.stop)

    @property
    def _levels(self) -> pd.Index:
        return pd.Index(
            self._layout.coords[self._layout.dims[f"effects_{self.name}"][0]], name=self.name
        )

    @property
    def _terms(self) -> pd.Index:
        return pd.Index(self._layout.coords[self._layout.dims[f"sd_{self.name}"][0]], name="term")

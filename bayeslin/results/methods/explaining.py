"""The questions that are put to a fit."""

from typing import Any

import numpy as np

from bayeslin._utils.arguments import check_level
from bayeslin._utils.report import Report
from bayeslin.postfit.effects import curves, marginal
from bayeslin.postfit.effects.contrasts import contrasts
from bayeslin.postfit.effects.outcome import Outcome
from bayeslin.postfit.effects.ratios import ratios
from bayeslin.postfit.effects.reference_grid import ReferenceGrid
from bayeslin.results.methods.estimate import Estimate


class Explaining(Estimate):
    """The methods that say what the parameters mean."""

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

"""The questions that are put to a fit."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayeslin._utils.arguments import check_choice, check_level
from bayeslin.errors import SpecError
from bayeslin.postfit.effects import curves, marginal
from bayeslin.postfit.effects.contrasts import contrasts
from bayeslin.postfit.effects.forest import EffectTable
from bayeslin.postfit.effects.outcome import Outcome
from bayeslin.postfit.effects.outcome_kinds import outcome_of
from bayeslin.postfit.effects.ratios import ratios
from bayeslin.postfit.effects.reference_grid import ReferenceGrid
from bayeslin.postfit.effects.survival_curves import SurvivalCurves, survival_curves
from bayeslin.postfit.predict.model_info import ModelInfo
from bayeslin.results.methods.testing import Testing


class Explaining(Testing):
    """The methods that say what the parameters mean."""

    def ratios(self, level: float = 0.95) -> EffectTable:
        """Return the odds, rate or hazard ratios, if the link gives any.

        Parameters
        ----------
        level
            The intervals' coverage.

        Returns
        -------
        EffectTable
            Each term's ratio with its interval and ``p``, and `plot()`. A posterior has its median,
            and the ``probability`` of a ratio above 1.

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
            tests = self.to_frame(level).iloc[: len(table)].filter(["p"])
            return self._noted(ratios(self._info, table.assign(**tests), level, intervals))
        coef = draws[:, self._info.layout.spans["coef"]]
        table = table.assign(estimate=np.median(coef, axis=0), probability=(coef > 0).mean(axis=0))
        reading = "Posterior medians. 'probability' is that of a ratio above 1."
        return self._noted(ratios(self._info, table, level, reading, intervals))

    def marginal_effects(
        self,
        data: Any = None,
        variables: Any = None,
        level: float = 0.95,
        *,
        by: str | None = None,
        groups: str = "new",
        response: str | None = None,
        **roles: Any,
    ) -> EffectTable:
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
        groups
            With group terms, "new" averages over the population of groups, and "zero" is for the
            typical group, whose effects are 0.

        Returns
        -------
        EffectTable
            A number's slope, a 0/1 column's step, and each level's difference from the reference.

        Examples
        --------
        >>> people = bl.datasets.load("randhie")
        >>> fit = bl.Model("visits ~ diseases + health", people, likelihood="poisson").mle()
        >>> fit.marginal_effects(variables="diseases").to_frame().round(2)
                  effect    se  lower  upper    p
        diseases    0.11  0.01    0.1   0.12  0.0
        """
        grid, outcome = self._averaging(data, groups, response, roles)
        return self._noted(
            marginal.marginal_effects(grid, outcome, variables, by, check_level(level))
        )

    def effect(
        self,
        variable: str,
        data: Any = None,
        *,
        by: str | None = None,
        values: Any = None,
        level: float = 0.95,
        groups: str = "new",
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
        data, level, groups, response, **roles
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
        grid, outcome = self._averaging(data, groups, response, roles)
        return self._noted(curves.effect(grid, outcome, variable, by, values, check_level(level)))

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
        groups: str = "new",
        response: str | None = None,
        **roles: Any,
    ) -> EffectTable:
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
        data, by, level, groups, response, **roles
            As for `marginal_effects`.

        Returns
        -------
        EffectTable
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
        grid, outcome = self._averaging(data, groups, response, roles)
        return self._noted(
            contrasts(grid, outcome, variable, kind, by, control, adjust, check_level(level))
        )

    def survival_curves(
        self,
        variable: str,
        data: Any = None,
        *,
        times: Any = None,
        level: float = 0.95,
        groups: str = "new",
        **roles: Any,
    ) -> SurvivalCurves:
        """Return each arm's survival curve, averaged over the rows.

        Parameters
        ----------
        variable
            Every row is set to each of its levels in turn, or to three percentiles of a number.
        times
            By default up to 200 of Cox's event times, or else an even grid.
        data, level, groups, **roles
            As for `marginal_effects`.

        Returns
        -------
        SurvivalCurves
            It prints as a table, and has `to_frame()`, `plot()` and the arms' ``differences``.

        Examples
        --------
        >>> strikes = bl.datasets.load("strikes").eval("boom = production > 0")
        >>> fit = bl.Model("duration ~ boom", strikes, likelihood="weibull").mle()
        >>> fit.survival_curves("boom", times=[30, 90]).to_frame().columns.tolist()
        ['boom', 'estimate', 'se', 'lower', 'upper']
        """
        info = self._info_for(groups, "latent")
        if not getattr(info, "hazards", None):
            raise SpecError(f"Survival curves need a model of survival times, not {info.title}.")
        grid = replace(ReferenceGrid.of(info, self._problem, data, roles), need="observation")
        distribution = self._distribution(spread=True)
        found = survival_curves(
            grid, distribution, self._problem, variable, times, check_level(level)
        )
        return self._noted(replace(found, differences=self._noted(found.differences)))

    def _info_for(self, groups: str, response: str | None) -> ModelInfo:
        check_choice("groups", groups, ("new", "zero"))
        return self._trained_info.for_groups(groups).predicted(response)

    def _averaging(
        self, data: Any, groups: str, response: str | None, roles: dict[str, Any]
    ) -> tuple[ReferenceGrid, Outcome]:
        """Return the rows that a question averages over, and what it averages."""
        info = self._info_for(groups, response)
        grid = ReferenceGrid.of(info, self._problem, data, roles)
        outcome = outcome_of(info, self._distribution(spread=True))
        return grid, replace(outcome, satterthwaite=self._satterthwaite)

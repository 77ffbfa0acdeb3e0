"""The tests that are put to a fit."""

from dataclasses import replace
from typing import TypeVar

from bayeslin._utils.arguments import check_choice, check_level
from bayeslin._utils.report import Report
from bayeslin._utils.threads import computing
from bayeslin.data.submodels import label
from bayeslin.errors import NoEstimateError, SpecError, listing
from bayeslin.postfit.effects import anova
from bayeslin.postfit.effects.estimates import Satterthwaite
from bayeslin.postfit.effects.hypotheses import Hypotheses, hypotheses
from bayeslin.postfit.effects.joint import JointTest
from bayeslin.postfit.inference import Fitted
from bayeslin.postfit.inference.proportional_hazards import HazardsTest, proportional_hazards
from bayeslin.postfit.predict.linear_info import LinearInfo
from bayeslin.results.methods.measuring import Measuring

AnyReport = TypeVar("AnyReport", bound=Report)


class Testing(Measuring):
    """The methods that test hypotheses about the parameters and about the model."""

    def hypothesis(self, text: str | list[str], level: float = 0.95) -> Hypotheses:
        """Estimate and test any function of the parameters.

        Parameters
        ----------
        text
            An equation or an inequality, such as "a / b = 1" or "a > b", or a list of them.
            Parameters are named as in the summary, and the functions are those of formulas.
        level
            The coverage of the intervals, which are two-sided.

        Returns
        -------
        Hypotheses
            Each left side less its right, with ``effect``, ``se``, ``lower``, ``upper`` and ``p``.
            A posterior has ``sd`` and the ``probability``. Equations are tested jointly too.

        Examples
        --------
        >>> fit = bl.Model("stack_loss ~ .", bl.datasets.load("stackloss")).mle()
        >>> fit.hypothesis("water_temp / air_flow = 1").to_frame().round(2)
                                   effect   se  lower  upper     p
        water_temp / air_flow = 1    0.81  0.8  -0.88    2.5  0.33
        """
        distribution, heading = self._distribution(spread=True), self._info.heading
        level = check_level(level)
        found = hypotheses(text, distribution, self._satterthwaite, level, heading, self._labels)
        return self._noted(found)

    def anova(self, test: str | None = None) -> Report:
        """Test each term, after all the terms that do not contain it (type II).

        Parameters
        ----------
        test
            "wald" or "lr". By default it is F for Gaussian noise, which is Wald's test; the
            likelihood ratio for any other plain MLE; and Wald's for all else.

        Returns
        -------
        Report
            Each term's ``df``, ``statistic`` and ``p``, and for an F test ``df_error``.

        Examples
        --------
        >>> fit = bl.Model("income ~ age + party", bl.datasets.load("anes96")).mle()
        >>> fit.anova().to_frame()["df"].to_dict()
        {'age': 1, 'party': 6}
        """
        info, fitted = self._info, self._plain_mle
        if not isinstance(info, LinearInfo):
            raise SpecError(f"anova() tests the terms of a linear model, not of {info.title}.")
        if check_choice("test", test or "wald", ("wald", "lr")) == "lr" and fitted is None:
            raise SpecError(
                "A likelihood ratio needs a model's own mle() of a smooth likelihood, without "
                "REML, smooths, robust errors or sampling weights. Use anova('wald')."
            )
        terms = anova.terms_of(info.encoder)
        if fitted and (test == "lr" or not (test or info.likelihood.quadratic)):
            tests, how = anova.by_likelihood_ratio(terms, *fitted[:2]), "Likelihood-ratio χ² tests."
        else:
            distribution = self._distribution(spread=True)
            if not distribution.uncertain:
                raise NoEstimateError("The fit has no standard errors to test with. Use sample().")
            with computing():
                tests = anova.by_wald(terms, distribution, self._satterthwaite, self._problem)
            how = anova.wald_note(tests, distribution, self._satterthwaite)
        for extra, encoder in getattr(info.encoder, "submodels", {}).items():
            distribution = self._distribution(spread=True)
            own = anova.by_wald(anova.terms_of(encoder), distribution, None, None, f"coef_{extra}")
            tests |= {label(extra, name): test for name, test in own.items()}
            how += f" The terms of {extra} have Wald's tests." * (distribution.draws is None)
        if self.smooths and distribution.draws is not None:
            how += (
                " A smooth has no such test: compare the fits with and without it by bl.compare()."
            )
        elif self.smooths:
            df_error = self.smooths._residual_df
            for name, smooth in self.smooths.items():
                df, statistic, p = smooth.test()
                tests[name] = JointTest(df, df_error, statistic, p)
            how += " A smooth's test is that it is 0 everywhere."
        if not tests:
            raise SpecError(
                "The model has no term to test. For a group term or a posterior's smooth, "
                "compare two fits."
            )
        frame, order = (
            anova.table(tests),
            "Each term is tested after all that do not contain it (type II).",
        )
        lacking = list(frame.index[frame["p"].isna()])
        untested = (
            f"There is no test of {listing(lacking)}: the coefficients' errors are collinear, "
            "as they are with too few clusters or at a bound."
        )
        return self._noted(Report(info.heading, frame, (order, how, untested * bool(lacking))))

    def test_hazards(self, transform: str = "km") -> HazardsTest:  # noqa: PT028
        """Test whether each term's hazard ratio is constant over time, in Cox's model.

        Parameters
        ----------
        transform
            The scale of time on which a drift would be linear: "km" for Kaplan and Meier's curve,
            "rank", "log" or "identity".

        Returns
        -------
        HazardsTest
            Each term's ``df``, ``statistic`` and ``p``, then all of theirs at once, and `plot()`.

        Examples
        --------
        >>> strikes = bl.datasets.load("strikes")
        >>> fit = bl.Model("duration ~ production", strikes, likelihood="cox").mle()
        >>> fit.test_hazards().to_frame().index.tolist()
        ['production', 'GLOBAL']
        """
        with computing():
            return proportional_hazards(self._info, self._problem, self._vector, transform)

    @property
    def _satterthwaite(self) -> Satterthwaite | None:
        """What gives each quantity its own degrees of freedom, if the fit has that."""
        return None

    @property
    def _plain_mle(self) -> Fitted | None:
        """The problem and its solution, if refits of it give likelihood-ratio tests."""
        return None

    @property
    def _error_note(self) -> str:
        """What kind the standard errors are, if they are not the model's own."""
        return ""

    def _noted(self, report: AnyReport) -> AnyReport:
        """Return an answer that says what kind of errors it carries."""
        notes = tuple(filter(None, (*report.notes, self._error_note)))
        return replace(report, notes=notes, label=self._labels, estimator=self._estimator)

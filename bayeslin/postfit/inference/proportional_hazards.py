"""The test of proportional hazards (Grambsch and Therneau, 1994).

It is the score test of adding x · g(t) to Cox's model, for a known function g of time. The score is
taken net of the coefficients' own, so it holds at a MAP or a posterior mean as it does at the MLE.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bayeslin._utils.arguments import check_choice
from bayeslin._utils.arrays import Array
from bayeslin._utils.report import Report
from bayeslin.data.design.matrix import Design
from bayeslin.data.design.rows import Observed
from bayeslin.errors import DataError, SpecError
from bayeslin.likelihoods import Cox
from bayeslin.likelihoods.risk_sets import RiskShares
from bayeslin.objective.labels import Labels
from bayeslin.objective.problem import Problem
from bayeslin.plots import questions
from bayeslin.postfit.inference import sampling_weights
from bayeslin.postfit.predict import training_rows
from bayeslin.postfit.predict.linear_info import LinearInfo
from bayeslin.postfit.predict.model_info import ModelInfo
from bayeslin.postfit.predict.new_rows import features_as_given

_SCALES = {
    "km": "Kaplan and Meier's curve",
    "rank": "the rank of time",
    "log": "log time",
    "identity": "time",
}
_TREND_DEGREE = 3  # The plot's trend is a cubic, which can show a rise and a fall.
_LEAST_INFORMATION = 1e-10  # As a share of a drift's own, what the coefficients must leave to it.


@dataclass(frozen=True, eq=False, repr=False)
class HazardsTest(Report):
    """Each term's test of proportional hazards, and last the "GLOBAL" one.

    Attributes
    ----------
    residuals
        For each event by its time, the coefficients plus its scaled Schoenfeld residuals. Their
        mean near a time estimates the log hazard ratios at that time.

    Examples
    --------
    >>> fit = bl.Model("duration ~ production", bl.datasets.load("strikes"), likelihood="cox").mle()
    >>> fit.test_hazards().residuals.shape
    (62, 1)
    """

    residuals: pd.DataFrame = field(kw_only=True)
    _coef: pd.Series = field(kw_only=True)
    _variances: pd.Series = field(kw_only=True)  # Of one residual, under the model.
    _places: Array = field(kw_only=True)  # g(t) at each event.

    def plot(self, term: str | None = None, ax: Any = None) -> Any:
        """Draw one coefficient's residuals over time, with their trend and its 95% interval.

        Parameters
        ----------
        term
            A coefficient's name. By default it is the one that drifts most.
        ax
            The Matplotlib axes to draw on; by default new ones.

        Returns
        -------
        Axes

        Examples
        --------
        >>> strikes = bl.datasets.load("strikes")
        >>> fit = bl.Model("duration ~ production", strikes, likelihood="cox").mle()
        >>> fit.test_hazards().plot().get_ylabel()
        'Log hazard ratio of production'
        """
        centred = self._places - self._places.mean()
        if term is None:
            term = str(((self.residuals.T @ centred) ** 2 / self._variances).idxmax())
        term = {self.label(name): name for name in self.residuals}.get(term, term)
        values = self.residuals[check_choice("term", term, list(self.residuals))].to_numpy()
        degree = min(_TREND_DEGREE, len(np.unique(centred)) - 1)
        basis = np.linalg.qr(np.vander(centred / centred.std(), degree + 1))[0]
        trend = basis @ (values @ basis)
        reach = special.ndtri(0.975) * np.sqrt(self._variances[term] * (basis**2).sum(axis=1))
        columns = {"time": self.residuals.index, "place": self._places, "residual": values}
        table = pd.DataFrame(columns).assign(trend=trend, lower=trend - reach, upper=trend + reach)
        return questions.drift(table, self.label(term), self._coef[term], self.heading, ax)


def proportional_hazards(
    info: ModelInfo, problem: Problem | None, vector: Array, transform: str
) -> HazardsTest:
    """Test each term of Cox's model at a reported vector."""
    check_choice("transform", transform, _SCALES)
    if not (isinstance(info, LinearInfo) and isinstance(info.likelihood, Cox)):
        raise SpecError(
            f"test_hazards() checks Cox's model, and this is {info.title}. Fit likelihood='cox'."
        )
    if sampling_weights.has_sampling_weights(info):
        raise sampling_weights.refusal("test_hazards()", "Test the fit without weights.")
    groups = info.encoder.groups or {name: (name,) for name in info.encoder.terms}
    if not groups:
        raise SpecError("The model has no term whose hazard ratio could change.")
    problem = training_rows.require_rows(info, problem, "test_hazards()")
    rows = problem.rows.collect("test_hazards()")
    (eta,), y, _ = training_rows.arguments(problem, info.layout, vector[None], rows)
    X = Design(features_as_given(rows, problem.parameters.columns)).dense()
    X = X - X.mean(axis=0)
    sets, size = y.derived(info.likelihood.risk_sets), X.shape[1]
    shares = RiskShares(sets, eta, y)
    means, places = shares.means(X.T), _places(y, sets.time, transform)
    g = (places - np.average(places, weights=sets.deaths))[sets.term_step]
    g /= abs(g).max() or 1

    def information(factor: Array) -> Array:
        """Sum the risk sets' covariances of x, each times its factor."""
        charge = sets.multiplicity * factor
        return (X.T * shares.spread(charge)) @ X - (means * charge) @ means.T

    step, dead = sets.dies.nonzero()
    schoenfeld = X[dead] - (sets.per_step(means * sets.multiplicity) / sets.deaths).T[step]
    weights, own, cross = y.frequencies[dead], information(g**0), information(g)
    inverse, whole = (
        np.linalg.pinv(own / (unit := np.sqrt(np.outer(own.diagonal(), own.diagonal())))) / unit,
        information(g**2),
    )
    score = (weights * g[sets.first_term[step]]) @ schoenfeld - cross @ inverse @ (
        weights @ schoenfeld
    )
    variance, terms = whole - cross @ inverse @ cross, list(info.encoder.terms)
    if not (variance.diagonal() > _LEAST_INFORMATION * whole.diagonal()).all():
        raise DataError(
            "The events fall at too few distinct times to show a change in every hazard ratio."
        )

    tests = []
    for columns in (*groups.values(), terms):
        at = [terms.index(column) for column in columns]
        statistic = score[at] @ np.linalg.solve(variance[np.ix_(at, at)], score[at])
        tests.append((len(at), statistic, special.chdtrc(len(at), statistic)))
    frame = pd.DataFrame(tests, [*groups, "GLOBAL"], ["df", "statistic", "p"])
    notes = (
        f"Score χ² tests of a log hazard ratio that drifts with {_SCALES[transform]}. A small p is "
        "evidence against proportional hazards. The tests take the rows as independent.",
        "Group effects and smooths are held at their estimates." * bool(problem.groupings),
    )
    order, coef = np.argsort(sets.time[step], kind="stable"), pd.Series(vector[:size], terms)
    scaled = coef.to_numpy() + weights.sum() * schoenfeld[order] @ inverse
    return HazardsTest(
        info.heading,
        frame,
        notes,
        residuals=pd.DataFrame(scaled, pd.Index(sets.time[step][order], name="time"), terms),
        label=Labels(info.encoder, info.layout),
        _coef=coef,
        _variances=pd.Series(weights.sum() * inverse.diagonal(), terms),
        _places=places[step][order],
    )


def _places(y: Observed, times: Array, transform: str) -> Array:
    """Return g at some times. Ranks and the survival curve pool the strata."""
    if transform == "identity":
        return times
    if transform == "log":
        if not times.min() > 0:
            raise DataError("An event at time 0 has no log. Use transform='km'.")
        return np.log(times)
    distinct, position = np.unique(y["y"], return_inverse=True)
    leaving, at = np.bincount(position, y.frequencies), np.searchsorted(distinct, times)
    if transform == "rank":
        return (np.cumsum(leaving) - (leaving - 1) / 2)[at]
    at_risk = np.cumsum(leaving[::-1])[::-1]
    if "entry" in y.columns:
        entered = np.searchsorted(distinct, y["entry"], side="right")
        at_risk -= np.cumsum(np.bincount(entered, y.frequencies, len(distinct) + 1)[::-1])[::-1][1:]
    hazard = np.bincount(position, y.weigh(y["event"])) / at_risk
    return 1 - np.r_[1, np.cumprod(1 - hazard)][at]

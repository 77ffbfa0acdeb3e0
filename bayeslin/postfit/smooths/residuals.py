"""What a smooth leaves in the training rows: partial residuals, and any pattern among them."""

from typing import NamedTuple

import numpy as np
from scipy import special

from bayeslin._utils.arrays import Array
from bayeslin.data.design.grouping import Grouping
from bayeslin.objective.layout import Layout
from bayeslin.objective.problem import Problem
from bayeslin.postfit.predict import training_rows

_MOST_ROWS = 20_000  # More rows than this would show a lack of fit too small to matter.
# The residuals are averaged in this many bins for each basis function, if the bins have enough rows
# for their averages to be nearly normal.
_BINS_PER_FUNCTION, _ROWS_PER_BIN = 4, 5


class Residuals(NamedTuple):
    """Some training rows of a model that has one predictor.

    Attributes
    ----------
    vectors
        The rows' vectors, among which are the smooths' variables.
    score, curvature
        The derivative of one copy's log density in the predictor, and minus its second derivative.
    working
        The change in the predictor that the row asks for: its score over its curvature.
    counts
        How many copies each row stands for.
    """

    vectors: dict[str, Array]
    score: Array
    curvature: Array
    working: Array
    counts: Array


def residuals(problem: Problem, layout: Layout, estimate: Array) -> Residuals:
    """Return the residuals at an estimate."""
    likelihood, rows = problem.likelihood, problem.rows.sample(_MOST_ROWS)
    eta, y, extras = training_rows.arguments(problem, layout, estimate[None], rows)
    at = eta[0], y, {name: each[0] if np.ndim(each) > 1 else each for name, each in extras.items()}
    score = -likelihood.first_order(*at)["eta"] / y.frequencies
    curvature = likelihood.second_order(*at).predictor.diagonal() / y.frequencies
    if not (curvature > 0).all():  # The variance of the score is the mean curvature.
        curvature = np.full(len(score), y.mean(score**2) or 1.0)
    working = y["y"] - eta[0] if likelihood.location else score / curvature
    return Residuals(dict(y.columns), score, curvature, working, y.frequencies)


def pattern_p(left: Residuals, grouping: Grouping, edf: float) -> float:
    """Return the p value of a score test for steps in the residuals, finer than the basis."""
    points, by = grouping.positions(left.vectors)
    own = by != 0
    points, score = points[own], (left.score * by * left.counts)[own]
    most = min(_BINS_PER_FUNCTION * len(grouping.levels), len(score) / _ROWS_PER_BIN)
    each = max(int(most ** (1 / points.shape[1])), 1)
    cells = np.zeros(len(score), np.intp)
    for x in points.T if len(score) else ():
        cells = each * cells + np.quantile(x, np.arange(1, each) / each).searchsorted(x)
    # The model's variance is too small for overdispersed rows, and the observed one where a bin's
    # outcomes are all alike, so the larger is taken.
    expected = np.bincount(cells, (left.curvature * by**2 * left.counts)[own])
    sums, squares = np.bincount(cells, score), np.maximum(np.bincount(cells, score**2), expected)
    df = np.count_nonzero(squares) - edf
    statistic = (sums[squares > 0] ** 2 / squares[squares > 0]).sum()
    return float(special.chdtrc(df, statistic)) if df >= 1 else 1.0

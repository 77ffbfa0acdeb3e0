"""Notices counts that vary more than a Poisson or binomial likelihood allows."""

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin._utils.threads import computing
from bayeslin.data.design.rows import Rows
from bayeslin.likelihoods.base import Likelihood
from bayeslin.objective.layout import Layout
from bayeslin.objective.problem import Problem
from bayeslin.postfit.predict import training_rows

_WIDER_FAMILY = {"poisson": "negative-binomial", "binomial": "beta-binomial"}
_PLAIN_SETTINGS = {
    "name",
    "trials",
    "link",
    "nu",
}  # Any other, such as a truncation, alters the variance.
_MOST_ROWS = 20_000  # These fix the ratio to about 1%, and on Dask they cost no pass.
_LEAST_RATIO = 1.2  # From here on the standard errors are a tenth too small.
_LEAST_Z = 3.0  # Under the model, chance exceeds this about once in a hundred small fits.


def has_fixed_variance(likelihood: Likelihood) -> bool:
    """Whether the likelihood is a plain Poisson or binomial, whose mean sets its variance."""
    return likelihood.name in _WIDER_FAMILY and likelihood.to_dict().keys() <= _PLAIN_SETTINGS


def overdispersion(problem: Problem, layout: Layout, vector: Array, sampling: bool) -> list[str]:
    """Return a remark if Pearson's statistic at a reported vector is too large, or else none."""
    likelihood = problem.likelihood
    rows = problem.rows.sample(_MOST_ROWS)
    with computing(), np.errstate(all="ignore"):
        at = training_rows.arguments(problem, layout, vector[None], rows)
        mean, trials = likelihood.mean(*at)[0], rows.y.columns.get("trials", np.inf)
        variance = mean * (1 - mean / trials)
        telling = (variance > 0) & (trials > 1)  # One trial cannot vary more than its mean allows.
        squares = ((rows.y["y"] - mean) ** 2 / variance)[telling]
        # A squared Pearson residual has a mean of 1, and this variance, under the model.
        noise = (2 + 1 / variance - 6 / trials)[telling]
    weights = rows.y.frequencies[telling]
    observations = len(weights) if sampling else weights.sum()
    fitted = layout.spans["coef"].stop + _effects_fitted(problem, layout, vector, rows, variance)
    spare = observations - fitted * len(rows) / len(problem.rows)
    if spare <= 0 or not len(weights):
        return []
    ratio = np.average(squares, weights=weights) * observations / spare
    se = np.sqrt(noise @ weights ** (2 if sampling else 1) * observations / spare) / weights.sum()
    if not ratio > max(_LEAST_RATIO, 1 + _LEAST_Z * se):
        return []
    return [
        f"Overdispersed: the counts vary {ratio:.3g} times as much as this likelihood allows "
        "(Pearson's χ² / df), so intervals that trust it are too narrow. Use "
        f"likelihood='{_WIDER_FAMILY[likelihood.name]}', or mle().robust()."
    ]


def _effects_fitted(
    problem: Problem, layout: Layout, vector: Array, rows: Rows, variance: Array
) -> float:
    """Return about how many parameters the group effects and the smooths amount to.

    An effect with the variance s² and the information h counts as s² h / (1 + s² h): 0 if it is
    fully pooled, and 1 if it is free. Under the usual link, a row's information is its variance.
    """
    information, total = rows.y.weigh(variance) * len(problem.rows) / len(rows), 0.0
    for grouping in problem.groupings:
        squares, sd = (
            grouping.columns(rows.y.columns) ** 2,
            vector[layout.spans[f"sd_{grouping.name}"]],
        )
        if grouping.is_basis:
            ratios = sd[0] ** 2 * squares @ information
        else:
            codes, count = grouping.codes(rows.y.columns), len(grouping.levels)
            ratios = sd[:, None] ** 2 * [
                np.bincount(codes, own * information, count) for own in squares
            ]
        total += float(np.sum(ratios / (1 + ratios)))
    return total

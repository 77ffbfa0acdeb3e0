"""Standard errors that do not trust the likelihood's variance: H⁻¹ J H⁻¹.

H is the objective's Hessian, and J the variance of its gradient, which is summed over rows or over
clusters of rows. A frequency weight of 3 is three rows, all in one cluster if there are clusters.
A sampling weight of 3 is one row whose score is tripled (Binder, 1983).
"""

from typing import Any

import numpy as np

from bayeslin._utils.arguments import check_choice
from bayeslin._utils.arrays import Array
from bayeslin._utils.hessian import positive_definite
from bayeslin._utils.threads import computing
from bayeslin.errors import BayeslinError, NoEstimateError, SpecError
from bayeslin.likelihoods.base import Likelihood
from bayeslin.objective.problem import Problem
from bayeslin.postfit.inference.clusters import membership
from bayeslin.postfit.inference.quantile_curvature import smoothed_hessian
from bayeslin.postfit.inference.regularity import require_errors
from bayeslin.postfit.inference.sampling_weights import (
    are_balanced,
    has_sampling_weights,
    mean_weight,
)
from bayeslin.postfit.inference.scores import Scores, has_leverage, matrix_root
from bayeslin.postfit.predict.model_info import ModelInfo
from bayeslin.solvers.base import Solution
from bayeslin.solvers.covariance import Wald, wald

_LEVERAGE_POWERS = {"HC0": 0.0, "HC1": 0.0, "HC2": 0.5, "HC3": 1.0}  # u is divided by (1 - h)^this.


def robust(
    info: ModelInfo, problem: Problem, solution: Solution, kind: str | None, cluster: Any
) -> Wald:
    """Return the sandwich covariance of a solution of `problem`.

    Parameters
    ----------
    info, problem, solution
        The model, its problem on all its rows, and its solution.
    kind
        "HC0"; "HC1", which multiplies by n / (n - k), or with G clusters by
        G / (G - 1) · (n - 1) / (n - k); or "HC2" or "HC3", which correct each row for its leverage.
        By default HC1 with clusters, else HC3 where a row has one leverage, else HC0. Under
        sampling weights the default is HC3 for every smooth loss, and never refuses a leverage.
    cluster
        One label for each row that the fit used, or None.
    """
    plain, sampling = require_errors(solution, "Robust standard errors"), has_sampling_weights(info)
    parameters, count = problem.parameters, len(problem.rows) if sampling else problem.rows.count
    spare = count - parameters.coefs.stop
    by_design = sampling and kind is None and cluster is None
    chosen = _checked_kind(problem.likelihood, kind, cluster is not None)
    if by_design and not problem.likelihood.piecewise_linear:
        chosen = "HC3"
    if spare <= 0:
        raise NoEstimateError("No rows are left over to estimate robust standard errors.")
    with computing():
        values, bread = parameters.values(solution.theta), _bread(problem, solution, sampling)
        scores = Scores(parameters, values, bread, sampling, _LEVERAGE_POWERS[chosen], by_design)
        if cluster is None:
            meat = scores.meat(problem.rows, by_design and are_balanced(info))
            factor = count / spare
            df, note = plain.df, f"Robust standard errors ({chosen})."
        else:
            rows = problem.rows.collect("Clustered standard errors")
            totals = membership(cluster, rows) @ scores.influence(rows)
            size = len(totals)
            meat, factor = totals.T @ totals, size / (size - 1) * (count - 1) / spare
            df = size - 1 if np.isfinite(plain.df) else np.inf
            note = f"Standard errors ({chosen}) are robust to dependence within {size:,} clusters."
        meat = meat * (factor if chosen == "HC1" else 1)
        if sampling:  # As in a MAP's ordinary errors, what only the prior fixes stays uncertain.
            meat += mean_weight(problem.rows) * bread @ _prior_curvature(problem, values) @ bread.T
        return Wald(parameters.report(matrix_root(meat) @ bread), df, note)


def design_based(info: ModelInfo, problem: Problem, solution: Solution) -> Wald:
    """Return a fit's covariance under sampling weights: the sandwich, if it has any errors."""
    plain = wald(solution)
    if plain.spread is None or not np.isfinite(solution.theta).all():
        return plain
    return robust(info, problem, solution, None, None)


def design_surplus(problem: Problem, solution: Solution, count: float) -> float:
    """Return `count` less tr(H⁻¹ J), which is what the design-based AIC charges for parameters.

    See Lumley and Scott (2015). The trace is that of weights with a mean of 1. It is NaN for a fit
    with no sandwich.
    """
    try:
        require_errors(solution, "Robust standard errors")
        with computing():
            values = problem.parameters.values(solution.theta)
            scores = Scores(problem.parameters, values, _bread(problem, solution, True), True)
            return count - np.trace(scores.meat(problem.rows)) / mean_weight(problem.rows)
    except BayeslinError:
        return np.nan


def _checked_kind(likelihood: Likelihood, kind: str | None, clustered: bool) -> str:
    correctable = has_leverage(likelihood) and not clustered
    if kind is None:
        return "HC1" if clustered else "HC3" if correctable else "HC0"
    check_choice("kind", kind, _LEVERAGE_POWERS)
    if _LEVERAGE_POWERS[kind] and not correctable:
        unit = "a cluster" if clustered else f"a row of the {likelihood.name} likelihood"
        raise SpecError(f"{kind} needs one leverage, which {unit} has not. Use 'HC0' or 'HC1'.")
    return kind


def _bread(problem: Problem, solution: Solution, sampling: bool) -> Array:
    """Return A with A'A the inverse Hessian in the values. What lies at a bound is held there."""
    parameters, theta = solution.problem.parameters, solution.theta
    if problem.likelihood.piecewise_linear:
        root = positive_definite(smoothed_hessian(problem, theta, sampling)).root
    else:
        root = solution.covariance_root()
    return root * parameters.stretch(parameters.values(theta))


def _prior_curvature(problem: Problem, values: Array) -> Array:
    curvature = np.zeros((len(values), len(values)))
    problem.penalty.add_curvature(values, curvature)
    return curvature

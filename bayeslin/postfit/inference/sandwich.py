"""Standard errors that do not trust the likelihood's variance: H⁻¹ J H⁻¹.

H is the objective's Hessian, and J the variance of its gradient, which is summed over rows or over
clusters of rows. A frequency weight of 3 is three rows, all in one cluster if there are clusters.
A sampling weight of 3 is one row whose score is tripled (Binder, 1983).
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bayeslin._utils.arguments import check_choice
from bayeslin._utils.arrays import Array
from bayeslin._utils.hessian import positive_definite
from bayeslin._utils.threads import computing
from bayeslin.errors import BayeslinError, NoEstimateError, SpecError
from bayeslin.likelihoods.base import Likelihood
from bayeslin.objective.problem import Problem
from bayeslin.postfit.inference.clusters import (
    cluster_codes,
    multiway_meat,
    nearest_root,
    stratified_meat,
)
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

_MOST_WAYS = 4  # Of clustering. Each one doubles the work.
_LEVERAGE_POWERS = {"HC0": 0.0, "HC1": 0.0, "HC2": 0.5, "HC3": 1.0}  # u is divided by (1 - h)^this.


def robust(
    info: ModelInfo,
    problem: Problem,
    solution: Solution,
    kind: str | None,
    clusters: Sequence[Any] = (),
    strata: Any = None,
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
    clusters
        For each way of clustering, one label for each row that the fit used.
    strata
        A survey's stratum of each row. Its sampling units are the clusters, or else the rows.
    """
    plain, sampling = require_errors(solution, "Robust standard errors"), has_sampling_weights(info)
    parameters, count = problem.parameters, len(problem.rows) if sampling else problem.rows.count
    spare = count - parameters.coefs.stop
    clustered = bool(clusters) or strata is not None
    if strata is not None and (kind or len(clusters) > 1):
        raise SpecError(
            "With strata, the design sets the correction. Pass no kind, and at most one cluster."
        )
    by_design = sampling and kind is None and not clustered
    chosen = _checked_kind(problem.likelihood, kind, clustered)
    if by_design and not problem.likelihood.piecewise_linear:
        chosen = "HC3"
    if spare <= 0:
        raise NoEstimateError("No rows are left over to estimate robust standard errors.")
    with computing():
        values, bread = parameters.values(solution.theta), _bread(problem, solution, sampling)
        scores = Scores(parameters, values, bread, sampling, _LEVERAGE_POWERS[chosen], by_design)
        if clustered:
            meat, df, note = _by_clusters(scores, problem, chosen, clusters, strata)
            meat *= (count - 1) / spare if chosen == "HC1" and strata is None else 1
            df = df if np.isfinite(plain.df) or strata is not None else np.inf
        else:
            meat = scores.meat(problem.rows, by_design and are_balanced(info))
            meat = meat * (count / spare if chosen == "HC1" else 1)
            df, note = plain.df, f"Robust standard errors ({chosen})."
        if sampling:  # As in a MAP's ordinary errors, what only the prior fixes stays uncertain.
            meat += mean_weight(problem.rows) * bread @ _prior_curvature(problem, values) @ bread.T
        if len(clusters) > 1:
            reported = parameters.report(bread)
            covariance = reported.T @ meat @ reported
            coefs = info.layout.spans["coef"].stop
            if (covariance.diagonal()[:coefs] < 0).any():
                raise NoEstimateError(
                    "A coefficient's multiway variance is negative, as happens with few clusters. "
                    "Cluster in one way, on the column that has the fewest."
                )
            return Wald(nearest_root(covariance, coefs), df, note)
        return Wald(parameters.report(matrix_root(meat) @ bread), df, note)


def _by_clusters(
    scores: Scores, problem: Problem, kind: str, clusters: Sequence[Any], strata: Any
) -> tuple[Array, float, str]:
    """Return the meat, its degrees of freedom, and a sentence that says what kind it is."""
    if len(clusters) > _MOST_WAYS:
        raise SpecError(
            f"Errors can be clustered in up to {_MOST_WAYS} ways, not {len(clusters):,}."
        )
    rows = problem.rows.collect("Clustered standard errors")
    ways, influence = [cluster_codes(each, rows) for each in clusters], scores.influence(rows)
    if strata is None:
        sizes = [int(codes.max()) + 1 for codes in ways]
        counted = " and within ".join(f"{size:,}" for size in sizes)
        note = f"Standard errors ({kind}) are robust to dependence within {counted} clusters."
        return multiway_meat(influence, rows, ways, kind == "HC1"), min(sizes) - 1, note
    meat, units, count = stratified_meat(
        influence, rows, ways[0] if ways else np.arange(len(rows)), strata
    )
    # As in R's survey, each coefficient but the intercept takes a degree of freedom.
    df = units - count - problem.parameters.coefs.stop + problem.likelihood.has_intercept
    return (
        meat,
        max(df, 1),
        f"Design-based standard errors, from {units:,} sampling units in {count:,} strata.",
    )


def design_based(info: ModelInfo, problem: Problem, solution: Solution) -> Wald:
    """Return a fit's covariance under sampling weights: the sandwich, if it has any errors."""
    plain = wald(solution)
    if plain.spread is None or not np.isfinite(solution.theta).all():
        return plain
    return robust(info, problem, solution, None)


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

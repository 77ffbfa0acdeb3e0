"""Standard errors that do not trust the likelihood's variance: H^-1 (sum of u u') H^-1.

H is the objective's Hessian, and u the score of one row, or of one cluster of rows. A row of
weight 3 counts as three rows, which lie in one cluster if there are clusters.
"""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayeslin._utils.arguments import check_choice
from bayeslin._utils.arrays import Array
from bayeslin._utils.threads import computing
from bayeslin.data.design.matrix import Design
from bayeslin.data.design.rows import Rows
from bayeslin.errors import DataError, NoEstimateError, SpecError
from bayeslin.objective.parameters import Parameters
from bayeslin.objective.problem import Problem
from bayeslin.postfit.inference.regularity import require_smooth_peak
from bayeslin.solvers.base import Solution
from bayeslin.solvers.covariance import Wald
from bayeslin.solvers.newton import subproblem

_LEVERAGE_POWERS = {"HC0": 0.0, "HC1": 0.0, "HC2": 0.5, "HC3": 1.0}  # u is divided by (1 - h)^this.


def robust(problem: Problem, solution: Solution, kind: str | None, cluster: Any) -> Wald:
    """Return the sandwich covariance of a solution of `problem`.

    Parameters
    ----------
    problem, solution
        The problem on all its rows, and its solution.
    kind
        "HC0"; "HC1", which multiplies by n / (n - k), or with G clusters by
        G / (G - 1) · (n - 1) / (n - k); or "HC2" or "HC3", which correct each row for its leverage.
        By default HC1 with clusters, else HC3 where a row has one leverage, else HC0.
    cluster
        One label for each row that the fit used.
    """
    plain = require_smooth_peak(solution, "Robust standard errors")
    parameters, count = problem.parameters, problem.rows.count
    kind = _checked_kind(problem, kind, cluster is not None)
    with computing():
        values, bread = parameters.values(solution.theta), _inverse_hessian_root(solution)
        influence = partial(_influence, parameters, values, bread, _LEVERAGE_POWERS[kind])
        spare = count - parameters.coefs.stop
        if spare <= 0:
            raise NoEstimateError("No rows are left over to estimate robust standard errors.")
        if cluster is None:
            meat, factor = problem.rows.fold(partial(_outer_products, influence)), count / spare
            df, note = plain.df, f"Robust standard errors ({kind})."
        else:
            rows = problem.rows.collect("Clustered standard errors")
            totals = _membership(cluster, rows) @ influence(rows)
            size = len(totals)
            meat, factor = totals.T @ totals, size / (size - 1) * (count - 1) / spare
            df = size - 1 if np.isfinite(plain.df) else np.inf
            note = f"Standard errors ({kind}) are robust to dependence within {size:,} clusters."
        variances, directions = np.linalg.eigh(meat * (factor if kind == "HC1" else 1))
        root = (directions * np.sqrt(np.maximum(variances, 0))).T @ bread
        return Wald(parameters.report(root), df, note)


def _checked_kind(problem: Problem, kind: str | None, clustered: bool) -> str:
    likelihood = problem.likelihood
    has_leverage = likelihood.has_intercept and not (likelihood.predictor_shape or clustered)
    if kind is None:
        return "HC1" if clustered else "HC3" if has_leverage else "HC0"
    check_choice("kind", kind, _LEVERAGE_POWERS)
    if _LEVERAGE_POWERS[kind] and not has_leverage:
        unit = "a cluster" if clustered else f"a row of the {likelihood.name} likelihood"
        raise SpecError(f"{kind} needs one leverage, which {unit} has not. Use 'HC0' or 'HC1'.")
    return kind


def _inverse_hessian_root(solution: Solution) -> Array:
    """Return A with A'A the inverse Hessian in the values. What lies at a bound is held there."""
    parameters, theta, root = solution.problem.parameters, solution.theta, solution.root
    if root is None:
        moving = np.eye(len(theta))[~(parameters.bounded & (theta == 0))]
        hessian = moving @ solution.problem.expand(theta).hessian @ moving.T
        root = subproblem.covariance_root(hessian) @ moving
    return root * parameters.stretch(parameters.values(theta))


def _membership(cluster: Any, rows: Rows) -> sparse.csr_array:
    """Return the (clusters, rows) matrix that sums each cluster's weighted rows."""
    if np.shape(cluster) != (len(rows),):
        raise DataError(
            f"'cluster' must hold one label for each of the {len(rows):,} rows that the fit used, "
            "or name a column. Rows with a gap or with no weight were not used."
        )
    codes, labels = pd.factorize(pd.Series(cluster))
    if (codes < 0).any():
        raise DataError(f"'cluster' has no label at position {np.argmin(codes):,}.")
    if len(labels) < 2:
        raise DataError("Clustered standard errors need at least 2 clusters, and there is 1.")
    return sparse.csr_array((rows.y.frequencies, (codes, np.arange(len(rows)))))


def _outer_products(influence: Any, block: Rows) -> Array:
    return Design(influence(block)).gram(block.y.weights)


def _influence(
    parameters: Parameters, values: Array, bread: Array, power: float, block: Rows
) -> Array:
    """Return A u for one copy of each row, corrected for its leverage, as (rows, parameters)."""
    likelihood, (coef, extras) = parameters.likelihood, parameters.unpack(values)
    at, design = (block.predictor(coef), block.y, extras), block.design.dense()
    score = likelihood.score(*at)
    if likelihood.independent_rows:
        by_coef = np.einsum("...n,nj->n...j", score["eta"], design)
    else:
        by_coef = _score_residuals(likelihood.second_order(*at).predictor, block, design)
    by_extra = {name: np.atleast_2d(score[name]).T for name in parameters.spans}
    influence = parameters.pack(by_coef, by_extra) @ bread.T
    if not power:
        return influence

    curvature = likelihood.second_order(*at).predictor.diagonal() / block.y.frequencies
    reach = design[:, parameters.column] @ bread[:, parameters.coefs].T
    left = 1 - np.maximum(curvature, 0) * np.sum(reach**2, axis=1)
    if left.min(initial=1) < 1e-8:
        raise NoEstimateError(
            "A row has a leverage of 1: it alone determines a coefficient, so HC2 and HC3 divide "
            "by zero. Use 'HC0' or 'HC1'."
        )
    return influence / left[:, None] ** power


def _score_residuals(curvature: Any, block: Rows, design: Array) -> Array:
    """Share the partial likelihood's score among the rows, as Lin and Wei do.

    A row gains its distance from the risk set's mean at its own event, and loses that distance,
    times its share of the hazard, at every event that it is at risk for.
    """
    sets, risk, totals = curvature.sets, curvature.risk, curvature.totals
    means, hazard = sets.at_terms(design.T * risk) / totals, sets.multiplicity / totals
    at_event = (sets.per_step(means * sets.multiplicity) / sets.deaths) @ sets.dies
    at_risk = design.T * sets.at_rows(hazard) - sets.at_rows(means * hazard)
    gained = design.T * block.y["event"] - at_event
    return (gained - risk / block.y.frequencies * at_risk).T.astype(float)

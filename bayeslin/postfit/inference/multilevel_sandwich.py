"""Clustered errors for a model with group terms.

With the effects integrated out, the likelihood is a product over clusters that hold whole groups.
So the meat sums the clusters' scores of that marginal likelihood (Liang and Zeger, 1986).
"""

from dataclasses import replace
from typing import Any

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin._utils.hessian import positive_definite
from bayeslin._utils.threads import computing
from bayeslin.data.design.matrix import Design
from bayeslin.data.design.rows import Observed, Rows
from bayeslin.errors import ConvergenceError, DataError, SpecError
from bayeslin.postfit.inference.clusters import cluster_codes, membership
from bayeslin.postfit.inference.scores import matrix_root
from bayeslin.postfit.predict import training_rows
from bayeslin.postfit.predict.new_rows import features_as_given
from bayeslin.solvers.covariance import Wald
from bayeslin.solvers.marginal.descent import free_entries, hessian_rows
from bayeslin.solvers.marginal.objective import Evaluation
from bayeslin.solvers.marginal.solution import MarginalSolution
from bayeslin.solvers.marginal.uncertainty import MarginalWald, marginal_wald

_MOST_CLUSTERS = 5000  # Outside Gaussian noise each has its own integral, of a few milliseconds.


def robust_multilevel(solution: MarginalSolution, kind: str | None, cluster: Any) -> Wald:
    """Return the sandwich over some clusters, which are by default the outermost factor's levels.

    "HC1", the default, multiplies by G / (G - 1) for G clusters, and "HC0" does not.
    """
    problem, plain = solution.problem, marginal_wald(solution.at, solution.estimate)
    quadratic, rows = (
        problem.likelihood.quadratic,
        problem.rows.collect("Clustered standard errors"),
    )
    reasons = {
        "a smooth ties all the rows together": any(each.is_basis for each in problem.groupings),
        "risk sets tie the clusters together": not problem.likelihood.independent_rows,
        "REML ties the clusters together outside Gaussian noise": solution.reml and not quadratic,
        "it has no standard errors": not isinstance(plain, MarginalWald),
    }
    for reason, holds in reasons.items():
        if holds:
            raise SpecError(f"This fit has no clustered errors, since {reason}.")
    if kind not in (None, "HC0", "HC1"):
        raise SpecError(f"With group terms the kind is 'HC0' or 'HC1', not {kind!r}.")
    assert isinstance(plain, MarginalWald)
    assert plain.shared is not None
    codes = _holding_groups(solution, rows, cluster)
    count = int(codes.max()) + 1
    with computing():
        totals = (
            _gaussian(solution, plain.shared, rows, codes)
            if quadratic
            else _general(solution, codes)
        )
        totals -= totals.mean(axis=0)  # The scores sum to 0, but for a prior's part.
        meat = totals.T @ totals * (1 if kind == "HC0" else count / (count - 1))
        shared = np.vstack(
            [matrix_root(meat) @ plain.shared[: len(meat)], plain.shared[len(meat) :]]
        )
    whose = "The coefficients' standard errors" if quadratic else "Standard errors"
    note = f"{whose} ({kind or 'HC1'}) are robust to dependence within {count:,} clusters."
    return replace(
        plain,
        shared=shared,
        df=count - 1 if quadratic else np.inf,
        note=note,
        covariance_changes=None,
    )


def _holding_groups(solution: MarginalSolution, rows: Rows, cluster: Any) -> Array:
    """Return each row's cluster, having checked that no group is split between two."""
    groupings = solution.problem.groupings
    if cluster is None:
        cluster = min(groupings, key=lambda each: len(each.levels)).codes(rows.y.columns)
    codes = cluster_codes(cluster, rows)
    for grouping in groupings:
        own, home = grouping.codes(rows.y.columns), np.zeros(len(grouping.levels), int)
        home[own] = codes
        if (split := home[own] != codes).any():
            raise DataError(
                f"The level {grouping.levels[own[split.argmax()]]!r} of '{grouping.name}' lies in "
                "several clusters, whose rows the model then ties together. Cluster on something "
                "that holds whole groups; crossed factors have no such thing."
            )
    return codes


def _gaussian(solution: MarginalSolution, shared: Array, rows: Rows, codes: Array) -> Array:
    """Return each cluster's whitened X' V⁻¹ r. Given the effects' modes, V⁻¹ r is a row's score."""
    problem = solution.problem
    coefs, columns = problem.layout.spans["coef"], problem.parameters.columns
    at = training_rows.arguments(problem, problem.layout, solution.estimate[None], rows)
    members = membership(codes, rows) * problem.likelihood.score(*at)["eta"][0]
    totals = Design(members.tocsr() @ features_as_given(rows, columns)).dense()
    if columns.intercept:
        totals = np.column_stack([members.sum(axis=1), totals])
    return totals @ shared[coefs, coefs].T


def _general(solution: MarginalSolution, codes: Array) -> Array:
    """Return the whitened gradient of each cluster's own marginal objective."""
    at, entries = solution.at, free_entries(solution.at)
    if (count := codes.max() + 1) > _MOST_CLUSTERS:
        raise SpecError(
            f"There are {count:,} clusters, and outside Gaussian noise the limit is "
            f"{_MOST_CLUSTERS:,}. Cluster on larger units."
        )
    gradients, rows = [], at.objective.problem.rows.collect("Clustered standard errors")
    for own in np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1]):
        if (found := _on_rows(at, rows.take(own))) is None:
            raise ConvergenceError("A cluster's group effects have no mode. Use sample().")
        gradients.append(found.gradient[entries])
    hessian = hessian_rows(at, entries)[:, entries]
    return np.array(gradients) @ positive_definite((hessian + hessian.T) / 2).root.T


def _on_rows(at: Evaluation, rows: Rows) -> Evaluation | None:
    """Evaluate the same point on some rows, with only the levels that they have."""
    problem, columns, priors, effects = at.objective.problem, dict(rows.y.columns), [], []
    for prior, span in zip(problem.priors, problem.spans, strict=True):
        grouping = prior.grouping
        used, columns[grouping.code_key] = np.unique(grouping.codes(columns), return_inverse=True)
        levels = tuple(grouping.levels[code] for code in used)
        priors.append(replace(prior, grouping=replace(grouping, levels=levels)))
        effects.append(at.integrated[span].reshape(prior.width, -1)[:, used].ravel())
    rows = replace(rows, y=Observed(columns, rows.y.weights))
    alone = replace(at.objective, problem=replace(problem, rows=rows, priors=tuple(priors)))
    return alone.at(at.point, np.concatenate(effects))

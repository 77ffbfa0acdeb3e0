"""The Wald covariance of a point estimate."""

from dataclasses import dataclass

import numpy as np

from bayeslin.arrays import Array
from bayeslin.data.rows import Rows
from bayeslin.data.triangle import stays_sparse
from bayeslin.firth import FirthProblem
from bayeslin.solvers import quadratic
from bayeslin.solvers.base import Solution
from bayeslin.threads import computing


@dataclass(frozen=True)
class Wald:
    """A normal or Student approximation to an estimate's sampling distribution.

    Attributes
    ----------
    root
        A with A'A the covariance of the reported vector, or None if there is none.
    df
        Student's degrees of freedom, or inf.
    note
        Why there is no covariance.
    """

    root: Array | None
    df: float = np.inf
    note: str = ""


def wald(solution: Solution) -> Wald:
    """Return the inverse of the observed information, of all parameters together."""
    problem, theta = solution.problem, solution.theta
    parameters, likelihood = problem.parameters, problem.likelihood
    if problem.l1.any() or problem.penalty.selected.any():
        return Wald(
            None,
            note="A penalty that selects coefficients leaves no valid Wald standard errors: "
            "use sample().",
        )
    if not likelihood.is_density:
        return Wald(None, note="A loss that is not a likelihood gives no standard errors.")
    with computing():
        values = parameters.values(theta)
        root = (
            problem.covariance_root(theta) if isinstance(problem, FirthProblem) else solution.root
        )
        root = root if root is not None else _inverse_hessian_root(solution)
        root, df = root * parameters.stretch(values), np.inf
        rank = parameters.coefs.stop
        if likelihood.quadratic and parameters.spans and problem.penalty.flat.all():
            df = problem.rows.count - rank  # The unbiased variance, as in R.
            root[:, parameters.coefs] *= np.sqrt(problem.rows.count / df) if df > 0 else np.nan
        elif likelihood.piecewise_linear and np.isfinite(theta).all():
            rows, (coef, extras) = (
                problem.rows.collect("A quantile's density"),
                parameters.unpack(values),
            )
            root[:, parameters.coefs] *= likelihood.se_factor(
                rows.predictor(coef), rows.y, rank, extras
            )
        if not np.isfinite(root).all():
            return Wald(None, note="Too few rows are left over to estimate standard errors.")
        return Wald(parameters.report(root), df)


def _inverse_hessian_root(solution: Solution) -> Array:
    """Parameters at a bound are held there, and an exact fit has no spread."""
    problem, theta = solution.problem, solution.theta
    if not np.isfinite(theta).all():
        return np.zeros((1, len(theta)))
    hessian = problem.expand(theta).hessian if solution.hessian is None else solution.hessian
    moving = ~(problem.parameters.bounded & (theta == 0))
    disjoint = np.zeros(len(theta), bool)
    if isinstance(problem.rows, Rows) and stays_sparse(problem.rows):
        columns = problem.rows.design.disjoint_columns
        disjoint[: problem.parameters.coefs.stop] = columns[problem.parameters.column]
        disjoint &= moving & (hessian.diagonal() > 0)
        disjoint &= np.count_nonzero(hessian[disjoint][:, disjoint]) == disjoint.sum()

    # A factor's levels have a diagonal block D, so only the Schur complement needs factorising.
    levels, others = np.flatnonzero(disjoint), np.flatnonzero(moving & ~disjoint)
    pivots, cross = hessian[levels, levels], hessian[np.ix_(others, levels)]
    complement = hessian[np.ix_(others, others)] - cross / pivots @ cross.T
    inner = quadratic.inverse_root(quadratic.positive_definite(complement)[1])
    root = np.zeros((moving.sum(), len(theta)))
    root[: len(others), others], root[: len(others), levels] = inner, -inner @ cross / pivots
    root[np.arange(len(others), len(root)), levels] = pivots**-0.5
    return root

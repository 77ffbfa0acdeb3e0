"""The Wald covariance of a point estimate, and the degrees of freedom that its prior takes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin._utils.hessian import Blocked, BlockElimination, positive_definite
from bayeslin._utils.threads import computing
from bayeslin.data.design.r_factor import r_factor, stays_sparse
from bayeslin.data.design.rows import Rows
from bayeslin.limits import require_memory
from bayeslin.objective.firth import FirthProblem
from bayeslin.objective.problem import Problem
from bayeslin.solvers.base import Solution
from bayeslin.solvers.existence.estimates import TIES
from bayeslin.solvers.newton import subproblem
from bayeslin.solvers.newton.hessian_products import HessianProducts

_MOST_COUNTED = 2000  # Parameters, beyond which their effective number costs too much to find.


@dataclass(frozen=True)
class Wald:
    """A normal or Student approximation to an estimate's sampling distribution.

    Attributes
    ----------
    shared
        A with A'A + diag(apart²) the covariance of the reported vector, or None if there is none.
    df
        Student's degrees of freedom, or inf.
    note
        Why there is no covariance, or what kind it is.
    apart
        The standard deviations of independent errors, such as those of a factor's levels.
    """

    shared: Array | None
    df: float = np.inf
    note: str = ""
    apart: Array | float = 0.0

    @cached_property
    def spread(self) -> Array | None:
        """The standard errors."""
        if self.shared is None:
            return None
        return np.hypot(np.linalg.norm(self.shared, axis=0), self.apart)

    @cached_property
    def root(self) -> Array | None:
        """A with A'A the whole covariance."""
        own = np.flatnonzero(self.apart)
        if self.shared is None or not len(own):
            return self.shared
        height, width = self.shared.shape
        what = f"The covariance of {width:,} parameters"
        require_memory(16 * width**2, what, "Their standard errors do not need it.")
        root = np.zeros((height + len(own), width))
        root[:height] = self.shared
        root[height + np.arange(len(own)), own] = np.take(self.apart, own)
        return root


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
        values, levels = parameters.values(theta), _levels(problem, theta)
        root, df = _root(solution, levels) * parameters.stretch(values), np.inf
        rank = parameters.coefs.stop
        if likelihood.quadratic and parameters.spans and problem.penalty.flat.all():
            df = problem.rows.count - rank  # The unbiased variance, as in R.
            root[:, parameters.coefs] *= np.sqrt(problem.rows.count / df) if df > 0 else np.nan
        elif likelihood.piecewise_linear and np.isfinite(theta).all():
            rows = problem.rows.collect("A quantile's density")
            coef, extras = parameters.unpack(values)
            factor = likelihood.se_factor(rows.predictor(coef), rows.y, rank, extras)
            root[:, parameters.coefs] *= factor
        if not np.isfinite(root).all():
            return Wald(None, note="Too few rows are left over to estimate standard errors.")
        root = parameters.report(root)
        return Wald(root[:-1], df, apart=root[-1]) if levels.any() else Wald(root, df)


def shrinkage(solution: Solution) -> float:
    """Return tr(H⁻¹ P) over the coefficients that are free to move; NaN if they are too many.

    H is the objective's curvature and P the penalty's. The coefficients less this are the effective
    degrees of freedom: for ridge, the trace of the hat matrix.
    """
    problem, theta = solution.problem, solution.theta
    with computing():
        held = subproblem.held(theta, problem.l1, problem.box)[problem.parameters.coefs]
        values, moving = problem.parameters.values(theta), np.flatnonzero(~held)
        own = (problem.penalty.curvature(values) * problem.parameters.unit**2)[moving]
        if not (own.any() and np.isfinite(theta).all()):
            return _redundant(problem, moving) if TIES in solution.notes else 0.0
        if len(theta) > _MOST_COUNTED:
            return np.nan
        taken = float(positive_definite(solution.curvature[moving][:, moving]).variances @ own)
        # With a vector for every class, only contrasts were counted to begin with.
        surplus = len(theta) - held.sum() - len(problem.parameters.report(values))
        return max(taken - max(int(surplus), 0), 0.0)


def _redundant(problem: Problem, moving: Array) -> float:
    """Count the columns in use that the others span. A lasso's degrees of freedom are the rank."""
    parameters = problem.parameters
    if problem.likelihood.predictor_shape or not 1 < len(moving) <= _MOST_COUNTED:
        return 0.0
    used = np.union1d(parameters.column[moving], np.arange(int(parameters.columns.intercept)))
    part, _ = problem.restricted(used)
    return float(len(r_factor(part.rows, part.parameters.columns).null_space(np.arange(len(used)))))


def _levels(problem: Problem, theta: Array) -> Array:
    """Mark the entries of theta for a large factor's levels, where the Hessian is diagonal."""
    parameters, likelihood = problem.parameters, problem.likelihood
    levels = np.zeros(len(theta), bool)
    by_row = likelihood.independent_rows and not (
        likelihood.predictor_shape or problem.penalty.joint
    )
    if isinstance(problem.rows, Rows) and stays_sparse(problem.rows) and by_row:
        plain = parameters.reported_alone
        levels[parameters.coefs] = (problem.rows.design.disjoint_columns & plain)[parameters.column]
    return levels & np.isfinite(theta).all()


def _root(solution: Solution, levels: Array) -> Array:
    """Parameters at a bound are held there, and an exact fit has no spread."""
    problem, theta = solution.problem, solution.theta
    if isinstance(problem, FirthProblem):
        return problem.covariance_root(theta)
    if not np.isfinite(theta).all():
        return np.zeros((1, len(theta)))
    if not levels.any():
        return solution.covariance_root()
    moving = ~problem.box.touches(theta)
    return _beside_levels(problem, theta, levels & moving, np.flatnonzero(moving & ~levels))


def _beside_levels(problem: Problem, theta: Array, levels: Array, others: Array) -> Array:
    """Return the root's rows for the others, and then the diagonal that makes up the rest.

    The levels have a diagonal block D, so only the Schur complement needs factorising.
    """
    what = f"The covariance of {len(others):,} columns with {levels.sum():,} levels"
    require_memory(40 * len(others) * len(theta), what, "Use fewer columns.")
    times = HessianProducts(problem, theta, problem.gradient(theta)).times
    positions = np.arange(len(theta))
    values = problem.parameters.values(theta)
    stretch = problem.parameters.stretch(values)

    def coupling(on_levels: Array) -> Array:
        """Multiply by what the intercept's prior, at the columns' means, adds to the block D."""
        change = np.zeros(len(theta))
        change[levels] = on_levels
        return (problem.penalty.leaning_times(values, change * stretch) * stretch)[levels]

    pivots = times(1.0 * levels)[levels] - coupling(np.ones(levels.sum()))
    rows = np.reshape([times(1.0 * (positions == at)) for at in others], (len(others), len(theta)))
    parts = BlockElimination(Blocked.beside_diagonal(pivots, rows[:, levels].T, rows[:, others]))
    ratios, schur_complement = parts.ratios().T, parts.schur_complement
    del rows, parts  # Each is as large as the root.
    # The coupling K is as weak as a prior, so (D + K)⁻¹ is D⁻¹ - D⁻¹ K D⁻¹.
    coupled = np.reshape([coupling(ratio) for ratio in ratios], ratios.shape)
    inner = positive_definite(schur_complement + coupled @ ratios.T).root
    ratios -= coupled / pivots
    root = np.zeros((len(others) + 1, len(theta)))
    root[:-1, others], root[:-1, levels], root[-1, levels] = inner, -inner @ ratios, pivots**-0.5
    return root

"""Proximal Newton for an L1 penalty on many sparse columns. No Hessian is ever formed.

Each step minimises the local quadratic model by coordinate descent, on the columns in use and those
that most want to be. Sparse columns cannot be centred, so all of them lean on the intercept, which
slows that descent badly. The intercept is therefore eliminated from the model, exactly.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from bayeslin._utils.arrays import Array
from bayeslin.data.design.r_factor import stays_sparse
from bayeslin.data.design.rows import Rows
from bayeslin.objective.problem import Problem
from bayeslin.solvers.existence.ties import VANISHED, tied
from bayeslin.solvers.newton import full_hessian, subproblem
from bayeslin.solvers.newton.full_hessian import ARMIJO, COPY_ROUNDING, ROUNDING, Descent

_MOST_STEPS = 50  # A run that needs more is finished on working sets.
_MOST_SWEEPS = 100  # A step that needs more is ill-conditioned, which conjugate gradients suit.


def suits(problem: Problem) -> bool:
    """Whether the objective is convex, with one curvature a row and nothing but coefficients."""
    likelihood, parameters = problem.likelihood, problem.parameters
    plain = not (likelihood.predictor_shape or parameters.spans or problem.box.bounded.any())
    separable = plain and likelihood.independent_rows and parameters.free.all()
    return bool(separable and problem.unimodal and stays_sparse(problem.rows))


def descend(problem: Problem, theta: Array, tolerance: float) -> Descent:
    """Run from theta to the minimum, or for as long as coordinate descent gets on well."""
    rows, penalty, unit = problem.rows.collect("A step"), problem.penalty, problem.parameters.unit
    tolerance, l1 = full_hessian.scaled_tolerance(problem, tolerance), penalty.l1
    X, offset = sparse.csc_array(rows.design.matrix), 0.0 if rows.offset is None else rows.offset
    coef, sizes, swept = theta * unit, list[float](), 0
    value, by_row, curvature = _expand(problem, rows, rows.predictor(coef), coef)
    trace = [value]
    while True:
        gradient = X.T @ by_row + penalty.gradient(coef)
        columns, complete = _working_set(gradient, coef, l1, unit, len(rows) // 16)
        model = _Model(problem, X, columns, curvature, coef)
        origin, kinks = coef[columns], l1[columns]
        smooth = gradient[columns] - kinks * np.sign(origin)
        residual = subproblem.kkt_residual(smooth, origin, kinks, problem.box[columns])
        scaled = np.where(residual == 0, 0, residual**2 / model.diagonal)
        sizes.append(size := float(scaled.sum()))
        converged = complete and size <= tolerance
        if converged or swept == _MOST_SWEEPS or len(sizes) > _MOST_STEPS or not np.isfinite(size):
            break

        # The nearer the minimum, the better the model, and the more digits it is worth solving to.
        enough = max(size * min(0.05, np.sqrt(size / sizes[0])), tolerance / 10)
        target, swept = model.minimise(smooth, origin, kinks, enough)
        fall = smooth @ (origin - target) + kinks @ (np.abs(origin) - np.abs(target))
        for length in 0.5 ** np.arange(30):
            trial = coef.copy()
            trial[columns] = target if length == 1 else origin + length * (target - origin)
            reached = _expand(problem, rows, model.part @ trial[columns] + offset, trial)
            if reached[0] <= value - ARMIJO * length * fall + ROUNDING * abs(value):
                break
        else:
            break
        coef, (value, by_row, curvature) = trial, reached
        trace.append(value)
    optimality = float(np.sqrt(scaled.max(initial=0)))
    run = Descent(coef / unit, value, gradient * unit, converged, optimality, trace)
    model = _Model(problem, X, np.flatnonzero(tied(problem, run)), curvature, coef)
    return replace(run, unique=converged and model.is_definite())


class _Model:
    """The objective's Hessian on some of the columns."""

    def __init__(
        self, problem: Problem, X: sparse.csc_array, columns: Array, weights: Array, coef: Array
    ) -> None:
        self.part, self.weights, penalty = X[:, columns], weights, problem.penalty
        self.own = penalty.gather(lambda p: p.density.curvature(coef[p.index]))[columns]
        entries = self.part.data**2, self.part.indices, self.part.indptr
        self.diagonal = sparse.csr_array(entries, self.part.shape[::-1]) @ weights + self.own
        self.means = np.zeros(len(columns))
        if problem.parameters.columns.intercept and not penalty.l1[0]:
            self.means = self.part.T @ weights / self.diagonal[0]

    def minimise(
        self, at_origin: Array, origin: Array, l1: Array, enough: float
    ) -> tuple[Array, int]:
        """Return the quadratic's minimum, given its gradient at `origin`, and the sweeps used."""
        from bayeslin.solvers.newton.coordinate_descent import sweep_columns

        X, point = (self.part.indptr, self.part.indices, self.part.data), origin.copy()
        model = self.weights, at_origin, self.diagonal, self.own, l1, self.means
        return point, sweep_columns(*X, *model, point, enough, _MOST_SWEEPS)

    def is_definite(self) -> bool:
        """Whether descent on x'Hx takes a random x to 0, which leaves no room for a null space."""
        x = np.random.default_rng(0).standard_normal(len(self.own)) / np.sqrt(self.diagonal)
        at_origin = self.part.T @ (self.weights * (self.part @ x)) + self.own * x
        left = self.minimise(at_origin, x, np.zeros(len(x)), VANISHED / 10)[0]
        return bool(self.diagonal @ left**2 < VANISHED)


def _expand(problem: Problem, rows: Rows, eta: Array, coef: Array) -> tuple[float, Array, Array]:
    """Return the objective, and each row's first and second derivatives."""
    loss, first, second = problem.likelihood.expansion(eta, rows.y, problem.likelihood.fixed)
    return float(loss + problem.penalty.value(coef)), first["eta"], second.predictor.diagonal()


def _working_set(
    gradient: Array, coef: Array, l1: Array, unit: Array, first: int
) -> tuple[Array, bool]:
    """Return the columns to move, and whether every other one is optimal at zero."""
    chosen = (coef != 0) | (l1 == 0)
    wanting = np.flatnonzero((np.abs(gradient) > l1 * (1 + COPY_ROUNDING)) & ~chosen)
    pull, room = (np.abs(gradient[wanting]) - l1[wanting]) * unit[wanting], max(first, chosen.sum())
    chosen[wanting[np.argsort(-pull)[: room + 1]]] = True
    return np.flatnonzero(chosen), len(wanting) <= room

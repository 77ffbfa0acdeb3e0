"""Goes downhill on a smooth loss by the form of Newton's method that suits the problem's size.

Under an L1 penalty on many columns, few of them end up used. So the problem is restricted to a
working set: the columns in use and those that most want to be. One gradient of the whole problem
then shows which to add, and the point is optimal when there are none.
"""

from dataclasses import replace

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin.data.design.r_factor import stays_sparse
from bayeslin.data.design.rows import Rows
from bayeslin.objective.problem import Problem
from bayeslin.solvers.existence import estimates
from bayeslin.solvers.newton import full_hessian, proximal, truncated
from bayeslin.solvers.newton.full_hessian import COPY_ROUNDING, Descent

_FEW_PARAMETERS = 300  # A Hessian this small is always formed, since it factorises at once.
_MOST_FORMED = 2000  # One up to this size is formed if conjugate gradients are slow to converge.
_MOST_PRODUCTS = 20_000  # Beyond that size they are the only way, and get this many products.
_FIRST_COLUMNS = 50  # The first working set has this many columns, and each round may double it.
_MOST_ROUNDS = 100


def descend(
    problem: Problem,
    theta: Array,
    tolerance: float = full_hessian.TOLERANCE,
    guess: Array | None = None,
) -> Descent:
    """Return a local minimum below theta. `guess` is a rough Hessian, if one is at hand."""
    theta = estimates.feasible(problem, theta)
    if np.count_nonzero(problem.l1) > _FEW_PARAMETERS and isinstance(problem.rows, Rows):
        run = proximal.descend(problem, theta, tolerance) if proximal.suits(problem) else None
        if run and run.converged:
            return run
        return _on_working_sets(problem, run.theta if run else theta, tolerance)
    return _on_all_columns(problem, theta, tolerance, guess)


def _on_all_columns(
    problem: Problem, theta: Array, tolerance: float, guess: Array | None = None
) -> Descent:
    rows, size = problem.rows, len(problem)
    if size <= _FEW_PARAMETERS or not isinstance(rows, Rows):
        return full_hessian.descend(problem, theta, tolerance, guess)
    formable = size <= _MOST_FORMED
    one_dense_gram = not (rows.design.is_sparse or problem.likelihood.predictor_shape)
    if formable and one_dense_gram and (size <= len(rows) or problem.kinked.any()):
        return full_hessian.descend(problem, theta, tolerance, guess)
    run = truncated.descend(problem, theta, tolerance, 2 * size if formable else _MOST_PRODUCTS)
    return (
        run
        if run.converged or not formable
        else full_hessian.descend(problem, run.theta, tolerance)
    )


def working_set(
    problem_columns: Array, needed: Array, pull: Array, always: int, first: int = _FIRST_COLUMNS
) -> Array:
    """Return the columns of the `needed` parameters, and as many again of those pulled hardest."""
    wanting = np.flatnonzero((pull > 0) & ~needed)
    room = max(first, int(needed.sum()))
    if len(wanting) > room:
        wanting = wanting[np.argpartition(-pull[wanting], room)[:room]]
    return np.unique(np.r_[:always, problem_columns[needed], problem_columns[wanting]])


def _on_working_sets(problem: Problem, theta: Array, tolerance: float) -> Descent:
    parameters, coefs = problem.parameters, problem.parameters.coefs
    value, gradient = problem.value_and_gradient(theta)
    pull, trace = (
        np.abs(full_hessian.shortest_subgradient(problem, theta, gradient)),
        [float(value)],
    )
    # A sparse column costs so little that many are tried at once.
    first = max(_FIRST_COLUMNS, len(problem.rows) // 16 * stays_sparse(problem.rows))
    for done in range(_MOST_ROUNDS):
        needed = ((theta != 0) | (problem.l1 == 0))[coefs]
        wanted = pull[coefs].copy()
        wanted[0] += not (needed.any() or wanted.any())  # A problem needs a column.
        columns = working_set(
            parameters.column, needed, wanted, parameters.columns.intercept, first
        )
        part, kept = problem.restricted(columns)
        # While many columns are still to come, a rough solution is enough to choose them.
        accuracy = 1e-2 / 4**done * (np.count_nonzero(wanted[~needed]) > needed.sum() / 20)
        rough = accuracy > tolerance
        run = _on_all_columns(part, theta[kept], max(tolerance, accuracy))
        theta = np.zeros(len(problem))
        theta[kept] = run.theta
        value, gradient = problem.value_and_gradient(theta)
        trace.append(float(value))
        pull = np.abs(full_hessian.shortest_subgradient(problem, theta, gradient))
        pull[kept] *= (run.theta == 0) & rough
        pull[pull <= COPY_ROUNDING * problem.l1] = 0
        if not run.converged or not (rough or pull.any()):
            break
    converged = run.converged and not (rough or pull.any())
    found = Descent(theta, float(value), gradient, converged, run.optimality, trace)
    return found if converged else replace(found, optimality=max(run.optimality, pull.max()))

"""Finds whether an L1 penalty leaves a choice of optima.

All of them share the predictor and the gradient. So there are several when the loss is level along
some mixture of the coefficients whose pull reaches their L1 weight, as between copies of a column.
"""

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin._utils.hessian import positive_definite
from bayeslin.objective.problem import Problem
from bayeslin.solvers.newton import full_hessian
from bayeslin.solvers.newton.full_hessian import Descent
from bayeslin.solvers.newton.hessian_products import HessianProducts, conjugate_gradients

VANISHED = 1e-7  # A random point's squared part in a null space is below this once in 4,000.
_LEVEL = 1e-11  # A direction with this share of the diagonal's curvature is level.
_AT_WEIGHT = 1e-7  # A pull within this share of its L1 weight equals it, at the solver's accuracy.
_ROUNDS, _PRODUCTS_A_ROUND = 3, 200  # Each round of conjugate gradients gains about four digits.


def tied(problem: Problem, run: Descent) -> Array:
    """Mark the parameters that may differ from 0 at an optimum, given one that a run ended at."""
    pull = np.abs(full_hessian.smooth_gradient(problem, run.theta, run.gradient))
    pressed = problem.box.touches(run.theta) & (np.abs(pull - problem.l1) > _AT_WEIGHT * (1 + pull))
    return ((run.theta != 0) | (pull >= problem.l1 * (1 - _AT_WEIGHT))) & ~pressed


def has_ties(problem: Problem, run: Descent) -> bool:
    """Whether the minimum at the end of a run is one of many."""
    among = tied(problem, run)
    if run.hessian is not None:
        block = run.hessian[among][:, among]
        pivots = positive_definite(block).upper.diagonal() ** 2
        return bool((pivots < _LEVEL * block.diagonal()).any())
    if run.unique or not problem.l1[among].any():
        return False
    parameters = problem.parameters
    columns = np.r_[: parameters.columns.intercept, parameters.column[among[parameters.coefs]]]
    part, kept = problem.restricted(np.unique(columns))
    return _is_singular(HessianProducts(part, run.theta[kept], run.gradient[kept]), among[kept])


def _is_singular(hessian: HessianProducts, among: Array) -> bool:
    """Minimise x'Hx from a random x. What does not vanish lies in the null space."""
    diagonal = hessian.diagonal
    x = np.random.default_rng(0).standard_normal(len(among)) * among / np.sqrt(diagonal)
    gradient = hessian.times(x)
    for _ in range(_ROUNDS):
        x -= conjugate_gradients(
            hessian.times, gradient, lambda left: left * among / diagonal, 1e-4, _PRODUCTS_A_ROUND
        )[0]
        length = diagonal @ x**2
        if length < VANISHED:
            return False
        gradient = hessian.times(x)
        if x @ gradient < _LEVEL * length:
            return True
    return False

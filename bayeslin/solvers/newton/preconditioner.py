"""A rough inverse of the Hessian for several predictors on dense columns.

If every row had the same K by K curvature C, the Hessian would be the Kronecker product of C and
X'X, plus the prior's. In the basis of C's eigenvectors that is K small matrices.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin._utils.hessian import Cholesky, positive_definite
from bayeslin.objective.problem import Problem
from bayeslin.solvers.newton.hessian_products import HessianProducts

_MOST_COLUMNS = 1000  # With more, the K factorisations cost more than the products that they save.
_NULL = 1e-9  # A relative eigenvalue of C below this belongs to moving all the predictors alike.


class Kronecker:
    """Keeps X'X between the steps of one run."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.rows = problem, problem.rows.collect("Conjugate gradients")
        width, parameters = len(problem.parameters.columns.terms), problem.parameters
        self._applies = (
            bool(parameters.likelihood.predictor_shape)
            and not (parameters.spans or problem.kinked.any() or self.rows.design.is_sparse)
            and width <= _MOST_COLUMNS
        )

    @cached_property
    def _gram(self) -> Array:
        return self.rows.fold(lambda block: block.design.gram(block.y.weights))

    def near(self, hessian: HessianProducts, theta: Array) -> Callable[[Array], Array]:
        """Return the rough inverse at theta, which is the diagonal's where no product applies."""
        if not self._applies:
            return lambda residual: residual / hessian.diagonal
        parameters, values = self.problem.parameters, self.problem.parameters.values(theta)
        curvatures, axes = np.linalg.eigh(hessian.total_curvature() / self.rows.count)
        prior = parameters.coef(self.problem.penalty.precision(values)).mean(axis=0)
        # Moving all the predictors alike changes no loss. A flat column is pinned against it.
        pinned = (prior == 0) * self._gram.diagonal() * curvatures[-1]
        factors = [
            positive_definite(
                abs(curvature) * self._gram
                + np.diag(prior + pinned * (curvature < _NULL * curvatures[-1]))
            )
            for curvature in curvatures
        ]

        def inverse(residual: Array) -> Array:
            rotated = axes.T @ parameters.coef(residual / parameters.unit)
            solved = np.array(list(map(Cholesky.solve, factors, rotated)))
            return parameters.pack(axes @ solved, {}) / parameters.unit

        return inverse

"""Orthogonalises nearly collinear columns, in which the marginal Hessian would keep no digit."""

from dataclasses import dataclass, fields, replace

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin._utils.hessian import cholesky
from bayeslin.data.design.r_factor import r_factor
from bayeslin.objective.multilevel.problem import MultilevelProblem
from bayeslin.objective.parameters import Parameters
from bayeslin.objective.problem import Problem
from bayeslin.solvers.newton.whitening import whitened

# The Hessian's condition number is the square of the design's, and differences give it six digits.
_LARGEST_CONDITION = 1e3


@dataclass(frozen=True, eq=False)
class _Rotated(Parameters):
    """Values v that are reported as the values ``basis @ v`` would be."""

    basis: Array

    def report(self, values: Array) -> Array:
        return super().report(values @ self.basis.T)


def well_conditioned(problem: MultilevelProblem) -> tuple[MultilevelProblem, Array]:
    """Return a problem that reports the same vector, and the matrix from its theta to this."""
    if not _nearly_collinear(problem.population):
        return problem, np.eye(len(problem))
    (white, basis), own = whitened(problem.population), problem.parameters
    kept = {item.name: getattr(own, item.name) for item in fields(own)}
    parameters = _Rotated(**kept, basis=basis * np.outer(own.unit, 1 / own.unit))
    return MultilevelProblem.of(replace(white, parameters=parameters), problem.priors), basis


def _nearly_collinear(population: Problem) -> bool:
    """Judge the columns that no prior steadies. On Dask the rows at hand save a pass."""
    parameters = population.parameters
    flat = np.unique(parameters.column[population.flat_coefs])
    if len(flat) < 2:
        return False
    rows = population.subsampled(len(population.rows)).rows
    factor = r_factor(rows, parameters.columns).matrix[:, flat]
    return cholesky(factor.T @ factor).condition > _LARGEST_CONDITION

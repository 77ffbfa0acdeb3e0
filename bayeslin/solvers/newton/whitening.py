"""Newton's method on orthogonalised columns, for a design whose Hessian has too few digits.

The Hessian's condition number is the design's squared. With R the design's triangular factor,
X R^-1 has the same span and a Hessian that is well conditioned. The penalty is carried along.
"""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin._utils.hessian import inverse_root
from bayeslin.data.design.matrix import Design
from bayeslin.data.design.r_factor import r_factor
from bayeslin.data.design.rows import Rows
from bayeslin.objective.penalty import Penalty
from bayeslin.objective.problem import Problem


@dataclass(frozen=True, eq=False)
class _Rotated(Penalty):
    """A penalty as a function of other values v, where its own are ``basis @ v``."""

    basis: Array = field(kw_only=True)

    def value(self, values: Array) -> Array:
        return super().value(values @ self.basis.T)

    def gradient(self, values: Array) -> Array:
        return super().gradient(values @ self.basis.T) @ self.basis

    def add_curvature(self, values: Array, hessian: Array) -> None:
        own = np.zeros_like(hessian)
        super().add_curvature(self.basis @ values, own)
        hessian += self.basis.T @ own @ self.basis


def whitened(problem: Problem) -> tuple[Problem, Array]:
    """Return the problem on orthogonalised columns, and the matrix from its theta to this one's.

    Columns with a kink or a bound stay as they are, since mixing them would move it off the axes.
    """
    parameters, coefs = problem.parameters, problem.parameters.coefs
    free, width = np.atleast_2d(parameters.free), parameters.free.shape[-1]
    unit, precision, mixed = np.ones(width), np.zeros(width), free.any(axis=0)
    unit[parameters.column] = parameters.unit[coefs]
    at_centre = problem.penalty.precision(np.zeros(len(problem)))
    precision[parameters.column] = (at_centre * parameters.unit**2)[coefs]
    mixed[parameters.column[problem.kinked[coefs]]] = False

    factor, count = r_factor(problem.rows, parameters.columns).matrix * unit, problem.rows.count
    factor *= np.sqrt(count) / np.linalg.norm(factor, axis=0).max()
    on_columns = np.eye(width)
    for for_every_class in (True, False):
        group = np.flatnonzero(mixed & (free.all(axis=0) == for_every_class))
        stacked = np.r_[factor[:, group], np.diag(np.sqrt(precision[group]))] / np.sqrt(count)
        upper = np.linalg.qr(stacked, mode="r")
        on_columns[np.ix_(group, group)] = inverse_root(upper).T

    basis, block = np.eye(len(problem)), np.ix_(parameters.positions, parameters.positions)
    basis[coefs, coefs] = np.kron(np.eye(len(free)), on_columns)[block]
    in_values = basis * np.outer(parameters.unit, 1 / parameters.unit)
    penalty = _Rotated(problem.penalty.placements, len(problem), basis=in_values)
    rows = problem.rows.map(partial(_mix, on_columns * np.outer(unit, 1 / unit)))
    start = np.linalg.solve(basis, problem.start)
    return replace(problem, rows=rows, penalty=penalty, start=start), basis


def _mix(mixing: Array, block: Rows) -> Rows:
    return replace(block, design=Design(block.design.matrix @ mixing))

"""The Hessian as a product with vectors, for problems too large to form it, and its solver."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, cast

import numpy as np
from scipy import sparse

from bayeslin._utils.arrays import Array
from bayeslin._utils.threads import parallel_map
from bayeslin.data.design.rows import Rows
from bayeslin.likelihoods.curvature import ClassCurvature, Curvature
from bayeslin.objective.parameters import Parameters
from bayeslin.objective.problem import Problem, extras_hessian


class HessianProducts:
    """The objective's Hessian at one point, of rows in memory.

    Attributes
    ----------
    diagonal
        Its diagonal, or a positive stand-in of the same size.
    """

    def __init__(self, problem: Problem, theta: Array, gradient: Array) -> None:
        self.parameters = parameters = problem.parameters
        values = parameters.values(theta)
        self._blocks, diagonal, on_extras = problem.rows.fold(partial(_prepare, parameters, values))
        self._stretch, self._own = parameters.stretch(values), gradient * parameters.logged

        rest, coefs = _Entries(), parameters.coefs
        problem.penalty.add_sparse_curvature(values, rest)  # type: ignore[arg-type]
        self._leaning = partial(problem.penalty.leaning_times, values)
        for position, row in enumerate(on_extras, coefs.stop):
            rest[position, np.arange(len(problem))] = row
            rest[np.arange(coefs.stop), position] = row[coefs]
        self._rest = rest.matrix(len(problem))
        leans = problem.penalty.gather(lambda placed: placed.leans_on is not None, False)
        diagonal += problem.penalty.curvature(values) * leans
        diagonal = (diagonal + np.abs(self._rest.diagonal())) * self._stretch**2 + np.abs(self._own)
        self.diagonal = np.maximum(diagonal, 1e-30 * diagonal.max())

    def least_curvature(self) -> Array:
        """Return each row's least curvature in any of its predictors."""
        by_block = (np.atleast_2d(curvature.diagonal()) for _, curvature in self._blocks)
        return np.concatenate([np.abs(each).min(axis=0) for each in by_block])

    def total_curvature(self) -> Array:
        """Return the K by K curvature between the predictors, summed over the rows."""
        curvatures = (cast(ClassCurvature, curvature) for _, curvature in self._blocks)
        return np.sum([curvature.total() for curvature in curvatures], axis=0)

    def times(self, direction: Array) -> Array:
        """Return the Hessian times a change in theta."""
        parameters, change = self.parameters, direction * self._stretch
        coef = parameters.coef(change)

        def on_block(pair: tuple[Rows, Curvature]) -> Array:
            design, curvature = pair[0].design, pair[1]
            return design.rmatvec(curvature.apply(design.matvec(coef)))

        on_coefs = parameters.pack(reduce(np.add, parallel_map(on_block, self._blocks)), {})
        return (
            on_coefs + self._rest @ change + self._leaning(change)
        ) * self._stretch + self._own * direction


def _prepare(
    parameters: Parameters, values: Array, block: Rows
) -> tuple[list[tuple[Rows, Curvature]], Array, Array]:
    coef, extras = parameters.unpack(values)
    second = parameters.likelihood.second_order(block.predictor(coef), block.y, extras)
    diagonal = block.design.gram_diagonal(np.abs(second.predictor.diagonal()))
    on_extras = extras_hessian(parameters, block, second)
    return [(block, second.predictor)], parameters.pack(diagonal, {}), on_extras


class _Entries:
    """A sparse matrix that is only ever added to, as ``matrix[rows, columns] += numbers``."""

    def __init__(self) -> None:
        self._added = [[np.zeros(0, int)] * 3]

    def __getitem__(self, where: Any) -> float:
        return 0.0

    def __setitem__(self, where: Any, numbers: Any) -> None:
        self._added.append([np.ravel(each) for each in np.broadcast_arrays(numbers, *where)])

    def matrix(self, size: int) -> sparse.coo_array:
        numbers, rows, columns = map(np.concatenate, zip(*self._added, strict=True))
        return sparse.coo_array((numbers, (rows, columns)), (size, size), float)


def conjugate_gradients(
    times: Callable[[Array], Array],
    target: Array,
    precondition: Callable[[Array], Array],
    share: float,
    most: int,
) -> tuple[Array, int]:
    """Solve A x = target until `share` of the residual is left; return x and the products used.

    Entries that `precondition` zeroes stay 0. At negative curvature it stops with what it has,
    which still leads downhill.
    """
    solution, residual = np.zeros_like(target), target.copy()
    direction = precondition(residual)
    size = first = residual @ direction
    for used in range(1, most + 1):
        product = times(direction)
        curvature = direction @ product
        if not curvature > 0:
            return solution if used > 1 else direction, used
        solution += size / curvature * direction
        residual -= size / curvature * product
        scaled = precondition(residual)
        size, previous = residual @ scaled, size
        if size <= share**2 * first:
            break
        direction = scaled + size / previous * direction
    return solution, used

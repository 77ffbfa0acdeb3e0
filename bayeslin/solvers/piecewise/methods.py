"""Picks the way to solve a program from its shape: tall, wide, or large both ways."""

from dataclasses import replace

import numpy as np
from scipy import linalg

from bayeslin._utils.arrays import Array
from bayeslin.data.design.matrix import Design
from bayeslin.solvers.newton.descent import working_set
from bayeslin.solvers.piecewise import augmented_lagrangian, interior_point, screening
from bayeslin.solvers.piecewise.program import EXACT_FIT_SIZE, Program, Vertex

_FEW_PARAMETERS = 300  # The interior point's steps are quick on so few, whatever the shape.
# It is the quicker up to this many parameters under an L2 penalty, on dense and on sparse columns.
_MOST_DENSE, _MOST_SPARSE = 2500, 1000
_MOST_UNCURVED = 6000  # With no L2 penalty the other methods are slow, so it is used for longer.
_MOST_ROWS_FACTORISED = 500  # With more rows, the dual form is tried by coordinate ascent first.
_MOST_FLAT = 10  # Coordinate ascent slows with each coefficient that has no L2 penalty.


def minimise(program: Program, theta: Array, warm: bool = False) -> Vertex:
    """Return the minimum. A `warm` theta is near it already."""
    (classes, width), count = program.free.shape, len(program.weights)
    if np.count_nonzero(program.l1) > _FEW_PARAMETERS and program.disjoint is None:
        return _on_working_sets(program, theta * (warm | (program.l1 == 0)))
    wide = width > max(count, _FEW_PARAMETERS)
    if wide and classes * count <= _MOST_DENSE and _one_ridge_for_all_classes(program):
        return _in_row_space(program, theta)
    if _too_large_to_factorise(program):
        found = _by_dual_ascent(program) if program.design.is_sparse else None
        return found or augmented_lagrangian.minimise(program, theta)
    return screening.minimise(program, theta, warm)


def _one_ridge_for_all_classes(program: Program) -> bool:
    by_class = program.coef(program.precision)
    return not program.l1.any() and bool((by_class == by_class[0]).all())


def _by_dual_ascent(program: Program) -> Vertex | None:
    one_kink_a_row = program.slopes.shape[:3] == (1, 2, 1) and program.free.all()
    curved = np.sum(program.precision == 0) <= _MOST_FLAT and not program.l1.any()
    if not (one_kink_a_row and curved):
        return None
    from bayeslin.solvers.piecewise import dual_ascent

    return dual_ascent.minimise(program)


def _too_large_to_factorise(program: Program) -> bool:
    """The augmented Lagrangian is quick under an L2 penalty, and a last resort without one."""
    size, curved = len(program.unit), np.mean(program.precision > 0) > 0.5
    most = _MOST_SPARSE if program.design.is_sparse else _MOST_DENSE
    return size > (most if curved else _MOST_UNCURVED) and program.disjoint is None


def _on_working_sets(program: Program, theta: Array) -> Vertex:
    """Add columns until the multipliers pull no unused one harder than its L1 weight."""
    needed = (theta != 0) | (program.l1 == 0)
    heights = program.loss.heights(theta)
    leading = heights == heights.max(axis=1, keepdims=True)
    shares = leading / leading.sum(axis=1, keepdims=True)
    pull = np.abs(program.loss.gradient(shares * program.weights)) + np.finfo(float).tiny
    lowest = np.inf
    while True:
        part, kept = program.select(working_set(program.column, needed, pull, 0))
        method = augmented_lagrangian if _too_large_to_factorise(part) else interior_point
        vertex = method.minimise(part, theta[kept])
        assert vertex.multipliers is not None
        theta = np.zeros(len(theta))
        theta[kept] = vertex.theta
        pull = ~kept * (np.abs(program.loss.gradient(vertex.multipliers)) - program.l1 * (1 + 1e-9))
        if not (pull > 0).any():
            return replace(vertex, theta=theta)
        # Unused columns are dropped only after a real fall, so that no set comes round again.
        value = part.objective(vertex.theta)
        needed = (theta != 0) | (program.l1 == 0) if value < lowest * (1 - 1e-4) else kept
        lowest = value


def _in_row_space(program: Program, theta: Array) -> Vertex:
    """Solve the dual form: under an L2 penalty, the optimum lies in the span of the rows."""
    classes, scale = len(program.free), np.zeros(program.free.shape[1])
    shrunk = program.precision > 0
    scale[program.column[shrunk]] = (program.unit / np.sqrt(program.precision))[shrunk]
    # Cholesky's factor, with pivoting, gives each row's coordinates in a basis of that span.
    kernel = program.design.kernel(scale)
    factor, order, rank, _ = linalg.lapack.dpstrf(kernel, 1e-14 * kernel.diagonal().max(), lower=1)
    factor, order = np.tril(factor)[:, :rank], order - 1

    flat, _ = program.select(np.flatnonzero(scale == 0))
    free = np.c_[flat.free, np.ones((classes, rank), bool)]
    new = np.nonzero(free)[1] >= flat.free.shape[1]
    unit, start = np.ones(len(new)), np.zeros(len(new))
    unit[~new], start[~new] = flat.unit, theta[~shrunk]
    design = Design(np.c_[flat.design.dense(), factor[np.argsort(order)]])
    levels, zeros = program.loss.heights(program.centre), np.zeros(len(new))
    small = Program(
        design, free, unit, program.slopes, levels, program.weights, zeros, 1.0 * new, zeros
    )
    found = _by_dual_ascent(small) if rank > _MOST_ROWS_FACTORISED else None
    vertex = found or interior_point.minimise(small, start)

    per_row, in_basis = np.zeros((classes, len(order))), vertex.theta[new].reshape(classes, -1)
    per_row[:, order[:rank]] = linalg.solve_triangular(factor[:rank].T, in_basis.T).T
    theta = (
        program.centre + (program.design.rmatvec(per_row) * scale**2)[program.free] / program.unit
    )
    theta[~shrunk] = vertex.theta[~new]
    size = max(small.objective(vertex.theta), EXACT_FIT_SIZE * small.objective(start)) or 1.0
    lost = abs(program.objective(theta) - small.objective(vertex.theta)) / size
    return replace(vertex, theta=theta, gap=vertex.gap + lost)

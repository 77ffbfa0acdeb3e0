"""Minimises a local quadratic model exactly, with L1 kinks and bounds at zero.

Coordinate descent finds which coefficients are zero, and a linear solve on the others then gives
all the digits, however correlated the columns are.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from bayeslin._utils.arrays import Array

_FLOOR = 1e-12  # With the diagonal scaled to 1, an eigenvalue below this is only rounding.
_KKT_TOLERANCE = 1e-10  # An entry stays at zero if it is pulled by fewer standard errors than this.
_MOST_ROUNDS, _SWEEPS_A_ROUND = 100, 50  # Sweeps only find the signs, which a few rounds settle.


def positive_definite(hessian: Array) -> tuple[Array, Array, bool]:
    """Return a positive definite stand-in, its upper Cholesky factor, and whether it is the same.

    Negative curvature is reflected, so that a step leaves a saddle instead of heading for it.
    """
    factor, failed = lapack.dpotrf(hessian)
    if not failed:
        return hessian, factor, True
    scale = np.sqrt(np.abs(np.diag(hessian)))
    scale = np.maximum(scale, 1e-6 * scale.max(initial=0) or 1.0)
    nudged = hessian + np.diag(_FLOOR * scale**2)  # Enough if the matrix is only singular.
    factor, failed = lapack.dpotrf(nudged)
    if not failed:
        return nudged, factor, False
    values, vectors = np.linalg.eigh(hessian / np.outer(scale, scale))
    root = (
        np.sqrt(np.maximum(np.abs(values), _FLOOR * max(values[-1], 1)))[:, None]
        * vectors.T
        * scale
    )
    return root.T @ root, np.linalg.qr(root, mode="r"), False


def inverse_root(factor: Array) -> Array:
    """Return A with A'A = (R'R)^-1, for an upper triangular R."""
    return lapack.dtrtri(factor)[0].T if len(factor) else factor


def covariance_root(hessian: Array) -> Array:
    """Return A with A'A the inverse of a Hessian's `positive_definite` stand-in."""
    return inverse_root(positive_definite(hessian)[1])


def solve(factor: Array, target: Array) -> Array:
    """Return (R'R)^-1 target, for an upper triangular R."""
    return lapack.dpotrs(factor, target)[0] if len(factor) else target


def sparse_solver(matrix: sparse.csr_array, diagonal: Array) -> Callable[[Array], Array]:
    """Factorise a positive matrix whose block on the `diagonal` mask is diagonal."""
    # That block is eliminated, and only its Schur complement is dense.
    pivots, cross = matrix.diagonal()[diagonal], matrix[diagonal][:, ~diagonal]
    ratios = sparse.diags_array(1 / pivots) @ cross
    factor = positive_definite((matrix[~diagonal][:, ~diagonal] - cross.T @ ratios).toarray())[1]

    def solve_for(target: Array) -> Array:
        result = np.empty_like(target)
        result[~diagonal] = solve(factor, target[~diagonal] - target[diagonal] @ ratios)
        result[diagonal] = target[diagonal] / pivots - ratios @ result[~diagonal]
        return result

    return solve_for


def kkt_residual(gradient: Array, point: Array, l1: Array, bounded: Array) -> Array:
    """Return the shortest subgradient, given the gradient of the smooth part."""
    pull = np.where(bounded, np.minimum(gradient, 0), gradient)
    at_zero = np.sign(pull) * np.maximum(np.abs(pull) - l1, 0)
    return np.where(point == 0, at_zero, gradient + l1 * np.sign(point))


def step_on_signs(
    hessian: Array, gradient: Array, signs: Array, l1: Array, moving: Array
) -> tuple[Array, bool]:
    """Return the step to the minimum if the signs hold, and whether that minimum is unique.

    With the signs fixed, l1'|x| is linear, so the `moving` entries solve H s = -(g + l1 · signs)
    and the others stay. `l1` may be a batch of weights, one set to a row, which share one factor.
    """
    _, factor, definite = positive_definite(hessian[moving][:, moving])
    step = np.zeros(l1.shape)
    step[..., moving] = -solve(factor, (gradient + l1 * signs)[..., moving].T).T
    return step, definite


def minimise(
    hessian: Array, factor: Array, gradient: Array, origin: Array, l1: Array, bounded: Array
) -> Array:
    """Return the x that minimises g'(x - origin) + (x - origin)' H (x - origin) / 2 + l1'|x|.

    H is positive definite with Cholesky factor `factor`, and x >= 0 where `bounded`.
    """
    kinked = (l1 > 0) | bounded
    signs = np.where(origin == 0, -np.sign(gradient), np.sign(origin))
    point = origin - solve(factor, gradient + l1 * signs)
    if (point * signs > 0)[kinked].all():  # Nothing reaches zero, so Numba need not be loaded.
        return point

    from bayeslin.solvers.newton.coordinate_descent import sweep

    hessian, point = np.ascontiguousarray(hessian), origin.copy()
    at_point, tolerance = gradient.copy(), _KKT_TOLERANCE * np.sqrt(np.diag(hessian))
    for _ in range(_MOST_ROUNDS):
        sweep(hessian, at_point, point, l1, bounded, _SWEEPS_A_ROUND)
        arrived = False
        while not arrived:
            arrived = _descend_on_support(hessian, at_point, point, l1, kinked)
            at_point = gradient + hessian @ (point - origin)
        if (np.abs(kkt_residual(at_point, point, l1, bounded)) <= tolerance)[point == 0].all():
            break
    return point


def _descend_on_support(
    hessian: Array, at_point: Array, point: Array, l1: Array, kinked: Array
) -> bool:
    """Move the non-zero entries towards their optimum until one reaches zero. Say if none did."""
    step = step_on_signs(hessian, at_point, np.sign(point), l1, (point != 0) | ~kinked)[0]
    reach = np.where(kinked & (point * step < 0), -point / step, np.inf)
    point += min(reach.min(), 1) * step
    if reach.min() <= 1:
        point[reach.argmin()] = 0
    return not reach.min() <= 1

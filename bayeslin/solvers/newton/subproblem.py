"""Minimises a local quadratic model exactly, with L1 kinks and bounds at zero.

Coordinate descent finds which coefficients are zero, and a linear solve on the others then gives
all the digits, however correlated the columns are.
"""

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin._utils.hessian import Cholesky, positive_definite

_KKT_TOLERANCE = 1e-10  # An entry stays at zero if it is pulled by fewer standard errors than this.
_MOST_ROUNDS, _SWEEPS_A_ROUND = 100, 50  # Sweeps only find the signs, which a few rounds settle.


def kkt_residual(gradient: Array, point: Array, l1: Array, bounded: Array) -> Array:
    """Return the shortest subgradient, given the gradient of the smooth part."""
    pull = np.where(bounded, np.minimum(gradient, 0), gradient)
    at_zero = np.sign(pull) * np.maximum(np.abs(pull) - l1, 0)
    return np.where(point == 0, at_zero, gradient + l1 * np.sign(point))


def minimum(factor: Cholesky, gradient: Array, origin: Array, l1: Array, bounded: Array) -> Array:
    """Return the x that minimises g'(x - origin) + (x - origin)' H (x - origin) / 2 + l1'|x|.

    H is the factor's matrix, and x >= 0 where `bounded`.
    """
    kinked = (l1 > 0) | bounded
    signs = np.where(origin == 0, -np.sign(gradient), np.sign(origin))
    point = origin - factor.solve(gradient + l1 * signs)
    if (point * signs > 0)[kinked].all():  # Nothing reaches zero, so Numba need not be loaded.
        return point

    from bayeslin.solvers.newton.coordinate_descent import sweep

    hessian, point = np.ascontiguousarray(factor.matrix), origin.copy()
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
    """Move the non-zero entries towards their optimum until one reaches zero. Say if none did.

    With the signs fixed, l1'|x| is linear, so the step solves H s = -(g + l1 · signs) on them.
    """
    moving, step = (point != 0) | ~kinked, np.zeros(len(point))
    factor = positive_definite(hessian[moving][:, moving])
    step[moving] = -factor.solve((at_point + l1 * np.sign(point))[moving])
    reach = np.where(kinked & (point * step < 0), -point / step, np.inf)
    point += min(reach.min(), 1) * step
    if reach.min() <= 1:
        point[reach.argmin()] = 0
    return not reach.min() <= 1

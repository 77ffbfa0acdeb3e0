"""Minimises a local quadratic model exactly, with L1 kinks and bounds.

Coordinate descent finds which coefficients are held at one, and a linear solve on the others then
gives all the digits, however correlated the columns are.
"""

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin._utils.hessian import Cholesky, positive_definite
from bayeslin.objective.box import Box

_KKT_TOLERANCE = 1e-10  # An entry stays at zero if it is pulled by fewer standard errors than this.
_MOST_ROUNDS, _SWEEPS_A_ROUND = 100, 50  # Sweeps only find the signs, which a few rounds settle.


def held(point: Array, l1: Array, box: Box) -> Array:
    """Mark the entries that lie at a kink or on a bound."""
    return ((point == 0) & (l1 > 0)) | box.touches(point)


def smooth_cell(point: Array, way: Array, l1: Array, box: Box) -> Box:
    """Return the box about a point that holds no kink. An entry at one takes the side of `way`."""
    side = np.where(point == 0, way, point) * l1
    return Box(
        np.where(side > 0, np.maximum(box.lower, 0), box.lower),
        np.where(side < 0, np.minimum(box.upper, 0), box.upper),
    )


def kkt_residual(gradient: Array, point: Array, l1: Array, box: Box) -> Array:
    """Return the shortest subgradient, given the gradient of the smooth part."""
    upwards = np.minimum(gradient + np.where(point < 0, -l1, l1), 0)
    downwards = np.maximum(gradient + np.where(point > 0, l1, -l1), 0)
    return np.where(point < box.upper, upwards, 0) + np.where(point > box.lower, downwards, 0)


def minimum(factor: Cholesky, gradient: Array, origin: Array, l1: Array, box: Box) -> Array:
    """Return the x that minimises g'(x - origin) + (x - origin)' H (x - origin) / 2 + l1'|x|.

    H is the factor's matrix, and x lies in the box.
    """
    signs = np.where(origin == 0, -np.sign(gradient), np.sign(origin))
    point = origin - factor.solve(gradient + l1 * signs)
    if (point * signs > 0)[l1 > 0].all() and not box.excludes(point).any():
        return point  # Nothing meets a kink or a bound, so Numba need not be loaded.

    from bayeslin.solvers.newton.coordinate_descent import sweep

    hessian, point = np.ascontiguousarray(factor.matrix), box.clip(origin)
    at_point = gradient + hessian @ (point - origin)
    tolerance = _KKT_TOLERANCE * np.sqrt(np.diag(hessian))
    for _ in range(_MOST_ROUNDS):
        sweep(hessian, at_point, point, l1, box.lower, box.upper, _SWEEPS_A_ROUND)
        arrived = False
        while not arrived:
            arrived = _descend_on_support(hessian, at_point, point, l1, box)
            at_point = gradient + hessian @ (point - origin)
        if (np.abs(kkt_residual(at_point, point, l1, box)) <= tolerance)[
            held(point, l1, box)
        ].all():
            break
    return point


def _descend_on_support(hessian: Array, at_point: Array, point: Array, l1: Array, box: Box) -> bool:
    """Move the free entries towards their optimum until one is held. Say if none was.

    With the signs fixed, l1'|x| is linear, so the step solves H s = -(g + l1 · signs) on them.
    """
    moving, step = ~held(point, l1, box), np.zeros(len(point))
    factor = positive_definite(hessian[moving][:, moving])
    step[moving] = -factor.solve((at_point + l1 * np.sign(point))[moving])
    cell = smooth_cell(point, step, l1, box)
    ahead = np.where(step > 0, cell.upper, cell.lower)
    reach = np.where(step != 0, (ahead - point) / step, np.inf)
    point[:] = cell.clip(point + min(reach.min(), 1) * step)
    if reach.min() <= 1:
        point[reach.argmin()] = ahead[reach.argmin()]
    return not reach.min() <= 1

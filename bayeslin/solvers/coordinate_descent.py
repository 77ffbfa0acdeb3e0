"""Cyclic coordinate descent on a quadratic with L1 kinks and bounds. Importing loads Numba."""

import numba

from bayeslin.arrays import Array


@numba.njit(cache=True, nogil=True)
def sweep(
    hessian: Array, gradient: Array, point: Array, l1: Array, bounded: Array, sweeps: int
) -> None:
    """Minimise over each coordinate in turn, updating `point` and the quadratic's `gradient`.

    It stops early once a whole sweep changes no sign: one linear solve then finishes the job.
    """
    for _ in range(sweeps):
        settled = True
        for j in range(len(point)):
            curvature = hessian[j, j]
            pull = curvature * point[j] - gradient[j]
            if pull > l1[j]:
                new = (pull - l1[j]) / curvature
            elif pull < -l1[j] and not bounded[j]:
                new = (pull + l1[j]) / curvature
            else:
                new = 0.0
            if new != point[j]:
                settled &= new * point[j] > 0
                change, point[j] = new - point[j], new
                for k in range(len(point)):
                    gradient[k] += change * hessian[j, k]
        if settled:
            return

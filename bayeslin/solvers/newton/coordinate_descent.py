"""Cyclic coordinate descent on a quadratic with L1 kinks and bounds. Importing loads Numba."""

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin._utils.compiling import compiled


@compiled()
def sweep(
    hessian: Array,
    gradient: Array,
    point: Array,
    l1: Array,
    lower: Array,
    upper: Array,
    sweeps: int,
) -> None:
    """Minimise over each coordinate in turn, updating `point` and the quadratic's `gradient`.

    It stops early once a whole sweep changes no sign or bound: a linear solve does the rest.
    """
    for _ in range(sweeps):
        settled = True
        for j in range(len(point)):
            curvature = hessian[j, j]
            pull = curvature * point[j] - gradient[j]
            if pull > l1[j]:
                new = (pull - l1[j]) / curvature
            elif pull < -l1[j]:
                new = (pull + l1[j]) / curvature
            else:
                new = 0.0
            new = min(max(new, lower[j]), upper[j])
            if new != point[j]:
                free = lower[j] < min(new, point[j]) and max(new, point[j]) < upper[j]
                settled &= free and new * point[j] > 0
                change, point[j] = new - point[j], new
                for k in range(len(point)):
                    gradient[k] += change * hessian[j, k]
        if settled:
            return


@compiled(fastmath={"reassoc", "contract"})
def sweep_columns(
    starts: Array,
    rows: Array,
    entries: Array,
    weights: Array,
    gradient: Array,
    diagonal: Array,
    own: Array,
    l1: Array,
    means: Array,
    point: Array,
    enough: float,
    most: int,
) -> int:
    """Descend on the quadratic with Hessian X' diag(weights) X + diag(own), for X by columns.

    Where `means[0]` is not 0, the first entry is an intercept that follows each move of another,
    by minus that column's mean. It stops when a sweep's squared moves, in standard errors, add up
    to `enough`, and returns the number of sweeps.
    """
    follows = len(means) > 0 and means[0] != 0
    origin, image, intercept_gradient = (
        point.copy(),
        np.zeros(len(weights)),
        gradient[0] if follows else 0.0,
    )
    total = diagonal[0] if follows else 0.0
    sweeps, moved = 0, np.inf
    while sweeps < most and moved > enough:
        sweeps, moved = sweeps + 1, 0.0
        for j in range(int(follows), len(point)):
            where, values = rows[starts[j] : starts[j + 1]], entries[starts[j] : starts[j + 1]]
            derivative = (
                gradient[j] + own[j] * (point[j] - origin[j]) - means[j] * intercept_gradient
            )
            for at in range(len(where)):
                derivative += values[at] * image[np.uintp(where[at])]
            curvature = max(diagonal[j] - means[j] ** 2 * total, 1e-10 * diagonal[j], 1e-300)
            pull = curvature * point[j] - derivative
            new = np.sign(pull) * max(abs(pull) - l1[j], 0.0) / curvature
            change, point[j] = new - point[j], new
            if change != 0:
                moved += curvature * change**2
                intercept_gradient += change * means[j] * total
                for at in range(len(where)):
                    row = np.uintp(where[at])
                    image[row] += change * values[at] * weights[row]
    if follows:
        point[0] -= intercept_gradient / total
    return sweeps

"""Dual coordinate ascent, for one kink a row under an L2 penalty on many columns. Loads Numba.

A row's loss is the largest of u · (eta - kink) + a constant, over an interval of slopes u. Given
all the u, the best coefficients are centre - variance · X'u, and one row's best u has a closed
form. A flat coefficient borrows a prior, whose centre follows it until the prior pulls no more.
"""

import numba
import numpy as np
from scipy import sparse

from bayeslin.arrays import Array
from bayeslin.solvers.program import Program, Vertex

_TOLERANCE = 2e-9
_MOST_ROUNDS = 100
_SWEEPS_A_ROUND = 8


def minimise(program: Program) -> Vertex | None:
    """Return the minimum, or None if the ascent is too slow on this data."""
    design, X, rng = (
        program.design,
        sparse.csr_array(program.design.matrix),
        np.random.default_rng(0),
    )
    (first, second), levels = program.slopes[0, :, 0], program.levels[0]
    kink = (levels[0] - levels[1]) / (second - first)
    limits = np.sort(np.c_[first, second], axis=1) * program.weights[:, None]
    flat, unit = np.flatnonzero(program.precision == 0), program.unit
    variance = np.where(program.precision > 0, unit**2 / program.precision, 0)
    variance[flat] = 0.05 * np.median(design.row_lengths(np.sqrt(variance))) ** 2 * unit[flat] ** 2
    curvature = design.row_lengths(np.sqrt(variance)).clip(min=1e-150) ** 2

    coef, slopes, anchor = program.centre * unit, np.zeros(len(kink)), np.zeros(len(flat))
    for _ in range(_MOST_ROUNDS):
        beyond = design.matvec(coef) - kink
        slack = np.where(beyond > 0, limits[:, 1] - slopes, limits[:, 0] - slopes) * beyond
        unmet = np.abs(design.rmatvec(slopes)[flat]) @ (np.abs(coef) + unit)[flat]
        gap = (slack.sum() + 1e-2 * unmet) / (program.objective(coef / unit) or 1.0)
        if gap <= _TOLERANCE:
            return Vertex(coef / unit, gap, engine="dual coordinate ascent")
        # A row at an end of its interval, and well to that side of its kink, sits the round out.
        rows = np.flatnonzero(
            (slack > 0) | (np.abs(beyond) < np.abs(beyond[slack > 0]).max(initial=0))
        )
        for _ in range(_SWEEPS_A_ROUND):
            order = rng.permutation(rows)
            _sweep(
                X.indptr, X.indices, X.data, order, kink, limits, curvature, variance, slopes, coef
            )
            coef[flat], anchor = 2 * coef[flat] - anchor, coef[flat]
    return None


@numba.njit(cache=True, nogil=True, fastmath=True)
def _sweep(
    starts: Array,
    columns: Array,
    entries: Array,
    order: Array,
    kink: Array,
    limits: Array,
    curvature: Array,
    variance: Array,
    slopes: Array,
    coef: Array,
) -> None:
    for row in order:
        beyond = -kink[row]
        where, values = (
            columns[starts[row] : starts[row + 1]],
            entries[starts[row] : starts[row + 1]],
        )
        for at in range(len(where)):
            beyond += values[at] * coef[np.uintp(where[at])]
        slope = min(max(slopes[row] + beyond / curvature[row], limits[row, 0]), limits[row, 1])
        change, slopes[row] = slope - slopes[row], slope
        if change != 0:
            for at in range(len(where)):
                column = np.uintp(where[at])
                coef[column] -= change * values[at] * variance[column]

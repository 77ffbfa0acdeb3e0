"""Dual coordinate ascent, for one kink a row under an L2 penalty on many columns. Loads Numba.

A row's loss is the largest of u · (eta - kink) + a constant, over an interval of slopes u. Given
all the u, the best coefficients are centre - variance · X'u, and one row's best u has a closed
form. A flat coefficient borrows a prior, whose centre follows it until the prior pulls no more.
"""

import numpy as np
from scipy import sparse

from bayeslin._utils.arrays import Array
from bayeslin._utils.compiling import compiled
from bayeslin.solvers.piecewise.program import Program, Vertex

_TOLERANCE = 2e-9  # The relative gap to stop at, safely within the 1e-8 that is certified.
_MOST_SWEEPS = 800  # By then the augmented Lagrangian would have finished.
_SHORTEST_ROUND, _LONGEST_ROUND = 5, 24  # The sweeps between measurements of the gap.
_BORROWED_VARIANCE = 0.05  # A flat coefficient's, as a share of a typical row's squared length.
_RELAXATION = 1.5  # Any factor below 2 converges, and overshooting saves about a third.
_RUN = 16  # A random order converges far faster, but rows that lie together are read faster.


def minimise(program: Program) -> Vertex | None:
    """Return the minimum, or None if the ascent is too slow on this data."""
    (first, second), levels = program.slopes[0, :, 0], program.levels[0]
    kink = (levels[0] - levels[1]) / (second - first)
    low, high = (end(first, second) * program.weights for end in (np.minimum, np.maximum))
    at_kinks = (first * kink + levels[0]) @ program.weights
    flat, unit, rng = np.flatnonzero(program.precision == 0), program.unit, np.random.default_rng(0)

    # In units of the prior's sd, the coefficients are centre - X'u.
    sd = np.where(program.precision > 0, unit / np.sqrt(program.precision), 0)
    squares = program.design.row_lengths(sd) ** 2
    sd[flat] = np.sqrt(_BORROWED_VARIANCE * np.median(squares) or 1.0) * unit[flat]
    X = sparse.csr_array(program.design.matrix)
    X = sparse.csr_array((X.data * sd.take(X.indices), X.indices, X.indptr), X.shape)
    on_flat = X[:, flat].toarray()
    reach = _RELAXATION / (squares + np.sum(on_flat**2, axis=1)).clip(min=1e-300)

    coef, slopes, anchor = program.centre * unit / sd, np.zeros(len(kink)), np.zeros(len(flat))
    rows, gap, sweeps, left = np.arange(0), np.inf, 0, _MOST_SWEEPS
    while left > 0:
        count, before = len(rows), gap
        theta, beyond = coef * sd / unit, X @ coef - kink
        losses = np.maximum(low * beyond, high * beyond)
        slack = losses - slopes * beyond
        unmet = np.abs(slopes @ on_flat) @ (np.abs(coef[flat]) + unit[flat] / sd[flat])
        objective = at_kinks + losses.sum() + program.smooth_value(theta)
        gap = (slack.sum() + 1e-2 * unmet) / (objective or 1.0)
        if gap <= _TOLERANCE:
            # Only the rows that are held on their kinks pin the flat coefficients.
            pinning = on_flat[(low < slopes) & (slopes < high)]
            unique = not len(flat) or np.linalg.matrix_rank(pinning.T @ pinning) == len(flat)
            return Vertex(theta, gap, bool(unique), engine="dual coordinate ascent")
        # A row at an end of its interval, and well to that side of its kink, sits the round out.
        distance = np.abs(beyond)
        rows = rng.permutation(np.flatnonzero(distance <= distance[slack > 0].max(initial=0)))
        part, moving = X[rows], slopes[rows]
        by_row = kink[rows], low[rows], high[rows], reach[rows], moving
        # Once the rows have settled, the gap falls steadily, and need not be measured so often.
        steady = abs(len(rows) - count) < count / 10 and gap < before
        needed = sweeps * np.log(_TOLERANCE / gap) / np.log(gap / before) if steady else 0
        sweeps = int(np.clip(needed + 1, _SHORTEST_ROUND, _LONGEST_ROUND))
        for _ in range(sweeps):
            order = _RUN * rng.permutation(-(-len(rows) // _RUN))
            _sweep(part.indptr, part.indices, part.data, order, *by_row, coef)
            coef[flat], anchor = 2 * coef[flat] - anchor, coef[flat]
        slopes[rows], left = moving, left - sweeps
    return None


@compiled(fastmath=True)
def _sweep(
    starts: Array,
    columns: Array,
    entries: Array,
    order: Array,
    kink: Array,
    low: Array,
    high: Array,
    reach: Array,
    slopes: Array,
    coef: Array,
) -> None:
    """Set each row's slope to its best value in turn, and keep `coef` in step."""
    for first in order:
        for row in range(first, min(first + _RUN, len(kink))):
            beyond, span = -kink[row], slice(starts[row], starts[row + 1])
            where, values = columns[span], entries[span]
            for at in range(len(where)):
                beyond += values[at] * coef[np.uintp(where[at])]
            slope = min(max(slopes[row] + beyond * reach[row], low[row]), high[row])
            change, slopes[row] = slope - slopes[row], slope
            if change != 0:
                for at in range(len(where)):
                    coef[np.uintp(where[at])] -= change * values[at]

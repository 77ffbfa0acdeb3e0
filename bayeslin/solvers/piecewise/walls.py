"""Bounds on a `Program`, as further rows whose loss rises steeply beyond each bound.

If that slope exceeds any pull that the rest of the objective can exert, the minimum is exactly
that under the bounds: it is an exact penalty. So every method
for a program serves unchanged.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from bayeslin._utils.arrays import Array
from bayeslin.data.design.matrix import Design
from bayeslin.objective.box import Box
from bayeslin.solvers.piecewise import methods
from bayeslin.solvers.piecewise.program import Program, Vertex

_MARGIN = 2.0  # A wall is this many times as steep as it must be, so that nothing ties with it.


def minimise(program: Program, box: Box, theta: Array, warm: bool) -> Vertex:
    """Return the minimum within the box."""
    if not box.bounded.any():
        return methods.minimise(program, theta, warm)
    vertex = methods.minimise(_walled(program, box), theta, warm)
    return replace(vertex, theta=box.snap(vertex.theta), multipliers=None)


def _walled(program: Program, box: Box) -> Program:
    """Append a row with the loss max(0, way · (theta - bound)) for each finite bound."""
    ends = np.array([box.lower, box.upper])
    side, entry = np.nonzero(np.isfinite(ends))
    way, bound, row = 2.0 * side - 1, ends[side, entry], np.arange(len(entry))
    predictor, column = (each[entry] for each in np.nonzero(program.free))
    shape = len(row), program.free.shape[1]
    picks = sparse.csr_array((1 / program.unit[entry], (row, column)), shape)
    slopes = np.zeros((*program.slopes.shape[:-1], len(row)))
    levels = np.zeros((*program.levels.shape[:-1], len(row)))
    slopes[0, 0, predictor, row], levels[0, 0] = way, -way * bound

    # The loss's pull is at most Σ weight · steepest slope · |x|, which Cauchy and Schwarz bound.
    steepest = np.abs(program.slopes).max(axis=1).sum(axis=0)
    squares = program.loss.gram_diagonal(program.weights * steepest**2)
    pull = np.sqrt(program.weights.sum() * squares) + program.l1
    pull = pull[entry] + program.precision[entry] * np.abs(bound - program.centre[entry])
    X = program.design.matrix
    return replace(
        program,
        design=Design(
            sparse.vstack([X, picks], format="csr")
            if program.design.is_sparse
            else np.vstack([X, picks.toarray()])
        ),
        slopes=np.concatenate([program.slopes, slopes], axis=-1),
        levels=np.concatenate([program.levels, levels], axis=-1),
        weights=np.r_[program.weights, _MARGIN * pull + 1],
    )

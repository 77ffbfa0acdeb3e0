"""Finds a direction along which the loss never rises, by linear programming.

The likelihood states its recession cone as A d >= 0, one or two inequalities a row. If the cone
holds a direction with A d != 0, maximising the sum of A d over a box finds one. Few inequalities
matter, so the program starts with few and adds the most violated, a pass over the data at a time.
"""

from functools import partial

import numpy as np
import scipy  # It loads its slow `optimize` on first use.
from scipy import sparse

from bayeslin._utils.arrays import Array
from bayeslin.data.design.rows import Rows
from bayeslin.errors import ConvergenceError
from bayeslin.objective.box import Box
from bayeslin.objective.parameters import Parameters
from bayeslin.objective.problem import Problem

# On standardised columns, and for a direction whose largest entry is 1, a smaller margin is a tie.
_TOLERANCE = 1e-9
_MOST_ROUNDS = 200  # Each round of added inequalities is a pass over the data.
_MOST_COLUMNS_TRIED = 30  # Each attempt to clear a column of blame is another linear program.
_MOST_CAUSES = 8  # An error names no more columns than this.
_MANY_MOVABLE = 200  # Beyond this the program is slow, so a hint that recedes is taken as it is.


def separating_direction(problem: Problem, hint: Array | None = None) -> Array | None:
    """Return a direction of theta, in few columns, that neither the prior nor the loss resists.

    `hint` is a direction in which a solver was running off. The rows that it fits worst go first.
    """
    parameters = problem.parameters
    movable = _movable(problem)
    if not movable.any():
        return None
    if movable.sum() == 1:
        way = _receding_way(problem, 1.0 * movable)
        return way * movable if _open_ways(problem).clip(way * movable).any() else None
    many = movable.sum() > _MANY_MOVABLE
    if hint is not None and many:
        course = hint * movable * ~_open_ways(problem).excludes(np.sign(hint))
        if _receding_way(problem, course) > 0:
            return course
    program = SeparationProgram(problem, np.zeros(len(problem)) if hint is None else hint * movable)
    column = np.r_[parameters.column, np.full(len(problem) - parameters.coefs.stop, -1)]
    slope = column >= parameters.columns.intercept

    def sparse_direction(movable: Array) -> Array | None:
        """Drop each column that a direction can do without, so that only the causes are named."""
        direction = program.solve(movable)
        if direction is None:
            return None
        weakest_first = np.argsort(np.abs(direction if hint is None else hint))
        movable = movable & (np.isin(column, column[np.abs(direction) > _TOLERANCE]) | ~slope)
        candidates = list(dict.fromkeys(column[weakest_first][(movable & slope)[weakest_first]]))
        for candidate in candidates if len(candidates) <= _MOST_COLUMNS_TRIED else ():
            sparser = program.solve(movable & (column != candidate))
            if sparser is not None:
                direction, movable = sparser, movable & (column != candidate)
        return direction

    # Where one column separates alone, as a level of a factor does, others often do too.
    found: list[Array] = []
    while len(found) < _MOST_CAUSES and (direction := sparse_direction(movable)) is not None:
        causes = np.unique(column[slope & (np.abs(direction) > _TOLERANCE)])
        if len(causes) != 1:
            found = found or [direction]
            break
        found.append(direction)
        movable = movable & (column != causes[0])
    return np.sum(found, axis=0) if found else None


def separating_columns(problem: Problem) -> Array | None:
    """Return the sum of the separating directions that move one entry of theta, or None."""
    movable = _movable(problem)
    if not movable.any():
        return None
    rising, falling = problem.rows.fold(partial(_count_signs, problem.parameters)) > 0
    direction = _open_ways(problem).clip(1.0 * rising - falling) * movable
    return direction if direction.any() else None


def _movable(problem: Problem) -> Array:
    return problem.penalty.flat & ~problem.parameters.logged & problem.can_recede


def _open_ways(problem: Problem) -> Box:
    """Return the directions, with entries of at most 1, that never meet a bound."""
    return Box(-1.0 * np.isinf(problem.box.lower), 1.0 * np.isinf(problem.box.upper))


def _receding_way(problem: Problem, direction: Array) -> float:
    """Return 1 if the loss recedes along a direction, -1 if it does against it, and else 0."""
    parameters, rounding = problem.parameters, _TOLERANCE * np.abs(direction).max()

    def count(block: Rows) -> Array:
        margin = margins(parameters, direction, block)
        return np.array([np.sum(margin < -rounding), np.sum(margin > rounding)])

    against, along = problem.rows.fold(count)
    return float(along > 0) - float(against > 0)


def _count_signs(parameters: Parameters, block: Rows) -> Array:
    cuts = inequalities(parameters, block)
    signs = (cuts.data > 0, cuts.data < 0)
    return np.array([np.bincount(cuts.indices[sign], minlength=len(parameters)) for sign in signs])


class SeparationProgram:
    """The linear program, with the inequalities that have been found to matter."""

    def __init__(self, problem: Problem, hint: Array) -> None:
        self.problem, self.batch = problem, 10 * len(problem.flat_coefs) + 50
        self.aim_at(problem.rows.fold(partial(_total_margin, problem.parameters)))
        self.cuts = self._tightest(hint, np.inf)

    def aim_at(self, gain: Array) -> None:
        """Set what is maximised: the sum of the inequalities that a direction should free."""
        self.gain = gain / max(np.abs(gain).max(), 1)

    def _tightest(self, direction: Array, limit: float) -> sparse.csr_array:
        find = partial(_tightest, self.problem.parameters, direction, limit, self.batch)
        return self.problem.rows.fold(find, partial(_merge, self.batch))[1]

    def solve(self, movable: Array) -> Array | None:
        """Return a separating direction within the `movable` entries of theta, if there is one."""
        ways = _open_ways(self.problem)
        bounds = np.c_[ways.lower * movable, ways.upper * movable]
        options = {"primal_feasibility_tolerance": _TOLERANCE / 10}
        for _ in range(_MOST_ROUNDS):
            zeros = np.zeros(self.cuts.shape[0])
            result = scipy.optimize.linprog(
                -self.gain, -self.cuts, zeros, bounds=bounds, options=options
            )
            if not result.success:
                break
            # A direction that gains anything gains most on the box's surface, far from 0.
            if -result.fun < _TOLERANCE or np.abs(result.x).max() < 0.5:
                return None
            violated = self._tightest(result.x, -_TOLERANCE)
            if not violated.shape[0]:
                return result.x
            self.cuts = sparse.vstack([self.cuts, violated], format="csr")
        raise ConvergenceError("The check for separation did not finish. Drop extreme columns.")


def _cone(parameters: Parameters, block: Rows) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Return the inequalities' parts on the predictor and on the extras."""
    cone = block.y.derived(parameters.likelihood.recession)
    assert cone is not None
    width = len(block) * int(np.prod(parameters.likelihood.predictor_shape))
    if cone.shape[1] == width:
        return cone, sparse.csr_array((cone.shape[0], len(parameters) - parameters.coefs.stop))
    on_extras = cone[:, width:]
    on_extras.resize((cone.shape[0], len(parameters) - parameters.coefs.stop))
    return cone[:, :width], on_extras


def margins(parameters: Parameters, direction: Array, block: Rows) -> Array:
    """Return A d for one block's inequalities."""
    on_predictor, on_extras = _cone(parameters, block)
    change = direction * parameters.unit
    eta = block.design.matvec(parameters.coef(change))
    return on_predictor @ eta.ravel() + on_extras @ change[parameters.coefs.stop :]


def _total_margin(parameters: Parameters, block: Rows) -> Array:
    on_predictor, on_extras = _cone(parameters, block)
    per_row = on_predictor.sum(axis=0).reshape(*parameters.likelihood.predictor_shape, len(block))
    return (
        np.r_[block.design.rmatvec(per_row)[parameters.free], on_extras.sum(axis=0)]
        * parameters.unit
    )


def _tightest(
    parameters: Parameters, direction: Array, limit: float, count: int, block: Rows
) -> tuple[Array, sparse.csr_array]:
    """Return the lowest margins below `limit`, and their inequalities in terms of theta."""
    margin = margins(parameters, direction, block)
    chosen = np.flatnonzero(margin < limit)
    # Copies of one row share a margin and add nothing, so distinct margins go first.
    distinct = (
        np.unique(margin[chosen], return_index=True)[1]
        if limit < np.inf
        else np.argsort(margin[chosen])
    )
    chosen = chosen[distinct[:count]]
    return margin[chosen], inequalities(parameters, block, chosen)


def inequalities(
    parameters: Parameters, block: Rows, chosen: Array | slice = slice(None)
) -> sparse.csr_array:
    """Return the `chosen` rows of one block's A, as linear functions of theta."""
    on_predictor, on_extras = (part[chosen] for part in _cone(parameters, block))
    per_predictor = [
        sparse.csr_array(on_predictor[:, start : start + len(block)] @ block.design.matrix)
        for start in range(0, on_predictor.shape[1], len(block))
    ]
    on_coefs = sparse.hstack(per_predictor, format="csr")[:, parameters.positions]
    return sparse.hstack([on_coefs, on_extras]).multiply(parameters.unit).tocsr()


def _merge(count: int, *found: tuple[Array, sparse.csr_array]) -> tuple[Array, sparse.csr_array]:
    margin = np.concatenate([margin for margin, _ in found])
    lowest = np.argsort(margin)[:count]
    return margin[lowest], sparse.vstack([cuts for _, cuts in found], format="csr")[lowest]

"""Finds the other minima of a loss that is not convex, where a few rows disagree.

Such a loss can give a row up as an outlier. If some direction of the coefficients moves only a few
rows, as the level of a small group does, then each of them can be fitted at the others' expense,
and each choice is a minimum. Starts that move every coefficient do not find these.

The least move that changes row i's predictor changes the others' by column i of the hat matrix H.
Zeroing that column's small entries and projecting it by H again, in turn, leads to a sparse vector
in the design's span if one is near. That finds a group's direction however its columns are coded.
The objective is then scanned along it, as far as the point where row i is fitted.
"""

from functools import partial

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin._utils.hessian import positive_definite
from bayeslin.data.design.matrix import Design
from bayeslin.data.design.rows import Observed, Rows
from bayeslin.objective.problem import Problem

RIDGE = 0.1  # Two points lie in separate basins if the objective between them rises by this much.
_MOST_COLUMNS = 2000  # Beyond this the dense Gram matrix would cost more than the fit.
_KEPT_ROWS = 2000  # The search reads this many rows of the highest leverage, or four to a column.
_LEAST_LEVERAGE = 1e-3  # A row of a group of m has at least 1 / m, so one with less is in none.
_MOST_SEEDS = 128  # The search tries to fit this many rows, and two more for each column.
_MISFIT = 0.5  # A row is worth fitting if its log density could rise by this much.
_CLEAR_MISFIT = 3.0  # Rows that could gain more than this are ranked by their leverage alone.
_CUTS = np.geomspace(0.4, 0.03, 16)  # Each projection zeroes the entries below this relative size.
_LOCAL_SHARE, _LOCAL_ROWS = 0.2, (20, 500)  # The rows that a direction may move: a share, clipped.
_OWN_LEVERAGE = 0.1  # With this much left while a partner is held, a row's group has a slope too.
_PARTNERS = 3
_PREDICTORS = np.linspace(-12, 12, 25)[:, None]  # On a link's scale, every row is fitted in here.
_WELL_FITTED = 0.1  # A row counts as fitted within this much of its highest log density.
_SCAN = np.linspace(0, 1, 13)


def applies(problem: Problem) -> bool:
    """Whether the loss can give rows up, and the design is one that can be searched."""
    likelihood, columns = problem.likelihood, len(problem.parameters.columns.terms)
    by_row = likelihood.independent_rows and not likelihood.predictor_shape
    return by_row and not likelihood.convex and 0 < columns <= min(_MOST_COLUMNS, len(problem.rows))


class Capture:
    """A problem's rows of the highest leverage, and the moves that fit one of them.

    Attributes
    ----------
    rows
        Those rows, in memory and dense.
    """

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        gram = problem.rows.fold(_gram)
        self._whitener = positive_definite(gram).root
        count = max(_KEPT_ROWS, 4 * len(gram))
        highest = partial(_highest_leverage, self._whitener, count)
        self.rows = problem.rows.fold(highest, partial(_merge, count))[1]
        # In these coordinates, the hat matrix holds the inner products between rows.
        self._whitened = _whiten(self._whitener, self.rows)

    def moved_rows(self, step: Array) -> Array:
        """Mark those of `rows` whose predictor a step in theta changes by much."""
        parameters = self._problem.parameters
        change = np.abs(self.rows.design.matvec(parameters.coef(step * parameters.unit)))
        return change > _CUTS[-1] * change.max(initial=0)

    def moves(
        self, theta: Array, highest: float, among: Array | bool = True
    ) -> tuple[Array, Array]:
        """Return steps from a minimum into other basins, and the objective's rise at each.

        The lowest come first, and none rises by more than `highest`. Each fits a row that is
        marked in `among`.
        """
        gains, changes = self._misfits(theta)
        leverage = np.sum(self._whitened**2, axis=1)
        seeds = np.flatnonzero((gains > _MISFIT) & among)
        promise = (leverage * np.minimum(gains, _CLEAR_MISFIT))[seeds]
        seeds = seeds[np.argsort(-promise)[: _MOST_SEEDS + 2 * len(self._whitener)]]
        seeds = self._localised(seeds, self._whitened[seeds], _CUTS[:1])[0]
        seeds, directions = self._localised(*self._first_directions(seeds), _CUTS)
        if not len(seeds):
            return np.empty((0, len(theta))), np.empty(0)
        coef = directions @ self._whitener
        coef *= (changes[seeds] / np.vecdot(self.rows.design.dense()[seeds], coef))[:, None]
        return self._past_ridges(theta, self._in_theta(coef), highest)

    def _misfits(self, theta: Array) -> tuple[Array, Array]:
        """Return what each row's log density could gain, and the change in its predictor for it."""
        parameters, rows = self._problem.parameters, self.rows
        coef, extras = parameters.unpack(parameters.values(theta))
        eta, log_density = rows.predictor(coef), parameters.likelihood.log_density
        tried = rows.y["y"][None] if parameters.likelihood.location else _PREDICTORS + 0 * eta
        gains = log_density(tried, rows.y, extras) - log_density(eta, rows.y, extras)
        best = gains.max(axis=0)
        changes = np.where(gains >= best - _WELL_FITTED, tried - eta, np.inf)
        return rows.y.weigh(best), changes[np.abs(changes).argmin(axis=0), np.arange(len(eta))]

    def _first_directions(self, seeds: Array) -> tuple[Array, Array]:
        """Return the least move of each seed row, and those that hold one of its partners still.

        A group with a slope of its own fits any two of its rows, so it turns about one of them.
        """
        rows = self._whitened
        loose = seeds[np.sum(rows[seeds] ** 2, axis=1) > _OWN_LEVERAGE]
        partners = np.argsort(-np.abs(rows[loose] @ rows.T), axis=1)[:, : _PARTNERS + 1]
        loose, held = np.repeat(loose, partners.shape[1]), rows[partners.ravel()]
        turns = rows[loose] - held * (np.vecdot(rows[loose], held) / np.vecdot(held, held))[:, None]
        free = np.vecdot(turns, turns) > _OWN_LEVERAGE
        return np.r_[seeds, loose[free]], np.r_[rows[seeds], turns[free]]

    def _localised(self, seeds: Array, directions: Array, cuts: Array) -> tuple[Array, Array]:
        """Turn whitened directions into nearby ones that move few rows, and drop the others."""
        most = np.clip(_LOCAL_SHARE * len(self._problem.rows), *_LOCAL_ROWS)
        for cut in cuts:
            directions = directions / np.linalg.norm(directions, axis=1, keepdims=True)
            moves = directions @ self._whitened.T
            others, own = moves**2, (np.arange(len(seeds)), seeds)
            # Over all the rows the squares add up to 1, and (Σ move²)² / Σ move⁴ counts those that
            # move. The seed's own move is left out, unless it is the greater part of the whole.
            rest, others[own] = 1 - others[own], 0
            local = (np.vecdot(others, others) * most > rest**2) | (rest < 0.5)
            seeds, moves, others = seeds[local], moves[local], others[local]
            large = moves**2 >= cut**2 * others.max(axis=1, keepdims=True, initial=0)
            directions = (moves * large) @ self._whitened
        return seeds, directions

    def _in_theta(self, coef: Array) -> Array:
        """Return the steps that add these coefficients. Thresholds stand in for an intercept."""
        parameters = self._problem.parameters
        ordered = (extra.name for extra in parameters.extras if extra.support == "ordered")
        level = -coef[:, :1] * parameters.columns.intercept
        return parameters.pack(coef, dict.fromkeys(ordered, level)) / parameters.unit

    def _past_ridges(self, theta: Array, steps: Array, highest: float) -> tuple[Array, Array]:
        """Cut each step to its lowest point beyond a ridge, and drop it if it crosses none."""
        few = self._problem.on(self.rows)
        points = theta + _SCAN[:, None] * steps[:, None]
        levels = few.objective(points.reshape(-1, len(theta))).reshape(len(steps), -1)
        # The other rows enter by their gradient, which at a minimum cancels that of these.
        if len(self.rows) < len(self._problem.rows):
            levels -= np.outer(steps @ few.gradient(theta), _SCAN)
        beyond = levels < np.maximum.accumulate(levels, axis=1) - RIDGE
        rises = np.where(beyond, levels - levels[:, :1], np.inf)
        steps, rises = steps * _SCAN[rises.argmin(axis=1), None], rises.min(axis=1)
        order = np.argsort(rises)[: np.count_nonzero(rises < highest)]
        return steps[order], rises[order]


def _gram(block: Rows) -> Array:
    return block.design.gram(block.y.weights)


def _whiten(whitener: Array, block: Rows) -> Array:
    whitened = block.design.matvec(whitener)
    return (whitened if block.y.weights is None else whitened * np.sqrt(block.y.weights)).T


def _highest_leverage(whitener: Array, count: int, block: Rows) -> tuple[Array, Rows]:
    """Return the `count` highest leverages in a block, and their rows."""
    whitened = _whiten(whitener, block)
    leverage = np.einsum("ij,ij->i", whitened, whitened)
    chosen = np.flatnonzero(leverage > _LEAST_LEVERAGE)
    chosen = chosen[np.argsort(-leverage[chosen])[:count]]
    rows = block.take(chosen)
    return leverage[chosen], Rows(Design(rows.design.dense()), rows.y, rows.offset)


def _merge(count: int, one: tuple[Array, Rows], other: tuple[Array, Rows]) -> tuple[Array, Rows]:
    """Keep the `count` highest leverages of two such results."""
    leverage, first, second = np.r_[one[0], other[0]], one[1], other[1]
    chosen = np.argsort(-leverage)[:count]

    def joined(left: Array, right: Array | None) -> Array:
        return np.concatenate([left, right])[chosen]

    columns = {name: joined(column, second.y[name]) for name, column in first.y.columns.items()}
    return leverage[chosen], Rows(
        Design(joined(first.design.dense(), second.design.dense())),
        Observed(columns, joined(first.y.frequencies, second.y.frequencies)),
        None if first.offset is None else joined(first.offset, second.offset),
    )

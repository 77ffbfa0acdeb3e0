"""Cones of separating directions that only a heavy-tailed prior confines.

The likelihood does not fall along such a cone. If the cone has D dimensions, and the priors of the
parameters that it moves have tail powers a_j, the posterior's mass beyond a radius r falls as

    r^-power,   power = Σ (a_j + 1) - D.

A flat parameter adds to D and nothing to the sum. The mass is infinite unless the power is above 0.
So Cauchy's prior (a = 1) fails on a column that separates one class from all the others, since the
range of flat intercepts that then fit every row grows with the coefficient.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import linalg

from bayeslin._utils.arrays import Array
from bayeslin.data.design.rows import Rows
from bayeslin.errors import NoEstimateError, listing
from bayeslin.objective.parameters import Parameters
from bayeslin.objective.problem import Problem
from bayeslin.solvers.existence.separation import SeparationProgram, inequalities, margins
from bayeslin.solvers.newton.descent import descend

_SEARCHED_ROWS = 2000  # What does not separate a sample of this size does not separate the rest.
_HEAVY_POWER = 6  # A cone whose mass falls faster than this power needs no special care.
_TIED = 1e-7  # A margin below this, on standardised columns, is the linear program's rounding.
_NULL = 1e-10  # A relative eigenvalue of the ties' Gram matrix below this is zero.
_ROUGH = 1e-2  # A fit that only ranks the coefficients stops this far from converged.


@dataclass(frozen=True)
class Cone:
    """The directions of some entries of theta along which the loss never rises.

    Attributes
    ----------
    basis
        Orthonormal rows that span them.
    complete
        Whether every row's loss falls to zero along them.
    """

    basis: Array
    complete: bool

    @property
    def support(self) -> Array:
        """Which entries of theta they move."""
        return np.linalg.norm(self.basis, axis=0) > np.sqrt(_NULL)

    def power(self, problem: Problem) -> float:
        """Return the power of the radius at which the mass in the cone falls."""
        confined = self.support & ~problem.penalty.flat
        return float(np.sum(problem.penalty.tail_powers[confined] + 1)) - len(self.basis)


def heavy_cones(problem: Problem, mode: Array | None) -> list[Cone]:
    """Return the cones in which several parameters grow as one, and refuse one of infinite mass.

    Trying every set of coefficients is out of reach. So they are ranked by their size in a fit
    with no prior and at the `mode`, and the leading sets are tried.
    """
    heavy = np.isfinite(problem.penalty.tail_powers)
    heavy &= _is_slope(problem.parameters)
    if not (heavy.any() and problem.can_recede):
        return []
    trial = problem.subsampled(_SEARCHED_ROWS)
    lone = _recede_alone(trial)
    fits = [descend(trial.unpenalised, problem.start, _ROUGH).theta, mode]
    rankings = {
        tuple(_leading(problem, theta, among)): None
        for theta in fits
        for among in (heavy, heavy & ~lone)
        if theta is not None
    }
    found: dict[bytes, Cone] = {}
    for ranked in rankings:
        if next(_nested_cones(trial, ranked, lone), None):
            found |= {cone.support.tobytes(): cone for cone in _nested_cones(problem, ranked, lone)}
    cones = sorted(found.values(), key=lambda cone: (cone.power(problem), len(cone.basis)))
    if cones and cones[0].power(problem) <= 0:
        raise _improper(problem, cones[0].support & heavy)
    return cones


def widest_cone(problem: Problem) -> Cone | None:
    """Return the cone of all the separating directions, if it is more than some lone axes."""
    if not problem.can_recede or len(problem.rows) > _SEARCHED_ROWS:
        return None
    slopes, trial = (
        np.flatnonzero(_is_slope(problem.parameters)),
        problem.subsampled(_SEARCHED_ROWS),
    )
    return next(_nested_cones(trial, tuple(slopes), _recede_alone(trial)), None)


def refuse_separating_columns(problem: Problem) -> None:
    """Refuse a prior as heavy-tailed as Cauchy's on any one column that separates a class.

    This needs no ranking, so it holds however many columns there are.
    """
    parameters, penalty = problem.parameters, problem.penalty
    entries = np.flatnonzero((penalty.tail_powers <= 1) & _is_slope(parameters))
    flat = penalty.flat & _is_level(parameters)
    if (
        not (len(entries) and flat.any() and problem.can_recede)
        or problem.box.bounded[entries].any()
    ):
        return
    # The reference class has no flat intercept of its own: all the others move in its place.
    levels = np.vstack([np.flatnonzero(flat)[:, None] == np.arange(len(flat)), flat]).astype(float)
    for rows in (problem.rows.sample(_SEARCHED_ROWS), problem.rows):
        needed: Array = rows.fold(partial(_needed_levels, parameters, levels, entries), np.maximum)
        entries = entries[(needed.sum(axis=-1) < -_TIED).any(axis=(0, 2))]
        if not len(entries):
            return
    raise _improper(problem, np.isin(np.arange(len(problem)), entries))


def _needed_levels(parameters: Parameters, levels: Array, entries: Array, block: Rows) -> Array:
    """Return how far each level must rise, and fall, to fit all rows as an entry moves by ±1.

    The shape is (levels, entries, ways of moving, rise and fall). It is inf where no level helps.
    """
    cuts = inequalities(parameters, block)
    needed = np.empty((len(levels), len(entries), 2, 2))
    for at, along in enumerate(levels @ cuts.T):
        moves = np.abs(along) > _TIED
        # Each class has its own level, which can help only the coefficients of that class.
        own = abs(cuts[~moves][:, entries]).sum(axis=0) == 0
        needed[at, ~own] = np.inf
        for side, rows in enumerate([along > _TIED, along < -_TIED]):
            ratios = cuts[rows][:, entries[own]].toarray() / np.abs(along[rows, None])
            needed[at, own, :, side] = np.max([-ratios, ratios], axis=1, initial=-np.inf).T
    return needed


def _improper(problem: Problem, causes: Array) -> NoEstimateError:
    names = listing(dict.fromkeys(problem.parameters.names[j] for j in np.flatnonzero(causes)))
    return NoEstimateError(
        f"The posterior is improper: some or all of the classes are completely separated by {names}"
        ", which a prior with tails as heavy as Cauchy's cannot confine while an intercept or a "
        "cutpoint has a flat one. Give those a proper prior through prior_on, or use the 'student' "
        "prior with a larger nu, or the 'gaussian' prior."
    )


def _is_slope(parameters: Parameters) -> Array:
    slopes = np.zeros(len(parameters), bool)
    slopes[parameters.coefs] = parameters.column >= parameters.columns.intercept
    return slopes


def _is_level(parameters: Parameters) -> Array:
    """Mark the intercepts, and the thresholds that stand in for one."""
    levels = ~_is_slope(parameters)
    for extra in parameters.extras:
        levels[parameters.spans[extra.name]] = extra.support == "ordered"
    return levels


def _always_movable(problem: Problem) -> Array:
    """Mark the flat slopes and the levels. A level's weak prior ends a cone only far out."""
    return _is_level(problem.parameters) | (problem.penalty.flat & _is_slope(problem.parameters))


def _recede_alone(problem: Problem) -> Array:
    """Mark the coefficients that can run off alone, as that of a group with no events can."""
    parameters, rows = problem.parameters, problem.rows.collect("The search for a cone")
    uncentred = Rows(rows.design.shifted(parameters.columns.shift), rows.y)
    cuts = inequalities(parameters, uncentred)
    rises, falls = ((sign * cuts > _TIED).sum(axis=0) > 0 for sign in (1, -1))
    return (rises != falls) & _is_slope(parameters)


def _leading(problem: Problem, theta: Array, among: Array) -> list[int]:
    """Return the largest of some coefficients, as many as could make a cone with a heavy tail."""
    parameters, sizes = problem.parameters, np.zeros(len(problem))
    coef = parameters.coef(theta)
    if parameters.likelihood.predictor_shape:  # Only contrasts matter, and most classes stay put.
        coef = coef - np.quantile(coef, 0.5, axis=0, method="lower")
    sizes[parameters.coefs] = np.abs(coef[parameters.free])
    ranked = np.flatnonzero(among)[np.argsort(-sizes[among], kind="stable")]
    powers = problem.penalty.tail_powers[ranked].cumsum() - _always_movable(problem).sum()
    return ranked[powers <= _HEAVY_POWER].tolist()


def _nested_cones(problem: Problem, ranked: tuple[int, ...], lone: Array) -> Iterator[Cone]:
    """Yield the cones of ever fewer leading coefficients, while they are more than `lone` axes."""
    while ranked:
        movable = _always_movable(problem)
        movable[list(ranked)] = True
        cone = _cone(problem, movable)
        if cone is None or len(cone.basis) <= max(int(np.sum(cone.support & lone)), 1):
            return
        yield cone
        ranked = tuple(entry for entry in ranked if cone.support[entry])[:-1]


def _cone(problem: Problem, movable: Array) -> Cone | None:
    """Return the cone within the `movable` entries of theta, if there is one.

    Directions that each free some more of the inequalities add up to one inside the cone. Those
    that it still leaves tied hold as equations throughout, and their null space is the cone's span.
    """
    program, inside = SeparationProgram(problem, 1.0 * movable), np.zeros(len(problem))
    count, gram = np.inf, None
    while count and (direction := program.solve(movable)) is not None:
        inside += direction
        before = count
        count, gain, gram = problem.rows.fold(partial(_ties, problem.parameters, inside, movable))
        program.aim_at(gain)
        if count >= before:
            break
    if gram is None:
        return None
    span = linalg.null_space(gram, _NULL).T
    basis = np.zeros((len(span), len(problem)))
    basis[:, movable] = span
    return Cone(basis, complete=not count)


def _ties(
    parameters: Parameters, direction: Array, movable: Array, block: Rows
) -> tuple[int, Array, Array]:
    """Return the count, the sum and the Gram matrix of the inequalities that a direction ties."""
    tied = inequalities(parameters, block, margins(parameters, direction, block) < _TIED)
    part = tied[:, movable]
    return tied.shape[0], tied.sum(axis=0), (part.T @ part).toarray()

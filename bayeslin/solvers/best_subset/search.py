"""Chooses the columns under a fixed charge for each: a local search, and then a proof if it can.

Forward selection adds the best column for as long as it pays, and drops and swaps then mend its
early choices. Branch and bound rests on one fact: dropping columns never lowers the loss.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bayeslin.errors import NoEstimateError
from bayeslin.objective.problem import Problem
from bayeslin.objective.saturation import saturated
from bayeslin.solvers.base import Solution
from bayeslin.solvers.best_subset.subset_algebra import Subset
from bayeslin.solvers.best_subset.subset_losses import Losses, Solve, losses_of

_GAIN = 1e-9  # A smaller fall in the objective is a tie.


def unsupported_reason(problem: Problem) -> str | None:
    """Say that there is nothing to select, or return None."""
    return None if problem.penalty.selected.any() else "no prior charges for non-zero coefficients"


def solve(inner: Solve, problem: Problem, start: object = None) -> Solution:
    """Return the best subset that is found, fitted by `inner`. It has no use for a start."""
    _refuse_interpolation(problem)
    losses = losses_of(problem, inner)
    subset, exact = branch_and_bound(losses, local_search(losses))
    found, count = losses.fit(subset), len(losses.columns)
    engine, verdict = "branch and bound", "Exact: no other subset is better."
    if not exact:
        engine = "forward selection with swaps"
        verdict = "Not proven best: the columns are too many for an exact search."
    elif not losses.flat.likelihood.convex or not losses.flat.penalty.convex:
        verdict = "The search is exact, but each subset's own fit is a local optimum."
    values = problem.parameters.values(found.theta)
    charges = problem.penalty.value(values) - losses.flat.penalty.value(values)
    note = f"{len(subset):,} of {count:,} columns are selected. {verdict}"
    return replace(
        found,
        problem=problem,
        value=found.value + float(charges),
        engine=engine,
        notes=(note, *found.notes),
    )


def local_search(losses: Losses) -> Subset:
    """Return a subset that no addition, drop or swap improves, among those that are tried."""
    subset: Subset = ()
    value = losses.loss(subset)
    while True:
        for hoped, moved in _moves(losses, subset):
            if hoped + losses.charge * len(moved) < value - _GAIN:
                reached = _objective(losses, moved)
                if reached < value - _GAIN:
                    subset, value = moved, reached
                    break
        else:
            return subset


def _objective(losses: Losses, subset: Subset) -> float:
    return losses.loss(subset) + losses.charge * len(subset)


def _moves(losses: Losses, subset: Subset) -> Iterator[tuple[float, Subset]]:
    """Yield the best addition, the best drop, and each member's best swap, with their losses."""
    yield _best_addition(losses, subset)
    drops = losses.drops(subset)
    without = [(drops[at], subset[:at] + subset[at + 1 :]) for at in np.argsort(drops)]
    yield from without[:1]
    for _, fewer in without:
        yield _best_addition(losses, fewer)


def _best_addition(losses: Losses, subset: Subset) -> tuple[float, Subset]:
    additions = losses.additions(subset)
    return additions.min(), (*subset, int(additions.argmin()))


def branch_and_bound(losses: Losses, best: Subset) -> tuple[Subset, bool]:
    """Improve on `best`, and say whether every subset was ruled out within the allowance.

    A node stands for the subsets of its columns that hold its first `held`. Its j-th child drops
    the j-th most useful of the others and holds those before, so large branches have high bounds.
    """
    if not losses.allowance:
        return best, False
    least, limit = _objective(losses, best) - _GAIN, losses.spent + losses.allowance
    every = tuple(range(len(losses.columns)))
    nodes = [(losses.loss(every), every, 0)]
    while nodes and losses.spent < limit:
        bound, subset, held = nodes.pop()
        if bound + losses.charge * held >= least:
            continue
        loss = losses.given_bound(subset, bound)
        if (value := loss + losses.charge * len(subset)) < least:
            best, least = subset, value - _GAIN
        if held == len(subset) or loss + losses.charge * held >= least:
            continue
        usefulness, bounds = losses.branches(subset, held)
        order = np.argsort(-usefulness)
        ranked = subset[:held] + tuple(subset[held + at] for at in order.tolist())
        for at, bound in enumerate(bounds[order].tolist(), held):
            if bound + losses.charge * at < least:
                nodes.append((bound, ranked[:at] + ranked[at + 1 :], at))
    return best, not nodes


def _refuse_interpolation(problem: Problem) -> None:
    parameters, position = problem.parameters, problem.parameters.scale_position
    if position is None or not saturated(problem.rows, parameters.columns, problem.response_size):
        return
    scale, name = parameters.names[position], problem.likelihood.name
    raise NoEstimateError(
        f"There is no joint mode: enough columns fit any response exactly, so the density grows "
        f"without limit as {scale} falls to 0. Fix {scale}, as in "
        f"likelihood={{'name': '{name}', '{scale}': 1}}"
        + (", or use sample()." if problem.likelihood.quadratic else ".")
    )

"""An unbiased estimate of the likelihood, from a few rows for each point however many there are.

About the mode, a row's log density is a quadratic plus a remainder r with |r| <= b. The quadratics
are control variates, which add up once for all points.
Draw each row a Poisson number of times, with mean b, and multiply the
factors 1 + r / b. None is negative, and their product has the mean

    Π exp(b · r / b) = exp(Σ r).

Metropolis with such an estimate in place of the likelihood still targets the exact posterior, as
long as each state keeps its own estimate (Andrieu and Roberts, 2009). Σ b falls as rows are added.

The mean is right for any positive b. The bound only keeps the factors from being negative, and
every factor that is drawn is checked against it. The variance is checked too: where it is large,
nearly every estimate is far too low, and the chain avoids the place with no sign of a fault.
"""

from collections.abc import Callable
from functools import partial
from math import ceil, comb
from typing import TypeVar

import numpy as np

from bayeslin._utils.arrays import Array, slices
from bayeslin._utils.threads import parallel_reduce
from bayeslin.data.design.rows import Rows
from bayeslin.errors import BayeslinError
from bayeslin.objective.problem import Problem
from bayeslin.samplers.independence.control_variates import ControlVariates
from bayeslin.samplers.target.density import Target

Result = TypeVar("Result")

_FAR_SHARE = 0.02  # About this share of the proposals lie beyond the bound, and read every row.
_LARGEST_SHARE = 0.5  # Drawing rows is not worth its set-up unless it halves the work.
_SURVEYED_ROWS = 256  # That saving is estimated on this many rows.
_SPARE_TERMS = 16  # A row's quadratic may hold this many more numbers than its features do.
_MOST_LOCAL = 8  # The probes of a row grow as the square of its local coordinates.
_FLOOR = 0.05  # Each rate gains this share of the mean, so that any row can be drawn and checked.
# A pseudo-marginal chain sticks where the log of its estimate has a variance above about 2. The
# estimates are given up if more than this share of a batch are so noisy.
_NOISY_VARIANCE, _NOISY_SHARE = 2.0, 0.005
_MOST_DRAWN = 1 << 19  # Rows at a time, on two threads. Rare events need hundreds for each point.
_CHUNK, _CHUNK_ROWS = 1 << 18, 1 << 14  # The most numbers, and rows, in each temporary.


class _UnreliableError(BayeslinError):
    """A remainder went beyond its bound, or too many estimates were noisy."""


def on_few_rows(
    work: Callable[[Target], Result], target: Target, rng: np.random.Generator
) -> Result:
    """Do the work on the `subsampled` target, and again on every row if it is unreliable."""
    try:
        return work(subsampled(target, rng))
    except _UnreliableError:
        return work(target)


def subsampled(target: Target, rng: np.random.Generator) -> Target:
    """Return the target with an estimated likelihood, or as it is if that would save little."""
    problem, likelihood = target.fixed, target.fixed.likelihood
    # Near a kink or a bound, no quadratic is close.
    if likelihood.piecewise_linear or likelihood.non_negative or not likelihood.independent_rows:
        return target
    # A joint prior reads every row anyway, and a quadratic serves only about one free mode.
    if problem.penalty.joint or problem.penalty.bounded or target.mode is None or target.modes:
        return target
    control_variates = ControlVariates.about(problem.parameters, target.near_mode)
    normal = control_variates.normal
    size, columns = control_variates.size, len(problem.parameters.columns.terms)
    if size > _MOST_LOCAL or comb(size + 2, 2) > columns + _SPARE_TERMS:
        return target
    survey = problem.rows.sample(_SURVEYED_ROWS)
    rates = control_variates.annotate(survey).y["rate"]
    share = _FAR_SHARE + np.mean(np.fmin(rates / control_variates.heavy_rate, 1))
    if share > _LARGEST_SHARE:
        return target
    rows, whitener = problem.rows.map(control_variates.annotate), np.linalg.inv(normal.root)
    level, linear, quadratic = control_variates.total(rows)
    # On the survey's rows, the problem is small enough to send to each block.
    rest = partial(_rest, problem.on(survey), control_variates)

    def loss(theta: Array) -> Array:
        theta, seed = theta[:, : len(problem)], int(rng.integers(2**63))
        z = (theta - normal.centre) @ whitener
        radii = np.sqrt(np.vecdot(z, z))
        known = np.where(
            radii <= control_variates.radius, level + np.vecdot(z, linear + z @ quadratic), 0
        )
        unknown, variance = rows.fold(partial(rest, theta, radii, seed))
        if np.sum(variance > _NOISY_VARIANCE) > 2 + _NOISY_SHARE * len(theta):
            raise _UnreliableError
        return unknown - known

    return target.with_loss(loss, share)


def _rest(
    problem: Problem,
    control_variates: ControlVariates,
    theta: Array,
    radii: Array,
    seed: int,
    block: Rows,
) -> tuple[Array, Array]:
    """Return the part of a block's loss that its control variates leave, and its variance.

    At the far points that is the whole loss.
    """
    near, heavy = radii <= control_variates.radius, np.isinf(block.y["rate"])
    rates, cubes = (
        np.where(heavy, 0, block.y["rate"]),
        np.where(near, control_variates.cube(radii), 0),
    )
    rates += _FLOOR * rates.sum() / max(len(rates), 1) * ~heavy
    rng = np.random.default_rng([seed, len(block.place), *block.place])
    estimate, variance = _log_estimate(control_variates, block, rates, rng, theta, cubes)
    total = -estimate
    if not near.all():
        total[~near] = problem.on(block).loss(theta[~near])
    if heavy.any() and near.any():
        total[near] += problem.on(block.take(heavy)).loss(theta[near])
    return total, variance


def _log_estimate(
    control_variates: ControlVariates,
    block: Rows,
    rates: Array,
    rng: np.random.Generator,
    theta: Array,
    cubes: Array,
) -> Array:
    """Draw rows for each point. Stack the log of their factors' product, and its variance."""
    edges, remainder = np.cumsum(rates), control_variates.remainders(theta)
    counts, chunk = rng.poisson(edges[-1] * cubes), min(_CHUNK // theta.shape[1], _CHUNK_ROWS)

    def log_factors(rows: Array, at: Array) -> Array:
        ratios = remainder(block.take(rows), at) / (rates[rows] * cubes[at])
        if not np.abs(ratios).max() <= 1:
            raise _UnreliableError
        return np.array([np.bincount(at, one, len(theta)) for one in (np.log1p(ratios), ratios**2)])

    def of_group(task: tuple[Array, np.random.Generator]) -> Array:
        group, own = task
        points = own.permutation(np.repeat(group, counts[group]))
        # The rows are drawn in order, which is the quickest way to find them and to read them.
        chosen = np.searchsorted(edges, np.sort(own.random(len(points))) * edges[-1], side="right")
        parts = (log_factors(chosen[at], points[at]) for at in slices(len(points), chunk))
        return sum(parts, np.zeros((2, len(theta))))

    drawn = counts.sum()
    tasks = 1 if drawn < chunk else 2 * ceil(drawn / _MOST_DRAWN)
    groups = np.array_split(np.arange(len(theta)), tasks)
    return parallel_reduce(of_group, np.add, list(zip(groups, rng.spawn(tasks), strict=True)))

"""Independent draws from a model's prior.

Each density is of one number, and is inverted on a grid from its own penalty, so that no prior
needs a second definition. The grid is logarithmic, which suits any width and any tail.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayeslin import solvers
from bayeslin.arrays import Array
from bayeslin.assembly import Prepared, assemble
from bayeslin.limits import require_memory
from bayeslin.penalty import Placement
from bayeslin.priors import Uniform
from bayeslin.problem import Problem

_GRID = 1024
_REACH = 100.0  # Of the first grid, in logs.
_NEGLIGIBLE = 20.0  # The fall in log density at which a grid ends.
_LINEAR = 1e-12  # Within this many of its units from the centre, a grid is linear.


def draw(problem: Problem, count: int, rng: np.random.Generator) -> Array:
    """Return reported vectors, with what has a flat prior at its intercept-only estimate."""
    parameters, penalty = problem.parameters, problem.penalty
    require_memory(
        48.0 * (count + _GRID) * len(problem), f"{count:,} prior draws", "Ask for fewer."
    )
    held = _intercept_only(problem) if penalty.flat.any() else np.zeros(len(problem))
    values = np.tile(held, (count, 1))
    for placed in sorted(penalty.proper, key=lambda placed: placed.stretcher is not None):
        density, stretch = placed.density, placed.stretch(values)
        chances = rng.random((2, count, len(placed.index)))
        if density.locally_scaled:
            local = _invert(lambda t, on=density: on.local_log_density(t)[0], chances[1])
            stretch = density.stretch(stretch * np.exp(local))[0]
        standard = _quantiles(placed, parameters.unit[placed.index], chances[0])
        values[:, placed.index] = density.centre + (standard - density.centre) * stretch
    for extra in parameters.extras:
        if extra.support == "ordered":
            values[:, parameters.spans[extra.name]].sort(axis=1)
    return parameters.report(values)


def _quantiles(placed: Placement, unit: Array, chances: Array) -> Array:
    """Return the unstretched density's quantiles, as (draws, parameters)."""
    density = placed.density

    def value(t: Array) -> Array:
        return unit * np.exp(t) if placed.positive else density.centre + _LINEAR * unit * np.sinh(t)

    def log_density(t: Array) -> Array:
        jacobian = density.power * t if placed.positive else np.log(np.cosh(t))
        return jacobian - density.penalty(value(t))

    return value(_invert(log_density, chances))


def _invert(log_density: Callable[[Array], Array], chances: Array) -> Array:
    """Return the quantiles of one density a column, each on a grid narrowed to its mass."""
    high = np.full(chances.shape[1], _REACH)
    low = -high
    for _ in range(3):
        grid, step = np.linspace(low, high, _GRID, retstep=True)
        heights = log_density(grid)
        heights -= heights.max(axis=0)
        live = np.where(heights > -_NEGLIGIBLE, grid, np.nan)
        low, high = np.nanmin(live, axis=0) - step, np.nanmax(live, axis=0) + step
    mass = np.exp(heights)
    below = (np.cumsum(mass, axis=0) - mass / 2) / mass.sum(axis=0)
    return np.transpose([*map(np.interp, chances.T, below.T, grid.T)])


def _intercept_only(problem: Problem) -> Array:
    """Return the values at the MLE of the model with no features."""
    parameters = problem.parameters
    kept = np.arange(int(parameters.columns.intercept))
    coef, extras = np.zeros(parameters.free.shape), {}
    if len(kept) or problem.likelihood.extras:
        rows = problem.rows.map(lambda block: replace(block, design=block.design.select(kept)))
        prepared = Prepared(problem.likelihood, rows, parameters.columns.select(kept), {})
        null = assemble(prepared, Uniform(), {})
        values = null.parameters.values(solvers.solve(null).theta)
        coef[..., kept], extras = null.parameters.unpack(values)
    return parameters.pack(coef, extras)

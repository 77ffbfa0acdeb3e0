"""Independent draws from a model's prior."""

from dataclasses import replace
from math import prod

import numpy as np

from bayeslin import solvers
from bayeslin._utils.arrays import Array
from bayeslin.limits import require_memory
from bayeslin.objective.assembly import Prepared, assemble
from bayeslin.objective.problem import Problem
from bayeslin.priors import Uniform


def draw(problem: Problem, count: int, rng: np.random.Generator) -> Array:
    """Return reported vectors, with what has an improper prior at its intercept-only estimate."""
    parameters, penalty = problem.parameters, problem.penalty
    require_memory(48.0 * count * len(problem), f"{count:,} prior draws", "Ask for fewer.")
    held = _intercept_only(problem) if problem.improper.any() else np.zeros(len(problem))
    values = np.tile(held, (count, 1))
    for placed in sorted(penalty.proper, key=lambda placed: placed.stretcher is not None):
        stretch = np.ones((count, 1)) * placed.stretch(values)
        values[:, placed.index] = placed.density.draw(rng, stretch, placed.positive)
    shares = np.flatnonzero(parameters.shares)
    values[:, shares] = parameters.values(np.zeros(len(problem)))[shares]
    values[:, shares] += rng.random((count, len(shares)))
    if recovery := penalty.recovery():
        values[:, list(recovery)] = values @ np.transpose(list(recovery.values()))
    for extra in parameters.extras:
        if extra.support == "ordered":
            values[:, parameters.spans[extra.name]].sort(axis=1)
    return parameters.report(values)


def undrawn(problem: Problem) -> Array:
    """Mark the reported entries that have no prior to draw from: those with an improper one."""
    parameters, improper = problem.parameters, problem.improper
    likelihood, columns = parameters.likelihood, parameters.columns
    coef = parameters.coef(improper).reshape(-1, len(columns.terms)).any(axis=0)
    coef = coef[int(columns.intercept and not likelihood.has_intercept) :]
    contrasts = max(prod(likelihood.predictor_shape) - 1, 1)
    return np.r_[np.tile(coef, contrasts), improper[parameters.coefs.stop :]]


def _intercept_only(problem: Problem) -> Array:
    """Return the values at the MLE of the model with no features."""
    parameters = problem.parameters
    kept = np.arange(int(parameters.columns.intercept))
    coef, extras = np.zeros(parameters.free.shape), dict[str, Array]()
    if len(kept) or problem.likelihood.extras:
        rows = problem.rows.map(lambda block: replace(block, design=block.design.select(kept)))
        prepared = Prepared(problem.likelihood, rows, parameters.columns.select(kept), {})
        null = assemble(prepared, Uniform(), {})
        values = null.parameters.values(solvers.solve(null).theta)
        coef[..., kept], extras = null.parameters.unpack(values)
    return parameters.pack(coef, extras)

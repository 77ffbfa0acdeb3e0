"""Independent draws from a model's prior."""

from dataclasses import replace
from math import prod

import numpy as np

from bayeslin import solvers
from bayeslin._utils.arrays import Array
from bayeslin.limits import require_memory
from bayeslin.objective.assembly import Prepared, assemble
from bayeslin.objective.multilevel.covariance import GroupPrior
from bayeslin.objective.multilevel.problem import MultilevelProblem
from bayeslin.objective.problem import Problem
from bayeslin.priors import Uniform


def draw(problem: Problem, count: int, rng: np.random.Generator) -> Array:
    """Return reported vectors, with what has an improper prior at its intercept-only estimate."""
    if not isinstance(problem, MultilevelProblem):
        return problem.parameters.report(_values(problem, count, rng))
    require_memory(32.0 * count * problem.effect_count, f"{count:,} prior draws", "Ask for fewer.")
    values, covariances, effects = _values(problem.population, count, rng), [], []
    for prior in problem.priors:
        root = covariance_root(prior, count, rng)
        covariances.append(root @ root.swapaxes(1, 2))
        standard = rng.standard_normal((count, prior.width, prior.levels))
        effects.append((root @ standard).reshape(count, -1))
    return problem.report(values, covariances, np.hstack(effects))


def covariance_root(prior: GroupPrior, count: int, rng: np.random.Generator) -> Array:
    """Draw Λ, with an sd whose prior is flat held at 0. LKJ's partial correlations are betas."""
    sd = np.zeros((count, prior.width))
    for at, density in enumerate(prior.densities):
        if density.proper:
            sd[:, at] = density.draw(rng, np.ones((count, 1)), True)[:, 0] / prior.sd_unit[at]
    shape = prior.eta + prior.vine_powers
    return prior.root(sd, 2 * rng.beta(shape, shape, (count, len(shape))) - 1)


def _values(problem: Problem, count: int, rng: np.random.Generator) -> Array:
    held = _intercept_only(problem) if problem.improper.any() else np.zeros(len(problem))
    return draw_values(problem, held, count, rng)


def draw_values(problem: Problem, held: Array, count: int, rng: np.random.Generator) -> Array:
    """Draw the coefficients and the extras. Those with an improper prior take `held` values."""
    parameters, penalty = problem.parameters, problem.penalty
    require_memory(48.0 * count * len(problem), f"{count:,} prior draws", "Ask for fewer.")
    values = np.tile(np.clip(held, *penalty.ends), (count, 1))
    for placed in sorted(penalty.proper, key=lambda placed: placed.stretcher is not None):
        stretch = np.ones((count, 1)) * placed.stretch(values)
        values[:, placed.index] = placed.density.draw(rng, stretch, placed.positive)
    shares = np.flatnonzero(parameters.shares & penalty.flat)
    values[:, shares] = parameters.values(np.zeros(len(problem)))[shares]
    values[:, shares] += rng.random((count, len(shares)))
    if recovery := penalty.recovery():
        values[:, list(recovery)] = values @ np.transpose(list(recovery.values()))
    for extra in parameters.extras:
        if extra.support == "ordered":
            values[:, parameters.spans[extra.name]].sort(axis=1)
    return values


def undrawn(problem: Problem) -> Array:
    """Mark the reported entries that have no prior to draw from: those with an improper one."""
    parameters, improper = problem.parameters, problem.improper
    likelihood, columns = parameters.likelihood, parameters.columns
    coef = parameters.coef(improper).reshape(-1, len(columns.terms)).any(axis=0)
    coef = coef[int(columns.intercept and not likelihood.has_intercept) :]
    contrasts = max(prod(likelihood.predictor_shape) - 1, 1)
    marks = [np.tile(coef, contrasts), improper[parameters.coefs.stop :]]
    for prior in problem.priors if isinstance(problem, MultilevelProblem) else ():
        flat = np.array([not density.proper for density in prior.densities])
        marks += [flat, np.full(prior.reported_sizes[1], flat.any()), np.repeat(flat, prior.levels)]
    return np.concatenate(marks)


def flat_names(problem: Problem) -> list[str]:
    """Name the parameters whose prior is improper."""
    names = list(dict.fromkeys(np.array(problem.parameters.names)[problem.improper]))
    for prior in problem.priors if isinstance(problem, MultilevelProblem) else ():
        names += [f"sd_{prior.name}"] * (not all(density.proper for density in prior.densities))
    return names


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

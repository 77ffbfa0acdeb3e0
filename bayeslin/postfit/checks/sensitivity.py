"""Which conclusions the prior drives, found by raising it to a power (Kallioinen and others, 2024).

Draws from prior × likelihood, weighted by prior^(power - 1), stand for prior^power × likelihood.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayeslin._utils.arrays import Array
from bayeslin._utils.report import Report
from bayeslin._utils.threads import computing
from bayeslin.errors import SpecError, listing
from bayeslin.objective.labels import Labels
from bayeslin.objective.layout import Layout
from bayeslin.objective.multilevel.covariance import GroupPrior
from bayeslin.objective.multilevel.problem import MultilevelProblem
from bayeslin.objective.problem import Problem
from bayeslin.objective.reported import values_at
from bayeslin.postfit.checks import pareto
from bayeslin.postfit.predict import training_rows
from bayeslin.postfit.predict.model_info import ModelInfo
from bayeslin.postfit.predict.new_effects import covariance

_NOTICEABLE = 0.1  # Of `shift` and `stretch`. A normal prior with no data gives a stretch of -0.35.
_POWERS = 2.0 ** (0.5 ** np.arange(7))  # 2, its square root, and so on.


def power_scaling(info: ModelInfo, problem: Problem | None, draws: Array) -> Report:
    """Return how each parameter's posterior moves as the prior weakens and strengthens."""
    problem = _require_densities(info, problem)
    with computing():
        log_prior = _log_prior(problem, info.layout, draws)
        for power in _POWERS:
            sides = [pareto.smoothed_weights((to - 1) * log_prior) for to in (1 / power, power)]
            if (k := max(k for _, k in sides)) <= pareto.largest_good_k(len(draws)):
                break
        draws = draws[:, info.layout.shown]
        mean, sd = draws.mean(axis=0), draws.std(axis=0)
        z = np.nan_to_num((draws - mean) / sd)
        # The derivative of E[f] in the power's log is the covariance of f and the log prior.
        pull = (log_prior - log_prior.mean()) * np.log(2) / len(draws)
        shift, stretch = pull @ z, pull @ z**2 / 2
        noise = 3 * np.linalg.norm(pull)  # Three Monte Carlo errors of either, roughly.
    driven = np.maximum(np.abs(shift), np.abs(stretch)) > max(_NOTICEABLE, noise)
    means = {"weaker": sides[0][0] @ draws, "stronger": sides[1][0] @ draws}
    moves = {"shift": shift, "stretch": stretch, "driven_by": np.where(driven, "prior", "data")}
    frame = pd.DataFrame(
        {"mean": mean, "sd": sd} | means | moves, info.layout.labels_of(info.layout.shown)
    )
    good = k <= pareto.largest_good_k(len(draws))
    learnt = [placed.density.scaled_by for placed in problem.penalty.hierarchical]
    learnt += [f"sd_{grouping.name}" for grouping in problem.groupings]
    label = Labels(info.encoder, info.layout)
    notes = (
        f"The prior drives {listing(map(label, frame.index[driven])) or 'no parameter'}.",
        f"weaker and stronger: the mean with the prior to the powers {1 / power:.3g} and "
        f"{power:.3g}, by reweighting (Pareto k {k:.2f}{'' if good else ', UNRELIABLE'}).",
        "shift and stretch: the rates at which the mean moves, in sds, and the log of the sd "
        f"grows, for each doubling of the power. Beyond {max(_NOTICEABLE, noise):.2g}, the prior "
        "drives the parameter.",
        f"Of a prior that learns its scale, only that on {listing(learnt)} is raised."
        if learnt
        else "",
    )
    return Report(info.heading, frame, notes, label=label)


def log_prior(info: ModelInfo, problem: Problem | None, draws: Array) -> Array:
    """Return what `power_scaling` raises to a power, in logs, at (chains, draws, entries)."""
    problem, pooled = _require_densities(info, problem), draws.reshape(-1, draws.shape[-1])
    with computing():
        return _log_prior(problem, info.layout, pooled).reshape(draws.shape[:-1])


def _require_densities(info: ModelInfo, problem: Problem | None) -> Problem:
    problem = training_rows.require_rows(info, problem, "Prior sensitivity")
    if problem.penalty.joint or problem.penalty.selected.any():
        raise SpecError(
            "The 'jeffreys' and 'l0' priors are no product of densities to raise to a power. "
            "Fit again under another prior, and compare the two."
        )
    if not (problem.penalty.proper or problem.groupings):
        raise SpecError("Every prior of this model is flat, and no power changes a flat prior.")
    return problem


def _log_prior(problem: Problem, layout: Layout, draws: Array) -> Array:
    """Return the log density of the top-level priors, up to a constant."""
    penalty = problem.penalty
    top = [placed for placed in penalty.proper if placed not in penalty.hierarchical]
    on_coefs = (placed for placed in top if placed.index[0] < problem.parameters.coefs.stop)
    if problem.likelihood.predictor_shape and not all(p.density.quadratic for p in on_coefs):
        raise SpecError(
            "The draws hold contrasts between classes, whose prior has a closed form only if "
            "it is 'gaussian'. Fit again with another scale, and compare the two."
        )
    total = -replace(penalty, placements=tuple(top)).value(values_at(problem, draws))
    for prior in problem.priors if isinstance(problem, MultilevelProblem) else ():
        total = total + _log_covariance_prior(prior, covariance(layout, prior.name, draws))
    return total


def _log_covariance_prior(prior: GroupPrior, given: Array) -> Array:
    """Return the log density of a factor's sds and correlations, from its reported covariances."""
    undo = np.linalg.inv(prior.basis)
    standardised = undo @ given @ undo.T
    sd = np.sqrt(np.einsum("sii->si", standardised))
    log_density = -prior.penalty(sd, np.zeros((len(sd), 0)))
    if prior.eta == 1:
        return log_density
    log_determinant = np.linalg.slogdet(standardised)[1] - 2 * np.log(sd).sum(axis=1)
    return log_density + (prior.eta - 1) * log_determinant

"""Finds the separate modes of a posterior that is not log-concave.

Chains that all start in one mode agree with each other, so no check of theirs can tell that there
is another. Under heavy tails, a cluster of outliers makes one: the fit that follows them.
"""

from dataclasses import dataclass, replace
from itertools import chain, combinations, islice

import numpy as np
from scipy.special import logsumexp, softmax

from bayeslin._utils.arrays import Array
from bayeslin.objective.penalty import Penalty
from bayeslin.objective.problem import Problem
from bayeslin.samplers.target.normal import Normal, normal_at
from bayeslin.solvers.newton import starts, subproblem
from bayeslin.solvers.newton.descent import descend

_MOST_PARAMETERS, _SEARCHED_ROWS = 100, 2000
_MOST_DESCENTS = 6
_MOST_SUBSETS, _BEST_SUBSETS = 512, 16
_RIDGE = 1e-2  # In theta. It keeps collinear columns' fits finite.
_CLEAR_OF_PEAK = 2.5  # sds
_SEGMENT = np.linspace(0, 1, 8)[:, None]
_NEGLIGIBLE, _NOTABLE = 1e-4, 0.02  # Shares of the mass.


@dataclass(frozen=True)
class Modes:
    """A normal in theta about each of several modes, and the share of the mass that it holds."""

    normals: list[Normal]
    shares: Array

    def missed(self, problem: Problem, reported: Array) -> str | None:
        """Say so if some mode has far less than its share of the draws."""
        parameters, distances = problem.parameters, []
        for normal in self.normals:
            points = normal.at(np.r_[np.zeros((1, len(problem))), np.eye(len(problem))])
            at = parameters.report(parameters.values(points))
            sd = np.maximum(np.linalg.norm(at[1:] - at[0], axis=0), 1e-100)
            distances.append(np.sum(((reported - at[0]) / sd) ** 2 / 2 + np.log(sd), axis=-1))
        counts = np.bincount(np.argmin(distances, axis=0).ravel(), minlength=len(self.shares))
        if ((self.shares > _NOTABLE) & (counts < self.shares * counts.sum() / 5)).any():
            return f"the posterior has {len(counts)} separate modes, and the chains miss one"
        return None


def searchable(problem: Problem) -> bool:
    """Whether there may be several modes, of a smooth objective with few parameters."""
    likelihood = problem.likelihood
    smooth = not (likelihood.piecewise_linear or problem.parameters.bounded.any())
    small = len(problem) <= min(_MOST_PARAMETERS, problem.rows.count)
    return smooth and small and not (problem.penalty.hierarchical or problem.unimodal)


def find_modes(problem: Problem, known: Array) -> Modes | None:
    """Return the modes that hold some mass, or None if that is only the `known` one."""
    trial, found = problem.subsampled(_SEARCHED_ROWS), [known]
    hopeful = np.array(starts.starting_points(trial, every_exact_fit=True))
    # From a point with a downhill path to a mode that is known, there is nothing to find.
    hopeful = hopeful[np.argsort(trial.objective(hopeful))]
    hopeful = hopeful[_ridge_between(trial, hopeful, known)]
    hopeful = hopeful[:: max(1, len(hopeful) // _MOST_DESCENTS)]
    for start in [*hopeful, *_subset_fits(trial, known)]:
        run = descend(trial, start, 1e-3)
        if run.converged and _ridge_between(trial, np.array(found), run.theta, 0.1).all():
            run = descend(problem, run.theta)
            if run.converged and _ridge_between(problem, np.array(found), run.theta, 0.1).all():
                found.append(run.theta)
    if len(found) == 1:
        return None
    normals, points = [normal_at(problem, theta) for theta in found], np.array(found)
    heights = problem.log_jacobian(points) - problem.objective(points)
    log_mass = heights + [normal.log_volume for normal in normals]
    kept = np.flatnonzero(log_mass - logsumexp(log_mass) > np.log(_NEGLIGIBLE))
    return Modes([normals[at] for at in kept], softmax(log_mass[kept])) if kept.any() else None


def prior_tails(problem: Problem, mode: Normal) -> Array:
    """Return the prior's tail power where it gives most of a mode's precision, and else inf."""
    penalty, parameters = problem.penalty, problem.parameters
    values, curvature = parameters.values(mode.centre), np.zeros_like(mode.root)
    penalty.add_curvature(values, curvature)
    held = curvature.diagonal() * (parameters.stretch(values) * mode.sd) ** 2 > 0.5
    return np.where(held, penalty.tail_powers, np.inf)


def _subset_fits(problem: Problem, known: Array) -> list[Array]:
    """Return the likeliest fits with some coefficients held at their priors' peaks and others free.

    A narrow prior with heavy tails either wins a coefficient or lets it go, and among correlated
    columns any one may be let go. Each subset is fitted to the rest's quadratic about `known`.
    """
    penalty, parameters, coefs = problem.penalty, problem.parameters, problem.parameters.coefs
    light = tuple(placed for placed in penalty.proper if placed.density.tail_power == np.inf)
    if len(light) == len(penalty.proper):
        return []
    rest = replace(problem, penalty=Penalty(light, len(problem))).expand(known)
    hessian = subproblem.positive_definite(rest.hessian[coefs, coefs])[0]
    hessian += _RIDGE * np.eye(coefs.stop)
    peak = penalty.gather(lambda p: 0 if p in light else p.density.curvature(p.density.centre))
    peak, centre = (peak * parameters.unit**2)[coefs], (penalty.centre / parameters.unit)[coefs]
    # A Student prior's most negative curvature is an eighth of that at its peak.
    contested = np.flatnonzero(peak / 8 * np.linalg.inv(hessian).diagonal() > 1)
    if not len(contested):
        return []
    every = chain.from_iterable(combinations(contested, k) for k in range(len(contested) + 1))
    subsets = list(islice(every, _MOST_SUBSETS))  # Those that differ least from `known`'s.
    flipped = np.zeros((len(subsets), coefs.stop), bool)
    for row, subset in zip(flipped, subsets, strict=True):
        row[list(subset)] = True
    held = peak * (flipped ^ (peak * (known[coefs] - centre) ** 2 < 2))
    covariances = np.linalg.inv(hessian + held[:, None] * np.eye(coefs.stop))
    slopes = rest.gradient[coefs] + held * (known[coefs] - centre)
    fits = np.tile(known, (len(held), 1))
    fits[:, coefs] -= np.vecdot(covariances, slopes[:, None])
    # A free coefficient that is near its peak would slide back there.
    near = (fits[:, coefs] - centre) ** 2 < _CLEAR_OF_PEAK**2 * covariances.diagonal(0, 1, 2)
    stable = ~(near & (held == 0))[:, contested].any(axis=1)
    log_mass = np.linalg.slogdet(covariances[stable])[1] / 2 - problem.objective(fits[stable])
    best = np.argsort(-log_mass)[:_BEST_SUBSETS]
    least = log_mass.max(initial=-np.inf) + np.log(_NEGLIGIBLE)
    return list(fits[stable][best[log_mass[best] > least]])


def _ridge_between(problem: Problem, points: Array, end: Array, height: float = 0.0) -> Array:
    """Return which of the straight paths from the points to `end` cross a ridge of that height."""
    # Along a path the residuals change linearly, so a scale must too, and not in logs.
    first, last = problem.parameters.values(points[:, None]), problem.parameters.values(end)
    paths = problem.parameters.theta(first + _SEGMENT * (last - first))
    levels = problem.objective(paths.reshape(-1, len(end))).reshape(len(points), -1)
    before = np.minimum.accumulate(levels, axis=1)
    after = np.minimum.accumulate(levels[:, ::-1], axis=1)[:, ::-1]
    return (levels - np.maximum(before, after)).max(axis=1) > height

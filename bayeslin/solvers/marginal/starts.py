"""Where the search for the covariances starts."""

from collections.abc import Iterator

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin.objective.multilevel.problem import MultilevelProblem
from bayeslin.solvers.marginal.objective import Evaluation

# The variances that are tried, as multiples of a level's sampling variance. None is near zero,
# where the coordinates' gradient vanishes.
_GRID = np.geomspace(0.05, 1e7, 40)
_LEVELS_TRIED = 2000
_MANY_LEVELS, _CLEAR, _MOST_LINES = 30, 4.0, 4


def moment_start(problem: MultilevelProblem, values: Array) -> list[Array]:
    """Return diagonal covariances, from the scores of the effects in the model without them.

    Taken alone, an effect with score g and information h has the marginal log likelihood
    [g² v / (1 + h v) - log(1 + h v)] / 2 at the variance v.
    """
    local = problem.joint_loss.expand(np.r_[np.zeros(problem.effect_count), values])
    information, covariances = np.abs(local.effects_hessian.diagonal()), []
    for prior, span in zip(problem.priors, problem.spans, strict=True):
        stride = 1 + prior.levels // _LEVELS_TRIED
        g, h = (
            part[span].reshape(prior.width, 1, -1)[..., ::stride]
            for part in (local.gradient, information)
        )
        typical = h.mean(axis=-1, keepdims=True)
        v = _GRID[:, None] / np.where(typical > 0, typical, 1)
        best = (g**2 * v / (1 + h * v) - np.log1p(h * v)).sum(axis=-1).argmax(axis=1)
        covariances.append(np.diag(v[np.arange(prior.width), best, 0]))
    return covariances


def other_starts(at: Evaluation) -> Iterator[tuple[Array, list[Array]]]:
    """Yield theta and covariances far from a minimum, if the objective may have a lower one.

    That happens with few levels, where one minimum has a variance of zero and another has not.
    """
    problem = at.objective.problem
    theta = at.point[: len(problem)]
    for which, (prior, noise) in enumerate(
        zip(problem.priors, at.mode.sampling_variances, strict=True)
    ):
        variances = np.linalg.eigvalsh(at.covariances[which])
        # The signal's share of a level's variance has a standard error of about sqrt(2 / levels).
        if prior.levels > _MANY_LEVELS or variances[0] / noise * np.sqrt(prior.levels / 2) > _CLEAR:
            continue
        size, axes = variances[-1] + noise, np.eye(prior.width)
        lines = [
            *axes,
            *(
                axes[i] + sign * axes[j]
                for i, j in zip(*prior.pairs, strict=True)
                for sign in (1, -1)
            ),
        ]
        options = [10 * size * axes, 0.01 * noise * axes]
        options += [
            size * np.outer(line, line) + 0.01 * noise * axes
            for line in lines[: _MOST_LINES * (prior.width > 1)]
        ]
        for option in options:
            yield theta, [*at.covariances[:which], option, *at.covariances[which + 1 :]]

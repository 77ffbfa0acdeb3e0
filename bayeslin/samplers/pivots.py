"""Moves for Jeffreys' posterior on separated data, which is a star of long thin spikes.

By Cauchy and Binet, det I is the sum of det(D_S)² Π_S w over the sets S of as many terms as there
are parameters. So a set can be drawn in proportion to its part. Given it, the coordinates D_S θ
each have a spread of about 1, however long the spike that θ is in, and a random walk suits them.
"""

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin.objective.firth import FirthProblem

_STEP, _MOVED = 2.5, 2  # A step has this sd in this many coordinates. About 35% are accepted.


def pivot(problem: FirthProblem, theta: Array, rng: np.random.Generator) -> Array:
    """Return each chain's theta after drawing a set, and a sweep of Metropolis steps given it."""
    designs, size = problem.term_designs, theta.shape[1]
    chosen = draw_sets(np.sqrt(problem.term_weights(theta))[..., None] * designs, rng)

    def log_density(at: Array) -> Array:
        own = np.log(np.take_along_axis(problem.term_weights(at), chosen, axis=1)).sum(axis=1)
        # The set's probability is Π w / det I, and Firth's penalty is minus half of log det I.
        total = own + problem.objective(at) - 2 * problem.loss(at)
        return np.where(np.isfinite(total), total, -np.inf)

    inverse, current = np.linalg.inv(designs[chosen]), log_density(theta)
    for first in range(0, _MOVED * size, _MOVED):
        axes = inverse[..., (first + np.arange(_MOVED)) % size]
        trial = theta + _STEP * np.vecdot(axes, rng.standard_normal((len(theta), 1, _MOVED)))
        proposed = log_density(trial)
        moved = current - proposed < rng.standard_exponential(len(theta))
        theta, current = np.where(moved[:, None], trial, theta), np.where(moved, proposed, current)
    return theta


def draw_sets(matrices: Array, rng: np.random.Generator) -> Array:
    """Draw a square set of each matrix's rows, in proportion to its squared determinant.

    Rows are drawn in turn by their leverages, with those drawn so far projected out.
    """
    basis, chains, chosen = np.linalg.qr(matrices)[0], np.arange(len(matrices)), []
    for _ in range(basis.shape[-1]):
        edges = np.vecdot(basis, basis).cumsum(axis=1)
        chosen.append(np.sum(edges < rng.random((len(edges), 1)) * edges[:, -1:], axis=1))
        row = basis[chains, chosen[-1], None]
        basis -= (basis @ row.mT) * (row / np.vecdot(row, row)[..., None])
    return np.transpose(chosen)

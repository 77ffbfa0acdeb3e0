"""Where each observed response falls in its fitted distribution: P(Y <= y), randomised at atoms."""

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin.postfit.predict.new_rows import Block
from bayeslin.postfit.predict.predictor import Predictor

_SIMULATIONS = 2000  # Their extreme ranks are normal quantiles of 3.5.


def of_classes(chances: Array, truth: Array, rng: np.random.Generator) -> Array:
    """Return the residuals exactly, from (classes, rows) probabilities."""
    rows = np.arange(len(truth))
    return chances.cumsum(axis=0)[truth, rows] - rng.random(len(rows)) * chances[truth, rows]


def by_simulation(at: Predictor, point: Array, block: Block, rng: np.random.Generator) -> Array:
    """Return the response's rank among simulated ones, which is uniform if the model is right."""
    y, eta = at.observed(block), np.repeat(at.eta(point, block), _SIMULATIONS, axis=0)
    if at.averages:
        eta += np.sqrt(at.new_effects(point, block.roles).variance) * rng.standard_normal(eta.shape)
    drawn = at.likelihood.simulate(rng, eta, y, at.extras(point))
    below, tied = (drawn < y["y"]).sum(axis=0), (drawn == y["y"]).sum(axis=0)
    return (below + rng.random(len(block)) * (tied + 1)) / (_SIMULATIONS + 1)

"""Where each observed response falls in its fitted distribution: P(Y <= y), randomised at atoms."""

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin.data.design.rows import Observed
from bayeslin.postfit.predict.new_rows import Block
from bayeslin.postfit.predict.predictor import Predictor

_SIMULATIONS = 2000
_GRID = np.sinh(np.linspace(-20, 20, 40001))  # Fine in the middle, and far into heavy tails.


def of_classes(chances: Array, truth: Array, rng: np.random.Generator) -> Array:
    """Return them exactly, from (classes, rows) probabilities."""
    rows = np.arange(len(truth))
    return chances.cumsum(axis=0)[truth, rows] - rng.random(len(rows)) * chances[truth, rows]


def of_noise(at: Predictor, point: Array, block: Block) -> Array:
    """Return them for y = eta + noise, by integrating the noise's density once."""
    y, extras = at.observed(block), at.extras(point)
    noise = (y["y"] - at.eta(point, block)[0]) * np.sqrt(y.precision)
    grid = _GRID * np.squeeze(extras[at.likelihood.parameters[0].name])
    density = np.exp(at.likelihood.log_density(np.zeros((1, 1)), Observed({"y": grid}), extras))[0]
    below = np.r_[0, np.cumsum(np.diff(grid) * (density[1:] + density[:-1]))]
    return np.interp(noise, grid, below / below[-1])


def by_simulation(at: Predictor, point: Array, block: Block, rng: np.random.Generator) -> Array:
    """Return the response's rank among simulated ones, which is uniform if the model is right."""
    y, eta = at.observed(block), np.repeat(at.eta(point, block), _SIMULATIONS, axis=0)
    drawn = at.likelihood.simulate(rng, eta, y, at.extras(point))
    below, tied = (drawn < y["y"]).sum(axis=0), (drawn == y["y"]).sum(axis=0)
    return (below + rng.random(len(block)) * (tied + 1)) / (_SIMULATIONS + 1)

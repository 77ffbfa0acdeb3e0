"""Degrees of freedom for the predictions of a point fit with group terms.

An estimated variance v is taken to be a scaled χ², so df = 2 v² / var(v) (Satterthwaite, 1946).
"""

from dataclasses import replace

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin.data.design.grouping import UNSEEN
from bayeslin.postfit.predict.new_effects import added_covariance
from bayeslin.postfit.predict.new_rows import Block
from bayeslin.postfit.predict.parameter_distribution import ParameterDistribution
from bayeslin.postfit.predict.predictor import Predictor

_STEP = 1e-5  # Of a finite difference, in standard errors.


def of_mean(at: Predictor, distribution: ParameterDistribution, block: Block, se: Array) -> Array:
    """Return the degrees of freedom of each row's mean.

    Where the mean holds a known level's effects, its error is that of the level's own rows, and so
    it has the noise's degrees of freedom.
    """
    noise, moves = _added_variance(replace(at, averages=False), distribution, block)
    changes = _mean_changes(at, distribution, block)
    return np.where(changes.any(axis=0), _df(se**2, changes), _df(noise, moves))


def of_row(
    at: Predictor, distribution: ParameterDistribution, block: Block, se: Array
) -> tuple[Array, Array]:
    """Return the sd of a new observation about its predicted mean, and its degrees of freedom."""
    added, moves = _added_variance(at, distribution, block)
    total, changes = added + se**2, _mean_changes(at, distribution, block)
    df = np.where(changes.any(axis=0), _df(total, moves + changes), _df(added, moves))
    return np.sqrt(total), df


def of_levels(at: Predictor, distribution: ParameterDistribution, block: Block) -> Array:
    """Return the degrees of freedom of a mean over new groups, under any likelihood.

    A factor of J levels adds about its variance over J to the mean's, on J - 1 degrees of freedom.
    """
    centre, levels = distribution.centre[None], np.array([[len(f.levels)] for f in at.factors])
    added = [added_covariance(at.layout, [f], centre, block.roles)[0, 0, 0] for f in at.factors]
    parts = np.array(added) / levels
    return _df(parts.sum(axis=0), parts * np.sqrt(2 / (levels - 1)))


def _df(variance: Array, changes: Array) -> Array:
    """Return the rule's value, given how the variance moves along each row of the root."""
    squares = (changes**2).sum(axis=0)
    df = np.divide(2 * variance**2, squares, out=np.full(len(squares), np.inf), where=squares > 0)
    return df.clip(1)


def _added_variance(
    at: Predictor, distribution: ParameterDistribution, block: Block
) -> tuple[Array, Array]:
    """Return the variance of the noise and of new groups, and its move along each root row."""
    centre = distribution.centre
    vectors = np.vstack([centre, centre + _STEP * distribution.shared_root])
    noise = np.square(at.extras(vectors)["sigma"]) / at.conditions(block).precision
    total = noise + at.new_effects(vectors, block.roles).variance
    total = np.broadcast_to(total, (len(vectors), len(block)))
    return total[0], (total[1:] - total[0]) / _STEP


def _mean_changes(at: Predictor, distribution: ParameterDistribution, block: Block) -> Array:
    """Return how a mean's variance moves along each root row, or 0 if the mean has effects."""
    assert distribution.ellipse is not None
    root, changes = distribution.shared_root, distribution.ellipse.covariance_changes
    moves = np.zeros((len(root), len(block)))
    if changes is None or len(at.factors) < len(at.groupings):
        return moves
    count = changes.shape[1]
    x = at.product(np.eye(count), block.features)
    moves[count : count + len(changes)] = ((changes @ x) * x).sum(axis=1)
    return moves * np.all([factor.codes(block.roles) == UNSEEN for factor in at.factors], axis=0)

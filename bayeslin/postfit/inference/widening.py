"""Widens a posterior whose likelihood nobody believes, until it varies as the estimate does.

Under sampling weights, and at a quantile other than the median, the loss finds the right estimate
but its curvature H is not the variance J of its gradient. The draws then have about the covariance
S = (H + P)⁻¹, where P is the prior's curvature, and a calibrated posterior has S (J + P) S. One
linear map about their mean gives them that, and keeps their shape. See Yang, Wang and He (2016) for
quantiles, and Williams and Savitsky (2021) for surveys.

In coordinates where the draws have the identity as covariance, P is I - H. So the prior's curvature
is never asked for, and a prior with a kink or with local scales needs no special case.
"""

from dataclasses import replace

import numpy as np
from scipy import linalg

from bayeslin._utils.arrays import Array
from bayeslin._utils.threads import computing
from bayeslin.objective.box import Box
from bayeslin.objective.penalty import Penalty
from bayeslin.objective.problem import Problem
from bayeslin.postfit.inference.quantile_curvature import allowance, effective_rows
from bayeslin.postfit.inference.sampling_weights import are_balanced, has_sampling_weights
from bayeslin.postfit.inference.scores import Scores, matrix_root
from bayeslin.postfit.predict.linear_info import LinearInfo
from bayeslin.postfit.predict.model_info import ModelInfo
from bayeslin.samplers.base import Draws

_LEAST_SPREAD = 1e-10  # Relative to the widest, a direction in which the draws vary by rounding.
_ROWS_AT_HAND = 8192  # Enough to tell how uneven the weights are.
_SECANT_DRAWS = 400  # With four more a parameter, enough to find a kinked loss's curvature to 1%.


def is_generalised(info: ModelInfo) -> bool:
    """Whether a model's posterior is widened."""
    quantile = getattr(info.likelihood, "quantile", 0.5) if isinstance(info, LinearInfo) else 0.5
    return has_sampling_weights(info) or quantile != 0.5


def widened(info: ModelInfo, problem: Problem, draws: Draws) -> Draws:
    """Return the draws of `problem`, widened if the model `is_generalised`."""
    if not is_generalised(info):
        return draws
    sampling, (loss, box) = has_sampling_weights(info), _loss_in_contrasts(problem)
    parameters = loss.parameters
    with computing():
        reporting = parameters.report(np.eye(len(loss)))
        values = np.linalg.solve(reporting.T, draws.reported.reshape(-1, len(loss)).T).T
        theta = _within_bounds(loss, box, _stretched(loss, parameters.theta(values), info))
        reported = parameters.report(parameters.values(theta)).reshape(draws.reported.shape)
    evidence = None if sampling else draws.evidence
    return replace(draws, reported=reported, moments=None, closed_form=None, evidence=evidence)


def _loss_in_contrasts(problem: Problem) -> tuple[Problem, Box]:
    """Return the likelihood alone, with a parameter for each reported entry, and their bounds."""
    parameters, likelihood = problem.parameters, problem.likelihood
    free, kept = parameters.free.copy(), np.ones(len(problem), bool)
    if likelihood.predictor_shape:
        free[likelihood.reference_class] = False
    kept[parameters.coefs] = free[parameters.free]
    parameters = replace(parameters, free=free, unit=parameters.unit[kept])
    loss = Problem(parameters, problem.rows, Penalty((), len(parameters)), problem.start[kept])
    return loss, problem.box[kept]


def _stretched(loss: Problem, theta: Array, info: ModelInfo) -> Array:
    """Return the draws of theta under the linear map that gives them the covariance S (J + P) S."""
    centre = theta.mean(axis=0)
    white, root = _whitened(theta - centre)
    count, size = white.shape
    if not size:
        return theta
    shares, axes = np.linalg.eigh(_curvature(loss, centre, white, root))
    white, root = white @ axes, axes.T @ root

    # Each share is the data's part of the precision along one axis. Where it is truly 1, chance
    # can make it as low as Marchenko and Pastur's bound, here for an ESS of a quarter of the draws.
    whole = max(1 - np.sqrt(4 * size / count), 0.5) ** 2
    bread = root / np.sqrt(np.maximum(shares, whole))[:, None]
    if not loss.smooth:
        bread[:, loss.parameters.coefs] *= _allowance(loss, has_sampling_weights(info))
    prior = np.diag(1 - np.clip(shares / whole, 0, 1))
    return centre + white @ matrix_root(_meat(loss, centre, bread, info) + prior) @ root


def _whitened(offsets: Array) -> tuple[Array, Array]:
    """Factor centred draws as white @ root, where the columns of `white` are uncorrelated."""
    size = np.linalg.norm(offsets, axis=0)
    size[size == 0] = 1
    left, spread, right = linalg.svd(offsets / size, full_matrices=False)
    varies, degrees = spread > _LEAST_SPREAD * spread[0], np.sqrt(max(len(offsets) - 1, 1))
    return left[:, varies] * degrees, spread[varies, None] * right[varies] * size / degrees


def _curvature(loss: Problem, centre: Array, white: Array, root: Array) -> Array:
    """Return the loss's Hessian in the whitened coordinates."""
    if loss.smooth:
        return root @ loss.expand(centre).hessian @ root.T
    # Kinks leave no Hessian, so the gradient is regressed on some of the draws.
    some = white[:: max(1, len(white) // (_SECANT_DRAWS + 4 * len(root)))]
    gradients = loss.gradient(centre + some @ root) @ root.T
    secant = linalg.lstsq(some - some.mean(axis=0), gradients)[0]
    return (secant + secant.T) / 2


def _allowance(loss: Problem, sampling: bool) -> float:
    """Return the factor that allows for how few rows show a quantile loss's curvature.

    They are the rows whose residual changes sign among the draws. The number of rows below the
    fit has an sd of sqrt(n q (1 - q)), and the draws span about two such sds to either side.
    """
    some, quantile = loss.rows.sample(_ROWS_AT_HAND), loss.likelihood.quantile  # type: ignore[attr-defined]
    size = effective_rows(some.y.frequencies, sampling) * len(loss.rows) / len(some)
    return allowance(4 * np.sqrt(size * quantile * (1 - quantile)))


def _meat(loss: Problem, centre: Array, bread: Array, info: ModelInfo) -> Array:
    """Return the variance of the loss's gradient along each row of `bread`."""
    if not has_sampling_weights(info):
        # A quantile's score takes two values at known rates, so the expected information is its
        # variance under any noise. That is steadier than counting the few rows in a tail.
        return bread @ loss.expand(centre).hessian @ bread.T
    parameters, values = loss.parameters, loss.parameters.values(centre)
    in_values = bread * parameters.stretch(values)
    scores = Scores(parameters, values, in_values, sampling=True, power=1, spare_lone_rows=True)
    return scores.meat(loss.rows, are_balanced(info))


def _within_bounds(loss: Problem, box: Box, theta: Array) -> Array:
    """Reflect at its bound any draw that the map took across, and keep thresholds in order."""
    parameters = loss.parameters
    theta = box.reflect(theta)
    theta[:, parameters.shares] = 1 - np.abs(1 - theta[:, parameters.shares] % 2)
    for extra in parameters.extras:
        if extra.support == "ordered":
            theta[:, parameters.spans[extra.name]].sort(axis=1)
    return theta

"""A sampled posterior's forecasts of very many rows, from projections of its draws.

Each function here gives the columns that the forecast itself would, and marks the rows in which
they are sure to be accurate. The forecast then serves the others.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin.likelihoods.predicts import Predicts
from bayeslin.postfit.predict import responses, survival
from bayeslin.postfit.predict.forecasts import Forecast, unknown
from bayeslin.postfit.predict.heavy_tails import DOMINANT
from bayeslin.postfit.predict.linear_info import LinearInfo
from bayeslin.postfit.predict.model_info import ModelInfo
from bayeslin.postfit.predict.new_rows import Block, Shortcut
from bayeslin.postfit.predict.projection import Projected, Projection, SoftmaxProjection

_MOST_DENSE_COLUMNS = 200  # More are likely to be sparse, and are then quicker draw by draw.
_LEAST_DIFFERENCE = 1e-9  # Of two probabilities near 1. A smaller one has too few digits.


def of_forecast(info: ModelInfo, forecast: Forecast) -> Shortcut | None:
    """Return a shortcut, if the forecast is of draws, and is softmax or monotone in a line."""
    draws, kind = forecast.distribution.draws, type(forecast)
    if draws is None or forecast.distribution.ellipse:
        return None
    if softmax := _softmax(info, draws):
        return partial(_winner, softmax, forecast.level)
    if isinstance(forecast, survival.RelativeHazard):
        at = forecast.hazards.predictor
        relative = Projection(
            at, draws, intercept=-at.product(draws, forecast.hazards.typical[None])
        )
        return None if at.averages else partial(_monotone, forecast, relative)
    if not isinstance(forecast, responses.Linear):
        return None
    at = forecast.predictor
    if at.averages or at.likelihood.submodels:
        return None
    if isinstance(forecast, responses.Score):
        if forecast.suspect or not forecast.level:
            return None
        noise = forecast.noise if isinstance(forecast, responses.Location) else None
        return partial(_linear, forecast, Projection(at, draws, noise=noise))
    if isinstance(forecast, responses.LogLinear):
        mean = Projection(at, draws, *forecast.line(at.likelihood.mean))
        if not isinstance(forecast, survival.Lifetime):
            return partial(_monotone, forecast, mean)
        line = forecast.line(partial(forecast.hazards.likelihood.median, baseline=None))
        return partial(_monotone, forecast, mean, median=Projection(at, draws, *line))
    plain = kind in (responses.Event, responses.Simulated)
    return partial(_monotone, forecast, Projection(at, draws)) if plain else None


def of_classes(info: ModelInfo, points: Array) -> Shortcut | None:
    """Return a shortcut to the classes' probabilities, if they are averaged over draws."""
    if softmax := _softmax(info, points):
        return lambda block: softmax(block, None)[::2]
    if not isinstance(info, LinearInfo) or len(points) == 1 or info.predictor.averages:
        return None
    cuts = points[:, info.layout.having("ordered")]
    others = sum(extra.size for extra in info.likelihood.extras) - cuts.shape[1]
    if info.likelihood.predictor_shape or others or len(info.classes) > max(cuts.shape[1], 1) + 1:
        return None
    # P(y <= k) depends on eta less one cutpoint, whose own error can therefore be moved to eta.
    errors = list((cuts.mean(axis=0) - cuts).T[:, :, None]) or [0.0]
    projections = [Projection(info.predictor, points, intercept=error) for error in errors]
    extras = info.predictor.extras(points.mean(axis=0, keepdims=True))
    return partial(_classes, partial(info.likelihood.probabilities, extras=extras), projections)


def _softmax(info: ModelInfo, points: Array) -> SoftmaxProjection | None:
    if not isinstance(info, LinearInfo) or info.predicts is not Predicts.LIKELIEST_CLASS:
        return None
    plain = not info.encoder.groupings and info.likelihood.predictor_shape == (len(info.classes),)
    narrow = len(info.encoder.terms) <= _MOST_DENSE_COLUMNS
    return (
        SoftmaxProjection(info.predictor, points) if plain and narrow and len(points) > 1 else None
    )


def _winner(softmax: SoftmaxProjection, level: float | None, block: Block) -> tuple[Any, Array]:
    means, ends, precise = softmax(block, level)
    intervals = [*ends, *unknown(block)] if level else []
    return [means.max(axis=0), *intervals, means.argmax(axis=0)], precise


def _classes(
    probabilities: Callable[[Array], Array], projections: list[Projection], block: Block
) -> tuple[Any, Array]:
    below, settled = [], np.ones(len(block), bool)
    for cut, projection in enumerate(projections, 1):
        found = projection(block, None)
        chances = probabilities(found.nodes)
        mean, accurate = found.average(chances[:, :cut].sum(axis=1))
        below.append(mean)
        settled &= accurate
    last, accurate = found.average(chances[:, -1])
    inner = np.diff(below, axis=0)
    return [below[0], *inner, last], settled & accurate & (inner > _LEAST_DIFFERENCE).all(axis=0)


def _linear(forecast: Forecast, eta: Projection, block: Block) -> tuple[Any, Array]:
    found = eta(block, forecast.level)
    (mean,) = forecast.linked(forecast.distribution.centre[None], block)
    new = unknown(block) if eta.noise is None else found.noisy_ends
    return [mean, *found.ends, *new], found.precise


def _monotone(
    forecast: Forecast, linked: Projection, block: Block, median: Projection | None = None
) -> tuple[Any, Array]:
    level, unlinked = forecast.level, partial(forecast.unlinked, block=block)
    found = linked(block, level)
    mean, settled = _average(forecast, found, unlinked)
    if median:
        middle, sure = _average(forecast, median(block, None), np.exp)
        extra, settled = [middle], settled & sure
    else:
        extra = forecast.extra_values(block)
    if level is None:
        return [mean, *extra], settled
    bounds = unlinked(found.ends)
    if isinstance(forecast, responses.Simulated):
        new, near = forecast.from_lattice(found.centre, found.sd, bounds, block, level)
        rows = np.flatnonzero(settled & ~near)
        new[:, rows] = forecast.row_by_row(block.take(rows), level)
    else:
        new = forecast.predictive(mean, bounds, block, level)
    return [mean, *bounds, *new, *extra], settled


def _average(
    forecast: Forecast, found: Projected, unlinked: Callable[[Array], Array]
) -> tuple[Array, Array]:
    """Return the mean, and mark the rows where it is accurate, exists and is of a rising curve."""
    values = unlinked(found.nodes)
    mean, settled = found.average(values)
    if not forecast.has_mean:
        settled &= found.reach < np.log(DOMINANT)
    return mean, settled & (values[1:] >= values[:-1]).all(axis=0)

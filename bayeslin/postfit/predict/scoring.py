"""How well a fit predicts rows whose response is known."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from bayeslin._utils.arrays import Array
from bayeslin.data.dask.alignment import is_dask
from bayeslin.data.dask.partitioned import cannot_split
from bayeslin.errors import DataError, SpecError, listing, unknown
from bayeslin.likelihoods import support
from bayeslin.postfit.predict.decisions import decision
from bayeslin.postfit.predict.model_info import ModelInfo
from bayeslin.postfit.predict.new_rows import Block, eagerly_or_lazily
from bayeslin.postfit.predict.parameter_distribution import ParameterDistribution


def _log_loss(info: ModelInfo, distribution: ParameterDistribution, block: Block) -> Array:
    points = distribution.points
    return np.log(len(points)) - special.logsumexp(info.log_density(points, block), axis=0)


def _error_rate(info: ModelInfo, distribution: ParameterDistribution, block: Block) -> Array:
    truth = support.codes(block.response, info.classes)
    return decision(info, distribution.points, block) != truth


def _squared_error(info: ModelInfo, distribution: ParameterDistribution, block: Block) -> Array:
    (mean,) = info.predicted("observed").forecast(distribution, None)(block)
    return (support.numbers(block.response) - mean) ** 2


_LOSSES = {"log_loss": _log_loss, "error_rate": _error_rate, "squared_error": _squared_error}


def choose(info: ModelInfo, metric: str | None) -> str:
    """Return a metric that the model offers: by default its first."""
    offered = info.metrics
    if not offered:
        raise SpecError("A ranking is judged on pairs. Compare the scores that predict() gives.")
    if metric is not None and metric not in offered:
        raise SpecError(
            f"This model ({info.title}) is scored by {listing(offered)}, not '{metric}'."
            if metric in _LOSSES
            else unknown("metric", metric, offered)
        )
    return metric or offered[0]


def score(
    info: ModelInfo,
    distribution: ParameterDistribution,
    metric: str | None,
    arrays: Mapping[str, Any],
    new: Any,
) -> float:
    """Return the weighted mean loss of the usable rows."""
    metric = choose(info, metric)
    if metric not in _LOSSES:
        if is_dask(new):
            raise cannot_split(f"The metric '{metric}' ties rows together, so it")
        rows = info.read(new, arrays, "everything")
        return of_block(info, distribution, metric, rows.whole())
    table = eagerly_or_lazily(partial(_by_row, info, distribution, metric), arrays, new, info)
    loss, weight = np.asarray(table.sum(skipna=False))
    if not weight:
        raise DataError("No row of the new data is complete, so there is nothing to score.")
    return float(loss / weight)


def _by_row(
    info: ModelInfo,
    distribution: ParameterDistribution,
    metric: str,
    arrays: Mapping[str, Any],
    new: Any,
) -> Any:
    """Return a table of each usable row's weighted loss and its weight."""
    weighed = partial(_weighed, partial(_LOSSES[metric], info, distribution))
    rows = info.read(new, arrays, "everything")
    table = rows.apply(weighed, ["loss", "weight"], _depth(info, distribution))
    return table.dropna(subset="weight")


def of_block(
    info: ModelInfo, distribution: ParameterDistribution, metric: str, block: Block
) -> float:
    """Return the weighted mean loss of rows that are already encoded."""
    if metric not in _LOSSES:
        return info.joint_loss(distribution.centre, block)
    losses = block.by_parts(
        partial(_LOSSES[metric], info, distribution), _depth(info, distribution)
    )
    return float(np.average(losses, weights=block.weights))


def _depth(info: ModelInfo, distribution: ParameterDistribution) -> int:
    return len(distribution.points) * max(len(info.classes), 1)


def _weighed(loss: Any, block: Block) -> list[Array]:
    return [loss(block) * block.weights, block.weights]

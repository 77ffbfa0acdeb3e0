"""How well a fit predicts rows whose response is known."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from bayeslin.arrays import Array
from bayeslin.data.partitioned import cannot_split, is_dask
from bayeslin.errors import DataError, SpecError, listing, unknown
from bayeslin.likelihoods import support
from bayeslin.results.belief import Belief
from bayeslin.results.blueprint import Blueprint
from bayeslin.results.decisions import decision
from bayeslin.results.new_rows import Block, eagerly_or_lazily


def _log_loss(blueprint: Blueprint, belief: Belief, block: Block) -> Array:
    points = belief.points
    return np.log(len(points)) - special.logsumexp(blueprint.log_density(points, block), axis=0)


def _error_rate(blueprint: Blueprint, belief: Belief, block: Block) -> Array:
    truth = support.codes(block.response, blueprint.classes)
    return decision(blueprint, belief.points, block) != truth


def _squared_error(blueprint: Blueprint, belief: Belief, block: Block) -> Array:
    (mean,) = blueprint.forecast(belief, None)(block)
    return (support.numbers(block.response) - mean) ** 2


_LOSSES = {"log_loss": _log_loss, "error_rate": _error_rate, "squared_error": _squared_error}


def choose(blueprint: Blueprint, metric: str | None) -> str:
    """Return a metric that the model offers: by default its first."""
    offered = blueprint.metrics
    if not offered:
        raise SpecError("A ranking is judged on pairs. Compare the scores that predict() gives.")
    if metric is not None and metric not in offered:
        raise SpecError(
            f"This model ({blueprint.title}) is scored by {listing(offered)}, not '{metric}'."
            if metric in _LOSSES
            else unknown("metric", metric, offered)
        )
    return metric or offered[0]


def score(
    blueprint: Blueprint, belief: Belief, metric: str | None, arrays: Mapping[str, Any], new: Any
) -> float:
    """Return the weighted mean loss of the usable rows."""
    metric = choose(blueprint, metric)
    if metric not in _LOSSES:
        if is_dask(new):
            raise cannot_split(f"The metric '{metric}' ties rows together, so it")
        rows = blueprint.read(new, arrays, "everything")
        return of_block(blueprint, belief, metric, rows.whole())
    table = eagerly_or_lazily(partial(_by_row, blueprint, belief, metric), arrays, new, blueprint)
    loss, weight = np.asarray(table.sum(skipna=False))
    if not weight:
        raise DataError("No row of the new data is complete, so there is nothing to score.")
    return float(loss / weight)


def _by_row(
    blueprint: Blueprint, belief: Belief, metric: str, arrays: Mapping[str, Any], new: Any
) -> Any:
    """Return a table of each usable row's weighted loss and its weight."""
    weighed = partial(_weighed, partial(_LOSSES[metric], blueprint, belief))
    rows = blueprint.read(new, arrays, "everything")
    table = rows.apply(weighed, ["loss", "weight"], _depth(blueprint, belief))
    return table.dropna(subset="weight")


def of_block(blueprint: Blueprint, belief: Belief, metric: str, block: Block) -> float:
    """Return the weighted mean loss of rows that are already encoded."""
    if metric not in _LOSSES:
        return blueprint.joint_loss(belief.centre, block)
    losses = block.by_parts(partial(_LOSSES[metric], blueprint, belief), _depth(blueprint, belief))
    return float(np.average(losses, weights=block.weights))


def _depth(blueprint: Blueprint, belief: Belief) -> int:
    return len(belief.points) * max(len(blueprint.classes), 1)


def _weighed(loss: Any, block: Block) -> list[Array]:
    return [loss(block) * block.weights, block.weights]

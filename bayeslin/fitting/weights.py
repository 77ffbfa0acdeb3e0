"""Tells sampling weights from frequencies, and scales them so that each row counts once."""

from dataclasses import replace
from functools import partial

from bayeslin.data.design.rows import Dataset, Rows
from bayeslin.objective.binding import Bound
from bayeslin.spec import BALANCED, Spec


def resolve_weights(spec: Spec, bound: Bound) -> Bound:
    """Return the data with its weights scaled to a mean of 1, if they are sampling weights."""
    prepared, rows = bound.prepared, bound.prepared.rows
    if not _are_sampling_weights(spec, rows):
        return bound
    scaled = rows.map(partial(_scaled, len(rows) / rows.count))
    return replace(bound, prepared=replace(prepared, rows=scaled), as_given=prepared)


def _are_sampling_weights(spec: Spec, rows: Dataset) -> bool:
    if spec.weights is None or spec.weight_type != "auto":
        return spec._sampling
    # On Dask, one fractional weight among the rows at hand saves a pass.
    return spec.weights == BALANCED or bool(_fractions(rows.sample(1024)) or rows.fold(_fractions))


def _fractions(block: Rows) -> int:
    return int((block.y.frequencies % 1 != 0).sum())


def _scaled(factor: float, block: Rows) -> Rows:
    return block.reweighted(factor * block.y.frequencies)

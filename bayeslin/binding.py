"""Binds a spec to data: from a frame, arrays or pairs to rows that a likelihood can score."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayeslin.arrays import Array
from bayeslin.assembly import Prepared
from bayeslin.data import formula, matrix
from bayeslin.data.design import Columns, build_design, choose_shift
from bayeslin.data.rows import Observed, Rows
from bayeslin.data.table import Encoder, Features, Table
from bayeslin.errors import DataError, SpecError, listing
from bayeslin.likelihoods.base import Likelihood
from bayeslin.spec import ARRAY, BALANCED, Spec


@dataclass(frozen=True, eq=False)
class Bound:
    """Prepared data, with what is needed to talk about it and to encode more like it.

    Attributes
    ----------
    prepared, encoder
        The rows, and the maker of their columns.
    response
        The response's name, or None for a ranking from pairs.
    index
        The labels of the rows used, if they are in memory.
    dropped
        How many rows were left out for a missing value.
    """

    prepared: Prepared
    encoder: Encoder
    response: str | None
    index: pd.Index | None
    dropped: int


def bind_frame(spec: Spec, data: Any, arrays: Mapping[str, Any]) -> Bound:
    """Bind a spec that has a formula to a frame."""
    assert spec.formula is not None
    intercept = None if spec.likelihood.has_intercept else True
    encoder, table = formula.learn(
        spec.formula, data, _roles(spec, arrays), missing=spec.missing, intercept=intercept
    )
    if table.response is None:
        raise SpecError(f"The formula '{spec.formula}' has no response. Write it as 'y ~ x'.")
    return _bind(spec, spec.likelihood, encoder, table)


def bind_arrays(spec: Spec, data: tuple[Any, Any], arrays: Mapping[str, Any]) -> Bound:
    """Bind a spec to a matrix and a response."""
    if data[1] is None:
        raise DataError("The response y is missing.")
    intercept = spec.intercept or not spec.likelihood.has_intercept
    encoder, table = matrix.learn(
        *data, _roles(spec, arrays), intercept=intercept, missing=spec.missing
    )
    return _bind(spec, spec.likelihood, encoder, table)


def bind_pairs(spec: Spec, data: tuple[Any, Any], arrays: Mapping[str, Any]) -> Bound:
    """Bind a spec to items and (winner, loser) pairs: each pair's difference is one event."""
    likelihood, (items, pairs) = spec.likelihood, data
    if spec.formula is None or not likelihood.ranks or spec.weights not in (None, ARRAY):
        raise SpecError(
            "A ranking takes a formula such as '~ x', the 'hinge' likelihood or 'bernoulli' with a "
            "symmetric link, and as weights, if any, an array with one number a pair."
        )
    roles = _roles(spec, arrays)
    weights = roles.pop("weights", None)
    encoder, table = formula.learn(spec.formula, items, roles, missing=spec.missing, intercept=True)
    if table.response is not None or not encoder.terms:
        raise SpecError("The pairs are a ranking's response. Write the formula as '~ x'.")
    compared = _positions(pairs, table.index)
    complete = table.kept[compared].all(axis=1)
    winner, loser = (np.cumsum(table.kept) - 1)[compared[complete]].T
    features = (
        np.column_stack(table.features) if isinstance(table.features, list) else table.features
    )
    per_pair = {
        role: at.to_numpy()[winner] - at.to_numpy()[loser] for role, at in table.roles.items()
    }
    if weights is not None:
        if np.shape(weights) != complete.shape:
            raise DataError(
                f"There are {len(complete):,} pairs, but the weights have shape {np.shape(weights)}."
            )
        per_pair["weights"] = np.asarray(weights)[complete]
    _, rows = matrix.learn(features[winner] - features[loser], np.ones(len(winner), bool), per_pair)

    bound = _bind(
        spec, replace(likelihood, levels=(False, True), event=None), encoder, rows, intercept=False
    )
    columns = bound.prepared.columns  # A pair could as well be listed the other way round.
    symmetric = replace(
        columns, mean=np.zeros_like(columns.mean), sd=np.hypot(columns.mean, columns.sd)
    )
    prepared = replace(bound.prepared, columns=symmetric)
    return replace(bound, prepared=prepared, response=None, dropped=int((~complete).sum()))


def _positions(pairs: Any, items: pd.Index) -> Array:
    """Return where each pair's winner and loser stand among the items."""
    labels = np.array(pairs, object)
    if labels.ndim != 2 or labels.shape[1] != 2 or not len(labels):
        raise DataError("'pairs' must hold one (winner, loser) of the items' index labels a row.")
    if not items.is_unique:
        raise DataError(
            f"The items' index repeats {listing(items[items.duplicated()].unique().tolist())}."
        )
    positions = items.get_indexer(labels.ravel()).reshape(-1, 2)
    if (positions < 0).any():
        raise DataError(
            f"The pairs name {listing(dict.fromkeys(labels[positions < 0]))}, which the items' index lacks."
        )
    return positions


def _roles(spec: Spec, arrays: Mapping[str, Any]) -> dict[str, Any]:
    roles = spec.roles | dict(arrays)
    if absent := [
        role for role, column in roles.items() if isinstance(column, str) and column == ARRAY
    ]:
        raise SpecError(f"A spec holds no data, so pass the array for {listing(absent)} again.")
    return roles


def _bind(
    spec: Spec, likelihood: Likelihood, encoder: Encoder, table: Table, intercept: bool = True
) -> Bound:
    assert table.response is not None
    likelihood = likelihood.bind(table.response)
    y, offset = observe(likelihood, table)
    if spec.weights == BALANCED:
        y = Observed(y.columns, _balancing_weights(likelihood, y))
    intercept &= encoder.intercept
    with np.errstate(invalid="ignore", over="ignore"):
        shift = choose_shift(table.features, intercept)
        design, moments = build_design(table.features, len(y), shift, y.weights)
    if not np.isfinite(moments).all():
        matrix.refuse_non_finite(table.features, encoder.terms)
        huge = np.flatnonzero(~np.isfinite(moments).all(axis=0)) - intercept
        raise DataError(
            f"The values of {listing(encoder.terms[j] for j in huge)} are too large to square. Rescale them."
        )
    require_support(likelihood, table, encoder)
    columns = Columns.measure(encoder.terms, intercept, shift, moments / y.count)
    rows = Rows(design, y, offset, coupled=not likelihood.independent_rows)
    prepared = Prepared(likelihood, rows, columns, encoder.groups, encoder.isotropic)
    return Bound(prepared, encoder, str(table.response.name), table.response.index, table.dropped)


def observe(likelihood: Likelihood, table: Table) -> tuple[Observed, Array | None]:
    """Return what a bound likelihood reads of a table's rows, and their offset."""
    assert table.response is not None
    weights, offset = (
        table.roles[role].to_numpy(float) if role in table.roles else None
        for role in ("weights", "offset")
    )
    if offset is not None and likelihood.predictor_shape:
        raise SpecError(
            f"An offset adds the same to every class's predictor, which the {likelihood.name} "
            "likelihood ignores. Put the column in the formula instead."
        )
    return Observed(likelihood.observe(table.response, table.roles), weights), offset


def require_support(likelihood: Likelihood, table: Table, encoder: Encoder) -> None:
    """Refuse negative features or offsets where the family needs them to be non-negative."""
    if not likelihood.non_negative:
        return
    negative = [encoder.terms[j] for j in np.flatnonzero(_minima(table.features) < 0)]
    if "offset" in table.roles and table.roles["offset"].min() < 0:
        negative.append(table.roles["offset"].name)
    if negative:
        raise DataError(
            f"The {likelihood.name} likelihood takes no negative values, but {listing(negative)} has some."
        )


def _minima(features: Features) -> Array:
    if isinstance(features, list):
        return np.array([column.min(initial=0) for column in features])
    return (
        features.min(axis=0).toarray()
        if sparse.issparse(features)
        else features.min(axis=0, initial=0)
    )


def _balancing_weights(likelihood: Likelihood, y: Observed) -> Array:
    """Return n / (K · the class's count) for each row."""
    if not likelihood.classes:
        raise SpecError(
            f"weights='balanced' is for classes, which the {likelihood.name} likelihood has not."
        )
    counts = np.bincount(y["y"])
    return len(y) / (np.count_nonzero(counts) * counts[y["y"]])

"""Binds items and (winner, loser) pairs of them, for a ranking."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayeslin._utils.arrays import Array
from bayeslin.data.formula import encoder as formula
from bayeslin.data.frames import matrix
from bayeslin.errors import DataError, SpecError, listing
from bayeslin.objective.binding.inputs import bind_table, roles_of
from bayeslin.objective.binding.recipe import Bound
from bayeslin.spec import ARRAY, Spec


def bind_pairs(spec: Spec, data: tuple[Any, Any], arrays: Mapping[str, Any]) -> Bound:
    """Bind a spec to items and (winner, loser) pairs: each pair's difference is one event."""
    likelihood, (items, pairs) = spec.likelihood, data
    if spec.formula is None or not likelihood.ranks or spec.weights not in (None, ARRAY):
        raise SpecError(
            "A ranking takes a formula such as '~ x', the 'hinge' likelihood or 'bernoulli' with a "
            "symmetric link, and as weights, if any, an array with one number a pair."
        )
    roles = roles_of(spec, arrays)
    weights = roles.pop("weights", None)
    encoder, table = formula.learn(
        spec.formula, items, roles, missing=spec.missing, intercept=True, keep_aliased=True
    )
    if table.response is not None or not encoder.terms:
        raise SpecError("The pairs are a ranking's response. Write the formula as '~ x'.")
    if encoder.groupings:
        raise SpecError("A ranking takes no group terms. Write C(item), which the prior shrinks.")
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
                f"There are {len(complete):,} pairs, "
                f"but the weights have shape {np.shape(weights)}."
            )
        per_pair["weights"] = np.asarray(weights)[complete]
    _, rows = matrix.learn(features[winner] - features[loser], np.ones(len(winner), bool), per_pair)

    events = replace(spec, likelihood=replace(likelihood, levels=(False, True), event=None))
    bound = bind_table(events, encoder, rows, intercept=False)
    # A pair could as well be listed the other way round, so the differences have a mean of zero.
    columns = bound.prepared.columns
    symmetric = replace(
        columns, mean=np.zeros_like(columns.mean), sd=np.hypot(columns.mean, columns.sd)
    )
    prepared = replace(bound.prepared, columns=symmetric)
    return replace(bound, prepared=prepared, response=None, dropped=int((~complete).sum()))


def _positions(pairs: Any, items: pd.Index) -> Array:
    """Return where each pair's winner and loser stand among the items."""
    if {"winner", "loser"} <= set(getattr(pairs, "columns", ())):
        pairs = pairs[["winner", "loser"]]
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
            f"The pairs name {listing(dict.fromkeys(labels[positions < 0]))}, "
            "which the items' index lacks."
        )
    return positions

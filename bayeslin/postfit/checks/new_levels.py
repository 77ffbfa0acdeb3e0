"""Draws the effects of the levels that no training row had, for simulating new rows."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayeslin._utils.arrays import Array
from bayeslin.data.design.grouping import UNSEEN
from bayeslin.data.formula.encoder import FormulaEncoder
from bayeslin.data.frames.conversion import to_pandas
from bayeslin.limits import require_memory
from bayeslin.postfit.predict.linear_info import LinearInfo
from bayeslin.postfit.predict.new_effects import covariance, matrix_root
from bayeslin.postfit.predict.new_rows import Block
from bayeslin.postfit.predict.predictor import Predictor


def with_new_levels(
    info: LinearInfo, draws: Array, block: Block, new: Any, kept: Array, rng: np.random.Generator
) -> tuple[Predictor, Array, Block]:
    """Return the model, its (chains, draws, entries) and the rows, with each new level added.

    Rows with the same label share one level. Without the grouping column, each row has its own.
    """
    assert isinstance(info.encoder, FormulaEncoder)
    layout, batch, frame = info.layout, draws.shape[:2], to_pandas(new)
    parts, coords, roles = layout.split(draws), dict(layout.coords), dict(block.roles)
    groupings = {grouping.name: grouping for grouping in info.encoder.groupings}
    terms = {term.name: term for term in info.encoder.expansion.formula.group_terms}
    for factor in info.predictor.factors:
        name, codes = factor.name, factor.codes(roles).copy()
        unseen = np.flatnonzero(codes == UNSEEN)
        columns = sorted({column for part in terms[name].factors for column in part.variables})
        labels = np.arange(len(unseen))
        if frame is not None and set(columns) <= set(frame.columns):
            rows = frame[columns][kept].iloc[unseen].reset_index(drop=True)
            labels = rows.groupby(columns, observed=True, dropna=False).ngroup().to_numpy()
        count = int(labels.max(initial=-1)) + 1
        root = matrix_root(covariance(layout, name, draws.reshape(-1, layout.size)))
        shape = len(root), count, root.shape[-1]
        require_memory(32.0 * root[..., 0].size * count, f"{count:,} new groups", "Use thinned().")
        drawn = (rng.standard_normal(shape) @ root).reshape(*batch, *shape[1:])
        parts[f"effects_{name}"] = np.concatenate([parts[f"effects_{name}"], drawn], axis=2)
        codes[unseen] = len(factor.levels) + labels
        roles[factor.code_key] = pd.Series(codes)
        levels = coords[f"level_{name}"] = tuple(range(len(factor.levels) + count))
        groupings[name] = replace(factor, levels=levels)
    wider = replace(layout, coords=coords)
    at = replace(info.predictor, layout=wider, groupings=tuple(groupings.values()))
    return at, wider.join(parts, batch), replace(block, roles=roles)

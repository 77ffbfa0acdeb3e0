"""What the exponential of a coefficient means, where it means something."""

import numpy as np
import pandas as pd

from bayeslin.data.design.matrix import INTERCEPT
from bayeslin.errors import SpecError
from bayeslin.likelihoods.base import Likelihood
from bayeslin.postfit.effects.forest import EffectTable
from bayeslin.postfit.predict.linear_info import LinearInfo
from bayeslin.postfit.predict.model_info import ModelInfo


def predictor_scale(likelihood: Likelihood) -> object:
    """Return something that is equal for two likelihoods whose predictors mean the same."""
    own = likelihood.name, getattr(likelihood, "link", None)
    return "location" if likelihood.location else likelihood.ratio or own


def ratios(info: ModelInfo, table: pd.DataFrame, level: float, *notes: str) -> EffectTable:
    """Exponentiate a table's "estimate", "lower" and "upper", for each "term" but the intercept."""
    ratio = info.likelihood.ratio if isinstance(info, LinearInfo) else None
    if ratio is None:
        raise SpecError(
            f"In this model ({info.title}) the exponential of a coefficient is no ratio of "
            "odds, rates or hazards. Use marginal_effects()."
        )
    table = table[table["term"] != INTERCEPT]
    with np.errstate(over="ignore"):
        frame = np.exp(table[["estimate", "lower", "upper"]]).assign(
            **table.filter(["p", "probability"])
        )
    meaning = f"One unit more of a term, with the other terms held, multiplies {ratio.multiplies}."
    frame = frame.rename(columns={"estimate": ratio.name})
    within = "The ratios are within a group, for rows that share their group effects."
    grouped = any(not grouping.is_basis for grouping in info.encoder.groupings)
    notes = *info.remarks, meaning, within * grouped, *notes
    return EffectTable(
        info.heading, frame, notes, quantity=ratio.name.capitalize(), level=level, is_ratio=True
    )

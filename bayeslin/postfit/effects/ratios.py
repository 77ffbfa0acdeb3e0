"""What the exponential of a coefficient means, where it means something."""

import numpy as np
import pandas as pd

from bayeslin._utils.report import Report
from bayeslin.data.design.matrix import INTERCEPT
from bayeslin.errors import SpecError
from bayeslin.likelihoods.base import Likelihood
from bayeslin.postfit.predict.linear_info import LinearInfo
from bayeslin.postfit.predict.model_info import ModelInfo


def predictor_scale(likelihood: Likelihood) -> object:
    """Return something that is equal for two likelihoods whose predictors mean the same."""
    own = likelihood.name, getattr(likelihood, "link", None)
    return "location" if likelihood.location else likelihood.ratio or own


def ratios(info: ModelInfo, table: pd.DataFrame, *notes: str) -> Report:
    """Exponentiate a table of "term", "estimate", "lower" and "upper", without the intercept."""
    ratio = info.likelihood.ratio if isinstance(info, LinearInfo) else None
    if ratio is None:
        raise SpecError(
            f"In this model ({info.title}) the exponential of a coefficient is no ratio of "
            "odds, rates or hazards. Use marginal_effects()."
        )
    with np.errstate(over="ignore"):
        frame = np.exp(table.loc[table["term"] != INTERCEPT, ["estimate", "lower", "upper"]])
    meaning = f"One unit more of a term, with the other terms held, multiplies {ratio.multiplies}."
    frame = frame.rename(columns={"estimate": ratio.name})
    return Report(info.heading, frame, (*info.remarks, meaning, *notes))

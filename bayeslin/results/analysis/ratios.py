"""What the exponential of a coefficient means, where it means something."""

import numpy as np
import pandas as pd

from bayeslin.data.design import INTERCEPT
from bayeslin.errors import SpecError
from bayeslin.likelihoods.base import Likelihood
from bayeslin.results.blueprint import Blueprint, LinearBlueprint
from bayeslin.results.tables import Report


def predictor_scale(likelihood: Likelihood) -> object:
    """Return something that is equal for two likelihoods whose predictors mean the same."""
    own = likelihood.name, getattr(likelihood, "link", None)
    return "location" if likelihood.location else likelihood.ratio or own


def ratios(blueprint: Blueprint, table: pd.DataFrame, *notes: str) -> Report:
    """Exponentiate a table of "term", "estimate", "lower" and "upper", without the intercept."""
    ratio = blueprint.likelihood.ratio if isinstance(blueprint, LinearBlueprint) else None
    if ratio is None:
        raise SpecError(
            f"In this model ({blueprint.title}) the exponential of a coefficient is no ratio of "
            "odds, rates or hazards. Use marginal_effects()."
        )
    with np.errstate(over="ignore"):
        frame = np.exp(table.loc[table["term"] != INTERCEPT, ["estimate", "lower", "upper"]])
    meaning = f"One unit more of a term, with the other terms held, multiplies {ratio.multiplies}."
    frame = frame.rename(columns={"estimate": ratio.name})
    return Report(blueprint.heading, frame, (*blueprint.remarks, meaning, *notes))

"""What the exponential of a coefficient means, where it means something."""

import numpy as np
import pandas as pd

from bayeslin.data.design import INTERCEPT
from bayeslin.errors import SpecError
from bayeslin.likelihoods.base import Likelihood
from bayeslin.likelihoods.poisson import Counts
from bayeslin.results.blueprint import Blueprint, LinearBlueprint
from bayeslin.results.tables import Report

_ODDS = "odds ratio", "the odds of the event"
_RATE = "rate ratio", "the expected count"
_HAZARD = "hazard ratio", "the hazard"
_MEANINGS = {
    ("bernoulli", "logit"): _ODDS,
    ("binomial", "logit"): _ODDS,
    ("bernoulli", "cloglog"): _HAZARD,
    ("binomial", "cloglog"): _HAZARD,
    ("ordinal", "logit"): ("odds ratio", "the odds of a higher class, at every threshold"),
    ("softmax", None): ("odds ratio", "the odds of the class against the reference class"),
    ("beta", None): ("odds ratio", "mean / (1 - mean)"),
    ("counts", None): _RATE,
    ("gamma", None): ("mean ratio", "the mean"),
    ("exponential", None): _HAZARD,
    ("weibull", None): _HAZARD,
    ("cox", None): _HAZARD,
}


def _key(likelihood: Likelihood) -> tuple[str, str | None]:
    kind = "counts" if isinstance(likelihood, Counts) else likelihood.name
    return kind, getattr(likelihood, "link", None)


def predictor_scale(likelihood: Likelihood) -> object:
    """Return something that is equal for two likelihoods whose predictors mean the same."""
    return "location" if likelihood.location else _MEANINGS.get(_key(likelihood), _key(likelihood))


def ratios(blueprint: Blueprint, table: pd.DataFrame, *notes: str) -> Report:
    """Exponentiate a table of "term", "estimate", "lower" and "upper", without the intercept."""
    key = _key(blueprint.likelihood) if isinstance(blueprint, LinearBlueprint) else None
    if key is None or key not in _MEANINGS:
        raise SpecError(
            f"In this model ({blueprint.title}) the exponential of a coefficient is no ratio of "
            "odds, rates or hazards. Use marginal_effects()."
        )
    name, multiplied = _MEANINGS[key]
    with np.errstate(over="ignore"):
        frame = np.exp(table.loc[table["term"] != INTERCEPT, ["estimate", "lower", "upper"]])
    meaning = f"One unit more of a term, with the other terms held, multiplies {multiplied}."
    frame = frame.rename(columns={"estimate": name})
    return Report(blueprint.heading, frame, (*blueprint.remarks, meaning, *notes))

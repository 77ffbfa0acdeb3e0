"""Declare a linear model once; get its MLE, MAP and posterior side by side."""

from bayeslin import datasets, likelihoods, priors
from bayeslin.catalogue import table
from bayeslin.errors import BayeslinError, ConvergenceError, DataError, NoEstimateError, SpecError
from bayeslin.model import Model
from bayeslin.results.comparison import Comparison
from bayeslin.results.point_fit import PointFit
from bayeslin.results.posterior import Posterior
from bayeslin.results.storage import load
from bayeslin.spec import Spec

__all__ = [
    "BayeslinError",
    "Comparison",
    "ConvergenceError",
    "DataError",
    "Model",
    "NoEstimateError",
    "PointFit",
    "Posterior",
    "Spec",
    "SpecError",
    "datasets",
    "likelihoods",
    "load",
    "priors",
    "table",
]

"""Declare a linear model once; get its MLE, MAP and posterior side by side."""

from bayeslin import datasets, generative, likelihoods, priors
from bayeslin.errors import BayeslinError, ConvergenceError, DataError, NoEstimateError, SpecError
from bayeslin.fitting.catalogue import table
from bayeslin.fitting.shapes import plot_links, plot_losses
from bayeslin.generative import LDA, Counting, NaiveBayes
from bayeslin.model import Model
from bayeslin.results.coef_table import coef_table
from bayeslin.results.comparison import Comparison
from bayeslin.results.model_comparison import ModelComparison, compare
from bayeslin.results.point_fit import PointFit
from bayeslin.results.posterior import Posterior
from bayeslin.results.storage.loading import load
from bayeslin.spec import Spec

__all__ = [
    "LDA",
    "BayeslinError",
    "Comparison",
    "ConvergenceError",
    "Counting",
    "DataError",
    "Model",
    "ModelComparison",
    "NaiveBayes",
    "NoEstimateError",
    "PointFit",
    "Posterior",
    "Spec",
    "SpecError",
    "coef_table",
    "compare",
    "datasets",
    "generative",
    "likelihoods",
    "load",
    "plot_links",
    "plot_losses",
    "priors",
    "table",
]

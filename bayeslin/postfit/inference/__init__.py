"""Inference beyond the Wald table: sandwiches, widened posteriors, profiles and nested tests."""

from bayeslin.postfit.inference.clusters import cluster_labels
from bayeslin.postfit.inference.dispersion import has_fixed_variance, overdispersion
from bayeslin.postfit.inference.multilevel_profile import profile_multilevel
from bayeslin.postfit.inference.multilevel_sandwich import robust_multilevel
from bayeslin.postfit.inference.nested import LikelihoodRatio, lr_test
from bayeslin.postfit.inference.profile import profile_intervals
from bayeslin.postfit.inference.regularity import Fitted
from bayeslin.postfit.inference.sampling_weights import has_sampling_weights
from bayeslin.postfit.inference.sandwich import design_based, design_surplus, robust
from bayeslin.postfit.inference.widening import is_generalised, widened

__all__ = [
    "Fitted",
    "LikelihoodRatio",
    "cluster_labels",
    "design_based",
    "design_surplus",
    "has_fixed_variance",
    "has_sampling_weights",
    "is_generalised",
    "lr_test",
    "overdispersion",
    "profile_intervals",
    "profile_multilevel",
    "robust",
    "robust_multilevel",
    "widened",
]

"""Frequentist inference beyond the Wald table: sandwiches, profiles and likelihood ratios."""

from bayeslin.postfit.inference.nested import LikelihoodRatio, lr_test
from bayeslin.postfit.inference.profile import profile_intervals
from bayeslin.postfit.inference.sandwich import robust

__all__ = ["LikelihoodRatio", "lr_test", "profile_intervals", "robust"]

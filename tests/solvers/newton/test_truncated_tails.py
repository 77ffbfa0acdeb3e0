"""A truncated Gaussian tends to an exponential as sigma grows, so a longer tail has no MLE."""

import numpy as np
import pandas as pd
import pytest

import bayeslin as bl


@pytest.mark.parametrize(("seed", "power"), [(0, 1), (4, 1.2)])
def test_a_long_tail_is_named_as_the_cause(seed, power):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(size=200), "y": rng.exponential(size=200) ** power})
    with pytest.raises(bl.errors.NoEstimateError, match="longer tail"):
        bl.Model("y ~ x", data, likelihood={"name": "gaussian", "truncate_below": 0}).mle()


def test_counts_that_look_like_a_far_tail_have_no_finite_estimate():
    # As its mean falls to 0, a beta-binomial without its zeros tends to a limit, which fits best.
    data = pd.DataFrame({"y": [1] * 20 + [2] * 4 + [3, 5, 8, 12], "n": 20})
    likelihood = {"name": "beta-binomial", "trials": "n", "truncate_below": 0}
    with pytest.raises(bl.errors.NoEstimateError, match="No finite estimate"):
        bl.Model("y ~ 1", data, likelihood=likelihood).mle()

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

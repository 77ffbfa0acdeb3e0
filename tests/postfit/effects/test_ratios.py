"""Odds, rate and hazard ratios."""

import numpy as np
import pytest
from families import model_of
from numpy.testing import assert_allclose


@pytest.mark.parametrize("family", ["beta", "gamma", "softmax"])
def test_a_posteriors_ratios_are_the_medians_of_its_draws(family):
    posterior = model_of(family).sample(seed=1)
    slopes = [label.startswith("x") for label in posterior.to_frame().index]
    medians = np.median(np.exp(posterior._draws.reported[..., slopes]), axis=(0, 1))
    assert_allclose(posterior.ratios().frame.iloc[:, 0], medians, rtol=1e-6)

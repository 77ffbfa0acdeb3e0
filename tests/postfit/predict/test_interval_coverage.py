"""Prediction intervals hold new observations as often as they say."""

import numpy as np
import pytest

import bayeslin as bl


@pytest.mark.parametrize("likelihood", ["gaussian", {"name": "student", "nu": 30}])
def test_a_modes_intervals_allow_for_the_parameters_fitted(likelihood):
    """With the scale of the mode itself, they cover under 90%."""
    rng, covered = np.random.default_rng(0), []
    for _ in range(40):
        X = rng.normal(size=(70, 5))
        y = X[:, 0] + rng.standard_t(30, 70)
        table = bl.Model.from_arrays(X[:20], y[:20], likelihood=likelihood).map().predict(X[20:])
        covered.append((table["pred_lower"] < y[20:]) & (y[20:] < table["pred_upper"]))
    assert np.mean(covered) == pytest.approx(0.95, abs=0.025)

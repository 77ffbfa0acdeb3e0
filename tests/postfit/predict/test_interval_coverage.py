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


def test_a_gamma_mles_intervals_allow_for_the_parameters_fitted():
    """With the shape at the MLE itself, they cover about 91%."""
    rng, covered = np.random.default_rng(0), []
    for _ in range(40):
        X = rng.normal(size=(40, 4))
        y = rng.gamma(4, np.exp(0.3 * X[:, 0]) / 4, (100, 40))
        table = bl.Model.from_arrays(X[:30], y[0, :30], likelihood="gamma").mle().predict(X[30:])
        lower, upper = table[["pred_lower", "pred_upper"]].to_numpy().T
        covered.append((lower < y[:, 30:]) & (y[:, 30:] < upper))
    assert np.mean(covered) == pytest.approx(0.95, abs=0.02)

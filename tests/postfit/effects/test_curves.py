"""Effect curves."""

import numpy as np
import pytest
from families import model_of, simulate
from numpy.testing import assert_allclose

import bayeslin as bl


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_an_effect_on_given_arrays_is_the_slope(rng):
    X = rng.normal(size=(50, 2))
    fit = bl.Model.from_arrays(X, X @ [1, -2] + rng.normal(size=50)).mle()
    assert_allclose(fit.marginal_effects(X[:7]).frame["effect"], fit.coef.iloc[1:])


def test_an_effect_by_a_number_has_a_curve_at_three_percentiles():
    data = simulate("gaussian")[0]
    fit = model_of("gaussian", data).mle()
    frame = fit.effect("x0", by="x1", values=[0.0]).frame
    assert_allclose(frame["x1"], np.quantile(data.x1, [0.1, 0.5, 0.9], method="nearest"))
    assert_allclose(frame["estimate"], fit.coef["Intercept"] + fit.coef["x1"] * frame["x1"])

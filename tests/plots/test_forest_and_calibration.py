"""Which terms a forest plot draws, and how a calibration plot bins."""

import numpy as np
import pytest
from families import model_of, simulate
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import bayeslin as bl


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_calibration_in_one_bin_is_the_events_share():
    data = simulate("bernoulli")[0]
    ax = model_of("bernoulli", data).mle().plot_calibration(bins=1, ax=Figure().subplots())
    assert_allclose(ax.lines[-1].get_xydata(), [[data.y.mean()] * 2])


def test_a_forest_draws_the_terms_named_or_else_the_largest(rng):
    X = rng.normal(size=(400, 260))
    fit = bl.Model.from_arrays(X, rng.normal(size=400)).mle()
    named, largest = (fit.plot(terms, ax=Figure().subplots()) for terms in ("x3", None))
    assert_allclose(named.lines[-1].get_xdata(), [fit.coef["x3"]])
    drawn = np.sort(np.abs(largest.lines[-1].get_xdata()))
    assert_allclose(drawn, np.sort(fit.coef.iloc[1:].abs())[-250:])

"""The rows' log likelihoods, as ArviZ gets them."""

import numpy as np
from families import model_of, simulate
from numpy.testing import assert_allclose
from scipy import stats


def test_pointwise_likelihoods_hold_the_offset():
    data = simulate("poisson", 40)[0].assign(exposure=np.linspace(-0.5, 0.5, 40))
    posterior = model_of("poisson", data, offset="exposure").sample(seed=1)
    rate = np.exp(posterior._draws.reported @ np.c_[np.ones(40), data.x0, data.x1].T)
    expected = stats.poisson.logpmf(data.y.to_numpy(), rate * np.exp(data.exposure.to_numpy()))
    assert_allclose(posterior.to_arviz(log_likelihood=True)["log_likelihood"]["y"], expected)

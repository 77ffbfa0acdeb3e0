"""The hurdle negative binomial draws its counts without rejection."""

import numpy as np
import pytest
from scipy import stats

import bayeslin as bl
from bayeslin.data.design.rows import Observed


@pytest.mark.parametrize(("mean", "dispersion"), [(0.01, 300), (0.7, 9), (5, 0.3), (2, 0)])
def test_the_counts_are_scipys_without_their_zeros(mean, dispersion):
    extras, eta = {"dispersion": dispersion, "zero_share": 0.3}, np.full(100_000, np.log(mean))
    family = bl.likelihoods.HurdleNegativeBinomial()
    drawn = family.simulate(np.random.default_rng(0), eta, Observed({}), extras)
    whole = stats.poisson(mean)
    if dispersion:
        whole = stats.nbinom(1 / dispersion, 1 / (1 + dispersion * mean))
    counts = np.arange(30)
    beyond = (drawn > counts[:, None]).mean(axis=1)
    np.testing.assert_allclose(beyond, 0.7 * whole.sf(counts) / whole.sf(0), atol=0.005)

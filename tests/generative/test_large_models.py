"""Generative models on sparse and wide data."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import bayeslin as bl


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_discriminant_analysis_takes_a_sparse_matrix(rng):
    X, y = rng.poisson(0.5, (80, 3)) * 1.0, np.arange(80) % 2
    fit = bl.LDA.from_arrays(sparse.csr_array(X), y).mle()
    assert_allclose(fit.coef, np.c_[X[::2].mean(axis=0), X[1::2].mean(axis=0)])


def test_a_large_generative_model_prints_without_draws_or_a_covariance(rng):
    X, y = rng.poisson(0.5, (40, 1100)), np.arange(40) % 2
    model = bl.NaiveBayes.from_arrays(X, y, features="binary")
    posterior, fit = model.sample(), model.map()
    assert "The moments are exact" in repr(posterior)
    assert "reported" not in vars(posterior._draws)
    assert_allclose(fit.coef[0], ((X[::2] > 0).sum(axis=0) + 1) / 22)
    assert "no standard errors" in repr(fit.summary())
    chances = posterior.predict_proba(X[:5]).max(axis=1)
    assert_allclose(posterior.predict(X[:5], None)["mean"], chances)

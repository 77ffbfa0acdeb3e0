"""Wide and sparse designs give what dense ones do."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import bayeslin as bl
from bayeslin.data.design.matrix import WIDE, Design
from bayeslin.errors import NoEstimateError


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_a_wide_product_skips_the_unused_columns(rng):
    X, coef = rng.normal(size=(3, WIDE + 1)), np.zeros(WIDE + 1)
    coef[[5, WIDE]] = 1, -2
    assert_allclose(Design(X).matvec(coef), X @ coef)


def test_least_squares_on_thin_sparse_columns_is_the_dense_one(rng):
    X = sparse.random_array((3000, 320), density=0.02, format="csr", rng=rng)
    X.data[::50] = 0  # Zeros that are stored.
    y = rng.normal(size=3000)
    fit, dense = (bl.Model.from_arrays(each, y).mle() for each in (X, X.toarray()))
    assert_allclose(fit.coef, dense.coef, atol=1e-9)
    assert_allclose(fit.se, dense.se)


def test_two_factors_of_as_many_levels_are_fitted_as_dense_columns_are(rng):
    data = pd.DataFrame(rng.integers(160, size=(4000, 2)), columns=["a", "b"]).astype("category")
    data["y"] = rng.normal(size=4000)
    X = pd.get_dummies(data[["a", "b"]], drop_first=True).to_numpy(float)
    fit = bl.Model("y ~ a + b", data).mle()
    assert_allclose(fit.coef, np.linalg.lstsq(np.c_[np.ones(4000), X], data.y)[0], atol=1e-9)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_a_few_collinear_flat_columns_are_named_among_many_with_priors(rng, container):
    X = rng.normal(size=(60, 310))
    X[:, 7] = 2 * X[:, 3]
    flat = dict.fromkeys(["x3", "x7"], "uniform")
    settings = {"likelihood": "poisson", "prior_on": flat}
    with pytest.raises(NoEstimateError, match="'x3', 'x7' are collinear"):
        bl.Model.from_arrays(container(X), rng.poisson(2, 60), **settings).map()

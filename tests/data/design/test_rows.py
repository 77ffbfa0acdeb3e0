"""The short cuts that the solvers' passes rely on, against the plain way of doing each."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.svm import SVC

import bayeslin as bl
from bayeslin.data.design.building import build_design
from bayeslin.data.design.matrix import Design
from bayeslin.data.design.r_factor import r_factor
from bayeslin.data.design.rows import Observed, Rows
from bayeslin.solvers.gaussian.reduction import reduced


@pytest.mark.parametrize("period", [2, 5, 10, 20])
def test_a_sample_follows_no_period_of_the_rows(period):
    rows = Rows(Design(np.ones((20_000, 1))), Observed({"y": np.arange(20_000)}))
    chosen = rows.sample(2000).y["y"]
    assert len(np.unique(chosen)) == 2000
    assert np.bincount(chosen % period) == pytest.approx(2000 / period, rel=0.3)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(9000, 3), (700, 80), (1, 3)])
def test_a_design_is_the_shifted_features_in_any_layout(shape, order):
    X = np.asarray(np.random.default_rng(0).normal(size=shape), order=order)
    shift = np.arange(shape[1] + 1.0)
    design, moments = build_design(X, len(X), shift, lambda _, block: block.moments(None))
    expected = np.c_[np.ones(len(X)), X - np.arange(1, shape[1] + 1)]
    np.testing.assert_array_equal(design.matrix, expected)
    np.testing.assert_allclose(moments, [expected.sum(axis=0), np.sum(expected**2, axis=0)])


@pytest.mark.parametrize("store", [np.ascontiguousarray, np.asfortranarray, sparse.csr_array])
def test_every_storage_takes_and_shifts_alike(store):
    X = np.c_[np.arange(1.0, 7), np.eye(6)]
    design = Design(store(X))
    for rows in (slice(1, 4), slice(4, 99), slice(3, 3), slice(None, None, 2), X[:, 0] > 2):
        np.testing.assert_array_equal(design.take(rows).dense(), X[rows])
    for shift in np.eye(7)[:2]:
        np.testing.assert_array_equal(design.shifted(shift).dense(), X + shift)


def test_reduced_rows_can_be_cut_to_some_columns_and_reduced_again():
    X = np.random.default_rng(0).normal(size=(50, 6))
    problem = bl.Model.from_arrays(X[:, 1:], 100 + X[:, 0]).mle()._solution.problem
    part, _ = reduced(problem).restricted(np.arange(3))
    coef, _ = r_factor(part.rows, part.parameters.columns).least_squares()
    design = np.c_[np.ones(50), X[:, 1:3] - part.parameters.columns.shift[1:]]
    np.testing.assert_allclose(coef, np.linalg.lstsq(design, 100 + X[:, 0])[0])


def test_a_wide_hinge_on_many_rows_matches_libsvm():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 900))
    X[-20:] = X[:20]  # So that the rows' span is of lower rank.
    y = X[:, 0] + rng.logistic(size=600) > 0
    prior = {"name": "gaussian", "lam": 100}
    fit = bl.Model.from_arrays(X, y, likelihood="hinge", prior=prior).map()
    peer = SVC(kernel="linear", C=0.01, tol=1e-9).fit(X, y)
    assert fit.engine == "dual coordinate ascent"
    np.testing.assert_allclose(fit.coef, np.r_[peer.intercept_, peer.coef_[0]], atol=1e-5)

"""Large sparse problems against peers and dense solvers, and the note that an optimum has ties."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn import svm

import bayeslin as bl
from bayeslin.solvers.existence.estimates import TIES
from bayeslin.solvers.newton import proximal
from bayeslin.solvers.piecewise import methods

UNIT_NOISE = {"name": "gaussian", "sigma": 1}


def words(rows=600, columns=900, seed=0):
    """Return columns of which some are common and most are rare, and a noisy score."""
    rng = np.random.default_rng(seed)
    where = np.repeat(np.arange(rows), 12), (columns * rng.random(12 * rows) ** 3).astype(int)
    X = sparse.csr_array((rng.exponential(size=12 * rows), where), (rows, columns))
    score = X[:, :20] @ rng.normal(size=20)
    return X, (score - score.mean()) / score.std() + rng.normal(size=rows) / 2


@pytest.mark.parametrize(
    ("likelihood", "prior", "settings"),
    [
        ("bernoulli", {"name": "laplace", "lam": 1}, {}),
        ("bernoulli", {"name": "laplace", "lam": 1e4}, {"intercept": False}),
        ("bernoulli", {"name": "laplace", "lam": 0.01}, {}),
        ("bernoulli", {"name": "laplace", "lam": 1}, {"prior_on": {"Intercept": "laplace"}}),
        ("bernoulli", {"name": "laplace", "lam": 1}, {"prior_on": {"Intercept": "gaussian"}}),
        ("poisson", {"name": "elastic-net", "l1": 2, "l2": 1}, {"offset": np.linspace(-1, 1, 600)}),
        (UNIT_NOISE, {"name": "laplace", "lam": 2}, {"weights": 1 + np.arange(600) % 3}),
        (UNIT_NOISE, {"name": "laplace", "lam": 2}, {"intercept": False}),
    ],
)
def test_proximal_newton_finds_the_dense_optimum(likelihood, prior, settings):
    X, score = words()
    y = {"bernoulli": score > 0, "poisson": np.exp(score).round()}.get(str(likelihood), score)
    found, dense = (
        bl.Model.from_arrays(each, y, likelihood=likelihood, prior=prior, **settings).map()
        for each in (X, X.toarray())
    )
    assert proximal.suits(found._problem)
    assert found.objective == pytest.approx(dense.objective, rel=1e-11)
    np.testing.assert_allclose(found.coef, dense.coef, atol=1e-4)
    np.testing.assert_array_equal(found.coef == 0, dense.coef == 0)


@pytest.mark.parametrize("storage", [sparse.csr_array, np.array])
@pytest.mark.parametrize("mixture", [None, [1, 0], [0.5, 0.5]])
def test_a_mixture_of_used_columns_ties_with_them(storage, mixture):
    X = words()[0].toarray()
    y = X[:, 0] + X[:, 1] + np.random.default_rng(1).normal(size=len(X))
    if mixture:
        X[:, -1] = X[:, :2] @ mixture
    prior = {"name": "laplace", "lam": 5}
    fit = bl.Model.from_arrays(storage(X), y, likelihood=UNIT_NOISE, prior=prior).map()
    assert (TIES in fit.notes) == bool(mixture)


def with_factor(rows, levels):
    rng = np.random.default_rng(0)
    slopes = sparse.diags_array(rng.uniform(1, 2, rows))
    factor = slopes @ sparse.eye_array(levels, format="csr")[np.arange(rows) % levels][:, 1:]
    X = sparse.hstack([rng.normal(3, 1, (rows, 2)), factor], format="csr")
    return X, 1.0 + rng.poisson(3, rows)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    ("likelihood", "prior"),
    [("gaussian", "uniform"), ("gamma", "uniform"), ("poisson", "gaussian"), ("huber", "gaussian")],
)
def test_a_large_factor_has_the_covariance_of_its_dense_form(likelihood, prior, intercept):
    X, y = with_factor(2500, 310)
    settings = {"likelihood": likelihood, "prior": prior, "intercept": intercept}
    found, dense = (bl.Model.from_arrays(each, y, **settings).map() for each in (X, X.toarray()))
    np.testing.assert_allclose(found.to_frame(), dense.to_frame(), rtol=1e-5, atol=1e-6)
    np.testing.assert_allclose(found.cov, dense.cov, rtol=1e-5, atol=1e-8)


def test_standard_errors_of_many_levels_form_no_square():
    fit = bl.Model.from_arrays(*with_factor(20_000, 5000), prior="uniform").map()
    tracemalloc.start()
    fit.summary()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.isfinite(fit.se).all()
    assert peak < 5000**2


def test_a_saved_fit_keeps_the_levels_errors(tmp_path):
    fit = bl.Model.from_arrays(*with_factor(1000, 310), prior="uniform").map()
    fit.save(tmp_path / "fit.nc")
    np.testing.assert_allclose(bl.load(tmp_path / "fit.nc").cov, fit.cov)


def hinge(X, y, lam):
    prior = {"name": "gaussian", "lam": lam}
    return bl.Model.from_arrays(X, y, likelihood="hinge", prior=prior).map()


@pytest.mark.parametrize("lam", [1, 30])
def test_dual_ascent_matches_libsvm(lam):
    X, score = words(1300, 1200)
    X, y = X[np.argsort(score)], np.sort(score) > 0.5
    fit, dense = hinge(X, y, lam), X.toarray()
    peer = svm.SVC(kernel="precomputed", C=1 / lam, tol=1e-7).fit(dense @ dense.T, y)
    assert fit.engine == "dual coordinate ascent"
    assert TIES not in fit.notes
    np.testing.assert_allclose(fit.coef[1:], peer.dual_coef_[0] @ dense[peer.support_], atol=1e-4)


def test_an_intercept_that_no_row_pins_has_ties():
    X, score = words(1300, 1200)
    fit = hinge(X, score > np.median(score), 1e5)  # Every row is inside the margin.
    assert fit.engine == "dual coordinate ascent"
    assert TIES in fit.notes


@pytest.mark.parametrize("copied", [False, True])
def test_the_augmented_lagrangian_notes_a_copied_column(copied, monkeypatch):
    monkeypatch.setattr(methods, "_too_large_to_factorise", lambda _: True)
    X = np.random.default_rng(0).normal(size=(81, 400))
    y = X[:, 0] + X[:, 1] / 2 > 0
    X[:, -1] = X[:, 0 if copied else -1]
    fit = bl.Model.from_arrays(X, y, likelihood="hinge", prior={"name": "laplace", "lam": 12}).map()
    assert fit.engine == "augmented Lagrangian"
    assert (TIES in fit.notes) == copied

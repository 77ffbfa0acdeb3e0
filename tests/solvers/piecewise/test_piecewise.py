"""Absolute error, quantiles and hinges, against linear programming and libsvm."""

import numpy as np
import pytest
from scipy import optimize, sparse
from sklearn import svm

import bayeslin as bl
from bayeslin.solvers.piecewise import interior_point, methods, screening

fit_arrays = bl.Model.from_arrays


def lowest(X, y, below, above, l1):
    """Minimise the sum of below·max(y - eta, 0) + above·max(eta - y, 0) + l1·|w|, by its dual."""
    X = sparse.csr_array(X)
    bounds = np.c_[-above * np.ones(len(y)), below * np.ones(len(y))]
    limits = np.full(2 * X.shape[1], l1)
    dual = optimize.linprog(
        -y, sparse.vstack([X.T, -X.T]), limits, np.ones((1, len(y))), [0], bounds
    )
    return -dual.fun


def quantile_gap(X, y, q=0.5, l1=0.0, weights=None):
    likelihood = {"name": "laplace", "quantile": q, "scale": 1}
    prior = {"name": "laplace", "lam": l1} if l1 else "uniform"
    fit = fit_arrays(X, y, likelihood=likelihood, prior=prior, weights=weights).map()
    coef, weights = fit.coef.to_numpy(), np.ones(len(y)) if weights is None else weights
    residuals = y - coef[0] - X @ coef[1:]
    value = 2 * weights @ (residuals * (q - (residuals < 0))) + l1 * np.abs(coef[1:]).sum()
    assert not ((coef[1:] != 0) & (np.abs(coef[1:]) < 1e-11)).any() or not l1
    return (value - lowest(X, y, 2 * q * weights, 2 * (1 - q) * weights, l1)) / max(value, 1)


@pytest.mark.parametrize("seed", range(40))
def test_random_quantile_regressions_match_linprog(seed):
    rng = np.random.default_rng(seed)
    rows, l1 = rng.integers(15, 120), rng.choice([0, 0.1, 3, 20])
    X = rng.normal(size=(rows, rng.integers(1, 60 if l1 else 8)))
    y = X[:, 0] + rng.standard_cauchy(rows)
    X, y = (np.round(X), np.round(y)) if seed % 2 else (X * 10 ** rng.uniform(-2, 3, X.shape[1]), y)
    weights = 10 ** rng.uniform(-3, 3, rows) if seed % 3 == 0 else None
    assert abs(quantile_gap(X, y, rng.choice([0.5, 0.03, 0.8]), l1, weights)) < 1e-8


@pytest.mark.parametrize("kind", ["plain", "rounded", "rare", "leverage", "tail", "l1"])
def test_screening_many_rows_is_exact(kind):
    rng = np.random.default_rng(0)
    X = rng.standard_cauchy((6000, 4)) if kind == "leverage" else rng.normal(size=(6000, 4))
    X[:, 3] = np.arange(6000) < 3 if kind == "rare" else X[:, 3]
    y = X[:, 0] + rng.standard_t(2, 6000) * (1 + np.abs(X[:, 1]))
    X, y = (np.round(X), np.round(y)) if kind == "rounded" else (X, y)
    assert abs(quantile_gap(X, y, 0.99 if kind == "tail" else 0.5, 100.0 * (kind == "l1"))) < 1e-10


@pytest.mark.parametrize(
    "likelihood", ["hinge", "multiclass-hinge", {"name": "multiclass-hinge", "rule": "max"}]
)
def test_screening_hinges_changes_nothing(likelihood, monkeypatch):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(5000, 3))
    y = (2 * X + rng.gumbel(size=X.shape)).argmax(axis=1) % (2 if likelihood == "hinge" else 3)
    model = fit_arrays(X, y, likelihood=likelihood)
    screened = model.map().objective
    monkeypatch.setattr(
        screening, "minimise", lambda task, theta, _: interior_point.minimise(task, theta)
    )
    assert screened == pytest.approx(model.map().objective, rel=1e-11)


@pytest.mark.parametrize("l1", [0.5, 5])
def test_wide_l1_quantile_regression(l1):
    rng = np.random.default_rng(2)
    X = rng.normal(size=(50, 500))
    assert abs(quantile_gap(X, X[:, :3].sum(axis=1) + rng.normal(size=50), l1=l1)) < 1e-9


def test_absolute_error_with_many_levels():
    rng, level = np.random.default_rng(3), np.arange(6000) % 1100
    X = sparse.hstack(
        [rng.normal(size=(6000, 2)), sparse.eye(1100, format="csr")[level, 1:]]
    ).tocsr()
    assert abs(quantile_gap(X, X @ rng.normal(size=1101) + rng.normal(size=6000))) < 1e-8


@pytest.mark.parametrize("shape", [(200, 3), (60, 700), (2600, 3000)])
@pytest.mark.parametrize("lam", [0.1, 5])
def test_hinge_is_no_worse_than_libsvm(shape, lam):
    rng = np.random.default_rng(4)
    X = sparse.random_array(shape, density=min(1, 8 / shape[1]), rng=rng, format="csr")
    y = np.sign(X @ rng.normal(size=shape[1]) + rng.normal(size=shape[0]))
    fit = fit_arrays(X, y, likelihood="hinge", prior={"name": "gaussian", "lam": lam}).map()
    peer = svm.SVC(kernel="precomputed", C=1 / lam, tol=1e-7).fit((X @ X.T).toarray(), y)
    alpha = peer.dual_coef_[0]
    dual = lam * (np.abs(alpha).sum() - np.sum((alpha @ X[peer.support_]) ** 2) / 2)
    assert fit.objective == pytest.approx(dual, rel=1e-7)


@pytest.mark.parametrize("rule", ["sum", "max"])
def test_the_three_methods_agree_on_a_wide_multiclass_hinge(rule, monkeypatch):
    rng = np.random.default_rng(5)
    X, y = rng.normal(size=(30, 310)), np.arange(30) % 3
    likelihood = {"name": "multiclass-hinge", "rule": rule}
    model = fit_arrays(X, y, likelihood=likelihood, prior={"name": "gaussian", "lam": 300})
    dual = model.map().objective
    monkeypatch.setattr(methods, "_FEW_PARAMETERS", 1000)
    assert model.map().objective == pytest.approx(dual, rel=1e-9)
    monkeypatch.setattr(methods, "_MOST_DENSE", 0)
    assert model.map().objective == pytest.approx(dual, rel=1e-8)


@pytest.mark.parametrize("seed", range(12))
def test_l1_hinge_matches_linprog_with_exact_zeros(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(70, 400 if seed < 3 else 12)).round(seed % 2)
    y, lam = np.sign(X[:, 0] + rng.normal(size=70)), rng.choice([0.5, 4, 12])
    fit = fit_arrays(X, y, likelihood="hinge", prior={"name": "laplace", "lam": lam}).map()
    assert fit.objective == pytest.approx(lowest(X, y, 1.0 * (y > 0), 1.0 * (y < 0), lam), rel=1e-9)
    assert not ((fit.coef.iloc[1:] != 0) & (fit.coef.iloc[1:].abs() < 1e-9)).any()


@pytest.mark.parametrize(("y", "tied"), [([1.0, 2, 4, 9], True), ([1.0, 2, 4, 9, 11], False)])
def test_the_median_of_an_even_count_is_one_of_many(y, tied):
    fit = bl.Model("y ~ 1", {"y": y}, likelihood="laplace").mle()
    assert 2 <= fit.coef.iloc[0] <= 4 + 1e-12
    assert any("others" in note for note in fit.notes) == tied

"""Subset selection against trying every subset, and spike-and-slab against dense algebra."""

import pickle
from itertools import compress, product

import numpy as np
import pandas as pd
import pytest
from families import FAMILIES, model_of, simulate
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

import bayeslin as bl
from bayeslin.samplers.base import Request
from bayeslin.samplers.gaussian import spike_slab
from bayeslin.samplers.gaussian.slab import Slab


def correlated(rows, columns, seed=0, signal=(1.0, -0.7, 0.4)):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns)) + rng.normal(size=(rows, 1))
    return X, 2 + X[:, : len(signal)] @ signal + rng.normal(size=rows)


def l0(X, y, lam=None, sigma=None, **others):
    likelihood = bl.likelihoods.Gaussian(sigma=sigma)
    return bl.Model.from_arrays(X, y, likelihood=likelihood, prior=bl.priors.L0(lam), **others)


def masks(count):
    return np.array(list(product([False, True], repeat=count)))


def gaussian_objective(X, y, used, lam, sigma):
    Z = np.c_[np.ones(len(y)), X[:, used]]
    residuals = y - Z @ np.linalg.lstsq(Z, y)[0]
    return lam * sum(used) - stats.norm.logpdf(residuals, 0, sigma or residuals.std()).sum()


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.floats(0, 3), st.sampled_from([None, 0.5]), st.booleans())
def test_least_squares_is_exact(seed, lam, sigma, collinear):
    X, y = correlated(14, 7, seed)
    if collinear:
        X[:, 5], X[:, 6] = X[:, 0] - X[:, 1], 3.3
    best = min(gaussian_objective(X, y, used, lam, sigma) for used in masks(7))
    fit = l0(X, y, lam, sigma).map()
    assert fit.objective == pytest.approx(best)
    assert fit.engine == "branch and bound"


@pytest.mark.parametrize("family", bl.likelihoods.Likelihood.registry)
def test_every_family_finds_the_best_subset(family):
    data = simulate(family, 60, 3)[0]

    def objective(used):
        formula = " + ".join(["y ~ 1", *compress(["x0", "x1", "x2"], used)])
        try:
            fit = bl.Model(formula, data, likelihood=FAMILIES[family]).mle()
        except bl.NoEstimateError:  # Without its columns, a hurdle's dispersion can run away.
            return np.inf
        return fit.objective + 2 * sum(used) * (fit.coef.shape[1] if fit.coef.ndim > 1 else 1)

    fit = model_of(family, data, prior=bl.priors.L0(2)).map()
    assert fit.objective == pytest.approx(min(map(objective, masks(3))))


def test_a_pair_that_only_works_together_is_found():
    X, _ = correlated(100, 28)
    X[:, 1] = X[:, 0] + 0.01 * X[:, 1]
    fit = l0(X, 100 * (X[:, 1] - X[:, 0]) + np.random.default_rng(1).normal(0, 0.01, 100), 8).map()
    assert np.flatnonzero(fit.coef).tolist() == [0, 1, 2]


def test_many_columns_are_searched_until_no_swap_helps():
    X, y = correlated(40, 70)
    fit = l0(X, y, sigma=1).map()
    used, flips, lam = fit.coef.to_numpy()[1:] != 0, np.eye(70, dtype=bool), np.log(70)
    moves = [*flips, *(out | into for out in flips[used] for into in flips[~used])]
    assert fit.objective == pytest.approx(gaussian_objective(X, y, used, lam, 1))
    assert min(gaussian_objective(X, y, used ^ move, lam, 1) for move in moves) > fit.objective
    assert "Not proven" in str(fit)
    with pytest.raises(bl.NoEstimateError, match="Fix sigma"):
        l0(X, y).map()


def test_an_exact_fit_takes_the_fewest_columns():
    X, _ = correlated(30, 6)
    fit = l0(X, 1 + 2 * X[:, 3]).map()
    np.testing.assert_allclose(fit.coef, [1, 0, 0, 0, 2, 0, 0])


def test_terms_with_their_own_prior_stay():
    X, y = correlated(50, 5)
    for own in ("uniform", {"name": "gaussian", "lam": 3}):
        fit = l0(X, y, 1000, prior_on={"x4": own}).map()
        alone = bl.Model.from_arrays(X[:, 4:], y, prior=own).map()
        np.testing.assert_allclose(fit.coef[fit.coef != 0], alone.coef, rtol=1e-6)
        assert fit.objective == pytest.approx(alone.objective)


def test_a_separating_column_is_refused_only_if_it_is_worth_its_charge():
    data = simulate("bernoulli", 100)[0]
    data["x2"] = 1.0 * (data.index.isin(data.index[data.y == 1][:3]))
    assert model_of("bernoulli", data, prior=bl.priors.L0(5)).map().coef["x2"] == 0
    with pytest.raises(bl.NoEstimateError, match="x2"):
        model_of("bernoulli", data, prior=bl.priors.L0(0.5)).map()


def test_the_fit_counts_what_it_uses_and_points_to_the_posterior():
    X, y = correlated(200, 8, signal=(1, -1))
    fit, chosen = l0(X, y, 5).map(), bl.Model.from_arrays(X[:, :2], y).mle()
    assert (fit.loglik, fit.aic, fit.bic) == pytest.approx((chosen.loglik, chosen.aic, chosen.bic))
    assert fit.se.isna().all()
    assert "sample()" in str(fit)


def dense_log_evidence(X, y, used, sigma):
    """Integrate the intercept out by projection, and the rest as a multivariate t or normal."""
    n, Z = len(y), np.c_[np.ones(len(y)), X]
    s2 = sigma**2 if sigma else np.linalg.lstsq(Z, y)[1][0] / (n - Z.shape[1])
    basis = np.linalg.svd(np.ones((1, n)))[2][1:]
    scaled = basis @ (X * 10 * y.std() / X.std(axis=0))[:, used]
    shape = s2 * np.eye(n - 1) + scaled @ scaled.T
    if sigma:
        return stats.multivariate_normal(cov=shape).logpdf(basis @ y) - np.log(n) / 2
    density = stats.multivariate_t(shape=shape * (1 + sum(used) / 2), df=2)
    return density.logpdf(basis @ y) - np.log(n) / 2


@pytest.mark.parametrize("sigma", [None, 0.9])
def test_enumeration_gives_the_evidence_and_inclusion(sigma):
    (X, y), every = correlated(25, 4), masks(4)
    prior = stats.bernoulli.logpmf(every, special.expit(-0.5)).sum(axis=1)
    log_joint = prior + [dense_log_evidence(X, y, used, sigma) for used in every]
    posterior = l0(X, y, 0.5, sigma).sample(seed=0)
    assert posterior.log_evidence == pytest.approx(special.logsumexp(log_joint))
    np.testing.assert_allclose(posterior.inclusion, [1, *special.softmax(log_joint) @ every])


def test_a_certain_subset_has_the_gauss_gamma_posterior():
    X, y = correlated(20, 2, signal=(9, -7))
    ours, exact = l0(X, y).sample(5000, seed=0), bl.Model.from_arrays(X, y, prior="gauss-gamma")
    exact = exact.sample(seed=0)
    np.testing.assert_allclose((ours._vector - exact._vector) / exact._spread, 0, atol=0.03)
    np.testing.assert_allclose(ours._spread, exact._spread, rtol=0.03)


def test_gibbs_agrees_with_enumeration():
    X, y = correlated(40, 12)
    X[:, 11] = X[:, 0] + 0.01 * X[:, 11]
    exact = l0(X, y, 0.5).sample(seed=0)
    draws = spike_slab.by_gibbs(Slab(exact._problem), Request(2000, 4, np.random.default_rng(0)))
    assert draws.fault is None
    np.testing.assert_allclose((draws.reported != 0).mean((0, 1))[:-1], exact.inclusion, atol=0.03)
    assert abs(draws.evidence().value - exact.log_evidence) < 4 * draws.evidence().se < 0.1


def test_wide_data_with_coefficients_that_are_always_zero(tmp_path):
    X, y = correlated(60, 150, signal=(3, -3))
    posterior = l0(X, y).sample(seed=0)
    assert posterior.diagnostics.passed
    assert (posterior.sd == 0).any()
    assert posterior.inclusion.index[posterior.inclusion > 0.5].tolist() == [
        "Intercept",
        "x0",
        "x1",
    ]
    averaged = posterior.coef.iloc[0] + X @ posterior.coef.iloc[1:]
    np.testing.assert_allclose(posterior.predict(X)["mean"], averaged)
    posterior.save(tmp_path / "fit.nc")
    for again in (bl.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(posterior))):
        pd.testing.assert_series_equal(again.inclusion, posterior.inclusion)


def test_copies_of_a_column_share_an_exact_fit():
    X, _ = correlated(60, 25)
    X[:, 1] = X[:, 0]
    inclusion = l0(X, 1 + X[:, 0] - X[:, 2]).sample(seed=0).inclusion
    np.testing.assert_allclose(inclusion[:5], [1, 0.5, 0.5, 1, 0], atol=0.04)


def test_weights_are_copies():
    (X, y), counts = correlated(20, 5), np.arange(20) % 3 + 1
    models = l0(X, y, weights=counts), l0(X.repeat(counts, 0), y.repeat(counts))
    assert models[0].map().objective == pytest.approx(models[1].map().objective)
    evidences = [model.sample(10).log_evidence for model in models]
    assert evidences[0] == pytest.approx(evidences[1])


def test_compare_fills_what_it_can():
    model = l0(*correlated(30, 4))
    assert "gradients" in " ".join(str(model.compare(seed=0)).split())
    for refused in (
        model.to_pymc,
        lambda: model.sample(engine="hmc"),
        lambda: model.map(solver="sgd"),
    ):
        with pytest.raises(bl.SpecError):
            refused()

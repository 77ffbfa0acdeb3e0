"""Changes of basis through a whole model: their memory, kernel ridge, and Gaussian processes."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel

import bayeslin as bl

rng = np.random.default_rng(0)
DATA = pd.DataFrame(rng.uniform(-2, 2, (60, 2)), columns=["a", "b"])
DATA["y"] = np.sin(2 * DATA.a) + DATA.b**2 / 2 + rng.normal(0, 0.3, 60)
DATA["inside"] = DATA.a**2 + DATA.b**2 < 2
NEW = pd.DataFrame({"a": [0.1, 1.9, 2.6, 4, 30], "b": [-0.4, 1.9, 0, -3, 30]})
X = DATA[["a", "b"]]
NOISE = {"name": "gaussian", "sigma": 0.3}
Z = special.ndtri(0.975)


def sd_of_mean(table):
    return (table.mean_upper - table.mean_lower) / (2 * Z)


@pytest.mark.parametrize(
    "basis",
    [
        "poly(a, 3)",
        "bs(a, df=5) + scale(b)",
        "cr(a, df=4) + cc(b, df=4)",
        "rbf(a, b, centers=8)",
        "kernel(scale(a), b)",
        "kernel(a, b, kind='polynomial', rank=5)",
    ],
)
def test_a_basis_remembers_its_training_rows(basis, tmp_path):
    fit = bl.Model(f"y ~ {basis}", DATA, likelihood=NOISE).map()
    together = fit.predict(pd.concat([DATA, NEW]))
    assert stats.norm(together["mean"][:60], 0.3).logpdf(DATA.y).sum() == pytest.approx(fit.loglik)
    fit.save(tmp_path / "fit.nc")
    for copy in (fit, bl.load(tmp_path / "fit.nc")):
        assert_allclose(copy.predict(NEW.iloc[[2]]), together.iloc[[62]], rtol=1e-6)


@pytest.mark.parametrize("rows", [6, 60])
@pytest.mark.parametrize("kind", ["linear", "polynomial", "rbf"])
def test_kernel_ridge_is_scikit_learns(kind, rows):
    formula, prior = f"y ~ 0 + kernel(a, b, kind='{kind}')", {"name": "gaussian", "lam": 2}
    fit = bl.Model(formula, DATA[:rows], likelihood=NOISE, prior=prior).map()
    peer = KernelRidge(alpha=2 * 0.3**2, kernel=kind).fit(X[:rows], DATA.y[:rows])
    assert_allclose(fit.predict(NEW)["mean"], peer.predict(NEW), rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("rows", [6, 60])
@pytest.mark.parametrize(
    ("options", "kernel"),
    [
        ("gamma=2", kernels.RBF(0.5)),
        ("kind='polynomial', gamma=1", kernels.DotProduct(1) ** 3),
        ("kind='linear'", kernels.DotProduct(0, "fixed")),
    ],
)
def test_the_posterior_is_the_gaussian_processs_near_and_far(options, kernel, rows):
    formula, prior = f"y ~ 0 + kernel(a, b, {options})", {"name": "gaussian", "scale": 1.5}
    table = bl.Model(formula, DATA[:rows], likelihood=NOISE, prior=prior).sample().predict(NEW)
    peer = GaussianProcessRegressor(1.5**2 * kernel, alpha=0.3**2, optimizer=None)
    mean, sd = peer.fit(X[:rows], DATA.y[:rows]).predict(NEW, return_std=True)
    assert_allclose(table["mean"], mean, rtol=1e-6, atol=1e-7)
    assert_allclose(sd_of_mean(table), sd, rtol=1e-6)
    assert_allclose((table.pred_upper - table["mean"]) / Z, np.hypot(sd, 0.3), rtol=1e-6)


def test_the_evidence_is_the_gaussian_processs():
    prior = {"name": "gaussian", "lam": 1}
    posterior = bl.Model("y ~ 0 + kernel(a, b)", DATA, likelihood=NOISE, prior=prior).sample()
    marginal = stats.multivariate_normal(cov=rbf_kernel(X) + 0.3**2 * np.eye(60))
    assert posterior.log_evidence == pytest.approx(marginal.logpdf(DATA.y))


def test_nystrom_returns_to_the_prior_far_from_the_data():
    prior = {"name": "gaussian", "scale": 2}
    model = bl.Model("y ~ 0 + kernel(a, b, rank=12)", DATA, likelihood=NOISE, prior=prior)
    far = model.sample().predict(NEW.tail(1))
    assert_allclose([far["mean"], sd_of_mean(far)], [[0], [2]], atol=1e-9)


def test_without_the_remainder_a_short_basis_has_an_mle():
    fit = bl.Model("y ~ kernel(a, b, rank=12, remainder=False)", DATA).mle()
    assert len(fit.coef) == 13
    assert fit.score(DATA) < DATA.y.var() / 3


@pytest.mark.parametrize("likelihood", ["bernoulli", "hinge", "softmax"])
def test_a_kernel_lets_any_classifier_draw_a_circle(likelihood):
    settings = {"likelihood": likelihood, "prior": {"name": "gaussian", "lam": 0.1}}
    curved, straight = (
        bl.Model(f"inside ~ {terms}", DATA, **settings).map().score(DATA, metric="error_rate")
        for terms in ("kernel(a, b)", "a + b")
    )
    assert curved < 0.05 < 0.25 < straight


def test_a_kernel_classifier_is_unsure_far_from_the_data():
    prior = {"name": "gaussian", "scale": 1}
    model = bl.Model("inside ~ 0 + kernel(a, b)", DATA[:20], likelihood="bernoulli", prior=prior)
    far = model.sample(seed=0).predict(NEW.tail(1)).iloc[0]
    assert_allclose(special.logit([far.mean_lower, far.mean_upper]), [-Z, Z], atol=0.25)

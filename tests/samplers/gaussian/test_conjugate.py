"""The conjugate engine against the textbook's matrix formulas."""

from itertools import product

import numpy as np
import pytest
from scipy import special, stats

import bayeslin as bl

SHAPES = [(30, 3), (6, 9), (20, 260)]


def data(rows, columns):
    rng = np.random.default_rng(rows)
    X = rng.normal(1, 2, (rows, columns))
    return X, 2 + X[:, 0] + rng.normal(size=rows)


def assert_draws_have_the_moments(posterior):
    draws = posterior._draws.reported.reshape(4000, -1)
    assert np.abs((draws.mean(axis=0) - posterior._vector) / posterior._spread).max() < 0.07
    assert draws.std(axis=0) == pytest.approx(posterior._spread, rel=0.1)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("intercept", [False, True])
def test_gauss_gamma(shape, intercept):
    (X, y), prior = (
        data(*shape),
        {"name": "gauss-gamma", "lam": 2, "mean": 0.3, "shape": 3, "rate": 4},
    )
    posterior = bl.Model.from_arrays(X, y, intercept=intercept, prior=prior).sample(seed=1)
    A = np.c_[np.ones((len(y), int(intercept))), X]
    lam = np.r_[[0] * intercept, np.full(shape[1], 2.0)]
    precision = A.T @ A + np.diag(lam)
    mean = np.linalg.solve(precision, A.T @ y + 0.3 * lam)
    a = 3 + (len(y) - intercept) / 2
    b = 4 + (np.sum((y - A @ mean) ** 2) + lam @ (mean - 0.3) ** 2) / 2
    volume = (
        shape[1] * np.log(2) - np.linalg.slogdet(precision)[1] - (2 * a - 6) * np.log(2 * np.pi)
    )
    gammas = 3 * np.log(4) - a * np.log(b) + special.gammaln(a) - special.gammaln(3)

    form = posterior.closed_form
    assert [form["shape"], form["rate"]] == pytest.approx([a, b])
    np.testing.assert_allclose(form["precision"], precision, atol=1e-8)
    np.testing.assert_allclose([form["mean"], posterior.coef], [mean, mean], atol=1e-9)
    np.testing.assert_allclose(posterior.sd**2, b / (a - 1) * np.diag(np.linalg.inv(precision)))
    assert posterior.extras["sigma"] == pytest.approx(stats.invgamma(a, scale=b).expect(np.sqrt))
    assert posterior.log_evidence == pytest.approx(volume / 2 + gammas)
    assert_draws_have_the_moments(posterior)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("sigma", [0.7, None])
def test_gaussian_prior(shape, sigma):
    (X, y), normal = data(*shape), {"name": "gaussian", "scale": 0.5}
    precision = np.linspace(0.5, 2, len(y))
    posterior = bl.Model.from_arrays(
        X,
        y,
        likelihood={"name": "gaussian", "sigma": sigma, "precision": precision},
        prior=normal,
        prior_on={"Intercept": normal} | ({} if sigma else {"sigma": {"name": "gamma", "rate": 2}}),
    ).sample(seed=1)
    A, means, squares, log_joint = np.c_[np.ones(len(y)), X], [], [], []
    for s in [sigma] if sigma else np.exp(np.arange(-12, 3, 0.05)):
        marginal = A @ A.T / 4 + np.diag(s**2 / precision)
        gain = np.linalg.solve(marginal, A).T / 4
        means.append(gain @ y)
        squares.append(means[-1] ** 2 + (1 - np.sum(gain * A.T, axis=1)) / 4)
        prior = 0 if sigma else stats.gamma.logpdf(s, 2, scale=0.5) + np.log(0.05 * s)
        misfit = y @ np.linalg.solve(marginal, y) + np.linalg.slogdet(2 * np.pi * marginal)[1]
        log_joint.append(prior - misfit / 2)
    weights = special.softmax(log_joint)
    np.testing.assert_allclose(posterior.coef, weights @ means, atol=1e-7)
    np.testing.assert_allclose(posterior.sd**2, weights @ squares - (weights @ means) ** 2, 1e-6)
    assert posterior.log_evidence == pytest.approx(special.logsumexp(log_joint))
    assert (posterior.closed_form is None) == (sigma is None)
    assert_draws_have_the_moments(posterior)


def test_flat_priors_give_students_t():
    X, y = data(14, 2)
    model = bl.Model.from_arrays(X, y, prior="uniform")
    fit, posterior = model.mle(), model.sample(seed=1)
    np.testing.assert_allclose(posterior.coef, fit.coef)
    np.testing.assert_allclose(posterior.sd, fit.se * np.sqrt(11 / 8))  # Flat on sigma: 10 df.
    estimated = model.sample(seed=1, engine="metropolis")
    assert estimated.log_evidence == pytest.approx(posterior.log_evidence, abs=0.015)


@pytest.mark.parametrize(
    ("engine", "shape"),
    [("metropolis", SHAPES[0]), *product(["hmc", "gibbs"], SHAPES[:2])],
)
@pytest.mark.parametrize(
    "priors",
    [
        {"prior": {"name": "gauss-gamma", "lam": 2, "shape": 6, "rate": 4}},
        {
            "prior": {"name": "gaussian", "scale": 0.3},
            "prior_on": {"sigma": {"name": "gamma", "shape": 6, "rate": 4}},
        },
    ],
)
def test_markov_engines_find_the_closed_form(engine, shape, priors):
    model = bl.Model.from_arrays(*data(*shape), **priors)
    exact, found = model.sample(seed=1), model.sample(2500, seed=1, engine=engine)
    assert np.abs((found._vector - exact._vector) / exact._spread).max() < 0.08
    assert found._spread == pytest.approx(exact._spread, rel=0.08)
    assert found.log_evidence == pytest.approx(exact.log_evidence, abs=0.02)


@pytest.mark.parametrize("prior", ["horseshoe", {"name": "laplace", "lam": "learn"}], ids=str)
def test_gibbs_and_hmc_agree_on_a_learnt_scale(prior):
    model = bl.Model.from_arrays(*data(15, 4), prior=prior)
    gibbs, hmc = (model.sample(seed=1, engine=name)._draws.reported for name in ("gibbs", "hmc"))
    below = np.mean(gibbs < np.median(hmc, axis=(0, 1)), axis=(0, 1))
    assert np.abs(below - 0.5).max() < 0.06

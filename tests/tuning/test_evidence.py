import numpy as np
import pytest
from families import model_of
from scipy import optimize, special, stats

import bayeslin as bl


def regression(rows, columns):
    rng = np.random.default_rng(2)
    X = rng.normal(size=(rows, columns)) * np.geomspace(2, 0.1, columns)
    return X, X @ np.resize([1, -1], columns) + 2 * rng.normal(size=rows)


@pytest.mark.parametrize("columns", [5, 45])
def test_ridge_maximises_the_density_of_y(columns):
    X, y = regression(40, columns)

    def log_density(lam, sigma):
        return stats.multivariate_normal(cov=sigma**2 * np.eye(40) + X @ X.T / lam).logpdf(y)

    prior = {"name": "gaussian", "lam": "evidence"}
    tuning = bl.Model.from_arrays(X, y, prior=prior, intercept=False).tuning
    best = optimize.minimize(lambda logs: -log_density(*np.exp(logs)), [0, 0], tol=1e-7)
    np.testing.assert_allclose([tuning.lam, tuning.held["sigma"]], np.exp(best.x), rtol=1e-3)
    assert tuning.scores[40] == pytest.approx(log_density(tuning.lams[40], tuning.held["sigma"]))


def test_gauss_gamma_maximises_the_evidence_that_its_posterior_reports():
    model = model_of("gaussian-precision", prior={"name": "gauss-gamma", "lam": "evidence"})

    def evidence(lam):
        return model.replace(prior={"name": "gauss-gamma", "lam": lam}).sample(seed=0).log_evidence

    tuning = model.tuning
    assert not tuning.held
    assert tuning.scores[50] == pytest.approx(evidence(tuning.lams[50]))
    assert evidence(tuning.lam * 0.98) < evidence(tuning.lam) > evidence(tuning.lam * 1.02)


@pytest.mark.parametrize("name", ["gaussian", "laplace"])
@pytest.mark.parametrize("family", ["gaussian", "bernoulli", "laplace"])
def test_the_curve_is_close_to_quadrature(family, name):
    rng = np.random.default_rng(3)
    X = rng.normal(size=(100, 2))
    y = X @ [0.9, -0.1] + rng.logistic(size=100)
    w = np.stack(np.meshgrid(*[np.linspace(-2.5, 2.5, 251)] * 2), axis=-1).reshape(-1, 2)
    eta = w @ X.T
    likelihood, y, log_likelihood = {
        "gaussian": ({"sigma": 2}, y, lambda: stats.norm.logpdf(y, eta, 2)),
        "laplace": ({"scale": 1.5}, y, lambda: -np.abs(y - eta) / 1.5 - np.log(3)),
        "bernoulli": ({}, y > 0, lambda: -np.log1p(np.exp(np.where(y, -eta, eta)))),
    }[family]
    log_likelihood = log_likelihood().sum(axis=1)

    def evidence(lam):
        prior = stats.norm(0, lam**-0.5) if name == "gaussian" else stats.laplace(0, 1 / lam)
        return special.logsumexp(log_likelihood + prior.logpdf(w).sum(axis=1)) + 2 * np.log(0.02)

    settings = {"likelihood": {"name": family} | likelihood, "intercept": False}
    tuning = bl.Model.from_arrays(X, y, prior={"name": name, "lam": "evidence"}, **settings).tuning
    best = optimize.minimize_scalar(lambda log: -evidence(np.exp(log)), bounds=(-3, 4))
    assert evidence(tuning.lam) > -best.fun - 0.05  # The peak is flat, so judge by its height.
    # The bound lies a little low, and the Laplace likelihood's curvature is only the expected one.
    tolerance = 0.05 + 0.15 * (name == "laplace") + 0.3 * (family == "laplace")
    assert tuning.scores.max() == pytest.approx(-best.fun, abs=tolerance)


@pytest.mark.parametrize("columns", [5, 45])
def test_the_normal_fit_is_exact_where_the_posterior_is_normal(columns):
    X, y = regression(40, columns)
    prior, weak = {"name": "gaussian", "lam": "evidence"}, {"name": "gaussian", "scale": 1e3}
    model = bl.Model.from_arrays(X, y, likelihood={"name": "gaussian", "sigma": 2}, prior=prior)
    exact, fitted = model.tuning, model.replace(prior_on={"Intercept": weak}).tuning
    assert "approximation" in fitted.method
    assert fitted.lam == pytest.approx(exact.lam, rel=0.05)
    flat_to_weak = stats.norm.logpdf(0, scale=1e3)
    assert fitted.scores.max() - flat_to_weak == pytest.approx(exact.scores.max(), abs=0.03)


def test_the_laplace_rate_of_simulated_coefficients_is_recovered():
    rng = np.random.default_rng(4)
    X, w = rng.normal(size=(300, 100)), rng.laplace(0, 0.1, 100)
    model = bl.Model.from_arrays(
        X, X @ w + rng.normal(size=300), prior=bl.priors.Laplace("evidence")
    )
    assert model.tuning.lam == pytest.approx(1 / np.abs(w).mean(), rel=0.2)
    assert model.tuning.held["sigma"] == pytest.approx(1, rel=0.1)


def test_the_peak_is_found_beyond_the_lam_that_zeroes_the_map():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 400))
    y = X[:, :3] @ [3, -2, 2] + rng.normal(size=40)
    tuning = bl.Model.from_arrays(X, y, prior=bl.priors.Laplace("evidence")).tuning
    assert tuning.scores[0] < tuning.scores.max() > tuning.scores[-1]


@pytest.mark.parametrize(("family", "why"), [("hinge", "not a likelihood"), ("noisy-or", "bounds")])
def test_a_model_without_one_points_to_cross_validation(family, why):
    with pytest.raises(bl.SpecError, match=f"{why}.*lam='cv'"):
        model_of(family, prior={"name": "gaussian", "lam": "evidence"}).compare(find_map=False)

"""A Gaussian prior with a covariance matrix, against closed forms and a general optimiser."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import bayeslin as bl

PLANT = bl.datasets.load("stackloss")
NAMES = ["air_flow", "water_temp", "acid_conc"]
MEAN = np.array([0.5, 1.0, -0.2])
COV = np.array([[0.04, -0.03, 0.01], [-0.03, 0.09, 0], [0.01, 0, 0.01]])
PRIOR = {"name": "gaussian", "mean": MEAN, "cov": COV}


def test_the_posterior_and_the_evidence_are_exact_under_gaussian_noise(tmp_path):
    on = {"Intercept": {"name": "gaussian", "scale": 30}}
    noise = {"name": "gaussian", "sigma": 3}
    model = bl.Model("stack_loss ~ .", PLANT, likelihood=noise, prior=PRIOR, prior_on=on)
    X, y = np.c_[np.ones(21), PLANT[NAMES]], PLANT.stack_loss
    mean, cov = np.r_[0, MEAN], np.pad(COV, (1, 0)) + np.diag([900.0, 0, 0, 0])
    after = np.linalg.inv(X.T @ X / 9 + np.linalg.inv(cov))
    model.sample(seed=1).save(tmp_path / "fit.nc")
    posterior = bl.load(tmp_path / "fit.nc")
    np.testing.assert_allclose(posterior.coef, after @ (X.T @ y / 9 + np.linalg.solve(cov, mean)))
    np.testing.assert_allclose(posterior.sd, np.sqrt(after.diagonal()))
    marginal = stats.multivariate_normal(X @ mean, X @ cov @ X.T + 9 * np.eye(21))
    assert float(model.sample(seed=1).log_evidence) == pytest.approx(marginal.logpdf(y))
    assert bl.Spec.from_dict(model.spec.to_dict()) == model.spec


def test_the_mode_under_another_likelihood_with_labels_in_another_order():
    data, back = PLANT.assign(high=1 * (PLANT.stack_loss > 14)), NAMES[::-1]
    mean, cov = pd.Series(MEAN, NAMES)[back], pd.DataFrame(COV, NAMES, NAMES).loc[back, back]
    stated = bl.priors.Gaussian(mean=mean, cov=cov)
    fit = bl.Model(f"high ~ {' + '.join(NAMES)}", data, likelihood="bernoulli", prior=stated).map()
    X = (data[NAMES] - data[NAMES].mean()).to_numpy()

    def gradient(at):
        residual = special.expit(at[0] + X @ at[1:]) - data.high
        return np.r_[residual.sum(), X.T @ residual + np.linalg.solve(COV, at[1:] - MEAN)]

    np.testing.assert_allclose(fit.coef[NAMES], optimize.fsolve(gradient, np.zeros(4))[1:], 1e-6)


def test_a_term_keeps_its_covariance_beside_the_default_prior():
    stated = {"name": "gaussian", "mean": MEAN[:2], "cov": COV[:2, :2]}
    term = "poly(air_flow, 2, raw=True)"
    model = bl.Model(
        f"stack_loss ~ {term} + water_temp * acid_conc", PLANT, prior_on={term: stated}
    )
    draws = (
        model.prior_predictive(4000, seed=1)["prior"]["coef"].to_numpy().reshape(4000, -1)[:, 1:3]
    )
    np.testing.assert_allclose(draws.mean(axis=0), MEAN[:2], atol=0.015)
    np.testing.assert_allclose(np.cov(draws.T), COV[:2, :2], rtol=0.1)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"cov": -COV}, "positive definite"),
        ({"cov": np.triu(COV)}, "symmetric"),
        ({"cov": COV[:2]}, "square matrix"),
        ({"cov": "wide"}, "square matrix"),
        ({"mean": MEAN[:2]}, "differ in length"),
        ({"mean": 0, "cov": np.eye(4)}, "4 entries, but covers 3"),
        ({"mean": pd.Series(MEAN, ["a", "b", "c"])}, "entries for"),
        ({"lower": 0}, "bounds"),
    ],
)
def test_a_covariance_that_cannot_serve_is_refused(change, reason):
    with pytest.raises(bl.SpecError, match=reason):
        bl.Model("stack_loss ~ .", PLANT, prior=PRIOR | change)

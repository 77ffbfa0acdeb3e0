"""The engine for more columns than rows, against weighted draws of the prior and closed forms."""

import calibration
import families
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special, stats

import bayeslin as bl
from bayeslin._utils.threads import computing
from bayeslin.data.design.matrix import Design
from bayeslin.samplers.base import DeclinedError, Request
from bayeslin.samplers.target.density import Target
from bayeslin.samplers.wide.engine import WIDE
from bayeslin.samplers.wide.latent import LatentModel, mixtures
from bayeslin.samplers.wide.reference import Reference
from bayeslin.samplers.wide.sites import Sites
from bayeslin.samplers.wide.swaps import Swaps

X = np.random.default_rng(0).normal(size=(4, 9)) * [3, *[1] * 8]
LEVELS = 0.1, 0.5, 0.9


def assert_matches(posterior, values, log_weights):
    """Each of the draws' quantiles has the weight below it that it should."""
    weights, draws = special.softmax(log_weights), posterior._draws.reported
    assert 1 / (weights @ weights) > 2000
    for level, quantile in zip(LEVELS, np.quantile(draws, LEVELS, axis=(0, 1)), strict=True):
        np.testing.assert_allclose(weights @ (values < quantile), level, atol=0.045)


@pytest.mark.parametrize("prior", ["gaussian", "laplace", "student", "learn", "horseshoe"])
def test_logistic_draws_match_weighted_draws_of_the_prior(prior):
    rng, count, y = np.random.default_rng(1), 100_000, np.array([1, 0, 0, 1])
    spec, draw = calibration.PRIORS[prior]
    learns = prior in ("learn", "horseshoe")
    scale = np.abs(rng.normal(0, calibration.SCALE, count))
    slopes = draw(rng, np.tile(X, count), scale.repeat(9)).reshape(count, 9)
    values = np.c_[rng.normal(0, calibration.SCALE, count), slopes, scale][:, : 10 + learns]
    eta = values[:, :1] + slopes @ X.T
    prior_on = {"Intercept": calibration.NORMAL} | (calibration.GLOBAL_SCALE if learns else {})
    model = bl.Model.from_arrays(X, y, likelihood="bernoulli", prior=spec, prior_on=prior_on)
    log_weights = special.log_expit(eta * (2 * y - 1)).sum(axis=1)
    assert_matches(model.sample(seed=1, engine="wide"), values, log_weights)


def test_large_counts_with_a_flat_intercept_and_a_learnt_scale():
    # Under a flat prior, exp(eta) is gamma. Weighting by the marginal prior of eta corrects that.
    rng, count, y = np.random.default_rng(1), 40_000, np.array([30, 900, 4, 200])
    eta, scale = np.log(rng.gamma(y, size=(count, 4))), np.abs(rng.normal(0, 0.7, (count, 1)))
    contrasts = np.diff(np.eye(4), axis=0)
    A, gaps = contrasts @ X, eta @ contrasts.T
    log_weights = stats.multivariate_normal(cov=A @ A.T).logpdf(gaps / scale)
    slopes = scale * rng.normal(size=(count, 9))
    slopes += (gaps - slopes @ A.T) @ np.linalg.pinv(A).T
    values = np.c_[eta[:, 0] - slopes @ X[0], slopes, scale]
    prior = {"name": "gaussian", "lam": "learn"}
    prior_on = {"Intercept": "uniform"} | calibration.GLOBAL_SCALE
    model = bl.Model.from_arrays(X, y, likelihood="poisson", prior=prior, prior_on=prior_on)
    posterior = model.sample(seed=1, engine="wide")
    assert_matches(posterior, values, log_weights - 3 * np.log(scale[:, 0]))


def test_a_scale_that_the_rows_cannot_fix_has_no_funnel():
    # Given sigma, eta is y less Student's noise, weighted by its marginal prior.
    rng, count, y = np.random.default_rng(1), 40_000, np.array([3, -2, 0.5, 1])
    sigma = rng.gamma(2, 0.1, (count, 1))
    eta, A = y - sigma * rng.standard_t(4, (count, 4)), np.c_[np.ones(4), X] * 0.7
    z = rng.normal(size=(count, 10))
    values = np.c_[0.7 * (z + (eta - z @ A.T) @ np.linalg.pinv(A).T), sigma]
    prior_on = {"Intercept": calibration.NORMAL, "sigma": {"name": "gamma", "shape": 2, "rate": 10}}
    settings = {"likelihood": "student", "prior": calibration.NORMAL, "prior_on": prior_on}
    posterior = bl.Model.from_arrays(X, y, **settings).sample(seed=1, engine="wide")
    assert_matches(posterior, values, stats.multivariate_normal(cov=A @ A.T).logpdf(eta))


@pytest.mark.parametrize("family", sorted(set(families.FAMILIES) - {"noisy-or"}))
def test_the_latent_density_is_the_posteriors(family):
    data = families.simulate(family, 30, 3)[0]
    prior_on = (
        {"x1": {"name": "pymc", "distribution": "Logistic", "mu": 0, "s": 2}}
        if family == "poisson"
        else None
    )
    problem = families.model_of(family, data, prior_on=prior_on)._stages.for_posterior.problem
    with computing():
        model = LatentModel(Target(problem), mixtures(problem))
        w = model.start + np.random.default_rng(0).normal(0, 0.1, (1, *model.shape)) * model.unit
        x = w @ model.matrix.T
        steps = 1e-6 * np.eye(x.size).reshape(-1, *x.shape[1:])
        differences = (model.log_density(x + steps) - model.log_density(x - steps)) / 2e-6
        np.testing.assert_allclose(model.gradient(x).ravel(), differences, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("family", ["bernoulli", "ordinal", "softmax"])
def test_priors_that_lean_on_a_sparse_designs_coefficients(family):
    rng = np.random.default_rng(0)
    design = sparse.csr_array(3.0 * (rng.random((12, 5)) < 0.6))
    y = np.arange(12) % (2 if family == "bernoulli" else 3)
    model = bl.Model.from_arrays(design, y, likelihood=family)
    assert model._stages.for_posterior.problem.penalty.leaning
    ours, other = (model.sample(seed=1, engine=engine) for engine in ("wide", "hmc"))
    assert np.abs((ours._vector - other._vector) / other._spread).max() < 0.15
    assert ours._spread == pytest.approx(other._spread, rel=0.12)


def test_the_reference_is_the_normal_with_those_sites():
    rng = np.random.default_rng(0)
    variance, centre = rng.uniform(0.5, 2, (2, 1, 9)), rng.normal(size=(1, 9))
    sites = Sites(np.array([0, 2]), np.array([[[1.0, -2.0]]]), np.array([[[3.0, 0.5]]]))
    reference, seen = (
        Reference(Design(X), centre[None], variance, sites),
        X[sites.rows] * sites.roots[0].T,
    )
    w, force = rng.normal(size=(2, 1, 9)), rng.normal(size=(2, 1, 4))
    log_evidence = []
    for at, (own,) in enumerate(variance):
        covariance = np.linalg.inv(np.diag(1 / own) + seen.T @ seen)
        mean = covariance @ (centre[0] / own + (sites.roots * sites.means)[0, 0] @ seen)
        np.testing.assert_allclose(reference.mean[at, 0], mean)
        np.testing.assert_allclose(reference.move_in_w(force)[at], force[at] @ X @ covariance)
        marginal = stats.multivariate_normal(seen @ centre[0], seen * own @ seen.T + np.eye(2))
        log_evidence.append(marginal.logpdf(sites.roots * sites.means))
    np.testing.assert_allclose(np.diff(reference.log_evidence), np.diff(log_evidence))
    again = reference.mean + reference.deviation(*reference.noise_given(w, rng))
    np.testing.assert_allclose(again, w)


def test_swaps_keep_every_predictor():
    rng = np.random.default_rng(0)
    swaps = Swaps.fitted(X, np.ones((2, 9)), rng.normal(size=(5, 40, 2, 9)).cumsum(axis=1))
    assert len(swaps.directions)
    np.testing.assert_allclose(swaps.directions @ X.T, 0, atol=1e-12)


def test_auto_picks_it_and_the_unseen_directions_keep_their_prior():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(10, 60))).add_prefix("x").assign(y=np.arange(10) % 2)
    prior = {"name": "gaussian", "scale": 2, "mean": 0.5}
    posterior = bl.Model("y ~ .", data, likelihood="bernoulli", prior=prior).sample(seed=1)
    assert posterior.engine == "wide"
    unseen = np.linalg.svd(data.drop(columns="y"))[2][10:]
    z = (posterior._draws.reported[..., 1:] - 0.5) @ unseen.T / 2
    assert abs(z.mean()) < 0.01
    assert z.std() == pytest.approx(1, abs=0.01)


def test_it_refuses_bounds():
    model = bl.Model.from_arrays(
        X, [1, 0, 0, 1], likelihood="bernoulli", prior=bl.priors.Gaussian(lower=0)
    )
    with pytest.raises(bl.SpecError, match="bounds"):
        model.sample(engine="wide")


def test_a_proper_posterior_is_found_where_an_extra_runs_off_at_the_mode():
    model = families.model_of("gamma", families.simulate("gamma", 6, 12)[0])
    with computing():
        assert Target(model._stages.for_posterior.problem).mode is None


def test_a_horseshoe_on_counts_is_left_to_partly_centred_chains():
    data = families.simulate("poisson", 10, 24)[0]
    problem = families.model_of("poisson", data, prior="horseshoe")._stages.for_posterior.problem
    with computing(), pytest.raises(DeclinedError, match="pin"):
        WIDE.run(Target(problem), Request(1000, 4, np.random.default_rng(0)))

"""Jeffreys' prior, against closed forms, finite differences, quadrature and PyMC."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from families import model_of, simulate
from scipy import sparse, special, stats

import bayeslin as bl
from bayeslin.data.design.rows import Observed

FAMILIES = ["bernoulli", "probit", "cloglog", "loglog", "cauchit", "gosset"]
FAMILIES += ["binomial", "binomial-cloglog", "poisson", "softmax"]
SEPARATED = pd.DataFrame({"x": np.arange(12.0) + 100, "y": [0] * 5 + [1] * 7})


def firth(formula, data, likelihood="bernoulli", **settings):
    return bl.Model(formula, data, likelihood=likelihood, prior="jeffreys", **settings)


def small(family):
    return model_of(family, simulate(family, 40)[0], prior="jeffreys")


@pytest.mark.parametrize("family", FAMILIES)
def test_the_penalty_is_the_determinant_of_the_average_observed_information(family):
    fit = small(family).map()
    flat, theta = fit._problem.unpenalised, fit._solution.theta
    rows, parameters = flat.rows, flat.parameters
    eta, information = rows.predictor(parameters.coef(parameters.values(theta))), 0
    most = {"poisson": 60, "softmax": 2}.get(family, 8 if "binomial" in family else 1)
    for outcome in range(most + 1):
        columns = {**rows.y.columns, "y": np.full_like(rows.y["y"], outcome)}
        possible = np.flatnonzero(outcome <= columns.get("trials", np.full(len(rows), most)))
        y = Observed(columns).take(possible)
        weighted = Observed(
            y.columns, np.exp(flat.likelihood.log_density(eta[..., possible], y, {}))
        )
        information += flat.on(replace(rows.take(possible), y=weighted)).expand(theta).hessian
    log_det = np.linalg.slogdet(information / np.outer(parameters.unit, parameters.unit))[1]
    assert fit.loglik == pytest.approx(-flat.loss(theta))
    assert fit.objective == pytest.approx(-fit.loglik - log_det / 2)


@pytest.mark.parametrize("family", FAMILIES)
def test_derivatives_match_finite_differences(family):
    problem = small(family).map()._problem
    theta = np.random.default_rng(0).normal(0, 0.4, len(problem))
    at, steps = problem.expand(theta), 1e-5 * np.eye(len(problem))
    for function, derivative in (problem.objective, at.gradient), (problem.gradient, at.hessian):
        differences = (function(theta + steps) - function(theta - steps)) / 2e-5
        np.testing.assert_allclose(derivative, differences, atol=1e-6)
    np.testing.assert_allclose(problem.gradient(theta), at.gradient)


def test_a_saturated_model_adds_a_half_to_every_count():
    table = pd.DataFrame({"g": list("aabbb"), "y": [0, 0, 0, 1, 2], "n": [4, 3, 2, 1, 5]})
    odds = firth("y ~ 0 + g", table, {"name": "binomial", "trials": "n"}).map()
    np.testing.assert_allclose(np.exp(odds.coef), [0.5 / 7.5, 3.5 / 5.5], rtol=1e-7)
    p = np.array([0.5 / 8, 3.5 / 9])
    np.testing.assert_allclose(odds.se**-2, [7, 8] * p * (1 - p), rtol=1e-6)
    rates = firth("y ~ 0 + g", table, "poisson").map()
    np.testing.assert_allclose(np.exp(rates.coef), [0.5 / 2, 3.5 / 3], rtol=1e-7)
    shares = firth("y ~ g", table, "softmax", weights="n").map().predict_proba(table[:1])
    np.testing.assert_allclose(shares, np.array([[7.5, 0.5, 0.5]]) / 8.5, rtol=1e-7)


def test_the_estimates_and_standard_errors_are_those_of_brglm2():
    fit = firth("y ~ x", SEPARATED).map()  # brglm2 0.9.2, with type = "MPL_Jeffreys"
    np.testing.assert_allclose(fit.coef, [-97.2281574518, 0.9302356259], rtol=1e-7)
    np.testing.assert_allclose(fit.se, [55.1078977956, 0.5269444072], rtol=1e-7)


def test_a_fixed_dispersion_shrinks_the_half():
    likelihood = {"name": "negative-binomial", "dispersion": 0.4}
    fit = firth("y ~ 1", pd.DataFrame({"y": [0, 3, 1]}), likelihood).map()
    assert np.exp(fit.coef["Intercept"]) == pytest.approx(4.5 / 3)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "loglog", "cauchit", "gosset"])
def test_separated_classes_have_a_finite_mode(link):
    model = firth("y ~ x", SEPARATED, {"name": "bernoulli", "link": link})
    with pytest.raises(bl.NoEstimateError):
        model.mle()
    fit = model.map()
    assert 0.1 < fit.coef["x"] < 5
    assert np.isfinite(fit.se).all()


def test_many_rows_with_a_rare_separating_column():
    rng = np.random.default_rng(0)
    level = np.r_[rng.integers(6, size=30_000), 6, 6]
    y = (rng.random(len(level)) < 0.3) & (level < 6)
    X = sparse.csr_array(np.eye(7)[level])
    settings = {"intercept": False, "likelihood": "bernoulli", "prior": "jeffreys"}
    fit = bl.Model.from_arrays(X, y, **settings).map()
    events, others = (np.bincount(level, counted) + 0.5 for counted in (y, ~y))
    np.testing.assert_allclose(fit.coef, np.log(events / others), atol=1e-5)
    p = events / (events + others)
    np.testing.assert_allclose(fit.se**-2, np.bincount(level) * p * (1 - p), rtol=1e-4)


def test_nearly_collinear_columns_change_only_the_coordinates():
    data = simulate("bernoulli", 60)[0]
    plain = firth("y ~ x0 + x1", data).map()
    close = firth("y ~ x0 + x1", data.assign(x1=data.x0 + 1e-5 * data.x1)).map()
    assert close.coef["x1"] * 1e-5 == pytest.approx(plain.coef["x1"], rel=1e-4)
    assert close.se["x1"] * 1e-5 == pytest.approx(plain.se["x1"], rel=1e-7)
    assert close.objective == pytest.approx(plain.objective - np.log(1e-5), abs=1e-4)


def test_weights_are_copies():
    data = simulate("softmax", 30)[0]
    weighted = firth("y ~ x0", data, "softmax", weights="trials").map()
    copied = firth("y ~ x0", data.loc[data.index.repeat(data.trials)], "softmax").map()
    np.testing.assert_allclose(weighted.to_frame(), copied.to_frame(), rtol=1e-6)
    assert weighted.objective == pytest.approx(copied.objective)


def test_the_posterior_matches_quadrature():
    data = simulate("bernoulli", 15, 1, seed=3)[0]
    grid = np.stack(np.meshgrid(*[np.linspace(-12, 12, 241)] * 2), -1).reshape(-1, 2)
    X = np.c_[np.ones(15), data.x0]
    p = special.expit(grid @ X.T)
    prior = np.abs(np.linalg.det(np.einsum("gn,ni,nj->gij", p * (1 - p), X, X))) ** 0.5
    mass = prior * stats.bernoulli.pmf(data.y, p).prod(axis=1)
    mean = np.average(grid, 0, mass)
    sd = np.average((grid - mean) ** 2, 0, mass) ** 0.5
    for engine in ("auto", "hmc"):
        posterior = firth("y ~ x0", data).sample(3000, seed=0, engine=engine)
        np.testing.assert_allclose((posterior.coef - mean) / sd, 0, atol=0.06)
        np.testing.assert_allclose(posterior.sd, sd, rtol=0.06)
    with pytest.raises(bl.SpecError, match="up to a constant"):
        _ = posterior.log_evidence


@pytest.mark.parametrize("family", ["binomial-cloglog", "poisson", "softmax"])
def test_pymc_has_the_same_density(family):
    from bayeslin.bridges.pymc_model import Compiled

    fit = small(family).map()
    compiled, values = Compiled(fit._problem), fit._problem.parameters.values(fit._solution.theta)
    logp = compiled.model.compile_logp(jacobian=False, mode="FAST_COMPILE")
    assert logp(compiled.point(values)) == pytest.approx(-fit.objective)


def test_find_map_agrees():
    model = firth("y ~ x", SEPARATED)
    np.testing.assert_allclose(model.map(engine="pymc").coef, model.map().coef, rtol=1e-5)


def test_refusals():
    collinear = firth("y ~ x + I(2 * x)", SEPARATED)
    for verb in (collinear.map, collinear.sample, collinear.to_pymc):
        with pytest.raises(bl.NoEstimateError, match="collinear"):
            verb()
    with pytest.raises(bl.SpecError, match="together"):
        firth("y ~ x", SEPARATED, prior_on={"x": "gaussian"})
    with pytest.raises(bl.SpecError, match="alone"):
        bl.Model("y ~ x", SEPARATED, likelihood="bernoulli", prior_on={"x": "jeffreys"})

"""Extras that have formulas, held to closed forms, SciPy's densities and finite differences."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayeslin as bl
from bayeslin.errors import DataError, NoEstimateError, SpecError

ROWS = 240


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, ROWS))
    kept = rng.random(ROWS) > special.expit(z - 1)
    positive = rng.gamma(np.exp(1 + z / 2), np.exp(x / 3 - 1 - z / 2))
    columns = {
        "g": rng.choice(list("abc"), ROWS),
        "site": np.arange(ROWS) % 8,
        "y": 1 + x + np.exp(z / 2) * rng.standard_t(5, ROWS),
        "positive": positive,
        "amount": kept * positive,
        "count": kept * rng.poisson(5 * positive),
        "share": rng.beta(3 * np.exp(z / 2), 2 * np.exp(z / 2)),
        "successes": rng.binomial(10, rng.beta(2, 2, ROWS)),
        "trials": 10,
    }
    return pd.DataFrame({"x": x, "z": z, **columns})


def spread(formula):
    return {"name": "gaussian", "sigma": formula}


FAMILIES = [
    ("y", {"name": "student", "sigma": "~ z", "nu": "~ x"}),
    ("y", {"name": "student", "nu": "~ z"}),
    ("y", {"name": "gaussian", "sigma": "~ 0 + g", "censor_below": 0}),
    ("y", {"name": "gaussian", "sigma": "~ z * g"}),
    ("share", {"name": "beta", "precision": "~ z"}),
    ("positive", {"name": "weibull", "shape": "~ z"}),
    ("amount", {"name": "hurdle-gamma", "shape": "~ z", "zero_share": "~ z"}),
    ("amount", {"name": "tweedie", "dispersion": "~ z", "power": "~ x"}),
    ("count", {"name": "zero-inflated-negative-binomial", "dispersion": "~ z"}),
    ("successes", {"name": "beta-binomial", "trials": "trials", "dispersion": "~ z"}),
]


@pytest.mark.parametrize(("response", "likelihood"), FAMILIES)
def test_derivatives_match_finite_differences(data, response, likelihood):
    problem = bl.Model(f"{response} ~ x", data, likelihood=likelihood).map()._problem
    theta = problem.start + np.random.default_rng(1).uniform(0, 0.1, len(problem))
    exact, steps = problem.expand(theta), 1e-5 * np.eye(len(theta))
    gradient = (problem.objective(theta + steps) - problem.objective(theta - steps)) / 2e-5
    hessian = (problem.gradient(theta + steps) - problem.gradient(theta - steps)) / 2e-5
    assert exact.gradient == pytest.approx(gradient, rel=1e-5, abs=1e-4)
    assert exact.hessian == pytest.approx(hessian, rel=1e-5, abs=1e-4)


def test_a_spread_for_each_level_is_that_levels_own_sd(data):
    fit = bl.Model("y ~ g", data, likelihood=spread("~ 0 + g")).mle()
    levels = data.groupby("g")["y"]
    sigma = fit.submodels["sigma"]
    assert np.exp(sigma.coef).to_numpy() == pytest.approx(levels.std(ddof=0))
    assert sigma.se.to_numpy() == pytest.approx((2 * levels.size()) ** -0.5)
    assert fit.extras == {}


def test_a_hurdles_share_is_a_logistic_regression(data):
    likelihood = {"name": "hurdle-gamma", "zero_share": "~ z + g"}
    share = bl.Model("amount ~ x", data, likelihood=likelihood).mle().submodels["zero_share"]
    logistic = bl.Model("I(amount == 0) ~ z + g", data, likelihood="bernoulli").mle()
    assert share.coef.to_dict() == pytest.approx(logistic.coef.to_dict(), abs=1e-6)
    assert share.se.to_dict() == pytest.approx(logistic.se.to_dict(), abs=1e-6)


def test_the_default_prior_does_not_depend_on_units_or_origin(data):
    moved = data.assign(y=1e6 * data["y"], z=2000 + 10 * data["z"])
    one, other = (
        bl.Model("y ~ x", rows, likelihood=spread("~ z + I(z**2)"))
        .map()
        .predict(rows, extra="sigma")["mean"]
        for rows in (data, moved)
    )
    assert other.to_numpy() == pytest.approx(1e6 * one, rel=1e-5)


def test_priors_reach_an_extras_coefficients(data):
    tight = {"name": "gaussian", "scale": 1e-4}
    for settings in ({"prior": tight}, {"prior_on": {"sigma: z": tight}}):
        fit = bl.Model("y ~ 1", data, likelihood=spread("~ z"), **settings).map()
        assert abs(fit.submodels["sigma"].coef["z"]) < 1e-4


def test_a_posterior_gives_each_row_its_own_spread(data, tmp_path):
    posterior = bl.Model("y ~ x", data, likelihood=spread("~ z")).sample(seed=1)
    posterior.save(tmp_path / "fit.nc", data=True)
    loaded = bl.load(tmp_path / "fit.nc")
    coef, log_sigma = (
        loaded.idata["posterior"][name].to_numpy().reshape(-1, 2) for name in ("coef", "coef_sigma")
    )
    mean, sigma = coef @ [np.ones(ROWS), data["x"]], np.exp(log_sigma @ [np.ones(ROWS), data["z"]])
    assert loaded.predict(data, extra="sigma")["mean"].to_numpy() == pytest.approx(sigma.mean(0))
    upper = loaded.predict(data)["pred_upper"].to_numpy()
    assert stats.norm.cdf(upper, mean, sigma).mean(axis=0) == pytest.approx(0.975, abs=0.005)
    log_density = stats.norm.logpdf(data["y"].to_numpy(), mean, sigma)
    elpd = -(special.logsumexp(-log_density, axis=0) - np.log(len(coef))).sum()
    assert loaded.loo().elpd == pytest.approx(elpd, abs=0.5)


def test_gaps_are_dropped_jointly_in_memory_and_on_dask(data):
    gappy, likelihood = data.assign(z=data["z"].mask(data.index < 9)), spread("~ scale(z) + g")
    with pytest.raises(DataError, match="'z'"):
        bl.Model("y ~ x", gappy, likelihood=likelihood)
    expected = bl.Model("y ~ x", data[9:], likelihood=likelihood).mle().loglik
    for rows in (gappy, dd.from_pandas(gappy, 3)):
        fit = bl.Model("y ~ x", rows, likelihood=likelihood, missing="drop").mle()
        assert fit.loglik == pytest.approx(expected)


@pytest.mark.parametrize("verb", ["mle", "map", "sample"])
def test_a_spread_that_collapses_is_named(data, verb):
    lone = data.assign(g=data["g"].mask(data.index == 0, "lone"))
    with pytest.raises(NoEstimateError, match=r"sigma: g\[T.lone\].*falls to 0 in 1 row"):
        getattr(bl.Model("y ~ x + g", lone, likelihood=spread("~ g")), verb)()


@pytest.mark.parametrize("name", ["hurdle-poisson", "zero-inflated-poisson"])
def test_a_level_with_only_zeros_is_named(data, name):
    zeros = data.assign(count=data["count"] * (data["g"] != "c"))
    model = bl.Model("count ~ x", zeros, likelihood={"name": name, "zero_share": "~ g"})
    with pytest.raises(NoEstimateError, match=r"zero_share: g\[T.c\].*nears 1"):
        model.mle()
    assert 4 < model.map().submodels["zero_share"].coef["g[T.c]"] < 10


def test_a_flat_prior_on_an_inflated_share_is_improper(data):
    likelihood = {"name": "zero-inflated-poisson", "zero_share": "~ z"}
    with pytest.raises(NoEstimateError, match=r"improper.*zero_share: Intercept"):
        bl.Model("count ~ x", data, likelihood=likelihood, prior="uniform").sample()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"likelihood": spread("sigma ~ z")}, "no left side"),
        ({"likelihood": spread("~ y")}, "The response"),
        ({"likelihood": {"name": "gaussian", "precision": "~ z"}}, "names a column"),
        ({"likelihood": {"name": "laplace", "scale": "~ z"}}, "kinks"),
        ({"likelihood": spread("~ z"), "prior_on": {"sigma": "gaussian"}}, "one by one"),
        ({"likelihood": spread("~ z"), "prior": {"name": "gaussian", "lam": "cv"}}, "other units"),
    ],
)
def test_what_cannot_be_served_is_refused(data, settings, message):
    with pytest.raises(SpecError, match=message):
        bl.Model("y ~ x", data, **settings).map()


def test_effects_in_two_predictors_have_exact_derivatives(data):
    likelihood = {"name": "student", "nu": "estimate", "sigma": "~ s(z, k=4) + (1 | g)"}
    model = bl.Model("y ~ x + (x | site)", data, likelihood=likelihood)
    problem = model._stages.declared.problem
    effects = np.random.default_rng(2).normal(0, 0.1, problem.effect_count)
    w, loss = np.r_[effects, problem.parameters.values(problem.start)], problem.joint_loss
    local, steps = loss.expand(w), 1e-5 * np.eye(len(w))
    (high, up), (low, down) = (loss.value_and_gradient(w + side * steps) for side in (1, -1))
    assert local.gradient == pytest.approx((high - low) / 2e-5, abs=1e-5)
    assert local.hessian() @ np.eye(len(w)) == pytest.approx((up - down) / 2e-5, abs=1e-4)

    K = local.hessian(problem.effect_count + 2)  # Any symmetric matrix of this form will do.

    def trace(point):
        return np.vdot(*(M @ np.eye(len(K)) for M in (K, loss.expand(point).hessian(len(K))))) / 2

    expected = [(trace(w + step) - trace(w - step)) / 2e-5 for step in steps]
    assert local.trace_gradient(K) == pytest.approx(expected, rel=1e-4, abs=0.1)

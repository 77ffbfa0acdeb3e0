"""The zero-inflated Poisson likelihood, against statsmodels and quadrature."""

import numpy as np
import pandas as pd
import pytest
from families import model_of, simulate
from numpy.testing import assert_allclose
from scipy import special, stats
from statsmodels.discrete.count_model import ZeroInflatedPoisson

import bayeslin as bl

FAMILY = "zero-inflated-poisson"


def test_the_fit_and_its_predictions_match_statsmodels():
    data = simulate(FAMILY, 400)[0]
    X = np.c_[np.ones(400), data[["x0", "x1"]]]
    peer = ZeroInflatedPoisson(data.y.to_numpy(), X)
    found = peer.fit(method="bfgs", gtol=1e-9, maxiter=500, disp=False)
    # Its own Hessian leaves out the terms between the two parts, so differentiate its score.
    steps = 1e-5 * np.eye(4)
    hessian = [peer.score(found.params + h) - peer.score(found.params - h) for h in steps]
    covariance = np.linalg.inv(-np.array(hessian) / 2e-5)
    se, share = np.sqrt(covariance.diagonal()), special.expit(found.params[0])
    reach = stats.norm.ppf([[0.025], [0.975]])

    fit = model_of(FAMILY, data).mle()
    table = fit.to_frame()
    assert_allclose(fit.loglik, found.llf, rtol=1e-10)
    assert_allclose(fit._vector, [*found.params[1:], share], rtol=1e-5)
    assert_allclose(table.se, [*se[1:], se[0] * share * (1 - share)], rtol=1e-5)
    ends = special.expit(found.params[0] + reach[:, 0] * se[0])
    assert_allclose(table.loc["zero_share", ["lower", "upper"]], ends, rtol=1e-5)

    predicted, mean = fit.predict(data), found.predict()
    slopes = np.c_[np.full(400, -share), X]  # Of the log of the mean.
    spread = np.sqrt(np.sum(slopes @ covariance * slopes, axis=1))
    assert_allclose(predicted["mean"], mean, rtol=1e-5)
    assert_allclose(predicted[["mean_lower", "mean_upper"]].T, mean * np.exp(reach * spread), 1e-4)


def test_too_few_zeros_give_the_poisson_fit():
    data = simulate("poisson")[0].query("y > 0")
    fit, poisson = model_of(FAMILY, data).mle(), model_of("poisson", data).mle()
    assert fit.extras["zero_share"] == 0
    assert_allclose(fit.coef, poisson.coef, rtol=1e-7)
    assert_allclose(fit.se, poisson.se, rtol=1e-6)
    assert_allclose(fit.predict(data).iloc[:, :3], poisson.predict(data).iloc[:, :3], rtol=1e-5)
    assert fit.lr_test(poisson).at_boundary


@pytest.mark.parametrize("count", [30, 300, 30_000])
def test_one_zero_among_large_counts_is_structural(count):
    data = simulate("poisson")[0]
    data["y"] = np.random.default_rng(0).poisson(count * np.exp(data.x0 / 2)) * (data.index > 0)
    assert_allclose(model_of(FAMILY, data).mle().extras["zero_share"], 1 / 200, rtol=1e-4)


@pytest.mark.parametrize("engine", ["metropolis", "hmc"])
@pytest.mark.parametrize("y", [[0] * 12 + [3, 6], [0, 1, 2, 2, 3, 1, 4, 2]], ids=["many", "few"])
def test_the_posterior_matches_quadrature(y, engine):
    eta, share = np.linspace(-6, 4, 1001)[:, None], (np.arange(1000) + 0.5) / 1000
    rows = (share * (at == 0) + (1 - share) * stats.poisson.pmf(at, np.exp(eta)) for at in y)
    mass = np.prod(list(rows), axis=0)
    mass /= mass.sum()

    data = pd.DataFrame({"y": y})
    posterior = bl.Model("y ~ 1", data, likelihood=FAMILY, prior="uniform").sample(
        2500, seed=1, engine=engine
    )
    draws, predicted = posterior._draws.reported.reshape(-1, 2), posterior.predict(data).iloc[0]
    for grid, drawn in zip([eta, share], draws.T, strict=True):
        for level in (0.05, 0.5, 0.95):
            assert_allclose((mass * (grid < np.quantile(drawn, level))).sum(), level, atol=0.03)
    mean = (1 - share) * np.exp(eta)
    assert_allclose(predicted["mean"], (mass * mean).sum(), rtol=0.04)
    inside = (predicted["mean_lower"] < mean) & (mean < predicted["mean_upper"])
    assert_allclose(mass[inside].sum(), 0.95, atol=0.015)


def test_a_flat_coefficient_that_only_zeros_inform_is_improper():
    data = simulate(FAMILY)[0]
    data["x1"] = np.sign(data.x1) * ((data.y == 0) & (data.x0 < -1.5))
    model = model_of(FAMILY, data, prior="uniform")
    assert model.mle().se["x1"] < 3  # There is a clear mode, and a level tail beyond it.
    with pytest.raises(bl.NoEstimateError, match=r"improper.*never falls.*x1"):
        model.sample(seed=0)


def test_zeros_alone_leave_the_share_no_estimate():
    data = simulate(FAMILY)[0].assign(y=0)
    with pytest.raises(bl.NoEstimateError, match="'zero_share' nears 1"):
        model_of(FAMILY, data, prior_on={"Intercept": "gaussian"}).map()


def test_priors_that_do_not_fit_are_refused():
    data = simulate(FAMILY)[0]
    with pytest.raises(bl.SpecError, match="between 0 and 1"):
        model_of(FAMILY, data, prior_on={"zero_share": "gamma"}).map()
    fixed = {"name": FAMILY, "zero_share": 0.3}
    with pytest.raises(bl.SpecError, match="jeffreys"):
        bl.Model("y ~ x0", data, likelihood=fixed, prior="jeffreys").map()

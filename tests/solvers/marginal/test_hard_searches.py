"""Searches that meet a jump in curvature, a runaway, nearly collinear columns or an sd of 0."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import bayeslin as bl


def grouped(seed=0, levels=12, rows=120):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["x", "z", "noise"])
    data["g"] = np.arange(rows) % levels
    data["eta"] = 0.5 * data.x + 0.6 * rng.normal(size=levels)[data.g]
    return data.assign(y=data.eta + data.noise, count=rng.poisson(np.exp(1 + data.eta)))


@pytest.mark.parametrize("seed", range(4))
def test_laplaces_approximation_to_hubers_noise_is_near_quadrature(seed):
    data = grouped(seed)
    data["y"] += 3 * (data.z > 1.5)
    model = bl.Model("y ~ x + (1 | g)", data, likelihood="huber")
    exact, approximate = model.mle(), model.mle(integration="laplace")
    assert approximate.loglik == pytest.approx(exact.loglik, abs=0.5)
    assert (abs(approximate.coef - exact.coef) < 0.25 * exact.se).all()


@pytest.mark.parametrize("settings", [{}, {"censor_above": 2}, {"sigma": "~ z"}])
def test_hubers_noise_takes_a_smooth(settings):
    data = grouped().assign(y=lambda d: np.minimum(np.sin(2 * d.x) + d.noise / 3, 2))
    fit = bl.Model("y ~ s(x)", data, likelihood={"name": "huber", **settings}).mle()
    assert np.std(fit.predict(data)["mean"] - np.sin(2 * data.x)) < 0.15


def test_a_precision_that_runs_away_is_refused_by_name():
    data = grouped().assign(y=lambda d: (1 + d.g) / 15)
    with pytest.raises(bl.NoEstimateError, match="'precision' grows"):
        bl.Model("y ~ x + (1 | g)", data, likelihood="beta").mle()


@pytest.mark.parametrize("reml", [False, True])
@pytest.mark.parametrize(("response", "likelihood"), [("y", "gaussian"), ("count", "poisson")])
def test_nearly_collinear_columns_give_the_fit_of_their_difference(response, likelihood, reml):
    gap, data = 1e-6, grouped().assign(near=lambda d: d.x + 1e-6 * d.z)
    plain, close = (
        bl.Model(f"{response} ~ x + {other} + (1 | g)", data, likelihood=likelihood).mle(reml=reml)
        for other in ("z", "near")
    )
    assert close.loglik + reml * np.log(gap) == pytest.approx(plain.loglik, abs=1e-5)
    assert gap * close.coef["near"] == pytest.approx(plain.coef["z"], rel=1e-3)
    assert gap * close.se["near"] == pytest.approx(plain.se["z"], rel=1e-3)
    limits = gap * close.profile_intervals().loc["near"].to_numpy()
    assert limits == pytest.approx(plain.profile_intervals().loc["z"].to_numpy(), abs=1e-4)
    if not reml:
        assert gap * close.robust().se["near"] == pytest.approx(plain.robust().se["z"], rel=1e-3)


def test_the_profile_of_an_sd_that_is_estimated_as_zero_has_its_closed_form():
    data = grouped()
    data["y"] -= 0.9 * data.groupby("g").y.transform("mean")
    fit = bl.Model("y ~ (1 | g)", data).mle()
    assert fit.groups["g"].sd.iloc[0] == 0
    means = data.groupby("g").y.transform("mean")
    within, between = ((data.y - means) ** 2).sum(), ((means - data.y.mean()) ** 2).sum()

    def deviance(sd):
        def given(noise):
            total = noise + 10 * sd**2
            return 108 * np.log(noise) + within / noise + 12 * np.log(total) + between / total

        return optimize.minimize_scalar(given, bounds=(0.1, 10)).fun

    upper = optimize.brentq(lambda sd: deviance(sd) - deviance(0) - stats.chi2.ppf(0.95, 1), 0, 5)
    assert fit.profile_intervals().iloc[-1].to_numpy() == pytest.approx([0, upper], rel=1e-3)


@pytest.mark.parametrize("seed", range(4))
def test_the_map_is_found_where_both_sds_vanish_and_their_correlation_means_nothing(seed):
    data = grouped(seed)
    data["y"] = np.random.default_rng(seed).binomial(8, 0.5, len(data))  # Tighter than Poisson's.
    fit = bl.Model("y ~ x + (x | g)", data, likelihood="poisson").map()
    plain = bl.Model("y ~ x", data, likelihood="poisson").map()
    assert (fit.groups["g"].sd < 1e-3).all()
    assert fit.coef.to_numpy() == pytest.approx(plain.coef.to_numpy(), abs=1e-4)

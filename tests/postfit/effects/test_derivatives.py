"""Slopes through a formula's transforms are the true derivatives, at any scale."""

import numpy as np
import pandas as pd
import pytest

import bayeslin as bl

RNG = np.random.default_rng(0)
WIDE = RNG.lognormal(0, 6, 200)
ZEROS = np.r_[np.zeros(20), RNG.lognormal(12, 1, 180)]


@pytest.mark.parametrize("likelihood", ["gaussian", "poisson"])
@pytest.mark.parametrize(
    ("term", "x", "derivative"),
    [
        ("log1p(x)", ZEROS, lambda x: 1 / (1 + x)),
        ("log(x + 0.001)", ZEROS, lambda x: 1 / (x + 0.001)),
        ("sqrt(x + 1)", ZEROS, lambda x: 0.5 / np.sqrt(x + 1)),
        ("log(x)", WIDE, lambda x: 1 / x),
        ("sqrt(x)", WIDE, lambda x: 0.5 / np.sqrt(x)),
        ("log(x - 2000)", 2000.01 + ZEROS / 1e3, lambda x: 1 / (x - 2000)),
        ("I(x**1.5)", ZEROS, lambda x: 1.5 * np.sqrt(x)),
        ("I(x**2)", 2000 + RNG.normal(size=200), lambda x: 2 * x),
    ],
)
def test_a_slope_is_the_chain_rules(term, x, derivative, likelihood):
    data = pd.DataFrame({"x": x, "y": np.random.default_rng(1).poisson(3, 200)})
    fit = bl.Model(f"y ~ {term}", data, likelihood=likelihood).mle()
    rates = derivative(x) * (fit.predict(data, None)["mean"] if likelihood == "poisson" else 1)
    found = fit.marginal_effects().to_frame().iloc[0]
    assert found["effect"] == pytest.approx(fit.coef.iloc[1] * rates.mean(), rel=1e-5, abs=0)
    if likelihood == "gaussian":
        assert found["se"] == pytest.approx(fit.se.iloc[1] * rates.mean(), rel=1e-5, abs=0)


def test_an_infinite_slope_has_no_average():
    data = pd.DataFrame({"x": ZEROS, "z": np.sin(WIDE), "y": np.cos(WIDE)})
    fit = bl.Model("y ~ sqrt(x) + z", data).mle()
    report = fit.marginal_effects()
    assert report.frame.loc["x"].isna().all()
    assert report.frame.loc["z", "effect"] == pytest.approx(fit.coef["z"])
    assert "infinite at some rows" in repr(report)


def test_a_small_slope_survives_a_large_response():
    x = np.linspace(1, 2, 50)
    fit = bl.Model("y ~ log(x)", {"x": x, "y": 1e10 + np.log(x) + np.cos(99 * x)}).mle()
    effect = fit.marginal_effects().to_frame()["effect"].item()
    assert effect == pytest.approx(fit.coef.iloc[1] * np.mean(1 / x))


def test_a_smooth_of_clustered_values_has_a_slope_despite_its_round_off():
    rng = np.random.default_rng(0)
    x = np.r_[np.geomspace(2, 140, 34), 7000, 9104 - np.geomspace(0.25, 600, 9)]
    data = pd.DataFrame({"x": x, "y": np.log(x) + rng.normal(size=len(x))})
    fit = bl.Model("y ~ s(x)", data).map()
    low, high = (fit.predict({"x": x + step})["mean"].mean() for step in (-0.01, 0.01))
    effect = fit.marginal_effects().to_frame()["effect"].item()
    assert effect == pytest.approx((high - low) / 0.02, rel=1e-3)

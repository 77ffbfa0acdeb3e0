"""R², the deviance, the ICC and the concordance, against their definitions and statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st

import bayeslin as bl
from bayeslin.data.design.rows import Observed
from bayeslin.errors import SpecError
from bayeslin.postfit.goodness.concordance import concordance


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    g, x = np.arange(200) % 20, rng.normal(size=200)
    y = 1 + x + rng.normal(size=20)[g] + rng.normal(size=200)
    frame = pd.DataFrame({"y": y, "x": x, "g": g, "w": rng.uniform(1, 2, 200), "hit": 1 * (y > 1)})
    return frame.assign(count=rng.poisson(np.exp(x / 2)), size=rng.gamma(3, np.exp(x / 2)))


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ 0 + x"])
def test_r2_is_that_of_least_squares(data, formula):
    assert bl.Model(formula, data).mle().r2 == pytest.approx(smf.ols(formula, data).fit().rsquared)
    weighted = bl.Model(formula, data, weights="w").mle()
    assert weighted.r2 == pytest.approx(smf.wls(formula, data, weights=data["w"]).fit().rsquared)


@pytest.mark.parametrize(
    ("response", "name", "family"),
    [
        ("count", "poisson", sm.families.Poisson()),
        ("hit", "bernoulli", sm.families.Binomial()),
        ("size", "gamma", sm.families.Gamma(sm.families.links.Log())),
        ("size", "inverse-gaussian", sm.families.InverseGaussian(sm.families.links.Log())),
    ],
)
def test_the_deviance_is_statsmodels(data, response, name, family):
    fit, peer = (
        bl.Model(f"{response} ~ x", data, likelihood=name).mle(),
        smf.glm(f"{response} ~ x", data, family=family).fit(),
    )
    assert fit.deviance == pytest.approx(peer.deviance)
    if name == "poisson":
        gain, most = np.expm1(
            np.array([peer.deviance - peer.null_deviance, -peer.null_deviance]) / 200
        )
        assert fit.r2 == pytest.approx(gain / most)
    if name == "bernoulli":
        assert fit.r2 == pytest.approx(
            np.diff(
                peer.mu.reshape(-1)[:, None].T
                @ pd.get_dummies(data["hit"])
                / np.bincount(data["hit"])
            ).item()
        )


def test_groups_share_out_the_variance(data):
    model = bl.Model("y ~ x + (1 | g)", data)
    fit = model.mle(reml=True)
    parts = np.array(
        [
            (fit.coef["x"] * data["x"]).var(),
            fit.groups["g"].sd.item() ** 2,
            fit.extras["sigma"] ** 2,
        ]
    )
    assert fit.r2.tolist() == pytest.approx(np.cumsum(parts)[:2] / parts.sum())
    assert fit.icc == pytest.approx(parts[1] / parts[1:].sum())
    assert f"ICC {fit.icc:.3f}" in repr(fit)
    posterior = model.sample(seed=1)
    assert [posterior.icc, *posterior.r2] == pytest.approx([fit.icc, *fit.r2], abs=0.05)


def test_a_posteriors_r2_is_the_median_over_its_draws(data):
    fit = bl.Model("y ~ x", data).sample(seed=1)
    fitted = fit.idata["posterior"]["coef"].to_numpy().reshape(-1, 2)[:, 1:] * data["x"].to_numpy()
    explained = fitted.var(axis=1)
    assert fit.r2 == pytest.approx(
        np.median(explained / (explained + (data["y"].to_numpy() - fitted).var(axis=1)))
    )


@settings(max_examples=40, deadline=None)
@given(st.integers(0, 10_000))
def test_the_concordance_counts_the_pairs(seed):
    rng = np.random.default_rng(seed)
    risk, entry, length, stratum, event = rng.integers(0, [[6], [4], [5], [2], [2]], (5, 40))
    time, w = entry + length + 1.0, rng.uniform(1, 2, 40)
    later = (time > time[:, None]) | ((time == time[:, None]) & (event == 0))
    pairs = np.outer(w * event, w) * later * (entry < time[:, None]) * (stratum == stratum[:, None])
    expected = np.average((1 + np.sign(risk[:, None] - risk)) / 2, weights=pairs)
    y = Observed({"y": time, "entry": entry, "event": event, "stratum": stratum}, w)
    assert concordance(risk, y) == pytest.approx(expected)


@pytest.mark.parametrize("name", ["cox", "weibull", "lognormal"])
def test_survival_models_of_one_variable_share_their_concordance(data, name):
    fit = bl.Model(
        "size ~ x", data.assign(e=1 * (data["g"] > 3)), likelihood={"name": name, "event": "e"}
    ).mle()
    y = Observed({"y": data["size"].to_numpy(), "event": 1 * (data["g"] > 3).to_numpy()})
    assert (fit.concordance, fit.events) == (
        pytest.approx(concordance(-data["x"].to_numpy(), y)),
        160,
    )
    with pytest.raises(SpecError, match="no R²"):
        _ = fit.r2


def test_a_long_tables_summary_says_that_it_sampled():
    x, noise = np.random.default_rng(0).normal(size=(2, 30_000))
    model = bl.Model("y ~ x", {"x": x, "y": x + noise})
    assert f"R² {model.mle().r2:.3f}, adjusted R²" in repr(model.mle())
    fit = model.replace(likelihood="huber").mle()
    assert "from 20,000 of the rows" in repr(fit)
    assert fit.r2 == pytest.approx(np.corrcoef(x, x + noise)[0, 1] ** 2, abs=1e-4)


def test_a_saved_fit_keeps_its_measures_and_its_kind(data, tmp_path):
    fit = bl.Model("y ~ x + (1 | g)", data).mle(reml=True)
    fit.save(tmp_path / "fit.nc")
    loaded = bl.load(tmp_path / "fit.nc")
    assert (loaded.icc, repr(loaded)) == (fit.icc, repr(fit))
    pd.testing.assert_frame_equal(loaded.anova().to_frame(), fit.anova().to_frame())
    with pytest.raises(SpecError, match="REML"):
        bl.compare({"reml": loaded, "plain": bl.Model("y ~ x", data).mle()})

"""Fits with smooths, against mgcv and against dense algebra."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayeslin as bl
from bayeslin.errors import DataError, SpecError


@pytest.fixture(scope="module")
def voters():
    return bl.datasets.load("anes96")


@pytest.fixture(scope="module")
def wave():
    rng = np.random.default_rng(0)
    x, z = rng.random((2, 200))
    noise = 0.4 * rng.normal(size=200)
    return pd.DataFrame({"x": x, "z": z, "noise": noise, "y": np.sin(6 * x) + noise})


@pytest.fixture(scope="module")
def fit(wave):
    return bl.Model("y ~ s(x)", wave).mle(reml=True)


# The edf and the first three fitted values of mgcv 1.9-4's gam(method="REML").
MGCV = {
    "income ~ s(age) + education": ([4.484], [14.9509, 11.4366, 15.4149]),
    "income ~ s(age, bs='cr', k=8)": ([4.984], [17.1613, 11.328, 13.5002]),
    "income ~ s(age, bs='cc')": ([4.733], [17.1326, 12.1991, 13.6503]),
    "income ~ s(age, education)": ([8.117], [14.9667, 11.5977, 15.3278]),
    "income ~ C(vote) + s(age, by=C(vote))": ([4.682, 3.664], [18.2283, 10.3661, 12.502]),
    "income ~ s(age, by=education)": ([5.784], [14.6772, 11.5236, 14.3932]),
    "tv_news ~ s(age)": ([2.912], [2.9123, 2.1138, 2.2861]),
}


@pytest.mark.parametrize("formula", MGCV)
def test_reml_is_mgcvs(voters, formula):
    likelihood = "poisson" if formula.startswith("tv_news") else "gaussian"
    fit, (edf, fitted) = (
        bl.Model(formula, voters, likelihood=likelihood).mle(reml=True),
        MGCV[formula],
    )
    assert [smooth.edf for smooth in fit.smooths.values()] == pytest.approx(edf, abs=0.005)
    assert list(fit.predict(voters.head(3))["mean"]) == pytest.approx(fitted, abs=0.001)


def test_the_test_and_the_aic_are_near_mgcvs(voters):
    fit = bl.Model("tv_news ~ s(age)", voters, likelihood="poisson").mle(reml=True)
    assert fit.smooths["s(age)"].test()[:2] == pytest.approx((3.657, 296.75), rel=0.01)
    assert fit.aic == pytest.approx(4556.37, abs=0.5)


@pytest.mark.parametrize("reml", [False, True])
def test_the_edf_and_the_criteria_are_those_of_the_ridge_fit(wave, reml):
    fit = bl.Model("y ~ s(x)", wave).mle(reml=reml)
    smooth, sigma = fit.smooths["s(x)"], fit.extras["sigma"]
    X = np.c_[np.ones(200), smooth._entries.curve.columns(wave[["x"]].to_numpy())]
    hat = X @ np.linalg.solve(X.T @ X + np.diag([0, 0, *[(sigma / smooth.sd) ** 2] * 8]), X.T)
    assert smooth.edf == pytest.approx(np.trace(hat) - 1, abs=1e-4)
    parameters = (fit.bic - fit.aic) / (np.log(200) - 2)
    assert np.trace(hat) < parameters - 1 < np.trace(2 * hat - hat @ hat)
    loglik = stats.norm.logpdf(wave.y, hat @ wave.y, sigma).sum()
    assert parameters - fit.aic / 2 == pytest.approx(loglik, abs=1e-3)


def test_a_line_comes_back_as_a_line(wave):
    data = wave.assign(y=2 * wave.x + wave.noise)
    curve, line = (bl.Model(f"y ~ {term}", data).mle() for term in ("s(x)", "x"))
    assert (curve.smooths["s(x)"].edf, curve.smooths["s(x)"].sd) == (1, 0)
    assert np.allclose(curve.predict(data)["mean"], line.predict(data)["mean"])
    assert curve.aic == pytest.approx(line.aic)


@pytest.mark.parametrize(("scale", "origin"), [(1e9, 0), (1e-9, 0), (1, 1e9)])
def test_units_change_nothing(wave, fit, scale, origin):
    data = wave.assign(x=scale * wave.x + origin)
    moved = bl.Model("y ~ s(x)", data).mle(reml=True)
    assert np.allclose(moved.predict(data), fit.predict(wave), atol=1e-5)


def test_frequency_weights_are_copies(wave):
    data = wave.assign(n=1 + np.arange(200) % 3)
    weighted = bl.Model("y ~ s(x)", data, weights="n").mle(reml=True)
    copied = bl.Model("y ~ s(x)", data.loc[data.index.repeat(data.n)]).mle(reml=True)
    assert np.allclose(*(each.smooths["s(x)"].to_frame() for each in (weighted, copied)), atol=1e-5)


def test_few_distinct_values_lower_k(wave):
    smooth = bl.Model("y ~ s(round(3 * x))", wave).mle().smooths["s(round(3 * x))"]
    assert smooth.k == 4
    assert "too small" not in repr(smooth)


def test_the_posterior_edf_and_curve_are_those_of_quadrature(wave):
    prior_on = {"sd_s(x)": {"name": "gaussian", "scale": 1}}
    noise = {"name": "gaussian", "sigma": 1.5}
    model = bl.Model("y ~ s(x)", wave, likelihood=noise, prior="uniform", prior_on=prior_on)
    smooth = model.sample(seed=1).smooths["s(x)"]
    line, *Z = smooth._entries.curve.columns(wave[["x"]].to_numpy()).T
    information, score = np.sum(np.square(Z), axis=1) / 1.5**2, np.dot(Z, wave.y) / 1.5**2
    sd = np.linspace(0.001, 6, 3000)[:, None]
    kept = information * sd**2 / (1 + information * sd**2)
    evidence = (np.log1p(-kept) + kept * score**2 / information).sum(axis=1) / 2
    weights = special.softmax(evidence - sd[:, 0] ** 2 / 2)
    assert smooth.edf == pytest.approx(1 + weights @ kept.sum(axis=1), abs=0.25)
    mean = line * (line @ wave.y) / (line @ line) + (weights @ kept * score / information) @ Z
    curve = smooth.to_frame(wave.x)
    assert (np.abs(curve["estimate"] - mean) < 0.1 * curve["se"]).all()
    with pytest.raises(SpecError, match="point fit"):
        smooth.test()


@pytest.mark.parametrize("term", ["s(x)", "s(x, bs='cc')"])
def test_pure_noise_is_seldom_significant(wave, term):
    rng, rows, p = np.random.default_rng(1), wave.head(60), []
    for _ in range(100):
        fit = bl.Model(f"y ~ {term}", rows.assign(y=rng.normal(size=60))).mle(reml=True)
        p.append(fit.smooths["s(x)"].test().p)
    assert stats.binomtest(int(np.less(p, 0.05).sum()), 100, 0.05).pvalue > 0.01
    assert stats.binomtest(int(np.less(p, 0.2).sum()), 100, 0.2).pvalue > 0.01


def test_the_summary_shows_the_edf_and_no_basis(fit):
    assert list(fit.to_frame().index) == ["Intercept", "sigma"]
    assert not fit.groups
    for text in (repr(fit), fit._repr_html_()):
        assert f"{fit.smooths['s(x)'].edf:.2f}" in text
        assert "too small" not in text


@pytest.mark.parametrize(("frequency", "why"), [(14, "near the most"), (70, "still follow")])
def test_a_small_k_is_pointed_out(wave, frequency, why):
    data = wave.assign(y=3 * np.sin(frequency * wave.x) + wave.noise)
    assert why in repr(bl.Model("y ~ s(x)", data).mle(reml=True).smooths)
    assert "too small" not in repr(bl.Model("y ~ s(x, k=60)", data).mle(reml=True).smooths)


def test_a_loaded_fit_has_the_same_smooths(wave, fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    loaded = bl.load(tmp_path / "fit.nc")
    assert np.allclose(loaded.predict(wave), fit.predict(wave))
    assert np.allclose(loaded.smooths.to_frame(), fit.smooths.to_frame())
    assert np.allclose(loaded.smooths["s(x)"].to_frame(), fit.smooths["s(x)"].to_frame())
    assert loaded.aic == pytest.approx(fit.aic)


def test_the_plot_shows_the_partial_residuals(wave, fit):
    dots = fit.smooths["s(x)"].plot().collections[-1].get_offsets()
    expected = np.c_[wave.x, wave.y - fit.coef["Intercept"]]
    assert np.allclose(np.sort(dots, axis=0), np.sort(expected, axis=0))


def test_a_surface_is_tabled_and_drawn(wave):
    fit = bl.Model("y ~ s(x, z)", wave).mle(reml=True)
    surface = fit.smooths["s(x, z)"]
    fitted = surface.to_frame(wave)["estimate"] + fit.coef["Intercept"]
    assert np.allclose(fitted, fit.predict(wave)["mean"])
    assert surface.plot().get_ylabel() == "z"
    with pytest.raises(DataError, match="x and z"):
        surface.to_frame([1, 2, 3])


def test_each_class_has_a_curve(wave):
    data = wave.assign(y=pd.qcut(wave.y + 2 * wave.z, 3, labels=list("abc")))
    fit = bl.Model("y ~ s(x, k=6)", data, likelihood="softmax").mle()
    curves = fit.smooths["s(x)"].to_frame(data.x[:2]).groupby("class")["estimate"]
    logits = np.log(fit.predict_proba(data.head(2))).diff().iloc[1]
    assert np.allclose(curves.last() - curves.first(), logits[["b", "c"]] - logits["a"])


@pytest.mark.parametrize("reml", [False, True])
def test_a_smooth_of_the_noise_has_its_curve_and_its_part_in_the_aic(wave, reml):
    data = wave.assign(y=np.sin(6 * wave.x) + wave.noise * np.exp(np.cos(6 * wave.z)))
    noise = {"name": "gaussian", "sigma": "~ s(z)"}
    fit = bl.Model("y ~ s(x)", data, likelihood=noise).mle(reml=reml)
    curve, truth = fit.smooths["sigma: s(z)"].to_frame(data.z), np.cos(6 * data.z)
    assert (np.abs(curve["estimate"] - truth + truth.mean()) < 3 * curve["se"]).all()
    sigma = np.exp(fit.submodels["sigma"].coef["Intercept"] + curve["estimate"])
    loglik = stats.norm.logpdf(data.y, fit.predict(data)["mean"], sigma).sum()
    parameters = (fit.bic - fit.aic) / (np.log(200) - 2)
    assert parameters - fit.aic / 2 == pytest.approx(loglik, abs=0.01)


def test_an_effect_follows_the_curve(wave, fit):
    slopes = [fit.smooths["s(x)"].to_frame(wave.x + step)["estimate"] for step in (1e-6, -1e-6)]
    effect = fit.marginal_effects().to_frame().loc["x", "effect"]
    assert effect == pytest.approx(np.subtract(*slopes).mean() / 2e-6, rel=1e-3)
    assert "x" in repr(fit.effect("x"))

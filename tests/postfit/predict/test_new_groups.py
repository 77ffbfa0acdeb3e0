"""Predictions for known, new and typical groups, against closed forms and SciPy's quadrature."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

import bayeslin as bl

NEW = pd.DataFrame({"x": [-1.0, 2.0], "trials": 10})


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    g, x = np.arange(360) % 24, rng.normal(size=360)
    u = rng.normal(size=(3, 24))[:, g]
    eta = 0.5 * x + u[0]
    columns = {
        "y": eta + 0.6 * u[1] * x + 0.3 * rng.normal(size=360),
        "event": (0.5 * x + 4 * u[0] + rng.logistic(size=360) > 1) * 1,
        "count": rng.poisson(np.exp(4 + eta)),
        "hits": rng.binomial(10, special.expit(eta)),
        "time": rng.exponential(np.exp(-eta)),
        "grade": np.digitize(eta + rng.logistic(size=360), [-1, 1]),
        "kind": (np.stack([0 * x, eta, u[2]]) + rng.gumbel(size=(3, 360))).argmax(axis=0),
    }
    return pd.DataFrame(columns | {"g": g, "x": x, "trials": 10})


def averaged(function, fit, x):
    """Integrate a function of the predictor over a random intercept."""
    eta, sd = fit.coef.get("Intercept", 0) + fit.coef["x"] * x, fit.groups["g"].sd.iloc[0]
    z = np.linspace(-12, 12, 48001)
    return integrate.simpson(function(eta + sd * z) * stats.norm.pdf(z), x=z)


@pytest.mark.parametrize(
    ("response", "likelihood", "mean"),
    [
        ("event", "bernoulli", special.expit),
        ("count", "poisson", np.exp),
        ("hits", {"name": "binomial", "trials": "trials"}, lambda eta: 10 * special.expit(eta)),
        ("time", "exponential", lambda eta: np.exp(-eta)),
    ],
)
def test_a_new_groups_mean_is_the_populations(data, response, likelihood, mean):
    fit = bl.Model(f"{response} ~ x + (1 | g)", data, likelihood=likelihood).mle()
    new, zero = fit.predict(NEW, groups="new"), fit.predict(NEW, groups="zero")
    assert new["mean"].tolist() == pytest.approx([averaged(mean, fit, x) for x in NEW.x], rel=1e-7)
    assert zero["mean"].tolist() == pytest.approx(mean(fit.coef.iloc[0] + fit.coef["x"] * NEW.x))
    assert (new["mean_lower"] < new["mean"]).all()
    assert (new["mean"] < new["mean_upper"]).all()
    assert (new["pred_upper"] >= zero["pred_upper"]).all()


def test_either_takes_each_row_as_known_or_as_new(data):
    fit = bl.Model("hits ~ x + (1 | g)", data, likelihood="poisson").mle()
    rows = NEW.assign(g=[3, 99])
    apart = pd.concat([fit.predict(rows[:1]), fit.predict(rows[1:], groups="new")])
    pd.testing.assert_frame_equal(fit.predict(rows, groups="either"), apart)
    with pytest.raises(bl.DataError, match="groups='either'"):
        fit.predict(rows)
    with pytest.raises(bl.SpecError, match="Unknown groups"):
        fit.predict(rows, groups="all")


def test_a_partly_new_rows_interval_is_the_delta_methods(data):
    crossed = data.assign(h=np.arange(360) // 40, y=data.hits + np.arange(360) // 40)
    fit = bl.Model("y ~ x + (1 | g) + (1 | h)", crossed, likelihood="poisson").mle()
    layout, root = fit._info.layout, fit._distribution(spread=True).ellipse.root
    gradient = np.zeros(layout.size)  # Of the log mean: intercept + 2 slope + u_h + sd_g² / 2.
    gradient[:2], gradient[layout.spans["effects_h"].start] = [1, 2], 1
    gradient[layout.spans["sd_g"]] = fit.groups["g"].sd
    reach = np.linalg.norm(root @ gradient) * stats.t.ppf(0.975, 23) * np.sqrt(24 / 23)
    row = fit.predict({"x": [2.0], "g": [99], "h": [0]}, groups="either").iloc[0]
    assert np.log(row["mean_upper"] / row["mean"]) == pytest.approx(reach, rel=1e-4)


def test_a_new_groups_interval_and_density_have_its_variance(data):
    fit = bl.Model("y ~ x + (x | g)", data).mle(reml=True)
    sd, corr, z = fit.groups["g"].sd.to_numpy(), fit.groups["g"].corr, np.c_[np.ones(2), NEW.x]
    variance = np.vecdot(z * sd @ corr.to_numpy(), z * sd) + fit.extras["sigma"] ** 2
    table = fit.predict(NEW, groups="new")
    reach = (table["pred_upper"] - table["mean"]) / np.sqrt(variance * (1 + 1 / 24))
    assert reach.tolist() == pytest.approx([stats.t.ppf(0.975, 23)] * 2, abs=0.02)
    expected = -stats.norm.logpdf(1.0, table["mean"], np.sqrt(variance)).mean()
    assert fit.score(NEW.assign(y=1.0), metric="log_loss", groups="new") == pytest.approx(expected)


def test_a_balanced_layouts_mean_has_the_t_interval_of_its_group_means(data):
    table = bl.Model("y ~ (1 | g)", data).mle(reml=True).predict(NEW, groups="new")
    exact = stats.ttest_1samp(data.groupby("g")["y"].mean(), 0).confidence_interval()
    assert table.loc[0, ["mean_lower", "mean_upper"]].tolist() == pytest.approx([*exact], abs=1e-4)


def test_the_density_of_a_large_count_is_resolved(data):
    fit = bl.Model("count ~ x + (1 | g)", data, likelihood="poisson").mle()
    exact = averaged(lambda eta: stats.poisson.pmf(900, np.exp(eta)), fit, 2.0)
    assert fit.score({"x": [2.0], "count": [900]}, groups="new") == pytest.approx(-np.log(exact))


def test_ordered_classes_are_averaged(data):
    fit = bl.Model("grade ~ x + (1 | g)", data, likelihood="ordinal").mle()
    lowest = averaged(lambda eta: special.expit(fit.extras["cutpoints"][0] - eta), fit, -1.0)
    assert fit.predict_proba(NEW, groups="new").iloc[0, 0] == pytest.approx(lowest)
    assert fit.classify(NEW, groups="new").tolist() == [0, 2]


def test_unordered_classes_are_averaged_over_correlated_effects(data):
    fit = bl.Model("kind ~ x + (1 | g)", data, likelihood="softmax").map()
    sd, corr = fit.groups["g"].sd.to_numpy(), fit.groups["g"].corr.to_numpy()
    normal = stats.qmc.MultivariateNormalQMC([0, 0], corr * np.outer(sd, sd), seed=0)
    eta = np.array([1, 2.0]) @ fit.coef.to_numpy() + normal.random(2**16)
    exact = special.softmax(np.insert(eta, 0, 0, axis=1), axis=1).mean(axis=0)
    assert fit.predict_proba(NEW, groups="new").iloc[1].tolist() == pytest.approx(exact, abs=5e-5)


@pytest.mark.parametrize("likelihood", ["weibull", {"name": "lognormal", "event": "seen"}])
def test_the_populations_curve_is_a_half_at_its_median(data, likelihood):
    fit = bl.Model("time ~ x + (1 | g)", data.assign(seen=1), likelihood=likelihood).mle()
    median = fit.predict(NEW, groups="new")["median"]
    for level in (None, 0.9):
        curves = fit.predict_survival(NEW, median, groups="new", level=level)
        assert np.diag(curves) == pytest.approx(0.5, abs=1e-4)


def test_a_frailty_scales_coxs_curve_and_new_ones_are_averaged(data):
    fit = bl.Model("time ~ x + (1 | g)", data, likelihood="cox").mle()
    typical = fit.predict_survival({"x": [0.0]}, [1.0], groups="zero").iloc[0, 0]
    own = fit.predict_survival({"x": [0.0], "g": [5]}, [1.0]).iloc[0, 0]
    assert own == pytest.approx(typical ** np.exp(fit.groups["g"].effects.iloc[5, 0]))
    band = fit.predict_survival(NEW[:1], [1.0], groups="new", level=0.95).to_numpy()[0]
    assert band[0] == pytest.approx(averaged(lambda eta: typical ** np.exp(eta), fit, -1), abs=1e-4)
    assert band[1] < band[0] < band[2]


def test_scenarios_keep_correlations_in_range(data):
    fit = bl.Model("y ~ x + (x | g)", data[data.g < 4]).mle()
    drawn = fit._distribution(spread=True).scenarios[:, fit._info.layout.spans["corr_g"]]
    assert np.abs(drawn).max() <= 1
    assert drawn.std(axis=0).max() > 0.1


def test_simulated_rows_share_a_new_group_by_their_label(data):
    posterior = bl.Model("y ~ x + (1 | g)", data).sample(draws=500, seed=0)
    rows = pd.DataFrame({"x": 0.0, "g": [77, 77, 78, 0]})
    drawn = posterior.posterior_predictive(rows, groups="either", seed=0)["predictions"]["y"]
    drawn = drawn.to_numpy().reshape(-1, 4)
    between, noise = posterior.groups["g"].sd.iloc[0] ** 2, posterior.extras["sigma"] ** 2
    share = between / (between + noise)
    assert np.corrcoef(drawn.T)[0, 1:] == pytest.approx([share, 0, 0], abs=0.08)
    table = posterior.predict(rows, 0.8, groups="either")[["pred_lower", "pred_upper"]]
    ends = np.quantile(drawn, [0.1, 0.9], axis=0).transpose()
    assert ends == pytest.approx(table.to_numpy(), abs=0.15)


@pytest.mark.parametrize("groups", ["known", "new"])
def test_lazy_and_loaded_predictions_are_the_same(data, groups, tmp_path):
    fit = bl.Model("y ~ x + (x | g)", data).mle(reml=True)
    rows = data[["x", "g"] if groups == "known" else ["x"]][:30]
    expected = fit.predict(rows, groups=groups)
    lazy = fit.predict(dd.from_pandas(rows, npartitions=2), groups=groups)
    pd.testing.assert_frame_equal(lazy.compute(), expected)
    fit.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(
        bl.load(tmp_path / "fit.nc").predict(rows, groups=groups), expected
    )


def test_residuals_as_new_groups_are_those_of_the_marginal_normal(data):
    fit = bl.Model("y ~ x + (1 | g)", data).mle()
    sd = np.hypot(fit.groups["g"].sd.iloc[0], fit.extras["sigma"])
    exact = np.sort(data.y - fit.predict(data, None, groups="zero")["mean"]) / sd
    lines = fit.plot_residuals(kind="qq", groups="new").lines
    drawn = next(line.get_ydata() for line in lines if len(line.get_ydata()) == len(data))
    assert np.asarray(drawn) == pytest.approx(exact, abs=1e-4)


def test_averaged_models_predict_new_groups(data):
    fits = {f: bl.Model(f, data).mle() for f in ("y ~ x + (1 | g)", "y ~ x + (x | g)")}
    own = fits["y ~ x + (x | g)"].predict(NEW, groups="new")  # It has nearly all the weight.
    mixed = bl.compare(fits).predict(NEW, groups="new")
    assert mixed.to_numpy() == pytest.approx(own.to_numpy(), abs=1e-3)

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from families import FAMILIES, model_of, simulate
from scipy import special

import bayeslin as bl


def grouped(family, rows=300):
    return simulate(family, rows)[0].assign(g=lambda d: d.stratum.map(dict(enumerate("abc"))))


@pytest.mark.parametrize(
    ("family", "peer"),
    [("bernoulli", smf.logit), ("probit", smf.probit), ("poisson", smf.poisson)],
)
def test_slopes_and_their_errors_are_statsmodels(family, peer):
    data = simulate(family)[0]
    theirs = peer("y ~ x0 + x1", data).fit(disp=0).get_margeff()
    ours = model_of(family, data).mle().marginal_effects().to_frame()
    assert ours["effect"].to_numpy() == pytest.approx(theirs.margeff, rel=1e-5)
    assert ours["se"].to_numpy() == pytest.approx(theirs.margeff_se, rel=1e-4)


def test_softmax_has_an_effect_on_each_class():
    data = simulate("softmax")[0]
    theirs = smf.mnlogit("y ~ x0 + x1", data).fit(disp=0).get_margeff()
    ours = model_of("softmax", data).mle().marginal_effects().to_frame()
    assert ours.index[:3].tolist() == ["x0[0]", "x0[1]", "x0[2]"]
    assert ours["effect"].to_numpy() == pytest.approx(theirs.margeff.ravel(), rel=1e-5)
    assert ours["se"].to_numpy() == pytest.approx(theirs.margeff_se.ravel(), rel=1e-4)


def test_interactions_and_factors_follow_the_chain_rule():
    data = grouped("bernoulli")
    fit = bl.Model("y ~ x0 * g + I(x0**2)", data, likelihood="bernoulli").mle()
    b, p = fit.coef, fit.predict(data)["mean"]
    own = data.g.map({"a": 0, "b": b["x0:g[T.b]"], "c": b["x0:g[T.c]"]}).astype(float)
    slope = (p * (1 - p) * (b["x0"] + own + 2 * b.filter(like="I(").iloc[0] * data.x0)).mean()
    at = {g: fit.predict(data.assign(g=g))["mean"].mean() for g in "abc"}
    effects = fit.marginal_effects().to_frame()["effect"]
    expected = {"x0": slope, "g: b - a": at["b"] - at["a"], "g: c - a": at["c"] - at["a"]}
    assert effects.to_dict() == pytest.approx(expected, rel=1e-5)
    assert fit.effect("g").to_frame()["estimate"].to_dict() == pytest.approx(at)


def test_a_spline_is_differentiated_within_its_range():
    x = np.linspace(0, 2, 50)
    data = pd.DataFrame({"x": x, "y": x**3 + 1e-9 * np.cos(40 * x)})
    effects = bl.Model("y ~ bs(x, df=5)", data).mle().marginal_effects().to_frame()
    assert effects["effect"].item() == pytest.approx(np.mean(3 * x**2), rel=1e-5)


def test_a_number_used_as_a_factor_gets_contrasts_and_a_step_is_reported():
    data = grouped("gaussian")
    fit = bl.Model("y ~ C(stratum) + trials + I(trials > 4)", data).mle()
    report = fit.marginal_effects()
    expected = [fit.coef["C(stratum)[T.1]"], fit.coef["C(stratum)[T.2]"], fit.coef["trials"]]
    assert report.to_frame()["effect"].tolist() == pytest.approx(expected)
    assert "leaves out its jumps" in repr(report)


@pytest.mark.parametrize("prior", ["gauss-gamma", "laplace"])
def test_a_linear_slope_is_its_coefficient(prior):
    model = model_of("gaussian", prior=prior, offset="event")
    point, posterior = model.mle(), model.sample(seed=1)
    expected = point.to_frame().loc[["x0", "x1"], ["MLE", "se", "lower", "upper", "p"]]
    assert point.marginal_effects().to_frame().to_numpy() == pytest.approx(expected.to_numpy())
    table = posterior.marginal_effects().to_frame()
    assert table["effect"].to_numpy() == pytest.approx(posterior.coef[1:].to_numpy())
    assert table["sd"].to_numpy() == pytest.approx(posterior.sd[1:].to_numpy())


def test_a_posteriors_effect_is_taken_draw_by_draw():
    data = simulate("bernoulli")[0]
    fit = model_of("bernoulli", data).sample(seed=1)
    coef = fit._draws.reported.reshape(-1, 3)
    p = special.expit(coef @ np.c_[np.ones(len(data)), data.x0, data.x1].T)
    slopes = coef[:, 1] * (p * (1 - p)).mean(axis=1)
    expected = [slopes.mean(), slopes.std(ddof=1), *np.quantile(slopes, [0.025, 0.975])]
    expected.append((slopes > 0).mean())
    assert fit.marginal_effects(variables="x0").to_frame().iloc[0].tolist() == pytest.approx(
        expected
    )


def test_weights_dropped_rows_offsets_and_arrays_all_agree():
    data = simulate("poisson")[0].assign(w=np.resize([0, 1, 2, 3], 200), log=np.linspace(0, 1, 200))
    copies = data.loc[data.index.repeat(data.w)]
    gappy = pd.concat([data, data[:8].assign(y=np.nan, x0=5.0)])
    weighted = model_of("poisson", gappy, weights="w", offset="log", missing="drop").mle()
    arrays = bl.Model.from_arrays(
        data[["x0", "x1"]].to_numpy(), data.y, likelihood="poisson", weights=data.w, offset=data.log
    ).mle()
    as_array = model_of("poisson", data, weights=data.w.to_numpy(), offset=data.log).mle()
    expected = model_of("poisson", copies, offset="log").mle().marginal_effects().to_frame()
    for report in (
        weighted.marginal_effects(),
        weighted.marginal_effects(data),
        arrays.marginal_effects(),
        as_array.marginal_effects(),
    ):
        assert report.to_frame().to_numpy() == pytest.approx(expected.to_numpy(), rel=1e-4)


def test_one_row_gets_every_contrast_and_a_constant_offset_is_kept():
    data = grouped("poisson").assign(flag=lambda d: d.trials > 4)
    fit = bl.Model("y ~ g + flag", data, likelihood="poisson", offset=0.5).mle()
    expected = fit.marginal_effects(data, offset=0.5).to_frame()
    assert expected.index.tolist() == ["g: b - a", "g: c - a", "flag: True - False"]
    assert fit.marginal_effects().to_frame().equals(expected)
    assert fit.marginal_effects(data[:1], offset=0.5).to_frame().index.equals(expected.index)


def test_a_generative_posteriors_curve_averages_its_exact_predictive():
    data = simulate("bernoulli")[0]
    fit = bl.NaiveBayes("y ~ x0 + x1", data).sample(seed=1)
    curve = fit.effect("x0", data, values=[1.0]).to_frame().iloc[0]
    exact = fit.predict_proba(data.assign(x0=1.0))[1].mean()
    assert curve["estimate"] == pytest.approx(exact, abs=0.01)
    assert curve["lower"] < exact - 0.02 < exact + 0.02 < curve["upper"]


def test_the_kept_rows_are_a_copy_that_is_not_saved(tmp_path):
    data = simulate("poisson", 12_000)[0]
    fit = model_of("poisson", data).mle()
    before, whole = fit.marginal_effects(), fit.marginal_effects(data).to_frame()
    fit.save(tmp_path / "fit.nc")
    loaded = bl.load(tmp_path / "fit.nc")
    assert loaded.marginal_effects(data).to_frame().to_numpy() == pytest.approx(whole.to_numpy())
    data.loc[:, "x0"] = 9.0
    assert fit.marginal_effects().to_frame().equals(before.to_frame())
    assert "the 12,000 training rows" in repr(before)
    assert before.to_frame().equals(whole)
    assert set(fit._info.retained.frame) == {"y", "x0", "x1"}
    with pytest.raises(bl.SpecError, match="Pass the data"):
        loaded.marginal_effects()


@pytest.mark.parametrize("family", [name for name in FAMILIES if "multiclass" not in name])
def test_every_familys_curve_averages_its_predictions(family):
    data = simulate(family, 80)[0]
    fit = model_of(family, data).map()
    curve, at = fit.effect("x0", values=[0.5]).to_frame(), data.assign(x0=0.5)
    classes = fit._info.probabilistic and fit._info.classes
    table = fit.predict_proba(at) if classes else fit.predict(at, None)[["mean"]]
    assert curve["estimate"].to_numpy() == pytest.approx(table.mean().to_numpy()[-len(curve) :])
    assert np.isfinite(fit.marginal_effects().to_frame()["effect"]).all()
    assert not (curve["lower"] > curve["estimate"]).any()


def test_a_curve_of_one_variable_has_predicts_own_interval():
    data = simulate("bernoulli")[0]
    fit = bl.Model("y ~ x0", data, likelihood="bernoulli").mle()
    curve = fit.effect("x0").to_frame()
    expected = fit.predict(curve.reset_index())[["mean", "mean_lower", "mean_upper"]]
    assert curve[["estimate", "lower", "upper"]].to_numpy() == pytest.approx(
        expected.to_numpy(), rel=1e-5
    )


@pytest.mark.parametrize(
    ("family", "name"),
    [("bernoulli", "odds"), ("ordinal", "odds"), ("poisson", "rate"), ("cox", "hazard")],
)
def test_ratios_are_named_for_the_family(family, name):
    fit = model_of(family).mle()
    expected = np.exp(fit.to_frame().loc[["x0", "x1"], ["MLE", "lower", "upper"]])
    expected["p"] = fit.to_frame()["p"]
    assert fit.ratios().to_frame().equals(expected.rename(columns={"MLE": f"{name} ratio"}))


def test_mistakes_are_refused():
    fit = model_of("probit").mle()
    for call, words in [
        (fit.ratios, "marginal_effects"),
        (lambda: fit.effect("x9"), "Unknown variable"),
        (lambda: fit.effect("x0", by="x0"), "another variable"),
        (lambda: fit.effect("x0", values=3), "list of values"),
        (lambda: fit.marginal_effects(level=95), "level"),
        (lambda: fit.marginal_effects(varables="x0"), "varables"),
    ]:
        with pytest.raises(bl.SpecError, match=words):
            call()


@pytest.mark.parametrize("family", ["poisson", "softmax", "ordinal", "noisy-or", "weibull", "cox"])
def test_slopes_are_those_of_the_predictions(family):
    data = simulate(family, 400, 3)[0].assign(exposure=lambda d: d.precision)
    offset = {"offset": "log(exposure) + x2 / 4"} if family == "poisson" else {}
    fit = bl.Model(
        "y ~ x0 + x1 + x1:exposure + x2", data, likelihood=FAMILIES[family], **offset
    ).map()
    assert_slopes(fit, data)


def test_slopes_of_a_sparse_design_are_those_of_the_predictions():
    data = simulate("poisson", 600)[0].assign(g=np.resize([f"g{k}" for k in range(60)], 600))
    fit = bl.Model("y ~ x0 * g + x1", data, likelihood="poisson", offset="x0 / 3").map()
    assert_slopes(fit, data)


def assert_slopes(fit, data):
    def mean(rows):
        table = fit.predict_proba(rows) if fit._info.classes else fit.predict(rows, None)[["mean"]]
        return table.mean().to_numpy()

    for name in data.filter(like="x").columns.intersection(fit._info.encoder.variables):
        slopes = fit.marginal_effects(variables=name).to_frame()["effect"].to_numpy()
        expected = (mean(data.assign(**{name: data[name] + 1e-7})) - mean(data)) / 1e-7
        assert slopes == pytest.approx(expected[-len(slopes) :], rel=1e-4, abs=1e-7)

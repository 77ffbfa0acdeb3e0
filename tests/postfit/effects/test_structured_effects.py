"""Effects under group terms, smooths and modelled extras, against averages of predictions."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayeslin as bl
from bayeslin.errors import SpecError


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(3)
    g = np.repeat(np.arange(30), 10)
    x, z, arm = rng.normal(size=300), rng.normal(size=300), rng.choice(list("abc"), 300)
    eta = 0.6 * x + 0.5 * (arm == "b") + rng.normal(size=30)[g] + 0.5 * rng.normal(size=30)[g] * x
    columns = {
        "y": eta + np.sin(2 * z) + rng.normal(size=300),
        "hit": 1 * (rng.random(300) < special.expit(eta)),
        "count": rng.poisson(np.exp(1 + 0.3 * x + np.sin(2 * z) / 2)),
        "grade": pd.cut(eta + rng.logistic(size=300), [-99, -1, 1, 99], labels=False),
        "some": rng.poisson(np.exp(1 + 0.3 * x))
        * (rng.random(300) < special.expit(z + x + (arm == "c"))),
    }
    return pd.DataFrame(columns).assign(g=g, x=x, z=z, arm=arm)


def slope(predict, data, name):
    up, down = (predict(data.assign(**{name: data[name] + h})).mean(axis=0) for h in (1e-5, -1e-5))
    return np.asarray(up - down) / 2e-5


MODELS = [
    ("hit ~ x + z + arm + (x | g)", "bernoulli"),
    ("count ~ x + z + arm + (1 | g)", "poisson"),
    ("y ~ x + arm + s(z) + (x | g)", "gaussian"),
    ("count ~ s(z, by=arm, k=5) + arm + x", "poisson"),
    ("some ~ x", {"name": "hurdle-poisson", "zero_share": "~ z + x + arm"}),
]


@pytest.mark.parametrize(("formula", "likelihood"), MODELS)
def test_effects_are_differences_of_average_predictions(data, formula, likelihood):
    fit = bl.Model(formula, data, likelihood=likelihood).mle()
    for groups in ("new", "zero"):

        def mean(rows, groups=groups):
            return fit.predict(rows, level=None, groups=groups)["mean"]

        found = fit.marginal_effects(groups=groups).to_frame()["effect"]
        arms = [mean(data.assign(arm=arm)).mean() for arm in "abc"]
        expected = [slope(mean, data, "x"), slope(mean, data, "z"), arms[2] - arms[0]]
        assert found[["x", "z", "arm: c - a"]].tolist() == pytest.approx(
            expected, rel=1e-3, abs=1e-5
        )
        assert fit.effect("arm", groups=groups).to_frame()["estimate"].tolist() == pytest.approx(
            arms
        )


@pytest.mark.parametrize(("formula", "likelihood"), MODELS)
def test_a_rows_error_is_that_of_its_prediction(data, formula, likelihood):
    fit = bl.Model(formula, data, likelihood=likelihood).mle()
    info, at = fit._trained_info.for_groups("new"), fit._distribution(spread=True)
    block = info.read(data[:5].assign(arm="b"), {}, "observation").whole()

    def average(vectors):
        eta, *given = info.predictor.arguments(vectors, block)
        new = info.predictor.new_effects(vectors, block.roles)
        return new.mean(lambda moved: info.likelihood.mean(moved, *given), eta).mean(axis=1)

    found = fit.effect("arm", data[:5], values=["b"]).to_frame()["se"].item()
    assert found == pytest.approx(at.delta_se(average, average(at.centre[None])), rel=1e-3)


@pytest.mark.parametrize("likelihood", ["ordinal", "softmax"])
def test_class_probabilities_are_averaged_over_groups(data, likelihood):
    fit = bl.Model("grade ~ x + (1 | g)", data, likelihood=likelihood).mle()
    expected = slope(lambda rows: fit.predict_proba(rows, groups="new"), data, "x")
    assert fit.marginal_effects().to_frame()["effect"].tolist() == pytest.approx(expected, abs=1e-5)


def test_a_posteriors_population_risk_is_an_integral_at_each_draw(data):
    fit = bl.Model("hit ~ arm + (1 | g)", data[:100], likelihood="bernoulli").sample(seed=1)
    draws = fit.idata["posterior"]
    coef, sd = draws["coef"].to_numpy().reshape(-1, 3), draws["sd_g"].to_numpy().reshape(-1, 1)
    nodes = stats.norm.ppf((np.arange(400) + 0.5) / 400)
    a, b = (
        special.expit(at[:, None] + sd * nodes).mean(axis=1)
        for at in (coef[:, 0], coef[:, :2].sum(axis=1))
    )
    found = fit.contrasts("arm").to_frame().loc["b - a"]
    assert found[["effect", "sd"]].tolist() == pytest.approx(
        [(b - a).mean(), (b - a).std()], abs=0.01
    )


def test_a_contrast_has_its_coefficients_degrees_of_freedom(data):
    fit = bl.Model("y ~ x + arm + (x | g)", data).mle(reml=True)
    table, columns = fit.to_frame(), ["se", "lower", "upper", "p"]
    found = fit.contrasts("arm", adjust=None).to_frame().loc["b - a", columns]
    assert found.tolist() == pytest.approx(table.loc["arm[T.b]", columns].tolist())
    assert fit.hypothesis("x").to_frame()["p"].item() == pytest.approx(table.loc["x", "p"])


def test_answers_say_whose_they_are(data):
    fit = bl.Model("hit ~ arm + (1 | g)", data, likelihood="bernoulli").mle()
    assert "population of groups" in repr(fit.contrasts("arm"))
    assert "typical group, whose" in repr(fit.contrasts("arm", groups="zero"))
    assert "within a group" in repr(fit.ratios())
    assert "30 clusters" in repr(fit.robust().marginal_effects())
    with pytest.raises(SpecError, match="groups"):
        fit.contrasts("arm", groups="known")


def test_a_row_without_its_group_is_not_averaged_over(data):
    gaps = data.assign(g=data["g"].where(data["x"] < 1))
    fits = (
        bl.Model("hit ~ x + (1 | g)", rows, likelihood="bernoulli", missing="drop").mle()
        for rows in (gaps, gaps.dropna())
    )
    pd.testing.assert_frame_equal(*(fit.marginal_effects(by="arm").to_frame() for fit in fits))


def test_a_forest_plot_draws_the_table(data):
    fit = bl.Model("hit ~ arm + x", data.assign(half=data["z"] > 0), likelihood="bernoulli").mle()
    table = fit.contrasts("arm", kind="ratio", by="half")
    ax = table.plot()
    assert ax.lines[-1].get_xdata() == pytest.approx(table.to_frame()["effect"].to_numpy())
    assert ax.get_yticklabels()[0].get_text() == "b / a, half = False"
    assert (ax.get_xscale(), len(ax.texts)) == ("log", 6)

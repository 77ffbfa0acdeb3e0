"""Effects average over all the rows, whatever their number and wherever they are held."""

import numpy as np
import pandas as pd
import pytest
from families import FAMILIES, model_of, simulate
from scipy import sparse, special

import bayeslin as bl


def counts(rows):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=rows), "t": rng.integers(0, 2, rows)})
    return data.assign(y=rng.poisson(np.exp(data.x + 0.2 * data.t)))


@pytest.mark.parametrize("form", ["formula", "dense", "sparse"])
def test_a_point_fit_averages_over_every_row(form):
    data = counts(30_000)
    if form == "formula":
        fit = bl.Model("y ~ x + t", data, likelihood="poisson").mle()
    else:
        X = data[["x", "t"]].to_numpy()
        X = sparse.csr_array(X) if form == "sparse" else X
        fit = bl.Model.from_arrays(X, data.y, likelihood="poisson").mle()
    a, b, c = fit.coef
    means = np.exp(a + b * data.x).mean() * np.exp([0, c])
    curve = fit.effect(fit.coef.index[2]).to_frame()
    assert curve["estimate"].to_dict() == pytest.approx(dict(enumerate(means)))
    expected = [b * data.y.mean(), means[1] - means[0]]
    assert fit.marginal_effects().to_frame()["effect"].tolist() == pytest.approx(expected)


@pytest.mark.parametrize("likelihood", ["poisson", "bernoulli"])
def test_a_posteriors_effects_are_those_of_every_row_at_every_draw(likelihood):
    """Thirty rare levels leave a large second-order remainder in a few of the rows."""
    data = counts(1500).assign(g=np.r_[np.repeat(np.arange(1, 31), 4), np.zeros(1380, int)])
    data["y"] = data.y if likelihood == "poisson" else data.y > 1
    prior = {"name": "gaussian", "scale": 1}
    model = bl.Model("y ~ x + t + C(g)", data, likelihood=likelihood, prior=prior)
    fit = model.sample(seed=1, engine="laplace")
    draws = fit._pooled
    base = (
        draws[:, :1]
        + draws[:, 1:2] * data.x.to_numpy()
        + np.c_[0 * draws[:, 0], draws[:, 3:]][:, data.g]
    )
    mean = np.exp if likelihood == "poisson" else special.expit
    steps = mean(base + draws[:, 2:3]).mean(axis=1) - mean(base).mean(axis=1)
    expected = [steps.mean(), steps.std(), *np.quantile(steps, [0.025, 0.975])]
    found = fit.marginal_effects(variables="t").to_frame().iloc[0, :4].tolist()
    assert found == pytest.approx(expected, abs=0.06 * steps.std())


@pytest.mark.parametrize("family", [name for name in FAMILIES if "multiclass" not in name])
def test_every_familys_error_is_the_delta_method_on_its_predictions(family):
    data = simulate(family, 80)[0]
    fit = model_of(family, data).map()
    distribution, info = fit._distribution(spread=True), fit._forecasting.predicted(None)
    rows = info.read(data.assign(x0=0.5), {}, "observation").whole()

    def average(vectors):
        if info.classes and info.probabilistic:
            return info.probabilities(vectors, rows).mean(axis=-1)
        return info.forecast(distribution, None).quantity(vectors, rows).mean(axis=-1)[:, None]

    se = fit.effect("x0", values=[0.5]).to_frame()["se"].to_numpy()
    if distribution.ellipse is None:
        assert np.isnan(se).all()
    else:
        expected = distribution.delta_se(average, average(distribution.centre[None]))
        assert se == pytest.approx(expected[-len(se) :], rel=1e-3)


def test_a_sample_of_dask_rows_adds_its_own_error(monkeypatch):
    dd = pytest.importorskip("dask.dataframe")
    monkeypatch.setattr("bayeslin.postfit.effects.reference_grid._DASK_SAMPLE", 2000)
    data = counts(40_000)
    model, lazy = bl.Model("y ~ x + t", data, likelihood="poisson"), dd.from_pandas(data, 4)
    for fit in (model.mle(), model.sample(seed=1)):
        exact, sampled = (fit.effect("t", rows).to_frame().iloc[0] for rows in (None, lazy))
        means = fit.predict(data[:10_000].assign(t=0), None)["mean"]
        expected = np.hypot(exact.iloc[1], means.std() * np.sqrt(0.95 / 2000))
        assert sampled.iloc[1] == pytest.approx(expected, rel=0.25)
        assert sampled["estimate"] == pytest.approx(exact["estimate"], abs=3 * expected)
        assert "error of sampling" in " ".join(fit.marginal_effects(lazy).notes)


def test_an_edit_of_borrowed_columns_is_refused(monkeypatch):
    monkeypatch.setattr("bayeslin.postfit.predict.retained_rows.MOST_CELLS_COPIED", 0)
    columns = {name: column.to_numpy(copy=True) for name, column in counts(100).items()}
    fit = bl.Model("y ~ x + t", columns, likelihood="poisson").mle()
    before = fit.marginal_effects().to_frame()
    columns["t"][:] = 0
    assert fit.marginal_effects().to_frame().equals(before)
    columns["x"][[0, 1]] = columns["x"][[1, 0]]
    with pytest.raises(bl.DataError, match="'x' has been changed"):
        fit.marginal_effects()


def test_an_indicator_keeps_its_step_on_the_treated_and_after_loading(tmp_path):
    data = counts(200)
    fit, treated = bl.Model("y ~ x * t", data, likelihood="poisson").mle(), data[data.t == 1]
    step = np.diff([fit.predict(treated.assign(t=t), None)["mean"].mean() for t in (0, 1)])
    fit.save(tmp_path / "fit.nc")
    for each in (fit, bl.load(tmp_path / "fit.nc")):
        assert each.marginal_effects(treated, "t").to_frame()["effect"].to_numpy() == pytest.approx(
            step
        )


def test_a_rare_value_gets_its_own_curve():
    data = counts(200).assign(rare=np.r_[1, 1, 1, [0] * 197], dose=np.r_[1:11, [0] * 190])
    fit = bl.Model("y ~ x + rare + dose", data).mle()
    assert set(fit.effect("x", by="rare").frame["rare"]) == {0, 1}
    assert set(fit.effect("x", by="dose").frame["dose"]) == {0, 5, 9}


@pytest.mark.parametrize(
    ("term", "reference"),
    [
        ("relevel(g, ref='b')", "b"),
        ("C(g, Treatment('c'))", "c"),
        ("C(g, contr.SAS)", "c"),
        ("C(g, levels=['b', 'c', 'a'])", "b"),
        ("0 + relevel(g, ref='b')", "b"),
        ("C(g, Sum)", "a"),
    ],
)
def test_levels_are_compared_with_the_chosen_reference(term, reference):
    data = counts(60).assign(g=list("abc") * 20)
    means = data.groupby("g").y.mean()
    expected = {
        f"g: {g} - {reference}": at for g, at in (means.drop(reference) - means[reference]).items()
    }
    effects = bl.Model(f"y ~ {term}", data).mle().marginal_effects().to_frame()["effect"]
    assert effects.to_dict() == pytest.approx(expected)


def test_effects_by_a_column_are_those_of_its_rows():
    data = counts(300).assign(site=list("uvw") * 100)
    data.loc[3, "x"] = np.nan
    fit = bl.Model("y ~ x * t", data, likelihood="poisson", missing="drop").mle()
    for rows in (None, data):
        table = fit.marginal_effects(rows, by="site").to_frame()
        for site, own in data.groupby("site"):
            expected = fit.marginal_effects(own).to_frame()
            pd.testing.assert_frame_equal(table[table.site == site].drop(columns="site"), expected)


def test_a_group_named_like_a_result_keeps_its_column():
    fit = bl.Model("y ~ x + se", counts(50).rename(columns={"t": "se"})).mle()
    for report in (fit.marginal_effects(by="se"), fit.effect("x", by="se")):
        assert set(report.frame["by se"]) == {0, 1}
        assert (report.frame["se"] > 0).all()


def test_an_empty_cell_leaves_the_other_effects():
    data = counts(90).assign(a=list("pqr") * 30, b=list("uv") * 45).query("a != 'r' or b == 'u'")
    fit = bl.Model("y ~ a * b + x", data).mle()
    report = fit.marginal_effects()
    assert report.frame["effect"].to_dict() == pytest.approx({"x": fit.coef["x"]})
    assert "'a', 'b' is left out" in repr(report)
    assert "empty cells" in repr(fit)
    with pytest.raises(bl.DataError, match="empty cell"):
        fit.marginal_effects(variables="a")

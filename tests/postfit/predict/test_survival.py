"""Survival curves, medians and relative hazards."""

import numpy as np
import pandas as pd
import pytest
from families import model_of, simulate
from matplotlib.figure import Figure
from scipy import special, stats

import bayeslin as bl


def test_weibull_predictions_are_scipys():
    data = simulate("weibull", rows=3000)[0]
    fit, new = model_of("weibull", data).mle(), data.head(4)
    eta, shape = np.c_[np.ones(4), new[["x0", "x1"]]] @ fit.coef, fit.extras["shape"]
    exact, table = stats.weibull_min(shape, scale=np.exp(-eta / shape)), fit.predict(new)
    assert (
        pytest.approx(exact.sf([[0], [0.5], [2]]))
        == fit.predict_survival(new, [0, 0.5, 2]).to_numpy().T
    )
    assert table[["mean", "median"]].to_numpy() == pytest.approx(
        np.c_[exact.mean(), exact.median()]
    )
    assert table["pred_upper"].to_numpy() == pytest.approx(exact.ppf(0.975), rel=0.04)


def test_the_mean_times_interval_counts_the_shape():
    data = simulate("weibull")[0].assign(y=lambda frame: 1000 * frame["y"])
    fit = model_of("weibull", data).mle()
    (level, _, _, shape), row = fit._vector, fit.predict({"x0": 0, "x1": 0}).iloc[0]
    slope = [-1 / shape, 0, 0, (level - special.digamma(1 + 1 / shape)) / shape**2]
    se = np.linalg.norm(fit._wald.root @ slope)
    assert np.log(row["mean_upper"] / row["mean"]) == pytest.approx(1.959964 * se, rel=1e-4)


def test_a_posterior_averages_its_curves():
    fit = model_of("exponential").sample(seed=1)
    rates = np.exp(fit._draws.reported[..., 0])
    assert fit.predict_survival({"x0": 0, "x1": 0}, 2).iloc[0, 0] == pytest.approx(
        np.exp(-2 * rates).mean()
    )


def test_cox_curves_are_breslows_in_each_stratum():
    data = simulate("cox")[0].assign(site=lambda frame: np.array(list("cab"))[frame["stratum"]])
    data["x0"] += 2000  # Far enough from 0 to overflow a hazard that is not centred.
    likelihood = {"name": "cox", "event": "event", "strata": "site", "ties": "breslow"}
    fit = bl.Model("y ~ x0 + x1", data, likelihood=likelihood).mle()
    risk = np.exp((data[["x0", "x1"]] - data[["x0", "x1"]].mean()) @ fit.coef)
    own = data[data["site"] == "b"]
    early = own.loc[(own["event"] == 1) & (own["y"] <= 0.6), "y"]
    hazard = sum(1 / risk[own.index[own["y"] >= time]].sum() for time in early)
    assert fit.predict_survival(own, 0.6)[0.6].to_numpy() == pytest.approx(
        np.exp(-hazard * risk[own.index])
    )
    table, curves = fit.predict(own), fit.predict_survival(own)
    assert table["mean"].to_numpy() == pytest.approx(risk[own.index])
    halved = (curves <= 0.5).idxmax(axis=1).where(curves.min(axis=1) <= 0.5, np.inf)
    pd.testing.assert_series_equal(table["median"], halved, check_names=False)
    assert len(fit.plot_survival(own.head(3), ax=Figure().subplots()).lines) == 3


def test_bad_requests_are_refused():
    with pytest.raises(bl.SpecError, match="from 0 up"):
        model_of("weibull").mle().predict_survival({"x0": 0, "x1": 0}, [-1])
    with pytest.raises(bl.SpecError, match="no survival curve"):
        model_of("gaussian").mle().predict_survival({"x0": 0, "x1": 0})


def test_a_parametric_band_is_the_delta_methods_or_the_draws():
    model, new = model_of("weibull"), {"x0": 1, "x1": 0}
    fit, posterior = model.mle(), model.sample(seed=1)
    slope = np.array([1, 1, 0, np.log(2)])  # Of log H(2).
    reach = stats.norm.ppf(0.95) * np.linalg.norm(fit._wald.root @ slope)
    expected = np.exp(-np.exp(fit._vector @ slope + np.array([0, reach, -reach])))
    table = fit.predict_survival(new, [0, 2], level=0.9)
    assert table.xs(2, axis=1, level="time").iloc[0].tolist() == pytest.approx(expected)
    assert table.xs(0, axis=1, level="time").iloc[0].tolist() == [1, 1, 1]
    curves = np.exp(-np.exp(posterior._draws.reported @ slope))
    assert posterior.predict_survival(new, 2, level=0.9).iloc[0].tolist() == pytest.approx(
        [curves.mean(), *np.quantile(curves, [0.05, 0.95])]
    )


def test_coxs_band_counts_the_baselines_error_and_the_coefficients():
    data = simulate("cox")[0].assign(w=np.resize([1, 2, 3], 200))
    likelihood = {"name": "cox", "event": "event", "strata": "stratum", "ties": "breslow"}
    fit = bl.Model("y ~ x0 + x1", data, likelihood=likelihood, weights="w").mle()
    table, X = fit.predict_survival(data[:5], [0, 0.7], level=0.95), data[["x0", "x1"]].to_numpy()
    risk = np.exp(X @ fit.coef.to_numpy())
    for row in range(5):
        own = data["stratum"] == data["stratum"][row]
        events = data[own & (data["event"] == 1) & (data["y"] <= 0.7)]
        sets = np.array([(own & (data["y"] >= time)) * data["w"] * risk for time in events["y"]])
        totals = sets.sum(axis=1)
        steps = events["w"].to_numpy() / totals
        gap = X[row] - (steps / totals) @ sets @ X / steps.sum()
        se = np.sqrt((steps / totals).sum() / steps.sum() ** 2 + gap @ fit.cov.to_numpy() @ gap)
        expected = np.exp(-steps.sum() * risk[row] * np.exp(1.959964 * se * np.array([0, 1, -1])))
        assert table.iloc[row, 1::2].tolist() == pytest.approx(expected)
    assert (table.iloc[:, ::2] == 1).all(axis=None)


def test_coxs_band_needs_the_rows_and_is_drawn(tmp_path):
    data = simulate("cox")[0]
    model, new = model_of("cox", data), data[:2]
    fit, expected = model.sample(seed=1), model.mle().predict_survival(new, level=0.9)
    assert fit.predict_survival(new, level=0.9).to_numpy() == pytest.approx(
        expected.to_numpy(), abs=0.01
    )
    assert len(fit.plot_survival(new, ax=Figure().subplots(), level=0.9).collections) == 2
    assert (
        model.replace(prior="laplace")
        .map()
        .predict_survival(new, 1, level=0.9)
        .iloc[0, 1:]
        .isna()
        .all()
    )
    fit.save(tmp_path / "fit.nc")
    with pytest.raises(bl.SpecError, match="data=True"):
        bl.load(tmp_path / "fit.nc").predict_survival(new, level=0.9)

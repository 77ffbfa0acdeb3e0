"""Predictions against closed forms, statsmodels and brute force."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from families import FAMILIES, model_of, simulate
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse, special, stats

import bayeslin as bl
from bayeslin.postfit.predict import new_rows
from bayeslin.postfit.predict.parameter_distribution import tails

COLUMNS = ["mean", "mean_lower", "mean_upper", "pred_lower", "pred_upper"]


def design(data):
    return np.c_[np.ones(len(data)), data[["x0", "x1"]]]


def draws_of(fit):
    return fit._draws.reported.reshape(-1, len(fit._vector))


@pytest.mark.parametrize("family", FAMILIES)
def test_a_row_needs_no_response_and_no_other_row(family):
    data = simulate(family, rows=120)[0]
    fit = model_of(family, data, missing="drop").map()
    new = data.drop(columns=["y", "event"]).head(5).set_axis(list("abbcd"))
    new.iloc[3, 0] = np.nan
    table = fit.predict(new)
    assert list(table.columns[:5]) == COLUMNS
    assert table.index.equals(new.index)
    assert table.iloc[3].isna().all()
    assert table["mean"].notna().sum() == 4
    assert not (table["mean_lower"] > table["mean"]).any()
    assert not (table["mean_upper"] < table["mean"]).any()
    pd.testing.assert_frame_equal(fit.predict(new.tail(1)), table.tail(1), check_dtype=False)
    pd.testing.assert_series_equal(fit.predict(new, level=None)["mean"], table["mean"])
    assert list(fit.predict(new.head(0)).columns) == list(table.columns)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.integers(1, 300), st.floats(0.01, 0.999))
def test_tails_are_numpys_quantiles(count, level):
    values = np.random.default_rng(count).normal(size=(count, 3))
    assert tails(values, level) == pytest.approx(
        np.quantile(values, [0.5 - level / 2, 0.5 + level / 2], 0)
    )


@pytest.mark.parametrize("family", ["gaussian", "gaussian-precision"])
def test_least_squares_uses_students_t(family):
    import statsmodels.api as sm

    data = simulate(family, rows=12)[0]
    weights = data["precision"].to_numpy() if "precision" in family else np.ones(12)
    peer = sm.WLS(data["y"], design(data), weights).fit()
    expected = peer.get_prediction(design(data), weights=weights).summary_frame(alpha=0.1)
    table = model_of(family, data).mle().predict(data, level=0.9)
    assert table.to_numpy() == pytest.approx(expected.drop(columns="mean_se").to_numpy())
    assert "Student's t on 9" in table.attrs["interval"]


def test_a_glm_has_a_wald_interval_on_the_predictor():
    data = simulate("poisson")[0]
    fit, X = model_of("poisson", data, offset="log(trials)").mle(), design(data)
    eta = X @ fit.coef + np.log(data["trials"].to_numpy())
    reach = 1.959964 * np.sqrt(np.einsum("ij,jk,ik->i", X, fit.cov, X))
    assert fit.predict(data)[COLUMNS[:3]].to_numpy() == pytest.approx(
        np.exp(np.c_[eta, eta - reach, eta + reach])
    )
    assert fit.predict(data, None, offset=0)["mean"].to_numpy() == pytest.approx(
        np.exp(X @ fit.coef)
    )


@pytest.mark.parametrize("family", ["student", "quantile", "huber", "gamma", "beta", "weibull"])
def test_a_predictive_interval_covers_new_rows(family):
    data = simulate(family, rows=4000)[0]
    new = simulate(family, rows=600, seed=1)[0]
    if family == "weibull":  # A new observation is the event's time, with no censoring.
        hazard = np.exp(design(new) @ [0.3, 0.8, -0.5])
        new["y"] = (np.random.default_rng(0).exponential(size=600) / hazard) ** (1 / 1.7)
    table = model_of(family, data).mle().predict(new, level=0.8)
    outside = [(new["y"] < table["pred_lower"]).mean(), (new["y"] > table["pred_upper"]).mean()]
    assert outside == pytest.approx([0.1, 0.1], abs=3.5 * np.sqrt(0.09 / 600))


def test_a_predictive_interval_carries_the_parameters_uncertainty():
    fit = bl.Model("y ~ 1", {"y": [400]}, likelihood="poisson").mle()
    row = fit.predict({"any": [0]}).iloc[0]
    assert row["pred_upper"] - row["pred_lower"] == pytest.approx(3.92 * np.sqrt(800), rel=0.05)


@pytest.mark.parametrize("family", ["gaussian", "poisson", "bernoulli"])
@pytest.mark.parametrize("prior", [{"name": "laplace", "lam": 5}, {"name": "l0", "lam": 2}])
def test_without_standard_errors_there_are_no_intervals(family, prior):
    data = simulate(family)[0]
    table = model_of(family, data, prior=prior).map().predict(data)
    assert table["mean"].notna().all()
    assert table.drop(columns="mean").isna().all(axis=None)
    assert "sample()" in table.attrs["interval"]


def test_skipping_intervals_skips_the_covariance():
    fit = model_of("bernoulli").map()
    assert list(fit.predict({"x0": 0, "x1": 0}, level=None)) == ["mean"]
    assert "wald" not in vars(fit)


def test_a_conjugate_posterior_predicts_exactly():
    data = simulate("gaussian", rows=8)[0]
    prior = {"name": "gauss-gamma", "lam": 2, "shape": 3, "rate": 1.5}
    table = model_of("gaussian", data, prior=prior).sample(20, seed=1).predict(data)
    X, y = design(data), data["y"].to_numpy()
    precision = X.T @ X + np.diag([0, 2, 2])
    mean = np.linalg.solve(precision, X.T @ y)
    shape, rate = 3 + 7 / 2, 1.5 + (y @ y - mean @ precision @ mean) / 2
    leverage = np.einsum("ij,ji->i", X, np.linalg.solve(precision, X.T))
    for columns, noise in (COLUMNS[1:3], 0), (COLUMNS[3:], 1):
        exact = stats.t(2 * shape, X @ mean, np.sqrt(rate / shape * (leverage + noise)))
        assert table[columns].to_numpy() == pytest.approx(np.transpose(exact.interval(0.95)))


def test_a_sampled_predictive_is_the_mixture_over_the_draws():
    data = simulate("gaussian-precision", rows=9)[0]
    fit = model_of("gaussian-precision", data).sample(seed=1)
    table, draws = fit.predict(data), draws_of(fit)
    eta, sd = draws[:, :3] @ design(data).T, draws[:, 3:] / np.sqrt(data["precision"].to_numpy())
    assert table["mean"].to_numpy() == pytest.approx(design(data) @ fit.coef)
    assert table["mean_lower"].to_numpy() == pytest.approx(np.quantile(eta, 0.025, axis=0))
    below = special.ndtr((table["pred_upper"].to_numpy() - eta) / sd).mean(axis=0)
    assert below == pytest.approx(0.975, abs=0.006)


def test_a_posterior_averages_the_mean_and_not_the_predictor():
    data = simulate("poisson", rows=60)[0]
    fit = model_of("poisson", data).sample(seed=1)
    table, rates = fit.predict(data), np.exp(draws_of(fit) @ design(data).T)
    assert table["mean"].to_numpy() == pytest.approx(rates.mean(axis=0))
    upper = table["pred_upper"].to_numpy()
    assert stats.poisson.cdf(upper, rates).mean(axis=0).min() > 0.967
    assert stats.poisson.cdf(upper - 1, rates).mean(axis=0).max() < 0.983
    assert table.equals(fit.predict(data))
    few = fit.thinned(50)
    assert few._draws.reported.shape[:2] == (4, 50)
    assert few.coef.equals(fit.coef)
    assert few.predict(data)["mean"].to_numpy() == pytest.approx(rates.mean(axis=0), rel=0.1)


def test_ordered_classes_have_an_expected_class():
    data = simulate("ordinal")[0].assign(y=lambda frame: 10 * frame["y"] + 5)
    fit = model_of("ordinal", data).mle()
    below = special.expit(fit.extras["cutpoints"] - (design(data)[:, 1:] @ fit.coef)[:, None])
    table = fit.predict(data)
    assert table["mean"].to_numpy() == pytest.approx(25 - 10 * below.sum(axis=1))
    assert set(table["pred_lower"]) <= {5, 15, 25}


def test_a_ranking_predicts_each_items_score():
    items = pd.DataFrame({"x": [0.0, 1, 3]}, index=list("abc"))
    fit = bl.Model.from_pairs("~ x", items, [*map(tuple, ["ba", "cb", "ca", "bc"])]).mle()
    assert fit.predict(items)["mean"].to_numpy() == pytest.approx(items["x"] * fit.coef["x"])
    with pytest.raises(bl.SpecError, match="no classes"):
        fit.predict_proba(items)


def test_arrays_take_their_roles_as_arrays():
    data = simulate("binomial")[0]
    X, trials = design(data)[:, 1:], data["trials"].to_numpy()
    fit = bl.Model.from_arrays(
        X, data["y"], likelihood={"name": "binomial", "trials": trials}
    ).mle()
    expected = model_of("binomial", data).mle().predict(data.head(9)).to_numpy()
    assert fit.predict(sparse.csr_array(X[:9]), trials=trials[:9]).to_numpy() == pytest.approx(
        expected
    )
    assert fit.predict_proba(X[:9])[1].to_numpy() * trials[:9] == pytest.approx(expected[:, 0])
    with pytest.raises(bl.SpecError, match="trials="):
        fit.predict(X)
    with pytest.raises(bl.SpecError, match="Did you mean 'trials'"):
        fit.predict(X, trails=trials)


@pytest.mark.parametrize("level", [0, 1, 95, "high", np.nan])
def test_a_bad_level_is_refused(level):
    with pytest.raises(bl.SpecError, match="between 0 and 1"):
        model_of("gaussian").mle().predict({"x0": 0, "x1": 0}, level)


def test_a_long_frame_is_encoded_in_pieces(monkeypatch):
    data = simulate("gaussian")[0].set_axis(np.arange(200) % 7)
    fit, offset = model_of("gaussian", data, offset="precision").mle(), np.arange(200.0)
    whole = fit.predict(data, offset=offset)
    monkeypatch.setattr(new_rows, "_ENCODED_ELEMENTS", 90)
    pd.testing.assert_frame_equal(fit.predict(data, offset=offset), whole)


def test_memory_does_not_grow_with_rows_times_draws():
    fit, new = model_of("gaussian").sample(seed=1), simulate("gaussian", rows=10_000)[0]
    tracemalloc.start()
    fit.predict(new)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10_000 * 4000 * 8 / 3


@pytest.mark.parametrize("level", [-1, 1, 4, 16])
def test_interpolated_count_intervals_are_the_poissons(level):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=5000)})
    data["y"] = rng.poisson(np.exp(level + data["x"] / 2))
    table = bl.Model("y ~ x", data, likelihood="poisson").mle().predict(data.head(200))
    exact = np.transpose(stats.poisson.interval(0.95, table["mean"]))
    error = np.abs(table[COLUMNS[3:]].to_numpy() - exact).max(axis=1)
    assert (error <= 1 + 0.15 * np.sqrt(table["mean"])).all()


def test_the_delta_method_is_walds_interval_for_two_classes():
    data = simulate("bernoulli")[0]
    logistic, ordinal = (
        model_of(name, data).mle().predict(data) for name in ("bernoulli", "ordinal")
    )
    assert ordinal[COLUMNS[:3]].to_numpy() == pytest.approx(
        logistic[COLUMNS[:3]].to_numpy(), rel=1e-4
    )
    softmax = model_of("softmax", data).mle().predict(data).query("`class` == 1")
    assert softmax[COLUMNS[:3]].to_numpy() == pytest.approx(
        logistic.loc[softmax.index, COLUMNS[:3]].to_numpy(), rel=1e-4
    )


def test_a_fit_with_no_row_to_spare_claims_no_interval():
    data = {"x": [0.0, 1], "y": [1.0, 3]}
    assert bl.Model("y ~ x", data).mle().predict(data)[COLUMNS[1:]].isna().all(axis=None)

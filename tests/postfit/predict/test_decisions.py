"""Class probabilities, decisions and scores."""

import numpy as np
import pandas as pd
import pytest
from families import model_of, simulate
from scipy import special, stats

import bayeslin as bl

PATIENTS = pd.DataFrame({"y": ["ill"] + ["well"] * 9})


def rare(**settings):
    return bl.Model("y ~ 1", PATIENTS, likelihood="bernoulli", **settings).mle()


def test_probabilities_keep_their_labels_under_any_reference():
    data = simulate("softmax")[0].assign(y=lambda frame: np.array(["b", "c", "a"])[frame["y"]])
    fit = bl.Model("y ~ x0", data, likelihood={"name": "softmax", "reference": "b"}).mle()
    eta = (np.c_[np.ones(200), data["x0"]] @ fit.coef).assign(b=0)[["a", "b", "c"]]
    table = fit.predict_proba(data)
    assert list(table) == ["a", "b", "c"]
    assert table.to_numpy() == pytest.approx(special.softmax(eta, axis=1))
    assert fit.classify(data).tolist() == table.idxmax(axis=1).tolist()
    assert fit.predict(data)["class"].tolist() == table.idxmax(axis=1).tolist()
    assert fit.predict(data, None)["mean"].to_numpy() == pytest.approx(table.max(axis=1))


def test_a_posterior_averages_its_probabilities():
    data = simulate("bernoulli", rows=80)[0]
    fit = model_of("bernoulli", data).sample(seed=1)
    eta = fit._draws.reported.reshape(-1, 3) @ np.c_[np.ones(80), data[["x0", "x1"]]].T
    chance = special.expit(eta).mean(axis=0)
    assert fit.predict_proba(data)[1].to_numpy() == pytest.approx(chance)
    assert fit.score(data) == pytest.approx(-stats.bernoulli.logpmf(data["y"], chance).mean())


@pytest.mark.parametrize(("price", "expected"), [(8.9, "well"), (9.1, "ill")])
def test_the_decision_turns_where_the_expected_costs_cross(price, expected):
    table = pd.DataFrame([[0, 1], [price, 0]], ["well", "ill"], ["well", "ill"])
    for cost in (table, table.to_dict("index"), [[0, price], [1, 0]]):
        assert set(rare().classify(PATIENTS, cost)) == {expected}


def test_a_decision_need_not_be_a_class():
    cost = pd.DataFrame({"send home": [20, 0], "refer": [1, 1]}, ["ill", "well"])
    assert set(rare().classify(PATIENTS, cost)) == {"refer"}


@pytest.mark.parametrize("weights", [None, "balanced", np.arange(1.0, 11)])
def test_class_shares_replace_the_weighted_training_shares(weights):
    fit, shares = rare(weights=weights), {"well": 0.3, "ill": 0.7}
    assert fit.predict_proba(PATIENTS, class_shares=shares).iloc[0].to_dict() == pytest.approx(
        shares
    )
    assert set(fit.classify(PATIENTS, class_shares=shares)) == {"ill"}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"cost": np.eye(3)}, "square"),
        ({"cost": pd.DataFrame(np.eye(2))}, "'ill', 'well'"),
        ({"cost": [[0, np.nan], [1, 0]]}, "finite"),
        ({"class_shares": {"ill": 1.0}}, "must cover"),
        ({"class_shares": [0.9, 0.9]}, "add up to 1"),
    ],
)
def test_bad_tables_are_refused(settings, message):
    with pytest.raises(bl.SpecError, match=message):
        rare().classify(PATIENTS, **settings)


def test_a_dropped_row_has_no_decision():
    fit = model_of("bernoulli", missing="drop").mle()
    assert fit.classify({"x0": [9, np.nan], "x1": [0, 0]}).isna().tolist() == [False, True]


@pytest.mark.parametrize("family", ["hinge", "multiclass-hinge"])
def test_a_hinge_decides_by_score_and_refuses_costs(family):
    data = simulate(family, rows=80)[0]
    fit = model_of(family, data).map()
    best = np.c_[np.zeros(80), np.c_[np.ones(80), data[["x0", "x1"]]] @ fit.coef].argmax(axis=1)
    assert fit.classify(data).tolist() == best.tolist()
    assert fit.score(data) == pytest.approx(np.mean(best != data["y"]))
    with pytest.raises(bl.SpecError, match="only scores"):
        fit.classify(data, cost=1 - np.eye(best.max() + 1))
    with pytest.raises(bl.SpecError, match="only scores"):
        fit.predict_proba(data)


@pytest.mark.parametrize(
    "family",
    ["gaussian", "binomial", "ordinal", "softmax", "negative-binomial", "weibull", "cox-strata"],
)
def test_the_training_score_is_the_mean_log_likelihood(family):
    data = simulate(family)[0].assign(copies=np.arange(200) % 3)
    fit = model_of(family, data, weights="copies").mle()
    metric = "log_loss" if family == "gaussian" else None
    assert fit.score(data, metric=metric) == pytest.approx(-fit.loglik / data["copies"].sum())


def test_regression_is_scored_by_squared_error():
    data = simulate("gaussian")[0]
    fit = bl.Model.from_arrays(data[["x0"]], data["y"]).mle()
    assert fit.score(data[["x0"]], data["y"]) == pytest.approx(fit.extras["sigma"] ** 2)
    with pytest.raises(bl.SpecError, match="squared_error"):
        fit.score(data[["x0"]], data["y"], metric="error_rate")

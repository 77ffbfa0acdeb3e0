"""Estimates that do not exist are refused with their cause, and those that do are not."""

import re

import numpy as np
import pandas as pd
import pytest
from families import FAMILIES, model_of, simulate
from scipy import optimize, sparse

import bayeslin as bl

fit_arrays = bl.Model.from_arrays
CAN_SEPARATE = [
    *("bernoulli", "probit", "cloglog", "loglog", "cauchit", "gosset", "binomial", "softmax"),
    *("ordinal", "poisson", "negative-binomial", "exponential", "weibull", "cox", "hinge"),
    "multiclass-hinge",
]


def blamed(model):
    with pytest.raises(bl.NoEstimateError) as caught:
        model.mle()
    return set(re.findall(r"'(x\d+)'", str(caught.value)))


@pytest.mark.parametrize("family", CAN_SEPARATE)
def test_a_group_with_one_outcome_is_named_alone(family):
    data = simulate(family)[0]
    extreme = data.event == 0 if "event" in FAMILIES[family] else data.y == data.y.min()
    data["x9"] = 1.0 * (extreme & (extreme.cumsum() <= 5))
    model = model_of(family, data)
    assert blamed(model) == {"x9"}
    assert np.isfinite(model.map().estimate).all()


@pytest.mark.parametrize("family", ["bernoulli", "probit", "cauchit", "softmax", "ordinal", "cox"])
def test_complete_separation_names_its_column(family):
    data = simulate(family)[0]
    data["y"] = np.exp(data.x1) if family == "cox" else 1 * (data.x1 > 0)
    data["y"] += (data.x1 > 1) * (family in ("softmax", "ordinal"))
    assert blamed(model_of(family, data)) == {"x1"}


@pytest.mark.parametrize("seed", range(40))
def test_separation_is_refused_exactly_when_linprog_finds_it(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rng.integers(12, 30), rng.integers(1, 5))).round(seed % 2)
    y = rng.logistic(2.5 * X[:, 0]) > 0
    signed = np.c_[np.ones(len(y)), X] * (2 * y - 1)[:, None]
    gain = -optimize.linprog(-signed.sum(axis=0), -signed, np.zeros(len(y)), bounds=(-1, 1)).fun
    model = fit_arrays(X, y, likelihood="bernoulli")
    assert blamed(model) if gain > 1e-7 else model.mle().optimality < 1e-7


@pytest.mark.parametrize("family", ["bernoulli", "poisson"])
def test_a_rare_indicator_in_large_data(family):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(120_000, 30)), rng.integers(2, size=120_000)
    X[:, 7] = np.arange(len(y)) < 2
    y[:2] = 0
    assert blamed(fit_arrays(X, y, likelihood=family)) == {"x7"}
    y[0] = 1
    assert fit_arrays(X, y, likelihood=family).mle().optimality < 1e-6


@pytest.mark.parametrize("family", FAMILIES)
def test_collinear_columns_are_named(family):
    data = simulate(family, columns=3)[0]
    model = model_of(family, data.assign(x9=data.x0 + 2 * data.x2))
    assert blamed(model) == {"x0", "x2", "x9"}
    assert np.isfinite(model.map().estimate).all()


@pytest.mark.parametrize("family", ["gaussian", "laplace", "bernoulli", "student", "cox"])
def test_more_columns_than_rows(family):
    with pytest.raises(bl.NoEstimateError, match="more columns"):
        model_of(family, simulate(family, rows=10, columns=15)[0]).mle()


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_many_levels_are_checked_too(family):
    rng, level = np.random.default_rng(1), np.arange(4000) % 400
    levels, y = sparse.eye(400, format="csr")[level, 1:], rng.poisson(5, 4000)
    X = sparse.hstack([rng.normal(size=(4000, 1)), levels, levels[:, [4]] + levels[:, [6]]])
    assert blamed(fit_arrays(X.tocsr(), y, likelihood=family)) == {"x5", "x7", "x400"}
    assert blamed(fit_arrays(levels, y * (level != 9), likelihood="poisson")) == {"x8"}
    assert blamed(fit_arrays(levels, y * (level != 0), likelihood="poisson"))


@pytest.mark.parametrize("family", ["gaussian", "laplace"])
@pytest.mark.parametrize("rows", [2, 9, 5000])
def test_an_exact_fit_has_a_scale_of_zero_and_no_joint_mode(family, rows):
    x = np.linspace(0.1, 7, rows)
    model = fit_arrays(x, 3 - 0.7 * x, likelihood=family, prior={"name": "gaussian", "scale": 10})
    np.testing.assert_allclose(model.mle().estimate, [3, -0.7, 0], rtol=1e-12)
    with pytest.raises(bl.NoEstimateError, match="falls to 0"):
        model.map()


@pytest.mark.parametrize("prior", ["gaussian", "laplace"])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_wide_data_with_a_free_sigma_has_no_joint_mode(prior, storage):
    rng = np.random.default_rng(2)
    X, y = storage(rng.normal(size=(30, 400))), rng.normal(size=30)
    assert fit_arrays(X, y, prior=prior).map().optimality < 1e-6  # Its sigma has a prior.
    model = fit_arrays(X, y, prior={"name": prior, "scale": 10})
    with pytest.raises(bl.NoEstimateError, match="gauss-gamma"):
        model.map()
    assert model.replace(prior="gauss-gamma").map().optimality < 1e-6


@pytest.mark.parametrize("family", ["student", "huber", "gamma", "beta", "weibull"])
def test_other_families_collapse_on_an_exact_fit(family):
    x = np.linspace(-1, 1, 30)
    y = {"beta": 1 / (1 + np.exp(-x)), "gamma": np.exp(x), "weibull": np.exp(x)}.get(family, x)
    with pytest.raises(bl.NoEstimateError, match=r"sigma|shape|precision"):
        model_of(family, pd.DataFrame({"y": y, "x0": x, "event": 1})).mle()


def test_student_collapses_when_most_rows_are_on_a_line():
    x = np.arange(40.0)
    with pytest.raises(bl.NoEstimateError, match="sigma"):
        fit_arrays(x, 2 * x + 9 * (x % 10 == 3), likelihood="student").mle()


@pytest.mark.parametrize(("family", "y"), [("gamma", [0.2] * 3), ("beta", [0.3])])
def test_a_constant_response_leaves_no_finite_shape(family, y):
    with pytest.raises(bl.NoEstimateError, match="grows"):
        bl.Model("y ~ 1", {"y": y}, likelihood=family).mle()

"""Ways through the code that only unusual shapes of data or of request take."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from families import FAMILIES, model_of, simulate
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import optimize, sparse, stats

import bayeslin as bl
from bayeslin.data.design import WIDE, Design
from bayeslin.errors import DataError, NoEstimateError
from bayeslin.solvers.multipliers import _on_simplex

MODELS = [(family, "gaussian") for family in FAMILIES] + [
    ("gaussian", "elastic-net"),
    ("gaussian", "l0"),
    ("bernoulli", "jeffreys"),
]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize(("family", "prior"), MODELS)
def test_every_model_prints_its_loss_and_a_prior_for_each_column(family, prior):
    described = model_of(family, prior=prior).describe()
    assert "η" in described.notes[0]
    assert "flat" not in described.frame.loc[["x0", "x1"], "prior"].tolist()


@pytest.mark.parametrize("family", ["beta", "gamma", "softmax"])
def test_a_posteriors_ratios_are_the_medians_of_its_draws(family):
    posterior = model_of(family).sample(seed=1)
    slopes = [label.startswith("x") for label in posterior.to_frame().index]
    medians = np.median(np.exp(posterior.draws.reported[..., slopes]), axis=(0, 1))
    assert_allclose(posterior.ratios().frame.iloc[:, 0], medians, rtol=1e-6)


def test_pointwise_likelihoods_hold_the_offset():
    data = simulate("poisson", 40)[0].assign(exposure=np.linspace(-0.5, 0.5, 40))
    posterior = model_of("poisson", data, offset="exposure").sample(seed=1)
    rate = np.exp(posterior.draws.reported @ np.c_[np.ones(40), data.x0, data.x1].T)
    expected = stats.poisson.logpmf(data.y.to_numpy(), rate * np.exp(data.exposure.to_numpy()))
    assert_allclose(posterior.to_arviz(log_likelihood=True)["log_likelihood"]["y"], expected)


def test_an_effect_on_given_arrays_is_the_slope(rng):
    X = rng.normal(size=(50, 2))
    fit = bl.Model.from_arrays(X, X @ [1, -2] + rng.normal(size=50)).mle()
    assert_allclose(fit.marginal_effects(X[:7]).frame["effect"], fit.coef.iloc[1:])


def test_an_effect_by_a_number_has_a_curve_at_three_percentiles():
    data = simulate("gaussian")[0]
    fit = model_of("gaussian", data).mle()
    frame = fit.effect("x0", by="x1", values=[0.0]).frame
    assert_allclose(frame["x1"], np.quantile(data.x1, [0.1, 0.5, 0.9], method="nearest"))
    assert_allclose(frame["estimate"], fit.coef["Intercept"] + fit.coef["x1"] * frame["x1"])


def test_calibration_in_one_bin_is_the_events_share():
    data = simulate("bernoulli")[0]
    ax = model_of("bernoulli", data).mle().plot_calibration(bins=1, ax=Figure().subplots())
    assert_allclose(ax.lines[-1].get_xydata(), [[data.y.mean()] * 2])


def test_a_forest_draws_the_terms_named_or_else_the_largest(rng):
    X = rng.normal(size=(400, 260))
    fit = bl.Model.from_arrays(X, rng.normal(size=400)).mle()
    named, largest = (fit.plot(terms, ax=Figure().subplots()) for terms in ("x3", None))
    assert_allclose(named.lines[-1].get_xdata(), [fit.coef["x3"]])
    drawn = np.sort(np.abs(largest.lines[-1].get_xdata()))
    assert_allclose(drawn, np.sort(fit.coef.iloc[1:].abs())[-250:])


def test_a_fold_without_an_estimate_leaves_a_note_and_no_score():
    data = pd.DataFrame({"x": np.arange(20.0), "y": [0] * 9 + [1, 0] + [1] * 9})
    comparison = bl.Model("y ~ x", data, likelihood="bernoulli").compare(find_map=False, seed=1)
    report = comparison.cross_validate(2)
    assert report.frame["log_loss"].isna().tolist() == [True, False, False]
    assert report.notes[1].startswith("No MLE without fold")


def test_an_elastic_net_without_l1_has_ridges_path():
    net = model_of("poisson", prior={"name": "elastic-net", "l1": 0, "l2": 1})
    assert_allclose(net.path([1, 30]).coef, model_of("poisson").path([1, 30]).coef)


def test_a_subset_search_that_tries_only_the_steepest_columns_finds_the_best(rng):
    X = rng.normal(size=(13_000, 5))
    y = rng.poisson(np.exp(X @ [0, 0.1, 0, -0.05, 0]))

    def objective(subset):
        return 5 * len(subset) - bl.Model.from_arrays(X[:, subset], y, **poisson).mle().loglik

    poisson = {"likelihood": "poisson"}
    best = min(objective(list(s)) for size in range(1, 6) for s in combinations(range(5), size))
    fit = bl.Model.from_arrays(X, y, prior={"name": "l0", "lam": 5}, **poisson).map()
    assert fit.objective == pytest.approx(best)


def test_mixtures_of_many_pieces_are_the_nearest_on_the_simplex(rng):
    points = rng.normal(size=(1, 4, 6))
    for point, found in zip(points[0].T, _on_simplex(points)[0].T, strict=True):
        cut = optimize.brentq(lambda c, p=point: np.maximum(p - c, 0).sum() - 1, -9, 9)
        assert_allclose(found, np.maximum(point - cut, 0), atol=1e-10)


def test_a_wide_product_skips_the_unused_columns(rng):
    X, coef = rng.normal(size=(3, WIDE + 1)), np.zeros(WIDE + 1)
    coef[[5, WIDE]] = 1, -2
    assert_allclose(Design(X).matvec(coef), X @ coef)


def test_least_squares_on_thin_sparse_columns_is_the_dense_one(rng):
    X = sparse.random_array((3000, 320), density=0.02, format="csr", rng=rng)
    X.data[::50] = 0  # Zeros that are stored.
    y = rng.normal(size=3000)
    fit, dense = (bl.Model.from_arrays(each, y).mle() for each in (X, X.toarray()))
    assert_allclose(fit.coef, dense.coef, atol=1e-9)
    assert_allclose(fit.se, dense.se)


def test_two_factors_of_as_many_levels_are_fitted_as_dense_columns_are(rng):
    data = pd.DataFrame(rng.integers(160, size=(4000, 2)), columns=["a", "b"]).astype("category")
    data["y"] = rng.normal(size=4000)
    X = pd.get_dummies(data[["a", "b"]], drop_first=True).to_numpy(float)
    fit = bl.Model("y ~ a + b", data).mle()
    assert_allclose(fit.coef, np.linalg.lstsq(np.c_[np.ones(4000), X], data.y)[0], atol=1e-9)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_a_few_collinear_flat_columns_are_named_among_many_with_priors(rng, container):
    X = rng.normal(size=(60, 310))
    X[:, 7] = 2 * X[:, 3]
    flat = dict.fromkeys(["x3", "x7"], "uniform")
    settings = {"likelihood": "poisson", "prior_on": flat}
    with pytest.raises(NoEstimateError, match="'x3', 'x7' are collinear"):
        bl.Model.from_arrays(container(X), rng.poisson(2, 60), **settings).map()


def test_masked_cells_are_missing(rng):
    X, y = np.ma.masked_greater(rng.normal(size=(30, 1)), 1), rng.normal(size=30)
    with pytest.raises(DataError, match="missing"):
        bl.Model.from_arrays(X, y)
    kept = ~X.mask[:, 0]
    fit = bl.Model.from_arrays(X, y, missing="drop").mle()
    assert_allclose(fit.coef, np.polyfit(X.data[kept, 0], y[kept], 1)[::-1])


def test_levels_listed_on_the_left_order_the_response():
    data = simulate("ordinal")[0]
    data["grade"] = np.array(["low", "mid", "high"])[data.y]
    formula = "C(grade, levels=['low', 'mid', 'high']) ~ x0 + x1"
    fit = bl.Model(formula, data, likelihood="ordinal").mle()
    assert_allclose(fit.vector, model_of("ordinal", data).mle().vector)


def test_discriminant_analysis_takes_a_sparse_matrix(rng):
    X, y = rng.poisson(0.5, (80, 3)) * 1.0, np.arange(80) % 2
    fit = bl.LDA.from_arrays(sparse.csr_array(X), y).mle()
    assert_allclose(fit.coef, np.c_[X[::2].mean(axis=0), X[1::2].mean(axis=0)])


def test_a_large_generative_model_prints_without_draws_or_a_covariance(rng):
    X, y = rng.poisson(0.5, (40, 1100)), np.arange(40) % 2
    model = bl.NaiveBayes.from_arrays(X, y, features="binary")
    posterior, fit = model.sample(), model.map()
    assert "The moments are exact" in repr(posterior)
    assert "reported" not in vars(posterior.draws)
    assert_allclose(fit.coef[0], ((X[::2] > 0).sum(axis=0) + 1) / 22)
    assert "no standard errors" in repr(fit.summary())
    chances = posterior.predict_proba(X[:5]).max(axis=1)
    assert_allclose(posterior.predict(X[:5], None)["mean"], chances)

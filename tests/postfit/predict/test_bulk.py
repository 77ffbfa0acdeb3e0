"""Forecasts of very many rows agree with those that are made draw by draw."""

import numpy as np
import pandas as pd
import pytest
from families import model_of, simulate
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import bayeslin as bl
from bayeslin.postfit.predict import draw_loops, new_rows
from bayeslin.postfit.predict.projection import TOLERANCE

# The Monte Carlo error of a 2.5% point of 4,000 normal draws, over the 95% interval's width.
QUANTILE_ERROR = 0.0108


@pytest.fixture
def both_ways(monkeypatch):
    """Give a call's result draw by draw and in bulk, and the share of rows that bulk served."""

    def run(call, *given, **named):
        exact, trusted, shortened = call(*given, **named), [], new_rows._shortened

        def watched(shortcut, function, depth, block):
            trusted.append(shortcut(block)[1].mean())
            return shortened(shortcut, function, depth, block)

        with monkeypatch.context() as patch:
            patch.setattr(new_rows, "_WORTH_A_SHORTCUT", 0)
            patch.setattr(new_rows, "_shortened", watched)
            return exact, call(*given, **named), np.mean(trusted or 0)

    return run


def assert_agree(exact, quick):
    width = exact.mean_upper - exact.mean_lower
    assert (exact.isna() == quick.isna()).all(axis=None)
    gaps = (quick - exact).abs().fillna(0)
    assert (gaps["mean"] <= TOLERANCE * width / 3.92 / np.sqrt(4000)).all()
    for end in ("mean_lower", "mean_upper"):
        assert (gaps[end] <= TOLERANCE * QUANTILE_ERROR * width).all()
    noisy = (exact.pred_upper - exact.pred_lower).fillna(0)
    for end in ("pred_lower", "pred_upper"):
        assert (gaps[end] <= TOLERANCE * QUANTILE_ERROR * noisy).all()
    if "median" in exact:
        np.testing.assert_allclose(quick["median"], exact["median"], rtol=1e-4)


@pytest.mark.parametrize(
    "family",
    [
        *("bernoulli", "probit", "binomial", "poisson", "gamma", "beta", "hinge", "student"),
        *("gaussian-precision", "zero-inflated-poisson", "lognormal", "weibull", "cox"),
        "softmax",
    ],
)
def test_each_kind_of_forecast_is_within_its_tolerance(family, both_ways):
    posterior = model_of(family, simulate(family, 150)[0]).sample(seed=1)
    exact, quick, served = both_ways(posterior.predict, simulate(family, 60, seed=1)[0])
    assert served > 0.9
    assert_agree(exact, quick)


@pytest.mark.parametrize("family", ["bernoulli", "cloglog", "binomial", "ordinal", "softmax"])
def test_class_probabilities_are_within_the_tolerance(family, both_ways):
    posterior, new = model_of(family).sample(seed=1), simulate(family, 60, seed=1)[0]
    exact, quick, served = both_ways(posterior.predict_proba, new)
    info = posterior._info
    each = info.probabilities(posterior._distribution().points, info.read(new, {}).whole())
    assert served > 0.9
    assert (abs(quick - exact) <= TOLERANCE * each.std(axis=0).T / np.sqrt(4000)).all(axis=None)
    pd.testing.assert_series_equal(*both_ways(posterior.classify, new)[:2])


def test_group_terms_smooths_and_an_offset_are_projected(both_ways):
    data = simulate("poisson", 120)[0]
    formula = "y ~ s(x0, k=5) + x1 + (x1 | trials)"
    posterior = bl.Model(formula, data, likelihood="poisson", offset="precision").sample(seed=1)
    for groups in ("known", "zero"):
        exact, quick, served = both_ways(posterior.predict, data.head(40), groups=groups)
        assert served > 0.8
        assert_agree(exact, quick)


def test_softmax_keeps_its_classes_order_and_its_far_tails(both_ways):
    likelihood = bl.likelihoods.Softmax(reference=2)
    posterior = bl.Model("y ~ x0 + x1", simulate("softmax")[0], likelihood=likelihood).sample(
        seed=1
    )
    new = {"x0": np.geomspace(0.1, 1e4, 50), "x1": np.zeros(50)}
    exact, quick, served = both_ways(posterior.predict_proba, new)
    assert 0.2 < served < 0.8
    np.testing.assert_allclose(quick, exact, rtol=1e-4)


def test_sparse_features_are_projected(both_ways):
    X = sparse.random_array((300, 8), density=0.3, rng=0, format="csr")
    y = np.random.default_rng(0).integers(2, size=300)
    posterior = bl.Model.from_arrays(X, y, likelihood="bernoulli").sample(seed=1)
    exact, quick, served = both_ways(posterior.predict, X)
    assert served == 1
    assert_agree(exact, quick)


@pytest.mark.parametrize("origin", [0, 1e7])
def test_rows_that_a_projection_cannot_serve_are_taken_draw_by_draw(origin, both_ways):
    """Separated classes have a wide, skewed posterior, and a far origin makes terms cancel."""
    x = np.linspace(-1, 1, 20)
    data = {"x": x + origin, "y": 1 * (x > 0)}
    posterior = bl.Model("y ~ x", data, likelihood="bernoulli").sample(seed=1)
    exact, quick, served = both_ways(posterior.predict, {"x": np.linspace(-9, 9, 200) + origin})
    assert served < 0.2
    np.testing.assert_allclose(quick, exact, rtol=1e-4)


@settings(max_examples=60, deadline=None)
@given(
    st.lists(st.integers(-5, 5) | st.integers(-(10**6), 10**6), min_size=2, max_size=200),
    st.floats(0.001, 0.999),
)
def test_counting_finds_numpys_quantile(values, share):
    found = draw_loops._quantile(np.array(values, np.int32), share, -1.96) * draw_loops._GRAIN
    assert found == pytest.approx(np.quantile(values, share), abs=1e-6)

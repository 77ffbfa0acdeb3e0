"""A generative fit's errors and intervals, for small counts and under sampling weights."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

import bayeslin as bl

MODELS = [(bl.NaiveBayes, "y ~ flag + u"), (bl.LDA, "y ~ flag + u"), (bl.Counting, "y ~ flag")]


def survey(seed, rows=400):
    rng = np.random.default_rng(seed)
    y = (rng.random(rows) < 1 / 8) * 1
    columns = {"flag": (rng.random(rows) < 0.3 + 0.2 * y) * 1, "u": y + rng.normal(size=rows)}
    return pd.DataFrame({"y": y, **columns, "w": 100 * rng.lognormal(0, 0.6, rows)})


def test_intervals_respect_the_range_of_a_probability_and_a_variance(tmp_path):
    data = pd.DataFrame({"y": list("aaaabbb"), "flag": [1, 0, 0, 0, 1, 1, 0], "u": np.arange(7)})
    fit = bl.NaiveBayes("y ~ flag + u", data).mle()
    fit.save(tmp_path / "fit.nc")
    table = bl.load(tmp_path / "fit.nc").to_frame()
    reach = special.ndtri(0.975) * np.sqrt(1 / 1 + 1 / 3)  # The usual error of a log odds.
    expected = special.expit(np.log(1 / 3) + np.array([-reach, reach]))
    assert_allclose(table.loc["flag[a]", ["lower", "upper"]], expected)
    assert table.loc["u[a]", "upper"] == pytest.approx(1.5 + 1.959964 * table.loc["u[a]", "se"])
    assert table.filter(like="shares", axis=0)["upper"].max() < 1
    assert bl.LDA("y ~ u", data).mle().to_frame().loc["covariance[u, u]", "lower"] > 0


@pytest.mark.parametrize(("kind", "formula"), MODELS)
def test_errors_under_sampling_weights_match_the_spread_of_the_estimates(kind, formula):
    models = [kind(formula, survey(seed), weights="w") for seed in range(150)]
    spread = np.std([model.mle().coef for model in models], axis=0)
    assert_allclose(np.mean([model.mle().se for model in models[:20]], axis=0), spread, rtol=0.2)
    assert_allclose(np.mean([model.sample().sd for model in models[:20]], axis=0), spread, rtol=0.2)


@pytest.mark.parametrize(("kind", "formula"), MODELS)
def test_sampling_weights_change_the_errors_and_not_the_estimates(kind, formula):
    data = survey(0)
    model = kind(formula, data, weights="w")
    scaled = kind(formula, data, weights=data["w"] / 1e4)
    copies = kind(formula, data, weights="w", weight_type="frequency")
    assert_allclose(model.map().estimate, copies.map().estimate)
    assert_allclose(model.mle().to_frame(), scaled.mle().to_frame())
    assert_allclose(model.sample().sd, scaled.sample().sd)
    assert "sampling weights" in str(model.mle())
    assert np.isnan(model.mle().aic)
    with pytest.raises(bl.SpecError, match="no evidence"):
        _ = model.sample().log_evidence


def test_balancing_leaves_each_class_its_own_rows():
    plain, balanced = (
        bl.NaiveBayes("y ~ flag + u", survey(0), weights=w) for w in (None, "balanced")
    )
    assert_allclose(balanced.mle().se, plain.mle().se)


def test_a_generalised_posterior_is_saved(tmp_path):
    fit = bl.LDA("y ~ flag + u", survey(0), weights="balanced").sample(draws=20, seed=0)
    fit.save(tmp_path / "fit.nc")
    assert_allclose(
        bl.load(tmp_path / "fit.nc").predict_proba(survey(1)), fit.predict_proba(survey(1))
    )

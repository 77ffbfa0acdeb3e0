"""Posteriors that are far from normal: means that do not exist, and skewed predictors."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayeslin as bl
from bayeslin.postfit.predict.heavy_tails import lacks_mean


@pytest.mark.parametrize(
    ("draw", "low", "high"),
    [
        (lambda rng, size: 1000 + rng.standard_cauchy(size), 0.95, 1),
        (lambda rng, size: rng.pareto(0.8, size), 0.99, 1),
        (lambda rng, size: rng.standard_t(3, size), 0, 0.01),
        (lambda rng, size: rng.lognormal(0, 1, size), 0, 0),
        (lambda rng, size: rng.normal(size=size) * (rng.random(size) < 0.01), 0, 0),
    ],
)
def test_the_draws_show_whether_there_is_a_mean(draw, low, high):
    assert low <= lacks_mean(draw(np.random.default_rng(0), (4000, 200))).mean() <= high


def test_a_flat_prior_leaves_overdispersed_counts_without_a_mean():
    data = {"y": [0] * 30 + [1, 2, 3, 7, 12, 1, 5], "g": [*"ab" * 15, *"aaaaaab"]}
    fit = bl.Model("y ~ g", data, likelihood="negative-binomial", prior="uniform").sample(seed=1)
    table, effects = fit.predict({"g": ["b"]}), fit.marginal_effects()
    assert table.iloc[0].isna().tolist() == [True, False, False, False, False]
    assert effects.frame.iloc[0].isna().tolist() == [True, True, False, False, False]
    assert "too heavy" in table.attrs["note"]
    assert "too heavy" in repr(effects)
    assert np.isfinite(fit.contrasts("g", kind="ratio").frame["effect"].item())


def test_a_cauchy_prior_has_no_mean_where_the_data_say_nothing():
    rng = np.random.default_rng(0)
    x = rng.normal(size=40)
    prior = {"name": "student", "nu": 1, "scale": 1, "standardize": False}
    model = bl.Model.from_arrays(np.c_[x, 0 * x], x + rng.normal(size=40), prior=prior)
    for level in (None, 0.95):
        means = model.sample(seed=1).predict(np.eye(2), level)["mean"]
        assert means.isna().tolist() == [False, True]


def test_a_lognormal_mean_is_kept_under_normal_priors(tmp_path):
    data = {"x": [-1, 0, 1] * 4, "y": [1, 2, 1] * 4}
    model = bl.Model("y ~ x", data, likelihood="poisson", prior_on={"Intercept": "gaussian"})
    model.sample(seed=1).save(tmp_path / "fit.nc")
    assert np.isfinite(bl.load(tmp_path / "fit.nc").predict({"x": [10]})["mean"].item())


@pytest.mark.parametrize("scale", [2, 5, 9, 30])
@pytest.mark.parametrize("rows", [4, 40])
def test_a_group_with_no_events_has_the_predictive_interval_of_its_draws(scale, rows):
    data = pd.DataFrame({"g": ["a"] * 48 + ["b"] * rows, "y": [0, 1, 2] * 16 + [0] * rows})
    prior = {"name": "gaussian", "scale": scale}
    fit = bl.Model("y ~ g", data, likelihood="poisson", prior=prior).sample(seed=1)
    below = stats.poisson.cdf(np.arange(9)[:, None], np.exp(fit._pooled.sum(axis=1))).mean(axis=1)
    lowest, highest = np.searchsorted(below, [0.97, 0.98])
    assert lowest <= fit.predict({"g": ["b"]})["pred_upper"].item() <= highest

"""Priors on models: defaults, units, ``prior_on`` and learnt scales."""

import families
import numpy as np
import pandas as pd
import pytest

import bayeslin as bl

DEFAULTS = ["gaussian", "laplace", "student", "elastic-net", "gauss-gamma"]
DATA = families.simulate("gaussian", 40)[0].assign(group=list("abcd") * 10)
LEARN = {"name": "gaussian", "lam": "learn"}


def tight(mean):
    return {"name": "gaussian", "scale": 1e-5, "mean": mean}


def nearly_exact():
    x = np.linspace(1.5e5, 3e6, 40)
    noise = np.random.default_rng(0).normal(0, 2e-4, 40)
    return pd.DataFrame({"x": x, "y": 7e-4 + 7e-7 * x - 3e-15 * x**2 + noise})


@pytest.mark.parametrize("prior", DEFAULTS)
def test_defaults_are_weak_on_a_nearly_exact_fit(prior):
    model = bl.Model("y ~ x + I(x**2)", nearly_exact(), prior=prior)
    mle, posterior = model.mle(), model.sample(seed=1)
    assert (abs(posterior.coef - mle.coef) < 0.15 * mle.se).all()
    np.testing.assert_allclose(posterior.sd, mle.se, rtol=0.15)


@pytest.mark.parametrize("prior", DEFAULTS)
def test_defaults_are_weak_on_longleys_collinear_columns(prior):
    data = bl.datasets.load("longley")
    model = bl.Model(f"{data.columns[0]} ~ .", data, prior=prior)
    mle, posterior = model.mle(), model.sample(seed=1)
    assert (abs(posterior.coef - mle.coef) < 0.3 * mle.se).all()
    np.testing.assert_allclose(posterior.sd, mle.se, rtol=0.35)  # Student's t on 8 df is wider.


@pytest.mark.parametrize("prior", [*DEFAULTS, "horseshoe", LEARN | {"standardize": True}], ids=str)
def test_defaults_ignore_units(prior):
    base, other = (
        bl.Model("y ~ x0 + x1", data, prior=prior).sample(seed=1)
        for data in (DATA, DATA.assign(x0=DATA.x0 * 1e9, y=DATA.y / 1e4))
    )
    assert (abs(other.coef * [1e4, 1e13, 1e4] - base.coef) < 0.15 * base.sd).all()


@pytest.mark.parametrize("prior", [*DEFAULTS, "horseshoe", LEARN], ids=str)
def test_more_columns_than_rows(prior):
    data = families.simulate("gaussian", 10, 14)[0]
    assert families.model_of("gaussian", data, prior=prior).sample(seed=1).mixing.passed


@pytest.mark.parametrize("name", ["gaussian", "laplace"])
def test_standardize_is_the_prior_on_standardised_columns(name):
    sd, noise = DATA[["x0", "x1"]].std(ddof=0) * 7, {"name": "gaussian", "sigma": 1}
    wide = DATA.assign(x0=DATA.x0 * 7, x1=DATA.x1 * 7)

    def slopes(data, **flag):
        prior = {"name": name, "lam": 9, **flag}
        return bl.Model("y ~ x0 + x1", data, likelihood=noise, prior=prior).map().coef.iloc[1:]

    by_hand = slopes(wide.assign(**(wide[sd.index] / sd))) / sd
    np.testing.assert_allclose(slopes(wide, standardize=True), by_hand, rtol=1e-7)


def test_prior_on_reaches_terms_columns_the_intercept_and_extras():
    on = {"group": tight(1), "group[T.c]": tight(2), "Intercept": tight(3), "sigma": tight(4)}
    model = bl.Model("y ~ x0 + group", DATA.assign(x0=DATA.x0 + 5), prior_on=on)
    for fit in (model.map(), model.sample(seed=1)):
        assert fit.coef.drop("x0").to_list() == pytest.approx([3, 1, 2, 1], abs=1e-4)
        assert fit.extras["sigma"] == pytest.approx(4, abs=1e-4)


@pytest.mark.parametrize("prior", ["horseshoe", LEARN], ids=str)
def test_a_learnt_scale_has_no_mode_but_the_mle_stands(prior):
    model = bl.Model("y ~ x0 + x1", DATA, prior=prior)
    with pytest.raises(bl.NoEstimateError, match=r"no mode.*sample\(\)"):
        model.map()
    assert list(model.mle().extras) == ["sigma"]
    assert list(model.sample(seed=1).extras) == ["sigma", "prior_scale"]
    assert "prior_scale" in repr(model)


def test_a_term_can_learn_its_own_scale():
    on = {"group": LEARN, "prior_scale_group": tight(0.25) | {"scale": 0.01}}
    posterior = bl.Model("y ~ x0 + group", DATA, prior_on=on).sample(seed=1)
    fixed = bl.Model(
        "y ~ x0 + group", DATA, prior_on={"group": {"name": "gaussian", "scale": 0.25}}
    )
    assert (abs(posterior.coef - fixed.sample(seed=1).coef) < 0.1 * posterior.sd).all()


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"prior_on": {"x9": "laplace"}}, "Did you mean"),
        ({"prior_on": {"prior_scale": "gamma"}}, "Unknown"),
        ({"prior_on": {"sigma": "horseshoe"}}, "cannot learn"),
        ({"prior": "gauss-gamma", "prior_on": {"sigma": "gamma"}}, "covers 'sigma'"),
        ({"prior": "gamma"}, "positive parameter"),
        ({"prior": {"name": "horseshoe", "expected_nonzero": 2}}, "below the 2"),
    ],
)
def test_misplaced_priors_are_refused(settings, words):
    with pytest.raises(bl.SpecError, match=words):
        bl.Model("y ~ x0 + x1", DATA, **settings)


def test_the_default_gauss_gamma_treats_weights_as_copies_on_a_saturated_fit():
    rng, counts = np.random.default_rng(0), np.arange(15) % 3 + 1
    X, y = rng.random((15, 30)), rng.random(15)
    weighted = bl.Model.from_arrays(X, y, prior="gauss-gamma", weights=counts)
    copied = bl.Model.from_arrays(X.repeat(counts, 0), y.repeat(counts), prior="gauss-gamma")
    np.testing.assert_allclose(weighted.map()._vector, copied.map()._vector, rtol=1e-6)

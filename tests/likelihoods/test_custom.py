"""A likelihood from a PyMC distribution agrees with SciPy, and with the built-in families."""

# The lambdas name their arguments, which is how Custom passes the extras.
# ruff: noqa: PLW0108

from functools import cache

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import optimize, stats

import bayeslin as bl
from bayeslin.likelihoods import Custom

RNG = np.random.default_rng(0)
X = RNG.normal(size=150)
DATA = pd.DataFrame(
    {
        "x": X,
        "price": 1e5 + 3e4 * X + RNG.gumbel(0, 1e4, 150),
        "count": RNG.poisson(np.exp(1 + X / 2)) * (RNG.random(150) < 0.7),
        "yes": RNG.random(150) < stats.logistic.cdf(X),
        "floored": np.maximum(0, 100 * X + RNG.normal(0, 80, 150)),
    }
)
SCALE = {"scale": "positive"}


@cache
def gumbel():
    return Custom(lambda eta, scale: pm.Gumbel.dist(eta, scale), extras=SCALE)


def fit(response, likelihood, **settings):
    return bl.Model(f"{response} ~ x", DATA, likelihood=likelihood, **settings)


@pytest.mark.parametrize(
    ("response", "function", "extras", "family"),
    [
        ("yes", lambda eta: pm.Bernoulli.dist(logit_p=eta), {}, "bernoulli"),
        (
            "count",
            lambda eta, zero_share: pm.ZeroInflatedPoisson.dist(1 - zero_share, pt.exp(eta)),
            {"zero_share": "share"},
            "zero-inflated-poisson",
        ),
        (
            "floored",
            lambda eta, sigma: pm.Censored.dist(pm.Normal.dist(eta, sigma), lower=0, upper=None),
            {"sigma": "positive"},
            {"name": "gaussian", "censor_below": 0},
        ),
    ],
)
def test_it_matches_a_built_in_family(response, function, extras, family):
    own, built_in = (
        fit(response, Custom(function, extras=extras)).mle(),
        fit(response, family).mle(),
    )
    np.testing.assert_allclose(
        own.to_frame()[["MLE", "se"]], built_in.to_frame()[["MLE", "se"]], 1e-5
    )
    assert own.loglik == pytest.approx(built_in.loglik)
    expected = built_in.predict(DATA[:3], response="observed")["mean"]
    np.testing.assert_allclose(own.predict(DATA[:3])["mean"], expected, rtol=2e-3)


def test_the_default_prior_is_weak_in_the_responses_units():
    model = fit("price", gumbel())
    mle, posterior = model.mle(), model.sample(seed=1)
    assert (abs(posterior.coef - mle.coef) < 0.25 * mle.se).all()
    assert posterior.loo().elpd == pytest.approx(mle.loglik - 3, abs=1)
    row = mle.predict({"x": [0.0]}).iloc[0]
    law = stats.gumbel_r(mle.coef["Intercept"], mle.extras["scale"])
    assert row["mean"] == pytest.approx(law.mean())
    np.testing.assert_allclose(law.cdf(row.iloc[-2:].to_numpy()), [0.025, 0.975], atol=0.015)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_skew_of_either_sign_is_found(sign):
    skewed = Custom(
        lambda eta, scale, skew: pm.SkewNormal.dist(mu=eta, sigma=scale, alpha=skew),
        extras=SCALE | {"skew": "real"},
    )
    y = sign * DATA["price"] / 1e4
    found = bl.Model("y ~ x", DATA.assign(y=y), likelihood=skewed).mle()
    right = optimize.minimize(
        lambda at: -stats.skewnorm.logpdf(y, at[3], at[0] + at[1] * X, at[2]).sum(),
        [9 * sign, 3 * sign, 2, 3 * sign],
    )
    np.testing.assert_allclose(found.estimate, right.x, rtol=1e-3)


def test_find_map_and_the_compiled_model_agree():
    model = fit("price", gumbel())
    with pytensor.config.change_flags(mode="FAST_COMPILE", cxx=""):
        np.testing.assert_allclose(model.map(engine="pymc").estimate, model.map().estimate, 1e-6)
        assert pm.draw(model.to_pymc()["price"], random_seed=1).shape == (150,)


def test_an_extra_takes_a_number_or_a_formula():
    def normal(eta, sigma):
        return pm.Normal.dist(eta, sigma)

    for sigma in (2e4, "~ x"):
        own = fit("price", Custom(normal, extras={"sigma": "positive"}, sigma=sigma)).mle()
        built_in = fit("price", {"name": "gaussian", "sigma": sigma}).mle()
        np.testing.assert_allclose(own.estimate, built_in.estimate, rtol=1e-5)


def test_separation_is_refused():
    logit = Custom(lambda eta: pm.Bernoulli.dist(logit_p=eta))
    model = bl.Model("y ~ x", DATA.assign(y=X > 0), likelihood=logit)
    with pytest.raises(bl.NoEstimateError, match="'x'"):
        model.mle()
    with pytest.raises(bl.NoEstimateError, match="improper"):
        model.replace(prior="uniform").sample()


def test_a_saved_fit_takes_the_same_likelihood_again(tmp_path):
    posterior, path = fit("price", gumbel()).sample(50, seed=1), tmp_path / "fit.nc"
    posterior.save(path)
    again = Custom(lambda eta, scale: pm.Gumbel.dist(mu=eta, beta=scale), extras=SCALE)
    pd.testing.assert_frame_equal(
        bl.load(path, likelihood=again).predict(DATA[:2]), posterior.predict(DATA[:2])
    )
    with pytest.raises(bl.SpecError, match="likelihood="):
        bl.load(path)
    other = Custom(lambda eta, scale: pm.Gumbel.dist(eta, 2 * scale), extras=SCALE)
    with pytest.raises(bl.SpecError, match="another density"):
        bl.load(path, likelihood=other)


@pytest.mark.parametrize(
    ("function", "extras", "words"),
    [
        (lambda eta: pm.Laplace.dist(eta, 1), {}, "not differentiable"),
        (lambda eta: pm.Uniform.dist(eta - 1, eta + 1), {}, "not differentiable"),
        (lambda eta: pm.MvNormal.dist([eta, eta], np.eye(2)), {}, "one number for each row"),
        (lambda eta: pm.Normal("named", eta), {}, "unnamed"),
        (lambda eta: 2 * eta, {}, "unnamed PyMC distribution"),
        (lambda eta: pm.Normal.dist(eta, pm.HalfNormal.dist()), {}, "random parameter"),
        (lambda eta: pm.Normal.dist(eta), SCALE, "'scale'"),
        (lambda eta, scale: pm.Normal.dist(eta), SCALE, "does not depend on 'scale'"),
        (lambda eta, scale: pm.Normal.dist(eta, scale), {"scale": "postive"}, "'positive'"),
        (lambda eta, mean: pm.Normal.dist(eta, mean), {"mean": "positive"}, "cannot be called"),
        (3, {}, "takes a function"),
    ],
)
def test_a_distribution_that_cannot_serve_is_refused(function, extras, words):
    with pytest.raises(bl.SpecError, match=words):
        Custom(function, extras=extras)


def test_a_response_outside_the_support_is_named():
    with pytest.raises(bl.DataError, match="'floored'.*LogNormal"):
        fit("floored", Custom(lambda eta: pm.LogNormal.dist(eta, 1)))
    with pytest.raises(bl.DataError, match="whole numbers"):
        fit("price", Custom(lambda eta: pm.Poisson.dist(pt.exp(eta))))

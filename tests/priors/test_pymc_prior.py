"""PyMC's distributions as priors, against SciPy's densities on a grid."""

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import bayeslin as bl
from bayeslin.priors import Prior, PyMC
from bayeslin.priors.base import Scales

X, Y = np.array([-2.0, -1, 0, 1, 2]), np.array([0.3, 0.4, -0.2, 0.1, -0.1])
GRID = np.linspace(-4, 6, 200_001)[1:] - 2.5e-5
NOISE = {"gaussian": ("sigma", stats.norm), "laplace": ("scale", stats.laplace)}
PRIORS = {
    "log-normal": (pm.LogNormal.dist(-1, 0.8), stats.lognorm(0.8, scale=np.exp(-1)).pdf),
    "exponential": (pm.Exponential.dist(3), stats.expon(scale=1 / 3).pdf),
    "beta": (PyMC("Beta", alpha=2, beta=3), stats.beta(2, 3).pdf),
    "skewed": (pm.Gumbel.dist(1, 0.5), stats.gumbel_r(1, 0.5).pdf),
    "two peaks": (
        pm.NormalMixture.dist([0.02, 0.98], [0.2, -0.8], [0.05, 0.05]),
        lambda at: 0.02 * stats.norm.pdf(at, 0.2, 0.05) + 0.98 * stats.norm.pdf(at, -0.8, 0.05),
    ),
}


def slope_model(prior, noise="gaussian"):
    likelihood = {"name": noise, NOISE[noise][0]: 1}
    return bl.Model("y ~ 0 + x", {"x": X, "y": Y}, likelihood=likelihood, prior_on={"x": prior})


def joint(density, noise="gaussian"):
    return density(GRID) * NOISE[noise][1].pdf(Y - GRID[:, None] * X).prod(axis=1)


def assert_posterior(posterior, heights):
    mass = heights / heights.sum()
    sd = np.sqrt(mass @ GRID**2 - (mass @ GRID) ** 2)
    assert posterior.coef["x"] == pytest.approx(mass @ GRID, abs=0.08 * sd)
    assert posterior.sd["x"] == pytest.approx(sd, rel=0.1)
    assert float(posterior.log_evidence) == pytest.approx(np.log(heights.sum() * 5e-5), abs=0.05)


@pytest.mark.parametrize("noise", NOISE)
@pytest.mark.parametrize("name", PRIORS)
def test_the_mode_the_posterior_and_the_evidence(name, noise):
    model, heights = slope_model(PRIORS[name][0], noise), joint(PRIORS[name][1], noise)
    assert model.map().coef["x"] == pytest.approx(GRID[heights.argmax()], abs=1e-4)
    assert_posterior(model.sample(seed=1), heights)


def test_a_pole_has_a_posterior_and_no_mode():
    model = slope_model(pm.Gamma.dist(0.7, 1))
    with pytest.raises(bl.NoEstimateError, match="without limit at 0"):
        model.map()
    assert_posterior(model.sample(seed=1), joint(stats.gamma(0.7).pdf))


@pytest.mark.parametrize(
    ("prior", "law"),
    [
        (pm.InverseGamma.dist(3, 2), stats.invgamma(3, scale=2)),
        (pm.Logistic.dist(1, 0.5), stats.logistic(1, 0.5)),
    ],
    ids=["positive", "cut off at zero"],
)
def test_a_prior_on_sigma(prior, law):
    model = bl.Model("y ~ 1", {"y": Y}, prior="uniform", prior_on={"sigma": prior})
    sigma = GRID[GRID > 0]
    log_joint = law.logpdf(sigma) - 5 * np.log(sigma) - 5 * Y.var() / 2 / sigma**2
    assert model.map().extras["sigma"] == pytest.approx(sigma[log_joint.argmax()], abs=1e-4)
    mean = special.softmax(log_joint + np.log(sigma)) @ sigma
    assert model.sample(seed=1).extras["sigma"] == pytest.approx(mean, rel=0.03)


@pytest.mark.parametrize(
    "variable",
    [
        pm.Gamma.dist(2, 3),
        pm.HalfNormal.dist(tau=4),
        pm.HalfCauchy.dist(2),
        pm.StudentT.dist(4, mu=1, sigma=2),
        pm.Weibull.dist(2, 3),
        pm.TruncatedNormal.dist(1, 2, lower=0.5),
        pm.Truncated.dist(pm.Gamma.dist(2, 3), upper=2),
        pm.Mixture.dist([0.3, 0.7], [pm.Normal.dist(), pm.Cauchy.dist(1, 2)]),
        pm.Normal.dist([0, 1], [1, 2]),
    ],
    ids=lambda variable: str(variable.owner.op.name),
)
def test_a_distribution_keeps_its_density_as_plain_values(variable):
    prior = Prior.parse(variable)
    assert Prior.parse(prior.to_dict()) == prior
    density, at = prior.resolve(Scales(np.ones(2), np.ones(2))), np.array([0.7, 1.6])
    expected = pm.logp(variable, at).eval(mode="FAST_COMPILE")
    np.testing.assert_allclose(-density.penalty(at), expected, rtol=1e-6)


def test_a_saved_fit_holds_the_name_and_the_numbers(tmp_path):
    slope_model(PRIORS["log-normal"][0]).map().save(tmp_path / "fit.nc")
    saved = bl.load(tmp_path / "fit.nc").spec.prior_on["x"].to_dict()
    assert saved == {"name": "pymc", "distribution": "LogNormal", "mu": -1, "sigma": 0.8}


@pytest.mark.parametrize(
    ("prior", "reason"),
    [
        (pm.Poisson.dist(2), "discrete"),
        (PyMC("Poisson", mu=2), "discrete"),
        (pm.Dirichlet.dist([1, 2]), "wrong shape"),
        (pm.Normal.dist([0, 1, 2]), "shape"),
        (pm.Laplace.dist(1, 2), "not differentiable"),
        (pm.Triangular.dist(0, 1, 0.3), "not differentiable"),
        (pm.Normal.dist(0, pm.HalfNormal.dist()), "random variables"),
        (pm.Flat.dist(), "'uniform'"),
        (PyMC("Normal", sigma=-1), "not valid"),
        (PyMC("Normal", size=5), "takes"),
        (PyMC("Gamma", alpha=2), "cannot make"),
        (PyMC("sample"), "Unknown PyMC distribution"),
        ({"name": "pymc", "distribution": "Normal", "mu": "x"}, "finite number"),
    ],
    ids=range(13),
)
def test_a_distribution_that_cannot_serve_is_refused(prior, reason):
    with pytest.raises(bl.SpecError, match=reason):
        slope_model(prior)

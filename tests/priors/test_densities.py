"""One battery over every prior's density."""

import numpy as np
import pytest
from scipy import integrate, stats

import bayeslin as bl
from bayeslin.priors.base import Scales

PRIORS = [
    bl.priors.Gaussian(scale=0.7),
    bl.priors.Gaussian(lam=3, mean=0.4, standardize=True),
    bl.priors.Laplace(lam=2),
    bl.priors.Student(nu=3, scale=0.8, mean=-0.3),
    bl.priors.Student(nu=1),
    bl.priors.ElasticNet(l1=1.5, l2=2),
]
ON_EITHER_SUPPORT = [(prior, positive) for prior in PRIORS for positive in (False, True)]
CASES = [*ON_EITHER_SUPPORT, (bl.priors.Gamma(2.5, 1.5), True), (bl.priors.Gamma(1), True)]


def resolve(prior, positive=False):
    return prior.resolve(Scales(np.array([1.5]), np.array([2.0]), positive=positive))


def log_density(density, positive, values):
    return density.log_constant(positive) - density.penalty(np.atleast_1d(values))


def mass(density, positive, upper):
    def height(value):
        return np.exp(log_density(density, positive, value))[0]

    negative = 0 if positive else integrate.quad(height, -np.inf, 0)[0]
    return negative + integrate.quad(height, 0, upper)[0]


@pytest.mark.parametrize(("prior", "positive"), CASES, ids=str)
def test_derivatives_and_normalisation(prior, positive):
    density = resolve(prior, positive)
    at = np.array([[0.3], [1.1], [4.0 if positive else -2.0]])
    for function, derivative in [
        (density.penalty, density.gradient),
        (density.gradient, density.curvature),
    ]:
        difference = (function(at + 1e-6) - function(at - 1e-6)) / 2e-6
        np.testing.assert_allclose(derivative(at) + 0 * at, difference, rtol=1e-5, atol=1e-8)
    assert mass(density, positive, np.inf) == pytest.approx(1, abs=1e-6)


@pytest.mark.parametrize(("prior", "positive"), CASES, ids=str)
def test_pymc_has_the_same_density(prior, positive):
    import pymc as pm

    density, value = resolve(prior, positive), np.array([0.9 if positive else -0.9])
    with pm.Model() as model:
        density.pymc("w", positive, 1, shape=1, default_transform=None)
    found = model.compile_logp(mode="FAST_COMPILE")({"w": value})
    assert found == pytest.approx(log_density(density, positive, value)[0], abs=1e-6)


@pytest.mark.parametrize(("prior", "positive"), CASES, ids=str)
def test_draws_follow_the_density(prior, positive):
    density = resolve(prior, positive)
    values = density.draw(np.random.default_rng(0), np.ones((20_000, 1)), positive)
    for point in (0.1, 0.6, 1.5):
        assert np.mean(values < point) == pytest.approx(mass(density, positive, point), abs=0.012)


@pytest.mark.parametrize("prior", PRIORS, ids=str)
def test_the_mixture_is_the_density(prior):
    density, rng, local = resolve(prior), np.random.default_rng(0), np.ones((20_000, 1))
    for _ in range(40):
        values = rng.normal(density.centre, np.sqrt(density.variance(local, 1.0)))
        local = density.draw_local(rng, values, local, 1.0)
    for point in (0.1, 0.6, 1.5):
        assert np.mean(values < point) == pytest.approx(mass(density, False, point), abs=0.012)


def test_the_horseshoes_local_factors_stay_half_cauchy():
    density, rng = resolve(bl.priors.Horseshoe(slab_scale=0.5)), np.random.default_rng(0)
    local = np.abs(rng.standard_cauchy((20_000, 1)))
    for _ in range(30):
        values = rng.normal(0, np.sqrt(density.variance(local, 0.8)))
        local = density.draw_local(rng, values, local, 0.8)
    assert stats.kstest(local[:, 0], stats.halfcauchy.cdf).pvalue > 0.01


@pytest.mark.parametrize(
    "spec",
    [
        {"name": "gaussian", "lam": -1},
        {"name": "gaussian", "lam": 1, "scale": 1},
        {"name": "laplace", "lam": "cv", "folds": 2.5},
        {"name": "laplace", "lam": "cv", "folds": 1},
        {"name": "laplace", "rule": "best"},
        {"name": "gauss-gamma", "lam": "learn"},
        {"name": "student", "nu": 0},
        {"name": "horseshoe", "slab_scale": float("nan")},
    ],
    ids=str,
)
def test_bad_settings_are_refused(spec):
    with pytest.raises(bl.SpecError):
        bl.priors.Prior.parse(spec)

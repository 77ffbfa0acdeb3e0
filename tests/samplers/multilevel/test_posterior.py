"""Multilevel posteriors against quadrature, their priors, and the gradient of their density."""

import numpy as np
import pandas as pd
import pytest
from families import FAMILIES, simulate
from scipy import special, stats

import bayeslin as bl
from bayeslin._utils.threads import computing
from bayeslin.likelihoods import Likelihood
from bayeslin.samplers.multilevel.fitting import first_target

LEVELS = [0.05, 0.25, 0.5, 0.75, 0.95]


def normal(scale):
    return {"name": "gaussian", "scale": scale}


def assert_follows(draws, grid, mass):
    """The draws put the grid's share of the mass below each of its quantiles."""
    below = (np.cumsum(mass) - mass / 2) / mass.sum()
    quantiles = np.interp(LEVELS, below, grid)
    assert (np.ravel(draws)[:, None] < quantiles).mean(axis=0) == pytest.approx(LEVELS, abs=0.025)


@pytest.mark.parametrize(
    ("levels", "each", "sd"),
    [(3, 20, 3.0), (12, 4, 0.0), (25, 1, 1.0)],
    ids=["three", "zero", "one-row"],
)
def test_funnels_under_gaussian_noise(levels, each, sd):
    rng = np.random.default_rng(levels)
    y = sd * rng.normal(size=(levels, 1)) + rng.normal(size=(levels, each))
    data = {"g": np.repeat(np.arange(levels), each), "y": y.ravel()}
    priors = {"Intercept": normal(10), "sigma": normal(2), "sd_g": normal(5)}
    drawn = (
        bl.Model("y ~ (1 | g)", data, prior_on=priors).sample(draws=2500, seed=1).idata["posterior"]
    )
    mean, sigma, tau = np.ix_(
        np.arange(-20, 20, 0.08), np.arange(0.01, 4, 0.02), np.arange(0.01, 20, 0.02 + 0.02 * sd)
    )
    between, means = tau**2 + sigma**2 / each, y.mean(axis=1)
    log = -(means.var() + (means.mean() - mean) ** 2) * levels / (
        2 * between
    ) - levels / 2 * np.log(between)
    log -= y.var(axis=1).sum() * each / (2 * sigma**2) + levels * (each - 1) * np.log(sigma)
    mass = np.exp(log - log.max() - mean**2 / 200 - sigma**2 / 8 - tau**2 / 50)
    assert_follows(drawn["coef"], mean.ravel(), mass.sum(axis=(1, 2)))
    assert_follows(drawn["sigma"], sigma.ravel(), mass.sum(axis=(0, 2)))
    assert_follows(drawn["sd_g"], tau.ravel(), mass.sum(axis=(0, 1)))


def test_a_logistic_model_with_few_rows_in_each_group():
    hits = np.array([0, 0, 0, 1, 3, 4, 4, 0, 2, 4])
    data, likelihood = (
        {"g": range(10), "y": hits, "n": [4] * 10},
        {"name": "binomial", "trials": "n"},
    )
    priors = {"Intercept": normal(2), "sd_g": normal(3)}
    model = bl.Model("y ~ (1 | g)", data, likelihood=likelihood, prior_on=priors)
    drawn = model.sample(draws=2500, seed=1).idata["posterior"]
    mean, tau, z = np.ix_(np.arange(-6, 6, 0.08), np.arange(0.04, 14, 0.08), np.arange(-6, 6, 0.06))
    p, weights = special.expit(mean + tau * z), stats.norm.pdf(z.ravel())
    mass = stats.norm.pdf(mean[..., 0], 0, 2) * stats.norm.pdf(tau[..., 0], 0, 3)
    for count in hits:
        mass = mass * (p**count * (1 - p) ** (4 - count) @ weights)
    assert_follows(drawn["coef"], mean.ravel(), mass.sum(axis=1))
    assert_follows(drawn["sd_g"], tau.ravel(), mass.sum(axis=0))


def test_rows_that_say_nothing_leave_the_lkj_prior():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(20, 3)), columns=["x", "z", "y"]).assign(
        g=np.arange(20) % 2
    )
    priors = {"Intercept": normal(1), "sd_g": normal(1), "corr_g": {"name": "lkj", "eta": 2}}
    likelihood = {"name": "gaussian", "sigma": 1e4}
    model = bl.Model("y ~ (x + z | g)", data, likelihood=likelihood, prior_on=priors)
    drawn, grid = model.sample(draws=2500, seed=1).idata["posterior"], np.linspace(-1, 1, 401)
    for i, j in [(0, 1), (0, 2), (1, 2)]:  # Each has the density (1 - r²)^(eta - 2 + size / 2).
        assert_follows(drawn["corr_g"][..., i, j], grid, (1 - grid**2) ** 1.5)
    assert_follows(drawn["sd_g"][..., 2], 3 * (grid + 1), stats.norm.pdf(3 * (grid + 1)))


def grouped(family, terms, **settings):
    data = simulate(family, rows=180)[0]
    data = data.assign(g=pd.qcut(data.x0, 9, labels=False), h=np.arange(180) % 4)
    return bl.Model(f"y ~ x1 + {terms}", data, likelihood=FAMILIES[family], **settings)


@pytest.mark.parametrize(
    ("family", "prior"),
    [
        ("gaussian", "horseshoe"),
        ("ordinal", "laplace"),
        ("softmax", "gaussian"),
        ("cox", "student"),
    ],
)
def test_the_gradient_is_the_densitys_difference(family, prior):
    problem = grouped(family, "(x1 | g) + (x1 | h)", prior=prior)._stages.declared.problem
    with computing():
        target, head = first_target(problem)
        point = np.r_[head.centre, np.zeros(problem.effect_count)]
        point += 0.1 * np.random.default_rng(0).normal(size=len(point))
        steps = 1e-6 * np.eye(len(point))
        differences = (target.log_density(point + steps) - target.log_density(point - steps)) / 2e-6
        assert target.gradient(point[None])[0] == pytest.approx(differences, abs=1e-4)
        assert target.points(*target.joint(point[None]))[0] == pytest.approx(point)


@pytest.mark.parametrize("family", sorted(Likelihood.registry.keys() - {"noisy-or"}))
def test_every_family_samples_and_finds_the_groups_in_their_order(family):
    posterior = grouped(family, "(1 | g)").sample(seed=1)
    assert posterior.mixing.passed
    assert stats.spearmanr(posterior.groups["g"].effects.iloc[:, 0], range(9)).statistic > 0.3


def test_the_first_coordinates_put_the_mode_at_zero_where_levels_are_coupled():
    model = grouped("poisson", "s(x0) + (1 | g) + (1 | h)")
    with computing():
        target, head = first_target(model._stages.declared.problem)
        gradient = target.gradient(
            np.r_[head.centre, np.zeros(len(target) - len(head.centre))][None]
        )
    assert np.abs(gradient[0, target.head_size :]).max() < 2

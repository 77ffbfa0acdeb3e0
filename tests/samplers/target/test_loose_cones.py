"""Separated classes under priors that let the posterior fan out: a learnt scale, and Jeffreys'."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayeslin as bl
from bayeslin._utils.threads import computing
from bayeslin.samplers import hmc
from bayeslin.samplers.pivots import draw_sets
from bayeslin.samplers.target.density import Target

X = np.array([-2, -1.3, -0.6, -0.1, 0.1, 0.8, 1.1, 2])
DATA = pd.DataFrame({"x": X, "y": 1 * (X > 0), "grade": [0, 0, 0, 1, 1, 1, 2, 2]})
LEARN = {"name": "gaussian", "lam": "learn"}


def target(formula, likelihood, prior, data=DATA):
    model = bl.Model(formula, data, likelihood=likelihood, prior=prior)
    return Target(model._stages.for_posterior.problem)


@pytest.mark.parametrize(("response", "likelihood"), [("y", "bernoulli"), ("grade", "ordinal")])
def test_a_stretch_with_a_learnt_scale_has_its_jacobian_and_its_inverse(response, likelihood):
    with computing():
        own = target(f"{response} ~ x", likelihood, LEARN)
        (span,), size = own.loose_cones, len(own)
        point = own.first_guess.at(np.random.default_rng(0).normal(0, 0.5, size))
        points = point + 1e-6 * np.r_[np.zeros((1, size)), np.eye(size)]
        moved, log_jacobian = own.rescaled(points, span, np.full(size + 1, 2.5))
        back = own.rescaled(moved, span, np.full(size + 1, 0.4))[0]
    measured = np.linalg.slogdet((moved[1:] - moved[0]) / 1e-6)[1]
    assert log_jacobian[0] == pytest.approx(measured, abs=1e-4)
    np.testing.assert_allclose(back, points, atol=1e-9)


def test_overlapping_classes_have_no_loose_cone():
    with computing():
        assert not target("y ~ x", "bernoulli", LEARN, DATA.assign(y=[0, 1] * 4)).loose_cones


@pytest.mark.parametrize("prior", ["jeffreys", LEARN], ids=str)
def test_the_slope_matches_quadrature(prior, monkeypatch):
    monkeypatch.setattr(hmc, "_SETTLED_AUTOCORRELATION", -1)  # The stretches are sure to run.
    u, v = np.meshgrid(np.linspace(-3, 9, 1200), np.linspace(-5, 5, 600), indexing="ij")
    slope = np.sinh(u)
    intercept = np.sinh(v) * np.cosh(u) / 10
    eta = intercept[..., None] + slope[..., None] * X
    mass = special.expit(eta * np.sign(X)).prod(axis=-1) * np.cosh(u) ** 2 * np.cosh(v)
    prior_on = None
    if prior == "jeffreys":
        w = special.expit(eta) * special.expit(-eta)
        mass *= np.sqrt(np.sum(w @ (X[:, None] - X) ** 2 * w, axis=-1))
    else:
        wide = {"name": "gaussian", "scale": 50}
        prior_on, scales = {"prior_scale": wide, "Intercept": wide}, np.geomspace(0.01, 400, 300)
        marginal = stats.norm.pdf(slope[:, :1], 0, scales) @ (
            stats.norm.pdf(scales, 0, 50) * scales
        )
        mass *= marginal[:, None] * stats.norm.pdf(intercept, 0, 50)
    model = bl.Model("y ~ x", DATA, likelihood="bernoulli", prior=prior, prior_on=prior_on)
    draws, levels = model.sample(seed=1, engine="hmc")._draws.reported[..., 1], [0.1, 0.5, 0.9]
    below = np.interp(
        np.quantile(draws, levels), slope[:, 0], mass.sum(axis=1).cumsum() / mass.sum()
    )
    np.testing.assert_allclose(below, levels, atol=0.035)


def test_sets_are_drawn_in_proportion_to_their_squared_determinants():
    rng, sets = np.random.default_rng(0), list(combinations(range(5), 3))
    matrix = rng.normal(size=(5, 3))
    drawn = np.sort(draw_sets(np.tile(matrix, (20_000, 1, 1)), rng))
    shares = np.mean((drawn[:, None] == sets).all(axis=-1), axis=0)
    expected = np.linalg.det(matrix[sets, :]) ** 2 / np.linalg.det(matrix.T @ matrix)
    np.testing.assert_allclose(shares, expected, atol=0.012)

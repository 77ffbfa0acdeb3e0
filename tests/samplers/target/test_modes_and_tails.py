"""Posteriors that no ellipse fits: separate modes, the walls of rare groups, and long tails."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, log_expit, logsumexp, softmax

import bayeslin as bl
from bayeslin.samplers import hmc


def two_clusters():
    """Return a Student location model, a grid, and prior × likelihood on it, in logs."""
    rng, grid = np.random.default_rng(0), np.linspace(-10, 30, 4001)
    y = np.r_[rng.normal(size=10), rng.normal(20, size=10)]
    model = bl.Model(
        "y ~ 1", pd.DataFrame({"y": y}), likelihood={"name": "student", "sigma": 1}, prior="uniform"
    )
    return model, grid, stats.t.logpdf(y[:, None] - grid, 4).sum(axis=0)


def test_each_cluster_gets_its_share_of_the_draws_and_of_the_evidence():
    model, grid, log_density = two_clusters()
    share = np.exp(logsumexp(log_density[grid > 10]) - logsumexp(log_density))
    posterior = model.sample(seed=1)
    assert 0.2 < share < 0.8
    assert np.mean(posterior._draws.reported > 10) == pytest.approx(share, abs=0.03)
    assert posterior.log_evidence == pytest.approx(logsumexp(log_density, b=0.01), abs=0.015)
    assert "2 separate modes" in posterior.diagnostics


def test_hmc_jumps_between_the_clusters():
    model, grid, log_density = two_clusters()
    above = model.sample(seed=1, engine="hmc")._draws.reported > 10
    assert above.mean() == pytest.approx(softmax(log_density)[grid > 10].sum(), abs=0.03)


def test_chains_that_stay_in_one_mode_are_not_returned_as_good(monkeypatch):
    monkeypatch.setattr(hmc, "_JUMP_CHANCE", 0)
    with pytest.raises(bl.ConvergenceError, match="separate modes"):
        two_clusters()[0].sample(seed=1, engine="hmc")


def test_outliers_of_high_leverage_make_a_second_line():
    rng = np.random.default_rng(3)
    x = np.r_[rng.normal(size=60), rng.normal(6, 0.2, size=7)]
    y = np.r_[rng.normal(x[:60], 0.5), rng.normal(-6, 0.3, size=7)]
    axes = np.linspace(-1, 1, 31), np.linspace(-1.5, 1.5, 121), np.geomspace(0.2, 3, 40)
    level, slope, sigma = np.meshgrid(*axes, indexing="ij", sparse=True)
    misfits = (
        np.log1p(((b - level - slope * a) / sigma) ** 2 / 4) for a, b in zip(x, y, strict=True)
    )
    log_density = -2.5 * sum(misfits) - (len(y) - 1) * np.log(sigma)
    share = np.exp(logsumexp(log_density[:, axes[1] > 0]) - logsumexp(log_density))
    model = bl.Model("y ~ x", pd.DataFrame({"x": x, "y": y}), likelihood="student", prior="uniform")
    slopes = model.sample(seed=1)._draws.reported[..., 1]
    assert 0.05 < share < 0.95
    assert np.mean(slopes > 0) == pytest.approx(share, abs=0.035)


@pytest.mark.parametrize("seed", range(6))
def test_a_heavy_tailed_link_can_follow_far_rows_or_ignore_them(seed):
    rng = np.random.default_rng(seed)
    x = np.r_[rng.normal(size=300), rng.normal(20, 0.3, size=16)]
    y = np.r_[2 * x[:300] + rng.standard_cauchy(300) > 0, np.zeros(16, bool)]
    level, slope = np.linspace(-1, 1, 41), np.sinh(np.linspace(-3, 5, 400)) / 20
    eta = level[:, None, None] + slope[:, None] * x
    loglik = np.log(0.5 + np.arctan((2 * y - 1) * eta) / np.pi).sum(axis=-1)
    log_density = loglik - slope**2 / 50
    mass = np.exp(log_density - log_density.max()).sum(axis=0) * np.gradient(slope)
    model = bl.Model.from_arrays(
        x[:, None],
        y,
        likelihood={"name": "bernoulli", "link": "cauchit"},
        prior={"name": "gaussian", "scale": 5},
    )
    slopes = model.sample(seed=1)._draws.reported[..., 1]
    assert np.mean(slopes > 0.25) == pytest.approx(mass[slope > 0.25].sum() / mass.sum(), abs=0.035)
    assert model.mle().loglik >= loglik.max()


def test_a_heavy_tailed_prior_that_contradicts_the_data_makes_two_modes():
    y, grid = np.arange(60) < 48, np.linspace(-1, 4, 5001)
    log_density = stats.binom.logpmf(48, 60, expit(grid)) + stats.t.logpdf(grid, 3, scale=0.02)
    prior = {"name": "student", "nu": 3, "scale": 0.02}
    model = bl.Model.from_arrays(
        np.ones((60, 1)), y, intercept=False, likelihood="bernoulli", prior=prior
    )
    share = np.exp(logsumexp(log_density[grid > 0.4]) - logsumexp(log_density))
    assert 0.1 < share < 0.9
    assert np.mean(model.sample(seed=1)._draws.reported > 0.4) == pytest.approx(share, abs=0.035)


@pytest.mark.parametrize("idle", [0, 10])
def test_a_narrow_heavy_tailed_prior_lets_go_of_either_of_two_correlated_columns(idle):
    rng, scale = np.random.default_rng(0), 0.003
    X = rng.normal(size=(100, 1)) + 0.1 * rng.normal(size=(100, 2))
    y, grid = X @ [1.6, 1.4], scale * np.sinh(np.linspace(-7, 8, 3001))
    one, other, gram = grid[:, None] - 1.6, grid - 1.4, X.T @ X
    squares = gram[0, 0] * one**2 + 2 * gram[0, 1] * one * other + gram[1, 1] * other**2
    prior = stats.cauchy.pdf(grid, scale=scale) * np.gradient(grid)
    mass = prior * (np.exp(-squares / 2) @ prior)
    share = mass[grid > 1.5].sum() / mass.sum()
    orthogonal = 10 * np.linalg.qr(np.c_[X, rng.normal(size=(100, idle))])[0][:, 2:]
    model = bl.Model.from_arrays(
        np.c_[X, orthogonal],
        y,
        intercept=False,
        likelihood={"name": "gaussian", "sigma": 1},
        prior={"name": "student", "nu": 1, "scale": scale},
    )
    posterior = model.sample(seed=1)
    assert 0.2 < share < 0.8
    assert "separate modes" in posterior.diagnostics
    assert np.mean(posterior._draws.reported[..., 0] > 1.5) == pytest.approx(share, abs=0.035)
    evidence = np.log(mass.sum()) - 50 * np.log(2 * np.pi)
    evidence += idle * np.log(prior @ np.exp(-50 * grid**2))
    assert posterior.log_evidence == pytest.approx(evidence, abs=0.015)


def test_nearly_empty_groups_have_log_gamma_rates():
    rng, sizes, events = np.random.default_rng(0), [2000, 5, 3, 8], [None, 1, 1, 2]
    counts = [rng.poisson(2, sizes[0])]
    counts += [np.arange(size) < seen for size, seen in zip(sizes[1:], events[1:], strict=True)]
    data = pd.DataFrame({"y": np.concatenate(counts), "g": np.repeat(list("abcd"), sizes)})
    posterior = bl.Model("y ~ g", data, likelihood="poisson", prior="uniform").sample(seed=1)
    draws = posterior._draws.reported.reshape(-1, 4)
    for at in (1, 2, 3):
        rates = np.exp(draws[:, 0] + draws[:, at]) * sizes[at]
        assert stats.kstest(rates, stats.gamma(events[at]).cdf).statistic < 0.035
    evidence = sum(
        stats.poisson.logpmf(y, y.mean()).sum()
        - stats.gamma.logpdf(y.sum(), y.sum() + 1)
        - np.log(y.sum())
        for y in counts
    )
    assert posterior.log_evidence == pytest.approx(evidence, abs=0.015)


def test_indicators_with_no_events_need_no_slower_engine():
    rng = np.random.default_rng(0)
    group = np.repeat(np.arange(7), [3000, 3, 4, 5, 6, 7, 8])
    data = pd.DataFrame(
        {"y": (rng.random(len(group)) < 0.3) & (group == 0), "g": group.astype(str)}
    )
    posterior = bl.Model("y ~ g", data, likelihood="bernoulli").sample(seed=1)
    assert posterior.engine == "metropolis"
    assert posterior.mixing.ess > 800


def test_rare_groups_need_no_slower_engine_when_the_reference_is_rare_too():
    sizes, events = np.r_[30, 3000, [40] * 18], np.r_[1, 100, [1, 1, 2] * 6]
    counts = [np.arange(size) < seen for size, seen in zip(sizes, events, strict=True)]
    data = pd.DataFrame({"y": 1 * np.concatenate(counts), "g": np.repeat(range(20), sizes)})
    posterior = bl.Model("y ~ C(g)", data, likelihood="poisson", prior="uniform").sample(seed=1)
    draws = posterior._draws.reported.reshape(-1, 20)
    rates = np.exp(draws[:, :1] + draws * (np.arange(20) > 0)) * sizes
    assert posterior.engine == "metropolis"
    assert float(re.search(r"accepted (\d+)%", posterior.diagnostics)[1]) > 60
    assert stats.kstest(stats.gamma.cdf(rates, events), "uniform").statistic.max() < 0.05


def tail_shares(draws, grid, log_density):
    """Return the shares of the draws beyond the 1% and 99% quantiles of a density on a grid."""
    mass = softmax(log_density)
    low, high = np.interp([0.01, 0.99], mass.cumsum() - mass / 2, grid)
    return np.mean(draws < low), np.mean(draws > high)


@pytest.mark.parametrize("nu", [1, 3])
@pytest.mark.parametrize("events", [3, 6])
def test_a_rare_indicator_keeps_the_long_tails_of_its_prior(nu, events):
    """With an event in all six of its rows, nothing but the prior holds the upper tail."""
    rng, rare = np.random.default_rng(0), np.arange(3000) < 6
    X, y = rng.normal(size=(3000, 12)), rng.random(3000) < 0.5
    X[rare], y[rare] = 0, np.arange(6) < events
    prior = {"name": "student", "nu": nu, "scale": 0.1}
    model = bl.Model.from_arrays(np.c_[X, rare], y, likelihood="bernoulli", prior=prior)
    posterior = model.sample(4000, seed=1)
    assert posterior.engine == "metropolis"
    # The other rows all but fix the intercept. The grid is even in the prior's quantiles.
    grid = stats.t.ppf(np.arange(0.5, 200_000) / 200_000, nu, scale=0.1)
    marginal = stats.binom.logpmf(events, 6, expit(posterior.coef.iloc[0] + grid))
    shares = tail_shares(posterior._draws.reported[..., -1], grid, marginal)
    np.testing.assert_allclose(shares, 0.01, atol=0.003)


@pytest.mark.parametrize("seed", range(3))
def test_weibulls_shape_keeps_both_tails_when_times_are_in_days(seed):
    times, shape = np.r_[200, 300, 340, [365] * 47], np.linspace(0.001, 40, 4000)
    data, likelihood = {"t": times, "e": 1 * (times < 365)}, {"name": "weibull", "event": "e"}
    posterior = bl.Model("t ~ 1", data, likelihood=likelihood, prior="uniform").sample(
        4000, seed=seed
    )
    exposure = logsumexp(np.outer(shape, np.log(times)), axis=1)
    marginal = 3 * np.log(shape) + shape * np.log(times[:3]).sum() - 3 * exposure
    shares = tail_shares(posterior._draws.reported[..., 1], shape, marginal)
    np.testing.assert_allclose(shares, 0.01, atol=0.003)
    assert posterior.engine == "metropolis"


def test_a_zero_share_among_low_counts_keeps_both_tails():
    counts, share = np.array([4678, 315, 7]), np.linspace(1e-4, 0.99, 1000)
    data = {"y": np.repeat([0, 1, 2], counts)}
    posterior = bl.Model("y ~ 1", data, likelihood="zero-inflated-poisson", prior="uniform").sample(
        4000, seed=1
    )
    rate = np.geomspace(0.05, 0.09, 200)[:, None] / (1 - share)
    chances = (1 - share) * stats.poisson.pmf(np.arange(3)[:, None, None], rate)
    chances[0] += share
    marginal = logsumexp(np.tensordot(counts, np.log(chances), 1), axis=0)
    shares = tail_shares(posterior._draws.reported[..., 1], share, marginal)
    np.testing.assert_allclose(shares, 0.01, atol=0.003)
    assert posterior.engine == "metropolis"


def test_a_learnt_scale_that_may_vanish_keeps_its_lower_tail():
    rng, scale = np.random.default_rng(1), np.linspace(1e-5, 2, 20_000)
    X = rng.normal(size=(100, 8))
    y = 0.15 * X @ rng.normal(size=8) + rng.normal(size=100)
    settings = {
        "likelihood": {"name": "gaussian", "sigma": 1},
        "prior": {"name": "gaussian", "lam": "learn"},
        "prior_on": {"prior_scale": {"name": "gaussian", "scale": 1}},
    }
    posterior = bl.Model.from_arrays(X, y, intercept=False, **settings).sample(4000, seed=4)
    axes, lengths, _ = np.linalg.svd(X, full_matrices=False)
    marginal = stats.norm.logpdf(y @ axes, scale=np.hypot(1, np.outer(scale, lengths))).sum(axis=1)
    shares = tail_shares(posterior._draws.reported[..., -1], scale, marginal - scale**2 / 2)
    np.testing.assert_allclose(shares, 0.01, atol=0.003)
    strong = bl.Model.from_arrays(X, y + X.sum(axis=1), intercept=False, **settings)
    assert strong.sample(seed=1).engine == "metropolis"


def test_two_separating_columns_keep_the_far_tail_of_their_cone():
    X = np.random.default_rng(1).normal(size=(30, 2))
    y, cauchy = X.sum(axis=1) > 0, {"name": "student", "nu": 1, "scale": 2.5}
    model = bl.Model.from_arrays(X, y, likelihood="bernoulli", prior=cauchy, intercept=False)
    radius, angle = np.geomspace(0.1, 1e6, 400), np.linspace(0, np.pi / 2, 300)
    coef = radius[:, None, None] * np.c_[np.cos(angle), np.sin(angle)]
    joint = log_expit(coef @ X.T * (2 * y - 1)).sum(-1) + stats.cauchy.logpdf(coef, 0, 2.5).sum(-1)
    lengths = np.linalg.norm(model.sample(4000, seed=1)._draws.reported, axis=-1)
    shares = tail_shares(lengths, radius, logsumexp(joint, axis=1) + 2 * np.log(radius))
    np.testing.assert_allclose(shares, 0.01, atol=0.003)


@pytest.mark.parametrize(
    ("likelihood", "weights"), [("ordinal", [1, 1, 0]), ("softmax", [1, 0, 0])]
)
def test_a_cone_of_infinite_mass_is_refused(likelihood, weights):
    X = np.random.default_rng(0).normal(size=(60, 3))
    y, cauchy = np.digitize(X @ weights, [-1, 1]), {"name": "student", "nu": 1, "scale": 2.5}
    model = bl.Model.from_arrays(X, y, likelihood=likelihood, prior=cauchy)
    with pytest.raises(bl.NoEstimateError, match="improper.*separated by 'x0'"):
        model.sample(seed=1)
    assert model.replace(prior=cauchy | {"nu": 3}).sample(seed=1).engine == "hmc"

"""Small groups whose rows disagree: each choice of rows is a mode, and gets its share of the draws.

With the other parameters fixed or well determined, a group's posterior is an integral on a grid.
"""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import logsumexp, softmax

import bayeslin as bl
from bayeslin.samplers import hmc
from bayeslin.samplers.target import mode_search

WIDE = {"name": "gaussian", "scale": 1000}
STUDENT = {"name": "student", "sigma": 1}
GRID = np.linspace(-60, 120, 9001)


def grouped(groups, rows=100, columns=0):
    """Return a large group "m" beside small ones with these responses, and some idle columns."""
    rng = np.random.default_rng(0)
    names = ["m"] * rows + [name for name, values in groups.items() for _ in values]
    data = pd.DataFrame(
        {"g": names, "y": np.concatenate([rng.normal(size=rows), *groups.values()])}
    )
    idle = pd.DataFrame(rng.normal(size=(len(data), columns))).add_prefix("x")
    return pd.concat([data, idle], axis=1)


def draws_of(posterior):
    coef = posterior.idata["posterior"]["coef"]
    return pd.DataFrame(
        coef.to_numpy().reshape(-1, coef.shape[-1]), columns=coef["term"].to_numpy()
    )


def level(draws, name):
    return draws["Intercept"] + draws.get(f"g[T.{name}]", draws.get(f"g[{name}]", 0))


def log_likelihood(values):
    return stats.t.logpdf(np.array(values)[:, None] - GRID, 4).sum(axis=0)


def share_above(values, cut):
    return softmax(log_likelihood(values))[cut < GRID].sum()


@pytest.mark.parametrize("name", ["a", "z"], ids=["reference", "other"])
@pytest.mark.parametrize("gap", [8, 30, 3000])
def test_two_rows_that_disagree_share_the_draws(name, gap):
    prior = {"name": "gaussian", "scale": 1e5}
    model = bl.Model("y ~ g", grouped({name: [0, gap]}), likelihood="student", prior=prior)
    above = level(draws_of(model.sample(seed=1)), name) > gap / 2
    assert above.mean() == pytest.approx(0.5, abs=0.04)


SEVERAL = {
    "a": [0, 30],
    "p": [0, 1, 25, 27.5],
    "q": [-20, 10, 40],
    "r": [5, 45],
    "s": [0, 2, 20, 20.5],
    "t": [-10, 12],
}


def test_several_groups_choose_their_rows_independently():
    model = bl.Model("y ~ g", grouped(SEVERAL), likelihood=STUDENT, prior=WIDE)
    draws = draws_of(model.sample(seed=1))
    above = pd.DataFrame({name: level(draws, name) > np.mean(y) + 4 for name, y in SEVERAL.items()})
    exact = [share_above(y, np.mean(y) + 4) for y in SEVERAL.values()]
    np.testing.assert_allclose(above.mean(), exact, atol=0.04)
    np.testing.assert_allclose(above.corr(), np.eye(len(SEVERAL)), atol=0.08)


def test_the_evidence_counts_every_combination_of_modes():
    data = grouped({name: SEVERAL[name] for name in "apr"}, rows=30)
    posterior = bl.Model("y ~ 0 + g", data, likelihood=STUDENT, prior=WIDE).sample(seed=1)
    prior = stats.norm.logpdf(GRID, scale=1000) + np.log(GRID[1] - GRID[0])
    exact = sum(logsumexp(log_likelihood(y) + prior) for _, y in data.groupby("g")["y"])
    assert posterior.log_evidence == pytest.approx(exact, abs=3 * posterior.evidence.se)
    assert 3 * posterior.evidence.se < np.log(2)  # One group's lost mode would show.


def test_groups_are_found_among_many_other_parameters():
    data = grouped({"a": [0, 30], "z": [-15, 25]}, rows=400, columns=110)
    formula = "y ~ " + " + ".join(data.columns.drop("y"))
    draws = draws_of(bl.Model(formula, data, likelihood="student", prior=WIDE).sample(seed=1))
    assert np.mean(level(draws, "a") > 15) == pytest.approx(0.5, abs=0.05)
    assert np.mean(level(draws, "z") > 5) == pytest.approx(0.5, abs=0.05)


def test_a_group_with_its_own_slope_can_fit_any_two_of_its_rows():
    x, y = np.array([-1.5, -0.5, 0.5, 1.5]), np.array([0, 30, 25, -10])
    data = grouped({"z": y}, columns=1)
    data.loc[data["g"] == "z", "x0"] = x
    model = bl.Model("y ~ 0 + g + g:x0", data, likelihood=STUDENT, prior=WIDE)
    draws = draws_of(model.sample(seed=1))
    lines = np.stack(np.meshgrid(*[np.linspace(-70, 70, 561)] * 2), axis=-1).reshape(-1, 2)
    mass = softmax(stats.t.logpdf(y - lines @ [x**0, x], 4).sum(axis=1))
    drawn = draws.filter(like="z").to_numpy()
    exact, seen = (np.abs(y - each @ [x**0, x]) < 4 for each in (lines, drawn))
    np.testing.assert_allclose(seen.mean(axis=0), mass @ exact, atol=0.04)


def test_a_learnt_scale_keeps_both_modes():
    data = grouped({"z": [-15, 15]}).assign(z=lambda d: 1.0 * (d["g"] == "z"))
    prior = {"name": "gaussian", "lam": "learn"}
    model = bl.Model("y ~ 0 + z", data, likelihood=STUDENT, prior=prior)
    assert np.mean(draws_of(model.sample(seed=1))["z"] > 0) == pytest.approx(0.5, abs=0.04)


def test_a_heavy_tailed_link_fits_either_row_of_a_group():
    rng = np.random.default_rng(0)
    shift, y = np.r_[np.zeros(20), [-15, 15] * 4], np.r_[rng.random(20) < 0.5, [1, 0] * 4]
    X = np.repeat(np.eye(3), [20, 4, 4], axis=0)
    settings = {"likelihood": {"name": "bernoulli", "link": "cauchit"}, "intercept": False}
    prior = {"name": "gaussian", "scale": 15, "mean": 3}
    model = bl.Model.from_arrays(X, y, offset=shift, prior=prior, **settings)
    each = stats.cauchy.logcdf(GRID - 15) + stats.cauchy.logsf(GRID + 15)
    exact = softmax(2 * each + stats.norm.logpdf(GRID, 3, 15))[GRID > 0].sum()
    above = draws_of(model.sample(seed=1)).to_numpy()[:, 1:] > 0
    np.testing.assert_allclose(above.mean(axis=0), exact, atol=0.04)


def test_zeros_in_a_small_group_are_structural_or_show_a_low_rate():
    rng = np.random.default_rng(0)
    y = np.r_[rng.poisson(5, 2000) * (rng.random(2000) > 0.2), 1, 0, 0, 0, 0, 0, 0]
    exposure = np.log(np.r_[np.ones(2000), 1e-4, np.ones(6)])
    X = np.repeat(np.eye(2), [2000, 7], axis=0)
    settings = {"likelihood": "zero-inflated-poisson", "prior": WIDE, "intercept": False}
    posterior = bl.Model.from_arrays(X, y, offset=exposure, **settings).sample(seed=1)
    share, rate = posterior.extras["zero_share"], np.geomspace(1e-6, 1e7, 4000)
    mass = stats.poisson.pmf(1, 1e-4 * rate) * (share + (1 - share) * np.exp(-rate)) ** 6
    exact = mass[rate > 10].sum() / mass.sum()
    assert 0.2 < exact < 0.8
    assert np.mean(draws_of(posterior).iloc[:, 1] > np.log(10)) == pytest.approx(exact, abs=0.04)


def test_a_narrow_prior_lets_each_of_many_coefficients_go_independently():
    scale, estimate = 0.03, 3.9
    X = np.linalg.qr(np.random.default_rng(0).normal(size=(40, 10)))[0]
    settings = {"likelihood": {"name": "gaussian", "sigma": 1}, "intercept": False}
    prior = {"name": "student", "nu": 1, "scale": scale}
    model = bl.Model.from_arrays(X, estimate * X.sum(axis=1), prior=prior, **settings)
    grid = np.linspace(-5, 12, 20_001)
    mass = softmax(stats.cauchy.logpdf(grid, scale=scale) - (grid - estimate) ** 2 / 2)
    released = draws_of(model.sample(seed=1)) > 1
    np.testing.assert_allclose(released.mean(), mass[grid > 1].sum(), atol=0.05)


def test_a_narrow_prior_beside_a_piecewise_linear_loss():
    y, grid = 0.75 + stats.laplace.ppf(np.arange(0.5, 60) / 60), np.linspace(-1, 2, 30_001)
    settings = {"likelihood": {"name": "laplace", "scale": 1}, "intercept": False}
    prior = {"name": "student", "nu": 3, "scale": 0.01}
    model = bl.Model.from_arrays(np.ones((60, 1)), y, prior=prior, **settings)
    mass = softmax(stats.t.logpdf(grid, 3, scale=0.01) - np.abs(y[:, None] - grid).sum(axis=0))
    exact = mass[grid > 0.2].sum()
    assert 0.1 < exact < 0.9
    assert np.mean(draws_of(model.sample(seed=1)) > 0.2) == pytest.approx(exact, abs=0.04)


@pytest.mark.parametrize("engine", ["hmc", "metropolis"])
def test_draws_that_miss_a_combination_are_not_returned_as_good(engine, monkeypatch):
    monkeypatch.setattr(hmc, "_JUMP_CHANCE", 0)
    data = grouped(SEVERAL)
    with pytest.raises(bl.ConvergenceError, match="separate modes"):
        bl.Model("y ~ g", data, likelihood=STUDENT, prior=WIDE).sample(seed=1, engine=engine)


def test_too_many_modes_are_refused(monkeypatch):
    monkeypatch.setattr(mode_search, "_MOST_MODES", 3)
    with pytest.raises(bl.ConvergenceError, match="more than 3 separate modes.*Pool"):
        bl.Model("y ~ g", grouped(SEVERAL), likelihood=STUDENT, prior=WIDE).sample(seed=1)


def test_the_estimate_fits_the_rows_that_agree_and_not_the_median():
    groups = {name: np.array([0, 0.2, 30, 60, 90]) + 3 * at for at, name in enumerate("apqz")}
    data = grouped(groups, rows=5000)
    fit = bl.Model("y ~ 0 + g", data, likelihood=STUDENT).mle()
    best = [GRID[log_likelihood(y).argmax()] for y in groups.values()]
    np.testing.assert_allclose(fit.coef.iloc[[0, 2, 3, 4]], best, atol=0.02)

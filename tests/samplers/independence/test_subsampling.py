"""The estimate of the likelihood from a few rows: its bound, its mean, and the draws it gives."""

import tracemalloc

import families
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special, stats

import bayeslin as bl
from bayeslin._utils.threads import computing
from bayeslin.likelihoods import Likelihood
from bayeslin.samplers.independence import control_variates, subsampling
from bayeslin.samplers.independence.control_variates import ControlVariates
from bayeslin.samplers.target.density import Target

SMOOTH = [
    name
    for name, spec in families.FAMILIES.items()
    if (likelihood := Likelihood.parse(spec)).independent_rows
    and not (likelihood.piecewise_linear or likelihood.quadratic or likelihood.non_negative)
]


@pytest.mark.parametrize("family", SMOOTH)
@pytest.mark.parametrize("columns", [1, 6])
def test_the_bound_holds_for_every_row_and_is_not_idle(family, columns):
    target = Target(
        families.model_of(family, families.simulate(family, 6000, columns)[0]).map()._problem
    )
    fitted, rng = (
        ControlVariates(target.problem.parameters, target.near_mode),
        np.random.default_rng(0),
    )
    z, radii = rng.normal(size=(60, len(target))), np.linspace(0, fitted.radius, 60)
    z *= (radii / np.linalg.norm(z, axis=1))[:, None]
    with computing():
        rows = fitted.annotate(target.problem.rows)
        remainder = fitted.remainders(target.near_mode.at(z))
        found = np.array([remainder(rows, np.full(len(rows), at)) for at in range(len(z))])
    rates = np.maximum(rows.y["rate"], np.finfo(float).tiny)  # A row that is certain has none.
    assert 0.05 < np.abs(found / rates / fitted.cube(radii)[:, None]).max() <= 1
    # The quadratics and the remainders make up the log likelihood.
    level, slope, bend = fitted.total(rows)
    whole = level + np.vecdot(z, slope + z @ bend) + found.sum(axis=1)
    np.testing.assert_allclose(-whole, target.problem.loss(target.near_mode.at(z)), rtol=1e-11)


def ratios(model, repeats):
    """Return estimated over exact densities at four points, of which the last is far out."""
    rng = np.random.default_rng(0)
    with computing():
        target = Target(model.map()._problem)
        estimated = subsampling.subsampled(target, rng)
        assert estimated.share_read < 0.5
        z = rng.normal(size=(4, len(target)))
        z *= np.c_[[1, 3, 4.5, 9]] / np.linalg.norm(z, axis=1, keepdims=True)
        points = target.first_guess.at(z)
        found = estimated.log_density(np.tile(points, (repeats, 1))).reshape(repeats, -1)
        return np.exp(found - target.log_density(points))


def assert_unbiased(ratios):
    near, se = ratios[:, :3], ratios[:, :3].std(axis=0) / len(ratios) ** 0.5
    assert (se < 0.02).all()
    assert (np.abs(near.mean(axis=0) - 1) < 4 * se).all()
    np.testing.assert_allclose(ratios[:, 3], 1, rtol=1e-8)


@pytest.mark.parametrize("family", SMOOTH)
def test_the_estimate_is_unbiased(family):
    data = families.simulate(family, 6000, 3)[0]
    assert_unbiased(ratios(families.model_of(family, data), 3000))


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_it_is_unbiased_with_weights_offsets_and_a_rare_column(container):
    rng = np.random.default_rng(1)
    X, offset = np.c_[rng.lognormal(size=3000), np.arange(3000) < 12], rng.normal(size=3000) - 2
    y, weights = rng.poisson(np.exp(offset + X @ [0.05, 1])), rng.integers(1, 4, 3000)
    model = bl.Model.from_arrays(
        container(X), y, likelihood="poisson", weights=weights, offset=offset
    )
    assert_unbiased(ratios(model, 3000))


def test_blocks_with_the_same_rows_draw_independently():
    rng = np.random.default_rng(2)
    x, y = np.tile(rng.normal(size=16_000), 4), np.tile(np.arange(16_000) < 12, 4)
    assert_unbiased(
        ratios(bl.Model.from_arrays(x[:, None], y, likelihood="poisson", prior="uniform"), 20_000)
    )


@pytest.mark.parametrize(
    ("events", "checked", "estimated"), [(1, False, True), (1, True, False), (14, True, True)]
)
def test_many_draws_of_rare_events_need_only_a_fixed_block(monkeypatch, events, checked, estimated):
    """One event's estimates are noisy. Unchecked, with raised rates, they draw millions of rows."""
    if not checked:
        monkeypatch.setattr(subsampling, "_NOISY_SHARE", 1.0)
        monkeypatch.setattr(subsampling, "_FLOOR", 10.0)
    model = bl.Model(
        "y ~ 1", {"y": 1 * (np.arange(16_000) < events)}, likelihood="poisson", prior="uniform"
    )
    tracemalloc.start()
    posterior = model.sample(20_000, seed=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert ("unbiased estimates" in posterior.diagnostics) == estimated
    assert peak < 80e6
    rates = 16_000 * np.exp(posterior._draws.reported.ravel())
    assert stats.kstest(rates, stats.gamma(events).cdf).statistic < 0.01


def test_nearly_collinear_columns_do_not_spoil_the_quadratic():
    rng = np.random.default_rng(5)
    year = rng.uniform(1990, 2020, 5000)
    y, powers = rng.random(5000) < special.expit((year - 2005) / 20), np.arange(1, 5)
    raw, centred = (
        bl.Model.from_arrays(t[:, None] ** powers, y, likelihood="bernoulli", prior="uniform")
        for t in (year, year - 2005)
    )
    found, truth = (model.sample(seed=1, engine="metropolis") for model in (raw, centred))
    assert "unbiased estimates" in truth.diagnostics
    assert "unbiased estimates" in found.diagnostics
    # A shift of the years changes neither the leading coefficient nor the volume.
    assert found.sd.iloc[-1] == pytest.approx(truth.sd.iloc[-1], rel=0.05)
    assert found.log_evidence == pytest.approx(truth.log_evidence, abs=0.02)


def rare_events_error():
    """Return the largest miss of a quantile, in standard errors, where e^intercept is gamma."""
    data = pd.DataFrame({"y": 1 * (np.arange(5000) < 9)})
    posterior = bl.Model("y ~ 1", data, likelihood="poisson", prior="uniform").sample(
        10_000, seed=1
    )
    assert "unbiased estimates" in posterior.diagnostics
    levels = np.array([0.025, 0.16, 0.5, 0.84, 0.975])
    points = np.log(stats.gamma.ppf(levels, 9, scale=1 / 5000))
    below = (posterior._draws.reported.reshape(-1, 1) < points).mean(axis=0)
    error = np.max(np.abs(below - levels) / np.sqrt(levels * (1 - levels) / 20_000))
    return error, posterior.log_evidence - (special.gammaln(9) - 9 * np.log(5000))


def test_a_skewed_posterior_and_its_evidence_match_the_closed_form():
    error, evidence_error = rare_events_error()
    assert error < 3.5
    assert abs(evidence_error) < 0.015


def test_leaving_out_the_drawn_rows_is_caught(monkeypatch):
    monkeypatch.setattr(
        subsampling, "_log_estimate", lambda *given: 0 * np.c_[given[-1], given[-1]].T
    )
    assert rare_events_error()[0] > 3.5


def test_a_broken_bound_sends_the_work_back_to_every_row(monkeypatch):
    monkeypatch.setattr(control_variates, "_SAFETY", 0.05)
    posterior = bl.Model(
        "y ~ 1", {"y": 1 * (np.arange(5000) < 9)}, likelihood="poisson", prior="uniform"
    ).sample(seed=1)
    assert posterior.engine == "metropolis"
    assert "unbiased estimates" not in posterior.diagnostics
    exact = special.gammaln(9) - 9 * np.log(5000)
    assert posterior.log_evidence == pytest.approx(exact, abs=0.015)


@pytest.mark.parametrize("family", ["student-nu", "ordinal", "negative-binomial", "softmax"])
def test_the_posterior_is_that_of_hmc_on_every_row(family):
    model = families.model_of(family, families.simulate(family, 4000, 2)[0])
    found, truth = model.sample(seed=1), model.sample(seed=1, engine="hmc")
    assert "unbiased estimates" in found.diagnostics
    assert (np.abs(found.coef - truth.coef) < 0.11 * truth.sd).all(axis=None)
    np.testing.assert_allclose(found.sd, truth.sd, rtol=0.09)


@pytest.mark.parametrize("moved", [True, False])
def test_a_dispersion_whose_mode_is_zero_keeps_its_tail(monkeypatch, moved):
    """Fitted across the bound, the quadratics give noisy estimates, which must be noticed."""
    if not moved:
        monkeypatch.setattr(ControlVariates, "about", ControlVariates)
    rng = np.random.default_rng(6)
    x = rng.normal(size=20_000)
    data = {"x": x, "y": rng.poisson(np.exp(x / 2))}
    model = bl.Model("y ~ x", data, likelihood="negative-binomial")
    found = model.sample(seed=1)
    assert found.engine == "metropolis"
    assert ("unbiased estimates" in found.diagnostics) == moved
    # The dispersion is all but independent of the coefficients, so one line gives its marginal.
    problem, grid = found._problem, np.linspace(0, 0.04, 401)
    points = np.tile(model.map()._solution.theta, (len(grid), 1))
    points[:, -1] = grid / problem.parameters.unit[-1]
    with computing():
        mass = special.softmax(-problem.objective(points))
    dispersion = found._draws.reported[..., -1]
    assert dispersion.mean() == pytest.approx(mass @ grid, rel=0.06)
    assert dispersion.var() == pytest.approx(mass @ grid**2 - (mass @ grid) ** 2, rel=0.15)


def test_the_unit_of_time_does_not_change_how_few_rows_are_read():
    data, shares = families.simulate("weibull", 5000, 2)[0], []
    for unit in (1, 365):
        problem = families.model_of("weibull", data.assign(y=data.y * unit)).map()._problem
        with computing():
            target = subsampling.subsampled(Target(problem), np.random.default_rng(0))
        shares.append(target.share_read)
    assert shares[1] == pytest.approx(shares[0], rel=0.05)
    assert shares[1] < 0.1

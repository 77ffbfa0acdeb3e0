"""What `sample` promises whichever engine runs: shapes, seeds, checks, refusals and memory."""

import pickle
import tracemalloc

import families
import numpy as np
import pandas as pd
import pytest
from scipy import signal

import bayeslin as bl
from bayeslin import samplers
from bayeslin._utils.threads import computing
from bayeslin.samplers import diagnostics, keeping
from bayeslin.samplers.target.density import Target

MARKOV = ["metropolis", "gibbs", "hmc"]
LASSO = families.model_of("gaussian", prior="laplace")


@pytest.mark.parametrize("engine", MARKOV)
@pytest.mark.parametrize(("draws", "chains"), [(50, 1), (1, 7), (1203, 3)])
def test_any_shape_is_served_from_a_checked_run(engine, draws, chains):
    posterior = LASSO.sample(draws, chains, seed=1, engine=engine)
    assert posterior._draws.reported.shape == (chains, draws, 4)
    assert all(at.shape == (chains, draws) for at in posterior._draws.statistics.values())
    assert posterior.mixing.passed
    assert "part of a run" in posterior.diagnostics


@pytest.mark.parametrize("engine", [*MARKOV, "laplace"])
def test_one_seed_gives_one_result_even_after_pickling(engine):
    one, again, other = (LASSO.sample(seed=seed, engine=engine)._draws for seed in (1, 1, 2))
    assert np.array_equal(one.reported, again.reported)
    assert not np.array_equal(one.reported, other.reported)
    with computing():
        assert pickle.loads(pickle.dumps(one)).evidence() == again.evidence()


@pytest.mark.parametrize("family", families.FAMILIES)
@pytest.mark.parametrize("prior", ["horseshoe", {"name": "laplace", "lam": "learn"}], ids=str)
def test_the_gradient_is_the_log_densitys(family, prior):
    data, proper = families.simulate(family, 30)[0], families.NEED_PROPER_PRIORS.get(family)
    model = families.model_of(family, data, prior=prior, prior_on=proper)
    with computing():
        target = Target(model._stages.for_posterior.problem)
        point = target.first_guess.at(np.random.default_rng(0).normal(0, 0.5, len(target)))
        steps = 1e-6 * np.eye(len(target))
        slope = (target.log_density(point + steps) - target.log_density(point - steps)) / 2e-6
        np.testing.assert_allclose(target.gradient(point[None])[0], slope, rtol=1e-4, atol=1e-5)


def test_auto_moves_on_from_a_poor_proposal():
    model = families.model_of("bernoulli", families.simulate("bernoulli", 60, 50)[0])
    assert model.sample(seed=1).engine == "hmc"


def test_the_laplace_approximation_is_labelled():
    model = families.model_of("poisson")
    posterior, mode = model.sample(seed=1, engine="laplace"), model.map()
    assert "approximation" in posterior.diagnostics
    np.testing.assert_allclose(posterior.coef, mode.coef, atol=0.005)
    np.testing.assert_allclose(posterior.sd, mode.se, rtol=0.05)


def test_cox_says_that_it_uses_the_partial_likelihood():
    assert "partial likelihood" in families.model_of("cox").sample(seed=1).diagnostics


def test_failed_checks_raise_with_the_draws(monkeypatch):
    monkeypatch.setattr(diagnostics, "SMALLEST_ESS", 10**9)
    with pytest.raises(bl.ConvergenceError, match="ESS") as caught:
        LASSO.sample(seed=1, engine="metropolis")
    assert caught.value.posterior._draws.reported.shape == (4, 1000, 4)


def test_an_engine_that_cannot_says_why():
    with pytest.raises(bl.SpecError, match="not quadratic"):
        families.model_of("poisson").sample(engine="gibbs")
    with pytest.raises(bl.SpecError, match="Did you mean 'gibbs'"):
        LASSO.sample(engine="gibs")


LINE = np.arange(8.0)
IMPROPER = {
    "separation": (1 * (LINE > 3), {"likelihood": "bernoulli", "prior": "uniform"}),
    "cauchy": (
        1 * (LINE > 3),
        {"likelihood": "bernoulli", "prior": {"name": "student", "nu": 1, "scale": 2.5}},
    ),
    "one class": (
        0 * LINE,
        {"likelihood": "bernoulli", "prior": "horseshoe", "prior_on": {"Intercept": "uniform"}},
    ),
    "exact fit": (2 * LINE + 1, {"prior": "laplace"}),
    "exact ridge": (2 * LINE + 1, {}),
    "exact horseshoe": (2 * LINE + 1, {"prior": "horseshoe"}),
    "few counts": (
        1 * (LINE == 3),
        {"likelihood": "negative-binomial", "prior": {"name": "gaussian", "scale": 2}},
    ),
    "flat scale": (LINE**2, {"prior": "horseshoe", "prior_on": {"prior_scale": "uniform"}}),
}


@pytest.mark.parametrize("name", IMPROPER)
def test_no_engine_samples_an_improper_posterior(name):
    y, settings = IMPROPER[name]
    model = bl.Model("y ~ x", pd.DataFrame({"x": LINE, "y": y}), **settings)
    for engine in ["auto", "hmc", "pymc"]:
        with pytest.raises(bl.NoEstimateError, match="improper"):
            model.sample(seed=1, engine=engine)
    for engine in samplers.SAMPLERS:
        with pytest.raises((bl.NoEstimateError, bl.SpecError)):
            model.sample(seed=1, engine=engine)


def test_the_lasso_has_a_posterior_where_the_columns_can_interpolate():
    data = families.simulate("gaussian", 8, 12)[0]
    model = families.model_of("gaussian", data, prior={"name": "laplace", "lam": 4})
    one, other = (model.sample(2000, seed=1, engine=engine) for engine in ("gibbs", "auto"))
    assert np.abs((one._vector - other._vector) / one._spread).max() < 0.12
    assert one._spread == pytest.approx(other._spread, rel=0.15)


def test_draws_by_rows_are_never_held():
    model = families.model_of("poisson", families.simulate("poisson", 20_000)[0])
    tracemalloc.start()
    model.sample(seed=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6  # Draws by rows would take 640 MB.


def test_a_bar_shows_only_on_a_long_run_and_ctrl_c_stops_it(capsys, monkeypatch):
    LASSO.sample(seed=1)
    assert capsys.readouterr().err == ""

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(keeping, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(samplers.hmc, "accept", interrupt)
    with pytest.raises(KeyboardInterrupt):
        LASSO.sample(seed=1, engine="hmc")
    assert "HMC warm-up" in capsys.readouterr().err


@pytest.mark.parametrize("memory", [-0.3, 0.0, 0.9])
def test_diagnostics_are_arvizs(memory):
    import arviz as az

    rng = np.random.default_rng(0)
    draws = signal.lfilter([1], [1, -memory], rng.standard_t(2, (4, 1001, 3)), axis=1)
    draws[0, :, 1] *= 1.5
    draws[..., 2] = draws[..., 2].round(1)  # Ties.
    found = diagnostics.measure(draws)
    for at, one in enumerate(np.moveaxis(draws, -1, 0)):
        assert found.r_hat[at] == pytest.approx(float(az.rhat(one)), abs=1e-3)
        assert found.ess_bulk[at] == pytest.approx(float(az.ess(one)), rel=0.03)
        tail = float(az.ess(one, method="tail", prob=(0.05, 0.95)))
        assert found.ess_tail[at] == pytest.approx(tail, rel=0.05)

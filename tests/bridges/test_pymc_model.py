"""The compiled model is plain PyMC, and PyMC's own optimiser and sampler agree with the core."""

import families
import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest

import bayeslin as bl
from bayeslin.bridges.pymc_model import Compiled
from bayeslin.likelihoods import Likelihood

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")
NORMAL, GAMMA = {"name": "gaussian", "scale": 1}, {"name": "gamma", "shape": 3, "rate": 3}


@pytest.fixture(autouse=True)
def _interpret():
    """Only values matter here, so spare the compiler."""
    with pytensor.config.change_flags(mode="FAST_COMPILE", cxx=""):
        yield


def small(family, rows=30):
    return families.simulate(family, rows)[0].assign(copies=np.arange(rows) % 3 + 1)


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("gaussian", {"prior_on": {"Intercept": NORMAL, "sigma": GAMMA}}),
        ("gaussian", {"prior": "horseshoe", "prior_on": {"Intercept": NORMAL, "sigma": GAMMA}}),
        ("poisson", {"weights": "copies", "prior_on": {"Intercept": NORMAL}}),
        (
            "probit",
            {"prior": {"name": "laplace", "lam": "learn"}, "prior_on": {"Intercept": NORMAL}},
        ),
        ("softmax", {"weights": "copies", "prior_on": {"Intercept": NORMAL}}),
        ("weibull", {"prior_on": {"Intercept": NORMAL, "shape": GAMMA}}),
        ("ordinal", {}),
    ],
)
def test_pymcs_workflow(family, settings):
    rows = 60 if "weights" in settings else 30  # A row is repeated as often as its weight.
    with families.model_of(family, small(family), **settings).to_pymc() as model:
        pm.Deterministic("doubled", 2 * model["coef"])
        quiet = {"progressbar": False, "random_seed": 1}
        trace = pm.sample(
            4,
            tune=0,
            chains=1,
            step=pm.NUTS(max_treedepth=2, early_max_treedepth=2),
            compute_convergence_checks=False,
            **quiet,
        )
        pm.compute_log_likelihood(trace, progressbar=False)
        predicted = pm.sample_posterior_predictive(trace, **quiet)["posterior_predictive"]
        if settings:
            prior = pm.sample_prior_predictive(3, random_seed=1)["prior_predictive"]
            assert prior["y"].shape == (1, 3, rows)
    assert trace["log_likelihood"]["y"].shape == predicted["y"].shape == (1, 4, rows)
    assert np.isfinite(trace["log_likelihood"]["y"]).all()
    np.testing.assert_allclose(trace["posterior"]["doubled"], 2 * trace["posterior"]["coef"])


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("gaussian", {"prior": "gauss-gamma"}),
        ("student-nu", {"prior": "elastic-net", "weights": "copies", "offset": "precision"}),
        ("ordinal", {"prior": "student", "prior_on": {"cutpoints": NORMAL}}),
        ("softmax", {"prior_on": {"x0": "uniform"}}),
        ("noisy-or", {"prior": "laplace"}),
    ],
)
def test_the_joint_density_is_the_problems(family, settings):
    fit = families.model_of(family, small(family), **settings).sample(5, seed=1)
    problem, compiled = fit._problem, Compiled(fit._problem)
    theta = problem.start + 0.1 * np.arange(1, len(problem) + 1)
    found = compiled.model.compile_logp(jacobian=False)(
        compiled.point(problem.parameters.values(theta))
    )
    assert found == pytest.approx(problem.penalty.log_constant - problem.objective(theta))


@pytest.mark.parametrize("name", ["sigma", "coef", "row", "chain", "a/b", "a::b", "z_log__", "X"])
def test_awkward_names(name):
    data = small("gaussian").rename(columns={"y": name, "x0": "p/q::r"})
    on = {"p/q::r": {"name": "gaussian", "lam": "learn"}}
    model = bl.Model(f"`{name}` ~ 0 + `p/q::r` + x1", data, prior_on=on).to_pymc()
    assert len(model.observed_RVs) == 1
    assert np.isfinite(model.compile_logp()(model.initial_point()))


@pytest.mark.parametrize("family", Likelihood.registry)
def test_find_map_is_silent_and_finds_the_mode(family, capfd):
    model = families.model_of(family, small(family, 80))
    core, found = model.map(), model.map(engine="pymc")
    if Likelihood.registry[family].piecewise_linear:
        assert found.objective == pytest.approx(core.objective, abs=0.05)
    else:
        np.testing.assert_allclose(found._vector, core._vector, atol=1e-4)
    assert capfd.readouterr() == ("", "")


def test_find_map_on_columns_of_very_different_sizes():
    x = np.linspace(1950, 1970, 21)
    data = pd.DataFrame({"x": x, "y": 1e6 + 3e2 * x + np.sin(x) * 50})
    model = bl.Model("y ~ x + I(x**2)", data, prior="uniform")
    np.testing.assert_allclose(model.map(engine="pymc").coef, model.mle().coef, rtol=1e-5)

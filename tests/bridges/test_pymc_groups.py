"""Group terms and smooths in the compiled model."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
from scipy import stats

import bayeslin as bl
from bayeslin.bridges import pymc_runs
from bayeslin.samplers import nuts, running
from bayeslin.samplers.multilevel.scales import LogScales

LKJ = {"corr_g": {"name": "lkj", "eta": 2}}


@pytest.fixture(autouse=True)
def _interpret():
    """Only values matter here, so spare the compiler."""
    with pytensor.config.change_flags(mode="FAST_COMPILE", cxx=""):
        yield


def grouped(rows=120):
    rng = np.random.default_rng(3)
    g, h, (x, z) = np.arange(rows) % 8, rng.integers(5, size=rows), rng.normal(2, 1, (2, rows))
    eta = 0.3 * x + rng.normal(0, 0.6, 8)[g] + rng.normal(0, 0.4, 8)[g] * (x - 2)
    responses = {"y": eta + rng.normal(0, 0.5, rows), "n": rng.poisson(np.exp(eta))}
    kind = pd.qcut(responses["y"], 3, ["a", "b", "c"])
    return pd.DataFrame({"g": g, "h": h, "x": x, "z": z, "kind": kind, **responses})


def evaluated(compiled, outputs):
    outputs = compiled.replace_rvs_by_values(outputs)
    return compiled.compile_fn(outputs, inputs=compiled.value_vars, on_unused_input="ignore")


@pytest.mark.parametrize(
    ("formula", "settings"),
    [
        ("y ~ x + (x + z | g) + (1 | h)", {}),
        ("n ~ x + (x | g)", {"likelihood": "poisson", "prior_on": LKJ}),
        ("y ~ s(z, k=5) + (x || g)", {"likelihood": "student"}),
        ("kind ~ x + (1 | g)", {"likelihood": "softmax", "prior": "uniform"}),
    ],
)
def test_the_log_density_is_the_cores(formula, settings):
    """In PyMC's coordinates z: the core's density, times the Jacobian from z to its own."""
    model = bl.Model(formula, grouped(), **settings)
    problem, compiled = model._stages.for_posterior.problem, model.to_pymc()
    parameters, rng = problem.parameters, np.random.default_rng(1)
    start, names = compiled.initial_point(), list(problem.layout.dims)
    arrays = evaluated(compiled, [compiled[name] for name in names])
    to_values = np.linalg.inv(parameters.report(np.eye(len(problem))))
    edges = np.cumsum([at.size for at in start.values()])

    def point(z):
        parts = zip(start.items(), np.split(z, edges[:-1]), strict=True)
        return {name: at + part.reshape(at.shape) for (name, at), part in parts}

    def core(z):
        drawn = dict(zip(names, arrays(point(z)), strict=True))
        theta = parameters.theta(problem.layout.join(drawn)[: len(problem)] @ to_values)
        scales, effects = [], []
        for prior in problem.priors:
            sd, undo = drawn[f"sd_{prior.name}"], np.linalg.inv(prior.basis)
            given = sd[:, None] * drawn.get(f"corr_{prior.name}", np.eye(len(sd))) * sd
            scales.append(LogScales(prior).at(undo @ given @ undo.T))
            effects.append(undo @ drawn[f"effects_{prior.name}"].T)
        return theta, scales, effects

    def flat(z):
        theta, scales, effects = core(z)
        return np.concatenate([theta, *scales, *(u.ravel() for u in effects)])

    z = rng.normal(0, 0.3, edges[-1])
    theta, scales, effects = core(z)
    values = parameters.values(theta)
    w = np.concatenate([*(u.ravel() for u in effects), values])
    expected = problem.log_jacobian(theta) - problem.penalty.value(values)
    expected -= problem.joint_loss.expand(w).value
    for prior, at, u in zip(problem.priors, scales, effects, strict=True):
        root = LogScales(prior).root(at)
        expected += stats.multivariate_normal(cov=root @ root.T).logpdf(u.T).sum()
        expected -= LogScales(prior).penalty(at)
    jacobian = [(flat(z + step) - flat(z - step)) / 2e-5 for step in 1e-5 * np.eye(len(z))]
    expected += np.linalg.slogdet(jacobian)[1]
    assert compiled.compile_logp()(point(z)) == pytest.approx(expected, abs=1e-5)


def test_our_draws_drive_it_on_new_rows():
    data = grouped()
    model = bl.Model("y ~ x + (x | g) + s(z, k=5)", data)
    posterior, compiled = model.sample(3, 1, seed=1), model.to_pymc()
    assert {rv.name for rv in compiled.free_RVs} == set(posterior.idata["posterior"].data_vars)
    pm.set_data(**model.pymc_data(data.tail(5)), model=compiled)
    theirs = pm.compute_log_likelihood(posterior.idata, model=compiled, progressbar=False)
    ours = posterior.to_arviz(log_likelihood=True)["log_likelihood"]["y"][..., -5:]
    np.testing.assert_allclose(theirs["log_likelihood"]["y"], ours)
    with pytest.raises(bl.DataError, match="level"):
        model.pymc_data(data.assign(g=99))


def test_prior_draws_have_the_lkj_prior_on_standardised_columns():
    model = bl.Model("y ~ x + (x | g)", grouped())
    compiled, (prior,) = model.to_pymc(), model._stages.for_posterior.problem.priors
    sd, corr = pm.draw([compiled["sd_g"], compiled["corr_g"]], 400, random_seed=1)
    undo = np.linalg.inv(prior.basis)
    standard = undo @ (sd[:, :, None] * corr * sd[:, None]) @ undo.T
    r = standard[:, 0, 1] / np.sqrt(standard[:, 0, 0] * standard[:, 1, 1])
    assert stats.kstest(r, stats.uniform(-1, 2).cdf).pvalue > 0.001


def test_find_map_under_gaussian_noise_is_the_map():
    model = bl.Model("y ~ x + (x | g) + (1 | h)", grouped())
    np.testing.assert_allclose(model.map(engine="pymc").estimate, model.map().estimate, atol=1e-5)


def test_find_map_holds_the_scales_and_zeroes_the_joint_score():
    data = grouped()
    model = bl.Model("n ~ x + (1 | g)", data, likelihood="poisson", prior="uniform")
    found = model.map(engine="pymc")
    group = found.groups["g"]
    assert group.sd.equals(model.map().groups["g"].sd)
    residuals = data["n"] - found.predict(data)["mean"]
    assert residuals @ data["x"] == pytest.approx(0, abs=1e-3)
    pull = group.effects["Intercept"] / group.sd["Intercept"] ** 2
    np.testing.assert_allclose(residuals.groupby(data["g"]).sum(), pull, atol=1e-3)


def test_the_pymc_engine_reports_and_checks_group_terms(monkeypatch):
    """A run this short cannot pass, which shows both the draws' layout and the refusal."""
    monkeypatch.setattr(pymc_runs, "_TUNING_STEPS", 0)
    monkeypatch.setattr(running, "checked_shape", lambda request: (1, 4))
    monkeypatch.setattr(nuts, "_ATTEMPTS", ((0.85, 1),))
    with pytest.raises(bl.ConvergenceError) as caught:
        bl.Model("y ~ x + (x | g)", grouped()).sample(4, 1, seed=1, engine="pymc")
    drawn = caught.value.posterior.idata["posterior"]
    assert drawn["effects_g"].shape == (1, 4, 8, 2)
    assert (drawn["sd_g"] > 0).all()
    np.testing.assert_allclose(np.diagonal(drawn["corr_g"], axis1=2, axis2=3), 1)

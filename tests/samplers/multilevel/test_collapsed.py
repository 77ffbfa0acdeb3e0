"""The densities with the effects integrated out, against dense algebra and quadrature."""

import numpy as np
import pandas as pd
import pytest
from families import FAMILIES, simulate
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

import bayeslin as bl
from bayeslin._utils.threads import computing
from bayeslin.likelihoods import Likelihood
from bayeslin.likelihoods.special import shifted_softplus
from bayeslin.samplers.multilevel.fitting import first_target
from bayeslin.samplers.multilevel.intercepts import InterceptsCollapsed


def agree(first, second):
    """Every mean and sd, the effects' too, differs by no more than Monte Carlo error allows."""
    varies = first._spread > 1e-9
    error = np.sqrt(1 / first.mixing.ess_bulk + 1 / second.mixing.ess_bulk)[varies]
    assert (
        np.abs((first._vector - second._vector)[varies] / first._spread[varies] / error).max() < 4.5
    )
    widths = [stats.iqr(each._pooled[:, varies], axis=0) for each in (first, second)]
    assert widths[0] == pytest.approx(widths[1], rel=0.15)


def table(rows=120):
    rng = np.random.default_rng(3)
    data = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["x", "z", "noise"])
    data = data.assign(g=rng.integers(0, 12, rows), h=rng.integers(0, 7, rows))
    u, v = rng.normal(size=(2, 12)), rng.normal(size=7)
    data["eta"] = data.x * (1 + 0.5 * u[1][data.g]) + u[0][data.g] + v[data.h]
    data["n"], data["hit"] = rng.integers(1, 4, rows), rng.random(rows) < special.expit(data.eta)
    return data.assign(y=50 + 10 * (data.eta + data.noise), count=rng.poisson(np.exp(data.eta / 2)))


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + (x | g) + (x | h)", {}),
        ("y ~ x + z + (1 | g/h)", {"prior": {"name": "laplace", "scale": 3}}),
        ("y ~ s(x) + (1 | g)", {"weights": "n", "offset": "z"}),
        ("y ~ s(x) + s(z)", {"likelihood": {"name": "gaussian", "sigma": 15, "precision": "n"}}),
        ("y ~ x + z + (1 | g)", {"prior": {"name": "gaussian", "scale": 1, "mean": 4}}),
        ("hit ~ x + (1 | g)", {"likelihood": "bernoulli", "offset": "z"}),
        ("count ~ x + (1 | g)", {"likelihood": "negative-binomial", "weights": "n"}),
        ("y ~ x + (1 | g)", {"likelihood": "student"}),
    ],
)
def test_it_agrees_with_hmc_on_the_joint_posterior(formula, options):
    model = bl.Model(formula, table(), **options)
    collapsed = model.sample(2500, seed=1)
    assert collapsed.engine == "metropolis"
    agree(collapsed, model.sample(2500, seed=1, engine="hmc"))


def test_a_few_shifted_nodes_estimate_the_integral_without_bias():
    data = table(40).assign(g=np.arange(40) % 10)
    model = bl.Model("hit ~ (1 | g)", data, likelihood="bernoulli")
    with computing():
        joint, head = first_target(model._stages.declared.problem)
        target = InterceptsCollapsed(joint, head, np.random.default_rng(0))
        points = head.at(np.array([[0.0, 0.0], [2.0, 3.0], [-3.0, -2.0]]))
        estimates = target.log_density(points.repeat(4000, axis=0)).reshape(3, -1)
        at = target._opened(points)
    z, hits = np.linspace(-9, 9, 2001), data.groupby("g").hit.sum().to_numpy()[:, None, None]
    p = special.expit(at.values + at.precision[:, None] ** -0.5 * z)
    exact = np.log(p**hits * (1 - p) ** (4 - hits) @ stats.norm.pdf(z)).sum(axis=0) + at.log_prior
    assert np.ptp(special.logsumexp(estimates, axis=1) - exact) < 0.02


@pytest.mark.parametrize("family", ["bernoulli", "ordinal"])
def test_the_logits_shortcut_gives_the_sum_of_the_rows_densities(family):
    problem = bl.Model(
        "y ~ x0", simulate(family, rows=210)[0], likelihood=FAMILIES[family]
    )._stages.declared.problem
    rng, values = np.random.default_rng(0), problem.parameters.values(problem.start)
    extras = problem.parameters.unpack(np.tile(values, (5, 1)))[1]
    sizes = np.array([1, 1, 10, 100, 1000])[:, None]  # The larger overflow a product.
    at = rng.normal(size=(5, 210)), rng.normal(size=(4, 5, 3)) * sizes, problem.rows.y, extras
    with computing():
        plain = Likelihood.shifted_totals(problem.likelihood, *at)
        assert problem.likelihood.shifted_totals(*at) == pytest.approx(plain, rel=1e-9)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.integers(1, 80), st.floats(0.1, 900))
def test_shifted_softplus_is_the_plain_sum(rows, size):
    rng = np.random.default_rng(rows)
    z, shifts = size * rng.normal(size=(rows, 2, 3)), size * rng.normal(size=(4, 2, 3))
    plain = np.logaddexp(0, z[:, None] + shifts).sum(axis=0)
    assert shifted_softplus(z, shifts) == pytest.approx(plain, rel=1e-9, abs=1e-9)


def test_few_crossed_levels_with_a_large_sd_pass_by_either_engine():
    rng, (plate, batch) = np.random.default_rng(0), np.divmod(np.arange(144), 6)
    y = 0.8 * rng.normal(size=24)[plate] + 2 * rng.normal(size=6)[batch] + rng.normal(size=144) / 2
    model = bl.Model("y ~ (1 | plate) + (1 | batch)", {"y": y, "plate": plate, "batch": batch})
    agree(model.sample(seed=1), model.sample(seed=1, engine="hmc"))


def test_the_noise_and_an_sd_that_only_add_up_share_their_posterior():
    data = table().assign(own=range(120))
    posterior = bl.Model("y ~ x + (1 | own)", data).sample(seed=1)
    assert posterior.engine == "metropolis"
    drawn = posterior.idata["posterior"]
    angles = np.arctan2(drawn["sigma"], drawn["sd_own"]).to_numpy().ravel() / (np.pi / 2)
    levels = [0.02, 0.25, 0.5, 0.75, 0.98]  # The weak priors leave the angle all but uniform.
    assert np.quantile(angles, levels) == pytest.approx(levels, abs=0.04)


def test_levels_of_one_class_each_need_no_hmc():
    data = table().assign(hit=lambda d: d.g % 3 == 0)
    model = bl.Model("hit ~ x + (1 | g)", data, likelihood="bernoulli")
    assert model.sample(seed=1).engine == "metropolis"


def test_naming_the_engine_where_it_cannot_run_gives_the_reason():
    model = bl.Model("hit ~ x + (1 | g) + (1 | h)", table(), likelihood="bernoulli")
    with pytest.raises(bl.SpecError, match="not the intercepts of one factor"):
        model.sample(engine="metropolis")

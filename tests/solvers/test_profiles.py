"""Profiles against exact solvers, which fit the other columns with the held one as an offset."""

import numpy as np
import pytest

import bayeslin as bl
from bayeslin._utils.threads import computing
from bayeslin.solvers.profiles import Profile, Surface
from tests.families import FAMILIES, simulate


@pytest.mark.parametrize(
    ("family", "prior"),
    [
        ("gaussian", "uniform"),
        ("gaussian", {"name": "laplace", "lam": 8}),
        ("gaussian", {"name": "uniform", "lower": -0.3}),
        ("laplace", "uniform"),
        ("hinge", {"name": "laplace", "lam": 2}),
        ("bernoulli", {"name": "gaussian", "lam": 3}),
        ("negative-binomial", "uniform"),
        ("ordinal", "uniform"),
        ("cox", "uniform"),
    ],
)
def test_the_minima_are_those_of_the_exact_solvers(family, prior):
    data, settings = simulate(family, 60, 4)[0], {"likelihood": FAMILIES[family], "prior": prior}
    data["x1"] += 5  # The intercept must then make up for centring.
    model = bl.Model("y ~ x0 + x1 + x2 + x3", data, **settings)
    fit, objective, held = model.map(), model.objective(), np.array([0.0, 0.5, 1.2])
    entry = objective.parameters.index("x0")
    with computing():
        profile = Profile(Surface.of(fit._problem, fit._solution.theta), [entry])
        found = profile.minima(held[:, None])
    for at, value in zip(held, found, strict=True):
        rest = bl.Model("y ~ x1 + x2 + x3", data, offset=at * data.x0.to_numpy(), **settings).map()
        assert value == pytest.approx(objective(np.insert(rest.estimate, entry, at)), abs=2e-3)


def test_a_minimum_against_the_edge_of_the_support_is_right_or_is_not_given():
    data, log = simulate("bernoulli", 80)[0], {"name": "bernoulli", "link": "log"}
    model = bl.Model("y ~ x0", data, likelihood=log, prior="uniform")
    objective, slopes = model.objective(), np.linspace(0, 0.8, 9)
    problem = model._stages.flat.problem
    with computing():
        found = Profile(Surface.of(problem, problem.start), [1]).minima(slopes[:, None])
    scan = objective({"Intercept": np.linspace(-3, 0, 3001)[:, None], "x0": slopes}).min(axis=0)
    known = np.isfinite(found)
    assert known.any()
    np.testing.assert_allclose(found[known], scan[known], atol=5e-3)

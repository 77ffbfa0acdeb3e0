"""The chain rule, on every family and every kind of storage."""

from dataclasses import replace

import numpy as np
import pytest
from families import FAMILIES, model_of, simulate
from scipy import sparse

from bayeslin.data.design.matrix import Design
from bayeslin.solvers.newton.hessian_products import HessianProducts


def problem_and_point(family, rows=60, prior="student"):
    data = simulate(family, rows, columns=3)[0]
    problem = model_of(
        family, data, prior=prior, weights=1.0 + np.arange(rows) % 3
    )._stages.for_posterior.problem
    return problem, problem.start + np.random.default_rng(0).uniform(0.05, 0.1, len(problem))


@pytest.mark.parametrize(
    ("family", "prior"), [*((name, "student") for name in FAMILIES), ("gaussian", "gauss-gamma")]
)
def test_derivatives_match_finite_differences(family, prior):
    problem, theta = problem_and_point(family, prior=prior)
    at, axes = problem.expand(theta), np.eye(len(theta))

    def slope(function):
        return (function(theta + 1e-6 * axes) - function(theta - 1e-6 * axes)) / 2e-6

    np.testing.assert_allclose(at.gradient, slope(problem.objective), atol=1e-5)
    if not problem.likelihood.piecewise_linear:
        np.testing.assert_allclose(at.hessian, slope(problem.gradient), atol=1e-5)
    products = HessianProducts(problem, theta, at.gradient)
    np.testing.assert_allclose([products.times(axis) for axis in axes], at.hessian, atol=1e-9)


@pytest.mark.parametrize("family", ["gaussian", "ordinal", "softmax", "cox"])
def test_blocked_and_sparse_rows_agree(family):
    problem, theta = problem_and_point(family, rows=20_000)
    design = Design(sparse.csr_array(problem.rows.design.matrix))
    blocked, whole = (
        problem.expand(theta),
        problem.on(replace(problem.rows, design=design)).expand(theta),
    )
    assert blocked.value == pytest.approx(whole.value, rel=1e-12)
    np.testing.assert_allclose(blocked.gradient, whole.gradient, atol=1e-7)
    np.testing.assert_allclose(blocked.hessian, whole.hessian, atol=1e-6)


@pytest.mark.parametrize("family", ["gaussian", "ordinal", "softmax", "cox"])
def test_a_restricted_problem_holds_the_other_columns_at_zero(family):
    problem, theta = problem_and_point(family, prior="laplace")
    part, kept = problem.restricted(np.array([0, 2]))
    padded = np.zeros(len(problem))
    padded[kept] = theta[kept]
    assert part.objective(theta[kept]) == pytest.approx(problem.objective(padded))
    np.testing.assert_allclose(
        part.gradient(theta[kept]), problem.gradient(padded)[kept], atol=1e-10
    )

"""The derivatives of a covariance in its coordinates, against plain differences."""

import numpy as np
import pytest

import bayeslin as bl
from bayeslin.solvers.marginal.coordinates import ScalesAndAngles, SymmetricRoot


@pytest.mark.parametrize("kind", [SymmetricRoot, ScalesAndAngles])
@pytest.mark.parametrize("terms", ["(1 | g)", "(a + b + c | g)", "(a | g) + (0 + b + c | g)"])
def test_the_chain_rule_matches_differences(kind, terms):
    rng = np.random.default_rng(0)
    data = dict(zip("yabc", rng.normal(size=(4, 60)), strict=True)) | {"g": np.arange(60) % 6}
    (prior,) = bl.Model(f"y ~ {terms}", data).map()._problem.priors
    of, z = kind(prior), rng.uniform(0.3, 1.2, prior.size)
    half = rng.normal(size=(prior.width, prior.width))
    weights, steps = half + half.T, 1e-4 * np.eye(len(z))

    def difference(function, at):
        return np.array([function(at + step) - function(at - step) for step in steps]) / 2e-4

    def total(at):
        return (weights * of.covariance(at)).sum() + of.penalty(at)

    changes, chain = of.derivatives(z)
    gradient, hessian = chain(weights)
    assert changes == pytest.approx(difference(of.covariance, z), abs=1e-6)
    assert gradient == pytest.approx(difference(total, z), abs=1e-5)
    assert hessian == pytest.approx(difference(lambda at: difference(total, at), z), abs=1e-4)

"""The local search over subsets."""

from itertools import combinations

import numpy as np
import pytest

import bayeslin as bl


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_a_subset_search_that_tries_only_the_steepest_columns_finds_the_best(rng):
    X = rng.normal(size=(13_000, 5))
    y = rng.poisson(np.exp(X @ [0, 0.1, 0, -0.05, 0]))

    def objective(subset):
        return 5 * len(subset) - bl.Model.from_arrays(X[:, subset], y, **poisson).mle().loglik

    poisson = {"likelihood": "poisson"}
    best = min(objective(list(s)) for size in range(1, 6) for s in combinations(range(5), size))
    fit = bl.Model.from_arrays(X, y, prior={"name": "l0", "lam": 5}, **poisson).map()
    assert fit.objective == pytest.approx(best)

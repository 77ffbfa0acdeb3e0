"""The augmented Lagrangian's projection."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

from bayeslin.solvers.piecewise.augmented_lagrangian import _on_simplex


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_mixtures_of_many_pieces_are_the_nearest_on_the_simplex(rng):
    points = rng.normal(size=(1, 4, 6))
    for point, found in zip(points[0].T, _on_simplex(points)[0].T, strict=True):
        cut = optimize.brentq(lambda c, p=point: np.maximum(p - c, 0).sum() - 1, -9, 9)
        assert_allclose(found, np.maximum(point - cut, 0), atol=1e-10)

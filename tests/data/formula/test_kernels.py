"""Kernel features reproduce scikit-learn's kernels and its kernel ridge."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import pairwise_kernels

from bayeslin.data.formula.encoder import learn
from bayeslin.data.formula.kernels import EXACT_ROWS, KINDS, NYSTROM_RANK, Kernel, KernelMap

rng = np.random.default_rng(0)
POINTS, NEW = rng.normal(size=(80, 2)), rng.normal(size=(10, 2))


@pytest.mark.parametrize("kind", KINDS)
def test_ridge_on_the_features_is_kernel_ridge(kind):
    y = np.sin(POINTS.sum(axis=1))
    term = f"kernel(a, b, kind='{kind}')"
    encoder, table = learn(f"~ 0 + {term}", dict(zip("ab", POINTS.T, strict=True)), {})
    assert encoder.isotropic == (term,)
    features = np.column_stack(table.features)
    assert_allclose(features @ features.T, pairwise_kernels(POINTS, metric=kind), atol=1e-10)
    coef = np.linalg.solve(features.T @ features + 0.1 * np.eye(features.shape[1]), features.T @ y)
    new = np.column_stack(encoder.encode(dict(zip("ab", NEW.T, strict=True)), {}).features)
    expected = KernelRidge(alpha=0.1, kernel=kind).fit(POINTS, y).predict(NEW)
    assert_allclose(new @ coef, expected, atol=1e-7)


def test_nystrom_is_close_and_ignores_row_order():
    points = np.random.default_rng(1).uniform(-3, 3, size=(EXACT_ROWS + 1, 2))
    kernel = Kernel(gamma=1.0)
    learned = KernelMap.learn(kernel, points)
    assert len(learned.landmarks) == NYSTROM_RANK
    assert_allclose(KernelMap.learn(kernel, points[::-1]).landmarks, learned.landmarks)
    features = learned(points[:200])
    assert_allclose(features @ features.T, kernel(points[:200], points[:200]), atol=1e-3)


def test_rbf_bumps():
    x = np.array([0.0, 1, 4])
    expected = np.exp(-((x - np.array([[0], [2], [4]])) ** 2) / 8)
    for term in ("rbf(x, centers=3)", "rbf(x, centers=[0, 2, 4], width=2)"):
        assert_allclose(learn(f"~ {term}", {"x": x}, {})[1].features, expected)

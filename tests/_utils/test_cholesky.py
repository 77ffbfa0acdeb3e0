"""The dense factor, and its positive definite stand-in, against plain algebra."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from bayeslin._utils.hessian import (
    Blocked,
    BlockElimination,
    FactoredHessian,
    cholesky,
    positive_definite,
)


@pytest.mark.parametrize("size", [0, 1, 5])
def test_every_result_is_that_of_the_matrix(size):
    columns = np.random.default_rng(size).normal(size=(size + 3, size))
    matrix, identity = columns.T @ columns, np.eye(size)
    factor, inverse = positive_definite(matrix), np.linalg.inv(matrix)
    assert factor.definite
    assert factor.log_determinant == pytest.approx(np.linalg.slogdet(matrix)[1])
    whitened, sampled = factor.whiten(identity), factor.sample(identity)
    squares = factor.root.T @ factor.root, whitened.T @ whitened, sampled @ sampled.T
    for found in (factor.inverse, factor.solve(identity), *squares):
        assert_allclose(found, inverse, atol=1e-12)
    assert_allclose(factor.variances, inverse.diagonal())
    assert_allclose(factor.quadratic_form(identity), matrix.diagonal())


def test_negative_curvature_is_reflected():
    saddle = np.array([[1.0, 3.0], [3.0, 1.0]])  # Its eigenvalues are 4 and -2.
    factor = positive_definite(saddle)
    assert not factor.definite
    assert cholesky(saddle).condition == np.inf
    assert_allclose(factor.matrix, [[3, 1], [1, 3]])
    assert factor.log_determinant == pytest.approx(np.log(8))


def test_a_singular_matrix_is_barely_changed():
    factor = positive_definite(np.ones((2, 2)))
    assert not factor.definite
    assert_allclose(factor.upper.T @ factor.upper, 1, rtol=1e-11)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("others", [0, 2])
def test_a_diagonal_block_is_eliminated(store, others):
    rng = np.random.default_rng(0)
    diagonal, border = rng.uniform(1, 2, 4), rng.normal(size=(4, others))
    corner, target = 20 * np.eye(others), rng.normal(size=4 + others)
    blocked = Blocked.beside_diagonal(diagonal, store(border), corner)
    whole = np.block([[np.diag(diagonal), border], [border.T, corner]])
    assert_allclose(
        BlockElimination(blocked).schur_complement, corner - border.T / diagonal @ border
    )
    assert_allclose(FactoredHessian(blocked).solve(target), np.linalg.solve(whole, target))

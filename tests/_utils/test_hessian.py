"""The blocked factorisation against dense algebra."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from bayeslin._utils.hessian import Blocked, FactoredHessian


def example(width, levels, rest, store, seed):
    rng = np.random.default_rng(seed)
    split = width * levels
    same_level = np.arange(split)[:, None] % max(levels, 1) == np.arange(split) % max(levels, 1)
    whole = rng.normal(size=(split + rest, split + rest))
    whole[:split, :split] *= same_level
    whole = whole + whole.T
    whole += (1 + np.abs(whole).sum(axis=1).max()) * np.eye(len(whole))
    index = np.arange(split).reshape(width, levels)
    blocks = whole[index[:, None], index[None]]
    return whole, Blocked(blocks, store(whole[:split, split:]), whole[split:, split:]), index


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.integers(1, 4),
    st.integers(0, 5),
    st.integers(1, 4),
    st.sampled_from([np.asarray, sparse.csr_array]),
    st.integers(0, 99),
)
def test_every_result_is_that_of_the_dense_matrix(width, levels, rest, store, seed):
    whole, blocked, index = example(width, levels, rest, store, seed)
    factor, inverse, identity = FactoredHessian(blocked), np.linalg.inv(whole), np.eye(len(whole))
    own = inverse[index[:, None], index[None]]
    assert factor.definite
    assert factor.log_determinant == pytest.approx(np.linalg.slogdet(whole)[1])
    np.testing.assert_allclose(blocked @ identity, whole, atol=1e-12)
    np.testing.assert_allclose(factor.solve(identity), inverse, atol=1e-12)
    np.testing.assert_allclose(factor.solve(identity[0]), inverse[0], atol=1e-12)
    np.testing.assert_allclose(
        factor.sample(identity) @ factor.sample(identity).T, inverse, atol=1e-12
    )
    np.testing.assert_allclose(factor.summed_inverse_blocks(), own.sum(axis=-1), atol=1e-12)
    np.testing.assert_allclose(factor.inverse.blocks, own, atol=1e-12)
    np.testing.assert_allclose(factor.inverse.diagonal(), inverse.diagonal(), atol=1e-12)


@pytest.mark.parametrize("part", ["blocks", "corner"])
def test_negative_curvature_is_seen_in_either_part(part):
    _, blocked, _ = example(2, 3, 2, np.asarray, 0)
    getattr(blocked, part)[1, 1] *= -1
    with np.errstate(invalid="ignore"):
        assert not FactoredHessian(blocked).definite

"""From frames, arrays and pairs in memory to prepared rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import bayeslin as bl
from bayeslin.objective import binding
from bayeslin.spec import ARRAY, Spec

DATA = pd.DataFrame(
    {"y": [0, 0, 0, 1, 1, 0], "x": [1e9, 1e9 + 1, 1e9 + 5, 1e9 + 2, np.nan, 1e9], "w": range(6)},
    index=list("abcdef"),
)
ITEMS = pd.DataFrame({"price": [1.0, 4.0, 2.0, np.nan]}, index=list("abcd"))


def test_columns_are_measured_on_the_weighted_rows_that_are_used():
    bound = binding.bind_frame(Spec("y ~ x", weights="w", missing="drop"), DATA, {})
    copies = DATA["x"].repeat(DATA["w"]).dropna()
    assert (len(bound.prepared.rows), bound.dropped, bound.prepared.rows.count) == (4, 1, 11)
    assert_allclose(bound.prepared.columns.mean, [1, copies.mean()], rtol=1e-15)
    assert_allclose(bound.prepared.columns.sd, [0, copies.std(ddof=0)])


def test_balanced_weights_even_out_the_classes():
    rows = binding.bind_frame(
        Spec("y ~ w", "bernoulli", weights="balanced"), DATA, {}
    ).prepared.rows
    assert_allclose(rows.y.weights, np.where(DATA["y"], 6 / (2 * 2), 6 / (2 * 4)))


def test_a_pair_is_the_winner_less_the_loser():
    pairs = [("a", "b"), ("d", "a"), ("c", "a")]
    spec = Spec("~ price", "bernoulli", missing="drop")
    bound = binding.bind_pairs(spec, (ITEMS, pairs), {"weights": [2, 9, 3]})
    assert_allclose(bound.prepared.rows.design.dense(), [[-3], [1]])
    assert (bound.prepared.rows.count, bound.dropped, bound.response) == (5, 1, None)


@pytest.mark.parametrize("storage", [np.array, sparse.csr_array])
def test_a_negative_feature_is_named_where_the_family_takes_none(storage):
    X = storage(np.array([[1.0, 0], [2, -1], [0, 3]]))
    with pytest.raises(bl.DataError, match="but 'x1' has"):
        binding.bind_arrays(Spec(likelihood="noisy-or"), (X, [0, 1, 1]), {})


@pytest.mark.parametrize(
    ("spec", "error", "cause"),
    [
        (Spec("~ w"), bl.SpecError, "no response"),
        (Spec("y ~ w", weights="balanced"), bl.SpecError, "needs classes"),
        (Spec("y ~ w", weights=ARRAY), bl.SpecError, "pass the array"),
        (Spec("y ~ 1", "softmax", offset="w"), bl.SpecError, "offset"),
        (Spec("y ~ I(w * 1e200)"), bl.DataError, "too large to square"),
    ],
)
def test_mistakes_are_named(spec, error, cause):
    with pytest.raises(error, match=cause):
        binding.bind_frame(spec, DATA, {})

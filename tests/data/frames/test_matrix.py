"""Arrays follow the same rules as frames."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from bayeslin.data import encoders
from bayeslin.data.frames.matrix import learn, refuse_non_finite
from bayeslin.errors import DataError

X = np.array([[1.0, 0], [0, 2], [3, 4]])
Y = [0, 1, 1]


def dense(table):
    return table.features.toarray() if sparse.issparse(table.features) else table.features


@pytest.mark.parametrize(
    "given",
    [
        X.tolist(),
        X.astype("int8"),
        sparse.coo_matrix(X),
        pd.DataFrame(X).convert_dtypes(),
        pl.DataFrame(X),
    ],
)
def test_every_kind_of_matrix_gives_one_result(given):
    encoder, table = learn(given, pl.Series(Y), {"offset": np.ones((3, 1))})
    assert (encoder.terms, table.features.dtype) == (("x0", "x1"), float)
    assert_array_equal(dense(table), X)
    assert table.response.to_list() == Y
    assert encoders.from_dict(encoder.to_dict()) == pickle.loads(pickle.dumps(encoder)) == encoder


def test_a_float_matrix_is_not_copied_and_a_vector_is_a_column():
    assert learn(X, Y, {})[1].features is X
    assert learn([1, 2, 3], Y, {})[1].features.shape == (3, 1)


def test_the_callers_sparse_matrix_is_left_alone():
    given = sparse.csr_array(([1.0, 2, 3], [1, 0, 1], [0, 3]), shape=(1, 2))
    assert_array_equal(dense(learn(given, [1], {})[1]), [[2, 4]])
    assert given.indices.tolist() == [1, 0, 1]


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_gaps_and_infinities(form):
    gappy = form(np.where(X == 2, np.nan, X))
    encoder, table = learn(gappy, Y, {"weights": [0, 1, 1]}, missing="drop")
    assert (table.kept.tolist(), table.dropped) == ([False, False, True], 1)
    assert encoder.encode(gappy, {}).kept.tolist() == [True, False, True]
    with pytest.raises(DataError, match="1 in 'x1'.*drop"):
        refuse_non_finite(learn(gappy, Y, {})[1].features, encoder.terms)
    with pytest.raises(DataError, match="1 in 'x1'.*drop"):
        learn(X, Y, {})[0].encode(gappy, {})
    with pytest.raises(DataError, match="infinite: 1 in 'x0'"):
        encoder.encode(form([[np.inf, 1]]), {})


def test_a_new_frame_is_matched_by_name():
    frame = pd.DataFrame(X, columns=["a", "b"])
    encoder, _ = learn(frame, Y, {})
    assert_array_equal(encoder.encode(frame[["b", "a"]].assign(note="text"), {}).features, X)
    with pytest.raises(DataError, match="lack the columns 'b'"):
        encoder.encode(frame.rename(columns={"b": "c"}), {})
    with pytest.raises(DataError, match="fitted on 2 columns"):
        encoder.encode(np.ones((1, 3)), {})


@pytest.mark.parametrize(
    ("given", "y", "message"),
    [
        (X, [0, 1], "each of 3 rows"),
        (X, [0, None, 1], "1 in 'y'"),
        (X[:0], [], "empty"),
        ([[1, 2], [3]], [0, 1], "differ in length"),
        ([[1, "a"], [3, "b"]], [0, 1], "must be numeric"),
        (X + 1j, Y, "complex"),
    ],
)
def test_bad_arrays(given, y, message):
    with pytest.raises(DataError, match=message):
        learn(given, y, {})

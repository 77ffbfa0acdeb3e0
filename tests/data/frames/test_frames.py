"""Every kind of frame and column gives one result, and bad cells are named."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from bayeslin.data.formula.encoder import learn
from bayeslin.errors import DataError, SpecError

COLUMNS = {
    "y": ["no", "yes", "yes", "no", "no"],
    "x": [0.5, 1.5, 2.0, None, 4.0],
    "k": [6, 4, 6, 8, None],
    "flag": [True, False, True, None, True],
    "g": ["q", "p", "q", "r", None],
}
PANDAS = pd.DataFrame(COLUMNS)
FRAMES = {
    "dict": COLUMNS,
    "repeated index": PANDAS.set_axis([7, 7, 8, 8, 7]),
    "objects": PANDAS.astype(object).assign(x=[x and Decimal(x) for x in COLUMNS["x"]]),
    "nullable": PANDAS.convert_dtypes(),
    "arrow dtypes": PANDAS.convert_dtypes(dtype_backend="pyarrow"),
    "small": PANDAS.astype({"x": "float32", "k": "Int8", "g": "category"}),
    "polars": pl.DataFrame(COLUMNS),
    "polars categories": pl.DataFrame(COLUMNS).cast({"g": pl.Categorical}),
    "arrow": pa.table(COLUMNS),
    "arrow dictionary": pa.table({**COLUMNS, "g": pa.array(COLUMNS["g"]).dictionary_encode()}),
}


@pytest.mark.parametrize("kind", FRAMES)
def test_every_kind_of_frame_gives_one_result(kind):
    encoder, table = learn("y ~ x + C(k) + flag + g", FRAMES[kind], {}, missing="drop")
    assert encoder.terms == ("x", "C(k)[T.6]", "flag", "g[T.q]")
    assert_array_equal(table.features, [[0.5, 1.5, 2], [1, 0, 1], [1, 0, 1], [1, 0, 1]])
    assert {vector.dtype for vector in table.features} == {np.dtype(float)}
    assert (table.response.dtype, table.response.to_list()) == (object, ["no", "yes", "yes"])
    assert table.dropped == 2
    assert_array_equal(encoder.encode(PANDAS, {}).features, table.features)


def test_a_declared_order_is_kept():
    order = ["low", "mid", "high", "unused"]
    values = ["high", "low", "mid"]
    pandas = pd.DataFrame({"y": pd.Categorical(values, order, ordered=True)})
    for data in (pandas, pa.table(pandas), pl.DataFrame({"y": values}).cast(pl.Enum(order))):
        response = learn("y ~ 1", data, {})[1].response
        assert (response.cat.ordered, list(response.cat.categories)) == (True, order)
        assert learn("~ y", data, {})[0].terms == ("y[T.mid]", "y[T.high]")


def test_gaps_are_counted_by_column():
    with pytest.raises(DataError, match="1 in 'x', 1 in 'g'.*missing=\"drop\".*2 rows"):
        learn("y ~ x + g", PANDAS, {})
    with pytest.raises(SpecError, match="Did you mean 'drop'"):
        learn("y ~ x", PANDAS, {}, missing="dorp")


def test_only_wholly_empty_rows_are_skipped():
    data = pd.DataFrame({"y": [1, None, 3], "x": [1, None, 2], "note": ["a", " ", None]})
    encoder, table = learn("y ~ x", data, {})
    assert (table.kept.tolist(), table.dropped) == ([True, False, True], 0)
    assert encoder.encode(data, {}).kept.tolist() == [True, False, True]
    with pytest.raises(DataError, match="missing"):
        encoder.encode(data.assign(note="a"), {})


def test_an_intercept_alone_needs_no_column():
    encoder, _ = learn("y ~ 1", {"y": [1, 2]}, {})
    for new in (pd.DataFrame(index=[4, 5]), {"other": ["a", "b"]}):
        assert encoder.encode(new, {}).kept.tolist() == [True, True]


def test_rows_of_no_weight_teach_nothing():
    data = {"y": [1, 2, 3, 4], "g": list("abcd"), "x": [1, 3, np.nan, np.inf], "w": [1, 1, 0, 0]}
    encoder, table = learn("y ~ g + center(x)", data, {"weights": "w"})
    assert (encoder.terms, table.dropped) == (("g[T.b]", "center(x)"), 0)
    assert_array_equal(table.features[1], [-1, 1])


@pytest.mark.parametrize(
    ("roles", "message"),
    [
        ({"weights": [1, -1, 1]}, "negative"),
        ({"weights": [0, 0, 0]}, "all zero"),
        ({"weights": [1, np.inf, 1]}, "'weights' is infinite"),
        ({"weights": [1, None, 1]}, "1 in 'weights'"),
        ({"weights": [1, 2]}, "each of 3 rows"),
        ({"weights": pd.Series([1, 2, 3], index=[2, 1, 0])}, "another order"),
        ({"weights": "g"}, "must be numeric"),
        ({"weights": "row cuont"}, "Did you mean 'row count'"),
        ({"offset": "log(`row count`)"}, "infinite"),
    ],
)
def test_bad_roles(roles, message):
    with pytest.raises(DataError, match=message):
        learn("y ~ 1", {"y": [1, 2, 3], "g": list("abc"), "row count": [0, 1, 2]}, roles)


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (["1.5", "2.5", "n/a", "4"], "n/a"),
        ([1.5, 2, "oops", 4], "oops"),
        (["1,5", "2,5", "3,5", "1,5"], "as text"),
        (["Oslo", "oslo ", "Rome", "Rome"], "case or spaces"),
        (pd.date_range("2020-01-01", periods=4), "dates"),
        ([1, 2, np.inf, 4], "'x' is infinite"),
        ([1j, 2, 3, 4], "complex"),
        ([[1], [2], [3], [4]], "lists"),
        ([None] * 4, "4 in 'x'"),
    ],
)
def test_spoilt_columns_are_reported(column, message):
    with pytest.raises(DataError, match=message):
        learn("y ~ x", {"y": [1, 2, 3, 4], "x": column}, {})


def test_the_ways_out_work():
    data = {"g": ["AA", "Aa"], "n": ["1.5", "2"], "day": pd.date_range("2020-01-01", periods=2)}
    encoder, _ = learn("~ C(g, levels=['AA', 'Aa']) + C(n) + C(day)", data, {})
    assert [term.rpartition("[T.")[2] for term in encoder.terms] == ["Aa]", "2]", "2020-01-02]"]


@pytest.mark.parametrize(
    ("new", "message"),
    [
        ({"g": ["Oslo"], "x": [1]}, "unknown level 'Oslo'"),
        ({"g": [1], "x": [1]}, "unknown level 1"),
        ({"g": ["p"], "x": ["one"]}, "must be numeric"),
        ({"g": ["p"]}, "Unknown column 'x'"),
        (pd.DataFrame([["p", 1, 2]], columns=["g", "x", "x"]), "Several columns"),
        ([1, 2], "not list"),
    ],
)
def test_bad_new_rows(new, message):
    encoder, _ = learn("~ g + x", {"g": ["p", "q"], "x": [1, 2]}, {})
    with pytest.raises(DataError, match=message):
        encoder.encode(new, {})


def test_an_empty_frame_is_refused():
    with pytest.raises(DataError, match="empty"):
        learn("y ~ x", PANDAS.head(0), {})


def test_a_gap_is_found_in_a_block_stored_by_rows():
    block = np.ones((4, 3))
    block[2, 1] = np.nan
    with pytest.raises(DataError, match="1 in 'b'"):
        learn("a ~ .", pd.DataFrame(block, columns=list("abc"), copy=False), {})

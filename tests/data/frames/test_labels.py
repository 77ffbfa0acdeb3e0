"""Neither row order, typing slips nor rounding decides what a factor's levels are."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import parquet

import bayeslin as bl
from bayeslin.data import files
from bayeslin.data.formula.encoder import learn

ANSWERS = ["yes", "yes", "no", "yes", "no", "no", "yes", "no"]
X = [3.0, 2, 1, 0, 2, 0, 4, 1]
PLAIN = pd.DataFrame({"answer": ANSWERS, "x": X})


def with_dictionary(table):
    return table.set_column(0, "answer", table["answer"].dictionary_encode())


def by_polars(folder):
    frame = pl.DataFrame({"answer": pl.Series(ANSWERS, dtype=pl.Categorical), "x": X})
    frame.write_parquet(folder / "0.parquet")
    return folder / "0.parquet"


def by_arrow(folder):
    parquet.write_table(with_dictionary(pa.Table.from_pandas(PLAIN)), folder / "0.parquet")
    return folder / "0.parquet"


def in_two_files(folder, first, second):
    for name, part, order in (("0", PLAIN[:4], first), ("1", PLAIN[4:], second)):
        part.astype({"answer": pd.CategoricalDtype(order)}).to_parquet(folder / f"{name}.parquet")
    return dd.read_parquet(folder)


UNORDERED = {
    "table": lambda _: with_dictionary(pa.Table.from_pandas(PLAIN)),
    "dtype": lambda _: with_dictionary(pa.table(PLAIN)).to_pandas(types_mapper=pd.ArrowDtype),
    "polars file": lambda folder: files.read(by_polars(folder)),
    "polars file on dask": lambda folder: dd.read_parquet(by_polars(folder)),
    "arrow file on dask": lambda folder: dd.read_parquet(by_arrow(folder)),
    "unknown": lambda _: dd.from_pandas(PLAIN, 4).astype({"answer": "category"}),
    "files disagree": lambda folder: in_two_files(folder, ["yes", "no"], ["no", "yes"]),
}


@pytest.mark.parametrize("source", UNORDERED)
def test_categories_that_nobody_ordered_are_sorted(source, tmp_path):
    data = UNORDERED[source](tmp_path)
    assert list(bl.Model("x ~ answer", data).mle().coef.index) == ["Intercept", "answer[T.yes]"]
    assert bl.Model("answer ~ x", data, likelihood="bernoulli").mle().coef["x"] > 0
    columns = data.select(["x"]) if isinstance(data, pa.Table) else data[["x"]]
    assert (
        bl.Model.from_arrays(columns, data["answer"], likelihood="bernoulli").mle().coef["x0"] > 0
    )


def test_an_order_that_someone_chose_stands(tmp_path):
    partitioned = in_two_files(tmp_path, ["yes", "no"], ["yes", "no"])
    enum = pl.DataFrame({"answer": pl.Series(ANSWERS, dtype=pl.Enum(["yes", "no"])), "x": X})
    for data in (partitioned, files.read(tmp_path / "0.parquet"), enum.to_arrow()):
        assert "answer[T.no]" in bl.Model("x ~ answer", data).mle().coef


@pytest.mark.parametrize(
    "twin",
    [
        "St Anne's.",
        "Ｓｔ Anne's",
        "St  Anne's",
        "St Anne’s",
        "\x1b[31mSt Anne's\x1b[0m",
        "St\u00a0Anne's\u200b",
    ],
)
def test_one_label_typed_in_two_ways_is_refused(twin):
    data = {"g": ["St Anne's", twin, "other"], "y": [1.0, 2, 3]}
    for formula in ("y ~ g", "g ~ y"):
        with pytest.raises(bl.DataError, match="Spell them alike"):
            learn(formula, data, {})
    with pytest.raises(bl.DataError, match="Spell them alike"):
        learn("y ~ 1", data, {"strata": "g"})


def test_labels_that_differ_in_earnest_are_levels():
    labels = ["A+", "A-", "A", "v1.1", "v11", "é", "e"]
    assert len(learn("~ 0 + g", {"g": labels}, {})[0].terms) == len(labels)


CODES = [2**60, 2**60 + 1, None, 2**60 + 2]


@pytest.mark.parametrize(
    "data",
    [
        {"g": CODES},
        {"g": pd.array(CODES, dtype="Int64")},
        {"g": pd.array(CODES, dtype="int64[pyarrow]")},
        {"g": pd.array([code and code + 2**63 for code in CODES], dtype="UInt64")},
        {"g": np.array([code and code + 2**70 for code in CODES], dtype=object)},
        pl.DataFrame({"g": CODES}),
        pa.table({"g": CODES}),
    ],
)
def test_large_codes_with_a_gap_stay_distinct(data):
    _, table = learn("~ 0 + C(g)", data, {}, missing="drop")
    assert np.array_equal(table.features, np.eye(3))


def test_a_large_code_equals_only_itself():
    _, table = learn(f"~ I(g == {2**60 + 1})", {"g": CODES}, {}, missing="drop")
    assert table.features[0].tolist() == [0, 1, 0]


@pytest.mark.parametrize("partitions", [0, 2])
@pytest.mark.parametrize(("factor", "kind"), [(0.01, "auto"), (50, "sampling")])
def test_scale_ignores_the_size_of_sampling_weights(partitions, factor, kind):
    weights = np.arange(1, 9)
    data = PLAIN.assign(w=factor * weights, y=PLAIN["x"] + 1e-9 * np.sin(weights))
    data = dd.from_pandas(data, partitions) if partitions else data
    fit = bl.Model("y ~ scale(x)", data, weights="w", weight_type=kind).mle()
    variance = np.cov(X, aweights=weights, ddof=0) * 8 / 7
    assert fit.coef["scale(x)"] == pytest.approx(np.sqrt(variance))


def test_a_short_wide_frame_of_mixed_dtypes_is_read_column_for_column():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(5, 150))).add_prefix("x")
    data = data.assign(x7=np.arange(5), x9=pd.array([1.5, 2, 3, 4, 5], dtype="Float64"))
    _, table = learn("~ . - x3", data, {})
    assert np.array_equal(np.column_stack(table.features), data.drop(columns="x3").astype(float))

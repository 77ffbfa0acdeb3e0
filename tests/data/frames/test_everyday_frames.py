"""Everyday frames and formulas, each with an answer worked out without bayeslin."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import bayeslin as bl

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
FIELD = pd.DataFrame(
    {
        "plot": ["north", "east", "west"] * 2,
        "rows": [8, 4, 6] * 2,
        "rain": [1.0, 2, 4, 8, 16, 32],
        "crop": [7, 2, 10, 9, 4, 14],
    }
)
ITEMS = pd.DataFrame({"price": [1.0, 3.0]}, index=["plain", "fancy"])


def mle(formula, data=FIELD, **settings):
    return bl.Model(formula, data, **settings).mle()


def least_squares(*columns, y=FIELD.crop):
    return np.linalg.lstsq(np.column_stack([np.ones(len(y)), *columns]), y)[0]


@pytest.mark.parametrize(
    "data",
    [
        FIELD.convert_dtypes(),
        FIELD.convert_dtypes(dtype_backend="pyarrow"),
        FIELD.astype(object),
        FIELD.astype(
            {"crop": "uint8", "plot": pd.CategoricalDtype(["a", "east", "north", "west"])}
        ),
        FIELD.set_axis([5] * 6),
        FIELD.reindex([0, 1, 9, 2, 3, 4, 5]),
        pl.from_pandas(FIELD).cast({"plot": pl.Categorical}),
        pa.table(
            {"plot": pa.array(FIELD["plot"].tolist()).dictionary_encode(), "crop": FIELD.crop}
        ),
    ],
)
def test_every_kind_of_frame_gives_the_group_means(data):
    fit = mle("crop ~ plot", data)
    assert fit.coef.to_dict() == pytest.approx(
        {"Intercept": 3, "plot[T.north]": 5, "plot[T.west]": 9}
    )


def test_small_integers_do_not_overflow_in_a_product():
    data = FIELD.assign(a=(FIELD.rows * 15).astype("int8"), b=(FIELD.rain * 7).astype("uint8"))
    expected = least_squares(FIELD.rows * FIELD.rain * 105)
    assert mle("crop ~ a:b", data).coef.to_numpy() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("relevel(plot, ref='west')", [12, -9, -4]),
        ("relevel(factor(rows), '6')", [12, -9, -4]),
        ("C(rows, Treatment(6))", [12, -9, -4]),
        ("factor(plot, levels=c('north', 'west', 'east'))", [8, 4, -5]),
        ("I(plot %in% c('east', 'north'))", [12, -6.5]),
        ("log(rain, 2)", least_squares(range(6))),
        ("I(rain^2)", least_squares(FIELD.rain**2)),
    ],
)
def test_terms_as_r_spells_them(term, expected, tmp_path):
    fit = mle(f"crop ~ {term}")
    assert fit.coef.to_numpy() == pytest.approx(expected)
    fit.save(tmp_path / "fit.nc")
    last = bl.load(tmp_path / "fit.nc").predict(FIELD.tail(1))["mean"].item()
    assert last == pytest.approx(fit.predict(FIELD)["mean"].iloc[-1])


def test_a_top_code_is_a_level_and_a_stray_word_is_not():
    assert mle(
        "crop ~ kids", FIELD.assign(kids=["1", "0", "2+"] * 2)
    ).coef.to_numpy() == pytest.approx([3, 5, 9])
    with pytest.raises(bl.DataError, match="'none'"):
        mle("crop ~ kids", FIELD.assign(kids=["1", "0", "none"] * 2))


def test_changing_the_frame_afterwards_changes_nothing():
    data = FIELD.copy()
    model = bl.Model("crop ~ rain", data)
    data.loc[:, "rain"] = 0.0
    for fit in (model.mle(), model.replace(missing="drop").mle()):
        assert fit.coef.to_numpy() == pytest.approx(least_squares(FIELD.rain))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_named_columns_of_pairs_are_read_by_name(frame):
    pairs = frame({"loser": ["fancy"] * 4 + ["plain"], "winner": ["plain"] * 4 + ["fancy"]})
    fit = bl.Model.from_pairs("~ price", ITEMS, pairs).mle()
    assert fit.coef.item() == pytest.approx(-np.log(4) / 2)

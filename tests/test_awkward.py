"""Everyday frames, formulas and slips, each with an answer worked out without bayeslin."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

import bayeslin as bl

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

# The plots' mean crops are 3, 8 and 12.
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


def test_prior_on_takes_a_term_as_it_was_typed():
    pinned = {"name": "gaussian", "scale": 1e-9}
    model = bl.Model("crop ~ rows:I(rain^2)", FIELD, prior_on={"I(rain^2):rows": pinned})
    assert model.map().coef.to_numpy() == pytest.approx([46 / 6, 0], abs=1e-6)
    with pytest.raises(bl.SpecError, match="twice"):
        model.replace(prior_on={"I(rain^2):rows": pinned, "rows:I(rain**2)": "uniform"})


def test_a_row_of_no_weight_brings_no_level_class_or_infinity():
    data = {"site": list("aabbc"), "n": [1, 1, 1, 1, 0], "days": [1, 3, 2, 2, 0]}
    fit = mle(
        "y ~ site",
        data | {"y": [3, 5, 10, 14, 1]},
        likelihood="poisson",
        weights="n",
        offset="log(days)",
    )
    assert np.exp(fit.coef).to_list() == pytest.approx([2, 3])
    assert mle("site ~ 1", data, likelihood="bernoulli", weights="n").coef.item() == pytest.approx(
        0
    )


def test_balanced_weights_count_the_rows_that_are_kept():
    data = {"x": [0, 0, 1, 0, 1, 1, None, None], "y": [0, 0, 0, 1, 1, 0, 1, 1]}
    fit = mle("y ~ x", data, likelihood="bernoulli", weights="balanced", missing="drop")
    assert fit.loglik == pytest.approx(6 * np.log(0.5))


def test_fractional_weights_are_frequencies_too():
    fit = mle("y ~ 1", {"y": [1, 5]}, weights=[1.5, 2.5])
    assert [fit.coef.item(), fit.se.item()] == pytest.approx([3.5, np.sqrt(15 / 3 / 4)])


@pytest.mark.parametrize("labels", [(0, 1), (1, 2), (False, True), ("dead", "alive")])
def test_the_event_moves_the_sign_and_not_the_probabilities(labels):
    data = pd.DataFrame({"y": [labels[0]] + [labels[1]] * 4})
    for event, sign in zip(labels, (-1, 1), strict=True):
        fit = mle("y ~ 1", data, likelihood={"name": "bernoulli", "event": event})
        assert fit.coef.item() == pytest.approx(sign * np.log(4))
        assert fit.predict_proba(data).iloc[0].to_dict() == pytest.approx(
            {labels[0]: 0.2, labels[1]: 0.8}
        )


@pytest.mark.parametrize("prior", ["gaussian", "laplace"])
def test_the_reference_class_changes_no_penalised_probability(prior):
    first, other = (
        bl.Model(
            "plot ~ rain + crop",
            FIELD,
            likelihood={"name": "softmax", "reference": reference},
            prior={"name": prior, "lam": 1},
        )
        .map()
        .predict_proba(FIELD)
        for reference in ("east", "west")
    )
    assert other[first.columns].to_numpy() == pytest.approx(first.to_numpy(), abs=1e-6)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_a_prior_on_the_intercept_is_on_the_reported_one(store):
    X = np.column_stack([np.ones(6), FIELD.rain + 50])
    model = bl.Model.from_arrays(
        store(X[:, 1:]),
        FIELD.crop,
        likelihood={"name": "gaussian", "sigma": 1},
        prior={"name": "gaussian", "lam": 3, "mean": 1},
        prior_on={"Intercept": {"name": "gaussian", "scale": 0.5, "mean": -2}},
        offset=FIELD.rows.to_numpy(),
    )
    cov = np.linalg.inv(X.T @ X + np.diag([4, 3]))
    expected = cov @ (X.T @ (FIELD.crop - FIELD.rows) + [-8, 3])
    posterior = model.sample(seed=0)
    assert model.map().coef.to_numpy() == pytest.approx(expected)
    assert [*posterior.coef, *posterior.sd] == pytest.approx([*expected, *np.sqrt(cov.diagonal())])


def test_changing_the_frame_afterwards_changes_nothing():
    data = FIELD.copy()
    model = bl.Model("crop ~ rain", data)
    data.loc[:, "rain"] = 0.0
    for fit in (model.mle(), model.replace(missing="drop").mle()):
        assert fit.coef.to_numpy() == pytest.approx(least_squares(FIELD.rain))


@pytest.mark.parametrize(
    ("call", "right"),
    [
        (lambda model: model.mle(slover="auto"), "solver"),
        (lambda model: model.map(engin="pymc"), "engine"),
        (lambda model: model.mle().summary(levle=0.9), "level"),
        (lambda model: model.mle().predict(FIELD, levels=0.9), "level"),
        (lambda model: model.sample(sed=1), "seed"),
        (lambda model: model.compare(findmap=False), "find_map"),
        (lambda model: model.prior_predictive(draw=1), "draws"),
        (lambda model: model.replace(priors="uniform"), "prior"),
        (lambda model: bl.NaiveBayes("plot ~ rain", FIELD).sample(chain=1), "chains"),
        (lambda model: bl.LDA("plot ~ rain", FIELD, weight="rows"), "weights"),
    ],
)
def test_a_misspelt_keyword_gets_the_right_one(call, right):
    with pytest.raises(bl.SpecError, match=f"Did you mean '{right}'"):
        call(bl.Model("crop ~ rain", FIELD))


@pytest.mark.parametrize(
    "settings",
    [{"prior": "beta"}, {"prior": "dirichlet"}, {"share_prior": {"name": "beta", "a": 1, "b": 9}}],
)
@pytest.mark.parametrize("cls", [bl.NaiveBayes, bl.LDA])
def test_a_prior_that_covers_nothing_is_not_ignored(cls, settings):
    with pytest.raises(bl.SpecError, match="covers nothing"):
        cls("plot ~ rain", FIELD, **settings)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_named_columns_of_pairs_are_read_by_name(frame):
    pairs = frame({"loser": ["fancy"] * 4 + ["plain"], "winner": ["plain"] * 4 + ["fancy"]})
    fit = bl.Model.from_pairs("~ price", ITEMS, pairs).mle()
    assert fit.coef.item() == pytest.approx(-np.log(4) / 2)

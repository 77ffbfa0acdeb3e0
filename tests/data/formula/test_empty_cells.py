"""An interaction with empty cells fits as least squares does, and refuses to predict those."""

import json

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import bayeslin as bl
from bayeslin.data import encoders
from bayeslin.data.formula.encoder import learn

CELLS = [(a, b) for a in "pqr" for b in "uvw"]
FORMULAS = [
    "y ~ a * b",
    "y ~ 0 + b:a",
    "y ~ a / b",
    "y ~ C(a, contr.sum) * C(b, contr.poly)",
    "y ~ x * a * b",
    "y ~ a * poly(x, 2) * b",
    "y ~ a * I(b == 'v')",
    "y ~ I(a == 'q') * I(b == 'v') + x",
]


def rows_in(cells, repeats=6):
    rng = np.random.default_rng(0)
    data = pd.DataFrame([cell for cell in cells for _ in range(repeats)], columns=["a", "b"])
    return data.assign(x=rng.normal(size=len(data)), y=rng.normal(size=len(data)))


def design(encoder, data):
    ones = [np.ones(len(data))] * encoder.intercept
    return np.column_stack([*ones, *encoder.encode(data, {}).features])


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.sampled_from(FORMULAS), st.sets(st.sampled_from(CELLS), min_size=1, max_size=2))
def test_the_kept_columns_are_a_basis_and_just_the_estimable_rows_are_encoded(formula, empty):
    data = rows_in([cell for cell in CELLS if cell not in empty])
    full, _ = learn(formula, data, {}, keep_aliased=True)
    reduced = encoders.from_dict(json.loads(json.dumps(learn(formula, data, {})[0].to_dict())))
    every, kept = design(full, data), design(reduced, data)
    assert kept.shape[1] == np.linalg.matrix_rank(kept) == np.linalg.matrix_rank(every)
    for cell in CELLS:
        new = rows_in([cell], repeats=1)
        if np.linalg.matrix_rank(np.r_[every, design(full, new)]) == kept.shape[1]:
            assert design(reduced, new).shape == (1, kept.shape[1])
        else:
            with pytest.raises(bl.DataError, match="empty cell"):
                design(reduced, new)


@pytest.mark.parametrize("partitions", [0, 4])
@pytest.mark.parametrize("empty", [("p", "u"), ("r", "v")])
def test_the_fit_gives_each_cells_mean_and_names_the_empty_one(partitions, empty):
    data = rows_in([cell for cell in CELLS if cell != empty])
    fit = bl.Model("y ~ a * b", dd.from_pandas(data, partitions) if partitions else data).mle()
    assert_allclose(fit.predict(data)["mean"], data.groupby(["a", "b"])["y"].transform("mean"))
    with pytest.raises(bl.DataError, match=f"a = '{empty[0]}' and b = '{empty[1]}'"):
        fit.predict(rows_in([empty]))


@pytest.mark.parametrize("partitions", [0, 3])
@pytest.mark.parametrize("schools", [3, 40])
def test_classes_nested_in_schools(partitions, schools):
    data = rows_in([(f"s{at // 4}", f"c{at}") for at in range(4 * schools)], repeats=3)
    fit = bl.Model("y ~ a / b", dd.from_pandas(data, partitions) if partitions else data).mle()
    assert len(fit.coef) == 4 * schools
    assert_allclose(fit.predict(data)["mean"], data.groupby("b")["y"].transform("mean"))


def test_a_cell_with_one_row_among_many_partitions_is_not_empty():
    data = rows_in(CELLS[:-1], repeats=1000).sample(frac=1, random_state=0, ignore_index=True)
    data.loc[6001, ["a", "b"]] = CELLS[-1]
    fit = bl.Model("y ~ a * b", dd.from_pandas(data, 2)).mle()
    assert_allclose(fit.coef, bl.Model("y ~ a * b", data).mle().coef, atol=1e-9)


def test_a_stated_prior_gives_an_empty_cell_its_main_effects():
    model = bl.Model("y ~ a * b", rows_in(CELLS[:-1])).replace(
        prior={"name": "gaussian", "scale": 1}
    )
    assert len(model.replace(prior="uniform").mle().coef) == 8
    fit = model.map()
    main_effects = fit.coef[["Intercept", "a[T.r]", "b[T.w]"]].sum()
    assert_allclose(fit.predict(rows_in(CELLS[-1:]))["mean"], main_effects)


def test_an_encoder_of_format_1_keeps_all_its_columns():
    encoder, _ = learn("y ~ a * b", rows_in(CELLS[:-1]), {}, keep_aliased=True)
    state = {key: value for key, value in encoder.to_dict().items() if key != "aliasing"}
    assert len(encoders.from_dict(state).terms) == 8


@pytest.mark.parametrize("basis", ["bs(x, df=6)", "bs(x, df=4, degree=1)", "cr(x, df=4)"])
@pytest.mark.parametrize("zeros", ["lowest", "highest", "middle"])
def test_a_spline_of_a_mostly_zero_column_holds_every_line(basis, zeros):
    z = np.linspace(-1, 1, 200)
    x = {"lowest": z * (z > 0.6), "highest": z * (z < -0.6), "middle": z * (abs(z) > 0.8)}[zeros]
    fit = bl.Model(f"y ~ {basis}", {"x": x, "y": 3 * x + 1e-6 * np.sin(99 * z)}).mle()
    assert_allclose(fit.predict({"x": x})["mean"], 3 * x, atol=1e-5)

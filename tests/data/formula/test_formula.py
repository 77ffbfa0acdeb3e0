"""Formulas give formulaic's columns, and give them again for new rows."""

import json
import pickle

import formulaic
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from bayeslin.data import encoders
from bayeslin.data.formula import coding, variables
from bayeslin.data.formula.encoder import learn
from bayeslin.errors import DataError, SpecError

rng = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "y": rng.normal(size=90),
        "x": rng.normal(size=90),
        "z": rng.uniform(1, 2, size=90),
        "g": rng.choice(list("abc"), 90),
        "h": rng.choice(list("uv"), 90),
        "k": rng.choice([4, 6, 8], 90),
    }
).astype({"g": object, "h": object})

AS_IN_FORMULAIC = [
    "x*g + I(x**2) + {z+1}",
    "-1 + g*h",
    "g:h:C(k)",
    "(x + z + g)**2 - x:z",
    "g/x + z %in% h",
    ". - k",
    "C(g, Treatment('b')) + C(k, contr.poly) + C(h, contr.sum):np.log(z)",
    "C(g, contr.helmert) + C(k, contr.diff) + C(h, levels=['v', 'u'])",
    "C(g, {'one': [1, -1, 0], 'two': [1, 1, -2]})",
    "bs(x, df=5) + poly(z, 2):g + scale(z) + center(x)",
    "bs(x, df=5, include_intercept=True) + poly(z, 3, raw=True)",
    "0 + cr(x, df=4) + cc(z, df=3, constraints='center')",
    "I((x > 0) & (z < 1.5)) + I(g == 'a')",
]
OURS = [
    "cr(x, df=4):g",
    "rbf(x, z, centers=5) + kernel(scale(x), z, rank=20, remainder=False)",
    "poly(scale(x), 2)",
]


def matrix(table):
    features = table.features
    return features.toarray() if sparse.issparse(features) else np.column_stack(features)


def columns(formula, data=DATA, roles=None, **options):
    encoder, table = learn(formula, data, roles or {}, **options)
    return pd.DataFrame(matrix(table), columns=encoder.terms)


def assert_as_in_formulaic(formula):
    theirs = formulaic.model_matrix(formula, DATA).rhs.drop(columns="Intercept", errors="ignore")
    ours = columns(formula)
    assert list(ours) == list(theirs)
    assert_allclose(ours, theirs.astype(float), atol=1e-12)


@pytest.mark.parametrize("right", AS_IN_FORMULAIC)
def test_names_and_values_are_formulaics(right):
    assert_as_in_formulaic(f"y ~ {right}")


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.sampled_from("01"),
    st.lists(
        st.lists(st.sampled_from(["x", "g", "h", "C(k)"]), min_size=1, unique=True),
        min_size=1,
        max_size=4,
    ),
)
def test_any_set_of_interactions_is_coded_as_in_formulaic(intercept, terms):
    assert_as_in_formulaic(f"y ~ {intercept} + " + " + ".join(map(":".join, terms)))


@pytest.mark.parametrize("right", AS_IN_FORMULAIC + OURS)
def test_saved_and_pickled_encoders_relearn_nothing(right):
    encoder, table = learn(f"y ~ {right}", DATA, {})
    saved = encoders.from_dict(json.loads(json.dumps(encoder.to_dict())))
    expected = matrix(encoder.encode(DATA.head(2), {}))
    assert_allclose(expected, matrix(table)[:2], atol=1e-9)
    for copy in (saved, pickle.loads(pickle.dumps(encoder))):
        assert (copy.terms, copy.isotropic) == (encoder.terms, encoder.isotropic)
        assert_array_equal(matrix(copy.encode(DATA.head(2), {})), expected)


@pytest.mark.parametrize("right", AS_IN_FORMULAIC)
def test_sparse_equals_dense(right, monkeypatch):
    dense = columns(f"y ~ {right}")
    monkeypatch.setattr(coding, "_DENSE_WIDTH", 0)
    monkeypatch.setattr(coding, "_SPARSE_FILL", 1)
    _, table = learn(f"y ~ {right}", DATA, {})
    assert isinstance(table.features, sparse.csr_array)
    assert_allclose(matrix(table), dense)


def test_a_large_factor_is_sparse_for_any_number_of_rows():
    data = pd.DataFrame({"g": (np.arange(10_000) % 5_000).astype(str), "x": 2.0})
    encoder, table = learn("~ x + g", data, {})
    assert table.response is None
    assert (table.features.shape, table.features.nnz) == ((10_000, 5_000), 19_998)
    assert isinstance(encoder.encode(data.head(1), {}).features, sparse.csr_array)


def test_plain_columns_are_not_copied_and_the_response_is():
    _, table = learn("y ~ x", DATA, {"weights": "z"})
    assert np.shares_memory(table.features[0], DATA["x"].to_numpy())
    assert not np.shares_memory(table.response.to_numpy(), DATA["y"].to_numpy())
    assert not np.shares_memory(table.roles["weights"].to_numpy(), DATA["z"].to_numpy())


def test_the_dot_leaves_out_columns_with_a_role():
    encoder, table = learn("abs(y) ~ .", DATA, {"offset": "log(z)", "weights": DATA["k"]})
    assert list(encoder.groups) == ["x", "g", "h"]
    assert table.roles["offset"].name == "log(z)"
    assert_allclose(table.roles["offset"], np.log(DATA["z"]))


def test_a_forced_intercept_reduces_the_first_factor():
    assert list(columns("y ~ 0 + h", intercept=True)) == ["h[T.v]"]
    assert list(columns("y ~ h", intercept=False)) == ["h[u]", "h[v]"]


@pytest.mark.parametrize("name", ["Sepal.Length", "class", "µg", "C", "log", "Acid.Conc.", "np"])
def test_awkward_names_need_no_quotes(name):
    data = {name: [1.0, 4.0], "g": ["a", "b"]}
    found = columns(f"~ {name} + log({name}) + C(g)", data)
    assert_allclose(found, [[1, 0, 0], [4, np.log(4), 1]])


def test_any_name_or_level_can_be_quoted():
    data = {"km/h (max": [1.0, 4.0], "Intercept": [2.0, 3.0], "g": ["1) a", "b~`"]}
    formula = "~ `km/h (max` + sqrt(`km/h (max`) + Q('Intercept') + Intercept + I(g == '1) a')"
    found = columns(formula, data)
    assert_allclose(found, [[1, 1, 2, 2, 1], [4, 2, 3, 3, 0]])
    assert "Intercept" not in found


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("I(a^2 + 1)", [10_001, 5]),
        ("exp10(a / 100)", [10, 10**0.02]),
        ("I(1 < a <= 2)", [0, 1]),
        ("I(g in ['p', 'r'])", [1, 0]),
        ("I(!(a %in% [2]))", [1, 0]),
        ("np.where(a > 50, log(a - 50), -1)", [np.log(50), -1]),
        ("ifelse(a > 50, 'high', 'low')", [0, 1]),
        ("I((a > 1) + (a > 50))", [2, 1]),
        ("round(a / 3, 1)", [33.3, 0.7]),
    ],
)
def test_expressions(term, expected):
    data = {"a": np.array([100, 2], dtype="int8"), "g": ["p", "q"]}
    assert_allclose(columns(f"~ {term}", data).iloc[:, 0], expected)


@pytest.mark.parametrize("term", ["cr(x, df=4)", "cc(x, df=4)", "bs(x, df=4)", "g*cr(x, df=3)"])
def test_splines_have_full_rank_and_extrapolate(term):
    encoder, table = learn(f"y ~ {term}", DATA, {})
    design = np.column_stack([np.ones(len(DATA)), matrix(table)])
    assert np.linalg.matrix_rank(design) == design.shape[1]
    if "cc" not in term:  # a straight line is in the span, and carries on beyond the range
        coef = np.linalg.lstsq(design, DATA["x"])[0]
        far = matrix(encoder.encode({"x": [9.0], "g": ["b"]}, {}))
        assert coef[0] + far @ coef[1:] == pytest.approx(9)


@pytest.mark.parametrize("term", ["scale(x)", "poly(x, 2)", "bs(x, df=5)", "cr(x, df=4)", "rbf(x)"])
def test_transforms_learn_from_weights_as_from_copies(term):
    counts = np.arange(len(DATA)) % 4
    weighted, _ = learn(f"y ~ {term}", DATA, {"weights": counts})
    copied, _ = learn(f"y ~ {term}", DATA.loc[DATA.index.repeat(counts)], {})
    assert_allclose(matrix(weighted.encode(DATA, {})), matrix(copied.encode(DATA, {})), atol=1e-12)


@pytest.mark.parametrize(
    ("formula", "error", "message"),
    [
        ("y ~ x + x^2", SpecError, r"I\(x\*\*2\)"),
        ("y ~ I(x - x.mean())", SpecError, "center"),
        ("y ~ I(x / np.std(x))", SpecError, "center"),
        ("y ~ I(x > 1 & z < 2)", SpecError, "brackets"),
        ("y ~ x + offset(z)", SpecError, "offset="),
        ("y ~ lgo(z)", SpecError, "Did you mean 'log'"),
        ("y ~ bs(x, dff=4)", SpecError, "Did you mean 'df'"),
        ("y ~ C(g, Treatment('B'))", SpecError, "Did you mean 'b'"),
        ("y ~ y + x", SpecError, "also on the right"),
        ("y ~ 0", SpecError, "no term"),
        ("y + x ~ z", SpecError, "left side"),
        ("y ~ . - X", DataError, "Did you mean 'x'"),
        ("y ~ log(g)", DataError, "'g' must be numeric"),
        ("y ~ I(k == '4')", DataError, "text with numbers"),
        ("y ~ log(k - 4)", DataError, r"'log\(k - 4\)' is infinite"),
        ("y ~ scale(log(x))", DataError, "undefined"),
        ("y ~ I(log(x) > 0)", DataError, "undefined"),
        ("y ~ I(x * 1e200):I(z * 1e200)", DataError, "infinite"),
        ("y ~ poly(k, 3)", DataError, "3 distinct"),
        ("y ~ bs(k, df=9)", DataError, "Lower df"),
        ("y ~ C(z > 0)", DataError, "one level"),
    ],
)
def test_mistakes_are_named(formula, error, message):
    with pytest.raises(error, match=message):
        learn(formula, DATA, {})


def test_a_sample_with_given_states_encodes_like_the_whole():
    formula = "y ~ g + C(k) + scale(x)"
    states = {"scale(x)": {"center": DATA["x"].mean(), "scale": DATA["x"].std()}}
    encoder, _ = learn(formula, DATA.drop_duplicates(["g", "k"]), {}, states=states)
    assert_allclose(matrix(encoder.encode(DATA, {})), columns(formula))
    assert matrix(encoder.encode(DATA.head(0), {"weights": "z"}, response=True)).shape == (0, 5)


def test_variables_come_without_dummy_coding():
    encoder, _ = variables.learn("y ~ g + log(z) + I(x > 0)", DATA, {})
    encoder = encoders.from_dict(encoder.to_dict())
    assert encoder.levels == {"g": ("a", "b", "c")}
    assert_allclose(matrix(encoder.encode({"g": ["c"], "z": [1], "x": [3]}, {})), [[2, 0, 1]])
    with pytest.raises(SpecError, match="g:h"):
        variables.learn("y ~ g*h", DATA, {})


@pytest.mark.parametrize("losses", [["(1.5)", "(2.5)", "3.5"], ["1.5-", "2.5-", "3.5"]])
def test_an_accountants_negatives_do_not_become_levels(losses):
    with pytest.raises(DataError, match="holds numbers"):
        learn("~ x", {"x": losses}, {})

"""A smooth's columns: what they span, how they are scaled, and what is refused."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate

import bayeslin as bl
from bayeslin.data.formula import splines
from bayeslin.data.formula.encoder import FormulaEncoder, learn
from bayeslin.errors import DataError, SpecError

KINDS = ["s(x)", "s(x, bs='cr')", "s(x, bs='cc')", "s(x, z, k=12)", "s(x, by=g)", "s(x, by=z)"]


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    x, z, y = rng.random((3, 150))
    frame = pd.DataFrame({"x": x, "z": z, "y": y, "g": rng.choice(list("ab"), 150)})
    return frame.assign(two=x.round(), far=np.r_[1e9, x[1:]], lone=["c", *frame.g[1:]])


@pytest.mark.parametrize("term", KINDS)
def test_the_penalised_columns_are_orthogonal_and_of_unit_length(data, term):
    encoder, table = learn(f"y ~ {term}", data, {})
    for grouping in encoder.groupings:
        Z, (_, by) = grouping.columns(table.roles), grouping.positions(table.roles)
        gram = Z @ Z.T
        assert np.allclose(gram, np.diag(gram.diagonal()), atol=1e-9)
        assert np.trace(gram) == pytest.approx(np.count_nonzero(by))
        for name in grouping.linear:
            assert np.allclose(Z @ table.features[encoder.terms.index(name)], 0, atol=1e-9)


@pytest.mark.parametrize("kind", ["tp", "cr", "cc"])
def test_the_penalty_is_a_multiple_of_the_integrated_squared_second_derivative(data, kind):
    curve = learn(f"y ~ s(x, bs='{kind}')", data, {})[0].curves["s(x)"]
    grid = np.linspace(data.x.min(), data.x.max(), 4001)
    second = np.diff(curve.columns(grid[:, None])[:, len(curve.linear) :], 2, axis=0)
    penalty = integrate.trapezoid(second[:, :, None] * second[:, None], axis=0)
    assert np.allclose(penalty / penalty[0, 0], np.eye(8), atol=0.01)


@settings(max_examples=25, deadline=None)
@given(st.lists(st.integers(-1000, 1000), min_size=5, max_size=150, unique=True))
def test_the_pieces_are_the_sum_over_the_knots_inside_and_outside_their_range(values):
    knots, x = np.sort(values)[:, None] / 1000, np.linspace(-3, 3, 61)[:, None]
    spline = splines.thin_plate(knots, 4, 1.0)
    direct = np.abs(x - knots.T) ** 3 @ spline.weights
    assert np.allclose(spline(x), direct, atol=1e-9 * np.abs(spline.weights).sum())


def test_a_cyclic_smooth_repeats_with_the_period_given(data):
    curve = learn("y ~ s(x, bs='cc', knots=[0, 2])", data, {})[0].curves["s(x)"]
    x = np.array([[0.0], [0.3], [1.9]])
    assert np.allclose(curve.columns(x), curve.columns(x + 2))
    assert not np.allclose(curve.columns(x), curve.columns(x + 1))


@pytest.mark.parametrize("term", [*KINDS, "x + s(x)"])
def test_a_saved_state_encodes_new_rows_without_eigenvectors(data, term, monkeypatch):
    encoder, table = learn(f"y ~ {term}", data, {})
    monkeypatch.delattr(np.linalg, "eigh")
    loaded = FormulaEncoder.from_dict(json.loads(json.dumps(encoder.to_dict())))
    again = loaded.encode(data.tail(5), {})
    assert loaded.terms == encoder.terms
    assert np.allclose(again.features, [column[-5:] for column in table.features])
    assert np.allclose(pd.DataFrame(again.roles), pd.DataFrame(table.roles).tail(5))


@pytest.mark.parametrize(
    ("terms", "columns"),
    [
        ("x + s(x)", ["x"]),
        ("s(x) + s(z) + s(x, z)", ["s(x)[x]", "s(z)[z]"]),
        ("z + s(x, by=z)", ["z", "s(x):z[x]"]),
        ("g + s(x) + s(x, by=g)", ["g[T.b]", "s(x)[x]", "s(x):g[a][x]"]),
    ],
)
def test_a_line_that_an_earlier_term_holds_is_left_out(data, terms, columns):
    assert list(learn(f"y ~ {terms}", data, {})[0].terms) == columns


@pytest.mark.parametrize(
    ("terms", "error", "message"),
    [
        ("s(two)", DataError, r"s\(two\).*2 distinct"),
        ("s(far)", DataError, r"s\(far\).*unevenly"),
        ("s(g)", DataError, "one column of numbers"),
        ("s(x, I(2 * x))", DataError, "on one line"),
        ("s(x, by=lone)", DataError, r"s\(x\):lone\[c\]"),
        ("s(x, bs='cc', knots=[0, 0.5])", DataError, "outside its knots"),
        ("s(x, knots=[0, 1])", SpecError, "ends of a cycle"),
        ("s(x, k=2)", SpecError, "from 3"),
        ("s(x, 5)", SpecError, "options by name"),
        ("s(x, fx=True)", SpecError, "'fx'"),
        ("s(x, bs='re')", SpecError, r"\(1 \| g\)"),
        ("s(x, z, two)", SpecError, "3 variables"),
        ("s(x) + s(x, k=5)", SpecError, "twice"),
        ("s(x):g", SpecError, "by=g"),
        ("log(s(x))", SpecError, "several columns"),
        ("(s(x) | g)", SpecError, "cannot hold a smooth"),
        ("s(y)", SpecError, "response"),
        ("s(x, by=open('file'))", SpecError, "formula function"),
    ],
)
def test_mistakes_name_the_term(data, terms, error, message):
    with pytest.raises(error, match=message):
        learn(f"y ~ {terms}", data, {})


def test_a_dask_frame_is_refused(data):
    frames = pytest.importorskip("dask.dataframe")
    with pytest.raises(SpecError, match=r"s\(x\).*compute"):
        bl.Model("y ~ s(x)", frames.from_pandas(data, 2))

"""Group terms mean what they do in lme4, and a mistake in one is named."""

import numpy as np
import pandas as pd
import pytest

import bayeslin as bl
from bayeslin.data.formula.encoder import learn

DATA = pd.DataFrame(
    {
        "y": np.arange(8.0),
        "x": [1, 3, 2, 5, 4, 7, 6, 9],
        "f": list("uvuvwuvw"),
        "a": [10, 10, 10, 10, 20, 20, 20, 20],
        "b": list("ppqqrrss"),
    }
)


@pytest.mark.parametrize(
    ("right", "expected"),
    [
        ("(1|a)", {"a": [["Intercept"]]}),
        ("(x|a) + x", {"a": [["Intercept", "x"]]}),
        ("x + (0 + x | a) - 1", {"a": [["x"]]}),
        ("x + (x || a)", {"a": [["Intercept"], ["x"]]}),
        ("x + (1|a) + (x - 1|a)", {"a": [["Intercept"], ["x"]]}),
        ("x + (f || a)", {"a": [["Intercept"], ["f[T.v]"], ["f[T.w]"]]}),
        ("x + (0 + f | a)", {"a": [["f[u]", "f[v]", "f[w]"]]}),
        ("x + (log(x) | a/b)", {name: [["Intercept", "log(x)"]] for name in ("a", "a:b")}),
    ],
)
def test_each_spelling_gives_its_correlated_blocks(right, expected):
    groupings = learn(f"y ~ {right}", DATA, {})[0].groupings
    found = {g.name: [[g.terms[j] for j in block] for block in g.blocks] for g in groupings}
    assert found == expected


def test_nesting_forms_only_the_combinations_that_rows_have():
    outer, inner = learn("y ~ (1 | a/b)", DATA, {})[0].groupings
    assert (outer.levels, inner.levels) == ((10, 20), ("10:p", "10:q", "20:r", "20:s"))


def test_a_dot_leaves_out_the_grouping_column_and_a_gap_in_it_drops_its_row():
    data = DATA[["y", "x", "a"]].assign(a=lambda d: d.a.where(d.index > 0))
    encoder, table = learn("y ~ . + (1 | a)", data, {}, missing="drop")
    assert (encoder.terms, table.dropped) == (("x",), 1)


@pytest.mark.parametrize(
    ("right", "words"),
    [
        ("x + 1 | a", "in brackets"),
        ("x * (1 | a)", "Add it to the other terms"),
        ("x + (1 | a | b)", "Cannot read the group term"),
        ("x + (| a)", "Cannot read the group term"),
        ("x + (0 | a)", "needs 1 or some columns"),
        ("x + (1 | a) + (x | a)", "'Intercept' twice"),
        ("x + (y | a)", "also in a group term"),
        ("x + (I(0 * x + 1) | a)", "constant or collinear"),
    ],
)
def test_a_mistake_is_named(right, words):
    with pytest.raises(bl.SpecError, match=words):
        bl.Model(f"y ~ {right}", DATA).mle()

"""Whatever a formula says, it gives finite numbers or one of our errors, and runs no code."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bayeslin import limits
from bayeslin.data import encoders
from bayeslin.data.formula.encoder import learn
from bayeslin.errors import BayeslinError, DataError, SpecError

DATA = pd.DataFrame(
    {"y": range(6), "x": [-1.5, 0, 1, 2, 3, 9], "g": list("abcabc"), "b": [True, False] * 3}
)
FUZZ = settings(max_examples=300, deadline=None, derandomize=True)

ATOMS = ["x", "g", "b", "`x`", "0", "1", "2", "-1", "1e308", "'a'", "None", "True", "[1, 2]", "[]"]
ATOMS += ["['a', 'b', 'c']", "contr.sum", "{'a': [1, 2, 3]}", "[[1], [2], [3]]", "9" * 19]
FUNCTIONS = ["I", "C", "Q", "log", "np.where", "round", "clip", "scale", "center", "poly", "bs"]
FUNCTIONS += ["cr", "cc", "rbf", "kernel", "Treatment", "contr.poly", "contr.custom", "x.mean"]
OPTIONS = ["", "", "", "", "df=", "degree=", "levels=", "knots=", "centers=", "rank=", "width="]
OPERATORS = ["+", "-", "*", "/", "**", ":", "==", "<", "&", " in ", " and ", "%"]
MARKS = [*"()[]{}`'\"~|.,=\\#@!;\n\0 µ²", "%in%", "_0", "lambda", "not "]


def _compound(inner):
    argument = st.builds("{}{}".format, st.sampled_from(OPTIONS), inner)
    return st.builds(
        "{}({}{})".format,
        st.sampled_from(FUNCTIONS),
        st.sampled_from("xgb") | inner,
        st.lists(argument.map(", {}".format), max_size=2).map("".join),
    ) | st.builds("({}{}{})".format, inner, st.sampled_from(OPERATORS), inner)


EXPRESSIONS = st.recursive(st.sampled_from(ATOMS), _compound, max_leaves=6)
SOUP = st.lists(st.sampled_from(ATOMS + FUNCTIONS + OPERATORS + MARKS), max_size=8).map("".join)


def assert_finite_or_refused(formula, roles):
    try:
        encoder, table = learn(formula, DATA, roles)
    except BayeslinError:
        return
    assert len(table.features) == len(encoder.terms)
    assert np.isfinite(table.features).all()
    again = encoders.from_dict(encoder.to_dict()).encode(DATA, roles)
    np.testing.assert_array_equal(again.features, table.features)


@FUZZ
@given(EXPRESSIONS | SOUP | st.text(max_size=12))
def test_any_text_gives_numbers_or_a_refusal(text):
    for formula in (f"y ~ {text}", f"y ~ I({text})", f"{text} ~ 1"):
        assert_finite_or_refused(formula, {})
    assert_finite_or_refused("y ~ 1", {"offset": text})


@pytest.mark.parametrize(
    "code",
    [
        "open('PATH', 'w')",
        "__import__('pathlib').Path('PATH').touch()",
        "x.to_csv('PATH')",
        "np.savetxt('PATH', x)",
        "C(g, levels=[open('PATH', 'w')])",
        "bs(x, df=open('PATH', 'w'))",
        "I([open('PATH', 'w') for i in x])",
        "I(f\"{open('PATH', 'w')}\")",
        "I((lambda: open('PATH', 'w'))())",
        "I(x.__class__())",
        "np.log(x, out=x)",
        "scale(x, _state={})",
    ],
)
def test_code_is_refused_wherever_it_is_written(code, tmp_path):
    code = code.replace("PATH", (tmp_path / "made").as_posix())
    state = learn("y ~ x", DATA, {})[0].to_dict()
    for attempt in (
        lambda: learn(f"y ~ {code}", DATA, {}),
        lambda: learn(f"{code} ~ .", DATA, {}),
        lambda: learn("y ~ x", DATA, {"offset": code}),
        lambda: encoders.from_dict({**state, "formula": f"y ~ {code}"}),
    ):
        with pytest.raises(SpecError):
            attempt()
    assert not list(tmp_path.iterdir())


def test_the_callers_variables_are_unseen():
    with pytest.raises(DataError, match="Unknown column 'DATA'"):
        learn("y ~ I(x * DATA)", DATA, {})


@pytest.mark.parametrize("junk", [None, 3, "x", [[]], {"g": 1}, {"scale(x)": {"items": [[1, 2]]}}])
def test_a_damaged_state_is_refused_or_harmless(junk):
    encoder, table = learn("y ~ g + scale(x) + poly(x, 2)", DATA, {})
    for key in encoder.to_dict().keys() - {"intercept"}:
        try:
            again = encoders.from_dict({**encoder.to_dict(), key: junk}).encode(DATA, {})
        except BayeslinError:
            continue
        np.testing.assert_array_equal(again.features, table.features)


WIDE = pd.DataFrame(np.ones((2, 1_000))).add_prefix("v").assign(x=1.0, y=1.0)
TOO_MUCH = {
    "length": "x + " * limits.MAX_FORMULA_LENGTH + "x",
    "nesting": "(" * 500 + "x" + ")" * 500,
    "depth": "I(" + "x + " * 300 + "x)",
    "power": ".**9",
    "product": ". * . * .",
    "order": "*".join(f"v{i}" for i in range(40)),
}


@pytest.mark.parametrize("name", TOO_MUCH)
def test_formulas_past_a_limit_are_refused(name):
    with pytest.raises(SpecError, match="limit"):
        learn(f"y ~ {TOO_MUCH[name]}", WIDE, {})


def test_huge_numbers_and_expansions_are_refused():
    with pytest.raises(DataError, match="infinite"):
        learn("y ~ I(x + 9**9**9)", WIDE, {})
    with pytest.raises(SpecError, match="from 1 to"):
        learn("y ~ poly(x, 999999999)", WIDE, {})
    with pytest.raises(SpecError, match="limit"):
        learn("~ C(a):C(b):C(c)", dict.fromkeys("abc", np.arange(1_000)), {})


def test_a_long_formula_is_within_the_limits():
    data = pd.DataFrame(np.ones((2, 3_000))).add_prefix("v")
    assert learn("~ " + " + ".join(data), data, {})[0].terms == tuple(data)


def test_memory_is_checked_against_the_machine():
    limits.require_memory(2**25, "A little", "")
    with pytest.raises(BayeslinError, match="A lot would need .* Ask for less."):
        limits.require_memory(1e18, "A lot", "Ask for less.")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_memory_is_checked_against_a_cap():
    program = (
        "import numpy, psutil, resource\n"
        "from bayeslin.data.formula.encoder import learn\n"
        "cap = psutil.Process().memory_info().vms + 2**29\n"
        "resource.setrlimit(resource.RLIMIT_AS, (cap, cap))\n"
        "learn('~ rbf(x, centers=1000)', {'x': numpy.arange(1e5)}, {})"
    )
    run = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=False
    )
    assert "GB of memory" in run.stderr
    assert "MemoryError" not in run.stderr

"""The labels that tables and plots show in the place of formulaic's names."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import bayeslin as bl

RNG = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "y": RNG.normal(size=90),
        "x": RNG.uniform(1, 2, 90),
        "a:b": RNG.normal(size=90),
        "g": list("abc") * 30,
        "k": [4, 6] * 45,
        "site": np.repeat(np.arange(9), 10),
        "odd": np.repeat(["(0, 1]", "(1, 2]", "10:30"], 30),
    }
)


def shown(fit):
    return [fit._labels(name) for name in fit.to_frame().index]


@pytest.mark.parametrize(
    ("terms", "labels"),
    [
        ("relevel(g, ref='b')", ["g: a", "g: c"]),
        ("0 + g", ["g: a", "g: b", "g: c"]),
        ("x * C(k)", ["x", "k: 6", "x × k: 6"]),
        ("x:factor(k)", ["x × k: 4", "x × k: 6"]),
        ("C(g, contr.sum)", ["g: a vs mean", "g: b vs mean"]),
        ("C(g, contr.poly)", ["g: linear", "g: quadratic"]),
        ("I(x**2) + np.log(x) + I(x + k)", ["x²", "log(x)", "I(x + k)"]),
        ("poly(x, 2)", ["poly(x)[1]", "poly(x)[2]"]),
        ("C(x > 1.5)", ["x > 1.5: True"]),
        ("`a:b` + odd", ["a:b", "odd: (1, 2]", "odd: 10:30"]),
        ("C(k) + (0 + C(k) || site)", ["k: 6", "sd_site[k: 4]", "sd_site[k: 6]"]),
    ],
)
def test_labels_leave_out_the_coding(terms, labels):
    fit = bl.Model(f"y ~ {terms}", DATA).mle()
    found = [label for label in shown(fit) if label not in ("Intercept", "sigma")]
    assert found == labels
    assert all(f"\n{label} " in repr(fit) for label in labels)


def test_names_that_would_share_a_label_are_shown():
    fit = bl.Model("y ~ log(x) + np.log(x) + g", DATA, prior="gauss-gamma").map()
    assert shown(fit)[1:4] == ["log(x)", "np.log(x)", "g: b"]


def test_classes_and_extras_keep_their_parts():
    classes = bl.Model("g ~ C(k)", DATA, likelihood="softmax").mle()
    assert shown(classes)[:2] == ["Intercept[b]", "k: 6 [b]"]
    spread = bl.Model("y ~ x", DATA, likelihood={"name": "gaussian", "sigma": "~ C(k)"}).mle()
    assert shown(spread)[-1] == "sigma: k: 6"


def test_a_label_is_understood_where_a_term_is_asked_for(tmp_path):
    formula, name = "y ~ x * relevel(g, ref='b')", "relevel(g, ref='b')[T.c]"
    bl.Model(formula, DATA).mle().save(tmp_path / "fit.nc")
    fit = bl.load(tmp_path / "fit.nc")
    difference = fit.hypothesis("x × g: c = g: c").to_frame()["effect"].item()
    assert difference == pytest.approx(fit.coef[f"x:{name}"] - fit.coef[name])
    for terms, rows in {"g: c": ["g: c"], "g": ["g: a", "g: c"]}.items():
        ax = fit.plot(terms, ax=Figure().subplots())
        assert [label.get_text() for label in ax.get_yticklabels()] == rows
    table = bl.coef_table({"OLS": fit}, terms="g: c")
    assert table.to_frame().index[0] == name
    assert "| g: c |" in table.to_markdown()
    with pytest.raises(bl.SpecError) as refusal:
        bl.Model(formula, DATA, prior_on={"g: c": "laplace"}).map()
    assert name in str(refusal.value).partition("The choices")[0]


def test_a_smooth_for_each_level_is_labelled():
    fit = bl.Model("y ~ C(k) + s(x, by=C(k), k=4)", DATA).mle()
    assert "\ns(x) × k: 6 " in repr(fit)
    assert fit.smooths["s(x) × k: 6"].name == "s(x):C(k)[6]"

"""Tables of several fits, in each of their formats."""

import re

import pytest

import bayeslin as bl
from bayeslin.errors import SpecError

PLANT = bl.datasets.load("stackloss")
NAME = "<b>a|b</b> & $x_1$ 5% \\input{f}\n[z](y)"


@pytest.fixture(scope="module")
def fits():
    small, large = (bl.Model(f"stack_loss ~ {terms}", PLANT) for terms in ("air_flow", "."))
    return {"small": small.mle(), "large": large.mle().robust(), "bayes": small.sample(seed=1)}


def test_the_cells_are_the_fits_numbers(fits):
    table = bl.coef_table(fits, terms={"air_flow": "Air", "water_temp": "Water"}, digits=2)
    frame, se = table.to_frame(), fits["large"].se["water_temp"]
    assert frame.index[:5].tolist() == ["Air", "", "Water", "", "Rows"]
    assert frame["small"].iloc[:5].tolist() == ["1.02***", "(0.10)", "", "", "21"]
    assert frame["large"].iloc[3] == f"({se:.2f})"
    assert frame.loc["Air", "bayes"] == f"{fits['bayes'].coef['air_flow']:.2f}"
    assert "HC3" in repr(table)


def test_ratios_have_intervals():
    fit = bl.Model("vote ~ income", bl.datasets.load("anes96"), likelihood="bernoulli").mle()
    ratio, lower, upper, _ = fit.ratios().to_frame().loc["income"]
    cells = bl.coef_table({"m": fit}, ratios=True, stars=False).to_frame()["m"]
    assert cells.iloc[:2].tolist() == [f"{ratio:.3f}", f"[{lower:.3f}, {upper:.3f}]"]


def test_users_text_stays_text(fits):
    table = bl.coef_table({NAME: fits["small"]}, terms={"air_flow": NAME})
    assert "<b>" not in table.to_html() + table.to_markdown() + table.to_latex()
    lines = table.to_markdown().split("\n\n")[0].splitlines()
    assert {len(re.findall(r"(?<!\\)\|", line)) for line in lines} == {3}
    assert "[z](y)" not in table.to_markdown()
    latex = table.to_latex()
    assert "\\input" not in latex
    assert not re.search(r"(?<!\\)[%_$]", latex.replace("$-$", ""))
    assert {
        len(re.findall(r"(?<!\\)&", line)) for line in latex.splitlines() if line.endswith("\\\\")
    } == {1}


@pytest.mark.parametrize(
    "given", [{"terms": ["airflow"]}, {"digits": -1}, {"below": "t"}, {"ratios": True}]
)
def test_bad_settings_are_refused(fits, given):
    with pytest.raises(SpecError):
        bl.coef_table(fits, **given)

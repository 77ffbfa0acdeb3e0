"""The comparison's table, its explanation, and the effective penalty."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from families import FAMILIES, model_of, simulate

import bayeslin as bl
from bayeslin._utils.report import Report

PLANT = bl.datasets.load("stackloss")


def compared(formula, data=PLANT, **settings):
    return bl.Model(formula, data, **settings).compare(find_map=False, seed=1)


def prose(shown):
    return " ".join(repr(shown).split())


def test_columns_stand_under_their_estimators_with_their_points_aligned():
    both = compared("stack_loss ~ .")
    groups, _, *rows = repr(both).split("\n\n")[1].splitlines()
    assert re.findall(r"\w+", groups) == ["MLE", "MAP", "posterior"]
    points = {tuple(at.start() for at in re.finditer(r"\.", row)) for row in rows}
    assert len(points) == 1
    spans = re.findall(r'colspan="(\d)"[^>]*>(\w+)', both._repr_html_())
    assert spans == [("2", "MLE"), ("1", "MAP"), ("6", "posterior")]


def test_a_wide_table_moves_its_checks_below_and_html_folds_the_solvers():
    both = compared("stack_loss ~ .", PLANT.rename(columns={"air_flow": "air_flow_into_the_plant"}))
    both = replace(both, find_map=both.map)
    assert max(map(len, repr(both).splitlines())) <= 100
    assert ["r_hat" in table for table in repr(both).split("\n\n")[1:3]] == [False, True]
    visible, folded = both._repr_html_().split("<details>")
    assert all(word in folded and word not in visible for word in ("gradient", "R-hat", "r_hat"))


def test_failed_draws_are_not_folded_away():
    both = compared("stack_loss ~ .")
    failed = replace(both.posterior, _draws=replace(both.posterior._draws, fault="stuck"))
    assert "stuck" in replace(both, posterior=failed)._repr_html_().split("<details>")[0]


@pytest.mark.parametrize("prior", ["uniform", {"name": "laplace", "lam": 1e-9}])
def test_rounding_error_is_not_shown_but_a_small_unit_is(prior):
    data = {"a": [-1, 1] * 6, "tiny": np.repeat([1e17, 2e17, 4e17], 4)}
    data["y"] = np.repeat([1, 2, 3.1, 5, 7, 7.7], 2)
    both = compared("y ~ a + tiny", data, prior=prior)
    for shown in (both, both.mle, both.map, bl.coef_table({"OLS": both.mle})):
        rows = {row.split()[0]: row for row in repr(shown).split("\n\n")[1].splitlines()}
        assert float(rows["a"].split()[1]) == 0
        assert float(rows["tiny"].split()[1].rstrip("*")) == pytest.approx(1.9e-17, rel=0.01, abs=0)


def test_a_small_ratio_keeps_its_digits():
    frame = pd.DataFrame({"effect": [2.0], "se": [5000.0], "lower": [0.001234], "upper": [9e4]})
    assert "0.001234" in repr(Report("", frame))


@pytest.mark.parametrize("family", FAMILIES)
def test_a_claim_of_agreement_is_borne_out_by_the_table(family):
    both = model_of(family, simulate(family, rows=300)[0]).compare(
        find_map=False, draws=250, seed=1
    )
    claim = re.search(r"agree on every (\w+), to within ([\d.]+) standard", both.explanation)
    table = both.to_frame()
    estimates = table[["MLE", "MAP", "mean"]]
    gaps = (estimates.max(axis=1) - estimates.min(axis=1)) / table[["se", "sd"]].min(axis=1)
    if claim:
        rows = gaps if claim[1] == "parameter" else gaps.filter(regex="^(x|Intercept)")
        assert rows.max() <= float(claim[2])
    else:
        assert gaps.max() > 0.25


def test_a_flat_prior_is_never_blamed():
    text = compared("stack_loss ~ .", prior="uniform").explanation
    assert "prior" not in text
    assert "With only 21 rows for 5 parameters, the posterior of sigma is skewed" in text


def test_a_strong_prior_is_blamed_and_a_normal_posterior_is_not_called_skewed():
    known, ridge = {"name": "gaussian", "sigma": 3}, {"name": "gaussian", "lam": 100}
    text = compared("stack_loss ~ air_flow", likelihood=known, prior=ridge).explanation
    x, y = (PLANT[name] - PLANT[name].mean() for name in ("air_flow", "stack_loss"))
    mle, mode = x @ y / (x @ x), x @ y / (x @ x + 900)
    assert f"The prior moves air_flow from {mle:.3g} (MLE) to {mode:.3g} (MAP)" in text
    assert "skew" not in text


def test_zeros_separation_and_few_levels_are_named():
    lasso = compared("stack_loss ~ .", prior={"name": "laplace", "lam": 10})
    assert "sets the MAP of water_temp and acid_conc to exactly 0" in lasso.explanation
    assert "With only" not in lasso.explanation
    apart = compared("y ~ x", {"x": [1, 2, 3, 4], "y": [0, 0, 1, 1]}, likelihood="bernoulli")
    assert apart.explanation.startswith("The data alone give no MLE")
    level = compared("y ~ g", {"g": list("aabb"), "y": [0, 1, 1, 1]}, likelihood="bernoulli")
    assert "'g: b' run to infinity" in prose(level)
    grouped = compared("stack_loss ~ (1 | g)", PLANT.assign(g=np.arange(21) // 5))
    assert "With only 5 levels of g" in grouped.explanation


@pytest.mark.parametrize(
    ("likelihood", "scale", "prior"),
    [
        ("gaussian", "sigma", "laplace"),
        ("gaussian", "sigma", "gaussian"),
        ("laplace", "scale", "laplace"),
    ],
)
def test_the_effective_penalty_gives_the_same_fit_at_a_scale_of_one(likelihood, scale, prior):
    both = compared("stack_loss ~ .", likelihood=likelihood, prior={"name": prior, "lam": 2})
    pattern = r"effective penalty is \S+ = ([\d.]+)\."
    (lam,) = {
        re.search(pattern, prose(each))[1] for each in (both, both.map, bl.coef_table(both.fits))
    }
    fixed = {
        "likelihood": {"name": likelihood, scale: 1},
        "prior": {"name": prior, "lam": float(lam)},
    }
    textbook = bl.Model("stack_loss ~ .", PLANT, **fixed).map()
    assert textbook.coef.to_numpy() == pytest.approx(both.map.coef.to_numpy(), rel=2e-3)
    assert "effective" not in repr(textbook) + repr(both.mle)


@pytest.mark.parametrize(
    ("rare", "words"), [("z", "6 rows for g: z"), ("a", "6 rows at the reference level of g")]
)
def test_a_rare_level_in_a_large_table_is_named(rare, words):
    data = {"g": ["m", "n"] * 300 + [rare] * 6, "y": [0, 1, 2] * 200 + [0, 0, 0, 0, 0, 1]}
    assert f"With only {words}," in compared("y ~ g", data, likelihood="poisson").explanation


def test_a_rare_class_is_named_and_separation_is_not_blamed_on_the_rows():
    data = {"y": [0] * 500 + [1]}
    assert (
        "only 1 row in the class 1" in compared("y ~ 1", data, likelihood="bernoulli").explanation
    )
    apart = {"x": np.arange(40), "y": np.arange(40) > 19}
    text = compared("y ~ x", apart, likelihood="bernoulli").explanation
    assert "skewed" in text
    assert "With only" not in text


@pytest.mark.parametrize("likelihood", ["gaussian", {"name": "gaussian", "sigma": 1}, "poisson"])
def test_an_exact_fit_prints_no_rounding_error_as_a_measure(likelihood):
    data = {"x": [0.1, 0.1, 0.7, 0.7], "y": [3, 3, 11, 11]}
    text = prose(bl.Model("y ~ x", data, likelihood=likelihood).mle())
    assert "deviance 0." in text
    assert not re.search(r"residual se \S+e-", text)

"""Contrasts between the levels of a factor, and their adjustment for multiplicity."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from statsmodels.stats.multitest import multipletests

import bayeslin as bl
from bayeslin.postfit.effects.multiplicity import adjusted


@pytest.fixture(scope="module")
def trial():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"g": rng.choice(list("abcd"), 120), "x": rng.normal(size=120)})
    data["y"] = 5 + data.g.map({"a": 0, "b": 0.3, "c": 1, "d": 0}) + rng.normal(size=120)
    return data.assign(hit=data.y + data.x > 5.2, site=list("uv") * 60)


def test_one_way_contrasts_are_tukeys(trial):
    theirs = stats.tukey_hsd(*(part.y for _, part in trial.groupby("g")))
    ours, (a, b) = bl.Model("y ~ g", trial).mle().contrasts("g").to_frame(), np.triu_indices(4, 1)
    assert ours.index.tolist() == ["b - a", "c - a", "d - a", "c - b", "d - b", "d - c"]
    expected = np.array([theirs.statistic, *theirs.confidence_interval(), theirs.pvalue])[:, b, a]
    assert ours[["effect", "lower", "upper", "p"]].to_numpy() == pytest.approx(expected.T, rel=1e-5)


@pytest.mark.parametrize(("levels", "df"), [(3, 1), (3, 5), (10, 30), (100, 2000), (20, np.inf)])
def test_the_studentised_range_is_scipys(levels, df):
    t = np.array([0.5, 2, 3.5])
    p, reach = adjusted(t, df, levels, "tukey", 0.95)
    expected = stats.studentized_range.sf(np.sqrt(2) * np.r_[t, reach[0]], levels, df)
    assert np.r_[p, 0.05] == pytest.approx(expected, rel=1e-5)


def test_holm_adjusts_the_tests_of_the_coefficients(trial):
    fit = bl.Model("y ~ g + x", trial).mle().robust()
    single = fit.to_frame().iloc[1:4]
    plain, holm = (fit.contrasts("g", control="a", adjust=how).frame for how in (None, "holm"))
    assert plain.to_numpy() == pytest.approx(single.drop(columns="t").to_numpy())
    assert holm["p"].to_numpy() == pytest.approx(multipletests(single["p"], method="holm")[1])


@pytest.mark.parametrize("kind", ["difference", "ratio", "odds-ratio"])
def test_contrasts_compare_average_predictions_under_any_coding(trial, kind):
    fit, *others = (
        bl.Model(f"hit ~ {g} * x", trial, likelihood="bernoulli").mle()
        for g in ("g", "C(g, Sum)", "relevel(g, ref='c')")
    )
    table = fit.contrasts("g", kind=kind, by="site").to_frame()
    rows = trial[trial.site == "v"]
    a, b = (fit.predict(rows.assign(g=g), None)["mean"].mean() for g in "ab")
    expected = {"difference": b - a, "ratio": b / a, "odds-ratio": b / (1 - b) / (a / (1 - a))}
    assert table[table.site == "v"]["effect"].iloc[0] == pytest.approx(expected[kind])
    for other in others:
        pd.testing.assert_frame_equal(other.contrasts("g", kind=kind, by="site").frame, table)


def test_a_posteriors_contrasts_are_taken_draw_by_draw(trial):
    fit = bl.Model("hit ~ g", trial, likelihood="bernoulli").sample(seed=1)
    ratios = special.expit(fit._pooled[:, :2].sum(axis=1)) / special.expit(fit._pooled[:, 0])
    middle, lower, upper = np.quantile(ratios, [0.5, 0.025, 0.975])
    found = fit.contrasts("g", kind="ratio").to_frame().loc["b / a"].tolist()
    assert found == pytest.approx([middle, ratios.std(ddof=1), lower, upper, (ratios > 1).mean()])


def test_a_conjugate_posteriors_contrasts_are_exact(trial):
    fit = bl.Model("y ~ g", trial, prior="gauss-gamma").sample(seed=1)
    found = fit.contrasts("g").to_frame().loc["b - a"]
    assert found[["effect", "sd"]].tolist() == pytest.approx([fit.coef.iloc[1], fit.sd.iloc[1]])
    assert found["probability"] == pytest.approx((fit._pooled[:, 1] > 0).mean(), abs=0.02)


def test_each_class_has_its_contrasts(trial):
    data = trial.assign(c=pd.qcut(trial.y, 3, labels=list("lmh")))
    model = bl.Model("c ~ g", data, likelihood="softmax")
    shares = pd.crosstab(data.g, data.c, normalize="index")
    table = model.mle().contrasts("g").to_frame()
    assert table.loc["d - b[m]", "effect"] == pytest.approx(shares.m["d"] - shares.m["b"])
    assert model.sample(seed=1).contrasts("g", kind="ratio").frame.shape == (18, 5)


def test_a_question_with_no_answer_is_refused(trial):
    fit = bl.Model("I(y - 5.5) ~ g + x", trial).mle()
    many = bl.Model("y ~ g", trial.assign(g=[f"g{k % 101}" for k in range(120)])).mle()
    for call, words in [
        (lambda: fit.contrasts("x"), "no levels"),
        (lambda: fit.contrasts("g", kind="odds-ratio"), "needs a probability"),
        (lambda: fit.contrasts("g", kind="ratio"), "positive averages"),
        (lambda: fit.contrasts("g", kind="ration"), "Did you mean 'ratio'"),
        (lambda: fit.contrasts("g", adjust="sidak"), "holm"),
        (lambda: fit.contrasts("g", control="z"), "level of 'g'"),
        (lambda: fit.contrasts("g", by="g"), "another variable"),
        (lambda: fit.contrasts("g", by=["site"]), "one column"),
        (lambda: many.contrasts("g"), "control="),
    ]:
        with pytest.raises(bl.SpecError, match=words):
            call()
    gappy = bl.Model("y ~ g * site", trial.query("g != 'd' or site == 'u'")).mle()
    with pytest.raises(bl.DataError, match="empty cell"):
        gappy.contrasts("g")

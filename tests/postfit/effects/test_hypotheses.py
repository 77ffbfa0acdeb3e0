"""Hypotheses and term tests, against closed forms, refits and statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from statsmodels.stats.anova import anova_lm

import bayeslin as bl
from bayeslin.errors import NoEstimateError, SpecError


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(5)
    frame = pd.DataFrame(
        {"a": rng.choice(list("pqr"), 150), "b": rng.choice(list("uv"), 150, p=[0.3, 0.7])}
    )
    frame["x"], frame["z"] = rng.normal(size=(2, 150))
    frame["y"] = frame["x"] + frame["z"] / 2 + (frame["a"] == "q") + rng.normal(size=150)
    return frame.assign(
        count=rng.poisson(np.exp(frame["x"] / 2)), kind=rng.choice(list("klm"), 150)
    )


def test_a_ratio_has_the_delta_methods_error(data):
    fit = bl.Model("y ~ x + z", data).mle()
    x, z = fit.coef[["x", "z"]]
    gradient = np.array([0, 1 / z, -x / z**2])
    found = fit.hypothesis("x / z = 2").to_frame().iloc[0]
    assert found[["effect", "se"]].tolist() == pytest.approx(
        [x / z - 2, np.sqrt(gradient @ fit.cov @ gradient)]
    )


def test_several_equations_are_the_f_test_of_the_smaller_model(data):
    fit = bl.Model("y ~ x * a", data).mle()
    expected = fit.lr_test(bl.Model("y ~ x + a", data).mle())
    for text in ("x:a[T.q] = x:a[T.r] = 0", ["`x:a[T.q]`", "x:a[T.r] == 0"]):
        joint = fit.hypothesis(text).joint
        assert [joint.statistic, joint.p] == pytest.approx([expected.statistic, expected.p_value])
    assert "no joint test" in repr(fit.hypothesis(["x = 1", "2 * x = 2"]))


def test_an_inequality_is_one_sided(data):
    table = bl.Model("y ~ x + z", data).mle().hypothesis(["x = z", "x > z", "x < z"]).to_frame()
    both, above, below = table["p"]
    assert [above, below] == pytest.approx([both / 2, 1 - both / 2])


def test_a_posterior_counts_its_draws(data):
    fit = bl.Model("y ~ x + z", data).sample(seed=1)
    _, x, z = fit.idata["posterior"]["coef"].to_numpy().reshape(-1, 3).T
    found = fit.hypothesis(["x > 2 * z", "z < 0.5"])
    assert found.to_frame()["probability"].tolist() == [(x > 2 * z).mean(), (z < 0.5).mean()]
    assert found.probability == ((x > 2 * z) & (z < 0.5)).mean()


@pytest.mark.parametrize(
    ("text", "error", "words"),
    [
        ("xx = 0", SpecError, "Did you mean 'x'"),
        ("1 = 2", SpecError, "no parameter"),
        ("sigma = 0", SpecError, "cannot be below 0"),
        ("(x > 0) & (z > 0)", SpecError, "pass a list"),
        ("open('f') = x", SpecError, "open"),
        ("x = 'a'", SpecError, "one equation"),
        ([], SpecError, "list"),
        ("log(-x)", NoEstimateError, "no finite value"),
        ("x - x", NoEstimateError, "does not vary"),
    ],
)
def test_a_hypothesis_without_an_answer_is_refused(data, text, error, words):
    with pytest.raises(error, match=words):
        bl.Model("y ~ x + z", data).mle().hypothesis(text)


@pytest.mark.parametrize("robust", [None, "hc3"])
def test_type_two_tests_are_statsmodels(data, robust):
    fit = bl.Model("y ~ a * b + a:x + x", data).mle()
    found = (fit.robust() if robust else fit).anova().to_frame()
    expected = anova_lm(smf.ols("y ~ a * b + a:x + x", data).fit(), typ=2, robust=robust).loc[
        found.index
    ]
    assert found[["df", "statistic", "p"]].to_numpy() == pytest.approx(
        expected[["df", "F", "PR(>F)"]].to_numpy()
    )


@pytest.mark.parametrize(("response", "likelihood"), [("count", "poisson"), ("kind", "softmax")])
def test_likelihood_ratios_are_those_of_refits(data, response, likelihood):
    def fit(terms):
        return bl.Model(f"{response} ~ {terms}", data, likelihood=likelihood).mle()

    test = fit("x + a").lr_test(fit("x"))
    found = fit("x * a").anova().to_frame().loc["a"]
    assert found.tolist() == pytest.approx([test.df, test.statistic, test.p_value])
    wald = [fit(terms).anova("wald").to_frame().to_numpy() for terms in ("x * a", "x * C(a, Sum)")]
    assert wald[0] == pytest.approx(wald[1])


def test_a_balanced_split_plot_has_the_classical_tests():
    rng = np.random.default_rng(1)
    plot, sub = np.divmod(np.arange(48), 4)
    y = rng.normal(size=12)[plot] + rng.normal(size=48) / 2
    frame = pd.DataFrame({"y": y, "plot": plot, "whole": plot % 3, "sub": sub})
    found = bl.Model("y ~ C(whole) + C(sub) + (1 | plot)", frame).mle(reml=True).anova().to_frame()
    between = stats.f_oneway(*y.reshape(4, 3, 4).mean(axis=2).T)
    assert found["df_error"].tolist() == pytest.approx([9, 33], rel=1e-3)
    assert found.loc["C(whole)", "p"] == pytest.approx(between.pvalue, rel=1e-3)


def test_a_posteriors_term_tests_are_near_the_f_tests(data):
    model = bl.Model("y ~ x + a * b", data)
    assert model.sample(seed=1).anova().to_frame()["p"].tolist() == pytest.approx(
        model.mle().anova().to_frame()["p"].tolist(), abs=0.04
    )


def test_smooths_and_an_extras_terms_are_tested_too(data):
    fit = bl.Model("y ~ a + s(x)", data).mle(reml=True)
    assert fit.anova().to_frame()["p"].to_dict().keys() == {"a", "s(x)"}
    assert fit.anova().to_frame().loc["s(x)", "p"] == fit.smooths["s(x)"].test().p
    fit = bl.Model("y ~ a + x", data, likelihood={"name": "gaussian", "sigma": "~ z"}).mle()
    assert fit.anova().to_frame().loc["sigma: z", "p"] == pytest.approx(
        fit.to_frame().loc["sigma: z", "p"]
    )
    assert fit.hypothesis("sigma: z = 0").to_frame()["p"].item() == pytest.approx(
        fit.to_frame().loc["sigma: z", "p"]
    )


def test_too_few_clusters_leave_a_term_untested(data):
    report = bl.Model("y ~ a + x", data).mle().robust(cluster="b").anova()
    assert report.to_frame()["p"].isna().tolist() == [True, False]
    assert "no test of 'a'" in repr(report)


def test_each_column_of_a_matrix_is_a_term(data):
    fit = bl.Model.from_arrays(data[["x", "z"]].to_numpy(), data["y"]).mle()
    assert fit.anova().to_frame()["p"].tolist() == pytest.approx(
        fit.to_frame()["p"].iloc[1:3].tolist()
    )

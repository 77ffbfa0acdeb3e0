import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from families import model_of, simulate

import bayeslin as bl


def test_a_robust_fit_gets_walds_test_of_the_same_hypothesis():
    data = simulate("gaussian", columns=3)[0].assign(x0=lambda rows: rows.x0 + 9)
    large = bl.Model("y ~ x0 + x1 + x2", data).mle().robust()
    small = bl.Model("y ~ I(x0 - x1)", data, offset="0.3 * x2").mle()
    peer = smf.ols("y ~ x0 + x1 + x2", data).fit(cov_type="HC3").f_test("x0 + x1 = 0, x2 = 0.3")
    test = small.lr_test(large)
    np.testing.assert_allclose([test.statistic, test.p_value], [peer.fvalue, peer.pvalue])
    with pytest.raises(bl.SpecError, match="larger one too"):
        small.robust().lr_test(bl.Model("y ~ x0 + x1 + x2", data).mle())


@pytest.mark.parametrize("family", ["softmax", "ordinal", "cox"])
def test_a_robust_test_of_one_term_uses_its_own_covariance(family):
    model = model_of(family)
    large = model.mle().robust()
    own = [label for label in large.cov.index if label.startswith("x1")]
    coef = large.to_frame().loc[own, "MLE"]
    test = large.lr_test(model.replace(formula="y ~ x0").mle())
    assert test.statistic == pytest.approx(coef @ np.linalg.solve(large.cov.loc[own, own], coef))


def test_a_robust_profile_is_as_wide_as_the_sandwich():
    fit = model_of("poisson", simulate("negative-binomial", 2000)[0]).mle().robust()
    expected = fit.to_frame()[["lower", "upper"]]
    np.testing.assert_allclose(fit.profile_intervals(), expected, atol=0.05 * fit.se.min())


def test_clusters_follow_the_rows_that_were_dropped():
    data = simulate("gaussian")[0].assign(g=np.arange(200) // 5).set_axis(range(500, 700))
    data.loc[[503, 650], "x0"] = np.nan
    fit = model_of("gaussian", data, missing="drop").mle()
    for cluster in (data.g, data.g[::-1], data.g.to_numpy(), data.dropna().g):
        np.testing.assert_allclose(fit.robust(cluster=cluster).se, fit.robust(cluster="g").se)


def test_loo_is_labelled_as_the_rows_are():
    data = simulate("gaussian", 26)[0].set_axis(list("abcdefghijklmnopqrstuvwxyz"))
    data.loc["c", "x0"], data.loc["k", "y"] = np.nan, 40
    pointwise = model_of("gaussian", data, missing="drop").sample(seed=0).loo().pointwise
    assert pointwise.index.equals(data.index.drop("c"))
    assert pointwise["elpd"].idxmin() == "k"


@pytest.mark.parametrize("seed", range(4))
def test_a_profile_lets_nu_run_to_infinity(seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x0": rng.normal(size=60), "y": rng.standard_t(6, 60)})
    limits = model_of("student-nu", data).mle().profile_intervals()
    assert np.isfinite(limits.drop("nu")).all(axis=None)


@pytest.mark.parametrize("terms", [".", "air_flow + water_temp"])
def test_a_profile_survives_students_spike(terms):
    plant, likelihood = bl.datasets.load("stackloss"), {"name": "student", "nu": "estimate"}
    model = bl.Model(f"stack_loss ~ {terms}", plant, likelihood=likelihood)
    fit = model.mle()
    lower, upper = fit.profile_intervals().loc["nu"]
    assert 0 <= lower < fit.extras["nu"] < upper
    fixed = model.replace(likelihood={"name": "student", "nu": upper}).mle()
    assert fit.lr_test(fixed).p_value == pytest.approx(0.05, abs=1e-4)


@pytest.mark.parametrize("prior", ["gaussian", "gauss-gamma", {"name": "gaussian", "scale": 2}])
def test_bayes_factors_ignore_the_units_of_a_precision(prior):
    data = simulate("gaussian-precision", 40)[0]
    plain, factors = model_of("gaussian", data, prior=prior).sample(seed=0), []
    for unit in (1e-4, 1e4):
        rescaled = data.assign(precision=data.precision * unit)
        other = model_of("gaussian-precision", rescaled, prior=prior).sample(seed=0)
        factors.append(bl.compare({"plain": plain, "other": other}).weights("evidence")["plain"])
    assert factors[0] == pytest.approx(factors[1], abs=0.01)


@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_overdispersion_is_remarked_on(family):
    data = simulate(family)[0]
    assert "Overdispersed" not in str(model_of(family, data).mle())
    model = model_of(family, data.assign(y=3 * data.y, trials=3 * data.trials))
    for result in (model.mle(), model.sample(seed=0), model.compare(find_map=False, seed=0)):
        assert "Overdispersed" in str(result)

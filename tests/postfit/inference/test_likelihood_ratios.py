import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from families import FAMILIES, model_of, simulate
from scipy import stats

import bayeslin as bl


def ratio(one, other):
    return one.mle().lr_test(other.mle())


def test_gaussian_profiles_are_exact():
    data = simulate("gaussian", rows=30)[0].assign(x0=lambda rows: rows["x0"] + 20)
    fit = model_of("gaussian", data).mle()
    peer = smf.ols("y ~ x0 + x1", data).fit()
    limits = fit.profile_intervals(0.9)
    np.testing.assert_allclose(limits.iloc[:3], peer.conf_int(0.1), 1e-6)
    np.testing.assert_allclose(limits.iloc[3], np.sqrt(peer.ssr / stats.chi2.ppf([0.95, 0.05], 27)))


def test_logistic_limits_raise_the_deviance_by_the_cutoff():
    data = simulate("bernoulli", rows=40)[0].astype({"y": int})
    X, family = sm.add_constant(data[["x0", "x1"]].to_numpy()), sm.families.Binomial()
    least = sm.GLM(data["y"], X, family).fit().deviance
    for j, limits in enumerate(model_of("bernoulli", data).mle().profile_intervals().values):
        for limit in limits:
            held = sm.GLM(data["y"], np.delete(X, j, 1), family, offset=limit * X[:, j]).fit()
            assert held.deviance - least == pytest.approx(stats.chi2.ppf(0.95, 1), abs=1e-5)


@pytest.mark.parametrize(
    ("family", "extra"),
    [("gaussian", "sigma"), ("weibull", "shape"), ("negative-binomial", "dispersion")],
)
def test_an_extra_fixed_at_its_limit_is_just_rejected(family, extra):
    model = model_of(family)
    for limit in model.mle().profile_intervals().loc[extra]:
        fixed = model.replace(likelihood=FAMILIES[family] | {extra: limit})
        assert ratio(fixed, model).p_value == pytest.approx(0.05, abs=1e-6)


@pytest.mark.parametrize("family", ["ordinal", "softmax", "cox"])
def test_with_many_rows_the_limits_are_walds(family):
    data = simulate(family, rows=1500)[0].assign(x0=lambda rows: rows["x0"] + 3)
    fit = model_of(family, data).mle()
    z = (fit.profile_intervals().to_numpy().T - fit._vector) / fit._spread
    np.testing.assert_allclose(z.T, np.tile([-1.96, 1.96], (len(fit._vector), 1)), atol=0.08)


def test_limits_stop_at_a_bound_or_run_to_infinity():
    counts = pd.DataFrame({"y": [2, 3, 2, 3, 4, 3, 2, 1], "x": range(8)})
    model = bl.Model("y ~ x", counts, likelihood="negative-binomial")
    lower, upper = model.mle().profile_intervals().loc["dispersion"]
    assert lower == 0 < upper < np.inf
    assert ratio(model.replace(likelihood="poisson"), model).p_value == 1
    heavy = model_of("student-nu", simulate("student-nu", rows=150)[0]).mle()
    assert heavy.profile_intervals(0.9999).loc["nu", "upper"] == np.inf


def test_nested_columns_match_statsmodels_in_either_order():
    data = simulate("gaussian", columns=3)[0]
    formulas = "y ~ x0 + x1 + x2", "y ~ I(x0 - x1)"
    large, small = (smf.ols(formula, data).fit() for formula in formulas)
    test = ratio(*(bl.Model(formula, data) for formula in formulas))
    np.testing.assert_allclose([test.statistic, test.p_value, test.df], large.compare_f_test(small))


def test_a_dispersion_of_zero_halves_the_p_value():
    data = simulate("negative-binomial", rows=30)[0]
    test = ratio(model_of("poisson", data), model_of("negative-binomial", data))
    peers = [
        peer("y ~ x0 + x1", data).fit(disp=False) for peer in (smf.poisson, smf.negativebinomial)
    ]
    assert test.statistic == pytest.approx(2 * (peers[1].llf - peers[0].llf), abs=1e-5)
    assert test.p_value == pytest.approx(stats.chi2.sf(test.statistic, 1) / 2)
    assert "bound" in str(test)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"formula": "y ~ I(x0**2)"}, "not nested"),
        ({"formula": "y ~ x0", "offset": "precision"}, "the offset"),
        ({"formula": "y ~ x0", "likelihood": FAMILIES["probit"]}, "not nested"),
        ({"formula": "y ~ x0", "weights": "trials"}, "differ"),
        ({"formula": "y ~ x0", "data": simulate("bernoulli", seed=1)[0]}, "differ"),
        ({"formula": "y ~ x1 + x0"}, "same model"),
    ],
)
def test_fits_that_are_not_nested_are_refused(changes, reason):
    model = model_of("bernoulli")
    with pytest.raises(bl.BayeslinError, match=reason):
        ratio(model, model.replace(**changes))

"""Every family's fits: weights, offsets, recovery, refusals, and agreement with other tools."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from families import FAMILIES, model_of, simulate
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression, QuantileRegressor
from sklearn.svm import SVC
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.othermod.betareg import BetaModel

import bayeslin as bl
from bayeslin.data.design.rows import Observed
from bayeslin.likelihoods import Likelihood
from bayeslin.likelihoods.survival import Baseline

FEATURES = ["x0", "x1"]


def having(fact):
    return [name for name, spec in FAMILIES.items() if fact(Likelihood.parse(spec))]


@pytest.mark.parametrize("family", FAMILIES)
def test_weights_equal_repeated_rows(family):
    data = simulate(family)[0].assign(w=np.random.default_rng(1).integers(0, 4, 200))
    weighted = model_of(family, data, weights="w")
    repeated = model_of(family, data.loc[data.index.repeat(data.w)].reset_index(drop=True))
    likelihood = Likelihood.parse(FAMILIES[family])
    one, other = weighted.map(), repeated.map()
    assert_allclose(one.objective, other.objective, rtol=1e-7)
    assert_allclose(one.coef, other.coef, atol=1e-4 if likelihood.piecewise_linear else 1e-6)
    if likelihood.is_density:
        one, other = weighted.mle(), repeated.mle()
        assert_allclose(one.loglik, other.loglik, rtol=1e-9)
        assert_allclose(one.coef, other.coef, atol=1e-5)
        assert_allclose(one.se, other.se, rtol=1e-4)


@pytest.mark.parametrize("family", having(lambda L: hasattr(L, "levels")))
def test_balanced_weights(family):
    data = simulate(family)[0]
    data["w"] = len(data) / data.y.nunique() / data.groupby("y").y.transform("size")
    fits = [model_of(family, data, weights=weights).map() for weights in ("balanced", "w")]
    assert_allclose(fits[0].coef, fits[1].coef, atol=1e-8)


@pytest.mark.parametrize("family", having(lambda L: L.is_density and not hasattr(L, "reference")))
def test_an_offset_is_a_known_coefficient(family):
    data = simulate(family)[0]
    plain, shifted = model_of(family, data).mle(), model_of(family, data, offset="0.1 * x0").mle()
    assert_allclose(shifted.coef["x0"], plain.coef["x0"] - 0.1, atol=1e-5)
    assert_allclose(shifted.loglik, plain.loglik, rtol=1e-9)


@pytest.mark.parametrize("family", having(lambda L: L.is_density))
def test_simulated_parameters_are_recovered(family):
    data, truth = simulate(family, 8000)
    fit, coef = model_of(family, data).mle(), truth.pop("coef")
    expected = coef[1:].T if coef.ndim == 2 else coef[-len(fit.coef) :]
    assert (np.abs(fit.coef - expected) < 4 * fit.se).to_numpy().all()
    for name, at in fit.extras.items():
        if name in truth:
            assert_allclose(at, truth[name], rtol=0.15)


@pytest.mark.parametrize("link", ["probit", "loglog", "cauchit", "gosset"])
def test_ordinal_with_two_classes_is_bernoulli_under_the_mirrored_link(link):
    data = simulate("bernoulli")[0]
    ordinal, binary = (
        bl.Model("y ~ x0 + x1", data, likelihood={"name": name, "link": at}).mle()
        for name, at in [("ordinal", link), ("bernoulli", link.replace("loglog", "cloglog"))]
    )
    assert_allclose(ordinal.coef, binary.coef[FEATURES], atol=1e-6)
    assert_allclose(ordinal.loglik, binary.loglik)


@pytest.mark.parametrize("family", having(lambda L: L.discrete or "event" in L.role_fields))
def test_a_missing_mle_is_detected(family):
    data = simulate(family)[0]
    low = data.event == 0 if "event" in FAMILIES[family] else data.y == 0
    marked = data.y == 1 if family == "noisy-or" else low
    data["xmark"] = 1.0 * (marked & (data.index % 2 == 0))
    with pytest.raises(bl.NoEstimateError, match="xmark"):
        model_of(family, data).mle()


@pytest.mark.parametrize("family", ["gamma", "beta", "weibull"])
def test_an_exact_fit_leaves_the_extra_no_estimate(family):
    data = simulate(family, 30)[0].assign(event=1)
    odds = np.exp(data.x0)
    data["y"] = odds / (1 + odds) if family == "beta" else odds
    with pytest.raises(bl.NoEstimateError, match="shape|precision"):
        model_of(family, data).mle()


def test_weibull_with_every_event_at_the_last_time_is_improper():
    data = simulate("weibull", 30)[0]
    data["y"] = np.where(data.event, 9.0, np.minimum(data.y, 8))
    with pytest.raises(bl.NoEstimateError, match="shape"):
        model_of("weibull", data, prior="uniform").sample(seed=1)


@pytest.mark.parametrize("family", having(lambda L: not hasattr(L, "reference")))
def test_a_stray_word_is_named_with_its_row(family):
    data = simulate(family)[0].astype({"y": object})
    data.loc[17, "y"] = "oops"
    with pytest.raises(bl.DataError, match=r"'y'.*17.*oops"):
        model_of(family, data)


@pytest.mark.parametrize(
    ("family", "value"),
    [
        *[("poisson", -1), ("negative-binomial", 0.5), ("binomial", 99), ("bernoulli", 2)],
        *[("gamma", 0), ("beta", 1), ("weibull", 0), ("cox", -1), ("huber", np.inf)],
    ],
)
def test_a_response_outside_the_support(family, value):
    data = simulate(family)[0].astype({"y": float})
    data.loc[17, "y"] = value
    with pytest.raises(bl.DataError, match=r"'y'.*17"):
        model_of(family, data)


@pytest.mark.parametrize("slip", ["Yes", "yes "])
def test_a_misspelt_label_is_named(slip):
    data = simulate("bernoulli")[0]
    data["y"] = np.where(data.index == 17, slip, np.where(data.y, "yes", "no"))
    with pytest.raises(bl.DataError, match=f"'{slip}'.*case or spaces"):
        model_of("bernoulli", data)


@pytest.mark.parametrize("dtype", [float, bool, "Int8", "boolean", "category", object, str])
def test_binary_labels_of_any_type(dtype):
    data = simulate("bernoulli")[0]
    fit = model_of("bernoulli", data.astype({"y": dtype})).mle()
    assert_allclose(fit.coef, model_of("bernoulli", data).mle().coef)


@pytest.mark.parametrize("family", ["bernoulli", "cloglog", "loglog", "probit", "poisson"])
def test_rare_events(family):
    data = pd.DataFrame({"y": [0, 1, 0, 1], "x0": [0, 0, 1, 1], "w": [1e7, 2, 1e7, 5]})
    mean = model_of(family, data, weights="w").mle().predict(data)["mean"]
    assert_allclose(mean[1:3], [2 / (1e7 + 2), 5 / (1e7 + 5)], rtol=1e-5)


def glm(link):
    return lambda y, X: sm.GLM(y, X, sm.families.Binomial(getattr(sm.families.links, link)()))


STATSMODELS = {
    "bernoulli": sm.Logit,
    "probit": sm.Probit,
    "cloglog": glm("CLogLog"),
    "loglog": glm("LogLog"),
    "cauchit": glm("Cauchy"),
    "softmax": sm.MNLogit,
    "poisson": sm.Poisson,
    "negative-binomial": sm.NegativeBinomial,
    "beta": BetaModel,
    "ordinal": lambda y, X: OrderedModel(y, X[FEATURES], distr="logit"),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("family", STATSMODELS)
def test_statsmodels_agrees(family):
    data = simulate(family)[0]
    fit, peer = (
        model_of(family, data).mle(),
        STATSMODELS[family](data.y, sm.add_constant(data[FEATURES])),
    )
    start = peer.fit(disp=0).params.to_numpy().ravel("F")
    theirs = peer.fit(start_params=start, method="newton", disp=0)
    assert_allclose(fit.loglik, theirs.llf, rtol=1e-9)
    assert_allclose(fit.coef, theirs.params[: len(fit.coef)], atol=1e-5)
    assert_allclose(fit.se, theirs.bse[: len(fit.coef)], rtol=1e-3)


@pytest.mark.filterwarnings("ignore:'C' was deprecated")
def test_scikit_learn_agrees():
    data, prior = simulate("softmax")[0], {"name": "gaussian", "lam": 2}
    theirs = LogisticRegression(C=0.5, tol=1e-12).fit(data[FEATURES], data.y)
    ours = model_of("softmax", data, prior=prior).map().predict_proba(data)
    assert_allclose(ours, theirs.predict_proba(data[FEATURES]), atol=1e-6)

    data = simulate("hinge")[0]
    theirs = SVC(C=0.5, kernel="linear", tol=1e-9).fit(data[FEATURES], data.y)
    assert_allclose(model_of("hinge", data, prior=prior).map().coef[1:], theirs.coef_[0], atol=1e-4)

    data = simulate("quantile")[0]
    theirs = QuantileRegressor(quantile=0.8, alpha=0).fit(data[FEATURES], data.y)
    assert_allclose(model_of("quantile", data).mle().coef[1:], theirs.coef_, atol=1e-6)


@pytest.mark.parametrize("family", ["cox", "cox-breslow", "cox-strata"])
def test_cox_agrees_with_statsmodels(family):
    data, spec = simulate(family)[0], FAMILIES[family]
    strata = data.stratum if "strata" in spec else None
    peer = sm.PHReg(
        data.y, data[FEATURES], data.event, strata=strata, ties=spec.get("ties", "efron")
    )
    fit, theirs = model_of(family, data).mle(), peer.fit()
    assert_allclose([fit.coef, fit.se], [theirs.params, theirs.bse], rtol=1e-6)
    assert_allclose(fit.loglik, theirs.llf)


def cox_baseline(data, eta, ties="breslow"):
    cox = bl.likelihoods.Cox("event", ties, "stratum")
    y = Observed(cox.observe(data.y, {"event": data.event, "strata": data.stratum}))
    saved = json.dumps(cox.baseline(eta, y, {}).to_dict(), allow_nan=False)
    return cox, y, Baseline.from_dict(json.loads(saved))


@pytest.mark.filterwarnings("ignore:Starting with pandas")
def test_cox_curves_agree_with_lifelines_whatever_the_level_of_eta():
    lifelines = pytest.importorskip("lifelines")
    data = simulate("cox")[0][["y", "event", "stratum", *FEATURES]]
    theirs = lifelines.CoxPHFitter().fit(data, "y", "event", strata="stratum")
    curves = theirs.predict_survival_function(data, np.unique(data.y))[data.index]
    eta = data[FEATURES].to_numpy() @ theirs.params_.to_numpy() + 5000
    cox, y, baseline = cox_baseline(data, eta)
    ours = np.exp(cox.log_survival(eta, curves.index.to_numpy(), y, {}, baseline))
    assert_allclose(ours, curves.T, atol=1e-9)
    assert_allclose(cox.median(eta, y, {}, baseline), theirs.predict_median(data)[data.index])


def test_efrons_baseline_and_an_unseen_stratum():
    data = pd.DataFrame({"y": [1, 1, 2, 3], "event": [1, 1, 0, 0], "stratum": list("aaab")})
    cox, y, baseline = cox_baseline(data, np.zeros(4), "efron")
    curves = cox.log_survival(np.zeros(4), np.array([0.5, 1]), y, {}, baseline)
    assert_allclose(curves[2:], [[0, -1 / 3 - 1 / 2], [0, 0]])
    assert_allclose(cox.median(np.zeros(4), y, {}, baseline), [1, 1, 1, np.inf])
    new = Observed(cox.conditions({"strata": pd.Series(["c"])}))
    with pytest.raises(bl.DataError, match=r"'stratum'.*'c'"):
        cox.median(np.zeros(1), new, {}, baseline)


@pytest.mark.filterwarnings("ignore:Starting with pandas")
def test_weibull_agrees_with_lifelines():
    lifelines = pytest.importorskip("lifelines")
    data = simulate("weibull")[0]
    theirs = lifelines.WeibullAFTFitter().fit(data[["y", "event", *FEATURES]], "y", "event")
    fit = model_of("weibull", data).mle()
    assert_allclose(fit.loglik, theirs.log_likelihood_, rtol=1e-7)
    accelerations = -fit.coef[FEATURES] / fit.extras["shape"]
    assert_allclose(accelerations, theirs.params_["lambda_"][FEATURES], atol=1e-3)


@pytest.mark.parametrize("likelihood", ["bernoulli", "hinge"])
def test_ranking_from_pairs_minimises_the_loss_of_the_differences(likelihood):
    rng = np.random.default_rng(0)
    items = pd.DataFrame({"x": rng.normal(size=30)})
    pairs = np.array([rng.choice(30, 2, replace=False) for _ in range(80)])
    gaps = items.x.to_numpy()[pairs] @ [1, -1]
    swapped = gaps + rng.normal(size=80) < 0
    pairs[swapped], gaps[swapped] = pairs[swapped, ::-1], -gaps[swapped]
    prior = {"name": "gaussian", "lam": 1}
    fit = bl.Model.from_pairs("~ x", items, pairs, likelihood=likelihood, prior=prior).map()
    w = fit.coef["x"] + np.array([0, -1e-3, 1e-3])
    margins = np.outer(w, gaps)
    losses = np.maximum(0, 1 - margins) if likelihood == "hinge" else np.logaddexp(0, -margins)
    objective = losses.sum(axis=1) + w**2 / 2
    assert objective.argmin() == 0
    assert_allclose(fit.objective, objective[0])

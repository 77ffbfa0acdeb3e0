import pickle

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from families import model_of, simulate

import bayeslin as bl

FORMULA = "y ~ x0 + x1"
CLUSTERS = np.arange(200) // 7


def se(fit, *asked, **named):
    return np.ravel(fit.robust(*asked, **named).se, "F")


@pytest.mark.parametrize("kind", ["HC0", "HC1", "HC2", "HC3"])
@pytest.mark.parametrize("family", ["gaussian", "gaussian-precision"])
def test_least_squares_matches_statsmodels(family, kind):
    data = simulate(family)[0].assign(x0=lambda rows: rows["x0"] + 50)
    peer = smf.wls(FORMULA, data, weights=data["precision"] if "precision" in family else 1.0)
    np.testing.assert_allclose(se(model_of(family, data).mle(), kind), peer.fit(cov_type=kind).bse)


@pytest.mark.parametrize(
    ("family", "peer"),
    [
        ("bernoulli", smf.logit),
        ("probit", smf.probit),
        ("poisson", smf.poisson),
        ("softmax", smf.mnlogit),
        ("negative-binomial", smf.negativebinomial),
    ],
)
def test_other_families_match_statsmodels(family, peer):
    data = simulate(family)[0].astype({"y": int})
    rough = peer(FORMULA, data).fit(disp=False).params.to_numpy().ravel("F")
    theirs = peer(FORMULA, data).fit(rough, "newton", cov_type="HC0", tol=1e-12, disp=False)
    ours = se(model_of(family, data).mle(), "HC0")
    np.testing.assert_allclose(ours, np.ravel(theirs.bse, "F")[: len(ours)], rtol=1e-5)


@pytest.mark.parametrize(("family", "peer"), [("gaussian", smf.ols), ("poisson", smf.poisson)])
def test_clusters_match_statsmodels(family, peer):
    data = simulate(family)[0]
    theirs = peer(FORMULA, data).fit(cov_type="cluster", cov_kwds={"groups": CLUSTERS}, disp=False)
    np.testing.assert_allclose(se(model_of(family).mle(), cluster=CLUSTERS), theirs.bse, rtol=1e-6)


def test_logistic_leverage_is_that_of_the_weighted_hat_matrix():
    data = simulate("bernoulli")[0].astype({"y": int})
    peer = smf.glm(FORMULA, data, family=sm.families.Binomial()).fit(tol=1e-13)
    leverage = peer.get_influence().hat_matrix_diag
    steps = peer.model.score_obs(peer.params) / (1 - leverage)[:, None] @ peer.cov_params()
    np.testing.assert_allclose(se(model_of("bernoulli").mle()), np.linalg.norm(steps, axis=0), 1e-6)


def test_cox_influence_is_the_effect_of_a_little_more_weight():
    data = simulate("cox-breslow", rows=25)[0]
    fit = model_of("cox-breslow", data).mle()
    moves = [
        (model_of("cox-breslow", data, weights=1 + 1e-3 * row).mle().coef - fit.coef) / 1e-3
        for row in np.eye(25)
    ]
    np.testing.assert_allclose(se(fit), np.linalg.norm(moves, axis=0), rtol=1e-3)


@pytest.mark.parametrize("clustered", [False, True])
@pytest.mark.parametrize("family", ["gaussian", "ordinal", "weibull", "cox-strata", "student"])
def test_weights_are_copies(family, clustered):
    data = simulate(family)[0].assign(w=np.resize([1, 3, 2], 200), group=CLUSTERS)
    copies = data.loc[data.index.repeat(data["w"])]
    weighted = se(
        model_of(family, data, weights="w").mle(), None, data["group"] if clustered else None
    )
    copied = se(model_of(family, copies).mle(), None, copies["group"] if clustered else None)
    np.testing.assert_allclose(weighted, copied, rtol=1e-6)


@pytest.mark.parametrize(
    ("family", "prior", "asked", "reason"),
    [
        ("gaussian", "laplace", {}, "sample()"),
        ("laplace", "uniform", {"kind": "HC3"}, "Use 'HC0'"),
        ("cox", "uniform", {"kind": "HC3"}, "Use 'HC0'"),
        ("gaussian", "uniform", {"kind": "hc3"}, "Did you mean 'HC3'"),
        ("gaussian", "uniform", {"cluster": CLUSTERS[1:]}, "each of the 200 rows"),
        ("gaussian", "uniform", {"cluster": np.ones(200)}, "at least 2"),
        ("gaussian", "uniform", {"cluster": np.r_[np.nan, CLUSTERS[1:]]}, "no label"),
    ],
)
def test_what_has_no_sandwich_is_refused(family, prior, asked, reason):
    with pytest.raises(bl.BayeslinError, match=reason):
        se(model_of(family, prior=prior).map(), **asked)


def test_a_leverage_of_one_is_refused():
    data = simulate("gaussian")[0].assign(x2=np.arange(200) == 0)
    with pytest.raises(bl.NoEstimateError, match="leverage of 1"):
        se(model_of("gaussian", data).mle())


def test_a_saved_fit_keeps_its_robust_errors_but_computes_no_others(tmp_path):
    fit = model_of("gaussian").mle().robust(cluster=CLUSTERS)
    fit.save(tmp_path / "fit")
    loaded = bl.load(tmp_path / "fit")
    np.testing.assert_allclose(loaded.se, fit.se)
    assert "29 clusters" in str(loaded)
    with pytest.raises(bl.SpecError, match="not a loaded one"):
        loaded.robust()


def test_a_cluster_may_be_a_column_that_the_formula_does_not_use():
    data = simulate("gaussian")[0].assign(firm=CLUSTERS, w=1.0)
    data.loc[3, "x0"], data.loc[8, "w"] = np.nan, 0
    data.index = data.index // 2
    fit = bl.Model("y ~ x0", data, weights=data["w"].to_numpy(), missing="drop").mle()
    labels = np.delete(CLUSTERS, [3, 8])
    np.testing.assert_array_equal(se(fit, cluster="firm"), se(fit, cluster=labels))
    with pytest.raises(bl.DataError, match="firm"):
        fit.robust(cluster="frim")
    with pytest.raises(bl.SpecError, match="Pass its values"):
        pickle.loads(pickle.dumps(fit)).robust(cluster="firm")

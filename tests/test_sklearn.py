"""The scikit-learn estimators: its own checks, its tools, and its numbers."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import parametrize_with_checks

import bayeslin as bl
from bayeslin.sklearn import BayeslinClassifier, BayeslinRegressor

rng = np.random.default_rng(0)
X = rng.normal(size=(120, 4))
Y = X @ [1, -1, 0, 0] + rng.normal(size=120)
WEIGHTS = rng.integers(0, 4, 120)
TWO = np.where(Y > 0, "yes", "no")
THREE = np.array(["a", "b", "c"])[np.digitize(Y, [-1, 1])]
UNIT = {"name": "gaussian", "sigma": 1}


@parametrize_with_checks(
    [BayeslinRegressor(), BayeslinRegressor(estimate="posterior", draws=20), BayeslinClassifier()]
)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("matrix", [np.asarray, sparse.csc_array])
@pytest.mark.parametrize(
    ("ours", "peer", "y"),
    [
        (BayeslinRegressor(estimate="mle"), linear_model.LinearRegression(tol=1e-12), Y),
        (BayeslinRegressor(lam=7), linear_model.Ridge(7, tol=1e-12), Y),
        (
            BayeslinRegressor(UNIT, "laplace", lam=20, fit_intercept=False),
            linear_model.Lasso(20 / WEIGHTS.sum(), fit_intercept=False, tol=1e-12),
            Y,
        ),
        (
            BayeslinRegressor("poisson", lam=3),
            linear_model.PoissonRegressor(alpha=3 / WEIGHTS.sum(), tol=1e-12),
            np.round(Y**2),
        ),
    ],
)
def test_regressors_agree(ours, peer, y, matrix):
    ours.fit(matrix(X), y, WEIGHTS), peer.fit(X, y, WEIGHTS)
    assert_allclose([ours.intercept_, *ours.coef_], [peer.intercept_, *peer.coef_], atol=1e-6)
    assert_allclose(ours.predict(matrix(X)), peer.predict(X), atol=1e-5)


@pytest.mark.parametrize(("y", "name"), [(TWO, "bernoulli"), (THREE, "softmax")])
def test_the_classifier_is_logistic_regression(y, name):
    ours = BayeslinClassifier(lam=1).fit(X, y, WEIGHTS)
    peer = linear_model.LogisticRegression(tol=1e-12, solver="newton-cg").fit(X, y, WEIGHTS)
    assert ours.fit_._info.likelihood.name == name
    assert_allclose(ours.predict_proba(X), peer.predict_proba(X), atol=1e-6)
    assert_allclose(ours.coef_, peer.coef_ - (name == "softmax") * peer.coef_[0], atol=1e-6)
    assert_array_equal(ours.predict(X), peer.predict(X))


@pytest.mark.parametrize(
    ("likelihood", "y"),
    [
        ({"name": "bernoulli", "event": "no"}, TWO),
        ({"name": "bernoulli", "link": "cloglog"}, TWO),
        ("softmax", TWO),
        ("hinge", TWO),
        ({"name": "softmax", "reference": "b", "levels": ["c", "b", "a"]}, THREE),
        ({"name": "ordinal", "levels": ["c", "b", "a"]}, THREE),
        ("multiclass-hinge", THREE),
    ],
)
def test_every_classifier_decides_as_its_fit_does(likelihood, y):
    ours = BayeslinClassifier(likelihood, lam=1).fit(X, y)
    assert_array_equal(ours.predict(X), ours.fit_.classify(X))
    assert hasattr(ours, "predict_proba") == ("hinge" not in str(likelihood))
    if hasattr(ours, "predict_proba"):
        assert_allclose(ours.predict_proba(X), ours.fit_.predict_proba(X)[ours.classes_])


def test_a_posterior_is_seeded_and_decides_by_its_predictive():
    first, second = (
        BayeslinClassifier(estimate="posterior", random_state=1).fit(X, TWO) for _ in range(2)
    )
    assert isinstance(first.fit_, bl.Posterior)
    assert_array_equal(first.predict_proba(X), second.predict_proba(X))
    assert_array_equal(first.predict(X), first.fit_.classify(X))


def test_a_grid_over_the_prior_and_its_strength():
    pipeline = make_pipeline(StandardScaler(), BayeslinClassifier())
    grid = {
        "bayeslinclassifier__prior": ["gaussian", bl.priors.Laplace()],
        "bayeslinclassifier__lam": [1, 1e4],
    }
    search = GridSearchCV(pipeline, grid, scoring="neg_log_loss", cv=3, error_score="raise")
    assert search.fit(X, TWO).best_params_["bayeslinclassifier__lam"] == 1
    assert len(set(search.cv_results_["mean_test_score"])) == 4


@pytest.mark.parametrize(
    ("estimator", "words"),
    [
        (BayeslinRegressor("bernoulli"), "needs BayeslinClassifier"),
        (BayeslinClassifier("poisson"), "needs BayeslinRegressor"),
        (BayeslinRegressor(estimate="mean"), "Unknown estimate"),
    ],
)
def test_mistakes_are_named(estimator, words):
    with pytest.raises(bl.SpecError, match=words):
        estimator.fit(X, Y > 0)


@pytest.mark.parametrize(("kind", "y"), [(BayeslinRegressor, Y), (BayeslinClassifier, THREE)])
def test_the_fit_matches_a_frames_columns_by_name(kind, y, tmp_path):
    frame = pd.DataFrame(X, columns=list("abcd"))
    fit = kind().fit(frame, y).fit_
    fit.save(tmp_path / "fit.nc")
    for each in (fit, bl.load(tmp_path / "fit.nc")):
        assert_allclose(each.predict(frame[list("dcab")])["mean"], fit.predict(X)["mean"])
    with pytest.raises(bl.DataError, match="'a'"):
        fit.predict(frame.rename(columns={"a": "z"}))


@pytest.mark.parametrize(
    ("estimator", "expected"),
    [
        (BayeslinRegressor("student"), set()),
        (BayeslinRegressor("misspelt"), set()),
        (BayeslinRegressor("poisson"), {"positive y"}),
        (BayeslinClassifier(), set()),
        (BayeslinClassifier("ordinal"), set()),
        (BayeslinClassifier("hinge"), {"two classes"}),
        (BayeslinClassifier("noisy-or"), {"two classes", "positive X"}),
    ],
)
def test_the_tags_follow_the_likelihood(estimator, expected):
    tags = get_tags(estimator)
    limits = {
        "positive X": tags.input_tags.positive_only,
        "positive y": tags.target_tags.positive_only,
        "two classes": tags.classifier_tags and not tags.classifier_tags.multi_class,
    }
    assert {name for name, holds in limits.items() if holds} == expected


@pytest.mark.parametrize("kind", ["frequency", "sampling"])
def test_the_kind_of_weights_reaches_the_model(kind):
    ours = BayeslinRegressor(estimate="mle", weight_type=kind).fit(X, Y, WEIGHTS)
    assert_allclose(
        ours.fit_.se, bl.Model.from_arrays(X, Y, weights=WEIGHTS, weight_type=kind).mle().se
    )


def test_a_truncated_regressor_predicts_as_its_fit_does():
    seen = Y > 0
    ours = BayeslinRegressor({"name": "gaussian", "truncate_below": 0}, estimate="mle")
    ours.fit(X[seen], Y[seen])
    assert_allclose(ours.predict(X), ours.fit_.predict(X)["mean"])

import json

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from families import model_of, simulate
from matplotlib.figure import Figure
from sklearn.linear_model import Lasso, LogisticRegression, RidgeCV

import bayeslin as bl
from bayeslin.data.design.matrix import Design
from bayeslin.data.design.rows import Observed, Rows
from bayeslin.tuning import Tuning
from bayeslin.tuning.batched_folds import BatchedFolds
from bayeslin.tuning.folds import Folds

LASSO = {"name": "laplace", "lam": "cv", "folds": 3}
RIDGE = {"name": "gaussian", "lam": "cv"}


def sparse_signal(rows, columns, noise=1.0):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(rows, columns))
    return X, 5 + X[:, :3] @ [3, -2, 2] + noise * rng.normal(size=rows)


def splits(rows, size, strata=None):
    numbered = Rows(Design(np.zeros((rows, 0))), Observed({"y": np.arange(rows)}))
    folds = Folds(numbered, size, strata)
    return [(folds.training(k).y["y"], folds.held_out(k).y["y"]) for k in range(size)]


@pytest.mark.parametrize("columns", [8, 80], ids=["cross-products", "refits"])
def test_the_lasso_curve_is_the_error_of_refitting_each_fold(columns):
    X, y = sparse_signal(60, columns)
    tuning = bl.Model.from_arrays(X, y, prior=LASSO).tuning
    errors = []
    for train, test in splits(60, 3):
        peer = Lasso(tuning.effective / len(train), tol=1e-13, max_iter=100_000)
        errors.append(np.mean((y[test] - peer.fit(X[train], y[train]).predict(X[test])) ** 2))
    best = tuning.curve.loc[tuning.lam]
    assert best.iloc[0] == tuning.scores.min() == pytest.approx(np.mean(errors))
    assert best["se"] == pytest.approx(np.std(errors, ddof=1) / np.sqrt(3))


def test_the_logistic_curve_is_the_log_loss_on_stratified_folds():
    data = simulate("bernoulli", rows=90)[0]
    X, y = data[["x0", "x1"]].to_numpy(), data["y"].to_numpy(int)
    tuning, loss = model_of("bernoulli", data, prior=RIDGE | {"folds": 3}).tuning, 0
    for train, test in splits(90, 3, y):
        assert abs(y[test].sum() - y.sum() / 3) < 1
        scaled = X / np.sqrt(tuning.lam)  # The default penalty is lam = 1.
        peer = LogisticRegression(tol=1e-10).fit(scaled[train], y[train])
        loss -= peer.predict_log_proba(scaled[test])[np.arange(len(test)), y[test]].sum()
    assert tuning.scores.min() == pytest.approx(loss / 90)


def test_cox_is_scored_by_what_each_fold_adds_to_the_partial_likelihood():
    data = simulate("cox-breslow", rows=60)[0]
    tuning, loss = model_of("cox-breslow", data, prior=LASSO).tuning, 0

    def partial_loss(rows, coef):
        eta, time = rows[["x0", "x1"]].to_numpy() @ coef, rows["y"].to_numpy()
        return rows["event"] @ (np.log((time >= time[:, None]) @ np.exp(eta)) - eta)

    for train, _ in splits(60, 3, data["event"].to_numpy()):
        prior = {"name": "laplace", "lam": tuning.lam}
        coef = model_of("cox-breslow", data.iloc[train], prior=prior).map().coef.to_numpy()
        loss += partial_loss(data, coef) - partial_loss(data.iloc[train], coef)
    assert tuning.scores.min() == pytest.approx(loss / 60)


@pytest.mark.parametrize("columns", [5, 70, 300])
def test_ridge_leaves_one_out_exactly(columns):
    X, y = sparse_signal(40, columns)
    tuning = bl.Model.from_arrays(X, y, prior=RIDGE).tuning
    peer = RidgeCV(tuning.lams * tuning.held["sigma"] ** 2, store_cv_results=True).fit(X, y)
    np.testing.assert_allclose(tuning.scores, peer.cv_results_.mean(axis=0), rtol=1e-6)
    assert tuning.effective == pytest.approx(peer.alpha_)
    conjugate = bl.Model.from_arrays(X, y, prior={"name": "gauss-gamma", "lam": "cv"}).map()
    np.testing.assert_allclose(conjugate.coef.iloc[1:], peer.coef_, atol=1e-7)


@pytest.mark.parametrize("columns", [8, 80], ids=["cross-products", "refits"])
def test_a_weighted_row_is_held_out_whole(columns):
    (X, y), weights = sparse_signal(60, columns), np.resize([1, 3, 2, 9], 60)
    tuning, loss = bl.Model.from_arrays(X, y, prior=LASSO, weights=weights).tuning, 0
    for train, test in splits(60, 3):
        peer = Lasso(tuning.effective / weights[train].sum(), tol=1e-13, max_iter=100_000)
        peer.fit(X[train], y[train], weights[train])
        loss += weights[test] @ (y[test] - peer.predict(X[test])) ** 2
    assert tuning.scores.min() == pytest.approx(loss / weights.sum())


@pytest.mark.parametrize("columns", [5, 70])
def test_ridge_leaves_out_a_weighted_row_whole(columns):
    (X, y), weights = sparse_signal(40, columns), np.resize([1, 3, 2, 9], 40)
    tuning = bl.Model.from_arrays(X, y, prior=RIDGE, weights=weights).tuning
    peer = RidgeCV(tuning.lams * tuning.held["sigma"] ** 2, store_cv_results=True)
    errors = peer.fit(X, y, weights).cv_results_.sum(axis=0) / weights.sum()
    np.testing.assert_allclose(tuning.scores, errors, rtol=1e-6)


@pytest.mark.parametrize("likelihood", ["gaussian", "bernoulli"])
def test_copies_of_a_row_do_not_vouch_for_noise(likelihood):
    rng = np.random.default_rng(0)
    X, y, weights = rng.normal(size=(60, 40)), rng.integers(2, size=60), rng.integers(1, 6, 60)
    prior = {"name": "laplace", "lam": "cv"}
    fit = bl.Model.from_arrays(X, y, likelihood=likelihood, prior=prior, weights=weights).map()
    assert (fit.coef != 0).sum() <= 10


def test_one_standard_error_picks_the_strongest_penalty_within_reach_of_the_best():
    X, y = sparse_signal(80, 10)
    best = bl.Model.from_arrays(X, y, prior=LASSO).tuning
    frugal = bl.Model.from_arrays(X, y, prior=LASSO | {"rule": "1se"}).tuning
    within = best.lams[best.scores <= best.curve.loc[best.lam].sum()]
    assert frugal.lam == within.max() > best.lam


@pytest.mark.parametrize("lam", ["cv", "evidence"])
@pytest.mark.parametrize("name", ["gaussian", "laplace"])
def test_a_mode_comes_back_when_the_columns_can_interpolate(name, lam):
    X, y = sparse_signal(50, 70)
    with pytest.raises(bl.NoEstimateError, match="no joint mode"):
        bl.Model.from_arrays(X, y, prior={"name": name, "scale": 10}).map()
    model = bl.Model.from_arrays(X, y, prior={"name": name, "lam": lam})
    fit = model.map()
    assert set(fit.coef.iloc[1:].abs().nlargest(3).index) == {"x0", "x1", "x2"}
    assert 0.2 < fit.tuning.held["sigma"] < 3
    assert fit.tuning.effective == pytest.approx(fit.tuning.lam * fit.tuning.held["sigma"] ** 2)
    assert model.spec.prior.lam == lam
    again = bl.Model.from_spec(fit._info.spec, (X, y)).map()
    assert again.tuning is None
    np.testing.assert_allclose(again.coef, fit.coef, atol=1e-9)


@pytest.mark.parametrize("lam", ["cv", "evidence"])
@pytest.mark.parametrize("name", ["gaussian", "laplace"])
@pytest.mark.parametrize("noise", [1.0, 1e-4])
def test_the_scale_is_recovered_and_units_do_not_matter(name, lam, noise):
    X, y = sparse_signal(300, 4, noise)
    prior = {"name": name, "lam": lam, "standardize": True}
    fit = bl.Model.from_arrays(X, y, prior=prior).map()
    assert fit.tuning.held["sigma"] == pytest.approx(noise, rel=0.15)
    units = np.array([1e-5, 1, 1e6, 3])
    other = bl.Model.from_arrays(X * units, y * 1e7, prior=prior).map()
    np.testing.assert_allclose(
        other.coef.iloc[1:] * units / 1e7, fit.coef.iloc[1:], atol=noise / 1e3
    )


@pytest.mark.parametrize("family", ["laplace", "student", "huber"])
def test_a_robust_scale_is_near_the_truth(family):
    model = model_of(family, simulate(family, rows=300)[0], prior=LASSO)
    assert [*model.tuning.held.values()] == [pytest.approx(0.8, rel=0.25)]
    np.testing.assert_allclose(model.map().coef, model.mle().coef, atol=0.1)


def test_separated_rows_and_a_class_of_one_are_cross_validated():
    x = np.linspace(-1, 1, 21)
    data = pd.DataFrame({"x": x, "y": np.r_[["a"] * 10, ["b"] * 10, ["c"]]})
    fit = bl.Model("y ~ x", data, likelihood="softmax", prior=RIDGE | {"folds": 3}).map()
    assert fit.coef.loc["x", "b"] > 1


def test_a_term_can_be_tuned_while_the_rest_stay_flat():
    data = simulate("gaussian")[0].assign(g=np.resize(list("abcdefg"), 200))
    model = bl.Model("y ~ x0 + x1 + g", data, prior="uniform", prior_on={"g": RIDGE})
    assert "lam by 'cv'" in str(model)
    assert (
        model.map().coef.filter(like="g[").abs().max()
        < model.mle().coef.filter(like="g[").abs().max()
    )
    with pytest.raises(bl.SpecError, match="One lam"):
        model.replace(prior=LASSO)


def test_every_verb_shares_one_choice():
    model = model_of("gaussian", prior=RIDGE)
    comparison = model.compare(find_map=False, seed=0)
    assert comparison.map.tuning is comparison.posterior.tuning is model.tuning
    assert comparison.posterior._info.spec.prior.lam == model.tuning.lam
    assert comparison.posterior.extras["sigma"] == pytest.approx(model.tuning.held["sigma"], 0.05)
    assert "sigma" in comparison.to_frame().index
    assert f"lam = {model.tuning.lam:.4g}" in str(model)


def test_dask_rows_are_reduced_where_the_loss_is_quadratic():
    data = simulate("gaussian", rows=300)[0]
    parts = dd.from_pandas(data, npartitions=2)
    assert model_of("gaussian", parts, prior=RIDGE).tuning.lam == pytest.approx(
        model_of("gaussian", data, prior=RIDGE).tuning.lam
    )
    assert model_of("gaussian", parts, prior=LASSO).tuning.scores.min() == pytest.approx(
        model_of("gaussian", data, prior=LASSO).tuning.scores.min(), rel=0.05
    )
    with pytest.raises(bl.SpecError, match="Cross-validation"):
        model_of("huber", parts, prior=LASSO).map()


def test_the_record_round_trips_and_plots():
    tuning = model_of("gaussian", prior=LASSO).tuning
    again = Tuning.from_dict(json.loads(json.dumps(tuning.to_dict())))
    assert str(again) == str(tuning)
    pd.testing.assert_frame_equal(again.curve, tuning.curve)
    np.testing.assert_array_equal(
        again.plot(Figure().subplots()).lines[0].get_ydata(), tuning.scores
    )


@pytest.mark.parametrize("prior", ["gaussian", "laplace"])
@pytest.mark.parametrize("family", ["bernoulli", "binomial-cloglog", "poisson", "softmax"])
def test_folds_fitted_together_score_as_they_do_alone(family, prior, monkeypatch):
    data = simulate(family, 150)[0].assign(x1=lambda frame: 1.0 * (frame.index < 3))
    settings = {"prior": {"name": prior, "lam": "cv", "folds": 4}, "weights": 1 + data.index % 2}
    together = model_of(family, data, **settings).map().tuning
    monkeypatch.setattr(BatchedFolds, "takes", lambda *_: False)
    alone = model_of(family, data, **settings).map().tuning
    np.testing.assert_allclose(together.scores, alone.scores, rtol=1e-7)

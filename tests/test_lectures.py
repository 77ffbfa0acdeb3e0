"""The claims of two lectures, on MLE and MAP and on logistic regression, each as a test."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special

import bayeslin as bl

pytestmark = pytest.mark.filterwarnings("error")

rng = np.random.default_rng(0)
N = 80
X = rng.normal(size=(N, 3))
ETA = X @ [1.0, -0.5, 0]
Y = ETA + rng.normal(size=N)
SIGNS = np.where(rng.random(N) < special.expit(ETA), 1, -1)
CLASSES = np.digitize(Y, [-0.6, 0.6])
COUNTS = rng.poisson(np.exp(ETA / 2))
TIMES, DIED = rng.exponential(np.exp(-ETA / 2)), rng.random(N) < 0.7
UNIT = {"name": "gaussian", "sigma": 1}
SEPARABLE = np.array([-2.0, -1, 1, 2]), [0, 0, 1, 1]


def ridge(lam):
    return {"name": "gaussian", "lam": lam}


def model(y, X=X, **settings):
    return bl.Model.from_arrays(X, y, **{"intercept": False, **settings})


def minimiser(loss, size=3):
    options = {"xatol": 1e-9, "fatol": 1e-12, "maxiter": 20_000, "maxfev": 20_000}
    return optimize.minimize(loss, np.full(size, 0.1), method="Nelder-Mead", options=options).x


def binary(link):
    return {"name": "bernoulli", "link": link}


@pytest.mark.parametrize(
    ("likelihood", "y", "loss"),
    [
        (UNIT, Y, lambda z: (z - Y) ** 2 / 2 + np.log(2 * np.pi) / 2),
        ({"name": "laplace", "scale": 1}, Y, lambda z: np.abs(z - Y) + np.log(2)),
        ("bernoulli", SIGNS, lambda z: np.logaddexp(0, -SIGNS * z)),
        (binary("probit"), SIGNS, lambda z: -special.log_ndtr(SIGNS * z)),
        (
            binary("cloglog"),
            SIGNS,
            lambda z: np.where(SIGNS > 0, -np.log(-np.expm1(-np.exp(z))), np.exp(z)),
        ),
        ("poisson", COUNTS, lambda z: np.exp(z) - COUNTS * z + special.gammaln(COUNTS + 1)),
        ({"name": "exponential", "event": DIED}, TIMES, lambda z: TIMES * np.exp(z) - DIED * z),
    ],
)
def test_every_loss_is_its_likelihoods_negative_log(likelihood, y, loss):
    fit = model(y, likelihood=likelihood).mle()
    assert -fit.loglik == pytest.approx(loss(X @ fit.coef).sum())
    assert_allclose(fit.coef, minimiser(lambda w: loss(X @ w).sum()), atol=1e-5)


def test_the_softmax_loss_is_its_likelihoods_negative_log():
    fit = model(CLASSES, likelihood="softmax").mle()
    z = np.c_[np.zeros(N), X @ fit.coef.to_numpy()]
    assert -fit.loglik == pytest.approx((special.logsumexp(z, axis=1) - z[range(N), CLASSES]).sum())
    assert_allclose(X.T @ (special.softmax(z, axis=1) - np.eye(3)[CLASSES]), 0, atol=1e-6)


def test_least_squares_solves_the_normal_equations_and_sigma_has_two_estimates():
    fit, Z = model(Y, intercept=True).mle(), np.c_[np.ones(N), X]
    assert_allclose(Z.T @ Z @ fit.coef, Z.T @ Y)
    rss = np.sum((Y - Z @ fit.coef) ** 2)
    assert_allclose([fit.extras["sigma"] ** 2, fit.residual_se**2], [rss / N, rss / (N - 3 - 1)])


@pytest.mark.parametrize(
    ("likelihood", "prior", "objective"),
    [
        (UNIT, "gaussian", lambda w: np.sum((X @ w - Y) ** 2) / 2 + 9 / 2 * w @ w),
        (UNIT, "laplace", lambda w: np.sum((X @ w - Y) ** 2) / 2 + 9 * np.abs(w).sum()),
        ({"name": "laplace", "scale": 1}, "gaussian", lambda w: sum(abs(X @ w - Y)) + 4.5 * w @ w),
    ],
)
def test_every_regulariser_is_its_priors_negative_log(likelihood, prior, objective):
    fit = model(Y, likelihood=likelihood, prior={"name": prior, "lam": 9}).map()
    assert_allclose(fit.coef, minimiser(objective), atol=1e-4)


def test_sigma_changes_the_map_but_not_the_mle():
    narrow, wide = (model(Y, likelihood=UNIT | {"sigma": s}, prior=ridge(5)) for s in (1, 3))
    assert_allclose(narrow.mle().coef, wide.mle().coef)
    assert_allclose(wide.map().coef, model(Y, likelihood=UNIT, prior=ridge(5 * 9)).map().coef)
    assert np.linalg.norm(wide.map().coef) < 0.8 * np.linalg.norm(narrow.map().coef)


def test_the_priors_pull_vanishes_and_the_mle_finds_the_truth_as_n_grows():
    rng, pulls = np.random.default_rng(1), []
    x = rng.normal(size=50_000)
    y = rng.random(50_000) < special.expit(x)
    for n in (500, 5000, 50_000):
        both = model(y[:n], x[:n], likelihood="bernoulli", prior=ridge(5))
        pulls.append(both.mle().coef["x0"] - both.map().coef["x0"])
    assert_allclose(np.divide(pulls[:-1], pulls[1:]), 10, rtol=0.4)
    assert both.mle().coef["x0"] == pytest.approx(1, abs=0.04)


def test_heavier_tails_resist_outliers_better():
    spoilt = Y + 300 * (np.arange(N) == np.argsort(X[:, 0])[-5])
    shift = {
        name: np.linalg.norm(
            model(spoilt, likelihood=name).mle().coef - model(Y, likelihood=name).mle().coef
        )
        for name in ("gaussian", "laplace", "student")
    }
    assert max(shift["laplace"], shift["student"]) < shift["gaussian"] / 20


def test_students_loss_is_not_convex_and_the_logistic_loss_is():
    def curvature(fit, new, y):
        return np.diff([fit.score([[x]], [y], metric="log_loss") for x in new], 2)

    grid = np.linspace(-12, 12, 25)
    assert curvature(model(Y, X[:, 0], likelihood="student").mle(), grid, 0).min() < -0.01
    assert curvature(model(SIGNS, X[:, 0], likelihood="bernoulli").mle(), grid, 1).min() > 0


def test_weights_diverge_on_separable_data_and_a_prior_stops_them():
    x, y = SEPARABLE
    with pytest.raises(bl.NoEstimateError, match="separated"):
        model(y, x, likelihood="bernoulli").mle()
    fits = [
        model(y, x, likelihood="bernoulli", prior=ridge(10.0**-k)).map() for k in range(0, 9, 2)
    ]
    assert (np.diff([fit.coef["x0"] for fit in fits]) > 2).all()


def test_the_offset_is_not_regularised():
    fit = model(SIGNS, likelihood="bernoulli", prior=ridge(1e9), intercept=True).map()
    assert_allclose(fit.coef, [special.logit(np.mean(SIGNS > 0)), 0, 0, 0], atol=1e-6)


def test_the_log_odds_are_linear_and_so_is_the_decision_rule():
    fit = model(SIGNS, likelihood="bernoulli").mle()
    chances = fit.predict_proba(X)
    assert_allclose(np.log(chances[1] / chances[-1]), X @ fit.coef)
    assert (fit.classify(X) == np.sign(X @ fit.coef)).all()


def test_softmax_with_two_classes_is_logistic():
    softmax, logistic = (model(SIGNS, likelihood=name).mle() for name in ("softmax", "bernoulli"))
    assert_allclose(softmax.coef[1], logistic.coef, atol=1e-7)


@pytest.mark.parametrize("link", ["logit", "probit", "cauchit", "cloglog"])
def test_only_the_extreme_value_link_is_asymmetric(link):
    chances = model(SIGNS, likelihood=binary(link)).mle().predict_proba(X)[1]
    swapped = model(-SIGNS, likelihood=binary(link)).mle().predict_proba(X)[-1]
    assert (
        np.abs(chances - swapped).max() > 0.2
        if link == "cloglog"
        else np.allclose(chances, swapped)
    )


def test_probit_is_very_like_logistic():
    logit, probit = (model(SIGNS, likelihood=binary(link)).mle() for link in ("logit", "probit"))
    assert_allclose(logit.predict_proba(X), probit.predict_proba(X), atol=0.02)


def test_the_hinge_is_the_shortfall_of_a_log_probability_ratio():
    fit = model(SIGNS, likelihood="hinge", prior=ridge(2)).map()
    right = special.expit(SIGNS * (X @ fit.coef))
    shortfall = np.maximum(0, np.log(np.e) - np.log(right / (1 - right)))
    assert fit.objective == pytest.approx(shortfall.sum() + fit.coef @ fit.coef)


@pytest.mark.parametrize(("rule", "combine"), [("sum", np.sum), ("max", np.max)])
def test_multiclass_hinges_come_from_softmax_ratios(rule, combine):
    likelihood = {"name": "multiclass-hinge", "rule": rule}
    fit = model(CLASSES, likelihood=likelihood, prior=ridge(2)).map()
    W = np.c_[np.zeros(3), fit.coef]
    W -= W.mean(axis=1, keepdims=True)
    logs = special.log_softmax(X @ W, axis=1)
    shortfalls = np.maximum(0, 1 - (logs[range(N), CLASSES, None] - logs)) * (
        1 - np.eye(3)[CLASSES]
    )
    assert fit.objective == pytest.approx(combine(shortfalls, axis=1).sum() + np.sum(W**2))


def test_ranking_is_a_hinge_on_differences():
    pairs = np.array([(i, i + 1) if Y[i] > Y[i + 1] else (i + 1, i) for i in range(N - 1)])
    items = pd.DataFrame(X, columns=["a", "b", "c"])
    fit = bl.Model.from_pairs("~ .", items, pairs, likelihood="hinge", prior=ridge(2)).map()
    margins = (X[pairs[:, 0]] - X[pairs[:, 1]]) @ fit.coef
    assert fit.objective == pytest.approx(np.maximum(0, 1 - margins).sum() + fit.coef @ fit.coef)


def test_huber_approaches_the_absolute_value():
    def error(likelihood):
        return np.abs(X @ model(Y, likelihood=likelihood).mle().coef - Y).sum()

    deltas = np.array([1, 0.1, 0.01])
    hubers = [error({"name": "huber", "delta": delta, "sigma": 1}) for delta in deltas]
    gaps = np.subtract(hubers, error("laplace"))
    assert (np.diff(gaps) < 0).all()
    assert 0 <= gaps[-1] < 0.02


def test_log_sum_exp_approaches_the_maximum():
    fit = model(CLASSES, likelihood="softmax").mle()
    z = np.c_[np.zeros(N), X @ fit.coef.to_numpy()]
    limit = np.mean(z.max(axis=1) - z[range(N), CLASSES])
    for stretch in (1, 10, 100):
        assert 0 < fit.score(stretch * X, CLASSES) / stretch - limit < np.log(3) / stretch


@pytest.mark.parametrize(("solver", "error"), [("gradient-descent", 1e-6), ("sgd", 1e-3)])
def test_gradient_methods_find_a_convex_objectives_minimum(solver, error):
    convex = model(SIGNS, likelihood="bernoulli", prior=ridge(1))
    assert_allclose(convex.map(solver=solver).coef, convex.map().coef, atol=error)


def test_l1_selects_features_and_l2_does_not():
    lasso, both = (
        model(Y, likelihood=UNIT, prior={"name": name, "lam": 20}).map().coef
        for name in ("laplace", "gaussian")
    )
    assert (lasso != 0).tolist() == [True, True, False]
    assert (both != 0).all()


def test_l0_charges_for_each_feature():
    def objective(used):
        Z = X[:, list(used)]
        return np.sum((Y - Z @ np.linalg.lstsq(Z, Y)[0]) ** 2) / 2 + 3 * sum(used)

    fit = model(Y, likelihood=UNIT, prior={"name": "l0", "lam": 3}).map()
    assert tuple(fit.coef != 0) == min(product([False, True], repeat=3), key=objective)


def test_regularising_and_averaging_tame_an_overfitted_basis():
    rng = np.random.default_rng(2)
    x = np.r_[np.linspace(-1, 1, 14), rng.uniform(-1, 1, 500)]
    data = pd.DataFrame({"x": x, "y": np.sin(2 * x) + rng.normal(0, 0.3, len(x))})
    flexible = bl.Model(
        "y ~ poly(x, 12, raw=True)", data[:14], likelihood=UNIT | {"sigma": 0.3}, prior=ridge(1)
    )
    mle, mode, posterior = (
        fit.score(data[14:], metric="log_loss")
        for fit in (flexible.mle(), flexible.map(), flexible.sample(seed=0))
    )
    assert posterior < mode < mle


def test_weighting_a_class_is_replicating_it():
    weights = np.where(SIGNS > 0, 5, 1)
    weighted = model(SIGNS, likelihood="bernoulli", weights=weights).mle()
    copied = model(SIGNS.repeat(weights), X.repeat(weights, axis=0), likelihood="bernoulli").mle()
    assert_allclose(weighted.coef, copied.coef, atol=1e-7)


def test_ordinal_regression_uses_the_order_and_softmax_ignores_it():
    def logliks(name):
        return [model(y, likelihood=name).mle().loglik for y in (CLASSES, (CLASSES + 1) % 3)]

    assert np.diff(logliks("softmax")) == pytest.approx(0, abs=1e-8)
    assert np.diff(logliks("ordinal")) < -5


def test_naive_bayes_counts_and_laplace_smoothing_is_a_beta_prior():
    words = X > 1
    bayes = bl.NaiveBayes.from_arrays(words, SIGNS, prior={"name": "beta", "a": 2, "b": 2})
    ones, spam = words[SIGNS > 0].sum(axis=0), np.sum(SIGNS > 0)
    assert_allclose(bayes.mle().coef[1], ones / spam)
    assert_allclose(bayes.map().coef[1], (ones + 1) / (spam + 2))


def test_the_likeliest_class_has_the_least_error_of_all_rules():
    x = np.digitize(X[:, 0], [-1, 0, 1])
    errors = [np.mean(np.array(rule)[x] != SIGNS) for rule in product([-1, 1], repeat=4)]
    fit = bl.Counting.from_arrays(x, SIGNS).mle()
    assert fit.score(x, SIGNS, metric="error_rate") == pytest.approx(min(errors))


def test_counting_fails_on_a_new_x_where_a_general_model_does_not():
    bits = np.random.default_rng(3).integers(0, 2, (N + 1, 20))
    with pytest.raises(bl.NoEstimateError, match="never seen"):
        bl.Counting.from_arrays(bits[1:], SIGNS).mle().classify(bits[:1])
    general = model(SIGNS, bits[1:], likelihood="bernoulli").map()
    assert 0 < general.predict_proba(bits[:1]).loc[0, 1] < 1


def test_a_generative_model_learns_sooner_when_its_assumptions_hold():
    rng, y, gains = np.random.default_rng(4), np.arange(1020) % 2, []
    for _ in range(10):
        Z = rng.random((1020, 20)) < 0.35 + 0.3 * y[:, None]
        fits = (
            bl.NaiveBayes.from_arrays(Z[:20], y[:20]),
            model(y[:20], Z[:20], likelihood="bernoulli", intercept=True),
        )
        bayes, logistic = (fit.map().score(Z[20:], y[20:], metric="error_rate") for fit in fits)
        gains.append(logistic - bayes)
    assert np.mean(gains) > 0

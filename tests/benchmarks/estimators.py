"""The scikit-learn estimators beside scikit-learn's own: fit and predict, to the same answer."""

from functools import partial

import numpy as np
from sklearn import linear_model

from bayeslin.sklearn import BayeslinClassifier, BayeslinRegressor
from tests.benchmarks.harness import Row, timed


def race(ours, peer, classes, shape, work):
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape)
    y = X[:, :5].sum(axis=1) / 2 + rng.logistic(size=len(X))
    if classes:
        y = np.digitize(y, np.quantile(y, np.arange(1, classes) / classes))

    def run(estimator):
        return getattr(estimator.fit(X, y), "predict_proba" if classes else "predict")(X)

    (mine, found), (theirs, expected) = (timed(partial(run, each), 0.5, 5) for each in (ours, peer))
    note = f"predictions differ by {np.abs(found - expected).max():.0e}"
    return Row(work, mine, {type(peer).__name__: theirs}, note=note)


def cases():
    for shape in [(1000, 10), (200_000, 50)]:
        lam, logistic = shape[0] / 50, linear_model.LogisticRegression(tol=1e-8, max_iter=1000)
        lasso = BayeslinRegressor({"name": "gaussian", "sigma": 1}, "laplace", lam=lam)
        contests = {
            "Ridge": (BayeslinRegressor(lam=1), linear_model.Ridge(), 0),
            "Lasso": (lasso, linear_model.Lasso(lam / shape[0], tol=1e-8), 0),
            "Bayesian regression": (
                BayeslinRegressor(lam="evidence", estimate="posterior"),
                linear_model.BayesianRidge(),
                0,
            ),
            "Logistic": (BayeslinClassifier(lam=1), logistic, 2),
            "Softmax, 4 classes": (BayeslinClassifier(lam=1), logistic, 4),
        }
        for name, contest in contests.items():
            yield "{}, {:,} × {}".format(name, *shape), partial(race, *contest, shape)

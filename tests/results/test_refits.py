"""Estimators fitted again on folds."""

import numpy as np
import pandas as pd
import pytest

import bayeslin as bl


def test_a_fold_without_an_estimate_leaves_a_note_and_no_score():
    data = pd.DataFrame({"x": np.arange(20.0), "y": [0] * 9 + [1, 0] + [1] * 9})
    comparison = bl.Model("y ~ x", data, likelihood="bernoulli").compare(find_map=False, seed=1)
    report = comparison.cross_validate(2)
    assert report.frame["log_loss"].isna().tolist() == [True, False, False]
    assert report.notes[1].startswith("No MLE without fold")


@pytest.mark.parametrize("pattern", [[1], [1, 3], [0.5, 7.1]])
def test_a_tuned_lam_never_sees_the_fold_that_scores_it(pattern):
    rng, prior = np.random.default_rng(0), {"name": "gaussian", "lam": "cv"}
    folds, weights = np.random.default_rng(0).permutation(30).reshape(-1, 3).T, np.empty(30)
    weights[folds] = np.resize(pattern, 10)
    X = rng.normal(size=(30, 6))
    y = X[:, 0] + rng.normal(size=30)
    model = bl.Model.from_arrays(X, y, prior=prior, weights=weights)
    report = model.compare(find_map=False, draws=50, seed=0).cross_validate(3)
    errors = np.empty(30)
    for test in folds:
        train = np.delete(np.arange(30), test)
        fit = bl.Model.from_arrays(X[train], y[train], prior=prior, weights=weights[train]).map()
        errors[test] = (y[test] - fit.predict(X[test])["mean"]) ** 2
    expected = np.average(errors, weights=weights)
    assert report.frame.loc["MAP", "squared_error"] == pytest.approx(expected, rel=1e-6)

"""Estimators fitted again on folds."""

import numpy as np
import pandas as pd

import bayeslin as bl


def test_a_fold_without_an_estimate_leaves_a_note_and_no_score():
    data = pd.DataFrame({"x": np.arange(20.0), "y": [0] * 9 + [1, 0] + [1] * 9})
    comparison = bl.Model("y ~ x", data, likelihood="bernoulli").compare(find_map=False, seed=1)
    report = comparison.cross_validate(2)
    assert report.frame["log_loss"].isna().tolist() == [True, False, False]
    assert report.notes[1].startswith("No MLE without fold")

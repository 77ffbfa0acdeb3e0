"""Columns of one joined, shuffled or sorted Dask frame stay paired row by row."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayeslin as bl

rng = np.random.default_rng(0)
GROUPS = pd.DataFrame({"k": range(100), "b": rng.normal(size=100)})
ROWS = pd.DataFrame(rng.normal(size=(1000, 3)), columns=["a", "o", "e"]).assign(
    k=rng.integers(0, 100, 1000), w=rng.integers(1, 4, 1000)
)
ROWS["y"] = ROWS.eval("1 + 2 * a + o + 0.01 * e") - 3 * GROUPS["b"].to_numpy()[ROWS["k"]]
WHOLE = ROWS.merge(GROUPS)
REORDERED = {
    "join": lambda: dd.from_pandas(ROWS, 4).merge(dd.from_pandas(GROUPS, 4), on="k"),
    "shuffle": lambda: dd.from_pandas(WHOLE, 4).shuffle("k"),
    "sort": lambda: dd.from_pandas(WHOLE, 4).sort_values("k"),
}


def parts_of(frame):
    X = frame.assign(c=2 * frame["b"])[["a", "c"]].fillna(0)
    return X, frame["y"], {"weights": frame["w"], "offset": frame["o"].clip(-9, 9)}


@pytest.mark.parametrize("how", REORDERED)
def test_fits_predictions_and_scores_are_those_in_memory(how):
    (X, y, roles), (X0, y0, roles0) = parts_of(REORDERED[how]()), parts_of(WHOLE)
    fit = bl.Model.from_arrays(X, y, **roles).mle()
    assert_allclose(fit.coef, bl.Model.from_arrays(X0, y0, **roles0).mle().coef, rtol=1e-8)
    assert fit.score(X, y, **roles) == pytest.approx(fit.score(X0, y0, **roles0))
    predicted = fit.predict(X, offset=roles["offset"])["mean"].compute()
    assert_allclose(np.sort(predicted), np.sort(fit.predict(X0, offset=roles0["offset"])["mean"]))


@pytest.mark.parametrize("how", REORDERED)
def test_predictions_can_be_assigned_to_the_frame(how):
    frame, fit = REORDERED[how](), bl.Model("y ~ a + b", WHOLE, offset="o").mle()
    for roles in ({}, {"offset": frame["o"] + 0}):
        both = frame.assign(mean=fit.predict(frame, **roles)["mean"])[["mean", "y"]].compute()
        assert_allclose(both["mean"], both["y"], atol=0.05)


def test_arrays_made_from_separate_runs_of_a_shuffle_are_refused():
    frame = REORDERED["join"]()
    X = frame[["a", "b"]].to_dask_array(lengths=True)
    for y in (frame["y"].to_dask_array(lengths=True), frame["y"].compute().to_numpy()):
        with pytest.raises(bl.DataError, match="one join, sort or shuffle"):
            bl.Model.from_arrays(X, y)


def test_slices_of_one_array_are_paired():
    both = REORDERED["join"]()[["a", "b", "o", "y"]].to_dask_array(lengths=True)
    fit = bl.Model.from_arrays(both[:, :3], both[:, 3]).mle()
    assert_allclose(fit.coef, [1, 2, -3, 1], atol=0.01)

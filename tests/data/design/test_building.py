"""Least squares on a large table copies it only when it must, and never trusts an edited one."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import bayeslin as bl
from bayeslin.data.design import building
from bayeslin.fitting import user_data


@pytest.fixture
def arrays(monkeypatch):
    for module in (building, user_data):
        monkeypatch.setattr(module, "MOST_CELLS_COPIED", 1000)
    rng = np.random.default_rng(0)
    X = np.c_[rng.lognormal(size=(20_000, 2)) + 1000, rng.random(20_000) < 0.01]
    return X, X @ [1, -2, 3] + rng.normal(size=len(X))


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("role", [None, "weights", "precision", "offset"])
def test_a_borrowed_design_gives_the_textbook_fit(arrays, role, intercept):
    X, y = arrays
    column = 1.0 + np.arange(len(y)) % 3
    given = {"likelihood": {"name": "gaussian", role: column}} if role == "precision" else {}
    given |= {role: column} if role in ("weights", "offset") else {}
    fit = bl.Model.from_arrays(X, y, intercept=intercept, **given).mle()
    root = np.sqrt(column) if role in ("weights", "precision") else np.ones(len(y))
    design = np.c_[np.ones((len(y), int(intercept))), X] * root[:, None]
    target = (y - column * (role == "offset")) * root
    assert_allclose(fit.coef, np.linalg.lstsq(design, target)[0], rtol=1e-7)
    columns, weights = fit._problem.parameters.columns, column if role == "weights" else None
    assert_allclose(columns.mean[-3:], np.average(X, 0, weights))
    assert_allclose(columns.sd[-3:] ** 2, np.cov(X.T, aweights=weights, ddof=0).diagonal(), 1e-6)


def test_the_rows_are_read_again_when_they_are_needed(arrays):
    X, y = arrays
    frame = pd.DataFrame(X).add_prefix("x").assign(y=y)
    design = np.c_[np.ones(len(X)), X - X.mean(axis=0)]
    hat = np.linalg.pinv(design)
    expected = np.linalg.norm(hat * (y - design @ (hat @ y)), axis=1)[1:]
    for model in (bl.Model.from_arrays(X, y), bl.Model("y ~ .", frame)):
        assert_allclose(pickle.loads(pickle.dumps(model)).mle().robust("HC0").se[1:], expected)


@pytest.mark.parametrize(
    ("where", "edit"),
    [
        ((12_345, 1), lambda cell: cell + 1e-6),
        ((7, 2), lambda _: np.nan),
        (slice(10, 12), lambda rows: rows[::-1].copy()),
        (slice(None), np.negative),
    ],
)
def test_an_edit_changes_no_fit_and_is_refused_by_what_needs_the_rows(
    arrays, where, edit, tmp_path
):
    X, y = arrays
    new, model, safe = X[:3].copy(), bl.Model.from_arrays(X, y), bl.Model.from_arrays(X.copy(), y)
    X[where] = edit(X[where])
    for verb, options in {"mle": {}, "map": {}, "sample": {"seed": 0}}.items():
        fit, expected = (getattr(each, verb)(**options) for each in (model, safe))
        # A measure of fit that needs the rows is left out.
        lines = (str(each.summary()).splitlines() for each in (expected, fit))
        right, given = map(set, lines)
        assert given <= right
        assert all(line.startswith("Goodness of fit") for line in right - given)
        fit.save(tmp_path / verb)
        for again in (bl.load(tmp_path / verb), pickle.loads(pickle.dumps(fit))):
            assert_allclose(again.predict(new), expected.predict(new))
    with pytest.raises(bl.DataError, match="changed since"):
        model.mle().robust()


@pytest.mark.parametrize("likelihood", ["gaussian", "huber"])
@pytest.mark.parametrize("edit", ["cell", "swap", "shift", "response", "weights", "sparse"])
def test_replace_never_mixes_edited_data_with_the_original(arrays, likelihood, edit):
    X, y = arrays
    X, weights = sparse.csr_array(X) if edit == "sparse" else X, np.ones(len(y))
    model = bl.Model.from_arrays(X, y, likelihood=likelihood, weights=weights)
    assert_allclose(model.replace(missing="drop").mle().coef, model.mle().coef)
    if edit == "swap":
        X[[0, 8192]] = X[[8192, 0]]
    elif edit == "shift":
        X[:, 0] += 1
    else:
        {"cell": X[:, 1], "response": y, "weights": weights, "sparse": X.data}[edit][5] += 1e-3
    with pytest.raises(bl.DataError, match="changed since"):
        model.replace(missing="drop")
    fresh = bl.Model.from_arrays(X, y, likelihood=likelihood).mle()
    assert_allclose(model.replace(data=(X, y), weights=None).mle().coef, fresh.coef)


def test_least_squares_takes_less_memory_than_a_copy():
    X = np.random.default_rng(0).normal(size=(200_000, 25))
    y = X[:, 0] + np.cos(np.arange(len(X)))
    tracemalloc.start()
    bl.Model.from_arrays(X, y).mle()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes

"""A save that fails or is interrupted, and what a file gives away."""

import os
import signal
import subprocess
import sys

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import bayeslin as bl
from bayeslin.results.storage import archive


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.nc"


def rows(count=60, seed=0):
    rng = np.random.default_rng(seed)
    numbers = {name: rng.normal(size=count) for name in "xy"}
    factors = {"g": np.resize(list("bcd"), count), "h": np.resize(list("uv"), count)}
    return pd.DataFrame(numbers | factors | {"flag": 0.0, "w": np.resize([1, 4], count)})


def changed(frame, at=7, **values):
    frame = frame.copy()
    frame.loc[at, list(values)] = list(values.values())
    return frame


def sample(formula, data, **settings):
    return bl.Model(formula, data, prior="gauss-gamma", **settings).sample(draws=10, seed=0)


def keeps_r_factor(fit, path, **options):
    fit.save(path, **options)
    return "r_factor" in archive.read(path)[1]


@pytest.mark.parametrize("count", [60, 9000])
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize(
    ("formula", "values"),
    [
        ("y ~ x + g", {"g": "z"}),
        ("y ~ x + g", {"g": "a"}),
        ("y ~ x + flag + I(2 * x)", {"flag": 1}),
        ("y ~ x + g", {"x": 1e6}),
    ],
    ids=["level", "reference-level", "collinear", "outlier"],
)
def test_an_r_factor_that_holds_a_lone_row_is_left_out(formula, values, weights, count, path):
    assert keeps_r_factor(sample(formula, rows(count), weights=weights), path)
    fit = sample(formula, changed(rows(count), **values), weights=weights)
    assert not keeps_r_factor(fit, path)
    with pytest.raises(bl.SpecError, match="data=True"):
        bl.load(path).update(rows(5))
    assert keeps_r_factor(fit, path, data=True)
    pd.testing.assert_series_equal(bl.load(path).update(rows(5)).coef, fit.update(rows(5)).coef)


def test_two_rows_of_a_level_are_lone_once_it_has_a_slope(path):
    data = changed(changed(rows(), g="z"), at=8, g="z")
    assert keeps_r_factor(sample("y ~ x + g", data), path)
    assert not keeps_r_factor(sample("y ~ x * g", data), path)
    assert not keeps_r_factor(sample("y ~ x * g", dd.from_pandas(data, npartitions=2)), path)


def test_a_row_stays_lone_through_updates_until_it_has_company(path):
    later = sample("y ~ x + g", changed(rows(), g="z")).update(rows(seed=1))
    assert not keeps_r_factor(later, path)
    assert keeps_r_factor(later, path, data=True)
    loaded = bl.load(path)
    assert not keeps_r_factor(loaded, path)
    assert keeps_r_factor(loaded.update(changed(rows(seed=2), g="z")), path)


def test_an_update_can_bring_a_lone_row(path):
    first = sample("y ~ x + flag", rows())
    assert keeps_r_factor(first.update(rows(seed=1)), path)
    assert not keeps_r_factor(first.update(changed(rows(seed=1), flag=1)), path)


@pytest.mark.parametrize("lone", [False, True])
def test_a_large_array_may_be_reused_for_the_next_batch(lone, path):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(220_000, 10)), rng.normal(size=220_000)
    X[:, 0] = np.arange(len(X)) != 5 if lone else X[:, 0]
    fit, safe = (
        bl.Model.from_arrays(each, y, prior="gauss-gamma").sample(draws=10)
        for each in (X, X.copy())
    )
    X *= 2
    assert keeps_r_factor(fit, path) == keeps_r_factor(safe, path) == (not lone)
    pd.testing.assert_series_equal(fit.update(X[:9], y[:9]).coef, safe.update(X[:9], y[:9]).coef)


@pytest.mark.skipif(os.name != "posix", reason="It needs a POSIX limit on a file's size.")
def test_a_full_disk_is_an_error_that_leaves_the_old_file(path):
    code = """
import resource, bayeslin as bl
fit = bl.Model("stack_loss ~ air_flow", bl.datasets.load("stackloss")).mle()
resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))
try:
    fit.save("fit.nc")
except OSError as error:
    print(error.filename)
"""
    path.write_bytes(b"old")
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=path.parent, capture_output=True, check=True
    )
    assert (done.stdout.strip(), path.read_bytes()) == (b"fit.nc", b"old")
    assert list(path.parent.iterdir()) == [path]


def test_ctrl_c_inside_a_finaliser_still_stops_the_save(path, monkeypatch, request):
    # A shell's background job starts with this signal ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))

    class Interrupter:
        def __del__(self):
            signal.raise_signal(signal.SIGINT)

    def write_group(*_):
        pending.clear()

    pending = [Interrupter()]
    monkeypatch.setattr(archive, "_write_group", write_group)
    with pytest.raises(KeyboardInterrupt):
        bl.Model("y ~ x", rows()).mle().save(path)
    assert not list(path.parent.iterdir())

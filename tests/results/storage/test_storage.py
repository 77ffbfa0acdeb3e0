"""Saving, loading and pickling."""

import json
import pickle
from itertools import product
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from families import FAMILIES, model_of, simulate
from scipy import sparse

import bayeslin as bl
from bayeslin.results.storage import archive

SAVED = Path(__file__).parent / "saved"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.nc"


def assert_same(loaded, fit, new):
    assert repr(loaded) == repr(fit)
    pd.testing.assert_frame_equal(loaded.predict(new), fit.predict(new), check_exact=True)


@pytest.mark.parametrize("family", [*bl.likelihoods.Likelihood.registry, "cox-strata"])
def test_a_point_fit_comes_back(family, path):
    data = simulate(family, rows=100)[0]
    fit = bl.Model("y ~ x0 + x1", data, likelihood=FAMILIES[family]).map()
    fit.save(path)
    assert_same(bl.load(path), fit, data.head(3))
    assert_same(pickle.loads(pickle.dumps(fit)), fit, data.head(3))
    assert bl.load(path)._problem is None
    assert data["x0"].iloc[0].tobytes() not in path.read_bytes()


@pytest.mark.parametrize(
    ("family", "prior"),
    [("gaussian", "gauss-gamma"), ("gaussian", "gaussian"), ("softmax", "gaussian")],
)
def test_a_posterior_comes_back_and_arviz_opens_it(family, prior, path):
    import arviz as az

    data = simulate(family)[0]
    fit = model_of(family, data, prior=prior).sample(seed=1)
    fit.save(path)
    assert_same(bl.load(path), fit, data.head(3))
    assert_same(pickle.loads(pickle.dumps(fit)), fit, data.head(3))
    assert az.from_netcdf(path).posterior["coef"].equals(fit.idata.posterior["coef"])
    if prior == "gauss-gamma":
        assert bl.load(path).log_evidence == fit.log_evidence
        assert bl.load(path).closed_form["precision"].equals(fit.closed_form["precision"])


def test_labels_shares_and_tuning_are_kept(path):
    data = simulate("bernoulli")[0].assign(y=lambda frame: frame["y"] > 0)
    fit = model_of("bernoulli", data, prior={"name": "gaussian", "lam": "evidence"}).map()
    fit.save(path)
    loaded, shares = bl.load(path), {False: 0.9, True: 0.1}
    assert loaded.classify(data, class_shares=shares).equals(
        fit.classify(data, class_shares=shares)
    )
    assert loaded.classify(data).dtype == bool
    assert (loaded.lam, repr(loaded)) == (fit.lam, repr(fit))


@pytest.mark.parametrize("family", ["ordinal", "cox-strata", "sparse", "tuned"])
def test_the_training_rows_are_kept_on_request(family, path):
    if family == "sparse":
        X = sparse.random_array((50, 4), density=0.3, rng=np.random.default_rng(0))
        fit = bl.Model.from_arrays(X, np.arange(50.0), offset=np.ones(50)).map()
    elif family == "tuned":
        fit = model_of("gaussian", prior={"name": "gaussian", "lam": "cv"}).map()
    else:
        fit = model_of(family, weights="trials").map()
    fit.save(path, data=True)
    assert bl.load(path)._problem.objective(fit._solution.theta) == pytest.approx(fit.objective)


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    fit = model_of("gaussian").mle()
    fit.save(path)
    before = path.read_bytes()

    def fail(*_):
        raise OSError("The disk is full.")

    monkeypatch.setattr(archive, "_write_group", fail)
    with pytest.raises(OSError, match="full"):
        fit.save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_a_damaged_file_is_refused(path):
    fit = model_of("gaussian").mle()
    fit.save(path)
    whole = path.read_bytes()
    changed = [whole.replace(at, at[::-1]) for at in (fit._vector[1].tobytes(), b"Least squares")]
    for content in (b"", b"x,y\n1,2\n", whole[: len(whole) // 2], *changed):
        path.write_bytes(content)
        with pytest.raises(bl.DataError, match="damaged"):
            bl.load(path)


def test_a_missing_foreign_or_newer_file_is_refused(path):
    with pytest.raises(bl.DataError, match="no file"):
        bl.load(path)
    h5py.File(path, "w").close()
    with pytest.raises(bl.DataError, match="not a fit saved by bayeslin"):
        bl.load(path)
    model_of("gaussian").mle().save(path)
    with h5py.File(path, "r+") as file:
        file.attrs["bayeslin_format"] = archive.FORMAT + 1
    with pytest.raises(bl.DataError, match="newer"):
        bl.load(path)


def test_a_saved_formula_passes_the_allowlist(path):
    model_of("gaussian").mle().save(path)
    record = archive.read(path)[0]
    record["model"]["encoder"]["formula"] = "y ~ print(x0)"
    archive.write(path, record, {})
    with pytest.raises(bl.SpecError, match="print"):
        bl.load(path)


@pytest.mark.parametrize("name", ["point-1", "posterior-1"])
def test_files_of_format_1_predict_as_they_did(name):
    expected = json.loads((SAVED / "predictions.json").read_text())
    table = bl.load(SAVED / f"{name}.nc").predict(expected["new"])
    assert table.to_numpy() == pytest.approx(np.array(expected[name]), rel=1e-9)


def _other_kind(name):
    """Return a model beyond the plain families, and rows to predict."""
    family = {"jeffreys": "bernoulli", "cox": "cox-strata"}.get(name, "gaussian")
    data = simulate(family, rows=60)[0]
    priors = {
        "cv": {"name": "laplace", "lam": "cv"},
        "evidence": {"name": "gauss-gamma", "lam": "evidence"},
        "learn": {"name": "gaussian", "lam": "learn"},
    }
    if name == "ranking":
        pairs = np.random.default_rng(0).permutation(60).reshape(-1, 2).tolist()
        return bl.Model.from_pairs("~ x0 + x1", data, pairs), data
    if name == "kernel":
        return bl.Model("y ~ kernel(x0, x1, rank=8)", data, prior="gauss-gamma"), data
    if name in ("NaiveBayes", "LDA", "Counting"):
        formula = "y ~ C(stratum)" if name == "Counting" else "y ~ x0 + x1"
        return getattr(bl, name)(formula, data.assign(y=data["y"] > data["y"].median())), data
    prior = "gaussian" if name == "cox" else priors.get(name, name)
    return bl.Model("y ~ x0 + x1", data, likelihood=FAMILIES[family], prior=prior), data


WITH_A_MODE = [
    "cv",
    "evidence",
    "l0",
    "jeffreys",
    "kernel",
    "cox",
    "ranking",
    "NaiveBayes",
    "LDA",
    "Counting",
]


@pytest.mark.parametrize(
    ("name", "verb"),
    [*product(WITH_A_MODE, ["map", "sample"]), ("horseshoe", "sample"), ("learn", "sample")],
)
def test_every_other_kind_of_fit_comes_back(name, verb, path):
    model, data = _other_kind(name)
    fit = model.map() if verb == "map" else model.sample(draws=50, seed=1)
    for rows in {False, fit._problem is not None}:
        fit.save(path, data=rows)
        loaded = bl.load(path)
        assert_same(loaded, fit, data.head(3))
        np.testing.assert_equal(
            {key: np.asarray(at) for key, at in loaded.extras.items()},
            {key: np.asarray(at) for key, at in fit.extras.items()},
        )
        assert loaded.lam == fit.lam
        if verb == "sample":
            assert loaded.inclusion.equals(fit.inclusion)

import pickle

import numpy as np
import pytest
from families import model_of, simulate

import bayeslin as bl

DATA = simulate("gaussian", 120)[0].assign(x0=lambda d: d.x0 + np.arange(120) / 10)
RIDGE = {"name": "gaussian", "lam": 2}
CASES = {
    "gauss-gamma": {"prior": {"name": "gauss-gamma", "lam": 0.5, "rate": 2}},
    "flat": {"prior": "uniform"},
    "known sigma": {"likelihood": {"name": "gaussian", "sigma": 0.7}, "prior": RIDGE},
    "roles": {
        "likelihood": {"name": "gaussian", "precision": "precision"},
        "prior": RIDGE,
        "prior_on": {"Intercept": RIDGE, "sigma": {"name": "student", "scale": 1}},
        "weights": "trials",
        "offset": "event",
    },
}


def fitted(case, data):
    return bl.Model("y ~ x0 + x1 + C(stratum)", data, **CASES[case]).sample(draws=50, seed=0)


def assert_same(fit, whole):
    assert fit._vector == pytest.approx(whole._vector, rel=1e-8)
    assert fit._spread == pytest.approx(whole._spread, rel=1e-7)
    assert fit.log_evidence == pytest.approx(whole.log_evidence, rel=1e-9)
    assert fit._info.rows_text == whole._info.rows_text


@pytest.mark.parametrize("case", CASES)
def test_batches_equal_all_the_rows_even_across_files(case, tmp_path):
    fit = fitted(case, DATA[:30]).update(DATA[30:31])
    fit.save(tmp_path / "fit.nc")
    fit = pickle.loads(pickle.dumps(bl.load(tmp_path / "fit.nc").update(DATA[31:80])))
    assert_same(fit.update(DATA[80:]), fitted(case, DATA))
    assert_same(fit, fitted(case, DATA[:80]))


def test_a_default_prior_stays_as_the_first_rows_set_it():
    first = bl.Model("y ~ x0", DATA[:20], prior="gauss-gamma").sample(seed=0)
    before, after = first.closed_form, first.update(DATA[20:]).closed_form
    X = np.c_[np.ones(100), DATA.x0[20:]]
    precision = before["precision"].to_numpy() + X.T @ X
    pull = before["precision"].to_numpy() @ before["mean"].to_numpy() + X.T @ DATA.y[20:].to_numpy()
    assert after["precision"].to_numpy() == pytest.approx(precision)
    assert after["mean"].to_numpy() == pytest.approx(np.linalg.solve(precision, pull))
    assert after["shape"] == pytest.approx(before["shape"] + 50)


def test_a_kernels_left_over_feature_learns_nothing_from_a_batch():
    first = bl.Model("y ~ kernel(x0, x1, rank=8)", DATA[:40], prior="gauss-gamma").sample(seed=0)
    assert first.update(DATA[40:]).coef.iloc[-1] == pytest.approx(0, abs=1e-9)


def test_dask_batches_and_arrays():
    dd, da = pytest.importorskip("dask.dataframe"), pytest.importorskip("dask.array")
    first, rest = (dd.from_pandas(part, npartitions=3) for part in (DATA[:40], DATA[40:]))
    assert_same(fitted("roles", first).update(rest), fitted("roles", DATA))
    X, y = DATA[["x0", "x1"]].to_numpy(), DATA.y.to_numpy()
    fit, whole = (bl.Model.from_arrays(X[:n], y[:n], prior=RIDGE).sample(seed=0) for n in (40, 120))
    assert_same(fit.update(X[40:], y[40:]), whole)
    assert_same(fit.update(da.from_array(X[40:], (30, 2)), y[40:]), whole)


def test_what_cannot_be_continued_is_refused():
    with pytest.raises(bl.SpecError, match="not quadratic"):
        model_of("poisson").sample(seed=0).update(DATA)
    with pytest.raises(bl.SpecError, match="not Gaussian"):
        model_of("gaussian", prior="laplace").sample(seed=0).update(DATA)
    fit = fitted("flat", DATA)
    with pytest.raises(bl.DataError, match="stratum"):
        fit.update(DATA.assign(stratum=7))
    with pytest.raises(bl.DataError, match="nothing to update"):
        fit.update(DATA[:0])
    with pytest.raises(bl.SpecError, match="holds none"):
        fit.update(DATA).loo()

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from families import model_of, simulate
from scipy import optimize, sparse, stats

import bayeslin as bl
from bayeslin import solvers

DATA = simulate("gaussian")[0]
X, Y, WEIGHTS = DATA[["x0", "x1"]].to_numpy(), DATA["y"].to_numpy(), DATA["trials"].to_numpy()


def assert_same_fit(one, other):
    np.testing.assert_allclose(one.map()._vector, other.map()._vector, rtol=1e-9)


@pytest.mark.parametrize("matrix", [np.array, sparse.csr_array, np.ndarray.tolist])
def test_arrays_give_the_formulas_fit(matrix):
    arrays = bl.Model.from_arrays(matrix(X), Y, weights=WEIGHTS)
    assert_same_fit(arrays, model_of("gaussian", weights="trials"))
    assert list(arrays.map().coef.index) == ["Intercept", "x0", "x1"]


def test_a_spec_binds_again_and_asks_for_its_arrays():
    model = model_of("student", prior="laplace", offset="x1")
    assert_same_fit(bl.Model.from_spec(model.spec.to_dict(), simulate("student")[0]), model)
    arrays = bl.Model.from_arrays(X, Y, intercept=False, weights=WEIGHTS)
    assert_same_fit(bl.Model.from_spec(arrays.spec, (X, Y), weights=WEIGHTS), arrays)
    with pytest.raises(bl.SpecError, match="array for 'weights' again"):
        bl.Model.from_spec(arrays.spec, (X, Y))
    with pytest.raises(bl.SpecError, match=r"\(X, y\)"):
        bl.Model.from_spec(arrays.spec, DATA)


def test_replacing_the_prior_reuses_the_rows_and_leaves_the_model_as_it_was():
    model = model_of("gaussian")
    before, lasso = model.map(), model.replace(prior={"name": "laplace", "lam": 30})
    assert lasso.map()._problem.rows is before._problem.rows
    assert_same_fit(lasso, model_of("gaussian", prior=lasso.spec.prior))
    np.testing.assert_array_equal(model.map()._vector, before._vector)


@pytest.mark.parametrize(
    "changes",
    [{"prior": "laplace"}, {"likelihood": "huber"}, {"weights": None}, {"weights": WEIGHTS[::-1]}],
)
def test_array_weights_survive_replace_unless_they_are_replaced(changes):
    model = bl.Model("y ~ x0", DATA, weights=WEIGHTS)
    direct = bl.Model("y ~ x0", DATA, **{"weights": WEIGHTS} | changes)
    assert_same_fit(model.replace(**changes), direct)


def test_new_data_does_not_inherit_the_old_rows_arrays():
    with pytest.raises(bl.SpecError, match="array for 'weights' again"):
        bl.Model("y ~ x0", DATA, weights=WEIGHTS).replace(data=DATA[::-1])


@pytest.mark.parametrize(
    ("call", "nearest"),
    [
        (lambda: bl.Model("y ~ x0", DATA, priors="laplace"), "prior"),
        (lambda: bl.Model("y ~ x0", DATA, likelihood="studnet"), "student"),
        (lambda: bl.Model("y ~ x0", DATA, prior={"name": "laplace", "lambda": 1}), "lam"),
        (lambda: bl.Model("y ~ x0", DATA, prior_on={"sigam": "gamma"}), "sigma"),
        (lambda: bl.Model.from_arrays(X, Y, weight=WEIGHTS), "weights"),
        (lambda: model_of("gaussian").replace(likelyhood="huber"), "likelihood"),
        (lambda: model_of("gaussian").map(engine="pymc3"), "pymc"),
        (lambda: model_of("gaussian").mle(solver="newtons"), "newton"),
        (lambda: model_of("gaussian").sample(draw=5), "draws"),
        (lambda: model_of("gaussian").compare(findmap=False), "find_map"),
        (lambda: model_of("gaussian").path(lam=[1]), "lams"),
    ],
)
def test_a_misspelling_gets_the_nearest_name(call, nearest):
    with pytest.raises(bl.SpecError, match=f"Did you mean '{nearest}'"):
        call()


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
@pytest.mark.parametrize("family", ["gaussian", "cox", "ordinal"])
def test_a_model_can_be_cloned_before_and_after_use(family, clone):
    prior = {"name": "gaussian", "lam": "evidence"}
    model = bl.Model(
        "y ~ scale(x0) + C(stratum)",
        simulate(family)[0],
        likelihood=model_of(family).spec.likelihood,
        prior=prior,
    )
    assert_same_fit(clone(model), model)
    assert_same_fit(clone(model).replace(missing="drop"), model)


@pytest.mark.parametrize("changes", [{}, {"missing": "drop"}])
def test_changing_the_callers_data_changes_no_fit(changes):
    data, features, y, weights = DATA.copy(), X.copy(), Y.copy(), WEIGHTS.astype(float)
    models = (
        bl.Model("y ~ x0 + x1", data, weights=weights),
        bl.Model.from_arrays(features, y, weights=weights),
    )
    data.loc[:50, ["y", "x0"]] = features[:50] = y[:50] = weights[:50] = 7.0
    for model in models:
        assert_same_fit(model.replace(**changes), model_of("gaussian", weights="trials"))


def test_a_printed_model_says_what_it_is():
    data = DATA.assign(y=np.where(Y > 0, "<yes>", "<no>"), x0=DATA["x0"].mask(DATA.index < 3))
    priors = {
        "prior": {"name": "laplace", "lam": 4},
        "prior_on": {"x1": bl.priors.Gaussian(scale=3)},
    }
    model = model_of("bernoulli", data, missing="drop", **priors)
    for words in ("Logistic", "4·‖w‖₁", "Laplace(scale 0.25)", "sd 3", "flat", "<yes>", "197 rows"):
        assert words in str(model)
    assert "&lt;yes&gt;" in model._repr_html_()
    assert "<yes>" not in model._repr_html_()
    assert "Lasso" in str(model_of("gaussian", prior="laplace"))
    assert "lam·‖w‖₁" in str(model_of("gaussian", prior={"name": "laplace", "lam": "cv"}))


def test_the_mle_of_nu_has_no_prior():
    y = stats.t.rvs(3, size=300, random_state=0)
    model = bl.Model("y ~ 1", {"y": y}, likelihood={"name": "student", "nu": "estimate"})
    best = optimize.minimize(lambda p: -stats.t.logpdf(y, *p).sum(), [3, 0, 1], tol=1e-6)
    assert model.mle().extras["nu"] == pytest.approx(best.x[0], rel=1e-4)
    assert model.map().extras["nu"] > model.mle().extras["nu"]

    light = model.replace(data=pd.DataFrame({"y": np.linspace(0, 1, 50)}))
    with pytest.raises(bl.NoEstimateError, match="'nu'"):
        light.mle()
    assert np.isfinite(light.map().extras["nu"])


def test_each_mode_is_solved_once(monkeypatch):
    solved, solve = [], solvers.solve
    monkeypatch.setattr(solvers, "solve", lambda *at, **how: solved.append(at) or solve(*at, **how))
    model = model_of("gaussian")
    for _ in range(2):
        model.compare(find_map=False, draws=10)
    assert len(solved) == 2


def test_compare_explains_a_missing_estimate_and_raises_a_mistake():
    model = model_of("gaussian", DATA.assign(x2=DATA["x0"]))
    comparison = model.compare(find_map=False, seed=0)
    assert comparison.mle is None
    assert "collinear" in comparison.reasons["MLE"]
    for mistake in ({"draws": 0}, {"seed": "a"}, {"find_map": "no"}):
        with pytest.raises(bl.SpecError, match=next(iter(mistake))):
            model.compare(**mistake)
    with pytest.raises(bl.SpecError, match="too few for 999 folds"):
        model.replace(prior={"name": "laplace", "lam": "cv", "folds": 999}).compare()

"""Newton's method in all its forms, against peers and against each other."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from families import FAMILIES, model_of, simulate
from scipy import optimize, sparse, stats
from sklearn import linear_model

import bayeslin as bl
from bayeslin import solvers
from bayeslin._utils.threads import computing
from bayeslin.likelihoods import Likelihood
from bayeslin.solvers.newton import full_hessian, truncated

SMOOTH = [name for name, it in FAMILIES.items() if not Likelihood.parse(it).piecewise_linear]
UNIT_NOISE = {"name": "gaussian", "sigma": 1}
GLMS = {"bernoulli": sm.families.Binomial(), "poisson": sm.families.Poisson()}
fit_arrays = bl.Model.from_arrays


def draw(family, eta, rng):
    if family == "poisson":
        return rng.poisson(np.exp(eta))
    if family == "softmax":
        return (np.outer(eta, [0, 1, -1, 0.5]) + rng.gumbel(size=(len(eta), 4))).argmax(axis=1)
    return eta + rng.normal(size=len(eta)) if family == "gaussian" else rng.logistic(eta) > 0


def glm(family, X, y, **settings):
    return sm.GLM(y * 1.0, np.c_[np.ones(len(y)), X], GLMS[family], **settings).fit(tol=1e-13)


def assert_kkt(problem, theta, tolerance=1e-6):
    with computing():
        residual = full_hessian.shortest_subgradient(problem, theta, problem.gradient(theta))
    assert np.abs(residual).max() < tolerance


@pytest.mark.parametrize("family", GLMS)
@pytest.mark.parametrize("shape", [(60, 0), (300, 4), (70_000, 40)])
def test_glm_matches_statsmodels(family, shape):
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape) + 3
    y = draw(family, (X - 3) @ rng.normal(size=shape[1]) / 8, rng)
    fit, peer = fit_arrays(X, y, likelihood=family).mle(), glm(family, X, y)
    np.testing.assert_allclose(fit.coef, peer.params, atol=1e-7)
    np.testing.assert_allclose(fit.se, peer.bse, rtol=1e-6)


@pytest.mark.parametrize("family", GLMS)
@pytest.mark.parametrize("prior", ["uniform", {"name": "gaussian", "scale": 1e30}])
def test_quartic_in_calendar_years_matches_its_orthogonal_form(family, prior):
    rng = np.random.default_rng(1)
    year = rng.integers(1950, 2021, 600).astype(float)
    t = (year - 1985) / 35
    y = draw(family, 0.5 + t - t**2 + t**4, rng)
    fit = fit_arrays(year[:, None] ** np.arange(1, 5), y, likelihood=family, prior=prior).map()
    peer = glm(family, t[:, None] ** np.arange(1, 5), y)
    assert fit.loglik == pytest.approx(peer.llf, abs=1e-5)
    assert fit.coef.iloc[-1] == pytest.approx(peer.params[-1] / 35**4, rel=1e-5)
    assert fit.se.iloc[-1] == pytest.approx(peer.bse[-1] / 35**4, rel=1e-5)


@pytest.mark.parametrize("family", [name for name in SMOOTH if "student" not in name])
@pytest.mark.parametrize("weight", [1e-9, 1e12])
def test_a_common_weight_leaves_the_mle_alone(family, weight):
    family = "cox-breslow" if family.startswith("cox") else family  # Efron counts weights as ties.
    data = simulate(family)[0]
    weighted = model_of(family, data, weights=np.full(len(data), weight)).mle()
    np.testing.assert_allclose(weighted.estimate, model_of(family, data).mle().estimate, atol=1e-6)


@pytest.mark.parametrize("level", [12, 21, 28])
def test_huge_counts(level):
    rng = np.random.default_rng(2)
    X = rng.normal(size=(200, 3))
    y = rng.poisson(np.exp(level + X @ [1.0, -0.5, 0.2]))
    fit = fit_arrays(X, y, likelihood="poisson").mle()
    mean, full = np.exp(fit.coef.iloc[0] + X @ fit.coef.iloc[1:]), np.c_[np.ones(200), X]
    assert (np.abs((y - mean) @ full) < 1e-3 * np.sqrt(mean @ full**2)).all()


@pytest.mark.parametrize("family", GLMS)
@pytest.mark.parametrize("far", [1e3, 1e7])
def test_a_row_of_extreme_leverage(family, far):
    rng = np.random.default_rng(3)
    X = rng.normal(size=(200, 2))
    y = draw(family, X @ [1.0, 0.5], rng)
    X[0, 0], y[0] = -far, 0  # It agrees with the others, so it changes nothing.
    fit, peer = fit_arrays(X, y, likelihood=family).mle(), glm(family, X[1:], y[1:])
    np.testing.assert_allclose(fit.coef, peer.params, atol=1e-6)
    np.testing.assert_allclose(fit.se, peer.bse, rtol=1e-4)


@pytest.mark.parametrize(("columns", "outliers", "distance"), [(3, 40, 6), (8, 40, 6), (8, 54, 2)])
def test_cauchy_noise_is_not_captured_by_a_large_cluster(columns, outliers, distance):
    rng = np.random.default_rng([0, 200, columns])
    X = rng.normal(size=(200, columns))
    y = X.sum(axis=1) + rng.normal(size=200) / 2
    X[:outliers] = X[:outliers] / 2 + distance / np.sqrt(columns)
    y[:outliers] = rng.normal(size=outliers) / 2 - 8
    fit = fit_arrays(X, y, likelihood={"name": "student", "nu": 1}).mle()
    assert -fit.objective > stats.cauchy.logpdf(y - X.sum(axis=1), scale=0.5).sum()
    np.testing.assert_allclose(fit.coef[1:], 1, atol=0.2)


@pytest.mark.parametrize("family", ["student", "huber", "laplace"])
@pytest.mark.parametrize("size", [1e3, 1e9])
def test_robust_fits_resist_huge_outliers(family, size):
    rng = np.random.default_rng(4)
    X = rng.normal(size=(200, 2))
    y = X @ [1.0, -2.0] + 0.1 * rng.normal(size=200)
    y[:6] = size
    likelihood = {"name": family, "sigma": 0.1} if family == "huber" else family
    fit = fit_arrays(X, y, likelihood=likelihood).mle()
    np.testing.assert_allclose(fit.coef, [0, 1, -2], atol=0.04)


@pytest.mark.parametrize("family", SMOOTH)
@pytest.mark.parametrize("prior", ["gaussian", {"name": "laplace", "lam": 15}])
def test_conjugate_gradients_find_the_same_mode(family, prior):
    problem = model_of(
        family, simulate(family, columns=5)[0], prior=prior
    )._stages.for_posterior.problem
    expected = solvers.solve(problem, "newton")
    with computing():
        run = truncated.descend(problem, problem.start, 1e-16, 5000)
    assert run.converged
    np.testing.assert_allclose(run.theta, expected.theta, atol=1e-6)
    assert ((run.theta == 0) == (expected.theta == 0)).all()


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("lam", [0.3, 5, 1e4])
def test_wide_lasso_matches_scikit_learn(storage, lam):
    rng = np.random.default_rng(5)
    X = rng.normal(size=(60, 900)) * (rng.random((60, 900)) < 0.3)
    y = draw("gaussian", X[:, :5].sum(axis=1), rng)
    prior = {"name": "laplace", "lam": lam}
    fit = fit_arrays(storage(X), y, likelihood=UNIT_NOISE, prior=prior).map()
    peer = linear_model.Lasso(lam / 60, tol=1e-13, max_iter=10**6).fit(X, y)
    np.testing.assert_allclose(fit.coef, np.r_[peer.intercept_, peer.coef_], atol=1e-7)
    assert ((fit.coef.iloc[1:] == 0) == (peer.coef_ == 0)).all()


@pytest.mark.parametrize("family", ["bernoulli", "poisson", "softmax"])
@pytest.mark.parametrize("prior", ["laplace", "gaussian"])
@pytest.mark.parametrize("lam", [0.1, 2])
def test_wide_sparse_fits_are_optimal_and_form_no_square(family, prior, lam):
    rng = np.random.default_rng(6)
    X = sparse.random_array((600, 8000), density=0.002, rng=rng, format="csr")
    y = draw(family, X @ rng.normal(size=8000) / 2, rng)
    model = fit_arrays(X, y, likelihood=family, prior={"name": prior, "lam": lam})
    tracemalloc.start()
    fit, peak = model.map(), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 8000**2 / 3
    assert_kkt(model._stages.for_posterior.problem, fit._solution.theta)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("repeated", [0, 5])
def test_wide_ridge_matches_scikit_learn(storage, repeated):
    rng = np.random.default_rng(7)
    X, y = rng.normal(size=(40, 500)), rng.normal(size=40)
    X[:repeated] = X[-1]
    fit = fit_arrays(storage(X), y, likelihood=UNIT_NOISE, prior={"name": "gaussian", "lam": 3})
    peer = linear_model.Ridge(3, solver="svd").fit(X, y)
    np.testing.assert_allclose(fit.map().coef, np.r_[peer.intercept_, peer.coef_], atol=1e-8)


@pytest.mark.parametrize("family", ["gaussian", "bernoulli", "poisson"])
@pytest.mark.parametrize("prior", ["uniform", "gaussian", "laplace", "student"])
def test_a_sparse_factor_equals_its_dense_form(family, prior):
    rng, level = np.random.default_rng(8), np.arange(9600) % 320
    X = np.c_[rng.normal(size=9600) + 5, np.eye(320)[level, 1:]]
    y = draw(family, (X[:, 0] - 5 + rng.normal(size=320)[level]) / 5, rng)
    dense, thin = (
        fit_arrays(each, y, likelihood=family, prior=prior).map()
        for each in (X, sparse.csr_array(X))
    )
    np.testing.assert_allclose(thin.estimate, dense.estimate, atol=1e-6)
    np.testing.assert_allclose(thin.se, dense.se, rtol=1e-5)
    assert thin.residual_se == pytest.approx(dense.residual_se)


@pytest.mark.parametrize("family", ["gaussian", "bernoulli", "softmax"])
def test_copied_columns_under_l1_share_one_coefficient(family):
    rng = np.random.default_rng(9)
    X = rng.normal(size=(150, 3))
    y, prior = draw(family, X[:, 0], rng), {"name": "laplace", "lam": 4}
    once, twice = (
        fit_arrays(each, y, likelihood=family, prior=prior).map() for each in (X, np.c_[X, X[:, 0]])
    )
    assert twice.objective == pytest.approx(once.objective, rel=1e-12)
    assert any("others" in note for note in twice.notes)


@pytest.mark.parametrize("seed", range(40))
def test_random_l1_problems_meet_their_optimality_conditions(seed):
    rng = np.random.default_rng(seed)
    rows, columns = rng.integers(8, 80), rng.integers(1, 120)
    family = rng.choice(["gaussian", "bernoulli", "poisson", "softmax"])
    X = rng.normal(size=(rows, columns)) + rng.choice([0, 1, 30]) * rng.normal(size=(rows, 1))
    X = np.round(X) if seed % 3 else X
    y = draw(family, X[:, 0] / X[:, 0].std(), rng)
    model = fit_arrays(
        X * 10 ** rng.uniform(-2, 2, columns),
        y,
        likelihood=UNIT_NOISE if family == "gaussian" else str(family),
        prior={"name": "laplace", "lam": 10 ** rng.uniform(-2, 1.5)},
        intercept=bool(seed % 4),
    )
    assert_kkt(model._stages.for_posterior.problem, model.map()._solution.theta)


@pytest.mark.parametrize("likelihood", ["gaussian", "laplace"])
@pytest.mark.parametrize("prior", ["gaussian", "laplace"])
@pytest.mark.parametrize("lam", [0.3, 1, 3, 6, 10, 30])
def test_the_joint_mode_with_a_free_scale_is_the_global_one(likelihood, prior, lam):
    rng = np.random.default_rng(10)
    x = rng.normal(size=20)
    y = 8 * x + 0.5 * rng.normal(size=20)
    model = fit_arrays(
        x, y, intercept=False, likelihood=likelihood, prior={"name": prior, "lam": lam}
    )

    def profile(w):
        residuals = y - np.multiply.outer(w, x)
        misfit = (
            np.sqrt(np.mean(residuals**2, -1))
            if likelihood == "gaussian"
            else np.abs(residuals).mean(-1)
        )
        return 20 * np.log(misfit) + lam * (np.abs(w) if prior == "laplace" else w**2 / 2)

    assert profile(model.map().coef.iloc[0]) <= profile(np.linspace(0, 9, 9001)).min() + 1e-9


def test_underdispersed_counts_give_the_poisson_fit():
    rng = np.random.default_rng(11)
    X = rng.normal(size=(200, 2))
    y = rng.binomial(6, 1 / (1 + np.exp(-X[:, 0])))
    fit, peer = fit_arrays(X, y, likelihood="negative-binomial").mle(), glm("poisson", X, y)
    assert fit.extras["dispersion"] == 0
    np.testing.assert_allclose([fit.coef, fit.se], [peer.params, peer.bse], atol=1e-8)


def test_student_matches_direct_search():
    data = simulate("student", rows=40, columns=1)[0]
    problem = model_of("student", data, prior="uniform")._stages.for_posterior.problem
    search = optimize.differential_evolution(
        lambda points: problem.objective(points.T),
        [(-3, 3)] * 3,
        rng=0,
        vectorized=True,
        updating="deferred",
    )
    assert solvers.solve(problem).value == pytest.approx(search.fun, abs=1e-6)


def test_least_squares_reports_both_sigmas():
    data = simulate("gaussian")[0]
    fit = model_of("gaussian", data).mle()
    peer = sm.OLS(data.y, pd.DataFrame({"one": 1.0, "x0": data.x0, "x1": data.x1})).fit()
    np.testing.assert_allclose([fit.coef, fit.se], [peer.params, peer.bse], rtol=1e-10)
    assert fit.residual_se**2 == pytest.approx(peer.scale)
    assert fit.extras["sigma"] ** 2 == pytest.approx(peer.ssr / len(data))


@pytest.mark.parametrize(
    "family", ["gaussian", "bernoulli", "poisson", "softmax", "gamma", "ordinal"]
)
@pytest.mark.parametrize(("solver", "distance"), [("gradient-descent", 1e-6), ("sgd", 1e-3)])
def test_the_lectures_optimisers_reach_the_optimum(family, solver, distance):
    model = model_of(family, prior={"name": "gaussian", "lam": 2})
    fit, best = model.map(solver=solver), model.map()
    assert (np.abs(fit.estimate - best.estimate) <= 1.01 * distance * best._spread).all()
    trace = fit._solution.trace
    assert trace[0] > trace[-1] == fit.objective
    assert (np.diff(trace) < 1e-9).all()
    np.testing.assert_array_equal(model.map(solver=solver)._solution.trace, trace)


@pytest.mark.parametrize("solver", ["gradient-descent", "sgd"])
def test_the_lectures_optimisers_refuse_kinks(solver):
    with pytest.raises(bl.SpecError, match="kink"):
        model_of("gaussian", prior="laplace").map(solver=solver)


def test_a_warm_start_at_the_optimum_takes_no_step():
    problem = model_of("bernoulli", prior="laplace")._stages.for_posterior.problem
    assert len(solvers.solve(problem, start=solvers.solve(problem).theta).trace) == 1

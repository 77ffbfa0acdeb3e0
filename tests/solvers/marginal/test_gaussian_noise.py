"""Linear mixed models against dense algebra on the response's whole covariance."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats

import bayeslin as bl

FORMULAS = [
    "(1 | a)",
    "(x | a)",
    "(x || a)",
    "(x | a) + (1 | b)",
    "(1 | a) + (x | b)",
    "(1 | b/a)",
]


def rows(n=160, seed=0):
    rng = np.random.default_rng(seed)
    a, b, x = rng.integers(0, 12, n), rng.integers(0, 6, n), rng.normal(2, 1, n)
    u, v = rng.normal(size=(12, 2)), rng.normal(size=(6, 2))
    y = 1 + x + u[a, 0] + v[b, 0] + (0.6 * u[a, 1] + 0.5 * v[b, 1]) * x + rng.normal(size=n)
    return pd.DataFrame({"a": a, "b": b, "x": x, "y": y, "w": rng.integers(1, 4, n)})


def factor_parts(fit, data):
    """Yield each factor's Z and the covariance of its effects, level by level."""
    for name, group in fit.groups.items():
        labels = data[name.split(":")].astype(str).agg(":".join, axis=1)
        members = labels.to_numpy()[:, None] == group.effects.index.astype(str).to_numpy()
        columns = data.assign(Intercept=1.0)[group.sd.index].to_numpy()
        Z = (members[:, :, None] * columns[:, None]).reshape(len(data), -1)
        within = np.outer(group.sd, group.sd) * group.corr.to_numpy()
        yield group, Z, np.kron(np.eye(members.shape[1]), within)


def dense_fit(V, data, reml):
    X, y = np.c_[np.ones(len(data)), data.x], data.y.to_numpy()
    cov = np.linalg.inv(X.T @ np.linalg.solve(V, X))
    coef = cov @ X.T @ np.linalg.solve(V, y)
    loglik = stats.multivariate_normal(X @ coef, V).logpdf(y)
    return coef, cov, loglik + reml * np.linalg.slogdet(2 * np.pi * cov)[1] / 2, y - X @ coef


@pytest.mark.parametrize("reml", [False, True])
@pytest.mark.parametrize("terms", FORMULAS)
def test_the_fit_is_generalised_least_squares_at_the_best_variances(terms, reml):
    data = rows()
    fit = bl.Model(f"y ~ x + {terms}", data).mle(reml=reml)
    parts = list(factor_parts(fit, data))
    pieces = [fit.extras["sigma"] ** 2 * np.eye(len(data)), *(Z @ G @ Z.T for _, Z, G in parts)]
    coef, cov, loglik, residuals = dense_fit(sum(pieces), data, reml)
    assert fit.loglik == pytest.approx(loglik, abs=1e-6)
    assert fit.coef.to_list() == pytest.approx(coef, rel=1e-4)
    assert fit.cov.to_numpy() == pytest.approx(cov, rel=1e-4)
    for group, Z, G in parts:
        best = G @ Z.T @ np.linalg.solve(sum(pieces), residuals)
        assert group.effects.to_numpy().ravel() == pytest.approx(best, abs=1e-4)
    for piece in pieces:
        for change in (-0.01, 0.01):
            assert dense_fit(sum(pieces) + change * piece, data, reml)[2] < loglik + 1e-9


def test_a_balanced_design_has_the_classical_estimates_and_degrees_of_freedom():
    rng = np.random.default_rng(1)
    g = np.repeat(np.arange(8), 5)
    data = pd.DataFrame({"g": g, "t": g % 2, "y": rng.normal(size=8)[g] + rng.normal(size=40)})
    fit, means = bl.Model("y ~ t + (1 | g)", data).mle(reml=True), data.groupby("g").mean()
    within = data.groupby("g").y.var().mean()
    between = means.groupby("t").y.var().mean()
    assert fit.extras["sigma"] ** 2 == pytest.approx(within, rel=1e-4)
    assert fit.groups["g"].sd.iloc[0] ** 2 == pytest.approx(between - within / 5, rel=1e-4)
    assert fit.df.to_list() == pytest.approx([6, 6], rel=1e-3)
    test = stats.ttest_ind(means.y[means.t == 1], means.y[means.t == 0])
    assert fit.to_frame().loc["t", "p"] == pytest.approx(test.pvalue, rel=1e-3)


def test_the_map_maximises_the_marginal_likelihood_times_the_stated_priors():
    data = rows(60)
    Z, X = pd.get_dummies(data.a).to_numpy(float), np.c_[np.ones(60), data.x]

    def objective(at):
        V = at[2] ** 2 * np.eye(60) + at[3] ** 2 * Z @ Z.T
        penalty = 4 * abs(at[1]) + at[3] ** 2 / 2 / 0.5**2
        return penalty - stats.multivariate_normal(X @ at[:2], V).logpdf(data.y)

    options = {"xatol": 1e-7, "fatol": 1e-10, "maxfev": 4000}
    best = optimize.minimize(objective, [1, 1, 2, 1], method="Nelder-Mead", options=options)
    priors = {
        "prior": {"name": "laplace", "lam": 4},
        "prior_on": {"sd_a": {"name": "gaussian", "scale": 0.5}},
    }
    fit = bl.Model("y ~ x + (1 | a)", data, **priors).map()
    assert fit.to_frame()["MAP"].to_list() == pytest.approx(best.x, rel=1e-4)


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.integers(0, 50), st.floats(-6, 6), st.sampled_from([0, 2000, -1e5]))
def test_a_slopes_units_and_origin_change_no_likelihood_or_prediction(seed, power, origin):
    data = rows(80, seed)
    moved = data.assign(x=(data.x + origin) * 10**power)
    for verb in ("mle", "map"):
        one, other = (getattr(bl.Model("y ~ x + (x | a)", d), verb)() for d in (data, moved))
        assert other.loglik == pytest.approx(one.loglik, abs=1e-4)
        assert other.notes == one.notes
        assert other.predict(moved)["mean"].to_numpy() == pytest.approx(
            one.predict(data)["mean"].to_numpy(), abs=1e-3
        )


def test_frequency_weights_are_copies_and_an_offset_is_subtracted():
    data = rows()
    copies = data.loc[data.index.repeat(data.w)].assign(y=lambda d: d.y - d.x**2)
    one = bl.Model("y ~ x + (x | a) + (1 | b)", copies).mle(reml=True)
    other = bl.Model("y ~ x + (x | a) + (1 | b)", data, weights="w", offset="I(x**2)").mle(
        reml=True
    )
    assert other.loglik == pytest.approx(one.loglik)
    pd.testing.assert_frame_equal(other.to_frame(), one.to_frame(), rtol=1e-3, atol=1e-5)


def test_a_variance_of_zero_is_named_and_meets_the_plain_model():
    data = pd.DataFrame({"g": np.repeat(list("abcd"), 4), "y": [1, 2, 3, 4, 4, 3, 1, 2.1] * 2})
    fit = bl.Model("y ~ (1 | g)", data).mle()
    assert fit.groups["g"].sd.iloc[0] == 0
    assert not fit.groups["g"].effects.to_numpy().any()
    assert fit.loglik == pytest.approx(bl.Model("y ~ 1", data).mle().loglik)
    assert "estimated as 0" in " ".join(str(fit).split())


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("y ~ x + (1 | one)", "'one' has one level"),
        ("y ~ x + (1 | row)", "'row' has 160 effects for 160 rows"),
        ("y ~ C(b) + (1 | b)", "each level of 'b' its own 'Intercept'"),
        ("exact ~ (1 | a)", "fit the response exactly"),
    ],
)
def test_what_the_data_cannot_determine_is_refused_by_name(formula, words):
    data = rows().assign(one=1, row=range(160), exact=lambda d: np.sqrt(d.a))
    with pytest.raises(bl.NoEstimateError, match=words):
        bl.Model(formula, data).mle()


def test_blocks_of_rows_and_dask_partitions_give_the_same_fit():
    dd = pytest.importorskip("dask.dataframe")
    data = rows(400).sort_values("a")
    formula = "y ~ x + (x | a) + (1 | b)"
    whole, parted = (bl.Model(formula, d).mle(reml=True) for d in (data, dd.from_pandas(data, 4)))
    assert parted.loglik == pytest.approx(whole.loglik)
    pd.testing.assert_frame_equal(parted.groups["a"].effects, whole.groups["a"].effects, atol=1e-4)


@pytest.mark.parametrize("verb", ["mle", "sample"])
def test_a_fit_comes_back_whole_from_a_file_and_a_pickle(verb, tmp_path):
    data = rows().rename(columns={"b": "site/ward"}).assign(a=lambda d: "s" + d.a.astype(str))
    fit = getattr(bl.Model("y ~ x + (x | a) + (1 | `site/ward`)", data), verb)()
    fit.save(tmp_path / "fit.nc", data=True)
    for other in (bl.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit))):
        pd.testing.assert_frame_equal(other.to_frame(), fit.to_frame())
        pd.testing.assert_frame_equal(other.groups["a"].to_frame(), fit.groups["a"].to_frame())
        pd.testing.assert_frame_equal(other.predict(data.head()), fit.predict(data.head()))


def test_a_perfect_correlation_has_no_standard_error():
    rng = np.random.default_rng(0)
    x, noise = np.tile(np.linspace(-1, 1, 8), 10), np.tile(rng.normal(size=8), 10)
    g = np.repeat(np.arange(10), 8)
    y = rng.normal(size=10)[g] * (2 + x) + noise
    row = bl.Model("y ~ x + (x | g)", {"y": y, "x": x, "g": g}).mle().to_frame().iloc[-1]
    assert row["MLE"] == pytest.approx(1)
    assert row[["se", "lower", "upper"]].isna().all()

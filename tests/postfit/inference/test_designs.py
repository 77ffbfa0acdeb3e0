"""Errors for multiway clusters, strata and group terms, and tests between multilevel fits."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import bayeslin as bl
from bayeslin.errors import DataError, SpecError


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(2)
    firm, year = np.divmod(np.arange(288), 12)
    x = rng.normal(size=288) + rng.normal(size=12)[year]
    eta = x / 2 + rng.normal(size=24)[firm] + rng.normal(size=12)[year] / 2
    frame = pd.DataFrame({"y": eta + rng.normal(size=288), "x": x, "firm": firm, "year": year})
    hit = 1 * (rng.random(288) < special.expit(eta))
    return frame.assign(hit=hit, region=firm % 3, w=rng.uniform(1, 3, 288), z=rng.normal(size=288))


def design(data):
    return np.c_[np.ones(len(data)), data["x"]]


def test_two_way_clusters_count_each_pair_once(data):
    fit, X = bl.Model("y ~ x", data).mle(), design(data)
    influence = X * (data["y"] - X @ fit.coef).to_numpy()[:, None] @ np.linalg.inv(X.T @ X)
    firm, year = (np.equal.outer(*[data[name].to_numpy()] * 2) for name in ("firm", "year"))
    expected = influence.T @ (firm | year) @ influence
    for cluster in (["firm", "year"], [data["firm"], data["year"].to_numpy()]):
        assert fit.robust("HC0", cluster).cov.to_numpy() == pytest.approx(expected)
    assert fit.robust(cluster=["firm", "year"]).df.tolist() == [11, 11]


def test_strata_leave_only_the_variance_within_them(data):
    fit, X = bl.Model("y ~ x", data, weights="w").mle(), design(data)
    weighted = X * data[["w"]].to_numpy()
    influence = (
        weighted * (data["y"] - X @ fit.coef).to_numpy()[:, None] @ np.linalg.inv(X.T @ weighted)
    )
    totals = pd.DataFrame(influence).groupby([data["region"], data["firm"]]).sum()
    expected = sum(len(own) * own.cov().to_numpy() for _, own in totals.groupby(level=0))
    found = fit.robust(cluster="firm", strata="region")
    assert found.cov.to_numpy() == pytest.approx(expected)
    assert found.df["x"] == 24 - 3 - 1
    with pytest.raises(DataError, match="stratum 0 has one sampling unit"):
        fit.robust(cluster="firm", strata="firm")


def test_gaussian_groups_have_the_sandwich_of_generalised_least_squares(data):
    fit, X = bl.Model("y ~ x + (1 | firm)", data).mle(reml=True), design(data)
    V = fit.extras["sigma"] ** 2 * np.eye(12) + fit.groups["firm"].sd.item() ** 2
    weighted = np.linalg.solve(np.kron(np.eye(24), V), X)
    scores = (
        (weighted * (data["y"] - X @ fit.coef).to_numpy()[:, None]).reshape(24, 12, 2).sum(axis=1)
    )
    influence = scores @ np.linalg.inv(X.T @ weighted)
    assert fit.robust().cov.to_numpy() == pytest.approx(influence.T @ influence * 24 / 23, rel=1e-4)
    assert fit.robust(cluster="region").df.tolist() == [2, 2]
    with pytest.raises(DataError, match="several clusters"):
        fit.robust(cluster="year")


def test_logistic_groups_have_the_sandwich_of_the_marginal_likelihood(data):
    fit, X = bl.Model("hit ~ x + (1 | firm)", data, likelihood="bernoulli").mle(), design(data)
    nodes, weights = special.roots_hermitenorm(80)

    def by_firm(at):
        chance = special.expit((X @ at[:2])[:, None] + at[2] * nodes)
        return np.log(
            stats.bernoulli.pmf(data[["hit"]], chance).reshape(24, 12, -1).prod(axis=1) @ weights
        )

    def scores(at):
        return np.array([by_firm(at + h) - by_firm(at - h) for h in 1e-4 * np.eye(3)]) / 2e-4

    at = np.r_[fit.coef, fit.groups["firm"].sd]
    hessian = (
        np.array([(scores(at + h) - scores(at - h)).sum(axis=1) for h in 1e-3 * np.eye(3)]) / 2e-3
    )
    expected = np.linalg.norm(np.linalg.solve(hessian, scores(at)), axis=1)
    assert fit.robust("HC0").to_frame()["se"].tolist() == pytest.approx(expected, rel=2e-3)


def fitted(data, terms, **how):
    return bl.Model(f"y ~ {terms}", data).mle(**how)


@pytest.mark.parametrize(
    ("small", "large", "dfs"),
    [
        ("x + (1 | firm)", "x + (x | firm)", (1, 2)),
        ("x + (1 | firm)", "x + (1 | firm) + (1 | year)", (0, 1)),
        ("x", "x + (1 | year)", (0, 1)),
        ("x + (1 | firm)", "x + z + (1 | firm)", (1, 1)),
    ],
)
def test_a_variance_is_tested_at_its_bound(data, small, large, dfs):
    small, large = fitted(data, small), fitted(data, large)
    statistic, test = 2 * (large.loglik - small.loglik), small.lr_test(large)
    expected = np.mean([stats.chi2.sf(statistic, df) if df else 0 for df in dfs])
    assert [test.statistic, test.df, test.p_value] == pytest.approx([statistic, dfs[1], expected])


def test_reml_is_tested_against_least_squares_restricted_likelihood(data):
    X, fit = design(data), fitted(data, "x + (1 | firm)", reml=True)
    rss = np.linalg.lstsq(X, data["y"])[1].item()
    restricted = -(286 * (np.log(2 * np.pi * rss / 286) + 1) + np.linalg.slogdet(X.T @ X)[1]) / 2
    assert fit.lr_test(fitted(data, "x")).statistic == pytest.approx(2 * (fit.loglik - restricted))


def test_likelihoods_of_different_kinds_are_not_compared(data):
    reml = fitted(data, "x + (1 | firm)", reml=True)
    others = {
        "different coefficients": fitted(data, "x + z + (1 | firm)", reml=True),
        "REML": fitted(data, "x + (x | firm)"),
    }
    for words, other in others.items():
        with pytest.raises(SpecError, match=words):
            reml.lr_test(other)
        with pytest.raises(SpecError, match=words):
            bl.compare({"one": reml, "other": other})
    with pytest.raises(SpecError, match="not nested"):
        fitted(data, "x + (1 | year)").lr_test(fitted(data, "x + (x | firm)"))
    crossed = fitted(data, "x + (1 | firm) + (1 | year)", reml=True)
    assert bl.compare({"one": reml, "two": crossed}).best == "two"


def test_multilevel_posteriors_are_ranked_by_loo(data):
    fits = {
        terms: bl.Model(f"y ~ {terms}", data).sample(seed=1) for terms in ("x", "x + (1 | firm)")
    }
    ranked = bl.compare(fits)
    assert ranked.best == "x + (1 | firm)"
    assert "No Bayes factors" in repr(ranked)


def test_a_formula_for_sigma_is_tested_against_a_constant(data):
    def fit(sigma):
        return bl.Model("y ~ x", data, likelihood={"name": "gaussian", "sigma": sigma}).mle()

    test = fit("~ x + z").lr_test(fit(None))
    assert [test.df, test.statistic] == pytest.approx(
        [2, 2 * (fit("~ x + z").loglik - fit(None).loglik)]
    )
    with pytest.raises(SpecError, match="not nested"):
        fit("~ x + z").lr_test(fit("~ w"))


def test_group_effects_count_as_parameters_only_as_far_as_they_are_free():
    rng = np.random.default_rng(0)
    g = np.repeat(np.arange(300), 2)
    frame = pd.DataFrame({"y": rng.poisson(np.exp(1 + rng.normal(size=300)[g] / 5)), "g": g})
    assert "Overdispersed" not in repr(bl.Model("y ~ (1 | g)", frame, likelihood="poisson").mle())
    frame = frame.assign(y=rng.negative_binomial(1, 0.2, 600), g=g // 20)
    assert "Overdispersed" in repr(bl.Model("y ~ (1 | g)", frame, likelihood="poisson").mle())


def test_profile_limits_are_where_the_deviance_reaches_its_cutoff(data):
    fit = fitted(data, "x + (1 | firm)")
    limits, X, y = fit.profile_intervals(), design(data), data["y"].to_numpy()

    def loss(at):
        V = at[2] ** 2 * np.eye(12) + at[3] ** 2
        return -stats.multivariate_normal(cov=V).logpdf((y - X @ at[:2]).reshape(24, 12)).sum()

    for entry, side in [(1, "lower"), (3, "lower"), (3, "upper")]:
        start, held = np.delete(fit.to_frame()["MLE"], entry), limits[side].iloc[entry]
        least = optimize.minimize(lambda rest, e=entry, h=held: loss(np.insert(rest, e, h)), start)
        assert 2 * (least.fun + fit.loglik) == pytest.approx(stats.chi2.ppf(0.95, 1), abs=1e-3)
    reml = fitted(data, "x + (1 | firm)", reml=True).profile_intervals()
    assert reml.to_numpy() == pytest.approx(limits.to_numpy(), abs=1e-4)
    assert bl.Model("z ~ (1 | firm)", data).mle().profile_intervals()["lower"].iloc[-1] == 0

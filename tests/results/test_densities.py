"""The curves of `plot_density`, against closed forms, quadrature and profile intervals."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import special, stats

import bayeslin as bl

PLANT, VOTERS = bl.datasets.load("stackloss"), bl.datasets.load("anes96")[:40]
FORMULA = "stack_loss ~ air_flow + water_temp"
X, Y = np.c_[np.ones(21), PLANT[["air_flow", "water_temp"]]], PLANT.stack_loss.to_numpy()
OLS, (RSS,) = np.linalg.lstsq(X, Y)[:2]


def drawn(model, term=None):
    """Return the grid, the three curves, their labels, and the marks by name."""
    ax = model.compare(find_map=False, seed=1).plot_density(term, Figure().subplots())
    curves = ax.lines[:3]
    marks = {line.get_label(): line.get_xdata()[0] for line in ax.lines[4::2]}
    labels = [line.get_label() for line in curves]
    return curves[0].get_xdata(), *(line.get_ydata() for line in curves), labels, marks


def same(curve, expected, share):
    np.testing.assert_allclose(curve, expected, atol=share * np.max(expected))


def unit_area(x, heights):
    return heights / np.trapezoid(heights, x)


def test_the_coins_curves_are_three_betas():
    flips = {"y": list("HHTHHHTHHT")}
    model = bl.Counting("y ~ 1", flips, prior={"name": "beta", "a": 3, "b": 5}, event="H")
    x, *curves, _, marks = drawn(model)
    assert (x[0], x[-1]) == (0, 1)
    same(curves, [stats.beta.pdf(x, *at) for at in [(3, 5), (8, 4), (10, 8)]], 1e-12)
    assert marks == pytest.approx({"MLE": 0.7, "MAP": 9 / 16, "posterior mean": 10 / 18})


def test_ridge_at_a_known_sigma_has_three_normals():
    noise, prior = {"name": "gaussian", "sigma": 3}, {"name": "gaussian", "lam": 4}
    x, *curves, _, marks = drawn(
        bl.Model(FORMULA, PLANT, likelihood=noise, prior=prior), "water_temp"
    )
    before, after = np.linalg.inv(X.T @ X / 9), np.linalg.inv(X.T @ X / 9 + np.diag([0, 4, 4]))
    mean = (after @ X.T @ Y / 9)[2]
    normals = [(0, 0.5), (OLS[2], before[2, 2] ** 0.5), (mean, after[2, 2] ** 0.5)]
    same(curves, [stats.norm.pdf(x, *at) for at in normals], 1e-3)
    assert list(marks.values()) == pytest.approx([OLS[2], mean, mean])


def test_sigma_under_flat_priors():
    x, prior, likelihood, posterior, labels, _ = drawn(
        bl.Model(FORMULA, PLANT, prior="uniform"), "sigma"
    )
    assert "flat" in labels[0]
    assert np.ptp(prior) == 0
    same(likelihood, unit_area(x, x**-21 * np.exp(-RSS / 2 / x**2)), 2e-3)
    same(posterior, unit_area(x, x**-18 * np.exp(-RSS / 2 / x**2)), 0.07)


@pytest.mark.parametrize(
    ("formula", "prior", "term"),
    [
        (FORMULA, "gaussian", "Intercept"),
        (FORMULA, "gaussian", "sigma"),
        ("stack_loss ~ air_flow * water_temp", "gaussian", "air_flow"),
        (FORMULA, {"name": "gauss-gamma", "lam": 300}, "air_flow"),
        (FORMULA, {"name": "gauss-gamma", "lam": 300}, "sigma"),
        (FORMULA, {"name": "laplace", "lam": 2, "lower": 0}, "air_flow"),
        (FORMULA, "horseshoe", "water_temp"),
    ],
)
def test_the_prior_holds_the_share_of_prior_draws_that_fall_in_view(formula, prior, term):
    model = bl.Model(formula, PLANT, prior=prior)
    x, density, *_ = drawn(model, term)
    group = model.prior_predictive(draws=40_000, seed=2)["prior"]
    draws = np.ravel(group["sigma"] if term == "sigma" else group["coef"].sel(term=term))
    upper = x > np.median(x)  # It leaves out the horseshoe's spike, which no grid resolves.
    share = np.mean((draws > x[upper][0]) & (draws < x[-1]))
    error = np.sqrt(share / len(draws))
    assert np.trapezoid(density[upper], x[upper]) == pytest.approx(
        share, abs=3 * error + 0.05 * share
    )


def test_with_one_parameter_the_posterior_is_the_product_even_with_no_mle():
    apart, ridge = {"x": [-2, -1, 1, 2], "y": [0, 0, 1, 1]}, {"name": "gaussian", "lam": 1}
    model = bl.Model("y ~ 0 + x", apart, likelihood="bernoulli", prior=ridge)
    x, prior, likelihood, posterior, labels, marks = drawn(model)
    same(prior, stats.norm.pdf(x), 1e-12)
    same(likelihood, unit_area(x, (special.expit(x) * special.expit(2 * x)) ** 2), 2e-3)
    same(posterior, unit_area(x, prior * likelihood), 0.07)
    assert "no MLE" in labels[1]
    assert list(marks) == ["MAP", "posterior mean"]


@pytest.mark.parametrize(
    ("formula", "data", "likelihood", "term"),
    [
        ("vote ~ age + self_placement", VOTERS, "bernoulli", "Intercept"),
        ("invest ~ capital + (1 | firm)", bl.datasets.load("grunfeld"), "gaussian", "Intercept"),
    ],
)
def test_the_likelihood_falls_by_the_cutoff_at_the_profile_limits(formula, data, likelihood, term):
    model = bl.Model(formula, data, likelihood=likelihood)
    x, _, profile, *_ = drawn(model, term)
    heights = np.interp(model.mle().profile_intervals().loc[term], x, profile)
    assert -2 * np.log(heights / profile.max()) == pytest.approx(
        [stats.chi2.ppf(0.95, 1)] * 2, abs=0.03
    )


@pytest.mark.parametrize("kind", [bl.NaiveBayes, bl.LDA])
def test_a_class_mean_and_variance_match_the_draws_and_peak_at_the_mle(kind):
    model = kind("vote ~ age + tv_news", VOTERS)
    table = model.sample(seed=1).to_frame(0.8)
    variance = "variance[age, Dole]" if kind is bl.NaiveBayes else "covariance[age, age]"
    for term in ("tv_news[Dole]", variance):
        x, _, likelihood, posterior, _, marks = drawn(model, term)
        inside = np.linspace(*table.loc[term, ["lower", "upper"]], 200)
        assert np.trapezoid(np.interp(inside, x, posterior), inside) == pytest.approx(0.8, abs=0.02)
        assert np.interp(marks["MLE"], x, likelihood) == pytest.approx(likelihood.max(), rel=1e-3)


def test_an_exact_fit_has_no_likelihood_to_draw():
    *_, likelihood, _, labels, _ = drawn(bl.Model("stack_loss ~ .", PLANT[2:5]))
    assert labels[1] == "likelihood: unbounded"
    assert np.isnan(likelihood).all()


def test_students_likelihood_of_nu_is_drawn_beside_its_spike():
    model = bl.Model(FORMULA, PLANT, likelihood={"name": "student", "nu": "estimate"})
    x, _, likelihood, *_ = drawn(model, "nu")
    fixed = [model.replace(likelihood={"name": "student", "nu": nu}).mle().loglik for nu in (3, 30)]
    logs = np.log(np.interp([3, 30], x, likelihood))
    assert np.diff(logs) == pytest.approx(np.diff(fixed), abs=0.01)


def test_what_has_no_density_is_refused():
    apart = {"x": [-2, -1, 1, 2], "y": [0, 0, 1, 1]}
    with pytest.raises(bl.NoEstimateError, match="no posterior"):
        drawn(bl.Model("y ~ x", apart, likelihood="bernoulli", prior="uniform"))
    with pytest.raises(bl.SpecError, match="air_flow"):
        drawn(bl.Model(FORMULA, PLANT), "airflow")
    with pytest.raises(bl.SpecError, match="lump"):
        drawn(bl.Model(FORMULA, PLANT, prior="l0"))


GROUPED, NOISE = PLANT.assign(g=np.arange(21) // 3), {"name": "gaussian", "sigma": 3}


def test_a_groups_sd_has_its_own_prior_and_the_profile_of_the_marginal_likelihood():
    prior_on = {"sd_g": {"name": "gamma", "shape": 2, "rate": 0.5}}
    model = bl.Model("stack_loss ~ (1 | g)", GROUPED, likelihood=NOISE, prior_on=prior_on)
    x, prior, likelihood, *_ = drawn(model, "sd_g[Intercept]")
    same(prior, stats.gamma.pdf(x, 2, scale=2), 1e-9)
    means, variance = Y.reshape(7, 3).mean(axis=1), x**2 + 9 / 3
    same(likelihood, unit_area(x, variance**-3.5 * np.exp(-3.5 * means.var() / variance)), 1e-2)


def test_a_correlations_likelihood_falls_as_far_as_its_profile_interval_says():
    rng, g = np.random.default_rng(0), np.arange(120) // 6
    effects, t = rng.normal(size=(2, 20)), rng.normal(size=120)
    data = {"y": effects[0, g] + effects[1, g] * t + rng.normal(size=120) / 2, "t": t, "g": g}
    model, name = bl.Model("y ~ t + (t | g)", data), "corr_g[Intercept, t]"
    x, _, likelihood, *_ = drawn(model, name)
    limits = model.mle().profile_intervals().loc[name, ["lower", "upper"]].to_numpy(float)
    fall = np.log(np.nanmax(likelihood) / np.interp(limits, x, likelihood))
    assert fall == pytest.approx([stats.chi2.ppf(0.95, 1) / 2] * 2, abs=0.03)

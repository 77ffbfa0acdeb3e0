"""The checks of a multilevel fit: leaving levels out, prior draws, sensitivity and pooling."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayeslin as bl
from bayeslin.postfit.checks.group_likelihood import HeldOutLevel, nested_in
from bayeslin.postfit.predict.new_effects import covariance
from bayeslin.results import refits


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(1)
    g, x = np.arange(144) // 12, rng.normal(size=144)
    u, h = rng.normal(size=(2, 12))[:, g], np.arange(144) // 4
    columns = {
        "y": x + u[0] + 0.5 * u[1] * x + rng.normal(size=36)[h] + 0.5 * rng.normal(size=144),
        "event": (x + 3 * u[0] + rng.logistic(size=144) > 0) * 1,
        "kind": (np.stack([0 * x, *u]) + rng.gumbel(size=(3, 144))).argmax(axis=0),
    }
    return pd.DataFrame(columns | {"g": g, "h": h, "x": x})


def held_out(posterior, level):
    """Return one level's log likelihood at 300 draws, and those draws by name."""
    problem, layout, draws = posterior._problem, posterior._info.layout, posterior._pooled[:300]
    factor = next(each for each in problem.groupings if each.name == "g")
    rows = problem.rows.take(np.flatnonzero(factor.codes(problem.rows.y.columns) == level))
    one = HeldOutLevel(problem, layout, nested_in(factor, problem, problem.rows), rows)
    parts = layout.split(draws) | {"covariance": covariance(layout, "g", draws)}
    return one.log_likelihood(draws, draws), parts


def test_a_gaussian_levels_own_and_nested_effects_are_integrated_exactly(data):
    posterior = bl.Model("y ~ x + (x | g) + (1 | h)", data).sample(seed=0)
    found, at = held_out(posterior, 2)
    own = data[data.g == 2]
    z, same = np.c_[np.ones(12), own.x], np.equal.outer(*[own.h.to_numpy()] * 2)
    for s in range(5):
        within = at["sd_h"][s] ** 2 * same + at["sigma"][s] ** 2 * np.eye(12)
        normal = stats.multivariate_normal(
            z @ at["coef"][s], z @ at["covariance"][s] @ z.T + within
        )
        assert found[s] == pytest.approx(normal.logpdf(own.y), abs=1e-6)


def test_a_logistic_level_matches_a_fine_grid_even_with_no_events(data):
    posterior = bl.Model("event ~ x + (1 | g)", data, likelihood="bernoulli").sample(seed=0)
    z, step = np.linspace(-9, 9, 1001, retstep=True)
    for level in (data.groupby("g").event.mean().idxmin(), 0):
        (found, at), own = held_out(posterior, level), data[data.g == level]
        eta = (at["coef"] @ np.c_[np.ones(12), own.x].T)[:, None] + (at["sd_g"] * z)[..., None]
        logs = special.log_expit(eta * (2 * own.event.to_numpy() - 1)).sum(axis=2)
        exact = special.logsumexp(logs + stats.norm.logpdf(z), axis=1) + np.log(step)
        assert np.abs(found - exact).mean() < 1e-3


def test_a_level_whose_loss_has_kinks_matches_a_fine_grid(data):
    found, at = held_out(bl.Model("y ~ (1 | g)", data, likelihood="laplace").sample(seed=0), 3)
    z, step = np.linspace(-6, 6, 1201, retstep=True)
    eta, y = (at["coef"] + at["sd_g"] * z)[..., None], data.y[data.g == 3].to_numpy()
    logs = stats.laplace.logpdf(y, eta, at["scale"][:, None, None]).sum(axis=2)
    exact = special.logsumexp(logs + stats.norm.logpdf(z), axis=1) + np.log(step)
    assert np.abs(found - exact).max() < 0.05


def test_a_softmax_level_matches_a_fine_grid(data):
    posterior = bl.Model("kind ~ (1 | g)", data, likelihood="softmax").sample(seed=0)
    found, at = held_out(posterior, 3)
    counts = np.bincount(data.kind[data.g == 3], minlength=3)
    z = np.stack(np.meshgrid(*[np.linspace(-6, 6, 121)] * 2), axis=-1).reshape(-1, 2)
    for s in range(10):
        eta = at["coef"][s] + z @ np.linalg.cholesky(at["covariance"][s]).T
        logs = special.log_softmax(np.insert(eta, 0, 0, axis=1), axis=1) @ counts
        exact = special.logsumexp(logs + stats.norm.logpdf(z).sum(axis=1)) + np.log(0.01)
        assert found[s] == pytest.approx(exact, abs=5e-3)


def test_leaving_a_level_out_agrees_with_fitting_without_it(data):
    priors = {name: {"name": "gaussian", "scale": 3} for name in ("Intercept", "sigma", "sd_g")}
    posterior = bl.Model("y ~ (1 | g)", data, prior_on=priors).sample(seed=0)
    at = bl.Model("y ~ (1 | g)", data[data.g != 4], prior_on=priors).sample(seed=0)
    at = at._info.layout.split(at._pooled)
    y, noise = data.y[data.g == 4].to_numpy(), at["sigma"] ** 2
    spread = np.sqrt(at["sd_g"][:, 0] ** 2 + noise / 12)
    within = -5.5 * np.log(2 * np.pi * noise) - 6 * y.var() / noise - np.log(12) / 2
    logs = within + stats.norm.logpdf(y.mean(), at["coef"][:, 0], spread)
    loo = posterior.loo(by="g")
    assert loo.pointwise["elpd"][4] == pytest.approx(special.logsumexp(logs, b=1 / 4000), abs=0.06)
    assert loo.pointwise.index.tolist() == list(range(12))
    assert "'g' is predicted as a new group" in str(loo)
    with pytest.raises(bl.SpecError, match="grouping factor"):
        posterior.loo(by="x")


def test_prior_draws_follow_the_priors_on_sds_correlations_and_effects(data):
    priors = {"sd_g": {"name": "gaussian", "scale": 2}, "corr_g": {"name": "lkj", "eta": 3}}
    drawn = bl.Model("y ~ x + (x + h | g)", data, prior_on=priors).prior_predictive(2000, 0)[
        "prior"
    ]
    sd, corr, effects = (drawn[f"{name}_g"].to_numpy()[0] for name in ("sd", "corr", "effects"))
    marginal = stats.beta(3.5, 3.5, -1, 2)  # Both shapes are eta - 1 + d / 2.
    assert stats.kstest(sd[:, 2], stats.halfnorm(scale=2).cdf).pvalue > 0.001
    assert stats.kstest(corr[:, 1, 0], marginal.cdf).pvalue > 0.001
    assert stats.kstest(corr[:, 2, 1], marginal.cdf).pvalue > 0.001
    assert stats.kstest(effects[:, 0, 1] / sd[:, 1], "norm").pvalue > 0.001


def test_sensitivity_finds_a_tight_prior_on_an_sd(data):
    model = bl.Model("y ~ x + (1 | g)", data, prior_on={"sd_g": {"name": "gaussian", "scale": 0.2}})
    table = model.sample(seed=0).sensitivity().to_frame()
    assert table.index.tolist() == ["Intercept", "x", "sigma", "sd_g[Intercept]"]
    assert table["shift"].iloc[-1] < -0.3


def test_cross_validation_by_level_predicts_new_groups(data):
    whole = bl.Model("y ~ x + (1 | g)", data).mle()
    losses = []
    for level in range(12):
        fit = bl.Model("y ~ x + (1 | g)", data[data.g != level]).mle()
        losses.append(fit.score(data[data.g == level], metric="log_loss", groups="new"))
    table = refits.cross_validate({"MLE": whole}, 12, "log_loss", None, by="g")
    assert table.to_frame().loc["MLE", "log_loss"] == pytest.approx(np.mean(losses), abs=1e-4)


def test_no_and_complete_pooling_are_least_squares(data):
    table = bl.Model("y ~ x + (x | g)", data).mle().groups["g"].pooling("x")
    slopes = [np.polyfit(own.x, own.y, 1)[0] for _, own in data.groupby("g")]
    assert table["none"].tolist() == pytest.approx(slopes)
    assert table["complete"].tolist() == pytest.approx([np.polyfit(data.x, data.y, 1)[0]] * 12)


def test_a_separated_level_has_no_finite_unpooled_estimate(data):
    groups = bl.Model("event ~ (1 | g)", data, likelihood="bernoulli").mle().groups["g"]
    exact = special.logit(data.groupby("g").event.mean())
    assert np.isinf(exact).any()
    assert groups.pooling()["none"].tolist() == pytest.approx(exact.tolist(), abs=1e-6)
    assert "no finite estimate" in groups.plot_pooling().get_xticklabels()[0].get_text()

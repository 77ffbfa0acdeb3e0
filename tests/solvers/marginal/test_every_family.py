"""Every family takes group terms: its integrals against a fine grid, and its gradients."""

import numpy as np
import pandas as pd
import pytest
from families import FAMILIES, simulate
from scipy import special, stats

import bayeslin as bl
from bayeslin._utils.threads import computing
from bayeslin.likelihoods import Likelihood
from bayeslin.solvers.marginal.objective import MarginalObjective

KINKED = [name for name, given in FAMILIES.items() if Likelihood.parse(given).piecewise_linear]
SMOOTH = [name for name in FAMILIES if name not in (*KINKED, "noisy-or")]


def grouped(family):
    """The levels are bins of a column that is then left out, so they have real effects."""
    data = simulate(family, rows=360)[0]
    return data.assign(g=pd.qcut(data.x0, 12, labels=False), h=np.arange(360) % 5)


def model(family, terms="(1 | g)", **settings):
    return bl.Model(f"y ~ x1 + {terms}", grouped(family), likelihood=FAMILIES[family], **settings)


@pytest.mark.parametrize("family", SMOOTH)
def test_the_marginal_likelihood_is_the_integral_on_a_fine_grid(family):
    fit = model(family).mle()
    assert np.isfinite(fit.se.to_numpy()).all()
    problem, sd = fit._problem, fit.groups["g"].sd.iloc[0]
    if not problem.likelihood.independent_rows or problem.likelihood.predictor_shape:
        assert "Laplace" in fit.engine
        return
    coef, extras = problem.parameters.unpack(problem.parameters.values(fit._solution.theta))
    z = np.linspace(-8, 8, 801)
    with np.errstate(all="ignore"):
        eta = problem.rows.predictor(coef) + sd * z[:, None]
        rows = np.nan_to_num(
            problem.likelihood.log_density(eta, problem.rows.y, extras), nan=-1e300
        )
    by_level = pd.DataFrame(rows.T).groupby(grouped(family).g).sum().to_numpy()
    integrals = special.logsumexp(by_level + stats.norm.logpdf(z), axis=1) + np.log(z[1] - z[0])
    assert fit.loglik == pytest.approx(integrals.sum(), abs=1e-3)


@pytest.mark.parametrize("reml", [False, True])
@pytest.mark.parametrize(
    "family", ["gaussian", "bernoulli", "negative-binomial", "ordinal", "weibull", "cox", "softmax"]
)
def test_the_gradient_of_laplaces_approximation_is_its_difference(family, reml):
    problem = model(family, "(x1 | g) + (1 | h)")._stages.flat.problem
    objective = MarginalObjective(problem, reml)
    covariances = [0.2 * np.eye(prior.width) + 0.1 for prior in problem.priors]
    point = objective.join(problem.start, covariances)
    with computing():
        at = objective.at(point)
        steps = 1e-4 * np.eye(len(point))[objective.moving]
        differences = [at.moved_to(point + h).value - at.moved_to(point - h).value for h in steps]
        assert at.gradient[objective.moving] == pytest.approx(
            np.divide(differences, 2e-4), rel=1e-4, abs=2e-3
        )


def test_quadrature_over_two_columns_is_the_integral_on_a_fine_grid():
    rng = np.random.default_rng(0)
    g, x = np.repeat(np.arange(40), 8), rng.normal(size=320)
    u = rng.normal(size=(40, 2)) * [2, 1]
    y = rng.random(320) < special.expit(x + u[g, 0] + u[g, 1] * x)
    declared = bl.Model("y ~ x + (x | g)", {"g": g, "x": x, "y": y}, likelihood="bernoulli")
    fit, axis = declared.mle(), np.linspace(-7, 7, 71)
    z, group = np.stack(np.meshgrid(axis, axis)).reshape(2, -1), fit.groups["g"]
    variances, axes = np.linalg.eigh(np.outer(group.sd, group.sd) * group.corr)
    coef = fit.coef.to_numpy()[:, None] + axes * np.sqrt(variances.clip(0)) @ z
    rows = special.log_expit((2 * y - 1)[:, None] * (np.c_[np.ones(320), x] @ coef))
    heights = rows.reshape(40, 8, -1).sum(axis=1) + stats.norm.logpdf(z).sum(axis=0)
    assert fit.loglik == pytest.approx(
        special.logsumexp(heights, axis=1).sum() + 80 * np.log(0.2), abs=1e-3
    )
    assert abs(declared.mle(integration="laplace").loglik - fit.loglik) > 0.1


def test_many_rows_in_blocks_give_the_fit_of_their_counts():
    rng = np.random.default_rng(0)
    g, x = rng.integers(0, 50, 70_000), rng.integers(0, 2, 70_000)
    data = pd.DataFrame({"g": g, "x": x, "y": rng.random(70_000) < special.expit(x + np.sin(g))})
    counted = data.value_counts().reset_index()
    one = bl.Model("y ~ x + (1 | g)", data, likelihood="bernoulli").mle()
    other = bl.Model("y ~ x + (1 | g)", counted, likelihood="bernoulli", weights="count").mle()
    assert one.loglik == pytest.approx(other.loglik, abs=1e-4)
    pd.testing.assert_frame_equal(
        one.to_frame().iloc[:, :2], other.to_frame().iloc[:, :2], rtol=2e-3
    )


def test_levels_that_separate_the_classes_have_no_mle_but_a_map():
    data = {"g": np.repeat(np.arange(12), 6), "y": np.repeat(np.arange(12) % 2, 6)}
    declared = bl.Model("y ~ (1 | g)", data, likelihood="bernoulli")
    with pytest.raises(bl.NoEstimateError, match="'g' separate"):
        declared.mle()
    assert 5 < declared.map().groups["g"].sd.iloc[0] < 100


@pytest.mark.parametrize("family", KINKED)
def test_a_loss_with_kinks_names_the_verb_that_works(family):
    with pytest.raises(bl.SpecError, match="robust" if family == "quantile" else "Use sample"):
        model(family).mle()


def test_a_predictor_that_must_be_positive_takes_no_normal_effects():
    with pytest.raises(bl.SpecError, match="cloglog"):
        model("noisy-or").mle()

"""Bounds on a prior: modes against constrained optimisers, and posteriors against quadrature."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import bayeslin as bl
from bayeslin.priors.base import Scales

RNG = np.random.default_rng(3)
X = RNG.normal(size=(40, 4)) @ np.triu(np.full((4, 4), 0.7)) * [1, 3, 0.2, 1] + 1
ETA = (X - 1) @ [1.0, -0.4, 2, 0]
FRAME = pd.DataFrame(X, columns=list("abcd")).assign(
    y=ETA + RNG.normal(size=40), hit=1 * (RNG.random(40) < special.expit(ETA))
)
DESIGN = np.c_[np.ones(40), X]
BOXES = [(0, None), (None, 0.1), (-0.1, 0.3), (0.3, 0.7), (-3, -1.1)]
LAWS = {
    "gaussian": stats.norm(0, 0.5),
    "laplace": stats.laplace(0, 0.5),
    "student": stats.t(3, 0, 0.5),
}
NOISE = {
    "gaussian": (
        {"name": "gaussian", "sigma": 3},
        "y",
        lambda eta, y: stats.norm.logpdf(y, eta, 3),
    ),
    "laplace": (
        {"name": "laplace", "scale": 3},
        "y",
        lambda eta, y: stats.laplace.logpdf(y, eta, 3),
    ),
    "bernoulli": ("bernoulli", "hit", lambda eta, y: special.log_expit((2 * y - 1) * eta)),
}


def prior(name, lower, upper):
    return {"name": name, "lower": lower, "upper": upper} | ({"scale": 0.5} if name in LAWS else {})


def ends(lower, upper):
    return -np.inf if lower is None else lower, np.inf if upper is None else upper


@pytest.mark.parametrize("box", BOXES, ids=str)
def test_least_squares_within_bounds(box):
    fit = bl.Model("y ~ a + b + c + d", FRAME, prior=prior("uniform", *box)).map()
    limits = np.array([(-np.inf, np.inf), *[ends(*box)] * 4]).T
    right = optimize.lsq_linear(DESIGN, FRAME.y, limits, "bvls", tol=1e-14)
    np.testing.assert_allclose(fit.coef, right.x, atol=1e-8)
    held = right.active_mask != 0
    assert held.any()
    assert set(fit.coef[held]) <= set(box)
    assert "At the bound of" in str(fit)


@pytest.mark.parametrize("box", BOXES, ids=str)
@pytest.mark.parametrize("lam", [0, 2])
def test_least_absolute_deviations_within_bounds(box, lam):
    stated = {"name": "laplace", "lam": lam, "lower": box[0], "upper": box[1]}
    noise = {"name": "laplace", "scale": 1}
    coef = bl.Model("y ~ a + b + c + d", FRAME, likelihood=noise, prior=stated).map().coef
    rows, targets = np.r_[DESIGN, lam * np.eye(5)[1:]], np.r_[FRAME.y, np.zeros(4)]
    right = optimize.linprog(
        np.r_[np.zeros(5), np.ones(88)],
        A_eq=np.c_[rows, np.eye(44), -np.eye(44)],
        b_eq=targets,
        bounds=[(None, None), *[box] * 4, *[(0, None)] * 88],
    )
    assert np.abs(rows @ coef - targets).sum() == pytest.approx(right.fun, rel=1e-10)
    assert coef[1:].between(*ends(*box)).all()
    assert set(coef) & set(box)


@pytest.mark.parametrize("box", BOXES, ids=str)
def test_a_lasso_within_bounds_meets_its_optimality_conditions(box):
    model = bl.Model(
        "hit ~ a + b + c + d", FRAME, likelihood="bernoulli", prior=prior("laplace", *box)
    )
    coef = model.map().coef.to_numpy()
    gradient, (lower, upper) = X.T @ (special.expit(DESIGN @ coef) - FRAME.hit), ends(*box)
    upwards, downwards = (
        gradient + np.where(coef[1:] < 0, -2, 2),
        np.where(coef[1:] > 0, -2, 2) - gradient,
    )
    assert (upwards[coef[1:] < upper] > -1e-6).all()
    assert (downwards[coef[1:] > lower] > -1e-6).all()


@pytest.mark.parametrize("noise", NOISE)
@pytest.mark.parametrize(
    ("name", "box"),
    [
        ("uniform", (0.3, 0.7)),
        ("gaussian", (None, 0.1)),
        ("laplace", (-0.1, 0.3)),
        ("student", (0.5, None)),
    ],
)
def test_the_posterior_and_the_evidence_match_quadrature(noise, name, box):
    likelihood, response, log_density = NOISE[noise]
    on = {"a": prior(name, *box), "Intercept": {"name": "gaussian", "scale": 1}}
    model = bl.Model(f"{response} ~ a", FRAME, likelihood=likelihood, prior_on=on)
    edges = np.linspace(*np.clip(ends(*box), -2, 4), 201)
    slope, level = (edges[1:] + edges[:-1])[:, None] / 2, np.linspace(-5, 5, 101)
    law = LAWS.get(name, stats.uniform())
    joint = law.logpdf(slope) - np.log(np.diff(law.cdf(ends(*box)))) + stats.norm.logpdf(level)
    eta = level[:, None] + slope[..., None] * X[:, 0]
    joint += log_density(eta, FRAME[response].to_numpy()).sum(axis=-1)
    mass = special.softmax(joint).sum(axis=1)
    mean = mass @ slope[:, 0]
    sd = np.sqrt(mass @ (slope[:, 0] - mean) ** 2)

    posterior = model.sample(seed=1)
    assert posterior.coef["a"] == pytest.approx(mean, abs=0.08 * sd)
    assert posterior.sd["a"] == pytest.approx(sd, rel=0.08)
    evidence = special.logsumexp(joint) + np.log((edges[1] - edges[0]) * 0.1)
    assert float(posterior.log_evidence) == pytest.approx(evidence, abs=0.05)


@pytest.mark.parametrize("noise", ["gaussian", "laplace", "student"])
@pytest.mark.parametrize("box", [(2.5, None), (None, 0.3), (2.5, 3)], ids=str)
def test_a_scale_stops_at_its_bound(noise, box):
    scale = "scale" if noise == "laplace" else "sigma"
    model = bl.Model("y ~ a + b", FRAME, likelihood=noise, prior_on={scale: prior("uniform", *box)})
    assert model.map().extras[scale] == pytest.approx(box[0] or box[1], rel=1e-13)


def test_a_bounded_sigma_has_its_truncated_posterior():
    model = bl.Model(
        "y ~ 1", FRAME, prior="uniform", prior_on={"sigma": prior("uniform", 1.5, 1.7)}
    )
    grid = np.linspace(1.5, 1.7, 2001)
    mass = special.softmax(-39 * np.log(grid) - FRAME.y.var() * 39 / 2 / grid**2)
    assert model.sample(seed=1).extras["sigma"] == pytest.approx(mass @ grid, abs=0.004)


def test_an_intercept_is_bounded_as_it_is_reported():
    fit = bl.Model(
        "y ~ a", FRAME, prior="uniform", prior_on={"Intercept": prior("uniform", 0.7, None)}
    ).map()
    assert fit.coef["Intercept"] == 0.7
    assert fit.coef["a"] == pytest.approx(FRAME.a @ (FRAME.y - 0.7) / (FRAME.a @ FRAME.a))


def test_a_profile_keeps_the_other_coefficients_within_bounds():
    model = bl.Model(
        "y ~ a + b", FRAME, likelihood=NOISE["gaussian"][0], prior=prior("uniform", 0, 1)
    )
    fit, design = model.map(), X[:, :2]
    ends = fit.profile_intervals()
    assert ends.loc["b", "lower"] == 0
    least = np.sum((FRAME.y - DESIGN[:, :3] @ fit.coef) ** 2)
    for level in ends.loc["Intercept"]:
        rss = 2 * optimize.lsq_linear(design, FRAME.y - level, (0, 1), "bvls").cost
        assert (rss - least) / 9 == pytest.approx(stats.chi2(1).ppf(0.95), rel=1e-4)


def test_a_weak_prior_keeps_its_bounds_on_the_reported_coefficients():
    model = bl.Model("y ~ a * b + c + d", FRAME, prior_on={"b": {"name": "gaussian", "lower": 0.1}})
    assert model.map().coef["b"] == 0.1
    assert model.sample(seed=1).idata["posterior"]["coef"].sel(term="b").min() >= 0.1
    assert "above 0.1" in str(model)


def test_a_bound_can_stop_separation_or_leave_it():
    data = {"x": [1, 2, 3, 4, 5, 6], "y": [0, 0, 0, 1, 1, 1]}
    assert (
        bl.Model("y ~ x", data, likelihood="bernoulli", prior=prior("uniform", None, 2))
        .map()
        .coef["x"]
        == 2
    )
    with pytest.raises(bl.NoEstimateError, match="separat"):
        bl.Model("y ~ x", data, likelihood="bernoulli", prior=prior("uniform", 2, None)).map()


def test_cross_validation_keeps_within_bounds():
    for name in ("laplace", "gaussian"):
        model = bl.Model("y ~ a + b + c + d", FRAME, prior={"name": name, "lam": "cv", "lower": 0})
        assert model.map().coef["b"] == 0


@pytest.mark.parametrize("name", LAWS)
@pytest.mark.parametrize("box", [*BOXES, (10, 11)], ids=str)
def test_a_truncated_density_is_normalised_and_drawn_from(name, box):
    density = bl.priors.Prior.parse(prior(name, *box)).resolve(Scales(np.ones(1), np.ones(1)))
    law, (lower, upper) = LAWS[name], ends(*box)
    kept, at = law.sf(lower) - law.sf(upper), np.clip([0.2], lower, upper)
    assert density.log_constant(False) - density.penalty(at) == pytest.approx(
        law.logpdf(at) - np.log(kept)
    )
    draws = density.draw(np.random.default_rng(0), np.ones((3000, 1)), False)[:, 0]
    assert stats.kstest((law.sf(draws) - law.sf(upper)) / kept, "uniform").pvalue > 0.001


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"prior": prior("gaussian", 1, 1)}, "must be below"),
        ({"prior": prior("student", np.nan, None)}, "finite number"),
        ({"prior_on": {"sigma": prior("uniform", None, -1)}}, "no room"),
        ({"prior": {"name": "gaussian", "lam": "learn", "lower": 1}}, "must be 0"),
        ({"prior": {"name": "gaussian", "lam": "evidence", "lower": 0}}, "bounds"),
        ({"prior": "l0", "prior_on": {"a": prior("uniform", 0, None)}}, "no bounds"),
    ],
)
def test_bounds_that_cannot_serve_are_refused(settings, reason):
    with pytest.raises(bl.SpecError, match=reason):
        bl.Model("y ~ a + b", FRAME, **settings).map()


def test_bounds_hold_beside_group_terms():
    data = FRAME.assign(g=np.arange(40) % 5, y=FRAME.y + np.arange(40) % 5)
    model = bl.Model("y ~ a + b + (1|g)", data, prior_on={"b": prior("uniform", 0.25, None)})
    assert model.map().coef["b"] == 0.25
    assert model.sample(seed=1).idata["posterior"]["coef"].sel(term="b").min() >= 0.25

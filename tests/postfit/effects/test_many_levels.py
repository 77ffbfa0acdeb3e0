"""Effects that share one encoding, or interpolate between levels, agree with brute force."""

import numpy as np
import pandas as pd
import pytest
from families import FAMILIES, simulate
from scipy import special

import bayeslin as bl
from bayeslin.postfit.effects.estimates import LOGIT
from bayeslin.postfit.effects.reference_grid import ReferenceGrid
from bayeslin.postfit.effects.shifts import interpolated


def table(levels, rows, classes=2):
    rng = np.random.default_rng(0)
    g, x, z = np.arange(rows) % levels, rng.normal(size=rows), rng.normal(size=rows)
    latent = x / 2 + np.sin(z) + rng.normal(0, 0.7, levels)[g] + rng.logistic(size=rows)
    y = pd.qcut(latent, classes, labels=False)
    others = {"h": rng.choice(["a", "b"], rows), "site": rng.integers(8, size=rows)}
    return pd.DataFrame({"y": y, "g": pd.Categorical(g), "x": x, "z": z + 2000, **others})


@pytest.mark.parametrize(
    ("terms", "likelihood", "levels"),
    [
        ("g + x", "bernoulli", 80),
        ("g + x", "poisson", 80),
        ("g + x", "ordinal", 70),
        ("g + x", "softmax", 9),
        ("g * x + g:z + h", "bernoulli", 6),
        ("C(g, Sum) * h + x", "softmax", 5),
        ("g * x", "gaussian", 6),
        ("g * x + s(z, k=5) + (1 | site)", "bernoulli", 4),
        ("g + s(z, k=5)", "cox", 4),
    ],
)
def test_shared_encodings_give_what_encoding_each_value_does(
    terms, likelihood, levels, monkeypatch
):
    data = table(levels, 400, 4 if likelihood in ("ordinal", "softmax") else 2)
    if likelihood == "cox":
        data["y"] = np.exp(data.x / 3) * np.random.default_rng(1).exponential(size=len(data))
    fit = bl.Model(f"y ~ {terms}", data, likelihood=likelihood).map()
    asked = {"g": None} | ({"z": [1999, 2000, 2001]} if "z" in terms else {})
    shared = [fit.effect(name, values=at).to_frame() for name, at in asked.items()]
    monkeypatch.setattr(ReferenceGrid, "_made_from", lambda *_: (None, False))
    for found, (name, at) in zip(shared, asked.items(), strict=True):
        pd.testing.assert_frame_equal(found, fit.effect(name, values=at).to_frame(), rtol=1e-6)


def test_a_posteriors_effects_of_many_levels_are_those_of_every_draw_and_row():
    data = table(40, 600)
    posterior = bl.Model("y ~ g + x", data, likelihood="bernoulli").sample(draws=250, seed=1)
    draws = posterior._distribution().draws
    base = draws[:, :1] + draws[:, [-1]] * data.x.to_numpy()
    means = np.array([special.expit(base + draws[:, [at]] * (at > 0)).mean(1) for at in range(40)])
    truth, found = means[1:] - means[0], posterior.marginal_effects(variables="g").to_frame()
    assert (abs(found.effect - truth.mean(axis=1)) < 0.01 * found.sd).all()
    np.testing.assert_allclose(found.sd, truth.std(axis=1, ddof=1), rtol=0.01)


def test_softmax_slopes_and_their_errors_match_the_closed_form():
    data = table(2, 500, classes=12)
    fit = bl.Model("y ~ x", data, likelihood="softmax").mle()
    design = np.c_[np.ones(len(data)), data.x]

    def slopes(vector):
        coef = np.vstack([[0, 0], vector.reshape(-1, 2)])
        chances = special.softmax(design @ coef.T, axis=1)
        return (chances * (coef[:, 1] - (chances @ coef[:, 1])[:, None])).mean(axis=0)

    estimate, steps = fit.coef.to_numpy()[:, -11:].T.ravel(), 1e-6 * np.eye(22)
    jacobian = np.array([slopes(estimate + at) - slopes(estimate - at) for at in steps]) / 2e-6
    found = fit.marginal_effects().to_frame()
    np.testing.assert_allclose(found.effect, slopes(estimate), rtol=1e-5)
    np.testing.assert_allclose(
        found.se**2, np.diag(jacobian.T @ fit.cov.to_numpy() @ jacobian), rtol=1e-5
    )


@pytest.mark.parametrize("levels", [200, 5000])
def test_the_passes_over_the_rows_do_not_grow_with_the_levels(levels):
    rng, passes = np.random.default_rng(0), []
    eta, added = rng.normal(size=50), rng.normal(size=(1, levels, 1))

    def mean(added):
        passes.append(added.shape[1])
        return special.expit(added + eta).mean(axis=2, keepdims=True)

    found = interpolated(mean, added, LOGIT)
    assert sum(passes) <= 65
    np.testing.assert_allclose(found, mean(added), rtol=1e-9)


def test_a_function_with_a_kink_is_not_interpolated():
    added = np.random.default_rng(0).normal(size=(1, 500, 1))
    np.testing.assert_array_equal(interpolated(abs, added), abs(added))


@pytest.mark.parametrize("rows", [40, 600], ids=["every row", "a sample of rows and groups"])
def test_a_posteriors_average_over_groups_is_that_of_quadrature(rows):
    data = table(8, rows)
    posterior = bl.Model("y ~ x + (1 | g)", data, likelihood="bernoulli").sample(draws=250, seed=1)
    intercept, slope, sd = posterior._distribution().draws[:, :3].T[..., None, None]
    values, z = np.linspace(-2, 2, 41), np.linspace(-7, 7, 141)
    truth = special.expit(intercept + slope * values[:, None] + sd * z) @ special.softmax(
        -z * z / 2
    )
    found = posterior.effect("x", values=values).to_frame()
    for end, share in {"lower": 0.025, "upper": 0.975}.items():
        assert (abs(found[end] - np.quantile(truth, share, axis=0)) < 0.05 * found.sd).all()
    assert (abs(found.estimate - truth.mean(axis=0)) < 0.02 * found.sd).all()


@pytest.mark.parametrize(
    "family",
    [
        "poisson",
        "negative-binomial",
        "tweedie",
        "binomial",
        "beta-binomial",
        "zero-inflated-poisson",
        "inverse-gaussian",
    ],
)
def test_a_mean_over_groups_is_the_mean_of_the_predictions_by_quadrature(family):
    data = simulate(family, 120)[0].assign(g=lambda at: pd.qcut(at.x1, 8, labels=False))
    fit = bl.Model("y ~ x0 + (1 | g)", data, likelihood=FAMILIES[family]).map()
    rows = data.assign(x0=1.0)
    chance = fit.predict_proba(rows, groups="new")[1] if family == "binomial" else None
    truth = fit.predict(rows, level=None, groups="new")["mean"] if chance is None else chance
    found = fit.effect("x0", values=[1.0]).to_frame()["estimate"].item()
    assert found == pytest.approx(truth.mean(), rel=1e-6)

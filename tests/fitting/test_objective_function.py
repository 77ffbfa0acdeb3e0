"""The objective as a function, its contours and its gradient descent, against plain NumPy."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import special

import bayeslin as bl
from tests.families import model_of, simulate

PLANT = bl.datasets.load("stackloss")
X, Y = np.c_[np.ones(21), PLANT[["air_flow", "water_temp"]]], PLANT.stack_loss.to_numpy()
UNIT, CONSTANT = {"name": "gaussian", "sigma": 1}, 21 * np.log(2 * np.pi) / 2
APART = {"x": [-2, -1, 1, 2], "y": [0, 0, 1, 1]}


def plant(prior, likelihood=UNIT, data=PLANT):
    return bl.Model("stack_loss ~ air_flow + water_temp", data, likelihood=likelihood, prior=prior)


def ridge(lam):
    return {"name": "gaussian", "lam": lam}


@pytest.mark.parametrize(
    ("likelihood", "prior", "formula"),
    [
        (UNIT, ridge(3), lambda r, w: r @ r / 2 + 1.5 * w @ w),
        (UNIT, {"name": "laplace", "lam": 3}, lambda r, w: r @ r / 2 + 3 * np.abs(w).sum()),
        (UNIT, {"name": "l0", "lam": 3}, lambda r, w: r @ r / 2 + 3 * np.count_nonzero(w)),
        ({"name": "laplace", "scale": 1}, ridge(3), lambda r, w: np.abs(r).sum() + 1.5 * w @ w),
        (
            {"name": "huber", "sigma": 1, "delta": 2},
            "uniform",
            lambda r, _: special.huber(2, r).sum(),
        ),
        (
            {"name": "student", "sigma": 1, "nu": 3},
            "uniform",
            lambda r, _: 2 * np.log1p(r**2 / 3).sum(),
        ),
    ],
)
def test_each_objective_of_the_manual_is_its_formula_and_the_map_is_lowest(
    likelihood, prior, formula
):
    model = plant(prior, likelihood)
    objective, best = model.objective(), model.map().estimate
    points = np.array([best, [-40, 1, 0], [3, -2, 0.5], best * 1.001, best * 0.999])
    values = objective(points)
    assert np.ptp(values - [formula(Y - X @ w, w[1:]) for w in points]) < 1e-7
    assert values.argmin() == 0
    np.testing.assert_allclose(values, objective.loss(points) + objective.penalty(points))


@pytest.mark.parametrize(
    "family", ["gaussian", "softmax", "ordinal", "cox", "zero-inflated-poisson"]
)
@pytest.mark.parametrize("prior", ["gaussian", ridge(2)])
def test_it_agrees_with_the_fits_and_with_its_own_differences(family, prior):
    data = simulate(family, 80)[0]
    model = model_of(family, data.assign(x0=3 * data.x0 + 7), prior=prior)
    objective, mode, mle = model.objective(), model.map(), model.mle()
    assert objective(mode) == pytest.approx(mode.objective)
    assert objective.loss(mle) == pytest.approx(-mle.loglik)
    w, h = mode.estimate * 1.05 + 0.01, 1e-6 * np.eye(len(mode.estimate))
    differences = (objective(w + h) - objective(w - h)) / 2e-6
    np.testing.assert_allclose(objective.gradient(w), differences, atol=1e-5)


def test_a_point_is_given_by_name_or_in_order_and_bad_ones_are_refused():
    objective = plant("uniform", "gaussian").objective()
    named = {"sigma": 1, "water_temp": 0, "air_flow": 1, "Intercept": -40}
    expected = np.sum((Y - X @ [-40, 1, 0]) ** 2) / 2 + CONSTANT
    for point in (named, pd.Series(named), [-40, 1, 0, 1]):
        assert objective(point) == pytest.approx(expected)
    assert objective(pd.DataFrame([named] * 2)) == pytest.approx([expected] * 2)
    assert objective(named | {"sigma": -1}) == np.inf
    with pytest.raises(bl.SpecError, match="also needs 'sigma'"):
        objective({"Intercept": 0, "air_flow": 1, "water_temp": 0})
    for bad in ([1, 2], "w", [0, 0, np.nan, 1], None):
        with pytest.raises(bl.SpecError, match="one finite number"):
            objective(bad)


def test_models_with_no_such_function_are_refused():
    firms = bl.datasets.load("grunfeld")
    refused = {
        "group terms": bl.Model("invest ~ capital + (1 | firm)", firms),
        "no mode": plant("horseshoe"),
        "contrasts": model_of("softmax", prior="laplace"),
    }
    for words, model in refused.items():
        with pytest.raises(bl.SpecError, match=words):
            model.objective()


def test_the_thick_contours_are_the_diamond_and_the_ellipse_through_the_map():
    model = plant({"name": "laplace", "lam": 100})
    ax, best = model.objective().plot(ax=Figure().subplots()), model.map().estimate
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("air_flow", "water_temp")
    marked = [line.get_xydata()[0] for line in ax.lines[:2]]
    np.testing.assert_allclose(marked, [model.mle().estimate[1:], best[1:]])
    ellipse, diamond = (at.get_paths()[0].vertices for at in ax.collections if len(at.levels) == 1)
    np.testing.assert_allclose(np.abs(diamond).sum(axis=1), np.abs(best[1:]).sum(), rtol=5e-3)
    rss = 21 * np.var(Y - ellipse @ X[:, 1:].T, axis=1)  # The best intercept centres the residuals.
    np.testing.assert_allclose(rss, np.sum((Y - X @ best) ** 2), rtol=5e-3)


def test_gradient_descent_is_the_textbook_loop_in_the_data_units():
    trace, w = plant(ridge(3)).objective().gradient_descent(1e-5, steps=20), np.zeros(3)
    for step in range(21):
        np.testing.assert_allclose(trace.weights.loc[step], w, rtol=1e-8, atol=1e-12)
        w = w - 1e-5 * (X.T @ (X @ w - Y) + 3 * w * [0, 1, 1])
    assert not trace.diverged
    assert not hasattr(trace, "coef")
    assert "estimate" not in str(trace)


def test_it_diverges_exactly_when_the_step_exceeds_two_over_the_curvature():
    objective, limit = plant("uniform").objective(), 2 / np.linalg.eigvalsh(X.T @ X)[-1]
    assert not objective.gradient_descent(0.99 * limit).diverged
    for step_size in (1.01 * limit, 1.0, 1e300):
        trace = objective.gradient_descent(step_size)
        assert trace.diverged
        assert np.isfinite(trace.weights).all(axis=None)
        assert "smaller step_size" in str(trace)
        trace.plot(Figure().subplots()).figure.draw_without_rendering()
        objective.plot(trace=trace, ax=Figure().subplots()).figure.draw_without_rendering()


def test_stochastic_steps_scale_a_row_up_to_the_sum_and_never_settle():
    twins = bl.Model("y ~ 1", {"y": [1.0, 1.0]}, likelihood=UNIT, prior="uniform").objective()
    assert twins.gradient_descent(0.1, 1, batch_size=1).weights.iloc[1, 0] == pytest.approx(
        1 - 0.8**2
    )
    model = plant(ridge(3), data=(PLANT - PLANT.mean()) / PLANT.std())
    run = model.objective().gradient_descent
    excess = [
        run(step_size, 60, batch_size=2).objective[30:].mean() - model.map().objective
        for step_size in (0.002, 0.02)
    ]
    assert 0 < 5 * excess[0] < excess[1]
    assert run(0.01, 2, batch_size=2).weights.equals(run(0.01, 2, batch_size=2).weights)
    assert not run(0.01, 2, batch_size=2, seed=1).weights.equals(run(0.01, 2, batch_size=2).weights)


def test_on_separated_classes_the_weight_grows_as_the_log_of_the_steps():
    model = bl.Model("y ~ 0 + x", APART, likelihood="bernoulli", prior="uniform")
    trace = model.objective().gradient_descent(1, steps=1000)
    assert trace.weights.x[1000] == pytest.approx(np.log(2 * 1000), abs=0.05)  # w' = 2 exp(-w).
    assert "separated" in str(trace)
    penalised = model.replace(prior=ridge(1))
    end = penalised.objective().gradient_descent(0.3).weights.x[100]
    assert end == pytest.approx(penalised.map().coef.x)


@pytest.mark.parametrize(
    ("prior", "settings", "words"),
    [
        ("uniform", {"step_size": 0}, "step_size"),
        ("uniform", {"step_size": 1, "steps": 10**7}, "limit"),
        ("uniform", {"step_size": 1, "batch_size": 0}, "batch_size"),
        ("l0", {"step_size": 1}, "l0"),
    ],
)
def test_a_descent_that_makes_no_sense_is_refused(prior, settings, words):
    with pytest.raises(bl.SpecError, match=words):
        plant(prior).objective().gradient_descent(**settings)


def test_a_step_stops_on_a_bound_and_the_descent_still_reaches_the_map():
    scaled = (PLANT - PLANT.mean()) / PLANT.std()
    model = plant({"name": "gaussian", "lam": 1, "upper": 0.4}, data=scaled + 1)
    trace = model.objective().gradient_descent(0.01, steps=1500)
    assert trace.weights["air_flow"].max() == pytest.approx(0.4)
    assert trace.weights.iloc[-1].tolist() == pytest.approx(model.map().coef.tolist(), abs=1e-4)


@pytest.mark.parametrize("counts", [[0, 1, 0, 7, 3, 12], [2, 3, 2, 3, 2, 3]])
def test_a_dispersion_descends_to_its_mle_which_may_be_zero(counts):
    model = bl.Model("y ~ 1", {"y": counts}, likelihood="negative-binomial", prior="uniform")
    last, mle = model.objective().gradient_descent(0.05, steps=600).weights.iloc[-1], model.mle()
    assert last.tolist() == pytest.approx([np.log(np.mean(counts)), mle.extras["dispersion"]], 1e-2)


def test_a_traces_table_shows_labels_and_reads_nothing_into_a_columns_name():
    data = {"p": [1, 2, 3], "g": list("aab"), "y": [-1, -2, -3]}
    objective = bl.Model("y ~ p + g", data, likelihood=UNIT, prior="uniform").objective()
    text = repr(objective.gradient_descent(0.01, steps=1))
    assert "g: b" in text
    assert "-0.1400" in text

"""The estimators' colours, standardised coefficients, and the data under a prediction."""

import numpy as np
import pytest
from families import FAMILIES, model_of, simulate
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure

import bayeslin as bl
from bayeslin.plots import canvas

PLANT = bl.datasets.load("stackloss")


def axes():
    return Figure().subplots()


def colours(ax):
    return [line.get_color() for line in ax.lines if line.get_color() != canvas.GUIDE["color"]]


def dots(ax):
    return [np.asarray(at.get_offsets()) for at in ax.collections if isinstance(at, PathCollection)]


def test_an_estimator_keeps_its_colour_without_the_others():
    data = {"x": [1, 2, 3, 4], "y": [0, 0, 1, 1]}
    both = bl.Model("y ~ x", data, likelihood="bernoulli").compare(find_map=False, seed=1)
    own = [canvas.colour(canvas.ESTIMATORS[name]) for name in ("MAP", "posterior")]
    assert colours(both.plot(ax=axes())) == colours(both.plot_predictions("x", ax=axes())) == own
    for fit, colour in zip(both.fits.values(), own, strict=True):
        for drawn in (fit, fit.ratios(), fit.effect("x"), fit.marginal_effects()):
            assert colours(drawn.plot(ax=axes())) == [colour]


def test_standardised_coefficients_are_those_of_standardised_columns():
    fit = bl.Model("stack_loss ~ air_flow * water_temp", PLANT).map()
    sd = PLANT.eval("both = air_flow * water_temp").std(ddof=0)[["air_flow", "water_temp", "both"]]
    drawn = fit.plot(standardize=True, ax=axes()).lines[1].get_xdata()
    assert drawn == pytest.approx(fit.coef.iloc[1:].to_numpy() * sd.to_numpy())


def test_a_lassos_predictions_have_its_name_and_the_data():
    model = bl.Model("stack_loss ~ .", PLANT, prior={"name": "laplace", "lam": 1})
    both = model.compare(find_map=False, seed=1)
    ax = both.plot_predictions("air_flow", ax=axes())
    assert ax.get_title("left").startswith("Lasso")
    assert dots(ax)[0] == pytest.approx(PLANT[["air_flow", "stack_loss"]].to_numpy())
    assert len(dots(both.plot_predictions("air_flow", PLANT[:9], ax=axes()))[0]) == 9
    unknown = PLANT.drop(columns="stack_loss")
    assert not dots(both.plot_predictions("air_flow", unknown, ax=axes()))
    assert not dots(both.plot_predictions("air_flow", points=False, ax=axes()))


@pytest.mark.parametrize("family", [name for name in FAMILIES if "multiclass" not in name])
def test_dots_are_on_the_scale_of_the_curve(family):
    data = simulate(family, rows=400)[0]
    effect = model_of(family, data).map().effect("x0")
    ax = effect.plot(axes())
    if family in ("quantile", "tobit"):  # Their curves are not the mean of what is observed.
        assert dots(ax)[0] == pytest.approx(data[["x0", "y"]].to_numpy())
    elif drawn := dots(ax):
        x, y = drawn[0].T
        residual = y - np.interp(x, effect.frame.index, effect.frame["estimate"])
        assert abs(residual.mean()) < 0.3 * residual.std()
    else:
        assert len(ax.collections[-1].get_segments()) == 400


def test_a_posteriors_contours_are_its_probabilities():
    data = simulate("bernoulli", rows=40)[0]
    posterior = model_of("bernoulli", data).sample(250, seed=1)
    ax = posterior.plot_boundary(data, ax=axes())
    contours = [at for at in ax.collections if not at.filled and at.levels[0] == 0.75]
    assert len(contours) == 2
    for column, contour in enumerate(contours):
        x0, x1 = contour.get_paths()[0].vertices.T
        chances = posterior.predict_proba({"x0": x0, "x1": x1}).iloc[:, column]
        assert chances.to_numpy() == pytest.approx(0.75, abs=0.01)


def test_compared_curves_by_a_factor_have_a_short_key_and_one_band_each():
    plant = bl.datasets.load("stackloss").assign(g=list("abc") * 7)
    compared = bl.Model("stack_loss ~ air_flow + g", plant).compare(find_map=False, seed=1)
    ax = compared.plot_predictions("air_flow", by="g", ax=Figure().subplots())
    key = [text.get_text() for text in ax.get_legend().get_texts()]
    assert key == ["MLE", "MAP", "posterior, with interval", "g: a", "g: b", "g: c"]
    *bands, dots = ax.collections
    assert len(bands) == 3
    assert len({len(path.vertices) for path in dots.get_paths()}) > 1


def test_a_boundary_refined_near_its_edges_is_the_decision_at_every_point(monkeypatch):
    rows = PLANT.assign(high=PLANT["stack_loss"] > 14)
    fit = bl.Model("high ~ air_flow * water_temp", rows, likelihood="bernoulli").map()
    monkeypatch.setattr("bayeslin.plots.boundary", lambda regions, *_: regions)
    regions = fit.plot_boundary(rows)
    across, down = np.meshgrid(regions.columns, regions.index)
    decided = fit.classify({"air_flow": across.ravel(), "water_temp": down.ravel()})
    assert 0 < decided.mean() < 1
    assert regions.to_numpy().ravel().tolist() == decided.astype(int).tolist()

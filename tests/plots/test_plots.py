"""What the plots draw."""

import numpy as np
import pandas as pd
import pytest
from families import FAMILIES, model_of, simulate
from matplotlib.figure import Figure
from scipy import stats

import bayeslin as bl


@pytest.fixture
def ax():
    return Figure().subplots()


def marked(ax):
    return [line.get_xydata() for line in ax.lines if line.get_marker() != "None"]


def test_a_comparison_draws_every_estimate(ax):
    comparison = model_of("softmax").compare(find_map=False, seed=1)
    assert comparison.plot(ax=ax) is ax
    frame = comparison.to_frame().filter(like="x", axis=0)
    assert np.array(marked(ax))[..., 0] == pytest.approx(frame[["MLE", "MAP", "mean"]].to_numpy().T)
    assert [label.get_text() for label in ax.get_yticklabels()] == list(frame.index)
    with pytest.raises(bl.SpecError, match="Did you mean"):
        comparison.plot(terms=["x00"], ax=ax)


def test_dollar_signs_stay_text(ax):
    data = {"g": ["$0", r"$5^\oops$"] * 3, "y": [1, 2, 3, 5, 2, 7]}
    bl.Model("y ~ g", data).mle().plot(ax=ax).figure.draw_without_rendering()
    assert ax.get_yticklabels()[0].get_text() == r"g: \$5^\oops\$"


def test_the_labels_of_200_terms_do_not_overlap():
    import matplotlib.pyplot as plt

    plt.switch_backend("agg")
    ax = model_of("gaussian", simulate("gaussian", 400, 200)[0]).mle().plot()
    ax.figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in ax.get_yticklabels()]
    plt.close(ax.figure)
    assert len(boxes) == 200
    assert not any(map(type(boxes[0]).fully_overlaps, boxes, boxes[1:]))


@pytest.mark.parametrize("family", [name for name in FAMILIES if "hinge" not in name])
def test_residuals_are_normal_under_the_true_model(family, ax):
    fit = model_of(family, simulate(family, rows=400)[0]).mle()
    (drawn,) = marked(fit.plot_residuals(kind="qq", ax=ax))
    assert stats.kstest(drawn[:, 1], "norm").pvalue > 0.005


def test_residuals_show_a_wrong_family(ax):
    fit = model_of("poisson", simulate("negative-binomial", rows=400)[0]).mle()
    assert marked(fit.plot_residuals(ax=ax))[0][:, 1].std() > 1.15


def test_gaussian_residuals_are_the_standardised_errors(ax):
    data = simulate("gaussian")[0]
    fit = model_of("gaussian", data).mle()
    fitted = fit.predict(data)["mean"]
    expected = np.c_[fitted, (data["y"] - fitted) / fit.extras["sigma"]]
    fit.plot_residuals(ax=ax)
    fit.plot_residuals(data, ax=ax)
    assert np.array(marked(ax)) == pytest.approx(np.array([expected] * 2), abs=1e-4)


def test_calibration_counts_trials(ax):
    data = pd.DataFrame({"g": list("aabb"), "y": [1, 2, 6, 9], "n": [4, 8, 10, 10]})
    fit = bl.Model("y ~ g", data, likelihood={"name": "binomial", "trials": "n"}).mle()
    (drawn,) = marked(fit.plot_calibration(data.assign(y=[0, 6, 10, 10]), ax=ax))
    assert drawn == pytest.approx(np.array([[0.25, 0.5], [0.75, 1]]))


def test_the_boundary_lies_where_the_predictor_is_zero(ax):
    data = simulate("bernoulli")[0]
    fit = model_of("bernoulli", data).mle()
    fit.plot_boundary(data, ax=ax)
    edge = ax.collections[1].get_paths()[0].vertices
    assert np.c_[np.ones(len(edge)), edge] @ fit.coef == pytest.approx(0, abs=0.03)
    assert sum(map(len, marked(ax))) == 200
    with pytest.raises(bl.SpecError, match="two numeric"):
        fit.plot_boundary(data, features=["x0"], ax=ax)


def test_gradient_descent_has_a_trace(ax):
    fit = model_of("bernoulli").mle(solver="gradient-descent")
    assert fit.trace[0] > fit.trace[-1] == pytest.approx(fit.objective)
    assert len(marked(fit.plot_trace(ax))[0]) == len(fit.trace)

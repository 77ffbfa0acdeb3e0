"""The test of proportional hazards, and survival curves averaged over the rows."""

import numpy as np
import pandas as pd
import pytest

import bayeslin as bl
from bayeslin.errors import SpecError


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(4)
    x, arm, site = rng.normal(size=120), rng.integers(2, size=120), np.arange(120) % 10
    time = rng.weibull(1 + arm) * np.exp(-x / 2 + rng.normal(size=10)[site] / 2)
    return pd.DataFrame(
        {
            "time": time,
            "died": 1 * (rng.random(120) < 0.8),
            "x": x,
            "arm": arm,
            "site": site,
            "sex": site % 2,
        }
    )


def fitted(data, terms="arm + x", name="cox", **more):
    return bl.Model(f"time ~ {terms}", data, likelihood={"name": name, "event": "died", **more})


def test_the_statistic_is_the_score_test_of_a_drift(data):
    fit, X, time = fitted(data).mle(), data[["arm", "x"]].to_numpy(), data["time"].to_numpy()
    score, information = np.zeros(4), np.zeros((4, 4))
    for row in np.flatnonzero(data["died"]):
        risk, wide = np.exp(X @ fit.coef) * (time >= time[row]), np.c_[X, X * np.log(time[row])]
        score += wide[row] - np.average(wide, axis=0, weights=risk)
        information += np.cov(wide.T, aweights=risk, ddof=0)
    expected = [
        score[at] @ np.linalg.solve(information[np.ix_(at, at)], score[at])
        for at in ([0, 1, 2], [0, 1, 3], [0, 1, 2, 3])
    ]
    test = fit.test_hazards("log")
    assert test.to_frame()["statistic"].tolist() == pytest.approx(expected, rel=1e-5)
    assert test.residuals.mean().tolist() == pytest.approx(fit.coef.tolist(), abs=1e-5)
    assert test.plot().get_ylabel() == "Log hazard ratio of arm"


def test_frequency_weights_are_copies(data):
    w = 1 + data["site"] % 3
    weighted = bl.Model(
        "time ~ arm + x", data.assign(w=w), weights="w", likelihood={"name": "cox", "event": "died"}
    ).mle()
    copied = fitted(data.loc[data.index.repeat(w)]).mle()
    pd.testing.assert_frame_equal(
        weighted.test_hazards().to_frame(), copied.test_hazards().to_frame()
    )
    assert weighted.concordance == pytest.approx(copied.concordance)


@pytest.mark.parametrize(
    "model",
    [
        {},
        {"strata": "sex"},
        {"name": "weibull"},
        {"terms": "arm + x + (1 | site)"},
        {"terms": "arm + x + (1 | site)", "name": "weibull"},
    ],
)
def test_curves_average_the_rows_own(data, model):
    fit, times = fitted(data, **model).mle(), [0.3, 1.0]
    found = fit.survival_curves("arm", times=times).to_frame().query("arm == 1")
    expected = fit.predict_survival(data.assign(arm=1), times, groups="new").mean()
    assert found["estimate"].tolist() == pytest.approx(expected.tolist())
    one = fit.survival_curves("arm", data[1:2], times=times).to_frame().query("arm == 1")
    own = fit.predict_survival(data[1:2].assign(arm=1), times, level=0.95, groups="new")
    for end in ("lower", "upper"):
        assert one[end].tolist() == pytest.approx(own[end].iloc[0].tolist(), rel=1e-3)


@pytest.mark.parametrize("name", ["cox", "weibull"])
def test_a_posteriors_differences_are_near_the_mles(data, name):
    model = fitted(data, name=name)
    point, posterior = (
        fit.survival_curves("arm", times=[0.5]).differences.to_frame().iloc[0]
        for fit in (model.mle(), model.sample(seed=1))
    )
    assert posterior[["effect", "sd"]].tolist() == pytest.approx(
        point[["effect", "se"]].tolist(), abs=0.01
    )


def test_the_plot_has_a_curve_for_each_arm(data):
    curves = fitted(data).mle().survival_curves("arm")
    drawn = np.concatenate([line.get_ydata() for line in curves.plot().lines])
    assert drawn == pytest.approx(curves.to_frame()["estimate"].to_numpy())


def test_other_models_are_refused(data):
    with pytest.raises(SpecError, match="survival times"):
        bl.Model("time ~ arm", data).mle().survival_curves("arm")
    with pytest.raises(SpecError, match="likelihood='cox'"):
        fitted(data, name="weibull").mle().test_hazards()

"""`to_arviz` gives ArviZ's regression tools the variables that they look for."""

import arviz as az
import numpy as np
import pytest

import bayeslin as bl
from bayeslin.bridges.arviz_data import BEFORE_ARVIZ_1

PLANT = bl.datasets.load("stackloss")


def test_each_term_has_a_variable():
    data = PLANT.rename(columns={"water_temp": "sigma"})
    posterior = bl.Model("stack_loss ~ air_flow + sigma", data).sample(50, seed=1)
    split, whole = posterior.to_arviz(by_term=True, prior=True), posterior.idata["posterior"]
    for group in ("posterior", "prior"):
        assert set(split[group].data_vars) == {"Intercept", "air_flow", "sigma_", "sigma"}
    np.testing.assert_array_equal(split["posterior"]["sigma_"], whole["coef"].sel(term="sigma"))


def test_the_mean_and_the_columns_follow_copies_of_rows():
    copies = np.arange(len(PLANT)) % 2 + 1
    model = bl.Model("stack_loss ~ log(air_flow)", PLANT, likelihood="poisson", weights=copies)
    posterior = model.sample(seed=1)
    idata = posterior.to_arviz(mean=True, by_term=True)
    air = np.repeat(PLANT["air_flow"], copies)
    np.testing.assert_allclose(idata["constant_data"]["air_flow"], air)
    np.testing.assert_allclose(idata["constant_data"]["log(air_flow)"], np.log(air))
    expected = np.repeat(posterior.predict(PLANT)["mean"], copies)
    np.testing.assert_allclose(idata["posterior"]["mu"].mean(["chain", "draw"]), expected)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_arvizs_regression_tools_work():
    posterior = bl.Model("stack_loss ~ air_flow", PLANT).sample(100, seed=1)
    idata = posterior.to_arviz(mean=True, predictive=True, seed=1)
    if BEFORE_ARVIZ_1:
        axes = az.plot_lm("stack_loss", idata, x="air_flow", y_model="mu", num_samples=2)
        assert axes[0, 0].get_xlabel() == "air_flow"
        return
    assert "air_flow" in az.plot_lm(idata, x="air_flow").viz["plot"].data_vars
    r2 = az.bayesian_r2(idata, "mu", "sigma", summary=False)
    assert np.median(r2) == pytest.approx(PLANT.corr()["air_flow"]["stack_loss"] ** 2, abs=0.04)

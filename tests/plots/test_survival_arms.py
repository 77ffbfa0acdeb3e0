"""A plot of survival curves has one for each arm, whatever the arms' type."""

import matplotlib.pyplot as plt
import numpy as np
import pytest

import bayeslin as bl


@pytest.mark.parametrize("arms", [(False, True), (0, 1), ("slump", "boom")])
def test_every_arm_is_drawn(arms):
    strikes = bl.datasets.load("strikes")
    strikes["arm"] = np.where(strikes["production"] > 0, arms[1], arms[0])
    curves = bl.Model("duration ~ arm", strikes, likelihood="cox").mle().survival_curves("arm")
    drawn = [line.get_ydata() for line in curves.plot().lines]
    plt.close("all")
    np.testing.assert_allclose(np.concatenate(drawn), curves.to_frame()["estimate"])

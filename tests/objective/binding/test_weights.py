"""Rows of no weight, balanced classes and fractional weights."""

import numpy as np
import pandas as pd
import pytest

import bayeslin as bl

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
FIELD = pd.DataFrame(
    {
        "plot": ["north", "east", "west"] * 2,
        "rows": [8, 4, 6] * 2,
        "rain": [1.0, 2, 4, 8, 16, 32],
        "crop": [7, 2, 10, 9, 4, 14],
    }
)


def mle(formula, data=FIELD, **settings):
    return bl.Model(formula, data, **settings).mle()


def test_a_row_of_no_weight_brings_no_level_class_or_infinity():
    data = {"site": list("aabbc"), "n": [1, 1, 1, 1, 0], "days": [1, 3, 2, 2, 0]}
    fit = mle(
        "y ~ site",
        data | {"y": [3, 5, 10, 14, 1]},
        likelihood="poisson",
        weights="n",
        offset="log(days)",
    )
    assert np.exp(fit.coef).to_list() == pytest.approx([2, 3])
    assert mle("site ~ 1", data, likelihood="bernoulli", weights="n").coef.item() == pytest.approx(
        0
    )


def test_balanced_weights_count_the_rows_that_are_kept():
    data = {"x": [0, 0, 1, 0, 1, 1, None, None], "y": [0, 0, 0, 1, 1, 0, 1, 1]}
    fit = mle("y ~ x", data, likelihood="bernoulli", weights="balanced", missing="drop")
    assert fit.loglik == pytest.approx(6 * np.log(0.5))


def test_fractional_weights_can_be_declared_frequencies():
    fit = mle("y ~ 1", {"y": [1, 5]}, weights=[1.5, 2.5], weight_type="frequency")
    assert [fit.coef.item(), fit.se.item()] == pytest.approx([3.5, np.sqrt(15 / 3 / 4)])

"""Masked cells, and levels that the formula lists."""

import numpy as np
import pytest
from families import model_of, simulate
from numpy.testing import assert_allclose

import bayeslin as bl
from bayeslin.errors import DataError


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_masked_cells_are_missing(rng):
    X, y = np.ma.masked_greater(rng.normal(size=(30, 1)), 1), rng.normal(size=30)
    with pytest.raises(DataError, match="missing"):
        bl.Model.from_arrays(X, y)
    kept = ~X.mask[:, 0]
    fit = bl.Model.from_arrays(X, y, missing="drop").mle()
    assert_allclose(fit.coef, np.polyfit(X.data[kept, 0], y[kept], 1)[::-1])


def test_levels_listed_on_the_left_order_the_response():
    data = simulate("ordinal")[0]
    data["grade"] = np.array(["low", "mid", "high"])[data.y]
    formula = "C(grade, levels=['low', 'mid', 'high']) ~ x0 + x1"
    fit = bl.Model(formula, data, likelihood="ordinal").mle()
    assert_allclose(fit._vector, model_of("ordinal", data).mle()._vector)

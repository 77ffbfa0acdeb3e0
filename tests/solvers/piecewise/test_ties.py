"""Ties among the optima of a piecewise-linear loss that is too large to solve densely."""

import numpy as np
import pytest

import bayeslin as bl
from bayeslin.solvers.existence.estimates import TIES


@pytest.mark.parametrize(("last", "tied"), [([0, 0, 1, 1], True), ([0, 1, 1, 2], False)])
def test_repeated_rows_do_not_hide_a_median_that_is_not_unique(last, tied):
    """Every other level has its median on three equal rows, which pin only one coefficient."""
    y = np.r_[np.tile([-1, 0, 0, 0, 1], 400) + np.repeat(np.arange(400), 5), last]
    g = np.repeat(np.arange(401), [5] * 400 + [4]).astype(str)
    fit = bl.Model("y ~ g", {"y": y, "g": g}, likelihood="laplace").mle()
    assert (TIES in fit.notes) == tied

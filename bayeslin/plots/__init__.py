"""Plots of plain numbers. Each takes `ax` and returns it, and Matplotlib loads on first use."""

from bayeslin.plots.checks import calibration, descent, normal_quantiles, residuals
from bayeslin.plots.comparisons import curves, learning, pointwise, ranking
from bayeslin.plots.estimates import forest
from bayeslin.plots.groups import caterpillar, pooling
from bayeslin.plots.predictions import boundary, survival

__all__ = [
    "boundary",
    "calibration",
    "caterpillar",
    "curves",
    "descent",
    "forest",
    "learning",
    "normal_quantiles",
    "pointwise",
    "pooling",
    "ranking",
    "residuals",
    "survival",
]

"""Exact solvers for piecewise-linear losses: absolute error, quantiles and hinges."""

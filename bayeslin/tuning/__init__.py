"""Regularisation paths, and the choice of `lam` from the data."""

from bayeslin.tuning.record import Tuning

__all__ = ["Tuning"]

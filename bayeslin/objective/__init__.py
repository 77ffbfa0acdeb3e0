"""Likelihood × prior × data, joined into one function of a parameter vector."""

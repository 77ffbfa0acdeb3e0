"""Checks, comparisons and explanations of a fit, as functions of its blueprint and its belief."""

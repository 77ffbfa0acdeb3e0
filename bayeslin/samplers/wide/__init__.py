"""Posteriors with more columns than rows, sampled through the predictors of the rows."""

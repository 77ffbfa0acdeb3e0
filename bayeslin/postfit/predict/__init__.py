"""Predictions for new rows, from a model's info and its parameters' distribution."""

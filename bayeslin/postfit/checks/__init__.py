"""Checks of a fit: leave-one-out scores, predictive draws and prior sensitivity."""

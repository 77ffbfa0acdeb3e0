"""Samplers for Gaussian noise, which draw the coefficients exactly."""

"""What the coefficients mean: ratios, marginal effects and effect curves."""

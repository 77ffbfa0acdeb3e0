"""What a fit says of its smooths: their degrees of freedom, their tests and their residuals."""

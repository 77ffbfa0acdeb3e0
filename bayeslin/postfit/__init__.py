"""What is computed from a fit: predictions, effects, checks and inference."""

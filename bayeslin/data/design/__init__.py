"""The design matrix, its rows, and the fold over their blocks."""

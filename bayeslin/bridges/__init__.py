"""Bridges to PyMC and ArviZ. Every difference between their versions is kept in here."""

import warnings

# ArviZ 0.23 announces its successor on import, which bayeslin supports already.
warnings.filterwarnings("ignore", r"\s*ArviZ is undergoing a major refactor", FutureWarning)

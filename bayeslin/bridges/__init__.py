"""Bridges to PyMC and ArviZ. Every difference between their versions is kept in here."""

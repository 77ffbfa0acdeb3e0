"""Reads a table from a file as people and spreadsheets save it."""

from bayeslin.data.files.readers import read

__all__ = ["read"]

"""Saves a fit to one file, and loads it again."""

"""Saves a fit to one file, and loads it again.

`archive` is the container. `point_fits`, `posteriors` and `training_rows` each pack and unpack one
part of it as plain values, so that only `loading` imports the result classes.
"""

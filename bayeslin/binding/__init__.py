"""Binds a spec to data: from a frame, arrays or pairs to rows that a likelihood can score."""

from bayeslin.binding.inputs import bind_arrays, bind_frame
from bayeslin.binding.pairs import bind_pairs
from bayeslin.binding.recipe import Bound

__all__ = ["Bound", "bind_arrays", "bind_frame", "bind_pairs"]

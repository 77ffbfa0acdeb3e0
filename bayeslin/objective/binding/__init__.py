"""Binds a spec to data: from a frame, arrays or pairs to rows that a likelihood can score."""

from bayeslin.objective.binding.inputs import bind_arrays, bind_frame, has_same_columns
from bayeslin.objective.binding.pairs import bind_pairs
from bayeslin.objective.binding.recipe import Bound

__all__ = ["Bound", "bind_arrays", "bind_frame", "bind_pairs", "has_same_columns"]

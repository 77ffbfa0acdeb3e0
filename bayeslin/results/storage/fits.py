"""The way in to saving and loading."""

from bayeslin.results.storage.loading import load
from bayeslin.results.storage.saving import save

__all__ = ["load", "save"]

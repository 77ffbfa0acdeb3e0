"""The public name of `loading.load`."""

from bayeslin.results.storage.loading import load

__all__ = ["load"]

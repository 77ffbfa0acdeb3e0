"""The labels of a reported vector: which entry is which term, class or extra."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, product
from math import prod
from typing import Any

import pandas as pd

from bayeslin.arrays import Array
from bayeslin.parameters import Parameters


@dataclass(frozen=True)
class Layout:
    """Named arrays laid end to end in one vector, each with its first dimension running fastest.

    Attributes
    ----------
    dims
        The dimensions of "coef" and then of each extra, in the vector's order.
    coords
        The labels along each dimension.
    """

    dims: Mapping[str, tuple[str, ...]]
    coords: Mapping[str, tuple[Any, ...]]

    @classmethod
    def of(cls, parameters: Parameters) -> "Layout":
        """Return the layout of `Parameters.report`."""
        likelihood, columns = parameters.likelihood, parameters.columns
        coords = {"term": columns.terms[columns.intercept and not likelihood.has_intercept :]}
        if likelihood.predictor_shape:
            reference = likelihood.reference_class
            coords["class"] = likelihood.classes[:reference] + likelihood.classes[reference + 1 :]
        dims = {"coef": tuple(coords)}
        for extra in parameters.extras:
            dims[extra.name] = ("threshold",) if extra.support == "ordered" else ()
            if extra.support == "ordered":
                coords["threshold"] = tuple(f"{a}|{b}" for a, b in pairwise(likelihood.classes))
        return cls(dims, coords)

    @property
    def size(self) -> int:
        """The length of the vector."""
        return sum(prod(len(self.coords[dim]) for dim in dims) for dims in self.dims.values())

    @cached_property
    def labels(self) -> list[str]:
        """One name for each entry of the vector: "wt", "wt[virginica]", "sigma", "cutpoints[a|b]"."""
        labels = []
        for name, dims in self.dims.items():
            for backwards in product(*(self.coords[dim] for dim in reversed(dims))):
                head, *rest = backwards[::-1] if name == "coef" else (name, *backwards[::-1])
                labels.append(f"{head}[{', '.join(map(str, rest))}]" if rest else str(head))
        return labels

    def split(self, vectors: Array) -> dict[str, Array]:
        """Cut (..., entries) into arrays of shape (..., *dimensions), by name."""
        parts, first, batch = {}, 0, vectors.ndim - 1
        for name, dims in self.dims.items():
            backwards = [len(self.coords[dim]) for dim in reversed(dims)]
            last = first + prod(backwards)
            part = vectors[..., first:last].reshape((*vectors.shape[:-1], *backwards))
            parts[name], first = (
                part.transpose(*range(batch), *reversed(range(batch, part.ndim))),
                last,
            )
        return parts

    def coef(self, vector: Array) -> pd.Series | pd.DataFrame:
        """Return the coefficients' part of a vector, labelled."""
        values, axes = (
            self.split(vector)["coef"].copy(),
            [self._axes[dim] for dim in self.dims["coef"]],
        )
        return pd.Series(values, *axes) if values.ndim == 1 else pd.DataFrame(values, *axes)

    def extras(self, vector: Array) -> dict[str, Any]:
        """Return the extras' part of a vector: a float for a scalar, else an array."""
        parts = self.split(vector).items()
        return {
            name: part.copy() if part.ndim else float(part)
            for name, part in parts
            if name != "coef"
        }

    @cached_property
    def _axes(self) -> dict[str, pd.Index]:
        return {dim: pd.Index(labels, name=dim) for dim, labels in self.coords.items()}

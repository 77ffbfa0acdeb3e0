"""The labels of a reported vector: which entry is which term, class or extra."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, pairwise, product
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from bayeslin._utils.arrays import Array
from bayeslin.objective.parameters import Parameters


@dataclass(frozen=True)
class Layout:
    """Named arrays laid end to end in one vector, each with its first dimension running fastest.

    Attributes
    ----------
    dims
        The dimensions of "coef" and then of each extra, in the vector's order.
    coords
        The labels along each dimension.
    supports
        Which arrays are "positive", "non-negative", a "share" or "ordered". Others are unbounded.
    """

    dims: Mapping[str, tuple[str, ...]]
    coords: Mapping[str, tuple[Any, ...]]
    supports: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, parameters: Parameters) -> "Layout":
        """Return the layout of `Parameters.report`."""
        likelihood, columns = parameters.likelihood, parameters.columns
        coords = {"term": columns.terms[columns.intercept and not likelihood.has_intercept :]}
        if likelihood.predictor_shape:
            reference = likelihood.reference_class
            coords["class"] = (
                likelihood.fitted_classes[:reference] + likelihood.fitted_classes[reference + 1 :]
            )
        dims = {"coef": tuple(coords)}
        for extra in parameters.extras:
            dims[extra.name] = ("threshold",) if extra.support == "ordered" else ()
            if extra.support == "ordered":
                coords["threshold"] = tuple(
                    f"{a}|{b}" for a, b in pairwise(likelihood.fitted_classes)
                )
        return cls(dims, coords, {extra.name: extra.support for extra in parameters.extras})

    @classmethod
    def from_dict(cls, plain: Mapping[str, Any]) -> "Layout":
        """Undo `to_dict`."""
        dims, coords = (
            {name: tuple(items) for name, items in plain[key].items()} for key in ("dims", "coords")
        )
        return cls(dims, coords, dict(plain["supports"]))

    def to_dict(self) -> dict[str, Any]:
        """Return the layout as JSON values."""
        return {name: dict(getattr(self, name)) for name in ("dims", "coords", "supports")}

    @cached_property
    def spans(self) -> dict[str, slice]:
        """Where each array lies in the vector."""
        sizes = (prod(len(self.coords[dim]) for dim in dims) for dims in self.dims.values())
        edges = pairwise(accumulate(sizes, initial=0))
        return {name: slice(*ends) for name, ends in zip(self.dims, edges, strict=True)}

    @property
    def size(self) -> int:
        """The length of the vector."""
        return max(span.stop for span in self.spans.values())

    @cached_property
    def labels(self) -> list[str]:
        """A name for each entry of the vector: "wt", "wt[virginica]", "sigma", "cutpoints[a|b]"."""
        labels = []
        for name, dims in self.dims.items():
            for backwards in product(*(self.coords[dim] for dim in reversed(dims))):
                head, *rest = backwards[::-1] if name == "coef" else (name, *backwards[::-1])
                labels.append(f"{head}[{', '.join(map(str, rest))}]" if rest else str(head))
        return labels

    def having(self, *supports: str) -> Array:
        """Mark the entries of the vector whose support is one of these."""
        mask = np.zeros(self.size, bool)
        for name, support in self.supports.items():
            mask[self.spans[name]] = support in supports
        return mask

    def split(self, vectors: Array) -> dict[str, Array]:
        """Cut (..., entries) into arrays of shape (..., *dimensions), by name."""
        parts, batch = {}, vectors.ndim - 1
        for name, dims in self.dims.items():
            backwards = [len(self.coords[dim]) for dim in reversed(dims)]
            part = vectors[..., self.spans[name]].reshape((*vectors.shape[:-1], *backwards))
            parts[name] = part.transpose([*range(batch), *reversed(range(batch, part.ndim))])
        return parts

    def join(self, parts: Mapping[str, Array], batch: tuple[int, ...] = ()) -> Array:
        """Undo `split`, for vectors of shape (*batch, entries)."""
        vectors = np.empty((*batch, self.size))
        for name, view in self.split(vectors).items():
            view[...] = np.reshape(parts[name], view.shape)
        return vectors

    def coef(self, vector: Array) -> pd.Series | pd.DataFrame:
        """Return the coefficients' part of a vector, labelled."""
        values = self.split(vector)["coef"].copy()
        axes = [self._axes[dim].copy() for dim in self.dims["coef"]]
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

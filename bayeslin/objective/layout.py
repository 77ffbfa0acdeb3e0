"""The labels of a reported vector: which entry is which term, class or extra."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise, product
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from bayeslin._utils.arrays import Array
from bayeslin.data.submodels import label
from bayeslin.objective.blocks import ParameterBlock, ParameterBlocks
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
        Which arrays are "positive", "non-negative", "ordered", a "share" or a "correlation".
        Others are unbounded.
    groups
        For each grouping factor, which entries of its correlation matrix are parameters.
    smooths
        For each of `groups` that is a smooth, the labels of its unpenalised columns.
    """

    dims: Mapping[str, tuple[str, ...]]
    coords: Mapping[str, tuple[Any, ...]]
    supports: Mapping[str, str] = field(default_factory=dict)
    groups: Mapping[str, tuple[int, ...]] = field(default_factory=dict, kw_only=True)
    smooths: Mapping[str, tuple[str, ...]] = field(default_factory=dict, kw_only=True)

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
        for submodel in likelihood.submodels:
            dim = f"{submodel.modelled.name}_term"
            dims[submodel.name], coords[dim] = (dim,), submodel.terms
        return cls(dims, coords, {extra.name: extra.support for extra in parameters.extras})

    def with_group(
        self, name: str, levels: tuple[Any, ...], terms: tuple[str, ...], pairs: tuple[Array, Array]
    ) -> "Layout":
        """Append a factor's sds, its effects, and between them any correlations, at `pairs`."""
        level, term, other = (f"{axis}_{name}" for axis in ("level", "term", "other_term"))
        dims, coords = (
            {**self.dims, f"sd_{name}": (term,)},
            {**self.coords, level: levels, term: terms},
        )
        supports = {**self.supports, f"sd_{name}": "non-negative"}
        if len(pairs[0]):
            dims[f"corr_{name}"], coords[other] = (term, other), terms
            supports[f"corr_{name}"] = "correlation"
        dims[f"effects_{name}"] = level, term
        free = tuple((pairs[1] + len(terms) * pairs[0]).tolist())
        groups = {**self.groups, name: free}
        return replace(self, dims=dims, coords=coords, supports=supports, groups=groups)

    def with_smooth(self, name: str, linear: tuple[str, ...]) -> "Layout":
        """Mark a factor as a smooth, whose unpenalised columns have these labels."""
        return replace(self, smooths={**self.smooths, name: linear})

    @classmethod
    def from_dict(cls, plain: Mapping[str, Any]) -> "Layout":
        """Undo `to_dict`."""
        dims, coords = (
            {name: tuple(items) for name, items in plain[key].items()} for key in ("dims", "coords")
        )
        groups, smooths = (
            {name: tuple(items) for name, items in plain.get(key, {}).items()}
            for key in ("groups", "smooths")
        )
        return cls(dims, coords, dict(plain["supports"]), groups=groups, smooths=smooths)

    def to_dict(self) -> dict[str, Any]:
        """Return the layout as JSON values."""
        names = "dims", "coords", "supports", "groups", "smooths"
        return {name: dict(getattr(self, name)) for name in names}

    @cached_property
    def blocks(self) -> ParameterBlocks:
        """The vector's blocks, one for each array."""
        sizes = {name: prod(len(self.coords[d]) for d in dims) for name, dims in self.dims.items()}
        supports = dict.fromkeys(sizes, "real") | dict(self.supports)
        return ParameterBlocks(tuple(ParameterBlock(n, sizes[n], supports[n]) for n in sizes))

    @property
    def spans(self) -> dict[str, slice]:
        """Where each array lies in the vector."""
        return self.blocks.spans

    @property
    def size(self) -> int:
        """The length of the vector."""
        return self.blocks.size

    @cached_property
    def submodels(self) -> dict[str, str]:
        """The name of each modelled extra's array of coefficients, such as "coef_sigma"."""
        return {name.removeprefix("coef_"): name for name in self.dims if name.startswith("coef_")}

    @cached_property
    def coefficients(self) -> Array:
        """Which entries are coefficients, of the main formula or of an extra's."""
        names = "coef", *self.submodels.values()
        return self.blocks.by_entry(block.name in names for block in self.blocks)

    @cached_property
    def labels(self) -> list[str]:
        """A name for each entry: "wt", "wt[virginica]", "sigma", "sigma: wt", "cutpoints[a|b]"."""
        labels, extras = [], {name: extra for extra, name in self.submodels.items()}
        for name, dims in self.dims.items():
            if name in extras:
                labels += [label(extras[name], term) for term in self.coords[dims[0]]]
                continue
            for backwards in product(*(self.coords[dim] for dim in reversed(dims))):
                head, *rest = backwards[::-1] if name == "coef" else (name, *backwards[::-1])
                labels.append(f"{head}[{', '.join(map(str, rest))}]" if rest else str(head))
        return labels

    def labels_of(self, entries: Array) -> list[str]:
        """Return the `labels` of some entries."""
        return [self.labels[at] for at in entries.tolist()]

    @cached_property
    def shown(self) -> Array:
        """The entries of a fit's table: no effects, implied correlations or parts of a smooth."""
        listed = np.ones(self.size, bool)
        for name, free in self.groups.items():
            listed[self.spans[f"effects_{name}"]] = False
            if free:
                listed[self.spans[f"corr_{name}"]] = False
                listed[self.spans[f"corr_{name}"].start + np.array(free)] = True
        for name, linear in self.smooths.items():
            listed[self.spans[f"sd_{name}"]] = False
            self.split(listed)["coef"][np.isin(self.coords["term"], linear)] = False
            listed[np.isin(self.labels, linear)] = False
        return np.flatnonzero(listed)

    @cached_property
    def without_effects(self) -> tuple["Layout", Array]:
        """The layout of all but the groups' effects, and where its entries lie in this one."""
        effects = {f"effects_{name}" for name in self.groups}
        dims = {name: dims for name, dims in self.dims.items() if name not in effects}
        used = {dim for each in dims.values() for dim in each}
        rest = Layout(
            dims, {dim: self.coords[dim] for dim in self.coords if dim in used}, self.supports
        )
        return rest, np.flatnonzero(self.blocks.by_entry(name in dims for name in self.dims))

    def having(self, *supports: str) -> Array:
        """Mark the entries of the vector whose support is one of these."""
        return self.blocks.having(*supports)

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
        others = {f"{part}_{name}" for name in self.groups for part in ("sd", "corr", "effects")}
        return {
            name: part.copy() if part.ndim else float(part)
            for name, part in parts
            if name not in {"coef", *self.submodels.values(), *others}
        }

    @cached_property
    def _axes(self) -> dict[str, pd.Index]:
        return {dim: pd.Index(labels, name=dim) for dim, labels in self.coords.items()}


def allowed(name: str) -> str:
    """Return a name that is neither a path in ArviZ's tree nor a scope of PyMC's."""
    return name.replace("/", " over ").strip(":")


def response_name(layout: Layout, response: str | None) -> str:
    """Name the response's variable, in `idata` and in the compiled model alike."""
    name = allowed(response or "preferred")
    taken = {"chain", "draw", "row", "event", *layout.dims, *layout.coords}
    return f"{name}_" if name in taken else name

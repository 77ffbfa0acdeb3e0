"""A linear model at a batch of reported vectors and a block of new rows.

Vectors are (points, entries), and results are (points, rows) or (points, classes, rows), as the
likelihoods have them. In memory the points run fastest, since they are what is summed and sorted.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from bayeslin._utils.arrays import Array
from bayeslin.data.design.grouping import UNSEEN, Grouping
from bayeslin.data.design.rows import Observed
from bayeslin.likelihoods.base import Likelihood
from bayeslin.objective.layout import Layout
from bayeslin.postfit.predict.new_effects import NewEffects, added_covariance
from bayeslin.postfit.predict.new_rows import Block


@dataclass(frozen=True)
class Predictor:
    """Turns reported vectors into the arguments of a bound likelihood.

    Attributes
    ----------
    averages
        Whether an unseen level stands for the population of groups, and not for the typical one.
    """

    likelihood: Likelihood
    layout: Layout
    groupings: tuple[Grouping, ...] = ()
    averages: bool = False

    @property
    def factors(self) -> list[Grouping]:
        """The groupings that have levels, which are all but the smooths."""
        return [grouping for grouping in self.groupings if not grouping.is_basis]

    def unseen(self, roles: Mapping[str, Any]) -> Array:
        """Mark the rows that have an unseen level of some factor."""
        return np.any([factor.codes(roles) == UNSEEN for factor in self.factors], axis=0)

    def new_effects(self, vectors: Array, roles: Mapping[str, Any]) -> NewEffects:
        """Return what the rows' unseen levels add to `linear`, if they are averaged over."""
        if not (self.averages and self.unseen(roles).any()):
            return NewEffects()
        likelihood, unit = self.likelihood, 1.0
        for extra in likelihood.parameters:
            if extra.is_scale or extra.name == "sigma":  # The lognormal's is on the predictor too.
                span = self.layout.spans.get(extra.name)
                unit = np.median(vectors[:, span]) if span else likelihood.fixed.get(extra.name, 1)
        for each in likelihood.submodels:
            if each.modelled.is_scale or each.modelled.name == "sigma":
                own = each.predictor(each.vectors(roles), self.extras(vectors))
                unit = float(each.inverse_link(np.median(own, axis=0).min()))
        reference = likelihood.reference_class if likelihood.predictor_shape else None
        added = added_covariance(self.layout, self.factors, vectors, roles)
        return NewEffects(added, reference, float(unit))

    def product(self, vectors: Array, features: Any) -> Array:
        """Return X w, which is linear in the vectors. The reference class's is zero."""
        terms, shape = len(self.layout.coords["term"]), self.likelihood.predictor_shape
        if not shape:
            return _affine(vectors[:, :terms], features)
        eta = np.zeros((*shape, features.shape[0], len(vectors))).transpose(2, 0, 1)
        others = np.delete(np.arange(*shape), self.likelihood.reference_class)
        for place, other in enumerate(others):
            eta[:, other] = _affine(vectors[:, place * terms : (place + 1) * terms], features)
        return eta

    def change(self, vectors: Array, features: Any) -> Array:
        """Return how far the predictor moves when the features do: `product` with no intercept."""
        terms = len(self.layout.coords["term"])
        if terms > features.shape[1]:
            vectors = vectors.copy("F")
            vectors[:, : self.layout.spans["coef"].stop : terms] = 0
        return self.product(vectors, features)

    def linear(self, vectors: Array, features: Any, roles: Mapping[str, Any]) -> Array:
        """Return X w + Z u, which is linear in the vectors. An unseen level has no effect."""
        eta = self.product(vectors, features)
        for grouping in (each for each in self.groupings if not each.extra):
            effects = vectors[:, self.layout.spans[f"effects_{grouping.name}"]]
            columns = grouping.columns(roles)
            if grouping.is_basis:
                by_class = effects.reshape(len(vectors), -1, len(columns)) @ columns
            else:
                codes = grouping.codes(roles)
                own = effects.reshape(len(vectors), -1, len(columns), len(grouping.levels))
                by_class = np.einsum("scjn,jn->scn", own[..., codes], columns * (codes != UNSEEN))
            if self.likelihood.predictor_shape:
                eta += np.insert(by_class, self.likelihood.reference_class, 0, axis=1)
            else:
                eta += by_class[:, 0]
        return eta

    def design(self, block: Block) -> list[tuple[int, Any]]:
        """Return the matrices that make up `linear` for a single predictor.

        Each is dense or sparse, and comes with the first of the entries that it multiplies.
        """
        intercepts = len(self.layout.coords["term"]) - block.features.shape[1]
        parts = [(0, np.ones((len(block), intercepts))), (intercepts, block.features)]
        for grouping in (each for each in self.groupings if not each.extra):
            first = self.layout.spans[f"effects_{grouping.name}"].start
            columns = grouping.columns(block.roles)
            if grouping.is_basis:
                parts.append((first, columns.T))
                continue
            codes, levels = grouping.codes(block.roles), len(grouping.levels)
            places = codes.clip(0), np.arange(len(block) + 1)
            for at, values in enumerate(columns * (codes != UNSEEN)):
                own = sparse.csr_array((values, *places), (len(block), levels))
                parts.append((first + at * levels, own))
        return parts

    def eta(self, vectors: Array, block: Block) -> Array:
        """Return `linear` plus the offset."""
        eta = self.linear(vectors, block.features, block.roles)
        if "offset" in block.roles:
            eta += block.offset
        return eta

    def extras(self, vectors: Array) -> dict[str, Any]:
        """Return the fixed extras, and the estimated ones as (points, size)."""
        return self.likelihood.from_reported(self.layout.blocks.split(vectors))

    def conditions(self, block: Block) -> Observed:
        """Return what the likelihood reads of rows that have no response."""
        return Observed(self.likelihood.conditions(block.roles))

    def observed(self, block: Block) -> Observed:
        """Return what the likelihood reads of rows that have a response."""
        assert block.response is not None
        return Observed(self.likelihood.observe(block.response, block.roles))

    def arguments(self, vectors: Array, block: Block) -> tuple[Array, Observed, dict[str, Any]]:
        """Return `eta`, `conditions` and `extras`, as `Likelihood.mean` and the like take them."""
        return self.eta(vectors, block), self.conditions(block), self.extras(vectors)


def _affine(coef: Array, features: Any) -> Array:
    """Return X w. If there is one coefficient more than the columns, it is the intercept."""
    first = coef.shape[1] - features.shape[1]
    if first and len(coef) > coef.shape[1] and isinstance(features, np.ndarray):
        # Copying the features beside a column of ones costs less than a pass over the result.
        first, features = 0, np.column_stack([np.ones(len(features)), features])
    eta = (features @ coef[:, first:].T).T
    if first:
        eta += coef[:, :1]
    return eta

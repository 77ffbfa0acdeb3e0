"""How a table becomes rows that a likelihood can score, be it all the data or one partition."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse

from bayeslin._utils.arrays import Array
from bayeslin._utils.threads import computing
from bayeslin.data.design.building import build_design, choose_shift
from bayeslin.data.design.matrix import Columns, Design
from bayeslin.data.design.r_factor import FEW_ROWS, FirstPass, cross_products, r_factor
from bayeslin.data.design.rows import Dataset, Observed, Rows
from bayeslin.data.frames import matrix
from bayeslin.data.frames.table import Encoder, Features, Table
from bayeslin.errors import DataError, SpecError, listing
from bayeslin.likelihoods.base import Likelihood
from bayeslin.objective.assembly import Prepared


class UsedRows(NamedTuple):
    """The labels of all the rows that were given, and a mask of those that the model uses."""

    given: pd.Index
    kept: Array

    @property
    def labels(self) -> pd.Index:
        """The labels of the rows used."""
        return self.given if self.kept.all() else self.given[self.kept]


@dataclass(frozen=True, eq=False)
class Bound:
    """Prepared data, with what is needed to talk about it and to encode more like it.

    Attributes
    ----------
    prepared, encoder
        The rows, and the maker of their columns.
    response
        The response's name, or None for a ranking from pairs.
    dropped
        How many rows were left out for a missing value.
    as_given
        Under sampling weights, the data before the weights were scaled to a mean of 1. Else None.
    used
        Which rows were used, unless they are in partitions.
    """

    prepared: Prepared
    encoder: Encoder
    response: str | None
    dropped: int
    as_given: Prepared | None = None
    used: UsedRows | None = None


@dataclass(frozen=True, eq=False)
class Recipe:
    """All that is learned from the data before any row is prepared.

    Attributes
    ----------
    likelihood, encoder, response
        The bound likelihood, the maker of the columns, and the response's name.
    intercept, shift
        Whether the design starts with a column of ones, and what is taken from each column.
    class_weights
        The weight of a row of each class, if the classes are balanced.
    """

    likelihood: Likelihood
    encoder: Encoder
    response: str
    intercept: bool
    shift: Array
    class_weights: Array | None = None

    @classmethod
    def learn(
        cls,
        likelihood: Likelihood,
        encoder: Encoder,
        features: Features,
        response: pd.Series,
        intercept: bool = True,
    ) -> Self:
        """Learn from rows that are typical of the features and hold every class."""
        intercept &= encoder.intercept
        with np.errstate(invalid="ignore", over="ignore"):
            shift = choose_shift(features, intercept)
        likelihood = likelihood.bind(response).encoded_by(encoder)
        return cls(likelihood, encoder, str(response.name), intercept, shift)

    def class_counts(self, table: Table) -> Array:
        """Return the number of a table's rows in each class."""
        likelihood = self.likelihood
        if not likelihood.classes:
            raise SpecError(
                f"weights='balanced' needs classes, and the {likelihood.name} likelihood has none."
            )
        return np.bincount(_observe(likelihood, table)[0]["y"], minlength=len(likelihood.classes))

    def balanced(self, counts: Array) -> Self:
        """Return the recipe that weights each row by n / (K · its class's count)."""
        share = counts.sum() / np.count_nonzero(counts)
        return replace(self, class_weights=share / np.maximum(counts, 1))

    def prepare(self, table: Table, measure: bool = True) -> tuple[Rows, Array]:
        """Return a table's checked rows, and if asked the sums of their columns and squares."""
        y, offset = self._observe(table)
        if self.class_weights is not None:
            y = Observed(y.columns, self.class_weights[y["y"]])

        def moments_of(span: slice, block: Design) -> Array:
            return block.moments(y.take(span).weights) if measure else np.zeros(())

        with np.errstate(invalid="ignore", over="ignore"):
            design, moments = build_design(table.features, len(y), self.shift, moments_of)
        self._check(table, moments)
        return Rows(design, y, offset, coupled=not self.likelihood.independent_rows), moments

    def bind(self, table: Table) -> Bound:
        """Return the prepared data of a table that holds all the rows."""
        return replace(self._bind(table), used=UsedRows(table.index, table.kept))

    def _bind(self, table: Table) -> Bound:
        assert table.response is not None
        tall = len(self.shift) <= FEW_ROWS < len(table.response) and not sparse.issparse(
            table.features
        )
        if not (self.likelihood.quadratic and tall):
            return self.bound(*self.prepare(table), table.dropped)
        with computing():  # Every estimate will need the R factor, which then costs no other pass.
            rows, moments, first = self._prepare_quadratic(table)
            bound = self.bound(rows, moments, table.dropped)
            r_factor(rows, bound.prepared.columns, first)
        return bound

    def _prepare_quadratic(self, table: Table) -> tuple[Rows, Array, FirstPass]:
        y, offset = self._observe(table)
        target = y["y"] if offset is None else y["y"] - offset
        level = float(target.sum()) / len(y) if self.intercept else 0.0

        def sums_of(span: slice, design: Design) -> tuple[Array, Array]:
            block = Rows(design, y.take(span), None if offset is None else offset[span])
            products = cross_products(level, block)
            if self.intercept and not self.likelihood.roles:  # These hold the moments already.
                return np.array([products[0, :-1], products.diagonal()[:-1]]), products
            return design.moments(block.y.weights), products

        design, sums = build_design(table.features, len(y), self.shift, sums_of, borrow=True)
        self._check(table, sums[0])
        return Rows(design, y, offset), sums[0], FirstPass(level, sums[1])

    def _observe(self, table: Table) -> tuple[Observed, Array | None]:
        """Return what the likelihood and the group terms read of the rows, and their offset."""
        y, offset = _observe(self.likelihood, table)
        keys = (key for grouping in self.encoder.groupings for key in grouping.keys)
        of_groups = {key: table.roles[key].to_numpy() for key in keys}
        return Observed({**y.columns, **of_groups}, y.weights), offset

    def _check(self, table: Table, moments: Array) -> None:
        if not np.isfinite(moments).all():
            matrix.refuse_non_finite(table.features, self.encoder.terms)
        _require_support(self.likelihood, table, self.encoder)

    def bound(self, rows: Dataset, moments: Any, dropped: int) -> Bound:
        """Return the prepared data, given all its rows and their summed moments."""
        encoder = self.encoder
        if len(huge := (~np.isfinite(moments[1, self.intercept :])).nonzero()[0]):
            raise DataError(
                f"The values of {listing(encoder.terms[j] for j in huge)} are too large to square. "
                "Rescale them."
            )
        columns = Columns.measure(encoder.terms, self.intercept, self.shift, moments / rows.count)
        prepared = Prepared(
            self.likelihood, rows, columns, encoder.groups, encoder.isotropic, encoder
        )
        return Bound(prepared, encoder, self.response, dropped)


def _observe(likelihood: Likelihood, table: Table) -> tuple[Observed, Array | None]:
    """Return what a bound likelihood reads of a table's rows, and their offset."""
    assert table.response is not None
    weights, offset = (
        table.roles[role].to_numpy(float) if role in table.roles else None
        for role in ("weights", "offset")
    )
    if offset is not None and likelihood.predictor_shape:
        raise SpecError(
            f"An offset adds the same to every class's predictor, which the {likelihood.name} "
            "likelihood ignores. Put the column in the formula instead."
        )
    return Observed(likelihood.observe(table.response, table.roles), weights), offset


def _require_support(likelihood: Likelihood, table: Table, encoder: Encoder) -> None:
    """Refuse negative features or offsets where the family needs them to be non-negative."""
    if not likelihood.non_negative:
        return
    negative = [encoder.terms[j] for j in np.flatnonzero(_minima(table.features) < 0)]
    if "offset" in table.roles and table.roles["offset"].min() < 0:
        negative.append(table.roles["offset"].name)
    if negative:
        raise DataError(
            f"The {likelihood.name} likelihood takes no negative values, "
            f"but {listing(negative)} has some."
        )


def _minima(features: Features) -> Array:
    if isinstance(features, list):
        return np.array([column.min(initial=0) for column in features])
    if isinstance(features, np.ndarray):
        return features.min(axis=0, initial=0)
    return features.minimum(0).sum(axis=0)

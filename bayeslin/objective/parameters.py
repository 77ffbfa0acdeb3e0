"""The three forms of a model's parameters, and the maps between them.

theta
    What solvers and samplers move: one vector, each entry of order 1, positive extras in logs.
values
    The same entries in the data's units, as coefficients of the design's columns, which are
    centred and may be mixed (see `basis.py`). Priors and likelihoods are functions of these.
reported
    What the user reads: coefficients of the columns as given, as contrasts with the reference
    class where there are classes, and then the extras. It is linear in the values.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
from scipy import sparse

from bayeslin._utils.arrays import Array
from bayeslin.data.design.matrix import Columns
from bayeslin.data.submodels import label
from bayeslin.likelihoods.base import Extra, Likelihood
from bayeslin.likelihoods.submodel import Submodel
from bayeslin.objective.basis import MixedColumns, given_coef, with_first_row
from bayeslin.objective.blocks import ParameterBlock, ParameterBlocks


@dataclass(frozen=True, eq=False)
class Parameters:
    """The layout of theta: the free coefficients, predictor by predictor, and then the extras.

    Attributes
    ----------
    likelihood, columns
        The bound likelihood, and the design's columns.
    free
        Which coefficients vary, as a mask of shape (*predictor_shape, columns). The others are 0:
        an intercept that the family has no use for, and flat coefficients of the reference class.
    extras
        The estimated extras.
    unit
        A typical size of each value.
    """

    likelihood: Likelihood
    columns: Columns
    free: Array
    extras: tuple[Extra, ...]
    unit: Array

    def __len__(self) -> int:
        return len(self.unit)

    @cached_property
    def positions(self) -> Array:
        """Where each free coefficient lies in the flattened coefficient array."""
        return self.free.ravel().nonzero()[0]

    @cached_property
    def column(self) -> Array:
        """The design's column that each free coefficient multiplies."""
        return self.positions % max(self.free.shape[-1], 1)

    @cached_property
    def blocks(self) -> ParameterBlocks:
        """The blocks of theta: "coef", and then one for each extra."""
        support = "non-negative" if self.likelihood.non_negative else "real"
        extras = (ParameterBlock(e.name, e.size, e.support, e.lowest) for e in self.extras)
        return ParameterBlocks((ParameterBlock("coef", len(self.positions), support), *extras))

    @cached_property
    def extra_blocks(self) -> ParameterBlocks:
        """The blocks of a vector that holds the extras alone."""
        return self.blocks.after_first()

    @cached_property
    def coefs(self) -> slice:
        """The part of theta that holds coefficients."""
        return self.blocks.spans["coef"]

    @cached_property
    def spans(self) -> dict[str, slice]:
        """The part of theta that holds each extra."""
        return {extra.name: self.blocks.spans[extra.name] for extra in self.extras}

    @cached_property
    def scale_position(self) -> int | None:
        """Where the residuals' scale lies in theta, if it is estimated."""
        return next((self.spans[extra.name].start for extra in self.extras if extra.is_scale), None)

    @cached_property
    def names(self) -> list[str]:
        """The term or extra that each entry of theta belongs to."""
        names = [self.columns.terms[column] for column in self.column]
        for extra in self.extras:
            if isinstance(extra, Submodel):
                names += [label(extra.modelled.name, term) for term in extra.terms]
            else:
                names += [extra.name] * extra.size
        return names

    @cached_property
    def coefficients(self) -> Array:
        """Which entries of theta are coefficients, of the main formula or of an extra's."""
        return self.blocks.by_entry([True, *(isinstance(e, Submodel) for e in self.extras)])

    @cached_property
    def logged(self) -> Array:
        """Which entries of theta are logs."""
        return self.blocks.by_entry(block.link == "log" for block in self.blocks)

    @cached_property
    def shares(self) -> Array:
        """Which entries of theta lie in [0, 1)."""
        return self.blocks.having("share")

    @cached_property
    def bounded(self) -> Array:
        """Which entries of theta must not be negative."""
        return self.blocks.having("non-negative", "share")

    @cached_property
    def _origin(self) -> Array:
        """The value at which each entry of theta that is not a log is 0."""
        return self.blocks.by_entry(block.lowest for block in self.blocks)

    @cached_property
    def reported_alone(self) -> Array:
        """Which columns' coefficients enter no reported coefficient but their own."""
        columns = self.columns
        alone = (columns.shift == 0) & (np.arange(len(columns.shift)) >= columns.intercept)
        return alone & ~columns.mixed if isinstance(columns, MixedColumns) else alone

    @cached_property
    def to_given(self) -> sparse.csr_array:
        """The matrix from one predictor's coefficients to those of the columns as given."""
        columns = self.columns
        uncentring = with_first_row(-columns.shift)
        return uncentring @ columns.basis if isinstance(columns, MixedColumns) else uncentring

    @cached_property
    def from_given(self) -> sparse.csr_array:
        """The inverse of `to_given`."""
        columns = self.columns
        centring = with_first_row(columns.shift)
        return columns.inverse @ centring if isinstance(columns, MixedColumns) else centring

    def outside(self, theta: Array) -> Array | bool:
        """Return whether each point breaks a bound."""
        return self._has_bounds and (theta < 0) @ self.bounded | (theta >= 1) @ self.shares

    @cached_property
    def _has_bounds(self) -> bool:
        return bool(self.bounded.any())

    def select(self, columns: Array) -> tuple["Parameters", Array]:
        """Return the layout on some columns, and the entries of theta that it keeps."""
        chosen = np.zeros(self.free.shape[-1], bool)
        chosen[columns] = True
        kept = np.r_[np.flatnonzero(chosen[self.column]), self.coefs.stop : len(self)]
        narrower = self.columns.select(columns)
        free, unit = self.free[..., columns], self.unit[kept]
        return replace(self, columns=narrower, free=free, unit=unit), kept

    def values(self, theta: Array) -> Array:
        """Return the values at theta."""
        if self.extras:
            theta = np.exp(theta, out=theta.astype(float), where=self.logged)
            return theta * self.unit + self._origin
        return theta * self.unit

    def theta(self, values: Array) -> Array:
        """Invert `values`."""
        theta = (values - self._origin) / self.unit
        return np.log(theta, out=theta, where=self.logged)

    def stretch(self, values: Array) -> Array:
        """Return the derivative of each value in its entry of theta."""
        return np.where(self.logged, values, self.unit)

    def coef(self, values: Array) -> Array:
        """Return all the coefficients, as (..., *predictor_shape, columns)."""
        batch = values.shape[:-1]
        if self.coefs.stop == self.free.size:
            return values[..., self.coefs].reshape(batch + self.free.shape)
        coef = np.zeros(batch + self.free.shape)
        coef[..., self.free] = values[..., self.coefs]
        return coef

    def unpack(self, values: Array) -> tuple[Array, dict[str, Any]]:
        """Return the coefficients, and all the extras by name, the fixed ones included."""
        extras = {name: values[..., span] for name, span in self.spans.items()}
        return self.coef(values), self.likelihood.fixed | extras

    def pack(self, coef: Array, extras: Mapping[str, Any]) -> Array:
        """Invert `unpack`, for values or for derivatives. An extra that is left out is 0."""
        batch = coef.shape[: coef.ndim - self.free.ndim]
        coefs = coef.reshape(*batch, self.free.size).take(self.positions, -1)
        if not self.extras:
            return coefs.astype(float, copy=False)
        packed = np.empty((*batch, len(self)))
        packed[..., self.coefs] = coefs
        for name, span in self.spans.items():
            packed[..., span] = extras.get(name, 0)
        return packed

    def report(self, values: Array) -> Array:
        """Return the reported vector."""
        likelihood, batch = self.likelihood, values.shape[:-1]
        coef, extras = (
            given_coef(self.coef(values), self.columns),
            values[..., self.coefs.stop :].copy(),
        )
        for submodel in likelihood.submodels:
            span = self.extra_blocks.spans[submodel.name]
            extras[..., span] = submodel.to_given(extras[..., span])
        if self.columns.intercept:
            coef[..., 0] -= coef @ self.columns.shift  # (x - shift) w = x w - shift w
            if (thresholds := self.extra_blocks.having("ordered")).any():
                extras[..., thresholds] -= coef[..., :1]  # Thresholds absorb the constant.
            coef = coef if likelihood.has_intercept else coef[..., 1:]
        if likelihood.predictor_shape:
            reference = likelihood.reference_class
            coef = np.delete(coef - coef[..., reference, None, :], reference, axis=-2)
        return np.concatenate(
            [coef.reshape(*batch, prod(coef.shape[len(batch) :])), extras], axis=-1
        )

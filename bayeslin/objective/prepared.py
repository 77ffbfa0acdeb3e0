"""Data that is ready for one likelihood, and what priors need to know of it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin.data.design.matrix import Columns
from bayeslin.data.design.r_factor import r_factor
from bayeslin.data.design.rows import Dataset, Rows
from bayeslin.data.frames.table import Encoder
from bayeslin.likelihoods.base import Likelihood
from bayeslin.objective.saturation import saturated
from bayeslin.objective.steps import is_indicator
from bayeslin.priors.base import Noise

_START_ROWS = 8192  # Enough to place a starting point to within a hundredth of the noise.
_ROUNDING = 1e-9  # How far from 1 the shares of a factor's levels may sum.
_EXACT_FIT_FLOOR = 1e-11  # Of the fit's size. It keeps sigma well clear of the residuals' rounding.


@dataclass(frozen=True, eq=False)
class Prepared:
    """Data that is ready for one likelihood, under any prior.

    Attributes
    ----------
    likelihood, rows, columns
        The bound likelihood, the rows with a centred design, and that design's columns.
    groups
        The columns that each term of the formula expands to.
    isotropic
        The terms whose columns must share one prior scale.
    encoder
        The maker of the columns, which knows the products and powers among them.
    """

    likelihood: Likelihood
    rows: Dataset
    columns: Columns
    groups: Mapping[str, tuple[str, ...]]
    isotropic: tuple[str, ...] = ()
    encoder: Encoder | None = None

    @cached_property
    def sample(self) -> Rows:
        """Some of the rows, in memory, for estimates that may be rough."""
        return self.rows.sample(_START_ROWS)

    @cached_property
    def response_moments(self) -> tuple[float, float]:
        """The mean and the sd of what a location family's predictor explains."""
        target = self.rows.spread
        varies = target.low < target.high
        return target.mean, float(np.sqrt(target.squares / target.total)) if varies else 0.0

    @cached_property
    def mean_precision(self) -> float:
        """The mean of the rows' known precisions, or 1 if they have none."""
        if "precision" not in self.likelihood.roles:
            return 1.0
        return self.rows.fold(_total_precision) / self.rows.count

    @cached_property
    def constant(self) -> Array:
        """The columns that add up to 1: the intercept's, a factor's every level, or none."""
        if self.columns.intercept:
            return np.arange(1)
        indicator, mean = is_indicator(self.columns), self.columns.mean
        for name in self.groups if indicator.any() else ():
            members = self.members(name)
            if indicator[members].all() and abs(mean[members].sum() - 1) < _ROUNDING:
                return members
        return np.arange(0)

    @cached_property
    def response_scale(self) -> tuple[float, float]:
        """The spread and the root mean square of what a location family's predictor explains."""
        if not self.likelihood.location:
            unit = self.likelihood.predictor_unit(self.sample.y)
            return unit, unit
        mean, sd = self.response_moments
        size = float(np.hypot(mean, sd)) or 1.0
        return (sd or size) if self.columns.intercept else size, size

    @cached_property
    def spread(self) -> Array:
        """What each column is divided by to standardise it."""
        spread = self.columns.spread.copy()
        for term in self.isotropic:  # A kernel's features are one variable, of their total size.
            members = self.members(term)
            spread[members] = np.linalg.norm(self.columns.size[members])
        return spread

    @cached_property
    def start(self) -> tuple[Any, Mapping[str, Any]]:
        """The constant predictor and the extras of the model with no features, roughly."""
        sample = self.sample
        level, extras = self.likelihood.start(sample.y)
        if sample.offset is not None and not self.likelihood.non_negative:
            level = level - sample.y.mean(sample.offset)
        return level, extras

    def members(self, name: str) -> Array:
        """Return the columns that a term or a column's name stands for."""
        return np.array([self._position[term] for term in self.groups.get(name, (name,))], int)

    @cached_property
    def _position(self) -> dict[str, int]:
        return {term: at for at, term in enumerate(self.columns.terms)}

    def noise(self) -> Noise:
        """Estimate the residual variance by least squares."""
        reduced, (spread, size) = r_factor(self.rows, self.columns), self.response_scale
        coef, rank = reduced.least_squares()
        if saturated(self.rows, self.columns, size):
            return Noise(spread**2 / 2, rank, saturated=True)
        variance = reduced.rss(coef) / (self.rows.count - rank)
        floor = _EXACT_FIT_FLOOR * (size + np.abs(coef) @ self.columns.size)
        return Noise(max(variance, floor**2), rank, saturated=False)

    @cached_property
    def uncentred(self) -> "Prepared":
        """The same data with the columns as they were given."""
        shift = self.columns.shift
        rows = self.rows.map(lambda block: replace(block, design=block.design.shifted(shift)))
        return replace(self, rows=rows, columns=replace(self.columns, shift=np.zeros_like(shift)))


def _total_precision(block: Rows) -> float:
    return float(block.y.total(block.y["precision"]))

"""Ordered classes: cumulative link models."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy import sparse

from bayeslin.arrays import Array, Tensor
from bayeslin.data.rows import Observed
from bayeslin.errors import SpecError, listing
from bayeslin.likelihoods.base import Extra, Extras, Score, SecondOrder, differences
from bayeslin.likelihoods.classes import Classifier, Linked
from bayeslin.likelihoods.curvature import RowWeights
from bayeslin.likelihoods.links import log1mexp
from bayeslin.likelihoods.support import find_levels, several_levels


@dataclass(frozen=True, repr=False)
class Ordinal(Linked, Classifier):
    """P(y <= k) = F(cutpoint_k - eta). The cutpoints take the intercept's place.

    Parameters
    ----------
    link, nu
        F, as for `Bernoulli`.
    levels
        The classes from lowest to highest. Numbers and ordered categoricals need none.
    """

    name: ClassVar[str] = "ordinal"
    has_intercept: ClassVar[bool] = False

    def __post_init__(self) -> None:
        Linked.__post_init__(self)
        Classifier.__post_init__(self)

    @property
    def title(self) -> str:
        return f"Ordinal regression ({self.link})"

    @property
    def loss_text(self) -> str:
        return f"-log(F(cutpoint_y - η) - F(cutpoint_(y-1) - η)), F = inverse {self.link}"

    @property
    def remarks(self) -> tuple[str, ...]:
        return (f"The order is {' < '.join(map(str, self.classes))}.",)

    @property
    def extras(self) -> tuple[Extra, ...]:
        return (Extra("cutpoints", "ordered", len(self.classes) - 1),)

    def bind(self, response: pd.Series) -> Self:
        if self.levels is None and not getattr(response.dtype, "ordered", False):
            found = find_levels(response)
            if any(isinstance(level, str) for level in found):
                raise SpecError(
                    f"Column '{response.name}' holds text with no order: {listing(found)}. State "
                    "the order with {'name': 'ordinal', 'levels': [lowest, ..., highest]}."
                )
            return replace(self, levels=several_levels(response, sorted(found)))
        return replace(self, levels=several_levels(response, self.levels))

    def start(self, y: Observed) -> tuple[Any, Extras]:
        return 0.0, {"cutpoints": self.cdf.quantile(np.cumsum(self.shares(y))[:-1])}

    def _edges(self, eta: Array, codes: Array, extras: Extras) -> tuple[Array, Array]:
        """Return the cutpoints below and above each class, less eta. Outer ones are repeated."""
        cuts = extras["cutpoints"]
        return cuts[..., np.maximum(codes - 1, 0)] - eta, cuts[
            ..., np.minimum(codes, cuts.shape[-1] - 1)
        ] - eta

    def _log_between(self, low: Array, high: Array, codes: Array) -> Array:
        """Return log(F(high) - F(low)), from the tail in which neither rounds to 1."""
        cdf, first, last = self.cdf, codes == 0, codes == len(self.classes) - 1
        upper = ~first & (last | (low > 0))
        near, far = np.where(upper, -low, high), np.where(upper, -high, low)
        log_near, log_far = cdf.log_cdf(near), cdf.log_cdf(far)
        if cdf.mirror is not cdf:
            log_near = np.where(upper, cdf.mirror.log_cdf(near), log_near)
            log_far = np.where(upper, cdf.mirror.log_cdf(far), log_far)
        return log_near + log1mexp(np.where(first | last, np.inf, log_near - log_far))

    def _ratios(self, eta: Array, y: Observed, extras: Extras) -> tuple[Array, Array, Array, Array]:
        """Return both edges, and the derivatives of the log density in each."""
        codes = y["y"]
        low, high = self._edges(eta, codes, extras)
        log_p = self._log_between(low, high, codes)
        by_low = np.where(codes > 0, -np.exp(self.cdf.log_pdf(low) - log_p), 0)
        by_high = np.where(codes < len(self.classes) - 1, np.exp(self.cdf.log_pdf(high) - log_p), 0)
        return low, high, by_low, by_high

    def _neighbours(self, y: Observed) -> tuple[Array, Array]:
        """Return (cutpoints, rows) indicators of the cutpoint below and above each row."""
        cut = np.arange(len(self.classes) - 1)[:, None]
        return 1.0 * (cut == y["y"] - 1), 1.0 * (cut == y["y"])

    def log_density(self, eta: Array, y: Observed, extras: Extras) -> Array:
        return self._log_between(*self._edges(eta, y["y"], extras), y["y"])

    def score(self, eta: Array, y: Observed, extras: Extras) -> Score:
        _, _, by_low, by_high = self._ratios(eta, y, extras)
        below, above = y.derived(self._neighbours)
        by_cutpoints = below * by_low[..., None, :] + above * by_high[..., None, :]
        return {"eta": -(by_low + by_high), "cutpoints": by_cutpoints}

    def first_order(self, eta: Array, y: Observed, extras: Extras) -> Score:
        by_low, by_high = map(y.weigh, self._ratios(eta, y, extras)[2:])
        below, above = y.derived(self._neighbours)
        return {"eta": by_low + by_high, "cutpoints": -(by_low @ below.T + by_high @ above.T)}

    def second_order(self, eta: Array, y: Observed, extras: Extras) -> SecondOrder:
        low, high, by_low, by_high = self._ratios(eta, y, extras)
        below, above = y.derived(self._neighbours)
        low_low = y.weigh(by_low * (by_low - self.cdf.pdf_slope(low)))
        high_high = y.weigh(by_high * (by_high - self.cdf.pdf_slope(high)))
        low_high = y.weigh(by_low * by_high)
        with_low, with_high = (
            below * low_low + above * low_high,
            below * low_high + above * high_high,
        )
        return SecondOrder(
            RowWeights(low_low + 2 * low_high + high_high),
            {"cutpoints": -(with_low + with_high)},
            {("cutpoints", "cutpoints"): with_low @ below.T + with_high @ above.T},
        )

    def recession(self, y: Observed) -> sparse.csr_array:
        rows, codes, cuts = len(y), y["y"], len(self.classes) - 1
        over, under = np.flatnonzero(codes > 0), np.flatnonzero(codes < cuts)
        larger, smaller = np.r_[over, rows + codes[under]], np.r_[rows + codes[over] - 1, under]
        return differences(larger, smaller, rows + cuts)

    def log_probabilities(self, eta: Array, extras: Extras) -> Array:
        each = (np.array([code]) for code in range(len(self.classes)))
        return np.stack([self._log_between(*self._edges(eta, c, extras), c) for c in each], axis=-2)

    def pymc_log_density(self, value: Tensor, eta: Tensor, y: Observed, extras: Extras) -> Tensor:
        import pytensor.tensor as pt

        cuts, top = extras["cutpoints"], len(self.classes) - 1
        cdf, sf = self.cdf.pymc_log_cdf, self.cdf.mirror.pymc_log_cdf
        low, high = cuts[pt.maximum(value - 1, 0)] - eta, cuts[pt.minimum(value, top - 1)] - eta
        upper = (value > 0) & (pt.eq(value, top) | (low > 0))
        near, far = pt.switch(upper, sf(-low), cdf(high)), pt.switch(upper, sf(-high), cdf(low))
        outer = pt.eq(value, 0) | pt.eq(value, top)
        return near + pt.switch(outer, 0.0, pt.log1mexp(pt.switch(outer, -1.0, far - near)))

"""Ordered classes: cumulative link models."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy import sparse

from bayeslin._utils.arrays import Array, Tensor
from bayeslin.data.design.rows import Observed
from bayeslin.errors import SpecError, listing
from bayeslin.likelihoods.base import Extra, Extras, Ratio, Score, SecondOrder
from bayeslin.likelihoods.classes import Linked, SeveralClasses, by_class
from bayeslin.likelihoods.cones import differences
from bayeslin.likelihoods.curvature import RowWeights
from bayeslin.likelihoods.intervals import Interval, expand_between, log_between
from bayeslin.likelihoods.predicts import Predicts
from bayeslin.likelihoods.special import log1mexp, shifted_softplus
from bayeslin.likelihoods.support import find_levels, require


@dataclass(frozen=True, repr=False)
class Ordinal(Linked, SeveralClasses):
    """P(y <= k) = F(cutpoint_k - eta). The cutpoints take the intercept's place.

    Parameters
    ----------
    link, nu
        F, as for `Bernoulli`.
    levels
        The classes from lowest to highest. Numbers and ordered categoricals need none.
        A level that no row has keeps its place, with a probability of 0.

    Examples
    --------
    >>> data = bl.datasets.load("anes96")
    >>> likelihood = bl.likelihoods.Ordinal()
    >>> fit = bl.Model("party ~ self_placement", data, likelihood=likelihood).mle()
    >>> float(fit.coef["self_placement"].round(2))
    0.97
    """

    name: ClassVar[str] = "ordinal"
    predicts: ClassVar[Predicts] = Predicts.EXPECTED_CLASS
    has_intercept: ClassVar[bool] = False

    def __post_init__(self) -> None:
        Linked.__post_init__(self)
        SeveralClasses.__post_init__(self)

    @property
    def title(self) -> str:
        return f"Ordinal regression ({self.link})"

    @property
    def ratio(self) -> Ratio | None:
        odds = "the odds of a higher class, at every threshold"
        return Ratio("odds ratio", odds) if self.link == "logit" else None

    @property
    def loss_text(self) -> str:
        return f"-log(F(cutpoint_y - η) - F(cutpoint_(y-1) - η)), F = inverse {self.link}"

    @property
    def remarks(self) -> tuple[str, ...]:
        return (f"The order is {' < '.join(map(str, self.classes))}.", *super().remarks)

    @property
    def extras(self) -> tuple[Extra, ...]:
        return (Extra("cutpoints", "ordered", len(self.fitted_classes) - 1),)

    def bind(self, response: pd.Series) -> Self:
        if self.levels is None and not getattr(response.dtype, "ordered", False):
            found = find_levels(response)
            if any(isinstance(level, str) for level in found):
                numeric = pd.to_numeric(response.astype(object), errors="coerce").notna().to_numpy()
                if numeric.mean() > 0.5:
                    require(response, numeric, "numbers, or labels that 'levels' puts in order")
                raise SpecError(
                    f"Column '{response.name}' holds text with no order: {listing(found)}. State "
                    "the order with {'name': 'ordinal', 'levels': [lowest, ..., highest]}."
                )
            return self.declaring(response, sorted(found))
        return self.declaring(response, self.levels or response.cat.categories.tolist())

    def start(self, y: Observed) -> tuple[Any, Extras]:
        return 0.0, {"cutpoints": self.cdf.quantile(np.cumsum(self.shares(y))[:-1])}

    def _edges(self, eta: Array, codes: Array, extras: Extras) -> tuple[Array, Array]:
        """Return the cutpoints below and above each class, less eta. Outer ones are infinite."""
        edges = _with_ends(extras["cutpoints"])
        return np.take(edges, codes, axis=-1) - eta, np.take(edges, codes + 1, axis=-1) - eta

    def _intervals(self, eta: Array, y: Observed, extras: Extras) -> Interval:
        return expand_between(self.cdf, *self._edges(eta, self.positions(y), extras))

    def _neighbours(self, y: Observed) -> tuple[Array, Array]:
        """Return (cutpoints, rows) indicators of the cutpoint below and above each row."""
        cut = np.arange(len(self.fitted_classes) - 1)[:, None]
        return 1.0 * (cut == self.positions(y) - 1), 1.0 * (cut == self.positions(y))

    def log_density(self, eta: Array, y: Observed, extras: Extras) -> Array:
        return log_between(self.cdf, *self._edges(eta, self.positions(y), extras))

    def shifted_totals(self, eta: Array, shifts: Array, y: Observed, extras: Extras) -> Array:
        if self.link != "logit" or y.weights is not None:
            return super().shifted_totals(eta, shifts, y, extras)
        # F(high) - F(low) = F(high) · F(-low) · (1 - e^(low - high)), and no shift moves the last.
        edges, own = _with_ends(extras["cutpoints"]).T, self.positions(y)
        shape, nodes = (-1, shifts.shape[-1], len(eta)), shifts.swapaxes(1, 2)
        totals = log1mexp(np.diff(edges, axis=0))[own].reshape(shape).sum(axis=0)
        totals = totals - shifted_softplus((eta.T - edges[own + 1]).reshape(shape), nodes)
        totals -= shifted_softplus((edges[own] - eta.T).reshape(shape), -nodes)
        return totals.swapaxes(1, 2)

    def paired_log_density(self, eta: Array, y: Observed, estimated: Extras) -> Array:
        edges, rows, own = _with_ends(estimated["cutpoints"]), np.arange(len(y)), self.positions(y)
        return log_between(self.cdf, edges[rows, own] - eta, edges[rows, own + 1] - eta)

    def score(self, eta: Array, y: Observed, extras: Extras) -> Score:
        by_low, by_high = self._intervals(eta, y, extras)[1:3]
        below, above = y.derived(self._neighbours)
        by_cutpoints = below * by_low[..., None, :] + above * by_high[..., None, :]
        return {"eta": -(by_low + by_high), "cutpoints": by_cutpoints}

    def first_order(self, eta: Array, y: Observed, extras: Extras) -> Score:
        return self._gradient(y, *self._intervals(eta, y, extras)[1:3])

    def _gradient(self, y: Observed, by_low: Array, by_high: Array) -> Score:
        by_low, by_high = y.weigh(by_low), y.weigh(by_high)
        below, above = y.derived(self._neighbours)
        return {"eta": by_low + by_high, "cutpoints": -(by_low @ below.T + by_high @ above.T)}

    def expansion(
        self, eta: Array, y: Observed, extras: Extras
    ) -> tuple[Array, Score, SecondOrder]:
        log_p, by_low, by_high, *second = self._intervals(eta, y, extras)
        low_low, high_high, low_high = (-y.weigh(each) for each in second)
        below, above = y.derived(self._neighbours)
        with_low = below * low_low + above * low_high
        with_high = below * low_high + above * high_high
        second_order = SecondOrder(
            RowWeights(low_low + 2 * low_high + high_high),
            {"cutpoints": -(with_low + with_high)},
            {("cutpoints", "cutpoints"): with_low @ below.T + with_high @ above.T},
        )
        return -y.total(log_p), self._gradient(y, by_low, by_high), second_order

    def recession(self, y: Observed) -> sparse.csr_array:
        rows, codes, cuts = len(y), self.positions(y), len(self.fitted_classes) - 1
        over, under = np.flatnonzero(codes > 0), np.flatnonzero(codes < cuts)
        larger, smaller = np.r_[over, rows + codes[under]], np.r_[rows + codes[over] - 1, under]
        return differences(larger, smaller, rows + cuts)

    def probabilities(self, eta: Array, extras: Extras) -> Array:
        # F(b) - F(a) = F(b) G(a) - F(a) G(b) with G = 1 - F, which keeps its digits in both tails.
        gaps = [
            extras["cutpoints"][..., [cut]] - eta for cut in range(len(self.fitted_classes) - 1)
        ]
        below = [self.cdf.probability(gap) for gap in gaps]
        above = [self.cdf.mirror.probability(-gap) for gap in gaps]
        inner = [below[k] * above[k - 1] - below[k - 1] * above[k] for k in range(1, len(gaps))]
        return self.with_empty(by_class([below[0], *inner, above[-1]]), 0.0)

    def log_probabilities(self, eta: Array, extras: Extras) -> Array:
        each = (np.array([code]) for code in range(len(self.fitted_classes)))
        logs = [log_between(self.cdf, *self._edges(eta, code, extras)) for code in each]
        return self.with_empty(np.stack(logs, axis=-2), -np.inf)

    def pymc_log_density(self, value: Tensor, eta: Tensor, y: Observed, extras: Extras) -> Tensor:
        import pytensor.tensor as pt

        cuts, top = extras["cutpoints"], len(self.fitted_classes) - 1
        value = self.pymc_positions(value)
        cdf, sf = self.cdf.pymc_log_cdf, self.cdf.mirror.pymc_log_cdf
        low, high = cuts[pt.maximum(value - 1, 0)] - eta, cuts[pt.minimum(value, top - 1)] - eta
        upper = (value > 0) & (pt.eq(value, top) | (low > 0))
        near, far = pt.switch(upper, sf(-low), cdf(high)), pt.switch(upper, sf(-high), cdf(low))
        outer = pt.eq(value, 0) | pt.eq(value, top)
        return near + pt.switch(outer, 0.0, pt.log1mexp(pt.switch(outer, -1.0, far - near)))


def _with_ends(cuts: Array) -> Array:
    outer = np.full((*cuts.shape[:-1], 1), np.inf)
    return np.concatenate([-outer, cuts, outer], axis=-1)

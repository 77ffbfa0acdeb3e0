"""Poisson counts mixed with structural zeros.

With a share s of structural zeros and mu = exp(eta),

    p(y) = s [y = 0] + (1 - s) Poisson(y; mu).

The derivatives weigh Poisson's by the chance, given y, that the row is a Poisson count.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from bayeslin._utils.arrays import Array, Tensor
from bayeslin.data.design.rows import Observed
from bayeslin.likelihoods.base import Extra, Extras, Hessian, RowExpansion, Score
from bayeslin.likelihoods.families.poisson import Counts, Poisson, draw_counts
from bayeslin.likelihoods.predicts import Predicts
from bayeslin.likelihoods.special import LARGEST_EXPONENT, capped_exp

_POISSON = Poisson()


@dataclass(frozen=True, repr=False)
class ZeroInflatedPoisson(Counts):
    """y is 0 with probability `zero_share`, and otherwise Poisson(exp(eta)).

    Parameters
    ----------
    zero_share
        The share of structural zeros. It is estimated unless given, and 0 is Poisson.
    """

    zero_share: float | None = None

    name: ClassVar[str] = "zero-inflated-poisson"
    predicts: ClassVar[Predicts] = Predicts.SCALED_MEAN
    parameters: ClassVar[tuple[Extra, ...]] = (Extra("zero_share", "share"),)
    special_cases: ClassVar[Mapping[str, Extras]] = {"poisson": {"zero_share": 0.0}}
    extras_scale_mean: ClassVar[bool] = True

    def __post_init__(self) -> None:
        self._check_number("zero_share", least=0, below=1, also=[None])

    @property
    def title(self) -> str:
        return "Zero-inflated Poisson regression"

    @property
    def loss_text(self) -> str:
        return "-log(zero_share·[y = 0] + (1 - zero_share)·Poisson(y; exp(η)))"

    @property
    def convex(self) -> bool:
        return self.zero_share == 0

    def start(self, y: Observed) -> tuple[Any, Extras]:
        eta, _ = super().start(y)
        share = self.fixed.get("zero_share", np.clip(y.mean(y["y"] == 0) / 2, 0.01, 0.5))
        return eta - np.log1p(-share), {"zero_share": share}

    def log_density(self, eta: Array, y: Observed, extras: Extras) -> Array:
        return _mixture(eta, y, extras["zero_share"])[0]

    def score(self, eta: Array, y: Observed, extras: Extras) -> Score:
        return self._first_order_terms(eta, y, extras)[1]

    def row_expansion(self, eta: Array, y: Observed, extras: Extras) -> RowExpansion:
        log_density, score, counted = self._first_order_terms(eta, y, extras)
        by_eta, by_share, mu = score["eta"], score["zero_share"], capped_exp(eta)
        hessian: Hessian = {
            ("eta", "eta"): by_eta * (y["y"] - mu) * (1 - counted) - counted * mu,
            ("eta", "zero_share"): -by_eta * (by_share + 1 / (1 - extras["zero_share"])),
            ("zero_share", "zero_share"): -(by_share**2),
        }
        return log_density, score, hessian

    def _first_order_terms(
        self, eta: Array, y: Observed, extras: Extras
    ) -> tuple[Array, Score, Array]:
        """Return the log density, the score, and each row's chance of being a Poisson count."""
        share = extras["zero_share"]
        log_density, log_counted = _mixture(eta, y, share)
        counted, mu = np.exp(log_counted - log_density), capped_exp(eta)
        # The cap on 1 / p(0), which only a share of 0 reaches, keeps its square finite.
        at_zero = -np.expm1(-mu) * np.exp(np.minimum(-log_density, LARGEST_EXPONENT / 3))
        by_share = np.where(y["y"] == 0, at_zero, -1 / (1 - share))
        return log_density, {"eta": counted * (y["y"] - mu), "zero_share": by_share}, counted

    def confining_rows(self, y: Observed) -> Array | None:
        return None if self.zero_share == 0 else y["y"] > 0

    def mean(self, eta: Array, y: Observed, extras: Extras) -> Array:
        return (1 - extras["zero_share"]) * np.exp(eta)

    def simulate(self, rng: np.random.Generator, eta: Array, y: Observed, extras: Extras) -> Array:
        counts = draw_counts(rng, np.exp(eta))
        return counts * (rng.random(counts.shape) >= extras["zero_share"])

    def pymc_log_density(self, value: Tensor, eta: Tensor, y: Observed, extras: Extras) -> Tensor:
        """PyMC's own takes 1 - share, and so loses the digits of a small share."""
        import pytensor.tensor as pt

        share = extras["zero_share"]
        counted = pt.log1p(-share) + _POISSON.pymc_log_density(value, eta, y, {})
        if self.zero_share == 0:
            return counted
        return pt.switch(
            pt.eq(value, 0), pt.log(share) + pt.softplus(counted - pt.log(share)), counted
        )


def _mixture(eta: Array, y: Observed, share: Array) -> tuple[Array, Array]:
    """Return log p(y), and the log of its term (1 - s) Poisson(y; mu)."""
    log_counted = np.log1p(-share) + _POISSON.log_density(eta, y, {})
    zeros, log_density = y.derived(_zeros), log_counted.copy()
    with np.errstate(divide="ignore"):
        log_share = np.broadcast_to(np.log(share), log_counted.shape)
    log_density[..., zeros] = np.logaddexp(log_share[..., zeros], log_counted[..., zeros])
    return log_density, log_counted


def _zeros(y: Observed) -> Array:
    return np.flatnonzero(y["y"] == 0)

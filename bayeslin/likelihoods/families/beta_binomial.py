"""Overdispersed successes out of trials, written so that the binomial limit is an ordinary point.

With mean share mu, dispersion d and G as in `rising.py`, log p(y) is the binomial's plus

    G(y, d / mu) + G(trials - y, d / (1 - mu)) - G(trials, d).

Its tails have no closed form, so each is the sum of its probabilities.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import sparse

from bayeslin._utils.arrays import Array, Tensor
from bayeslin.data.design.rows import Observed
from bayeslin.likelihoods import jets
from bayeslin.likelihoods.base import Extra, Extras, FromJet, Likelihood, Ratio, Roles
from bayeslin.likelihoods.classes import Linked
from bayeslin.likelihoods.distribution import Tails
from bayeslin.likelihoods.families.binomial import Binomial, log_orders, require_trials
from bayeslin.likelihoods.jets import Jet
from bayeslin.likelihoods.predicts import Predicts
from bayeslin.likelihoods.rising import NO_DISPERSION, Tally, log_rising, pymc_log_rising
from bayeslin.likelihoods.special import LARGEST_EXPONENT
from bayeslin.likelihoods.wrapper import Subset

_STARTING_DISPERSION = 0.1
_LEAST_LOG_SHARE = -LARGEST_EXPONENT / 5  # G's second derivative holds the share's fourth power.
_TERMS_AT_ONCE = 2**18  # The terms of the tails are summed in blocks, which bounds the memory.


@dataclass(frozen=True, repr=False)
class BetaBinomial(FromJet, Linked, Tails):
    """y ~ Binomial(trials, p), where each row's p is drawn from a beta distribution of mean F(eta).

    Parameters
    ----------
    link, nu
        F, as for `Bernoulli`.
    trials
        The column that holds each row's number of trials.
    dispersion
        1 / (a + b) for the beta's a and b. Two trials of a row have the correlation
        dispersion / (1 + dispersion). It is estimated unless given, and 0 is binomial.

    Examples
    --------
    >>> data = bl.datasets.load("anes96").assign(days=7)
    >>> likelihood = bl.likelihoods.BetaBinomial(trials="days")
    >>> fit = bl.Model("tv_news ~ age", data, likelihood=likelihood).mle()
    >>> round(fit.extras["dispersion"], 2)
    0.94
    """

    trials: str | None = field(default=None, kw_only=True)
    dispersion: float | None = field(default=None, kw_only=True)

    name: ClassVar[str] = "beta-binomial"
    predicts: ClassVar[Predicts] = Predicts.MEAN
    support: ClassVar[tuple[float, float]] = (0, np.inf)
    levels_off_beyond: ClassVar[tuple[bool, bool]] = (True, True)
    role_fields: ClassVar[tuple[str, ...]] = ("trials",)
    parameters: ClassVar[tuple[Extra, ...]] = (Extra("dispersion", "non-negative"),)
    special_cases: ClassVar[Mapping[str, Extras]] = {"binomial": {"dispersion": 0.0}}

    def __post_init__(self) -> None:
        super().__post_init__()
        require_trials(self.name, self.trials)
        self._check_number("dispersion", least=0, also=[None])

    @cached_property
    def _binomial(self) -> Binomial:
        return Binomial(self.link, nu=self.nu, trials=self.trials)

    @property
    def title(self) -> str:
        return f"Beta-binomial regression ({self.link})"

    @property
    def loss_text(self) -> str:
        return f"-log BetaBinomial(y; trials, mean F(η), dispersion), F = inverse {self.link}"

    @property
    def ratio(self) -> Ratio | None:
        return super().ratio if self.link == "logit" else None

    @property
    def convex(self) -> bool:
        return False

    @property
    def pilots(self) -> tuple[Likelihood, ...]:
        return () if self.tail_power == np.inf else (replace(self, link="logit", nu=None),)

    def conditions(self, roles: Roles) -> dict[str, Array]:
        return self._binomial.conditions(roles)

    def observe(self, response: pd.Series, roles: Roles) -> dict[str, Array]:
        return self._binomial.observe(response, roles)

    def start(self, y: Observed) -> tuple[Any, Extras]:
        return self._binomial.start(y)[0], {"dispersion": _STARTING_DISPERSION}

    def jet(self, eta: Array, y: Observed, extras: Extras, order: int) -> Jet:
        predictor, dispersion = self.variables(eta, extras, order)
        successes, failures, trials, constant = y.derived(_counts)
        density = constant - _log_rising(trials, dispersion)
        for link, z, tally in [
            (self.cdf, predictor, successes),
            (self.cdf.mirror, -predictor, failures),
        ]:
            log_share = _floored(link.log_cdf_jet(z))
            density += log_share * tally.counts + _log_rising(
                tally, dispersion * (-log_share).exp()
            )
        return density

    def log_cdf_jet(
        self, value: Array, eta: Array, y: Observed, extras: Extras, upper: bool, order: int
    ) -> Jet:
        return self._log_tail(value, eta, y, extras, upper, order, by_size=False)

    def log_mean_share(
        self, value: Array, eta: Array, y: Observed, extras: Extras, upper: bool
    ) -> Array:
        moment = self._log_tail(value, eta, y, extras, upper, 0, by_size=True).value
        return moment - np.log(np.maximum(y["trials"], 1)) - self.cdf.log_cdf(eta)

    def _log_tail(
        self,
        value: Array,
        eta: Array,
        y: Observed,
        extras: Extras,
        upper: bool,
        order: int,
        by_size: bool,
    ) -> Jet:
        """Return the log of a tail's summed probabilities, each times its count if `by_size`."""
        eta = eta + np.zeros_like(extras["dispersion"])
        first, lengths = _tail_counts(value, np.broadcast_to(y["trials"], eta.shape[-1]), upper)
        blocks = np.cumsum(lengths) * (eta.size // len(lengths)) // _TERMS_AT_ONCE
        sums = []
        for block in np.split(np.arange(len(lengths)), np.flatnonzero(np.diff(blocks)) + 1):
            rows, counts = _each_count(block, first, lengths)
            part = Subset(rows, Observed({"y": counts, "trials": y["trials"][rows]}))
            terms = self.jet(*part.arguments(eta, extras), order)
            if by_size:
                terms += np.log(np.maximum(counts, np.finfo(float).tiny))
            sums.append(jets.log_sums(terms, lengths[block]))
        return jets.concatenated(sums)

    def pymc_log_cdf(
        self, value: Array, eta: Tensor, y: Observed, extras: Extras, upper: bool
    ) -> Tensor:
        import pytensor.tensor as pt
        from pytensor.gradient import disconnected_grad

        first, lengths = _tail_counts(value, y["trials"], upper)
        steps = np.arange(lengths.max())[:, None]
        counts = first + np.minimum(steps, lengths - 1)
        terms = self.pymc_log_density(pt.as_tensor(counts), eta, y, extras)
        largest = disconnected_grad(terms.max(axis=0))
        return largest + pt.log((pt.exp(terms - largest) * (steps < lengths)).sum(axis=0))

    def recession(self, y: Observed) -> sparse.csr_array | None:
        return self._binomial.recession(y)

    def spare_rows(self, y: Observed) -> Array:
        return 1.0 * (y["y"] > 0) * (y["y"] < y["trials"])

    def mean(self, eta: Array, y: Observed, extras: Extras) -> Array:
        return self._binomial.mean(eta, y, extras)

    def simulate(self, rng: np.random.Generator, eta: Array, y: Observed, extras: Extras) -> Array:
        dispersion = np.maximum(extras["dispersion"], NO_DISPERSION)
        shares = self.cdf.probability(eta), self.cdf.mirror.probability(-eta)
        a, b = (np.maximum(share / dispersion, np.finfo(float).tiny) for share in shares)
        return rng.binomial(y["trials"].astype(int), rng.beta(a, b))

    def pymc_log_density(self, value: Tensor, eta: Tensor, y: Observed, extras: Extras) -> Tensor:
        import pytensor.tensor as pt

        d, trials = extras["dispersion"], y["trials"]
        successes = pt.cast(value, "float64")
        density = pt.gammaln(trials + 1) - pymc_log_rising(trials, d)
        for link, z, count in [
            (self.cdf, eta, successes),
            (self.cdf.mirror, -eta, trials - successes),
        ]:
            log_share = pt.maximum(link.pymc_log_cdf(z), _LEAST_LOG_SHARE)
            rising = pymc_log_rising(count, d * pt.exp(-log_share))
            density += count * log_share + rising - pt.gammaln(count + 1)
        return density


def _counts(y: Observed) -> tuple[Tally, Tally, Tally, Array]:
    return Tally(y["y"]), Tally(y["trials"] - y["y"]), Tally(y["trials"]), log_orders(y)


def _tail_counts(value: Array, trials: Array, upper: bool) -> tuple[Array, Array]:
    """Return the first count in each row's tail, and how many it holds, which is at least 1."""
    first = np.minimum(value + 1, trials) if upper else np.zeros(len(trials))
    last = trials if upper else np.minimum(value, trials)
    return first, (last - first + 1).astype(int)


def _each_count(rows: Array, first: Array, lengths: Array) -> tuple[Array, Array]:
    """List every count in the tails of some rows: return each one's row, and the count."""
    own = lengths[rows]
    steps = np.arange(own.sum()) - np.repeat(np.cumsum(own) - own, own)
    return np.repeat(rows, own), np.repeat(first[rows], own) + steps


def _floored(log_share: Jet) -> Jet:
    value = np.maximum(log_share.value, _LEAST_LOG_SHARE)
    return log_share.map(value, lambda: (1.0 * (value > _LEAST_LOG_SHARE), 0.0))


def _log_rising(tally: Tally, dispersion: Jet) -> Jet:
    d = np.maximum(np.atleast_1d(dispersion.value), NO_DISPERSION)
    wanted = dispersion.second is not None
    return dispersion.map(
        log_rising(tally, d, 0),
        lambda: (log_rising(tally, d, 1), log_rising(tally, d, 2) if wanted else 0.0),
    )

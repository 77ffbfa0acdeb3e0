"""Extra zeros: with probability s the response is 0, and otherwise it is drawn from g.

    p(y) = s [y = 0] + (1 - s) g(y)

Under zero inflation g is a family of counts, which has zeros of its own. Behind a hurdle g has
none: it is a positive family, or a family of counts truncated at zero.
"""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import sparse

from bayeslin._utils.arrays import Array, Tensor
from bayeslin.data.design.rows import Observed
from bayeslin.likelihoods import jets
from bayeslin.likelihoods.base import Extra, Extras, FromJet, Ratio, Roles
from bayeslin.likelihoods.cones import one_sided
from bayeslin.likelihoods.distribution import Distribution
from bayeslin.likelihoods.jets import Jet
from bayeslin.likelihoods.predicts import Predicts
from bayeslin.likelihoods.special import LARGEST_EXPONENT
from bayeslin.likelihoods.support import counts, numbers
from bayeslin.likelihoods.wrapper import Subset
from bayeslin.likelihoods.wrappers.truncation import Truncated

_ZERO_SHARE = Extra("zero_share", "share")
_SMALL_SHARE = 1e-200


@dataclass(frozen=True, repr=False)
class ExtraZeros(FromJet, Distribution):
    """A family with extra zeros. A subclass names it as `wraps`, and repeats its fields."""

    zero_share: float | None = None

    wraps: ClassVar[type[Distribution]]
    predicts: ClassVar[Predicts] = Predicts.SCALED_MEAN
    support: ClassVar[tuple[float, float]] = (0, np.inf)
    has_zeros: ClassVar[bool] = True

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "wraps" in vars(cls):
            cls.parameters = (*cls.wraps.parameters, _ZERO_SHARE)
            cls.discrete = cls.wraps.discrete
            cls.levels_off_beyond = cls.wraps.levels_off_beyond

    def __post_init__(self) -> None:
        self._check_number("zero_share", least=0, below=1, also=[None])
        self._state(predictor_range=self.family.predictor_range)
        for name in self._family_fields:  # The family checks them, and makes them plain.
            object.__setattr__(self, name, getattr(self.family, name))

    @property
    def _family_fields(self) -> list[str]:
        return [field.name for field in fields(self) if field.name != "zero_share"]

    @cached_property
    def family(self) -> Distribution:
        """The family without its extra zeros."""
        return self.wraps(**{name: getattr(self, name) for name in self._family_fields})

    @cached_property
    def rest(self) -> Distribution:
        """The distribution g."""
        return self.family

    @property
    def tail_power(self) -> float:
        return self.family.tail_power

    def conditions(self, roles: Roles) -> dict[str, Array]:
        return self.family.conditions(roles)

    def _share(self, extras: Extras, order: int) -> Jet:
        return Jet.variable("zero_share", extras["zero_share"], order * (self.zero_share != 0))

    def log_between(
        self, low: Any, high: Any, eta: Array, y: Observed, extras: Extras, order: int = 0
    ) -> Jet:
        rest, share = (
            self.rest.log_between(low, high, eta, y, extras, order),
            self._share(extras, order),
        )
        return jets.where((low < 0) & (high >= 0), _with_zero(share, rest), share.log1m() + rest)

    def pymc_log_between(
        self, low: Any, high: Any, eta: Tensor, y: Observed, extras: Extras
    ) -> Tensor:
        rest = self.rest.pymc_log_between(low, high, eta, y, extras)
        return self._pymc_mixture((low < 0) & (high >= 0), rest, extras)

    def _pymc_mixture(self, holds_zero: Any, rest: Tensor, extras: Extras) -> Tensor:
        """PyMC's own mixtures take 1 - share, and so lose the digits of a small share."""
        import pytensor.tensor as pt

        share = extras["zero_share"]
        if self.zero_share == 0:
            return rest
        drawn = pt.log1p(-share) + rest
        return pt.switch(holds_zero, pt.log(share) + pt.softplus(drawn - pt.log(share)), drawn)

    def partial_mean(
        self, low: Any, high: Any, eta: Array, y: Observed, extras: Extras, log_total: Any = 0.0
    ) -> Array:
        rest = self.rest.partial_mean(low, high, eta, y, extras, log_total)
        return (1 - extras["zero_share"]) * rest

    def mean(self, eta: Array, y: Observed, extras: Extras) -> Array:
        return (1 - extras["zero_share"]) * self.rest.mean(eta, y, extras)

    def simulate(self, rng: np.random.Generator, eta: Array, y: Observed, extras: Extras) -> Array:
        drawn = self.rest.simulate(rng, eta, y, extras)
        return drawn * (rng.random(drawn.shape) >= extras["zero_share"])

    def spare_rows(self, y: Observed) -> Array | None:
        spare = self.rest.spare_rows(y)
        return None if spare is None else spare * (y["y"] > 0)

    def confining_rows(self, y: Observed) -> Array | None:
        """A zero's likelihood is at least the share of zeros, whatever its predictor."""
        return None if self.zero_share == 0 else y["y"] > 0


@dataclass(frozen=True, repr=False)
class ZeroInflated(ExtraZeros):
    """A structural zero with probability `zero_share`, and otherwise a count."""

    separation: ClassVar[str] = "some rows' counts are all zero and are separated from the rest"

    @property
    def title(self) -> str:
        title = self.family.title
        return f"Zero-inflated {title if title.startswith('Poisson') else title.lower()}"

    @property
    def loss_text(self) -> str:
        return f"-log(zero_share·[y = 0] + (1 - zero_share)·{self.wraps.__name__}(y; η))"

    @property
    def ratio(self) -> Ratio | None:
        return self.family.ratio

    @property
    def convex(self) -> bool:
        return self.zero_share == 0 and self.family.convex

    def observe(self, response: pd.Series, roles: Roles) -> dict[str, Array]:
        return self.family.observe(response, roles)

    def start(self, y: Observed) -> tuple[Any, Extras]:
        """Take half of the zeros as structural, and raise the predictor to match if it can rise."""
        zeros = y.mean(y["y"] == 0)
        share = self.fixed.get("zero_share", np.clip(zeros / 2, 0.01, 0.5))
        eta, extras = self.family.start(y)
        raised = eta - np.log1p(-share)
        return raised if raised < self.predictor_range[1] else eta, {**extras, "zero_share": share}

    def jet(self, eta: Array, y: Observed, extras: Extras, order: int) -> Jet:
        # The cap keeps a zero's derivatives finite where the count's mean would overflow.
        counted = self.family.jet(np.minimum(eta, LARGEST_EXPONENT), y, extras, order)
        share, zeros = self._share(extras, order), y.derived(_zeros)
        mixed = _with_zero(share.take(zeros), counted.take(zeros))
        return jets.assembled(
            counted.value, [(slice(None), counted + share.log1m()), (zeros, mixed)]
        )

    def pymc_log_density(self, value: Tensor, eta: Tensor, y: Observed, extras: Extras) -> Tensor:
        import pytensor.tensor as pt

        counted = self.family.pymc_log_density(value, eta, y, extras)
        return self._pymc_mixture(pt.eq(value, 0), counted, extras)


@dataclass(frozen=True, repr=False)
class Hurdle(ExtraZeros):
    """Zero with probability `zero_share`, and otherwise a family without its zeros."""

    separation: ClassVar[str] = "some rows' counts are all 0 or 1 and are separated from the rest"

    @cached_property
    def rest(self) -> Distribution:
        return Truncated(self.family, 0) if self.discrete else self.family

    @property
    def title(self) -> str:
        return f"{self.family.title}, with a hurdle at zero"

    @property
    def loss_text(self) -> str:
        positive = f"{self.wraps.__name__}(y; η | y > 0)"
        return f"-log(zero_share) if y = 0, else -log((1 - zero_share)·{positive})"

    @property
    def remarks(self) -> tuple[str, ...]:
        return ("Only the responses above zero inform the coefficients.",)

    @property
    def ratio(self) -> Ratio | None:
        return self.rest.ratio

    @property
    def convex(self) -> bool:
        return self.rest.convex

    def observe(self, response: pd.Series, roles: Roles) -> dict[str, Array]:
        if self.zero_share == 0:
            return self.rest.observe(response, roles)
        rule = "finite numbers from 0 up"
        values = counts(response) if self.discrete else numbers(response, rule, lambda v: v >= 0)
        # The family's columns hold a placeholder in the rows of zeros, which it never scores.
        positive = pd.Series(np.where(values > 0, values, 1), response.index, name=response.name)
        return self.rest.observe(positive, roles) | {"y": values}

    def start(self, y: Observed) -> tuple[Any, Extras]:
        positive = y.derived(_positives).y
        if not len(positive):
            positive = Observed({**y.columns, "y": y["y"] + 1}, y.weights)
        eta, extras = self.rest.start(positive)
        return eta, {**extras, "zero_share": np.clip(y.mean(y["y"] == 0), 0.01, 0.99)}

    def jet(self, eta: Array, y: Observed, extras: Extras, order: int) -> Jet:
        share, zeros, positive = (
            self._share(extras, order),
            y.derived(_zeros),
            y.derived(_positives),
        )
        above = self.rest.jet(*positive.arguments(eta, extras), order)
        parts = [(positive.rows, above + share.take(positive.rows).log1m())]
        if len(zeros):
            parts.append((zeros, share.take(zeros).log()))
        return jets.assembled(eta, parts)

    def pymc_log_density(self, value: Tensor, eta: Tensor, y: Observed, extras: Extras) -> Tensor:
        import pytensor.tensor as pt

        share, zero = extras["zero_share"], pt.eq(value, 0)
        # The inner switches keep the unused branch's gradient finite.
        above = self.rest.pymc_log_density(pt.switch(zero, 1, value), eta, y, extras)
        return pt.switch(zero, pt.log(pt.switch(zero, share, 1.0)), pt.log1p(-share) + above)

    def escapes(self, y: Observed) -> tuple[Array, Array]:
        may_rise, may_fall = self.rest.escapes(y)
        return may_rise | (y["y"] == 0), may_fall | (y["y"] == 0)

    def recession(self, y: Observed) -> sparse.csr_array:
        return one_sided(*self.escapes(y))


def _with_zero(share: Jet, rest: Jet) -> Jet:
    """Return log(s + (1 - s) e^a), whose derivatives in s stay finite at s = 0."""
    s, a = share.value, rest.value
    drawn = np.log1p(-s) + a
    if np.all(s > _SMALL_SHARE):  # The sum cannot underflow, and this is several times quicker.
        value = np.log(s + np.exp(drawn))
    else:
        with np.errstate(divide="ignore"):
            value = np.logaddexp(np.log(s), drawn)
    if not (share.first or rest.first):
        return Jet(value)
    chance = np.exp(drawn - value)  # That the response came from g.
    # The cap on 1 / p, which only a share of 0 reaches, keeps its square finite.
    by_share = -np.expm1(a) * np.exp(np.minimum(-value, LARGEST_EXPONENT / 3))
    second = {
        (0, 0): -(by_share**2),
        (0, 1): -chance * (by_share + 1 / (1 - s)),
        (1, 1): chance * (1 - chance),
    }
    return jets.chain(value, [share, rest], [by_share, chance], second)


def _zeros(y: Observed) -> Array:
    return np.flatnonzero(y["y"] == 0)


def _positives(y: Observed) -> Subset:
    return Subset.of(y, y["y"] > 0)

"""Likelihoods that know the probability of an interval, which censoring and truncation build on.

An interval is open below and closed above, (low, high], and either end may be infinite. For a
discrete family its ends are whole numbers.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from bayeslin._utils.arrays import Array, Tensor
from bayeslin.data.design.rows import Observed
from bayeslin.likelihoods import jets
from bayeslin.likelihoods.base import Extras, Likelihood
from bayeslin.likelihoods.cones import one_sided
from bayeslin.likelihoods.jets import Jet

_LOG_HALF = np.log(0.5)


@dataclass(frozen=True, repr=False)
class Distribution(Likelihood):
    """A likelihood of one number a row, with a distribution function."""

    rises: ClassVar[bool] = True  # The response grows with the predictor.
    # Whether a row's loss stays bounded as eta runs past a lower limit of truncation, and an upper.
    levels_off_beyond: ClassVar[tuple[bool, bool]] = (False, True)

    def log_between(
        self, low: Any, high: Any, eta: Array, y: Observed, extras: Extras, order: int = 0
    ) -> Jet:
        """Return log P(low < Y <= high), with its derivatives up to an order."""
        raise NotImplementedError

    def pymc_log_between(
        self, low: Any, high: Any, eta: Tensor, y: Observed, extras: Extras
    ) -> Tensor:
        """Return `log_between` as a PyTensor graph. The ends are numbers, not tensors."""
        raise NotImplementedError

    def partial_mean(
        self, low: Any, high: Any, eta: Array, y: Observed, extras: Extras, log_total: Any = 0.0
    ) -> Array:
        """Return E[Y; low < Y <= high] over exp(log_total), either of which alone may underflow."""
        raise NotImplementedError

    def just_below(self, value: Any) -> Any:
        """Return the end x for which Y > x says that Y >= value."""
        return value - 1 if self.discrete else np.nextafter(value, -np.inf)

    def ends(self, y: Observed) -> tuple[Any, Any]:
        """Return the smallest interval that holds every possible response of each row."""
        bottom = self.just_below(0.0) if self.discrete or self.has_zeros else self.support[0]
        return bottom, y.columns.get("trials", self.support[1])

    def escapes(self, y: Observed) -> tuple[Array, Array]:
        """Mark the rows whose loss never rises as the predictor rises, and as it falls."""
        if not self.discrete:
            return np.zeros(len(y), bool), np.zeros(len(y), bool)
        return self.interval_escapes(y["y"] - 1, y["y"], y)

    def interval_escapes(self, low: Array, high: Array, y: Observed) -> tuple[Array, Array]:
        """Return `escapes` for rows that are known only to lie in intervals."""
        bottom, top = self.ends(y)
        return (high >= top, low <= bottom) if self.rises else (low <= bottom, high >= top)

    def recession(self, y: Observed) -> sparse.csr_array | None:
        return one_sided(*self.escapes(y)) if self.discrete else None

    def cdf_bounds(self, eta: Array, y: Observed, extras: Extras) -> tuple[Array, Array]:
        below, up_to = (
            np.exp(self.log_between(-np.inf, end, eta, y, extras).value)
            for end in (self.just_below(y["y"]), y["y"])
        )
        return below, up_to


@dataclass(frozen=True, repr=False)
class Tails(Distribution):
    """A family that states both tails of its distribution function, each exact in its own end.

    It defines `log_cdf`, `pymc_log_cdf` and `log_mean_share`, which are asked only at values that
    cut its range in two.
    """

    def log_cdf(
        self, value: Array, eta: Array, y: Observed, extras: Extras, upper: bool = False
    ) -> Array:
        """Return log P(Y <= value), or log P(Y > value) if `upper`."""
        return self.log_cdf_jet(value, eta, y, extras, upper, 0).value

    def pymc_log_cdf(
        self, value: Array, eta: Tensor, y: Observed, extras: Extras, upper: bool
    ) -> Tensor:
        """Return `log_cdf` as a PyTensor graph."""
        raise NotImplementedError

    def log_mean_share(
        self, value: Array, eta: Array, y: Observed, extras: Extras, upper: bool
    ) -> Array:
        """Return log(E[Y; Y <= value] / E[Y]), or the log of the rest if `upper`."""
        raise NotImplementedError

    def concentration(self, value: Array, y: Observed, extras: Extras) -> Any:
        """Return roughly the Fisher information in eta of a row that is centred on a value."""
        return value

    def log_cdf_jet(
        self, value: Array, eta: Array, y: Observed, extras: Extras, upper: bool, order: int
    ) -> Jet:
        """Return `log_cdf` with its derivatives. A family with closed forms overrides it."""
        names = [extra.name for extra in self.parameters]
        units, near_bound = [1 / np.sqrt(1 + self.concentration(value, y, extras))], False
        for extra in self.parameters:
            at = extras[extra.name]
            # A count's variance feels a dispersion from about 1 / count up, however small it is.
            units.append(at if extra.support == "positive" else at + 1 / (1 + value))
            near_bound = near_bound | (at < units[-1] / 100)

        def tail(eta: Array, *values: Array) -> Array:
            return self.log_cdf(value, eta, y, dict(zip(names, values, strict=True)), upper)

        return jets.differenced(tail, self.variables(eta, extras, order), units, near_bound)

    def log_between(
        self, low: Any, high: Any, eta: Array, y: Observed, extras: Extras, order: int = 0
    ) -> Jet:
        def tail(value: Array, upper: bool) -> Jet:
            return self.log_cdf_jet(value, eta, y, extras, upper, order)

        return self._difference(tail, low, high, y) + np.zeros_like(eta)

    def partial_mean(
        self, low: Any, high: Any, eta: Array, y: Observed, extras: Extras, log_total: Any = 0.0
    ) -> Array:
        def tail(value: Array, upper: bool) -> Jet:
            return Jet(self.log_mean_share(value, eta, y, extras, upper))

        log_share = self._difference(tail, low, high, y).value
        return self.mean(eta, y, extras) * np.exp(log_share - log_total)

    def pymc_log_between(
        self, low: Any, high: Any, eta: Tensor, y: Observed, extras: Extras
    ) -> Tensor:
        import pytensor.tensor as pt

        def tail(end: _End, upper: bool, beyond: float) -> Tensor:
            return pt.switch(end.cuts, self.pymc_log_cdf(end.value, eta, y, extras, upper), beyond)

        lower, higher, empty = self._cuts(low, high, y)
        if not higher.cuts.any():
            chance = tail(lower, True, 0.0) if lower.cuts.any() else pt.zeros_like(eta)
        elif not lower.cuts.any():
            chance = tail(higher, False, 0.0)
        else:
            below = tail(lower, False, -np.inf)
            upper = below > _LOG_HALF
            near = pt.switch(upper, tail(lower, True, 0.0), tail(higher, False, 0.0))
            far = pt.switch(upper, tail(higher, True, -np.inf), below)
            chance = near + pt.log1mexp(far - near)
        return pt.switch(empty, -np.inf, chance)

    def _difference(
        self, log_tail: Callable[[Array, bool], Jet], low: Any, high: Any, y: Observed
    ) -> Jet:
        """Return log(F(high) - F(low)), from the tail in which neither rounds to 1."""

        def tail(end: _End, upper: bool, beyond: float) -> Jet:
            return jets.where(end.cuts, log_tail(end.value, upper), Jet(beyond))

        lower, higher, empty = self._cuts(low, high, y)
        if not higher.cuts.any():
            chance = tail(lower, True, 0.0) if lower.cuts.any() else Jet(0.0)
        elif not lower.cuts.any():
            chance = tail(higher, False, 0.0)
        else:
            below = tail(lower, False, -np.inf)
            upper = below.value > _LOG_HALF
            near = jets.where(upper, tail(lower, True, 0.0), tail(higher, False, 0.0))
            far = jets.where(upper, tail(higher, True, -np.inf), below)
            chance = near + (far - near).log1mexp()
        return jets.where(~empty, chance, Jet(-np.inf))

    def _cuts(self, low: Any, high: Any, y: Observed) -> tuple["_End", "_End", Array]:
        """Return both ends of some intervals, and which intervals hold no possible response."""
        low, high, bottom, top = np.broadcast_arrays(np.atleast_1d(low), high, *self.ends(y))
        empty = np.minimum(high, top) <= np.maximum(low, bottom)

        def end(value: Array, cuts: Array) -> _End:
            harmless = 0.0 if self.discrete or not cuts.any() else value[cuts][0]
            return _End(np.where(cuts, value, harmless), cuts)

        return end(low, (low > bottom) & ~empty), end(high, (high < top) & ~empty), empty


@dataclass(frozen=True)
class _End:
    """One end of each row's interval. Where it `cuts` nothing off, its value is a placeholder."""

    value: Array
    cuts: Array

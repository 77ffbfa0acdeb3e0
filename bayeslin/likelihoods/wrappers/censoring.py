"""Censoring: some responses are known only to lie in an interval.

Such a row's likelihood is the interval's probability, and any other row's is its density. Beside
the family's columns, `observe` gives each row's interval as "low" and "high", which are equal for
an exact response. "y" is the response as it is recorded, held at its limit. The family's own "y" is
kept as "typical", and for a censored row it is some value within the interval.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import sparse

from bayeslin._utils.arrays import Array, Tensor
from bayeslin.data.design.rows import Observed
from bayeslin.errors import SpecError
from bayeslin.likelihoods import jets
from bayeslin.likelihoods.base import Extras, Likelihood, Roles
from bayeslin.likelihoods.cones import one_sided
from bayeslin.likelihoods.jets import Jet
from bayeslin.likelihoods.predicts import Predicts
from bayeslin.likelihoods.support import indicators, limits, numbers, require
from bayeslin.likelihoods.wrapper import Limited, Subset


@dataclass(frozen=True, repr=False)
class Censored(Limited):
    """A family whose response is not measured beyond some limits, or only to within intervals.

    Attributes
    ----------
    interval_end
        A column. Where it is above the response, the true one lies between them.
    censor_below, censor_above
        A response at or beyond one of these is known only to be so.
    """

    interval_end: Any = None
    censor_below: Any = None
    censor_above: Any = None

    adjective: ClassVar[str] = "censored"
    predicts: ClassVar[Predicts] = Predicts.GENERAL_MEAN

    def __post_init__(self) -> None:
        super().__post_init__()
        if "interval_end" in self._numbers:
            raise SpecError(f"'interval_end' must name a column, not {self.interval_end!r}.")
        self._state(
            separation="some rows are all censored, or at a limit, on one side and are separated "
            "from the rest"
        )

    @property
    def loss_text(self) -> str:
        return f"{self.family.loss_text}, or -log P(y's interval) if y is censored"

    @property
    def remarks(self) -> tuple[str, ...]:
        limited = self._limits_text("at or below", "at or above")
        ways = [limited] * bool(limited)
        if self.interval_end is not None:
            ways.append(f"to intervals that end at {self.interval_end!r}")
        own = (
            f"The response is censored {' and '.join(ways)}. Coefficients describe the latent one."
        )
        return *self.family.remarks, own

    @property
    def measure(self) -> str:
        return f"{self.family.measure}, censored by {self.settings}"

    @property
    def convex(self) -> bool:
        """An interval's probability is log-concave in eta wherever these densities are."""
        return self.family.convex

    def predicted(self, response: str | None = None) -> Likelihood:
        latent = self.predicted_text(response) == "latent"
        return self.family.predicted("latent") if latent else self

    def predicted_text(self, response: str | None = None) -> str:
        self.family.predicted(response)  # This refuses any other word.
        return response or self.family.predicted_text() or "latent"

    def limits(self, columns: Any) -> tuple[Any, Any]:
        low, high = super().limits(columns)
        return (np.floor(low), np.ceil(high)) if self.discrete else (low, high)

    def observe(self, response: pd.Series, roles: Roles) -> dict[str, Array]:
        values, given = numbers(response), self.conditions(roles)
        floor, ceiling = self.limits(given)
        ordered = np.broadcast_to(floor < ceiling, len(values))
        require(response, ordered, "rows whose 'censor_below' is less than their 'censor_above'")
        ends = values
        if self.interval_end is not None:
            given["interval_end"] = ends = limits(roles["interval_end"])
            rule = f"ends that are at least the values in '{response.name}'"
            require(roles["interval_end"], ends >= values, rule)
        # A time that `event` marks as censored is the family's own to score.
        measured = indicators(roles["event"]) > 0 if "event" in self.roles else np.True_
        below, above = measured & (ends <= floor), measured & (values >= ceiling)
        censored = below | above | (measured & (ends > values))
        low = np.select([below, above], [-np.inf, self.family.just_below(ceiling)], values)
        high = np.select([below, above], [floor, np.inf], ends)
        if self.discrete:
            low, high = np.floor(low), np.floor(high)

        bottom, top = self.family.ends(Observed(given))
        first, last = np.maximum(low, bottom), np.minimum(high, top)
        require(
            response, ~censored | (first < last), "censored values that the model makes possible"
        )
        typical = np.where(censored, _inside(first, last, self.discrete), values)
        columns = self.family.observe(pd.Series(typical, response.index, name=response.name), roles)
        return (
            columns
            | given
            | {
                "y": np.select([below, above], [floor, ceiling], values),
                "typical": typical,
                "low": np.where(censored, low, values),
                "high": np.where(censored, high, values),
            }
        )

    def start(self, y: Observed) -> tuple[Any, Extras]:
        return self.family.start(y.derived(_uncensored))

    def predictor_unit(self, y: Observed) -> float:
        """Censoring shrinks a location's sd by at most about the share that is measured."""
        measured = y.mean(np.isfinite(y["high"] - y["low"])) if self.location else 1
        return self.family.predictor_unit(y.derived(_uncensored)) / max(measured, 1 / len(y))

    def jet(self, eta: Array, y: Observed, extras: Extras, order: int) -> Jet:
        parts = []
        for part, exact in y.derived(_kinds):
            at = *part.arguments(eta, extras), order
            low, high = part.y["low"], part.y["high"]
            jet = self.family.jet(*at) if exact else self.family.log_between(low, high, *at)
            parts.append((part.rows, jet))
        return jets.assembled(eta, parts)

    def pymc_log_density(self, value: Tensor, eta: Tensor, y: Observed, extras: Extras) -> Tensor:
        import pytensor.tensor as pt

        density = pt.zeros_like(eta)
        for part, exact in y.derived(_kinds):
            at = part.pymc_arguments(eta, extras)
            if exact:
                own = self.family.pymc_log_density(value[part.rows], *at)
            else:
                own = self.family.pymc_log_between(part.y["low"], part.y["high"], *at)
            density = pt.set_subtensor(density[part.rows], own)
        return density

    def recession(self, y: Observed) -> sparse.csr_array:
        exact = self.family.escapes(y.derived(_uncensored))
        censored = self.family.interval_escapes(y["low"], y["high"], y)
        return one_sided(*np.where(_is_exact(y), exact, censored))

    def spare_rows(self, y: Observed) -> Array | None:
        """The probability of a half-line does not vanish as the spread grows."""
        spare = self.family.spare_rows(y.derived(_uncensored))
        open_ended = np.any(self.family.interval_escapes(y["low"], y["high"], y), axis=0)
        return None if spare is None else spare * (_is_exact(y) | ~open_ended)

    def confining_rows(self, y: Observed) -> Array | None:
        return self.family.confining_rows(y.derived(_uncensored))

    def cdf_bounds(self, eta: Array, y: Observed, extras: Extras) -> tuple[Array, Array]:
        exact = self.family.cdf_bounds(eta, y.derived(_uncensored), extras)
        censored = [self._chance(-np.inf, y[end], eta, y, extras) for end in ("low", "high")]
        below, up_to = np.where(_is_exact(y), exact, censored)
        return below, up_to

    def _chance(self, low: Any, high: Any, eta: Array, y: Observed, extras: Extras) -> Array:
        return np.exp(self.family.log_between(low, high, eta, y, extras).value)

    def mean(self, eta: Array, y: Observed, extras: Extras) -> Array:
        """Return the mean of the response as it is recorded: held at the limit that it passes."""
        at, (floor, ceiling) = (eta, y, extras), self.limits(y.columns)
        mean = self.family.partial_mean(floor, ceiling, *at)
        for limit, low, high in [(floor, -np.inf, floor), (ceiling, ceiling, np.inf)]:
            mean = mean + np.where(np.isfinite(limit), limit, 0) * self._chance(low, high, *at)
        return mean

    def simulate(self, rng: np.random.Generator, eta: Array, y: Observed, extras: Extras) -> Array:
        drawn = self.family.simulate(rng, eta, y, extras)
        return np.clip(drawn, *self.limits(y.columns)).astype(drawn.dtype)


def _inside(low: Array, high: Array, discrete: bool) -> Array:
    """Return a possible response in each interval: its middle, or else its one finite end."""
    bounded = np.isfinite([low, high])
    total = np.where(bounded, [low + discrete, high], 0).sum(axis=0)
    middle = total / np.maximum(bounded.sum(axis=0), 1)
    if discrete:
        return np.ceil(middle)
    # An interval that is open at a low end of 0 does not hold that end.
    nudge = np.where(middle == 0, 1, np.abs(middle) * 1e-9)
    return middle + nudge * (bounded[0] & ~bounded[1])


def _is_exact(y: Observed) -> Array:
    return y["low"] == y["high"]


def _uncensored(y: Observed) -> Observed:
    """Return the rows as the family reads them."""
    return Observed({**y.columns, "y": y["typical"]}, y.weights)


def _kinds(y: Observed) -> list[tuple[Subset, bool]]:
    """Split the rows into the exact ones and each kind of interval, and say which are exact."""
    kind = np.where(_is_exact(y), -1, np.isfinite(y["low"]) + 2 * np.isfinite(y["high"]))
    return [(Subset.of(y, kind == at), at < 0) for at in np.unique(kind).tolist()]

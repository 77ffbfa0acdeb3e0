"""Truncation: a row is in the data only if its response lies within limits.

p(y) = f(y) / P(low < Y <= high)
"""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import sparse

from bayeslin._utils.arrays import Array, Tensor
from bayeslin.data.design.rows import Observed
from bayeslin.likelihoods.base import Extras, Likelihood, Ratio, Roles
from bayeslin.likelihoods.distribution import Distribution
from bayeslin.likelihoods.jets import Jet
from bayeslin.likelihoods.predicts import Predicts
from bayeslin.likelihoods.support import require
from bayeslin.likelihoods.wrapper import Limited
from bayeslin.likelihoods.wrappers.conditional_draws import draw_between

_NARROWING = 3  # A normal's tail beyond two sds has a third of its sd.


@dataclass(frozen=True, repr=False)
class Truncated(Limited, Distribution):
    """A family given that its response is above `truncate_below` and at most `truncate_above`."""

    truncate_below: Any = None
    truncate_above: Any = None

    adjective: ClassVar[str] = "truncated"
    predicts: ClassVar[Predicts] = Predicts.GENERAL_MEAN

    def __post_init__(self) -> None:
        super().__post_init__()
        self._state(separation="some rows all lie at one limit and are separated from the rest")

    @property
    def loss_text(self) -> str:
        return f"{self.family.loss_text} + log P(y is within its limits)"

    @property
    def remarks(self) -> tuple[str, ...]:
        seen = (
            f"A row is seen only if its response is {self._limits_text('above', 'at most')}. "
            "Coefficients describe the response before truncation."
        )
        return *self.family.remarks, seen

    @property
    def ratio(self) -> Ratio | None:
        ratio = self.family.ratio
        return ratio and replace(ratio, multiplies=f"{ratio.multiplies}, before truncation")

    @property
    def convex(self) -> bool:
        """Truncation keeps an exponential family, and eta is the Gaussian's natural parameter."""
        return self.family.quadratic

    def predicted(self, response: str | None = None) -> Likelihood:
        return self.family if self.predicted_text(response) == "latent" else self

    def predicted_text(self, response: str | None = None) -> str:
        self.family.predicted(response)  # This refuses any other word.
        return response or "observed"

    def ends(self, y: Observed) -> tuple[Any, Any]:
        (low, high), (bottom, top) = self.limits(y.columns), self.family.ends(y)
        if self.discrete:
            low, high = np.floor(low), np.floor(high)
        return np.maximum(low, bottom), np.minimum(high, top)

    def _within(self, low: Any, high: Any, y: Observed) -> tuple[Any, Any]:
        bottom, top = self.ends(y)
        return np.maximum(low, bottom), np.minimum(high, top)

    def _log_seen(self, eta: Array, y: Observed, extras: Extras, order: int = 0) -> Jet:
        return self.family.log_between(*self.ends(y), eta, y, extras, order)

    def observe(self, response: pd.Series, roles: Roles) -> dict[str, Array]:
        columns = self.family.observe(response, roles) | self.conditions(roles)
        (low, high), values = self.limits(columns), columns["y"]
        rule = f"values {self._limits_text('above', 'at most')}, since no other row can be seen"
        require(response, (values > low) & (values <= high), rule)
        return columns

    def jet(self, eta: Array, y: Observed, extras: Extras, order: int) -> Jet:
        return self.family.jet(eta, y, extras, order) - self._log_seen(eta, y, extras, order)

    def log_between(
        self, low: Any, high: Any, eta: Array, y: Observed, extras: Extras, order: int = 0
    ) -> Jet:
        at = eta, y, extras, order
        low, high = self._within(low, high, y)
        return self.family.log_between(low, high, *at) - self._log_seen(*at)

    def partial_mean(
        self, low: Any, high: Any, eta: Array, y: Observed, extras: Extras, log_total: Any = 0.0
    ) -> Array:
        log_total = log_total + self._log_seen(eta, y, extras).value
        return self.family.partial_mean(*self._within(low, high, y), eta, y, extras, log_total)

    def mean(self, eta: Array, y: Observed, extras: Extras) -> Array:
        return self.partial_mean(-np.inf, np.inf, eta, y, extras)

    def simulate(self, rng: np.random.Generator, eta: Array, y: Observed, extras: Extras) -> Array:
        return draw_between(self.family, rng, self.ends(y), eta, y, extras)

    def predictor_unit(self, y: Observed) -> float:
        return self.family.predictor_unit(y) * (_NARROWING if self.location else 1)

    def _is_cut(self, y: Observed) -> Array:
        """Mark the rows that a lower limit cuts, and those that an upper one does, as (2, rows)."""
        (low, high), (bottom, top) = self.ends(y), self.family.ends(y)
        return np.array([np.broadcast_to(cut, len(y)) for cut in (low > bottom, high < top)])

    def recession(self, y: Observed) -> sparse.csr_array | None:
        return super().recession(y) if self.predictor_range[0] < 0 else None

    def spare_rows(self, y: Observed) -> Array | None:
        """As the spread grows, a truncated density tends to a limit, and does not vanish."""
        spare = self.family.spare_rows(y)
        return None if spare is None else spare * ~self._is_cut(y).any(axis=0)

    def confining_rows(self, y: Observed) -> Array:
        own = self.family.confining_rows(y)
        confining = ~self._is_cut(y)[list(self.levels_off_beyond)].any(axis=0)
        return confining if own is None else confining & own

    def pymc_log_density(self, value: Tensor, eta: Tensor, y: Observed, extras: Extras) -> Tensor:
        seen = self.family.pymc_log_between(*self.ends(y), eta, y, extras)
        return self.family.pymc_log_density(value, eta, y, extras) - seen

    def pymc_log_between(
        self, low: Any, high: Any, eta: Tensor, y: Observed, extras: Extras
    ) -> Tensor:
        seen = self.family.pymc_log_between(*self.ends(y), eta, y, extras)
        return self.family.pymc_log_between(*self._within(low, high, y), eta, y, extras) - seen

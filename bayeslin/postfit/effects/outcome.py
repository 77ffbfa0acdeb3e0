"""An outcome averaged over rows, which is a function of the parameters alone.

A posterior evaluates it at its draws, and a point fit applies the delta method.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from bayeslin._utils.arrays import Array
from bayeslin._utils.threads import parallel_reduce
from bayeslin.errors import SpecError
from bayeslin.postfit.effects.reference_grid import ReferenceGrid
from bayeslin.postfit.predict import training_rows
from bayeslin.postfit.predict.linear_info import LinearInfo
from bayeslin.postfit.predict.model_info import ModelInfo
from bayeslin.postfit.predict.new_rows import Block
from bayeslin.postfit.predict.parameter_distribution import (
    ParameterDistribution,
    moved_share,
    tails,
)
from bayeslin.postfit.predict.responses import Event

_DELTA_STEP = 1e-3  # In standard errors.
_BUDGET, _FEWEST_DRAWS = 4_000_000, 1000  # Draws × rows of one average.
_NUDGE = 1e-5  # Of a finite difference in a predictor.


class Move(NamedTuple):
    """How a linear model's features change with one variable.

    Attributes
    ----------
    columns
        The positions of those that change. The offset comes after the last.
    rates
        Their slopes times the rows' weights, as (rows, columns), or None if the slope is always 1.
    """

    columns: Any
    rates: Any = None


@dataclass(frozen=True, eq=False)
class Outcome:
    """What effects are measured on: `predict`'s mean, or the probability of each class."""

    info: ModelInfo
    distribution: ParameterDistribution
    rows: int

    @cached_property
    def _forecast(self) -> Any:
        return self.info.forecast(self.distribution, None)

    @cached_property
    def classes(self) -> tuple[Any, ...]:
        """The classes whose probabilities are measured: all of them, or the second of two."""
        classes = self.info.classes
        if self.info.probabilistic:
            return classes[len(classes) == 2 :]
        if len(classes) > 2:
            raise SpecError("A hinge loss on several classes has no mean. Read its coefficients.")
        return ()

    @property
    def meaning(self) -> str:
        """The outcome in words."""
        if len(self.classes) > 1:
            return "the probability of each class"
        if self.classes:
            return f"the probability that {self.info.response} is {self.classes[0]!r}"
        vague = self._forecast.meaning in ("the predictor", "the expected response")
        return f"the predicted {self.info.response}" if vague else self._forecast.meaning

    @property
    def _is_score(self) -> bool:
        return self.info.response is None or not self.info.probabilistic

    @property
    def _is_linear(self) -> bool:
        model = self.info
        return isinstance(model, LinearInfo) and (model.likelihood.location or self._is_score)

    @property
    def _is_share(self) -> bool:
        model = self.info
        return isinstance(model, LinearInfo) and model.likelihood.mean_is_share

    @cached_property
    def _vectors(self) -> Array:
        """Where averages are taken: at the centre and to each side of it, or at the draws."""
        distribution = self.distribution
        if distribution.ellipse and (distribution.draws is None or self._is_linear):
            steps = _DELTA_STEP * distribution.ellipse.root
            steps = np.pad(steps, [(0, 0), (0, len(distribution.centre) - steps.shape[1])])
            return np.asfortranarray(distribution.centre + np.r_[0 * steps[:1], steps, -steps])
        most = (
            len(distribution.points)
            if self._is_linear
            else max(_BUDGET // self.rows, _FEWEST_DRAWS)
        )
        return np.asfortranarray(distribution.points[:: max(len(distribution.points) // most, 1)])

    def total(self, block: Block, weights: Array) -> Array:
        """Return the weighted sum over rows, as (vectors, classes or 1)."""
        if self._is_linear:  # Then the rows can be averaged first.
            roles = {
                role: pd.Series([np.average(values, weights=weights)])
                for role, values in block.roles.items()
            }
            mean = Block((weights @ block.features)[None] / weights.sum(), roles)
            return self._forecast.quantity(self._vectors, mean) * weights.sum()
        return self._summed(lambda span: self._values(block.take(span)) @ weights[span], len(block))

    def slopes(self, block: Block, weights: Array, moves: Sequence[Move]) -> list[Array]:
        """Return the slope of a linear model's `total` along each move, by the chain rule.

        The outcome is differentiated once for each predictor, however many moves there are.
        """
        assert isinstance(self.info, LinearInfo)
        likelihood, vectors = self.info.likelihood, self._vectors
        parts = [weights[:, None], *(move.rates for move in moves if move.rates is not None)]
        thin = any(map(sparse.issparse, parts))
        rates = sparse.hstack([*map(sparse.csr_array, parts)], "csr") if thin else np.hstack(parts)
        nudges = np.ones((1, 1))
        if likelihood.predictor_shape:
            nudges = np.delete(np.eye(len(likelihood.classes)), likelihood.reference_class, 0)
        sums = np.stack([self._rated(block, nudge[:, None], rates) for nudge in nudges], axis=1)

        coefs = vectors[:, self.info.layout.spans["coef"]].reshape(*sums.shape[:2], -1)
        coefs = coefs[..., coefs.shape[-1] - block.features.shape[1] :]
        coefs = np.dstack([coefs, np.ones(sums.shape[:2])])  # The offset's.
        slopes, first = [], 1
        for columns, own in moves:
            span = slice(1) if own is None else slice(first, first := first + len(columns))
            slopes.append(np.einsum("skcj,skj->sc", sums[..., span], coefs[..., columns]))
        return slopes

    def _rated(self, block: Block, nudge: Array, rates: Any) -> Array:
        """Sum the outcome's slope in one predictor times the rates: (vectors, classes, rates)."""
        assert isinstance(self.info, LinearInfo)
        if self._is_linear:
            return np.broadcast_to(rates.sum(axis=0), (len(self._vectors), 1, rates.shape[1]))
        # A predictor that is bounded below can only be moved up.
        ends = _NUDGE * (np.array([-0.5, 0.5]) + self.info.likelihood.non_negative / 2)

        def part(span: slice) -> Array:
            rows = block.take(span)
            low, high = (self._values(replace(rows, nudge=end * nudge)) for end in ends)
            high -= low
            return (high.reshape(-1, len(rows)) @ rates[span]).reshape(*high.shape[:2], -1)

        return self._summed(part, len(block)) / _NUDGE

    def _summed(self, part: Callable[[slice], Array], rows: int) -> Array:
        spans = training_rows.spans(rows, len(self._vectors) * max(len(self.classes) // 2, 1))
        return parallel_reduce(part, np.add, spans)

    def _values(self, block: Block) -> Array:
        """Return the outcome as (vectors, classes or 1, rows)."""
        if self.classes and not isinstance(self._forecast, Event):  # An event's mean is quicker.
            return self.info.probabilities_at(self._vectors, block)[:, -len(self.classes) :]
        return self._forecast.quantity(self._vectors, block)[:, None]

    def summarise(self, values: Array, level: float, *, bounded: bool = False) -> dict[str, Array]:
        """Return the estimate, spread and interval of each column of `total`'s.

        A `bounded` one is an average outcome, whose Wald interval must stay within its range.
        """
        ellipse, drawn = self.distribution.ellipse, self.distribution.draws is not None
        if drawn and not (ellipse and self._is_linear):
            lower, upper = tails(values, level)
            spread = {"sd": values.std(axis=0, ddof=1)}
            return {"estimate": values.mean(axis=0), **spread, "lower": lower, "upper": upper}
        estimate = values[0]
        if ellipse is None:
            unknown = dict.fromkeys(["se", "lower", "upper"], estimate * np.nan)
            return {"estimate": estimate} | unknown
        up, down = np.split(values[1:], 2)
        scale = np.linalg.norm(up - down, axis=0) / (2 * _DELTA_STEP)
        reach = np.outer([-1, 1], ellipse.reach(level) * scale)
        if not bounded or self._is_linear:
            lower, upper = estimate + reach
        elif self.classes or self._is_share:
            lower, upper = moved_share(estimate, reach)
        else:
            lower, upper = estimate * np.exp(reach / estimate)
        inflation = np.sqrt(1 / (1 - 2 / ellipse.df)) if ellipse.df > 2 else np.inf
        spread = {"sd": scale * inflation} if drawn else {"se": scale}
        return {"estimate": estimate, **spread, "lower": lower, "upper": upper}

    def notes(self, grid: ReferenceGrid, level: float) -> tuple[str, ...]:
        """Say what was averaged over, and what kind the intervals are."""
        distribution, used = self.distribution, len(self._vectors)
        how = ", by the delta method" if distribution.draws is None and not self._is_linear else ""
        if (
            distribution.draws is not None
            and not self._is_linear
            and used < len(distribution.draws)
        ):
            how = f", from {used:,} of the draws"
        kind = f"{100 * level:g}% intervals: {distribution.kind}{how}."
        intervals = kind if distribution.uncertain else "The fit has no standard errors."
        return f"Averaged over {grid.origin}.", intervals

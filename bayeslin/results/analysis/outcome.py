"""An outcome averaged over rows, which is a function of the parameters alone.

A posterior evaluates it at its draws, and a point fit applies the delta method.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bayeslin.arrays import Array
from bayeslin.errors import SpecError
from bayeslin.likelihoods import Beta
from bayeslin.results.analysis import training
from bayeslin.results.analysis.cases import Cases
from bayeslin.results.belief import Belief, tails
from bayeslin.results.blueprint import Blueprint, LinearBlueprint
from bayeslin.results.new_rows import Block
from bayeslin.results.responses import Event
from bayeslin.threads import parallel_map

_DELTA_STEP = 1e-3  # In standard errors.
_BUDGET, _FEWEST_DRAWS = 4_000_000, 1000  # Draws × rows of one average.


@dataclass(frozen=True, eq=False)
class Outcome:
    """What effects are measured on: `predict`'s mean, or the probability of each class."""

    blueprint: Blueprint
    belief: Belief
    rows: int

    @cached_property
    def _forecast(self) -> Any:
        return self.blueprint.forecast(self.belief, None)

    @cached_property
    def classes(self) -> tuple[Any, ...]:
        """The classes whose probabilities are measured: all of them, or the second of two."""
        classes = self.blueprint.classes
        if self.blueprint.probabilistic:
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
            return f"the probability that {self.blueprint.response} is {self.classes[0]!r}"
        vague = self._forecast.meaning in ("the predictor", "the expected response")
        return f"the predicted {self.blueprint.response}" if vague else self._forecast.meaning

    @property
    def _is_score(self) -> bool:
        return self.blueprint.response is None or not self.blueprint.probabilistic

    @property
    def _is_linear(self) -> bool:
        model = self.blueprint
        return isinstance(model, LinearBlueprint) and (model.likelihood.location or self._is_score)

    @property
    def _is_share(self) -> bool:
        model = self.blueprint
        return isinstance(model, LinearBlueprint) and isinstance(model.likelihood, Beta)

    @cached_property
    def _vectors(self) -> Array:
        """Where averages are taken: at the centre and to each side of it, or at the draws."""
        belief = self.belief
        if belief.ellipse and (belief.draws is None or self._is_linear):
            steps = _DELTA_STEP * belief.ellipse.root
            steps = np.pad(steps, [(0, 0), (0, len(belief.centre) - steps.shape[1])])
            return np.asfortranarray(belief.centre + np.r_[0 * steps[:1], steps, -steps])
        most = len(belief.points) if self._is_linear else max(_BUDGET // self.rows, _FEWEST_DRAWS)
        return np.asfortranarray(belief.points[:: max(len(belief.points) // most, 1)])

    def total(self, block: Block, weights: Array) -> Array:
        """Return the weighted sum over rows, as (vectors, classes or 1)."""
        if self._is_linear:  # Then the rows can be averaged first.
            roles = {
                role: pd.Series([np.average(values, weights=weights)])
                for role, values in block.roles.items()
            }
            mean = Block((weights @ block.features)[None] / weights.sum(), roles)
            return self._forecast.quantity(self._vectors, mean) * weights.sum()
        spans = training.spans(len(block), len(self._vectors) * max(len(self.classes) // 2, 1))
        return np.sum(parallel_map(partial(self._part, block, weights), spans), axis=0)

    def change(self, low: Block, high: Block, weights: Array) -> Array:
        """Return the `total` of one block less that of another, which is all but the same."""
        if not self._is_linear:
            return self.total(high, weights) - self.total(low, weights)
        # Subtracting the features first keeps the digits that a large intercept would take.
        moved = weights @ (high.features - low.features)
        coefs = self.blueprint.layout.spans["coef"]
        offset = sum(weights @ (high.roles[role] - low.roles[role]) for role in low.roles)
        return self._vectors[:, coefs.stop - len(moved) : coefs.stop] @ moved[:, None] + offset

    def _part(self, block: Block, weights: Array, span: slice) -> Array:
        rows = block.take(span)
        if self.classes and not isinstance(self._forecast, Event):  # An event's mean is quicker.
            values = self.blueprint.probabilities_at(self._vectors, rows)[:, -len(self.classes) :]
        else:
            values = self._forecast.quantity(self._vectors, rows)[:, None]
        return values @ weights[span]

    def summarise(self, values: Array, level: float, *, bounded: bool = False) -> dict[str, Array]:
        """Return the estimate, spread and interval of each column of `total`'s.

        A `bounded` one is an average outcome, whose Wald interval must stay within its range.
        """
        ellipse, drawn = self.belief.ellipse, self.belief.draws is not None
        if drawn and not (ellipse and self._is_linear):
            lower, upper = tails(values, level)
            spread = {"sd": values.std(axis=0, ddof=1)}
            return {"estimate": values.mean(axis=0), **spread, "lower": lower, "upper": upper}
        estimate = values[0]
        if ellipse is None:
            return {"estimate": estimate} | dict.fromkeys(
                ["se", "lower", "upper"], estimate * np.nan
            )
        up, down = np.split(values[1:], 2)
        scale = np.linalg.norm(up - down, axis=0) / (2 * _DELTA_STEP)
        reach = np.outer([-1, 1], ellipse.reach(level) * scale)
        if not bounded or self._is_linear:
            lower, upper = estimate + reach
        elif self.classes or self._is_share:
            odds = special.logit(estimate) + reach / (estimate * (1 - estimate))
            lower, upper = special.expit(odds)
        else:
            lower, upper = estimate * np.exp(reach / estimate)
        inflation = np.sqrt(1 / (1 - 2 / ellipse.df)) if ellipse.df > 2 else np.inf
        spread = {"sd": scale * inflation} if drawn else {"se": scale}
        return {"estimate": estimate, **spread, "lower": lower, "upper": upper}

    def notes(self, cases: Cases, level: float) -> tuple[str, ...]:
        """Say what was averaged over, and what kind the intervals are."""
        belief, used = self.belief, len(self._vectors)
        how = ", by the delta method" if belief.draws is None and not self._is_linear else ""
        if belief.draws is not None and not self._is_linear and used < len(belief.draws):
            how = f", from {used:,} of the draws"
        kind = f"{100 * level:g}% intervals: {belief.kind}{how}."
        intervals = kind if belief.uncertain else "The fit has no standard errors."
        return f"Averaged over {cases.origin}.", intervals

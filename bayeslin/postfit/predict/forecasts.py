"""What `predict` gives for any model, and for classes.

A forecast is made for one fit and one level, and is then called on blocks of rows. Its random
numbers are fixed and shared by all rows, so a row's result depends on that row and the fit alone.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from scipy import special

from bayeslin._utils.arrays import Array
from bayeslin.postfit.predict.new_rows import Block
from bayeslin.postfit.predict.parameter_distribution import ParameterDistribution, tails

_STRIDE = 50  # The stride through a point fit's scenarios, which keeps mirrored pairs.


@dataclass(frozen=True, eq=False)
class Forecast:
    """A quantity of each row, averaged over the parameter distribution, with its interval.

    Attributes
    ----------
    belief, level
        What is known of the parameters, and the intervals' coverage, or None for no intervals.
    meaning
        What the quantity is, in words.
    """

    distribution: ParameterDistribution
    level: float | None
    meaning: str

    extra_columns: ClassVar[tuple[str, ...]] = ()

    @property
    def columns(self) -> list[str]:
        """The names of the rows of a call's result."""
        bounds = ["mean_lower", "mean_upper", "pred_lower", "pred_upper"] if self.level else []
        return ["mean", *bounds, *self.extra_columns]

    @property
    def conditional(self) -> bool:
        """Whether a call reads the roles of an observation, such as its trials or its precision."""
        return True

    @property
    def depth(self) -> int:
        """How many numbers a call works on for each row."""
        ellipse = self.distribution.ellipse
        return len(ellipse.root) if ellipse else len(self.distribution.points)

    def __call__(self, block: Block) -> Any:
        """Return one array for each of `columns`."""
        return self.summarise(self.quantity(self.distribution.points, block), block)

    def summarise(self, values: Array, block: Block) -> list[Array]:
        """Return the mean of the quantity's values at each point, and the intervals."""
        mean = values.mean(axis=0)
        if self.level is None:
            return [mean]
        if self.distribution.ellipse:
            reach = self.distribution.ellipse.reach(self.level)
            bounds = np.sort(self.at_errors([-reach, reach], block), axis=0)
        else:
            bounds = (
                unknown(block) if self.distribution.draws is None else tails(values, self.level)
            )
        return [mean, *bounds, *self.predictive(mean, bounds, block, self.level)]

    def at_errors(self, errors: Any, block: Block) -> Array:
        """Return the quantity so many standard errors of `linked` from its estimate."""
        centre = self.linked(self.distribution.centre[None], block)
        return self.unlinked(centre + np.outer(errors, self.se(block)), block)

    def quantity(self, vectors: Array, block: Block) -> Array:
        """Return the quantity as (points, rows)."""
        return self.unlinked(self.linked(vectors, block), block)

    def linked(self, vectors: Array, block: Block) -> Array:
        """Return the quantity on an unbounded scale, where its estimate is nearest to normal."""
        raise NotImplementedError

    def unlinked(self, values: Array, block: Block) -> Array:
        """Return values of `linked` on the quantity's own scale."""
        return values

    def se(self, block: Block) -> Array:
        """Return the standard error of `linked` under the fit's ellipse, by the delta method."""
        linked = partial(self.linked, block=block)
        return self.distribution.delta_se(linked, linked(self.distribution.centre[None]))

    def predictive(self, mean: Array, bounds: Array, block: Block, level: float) -> Array:
        """Return the interval for a new observation as (2, rows), given the mean and its own."""
        return unknown(block)


def unknown(block: Block) -> Array:
    """Return an interval that does not exist."""
    return np.full((2, len(block)), np.nan)


@dataclass(frozen=True, eq=False)
class Winner(Forecast):
    """The class with the highest average score, and that score.

    `scores` gives (points, classes, rows): probabilities, or margins over the runner-up.
    """

    scores: Callable[[Array, Block], Array]
    class_count: int

    extra_columns: ClassVar[tuple[str, ...]] = ("class",)

    @property
    def depth(self) -> int:
        return super().depth * self.class_count

    def __call__(self, block: Block) -> Any:
        scores = self.scores(self.distribution.points, block)
        winner = scores.mean(axis=0).argmax(axis=0)
        return [*self.summarise(scores[:, winner, np.arange(len(block))], block), winner]

    def linked(self, vectors: Array, block: Block) -> Array:
        """Return the log odds of the class that wins at the estimate."""
        winner = self.scores(self.distribution.centre[None], block)[0].argmax(axis=0)
        chances, own = self.scores(vectors, block), np.arange(self.class_count)[:, None] == winner
        return np.log((chances * own).sum(axis=1) / (chances * ~own).sum(axis=1))

    def unlinked(self, values: Array, block: Block) -> Array:
        return special.expit(values)


@dataclass(frozen=True, eq=False)
class Rank(Forecast):
    """The expected value of ordered classes: their labels if those rise, or else 1, 2, ..."""

    probabilities: Callable[[Array, Block], Array]
    classes: tuple[Any, ...]

    @cached_property
    def values(self) -> Array:
        """The number that stands for each class."""
        if all(isinstance(label, Real) for label in self.classes):
            labels = np.array(self.classes, float)
            if (np.diff(labels) > 0).all():
                return labels
        return np.arange(1.0, len(self.classes) + 1)

    @property
    def depth(self) -> int:
        return max(super().depth, _STRIDE if self.level else 1) * len(self.classes)

    def __call__(self, block: Block) -> Any:
        distribution, level = self.distribution, self.level
        chances = self.probabilities(distribution.points, block)
        columns = self.summarise(np.einsum("k,skn->sn", self.values, chances), block)
        if level is None:
            return columns
        if distribution.ellipse:
            chances = self.probabilities(distribution.scenarios[::_STRIDE], block)
        below = chances.mean(axis=0).cumsum(axis=0)[:-1]
        ends = [(below < (1 + side * level) / 2).sum(axis=0) for side in (-1, 1)]
        return [*columns[:-2], *self.values[np.array(ends)]]

    def linked(self, vectors: Array, block: Block) -> Array:
        """Return the log of the mean's distance from the lowest class over that from the top."""
        chances, values = self.probabilities(vectors, block), self.values
        return np.log(((values - values[0]) @ chances) / ((values[-1] - values) @ chances))

    def unlinked(self, values: Array, block: Block) -> Array:
        return self.values[0] + np.ptp(self.values) * special.expit(values)

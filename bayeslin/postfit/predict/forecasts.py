"""What `predict` gives for any model, and for classes.

A forecast is made for one fit and one level, and is then called on blocks of rows. Its random
numbers are fixed and shared by all rows, so a row's result depends on that row and the fit alone.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy import special

from bayeslin._utils.arrays import Array
from bayeslin.postfit.predict.heavy_tails import lacks_mean
from bayeslin.postfit.predict.new_rows import Block
from bayeslin.postfit.predict.parameter_distribution import ParameterDistribution, tails

LIKELIEST = "the probability of the most probable class"

# A point fit's class probabilities are averaged over every 50th of its 4,000 scenarios. The stride
# divides their half, so each one chosen comes with its mirror image.
_STRIDE = 50


@dataclass(frozen=True, eq=False)
class Forecast:
    """A quantity of each row, averaged over the parameter distribution, with its interval.

    Attributes
    ----------
    distribution, level
        What is known of the parameters, and the intervals' coverage, or None for no intervals.
    meaning
        What the quantity is, in words.
    has_mean
        Whether its posterior mean is known to exist. Otherwise the draws' tails decide.
    """

    distribution: ParameterDistribution
    level: float | None
    meaning: str
    has_mean: bool = field(default=True, kw_only=True)

    extra_columns: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def of(
        cls, info: Any, distribution: ParameterDistribution, level: float | None, meaning: str
    ) -> Self:
        """Return the forecast of the model that a `ModelInfo` describes."""
        return cls(distribution, level, meaning, **cls.parts(info), has_mean=info.has_mean)

    @classmethod
    def parts(cls, info: Any) -> dict[str, Any]:
        """Return the fields that a subclass adds, from a `ModelInfo`."""
        return {}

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
        values = self.quantity(self.distribution.points, block)
        return [*self.summarise(values, block), *self.extra_values(block)]

    def extra_values(self, block: Block) -> list[Array]:
        """Return one array for each of `extra_columns`."""
        return []

    def summarise(self, values: Array, block: Block) -> list[Array]:
        """Return the mean of the quantity's values at each point, and the intervals."""
        mean, distribution = self.average(values), self.distribution
        if self.level is None:
            return [mean]
        if not distribution.uncertain:
            # The noise alone would leave out the estimate's error, and its scale is overfitted too.
            return [mean, *unknown(block), *unknown(block)]
        if distribution.ellipse:
            reach = self.reach(block, self.level)
            bounds = np.sort(self.at_errors([-reach, reach], block), axis=0)
        else:
            bounds = tails(values, self.level)
        return [mean, *bounds, *self.predictive(mean, bounds, block, self.level)]

    def reach(self, block: Block, level: float) -> Any:
        """Return how many standard errors the mean's interval reaches, for all rows or for each."""
        assert self.distribution.ellipse is not None
        return self.distribution.ellipse.reach(level)

    def average(self, values: Array) -> Array:
        """Return the mean over the points, or NaN where the posterior has none."""
        mean = values.mean(axis=0)
        if not self.has_mean and len(values) > 1:
            mean[lacks_mean(values, positive=values.min() >= 0)] = np.nan
        return mean

    def at_errors(self, errors: Any, block: Block) -> Array:
        """Return the quantity so many standard errors of `linked` from its estimate."""
        centre = self.linked(self.distribution.centre[None], block)
        return self.unlinked(centre + np.reshape(errors, (len(errors), -1)) * self.se(block), block)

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

    @classmethod
    def parts(cls, info: Any) -> dict[str, Any]:
        scores = info.probabilities if info.probabilistic else info.scores
        return {"scores": scores, "class_count": len(info.classes)}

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

    @classmethod
    def parts(cls, info: Any) -> dict[str, Any]:
        return {"probabilities": info.probabilities, "classes": info.classes}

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
        if level is None or not distribution.uncertain:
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

"""What `predict` gives for each kind of response.

A forecast is made for one belief and one level, and is then called on blocks of rows. Its random
numbers are fixed and shared by all rows, so a row's result depends on that row and the fit alone.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from bayeslin.arrays import Array
from bayeslin.data.rows import Observed
from bayeslin.results.belief import Belief, tails
from bayeslin.results.new_rows import Block
from bayeslin.results.predictor import Predictor

_NOISE_POOL = 1 << 18


@dataclass(frozen=True, eq=False)
class Forecast:
    """A quantity of each row, averaged over the belief, with its interval.

    Attributes
    ----------
    belief, level
        What is known of the parameters, and the intervals' coverage, or None for no intervals.
    meaning
        What the quantity is, in words.
    """

    belief: Belief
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
        return len(self.belief.scenarios if self.level else self.belief.points)

    def __call__(self, block: Block) -> Any:
        """Return one array for each of `columns`."""
        return self._summarise(self.quantity(self.belief.points, block), block)

    def _summarise(self, values: Array, block: Block) -> list[Array]:
        mean = values.mean(axis=0)
        if self.level is None:
            return [mean]
        if self.belief.draws is not None:
            bounds = tails(values, self.level)
        else:
            bounds = self.wald(block, self.level) if self.belief.ellipse else _unknown(block)
        return [mean, *bounds, *self.predictive(mean, block, self.level)]

    def quantity(self, vectors: Array, block: Block) -> Array:
        """Return the quantity as (points, rows)."""
        raise NotImplementedError

    def wald(self, block: Block, level: float) -> Array:
        """Return a point fit's interval for the quantity, as (2, rows)."""
        return tails(self.quantity(self.belief.scenarios, block), level)

    def predictive(self, mean: Array, block: Block, level: float) -> Array:
        """Return the interval for a new observation, as (2, rows)."""
        return _unknown(block)


def _unknown(block: Block) -> Array:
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
        scores = self.scores(self.belief.points, block)
        winner = scores.mean(axis=0).argmax(axis=0)
        own = scores[:, winner, np.arange(len(block))]
        return [*self._summarise(own, block), winner]

    def wald(self, block: Block, level: float) -> Array:
        winner = self.scores(self.belief.points, block)[0].argmax(axis=0)
        scores = self.scores(self.belief.scenarios, block)
        return tails(scores[:, winner, np.arange(len(block))], level)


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
        return super().depth * len(self.classes)

    def quantity(self, vectors: Array, block: Block) -> Array:
        return np.einsum("k,skn->sn", self.values, self.probabilities(vectors, block))

    def predictive(self, mean: Array, block: Block, level: float) -> Array:
        below = self.probabilities(self.belief.scenarios, block).mean(axis=0).cumsum(axis=0)[:-1]
        return self.values[[(below < (1 + side * level) / 2).sum(axis=0) for side in (-1, 1)]]


@dataclass(frozen=True, eq=False)
class Score(Forecast):
    """The predictor itself. Subclasses pass it through a monotone function, `response`."""

    predictor: Predictor

    linear: ClassVar[bool] = True
    simulates: ClassVar[bool] = False

    @property
    def depth(self) -> int:
        ellipse, averaged = self.belief.ellipse, len(self.belief.points)
        if self.level is None:
            return 1 if self.linear else averaged
        if self.simulates:
            return super().depth
        return len(ellipse.root) if ellipse else averaged

    def __call__(self, block: Block) -> Any:
        if not self.linear:
            return super().__call__(block)
        (mean,) = self.quantity(self.belief.centre[None], block)  # Exact where the centre is.
        if self.level is None:
            return [mean]
        if self.belief.ellipse:
            bounds = self.wald(block, self.level)
        elif self.belief.draws is None:
            bounds = _unknown(block)
        else:
            bounds = tails(self.quantity(self.belief.draws, block), self.level)
        return [mean, *bounds, *self.predictive(mean, block, self.level)]

    def response(self, eta: Array, vectors: Array, block: Block) -> Array:
        """Return the quantity at these predictors."""
        return eta

    def quantity(self, vectors: Array, block: Block) -> Array:
        return self.response(self.predictor.eta(vectors, block), vectors, block)

    def se(self, block: Block) -> Array:
        """Return the scale of the predictor under the belief's ellipse."""
        assert self.belief.ellipse is not None
        parts = self.predictor.product(self.belief.ellipse.root, block.features)
        return np.sqrt(np.einsum("sn,sn->n", parts, parts))

    def wald(self, block: Block, level: float) -> Array:
        assert self.belief.ellipse is not None
        centre, reach = self.belief.centre[None], self.belief.ellipse.reach(level) * self.se(block)
        ends = self.predictor.eta(centre, block) + np.stack([-reach, reach])
        return np.sort(self.response(ends, centre, block), axis=0)


@dataclass(frozen=True, eq=False)
class Location(Score):
    """y = eta + noise."""

    @property
    def conditional(self) -> bool:
        return self.level is not None

    @property
    def simulates(self) -> bool:  # type: ignore[override]
        return not (self.belief.ellipse and self.predictor.likelihood.quadratic)

    @cached_property
    def noise(self) -> Array:
        """One draw of the noise for each scenario, at a precision of 1, as a column.

        Each draw keeps its rank, which ties it to its scenario's scale, and takes the value at that
        rank in a far larger pool. That removes nearly all the noise's own Monte Carlo error.
        """
        scenarios, rng = self.belief.scenarios, np.random.default_rng(0)
        count, extras = len(scenarios), self.predictor.extras(scenarios)
        each = max(_NOISE_POOL // count, 1)
        pool = self.predictor.likelihood.simulate(rng, np.zeros((count, each)), Observed({}), extras)
        ranks = pool[:, 0].argsort().argsort()
        return np.sort(pool, axis=None)[ranks * each + each // 2, None]

    def predictive(self, mean: Array, block: Block, level: float) -> Array:
        belief, ellipse = self.belief, self.belief.ellipse
        stretch = self.predictor.conditions(block).columns.get("precision", 1.0) ** -0.5
        if not belief.uncertain:
            return mean + tails(self.noise, level) * stretch
        if self.simulates:
            eta = self.predictor.eta(belief.scenarios, block)
            return tails(np.add(eta, self.noise * stretch, out=eta), level)
        assert ellipse is not None
        sigma = ellipse.noise
        if sigma is None:
            sigma = self.predictor.extras(belief.centre[None])["sigma"]
        reach = ellipse.reach(level) * np.hypot(self.se(block), np.squeeze(sigma) * stretch)
        return np.stack([mean - reach, mean + reach])


@dataclass(frozen=True, eq=False)
class Event(Score):
    """The probability of the second of two classes. A new observation is 0 or 1."""

    linear: ClassVar[bool] = False

    def response(self, eta: Array, vectors: Array, block: Block) -> Array:
        at = self.predictor
        return at.likelihood.mean(eta, at.conditions(block), at.extras(vectors))

    def predictive(self, mean: Array, block: Block, level: float) -> Array:
        return np.stack([mean > (1 + level) / 2, mean > (1 - level) / 2])


@dataclass(frozen=True, eq=False)
class Simulated(Event):
    """The mean of any family that can draw its response."""

    simulates: ClassVar[bool] = True

    def predictive(self, mean: Array, block: Block, level: float) -> Array:
        at, scenarios = self.predictor, self.belief.scenarios
        vectors = scenarios if self.belief.uncertain else self.belief.points
        eta = np.broadcast_to(at.eta(vectors, block), (len(scenarios), len(block)))
        conditions, extras = at.conditions(block), at.extras(scenarios)
        rng, drawn = np.random.default_rng(0), np.empty(eta.shape, order="F")
        start = rng.bit_generator.state
        for row in map(slice, range(len(block)), range(1, len(block) + 1)):
            rng.bit_generator.state = start
            drawn[:, row] = at.likelihood.simulate(rng, eta[:, row], conditions.take(row), extras)
        bounds = tails(drawn, level)
        return np.round(bounds) if at.likelihood.discrete else bounds

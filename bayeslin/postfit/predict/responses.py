"""The forecasts of a model with one linear predictor."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from bayeslin._utils.arrays import Array, slices
from bayeslin.data.design.rows import Observed
from bayeslin.postfit.predict import satterthwaite
from bayeslin.postfit.predict.forecasts import Forecast
from bayeslin.postfit.predict.heavy_tails import lacks_mean
from bayeslin.postfit.predict.new_rows import Block
from bayeslin.postfit.predict.parameter_distribution import tails
from bayeslin.postfit.predict.predictor import Predictor

_NOISE_POOL = 1 << 18  # Draws of the noise. Their 2.5% point is good to 0.005 sd.
_NORMAL_NODES = special.ndtri((np.arange(16) + 0.5) / 16)  # Equally likely values of a normal.
_NODES_PER_UNIT, _NODES_PER_DOUBLING = 32, 4  # Of a predictor's estimate, and of its spread.
_COARSE_STEP = 8 / _NODES_PER_UNIT
_SIMULATED_ROWS = 64  # So many rows share one product with the scenarios.
_NARROW = 0.3  # A mean's interval of less than this share of the predictive one barely shapes it.
_NEAR_NORMAL = 0.3  # How many sds the ends of a predictor's interval may be from a normal one's.
_NEGLIGIBLE = 0.03  # A distance, in the predictor, that is too small to matter at any sd.


@dataclass(frozen=True, eq=False)
class Linear(Forecast):
    """A monotone function of the predictor."""

    predictor: Predictor

    @classmethod
    def parts(cls, info: Any) -> dict[str, Any]:
        return {"predictor": info.predictor}

    def linked(self, vectors: Array, block: Block) -> Array:
        return self.predictor.eta(vectors, block)

    def se(self, block: Block) -> Array:
        assert self.distribution.ellipse is not None
        parts = self.predictor.linear(self.distribution.ellipse.root, block.features, block.roles)
        return np.sqrt(np.einsum("sn,sn->n", parts, parts))

    def new_group(self, block: Block) -> Any:
        """Return one draw of what unseen levels add to the predictor, for each scenario and row."""
        new = self.predictor.new_effects(self.distribution.scenarios, block.roles)
        return np.sqrt(new.variance) * self._normal

    @cached_property
    def _normal(self) -> Array:
        """Equally likely values of a standard normal, one for each scenario, as a column."""
        count = len(self.distribution.scenarios)
        return special.ndtri((np.random.default_rng(1).permutation(count)[:, None] + 0.5) / count)


@dataclass(frozen=True, eq=False)
class Score(Linear):
    """The predictor itself, whose mean is its value at the mean, and is exact where that is."""

    @cached_property
    def suspect(self) -> bool:
        """Whether some coefficient has no posterior mean, so that each row's must be checked."""
        draws, coefs = self.distribution.draws, self.predictor.layout.spans["coef"]
        return not self.has_mean and draws is not None and bool(lacks_mean(draws[:, coefs]).any())

    @property
    def depth(self) -> int:
        if self.suspect:
            return len(self.distribution.points)
        return super().depth if self.level else 1

    def __call__(self, block: Block) -> Any:
        distribution = self.distribution
        at_centre = self.linked(distribution.centre[None], block)
        if self.level is None or distribution.ellipse or distribution.draws is None:
            columns = self.summarise(at_centre, block)
        else:
            bounds = tails(self.linked(distribution.draws, block), self.level)
            predictive = self.predictive(at_centre[0], bounds, block, self.level)
            columns = [at_centre[0], *bounds, *predictive]
        if self.suspect:
            columns[0][lacks_mean(self.linked(distribution.points, block))] = np.nan
        return columns


@dataclass(frozen=True, eq=False)
class Location(Score):
    """y = eta + noise.

    Attributes
    ----------
    count
        The number of training rows.
    """

    count: float

    @classmethod
    def parts(cls, info: Any) -> dict[str, Any]:
        return super().parts(info) | {"count": info.count}

    @property
    def conditional(self) -> bool:
        return self.level is not None

    @property
    def _simulates(self) -> bool:
        exact = self.distribution.ellipse and self.predictor.likelihood.quadratic
        return self.level is not None and self.distribution.uncertain and not exact

    @property
    def depth(self) -> int:
        return len(self.distribution.scenarios) if self._simulates else super().depth

    @cached_property
    def noise(self) -> Array:
        """One draw of the noise for each scenario, at a precision of 1, as a column.

        Each draw keeps its rank, which ties it to its scenario's scale, and takes the value at that
        rank in a far larger pool. That removes nearly all the noise's own Monte Carlo error.
        """
        scenarios, rng = self.distribution.scenarios, np.random.default_rng(0)
        count, extras = len(scenarios), self.predictor.extras(scenarios)
        each = max(_NOISE_POOL // count, 1)
        pool = self.predictor.likelihood.simulate(
            rng, np.zeros((count, each)), Observed({}), extras
        )
        ranks = pool[:, 0].argsort().argsort()
        return np.sort(pool, axis=None)[ranks * each + each // 2, None]

    def noise_of(self, block: Block) -> Array:
        """Return one draw of each row's noise for each scenario."""
        return self.noise * self.predictor.conditions(block).precision ** -0.5

    @property
    def _spare_rows(self) -> float:
        """The residual degrees of freedom of a scale that is the mode; inf for any other scale."""
        distribution, extras = self.distribution, self.predictor.likelihood.extras
        is_mode = (
            distribution.ellipse and distribution.ellipse.noise is None and distribution.fitted
        )
        if not is_mode or not any(extra.is_scale for extra in extras):
            return np.inf
        return max(self.count - distribution.fitted + len(extras), 1)

    def reach(self, block: Block, level: float) -> Any:
        if not self._is_mixed:
            return super().reach(block, level)
        df = satterthwaite.of_mean(self.predictor, self.distribution, block, self.se(block))
        return special.stdtrit(df, (1 + level) / 2)

    @property
    def _is_mixed(self) -> bool:
        """Whether this is a point fit with Gaussian noise and group terms."""
        at = self.predictor
        return bool(self.distribution.ellipse and at.groupings and at.likelihood.quadratic)

    def predictive(self, mean: Array, bounds: Array, block: Block, level: float) -> Array:
        if self._is_mixed:
            sd, df = satterthwaite.of_row(self.predictor, self.distribution, block, self.se(block))
            return mean + np.outer([-1, 1], sd * special.stdtrit(df, (1 + level) / 2))
        distribution, ellipse, spare = (
            self.distribution,
            self.distribution.ellipse,
            self._spare_rows,
        )
        # A scale at the mode divides the residuals' squares by all the rows, not by the spare ones.
        widening = np.sqrt(max(self.count / spare, 1))
        if self._simulates:
            eta = self.predictor.eta(distribution.scenarios, block)
            if self.predictor.averages:
                eta += self.new_group(block)
            interval = tails(np.add(eta, self.noise_of(block), out=eta), level)
            return interval + (widening - 1) * (interval - mean)
        assert ellipse is not None
        sigma, stretch = ellipse.noise, self.predictor.conditions(block).precision ** -0.5
        if sigma is None:
            sigma = self.predictor.extras(distribution.centre[None])["sigma"]
        reach = replace(ellipse, df=min(ellipse.df, spare)).reach(level) * widening
        reach *= np.hypot(self.se(block), np.squeeze(sigma) * stretch)
        return np.stack([mean - reach, mean + reach])


@dataclass(frozen=True, eq=False)
class Mean(Linear):
    """The expected response."""

    def unlinked(self, values: Array, block: Block) -> Array:
        at = self.predictor
        return at.likelihood.mean(
            values, at.conditions(block), at.extras(self.distribution.centre[None])
        )


@dataclass(frozen=True, eq=False)
class Event(Mean):
    """The probability of the second of two classes. A new observation is 0 or 1."""

    def predictive(self, mean: Array, bounds: Array, block: Block, level: float) -> Array:
        if self.distribution.ellipse:
            mean = self.at_errors(_NORMAL_NODES, block).mean(axis=0)
        return np.stack([mean > (1 + level) / 2, mean > (1 - level) / 2])


@dataclass(frozen=True, eq=False)
class Simulated(Mean):
    """The mean of any family that can draw its response, which gives the predictive interval.

    Simulating every row is slow, and seldom needed. Where the noise outweighs the uncertainty of
    the mean, and the predictor is near normal, only its centre and spread matter. Then the interval
    is interpolated between nodes of a fixed lattice of those two, each simulated once. Other rows
    are simulated in full.
    """

    count: float  # The number of training rows.
    _nodes: dict[tuple[float, ...], Array] = field(default_factory=dict, init=False)

    @classmethod
    def parts(cls, info: Any) -> dict[str, Any]:
        return super().parts(info) | {"count": info.count}

    def eta(self, linked: Array) -> Array:
        """Return the predictor at which each scenario has this value of `linked`."""
        return linked

    def predictive(self, mean: Array, bounds: Array, block: Block, level: float) -> Array:
        interval, near = self.from_lattice(*self._moments(block), bounds, block, level)
        interval[:, ~near] = self.row_by_row(block.take(~near), level)
        return interval

    def from_lattice(
        self, centre: Array, spread: Array, bounds: Array, block: Block, level: float
    ) -> tuple[Array, Array]:
        """Return the interpolated interval, and mark the rows in which it serves."""
        spread, discrete = np.maximum(spread, 1e-12), self.predictor.likelihood.discrete
        interval = self._interpolated(centre, spread, block, level)
        narrow = bounds[1] - bounds[0] < _NARROW * (interval[1] - interval[0] + discrete)
        near = narrow & self._near_normal(centre, spread, bounds, block, level)
        return np.round(interval) if discrete else interval, near

    def row_by_row(self, block: Block, level: float) -> Array:
        """Return the interval from a simulation of each row."""
        at, interval = self.predictor, np.empty((2, len(block)))
        conditions = at.conditions(block)
        for span in slices(len(block), _SIMULATED_ROWS):
            eta = at.eta(self.distribution.scenarios, block.take(span))
            for row, own in enumerate(eta.T, span.start):
                given = conditions.take(slice(row, row + 1))
                interval[:, row] = self._simulated(own[:, None], given, level)
        return np.round(interval) if at.likelihood.discrete else interval

    def _moments(self, block: Block) -> tuple[Array, Array]:
        """Return the mean and the sd of `linked`."""
        values = self.linked(self.distribution.points, block)
        centre = values.mean(axis=0)
        values -= centre
        spread = np.sqrt(np.einsum("sn,sn->n", values, values) / len(values))
        return centre, self.se(block) if self.distribution.ellipse else spread

    def _near_normal(
        self, centre: Array, spread: Array, bounds: Array, block: Block, level: float
    ) -> Array:
        """Mark the rows whose mean has the interval that a normal predictor would give it.

        A group with no events has a long left tail and a short right one. A normal distribution of
        the same sd would reach far too high.
        """
        if self.distribution.ellipse:
            return np.ones(len(block), bool)
        ends = centre + special.ndtri((1 + level) / 2) * np.outer([-1, 1], spread)
        slack = np.maximum(_NEAR_NORMAL * spread, _NEGLIGIBLE)
        low, high = (self.unlinked(ends + side * slack, block) for side in (-1, 1))
        return ((low <= bounds) & (bounds <= high)).all(axis=0)

    def _interpolated(self, centre: Array, spread: Array, block: Block, level: float) -> Array:
        spread = 2 ** (np.round(_NODES_PER_DOUBLING * np.log2(spread)) / _NODES_PER_DOUBLING)
        sides = (np.floor(centre * _NODES_PER_UNIT) + np.array([[0], [1]])) / _NODES_PER_UNIT
        given = self.predictor.conditions(block).columns
        distinct, which = _distinct(np.column_stack([sides[0], spread, *given.values()]))
        below, above = (
            np.array(
                [self._node([at + step, *rest], given, level) for at, *rest in distinct.tolist()]
            )[which].T
            for step in (0, 1 / _NODES_PER_UNIT)
        )
        low, high, own = self.unlinked(np.stack([*sides, centre]), block)
        return below + np.nan_to_num((own - low) / (high - low)).clip(0, 1) * (above - below)

    def _node(self, key: list[float], names: Any, level: float) -> Array:
        if (known := self._nodes.get(tuple(key))) is not None:
            return known
        centre, spread, *given = key
        if self.predictor.likelihood.discrete and (past := centre % _COARSE_STEP) > 0:
            # A quantile that is the same at two coarse nodes is the same between them.
            sides = (centre - past + step for step in (0, _COARSE_STEP))
            below, above = (self._node([side, *key[1:]], names, level) for side in sides)
            if (below == above).all():
                return self._nodes.setdefault(tuple(key), below)
        conditions = Observed({name: np.array([at]) for name, at in zip(names, given, strict=True)})
        interval = self._simulated(self.eta(centre + spread * self._normal), conditions, level)
        return self._nodes.setdefault(tuple(key), interval)

    def _simulated(self, eta: Array, conditions: Observed, level: float) -> Array:
        at, rng = self.predictor, np.random.default_rng(0)
        if not np.isfinite(eta).all():
            return np.full(2, np.nan)
        drawn = at.likelihood.simulate(rng, eta, conditions, at.extras(self.distribution.scenarios))
        return tails(drawn, self._widened(level))[:, 0]

    def _widened(self, level: float) -> float:
        """Return the level to simulate, where a mode's spread makes no allowance for its fit.

        That spread is too small by √(spare rows / rows), so the normal score grows by as much.
        """
        distribution, likelihood = self.distribution, self.predictor.likelihood
        extras = len(likelihood.extras)
        if likelihood.discrete or not (extras and distribution.ellipse and distribution.fitted):
            return level
        widening = np.sqrt(max(self.count / max(self.count - distribution.fitted + extras, 1), 1))
        return float(2 * special.ndtr(widening * special.ndtri((1 + level) / 2)) - 1)


def _distinct(keys: Array) -> tuple[Array, Array]:
    """Return `numpy.unique` of rows with its inverse, several times faster."""
    order = np.lexsort(keys.T)
    first = np.r_[True, (keys[order[1:]] != keys[order[:-1]]).any(axis=1)]
    which = np.empty_like(order)
    which[order] = first.cumsum() - 1
    return keys[order[first]], which


@dataclass(frozen=True, eq=False)
class LogLinear(Simulated):
    """A mean that depends on the extras too, and whose log is linear in the predictor."""

    se = Forecast.se

    def linked(self, vectors: Array, block: Block) -> Array:
        at = self.predictor
        return np.log(at.likelihood.mean(*at.arguments(vectors, block)))

    def unlinked(self, values: Array, block: Block) -> Array:
        return np.exp(values)

    def eta(self, linked: Array) -> Array:
        slope, intercept = self.line(self.predictor.likelihood.mean)
        return (linked - intercept) / slope

    def line(self, quantity: Callable[..., Array]) -> tuple[Array, Array]:
        """Return each scenario's slope and intercept of a quantity's log in the predictor."""
        extras = self.predictor.extras(self.distribution.scenarios)
        ends = np.log(quantity(np.array([[0.0, 1]]), Observed({}), extras))
        return np.diff(ends), ends[:, :1]


@dataclass(frozen=True, eq=False)
class General(Linear):
    """A mean that depends on the extras and on the row's conditions in any way."""

    count: float  # The number of training rows.

    se = Forecast.se

    @classmethod
    def parts(cls, info: Any) -> dict[str, Any]:
        return super().parts(info) | {"count": info.count}

    @property
    def _positive(self) -> bool:
        return self.predictor.likelihood.support[0] >= 0

    @cached_property
    def _simulated(self) -> Simulated:
        return Simulated(self.distribution, self.level, self.meaning, self.predictor, self.count)

    def linked(self, vectors: Array, block: Block) -> Array:
        mean = self.predictor.likelihood.mean(*self.predictor.arguments(vectors, block))
        return np.log(mean) if self._positive else mean

    def unlinked(self, values: Array, block: Block) -> Array:
        return np.exp(values) if self._positive else values

    def predictive(self, mean: Array, bounds: Array, block: Block, level: float) -> Array:
        return np.array(self._simulated(block)[-2:])

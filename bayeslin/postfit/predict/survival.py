"""What a model of survival times predicts: curves, medians, mean times and relative hazards."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin.data.design.rows import Observed
from bayeslin.errors import SpecError
from bayeslin.likelihoods import Lognormal
from bayeslin.likelihoods.base import Extras
from bayeslin.likelihoods.survival import LOG_HAZARD_AT_MEDIAN, Baseline, Survival
from bayeslin.objective.basis import unmixed
from bayeslin.objective.problem import Problem
from bayeslin.postfit.predict.forecasts import Forecast
from bayeslin.postfit.predict.new_effects import NewEffects
from bayeslin.postfit.predict.new_rows import Block
from bayeslin.postfit.predict.predictor import Predictor
from bayeslin.postfit.predict.responses import LogLinear, Simulated

_SAMPLE = 100_000  # Rows enough to find the longest time to two digits.
_JUST_BEFORE = 1 - 1e-7  # A time this much shorter is earlier by more than round-off.
_CERTAIN = 10.0  # At this log cumulative hazard, survival has underflowed to 0.
_NEWTON_STEPS = 3  # They find the population's median to ten digits, from within 0.22 of it.
_PIT_DEPTH = 2048  # Each row's curve is taken at every row's time, so blocks must be short.


@dataclass(frozen=True, eq=False)
class Hazards:
    """A survival model, with what it needs to know of its training rows.

    Attributes
    ----------
    predictor
        The model.
    baseline
        The baseline hazard at the estimate, unless it is parametric.
    typical
        The mean of each feature.
    horizon
        The longest time, to two digits.
    """

    predictor: Predictor
    baseline: Baseline | None
    typical: Array
    horizon: float

    @classmethod
    def learn(cls, at: Predictor, problem: Problem, vector: Array) -> "Hazards":
        """Measure the training rows at an estimate."""
        assert isinstance(at.likelihood, Survival)
        columns, parametric = problem.parameters.columns, at.likelihood.independent_rows
        rows = problem.rows.sample(_SAMPLE) if parametric else problem.rows.collect("A baseline")
        (eta,) = at.eta(vector[None], Block.recovered(rows, columns, ()))
        baseline = at.likelihood.baseline(eta, rows.y, at.extras(vector[None]))
        horizon = float(f"{rows.y['y'].max():.2g}")
        typical = unmixed(rows, columns)[1].mean[int(columns.intercept) :]
        return cls(at, baseline, typical, horizon)

    @classmethod
    def from_dict(cls, at: Predictor, plain: Mapping[str, Any]) -> "Hazards":
        """Undo `to_dict`."""
        baseline = Baseline.from_dict(plain["baseline"]) if plain["baseline"] else None
        return cls(at, baseline, np.array(plain["typical"], float), float(plain["horizon"]))

    def to_dict(self) -> dict[str, Any]:
        """Return what was learned, as JSON values."""
        baseline = self.baseline.to_dict() if self.baseline else None
        return {"baseline": baseline, "typical": self.typical.tolist(), "horizon": self.horizon}

    @property
    def likelihood(self) -> Survival:
        """The model of the times."""
        assert isinstance(self.predictor.likelihood, Survival)
        return self.predictor.likelihood

    def times(self, given: Any) -> Array:
        """Check some times; by default they are the baseline's steps, or else an even grid."""
        if given is None and self.baseline:
            return np.unique(np.concatenate([[0.0], *self.baseline.times]))
        times = np.linspace(0, self.horizon, 101) if given is None else np.atleast_1d(given)
        if times.dtype.kind not in "iuf" or times.ndim > 1 or not (times >= 0).all():
            raise SpecError(f"'times' must be numbers from 0 up, not {given!r}.")
        return times.astype(float)

    def points(self, points: Array) -> Array:
        """Return the vectors to average over. A baseline is right only at its own estimate."""
        return points.mean(axis=0, keepdims=True) if self.baseline else points

    def log_cumulative(self, points: Array, times: Array, block: Block) -> Array:
        """Return the log of minus the log of the survival curve, as (points, rows, times)."""
        eta, y, extras = self.predictor.arguments(points, block)
        return self.over_groups(
            self.predictor.new_effects(points, block.roles), times, eta, y, extras
        )

    def over_groups(
        self, new: NewEffects, times: Array, eta: Array, y: Observed, extras: Extras
    ) -> Array:
        """Return `log_cumulative` from the likelihood's arguments, and what new groups add."""

        def log_hazard(eta: Array) -> Array:
            return self.likelihood.log_cumulative_hazard(eta, times, y, extras, self.baseline)

        with np.errstate(divide="ignore", over="ignore"):
            if new.covariance is None:
                return log_hazard(eta)
            ended = new.mean(lambda moved: -np.expm1(-np.exp(log_hazard(moved))), eta)
            return np.log(-np.log1p(-ended.clip(max=1)))

    def curves(self, points: Array, times: Array, block: Block) -> Array:
        """Return P(T > t) as (times, rows), averaged over the points."""
        eta, y, extras = self.predictor.arguments(points, block)

        def survival(eta: Array) -> Array:
            return np.exp(self.likelihood.log_survival(eta, times, y, extras, self.baseline))

        return self.predictor.new_effects(points, block.roles).mean(survival, eta).mean(axis=0).T

    def median(self, points: Array, block: Block) -> Array:
        """Return each row's median time, as (points, rows)."""
        points = self.points(points)
        eta, y, extras = self.predictor.arguments(points, block)
        if not isinstance(self.likelihood, Lognormal):  # Its log times stay symmetric.
            eta += _median_shift(self.predictor.new_effects(points, block.roles))
        return self.likelihood.median(eta, y, extras, self.baseline)

    def pit_residuals(self, vector: Array, block: Block, rng: np.random.Generator) -> Array:
        """Return P(T <= t) for each row. A censored row's is drawn from all that lies beyond."""
        y = self.predictor.observed(block)

        def own(role: str, shortened: float, part: Block) -> Array:
            times = self.predictor.observed(part)[role] * shortened
            return np.diagonal(self.curves(vector[None], times, part))

        def survival(role: str, shortened: float = 1.0) -> Array:
            return block.by_parts(partial(own, role, shortened), _PIT_DEPTH)

        entered = survival("entry") if "entry" in y.columns else 1.0
        before, after = survival("y", _JUST_BEFORE) / entered, survival("y") / entered
        highest, lowest = np.where(y["event"], before, after), after * y["event"]
        return 1 - lowest - rng.random(len(block)) * (highest - lowest)


def _median_shift(new: NewEffects) -> Any:
    """Return the log hazard ratio of the group whose median time is the population's."""
    if new.covariance is None:
        return 0.0

    def survival_and_density(log_hazard: Array) -> Array:
        hazard = np.exp(log_hazard.clip(max=_CERTAIN))
        return np.exp(-hazard) * np.stack([np.ones_like(hazard), hazard])

    level = np.full_like(new.variance, LOG_HAZARD_AT_MEDIAN)
    for _ in range(_NEWTON_STEPS):
        survival, density = new.mean(survival_and_density, level)
        level += (survival - 0.5) / density
    return LOG_HAZARD_AT_MEDIAN - level


@dataclass(frozen=True, eq=False)
class Hazard(Forecast):
    """A positive quantity of a survival model, beside the median time."""

    hazards: Hazards

    extra_columns: ClassVar[tuple[str, ...]] = ("median",)

    @classmethod
    def parts(cls, info: Any) -> dict[str, Any]:
        return super().parts(info) | {"hazards": info.hazards}

    def extra_values(self, block: Block) -> list[Array]:
        return [self.average(self.hazards.median(self.distribution.points, block))]

    def unlinked(self, values: Array, block: Block) -> Array:
        return np.exp(values)


@dataclass(frozen=True, eq=False)
class RelativeHazard(Hazard):
    """The hazard over that of a row with the training rows' mean features."""

    def linked(self, vectors: Array, block: Block) -> Array:
        at = self.hazards.predictor
        relative = at.eta(vectors, block) - at.product(vectors, self.hazards.typical[None])
        return relative + at.new_effects(vectors, block.roles).variance / 2  # A lognormal's mean.


@dataclass(frozen=True, eq=False)
class Lifetime(Hazard, LogLinear):
    """The expected time of the event, which depends on the shape as well as on the predictor."""

    def predictive(self, mean: Array, bounds: Array, block: Block, level: float) -> Array:
        if not self.predictor.likelihood.submodels:
            return super().predictive(mean, bounds, block, level)
        # Rows differ in their shape, so no one line takes the mean back to the predictor.
        plain = Simulated(self.distribution, self.level, self.meaning, self.predictor, self.count)
        return np.array(plain(block)[-2:])

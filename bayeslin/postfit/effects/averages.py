"""The outcome averaged over all the rows, under settings of the variables, with its uncertainty.

A point fit needs the average and its gradient, which take one pass over the rows. A posterior needs
the average at each draw. Where that is too dear, the value and the gradient at the posterior mean
still come from all the rows, and a sample of rows supplies only the second-order remainder. The
sample grows until its own error is negligible beside the posterior's spread. For a probability in
the population of groups, each sampled row stands in one sampled group.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from bayeslin._utils.arrays import Array
from bayeslin.postfit.effects.estimates import LOGIT, Drawn, Estimates, Linearised
from bayeslin.postfit.effects.outcome import Outcome
from bayeslin.postfit.effects.reference_grid import ReferenceGrid, Settings
from bayeslin.postfit.effects.shifts import Shifts
from bayeslin.postfit.predict.heavy_tails import NO_MEAN
from bayeslin.postfit.predict.linear_info import LinearInfo
from bayeslin.postfit.predict.model_info import ModelInfo
from bayeslin.postfit.predict.new_rows import Block

_BUDGET = 10_000_000  # Evaluations of the outcome that take about a tenth of a second.
_FEWEST_DRAWS = 1000  # Their mean is good to 0.03 sd.
_TOLERANCE = 0.03  # So a sample of rows may be off by as much, in sds, at a typical draw.
# An effect on a middle class can cancel to nearly nothing, so the other classes' sd is its
# yardstick, up to this many times its own. An error of 0.15 sd widens an interval by 1%.
_MOST_LENIENCE = 5
_FIRST_SAMPLE, _SMALLEST_SAMPLE = 256, 64  # Rows: as a rule, and where each is dear.
_REPLICATES = 4  # The independent parts of a sample, whose disagreement measures its error.
_PILOT_DRAWS = 4  # They show which rows are least certain.
_SPARSE = 0.05  # The share of nonzeros below which a sparse product is quicker.
_GROUPS = 100  # Random groups of rows, whose spread gives a sampling error to 7% of itself.

_ALL = slice(None)
_RESULTS = {"effect", "estimate", "se", "sd", "lower", "upper", "p", "probability"}

Question = Callable[[Estimates], Estimates]


def group_column(by: str) -> str:
    """Return the heading of a table's column of groups, which must not be that of a result."""
    return f"by {by}" if by in _RESULTS else by


def groups_note(info: ModelInfo) -> str:
    """Say for which groups an average is, if the model has any."""
    if not (isinstance(info, LinearInfo) and info.predictor.factors):
        return ""
    if info.predictor.averages:
        return "They are for the population of groups. For a typical group, pass groups='zero'."
    return "They are for a typical group, whose effects are 0."


def _along(steps: Array, gradient: Array) -> Array:
    """Return the first-order changes for (steps, entries). A level's average has few entries."""
    if np.count_nonzero(gradient) > _SPARSE * gradient.size:
        return np.tensordot(steps, gradient, 1)
    changes = steps @ sparse.csc_array(gradient.reshape(len(gradient), -1))
    return changes.reshape(len(steps), *gradient.shape[1:])


@dataclass(frozen=True, eq=False)
class Averages:
    """Averages of one outcome over one set of rows.

    Attributes
    ----------
    versions
        About how many versions of the rows will be asked for, which sets how many draws are used.
    """

    outcome: Outcome
    grid: ReferenceGrid
    versions: int

    def answer(self, question: Question, settings: Sequence[Settings]) -> Estimates:
        """Return `question` of the (versions, width) averages under all the settings in turn."""
        if self._draws is None:
            return question(self._linearised(settings))
        affordable = _BUDGET // (len(self._draws) * self.versions * self.outcome.cost)
        size = (
            _FIRST_SAMPLE
            if self._nodes > 1
            else int(np.clip(affordable, _SMALLEST_SAMPLE, _FIRST_SAMPLE))
        )
        whole = len(self.grid) * self._nodes
        if affordable >= len(self.grid) or self.outcome.is_linear:
            size = whole
        errors = self._sampling_errors(settings)
        expansion = self._expansion(settings) if 2 * size < whole else None
        while expansion and 2 * size < whole:
            replicates = self._from_sample(settings, size, *expansion)
            answer = question(self._drawn(replicates.mean(axis=0), errors))
            answers = [question(self._drawn(part, errors)).values for part in replicates]
            variance = np.var(answers, axis=0, ddof=1).mean(axis=0) / _REPLICATES
            own = answer.values.var(axis=0)
            yardstick = np.clip(own.mean(axis=-1, keepdims=True), own, _MOST_LENIENCE**2 * own)
            excess = np.nanmax(variance / (_TOLERANCE**2 * yardstick), initial=0)
            if excess <= 1:
                return answer
            size = int(size * min(2 * excess, 64))
        totals = [
            self.outcome.totals(
                self._draws, each.rows(_ALL), each.shifts, self._weights(each)[:, None]
            )
            for each in settings
        ]
        return question(self._drawn(np.concatenate(totals, axis=1)[..., 0], errors))

    def of_change(self, features: Any) -> Estimates:
        """Return the change in a single predictor for each row of changes in the features."""
        info, distribution = self.outcome.info, self.outcome.distribution
        assert isinstance(info, LinearInfo)
        if self._draws is not None:
            return self._drawn(info.predictor.change(self._draws, features))
        estimate = info.predictor.change(distribution.centre[None], features)
        changes = info.predictor.change(self._root, features)
        known = np.zeros((_GROUPS * self.grid.is_sample, features.shape[0]))
        return self._with_changes(np.concatenate([estimate, changes, known]))

    def subgroups(self, by: Any) -> Iterator[tuple[dict[str, Any], "Averages"]]:
        """Yield the averages within each value of a column, with that value under its name."""
        if by is None:
            yield {}, self
            return
        for value, rows in self.grid.subgroups(by).items():
            yield {group_column(by): value}, replace(self, grid=self.grid.take(rows))

    def notes(self, level: float, estimates: Any, by: Any = None) -> tuple[str, ...]:
        """Say what was averaged over, what kind the intervals are, and why a mean is missing."""
        distribution, how = self.outcome.distribution, ""
        if self._draws is None and not self.outcome.is_linear:
            how = ", by the delta method"
        elif self._draws is not None and len(self._draws) < len(distribution.points):
            how = f", from {len(self._draws):,} of the draws"
        how += ", with the error of sampling the rows" * self.grid.is_sample
        kind = f"{100 * level:g}% intervals: {distribution.kind}{how}."
        return (
            f"Averaged over {self.grid.origin}" + (f", within each value of {by}." if by else "."),
            groups_note(self.outcome.info),
            kind if distribution.uncertain else "The fit has no standard errors.",
            NO_MEAN * (distribution.draws is not None and bool(np.isnan(estimates).any())),
        )

    @cached_property
    def _draws(self) -> Array | None:
        """The draws that are used, or None where the delta method is: it is exact if conjugate."""
        draws, ellipse = self.outcome.distribution.draws, self.outcome.distribution.ellipse
        if draws is None or (ellipse and self.outcome.is_linear):
            return None
        rows = 1 if self.outcome.is_linear else _FIRST_SAMPLE
        most = max(_BUDGET // (rows * self.versions * self.outcome.cost), _FEWEST_DRAWS)
        return np.asfortranarray(draws[:: max(len(draws) // most, 1)])

    @cached_property
    def _nodes(self) -> int:
        return self.outcome.nodes(self.grid.encoded)

    @cached_property
    def _root(self) -> Array:
        """A with A'A the parameters' covariance. A closed form's leaves out the noise's scale."""
        ellipse, size = self.outcome.distribution.ellipse, len(self.outcome.distribution.centre)
        root = ellipse.root if ellipse else np.zeros((0, size))
        return np.pad(root, [(0, 0), (0, size - root.shape[1])])

    def _weights(self, settings: Settings) -> Array:
        return self.grid.shares * settings.emphasis

    def _with_changes(self, values: Array) -> Linearised:
        distribution = self.outcome.distribution
        posterior = distribution.draws is not None
        return Linearised(values, distribution.ellipse, posterior, self.outcome.satterthwaite)

    def _drawn(self, values: Array, errors: Array | None = None) -> Drawn:
        """Wrap averages at the draws, each moved by a random mix of any sampling errors."""
        if errors is not None and len(errors):
            mix = np.random.default_rng(0).standard_normal((len(values), len(errors)))
            scale, typical = self.outcome.scale, np.median(values, axis=0)
            moves = np.nan_to_num(np.tensordot(mix, errors, 1) * scale.derivative(typical))
            values = scale.inverse(scale.link(values) + moves)
        return Drawn(values, self.outcome.scale is LOGIT or self.outcome.info.has_mean)

    def _linearised(self, settings: Sequence[Settings]) -> Linearised:
        value, gradient = self._expansion(settings)
        changes = _along(self._root, gradient)
        return self._with_changes(np.concatenate([value, changes, self._sampling_errors(settings)]))

    def _expansion(self, settings: Sequence[Settings]) -> tuple[Array, Array]:
        """Return the averages over all the rows at the estimate, and their gradients."""
        parts = [
            self._expand(each.rows(_ALL), each.shifts, self._weights(each)) for each in settings
        ]
        values, gradients = zip(*parts, strict=True)
        return np.concatenate(values, axis=1), np.concatenate(gradients, axis=1)

    def _expand(self, rows: Block, shifts: Shifts, weights: Array) -> tuple[Array, Array]:
        distribution = self.outcome.distribution
        value = self.outcome.totals(distribution.centre[None], rows, shifts, weights[:, None])
        if not distribution.uncertain:
            return value[..., 0], np.zeros((len(distribution.centre), *value.shape[1:3]))
        return value[..., 0], self.outcome.gradient(rows, shifts, weights)

    def _sampling_errors(self, settings: Sequence[Settings]) -> Array:
        """Return changes whose squares add up to the variance from having a sample of the rows.

        This is the method of random groups: a group's change is its total less its share of the
        whole.
        """
        if not self.grid.is_sample:
            return np.zeros((0, sum(len(each.shifts) for each in settings), self.outcome.width))
        groups = np.eye(_GROUPS)[np.random.default_rng(0).permutation(len(self.grid)) % _GROUPS]
        centre = self.outcome.distribution.centre[None]
        parts = [
            self.outcome.totals(
                centre, each.rows(_ALL), each.shifts, self._weights(each)[:, None] * groups
            )
            for each in settings
        ]
        (totals,) = np.concatenate(parts, axis=1)
        changes = totals - totals.sum(axis=-1, keepdims=True) * (self.grid.shares @ groups)
        return np.moveaxis(changes, -1, 0) * np.sqrt((1 - self.grid.fraction) / (1 - 1 / _GROUPS))

    def _from_sample(
        self, settings: Sequence[Settings], size: int, value: Array, gradient: Array
    ) -> Array:
        """Return each replicate's estimate of the averages at the draws.

        On the outcome's unbounded scale, a replicate's own expansion about the posterior mean is
        taken away, and that of all the rows is put in its place.
        """
        assert self._draws is not None
        positions, weights = self._sample(self._weights(settings[0]), size // _REPLICATES)
        samples = [(each.rows(positions.ravel()), each.shifts) for each in settings]
        scale, steps = self.outcome.scale, self._draws - self.outcome.distribution.centre
        replicates = []
        for at, own in enumerate(weights):
            span, parts = slice(at * len(own), (at + 1) * len(own)), []
            for rows, shifts in samples:
                some = rows.take(span)
                if self._nodes > 1:
                    some = self.outcome.in_new_groups(some, np.random.default_rng(at))
                totals = self.outcome.totals(self._draws, some, shifts, own[:, None])
                parts.append((totals[..., 0], *self._expand(some, shifts, own)))
            totals, own_value, own_gradient = (
                np.concatenate(part, 1) for part in zip(*parts, strict=True)
            )
            tilt = gradient * scale.derivative(value) - own_gradient * scale.derivative(own_value)
            correction = scale.link(value) - scale.link(own_value) + _along(steps, tilt)
            correction[~np.isfinite(correction)] = 0  # A probability of 0 or 1 stays so.
            replicates.append(scale.inverse(scale.link(totals) + correction))
        return np.array(replicates)

    def _sample(self, weights: Array, size: int) -> tuple[Array, Array]:
        """Return (replicates, size) positions of rows, with weights that stand for all.

        Half of a row's chance is its weight, and half is its share of the outcome's variance.
        """
        uncertain = weights * self._variances
        chances = weights / weights.sum() + np.nan_to_num(uncertain / uncertain.sum())
        below = np.cumsum(chances)
        places = (np.arange(size) + np.random.default_rng(0).random((_REPLICATES, size))) / size
        positions = np.searchsorted(below, places * below[-1])
        inverse = weights[positions] / chances[positions]
        return positions, inverse * weights.sum() / inverse.sum(axis=1, keepdims=True)

    @cached_property
    def _variances(self) -> Array:
        """Roughly how much each row adds to a second-order remainder: variance over mean."""
        assert self._draws is not None
        pilot = self._draws[:: max(len(self._draws) // _PILOT_DRAWS, 1)]

        def of_part(rows: Block) -> Array:
            values = self.outcome.values(pilot, rows)
            return np.nan_to_num(values.var(axis=0) / abs(values).mean(axis=0), posinf=0).sum(
                axis=0
            )

        return self.grid.encoded.by_parts(of_part, len(pilot) * self.outcome.width)

"""What effects are measured on, summed over rows: its value at any parameters, and its gradient."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import sparse, special

from bayeslin._utils.arrays import Array, slices
from bayeslin._utils.threads import parallel_reduce
from bayeslin.data.design.grouping import UNSEEN
from bayeslin.data.design.rows import Observed
from bayeslin.errors import SpecError
from bayeslin.likelihoods.predicts import Predicts
from bayeslin.postfit.effects.estimates import IDENTITY, LOG, LOGIT, Satterthwaite, Scale
from bayeslin.postfit.effects.shifts import (
    Shifts,
    interpolated,
    linear_columns,
    side_by_side,
    smooths_of,
)
from bayeslin.postfit.predict.linear_info import LinearInfo
from bayeslin.postfit.predict.model_info import ModelInfo
from bayeslin.postfit.predict.new_effects import NewEffects
from bayeslin.postfit.predict.new_rows import Block
from bayeslin.postfit.predict.parameter_distribution import ParameterDistribution

_ELEMENTS = 1 << 17  # Of a temporary: one megabyte, which stays in the cache.
# The width of a central difference, in a predictor's units or in a parameter's standard errors.
# Truncation and round-off both stay below 1e-8 of the derivative.
_STEP = 1e-4
_NODES = 30  # About how many an average over the population of groups takes.
_BATCHED_DEPTH = 8  # The room that a batch of nodes leaves for versions and columns.
_SAFE_EXPONENT = 300  # A ratio of two exponentials this large is still finite.
_MOVED_BY_EXTRAS = Predicts.SCALED_MEAN, Predicts.GENERAL_MEAN, Predicts.LIFETIME


@dataclass(frozen=True, eq=False)
class Outcome:
    """The probability of each class, under any model. Subclasses serve the linear models."""

    info: ModelInfo
    distribution: ParameterDistribution
    satterthwaite: Satterthwaite | None = None

    is_linear: ClassVar[bool] = False  # In the coefficients.
    has_one_predictor: ClassVar[bool] = False

    @staticmethod
    def of(info: ModelInfo, distribution: ParameterDistribution) -> "Outcome":
        """Return the outcome of a model: `predict`'s mean, or the probabilities of its classes."""
        if not isinstance(info, LinearInfo):
            return Outcome(info, distribution)
        if info.predicts is Predicts.MARGIN:
            raise SpecError("A hinge loss on several classes has no mean. Read its coefficients.")
        unaveraged = [at.name for at in info.encoder.groupings if at.extra and not at.is_basis]
        if unaveraged and info.predictor.averages and info.predicts in _MOVED_BY_EXTRAS:
            raise SpecError(
                f"The mean depends on the group effects of '{unaveraged[0]}', which cannot be "
                "averaged over. For a typical group, pass groups='zero'."
            )
        return _OUTCOMES.get(info.predicts, LinkedOutcome)(info, distribution)

    @cached_property
    def classes(self) -> tuple[Any, ...]:
        """The classes whose probabilities are measured: all of them, or the second of two."""
        classes = self.info.classes if self.info.probabilistic else ()
        return classes[len(classes) == 2 :]

    @property
    def width(self) -> int:
        """How many numbers the outcome has for one row."""
        return max(len(self.classes), 1)

    @property
    def cost(self) -> int:
        """About how many means are computed for one row at one vector."""
        averaged = isinstance(self.info, LinearInfo) and self.info.predictor.averages
        return self.width * (_NODES if averaged and not self.is_linear else 1)

    @property
    def scale(self) -> Scale:
        """The scale on which the outcome is unbounded."""
        return LOGIT

    @property
    def meaning(self) -> str:
        """The outcome in words."""
        if len(self.classes) > 1:
            return "the probability of each class"
        if self.classes:
            return f"the probability that {self.info.response} is {self.classes[0]!r}"
        return self.info.forecast(self.distribution, None).meaning

    def labelled(self, labels: list[str]) -> list[str]:
        """Return each label once for each class, if several classes are measured."""
        suffixes = [f"[{label}]" for label in self.classes] if self.width > 1 else [""]
        return [label + suffix for label in labels for suffix in suffixes]

    def ends(self, step: float) -> Array:
        """Return the two ends of a finite difference in a predictor."""
        return np.array([-step, step]) / 2

    def sensitivities(self, rows: Block) -> Array:
        """Return about how far one unit of each feature, and of the offset, moves a predictor."""
        spread = np.sqrt(abs((rows.features**2).mean(axis=0) - rows.features.mean(axis=0) ** 2))
        return np.r_[1 / np.where(spread > 0, spread, 1), 1]

    def magnitude(self, rows: Block) -> float:
        """Return the size of a move in a predictor over which the outcome is far from linear."""
        return 1.0

    def values(self, vectors: Array, rows: Block) -> Array:
        """Return the outcome of the rows as they are, as (vectors, width, rows)."""
        return self.info.probabilities_at(vectors, rows)[:, -self.width :]

    def totals(self, vectors: Array, rows: Block, shifts: Shifts, weights: Array) -> Array:
        """Sum over rows with each column of weights, as (vectors, versions, width, columns)."""

        def part(span: slice) -> Array:
            return self.values(vectors, rows.take(span))[:, None] @ weights[span]

        return _summed(part, len(rows), len(vectors) * self.width)

    def gradient(self, rows: Block, shifts: Shifts, weights: Array) -> Array:
        """Return the weighted sum's gradient at the estimate, as (entries, versions, width)."""
        gradient = np.zeros((len(self.distribution.centre), len(shifts), self.width))
        if self.distribution.draws is None:  # To a posterior a gradient is only an economy.
            for entry in np.flatnonzero(self.distribution.spread):
                gradient[entry] = self._difference([entry], rows, shifts, weights)
        return gradient

    def _difference(self, entries: Any, rows: Block, shifts: Shifts, weights: Array) -> Array:
        """Return the sum's derivative as some entries move together, by a central difference."""
        step = _STEP * self.distribution.spread[entries].min()
        vectors = np.tile(self.distribution.centre, (2, 1))
        vectors[:, entries] += [[-step / 2], [step / 2]]
        low, high = self.totals(vectors, rows, shifts, weights[:, None])[..., 0]
        return (high - low) / step


@dataclass(frozen=True, eq=False)
class LinkedOutcome(Outcome):
    """A function of one linear predictor and the extras, differentiated by the chain rule."""

    info: LinearInfo

    has_one_predictor: ClassVar[bool] = True

    @property
    def scale(self) -> Scale:
        if self.classes or self.info.predicts is Predicts.SHARE:
            return LOGIT
        return LOG if self.info.likelihood.support[0] >= 0 else IDENTITY

    def ends(self, step: float) -> Array:
        """Return the ends of a difference. A predictor that is bounded below can only rise."""
        if self.info.likelihood.non_negative:  # One side is less accurate, so the step is shorter.
            return np.array([0, step / 100])
        return super().ends(step)

    def sensitivities(self, rows: Block) -> Array:
        sizes = abs(self.distribution.centre) + self.distribution.spread
        return np.r_[sizes[self._entries[:, : rows.features.shape[1]]].max(axis=0), 1]

    def values(self, vectors: Array, rows: Block) -> Array:
        at = self.info.predictor
        new = NewEffects() if self.is_linear else at.new_effects(vectors, rows.roles)
        return new.mean(
            lambda eta: self._in_group(eta[:, None], vectors, rows)[:, 0], at.eta(vectors, rows)
        )

    def totals(self, vectors: Array, rows: Block, shifts: Shifts, weights: Array) -> Array:
        kept, added = self._split(vectors, shifts)
        whole = weights.sum(axis=0)
        shares = weights / np.where(whole, whole, 1)

        def part(added: Array, span: slice) -> Any:
            versions = self._over_groups(kept, vectors, rows.take(span), shares[span])
            return sum(
                self._sums(eta, added, shifts.mixes(some), vectors, some, own)
                for eta, some, own in versions
            )

        def means(added: Array) -> Array:
            return _summed(partial(part, added), len(rows), len(vectors) * self.width)

        return whole * (means(added) if self.is_linear else interpolated(means, added, self.scale))

    def gradient(self, rows: Block, shifts: Shifts, weights: Array) -> Array:
        centre, entries = self.distribution.centre[None], self._entries
        kept, added = self._split(centre, shifts)
        others = np.delete(np.arange(entries.shape[1]), shifts.cleared)
        depth, typical = self.width * len(entries), added.shape[-1]

        def in_group(added: Array, eta: Array, some: Block, weights: Array) -> Array:
            mixes, own = shifts.mixes(some), linear_columns(self.info, some)[:, others]
            columns = side_by_side(np.ones((len(some), 1)), mixes.T, own)
            return self._slope_sums(eta, added, mixes, some, weights[:, 0], columns)

        def part(added: Array, span: slice) -> Any:
            versions = self._over_groups(kept, centre, rows.take(span), weights[span, None])
            return sum(in_group(added, *each) for each in versions)

        # Each sum is of the derivative in a predictor, times 1, each mix and each column.
        held = self.width + (0 if sparse.issparse(rows.features) else len(others))
        (sums,) = interpolated(lambda at: _summed(partial(part, at), len(rows), held), added)
        plain, by_mix, by_column = np.split(
            sums.reshape(len(shifts), depth, -1), [1, 1 + typical], 2
        )
        whole = -plain * self._origin
        whole[..., others] += by_column
        for at in range(typical):
            moved = shifts.features[at::typical].toarray()
            whole[..., : moved.shape[1]] += by_mix[..., [at]] * moved[:, None]
        gradient = np.zeros((len(shifts), self.width, self.info.layout.size))
        gradient[..., entries] = whole.reshape(len(shifts), self.width, *entries.shape)
        if len(self.info.layout.coords["term"]) > rows.features.shape[1]:
            gradient[..., self._intercepts] = plain.reshape(len(shifts), self.width, -1)
        gradient = np.moveaxis(gradient, -1, 0)
        self._differentiate_extras(gradient, rows, shifts, weights)
        for entry in self._group_entries:
            gradient[entry] = self._difference([entry], rows, shifts, weights)
        return gradient

    def _sums(
        self, eta: Array, added: Array, mixes: Array, vectors: Array, rows: Block, shares: Array
    ) -> Array:
        """Return `totals` within one group, given the rows' predictors and what versions add."""
        sums = [
            self._in_group(eta + _mixed(added[:, versions], mixes), vectors, rows) @ shares
            for versions in _spans(added.shape[1], len(vectors) * self.width * len(rows))
        ]
        return np.concatenate(sums, axis=1)

    def _slope_sums(
        self, eta: Array, added: Array, mixes: Array, rows: Block, weights: Array, columns: Any
    ) -> Array:
        """Sum each derivative times each column, as (1, versions, derivatives, columns)."""
        sums = []
        for versions in _spans(added.shape[1], self.width * len(rows)):
            slopes = self._derivatives(eta + _mixed(added[:, versions], mixes), rows) * weights
            sums.append(slopes.reshape(-1, len(rows)) @ columns)
        return np.concatenate(sums).reshape(1, added.shape[1], -1, columns.shape[1])

    @cached_property
    def _group_entries(self) -> Array:
        """The effects of the extras' smooths, and the sds and correlations that are averaged."""
        layout, wanted = self.info.layout, np.zeros(self.info.layout.size, bool)
        averaged = ("sd", "corr") if self.info.predictor.averages and not self.is_linear else ()
        for grouping in self.info.encoder.groupings:
            for part in ("effects",) * bool(grouping.extra) if grouping.is_basis else averaged:
                wanted[layout.spans.get(f"{part}_{grouping.name}", slice(0))] = True
        return np.flatnonzero(wanted & (self.distribution.spread > 0))

    def _differentiate_extras(
        self, gradient: Array, rows: Block, shifts: Shifts, weights: Array
    ) -> None:
        """Fill in the extras' entries of the gradient."""
        layout = self.info.layout
        if self.info.predicts in _MOVED_BY_EXTRAS:
            spans = [layout.spans[extra.name] for extra in self.info.likelihood.extras]
            entries = np.array([at for span in spans for at in range(span.start, span.stop)], int)
            for entry in entries[self.distribution.spread[entries] > 0]:
                gradient[entry] = self._difference([entry], rows, shifts, weights)

    def _over_groups(
        self, kept: Array, vectors: Array, rows: Block, weights: Array
    ) -> Iterator[tuple[Array, Block, Array]]:
        """Yield predictors, rows and (rows, columns) weights that stand for the groups asked for.

        For the population of groups, each row is repeated at every node of the quadrature.
        """
        at, likelihood = self.info.predictor, self.info.likelihood
        eta = at.eta(kept, rows)
        new = NewEffects() if self.is_linear else at.new_effects(vectors, rows.roles)
        logged = self.info.predicts is Predicts.MEAN and likelihood.unmodelled.links[:1] == ("log",)
        if new.covariance is None:
            yield eta[:, None], rows, weights
        elif logged or self.info.predicts in (Predicts.SCALED_MEAN, Predicts.RELATIVE_HAZARD):
            yield (eta + new.variance / 2)[:, None], rows, weights  # A lognormal's mean.
        else:
            most = max(_ELEMENTS // (_BATCHED_DEPTH * len(vectors) * self.width * len(rows)), 1)
            for moved, own in new.batches(eta, most):
                copies = rows.take(np.tile(np.arange(len(rows)), len(own))) if most > 1 else rows
                yield moved[:, None], copies, np.kron(own[:, None], weights)

    def _in_group(self, eta: Array, vectors: Array, rows: Block) -> Array:
        """Return the outcome as (vectors, versions, width, rows), in a group of known effects."""
        at, likelihood = self.info.predictor, self.info.likelihood
        extras = at.extras(vectors[:, None])
        if self.classes and self.info.predicts is not Predicts.EVENT:
            return likelihood.probabilities(eta, extras)[..., -self.width :, :]
        conditional = self.info.mean_needs == "observation" or likelihood.submodels
        conditions = at.conditions(rows) if conditional else Observed({})
        return likelihood.mean(eta, conditions, extras)[:, :, None]

    def _derivatives(self, eta: Array, rows: Block) -> Array:
        """Return the outcome's derivative in the predictor."""
        ends, centre = self.ends(_STEP), self.distribution.centre[None]
        low, high = (self._in_group(eta + end, centre, rows) for end in ends)
        return (high - low) / np.ptp(ends)

    @property
    def _intercepts(self) -> Array:
        """The first entry of each predictor that has coefficients."""
        return np.arange(
            0, self.info.layout.spans["coef"].stop, len(self.info.layout.coords["term"])
        )

    @cached_property
    def _entries(self) -> Array:
        """The entries that multiply `linear_columns`, as (predictors, columns)."""
        layout, count = self.info.layout, len(self._intercepts)
        spans = ["coef", *(f"effects_{smooth.name}" for smooth in smooths_of(self.info))]
        coefs, *effects = (np.r_[layout.spans[name]].reshape(count, -1) for name in spans)
        return np.hstack([coefs[:, coefs.shape[1] - len(self.info.encoder.terms) :], *effects])

    @property
    def _origin(self) -> Array:
        """The values of `linear_columns` from which the predictor is measured."""
        return np.zeros(self._entries.shape[1])

    def _split(self, vectors: Array, shifts: Shifts) -> tuple[Array, Array]:
        """Return the vectors without the cleared entries, and what each version adds.

        That is (vectors, versions, typical rows), with an axis of classes before the last, if any.
        """
        kept, typical, likelihood = vectors, max(shifts.mixed, 1), self.info.likelihood
        if len(shifts.cleared):
            kept = vectors.copy("F")
            kept[:, self._entries[:, shifts.cleared]] = 0
        used = np.unique(shifts.features.indices)
        coefs = vectors[:, self._entries[:, used]].reshape(len(vectors) * len(self._entries), -1)
        moves = (shifts.features[:, used] @ coefs.T).reshape(len(shifts), typical, len(vectors), -1)
        added = moves.transpose(2, 0, 3, 1) + shifts.offsets[:, None, None]
        if likelihood.predictor_shape:
            return kept, np.insert(added, likelihood.reference_class, 0, axis=2)
        return kept, added[:, :, 0]


class PredictorOutcome(LinkedOutcome):
    """The predictor itself. Its sum over rows is its value at their mean, times their weight."""

    is_linear: ClassVar[bool] = True

    @property
    def scale(self) -> Scale:
        return IDENTITY

    def magnitude(self, rows: Block) -> float:
        """No move is too long for a line, so take one that round-off cannot hide."""
        terms = abs(rows.features).mean(axis=0) @ self.sensitivities(rows)[:-1]
        return 1e3 * float(abs(self.distribution.centre[0]) + terms + abs(rows.offset).mean() or 1)

    def totals(self, vectors: Array, rows: Block, shifts: Shifts, weights: Array) -> Array:
        total = weights.sum(axis=0)
        shares = weights.T / np.where(total, total, 1)[:, None]
        return super().totals(vectors, self._means(shares, rows, shifts), shifts, np.diag(total))

    def gradient(self, rows: Block, shifts: Shifts, weights: Array) -> Array:
        mean = self._means(weights[None] / weights.sum(), rows, shifts)
        return super().gradient(mean, shifts, weights.sum(keepdims=True))

    def _means(self, shares: Array, rows: Block, shifts: Shifts) -> Block:
        """Return one mean row for each row of shares."""
        keys = carried_columns(self.info) + shifts.keys
        roles = {key: shares @ rows.roles[key].to_numpy(float) for key in keys}
        roles |= {
            each.code_key: np.full(len(shares), UNSEEN) for each in self.info.encoder.groupings
        }
        roles["offset"] = shares @ rows.offset
        return Block(shares @ rows.features, {key: pd.Series(at) for key, at in roles.items()})

    def _in_group(self, eta: Array, vectors: Array, rows: Block) -> Array:
        return eta[:, :, None]

    def _derivatives(self, eta: Array, rows: Block) -> Array:
        return np.ones_like(eta)


class RelativeHazardOutcome(LinkedOutcome):
    """The hazard over that of a row with the training rows' mean features."""

    @property
    def scale(self) -> Scale:
        return LOG

    @property
    def _origin(self) -> Array:
        assert self.info.hazards is not None
        typical = self.info.hazards.typical
        return np.pad(typical, (0, self._entries.shape[1] - len(typical)))

    def _in_group(self, eta: Array, vectors: Array, rows: Block) -> Array:
        typical = vectors[:, self._entries[0]] @ self._origin
        return np.exp(eta - typical[:, None, None])[:, :, None]


class OrderedOutcome(LinkedOutcome):
    """The probabilities of ordered classes, each of which depends on its own two cutpoints."""

    def _differentiate_extras(
        self, gradient: Array, rows: Block, shifts: Shifts, weights: Array
    ) -> None:
        """Move every other cutpoint at once: two differences serve any number of classes."""
        likelihood = self.info.likelihood
        cutpoints = np.flatnonzero(self.info.layout.having("ordered"))
        places = _fitted_places(self.info) - (len(likelihood.classes) - self.width)
        for first in range(min(len(cutpoints), 2)):
            change = self._difference(cutpoints[first::2], rows, shifts, weights)
            for at in range(first, len(cutpoints), 2):
                for place in places[at : at + 2][places[at : at + 2] >= 0]:
                    gradient[cutpoints[at], :, place] = change[:, place]


class SoftmaxOutcome(LinkedOutcome):
    """The probabilities p = softmax(eta), with one predictor for each class."""

    has_one_predictor: ClassVar[bool] = False

    def _sums(
        self, eta: Array, added: Array, mixes: Array, vectors: Array, rows: Block, shares: Array
    ) -> Array:
        """Since exp(eta + added) factors, two matrix products serve all the versions."""
        if len(mixes) > 1 or shares.shape[1] > 1 or abs(added).max() > _SAFE_EXPONENT:
            return super()._sums(eta, added, mixes, vectors, rows, shares)
        odds, tilts = (
            np.exp(eta[:, 0] - eta[:, 0].max(axis=1, keepdims=True)),
            np.exp(added[..., 0]),
        )
        sums = (shares[:, 0] / (tilts @ odds)) @ odds.swapaxes(1, 2) * tilts
        return self._widened(sums[..., None])

    def _slope_sums(
        self, eta: Array, added: Array, mixes: Array, rows: Block, weights: Array, columns: Any
    ) -> Array:
        """The derivative of p_c in eta_k is p_c (1[c = k] - p_k)."""
        classes, sums = np.arange(eta.shape[2]), []
        others = np.delete(classes, self.info.likelihood.reference_class)
        for version in added[0]:
            chances = special.softmax(eta[0, 0] + _mixed(version, mixes), axis=0)
            crossed = -_crossed(chances, chances * weights, columns)
            # The derivatives of p_c sum to 0, which keeps the digits that 1 - p_c would lose.
            crossed[classes, classes] = 0
            crossed[classes, classes] = -crossed.sum(axis=1)
            sums.append(self._widened(crossed[:, others].reshape(len(classes), -1)))
        return np.reshape(sums, (1, len(sums), -1, columns.shape[1]))

    def _widened(self, by_class: Array) -> Array:
        """Turn the last axis but one from the fitted classes into those that are measured."""
        likelihood: Any = self.info.likelihood
        return likelihood.with_empty(by_class, 0.0)[..., -self.width :, :]


_OUTCOMES: dict[Predicts, type[LinkedOutcome]] = {
    Predicts.LOCATION: PredictorOutcome,
    Predicts.SCORE: PredictorOutcome,
    Predicts.RELATIVE_HAZARD: RelativeHazardOutcome,
    Predicts.EXPECTED_CLASS: OrderedOutcome,
    Predicts.LIKELIEST_CLASS: SoftmaxOutcome,
}


def carried_columns(info: ModelInfo) -> list[str]:
    """Name the roles that hold the columns of group terms, smooths and the extras' formulas."""
    if not isinstance(info, LinearInfo):
        return []
    grouped = [key for each in info.encoder.groupings for key in each.keys if key != each.code_key]
    return grouped + [key for each in info.likelihood.submodels for key in each.keys]


def _fitted_places(info: LinearInfo) -> Array:
    """Return the positions, among all the classes, of those that have training rows."""
    return np.array([info.classes.index(label) for label in info.likelihood.fitted_classes])


def _mixed(added: Array, mixes: Array) -> Array:
    """Return what is added to each row's predictor, given what is added to the typical rows'."""
    return added @ mixes if len(mixes) > 1 else added


def _crossed(left: Array, right: Array, columns: Any) -> Array:
    """Return Σ_i left[c, i] right[k, i] columns[i, j], as (c, k, j)."""
    if sparse.issparse(columns) or columns.shape[1] > len(left):
        return np.array([(own * right) @ columns for own in left])
    return np.stack([(left * column) @ right.T for column in columns.T], axis=-1)


def _spans(count: int, depth: int) -> list[slice]:
    """Cut items into spans that stay in the cache, given how many numbers an item takes."""
    return slices(count, max(_ELEMENTS // depth, 1))


def _summed(part: Callable[[slice], Array], rows: int, depth: int) -> Array:
    return parallel_reduce(part, np.add, _spans(rows, min(depth, _ELEMENTS // 16)))

"""What effects are measured on, summed over rows: its value at any parameters, and its gradient."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import sparse, special

from bayeslin._utils.arrays import Array, slices
from bayeslin._utils.threads import parallel_reduce
from bayeslin.data.design.rows import Observed
from bayeslin.likelihoods.predicts import Predicts
from bayeslin.postfit.effects.estimates import IDENTITY, LOG, LOGIT, Satterthwaite, Scale
from bayeslin.postfit.effects.shifts import (
    Shifts,
    interpolated,
    linear_columns,
    mixed,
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
# So many draws are split at these quantiles of the groups' variance: the widest need most nodes.
_BANDED, _BANDS = 200, np.array([0.5, 0.8, 0.95])
_MOVES = 16  # The finite differences that share a pass over the rows.
MOVED_BY_EXTRAS = Predicts.SCALED_MEAN, Predicts.GENERAL_MEAN, Predicts.LIFETIME


@dataclass(frozen=True, eq=False)
class Outcome:
    """The probability of each class, under any model. Subclasses serve the linear models."""

    info: ModelInfo
    distribution: ParameterDistribution
    satterthwaite: Satterthwaite | None = None

    is_linear: ClassVar[bool] = False  # In the coefficients.
    has_one_predictor: ClassVar[bool] = False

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

    def nodes(self, rows: Block) -> int:
        """Return about how many nodes average a row over groups, if they may be sampled."""
        return 1

    def in_new_groups(self, rows: Block, rng: np.random.Generator) -> Block:
        """Return the rows, each in one new group in place of the whole population."""
        return rows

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
            entries = np.flatnonzero(self.distribution.spread)
            gradient[entries] = self._differences(entries, rows, shifts, weights)
        return gradient

    def _differences(self, moves: Any, rows: Block, shifts: Shifts, weights: Array) -> Array:
        """Return the sum's central difference for each move: an entry, or some that go together."""
        found = np.empty((len(moves), len(shifts), self.width))
        for span in _spans(len(moves), max(len(self.distribution.centre), _ELEMENTS // _MOVES)):
            steps = np.zeros((len(moves[span]), len(self.distribution.centre)))
            for step, entries in zip(steps, moves[span], strict=True):
                step[entries] = _STEP * self.distribution.spread[entries].min()
            vectors = self.distribution.centre + np.vstack([-steps, steps]) / 2
            low, high = np.split(self.totals(vectors, rows, shifts, weights[:, None])[..., 0], 2)
            found[span] = (high - low) / steps.max(axis=1)[:, None, None]
        return found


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
        if len(vectors) < _BANDED or self._node_keys[0] in rows.roles or self.nodes(rows) == 1:
            return self._totals(vectors, rows, shifts, weights)
        covariance = self.info.predictor.new_effects(vectors, rows.sample(16).roles).covariance
        assert covariance is not None
        order = np.einsum("skkn->s", covariance).argsort()
        bands = np.split(order, (_BANDS * len(order)).astype(int))
        parts = [self._totals(vectors[band], rows, shifts, weights) for band in bands]
        return np.concatenate(parts)[order.argsort()]

    def _totals(self, vectors: Array, rows: Block, shifts: Shifts, weights: Array) -> Array:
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
        gradient[self._group_entries] = self._differences(
            self._group_entries, rows, shifts, weights
        )
        return gradient

    def _sums(
        self, eta: Array, added: Array, mixes: Array, vectors: Array, rows: Block, shares: Array
    ) -> Array:
        """Return `totals` within one group, given the rows' predictors and what versions add."""
        sums = [
            self._in_group(eta + mixed(added[:, versions], mixes), vectors, rows) @ shares
            for versions in _spans(added.shape[1], len(vectors) * self.width * len(rows))
        ]
        return np.concatenate(sums, axis=1)

    def _slope_sums(
        self, eta: Array, added: Array, mixes: Array, rows: Block, weights: Array, columns: Any
    ) -> Array:
        """Sum each derivative times each column, as (1, versions, derivatives, columns)."""
        sums = []
        for versions in _spans(added.shape[1], self.width * len(rows)):
            slopes = self._derivatives(eta + mixed(added[:, versions], mixes), rows) * weights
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
        if self.info.predicts in MOVED_BY_EXTRAS:
            spans = [layout.spans[extra.name] for extra in self.info.likelihood.extras]
            entries = np.array([at for span in spans for at in range(span.start, span.stop)], int)
            entries = entries[self.distribution.spread[entries] > 0]
            gradient[entries] = self._differences(entries, rows, shifts, weights)

    def _over_groups(
        self, kept: Array, vectors: Array, rows: Block, weights: Array
    ) -> Iterator[tuple[Array, Block, Array]]:
        """Yield predictors, rows and (rows, columns) weights that stand for the groups asked for.

        For the population of groups, each row is repeated at every node of the quadrature.
        """
        at, likelihood = self.info.predictor, self.info.likelihood
        eta = at.eta(kept, rows)
        new = NewEffects() if self.is_linear else at.new_effects(vectors, rows.roles)
        # A mean that has ratios is exp(eta), unless trials bound it: its ratios are then of odds.
        bounded = "trials" in likelihood.unmodelled.role_fields
        logged = self.info.predicts is Predicts.MEAN and likelihood.ratio and not bounded
        if new.covariance is None:
            yield eta[:, None], rows, weights
        elif logged or self.info.predicts in (Predicts.SCALED_MEAN, Predicts.RELATIVE_HAZARD):
            yield (eta + new.variance / 2)[:, None], rows, weights  # A lognormal's mean.
        elif own := [rows.roles[key] for key in self._node_keys if key in rows.roles]:
            yield new.at_nodes(eta, np.array(own)[:, None])[:, None], rows, weights
        else:
            rough = self.scale is LOGIT and self.distribution.draws is not None
            (nodes, shares), copies = new.rough_rule if rough else new.rule, rows
            for span in _spans(len(nodes), _BATCHED_DEPTH * len(vectors) * self.width * len(rows)):
                moved = new.at_nodes(eta, nodes[span].T[..., None])
                if moved.shape[-1] != len(copies):
                    copies = rows.take(np.arange(moved.shape[-1]) % len(rows))
                yield moved[:, None], copies, np.concatenate(shares[span, None, None] * weights)

    def nodes(self, rows: Block) -> int:
        if self.scale is not LOGIT:  # An unbounded mean can lie in nodes that a sample would miss.
            return 1
        new = self.info.predictor.new_effects(self.distribution.centre[None], rows.roles)
        return 1 if new.covariance is None else len(new.rough_rule[0])

    def in_new_groups(self, rows: Block, rng: np.random.Generator) -> Block:
        places = (rng.permutation(len(rows)) + rng.random(len(rows)) for _ in self._node_keys)
        nodes = (pd.Series(special.ndtri(at / len(rows))) for at in places)
        return replace(rows, roles={**rows.roles, **dict(zip(self._node_keys, nodes, strict=True))})

    @property
    def _node_keys(self) -> list[str]:
        """The roles in which rows may carry a new group's standard normal effects."""
        return [f"(node {at})" for at in range(len(self._intercepts))]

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


def carried_columns(info: ModelInfo) -> list[str]:
    """Name the roles that hold the columns of group terms, smooths and the extras' formulas."""
    if not isinstance(info, LinearInfo):
        return []
    grouped = [key for each in info.encoder.groupings for key in each.keys if key != each.code_key]
    return grouped + [key for each in info.likelihood.submodels for key in each.keys]


def _spans(count: int, depth: int) -> list[slice]:
    """Cut items into spans that stay in the cache, given how many numbers an item takes."""
    return slices(count, max(_ELEMENTS // depth, 1))


def _summed(part: Callable[[slice], Array], rows: int, depth: int) -> Array:
    return parallel_reduce(part, np.add, _spans(rows, min(depth, _ELEMENTS // 16)))

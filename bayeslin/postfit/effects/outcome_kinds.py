"""The outcomes that have a structure of their own, and the choice of a model's."""

from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import sparse, special

from bayeslin._utils.arrays import Array
from bayeslin.data.design.grouping import UNSEEN
from bayeslin.errors import SpecError
from bayeslin.likelihoods.predicts import Predicts
from bayeslin.postfit.effects.estimates import IDENTITY, LOG, Scale
from bayeslin.postfit.effects.outcome import (
    MOVED_BY_EXTRAS,
    LinkedOutcome,
    Outcome,
    carried_columns,
)
from bayeslin.postfit.effects.shifts import Shifts, mixed
from bayeslin.postfit.predict.linear_info import LinearInfo
from bayeslin.postfit.predict.model_info import ModelInfo
from bayeslin.postfit.predict.new_rows import Block
from bayeslin.postfit.predict.parameter_distribution import ParameterDistribution

_SAFE_EXPONENT = 300  # A ratio of two exponentials this large is still finite.


def outcome_of(info: ModelInfo, distribution: ParameterDistribution) -> Outcome:
    """Return the outcome of a model: `predict`'s mean, or the probabilities of its classes."""
    if not isinstance(info, LinearInfo):
        return Outcome(info, distribution)
    if info.predicts is Predicts.MARGIN:
        raise SpecError("A hinge loss on several classes has no mean. Read its coefficients.")
    unaveraged = [at.name for at in info.encoder.groupings if at.extra and not at.is_basis]
    if unaveraged and info.predictor.averages and info.predicts in MOVED_BY_EXTRAS:
        raise SpecError(
            f"The mean depends on the group effects of '{unaveraged[0]}', which cannot be "
            "averaged over. For a typical group, pass groups='zero'."
        )
    return _OUTCOMES.get(info.predicts, LinkedOutcome)(info, distribution)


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
        moves = [cutpoints[first::2] for first in range(min(len(cutpoints), 2))]
        for first, change in enumerate(self._differences(moves, rows, shifts, weights)):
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
            chances = special.softmax(eta[0, 0] + mixed(version, mixes), axis=0)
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


def _fitted_places(info: LinearInfo) -> Array:
    """Return the positions, among all the classes, of those that have training rows."""
    return np.array([info.classes.index(label) for label in info.likelihood.fitted_classes])


def _crossed(left: Array, right: Array, columns: Any) -> Array:
    """Return Σ_i left[c, i] right[k, i] columns[i, j], as (c, k, j)."""
    if sparse.issparse(columns) or columns.shape[1] > len(left):
        return np.array([(own * right) @ columns for own in left])
    return np.stack([(left * column) @ right.T for column in columns.T], axis=-1)

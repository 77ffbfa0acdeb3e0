"""The joint loss of a multilevel model in which some effects feed an extra's predictor.

Each row then has several predictors: eta, and each extra on its link's scale. Every part of
w = (effects, values) multiplies its own columns A and adds to one predictor. With c_km the rows'
second derivatives between the predictors k and m, the Hessian between two parts is A' diag(c_km) B.
The largest factor feeds one predictor, so its own part stays block diagonal.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin._utils.hessian import Blocked, dense
from bayeslin.data.design.matrix import Design
from bayeslin.data.design.rows import Rows
from bayeslin.likelihoods.base import Hessian, Score
from bayeslin.likelihoods.modelled import Modelled
from bayeslin.limits import require_memory
from bayeslin.objective.blocks import end_to_end
from bayeslin.objective.multilevel.covariance import GroupPrior
from bayeslin.objective.multilevel.design import FactorRows
from bayeslin.objective.multilevel.joint_loss import LocalModel
from bayeslin.objective.problem import Problem

# The step of a central difference for third derivatives, in a row's standard errors of a predictor.
_STEP = 1e-4
_BYTES_PER_ENTRY = 64  # Of the dense part of the Hessian, with its factor, its inverse and copies.


@dataclass(frozen=True, eq=False)
class _Part:
    """Some entries of w, the predictor that they add to, their columns, and any factor's levels."""

    span: slice
    predictor: str
    design: Design
    factor: FactorRows | None = None

    def places(self) -> list[tuple[Array, Array]]:
        """Return each of a factor's columns, with the effect that it multiplies in each row."""
        assert self.factor is not None
        codes, levels = self.factor.codes, self.factor.levels
        return [(column, j * levels + codes) for j, column in enumerate(self.factor.columns)]


class SubmodelLoss:
    """A `JointLoss` whose likelihood has group terms or smooths in an extra's formula."""

    def __init__(self, problem: Problem, priors: Sequence[GroupPrior]) -> None:
        rows = problem.rows.collect("A group term in an extra's formula")
        parameters, likelihood, y = problem.parameters, problem.likelihood, rows.y
        assert isinstance(likelihood, Modelled)
        self.parameters, self.likelihood, self.rows = parameters, likelihood, rows
        spans = end_to_end(prior.width * prior.levels for prior in priors)
        self.count = spans[-1].stop
        dense_size = self.count - spans[0].stop * (not priors[0].grouping.is_basis) + len(problem)
        require_memory(
            _BYTES_PER_ENTRY * dense_size * (dense_size + spans[0].stop),
            f"The Hessian of {self.count:,} group effects",
            "Merge levels, or drop a group term.",
        )
        self._effects = [_effects_part(*each, rows) for each in zip(priors, spans, strict=True)]

        def part(name: str, predictor: str, design: Design) -> _Part:
            span = parameters.blocks.spans[name]
            return _Part(slice(self.count + span.start, self.count + span.stop), predictor, design)

        self._values = [part("coef", "eta", rows.design.select(parameters.positions))]
        for extra in likelihood.family.extras:
            name, columns = likelihood.block_of(extra.name, y)
            self._values.append(part(name, extra.name, Design(columns.T)))

    def value_and_gradient(self, w: Array, value: bool = True) -> tuple[Any, Array]:
        """Return the loss, or 0 if it is not wanted, and its gradient, at a batch of points."""
        at = self._arguments(*self._predictors(w))
        loss = -self.rows.y.total(self.likelihood.family.log_density(*at)) if value else 0.0
        return loss, self._pull_back(self.likelihood.linked_score(*at), w.shape)

    def expand(self, w: Array) -> LocalModel:
        """Return the loss near one point."""
        predictors, extras = self._predictors(w)
        at = self._arguments(predictors, extras)
        log_density, score, hessian = self.likelihood.linked_expansion(*at)
        return LocalModel(
            w,
            -float(self.rows.y.total(log_density)),
            self._pull_back(score, w.shape),
            partial(self._among_effects, hessian),
            partial(self._with_values, hessian),
            partial(self._trace_gradient, predictors, extras, hessian, len(w)),
        )

    def _predictors(self, w: Array) -> tuple[dict[str, Array], dict[str, Any]]:
        """Return eta and each modelled extra's predictor, and the extras by name."""
        coef, extras = self.parameters.unpack(w[..., self.count :])
        predictors = self.likelihood.predictors(self.rows.y, extras)
        predictors["eta"] = self.rows.predictor(coef)
        for part in self._effects:
            predictors[part.predictor] += part.design.matvec(w[..., part.span])
        return predictors, extras

    def _arguments(self, predictors: dict[str, Array], extras: dict[str, Any]) -> tuple[Any, ...]:
        return self.likelihood.arguments(predictors["eta"], self.rows.y, extras, predictors)

    def _pull_back(self, score: Score, shape: tuple[int, ...]) -> Array:
        """Turn the derivatives of each row's log density in its predictors into the loss's in w."""
        gradient = np.zeros(shape)
        for part in (*self._effects, *self._values):
            gradient[..., part.span] = -part.design.rmatvec(
                self.rows.y.weigh(score[part.predictor])
            )
        return gradient

    def _between(self, hessian: Hessian, one: str, other: str) -> Array:
        """Return the second derivative of each row's log density between two predictors."""
        found = hessian.get((one, other), hessian.get((other, one), 0.0))
        return np.broadcast_to(found, len(self.rows))

    def _product(self, hessian: Hessian, left: Sequence[_Part], right: Sequence[_Part]) -> Array:
        """Return the loss's Hessian between two lists of parts."""

        def block(a: _Part, b: _Part) -> Array:
            weights = -self.rows.y.weigh(self._between(hessian, a.predictor, b.predictor))
            return dense(a.design.matrix.T @ b.design.scaled(weights).matrix)

        if not right:
            return np.empty((sum(part.design.shape[1] for part in left), 0))
        return np.block([[block(a, b) for b in right] for a in left])

    def _among_effects(self, hessian: Hessian) -> Blocked:
        first, *rest = self._effects
        if first.factor is None:
            return Blocked.dense(self._product(hessian, self._effects, self._effects))
        weights = -self.rows.y.weigh(self._between(hessian, first.predictor, first.predictor))
        border, corner = (self._product(hessian, left, rest) for left in ([first], rest))
        return Blocked(first.factor.blocks(weights), border, corner)

    def _with_values(self, hessian: Hessian) -> tuple[Array, Array]:
        cross, corner = (
            self._product(hessian, left, self._values) for left in (self._effects, self._values)
        )
        scales = len(self.parameters) - len(corner)  # No row says anything of a prior's own scale.
        return np.pad(cross, [(0, 0), (0, scales)]), np.pad(corner, (0, scales))

    def _trace_gradient(
        self,
        predictors: dict[str, Array],
        extras: dict[str, Any],
        hessian: Hessian,
        size: int,
        K: Blocked,
    ) -> Array:
        """Return the gradient of Σ V_km c_km / 2, where V is the predictors' covariance under K.

        Third derivatives are symmetric, so that of c_km in any predictor j is that of c_jm in k.
        """
        covariances, y = self._covariances(K), self.rows.y
        score: Score = {part.predictor: np.zeros(len(y)) for part in self._values}
        for k in {k for k, _ in covariances}:
            step = _STEP / np.sqrt(y.mean(np.abs(self._between(hessian, k, k))) or 1.0)
            low, high = (
                self.likelihood.linked_expansion(
                    *self._arguments(predictors | {k: predictors[k] + move}, extras)
                )[2]
                for move in (-step, step)
            )
            for m in (m for first, m in covariances if first == k):
                for j in score:
                    change = self._between(high, j, m) - self._between(low, j, m)
                    score[j] += covariances[k, m] * change / (4 * step)
        return self._pull_back(score, (size,))

    def _covariances(self, K: Blocked) -> dict[tuple[str, str], Array]:
        """Return each row's covariance between its predictors, when w has the covariance K."""
        parts = [part for part in (*self._effects, *self._values) if part.span.stop <= len(K)]
        covariances: dict[tuple[str, str], Any] = {}
        for a, b in combinations_with_replacement(parts, 2):
            own, pair = _row_covariance(K, a, b), (a.predictor, b.predictor)
            for key in (pair,) if a is b else (pair, pair[::-1]):
                covariances[key] = covariances.get(key, 0.0) + own
        return covariances


def _effects_part(prior: GroupPrior, span: slice, rows: Rows) -> _Part:
    grouping = prior.grouping
    predictor = grouping.extra or "eta"
    if grouping.is_basis:
        return _Part(span, predictor, Design((prior.basis * grouping.columns(rows.y.columns)).T))
    factor = FactorRows.of(prior, rows.y)
    return _Part(span, predictor, Design(factor.matrix), factor)


def _row_covariance(K: Blocked, a: _Part, b: _Part) -> Array:
    """Return the diagonal of A K B', for a part and one that does not come before it."""
    if b.span.start < K.split:
        assert a.factor is not None
        columns = a.factor.columns
        return np.einsum("in,ijn,jn->n", columns, K.blocks[..., a.factor.codes], columns)
    own, other = (slice(part.span.start - K.split, part.span.stop - K.split) for part in (a, b))
    block = dense(K.border[:, other]) if a.span.start < K.split else K.corner[own, other]
    if a.factor and b.factor:
        return np.asarray(sum(x * z * block[i, j] for x, i in a.places() for z, j in b.places()))
    return np.asarray((b.design.matrix * (a.design.matrix @ block)).sum(axis=1))

"""Minus the log likelihood as a function of w = (effects, values), with its derivatives.

It has three forms. Gaussian noise needs only cross products, which one pass gives. Other
likelihoods read the rows each time. Where a row has several predictors, or the loss ties rows
together as Cox's does, no factor's part of the Hessian is taken to be block diagonal.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from bayeslin._utils.arrays import Array, slices
from bayeslin._utils.hessian import Blocked
from bayeslin._utils.threads import parallel_map, parallel_reduce
from bayeslin.data.design.rows import Observed, Rows, add
from bayeslin.likelihoods.base import SecondOrder
from bayeslin.likelihoods.curvature import Curvature, by_row
from bayeslin.limits import require_memory
from bayeslin.objective.multilevel.covariance import GroupPrior
from bayeslin.objective.multilevel.design import SMALL_MATRIX, EffectsDesign
from bayeslin.objective.problem import Problem, block_hessian

# Steps of finite differences for third derivatives, in standard deviations of the predictor.
_FORWARD_STEP, _SECOND_DIFFERENCE_STEP = 1e-6, 2e-3
_SPARSE_SHARE = 0.1  # With more non-zeros, a dense product is the quicker.
_CHUNK_ELEMENTS, _BLOCK_ROWS = 1 << 20, 1 << 16


@dataclass(frozen=True, eq=False)
class LocalModel:
    """The loss and its gradient at w, and the means to form its Hessian there.

    Attributes
    ----------
    among_effects
        Computes the Hessian's leading part, which is all that the search for the effects needs.
    with_values
        Computes the rest: its part between the effects and the values, and that among the values.
    trace_gradient
        Computes the gradient of ½ tr(K ∇²loss) for a fixed K over the first entries of w. With
        K = H⁻¹, that is how ½ log det H changes through the loss.
    """

    w: Array
    value: float
    gradient: Array
    among_effects: Callable[[], Blocked]
    with_values: Callable[[], tuple[Array, Array]]
    trace_gradient: Callable[[Blocked], Array] | None = None

    @cached_property
    def effects_hessian(self) -> Blocked:
        """The Hessian among the effects."""
        return self.among_effects()

    @cached_property
    def values_hessian(self) -> tuple[Array, Array]:
        """The Hessian between the effects and the values, and among the values."""
        return self.with_values()

    def hessian(self, size: int | None = None) -> Blocked:
        """Return the Hessian in the effects and any values among the first `size` entries of w."""
        among = self.effects_hessian
        if size == len(among):
            return among
        (cross, corner), kept = self.values_hessian, slice(size and size - len(among))
        return among.bordered(cross[:, kept], corner[kept, kept])

    def times(self, moves: Array) -> Array:
        """Return the Hessian times a vector, or times each column of a matrix."""
        (cross, corner), count = self.values_hessian, len(self.effects_hessian)
        effects, values = moves[:count], moves[count:]
        of_effects = self.effects_hessian @ effects + (values.T @ cross.T).T
        return np.concatenate([of_effects, cross.T @ effects + corner @ values])


class JointLoss(Protocol):
    """Minus the log likelihood, with every constant."""

    def value_and_gradient(self, w: Array, value: bool = True) -> tuple[Any, Array]:
        """Return the loss, or 0 if it is not wanted, and its gradient, at a batch of points."""

    def expand(self, w: Array) -> LocalModel:
        """Return the loss near one point."""


def joint_loss(problem: Problem, priors: Sequence[GroupPrior]) -> JointLoss:
    """Return the form of the loss that suits the problem."""
    likelihood, counts = problem.likelihood, [prior.width * prior.levels for prior in priors]
    coupled = bool(likelihood.predictor_shape) or not likelihood.independent_rows
    rest = sum(counts[not (coupled or priors[0].grouping.is_basis) :]) + len(problem)
    require_memory(
        64.0 * rest**2 + 32.0 * rest * counts[0],
        f"The Hessian of {sum(counts):,} group effects",
        "Merge levels, or drop a crossed factor.",
    )
    if likelihood.quadratic:
        return CrossProductLoss(problem, priors)
    rows = problem.rows.collect(f"A {likelihood.name} model with group terms")
    if coupled:
        return CoupledLoss(problem, priors, rows)
    if len(blocks := _blocks(rows)) > 1:
        return SummedLoss([RowLoss(problem, priors, block) for block in blocks])
    return RowLoss(problem, priors, rows)


def _blocks(rows: Rows) -> list[Rows]:
    """Cut the rows into blocks that are long enough to outweigh a vector of effects each."""
    return (
        [rows.take(at) for at in slices(len(rows), _BLOCK_ROWS)]
        if len(rows) > _BLOCK_ROWS
        else [rows]
    )


class RowLoss:
    """The loss of independent rows that have one predictor each."""

    def __init__(self, problem: Problem, priors: Sequence[GroupPrior], rows: Rows) -> None:
        self.parameters, self.likelihood, self.rows = problem.parameters, problem.likelihood, rows
        self.design = EffectsDesign(priors, rows.y)
        self.count = sum(prior.width * prior.levels for prior in priors)

    def arguments(self, w: Array) -> tuple[Array, Any, Any]:
        """Return the predictor, the observations and the extras, as a likelihood takes them."""
        coef, extras = self.parameters.unpack(w[..., self.count :])
        return self._predictor(w[..., : self.count], coef), self.rows.y, extras

    def pull_back(self, first_order: dict[str, Array]) -> Array:
        """Turn a gradient in the predictor and the extras into one in w."""
        by_eta = first_order["eta"]
        by_values = self.parameters.pack(self.rows.design.rmatvec(by_eta), first_order)
        return np.concatenate([self._effects_gradient(by_eta), by_values], axis=-1)

    def value_and_gradient(self, w: Array, value: bool = True) -> tuple[Any, Array]:
        at = self.arguments(w)
        gradient = self.pull_back(self.likelihood.first_order(*at))
        return self.likelihood.loss(*at) if value else 0.0, gradient

    def expand(self, w: Array) -> LocalModel:
        at = self.arguments(w)
        value, first_order, second = self.likelihood.expansion(*at)
        if self.likelihood.piecewise_linear:
            second = _with_information(second, first_order["eta"], self.rows.y)
        return LocalModel(
            w,
            float(value),
            self.pull_back(first_order),
            partial(self.gram, second.predictor),
            partial(self._with_values, second),
            partial(self._trace_gradient, w, at, second),
        )

    def gram(self, curvature: Curvature) -> Blocked:
        """Return Z' C Z."""
        return self.design.gram(curvature.diagonal())

    def _with_values(self, second: SecondOrder) -> tuple[Array, Array]:
        parameters = self.parameters
        cross = np.zeros((self.count, len(parameters)))
        cross[:, parameters.coefs] = self._cross(second.predictor)[:, parameters.positions]
        for name in parameters.spans.keys() & second.cross.keys():
            cross[:, parameters.spans[name]] = self._effects_gradient(second.cross[name]).T
        return cross, block_hessian(parameters, self.rows, second)

    def _predictor(self, effects: Array, coef: Array) -> Array:
        # A sparse product leaves a batch's points running fastest in memory, so this one does too.
        eta = (self.rows.design.matrix @ coef.T).T
        eta += self.design.matvec(effects)
        return eta if self.rows.offset is None else np.add(eta, self.rows.offset, out=eta)

    def _effects_gradient(self, by_eta: Array) -> Array:
        return self.design.rmatvec(by_eta)

    def _cross(self, curvature: Curvature) -> Array:
        return self.design.cross(curvature.diagonal(), self.rows.design)

    def _trace_gradient(self, w: Array, at: Any, second: SecondOrder, K: Blocked) -> Array:
        """The trace is Σ var(eta_i) · c_i, so it needs only each row's third derivatives."""
        (eta, y, extras), curvature = at, second.predictor.diagonal()
        step = _FORWARD_STEP * np.sqrt(y.count / np.abs(curvature).sum())
        moved = self.likelihood.second_order(eta + step, y, extras)
        X = self.rows.design.select(self.parameters.positions[: len(K) - self.count]).dense()
        share = self.design.variances(K, X) / (2 * step)
        by_extras = {name: (moved.cross[name] - old) @ share for name, old in second.cross.items()}
        return self.pull_back({"eta": (moved.predictor.diagonal() - curvature) * share} | by_extras)


class SummedLoss:
    """The sum of the losses of some blocks of rows, which run on threads."""

    def __init__(self, parts: Sequence[RowLoss]) -> None:
        self.parts = parts

    def value_and_gradient(self, w: Array, value: bool = True) -> tuple[Any, Array]:
        return parallel_reduce(lambda part: part.value_and_gradient(w, value), add, self.parts)

    def expand(self, w: Array) -> LocalModel:
        models = parallel_map(lambda part: part.expand(w), self.parts)
        return LocalModel(
            w,
            sum(model.value for model in models),
            reduce(add, (model.gradient for model in models)),
            partial(_summed, [model.among_effects for model in models]),
            partial(_summed, [model.with_values for model in models]),
            partial(_summed, [model.trace_gradient for model in models]),
        )


def _summed(functions: Sequence[Any], *arguments: Any) -> Any:
    return reduce(add, parallel_map(lambda function: function(*arguments), functions))


class CoupledLoss(RowLoss):
    """The loss of a likelihood whose curvature is not one number for each row."""

    def __init__(self, problem: Problem, priors: Sequence[GroupPrior], rows: Rows) -> None:
        super().__init__(problem, priors, rows)
        self._shape = (*self.likelihood.predictor_shape, self.design.whole.shape[1])
        places = np.arange(np.prod(self._shape)).reshape(-1, self._shape[-1])
        if self.likelihood.predictor_shape:
            places = np.delete(places, self.likelihood.reference_class, axis=0)
        edges = np.cumsum([len(prior.grouping.terms) * prior.levels for prior in priors])
        # Where each effect lies among the coefficients of Z, which has a set for each class.
        self._places = np.concatenate([part.ravel() for part in np.split(places, edges, axis=1)])

    def gram(self, curvature: Curvature) -> Blocked:
        return Blocked.dense(curvature.gram(self.design.whole)[np.ix_(self._places, self._places)])

    def _predictor(self, effects: Array, coef: Array) -> Array:
        of_z = np.zeros((*effects.shape[:-1], np.prod(self._shape)))
        of_z[..., self._places] = effects
        eta = self.rows.predictor(coef)
        eta += self.design.whole.matvec(of_z.reshape(*effects.shape[:-1], *self._shape))
        return eta

    def _effects_gradient(self, by_eta: Array) -> Array:
        by_coef = self.design.whole.rmatvec(by_eta)
        return by_coef.reshape(*by_coef.shape[: -len(self._shape)], -1)[..., self._places]

    def _cross(self, curvature: Curvature) -> Array:
        free = self.parameters.free
        moves = (self.rows.design.matvec(unit.reshape(free.shape)) for unit in np.eye(free.size))
        return np.array([self._effects_gradient(curvature.apply(move)) for move in moves]).T

    def _trace_gradient(self, w: Array, at: Any, second: SecondOrder, K: Blocked) -> Array:
        """With K = Σ a a', the trace is a sum of second differences of the loss along each a."""
        variances, axes = np.linalg.eigh(K.corner)
        steps = np.zeros((len(K), len(w)))
        steps[:, : len(K)] = _SECOND_DIFFERENCE_STEP * (axes * np.sqrt(variances.clip(0))).T
        centre, total = self.likelihood.first_order(*at), np.zeros(len(w))
        for part in np.array_split(steps, 1 + len(steps) * at[0].size // _CHUNK_ELEMENTS):
            ends = self.likelihood.first_order(*self.arguments(np.vstack([w + part, w - part])))
            total += self.pull_back({name: (ends[name] - centre[name]).sum(0) for name in centre})
        return total / (2 * _SECOND_DIFFERENCE_STEP**2)


class CrossProductLoss:
    """The loss of Gaussian noise, from cross products that do not grow with the rows.

    With δ the distance of the effects and coefficients from a first guess, half the residual sum
    of squares is r + g'δ + δ'Gδ / 2.
    """

    def __init__(self, problem: Problem, priors: Sequence[GroupPrior]) -> None:
        self.parameters, self._rows = problem.parameters, problem.rows.count
        values = self.parameters.values(problem.start)
        sums = partial(_cross_products, priors, self.parameters.coef(values))
        rows = problem.rows
        self._half_rss, self._gradient, self._among, self._cross, self._corner, log_precision = (
            parallel_reduce(sums, add, _blocks(rows)) if isinstance(rows, Rows) else rows.fold(sums)
        )
        self._gram = self._among.bordered(self._cross, self._corner)
        self.count = len(self._among)
        self._origin = np.r_[np.zeros(self.count), values[self.parameters.coefs]]
        self._constant = (self._rows * np.log(2 * np.pi) - log_precision) / 2
        position = self.parameters.scale_position
        self._sigma_at = None if position is None else self.count + position

    def value_and_gradient(self, w: Array, value: bool = True) -> tuple[Any, Array]:
        sigma, size = self._sigma(w), len(self._origin)
        distance = w[..., :size] - self._origin
        slope = self._gradient + (self._sparse_gram @ np.ascontiguousarray(distance.T)).T
        half_rss = self._half_rss + np.vecdot(self._gradient + slope, distance) / 2
        gradient = np.zeros(w.shape)
        gradient[..., :size] = slope / sigma[..., None] ** 2
        if self._sigma_at is not None:
            gradient[..., self._sigma_at] = (self._rows - 2 * half_rss / sigma**2) / sigma
        return half_rss / sigma**2 + self._rows * np.log(sigma) + self._constant, gradient

    def expand(self, w: Array) -> LocalModel:
        value, gradient = self.value_and_gradient(w)
        among = partial(self._among.__mul__, float(self._sigma(w)) ** -2)
        return LocalModel(w, float(value), gradient, among, partial(self._with_values, w, gradient))

    def sum_of_squares(self) -> tuple[Blocked, Array]:
        """Return A, where the residual sum of squares is [δ, 1]' A [δ, 1], and δ's origin."""
        last = np.array([[2 * self._half_rss]])
        return self._gram.bordered(self._gradient[:, None], last), self._origin

    @cached_property
    def _sparse_gram(self) -> Blocked:
        """G, whose corner is nearly all zeros if it holds a second large factor."""
        corner = self._gram.corner
        if corner.size <= SMALL_MATRIX or np.count_nonzero(corner) > _SPARSE_SHARE * corner.size:
            return self._gram
        return replace(self._gram, corner=sparse.csr_array(corner))

    def _sigma(self, w: Array) -> Array:
        if self._sigma_at is None:
            return np.full(w.shape[:-1], self.parameters.likelihood.fixed["sigma"])
        return w[..., self._sigma_at]

    def _with_values(self, w: Array, gradient: Array) -> tuple[Array, Array]:
        sigma, coefs, count = float(self._sigma(w)), self.parameters.coefs, self.count
        columns = np.zeros((len(self.parameters), len(w))).T
        columns[:count, coefs], columns[count:][coefs, coefs] = self._cross, self._corner
        columns /= sigma**2
        if (at := self._sigma_at) is not None:
            columns[:, at - count] = -2 * gradient / sigma
            columns[at] = columns[count:, at - count]
            columns[at, at - count] = 2 * self._rows / sigma**2 - 3 * gradient[at] / sigma
        return columns[:count], columns[count:]


def _with_information(second: SecondOrder, by_eta: Array, y: Observed) -> SecondOrder:
    """Give a loss with kinks the curvature that it has on average: its score's mean square."""
    information = y.frequencies * y.mean(np.atleast_2d((by_eta / y.frequencies) ** 2).mean(axis=0))
    by_class = np.eye(len(by_eta))[..., None] if by_eta.ndim > 1 else 1
    return replace(second, predictor=by_row(by_class * information))


def _cross_products(priors: Sequence[GroupPrior], coef: Array, block: Rows) -> tuple[Any, ...]:
    design, y = EffectsDesign(priors, block.y), block.y
    weights, residuals = y.frequencies * y.precision, block.residuals(coef)
    pull = -weights * residuals
    return (
        -pull @ residuals / 2,
        np.r_[design.rmatvec(pull), block.design.rmatvec(pull)],
        design.gram(weights),
        design.cross(weights, block.design),
        block.design.gram(weights),
        y.total(np.log(y.precision) * np.ones(len(y))),
    )

"""Likelihood × prior × data: the one place where the chain rule meets X.

Solvers and samplers see a model only as a `Problem`: a function of the vector theta, with its
derivatives, each from one pass over the rows, and some facts about its shape.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import prod
from typing import Any

import numpy as np

from bayeslin._utils.arrays import Array, slices
from bayeslin._utils.threads import parallel_map
from bayeslin.data.design.grouping import Grouping
from bayeslin.data.design.rows import Dataset, Observed, Rows
from bayeslin.likelihoods.base import Likelihood, SecondOrder
from bayeslin.limits import require_memory
from bayeslin.objective.box import Box
from bayeslin.objective.layout import Layout
from bayeslin.objective.parameters import Parameters
from bayeslin.objective.penalty import Penalty

_CHUNK_ELEMENTS = 1 << 17  # Predictors scored at a time, so that temporaries stay in the cache.
_HESSIAN_BYTES = 40  # For each entry: the Hessian, its factor and the blocks' partial sums.


@dataclass(frozen=True)
class Expansion:
    """The objective at theta, with its gradient and Hessian."""

    theta: Array
    value: float
    gradient: Array
    hessian: Array


@dataclass(frozen=True, eq=False)
class Problem:
    """objective(theta) = the weighted sum of the rows' losses + the penalty.

    Every method but `expand` takes a batch of points, as (points, parameters), or one point.

    Attributes
    ----------
    parameters, rows, penalty
        The layout of theta with the likelihood, the data, and the priors.
    start
        The model with no features, roughly.
    response_size
        The root mean square of a location family's response, which sets its rounding level.
    """

    parameters: Parameters
    rows: Dataset
    penalty: Penalty
    start: Array
    response_size: float = 1.0

    def __len__(self) -> int:
        return len(self.parameters)

    @property
    def likelihood(self) -> Likelihood:
        """The bound likelihood."""
        return self.parameters.likelihood

    @cached_property
    def layout(self) -> Layout:
        """The labels of the reported vector."""
        return Layout.of(self.parameters)

    @property
    def groupings(self) -> tuple[Grouping, ...]:
        """The factors of any group terms. Only a `MultilevelProblem` has some."""
        return ()

    @cached_property
    def l1(self) -> Array:
        """The weight of the objective's kink at zero in each entry of theta."""
        return np.where(self.parameters.logged, 0, self.penalty.l1 * self.parameters.unit)

    @cached_property
    def box(self) -> Box:
        """The bounds on theta."""
        return Box.of(self.parameters, self.penalty)

    @cached_property
    def kinked(self) -> Array:
        """Which entries of theta have a kink at zero, or a bound."""
        return (self.l1 > 0) | self.box.bounded

    @cached_property
    def smooth(self) -> bool:
        """Whether the objective has no kink."""
        return not (self.likelihood.piecewise_linear or self.l1.any())

    @cached_property
    def flat_coefs(self) -> Array:
        """The entries of theta that are coefficients under a flat prior."""
        return np.flatnonzero(self.penalty.flat[self.parameters.coefs])

    @cached_property
    def improper(self) -> Array:
        """Which parameters have a prior of infinite mass. A flat one on a share is proper."""
        return self.penalty.flat & ~self.parameters.shares

    @cached_property
    def unimodal(self) -> bool:
        """Whether every local minimum is global.

        A penalty beside a free scale can make two, and so can a formula for an extra.
        """
        if self.likelihood.submodels:
            return False
        scale_meets_prior = (
            self.parameters.scale_position is not None and not self.penalty.flat.all()
        )
        return self.likelihood.convex and self.penalty.convex and not scale_meets_prior

    @property
    def can_recede(self) -> bool:
        """Whether the likelihood is of a kind whose loss can fall for ever along a direction."""
        return self.likelihood.recession(self.rows.sample(2).y) is not None

    @property
    def unpenalised(self) -> "Problem":
        """The same model under flat priors."""
        return replace(self, penalty=Penalty((), len(self)))

    def on(self, rows: Dataset) -> "Problem":
        """Return the same model on other rows of the same columns."""
        return replace(self, rows=rows)

    def subsampled(self, size: int) -> "Problem":
        """Return the model on about `size` rows in memory, weighted to stand for all of them."""
        sample = self.rows.sample(size)
        if sample is self.rows:
            return self
        weights = sample.y.weigh(np.full(len(sample), self.rows.count / sample.count))
        return self.on(sample.reweighted(weights))

    def restricted(self, columns: Array) -> tuple["Problem", Array]:
        """Return the model on some columns, in rising order, and its positions in this theta.

        The other coefficients are 0 and their priors are left out. The intercept must stay.
        """
        parameters, kept = self.parameters.select(columns)
        place = np.full(len(self), -1)
        place[kept] = np.arange(len(kept))
        placements = (placed.moved(place) for placed in self.penalty.placements)
        penalty = Penalty(tuple(placed for placed in placements if len(placed.index)), len(kept))
        rows = self.rows.map(partial(_select, columns))
        return replace(
            self, parameters=parameters, rows=rows, penalty=penalty, start=self.start[kept]
        ), kept

    def loss(self, theta: Array) -> Array:
        """Return minus the log likelihood, with every constant; inf outside the support."""
        return self._within_support(theta, self._fold(_loss, self.parameters.values(theta))[0])

    def objective(self, theta: Array) -> Array:
        """Return the loss plus the penalty."""
        return self.loss(theta) + self.penalty.value(self.parameters.values(theta))

    def gradient(self, theta: Array) -> Array:
        """Return the objective's gradient. At a kink it holds 0 for the kink."""
        values = self.parameters.values(theta)
        return self._chain(values, *self._fold(_gradient, values))

    def value_and_gradient(self, theta: Array) -> tuple[Array, Array]:
        """Return `objective` and `gradient` from one pass."""
        values = self.parameters.values(theta)
        loss, gradient = self._fold(_loss_and_gradient, values)
        value = self._within_support(theta, loss + self.penalty.value(values))
        return value, self._chain(values, gradient)

    def expand(self, theta: Array) -> Expansion:
        """Return the objective and both its derivatives at one point, from one pass."""
        parameters, values = self.parameters, self.parameters.values(theta)
        require_memory(
            _HESSIAN_BYTES * parameters.free.size**2,
            f"The Hessian of {len(self):,} parameters",
            "Use fewer columns.",
        )
        loss, gradient, hessian = self.rows.fold(partial(_expansion, parameters, values))
        value = self._within_support(theta, loss + self.penalty.value(values))
        gradient, stretch = self._chain(values, gradient), parameters.stretch(values)
        self.penalty.add_curvature(values, hessian)
        hessian *= stretch
        hessian *= stretch[:, None]
        if parameters.spans:  # In t = log v, the second derivative gains the first: v'' = v'.
            hessian.flat[:: len(self) + 1] += gradient * parameters.logged
        return Expansion(theta, float(value), gradient, hessian)

    def log_jacobian(self, theta: Array) -> Array:
        """Return what, less the objective, is log(prior × likelihood) as a density of theta."""
        constant, gradient = self.jacobian_terms
        return constant + theta @ gradient

    @cached_property
    def jacobian_terms(self) -> tuple[float, Array]:
        """The constant, with the priors' own, and the gradient of the linear `log_jacobian`."""
        unit, power = self.parameters.unit, self.penalty.power
        # The declared variable is unit · theta, or (unit · e^theta)^power.
        constant = np.sum(power * np.log(unit) + np.log(np.abs(power))) + self.penalty.log_constant
        return float(constant), np.where(self.parameters.logged, power, 0.0)

    def _chain(self, values: Array, loss_gradient: Array) -> Array:
        return (loss_gradient + self.penalty.gradient(values)) * self.parameters.stretch(values)

    def _within_support(self, theta: Array, value: Array) -> Array:
        outside = self.parameters.outside(theta)
        if self.penalty.bounded:
            outside = outside | self.box.excludes(theta).any(axis=-1)
        return np.where(outside | np.isnan(value), np.inf, value)

    def _fold(self, evaluate: Callable[..., tuple[Array, ...]], values: Array) -> tuple[Array, ...]:
        """Sum `evaluate` over the blocks of rows, taking a batch of points a chunk at a time."""
        on_block = partial(
            evaluate if values.ndim == 1 else partial(_in_chunks, evaluate), self.parameters, values
        )
        return self.rows.fold(on_block, batch=1 if values.ndim == 1 else len(values))


def _select(columns: Array, block: Rows) -> Rows:
    return replace(block, design=block.design.select(columns))


def _in_chunks(
    evaluate: Callable[..., tuple[Array, ...]], parameters: Parameters, values: Array, block: Rows
) -> tuple[Array, ...]:
    per_point = max(len(block), 1) * prod(parameters.likelihood.predictor_shape)
    step = max(1, _CHUNK_ELEMENTS // per_point)
    if step >= len(values):
        return evaluate(parameters, values, block)
    parts = parallel_map(
        lambda at: evaluate(parameters, values[at], block), slices(len(values), step)
    )
    return tuple(map(np.concatenate, zip(*parts, strict=True)))


def _arguments(parameters: Parameters, values: Array, block: Rows) -> tuple[Array, Observed, Any]:
    coef, extras = parameters.unpack(values)
    return block.predictor(coef), block.y, extras


def _pull_back(parameters: Parameters, block: Rows, first_order: dict[str, Array]) -> Array:
    return parameters.pack(block.design.rmatvec(first_order["eta"]), first_order)


def _loss(parameters: Parameters, values: Array, block: Rows) -> tuple[Array]:
    return (parameters.likelihood.loss(*_arguments(parameters, values, block)),)


def _gradient(parameters: Parameters, values: Array, block: Rows) -> tuple[Array]:
    first_order = parameters.likelihood.first_order(*_arguments(parameters, values, block))
    return (_pull_back(parameters, block, first_order),)


def _loss_and_gradient(parameters: Parameters, values: Array, block: Rows) -> tuple[Array, Array]:
    loss, first = parameters.likelihood.loss_and_first_order(*_arguments(parameters, values, block))
    return loss, _pull_back(parameters, block, first)


def _expansion(parameters: Parameters, values: Array, block: Rows) -> tuple[Array, Array, Array]:
    loss, first, second = parameters.likelihood.expansion(*_arguments(parameters, values, block))
    return loss, _pull_back(parameters, block, first), block_hessian(parameters, block, second)


def block_hessian(parameters: Parameters, block: Rows, second: SecondOrder) -> Array:
    """Return one block's Hessian of the loss, in the values."""
    coefs, gram = parameters.coefs, second.predictor.gram(block.design)
    if coefs.stop < len(gram):
        gram = gram[np.ix_(parameters.positions, parameters.positions)]
    if not parameters.spans:
        return gram
    hessian, extras = np.empty((len(parameters), len(parameters))), slice(coefs.stop, None)
    hessian[coefs, coefs], hessian[extras] = gram, extras_hessian(parameters, block, second)
    hessian[coefs, extras] = hessian[extras, coefs].T
    return hessian


def extras_hessian(parameters: Parameters, block: Rows, second: SecondOrder) -> Array:
    """Return the extras' rows of one block's Hessian of the loss, in the values."""
    own, every = parameters.extra_blocks.spans, parameters.spans
    hessian = np.zeros((len(parameters) - parameters.coefs.stop, len(parameters)))
    for name in own.keys() & second.cross.keys():
        cross = block.design.rmatvec(second.cross[name])
        hessian[own[name], parameters.coefs] = cross[..., parameters.free]
    for (one, other), between in second.extras.items():
        if one in own and other in own:
            hessian[own[one], every[other]], hessian[own[other], every[one]] = between, between.T
    return hessian

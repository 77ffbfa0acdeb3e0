"""A problem under Jeffreys' prior: the objective gains -½ log det I, Firth's penalty.

I = Σ exp(a) d d', summed over the rows and the terms of `information`, where d is a row of the
design under a term's contrast. With leverages h = exp(a) d' I^-1 d, the penalty's gradient is
-½ Σ h a'. So one pass finds I, and a second the derivatives.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from bayeslin.arrays import Array
from bayeslin.data.rows import Rows
from bayeslin.information import Information, information_of, trials
from bayeslin.likelihoods.curvature import RowBlocks
from bayeslin.limits import require_memory
from bayeslin.parameters import Parameters
from bayeslin.penalty import Penalty
from bayeslin.problem import Expansion, Problem

_CHUNK_ELEMENTS = 1 << 18


@dataclass(frozen=True, eq=False)
class FirthProblem(Problem):
    """The penalty is that of whichever rows and columns the problem holds.

    Attributes
    ----------
    exact
        Whether `expand` gives the Hessian itself, at rows × parameters³, or a bound on it from
        holding the leverages fixed, at rows × parameters².
    """

    exact: bool = True

    @cached_property
    def unpenalised(self) -> Problem:
        """The same likelihood and rows under a flat prior."""
        return Problem(self.parameters, self.rows, Penalty((), len(self)), self.start)

    def objective(self, theta: Array) -> Array:
        return self.loss(theta) + self._cost(theta)[0]

    def gradient(self, theta: Array) -> Array:
        return self.value_and_gradient(theta)[1]

    def value_and_gradient(self, theta: Array) -> tuple[Array, Array]:
        (value, gradient), (cost, information) = (
            super().value_and_gradient(theta),
            self._cost(theta),
        )
        inverse, points = np.linalg.inv(information), np.atleast_2d(theta)
        slope = self.rows.fold(partial(self._terms.slope, points, inverse), batch=len(points))
        return value + cost, gradient + slope.reshape(theta.shape)

    def expand(self, theta: Array) -> Expansion:
        at, (cost, (information,)) = super().expand(theta), self._cost(theta)
        way_out = "Use fewer columns, or the 'gaussian' prior."
        require_memory(32 * self.exact * len(self) ** 3, "Firth's Hessian", way_out)
        sizes, axes = np.linalg.eigh(information)
        derivatives = partial(self._terms.derivatives, theta, axes / np.sqrt(sizes), self.exact)
        slope, bend, change = self.rows.fold(derivatives)
        hessian = at.hessian + bend + change.T @ change / 2
        return replace(
            at, value=at.value + float(cost), gradient=at.gradient + slope, hessian=hessian
        )

    @cached_property
    def _terms(self) -> "_Terms":
        return _Terms(self.parameters, information_of(self.likelihood))

    def _cost(self, theta: Array) -> tuple[Array, Array]:
        """Return the penalty, and each point's I in theta: inf and the identity if singular."""
        points = np.atleast_2d(theta)
        require_memory(32 * points.size * len(self), "Jeffreys' prior", "Use fewer columns.")
        information = self.rows.fold(partial(self._terms.gram, points), batch=len(points))
        sign, log_det = np.linalg.slogdet(information)
        usable = (sign > 0) & np.isfinite(log_det)
        information[~usable] = np.eye(len(self))
        cost = np.where(usable, np.log(self.parameters.unit).sum() - log_det / 2, np.inf)
        return cost.reshape(theta.shape[:-1]), information


def term_designs(parameters: Parameters, contrasts: Array, X: Array) -> Array:
    """Return every d in theta's units, as (terms · rows, parameters)."""
    by_term = contrasts[:, None, _predictors(parameters)] * _columns(parameters, X)
    return by_term.reshape(len(contrasts) * len(X), len(parameters))


def _predictors(parameters: Parameters) -> Array:
    return parameters.positions // max(parameters.free.shape[-1], 1)


def _columns(parameters: Parameters, X: Array) -> Array:
    return X[:, parameters.column] * parameters.unit


@dataclass(frozen=True)
class _Terms:
    """What one block of rows adds to I and to the penalty's derivatives, all in theta."""

    parameters: Parameters
    information: Information

    def gram(self, points: Array, block: Rows) -> Array:
        """Return I at each point."""
        D = term_designs(self.parameters, self.information.contrasts, block.design.dense())
        size = D.shape[1]
        if len(points) < size:
            return np.array([(D.T * self._at(point, block)[1]) @ D for point in points])
        gram = np.empty((len(points), size, size))
        for some in _chunks(len(points), len(D) // 4):
            weights = self._at(points[some], block)[1]
            for j in range(size):
                gram[some, j, j:] = gram[some, j:, j] = weights @ (D[:, j:] * D[:, [j]])
        return gram

    def slope(self, points: Array, inverses: Array, block: Rows) -> Array:
        """Return the penalty's gradient at each point."""
        D = term_designs(self.parameters, self.information.contrasts, block.design.dense())
        slope = np.empty(points.shape)
        for some in _chunks(len(points), D.size):
            eta, weights = self._at(points[some], block)
            leverage = weights * np.einsum("bnp,np->bn", D @ inverses[some], D)
            slope[some] = self._pull_back(leverage, self.information.slopes(eta), block)
        return slope

    def derivatives(
        self, theta: Array, root: Array, exact: bool, block: Rows
    ) -> tuple[Array, Array, Array]:
        """Return the gradient, and B and C with the Hessian B + C'C / 2. I^-1 is root root'."""
        parameters, X, size = self.parameters, block.design.dense(), len(theta)
        eta, weights = self._at(theta, block)
        Z = term_designs(parameters, self.information.contrasts, X) @ root
        leverage, slopes = weights * np.einsum("np,np->n", Z, Z), self.information.slopes(eta)
        by_row = leverage.reshape(len(slopes), -1).sum(axis=0)
        bend = RowBlocks(-by_row / 2 * self.information.bend(eta)).gram(block.design)
        bend = bend[np.ix_(parameters.positions, parameters.positions)]
        bend *= np.outer(parameters.unit, parameters.unit)
        change = np.empty((0, size))
        if exact:  # Column k of C is the derivative of I in theta_k, whitened.
            G = slopes[:, _predictors(parameters)].transpose(0, 2, 1) * _columns(parameters, X)
            G = G.reshape(Z.shape)
            bend -= (G.T * leverage) @ G / 2
            G *= weights[:, None]
            change = np.concatenate([change, *((Z * z[:, None]).T @ G for z in Z.T)])
        return self._pull_back(leverage, slopes, block), bend, change

    def _at(self, theta: Array, block: Rows) -> tuple[Array, Array]:
        """Return the predictors, and the weights as (..., terms · rows)."""
        eta = block.predictor(self.parameters.coef(self.parameters.values(theta)))
        eta = eta if self.parameters.likelihood.predictor_shape else eta[..., None, :]
        weights = np.exp(self.information.log_weights(eta)) * block.y.derived(trials)
        return eta, weights.reshape(*theta.shape[:-1], -1)

    def _pull_back(self, leverage: Array, slopes: Array, block: Rows) -> Array:
        leverage = leverage.reshape(*slopes.shape[:-2], 1, len(block))
        by_coef = block.design.rmatvec((leverage * slopes).sum(axis=-3))
        flattened = by_coef.reshape(*by_coef.shape[:-2], -1)
        return flattened[..., self.parameters.positions] * self.parameters.unit / -2


def _chunks(count: int, each: int) -> Iterator[slice]:
    step = max(1, _CHUNK_ELEMENTS // max(each, 1))
    return (slice(first, first + step) for first in range(0, count, step))

"""A problem under Jeffreys' prior: the objective gains -½ log det I, Firth's penalty.

I = Σ exp(a) d d', summed over the rows and the terms of `information`, where d is a row of the
design under a term's contrast. With leverages h = exp(a) d' I^-1 d, the penalty's gradient is
-½ Σ h a'. So one pass finds I, and a second the derivatives.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from bayeslin._utils.arrays import Array, slices
from bayeslin.data.design.matrix import Design
from bayeslin.data.design.rows import Rows
from bayeslin.likelihoods.curvature import RowBlocks
from bayeslin.likelihoods.information import Information, trials
from bayeslin.limits import require_memory
from bayeslin.objective.parameters import Parameters
from bayeslin.objective.penalty import Penalty
from bayeslin.objective.problem import Expansion, Problem

_CHUNK_ELEMENTS = 1 << 18  # Numbers worked on at a time, so that temporaries stay in the cache.
_LARGEST_INFLATION = 1e6  # Variance inflation factors this large cost the inverse 6 digits.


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
        return self.loss(theta) + self._penalty(theta)[0]

    def gradient(self, theta: Array) -> Array:
        return super().gradient(theta) + self._penalty_gradient(theta, self._penalty(theta)[1])

    def value_and_gradient(self, theta: Array) -> tuple[Array, Array]:
        value, gradient = super().value_and_gradient(theta)
        penalty, information = self._penalty(theta)
        return value + penalty, gradient + self._penalty_gradient(theta, information)

    def _penalty_gradient(self, theta: Array, information: Array) -> Array:
        unit, points = self.parameters.unit, np.atleast_2d(theta)
        inverse = np.linalg.inv(information) * np.outer(unit, unit)
        gradient = partial(self._terms.gradient, points * unit, inverse)
        return self.rows.fold(gradient, batch=len(points)).reshape(theta.shape) * unit

    def expand(self, theta: Array) -> Expansion:
        at, (penalty, (information,)) = super().expand(theta), self._penalty(theta)
        way_out, unit = "Use fewer columns, or the 'gaussian' prior.", self.parameters.unit
        require_memory(32 * self.exact * len(self) ** 3, "Firth's Hessian", way_out)
        derivatives = partial(self._terms.derivatives, theta * unit, _root(information) * unit)
        gradient, direct, change = self.rows.fold(partial(derivatives, self.exact))
        hessian = at.hessian + (direct + change.T @ change / 2) * np.outer(unit, unit)
        return Expansion(theta, at.value + float(penalty), at.gradient + gradient * unit, hessian)

    def covariance_root(self, theta: Array) -> Array:
        """Return A with A'A the inverse of I, which is the estimate's covariance to first order."""
        unit, (information,) = self.parameters.unit, self._penalty(theta)[1]
        root = _root(information)
        if np.sum(root**2, axis=0) @ information.diagonal() < _LARGEST_INFLATION:
            return root
        # On the columns that this root all but orthogonalises, I keeps the digits that it lost.
        whitened = partial(self._terms.whitened_gram, theta * unit, root * unit)
        return _root(self.rows.fold(whitened)) @ root

    @cached_property
    def term_designs(self) -> Array:
        """Every d in theta, as (terms · rows, parameters). The rows must be in memory."""
        return self._terms._designs(self.rows.collect("Jeffreys' prior")) * self.parameters.unit

    def term_weights(self, theta: Array) -> Array:
        """Return the weight in I of each of `term_designs`."""
        return self._terms._at(theta * self.parameters.unit, self.rows.collect("Jeffreys' prior"))[
            1
        ]

    @cached_property
    def _terms(self) -> "_Terms":
        return _Terms(self.parameters, self.likelihood.information())

    def _penalty(self, theta: Array) -> tuple[Array, Array]:
        """Return the penalty, and each point's I in theta: inf and the identity if singular."""
        points, unit = np.atleast_2d(theta), self.parameters.unit
        require_memory(32 * points.size * len(self), "Jeffreys' prior", "Use fewer columns.")
        information = self.rows.fold(partial(self._terms.gram, points * unit), batch=len(points))
        information *= np.outer(unit, unit)
        sign, log_det = np.linalg.slogdet(information)
        usable = (sign > 0) & np.isfinite(log_det)
        information[~usable] = np.eye(len(self))
        penalty = np.where(usable, np.log(unit).sum() - log_det / 2, np.inf)
        return penalty.reshape(theta.shape[:-1]), information


def _root(information: Array) -> Array:
    """Return A with A'A the inverse."""
    sizes, axes = np.linalg.eigh(information)
    return (axes / np.sqrt(sizes)).T


def term_designs(parameters: Parameters, contrasts: Array, X: Array) -> Array:
    """Return every d, as (terms · rows, parameters)."""
    if not parameters.likelihood.predictor_shape:
        return X
    what = f"Jeffreys' prior on {len(parameters):,} coefficients"
    size = 32.0 * len(contrasts) * len(X) * len(parameters)  # The array, and a few like it.
    require_memory(size, what, "Use the 'gaussian' prior.")
    by_term = contrasts[:, None, _predictors(parameters)] * X[:, parameters.column]
    return by_term.reshape(len(contrasts) * len(X), len(parameters))


def _predictors(parameters: Parameters) -> Array:
    return parameters.positions // max(parameters.free.shape[-1], 1)


@dataclass(frozen=True)
class _Terms:
    """What one block of rows adds to I and to the penalty's derivatives, all in the values."""

    parameters: Parameters
    information: Information

    def gram(self, points: Array, block: Rows) -> Array:
        """Return I at each point."""
        size = points.shape[1]
        if len(points) < size:
            D = Design(self._designs(block))
            return np.array([D.gram(self._at(point, block)[1]) for point in points])
        # I is the sum over rows of W ⊗ x x', where W sums the terms' weights times v v'.
        gram, pairs = np.zeros((len(points), size, size)), self._contrast_pairs
        for part, squares in self._squares(block):
            for some in _chunks(len(points), len(part) * max(pairs.shape)):
                weights = self._at(points[some], part)[1].reshape(-1, len(pairs), len(part))
                products = Design(squares).rmatvec(pairs.T @ weights if len(pairs) > 1 else weights)
                gram[some] += self._rearranged(products, inverse=True)
        return gram

    def whitened_gram(self, values: Array, root: Array, block: Rows) -> Array:
        """Return root I root'."""
        return Design(self._designs(block) @ root.T).gram(self._at(values, block)[1])

    def gradient(self, points: Array, inverses: Array, block: Rows) -> Array:
        """Return the penalty's gradient at each point."""
        gradient, pairs = np.zeros(points.shape), self._contrast_pairs
        if len(points) == 1:
            D, (eta, weights) = self._designs(block), self._at(points, block)
            leverage = weights * np.vecdot(D @ inverses, D)
            return self._pull_back(leverage, self.information.log_gradients(eta), block)
        for part, squares in self._squares(block):
            for some in _chunks(len(points), len(part) * max(pairs.shape)):
                eta, weights = self._at(points[some], part)
                variances = pairs @ Design(squares).matvec(self._rearranged(inverses[some]))
                leverage = weights * variances.reshape(weights.shape)
                gradient[some] += self._pull_back(
                    leverage, self.information.log_gradients(eta), part
                )
        return gradient

    @cached_property
    def _free(self) -> tuple[Array, Array]:
        """The predictors and the columns whose products are the coefficients."""
        free = np.atleast_2d(self.parameters.free)
        return np.flatnonzero(free.any(axis=1)), np.flatnonzero(free.any(axis=0))

    @cached_property
    def _contrast_pairs(self) -> Array:
        """Each term's v v', flattened."""
        return _outer_rows(self.information.contrasts[:, self._free[0]])

    def _squares(self, block: Rows) -> Iterator[tuple[Rows, Array]]:
        """Yield the block a part at a time, with each row's x x', flattened."""
        spans = _chunks(len(block), len(self._free[1]) ** 2)
        for part in [block] if len(spans) == 1 else map(block.take, spans):
            yield part, _outer_rows(part.design.dense()[:, self._free[1]])

    def _rearranged(self, matrices: Array, inverse: bool = False) -> Array:
        """Turn matrices on the coefficients into (points, predictors², columns²), or back."""
        k, c = map(len, self._free)
        if inverse:
            return matrices.reshape(-1, k, k, c, c).swapaxes(2, 3).reshape(-1, k * c, k * c)
        return matrices.reshape(-1, k, c, k, c).swapaxes(2, 3).reshape(-1, k * k, c * c)

    def derivatives(
        self, values: Array, root: Array, exact: bool, block: Rows
    ) -> tuple[Array, Array, Array]:
        """Return the gradient, and B and C with the Hessian B + C'C / 2. I^-1 is root' root."""
        parameters, size, (eta, weights) = self.parameters, len(values), self._at(values, block)
        Z = root @ self._designs(block).T
        leverage, slopes = (
            weights * np.einsum("pn,pn->n", Z, Z),
            self.information.log_gradients(eta),
        )
        by_row = leverage.reshape(len(slopes), -1).sum(axis=0)
        direct = RowBlocks(-by_row / 2 * self.information.log_hessian(eta)).gram(block.design)
        direct = direct[parameters.positions][:, parameters.positions]
        change = np.empty((0, size))
        if exact:  # Column k of C is the derivative of I in the k-th value, whitened.
            X = block.design.dense()[:, parameters.column]
            G = (slopes[:, _predictors(parameters)].transpose(0, 2, 1) * X).reshape(Z.shape[::-1])
            direct -= (G.T * leverage) @ G / 2
            G *= weights[:, None]
            pairs = (Z[some, None] * Z for some in _chunks(size, Z.size))
            change = np.concatenate([change, *(np.concatenate(each @ G) for each in pairs)])
        return self._pull_back(leverage, slopes, block), direct, change

    def _designs(self, block: Rows) -> Array:
        return term_designs(self.parameters, self.information.contrasts, block.design.dense())

    def _at(self, values: Array, block: Rows) -> tuple[Array, Array]:
        """Return the predictors, and the weights as (..., terms · rows)."""
        eta = block.predictor(self.parameters.coef(values))
        eta = eta if self.parameters.likelihood.predictor_shape else eta[..., None, :]
        weights = self.information.weights(eta) * block.y.derived(trials)
        return eta, weights.reshape(*values.shape[:-1], -1)

    def _pull_back(self, leverage: Array, slopes: Array, block: Rows) -> Array:
        leverage = leverage.reshape(*slopes.shape[:-2], 1, len(block))
        by_coef = block.design.rmatvec((leverage * slopes).sum(axis=-3))
        return by_coef.reshape(*by_coef.shape[:-2], -1)[..., self.parameters.positions] / -2


def _outer_rows(matrix: Array) -> Array:
    return (matrix[:, :, None] * matrix[:, None]).reshape(len(matrix), -1)


def _chunks(count: int, each: int) -> list[slice]:
    return slices(count, max(1, _CHUNK_ELEMENTS // max(each, 1)))

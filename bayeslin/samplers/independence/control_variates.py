"""Control variates: a quadratic through each row's log density, and a bound on its remainder.

A row sees a point only through a few local coordinates u: the shifts of the extras, and the moves
of its predictors beyond their regression on those shifts. Each is linear in the whitened point z,
so |u| <= |z| · length by Cauchy and Schwarz. The quadratic is fitted at moves of one length, and
its remainder r is measured at the longest moves and at half of them. Both need only the log
density, so they serve any family.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, reduce
from itertools import combinations_with_replacement, product

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin.data.design.rows import Dataset, Observed, Rows, add
from bayeslin.objective.parameters import Parameters
from bayeslin.samplers.target.normal import Normal

_DRAWN_COST = 20  # A drawn row takes as long as this many rows in a matrix product.
_MARGIN = 3.5  # The bound holds this far beyond the typical |z|, which is five of its sds.
_SAFETY = 1.25  # The bound is widened by this factor, for what lies between the probes.


@dataclass(frozen=True)
class ControlVariates:
    """The rows' quadratics about a normal in theta. While |z| <= `radius`, |r| <= rate · `cube`."""

    parameters: Parameters
    normal: Normal

    @classmethod
    def about(cls, parameters: Parameters, normal: Normal) -> "ControlVariates":
        """Move the normal an sd clear of every bound, since no quadratic fits across one."""
        for at in np.flatnonzero(parameters.bounded):
            sds = max(1 - normal.centre[at] / normal.sd[at], 0)
            normal = replace(normal, centre=normal.at(sds * normal.root[:, at] / normal.sd[at]))
        return cls(parameters, normal)

    @cached_property
    def _regression(self) -> Array:
        """The mean step in theta that goes with a unit shift of each extra, as (extras, theta)."""
        root = self.normal.root
        return np.linalg.lstsq(root[:, self.parameters.coefs.stop :], root)[0]

    @cached_property
    def _reference(self) -> int | None:
        """The predictor that is held still, of several: only their contrasts matter."""
        likelihood = self.parameters.likelihood
        return likelihood.reference_class if likelihood.predictor_shape else None

    @cached_property
    def _predictors(self) -> int:
        shape = self.parameters.likelihood.predictor_shape
        return shape[0] - 1 if shape else 1

    @cached_property
    def size(self) -> int:
        """The number of local coordinates."""
        return self._predictors + len(self.parameters) - self.parameters.coefs.stop

    @cached_property
    def radius(self) -> float:
        """The largest |z| for which the bound holds."""
        return len(self.parameters) ** 0.5 + _MARGIN

    def cube(self, radii: Array) -> Array:
        """Return how the bound grows with |z|. It is level within the inner probes."""
        return np.maximum(radii, self.radius / 2) ** 3

    @cached_property
    def _batch(self) -> int:
        """The numbers that fitting holds for each row."""
        return (len(_stencil(self.size, self.radius)[0]) + len(self.parameters)) * self._predictors

    @cached_property
    def heavy_rate(self) -> float:
        """The rate above which it is quicker to read a row for every point than to draw it."""
        return 1 / (_DRAWN_COST * float(self.cube(np.sqrt(len(self.parameters)))))

    def annotate(self, rows: Rows) -> Rows:
        """Return the rows with their quadratics, their rates, and their predictors' regressions.

        Those are the predictors at the centre, and their drift with each extra. A heavy row has an
        infinite rate, and a quadratic of zero.
        """
        fits = rows.fold(self._fit, list.__add__, batch=self._batch)
        added = {name: np.concatenate([fit[name] for fit in fits]) for name in fits[0]}
        return replace(rows, y=Observed({**rows.y.columns, **added}, rows.y.weights))

    def total(self, rows: Dataset) -> tuple[float, Array, Array]:
        """Return a, b and C such that annotated rows' quadratics add up to a + z' b + z' C z."""
        return rows.fold(self._sum, batch=self._batch)

    def remainders(self, theta: Array) -> Callable[[Rows, Array], Array]:
        """Return r as a function of annotated rows, and of which of the points each row is at."""
        steps = theta - self.normal.centre
        coef, shifts = self._own_coef(steps), steps[:, self.parameters.coefs.stop :]
        extras, likelihood = self._extras(shifts), self.parameters.likelihood

        def remainder(rows: Rows, at: Array) -> Array:
            moves = np.einsum("ij,ikj->ki", rows.design.dense(), coef.take(at, axis=0))
            own = {name: values.take(at, axis=0) for name, values in extras.items()}
            y, shift = rows.y, shifts.T.take(at, axis=1)
            eta = self._moved(y["centre"].T, moves + np.einsum("ikj,ji->ki", y["drift"], shift))
            quadratic = np.einsum("ij,ji->i", y["terms"], _monomials([*moves, *shift]))
            return y.weigh(likelihood.paired_log_density(eta, y, own)) - quadratic

        return remainder

    def _fit(self, block: Rows) -> list[dict[str, Array]]:
        parameters, likelihood = self.parameters, self.parameters.likelihood
        lengths = np.array([np.sqrt(np.einsum("ij,ij->j", m, m)) for m in self._moves(block)])
        centre = block.predictor(parameters.coef(parameters.values(self.normal.centre)))
        probes, to_terms, to_ratios = _stencil(self.size, self.radius)
        shifts = probes[:, self._predictors :] * self.normal.sd[parameters.coefs.stop :]
        drift = block.design.matvec(self._coef(self._regression))
        moves = probes[:, : self._predictors, None] * lengths[: self._predictors]
        moves += np.tensordot(shifts, drift, 1)
        eta, extras = self._moved(centre, moves), likelihood.fixed | self._extras(shifts)
        levels = block.y.weigh(likelihood.log_density(eta, block.y, extras))
        rate = _SAFETY * np.abs(to_ratios @ levels).max(axis=0)
        light = rate < self.heavy_rate
        terms = to_terms @ levels / _monomials(np.where(lengths > 0, lengths, 1))
        terms, rate = np.where(light, terms, 0), np.where(light, rate, np.inf)
        return [{"centre": centre.T, "drift": drift.T, "terms": terms.T, "rate": rate}]

    def _sum(self, block: Rows) -> tuple[float, Array, Array]:
        moves, (level, *terms) = self._moves(block), block.y["terms"].T
        pairs = zip(combinations_with_replacement(moves, 2), terms[self.size :], strict=True)
        linear = reduce(add, map(np.matmul, moves, terms))
        return level.sum(), linear, reduce(add, ((a * term) @ b.T for (a, b), term in pairs))

    def _moves(self, block: Rows) -> list[Array]:
        """Return each local coordinate's derivative in z, as (z, rows)."""
        etas = block.design.matvec(self._own_coef(self.normal.root).swapaxes(0, 1))
        extras = self.normal.root.T[self.parameters.coefs.stop :, :, None]
        return [*etas, *(np.broadcast_to(extra, etas.shape[1:]) for extra in extras)]

    def _coef(self, steps: Array) -> Array:
        """Return what steps in theta add to the coefficients, as (steps, predictors, columns)."""
        coef, reference = self.parameters.coef(steps * self.parameters.unit), self._reference
        if reference is None:
            return coef[:, None]
        return np.delete(coef - coef[:, reference, None], reference, axis=1)

    def _own_coef(self, steps: Array) -> Array:
        """Return `_coef` of what the extras' shifts leave unexplained."""
        return self._coef(steps - steps[:, self.parameters.coefs.stop :] @ self._regression)

    def _moved(self, centre: Array, moves: Array) -> Array:
        """Return the predictors after moves, which are (..., predictors, rows)."""
        if self._reference is None:
            return centre + moves[..., 0, :]
        return centre + np.insert(moves, self._reference, 0, axis=-2)

    def _extras(self, shifts: Array) -> dict[str, Array]:
        """Return the estimated extras by name, after moves in their part of theta."""
        parameters, first = self.parameters, self.parameters.coefs.stop
        theta = self.normal.centre + np.pad(shifts, ((0, 0), (first, 0)))
        values = parameters.values(theta)[:, first:]
        return {name: values[:, span] for name, span in parameters.extra_blocks.spans.items()}


def _monomials(local: Iterable[Array]) -> Array:
    """Stack 1, the coordinates, and their products in pairs."""
    first, *others = local
    products = (a * b for a, b in combinations_with_replacement([first, *others], 2))
    return np.array([np.ones_like(first), first, *others, *products])


@lru_cache(8)
def _stencil(size: int, radius: float) -> tuple[Array, Array, Array]:
    """Return probes in units of the lengths, and two linear maps of the log densities there.

    One gives the quadratic's terms, and the other the remainders over `ControlVariates.cube`.
    """
    grid = np.array(list(product((-1.0, 0.0, 1.0), repeat=size)))
    moving = np.count_nonzero(grid, axis=1)
    # Coordinates move alone and in pairs to fix a quadratic, and all together to strain it most.
    inner, directions = grid[moving <= 2], grid[np.isin(moving, (1, 2, size))]
    radii = np.repeat([radius / 2, radius], len(directions))[:, None]
    outer = np.tile(directions, (2, 1)) * radii
    fit = np.linalg.pinv(_monomials(inner.T).T)
    to_terms = np.c_[fit, np.zeros((len(fit), len(outer)))]
    to_ratios = np.c_[-_monomials(outer.T).T @ fit, np.eye(len(outer))] / radii**3
    return np.r_[inner, outer], to_terms, to_ratios

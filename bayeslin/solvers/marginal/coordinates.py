"""Unbounded coordinates for a covariance, in which a singular one is an ordinary point."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin.objective.multilevel.covariance import GroupPrior

_STEP = 1e-4  # Of finite differences, relative to the coordinates' size.
_LONGEST_TURN = np.pi / 2  # This takes a correlation from 0 to ±1.


class Derivatives(NamedTuple):
    """The derivatives of Σ and its penalty at a point.

    Attributes
    ----------
    changes
        The derivative of Σ in each coordinate.
    chain
        Takes a matrix B to the gradient and the Hessian of tr(B Σ) + penalty.
    """

    changes: Array
    chain: Callable[[Array], tuple[Array, Array]]


@dataclass(frozen=True, eq=False)
class SymmetricRoot:
    """Σ = S², with the free entries of a symmetric S as the coordinates.

    A Cholesky factor loses a coordinate whenever a leading variance vanishes, and optimisers then
    stop at a poor point. A symmetric root favours no order of the columns.
    """

    prior: GroupPrior

    @cached_property
    def _places(self) -> tuple[Array, Array]:
        """The row and the column that each coordinate has in the root."""
        diagonal, (rows, columns) = np.arange(self.prior.width), self.prior.pairs
        return np.concatenate([diagonal, rows]), np.concatenate([diagonal, columns])

    def longest_steps(self, z: Array, noise: float) -> Array:
        """Return how far each coordinate may move at once, given a level's sampling variance."""
        return np.full(len(z), np.abs(z).max() + np.sqrt(noise))

    def root(self, z: Array) -> Array:
        """Return a root of Σ at a batch of coordinates."""
        (rows, columns), width = self._places, self.prior.width
        root = np.zeros((*z.shape[:-1], width, width))
        root[..., rows, columns] = root[..., columns, rows] = z
        return root

    def covariance(self, z: Array) -> Array:
        """Return Σ at a batch of coordinates."""
        root = self.root(z)
        return root @ root.mT

    def penalty(self, z: Array) -> Array:
        """Return minus the log prior."""
        return np.zeros(z.shape[:-1])

    def at(self, covariance: Array) -> Array:
        """Return the coordinates of one Σ."""
        variances, axes = np.linalg.eigh(covariance)
        root = axes * np.sqrt(variances.clip(0)) @ axes.T
        return root[self._places]

    def derivatives(self, z: Array) -> Derivatives:
        """Return the derivatives at one point. The root is linear in the coordinates."""
        axes = self.root(np.eye(len(z)))
        halves = axes @ self.root(z)
        changes = halves + halves.mT
        return Derivatives(changes, partial(self._linear_chain, axes, changes))

    @staticmethod
    def _linear_chain(axes: Array, changes: Array, by_covariance: Array) -> tuple[Array, Array]:
        flat = axes.reshape(len(axes), -1)
        hessian = 2 * (by_covariance @ axes).reshape(flat.shape) @ flat.T
        return changes.reshape(flat.shape) @ by_covariance.ravel(), hessian


class ScalesAndAngles(SymmetricRoot):
    """Each sd is a coordinate's square, and each partial correlation a sine.

    Priors are stated on those, and are not smooth in any root of Σ where an sd vanishes.
    """

    def _parts(self, z: Array) -> tuple[Array, Array]:
        return z[..., : self.prior.width] ** 2, np.sin(z[..., self.prior.width :])

    def longest_steps(self, z: Array, noise: float) -> Array:
        of_sds = super().longest_steps(z[: self.prior.width], noise)
        return np.concatenate([of_sds, np.full(len(z) - len(of_sds), _LONGEST_TURN)])

    def root(self, z: Array) -> Array:
        return self.prior.root(*self._parts(z))

    def penalty(self, z: Array) -> Array:
        return self.prior.penalty(*self._parts(z))

    def at(self, covariance: Array) -> Array:
        inside = covariance + np.diag(1e-12 * covariance.diagonal() + 1e-200)
        sd, correlations = self.prior.decomposed(inside)
        return np.r_[np.sqrt(sd), np.arcsin(correlations.clip(-1, 1))]

    def derivatives(self, z: Array) -> Derivatives:
        """Return the derivatives at one point, by differences.

        Each coordinate moves one row of Λ and one term of the penalty. So a stencil that moves a
        whole column of coordinates at a time serves every row.
        """
        (rows, columns), width = self._places, self.prior.width
        step = _STEP * max(np.abs(z[:width]).max(), 1e-3)
        axes = step * (columns == np.arange(width)[:, None])
        axes = np.vstack([np.zeros(len(z)), axes, -axes])
        roots, up, down = self.root(z + axes[:, None] + axes), 1 + columns, 1 + width + columns
        tangents = (roots[up, 0, rows] - roots[down, 0, rows]) / (2 * step)
        halves = np.eye(width)[rows, :, None] * (tangents @ roots[0, 0].T)[:, None]
        multiples = np.array([1, -1, 2, -2, 0])[:, None, None]
        penalties = self.penalty(z + step * multiples * np.eye(len(z)))
        return Derivatives(
            halves + halves.mT, partial(self._chain, roots, tangents, penalties, step)
        )

    def _chain(
        self, roots: Array, tangents: Array, penalties: Array, step: float, by_covariance: Array
    ) -> tuple[Array, Array]:
        (rows, columns), moved = self._places, roots - roots[0, 0]
        up, down, own = 1 + columns, 1 + self.prior.width + columns, rows[:, None]
        # This is how tr(B Σ) changes as each row of Λ moves alone.
        f = np.vecdot(
            moved, 2 * by_covariance @ roots[0, 0] + by_covariance.diagonal()[:, None] * moved
        )
        across = (f[up] - f[down])[np.arange(len(rows)), :, rows]
        within = across[:, up] - across[:, down]
        within += np.diag(penalties[2] + penalties[3] - 2 * penalties[4])
        between = 2 * by_covariance[own, rows] * (tangents @ tangents.T)
        # Five points along each axis cancel the gradient's error of second order.
        near = f[up, 0, rows] - f[down, 0, rows] + penalties[0] - penalties[1]
        far = f[up, up, rows] - f[down, down, rows] + penalties[2] - penalties[3]
        hessian = np.where(own == rows, within / (2 * step) ** 2, between)
        return (8 * near - far) / (12 * step), hessian


def coordinates_for(prior: GroupPrior) -> SymmetricRoot:
    """Return the coordinates that suit a factor's prior."""
    return ScalesAndAngles(prior) if prior.densities else SymmetricRoot(prior)

"""Unbounded coordinates for a covariance, in which a singular one is an ordinary point."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin.objective.multilevel.covariance import GroupPrior

_STEP = 1e-4  # Of finite differences, relative to the coordinates' size.


@dataclass(frozen=True, eq=False)
class Derivatives:
    """Σ and its penalty on a stencil about a point, from which come their derivatives."""

    covariances: Array
    penalties: Array
    step: float

    @cached_property
    def changes(self) -> Array:
        """The derivative of Σ in each coordinate."""
        size = len(self.covariances) // 2
        return (self.covariances[1 : size + 1, 0] - self.covariances[size + 1 :, 0]) / (
            2 * self.step
        )

    def chain(self, by_covariance: Array) -> tuple[Array, Array]:
        """Return the gradient and the Hessian of tr(by_covariance · Σ) + penalty."""
        moved = self.covariances - self.covariances[0, 0]
        f = np.einsum("abij,ij->ab", moved, by_covariance) + self.penalties
        up, down = slice(1, len(f) // 2 + 1), slice(len(f) // 2 + 1, None)
        second = f[up, up] + f[down, down] - f[up, down] - f[down, up]
        # Five points along each axis cancel the gradient's error of second order.
        first = 8 * (f[up, 0] - f[down, 0]) - (f[up, up] - f[down, down]).diagonal()
        return first / (12 * self.step), second / (2 * self.step) ** 2


@dataclass(frozen=True, eq=False)
class SymmetricRoot:
    """Σ = S², with the free entries of a symmetric S as the coordinates.

    A Cholesky factor loses a coordinate whenever a leading variance vanishes, and optimisers then
    stop at a poor point. A symmetric root favours no order of the columns.
    """

    prior: GroupPrior

    def covariance(self, z: Array) -> Array:
        """Return Σ at a batch of coordinates."""
        prior, (rows, columns) = self.prior, self.prior.pairs
        root = z[..., : prior.width, None] * np.eye(prior.width)
        root[..., rows, columns] = root[..., columns, rows] = z[..., prior.width :]
        return root @ root

    def penalty(self, z: Array) -> Array:
        """Return minus the log prior."""
        return np.zeros(z.shape[:-1])

    def at(self, covariance: Array) -> Array:
        """Return the coordinates of one Σ."""
        variances, axes = np.linalg.eigh(covariance)
        root = axes * np.sqrt(variances.clip(0)) @ axes.T
        return np.r_[root.diagonal(), root[self.prior.pairs]]

    def derivatives(self, z: Array) -> Derivatives:
        """Evaluate Σ and the penalty at z, and one or two steps from it along the axes."""
        step = _STEP * max(np.abs(z[: self.prior.width]).max(), 1e-3)
        axes = step * np.vstack([np.zeros(len(z)), np.eye(len(z)), -np.eye(len(z))])
        stencil = z + axes[:, None] + axes
        return Derivatives(self.covariance(stencil), self.penalty(stencil), step)


class ScalesAndAngles(SymmetricRoot):
    """Each sd is a coordinate's square, and each partial correlation a sine.

    Priors are stated on those, and are not smooth in any root of Σ where an sd vanishes.
    """

    def _parts(self, z: Array) -> tuple[Array, Array]:
        return z[..., : self.prior.width] ** 2, np.sin(z[..., self.prior.width :])

    def covariance(self, z: Array) -> Array:
        root = self.prior.root(*self._parts(z))
        return root @ root.swapaxes(-1, -2)

    def penalty(self, z: Array) -> Array:
        return self.prior.penalty(*self._parts(z))

    def at(self, covariance: Array) -> Array:
        inside = covariance + np.diag(1e-12 * covariance.diagonal() + 1e-200)
        sd, partial = self.prior.decomposed(inside)
        return np.r_[np.sqrt(sd), np.arcsin(partial.clip(-1, 1))]


def coordinates_for(prior: GroupPrior) -> SymmetricRoot:
    """Return the coordinates that suit a factor's prior."""
    return ScalesAndAngles(prior) if prior.densities else SymmetricRoot(prior)

"""Unbounded coordinates for the covariances, and for the coefficients whose spread follows them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg, special

from bayeslin._utils.arrays import Array
from bayeslin.solvers.marginal.coordinates import ScalesAndAngles

_COMPLEX_STEP = 1e-30  # f(x + ih) has the imaginary part h f'(x), with no rounding to speak of.


class LogScales(ScalesAndAngles):
    """Each sd is a coordinate's exponential, and each partial correlation a tanh."""

    def _parts(self, z: Array) -> tuple[Array, Array]:
        return np.exp(z[..., : self.prior.width]), np.tanh(z[..., self.prior.width :])

    def at(self, covariance: Array) -> Array:
        sd, partial = self.prior.decomposed(covariance)
        return np.r_[np.log(sd), np.arctanh(partial)]

    def root(self, z: Array) -> Array:
        """Return Λ at a batch of coordinates."""
        return self.prior.root(*self._parts(z))

    def penalty(self, z: Array) -> Array:
        """Return minus the log prior density of the coordinates, with every constant."""
        prior, (sd, partial) = self.prior, self._parts(z)
        # Under the LKJ prior, each (1 + p) / 2 is an independent Beta(a, a).
        shapes = prior.eta + prior.vine_powers
        constant = sum(np.sum(density.log_constant(True)) for density in prior.densities)
        constant += np.log(prior.sd_unit).sum() - special.betaln(shapes, 0.5).sum()
        jacobian = z[..., : prior.width].sum(-1) + np.log1p(-(partial**2)) @ (1 + prior.vine_powers)
        return prior.penalty(sd, partial) - jacobian - constant

    def pull_back(self, z: Array, by_root: Array) -> Array:
        """Return the gradient of -`penalty` plus a function of Λ whose gradient is `by_root`."""
        prior, (sd, partial) = self.prior, self._parts(z)
        by_log_sd = (by_root * prior.root(sd, partial)).sum(-1) + 1 - sd * prior.sd_gradient(sd)
        if not partial.size:
            return by_log_sd
        steps = 1j * _COMPLEX_STEP * np.eye(prior.size)[prior.width :, None]
        by_angles = np.einsum("acij,cij->ca", self.root(z + steps).imag, by_root) / _COMPLEX_STEP
        return np.hstack([by_log_sd, by_angles - 2 * (prior.eta + prior.vine_powers) * partial])


@dataclass(frozen=True, eq=False)
class Stretch:
    """Widens some coordinates along a few axes as the groups' sds grow.

    With few levels, the intercept's variance is about (sd² + noise) / levels, which makes a funnel
    of its own. Along each axis, the variance is taken to be a constant plus multiples of each sd².

    Attributes
    ----------
    index, centre
        The coordinates that are stretched, and the point that they are stretched about.
    axes, duals
        The axes as rows, and as columns what measures a distance along each.
    sds, log_sd, shares
        The coordinates of the sds, their central values, and the share of the variance along each
        axis that each accounts for there, as (sds, axes).
    """

    index: Array
    centre: Array
    axes: Array
    duals: Array
    sds: Array
    log_sd: Array
    shares: Array

    @classmethod
    def fitted(
        cls, point: Array, index: Array, covariance: Array, growth: dict[int, Array]
    ) -> Self:
        """Fit it at a point, given the covariance's derivative in the log of each of some sd²."""
        among, sds = np.ix_(index, index), np.array(list(growth), int)
        parts = np.reshape([part[among] for part in growth.values()], (len(sds), *[len(index)] * 2))
        total, duals = linalg.eigh(parts.sum(axis=0), covariance[among])
        duals = duals[:, total > 0.05]
        shares = np.einsum("ia,sij,ja->sa", duals, parts, duals).clip(0)
        shares /= np.maximum(shares.sum(axis=0) + 1e-3, 1)
        return cls(index, point[index], duals.T @ covariance[among], duals, sds, point[sds], shares)

    def factors(self, points: Array) -> tuple[Array, Array]:
        """Return the stretch along each axis, and each sd² over its central value."""
        ratios = np.exp(2 * (points[:, self.sds] - self.log_sd))
        return np.sqrt(1 + (ratios - 1) @ self.shares), ratios

    def applied(self, points: Array, power: int = 1) -> Array:
        """Return the points stretched, or with a power of -1 shrunk."""
        along = (points[:, self.index] - self.centre) @ self.duals
        moved = points.copy()
        moved[:, self.index] += along * (self.factors(points)[0] ** power - 1) @ self.axes
        return moved

    def pull_back(self, points: Array, gradient: Array) -> None:
        """Turn a log density's gradient at the stretched points, in place, into that at these."""
        factors, ratios = self.factors(points)
        along = (points[:, self.index] - self.centre) @ self.duals
        by_along = gradient[:, self.index] @ self.axes.T
        gradient[:, self.index] += by_along * (factors - 1) @ self.duals.T
        gradient[:, self.sds] += (by_along * along + 1 / factors) / factors @ self.shares.T * ratios

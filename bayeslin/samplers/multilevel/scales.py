"""Unbounded coordinates for the covariances, and for the coefficients whose spread follows them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg, special

from bayeslin._utils.arrays import Array
from bayeslin.likelihoods.special import log1mexp
from bayeslin.solvers.marginal.coordinates import ScalesAndAngles

LEAST_SHARE = 0.05  # A source of less of a variance is left out of it.
_LEAST_INFORMATION = 1e-6  # Effects are of order 1, so rows that say less say nothing.
_COMPLEX_STEP = 1e-30  # f(x + ih) has the imaginary part h f'(x), with no rounding to speak of.


class LogScales(ScalesAndAngles):
    """Each sd is a coordinate's exponential, and each partial correlation 2 Φ(z) - 1.

    A uniform correlation is then a standard normal z, whose tails are as short as the bulk's.
    """

    def _parts(self, z: Array) -> tuple[Array, Array]:
        return np.exp(z[..., : self.prior.width]), special.erf(
            z[..., self.prior.width :] / np.sqrt(2)
        )

    def at(self, covariance: Array) -> Array:
        sd, partial = self.prior.decomposed(covariance)
        return np.r_[np.log(sd), np.sqrt(2) * special.erfinv(partial)]

    def root(self, z: Array) -> Array:
        """Return Λ at a batch of coordinates."""
        if self.prior.width == 1:
            return np.exp(z)[..., None]
        return self.prior.root(*self._parts(z))

    def penalty(self, z: Array) -> Array:
        """Return minus the log prior density of the coordinates, with every constant."""
        prior, (sd, partial) = self.prior, self._parts(z)
        # Under the LKJ prior, each (1 + p) / 2 is an independent Beta(a, a).
        shapes = prior.eta + prior.vine_powers
        constant = sum(np.sum(density.log_constant(True)) for density in prior.densities)
        constant += np.log(prior.sd_unit).sum() - special.betaln(shapes, 0.5).sum()
        jacobian = z[..., : prior.width].sum(-1) + np.log1p(-(partial**2)) @ prior.vine_powers
        jacobian += _log_erf_derivative(z[..., prior.width :]).sum(-1)
        return prior.penalty(sd, partial) - jacobian - constant

    def pull_back(self, z: Array, by_root: Array) -> Array:
        """Return the gradient of -`penalty` plus a function of Λ whose gradient is `by_root`."""
        prior, (sd, partial) = self.prior, self._parts(z)
        by_log_sd = (by_root * self.root(z)).sum(-1) + 1 - sd * prior.sd_gradient(sd)
        if not partial.size:
            return by_log_sd
        steps = 1j * _COMPLEX_STEP * np.eye(prior.size)[prior.width :, None]
        by_angles = np.einsum("acij,cij->ca", self.root(z + steps).imag, by_root) / _COMPLEX_STEP
        angles = z[..., prior.width :]
        by_partial = -2 * (prior.eta - 1 + prior.vine_powers) * partial / (1 - partial**2)
        return np.hstack(
            [by_log_sd, by_angles + by_partial * np.exp(_log_erf_derivative(angles)) - angles]
        )


def _log_erf_derivative(z: Array) -> Array:
    """Return the log of the derivative of 2 Φ(z) - 1."""
    return (np.log(2 / np.pi) - z**2) / 2


@dataclass(frozen=True, eq=False)
class ScaleMap:
    """Coordinates x for the sds, with sd = noise · sinh(y) and y = -width · log Φ(-x).

    An sd far above the noise in a level's own estimate is nearly normal in its log. One below it
    cannot be told from 0, so its log has a tail that is many times as long as its bulk is wide.
    The sinh stabilises the variance over both ranges, and the second map makes both tails normal.

    Attributes
    ----------
    index
        Where the sds lie in a point.
    noise, width
        For each, a typical level's standard error, and about the posterior sd of y near 0.
    """

    index: Array
    noise: Array
    width: Array

    @classmethod
    def fitted(cls, index: Array, information: Sequence[Array]) -> Self:
        """Fit it to what each level's rows say of the effect that each sd belongs to."""
        information = [each + _LEAST_INFORMATION for each in information]
        levels = np.array([each.sum() ** 2 / (each @ each) for each in information])
        noise = np.array([each.mean() for each in information]) ** -0.5
        return cls(index, noise, (2 / levels) ** 0.25 / 2)

    def applied(self, points: Array) -> Array:
        """Return the points with log sds in the place of x."""
        y, moved = self._argument(points), points.copy()
        moved[:, self.index] = np.log(self.noise / 2) + y + log1mexp(2 * y)
        return moved

    def undone(self, heads: Array) -> Array:
        """Invert `applied`."""
        rise, points = np.arcsinh(np.exp(heads[:, self.index]) / self.noise), heads.copy()
        points[:, self.index] = -special.ndtri_exp(-rise / self.width)
        return points

    def derivatives(self, points: Array) -> Array:
        """Return the derivative of each log sd in its x."""
        return self.width * self._hazard(points) / np.tanh(self._argument(points))

    def pull_back(self, points: Array, gradient: Array) -> None:
        """Turn a log density's gradient at the applied points, in place, into that at these."""
        hazard, y = self._hazard(points), self._argument(points)
        by_argument = gradient[:, self.index] / np.tanh(y) - 2 / np.sinh(2 * y)
        gradient[:, self.index] = (by_argument * self.width + 1) * hazard - points[:, self.index]

    def _argument(self, points: Array) -> Array:
        return -self.width * special.log_ndtr(-points[:, self.index])

    def _hazard(self, points: Array) -> Array:
        """Return φ(x) / Φ(-x), the derivative of y / width."""
        return np.sqrt(2 / np.pi) / special.erfcx(points[:, self.index] / np.sqrt(2))


@dataclass(frozen=True, eq=False)
class Variances:
    """Some variances, each a constant plus multiples of the groups' variances and the noise's.

    Attributes
    ----------
    index, centre, powers
        Each source of variance grows as exp(power · (x - centre)), where x is a head's coordinate.
    shares
        How much of each variance each source accounts for at the centre, as (sources, variances).
    """

    index: Array
    centre: Array
    powers: Array
    shares: Array

    def ratios(self, heads: Array) -> Array:
        """Return each variance over its central value, as (heads, variances)."""
        return 1 - self.shares.sum(axis=0) + self._sources(heads) @ self.shares

    def pull_back(self, heads: Array, by_log_ratios: Array, gradient: Array) -> None:
        """Add what comes through the ratios' logs to a gradient in the heads."""
        by_sources = by_log_ratios / self.ratios(heads) @ self.shares.T
        gradient[:, self.index] += by_sources * self._sources(heads) * self.powers

    def _sources(self, heads: Array) -> Array:
        return np.exp(self.powers * (heads[:, self.index] - self.centre))


@dataclass(frozen=True, eq=False)
class Stretch:
    """Widens some coordinates along a few axes as the groups' sds and the noise grow.

    With few levels, the intercept's variance is about (sd² + noise) / levels, which makes a funnel
    of its own.

    Attributes
    ----------
    index, centre
        The coordinates that are stretched, and the point that they are stretched about.
    axes, duals
        The axes as rows, and as columns what measures a distance along each.
    variances
        The variance along each axis.
    """

    index: Array
    centre: Array
    axes: Array
    duals: Array
    variances: Variances

    @classmethod
    def fitted(
        cls, point: Array, powers: Array, index: Array, covariance: Array, growth: dict[int, Array]
    ) -> Self:
        """Fit it at a point, given the covariance's derivative in the log of each source."""
        among, at = np.ix_(index, index), np.array(list(growth), int)
        parts = np.reshape([part[among] for part in growth.values()], (len(at), *[len(index)] * 2))
        total, duals = linalg.eigh(parts.sum(axis=0), covariance[among])
        duals = duals[:, total > LEAST_SHARE]
        shares = np.einsum("ia,sij,ja->sa", duals, parts, duals).clip(0)
        shares /= np.maximum(shares.sum(axis=0) + 1e-3, 1)
        variances = Variances(at, point[at], powers[at], shares)
        return cls(index, point[index], duals.T @ covariance[among], duals, variances)

    def log_jacobian(self, points: Array) -> Array:
        """Return the log of the volume that the stretch makes. It leaves the scales as they are."""
        return np.log(self.variances.ratios(points)).sum(axis=1) / 2

    def applied(self, points: Array, power: int = 1) -> Array:
        """Return the points stretched, or with a power of -1 shrunk."""
        along = (points[:, self.index] - self.centre) @ self.duals
        moved = points.copy()
        moved[:, self.index] += (
            along * (self.variances.ratios(points) ** (power / 2) - 1) @ self.axes
        )
        return moved

    def pull_back(self, points: Array, gradient: Array) -> None:
        """Turn a log density's gradient at the stretched points, in place, into that at these."""
        factors = np.sqrt(self.variances.ratios(points))
        along = (points[:, self.index] - self.centre) @ self.duals
        by_along = gradient[:, self.index] @ self.axes.T
        gradient[:, self.index] += by_along * (factors - 1) @ self.duals.T
        self.variances.pull_back(points, (by_along * along * factors + 1) / 2, gradient)

"""A distribution that is easy to draw from and as like the posterior as a short pilot can make it.

It starts as the normal at the mode. Gradients then correct its centre and shape, and importance
weights its moments and tails. A small share of very heavy tails always stays, which keeps the
weights bounded when the posterior's tails are heavier than they look.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from math import lgamma
from typing import Any

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin.samplers.target.density import Target
from bayeslin.samplers.target.normal import Normal

# A pilot sample chooses the body's degrees of freedom and its width from this grid.
_TAILS = (2, 4, 8, 16, 40, 150, 2000)
_WIDTHS = (1.0, 1.1, 1.3, 1.7, 2.5)
_CAUCHY_WIDTH = 1.5  # Wider than the body, so that defensive draws start where the body thins out.
_SKEWED_DF, _SKEWED_WIDTH = 3, 2.5  # These reach the long tail of a scale that few rows inform.
_PILOT_WORK = 2e7  # The multiplications that one pilot sample may cost: some milliseconds.
_DRAWS_A_DIMENSION = 100  # So many effective draws fix a covariance to about a tenth.
_NO_WEIGHT = 1e-12  # Draws with less of the weight are left out when tails are compared.
# Refits to gradients stop at the first efficiency, and refits to moments start below the second.
_GRADIENTS_SUFFICE, FAIR_EFFICIENCY = 0.8, 0.6
_GOOD_ENOUGH = 0.95  # An efficiency that refitting could not raise by as much as it costs.


@dataclass(frozen=True)
class Proposal:
    """Student's t about a normal, with `df` and `width`, mixed with a `share` of defensive draws.

    A defensive draw comes from a wide Cauchy. In many dimensions that seldom lands far along any
    one axis, so most of them instead widen only the coordinates `skewed`, if there are any.
    """

    normal: Normal
    skewed: Array
    df: float = 150
    width: float = 1.0
    share: float = 0.15

    @cached_property
    def _axes(self) -> Array:
        """An orthonormal basis of the whitened directions that move the skewed coordinates."""
        return np.linalg.qr(self.normal.root[:, self.skewed])[0]

    @property
    def _cauchy_share(self) -> float:
        return 0.25 if len(self.skewed) else 1.0

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        """Return whitened draws."""
        z, kind = (
            rng.standard_normal((count, len(self.normal.centre))),
            rng.random(count) / self.share,
        )
        cauchy, widened = kind < self._cauchy_share, (self._cauchy_share <= kind) & (kind < 1)
        scale = self.width * np.sqrt(self.df / rng.chisquare(self.df, count))
        scale[cauchy] = _CAUCHY_WIDTH / np.abs(rng.standard_normal(cauchy.sum()))
        scale[widened] = 1
        stretch = _SKEWED_WIDTH * np.sqrt(
            _SKEWED_DF / rng.chisquare(_SKEWED_DF, (widened.sum(), 1))
        )
        z[widened] += (stretch - 1) * (z[widened] @ self._axes) @ self._axes.T
        return z * scale[:, None]

    def log_density(self, z: Array) -> Array:
        """Return the log density of whitened draws."""
        square = np.einsum("ij,ij->i", z, z)
        body = np.log1p(-self.share) + _log_student(square, z.shape[1], self.df, self.width)
        return np.logaddexp(body, np.log(self.share) + self.log_defence(z, square))

    def log_defence(self, z: Array, square: Array) -> Array:
        """Return the defensive part's log density, given the draws' squared lengths too."""
        size, few = z.shape[1], len(self.skewed)
        cauchy = np.log(self._cauchy_share) + _log_student(square, size, 1, _CAUCHY_WIDTH)
        if not few:
            return cauchy
        inside = np.sum((z @ self._axes) ** 2, axis=1)
        others = (inside - square - (size - few) * np.log(2 * np.pi)) / 2
        widened = (
            np.log1p(-self._cauchy_share)
            + _log_student(inside, few, _SKEWED_DF, _SKEWED_WIDTH)
            + others
        )
        return np.logaddexp(cauchy, widened)

    def sample(self, target: Target, rng: np.random.Generator, count: int) -> "WeightedDraws":
        """Draw and score `count` points, in one pass over the data."""
        z = self.draw(rng, count)
        points = self.normal.at(z)
        log_target = target.log_density(points)
        return WeightedDraws(self, z, points, log_target, log_target - self.log_density(z))


@dataclass(frozen=True)
class WeightedDraws:
    """Scored draws. The weights leave out the constant `Normal.log_volume`."""

    proposal: Proposal
    z: Array
    points: Array
    log_target: Array
    log_weights: Array

    @cached_property
    def weights(self) -> Array:
        """The importance weights, summing to 1."""
        weights = np.nan_to_num(np.exp(self.log_weights - self.log_weights.max()), nan=1)
        return weights / weights.sum()

    @cached_property
    def best(self) -> tuple[float, Proposal]:
        """The efficiency 1 / E_p[p / q] of the best tails q about the same normal, and that q."""
        live, weights = self.weights > _NO_WEIGHT, self.weights[self.weights > _NO_WEIGHT]
        z, proposal = self.z[live], self.proposal
        square = np.einsum("ij,ij->i", z, z)
        # The weights' mean estimates the posterior's normalising constant.
        log_p = self.log_target[live] - self.log_weights[live] + np.log(weights * len(self.z))
        defence, options = np.exp(proposal.log_defence(z, square) - log_p), []
        for df, width in product(_TAILS, _WIDTHS):
            # Heavier tails, or skewed coordinates, are signs that more defence is needed.
            share = 0.01 + 0.2 / df + 0.03 * bool(len(proposal.skewed))
            body = np.exp(_log_student(square, z.shape[1], df, width) - log_p)
            options.append(
                (weights @ (1 / ((1 - share) * body + share * defence)), df, width, share)
            )
        spread, df, width, share = min(options)
        # Few heavy weights make that estimate hopeful, and their own effective number says so.
        seen = 1 / (weights @ weights * len(self.z) * (1 - proposal.share))
        efficiency = float(np.nan_to_num(min(1 / spread, 1.5 * seen, 1)))
        return efficiency, replace(proposal, df=df, width=width, share=share)

    @property
    def efficiency(self) -> float:
        """The share of the best proposal's draws that would count as independent ones."""
        return self.best[0]


def tune(target: Target, rng: np.random.Generator) -> WeightedDraws:
    """Return the pilot sample of the best normal found. Its `best` holds the proposal to use."""
    ample = np.clip(_DRAWS_A_DIMENSION * len(target), 1024, 4096)
    count = int(np.clip(_PILOT_WORK / target.work, 256, ample))
    return by_moments(target, _by_gradients(target, count, rng), rng)


def _by_gradients(target: Target, count: int, rng: np.random.Generator) -> WeightedDraws:
    """Refit each normal to the gradients at its draws, while the efficiency rises by a fifth."""
    best = latest = Proposal(target.first_guess, target.skewed).sample(target, rng, count)
    for attempt in range(4 if best.efficiency < _GOOD_ENOUGH else 0):
        normal = _follow_gradients(target, latest.proposal.normal, rng)
        if normal is None:
            break
        latest = Proposal(normal, target.skewed).sample(target, rng, count)
        gain = latest.efficiency / max(best.efficiency, 1e-9)
        # The efficiency is noisy, so a refit that seems only slightly worse is preferred.
        best = latest if gain > 0.97 else best
        if (
            best.efficiency > _GRADIENTS_SUFFICE
            or (gain < 1.2 and attempt)
            or len(target) > count / 2
        ):
            break
    return best


def by_moments(target: Target, best: WeightedDraws, rng: np.random.Generator) -> WeightedDraws:
    """Refit each normal to the weighted draws of the last, while there are enough to learn from."""
    latest, fewest, most = best, len(best.z), 4 * len(best.z)
    for attempt in range(3):
        if not 3 * len(target) / most < best.efficiency < FAIR_EFFICIENCY:
            break
        normal = latest.proposal.normal.matching_moments(latest.z, latest.weights)
        count = int(np.clip(_DRAWS_A_DIMENSION * len(target) / best.efficiency, fewest, most))
        proposal = Proposal(normal, target.skewed, min(latest.best[1].df, 16))
        latest = proposal.sample(target, rng, count)
        gain = latest.efficiency / best.efficiency
        best = latest if gain > 0.9 else best
        if gain < 1.1 and attempt:
            break
    return best


def _follow_gradients(target: Target, normal: Normal, rng: np.random.Generator) -> Normal | None:
    """Refit the normal to the gradients at mirrored pairs of its draws, if they are finite."""
    size = len(target)
    pairs = size + int(np.clip(_PILOT_WORK / target.work / 8, 14, 200))
    half = np.linalg.qr(rng.standard_normal((pairs, size)))[0] * np.sqrt(pairs)
    z = np.r_[half, -half]
    gradients = target.gradient(normal.at(z))
    if not np.abs(gradients).max() < 1e100:
        return None
    return normal.matching_gradients(z, gradients, caution=0)


def _log_student(square: Array, size: int, df: float, width: float) -> Any:
    """Return the log density of a spherical t in `size` dimensions, at these squared radii."""
    constant = lgamma((df + size) / 2) - lgamma(df / 2) - size / 2 * np.log(np.pi * df * width**2)
    return constant - (df + size) / 2 * np.log1p(square / (df * width**2))

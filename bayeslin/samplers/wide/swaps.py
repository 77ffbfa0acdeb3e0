"""Moves that trade one coefficient against all the others, and leave every predictor as it is.

Under a heavy-tailed prior, a coefficient that the data pull far out holds its own variance up, and
Gibbs sampling moves the pair slowly. These moves need no variance, and no likelihood.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin.samplers import hmc

_MOST_SWAPS, _MOST_EACH = 24, 6  # So many in all cost about a third as much as a trajectory.
# A swap multiplies a coefficient's autocorrelation by about the first. The second is their aim.
_SWAP_AUTOCORRELATION, _SLOW = 0.75, 0.3
_STEP = 2.0  # A random walk's best step, in sds, less a little for the other coefficients' prior.


@dataclass(frozen=True)
class Swaps:
    """Random walks along `directions`, as (swaps, predictors, columns), all with A w = 0."""

    directions: Array

    @classmethod
    def fitted(cls, A: Array, variance: Array, w: Array) -> "Swaps":
        """Aim at the entries that move slowest in w, as (chains, steps, predictors, columns)."""
        spread, autocorrelation = w.std(axis=(0, 1)), hmc.autocorrelations(w)
        wanted = np.log(np.fmax(autocorrelation, _SLOW) / _SLOW) / -np.log(_SWAP_AUTOCORRELATION)
        claims = wanted[..., None] - np.arange(1, _MOST_EACH + 1)
        best = np.argsort(-claims, axis=None)[: min(_MOST_SWAPS, np.sum(claims > 0))]
        predictor, column, _ = np.unravel_index(best, claims.shape)
        directions = np.zeros((len(best), *variance.shape))
        for own in np.unique(predictor):
            sd, at = np.sqrt(variance[own]), np.flatnonzero(predictor == own)
            seen = np.linalg.qr((A * sd).T)[0]
            unseen = (column[at, None] == np.arange(len(sd))) - seen[column[at]] @ seen.T
            directions[at, own] = unseen * sd * (spread[own] / sd)[column[at], None]
        return cls(directions)

    def move(self, w: Array, penalty: Callable[[Array], Array], rng: np.random.Generator) -> Array:
        """Return w after a Metropolis step along each direction, under minus a log prior."""
        w, current = w.copy(), penalty(w)
        for direction in self.directions:
            trial = w + _STEP * rng.standard_normal((len(w), 1, 1)) * direction
            proposed = penalty(trial)
            moved = hmc.accept(proposed - current, rng)
            w[moved], current[moved] = trial[moved], proposed[moved]
        return w

"""The Gaussian prior on one factor's effects, u = Λ b with b standard normal, and the prior on Λ.

Everything here is in standardised columns, in which each entry of u is of order 1. `basis` leads
back to the columns as the user gave them.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin.data.design.grouping import Grouping
from bayeslin.priors.base import Density


@dataclass(frozen=True, eq=False)
class GroupPrior:
    """The covariance Σ = Λ Λ' that all the levels of a factor share.

    Its parameters are the standard deviations and then the partial correlations of each block,
    which may each take any value in [-1, 1] (Lewandowski, Kurowicka and Joe, 2009).

    Attributes
    ----------
    grouping
        The factor and its columns.
    terms, blocks
        As the grouping has them, or with several classes, repeated for each but the reference.
    basis
        The matrix that turns standardised effects into those of the columns as given.
    densities
        The prior on each standard deviation, or none at all for the likelihood alone.
    sd_unit
        What each standard deviation is multiplied by before its prior applies.
    eta
        The LKJ prior's concentration: the density of a correlation matrix R is det(R)^(eta - 1).
    as_given
        Whether the priors are on the columns as given, so that `basis` only scales them.
    """

    grouping: Grouping
    terms: tuple[str, ...]
    blocks: tuple[tuple[int, ...], ...]
    basis: Array
    densities: tuple[Density, ...]
    sd_unit: Array
    eta: float
    as_given: bool

    @property
    def name(self) -> str:
        """The factor's name."""
        return self.grouping.name

    @property
    def width(self) -> int:
        """The number of effects of one level."""
        return len(self.terms)

    @property
    def levels(self) -> int:
        """The number of levels."""
        return len(self.grouping.levels)

    @cached_property
    def pairs(self) -> tuple[Array, Array]:
        """The row and the column of each free entry below the diagonal of Σ."""
        pairs = [(i, j) for block in self.blocks for j, i in combinations(block, 2)]
        rows, columns = np.array(pairs, int).reshape(-1, 2).T
        return rows, columns

    @property
    def size(self) -> int:
        """The number of parameters of Σ."""
        return self.width + len(self.pairs[0])

    @property
    def reported_sizes(self) -> tuple[int, int, int]:
        """The numbers of sds, of correlations and of effects that `report` gives."""
        return self.width, self.width**2 * (self.size > self.width), self.width * self.levels

    @cached_property
    def vine_powers(self) -> Array:
        """The a in the Jacobian Π (1 - p²)^a from the partial correlations p to the plain ones."""
        return np.array(
            [
                (len(block) - 2 - block.index(j)) / 2
                for block in self.blocks
                for j, _ in combinations(block, 2)
            ]
        )

    def root(self, sd: Array, partial: Array) -> Array:
        """Return the lower triangular Λ, as (..., width, width). The arguments may be complex."""
        angles = np.zeros((*sd.shape, self.width), sd.dtype) + np.eye(self.width)
        angles[(..., *self.pairs)] = partial
        # Each entry of a row takes its share of the length that those before it have left.
        angles[..., 1:] *= np.sqrt(np.cumprod(1 - angles[..., :-1] ** 2, axis=-1))
        return sd[..., None] * angles

    def decomposed(self, covariance: Array) -> tuple[Array, Array]:
        """Invert `root`, for one positive definite Σ."""
        sd = np.sqrt(covariance.diagonal())
        unit_rows = np.linalg.cholesky(covariance) / sd[:, None]
        left = np.cumsum(unit_rows[:, ::-1] ** 2, axis=1)[:, ::-1]
        return sd, unit_rows[self.pairs] / np.sqrt(left[self.pairs])

    def penalty(self, sd: Array, partial: Array) -> Array:
        """Return minus the log prior density of the sds and correlations, without its constant."""
        total = np.zeros(sd.shape[:-1])
        for at, density in enumerate(self.densities):
            total += density.penalty(sd[..., at, None] * self.sd_unit[at])[..., 0]
        if self.eta != 1:
            total -= (self.eta - 1) * np.log1p(-(partial**2)).sum(axis=-1)
        return total

    def sd_gradient(self, sd: Array) -> Array:
        """Return the derivative of `penalty` in the standard deviations."""
        gradient = np.zeros_like(sd)
        for at, density in enumerate(self.densities):
            gradient[..., at] = density.gradient(sd[..., at, None] * self.sd_unit[at])[..., 0]
        return gradient * self.sd_unit

    def report(self, covariance: Array, effects: Array) -> Array:
        """Return the sds, any correlations and the effects, all for the columns as given.

        The arguments are (..., width, width) and (..., width · levels).
        """
        batch = covariance.shape[:-2]
        given = self.basis @ covariance @ self.basis.T
        sd = np.sqrt(np.maximum(np.einsum("...ii->...i", given), 0))
        parts = [sd]
        if len(self.pairs[0]):  # A correlation with an effect that does not vary is given as 0.
            scale = sd[..., None] * sd[..., None, :]
            corr = np.divide(given, scale, out=np.zeros_like(given), where=scale > 0).clip(-1, 1)
            np.einsum("...ii->...i", corr)[...] = 1
            parts.append(corr.reshape(*batch, -1))
        effects = self.basis @ effects.reshape(*batch, self.width, self.levels)
        return np.concatenate([*parts, effects.reshape(*batch, -1)], axis=-1)

"""Normal observations that stand in for the rows that pin their predictors.

They only shape the metric: a poor fit costs time, and never accuracy.
"""

from dataclasses import dataclass, replace

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin.samplers.wide.latent import LatentModel

# A row gets a site if its precision is this many times the prior's. Where the variances change,
# sites cost a factorisation at every step, so some row must reach the second ratio.
_STIFF, _VERY_STIFF = 0.1, 100
_LEAST_ELASTICITY = 0.25  # A scale's is 1, and a precision's is -1/2.


@dataclass(frozen=True)
class Sites:
    """The entries `rows` of x are as if observed at `means`, with precisions `roots`².

    Attributes
    ----------
    rows, means, roots
        The last two are (chains, predictors, sites), or have one entry for all the chains.
    column, level, elasticity
        If an extra sets the rows' noise, it is in this column of w. The sites' sds are then those
        of `roots` times exp(elasticity · (extra - level)), and only Metropolis moves that extra.
    """

    rows: Array
    means: Array
    roots: Array
    column: int | None = None
    level: float = 0.0
    elasticity: float = 0.0

    @classmethod
    def fitted(cls, model: LatentModel, w: Array, variance: Array, costly: bool) -> "Sites":
        """Fit to draws of w, given the prior's mean variance and whether sites are `costly`."""
        x, rows = w @ model.matrix.T, len(model.rows)
        # Quartiles ignore the rare visits to a wall, such as a separated row's, where the mean
        # curvature would be far above what the row's spread implies.
        both = np.array([x, model.gradient(x)])[..., :rows]
        low, (eta, score), high = np.quantile(both, [0.25, 0.5, 0.75], axis=1)
        precision = np.nan_to_num((high - low)[1] / (high - low)[0], posinf=0)
        stiffness = np.min(precision * (variance @ model.matrix[:rows].T ** 2), axis=0)
        at = np.flatnonzero((stiffness > _STIFF) & (not costly or stiffness.max() > _VERY_STIFF))
        means = (eta + score / precision)[None, :, at]
        sites = cls(at, means, np.sqrt(precision[None, :, at]))
        columns = model.place[model.problem.parameters.logged[: len(model.place)]]
        if not (len(at) and len(columns)):
            return sites
        # A residual over its score is the noise's variance. Regress its log on the logged extras.
        ratios = np.abs((x[..., at] - means) / both[1][..., at])
        log_sd, extras = np.log(np.nanmedian(ratios, axis=(1, 2))) / 2, w[:, 0, columns]
        covariances = (log_sd - log_sd.mean()) @ extras / len(w)
        best = np.argmax(np.abs(covariances) / extras.std(axis=0))
        elasticity, level = covariances[best] / extras[:, best].var(), np.median(extras[:, best])
        if not abs(elasticity) > _LEAST_ELASTICITY:
            return sites
        return replace(
            sites, column=columns[best], level=level, elasticity=np.clip(elasticity, -1, 1)
        )

    def at(self, w: Array) -> "Sites":
        """Return the sites of each chain."""
        if self.column is None:
            return self
        distance = w[..., [self.column]] - self.level
        return replace(self, roots=self.roots * np.exp(-self.elasticity * distance))

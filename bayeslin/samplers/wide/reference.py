"""The normal that a latent Gaussian model would have if its likelihood were Gaussian.

The prior is w ~ Normal(centre, V), and some entries of x = A w are taken as observed with noise.
With K = A V A' and G the inverse of K + noise on those entries, the covariance is V - V A' G A V.
Nothing larger than rows × rows is ever formed (Bhattacharya, Chakraborty and Mallick, 2016).
"""

import numpy as np
from scipy.linalg import lapack

from bayeslin._utils.arrays import Array, slices
from bayeslin._utils.threads import parallel_map
from bayeslin.data.design.matrix import Design
from bayeslin.samplers.wide.sites import Sites

_CHUNK = 1 << 17  # The entries of the chains' scaled copies of A that stay in the cache together.


class Reference:
    """One normal for each chain, or one for all if `variance` has a first axis of length 1.

    Attributes
    ----------
    mean, mean_in_x
        The means of w and of x.
    spread
        The sum of the variances of x.
    log_evidence
        The log of the prior's mean of exp(-Σ roots² (x - means)² / 2).
    """

    def __init__(self, A: Design, centre: Array, variance: Array, sites: Sites) -> None:
        self.A, self.variance, self.sites, self.sd = A, variance, sites, np.sqrt(variance)
        self._seen = A.take(sites.rows)
        self.precision = 1 / np.where(variance > 0, variance, np.inf)
        roots = np.broadcast_to(sites.roots, (len(variance), *sites.roots.shape[1:]))
        shares = slices(len(variance), max(1, _CHUNK // A.matrix.size))
        # With columns of size 1, nothing overflows in single precision, whatever the data's units.
        size = np.abs(A.dense()).max(axis=0, initial=1e-100)
        dtype = float if len(sites.rows) else np.float32  # Without sites, nothing is taken from K.
        matrix, sd = (A.dense() / size).astype(dtype), (self.sd * size).astype(dtype)
        each = parallel_map(lambda at: _factor(matrix, sites.rows, roots[at], sd[at]), shares)
        parts = zip(*each, strict=True)
        self._covariance, self._root, self._gain = map(np.concatenate, parts)
        self.spread = np.einsum("ckii->c", self._covariance, dtype=float)
        misfit = _times(self._root, sites.roots * sites.means - self._at_sites(centre))
        self.mean = self._pulled(centre, -misfit)
        self.mean_in_x = A.matvec(self.mean)
        log_det = np.log(np.einsum("ckii->cki", self._root))
        self.log_evidence = np.sum(log_det - misfit**2 / 2, axis=(1, 2))

    def noise(self, rng: np.random.Generator, count: int) -> tuple[Array, Array]:
        """Return standard normals for the prior and for the sites."""
        shapes = self.variance.shape[1:], self.sites.roots.shape[1:]
        prior, sites = (rng.standard_normal((count, *shape)) for shape in shapes)
        return prior, sites

    def deviation(self, prior: Array, sites: Array) -> Array:
        """Return w less its mean, from `noise`: a draw of the prior, fitted to noisy sites."""
        w = self.sd * prior
        return self._pulled(w, _times(self._root, self._at_sites(w) + sites))

    def noise_given(self, w: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """Draw the `noise` from among those that give w."""
        prior, sites = self.noise(rng, len(w))
        gap = w - self.mean - self.deviation(prior, sites)
        return prior + gap * self.sd * self.precision, sites - self._at_sites(gap)

    def square(self, deviation: Array, in_x: Array) -> Array:
        """Return the squared Mahalanobis length of a deviation in w, given its product with A."""
        at_sites = self.sites.roots * in_x[..., self.sites.rows]
        square = np.vecdot(deviation * self.precision, deviation) + np.vecdot(at_sites, at_sites)
        return square.sum(axis=-1)

    def move_in_w(self, force: Array) -> Array:
        """Return the covariance of w and x, times a force on x."""
        left = force.astype(float)
        left[..., self.sites.rows] -= self._on_sites(_times(self._gain, left))
        return self.variance * self.A.rmatvec(left)

    def move_in_x(self, force: Array) -> Array:
        """Return the covariance of x times a force, in single precision."""
        return _times(self._covariance, force)

    def _at_sites(self, w: Array) -> Array:
        return self.sites.roots * self._seen.matvec(w)

    def _on_sites(self, whitened: Array) -> Array:
        """Return S R' times a vector."""
        return self.sites.roots * _times(self._root.mT, whitened)

    def _pulled(self, w: Array, whitened: Array) -> Array:
        """Return w less V A' S R' times a vector on the sites."""
        if not len(self.sites.rows):
            return w
        return w - self.variance * self._seen.rmatvec(self._on_sites(whitened))


def _factor(A: Array, rows: Array, roots: Array, sd: Array) -> tuple[Array, Array, Array]:
    """Return the covariance of x in single precision, R, and R S K.

    S holds the sites' roots, and R inverts the Cholesky factor of I + S K S, so G = S R' R S.
    """
    scaled = A * sd[..., None, :]
    kernel = scaled @ scaled.mT
    gain = kernel[..., rows, :] * roots[..., None]
    root = gain[..., rows] * roots[..., None, :] + np.eye(len(rows))
    if len(rows):
        for at in np.ndindex(sd.shape[:2]):
            lower, failed = lapack.dpotrf(root[at], lower=True)
            root[at] = np.nan if failed else lapack.dtrtri(lower, lower=True)[0]
        gain = root @ gain
        kernel -= gain.mT @ gain
    return kernel.astype(np.float32, copy=False), root, gain


def _times(matrices: Array, vectors: Array) -> Array:
    """Multiply each chain's vectors by its matrices, or by the ones that all chains share."""
    if len(matrices) == 1:
        return (vectors.swapaxes(0, 1) @ matrices[0].mT).swapaxes(0, 1)
    return (matrices @ vectors[..., None])[..., 0]

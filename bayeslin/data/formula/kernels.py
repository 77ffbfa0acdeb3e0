"""Kernels as explicit features, so that a linear solver fits a kernel model unchanged.

With landmarks L and K(L, L) = U S U', the features Phi(x) = K(x, L) U S^(-1/2) satisfy
Phi(x) Phi(z)' = K(x, z) whenever x or z is a landmark. If every training row is a landmark the fit
is the kernel machine's own; otherwise it is Nystrom's approximation.

Away from the landmarks, |Phi(x)|^2 falls short of K(x, x). The root of that remainder is one more
feature, which is zero on the training rows. Its coefficient therefore keeps its prior, whatever the
prior and the likelihood are, and adds to a new row just the variance that a Gaussian process has
there.
"""

from dataclasses import dataclass
from math import comb

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin.errors import DataError
from bayeslin.limits import require_memory

KINDS = ("rbf", "polynomial", "linear")
# Up to 2,000 distinct rows, whose eigenvectors take about a second, all are landmarks.
EXACT_ROWS = 2_000
NYSTROM_RANK = 500  # This many landmarks are drawn from more rows than that.
_BLOCK_ROWS = 2_048  # The kernel is evaluated on so many rows at a time, to bound its memory.
_ROUNDING = 16 * np.finfo(float).eps  # Relative to the largest, a smaller eigenvalue is zero.


def squared_distances(points: Array, others: Array) -> Array:
    """Return |x - z|^2 for every pair of rows, from differences, so no offset cancels digits."""
    from scipy.spatial.distance import cdist

    return np.asarray(cdist(points, others, "sqeuclidean"))


@dataclass(frozen=True)
class Kernel:
    """One of exp(-gamma |x - z|^2), (gamma x.z + coef0)^degree and x.z, as in scikit-learn.

    `gamma` defaults to one over the number of columns.
    """

    kind: str = "rbf"
    gamma: float | None = None
    degree: int = 3
    coef0: float = 1.0

    def __call__(self, points: Array, others: Array) -> Array:
        """Return the kernel between every pair of rows."""
        pairs = squared_distances(points, others) if self.kind == "rbf" else points @ others.T
        return self._of(pairs, points.shape[1])

    def diagonal(self, points: Array) -> Array:
        """Return the kernel between each row and itself."""
        pairs = np.zeros(len(points)) if self.kind == "rbf" else np.square(points).sum(axis=1)
        return self._of(pairs, points.shape[1])

    def dimension(self, columns: int) -> float:
        """Return how many features reproduce the kernel everywhere."""
        if self.kind == "polynomial":
            return comb(columns - (self.coef0 == 0) + self.degree, self.degree)
        return columns if self.kind == "linear" else np.inf

    def _of(self, pairs: Array, columns: int) -> Array:
        """Return the kernel, given squared distances for "rbf" and else inner products."""
        gamma = 1 / columns if self.gamma is None else self.gamma
        if self.kind == "rbf":
            return np.asarray(np.exp(-gamma * pairs))
        return pairs if self.kind == "linear" else (gamma * pairs + self.coef0) ** self.degree


@dataclass(frozen=True)
class KernelMap:
    """The feature map Phi(x) = K(x, landmarks) @ projection."""

    kernel: Kernel
    landmarks: Array
    projection: Array

    @classmethod
    def learn(cls, kernel: Kernel, points: Array, rank: int | None = None) -> "KernelMap":
        """Learn the map from a matrix with one row a point, using at most `rank` landmarks."""
        if kernel.kind == "linear" and (rank is None or rank >= points.shape[1]):
            identity = np.eye(points.shape[1])  # Phi(x) = x is exact for any number of rows.
            return cls(kernel, identity, identity)
        landmarks = np.unique(points, axis=0)  # Sorting removes any effect of row order.
        if rank is None:
            rank = EXACT_ROWS if len(landmarks) <= EXACT_ROWS else NYSTROM_RANK
        if rank < len(landmarks):
            landmarks = np.random.default_rng(0).choice(landmarks, rank, replace=False)
        require_memory(40 * len(landmarks) ** 2, "The kernel matrix", "Give a smaller rank=.")
        gram = kernel(landmarks, landmarks)
        if not np.isfinite(gram).all() or not gram.any():
            raise DataError("The kernel overflows or is zero. Wrap its columns in scale().")
        spectrum, vectors = np.linalg.eigh(gram)
        real = np.flatnonzero(spectrum > _ROUNDING * spectrum[-1])[::-1]
        return cls(kernel, landmarks, vectors[:, real] / np.sqrt(spectrum[real]))

    def __call__(self, points: Array) -> Array:
        """Return the features, one row a point."""
        shape = len(points), self.projection.shape[1]
        require_memory(8 * shape[0] * shape[1], "The kernel's features", "Give a smaller rank=.")
        features = np.empty(shape, order="F")
        for start in range(0, len(points), _BLOCK_ROWS):
            rows = slice(start, start + _BLOCK_ROWS)
            features[rows] = self.kernel(points[rows], self.landmarks) @ self.projection
        return features

    def with_remainder(self, points: Array, *, training: bool) -> Array:
        """Return the features and the remainder's root, unless they leave no remainder anywhere."""
        features = self(points)
        if features.shape[1] >= self.kernel.dimension(points.shape[1]):
            return features
        remainder = self.kernel.diagonal(points) - np.einsum("ij,ij->i", features, features)
        root = np.zeros(len(points)) if training else np.sqrt(remainder.clip(min=0))
        return np.vstack([features.T, root]).T

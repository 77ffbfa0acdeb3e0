"""A normal approximation that is dense in a few coordinates and linear in the many others."""

from dataclasses import dataclass, replace

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin.samplers.target.normal import Normal


@dataclass(frozen=True)
class ArrowNormal:
    """A normal whose later coordinates are independent, given the leading ones.

    Attributes
    ----------
    head
        The distribution of the leading coordinates.
    centre, slopes, sd
        The others' mean, their regression on the head's whitened coordinates, and what is left.
    """

    head: Normal
    centre: Array
    slopes: Array
    sd: Array

    def at(self, z: Array) -> Array:
        """Return the points with whitened coordinates z."""
        return np.r_[self.head.centre, self.centre] + self.stretch(z)

    def stretch(self, z: Array) -> Array:
        """Return the move in the points that a move in z makes."""
        head, tail = np.split(z, [len(self.slopes)], axis=-1)
        return np.hstack([self.head.stretch(head), head @ self.slopes + tail * self.sd])

    def pull_back(self, gradient: Array) -> Array:
        """Turn a gradient in the points into one in z."""
        head, tail = np.split(gradient, [len(self.slopes)], axis=-1)
        return np.hstack([self.head.pull_back(head) + tail @ self.slopes.T, tail * self.sd])

    def matching_gradients(self, points: Array, gradients: Array) -> "ArrowNormal":
        """Return the normal whose log density has gradients most like these.

        Under it, a later coordinate plus its variance times its gradient is exactly its mean given
        the head. That sum has far less noise to regress on than the coordinate alone has.
        """
        size = len(self.slopes)
        (head, tail), (by_head, by_tail) = (np.split(a, [size], 1) for a in (points, gradients))
        z = self.head.whiten(head)
        if not tail.size:
            return replace(self, head=self.head.matching_gradients(z, by_head, size / len(z)))
        sd = np.sqrt((tail - z @ self.slopes).std(axis=0) / by_tail.std(axis=0)).clip(0.1, 10)
        means, centred = tail + sd**2 * by_tail, z - z.mean(axis=0)
        gram = centred.T @ centred + size * np.eye(size)
        slopes = np.linalg.solve(gram, centred.T @ means)
        # Each slope is shrunk by the share of its row's spread that is only noise.
        noise = (means - centred @ slopes).var(axis=0).mean() * np.linalg.inv(gram).diagonal()
        slopes *= np.clip(1 - noise / np.mean(slopes**2, axis=1), 0, 1)[:, None]
        by_points = np.linalg.solve(self.head.root, slopes)
        fitted = self.head.matching_gradients(z, by_head + by_tail @ by_points.T, size / len(z))
        centre = means.mean(axis=0) + (fitted.centre - head.mean(axis=0)) @ by_points
        return ArrowNormal(fitted, centre, fitted.root @ by_points, sd)

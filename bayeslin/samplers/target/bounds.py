"""Unbounded coordinates for the bounded entries of theta, and for the gaps between thresholds.

The distance from a bound is knee · softplus(x), which is a log scale below the knee and a linear
one above it. Between two bounds W knees apart it is knee · (softplus(x) - softplus(x - W)), which
tends to the logistic curve as W falls. A coefficient's knee is near its sd, so a posterior that is
normal away from its bounds stays so. An extra's is far away, since its tail can be heavy.

Those maps would bend a ridge between an extra and the coefficients, as between Weibull's shape and
the intercept. So the coefficients are measured from their regression on c · log(1 + extra / c),
which keeps volumes. For a share c is -1, since the data fixes (1 - share) · exp(eta). For the rest
it is large if the ridge is straight or the extra well determined, and otherwise 1, as for a
dispersion with a long tail.
"""

import numpy as np
from scipy.special import expit, log_expit

from bayeslin._utils.arrays import Array
from bayeslin.objective.box import Box
from bayeslin.objective.problem import Problem
from bayeslin.samplers.target.normal import Normal

_CLEAR_OF_BOUND = 8.0  # A coordinate this many sds from its bound never meets it, so needs no map.
_CLEAR_OF_STATED = 1e4  # A skewed or a learnt prior can carry it much further than the normal says.
_COEF_KNEE, _EXTRA_KNEE = 0.5, 100  # The knees, in sds.
_SHARE_KNEE = 1e8  # So far beyond a share's range that its map is the logistic curve.
_STRAIGHT = 1e12  # At this c, c · log(1 + extra / c) is the extra itself.


class Bounds:
    """The map from unbounded points to theta, fitted to a normal approximation in theta.

    Attributes
    ----------
    guess
        That approximation, carried over to the points.
    """

    def __init__(self, problem: Problem, near: Normal) -> None:
        parameters, shares = problem.parameters, problem.parameters.shares
        self._ordered = [
            parameters.spans[e.name] for e in parameters.extras if e.support == "ordered"
        ]
        centre, root, lower = near.centre.copy(), near.root.copy(), problem.box.lower.copy()
        for span in self._ordered:
            centre[span] = np.diff(centre[span], prepend=0)
            root[:, span] = np.diff(root[:, span], prepend=0)
            lower[span][1:] = 0
        box = Box(lower, np.minimum(problem.box.upper, np.where(shares, 1, np.inf)))
        sd, first = np.linalg.norm(root, axis=0), parameters.coefs.stop

        self._coefs = parameters.coefs
        self._leaders = at = first + np.flatnonzero(parameters.bounded[first:])
        self._bend = np.where(shares[at], -1, np.maximum(centre[at] ** 2 / sd[at], 1))
        straight = [parameters.spans[e.name].start for e in parameters.extras if e.straight_ridge]
        self._bend[np.isin(at, straight)] = _STRAIGHT
        lead, derivative = self._lead(centre)
        self._follow = np.linalg.lstsq(root[:, at] * derivative, root[:, :first])[0]
        self._follow[:, box.bounded[:first]] = 0  # The shear would carry these across their bounds.
        centre[:first] -= lead @ self._follow
        root[:, :first] -= root[:, at] * derivative @ self._follow

        above, below = centre - box.lower, box.upper - centre
        stated = np.isfinite(problem.penalty.ends).any(axis=0)
        clearance = sd * np.where(stated, _CLEAR_OF_STATED, _CLEAR_OF_BOUND)
        self._index = at = np.flatnonzero(shares | (np.minimum(above, below) < clearance))
        long_tailed = problem.penalty.irregular.copy()
        long_tailed[self._leaders] = True
        knee = np.where(shares, _SHARE_KNEE, sd * np.where(long_tailed, _EXTRA_KNEE, _COEF_KNEE))
        from_lower = shares | (above <= below)
        self._box, self._bound = box[at], np.where(from_lower, box.lower, box.upper)[at]
        self._knee = np.where(from_lower, knee, -knee)[at]  # It points away from the nearer bound.
        self._span = ((box.upper - box.lower) / knee)[at]
        self._log_reach = np.log(-np.expm1(-self._span))
        centre[at] = self._unbounded(box.cleared(centre, sd)[at])
        derivative = np.exp(self._log_derivative(centre[at]))
        root[:, at] /= np.sign(self._knee) * np.maximum(derivative, shares[at] * sd[at] / 2)
        self.guess = Normal(centre, root)

    def theta(self, points: Array) -> Array:
        """Return theta at the points. Any later coordinates pass through."""
        theta = points.copy()
        if len(at := self._index):
            # The difference of two softpluses is the softplus of this, in which nothing cancels.
            inner = points[..., at] + log_expit(self._span - points[..., at]) + self._log_reach
            theta[..., at] = self._box.clip(self._bound - self._knee * log_expit(-inner))
        for span in self._ordered:
            theta[..., span] = theta[..., span].cumsum(axis=-1)
        if len(self._leaders):
            theta[..., self._coefs] += self._lead(theta)[0] @ self._follow
        return theta

    def points(self, theta: Array) -> Array:
        """Invert `theta`."""
        points = theta.copy()
        points[..., self._coefs] -= self._lead(theta)[0] @ self._follow
        for span in self._ordered:
            points[..., span] = np.diff(theta[..., span], prepend=0)
        points[..., self._index] = self._unbounded(points[..., self._index])
        return points

    def log_jacobian(self, points: Array) -> Array:
        """Return the log determinant of the derivative of `theta`."""
        return self._log_derivative(points[..., self._index]).sum(axis=-1)

    def pull_back(self, points: Array, theta: Array, gradient: Array) -> Array:
        """Turn the gradient of a log density of theta, in place, into that of the points'."""
        if len(at := self._leaders):
            derivative = self._lead(theta)[1]
            gradient[..., at] += gradient[..., self._coefs] @ self._follow.T * derivative
        for span in self._ordered:
            gradient[..., span] = gradient[..., span][..., ::-1].cumsum(axis=-1)[..., ::-1]
        if len(at := self._index):
            rising, falling = expit(points[..., at]), expit(self._span - points[..., at])
            derivative = self._knee * np.exp(self._log_reach) * rising * falling
            gradient[..., at] = gradient[..., at] * derivative + falling - rising
        return gradient

    def _unbounded(self, inside: Array) -> Array:
        """Return x for the mapped entries."""
        knees = (inside - self._bound) / self._knee
        return knees + np.log(np.expm1(-knees) / np.expm1(knees - self._span))

    def _log_derivative(self, x: Array) -> Array:
        """Return the log of the size of the mapped entries' derivatives in x."""
        peak = np.log(np.abs(self._knee)) + self._log_reach
        return peak + log_expit(x) + log_expit(self._span - x)

    def _lead(self, theta: Array) -> tuple[Array, Array]:
        """Return what the coefficients are regressed on, and its derivative in the extras."""
        ratio = theta[..., self._leaders] / self._bend
        return self._bend * np.log1p(ratio), 1 / (1 + ratio)

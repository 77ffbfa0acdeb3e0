"""Unbounded coordinates for what must be positive: some entries of theta, and thresholds' gaps.

Each is knee · softplus(x), which is a log scale below the knee and a linear one above it. A
coefficient's knee is near its sd, so a posterior that is normal away from zero stays so. An extra's
is far away, since its right tail can be heavy. A share is expit(x).

Those maps would bend a ridge between an extra and the coefficients, as between Weibull's shape and
the intercept. So the coefficients are measured from their regression on each such extra, or for a
share on -log(1 - share), since the data fixes (1 - share) · exp(eta). That shear keeps volumes.
"""

import numpy as np
from scipy.special import expit, log_expit, logit

from bayeslin._utils.arrays import Array
from bayeslin.objective.parameters import Parameters
from bayeslin.samplers.target.normal import Normal

_CLEAR_OF_BOUND = 8.0  # A coordinate this many sds from its bound never meets it, so needs no map.
_COEF_KNEE, _EXTRA_KNEE = 0.5, 100  # The knees, in sds.
_INSIDE = 0.7  # A mode on its bound is moved this many sds inside, to about a half-normal's median.


class Bounds:
    """The map from unbounded points to theta, fitted to a normal approximation in theta.

    Attributes
    ----------
    guess
        That approximation, carried over to the points.
    """

    def __init__(self, parameters: Parameters, near: Normal) -> None:
        self._ordered = [
            parameters.spans[e.name] for e in parameters.extras if e.support == "ordered"
        ]
        centre, root, bounded = near.centre.copy(), near.root.copy(), parameters.bounded.copy()
        for span in self._ordered:
            centre[span] = np.diff(centre[span], prepend=0)
            root[:, span] = np.diff(root[:, span], prepend=0)
            bounded[span][1:] = True
        sd = np.linalg.norm(root, axis=0)
        self._coefs, first = parameters.coefs, parameters.coefs.stop
        self._leaders = leaders = first + np.flatnonzero(parameters.bounded[first:])
        self._leading_shares = parameters.shares[leaders]
        lead, derivative = self._lead(centre)
        self._follow = np.linalg.lstsq(root[:, leaders] * derivative, root[:, :first])[0]
        centre[:first] -= lead @ self._follow
        root[:, :first] -= root[:, leaders] * derivative @ self._follow
        self._shares = shares = np.flatnonzero(parameters.shares)
        bounded[shares] = False
        inside = np.minimum(
            np.hypot(centre[shares], _INSIDE * sd[shares]), (1 + centre[shares]) / 2
        )
        centre[shares] = logit(inside)
        root[:, shares] /= np.maximum(inside * (1 - inside), sd[shares] / 2)
        self._index = index = np.flatnonzero(bounded & (centre < _CLEAR_OF_BOUND * sd))
        is_extra = parameters.bounded[index] & (index >= first)
        self._knee = sd[index] * np.where(is_extra, _EXTRA_KNEE, _COEF_KNEE)
        centre[index] = _inverse_softplus(np.hypot(centre[index], _INSIDE * sd[index]) / self._knee)
        root[:, index] /= self._knee * expit(centre[index])
        self.guess = Normal(centre, root)

    def theta(self, points: Array) -> Array:
        """Return theta at the points. Any later coordinates pass through."""
        theta = points.copy()
        if len(at := self._index):
            theta[..., at] = -self._knee * log_expit(-points[..., at])
        if len(at := self._shares):
            theta[..., at] = expit(points[..., at])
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
        points[..., self._index] = _inverse_softplus(points[..., self._index] / self._knee)
        points[..., self._shares] = logit(points[..., self._shares])
        return points

    def log_jacobian(self, points: Array) -> Array:
        """Return the log determinant of the derivative of `theta`."""
        logits = points[..., self._shares]
        of_shares = (log_expit(logits) + log_expit(-logits)).sum(axis=-1)
        return (np.log(self._knee) + log_expit(points[..., self._index])).sum(axis=-1) + of_shares

    def pull_back(self, points: Array, theta: Array, gradient: Array) -> Array:
        """Turn the gradient of a log density of theta, in place, into that of the points'."""
        if len(at := self._leaders):
            derivative = self._lead(theta)[1]
            gradient[..., at] += gradient[..., self._coefs] @ self._follow.T * derivative
        for span in self._ordered:
            gradient[..., span] = gradient[..., span][..., ::-1].cumsum(axis=-1)[..., ::-1]
        if len(at := self._index):
            derivative = expit(points[..., at])
            gradient[..., at] = gradient[..., at] * self._knee * derivative + 1 - derivative
        if len(at := self._shares):
            share = expit(points[..., at])
            gradient[..., at] = gradient[..., at] * share * (1 - share) + 1 - 2 * share
        return gradient

    def _lead(self, theta: Array) -> tuple[Array, Array]:
        """Return what the coefficients are regressed on, and its derivative in the extras."""
        extras = theta[..., self._leaders]
        rest = 1 - extras * self._leading_shares
        return np.where(self._leading_shares, -np.log(rest), extras), 1 / rest


def _inverse_softplus(value: Array) -> Array:
    return value + np.log(-np.expm1(-value))

"""Coordinates for a factor's effects that stay nearly standard normal whatever their covariance.

Suppose that a level's rows gave the log likelihood g'u - u'hu / 2. With u = Λ b, the posterior of b
would be normal, with precision P = I + Λ'hΛ and mean P⁻¹ Λ'g. So the coordinates v are given by

    b = Q'(Q Λ'g + v),   where Q'Q = P⁻¹.

A level with few rows is then non-centred and one with many is centred, each to the degree that it
needs (Papaspiliopoulos, Roberts and Sköld, 2007). The true likelihood still judges every draw, so a
poor h or g costs only speed.

Arrays hold the entries of a small matrix or vector first, then the levels, and last the points.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayeslin._utils import small_matrices as small
from bayeslin._utils.arrays import Array
from bayeslin._utils.hessian import Blocked, FactoredHessian, by_level
from bayeslin.objective.multilevel.problem import MultilevelProblem
from bayeslin.solvers.marginal.laplace import level_blocks

_MOST_ROTATED = 200  # With more levels, the product would be most of a gradient's cost.


@dataclass(frozen=True, eq=False)
class Quadratic:
    """The stand-in for one factor's log likelihood, with larger factors' effects integrated out.

    Attributes
    ----------
    information
        Each level's h.
    linear, cross
        g = linear - cross · x, where x is the smaller factors' effects and then the values.
    rotation
        The orthogonal matrix whose columns, mixtures of the levels, stand in the levels' place.
    """

    information: Array
    linear: Array
    cross: Any
    rotation: Array | None = None

    @cached_property
    def cross_transposed(self) -> Any:
        """The transpose of `cross`, which SciPy would build anew for each product."""
        return self.cross.T


def eliminate(
    problem: MultilevelProblem,
    hessian: Blocked,
    linear: Array,
    centre: Array,
    roots: Sequence[Array],
) -> tuple[list[Quadratic], Array]:
    """Integrate the factors out of linear'w - w'Gw / 2, the largest first, under these roots.

    Return each one's quadratic, and the Hessian that is left among the values. A quadratic has no
    terms between its own levels. Where they are few, they are rotated to have next to none, which
    leaves their prior as it is. Any terms that are left are held at the point `centre`.
    """
    quadratics, matrix = [], hessian.bordered(linear[:, None], np.zeros((1, 1)))
    for prior, root, span in zip(problem.priors, roots, problem.spans, strict=True):
        size, effects = prior.width * prior.levels, centre[span]
        rotation = None
        if not matrix.split and prior.levels <= _MOST_ROTATED:
            own = matrix.corner[:size, :size].reshape(prior.width, prior.levels, prior.width, -1)
            rotation = np.linalg.eigh(np.einsum("iaib->ab", own))[1]
            corner, effects = matrix.corner.copy(), _rotated(rotation.T, effects)
            for side in (corner, corner.T):
                side[:size] = _rotated(rotation.T, side[:size])
            matrix = Blocked.dense(corner)
        information = _positive_part(level_blocks(matrix, 0, prior))
        scale = np.broadcast_to(root.T[..., None], information.shape)
        if matrix.split:
            cross, rest = matrix.border, matrix.corner
            whole = by_level(matrix.blocks, effects)
            own = small.product(small.product(scale, information), small.transposed(scale))
            own += np.eye(prior.width)[..., None]
            rest = FactoredHessian(Blocked(own, by_level(scale, cross), rest)).schur_complement
        else:
            cross, rest = matrix.corner[:size, size:], matrix.corner[size:, size:]
            whole = matrix.corner[:size, :size] @ effects
            own = by_level(scale, by_level(scale, matrix.corner[:size, :size]).T) + np.eye(size)
            if (factor := FactoredHessian(Blocked.dense(own))).definite:
                explained = factor.whiten(by_level(scale, cross))
                rest = rest - explained.T @ explained
        last = np.eye(1, cross.shape[1], cross.shape[1] - 1)[0]
        held = whole - by_level(information, effects)
        quadratics.append(
            Quadratic(information[..., None], cross @ last - held, cross[:, :-1], rotation)
        )
        matrix = Blocked.dense(rest)
    return quadratics, matrix.corner[:-1, :-1]


def _rotated(rotation: Array | None, effects: Array) -> Array:
    """Apply a matrix to the levels of each column's effects, which lie along the first axis."""
    if rotation is None:
        return effects
    by_column = effects.reshape(len(effects) // len(rotation), len(rotation), -1)
    return (rotation @ by_column).reshape(effects.shape)


def _positive_part(blocks: Array) -> Array:
    """Take out any negative curvature, which a likelihood that is not log-concave can have."""
    values, axes = np.linalg.eigh(np.moveaxis(blocks, -1, 0))
    return np.einsum("lij,lj,lkj->ikl", axes, values.clip(0), axes)


class Conditional:
    """The map from v to the effects u at a batch of points, with its derivatives.

    Parameters
    ----------
    root
        Λ, as (width, width, 1, points).
    later, precision
        The x of `Quadratic`, and what its log likelihood is multiplied by as the noise and the
        larger factors' sds change.
    """

    def __init__(self, quadratic: Quadratic, root: Array, later: Array, precision: Any) -> None:
        self._quadratic, self._precision = quadratic, precision
        self._back = None if quadratic.rotation is None else quadratic.rotation.T
        g = quadratic.cross @ (later * -precision)
        g += quadratic.linear[:, None] * precision
        kind = _OneColumn if len(root) == 1 else _Columns
        self._levels = kind(quadratic.information, g, root, precision)

    def effects(self, v: Array) -> Array:
        """Return u, and remember the way for `log_density` and `pull_back`."""
        return _rotated(self._quadratic.rotation, self._levels.effects(v))

    def coordinates(self, u: Array) -> Array:
        """Invert `effects`."""
        return self._levels.coordinates(_rotated(self._back, u))

    def log_density(self) -> Array:
        """Return the effects' log prior as a density of v."""
        return self._levels.log_kernel() - len(self._quadratic.linear) * np.log(2 * np.pi) / 2

    def pull_back(self, by_u: Array) -> tuple[Array, Array, Array, Array]:
        """Return the gradient of `log_density` plus a function of u whose gradient is `by_u`.

        It comes in four parts: in v, in Λ, in the later entries, and in the precision's log.
        """
        by_v, by_root, by_g, by_precision = self._levels.pull_back(_rotated(self._back, by_u))
        return (
            by_v,
            by_root,
            self._quadratic.cross_transposed @ by_g * -self._precision,
            by_precision,
        )


class _Columns:
    """The algebra of `Conditional`, for levels that each have several effects."""

    def __init__(self, information: Array, g: Array, root: Array, precision: Any) -> None:
        self._root, self._g = root, g.reshape(len(root), -1, g.shape[-1])
        self._h_root = small.product(information, root * precision)
        inner = small.product(small.transposed(root), self._h_root)
        small.diagonal(inner)[...] += 1
        self._q = small.inverse_cholesky(inner)
        self._mean = small.apply(self._q, small.apply(small.transposed(root), self._g))

    def effects(self, v: Array) -> Array:
        self._s = self._mean + v.reshape(self._mean.shape)
        self._b = small.apply(small.transposed(self._q), self._s)
        return small.apply(self._root, self._b).reshape(v.shape)

    def coordinates(self, u: Array) -> Array:
        forward = small.product(self._root, small.transposed(self._q)).transpose(2, 3, 0, 1)
        s = np.linalg.solve(forward, u.reshape(self._mean.shape).transpose(1, 2, 0)[..., None])
        return (s[..., 0].transpose(2, 0, 1) - self._mean).reshape(u.shape)

    def log_kernel(self) -> Array:
        return (np.log(small.diagonal(self._q)) - self._b**2 / 2).sum(axis=(0, 1))

    def pull_back(self, by_u: Array) -> tuple[Array, Array, Array, Array]:
        q, root, by_effects = self._q, self._root, by_u.reshape(self._b.shape)
        by_v = small.apply(q, small.apply(small.transposed(root), by_effects) - self._b)
        by_pull = small.apply(small.transposed(q), by_v)
        # A change dP gives dQ = -Φ(Q dP Q') Q, where Φ keeps the lower triangle and half of the
        # diagonal (Murray, 2016).
        identity = np.eye(len(q))[..., None, None]
        lower = np.tri(len(q))[..., None, None] - identity / 2
        inner = (self._s[:, None] * by_v + by_v[:, None] * self._mean + identity) * -lower
        half = small.product(small.transposed(q), small.product(inner, q))
        by_data = small.product(self._h_root, half + small.transposed(half))
        by_linear = self._g[:, None] * by_pull
        by_root = (by_effects[:, None] * self._b + by_linear + by_data).sum(axis=2)
        by_precision = ((by_linear + by_data / 2) * root).sum(axis=(0, 1, 2))
        by_g = small.apply(root, by_pull).reshape(by_u.shape)
        return by_v.reshape(by_u.shape), by_root, by_g, by_precision


class _OneColumn:
    """The same in a third of the steps, where u = c² g + c v and c = (h + 1 / sd²)^-½."""

    def __init__(self, information: Array, g: Array, root: Array, precision: Any) -> None:
        self._sd = root[0, 0, 0]
        self._c2 = 1 / (information[0, 0] * precision + self._sd**-2)
        self._c, self._mean = np.sqrt(self._c2), np.multiply(g, self._c2, out=g)

    def effects(self, v: Array) -> Array:
        self._u = self._c * v + self._mean
        return self._u

    def coordinates(self, u: Array) -> Array:
        return (u - self._mean) / self._c

    def log_kernel(self) -> Array:
        squares = _summed_products(self._u, self._u) / self._sd**2
        return np.log(self._c / self._sd).sum(axis=0) - squares / 2

    def pull_back(self, by_u: Array) -> tuple[Array, Array, Array, Array]:
        u, prior = self._u, self._sd**-2
        total = by_u - u * prior
        by_log_c = total * (u + self._mean) + 1
        # log c rises by c² / sd² with log sd, and by half of that less 1 with the precision's log.
        through_c = _summed_products(by_log_c, self._c2) * prior
        by_log_sd = through_c + _summed_products(u, u) * prior - len(u)
        by_precision = _summed_products(total, self._mean) + (through_c - by_log_c.sum(axis=0)) / 2
        return total * self._c, (by_log_sd / self._sd)[None, None], total * self._c2, by_precision


def _summed_products(left: Array, right: Array) -> Array:
    return np.einsum("lp,lp->p", left, right)

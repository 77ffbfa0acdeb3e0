"""A piecewise-linear loss under L1 and L2 penalties, as plain arrays that are easy to cut down.

    minimise  sum_g weight_g · max_j (a_gj · theta + c_gj)  +  l1 · |theta|  +  a diagonal quadratic

Absolute error, any quantile, the hinges and the L1 penalty are all sums of maxima of linear pieces.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from bayeslin._utils.arrays import Array
from bayeslin._utils.hessian import Blocked, FactoredHessian, positive_definite
from bayeslin.data.design.matrix import Design
from bayeslin.likelihoods.curvature import RowBlocks

_MANY_LEVELS = 300  # A factor with more levels is eliminated, in place of a dense factorisation.
_BLOCK_ROWS = 1 << 15  # The temporaries of so many rows fit the cache.
_SAME_TIE = 10  # Ties whose equations agree to this many decimals are copies of one another.
EXACT_FIT_SIZE = 1e-3  # A gap is relative to the objective, or to this share of it at the start.


@dataclass(frozen=True)
class Kinks:
    """Groups of pieces that are linear in some image of theta, such as the predictor.

    Attributes
    ----------
    slopes, levels, weights
        As (groups, pieces, K, rows), (groups, pieces, rows) and (rows,).
    forward, backward
        The map from theta to its (K, rows) image, and its transpose.
    gram_diagonal
        The diagonal of (K, rows) weights sandwiched between `backward` and `forward`.
    equations
        Given rows, and a (K, rows) slope for each, returns those linear functions of theta.
    """

    slopes: Array
    levels: Array
    weights: Array
    forward: Callable[[Array], Array]
    backward: Callable[[Array], Array]
    gram_diagonal: Callable[[Array], Array]
    equations: Callable[[Array, Array], Array]

    def heights(self, theta: Array) -> Array:
        """Return every piece's value."""
        return along(self.slopes, self.forward(theta)) + self.levels

    def total(self, theta: Array) -> float:
        """Return the weighted sum of the groups' maxima."""
        return float(self.heights(theta).max(axis=1).sum(axis=0) @ self.weights)

    def gradient(self, multipliers: Array) -> Array:
        """Return the gradient in theta of a weighted sum of the pieces."""
        return self.backward(combine(self.slopes, multipliers))

    def spread(self, weights: Array) -> tuple[Array, Array]:
        """Return the slopes less their weighted mean in each group, and their scatter by row."""
        shares = weights / weights.sum(axis=1, keepdims=True)
        centred = self.slopes - np.einsum("gjkn,gjn->gkn", self.slopes, shares)[:, None]
        return centred, np.einsum("gjkn,gjmn->kmn", centred * weights[:, :, None], centred)


def along(slopes: Array, image: Array) -> Array:
    """Return each piece's change for a change in the image."""
    return np.einsum("gjkn,kn->gjn", slopes, image)


def combine(slopes: Array, per_piece: Array) -> Array:
    """Apply the transpose of `along`."""
    return np.einsum("gjkn,gjn->kn", slopes, per_piece)


@dataclass(frozen=True)
class Vertex:
    """A program's minimum.

    Attributes
    ----------
    theta, gap
        The point, and the duality gap relative to the objective.
    unique
        False if there are known to be other minima.
    multipliers
        Those of the loss's pieces, unless some rows were screened out.
    engine
        The name of the method.
    """

    theta: Array
    gap: float
    unique: bool = True
    multipliers: Array | None = None
    engine: str = "interior point"


@dataclass(frozen=True)
class Program:
    """One such minimisation. Theta holds the `free` coefficients, each divided by its `unit`.

    Attributes
    ----------
    design, free, unit
        The columns, a (K, columns) mask, and a size for each free coefficient.
    slopes, levels, weights
        The loss's pieces, as in `Kinks`. No group's maximum is negative.
    l1, precision, centre
        The penalty, l1 · |theta| + precision · (theta - centre)² / 2.
    linear, constant
        The loss of rows that were left out because each stays on one piece.
    """

    design: Design
    free: Array
    unit: Array
    slopes: Array
    levels: Array
    weights: Array
    l1: Array
    precision: Array
    centre: Array
    linear: Array | float = 0.0
    constant: float = 0.0

    @cached_property
    def column(self) -> Array:
        """The design's column that each entry of theta multiplies."""
        return np.nonzero(self.free)[1]

    def coef(self, theta: Array) -> Array:
        """Return the coefficients, as (K, columns)."""
        coef = np.zeros(self.free.shape)
        coef[self.free] = theta * self.unit
        return coef

    @cached_property
    def loss(self) -> Kinks:
        """The loss's kinks."""
        design, free, unit, coef = self.design, self.free, self.unit, replace(self).coef
        return Kinks(
            self.slopes,
            self.levels,
            self.weights,
            lambda theta: design.matvec(coef(theta)),
            lambda image: design.rmatvec(image)[free] * unit,
            lambda weights: design.gram_diagonal(weights)[free] * unit**2,
            lambda at, by: (by.T[:, :, None] * design.take(at).dense()[:, None])[:, free] * unit,
        )

    @cached_property
    def sets(self) -> list[Kinks]:
        """The loss's kinks, and then the L1 penalty's if there is one: |v| = max(v, -v)."""
        index, size = np.flatnonzero(self.l1), len(self.l1)

        def backward(image: Array) -> Array:
            return np.bincount(index, image.ravel(), size)

        penalty = Kinks(
            np.array([1.0, -1.0])[None, :, None, None] * self.l1[index],
            np.zeros((1, 2, len(index))),
            np.ones(len(index)),
            lambda theta: theta[None, index],
            backward,
            backward,
            lambda at, by: by.T * (index[at, None] == np.arange(size)),
        )
        return [self.loss, penalty] if len(index) else [self.loss]

    def gram(self, blocks: Array) -> Array:
        """Return (K, K, rows) weights sandwiched between the loss's `backward` and `forward`."""
        gram, kept = RowBlocks(blocks).gram(self.design), self.free.ravel()
        return (gram if kept.all() else gram[kept][:, kept]) * self.unit * self.unit[:, None]

    @cached_property
    def disjoint(self) -> Array | None:
        """The entries of theta for the levels of a large factor, if few others are left."""
        if not (self.design.is_sparse and len(self.free) == 1 and len(self.unit) > _MANY_LEVELS):
            return None
        disjoint = self.design.disjoint_columns[self.column]
        return disjoint if np.sum(~disjoint) < min(disjoint.sum(), 5 * _MANY_LEVELS) else None

    def solver(self, blocks: Array, diagonal: Array) -> Callable[[Array], Array]:
        """Factorise `gram` plus a diagonal."""
        if self.disjoint is None:
            return positive_definite(self.gram(blocks) + np.diag(diagonal)).solve
        scaling = sparse.diags_array(self.coef(np.ones(len(diagonal)))[0], format="csr")
        root = self.design.scaled(np.sqrt(blocks[0, 0])).matrix @ scaling[:, self.column]
        matrix = sparse.csr_array(root.T @ root + sparse.diags_array(diagonal))
        levels, others = np.flatnonzero(self.disjoint), np.flatnonzero(~self.disjoint)
        border, corner = matrix[levels][:, others], matrix[others][:, others].toarray()
        blocked = Blocked.beside_diagonal(matrix.diagonal()[levels], border, corner)
        factor, order = FactoredHessian(blocked, positive_definite), np.r_[levels, others]
        back = np.argsort(order)
        return lambda target: factor.solve(target[order])[back]

    def smooth_value(self, theta: Array) -> float:
        """Return the part of the objective that has no kinks."""
        quadratic = self.precision @ (theta - self.centre) ** 2 / 2
        return float(quadratic + np.sum(self.linear * theta) + self.constant)

    def smooth_gradient(self, theta: Array) -> Array:
        """Return the gradient of `smooth_value`."""
        return self.precision * (theta - self.centre) + self.linear

    def objective(self, theta: Array) -> float:
        """Return the objective."""
        return self.loss.total(theta) + float(self.l1 @ np.abs(theta)) + self.smooth_value(theta)

    def zeroed(self, theta: Array, active: Array) -> Array:
        """Return theta with exact zeros where both pieces of the last of `sets` are active."""
        theta = theta.copy()
        if self.l1.any():
            theta[np.flatnonzero(self.l1)[active[0].all(axis=0)]] = 0
            theta[(self.l1 > 0) & (np.abs(theta) < 1e-13 * (1 + np.abs(theta).max()))] = 0
        return theta

    def pinned_by(self, active: list[Array]) -> bool:
        """Whether the active pieces of `sets` make as many ties as there are entries to pin.

        Those are the entries with no quadratic penalty. Repeated rows make one tie between them,
        and are known by their equations' equal values at a random point.
        """
        uncurved = self.precision == 0
        probe, values = np.random.default_rng(0).standard_normal(len(uncurved)) * uncurved, []
        for kinks, marked in zip(self.sets, active, strict=True):
            rises = along(kinks.slopes, kinks.forward(probe))
            first = np.take_along_axis(rises, marked.argmax(axis=1, keepdims=True), axis=1)
            values.append(np.abs(rises - first)[marked])
        ties = np.concatenate(values)
        distinct = np.unique(np.round(np.log(ties[ties > 0]), _SAME_TIE))
        return bool(len(distinct) >= uncurved.sum())

    @cached_property
    def blocks(self) -> list[tuple[slice, "Program"]]:
        """Runs of rows whose temporaries fit the cache, each with the program on them."""
        spans = (slice(at, at + _BLOCK_ROWS) for at in range(0, len(self.weights), _BLOCK_ROWS))
        return [(span, self.take(span)) for span in spans]

    def take(self, rows: slice | Array) -> "Program":
        """Return the program on some of the rows."""
        slopes, levels = (
            each[..., rows] if isinstance(rows, slice) else np.ascontiguousarray(each[..., rows])
            for each in (self.slopes, self.levels)
        )
        design, weights = self.design.take(rows), self.weights[rows]
        return replace(self, design=design, slopes=slopes, levels=levels, weights=weights)

    def select(self, columns: Array) -> tuple["Program", Array]:
        """Return the program on some of the columns, and the entries of theta that it keeps."""
        kept = np.isin(self.column, columns)
        sliced = {name: getattr(self, name)[kept] for name in ("unit", "l1", "precision", "centre")}
        design, free = self.design.select(columns), self.free[:, columns]
        return replace(self, design=design, free=free, **sliced), kept

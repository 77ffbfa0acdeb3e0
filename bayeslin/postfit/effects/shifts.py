"""Versions of some rows that differ only in what is added to their predictors."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.polynomial import chebyshev
from scipy import linalg, sparse

from bayeslin._utils.arrays import Array, slices
from bayeslin._utils.hessian import dense
from bayeslin.data.design.grouping import Grouping
from bayeslin.postfit.effects.estimates import IDENTITY, Scale
from bayeslin.postfit.predict.linear_info import LinearInfo
from bayeslin.postfit.predict.new_rows import Block

_PLACES_AT_ONCE = 8192  # Their polynomials stay in the cache.
_RANK_TOLERANCE = 1e-11  # Relative to the largest pivot.
# An interpolant's last Chebyshev coefficients must be below this share of the values' size, or
# else of their posterior sd. Each tolerance comes with the first degree that may reach it.
_AT_A_POINT, _AT_DRAWS = (1e-10, 32), (1e-3, 4)


@dataclass(frozen=True, eq=False)
class Shifts:
    """Versions of some rows, which share one encoding and one product with the coefficients.

    A version moves every row's predictor by the same amount, unless the variable that it sets is in
    an interaction. Then each row is a mix of a few typical rows, and moves by that mix of theirs.

    Attributes
    ----------
    features, offsets
        What each version adds to `linear_columns` and to the offset, as (versions times typical
        rows, columns) and (versions,). Any columns beyond its own are left alone.
    cleared
        The positions of the columns that are set to zero first.
    mixed
        The number of typical rows, if the rows carry their mixes.
    """

    features: Any
    offsets: Array
    cleared: Any = ()
    mixed: int = 0

    @classmethod
    def of_offset(cls, offsets: Any) -> "Shifts":
        """Return versions that leave the columns as they are."""
        return cls(sparse.csr_array((len(offsets), 0)), np.asarray(offsets, float))

    def __len__(self) -> int:
        return len(self.offsets)

    @property
    def keys(self) -> list[str]:
        """The names under which the rows carry their mixes."""
        return [f"(mix {at})" for at in range(self.mixed)]

    def carried_by(self, rows: Block, mixes: Array) -> Block:
        """Return the rows with (typical rows, rows) mixes among their roles."""
        own = dict(zip(self.keys, map(pd.Series, mixes), strict=True))
        return replace(rows, roles={**rows.roles, **own})

    def mixes(self, rows: Block) -> Array:
        """Return the rows' mixes as (typical rows, rows), or else one row of ones."""
        return np.array([rows.roles[key] for key in self.keys] or [np.ones(len(rows))], float)


def mixed(added: Array, mixes: Array) -> Array:
    """Return what is added to each row's predictor, given what is added to the typical rows'."""
    return added @ mixes if len(mixes) > 1 else added


def smooths_of(info: LinearInfo) -> list[Grouping]:
    """Return the smooths of the main predictor."""
    return [each for each in info.encoder.groupings if each.is_basis and not each.extra]


def linear_columns(info: LinearInfo, rows: Block) -> Any:
    """Return the features and then the smooths' bases, as (rows, columns)."""
    bases = [smooth.columns(rows.roles).T for smooth in smooths_of(info)]
    return side_by_side(rows.features, *bases) if bases else rows.features


def side_by_side(*matrices: Any) -> Any:
    """Join matrices' columns. The result is sparse if any of them is."""
    if any(map(sparse.issparse, matrices)):
        return sparse.hstack(list(map(sparse.csr_array, matrices)), "csr")
    return np.vstack([matrix.T for matrix in matrices]).T  # Features are stored by column.


def typical_rows(matrix: Any) -> tuple[Array, Array]:
    """Return the positions of rows that span a matrix's, and each row's mix of them."""
    sizes = abs(matrix).sum(axis=0)
    used = dense(matrix[:, np.flatnonzero(sizes)]) / sizes[sizes > 0]
    factor, order = linalg.qr(
        np.vstack([used.T, np.full(len(used), 1 / len(used))]), mode="r", pivoting=True
    )
    pivots = abs(np.diag(factor))
    rank = int((pivots > _RANK_TOLERANCE * pivots[0]).sum())
    return order[:rank], linalg.solve_triangular(factor[:rank, :rank], factor[:rank])[
        :, order.argsort()
    ]


def interpolated(
    function: Callable[[Array], Array], added: Array, scale: Scale = IDENTITY
) -> Array:
    """Return a smooth function of what is added to the predictor, from its values at few points.

    `added` is (vectors, versions, ...), and so is the result. If one number is added, Chebyshev
    points over its range are doubled until their interpolant converges on `scale`. So a factor
    costs a pass over the rows for each point, and not for each level.
    """
    count, versions = added.shape[:2]
    tolerance, degree = _AT_DRAWS if count > 2 else _AT_A_POINT
    if added.size > count * versions or 2 * degree >= versions:
        return function(added)
    low, high = added.min(axis=1, keepdims=True), added.max(axis=1, keepdims=True)
    centre, radius = (low + high) / 2, (high - low) / 2

    def at_points(points: Array) -> Array:
        return scale.link(function(centre + radius * points.reshape(-1, *[1] * (added.ndim - 2))))

    values = at_points(chebyshev.chebpts2(degree + 1))
    while np.isfinite(values).all():
        flat = values.reshape(count, degree + 1, -1)
        series = np.linalg.inv(chebyshev.chebvander(chebyshev.chebpts2(degree + 1), degree)) @ flat
        error = abs(series[:, -2:]).sum(axis=1).mean(axis=0)
        size = flat.std(axis=0) if count > 2 else abs(flat).max(axis=2) + (scale is not IDENTITY)
        if (error <= tolerance * size.min(axis=0 if count > 2 else None)).all():
            places = np.nan_to_num((added - centre) / radius).reshape(count, versions)
            found = _series_at(series, places).reshape(count, versions, *values.shape[2:])
            return scale.inverse(found)
        if 4 * degree >= versions:
            break
        between = at_points(chebyshev.chebpts2(2 * degree + 1)[1::2])
        values, degree = np.insert(values, np.arange(1, degree + 1), between, axis=1), 2 * degree
    return function(added)


def _series_at(series: Array, places: Array) -> Array:
    """Return (vectors, degrees, outputs) Chebyshev series at (vectors, versions) places."""
    spans = slices(len(places), max(_PLACES_AT_ONCE // places.shape[1], 1))
    degree = series.shape[1] - 1
    return np.concatenate([chebyshev.chebvander(places[at], degree) @ series[at] for at in spans])

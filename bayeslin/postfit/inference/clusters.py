"""Clusters and strata: matches their labels to a fit's rows, and sums scores over them."""

from functools import reduce
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayeslin._utils.arrays import Array
from bayeslin.data.design.rows import Rows
from bayeslin.data.frames.selection import require_same_order
from bayeslin.errors import DataError
from bayeslin.objective.binding.recipe import UsedRows
from bayeslin.postfit.inference.scores import matrix_root

_LEAST_SINGULAR_VALUE = 1e-6  # Of the root of a correlation matrix, below which it is rounding.


def cluster_labels(cluster: Any, used: UsedRows | None) -> Any:
    """Return the labels of the rows used, from those of the rows given or from a longer Series."""
    if used is None or np.ndim(cluster) != 1:
        return cluster
    labels = used.labels
    if len(cluster) == len(labels):
        require_same_order("cluster", cluster, labels)
        return cluster
    if isinstance(cluster, pd.Series) and not cluster.index.equals(used.given):
        by_label = cluster.index.is_unique and labels.isin(cluster.index).all()
        return cluster.loc[labels] if by_label else cluster
    return pd.Series(cluster)[used.kept] if len(cluster) == len(used.kept) else cluster


def cluster_codes(cluster: Any, rows: Rows, name: str = "cluster") -> Array:
    """Number each row's label from 0. `name` is that of the argument which held the labels."""
    if np.shape(cluster) != (len(rows),):
        raise DataError(
            f"'{name}' must hold one label for each of the {len(rows):,} rows that the fit used, "
            "or for each row of the data, or name a column. A Series is matched by its index."
        )
    codes, labels = pd.factorize(pd.Series(cluster))
    if (codes < 0).any():
        raise DataError(f"'{name}' has no label at position {np.argmin(codes):,}.")
    if len(labels) < 2 and name == "cluster":
        raise DataError("Clustered standard errors need at least 2 clusters, and there is 1.")
    return codes


def membership(codes: Array, rows: Rows) -> sparse.csr_array:
    """Return the (clusters, rows) matrix that sums each cluster's weighted rows."""
    return sparse.csr_array((rows.y.frequencies, (codes, np.arange(len(rows)))))


def crossed(first: Array, second: Array) -> Array:
    """Number the combinations of two codes that some row has."""
    return pd.factorize(first.astype(np.int64) * (second.max() + 1) + second)[0]


def multiway_meat(influence: Array, rows: Rows, ways: list[Array], corrected: bool) -> Array:
    """Sum the products of all pairs of rows that share a cluster in any of several ways.

    Inclusion and exclusion count each pair once (Cameron, Gelbach and Miller, 2011). If
    `corrected`, each part is multiplied by its own G / (G - 1).
    """
    meat = np.zeros((influence.shape[1],) * 2)
    for count in range(1, len(ways) + 1):
        for some in combinations(ways, count):
            totals = membership(reduce(crossed, some), rows) @ influence
            factor = len(totals) / (len(totals) - 1) if corrected else 1
            meat += (-1) ** (count + 1) * factor * totals.T @ totals
    return meat


def stratified_meat(
    influence: Array, rows: Rows, units: Array, strata: Any
) -> tuple[Array, int, int]:
    """Return the variance of a total over units drawn within strata, and the numbers of both.

    Units are taken as drawn with replacement. A label in two strata names two units.
    """
    codes = cluster_codes(strata, rows, "strata")
    units = crossed(codes, units)
    totals, stratum = membership(units, rows) @ influence, np.zeros(units.max() + 1, int)
    stratum[units] = codes
    sizes = np.bincount(stratum)
    if sizes.min() < 2:
        lone = pd.Series(strata).iloc[[np.argmin(sizes[codes])]].tolist()[0]
        raise DataError(
            f"The stratum {lone!r} has one sampling unit, which shows no variance. Merge it with "
            "a similar stratum."
        )
    means = sparse.csr_array((1 / sizes[stratum], (stratum, np.arange(len(stratum))))) @ totals
    centred = (totals - means[stratum]) * np.sqrt(sizes / (sizes - 1))[stratum, None]
    return centred.T @ centred, len(totals), len(sizes)


def nearest_root(covariance: Array, coefs: int) -> Array:
    """Return a root of a multiway covariance, which need not be positive semidefinite.

    Negative eigenvalues of the coefficients' correlations become 0, and positive variances are
    kept. The extras are fitted in afterwards, so that they never disturb the coefficients.
    """
    size = np.sqrt(abs(covariance.diagonal()))
    size[size == 0] = 1
    scaled = covariance / np.outer(size, size)
    first = matrix_root(scaled[:coefs, :coefs])
    shared = np.linalg.lstsq(first, scaled[:coefs, coefs:], _LEAST_SINGULAR_VALUE)[0]
    rest = matrix_root(scaled[coefs:, coefs:] - shared.T @ shared)
    root = np.block([[first, shared], [np.zeros((len(rest), coefs)), rest]])
    lengths = np.linalg.norm(root, axis=0)
    return root * size / np.where((scaled.diagonal() > 0) & (lengths > 0), lengths, 1)

"""Matches the labels that a user gives as clusters to the rows that a fit used."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayeslin.data.design.rows import Rows
from bayeslin.data.frames.selection import require_same_order
from bayeslin.errors import DataError
from bayeslin.objective.binding.recipe import UsedRows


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


def membership(cluster: Any, rows: Rows) -> sparse.csr_array:
    """Return the (clusters, rows) matrix that sums each cluster's weighted rows."""
    if np.shape(cluster) != (len(rows),):
        raise DataError(
            f"'cluster' must hold one label for each of the {len(rows):,} rows that the fit used, "
            "or for each row of the data, or name a column. A Series is matched by its index."
        )
    codes, labels = pd.factorize(pd.Series(cluster))
    if (codes < 0).any():
        raise DataError(f"'cluster' has no label at position {np.argmin(codes):,}.")
    if len(labels) < 2:
        raise DataError("Clustered standard errors need at least 2 clusters, and there is 1.")
    return sparse.csr_array((rows.y.frequencies, (codes, np.arange(len(rows)))))

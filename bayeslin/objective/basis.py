"""A linear change of the design's columns, in which a correlated prior is an independent one.

If the coefficients are w = T v and the entries of v are independent a priori, then X w = (X T) v.
So a problem holds the columns X T, and every solver and sampler sees independent priors. Only
reporting, and whatever reads the training rows as the user gave them, needs to know of T.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from bayeslin._utils.arrays import Array
from bayeslin.data.design.matrix import Columns, Design
from bayeslin.data.design.rows import Rows


@dataclass(frozen=True)
class MixedColumns(Columns):
    """The columns X T. Each keeps the name and the shift of the column that it stands for.

    Attributes
    ----------
    mean, sd
        The moments of each column of X T, with the shift added back.
    given
        The columns of X.
    basis, inverse
        T, and its inverse.
    """

    given: Columns
    basis: sparse.csr_array
    inverse: sparse.csr_array

    @classmethod
    def of(
        cls, given: Columns, basis: sparse.csr_array, inverse: sparse.csr_array, size: Array
    ) -> Self:
        """Return the columns X T, given the root mean square of each as the design holds it."""
        offset = np.where(size > 0, basis.T @ (given.mean - given.shift), 0)
        sd = np.where(_changed(basis), np.sqrt(np.maximum(size**2 - offset**2, 0)), given.sd)
        mean = given.shift + offset
        return cls(given.terms, given.intercept, given.shift, mean, sd, given, basis, inverse)

    @cached_property
    def mixed(self) -> Array:
        """Which columns of X T differ from those of X."""
        return _changed(self.basis)

    def select(self, columns: Array) -> Columns:
        """Return some of the columns, which no longer lead back to those of X."""
        return Columns(self.terms, self.intercept, self.shift, self.mean, self.sd).select(columns)


def given_coef(coef: Array, columns: Columns) -> Array:
    """Return w = T v in a new array, for coefficients v along the last axis."""
    if not isinstance(columns, MixedColumns):
        return coef.copy()
    return Design(columns.basis).matvec(coef)


def mixed_rows(rows: Rows, columns: Columns) -> Rows:
    """Return rows of the centred columns X as rows of `columns`."""
    if not isinstance(columns, MixedColumns):
        return rows
    return replace(rows, design=Design(times(rows.design, columns.basis)))


def unmixed(rows: Rows, columns: Columns) -> tuple[Rows, Columns]:
    """Return a problem's rows and columns as they were prepared: centred, and nothing more."""
    if not isinstance(columns, MixedColumns):
        return rows, columns
    return replace(rows, design=Design(times(rows.design, columns.inverse))), columns.given


def times(design: Design, basis: sparse.csr_array) -> Array | sparse.csr_array:
    """Return the design's matrix times a basis, dense or sparse as the design is."""
    X = design.matrix
    if design.is_sparse:
        return sparse.csr_array(X @ basis).sorted_indices()
    changed = np.flatnonzero(_changed(basis))
    if len(changed) > X.shape[1] / 8 and X.shape[1] <= len(X):
        # One whole product is quicker than gathering so many columns.
        return np.matmul(X, basis.toarray(), out=np.empty_like(X))
    part = basis[:, changed]
    used = np.flatnonzero(np.diff(part.indptr))
    product = X.copy(order="K")
    product[:, changed] = X[:, used] @ part[used].toarray()
    return product


def with_first_row(added: Array) -> sparse.csr_array:
    """Return the identity, with `added` added to its first row."""
    at = np.flatnonzero(added)
    row = sparse.csr_array((added[at], (np.zeros_like(at), at)), (len(added), len(added)))
    return sparse.eye_array(len(added), format="csr") + row


def _changed(basis: sparse.csr_array) -> Array:
    return abs(basis - sparse.eye_array(basis.shape[0])).sum(axis=0) > 0

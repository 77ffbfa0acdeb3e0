"""Finds the columns of an interaction that its empty cells leave without an estimate.

A cell is one combination of the levels of crossed factors. With M the coding of the cells that have
rows, one a row, a column of M that is a combination of earlier ones is aliased, and is left out as
R's lm() leaves it out. A new row x is then estimable only if x·n = 0 for every n with M n = 0
(Searle, Linear Models, 1971). One random n from that null space stands for all of them.
"""

import numpy as np
from scipy import linalg, sparse

from bayeslin._utils.arrays import Array

# Codings are of order 1 and exact to rounding, so anything this small is zero.
TOLERANCE = 1e-8
# This is a few seconds of dense algebra. Past it, only columns of zeros are left out.
_MOST_OPERATIONS = 2e9
# So many evenly spread rows usually show that every cell has some, which saves reading the rest.
_SCREENED_ROWS = 1024


def is_binary(values: Array) -> bool:
    """Tell whether a vector holds both 0 and 1, and nothing else."""
    if values.ndim > 1 or values[0] not in (0, 1):
        return False
    ones = np.count_nonzero(values == 1)
    return bool(0 < ones == np.count_nonzero(values) < len(values))


def occupied_cells(codes: list[Array], counts: list[int]) -> list[Array] | None:
    """Return each factor's level in the cells that have rows, or None if every cell has some."""
    for step in (len(codes[0]) // _SCREENED_ROWS + 1, 1):
        cells = np.ravel_multi_index([each[::step].astype(np.intp) for each in codes], counts)
        sizes = np.bincount(cells, minlength=np.prod(counts))
        if sizes.all():
            return None
    return list(np.unravel_index(np.flatnonzero(sizes), counts))


def aliased_columns(coding: sparse.csr_array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return a mask of the columns that earlier ones span, and a random null vector."""
    by_column = sparse.csc_array(coding)
    by_column.eliminate_zeros()
    aliased = np.diff(by_column.indptr) == 0
    null_vector = aliased * rng.uniform(1, 2, len(aliased))
    filled = np.flatnonzero(~aliased)
    basis = _null_space(by_column[:, filled])
    null_vector[filled] = basis @ rng.uniform(1, 2, basis.shape[1])
    null_vector[np.abs(null_vector) < TOLERANCE] = 0
    for _ in range(basis.shape[1]):
        # The last column in any remaining dependence goes, and with it that dependence.
        lengths = np.linalg.norm(basis, axis=1)
        last = np.flatnonzero(lengths > TOLERANCE)[-1]
        aliased[filled[last]] = True
        direction = basis[last] / lengths[last]
        basis = basis[:last] - np.outer(basis[:last] @ direction, direction)
    return aliased, null_vector


def _null_space(coding: sparse.csc_array) -> Array:
    """Return a basis of the null space as columns, or none if it would take too long to find.

    Most columns of an interaction mark a single cell. Such a column can cancel whatever the others
    leave in its cell, so only the remaining cells and columns need a dense factorisation.
    """
    height, width = coding.shape
    single = np.flatnonzero(np.diff(coding.indptr) == 1)
    marked, first = np.unique(coding.indices[coding.indptr[single]], return_index=True)
    markers = single[first]
    others, unmarked = np.setdiff1d(range(width), markers), np.setdiff1d(range(height), marked)
    factorising = max(len(unmarked), len(others)) * len(others) ** 2
    if not len(others) or factorising + width * (width - height) ** 2 > _MOST_OPERATIONS:
        return np.empty((width, 0))
    rest = sparse.csr_array(coding[:, others])
    square = np.linalg.qr(np.r_[rest[unmarked].toarray(), np.zeros((1, len(others)))], mode="r")
    on_others = linalg.null_space(square, TOLERANCE)
    basis = np.empty((width, on_others.shape[1]))
    basis[others] = on_others
    basis[markers] = -(rest[marked] @ on_others) / coding.data[coding.indptr[markers], None]
    return basis

"""Finds the training rows that an R factor would give back.

A row is *lone* if some combination v of the columns is 1 on it and 0 on all the others, as when it
is the only row of a level. Then X'X v is the row's features and y'X v is its response. Such a v
exists exactly when the row's leverage, x'(X'X)^-1 x, is 1. Here X's rows carry their weights.
"""

from functools import partial

import numpy as np
from scipy import linalg

from bayeslin._utils.arrays import Array
from bayeslin.data.design.building import glimpse
from bayeslin.data.design.rows import Rows
from bayeslin.errors import DataError
from bayeslin.objective.problem import Problem
from bayeslin.solvers.gaussian.reduction import reduced

_SLACK = 1e-3  # With a leverage this near to 1, the other rows blur the row by only about 3%.
_RIDGE = 1e-11  # As a share of X'X's diagonal. It lets collinear columns be factorised.
# A sample of this size nearly always holds more than the slack of X'X, unless a level is rare.
_SAMPLED_SHARE, _FEWEST_SAMPLED = 20 * _SLACK, 2000


def find(problem: Problem, candidates: Array | None = None) -> Array:
    """Return the lone rows of a quadratic problem.

    If the problem holds only an R factor, `candidates` are the rows that were lone before its last
    update. More rows never raise a leverage.
    """
    gram = _gram(problem)
    whitener = linalg.solve_triangular(_root(gram), np.eye(len(gram)), lower=True)
    if candidates is not None:
        return candidates[np.sum((candidates @ whitener.T) ** 2, axis=1) > 1 - _SLACK]
    rows = problem.rows
    if isinstance(rows, Rows) and _cleared_at_a_glance(rows, gram, whitener):
        return gram[:0]
    try:
        # If a sample holds more than the slack of X'X in every direction, no other row is lone.
        sample = rows.sample(max(_FEWEST_SAMPLED, int(_SAMPLED_SHARE * len(rows))))
        suspects = sample if _exceeds(sample.design.gram(_weights(sample)), _SLACK * gram) else rows
        return suspects.fold(partial(_lone_in, whitener), lambda *parts: np.vstack(parts))
    except DataError:  # The user's array has been edited, so any row of R may be a row of X.
        return _root(gram).T


def _cleared_at_a_glance(rows: Rows, gram: Array, whitener: Array) -> bool:
    """Return whether a few rows show that no leverage exceeds 1 - 1 / n or 1 - the slack.

    A large design keeps these few, and would otherwise have to copy all the user's rows.
    """
    few, weights = glimpse(rows.design), _weights(rows)
    highest = weights.max() * np.sum(few.matvec(whitener) ** 2, axis=0).max()
    return highest < 1 - _SLACK and _exceeds(weights.min() * few.gram(), gram / len(rows))


def after_update(old: Problem, candidates: Array | None, new: Problem) -> Array:
    """Return the candidates for `find` once the rows of `old` have grown into those of `new`.

    The new rows are not kept. One of them can be lone only in a direction v to which the old rows
    gave next to nothing, and then it is X'X v, so that stands for it.
    """
    gram = _gram(new)
    metric = _ridged(gram, gram.diagonal())
    _, fresh = linalg.eigh(_gram(old), metric, subset_by_value=(-np.inf, _SLACK**2))
    return np.vstack([find(old, candidates), fresh.T @ gram])


def _weights(rows: Rows) -> Array:
    return rows.y.frequencies * rows.y.precision


def _gram(problem: Problem) -> Array:
    return reduced(problem).rows.fold(lambda block: block.design.gram(_weights(block)))


def _ridged(gram: Array, diagonal: Array) -> Array:
    return gram + np.diag(np.where(diagonal > 0, _RIDGE * diagonal, 1))


def _root(gram: Array) -> Array:
    return linalg.cholesky(_ridged(gram, gram.diagonal()), lower=True)


def _exceeds(larger: Array, smaller: Array) -> bool:
    """Return whether the difference of two matrices is positive semidefinite."""
    try:
        linalg.cholesky(_ridged(larger - smaller, larger.diagonal() + smaller.diagonal()))
    except linalg.LinAlgError:
        return False
    return True


def _lone_in(whitener: Array, block: Rows) -> Array:
    weights = _weights(block)
    lone = np.flatnonzero(weights * np.sum(block.design.matvec(whitener) ** 2, axis=0) > 1 - _SLACK)
    return block.design.take(lone).dense() * np.sqrt(weights[lone])[:, None]

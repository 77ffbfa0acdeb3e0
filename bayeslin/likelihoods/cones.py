"""Builders of a likelihood's recession cone: the directions along which its loss never rises."""

import numpy as np
from scipy import sparse

from bayeslin._utils.arrays import Array


def one_sided(may_rise: Array, may_fall: Array) -> sparse.csr_array:
    """Build `recession` for rows whose predictor may rise, may fall, or must stay where it is."""
    no_fall, no_rise = np.flatnonzero(~may_fall), np.flatnonzero(~may_rise)
    signs = np.r_[np.ones(len(no_fall)), -np.ones(len(no_rise))]
    entries = (signs, np.r_[no_fall, no_rise], np.arange(len(signs) + 1))
    return sparse.csr_array(entries, shape=(len(signs), len(may_rise)))


def differences(larger: Array, smaller: Array, width: int) -> sparse.csr_array:
    """Build `recession` from pairs of entries of d: each of `larger` must not fall behind."""
    entries = (np.tile([1.0, -1.0], len(larger)), np.c_[larger, smaller].ravel())
    return sparse.csr_array((*entries, 2 * np.arange(len(larger) + 1)), shape=(len(larger), width))

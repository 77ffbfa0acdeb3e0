"""A Gaussian prior with a covariance matrix, as independent priors in a triangular basis.

With cov = L D L' and L unit lower triangular, w = L v has that covariance if the entries of v are
independent with variances D. Each entry of v is a coefficient less its regression on those before.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayeslin._utils.arrays import Array
from bayeslin.errors import SpecError, listing

_ASYMMETRY = 1e-8  # A covariance that was computed may be this far from symmetric, by rounding.


def labels_of(mean: Any, cov: Any) -> tuple[str, ...] | None:
    """Return the names that a Series or a DataFrame gives the coefficients, if either does."""
    axes = [
        axis for each in (mean, cov) if isinstance(each, pd.Series | pd.DataFrame)
        for axis in each.axes if not isinstance(axis, pd.RangeIndex)
    ]  # fmt: skip
    if not all(axis.equals(axes[0]) for axis in axes):
        raise SpecError(
            "The labels of 'mean' and of both sides of 'cov' must be the same, in order."
        )
    return tuple(map(str, axes[0])) if axes else None


def as_numbers(name: str, given: Any, dimensions: int) -> Array:
    """Return a finite vector or square matrix."""
    kind = "a number or a vector of" if dimensions == 1 else "a square matrix of"
    problem = SpecError(f"The gaussian prior's '{name}' must be {kind} finite numbers.")
    try:
        array = np.array(given, float)
    except (TypeError, ValueError, OverflowError):
        raise problem from None
    if array.ndim != dimensions or len(set(array.shape)) > 1 or not np.isfinite(array).all():
        raise problem
    return array


def triangular(cov: Array) -> tuple[Array, Array]:
    """Return L, and the square roots of D."""
    sd = np.sqrt(np.abs(cov.diagonal()))
    if (np.abs(cov - cov.T) > _ASYMMETRY * np.outer(sd, sd)).any():
        raise SpecError("The gaussian prior's 'cov' must be symmetric.")
    try:
        factor = np.linalg.cholesky(cov)
    except np.linalg.LinAlgError:
        raise SpecError(
            "The gaussian prior's 'cov' must be positive definite: every combination of the "
            "coefficients needs a variance above 0."
        ) from None
    return factor / factor.diagonal(), factor.diagonal()


def arrangement(size: int, labels: Sequence[str] | None, covered: Sequence[str]) -> Array:
    """Return the place among a prior's `size` entries of each of the `covered` parameters."""
    if size != len(covered) or (labels and set(labels) != set(covered)):
        given = f"entries for {listing(labels)}" if labels else f"{size:,} entries"
        raise SpecError(
            f"The gaussian prior has {given}, but covers {len(covered):,}: {listing(covered)}. "
            "`prior` leaves out the intercept and whatever prior_on names."
        )
    return np.array([labels.index(name) for name in covered]) if labels else np.arange(size)

"""Tests that several quantities are all zero, and the degrees of freedom of such tests."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

from bayeslin._utils.arrays import Array
from bayeslin.postfit.effects.estimates import Estimates, Linearised, Satterthwaite
from bayeslin.postfit.predict.model_info import ModelInfo
from bayeslin.solvers.covariance import Wald
from bayeslin.solvers.marginal.uncertainty import MarginalWald

_COLLINEAR = 1e-6  # A singular value of the standardised errors that is 0 but for rounding.


class JointTest(NamedTuple):
    """Wald's test: F if `df_error` is finite, and otherwise χ².

    For a posterior the statistic is the squared distance of zero from the mean, in the metric of
    the covariance, and `p` is the share of the draws that lie further out (Box and Tiao, 1973).
    """

    df: float
    df_error: float
    statistic: float
    p: float


def joint_test(found: Estimates) -> JointTest:
    """Test a list of quantities. If their errors are collinear, the statistic and p are NaN."""
    count, linearised = found.values.shape[1], isinstance(found, Linearised)
    if linearised:
        centre, errors = found.values[0], found.values[1:]
    else:
        centre = found.values.mean(axis=0)
        errors = (found.values - centre) / np.sqrt(len(found.values))
    se = np.linalg.norm(errors, axis=0)
    if not (se > 0).all() or rank(errors) < count:
        return JointTest(count, np.nan, np.nan, np.nan)
    whitened, sizes, axes = np.linalg.svd(errors / se, full_matrices=False)
    statistic = float(np.sum((axes @ (centre / se) / sizes) ** 2))
    if not isinstance(found, Linearised):
        further = np.sum(len(whitened) * (whitened**2).sum(axis=1) >= statistic)
        return JointTest(count, np.inf, statistic, float(further + 1) / (len(whitened) + 1))
    principal = np.linalg.svd(errors, full_matrices=False)[2]
    df = _pooled(np.broadcast_to(replace(found, values=found.values @ principal.T).df, count))
    if np.isinf(df):
        return JointTest(count, df, statistic, float(special.chdtrc(count, statistic)))
    return JointTest(
        count, df, statistic / count, float(special.fdtrc(count, df, statistic / count))
    )


def rank(errors: Array) -> int:
    """Return how many of some quantities have errors that the others' do not determine."""
    return int(np.linalg.matrix_rank(errors / np.linalg.norm(errors, axis=0), _COLLINEAR))


def satterthwaite(info: ModelInfo, wald: Wald) -> Satterthwaite | None:
    """Return the rule for degrees of freedom under group terms and Gaussian noise, or else None."""
    if not isinstance(wald, MarginalWald) or wald.covariance_changes is None:
        return None
    return partial(_degrees_of_freedom, wald, info.layout.spans["coef"])


def _degrees_of_freedom(wald: MarginalWald, coefs: slice, changes: Array) -> Array:
    """The first sources of error are the coefficients', so their changes give the gradient in them.

    Any other part of a quantity's variance is taken as known, so one that depends on no coefficient
    gets a z test.
    """
    assert wald.shared is not None
    df = wald.df_of(np.linalg.solve(wald.shared[coefs, coefs], changes[coefs]).T)
    with np.errstate(divide="ignore", invalid="ignore"):
        df *= ((changes**2).sum(axis=0) / (changes[coefs] ** 2).sum(axis=0)) ** 2
    return np.where(np.isnan(df), np.inf, df)


def _pooled(df: Array) -> float:
    """Return the degrees of freedom of the F whose mean is that of these squared t's.

    See Fai and Cornelius (1996). That mean is infinite from 2 degrees of freedom down.
    """
    if np.allclose(df, df[0]):
        return float(df[0])
    return 2.0 if df.min() <= 2 else float(2 + 1 / np.mean(1 / (df - 2)))

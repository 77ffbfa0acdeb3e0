"""A smooth's effective degrees of freedom, and the test and the AIC that rest on them.

Write the penalised coefficients as b = u / sd, whose prior is standard normal, and let C be their
covariance given the data and the sds. Then I - C is their part of the matrix F that shrinks the
unpenalised estimate, and a smooth's edf is the trace of its block of F: each unpenalised column
counts 1, and each b_j counts 1 - C_jj (Wood, Generalized Additive Models, 2017, section 6.1.2).
"""

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from bayeslin._utils.arrays import Array
from bayeslin.objective.layout import Layout
from bayeslin.postfit.smooths.entries import SmoothEntries

# The mean of a standardised effect given its sd is taken to be a polynomial of this degree.
_DEGREE = 6
_ROUNDING = 1e-12  # A variance below this share of the largest is taken for 0.


class SmoothTest(NamedTuple):
    """A test that a smooth is zero everywhere.

    Attributes
    ----------
    df
        The reference degrees of freedom, which are a little more than the edf.
    statistic
        F under Gaussian noise, and else χ².
    p
        The p value.

    Examples
    --------
    >>> fit = bl.Model("income ~ s(age)", bl.datasets.load("anes96")).mle(reml=True)
    >>> fit.smooths["s(age)"].test().p < 0.001
    True
    """

    df: float
    statistic: float
    p: float


def edf_of_draws(smooth: SmoothEntries, draws: Array) -> float:
    """Return the posterior mean of the edf.

    The mean of C_jj is what is left of the variance of b_j once it is regressed on the sd.
    """
    sds = draws[:, smooth.sds]
    bounded = (sds - np.median(sds, axis=0)) / (sds + np.median(sds, axis=0))
    powers = np.polynomial.legendre.legvander(bounded, _DEGREE).reshape(len(draws), -1)
    left = _without(smooth.standardised(draws, draws), powers)
    variances = (left**2).sum(axis=0) / max(len(draws) - powers.shape[1], 1)
    return smooth.linear.size + max(float((1 - variances).sum()), 0.0)


class PointFreedom:
    """The degrees of freedom of a point fit's smooths, from a root of its whole covariance."""

    def __init__(
        self, smooths: Mapping[str, SmoothEntries], layout: Layout, estimate: Array, root: Array
    ) -> None:
        self.smooths, self.estimate, self.root = smooths, estimate, root
        kinds = np.empty(layout.size, object)
        for name, span in layout.spans.items():
            kinds[span] = name.partition("_")[0]
        self._coefs = np.flatnonzero(kinds == "coef")
        self._variances = np.flatnonzero((kinds != "coef") & (kinds != "effects"))

    @cached_property
    def _given_variances(self) -> Array:
        """A root of the covariance with the sds, the correlations and the extras held."""
        return _without(self.root, self.root[:, self._variances])

    def _standardised(self, vectors: Array) -> Array:
        """Return the b of all the smooths, but for those whose sd is 0."""
        parts = [smooth.standardised(vectors, self.estimate) for smooth in self.smooths.values()]
        return np.concatenate(parts, axis=-1)[..., self._varying]

    @cached_property
    def _varying(self) -> Array:
        sds = [np.repeat(each.sds, each.effects.shape[1]) for each in self.smooths.values()]
        return self.estimate[np.concatenate(sds)] > 0

    def _traces(self, smooth: SmoothEntries) -> tuple[float, float]:
        """Return a smooth's part of tr F, and of tr(2F - F²), which allows for smoothing bias."""
        own = smooth.standardised(self._given_variances, self.estimate)
        count = smooth.linear.size + smooth.effects[self.estimate[smooth.sds] > 0].size
        rows_of_C = own.T @ self._standardised(self._given_variances)
        return float(count - (own**2).sum()), float(count - (rows_of_C**2).sum())

    def edf(self, smooth: SmoothEntries) -> float:
        """Return the effective degrees of freedom."""
        return self._traces(smooth)[0]

    def test(self, smooth: SmoothEntries, residual_df: float) -> SmoothTest:
        """Return Wood's (2013) Wald test, on the leading r directions of the curve's covariance.

        A fractional r takes part of the next direction. The statistic then has the mean and the
        variance of χ² on r degrees of freedom, which is taken for its distribution.
        """
        entries, rank = smooth.coefficients.ravel(), max(self._traces(smooth)[1], 1.0)
        to_rows = linalg.block_diag(*[smooth.curve.root] * len(smooth.sds))
        _, sds, axes = np.linalg.svd(self._given_variances[:, entries] @ to_rows.T, False)
        kept = sds**2 > _ROUNDING * sds[0] ** 2
        z = np.r_[(axes[kept] @ to_rows @ self.estimate[entries]) / sds[kept], 0.0]
        if not kept.any():  # A cyclic smooth whose sd is 0 is exactly flat.
            return SmoothTest(0.0, 0.0, 1.0)
        whole, part = divmod(rank := min(rank, float(kept.sum())), 1)
        last = int(whole) - 1
        plain = (z[: last + 1] ** 2).sum() + part * z[last + 1] ** 2
        # The sign of the cross term is arbitrary, so the p values of both are averaged.
        cross = np.sqrt(2 * part * (1 - part)) * z[last] * z[last + 1]
        both = np.maximum([plain - cross, plain + cross], 0)
        if np.isinf(residual_df):
            return SmoothTest(rank, float(plain), float(special.chdtrc(rank, both).mean()))
        p = special.fdtrc(rank, residual_df, both / rank).mean()
        return SmoothTest(rank, float(plain / rank), float(p))

    def conditional_loglik(self, marginal: float, reml: bool) -> float:
        """Return the log likelihood at the fitted curves, given the one that integrates them out.

        By Bayes' rule p(y | b) = p(y) p(b | y) / p(b), and at the mode p(b | y) is a determinant.
        Under REML the coefficients join b, with a flat prior. Group effects stay integrated out.
        """
        given_coefs = _without(self._given_variances, self._given_variances[:, self._coefs])
        log_density = -_log_volume(self._standardised(given_coefs))
        if reml:
            log_density -= _log_volume(np.sqrt(2 * np.pi) * self._given_variances[:, self._coefs])
        return marginal + log_density + float((self._standardised(self.estimate) ** 2).sum()) / 2

    def penalised_parameters(self) -> float:
        """Return what AIC charges for the penalised coefficients and the choice of their sds.

        This is tr(V H), where H is the data's information, and V is the covariance that includes
        the sds' uncertainty, but at most tr(2F - F²) (Wood, Pya and Säfken, 2016).
        """
        smooths = self.smooths.values()
        edf, most = np.sum([np.subtract(self._traces(s), s.linear.size) for s in smooths], axis=0)
        held = self._standardised(self._given_variances)
        moves = self._standardised(self.root) - held
        information = np.linalg.inv(held.T @ held) - np.eye(held.shape[1])
        return float(min(edf + np.vdot(moves @ information, moves), most))


def _without(columns: Array, others: Array) -> Array:
    """Return what is left of some columns after their regression on others."""
    sizes = np.linalg.norm(others, axis=0)
    if not sizes.any():
        return columns
    basis = linalg.orth(others[:, sizes > 0] / sizes[sizes > 0])
    return columns - basis @ (basis.T @ columns)


def _log_volume(root: Array) -> float:
    """Return half the log determinant of A'A."""
    return float(np.log(np.abs(np.linalg.qr(root, mode="r").diagonal())).sum())

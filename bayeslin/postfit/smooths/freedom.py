"""A smooth's effective degrees of freedom, and the test and the AIC that rest on them.

Write the penalised coefficients as b = u / sd, whose prior is standard normal, and let C be their
covariance given the data and the sds. Then I - C is their part of the matrix F that shrinks the
unpenalised estimate, and a smooth's edf is the trace of its block of F: each unpenalised column
counts 1, and each b_j counts 1 - C_jj (Wood, Generalized Additive Models, 2017, section 6.1.2).

The tests are those of Wood in Biometrika 100: pages 221-228 (2013a) and 1005-1010 (2013b).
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
        The degrees of freedom of the statistic's reference distribution.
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
        self._coefs = np.arange(layout.spans["coef"].stop)
        self._of_extras = np.setdiff1d(np.flatnonzero(kinds == "coef"), self._coefs)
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
        """Test that a smooth is zero. `residual_df` is inf unless Gaussian noise is estimated."""
        df, statistics = self._wald(smooth) if smooth.linear.size else self._as_effect(smooth)
        if not df:
            return SmoothTest(0.0, 0.0, 1.0)
        if np.isinf(residual_df):
            p = special.chdtrc(df, statistics)
        else:
            statistics = statistics / df
            p = special.fdtrc(df, residual_df, statistics)
        return SmoothTest(df, float(statistics.mean()), float(p.mean()))

    def _as_effect(self, smooth: SmoothEntries) -> tuple[float, Array]:
        """Return the df and χ² of a smooth that is wholly penalised (Wood, 2013b).

        With H = C⁻¹ - I the data's information, b'Hb is under the null a sum of χ²₁ weighted by the
        squared eigenvalues of I - C. It is scaled to the χ² that has its mean and variance.
        """
        root = smooth.standardised(self._given_variances, self.estimate)
        _, sds, axes = np.linalg.svd(root, full_matrices=False)
        variances, b = sds[sds > 0] ** 2, axes[sds > 0] @ smooth.standardised(*[self.estimate] * 2)
        if not (weights := (1 - variances) ** 2).any():
            return 0.0, np.zeros(1)
        scale = (weights**2).sum() / weights.sum()
        return float(weights.sum() / scale), np.array([abs(1 / variances - 1) @ b**2 / scale])

    def _wald(self, smooth: SmoothEntries) -> tuple[float, Array]:
        """Return r, and Wald's χ² on the r leading axes of the curve's covariance (Wood, 2013a).

        A fractional r takes part of the next axis, such that the statistic keeps the mean and the
        variance of χ² on r degrees of freedom. That axis has no sign, so there are two statistics.
        """
        entries, rank = smooth.coefficients.ravel(), max(self._traces(smooth)[1], 1.0)
        to_rows = linalg.block_diag(*[smooth.curve.root] * len(smooth.sds))
        _, sds, axes = np.linalg.svd(self._given_variances[:, entries] @ to_rows.T, False)
        kept = sds**2 > _ROUNDING * sds[0] ** 2
        z = np.r_[(axes[kept] @ to_rows @ self.estimate[entries]) / sds[kept], 0.0]
        whole, part = divmod(rank := min(rank, float(kept.sum())), 1)
        last = int(whole) - 1
        plain = (z[: last + 1] ** 2).sum() + part * z[last + 1] ** 2
        cross = np.sqrt(2 * part * (1 - part)) * z[last] * z[last + 1]
        return rank, np.maximum([plain - cross, plain + cross], 0)

    def conditional_loglik(self, marginal: float, reml: bool) -> float:
        """Return the log likelihood at the fitted curves, given the one that integrates them out.

        By Bayes' rule p(y | b) = p(y) p(b | y) / p(b), and at the mode p(b | y) is a determinant.
        Under REML the main coefficients join b, with a flat prior. Group effects stay integrated.
        """
        root = _without(self._given_variances, self._given_variances[:, self._of_extras])
        given_coefs = _without(root, root[:, self._coefs])
        log_density = -_log_volume(self._standardised(given_coefs))
        if reml:
            log_density -= _log_volume(np.sqrt(2 * np.pi) * root[:, self._coefs])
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

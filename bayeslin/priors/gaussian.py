"""The Gaussian prior: the L2 penalty of ridge regression."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from scipy import linalg
from scipy.special import log_ndtr, ndtri_exp

from bayeslin._utils.arrays import Array, Tensor
from bayeslin.errors import SpecError
from bayeslin.priors import correlated
from bayeslin.priors.base import Density, Scales, coefficient_text, units
from bayeslin.priors.bounds import Symmetric
from bayeslin.priors.learning import learnt_if_asked
from bayeslin.priors.shrinkage import Shrinkage


@dataclass(frozen=True, repr=False)
class Gaussian(Shrinkage):
    """The penalty (lam / 2) · ‖w - mean‖². With no number it is weak and scaled to the data.

    Parameters
    ----------
    lam
        The precision. "cv" and "evidence" choose it from the data. "learn" makes the scale a
        parameter, ``prior_scale``, for sampling.
    scale
        The standard deviation, lam^-½, instead.
    mean
        The centre: a number, or a vector with one for each column that the prior covers.
    cov
        The covariance matrix of those columns' coefficients, in place of `lam` or `scale`.
    terms
        The columns that `mean` and `cov` are for, if not in the model's order. The labels of a
        Series or a DataFrame set it.
    lower, upper
        Bounds on each coefficient as it is reported.
    standardize
        Whether the numbers apply to the coefficients of standardised columns.
    folds, rule
        For ``lam="cv"``: the number of folds, and "min" for the best score or "1se" for the
        strongest penalty within one standard error of it.

    Examples
    --------
    >>> plant = bl.datasets.load("stackloss")
    >>> prior = bl.priors.Gaussian(scale=0.5)
    >>> bl.Model("stack_loss ~ .", plant, prior=prior).map().coef.round(2).to_list()
    [-39.27, 0.78, 0.95, -0.12]
    """

    mean: Any = 0
    cov: Any = field(default=None, kw_only=True)
    terms: tuple[str, ...] | None = field(default=None, kw_only=True)

    name: ClassVar[str] = "gaussian"
    regression_name: ClassVar[str] = "Ridge"
    degree: ClassVar[int] = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        terms = self.terms or correlated.labels_of(self.mean, self.cov)
        if terms and not (
            isinstance(terms, list | tuple) and all(isinstance(t, str) for t in terms)
        ):
            raise SpecError("The gaussian prior's 'terms' must be a list of columns' names.")
        object.__setattr__(self, "terms", tuple(terms) if terms else None)
        if isinstance(self.mean, str) or not np.iterable(self.mean):
            self._check_number("mean")
        else:
            mean = correlated.as_numbers("mean", self.mean, 1)
            object.__setattr__(self, "mean", tuple(mean.tolist()))
        if self.cov is not None:
            cov = correlated.as_numbers("cov", self.cov, 2)
            correlated.triangular(cov)
            object.__setattr__(self, "cov", tuple(map(tuple, cov.tolist())))
            if self.lam is not None or self.scale is not None or self.bounded:
                raise SpecError("A gaussian prior with 'cov' takes no 'lam', 'scale' or bounds.")
        if len(self._sizes) > 1:
            raise SpecError("The gaussian prior's 'mean', 'cov' and 'terms' differ in length.")

    @property
    def _sizes(self) -> set[int]:
        return {len(each) for each in (self.mean, self.cov, self.terms) if isinstance(each, tuple)}

    @property
    def weak(self) -> bool:
        return super().weak and not self.mean and self.cov is None

    @property
    def by_column(self) -> bool:
        return bool(self._sizes)

    @property
    def penalty_text(self) -> str:
        vector = coefficient_text(self.standardize, self.mean)
        if self.cov is not None:
            return f"½·({vector})'·cov⁻¹·({vector})"
        if self.strength is None:
            return f"½·‖({vector})/scale‖²" if self.mean else "½·‖w/scale‖²"
        return f"({self.strength:g}/2)·‖{vector}‖²"

    def _moments(self, scales: Scales) -> tuple[Array, Array | None]:
        """Return the mean and any covariance, in the data's units and the columns' order."""
        unit = units(self.standardize, scales)
        if not self._sizes:
            return self.mean / unit, None
        (size,), covered = self._sizes, scales.names or tuple(map(str, range(len(unit))))
        order = correlated.arrangement(size, self.terms, covered)
        mean = np.resize(np.broadcast_to(self.mean, size)[order], len(unit)) / unit
        if self.cov is None:
            return mean, None
        return mean, np.array(self.cov)[np.ix_(order, order)] / np.outer(unit[:size], unit[:size])

    def basis(self, scales: Scales) -> Array | None:
        if (cov := self._moments(scales)[1]) is None:
            return None
        if scales.positive or not scales.names:
            raise SpecError("'cov' is for coefficients that may have either sign. Use 'scale'.")
        return correlated.triangular(cov)[0]

    def resolve(self, scales: Scales) -> Density:
        if self.lam == 0:
            return self.level(scales)
        mean, cov = self._moments(scales)
        if cov is None:
            density = self.cut(NormalDensity(self.widths(scales), mean), scales)
            return learnt_if_asked(self, density, scales)
        basis, by_class = self.basis(scales), mean.reshape(-1, len(cov))
        centre = linalg.solve_triangular(basis, by_class.T, lower=True).T.ravel()
        sds = correlated.triangular(cov)[1], np.sqrt(cov.diagonal())
        scale, sd = (np.resize(each, len(mean)) for each in sds)
        return CorrelatedNormal(scale, centre, sd, mean)


@dataclass(frozen=True, eq=False)
class NormalDensity(Symmetric):
    """Normal(mean, scale)."""

    mean: Array

    convex: ClassVar[bool] = True
    quadratic: ClassVar[bool] = True

    @property
    def centre(self) -> Array:
        return self.mean

    def penalty(self, values: Array) -> Array:
        return ((values - self.mean) / self.scale) ** 2 / 2

    def gradient(self, values: Array) -> Array:
        return self.precision(values) * (values - self.mean)

    def precision(self, values: Array) -> Array:
        return self.scale**-2.0

    def log_peak(self) -> float:
        return -np.log(2 * np.pi) / 2

    def log_cdf(self, z: Array) -> Array:
        return log_ndtr(z)

    def quantile(self, log_share: Array) -> Array:
        return ndtri_exp(log_share)

    def variance(self, local: Array, s: Any) -> Array:
        return local * (self.scale * s) ** 2

    def describe(self, position: int) -> str:
        stretch = f"·{self.scaled_by}" if self.scaled_by else ""
        return f"Normal(mean {self.mean[position]:.4g}, sd {self.scale[position]:.4g}{stretch})"

    def pymc(self, name: str, positive: bool, stretch: Tensor, **shape: Any) -> Tensor:
        import pymc as pm

        if not (positive or self.bounded):
            return pm.Normal(name, self.mean, self.scale * stretch, **shape)
        if self.on_half_line(positive) and not self.mean.any():
            return pm.HalfNormal(name, self.scale * stretch, **shape)
        lower, upper = self.finite_ends(positive)
        sd = self.scale * stretch
        return pm.TruncatedNormal(name, self.mean, sd, lower=lower, upper=upper, **shape)


@dataclass(frozen=True, eq=False)
class CorrelatedNormal(NormalDensity):
    """The independent normals that a correlated prior is in its basis, and what the user stated."""

    marginal_sd: Array
    marginal_mean: Array

    def describe(self, position: int) -> str:
        mean, sd = self.marginal_mean[position], self.marginal_sd[position]
        return f"Normal(mean {mean:.4g}, sd {sd:.4g}), correlated by cov"

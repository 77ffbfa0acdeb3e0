"""The conjugate pair for normal data: a normal-inverse-Wishart prior.

One model has G groups of d-dimensional rows, with a mean each and one shared covariance. Leading
axes run over independent models. LDA is one model with a group for each class. Naive Bayes has a
model with G = d = 1 for each class and feature.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import scipy  # It loads its slow `stats` on first use.
from scipy import special

from bayeslin._utils.arrays import Array
from bayeslin.errors import SpecError
from bayeslin.generative.conjugates import Conjugate, Values, unit_arrays
from bayeslin.generative.priors import NormalInverseWishart
from bayeslin.results.conjugate_info import Marginals

_LEAST_EIGENVALUE = 1e-13  # Of a correlation matrix. A smaller one is rounding.
_LEAST_LOADING = 1e-6  # A feature with a smaller entry in an eigenvector takes no part in it.
_WEAK_KAPPA = 0.01  # The default prior on a mean is worth at most this many rows.
_LOG_2PI = np.log(2 * np.pi)


@dataclass(frozen=True, eq=False)
class WishartKernel:
    """The function |Σ|^(-power/2) exp(-tr(Σ⁻¹ (psi + Σ_g kappa_g e_g e_g')) / 2), e = μ - centre.

    The prior, the likelihood and the posterior all have this form.
    """

    centre: Array  # (..., G, d)
    kappa: Array  # (..., G)
    psi: Array  # (..., d, d)
    power: Array  # (...)

    @property
    def nu(self) -> Array:
        """The inverse Wishart's degrees of freedom."""
        return self.power - sum(self.centre.shape[-2:]) - 1

    def __mul__(self, other: "WishartKernel") -> "WishartKernel":
        kappa, gap = self.kappa + other.kappa, other.centre - self.centre
        centre = other.centre - gap * (self.kappa / kappa)[..., None]
        psi = self.psi + other.psi + _scatter(gap, self.kappa * other.kappa / kappa)
        return WishartKernel(centre, kappa, psi, self.power + other.power)

    def log(self, means: Array, covariance: Array) -> float:
        """Return the function's log, summed over the models."""
        squares = self.psi + _scatter(means - self.centre, self.kappa)
        trace = np.linalg.trace(np.linalg.solve(covariance, squares))
        return float(-np.sum(self.power * np.linalg.slogdet(covariance)[1] + trace) / 2)

    def log_integral(self) -> float:
        """Return the log of the function's integral, summed over the models; 0 if it is flat."""
        if not self.kappa.any():
            return 0.0
        d, half = self.centre.shape[-1], self.nu / 2
        wishart = half * (d * np.log(2) - np.linalg.slogdet(self.psi)[1])
        wishart += special.multigammaln(half, d)
        return float(wishart.sum() + d / 2 * np.sum(_LOG_2PI - np.log(self.kappa)))

    def of_mean(self, index: tuple[int, ...], df: Array) -> Any:
        """Return the density ∝ (1 + kappa e² / psi)^(-(df + 1) / 2) of one mean, if it has one."""
        model, feature = index[:-2], index[-1]
        psi, kappa, own = self.psi[*model, feature, feature], self.kappa[index[:-1]], df[model]
        if min(psi, kappa, own) <= 0:
            return None
        return scipy.stats.t(own, self.centre[index], np.sqrt(psi / kappa / own))

    def of_variance(self, index: tuple[int, ...], df: Array) -> Any:
        """Return the density ∝ v^(-df/2 - 1) exp(-psi / 2v) of one variance, if it has one."""
        psi, own = self.psi[index], df[index[:-2]]
        return scipy.stats.invgamma(own / 2, scale=psi / 2) if min(psi, own) > 0 else None


def _scatter(gaps: Array, weights: Array) -> Array:
    return (gaps * weights[..., None]).mT @ gaps


@dataclass(frozen=True, eq=False)
class Normals(Conjugate):
    """Normal models. The values are the means, (..., G, d), and the covariance, (..., d, d).

    Attributes
    ----------
    counts, means, scatter
        Each group's weight and mean, and the summed squares and products about those means.
    centre, kappa, nu, variances
        The prior: the means' centre and its weight, and the inverse Wishart's diagonal scale.
    surplus
        By how much the summed counts exceed the rows that `scatter` stands for. It is 0 unless the
        weights are sampling weights.
    """

    counts: Array
    means: Array
    scatter: Array
    centre: Array
    kappa: Array
    nu: Array
    variances: Array
    surplus: Array = field(default_factory=lambda: np.zeros(()))

    no_mode: ClassVar[str] = (
        "a feature is constant within a class, or the features are collinear, so the likelihood "
        "has no upper bound. Use map() or sample() with the default prior, or fewer features"
    )

    @classmethod
    def under(
        cls,
        prior: NormalInverseWishart | None,
        statistics: tuple[Array, Array, Array],
        overall: tuple[Array, Array, Array],
    ) -> Self:
        """Resolve a prior, given each feature's mean and its variance, total and within classes."""
        (mean, total, within), (groups, d) = overall, statistics[1].shape[-2:]
        if prior is None:
            zero = np.zeros(())
            return cls(*statistics, mean, zero, zero - groups - d - 1, np.zeros(d))
        if prior.nu is not None and prior.nu <= d - 1:
            raise SpecError(f"The prior's 'nu' must exceed {d - 1} for {d} features.")
        total = np.where(total > 0, total, 1)
        within = np.where(within > 0, within, total)
        return cls(
            *statistics,
            mean if prior.mean is None else np.full_like(mean, prior.mean),
            np.asarray(prior.kappa or _WEAK_KAPPA * (within / total).min(axis=-1), float),
            np.asarray(prior.nu or d + 2, float),
            within if prior.scale is None else np.full_like(within, prior.scale**2),
        )

    @cached_property
    def prior(self) -> WishartKernel:
        """The prior, up to its constant."""
        groups, d = self.means.shape[-2:]
        return WishartKernel(
            np.broadcast_to(self.centre[..., None, :], self.means.shape),
            np.broadcast_to(self.kappa[..., None], self.counts.shape),
            np.broadcast_to(self.variances[..., None] * np.eye(d), self.scatter.shape),
            np.broadcast_to(self.nu + groups + d + 1, self.counts.shape[:-1]),
        )

    @cached_property
    def likelihood(self) -> WishartKernel:
        """The likelihood, up to `constant`."""
        rows = self.counts.sum(axis=-1) - self.surplus
        return WishartKernel(self.means, self.counts, self.scatter, rows)

    @property
    def constant(self) -> float:
        """The log of the likelihood's constant."""
        return float(-self.counts.sum() * self.means.shape[-1] * _LOG_2PI / 2)

    @cached_property
    def posterior(self) -> WishartKernel:
        """The posterior, up to its constant."""
        return self.prior * self.likelihood

    @cached_property
    def _singular(self) -> Array:
        """Mark the features, as (..., d), that take part in a direction with no variance."""
        psi = self.posterior.psi
        size = np.sqrt(np.linalg.diagonal(psi))
        size = np.where(size > 0, size, 1)
        spectrum, vectors = np.linalg.eigh(psi / size[..., None] / size[..., None, :])
        return (
            (np.abs(vectors) > _LEAST_LOADING) & (spectrum < _LEAST_EIGENVALUE)[..., None, :]
        ).any(-1)

    def flat(self) -> Self:
        flat = self.under(None, (self.counts, self.means, self.scatter), (self.centre,) * 3)
        return replace(flat, surplus=self.surplus)

    def mode(self) -> Values:
        at = self.posterior
        means = np.where(self._singular[..., None, :], np.nan, at.centre)
        return means, at.psi / at.power[..., None, None]

    @property
    def proper(self) -> bool:
        return bool(self.posterior.nu.min() > self.means.shape[-1] - 1 and not self._singular.any())

    @property
    def parameter_count(self) -> int:
        return self.means.size + (self.scatter.size + np.linalg.diagonal(self.scatter).size) // 2

    def log_densities(self, values: Values) -> tuple[float, float]:
        log_prior = self.prior.log(*values) - self.prior.log_integral()
        return self.likelihood.log(*values) + self.constant, log_prior

    def log_evidence(self) -> float:
        return self.posterior.log_integral() - self.prior.log_integral() + self.constant

    def moments(self) -> tuple[Values, Values]:
        at, diagonal = self.posterior, np.linalg.diagonal(self.posterior.psi)[..., None, :]
        spare = (at.nu - self.means.shape[-1] - 1)[..., None, None]
        once, twice = spare.clip(min=0), (spare - 2).clip(min=0)  # At 0, the moment is infinite.
        products = (once + 2) * at.psi**2 + once * diagonal * diagonal.mT
        variances = diagonal / (at.kappa[..., None] * once), products / (once + 1) / once**2 / twice
        return (at.centre, at.psi / once), tuple(map(np.sqrt, variances))

    def draw(self, rng: np.random.Generator, count: int) -> Values:
        at, d = self.posterior, self.means.shape[-1]
        # Bartlett's decomposition: with this lower triangular A, A A' is Wishart(nu, I).
        bartlett = np.tril(rng.standard_normal((count, *at.psi.shape)), -1)
        chi_squares = rng.chisquare(at.nu[..., None] - np.arange(d), bartlett.shape[:-1])
        bartlett += np.sqrt(chi_squares)[..., None] * np.eye(d)
        root = np.linalg.solve(bartlett, np.linalg.cholesky(at.psi).mT)
        noise = rng.standard_normal((count, *at.centre.shape)) @ root
        return at.centre + noise / np.sqrt(at.kappa)[..., None], root.mT @ root

    def plus(self, counts: Array, means: Array, scatter: Array) -> Self:
        """Return the same prior with the statistics of more rows added."""
        both = self.likelihood * WishartKernel(means, counts, scatter, counts.sum(axis=-1))
        return replace(self, counts=both.kappa, means=both.centre, scatter=both.psi)

    def marginals(self, value: int, index: tuple[int, ...]) -> Marginals:
        if value == 1 and index[-1] != index[-2]:
            raise SpecError(
                "The covariance of two features has no density in closed form. Choose a mean or a "
                "variance, or plot the posterior's `idata`."
            )
        curve, d = (WishartKernel.of_mean, WishartKernel.of_variance)[value], self.means.shape[-1]
        prior, posterior = (curve(at, index, at.nu - d + 1) for at in (self.prior, self.posterior))
        # Maximising over the rest leaves the power -n/2, of 1 + kappa e² / psi or of the variance.
        profile = curve(self.likelihood, index, self.likelihood.power - 1 - value)
        return Marginals(prior, profile, posterior)

    def wald_root(self) -> Values:
        at, (means, covariance) = self.posterior, self.mode()
        root, units = np.linalg.cholesky(covariance), unit_arrays(covariance.shape)
        of_means = unit_arrays(means.shape) @ root.mT / np.sqrt(at.kappa)[..., None]
        of_covariance = root @ (units + units.mT) @ root.mT / np.sqrt(2 * at.power)[..., None, None]
        return (
            np.concatenate([of_means, np.zeros((len(of_covariance), *means.shape))]),
            np.concatenate([np.zeros((len(of_means), *covariance.shape)), of_covariance]),
        )

    def predictive(self) -> tuple[Array, Array]:
        """Return a new row's Student degrees of freedom, and each group's multiple of psi."""
        at = self.posterior
        df = at.nu[..., None] - self.means.shape[-1] + 1
        return np.broadcast_to(df, at.kappa.shape), (1 + 1 / at.kappa) / df

    def parameters(self) -> dict[str, Array]:
        at = self.posterior
        return {"mean": at.centre, "kappa": at.kappa, "nu": at.nu, "psi": at.psi}

    def describe(self) -> str:
        if not self.kappa.any():
            return "flat"
        given = {"mean": self.centre, "kappa": self.kappa, "nu": self.nu}
        numbers = given | {"scale": np.sqrt(self.variances)}
        shown = (f"{name}={_few(values.ravel())}" for name, values in numbers.items())
        return f"NormalInverseWishart({', '.join(shown)})"


def _few(values: Array) -> str:
    text = ", ".join(f"{value:.3g}" for value in values[:4]) + ", ..." * (len(values) > 4)
    return text if len(values) == 1 else f"[{text}]"

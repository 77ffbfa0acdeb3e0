"""One row's expected Fisher information in its predictor, for the families that have a simple one.

It is a sum of rank-one terms, Σ_t exp(a_t(eta)) · v_t v_t', whose contrasts v_t are fixed. With one
predictor there is one term and v is 1. Here eta is always (..., predictors, rows).
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import special

from bayeslin.arrays import Array, Tensor
from bayeslin.data.rows import Observed
from bayeslin.errors import SpecError
from bayeslin.likelihoods import Bernoulli, Binomial, Gamma, Likelihood, NegativeBinomial, Softmax
from bayeslin.likelihoods.links import Link, Logit
from bayeslin.likelihoods.poisson import Poisson

_STEP = 1e-4  # Of a central difference that only the Hessian uses: it leaves 9 digits.


class Information:
    """The weights of one trial, and the derivatives of their logs in the predictor."""

    @property
    def contrasts(self) -> Array:
        """The v_t, as (terms, predictors)."""
        return np.ones((1, 1))

    def weights(self, eta: Array) -> Array:
        """Return exp(a_t), as (..., terms, rows)."""
        raise NotImplementedError

    def slopes(self, eta: Array) -> Array:
        """Return the first derivatives of a_t, as (..., terms, predictors, rows)."""
        raise NotImplementedError

    def bend(self, eta: Array) -> Array:
        """Return the second derivatives, which the terms share: (predictors, predictors, rows)."""
        return (self.slopes(eta + _STEP) - self.slopes(eta - _STEP)) / (2 * _STEP)

    def pymc_weights(self, eta: Tensor) -> Tensor:
        """Return `weights` as a PyTensor graph."""
        raise NotImplementedError


def trials(y: Observed) -> Array:
    """Return how many trials each row stands for."""
    return y.weigh(y.columns.get("trials", np.ones(len(y))))


@dataclass(frozen=True)
class _Binary(Information):
    """f² / (F (1 - F)), for the link's distribution function F."""

    link: Link

    def weights(self, eta: Array) -> Array:
        link = self.link
        return np.exp(2 * link.log_pdf(eta) - link.log_cdf(eta) - link.mirror.log_cdf(-eta))

    def slopes(self, eta: Array) -> Array:
        link = self.link
        return (2 * link.pdf_slope(eta) - link.slope(eta) + link.mirror.slope(-eta))[..., None, :]

    def pymc_weights(self, eta: Tensor) -> Tensor:
        import pytensor.tensor as pt

        below, above = self.link.pymc_log_cdf(eta), self.link.mirror.pymc_log_cdf(-eta)
        return -pt.grad(below.sum(), eta) * pt.grad(above.sum(), eta)


class _Logistic(_Binary):
    """Under the logit, that is F (1 - F)."""

    def weights(self, eta: Array) -> Array:
        odds = np.exp(-np.abs(eta))
        return odds / (1 + odds) ** 2

    def slopes(self, eta: Array) -> Array:
        return self.link.pdf_slope(eta)[..., None, :]

    def bend(self, eta: Array) -> Array:
        return -2 * self.weights(eta)[None]


@dataclass(frozen=True)
class _Count(Information):
    """mu / (1 + dispersion · mu)."""

    dispersion: float

    def weights(self, eta: Array) -> Array:
        return 1 / (self.dispersion + np.exp(-eta))

    def slopes(self, eta: Array) -> Array:
        return 1 / (1 + self.dispersion * np.exp(eta))[..., None, :]

    def pymc_weights(self, eta: Tensor) -> Tensor:
        return 1 / (self.dispersion + (-eta).exp())


@dataclass(frozen=True)
class _Classes(Information):
    """diag(p) - p p', which is the sum over pairs of classes of p_k p_m (e_k - e_m)(e_k - e_m)'."""

    count: int

    @property
    def contrasts(self) -> Array:
        return np.array([one - other for one, other in combinations(np.eye(self.count), 2)])

    def weights(self, eta: Array) -> Array:
        return np.exp(np.abs(self.contrasts) @ special.log_softmax(eta, axis=-2))

    def slopes(self, eta: Array) -> Array:
        return np.abs(self.contrasts)[..., None] - 2 * special.softmax(eta, -2)[..., None, :, :]

    def bend(self, eta: Array) -> Array:
        p = special.softmax(eta, axis=0)
        return 2 * p * (p[:, None] - np.eye(self.count)[..., None])

    def pymc_weights(self, eta: Tensor) -> Tensor:
        import pytensor.tensor as pt

        return pt.exp(pt.dot(np.abs(self.contrasts), pt.special.log_softmax(eta, axis=0)))


def information_of(likelihood: Likelihood) -> Information:
    """Return a bound likelihood's information, or refuse Jeffreys' prior with the reason."""
    if isinstance(likelihood, Bernoulli | Binomial):
        return (_Logistic if isinstance(likelihood.cdf, Logit) else _Binary)(likelihood.cdf)
    if isinstance(likelihood, Softmax):
        return _Classes(len(likelihood.classes))
    if isinstance(likelihood, Poisson | NegativeBinomial) and not likelihood.extras:
        return _Count(likelihood.fixed.get("dispersion", 0.0))
    raise SpecError(f"The 'jeffreys' prior does not suit this likelihood: {_why_not(likelihood)}.")


def _why_not(likelihood: Likelihood) -> str:
    if likelihood.location or isinstance(likelihood, Gamma):
        return "its information is the same at any coefficients, so that prior is 'uniform'"
    if isinstance(likelihood, NegativeBinomial):
        return "its information depends on the dispersion. Fix that, or use the 'gaussian' prior"
    if likelihood.piecewise_linear:
        return "a loss has no Fisher information. Use the 'gaussian' prior"
    if likelihood.non_negative:
        return "its information is infinite at the bounds. Use the 'gaussian' prior"
    if "event" in likelihood.role_fields:
        return "its expected information depends on the censoring. Use the 'gaussian' prior"
    return "its information ties the coefficients to its extras. Use the 'gaussian' prior"

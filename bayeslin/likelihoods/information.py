"""One row's expected Fisher information in its predictor, for the families that have a simple one.

It is a sum of rank-one terms, Σ_t exp(a_t(eta)) · v_t v_t', whose contrasts v_t are fixed. With one
predictor there is one term and v is 1. Here eta is always (..., predictors, rows).
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
from scipy import special

from bayeslin._utils.arrays import Array, Tensor
from bayeslin.data.design.rows import Observed
from bayeslin.errors import SpecError
from bayeslin.likelihoods.links import Link, Logit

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

    def log_gradients(self, eta: Array) -> Array:
        """Return the first derivatives of a_t, as (..., terms, predictors, rows)."""
        raise NotImplementedError

    def log_hessian(self, eta: Array) -> Array:
        """Return the second derivatives, which the terms share: (predictors, predictors, rows)."""
        return (self.log_gradients(eta + _STEP) - self.log_gradients(eta - _STEP)) / (2 * _STEP)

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

    def log_gradients(self, eta: Array) -> Array:
        link = self.link
        return (2 * link.log_pdf_gradient(eta) - link.gradient(eta) + link.mirror.gradient(-eta))[
            ..., None, :
        ]

    def pymc_weights(self, eta: Tensor) -> Tensor:
        import pytensor.tensor as pt

        below, above = self.link.pymc_log_cdf(eta), self.link.mirror.pymc_log_cdf(-eta)
        return -pt.grad(below.sum(), eta) * pt.grad(above.sum(), eta)


class _Logistic(_Binary):
    """Under the logit, that is F (1 - F)."""

    def weights(self, eta: Array) -> Array:
        odds = np.exp(-np.abs(eta))
        return odds / (1 + odds) ** 2

    def log_gradients(self, eta: Array) -> Array:
        return self.link.log_pdf_gradient(eta)[..., None, :]

    def log_hessian(self, eta: Array) -> Array:
        return -2 * self.weights(eta)[None]


@dataclass(frozen=True)
class CountInformation(Information):
    """mu / (1 + dispersion · mu)."""

    dispersion: float

    def weights(self, eta: Array) -> Array:
        return 1 / (self.dispersion + np.exp(-eta))

    def log_gradients(self, eta: Array) -> Array:
        return 1 / (1 + self.dispersion * np.exp(eta))[..., None, :]

    def pymc_weights(self, eta: Tensor) -> Tensor:
        return 1 / (self.dispersion + (-eta).exp())


@dataclass(frozen=True)
class ClassInformation(Information):
    """diag(p) - p p', which is the sum over pairs of classes of p_k p_m (e_k - e_m)(e_k - e_m)'."""

    count: int

    @cached_property
    def contrasts(self) -> Array:
        return np.array([one - other for one, other in combinations(np.eye(self.count), 2)])

    @cached_property
    def _pairs(self) -> tuple[Array, ...]:
        return np.triu_indices(self.count, 1)

    def weights(self, eta: Array) -> Array:
        p, (one, other) = special.softmax(eta, axis=-2), self._pairs
        return p[..., one, :] * p[..., other, :]

    def log_gradients(self, eta: Array) -> Array:
        return np.abs(self.contrasts)[..., None] - 2 * special.softmax(eta, -2)[..., None, :, :]

    def log_hessian(self, eta: Array) -> Array:
        p = special.softmax(eta, axis=0)
        return 2 * p * (p[:, None] - np.eye(self.count)[..., None])

    def pymc_weights(self, eta: Tensor) -> Tensor:
        import pytensor.tensor as pt

        return pt.exp(pt.dot(np.abs(self.contrasts), pt.special.log_softmax(eta, axis=0)))


def of_link(link: Link) -> Information:
    """Return the information of one success or failure."""
    return (_Logistic if isinstance(link, Logit) else _Binary)(link)


def unsuitable(why: str | None = None) -> SpecError:
    """Word the refusal of Jeffreys' prior. With no reason, the information is a constant."""
    constant = "its information is the same at any coefficients, so that prior is 'uniform'"
    reason = constant if why is None else f"{why}. Use the 'gaussian' prior"
    return SpecError(f"The 'jeffreys' prior does not suit this likelihood: {reason}.")

"""What a conjugate pair of prior and likelihood offers, and the pair for tables of counts."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import scipy  # It loads its slow `stats` on first use.
from scipy import special

from bayeslin._utils.arrays import Array
from bayeslin.results.conjugate_info import Marginals

Values = tuple[Array, ...]
"""A conjugate's parameters. Leading axes, beyond its own, run over draws or other points."""


@dataclass(frozen=True, eq=False)
class Conjugate:
    """A prior and the sufficient statistics of some data, as arrays."""

    no_mode: ClassVar[str]

    def flat(self) -> Self:
        """Return the same data under the flat prior, whose mode is the MLE."""
        raise NotImplementedError

    def mode(self) -> Values:
        """Return the posterior's joint mode, with NaN where there is none."""
        raise NotImplementedError

    @property
    def proper(self) -> bool:
        """Whether the posterior has a finite integral."""
        return True

    @property
    def parameter_count(self) -> int:
        """The number of free parameters."""
        raise NotImplementedError

    def log_densities(self, values: Values) -> tuple[float, float]:
        """Return the log likelihood and the log prior at one point."""
        raise NotImplementedError

    def log_evidence(self) -> float:
        """Return the log marginal likelihood. An improper prior counts as density 1."""
        raise NotImplementedError

    def moments(self) -> tuple[Values, Values]:
        """Return the posterior's means and standard deviations."""
        raise NotImplementedError

    def draw(self, rng: np.random.Generator, count: int) -> Values:
        """Return independent draws from the posterior."""
        raise NotImplementedError

    def marginals(self, value: int, index: tuple[int, ...]) -> Marginals:
        """Return the curves of the entry at `index` in one of its `Values`."""
        raise NotImplementedError

    def wald_root(self) -> Values:
        """Return directions whose outer products add up to the inverse curvature at the mode."""
        raise NotImplementedError

    def parameters(self) -> dict[str, Array]:
        """Return the posterior's own parameters by name."""
        raise NotImplementedError

    def describe(self) -> str:
        """Return the prior in words."""
        raise NotImplementedError

    def to_dict(self) -> dict[str, Any]:
        """Return the arrays as JSON values."""
        return {item.name: getattr(self, item.name).tolist() for item in fields(self)}

    @classmethod
    def from_dict(cls, plain: Mapping[str, Any]) -> Self:
        """Undo `to_dict`."""
        return cls(**{name: np.array(values, float) for name, values in plain.items()})


def unit_arrays(shape: tuple[int, ...]) -> Array:
    """Return every array of this shape that has a single 1, along a new first axis."""
    return np.eye(int(np.prod(shape))).reshape(-1, *shape)


@dataclass(frozen=True, eq=False)
class Tables(Conjugate):
    """Independent tables of probabilities, each Dirichlet(prior + counts) given the data.

    Attributes
    ----------
    prior
        One concentration for each outcome.
    counts
        How often each outcome was seen, as (..., outcomes).
    """

    prior: Array
    counts: Array

    no_mode: ClassVar[str] = (
        "nothing was counted there, and the prior does not make up for it. Use map() with a "
        "concentration above 1, or sample()"
    )

    @cached_property
    def concentration(self) -> Array:
        """The posterior's parameters."""
        return self.counts + self.prior

    @cached_property
    def total(self) -> Array:
        """Each table's summed concentration."""
        return self.concentration.sum(axis=-1, keepdims=True)

    @property
    def _tables(self) -> int:
        return self.counts.size // len(self.prior)

    def flat(self) -> Self:
        return replace(self, prior=np.ones_like(self.prior))

    def mode(self) -> Values:
        smoothed = self.counts + (self.prior - 1)
        if self.prior.min() < 1:  # The density may be infinite at a probability of 0.
            smoothed[smoothed < 0] = np.nan
        smoothed /= smoothed.sum(axis=-1, keepdims=True)
        return (smoothed,)

    @property
    def parameter_count(self) -> int:
        return self.counts.size - self._tables

    def log_densities(self, values: Values) -> tuple[float, float]:
        logs = values[0] + np.finfo(float).tiny  # 0 log 0 is 0.
        np.log(logs, out=logs)
        axes = list(range(logs.ndim))
        kernel = np.einsum(logs, axes, axes[-1:]) @ (self.prior - 1)
        loglik = np.einsum(self.counts, axes, logs, axes, [])
        return float(loglik), float(kernel - self._tables * _log_beta(self.prior))

    def log_evidence(self) -> float:
        return _log_beta(self.concentration) - self._tables * _log_beta(self.prior)

    def mean(self) -> Array:
        """Return the posterior mean, which is also the predictive probability of one outcome."""
        return self.concentration / self.total

    def moments(self) -> tuple[Values, Values]:
        mean = self.mean()
        return (mean,), (np.sqrt(mean * (1 - mean) / (self.total + 1)),)

    def draw(self, rng: np.random.Generator, count: int) -> Values:
        gammas = rng.standard_gamma(self.concentration, (count, *self.counts.shape))
        gammas /= gammas.sum(axis=-1, keepdims=True)
        return (gammas,)

    def marginals(self, value: int, index: tuple[int, ...]) -> Marginals:
        """One outcome against the rest is a coin, whose likelihood is p^k (1 - p)^(n - k)."""
        prior, counts = (
            np.array([table[index[-1]], np.delete(table, index[-1]).sum()])
            for table in (self.prior, self.counts[index[:-1]])
        )
        return Marginals(*(scipy.stats.beta(*at) for at in (prior, counts + 1, prior + counts)))

    def wald_root(self) -> Values:
        (p,), n = self.mode(), self.total - len(self.prior)
        steps = unit_arrays(p.shape) * np.sqrt(p / n)  # The covariance is (diag(p) - pp') / n.
        return (steps - p * steps.sum(axis=-1, keepdims=True),)

    def parameters(self) -> dict[str, Array]:
        return {"concentration": self.concentration}

    def describe(self) -> str:
        if len(self.prior) == 2:
            return f"Beta({self.prior[1]:g}, {self.prior[0]:g})"
        return f"Dirichlet({self.prior[0]:g}) over {len(self.prior):,} outcomes"


def _log_beta(concentration: Array) -> float:
    """Return the summed logs of the Dirichlets' normalising constants."""
    totals = concentration.sum(axis=-1)
    return float(special.gammaln(concentration).sum() - special.gammaln(totals).sum())

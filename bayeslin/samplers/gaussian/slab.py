"""A Gaussian likelihood under a spike-and-slab prior, with all but the subset integrated out.

Each coefficient is non-zero with prior odds exp(-lam). Any k such have the default Gauss-Gamma
prior: w ~ N(0, (weak · sigma / s)²) and 1 / sigma² ~ Gamma(1, s² (1 + k / 2)), where s² is the
residual variance on all the columns. A fixed sigma takes the place of s.
"""

from typing import Any

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin.objective.problem import Problem
from bayeslin.priors.l0 import SpikeDensity
from bayeslin.solvers.best_subset.subset_algebra import Candidates, Subset, SubsetFit


class Slab:
    """The joint probability of the data and a subset, and draws of the rest given the subset."""

    def __init__(self, problem: Problem) -> None:
        (spike,) = (placed.density for placed in problem.penalty.proper)
        assert isinstance(spike, SpikeDensity)
        self.problem, self._lam = problem, spike.lam
        self._noise = spike.noise() if spike.noise else None
        self._s = self._noise.variance**0.5 if self._noise else problem.likelihood.fixed["sigma"]
        self.candidates = Candidates(problem, spike.weak / self._s)
        self._log_prior_of_none = -len(self.candidates) * np.log1p(np.exp(-spike.lam))

    def log_joint(self, size: Any, log_det: Any, minimum: Any) -> Array:
        """Return log p(y, subset), from its size and its `SubsetFit`'s numbers."""
        log_prior = self._log_prior_of_none - self._lam * size
        if self._noise is None:
            return log_prior + self.candidates.log_likelihood(log_det, minimum, self._s)
        return log_prior + self.candidates.log_evidence(log_det, minimum, 1, self._rate(size))

    def _rate(self, size: Any) -> Any:
        assert self._noise is not None
        return self._noise.variance * (1 + size / 2 * (not self._noise.saturated))

    def every_subset(self) -> Array:
        """Return `log_joint` of each subset, at the index whose bit j says that it holds column j.

        Each column doubles the list: as it is, and with that column projected out of the rest.
        """
        count = len(self.candidates)
        rest = SubsetFit(self.candidates, tuple(range(count))).upper.T[None]
        size, log_det = np.zeros(1), np.zeros(1)
        for _ in range(count):
            column, rest = rest[:, :1], rest[:, 1:]
            length = np.sum(column**2, axis=2, keepdims=True)
            shares = np.sum(rest * column, axis=2, keepdims=True) / length
            rest = np.concatenate([rest, rest - shares * column])
            size, log_det = np.r_[size, size + 1], np.r_[log_det, log_det + np.log(length.ravel())]
        return self.log_joint(size, log_det, np.sum(rest**2, axis=(1, 2)))

    def neighbours(self, subset: Subset) -> tuple[float, Array]:
        """Return a subset's `log_joint`, and that with each column put in or taken out."""
        fit, members = SubsetFit(self.candidates, subset), list(subset)
        minimum, ratio = fit.additions()
        minimum[members], ratio[members] = fit.drops()
        size = np.full(len(ratio), len(subset) + 1)
        size[members] -= 2
        own = float(self.log_joint(len(subset), fit.log_det, fit.minimum))
        return own, self.log_joint(size, fit.log_det + np.log(ratio), minimum)

    def draw(self, subsets: list[Subset], rng: np.random.Generator) -> Array:
        """Return one reported vector for each subset."""
        candidates, parameters = self.candidates, self.problem.parameters
        places: dict[Subset, list[int]] = {}
        for at, subset in enumerate(subsets):
            places.setdefault(subset, []).append(at)
        scaled = np.zeros((len(subsets), len(candidates)))
        sigma, shape = np.full((len(subsets), 1), self._s), 1 + candidates.spare / 2
        for subset, rows in places.items():
            fit = SubsetFit(candidates, subset)
            if self._noise:
                rate = self._rate(len(subset)) + fit.minimum / 2
                sigma[rows, 0] = np.sqrt(rate / rng.standard_gamma(shape, len(rows)))
            noise = sigma[rows] * rng.standard_normal((len(rows), len(subset)))
            scaled[np.ix_(rows, np.array(subset, int))] = fit.coef + noise @ fit.root.T
        flat_noise = sigma * rng.standard_normal((len(subsets), len(candidates.flat)))
        coef = candidates.coef(scaled, flat_noise)
        return parameters.report(parameters.pack(coef, dict.fromkeys(parameters.spans, sigma)))

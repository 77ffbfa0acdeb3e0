"""A certified minimum of the marginal objective, and what must be said of it."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin.errors import listing
from bayeslin.objective.multilevel.covariance import GroupPrior
from bayeslin.objective.multilevel.problem import MultilevelProblem
from bayeslin.solvers.base import Solution
from bayeslin.solvers.marginal.descent import Descent, rounded_covariances
from bayeslin.solvers.marginal.objective import Evaluation

_NOTABLE_ERROR = 1e-3  # A smaller one cannot show in a printed log likelihood.
_PERFECT = 1 - 1e-9  # A correlation that is ±1 but for rounding.


@dataclass(frozen=True, eq=False)
class MarginalSolution(Solution):
    """A `Solution` whose theta holds only the population's parameters.

    Attributes
    ----------
    at
        The marginal objective at the minimum, with the covariances and the effects' mode. Its
        problem has orthogonalised columns if the posed one's are nearly collinear.
    estimate
        The whole reported vector.
    """

    at: Evaluation = field(kw_only=True)
    estimate: Array = field(kw_only=True)

    @classmethod
    def of(cls, found: Descent, posed: MultilevelProblem, basis: Array) -> Self:
        """Describe where a search converged. `basis` takes its theta to the posed problem's."""
        at, problem = found.at, found.at.objective.problem
        covariances, effects = rounded_covariances(at), at.mode.effects.copy()
        for prior, covariance, span in zip(problem.priors, covariances, problem.spans, strict=True):
            effects[span] *= np.repeat(covariance.diagonal() > 0, prior.levels)
        theta = at.point[: len(problem)].copy()
        if at.objective.reml:
            theta = problem.parameters.theta(at.estimated_values)
        boundaries = map(_boundary_notes, problem.priors, covariances)
        return cls(
            posed,
            basis @ theta,
            at.value,
            _method(at),
            float(np.sqrt(found.distance)),
            "gradient",
            notes=tuple(note for notes in boundaries for note in notes),
            at=at,
            estimate=problem.report(at.estimated_values, covariances, effects),
        )

    @property
    def parameter_count(self) -> int:
        """The number of parameters, without the effects and the coefficients that L1 zeroes."""
        problem = self.at.objective.problem
        zeros = int(np.sum((problem.l1 > 0) & (self.theta == 0)))
        own = min(len(problem) - zeros, len(problem.parameters.report(self.theta)))
        return int(own + sum(prior.size for prior in problem.priors))

    @property
    def as_posed(self) -> Evaluation:
        """The same point as `at`, on the posed problem's own columns."""
        at = self.at
        if at.objective.problem is self.problem:
            return at
        objective = replace(at.objective, problem=self.problem, log_volume=0.0)  # type: ignore[arg-type]
        found = objective.at(np.r_[self.theta, at.point[len(self.theta) :]], at.mode.effects)
        assert found is not None
        return found

    @property
    def reml(self) -> bool:
        """Whether the coefficients were integrated out too."""
        return self.at.objective.reml


def _method(at: Evaluation) -> str:
    objective = at.objective
    method = "Laplace's approximation"
    if objective.problem.likelihood.quadratic:
        method = "exact integration"
    elif objective.order > 1:
        method = f"adaptive quadrature on {objective.order} nodes"
        if objective.order_error > _NOTABLE_ERROR:
            method += f", to about {objective.order_error:.1g} in the log likelihood"
    return f"REML with {method}" if objective.reml else method


def _boundary_notes(prior: GroupPrior, covariance: Array) -> Iterator[str]:
    """Name a variance of zero or a singular correlation, each of which is a true estimate."""
    if prior.grouping.is_basis:
        return
    given = prior.basis @ covariance @ prior.basis.T
    sd, terms = np.sqrt(given.diagonal().clip(0)), np.array(prior.terms, object)
    if not sd.all():
        yield (
            f"The sd of {listing(terms[sd == 0])} between the levels of '{prior.name}' is "
            "estimated as 0: they differ by no more than noise would make them."
        )
    varying = np.flatnonzero(covariance.diagonal() > 0)
    scale = np.sqrt(covariance.diagonal()[varying])
    corr = covariance[np.ix_(varying, varying)] / np.outer(scale, scale)
    dependent = len(varying) and np.linalg.eigvalsh(corr)[0] < 1 - _PERFECT
    if dependent or np.count_nonzero(sd) > len(varying):
        yield (
            f"The effects of '{prior.name}' are estimated as perfectly correlated: the data shows "
            "fewer ways in which its levels differ than the term has columns."
        )

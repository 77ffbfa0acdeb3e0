"""What a likelihood-ratio test must know of two fits' group terms and smooths."""

from itertools import combinations

import numpy as np

from bayeslin.data.design.rows import Rows
from bayeslin.errors import SpecError, listing
from bayeslin.objective.multilevel.problem import MultilevelProblem
from bayeslin.objective.problem import Problem
from bayeslin.postfit.inference.regularity import Fitted
from bayeslin.solvers.covariance import wald
from bayeslin.solvers.marginal.solution import MarginalSolution


def group_parameters(problem: Problem) -> set[tuple[str, ...]]:
    """Name each variance by its factor and its column, and each covariance by its two columns."""
    return {
        (":".join(sorted(prior.name.split(":"))), *sorted(prior.terms[at] for at in some))
        for prior in (problem.priors if isinstance(problem, MultilevelProblem) else ())
        for block in prior.blocks
        for some in (*combinations(block, 1), *combinations(block, 2))
    }


def freed_variances(small: Problem, large: Problem) -> int:
    """Return how many variances the larger model adds, having checked that it lacks nothing."""
    few, many = group_parameters(small), group_parameters(large)
    if lacking := few - many:
        terms = sorted(f"({' + '.join(columns)} | {factor})" for factor, *columns in lacking)
        raise SpecError(
            f"The models are not nested: the larger lacks {listing(terms)}. Compare their aic."
        )
    return sum(len(name) == 2 for name in many - few)


def comparable_values(
    smaller: Fitted, larger: Fitted, few: Rows, same: Rows
) -> tuple[float, float]:
    """Return the two minima of one kind of objective, or refuse if the fits have none."""
    (small, restricted, _), (large, full, _) = smaller, larger
    marginal = [each for each in (restricted, full) if isinstance(each, MarginalSolution)]
    if len({each.at.objective.order > 1 for each in marginal}) > 1:
        raise SpecError(
            "One fit is by quadrature and the other by Laplace's approximation, whose error would "
            "enter the statistic. Fit both with mle(integration='laplace')."
        )
    if not any(each.reml for each in marginal):
        return restricted.value, full.value
    if not all(each.reml for each in marginal) or not (
        len(marginal) == 2 or small.likelihood.quadratic
    ):
        raise SpecError(
            "One fit is by REML and the other is not, so their likelihoods differ in kind. "
            "Fit both with mle()."
        )
    names = [each.parameters.columns.terms for each in (small, large)]
    first, second = (
        rows.design.dense()[:, np.argsort(own)]
        for rows, own in zip((few, same), names, strict=True)
    )
    if set(names[0]) != set(names[1]) or not np.allclose(first, second):
        raise SpecError(
            "REML's likelihood is of what the coefficients leave over, so fits with different "
            "coefficients cannot be compared. Fit both with mle(), or use anova()."
        )
    return restricted.value if len(marginal) == 2 else _restricted_loss(smaller), full.value


def _restricted_loss(fitted: Fitted) -> float:
    """Return least squares' loss with its coefficients integrated out, at the unbiased variance."""
    problem, solution, _ = fitted
    count, size, root = problem.rows.count, problem.parameters.coefs.stop, wald(solution).root
    assert root is not None
    rescaled = count * np.log(count / (count - size)) - size if problem.parameters.extras else 0.0
    log_volume = np.log(abs(np.linalg.qr(root[:, :size], "r").diagonal())).sum()
    return float(solution.value + (rescaled - size * np.log(2 * np.pi)) / 2 - log_volume)

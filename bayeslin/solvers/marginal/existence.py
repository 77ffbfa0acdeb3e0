"""Refuses the point estimates of a multilevel model that the data cannot determine."""

import numpy as np
from scipy import sparse

from bayeslin._utils.arrays import Array
from bayeslin._utils.hessian import Blocked, FactoredHessian
from bayeslin.data.design.matrix import INTERCEPT
from bayeslin.errors import NoEstimateError, listing
from bayeslin.objective.multilevel.covariance import GroupPrior
from bayeslin.objective.multilevel.problem import MultilevelProblem
from bayeslin.solvers.existence import boundaries
from bayeslin.solvers.marginal.objective import Evaluation

_WAY_OUT = "or use sample(), whose priors keep the posterior proper"
_LARGEST_SD_ON_LINK = 30.0  # Effects this far apart put every probability at 0 or 1.
_RUNAWAY_LOG = 18.0  # Beyond this, the log gamma functions of an extra keep half their digits.
_SMALLEST_NOISE = 1e-6  # Of the response's spread. Cross products keep no digit of a smaller one.


def require_identified(problem: MultilevelProblem) -> None:
    """Refuse a factor with one level, or with so many that its effects are the noise."""
    population, likelihood = problem.population, problem.likelihood
    has_scale = any(extra.is_scale for extra in likelihood.unmodelled.extras)
    for prior in (prior for prior in problem.priors if not prior.grouping.is_basis):
        term = f"The group term on '{prior.name}'"
        if prior.levels < 2:
            raise NoEstimateError(
                f"{term} has one level, so nothing shows how levels vary. Drop it, {_WAY_OUT}."
            )
        free_noise = has_scale and not prior.grouping.extra
        effects = prior.levels * (prior.width if free_noise else 1)
        if (free_noise or likelihood.classes) and effects >= population.rows.count:
            raise NoEstimateError(
                f"{term} has {effects:,} effects for {population.rows.count:,.0f} rows, so they "
                f"cannot be told from the noise. Drop or simplify it, {_WAY_OUT}."
            )
        if not (prior.densities or prior.grouping.extra) and _separates(problem, prior):
            raise _separated(prior)


def _separates(problem: MultilevelProblem, prior: GroupPrior) -> bool:
    """Whether every level's loss falls for ever as its intercept moves one way or the other."""
    likelihood = problem.likelihood
    by_row = likelihood.independent_rows and not likelihood.predictor_shape
    if INTERCEPT not in prior.terms or not by_row or not problem.can_recede:
        return False
    y = problem.rows.collect("A model with group terms").y
    cone, codes = likelihood.recession(y), prior.grouping.codes(y.columns)
    assert cone is not None
    members = sparse.csr_array((np.ones(len(y)), codes, np.arange(len(y) + 1)))
    moves = (cone[:, : len(y)] @ members).tocoo()
    held = (np.bincount(moves.col, side, prior.levels) for side in (moves.data > 0, moves.data < 0))
    return not np.logical_and(*held).any()


def _separated(prior: GroupPrior) -> NoEstimateError:
    what = "smooth '{}' separates" if prior.grouping.is_basis else "levels of '{}' separate"
    return NoEstimateError(
        f"The {what.format(prior.name)} the response, so the estimates run to infinity. Use map() "
        "or sample(), whose priors hold them."
    )


def require_noise(problem: MultilevelProblem, theta: Array) -> None:
    """Refuse a start at which the population's terms alone fit exactly."""
    if not np.isfinite(theta).all():
        raise NoEstimateError(
            f"Straight lines and the other terms fit the response exactly, which leaves nothing "
            f"for {listing(prior.name for prior in problem.priors)} to explain. Write plain terms."
        )


def refuse_runaway(at: Evaluation) -> None:
    """Refuse a point at which the noise is vanishing, or an sd is growing without limit."""
    problem = at.objective.problem
    parameters, names = problem.parameters, [prior.name for prior in problem.priors]
    if (scale := parameters.scale_position) is not None and at.point[scale] < np.log(
        _SMALLEST_NOISE
    ):
        raise NoEstimateError(
            f"The group terms on {listing(names)} fit the response exactly, so "
            f"'{parameters.names[scale]}' "
            "runs to 0. Fit the levels' own values, with one row for each."
        )
    if prior := _spreading(at):
        raise _separated(prior)


def explain_failure(at: Evaluation) -> None:
    """Refuse with the cause, if a search did not converge because something runs to a limit."""
    refuse_runaway(at)
    population = at.objective.problem.population
    boundaries.refuse_diverging_extras(population, at.point[: len(population)])
    boundaries.refuse_stalled_extras(population, at.point[: len(population)])


def far_out(at: Evaluation) -> bool:
    """Whether an sd or an extra is so extreme that a slow search must be running to a limit."""
    parameters = at.objective.problem.parameters
    logs = at.point[: len(parameters)][parameters.logged]
    return bool(_spreading(at) or (np.abs(logs) > _RUNAWAY_LOG).any())


def _spreading(at: Evaluation) -> GroupPrior | None:
    """Return a factor whose sd has passed all meaning on the link, with no prior to hold it."""
    problem = at.objective.problem
    for prior, covariance in zip(problem.priors, at.covariances, strict=True):
        in_units = problem.likelihood.location and not prior.grouping.extra
        on_link = not in_units and not prior.densities
        if on_link and covariance.diagonal().max() > _LARGEST_SD_ON_LINK**2:
            return prior
    return None


def require_determined(at: Evaluation) -> None:
    """Refuse a column whose effects the flat coefficients can reproduce, or that no row has."""
    problem = at.objective.problem
    flat = problem.flat_coefs
    cross, corner = at.mode.local.values_hessian
    left = own = at.mode.local.effects_hessian.diagonal()
    if (factor := FactoredHessian(Blocked.dense(corner[np.ix_(flat, flat)]))).definite:
        left = own - (factor.whiten(cross[:, flat].T) ** 2).sum(axis=0)
    for prior, span in zip(problem.priors, problem.spans, strict=True):
        remaining, whole = (
            np.abs(part[span]).reshape(prior.width, -1).sum(1) for part in (left, own)
        )
        for term in np.array(prior.terms)[remaining <= 1e-8 * whole]:
            cause = f"give each level of '{prior.name}' its own '{term}', so the effects' variance"
            if prior.grouping.is_basis:
                cause = f"fit every curve that '{prior.name}' could take, so its smoothness"
            raise NoEstimateError(
                f"The other terms already {cause} is not determined. Drop one of them."
            )


def require_proper(problem: MultilevelProblem) -> None:
    """Refuse a flat prior on an sd that too few levels inform.

    The likelihood falls as sd^-(levels - flat coefficients that are constant within levels), and
    where the response is discrete, a level that is all one class does not count.
    """
    for prior in problem.priors:
        if not all(density.proper for density in prior.densities):
            few = prior.levels <= len(problem.flat_coefs) + 2 * prior.width
            if few or problem.can_recede:
                raise NoEstimateError(
                    f"A flat prior on 'sd_{prior.name}' can leave this posterior improper. Keep "
                    "its default, or give it a 'gaussian' or 'student' prior."
                )

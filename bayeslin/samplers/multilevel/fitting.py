"""Fits the joint target's coordinates: at first about the marginal mode, and then to draws."""

from contextlib import suppress

import numpy as np
from scipy import linalg

from bayeslin._utils import small_matrices as small
from bayeslin._utils.arrays import Array
from bayeslin._utils.hessian import Blocked
from bayeslin.errors import ConvergenceError
from bayeslin.objective.blocks import end_to_end
from bayeslin.objective.multilevel.problem import MultilevelProblem
from bayeslin.samplers.multilevel.effects import Quadratic, eliminate
from bayeslin.samplers.multilevel.scales import LEAST_SHARE, LogScales, ScaleMap, Stretch, Variances
from bayeslin.samplers.multilevel.target import JointTarget, PopulationTarget
from bayeslin.samplers.target.normal import Normal, normal_at
from bayeslin.solvers.marginal.descent import quasi_newton
from bayeslin.solvers.marginal.objective import MarginalObjective
from bayeslin.solvers.marginal.starts import moment_start

_ROUGH = 0.05  # The squared distance from the marginal mode that is near enough, in posterior sds.
_FEW_LEVELS = 60  # With more, an sd is known well enough that the coefficients need no stretch.
_FEW_ROWS = 150  # With more, so is the noise.
_NO_INFORMATION = 1e-9
_GROWTH = 1.05  # The factor on an sd, by which the coefficients' covariance is differentiated.


def first_target(problem: MultilevelProblem) -> tuple[JointTarget, Normal]:
    """Return the target about the marginal mode, and a normal approximation to its head."""
    population = PopulationTarget(problem.population)
    plain = problem
    if problem.penalty.hierarchical:
        plain = MultilevelProblem.of(population.fixed.on(problem.rows), problem.priors)
    theta, w, covariances = _rough_mode(plain, population.near_mode.centre)
    roots = [np.linalg.cholesky(covariance) for covariance in covariances]
    quadratics, information = eliminate(plain, *_averaged(plain, w[None]), w, roots)
    population.near_mode = _population_normal(plain, theta, information)
    guess = population.first_guess
    scales = [LogScales(prior) for prior in problem.priors]
    logs = [each.at(covariance) for each, covariance in zip(scales, covariances, strict=True)]
    spreads = map(_scale_spreads, scales, quadratics, roots)
    root = linalg.block_diag(guess.root, np.diag(np.concatenate(list(spreads))))
    head = np.concatenate([guess.centre, *logs])[None]
    spans = end_to_end([prior.size for prior in problem.priors], len(population))
    sds = [
        span.start + np.arange(prior.width)
        for prior, span in zip(problem.priors, spans, strict=True)
    ]
    levels = [row for each in quadratics for row in small.diagonal(each.information)[..., 0]]
    scale_map = ScaleMap.fitted(np.concatenate(sds), levels)
    centre = scale_map.undone(head)
    root[:, scale_map.index] /= scale_map.derivatives(centre)
    w = np.r_[w[: problem.effect_count], population.values(guess.centre)]
    return fitted_target(problem, population, scale_map, head, w[None]), Normal(centre[0], root)


def fitted_target(
    problem: MultilevelProblem,
    population: PopulationTarget,
    scale_map: ScaleMap,
    heads: Array,
    ws: Array,
) -> JointTarget:
    """Return the target whose coordinates suit some points, given as `JointTarget.joint` does."""
    spans = end_to_end([prior.size for prior in problem.priors], len(population))
    scales = [(LogScales(prior), span) for prior, span in zip(problem.priors, spans, strict=True)]
    centre, (hessian, linear) = heads.mean(axis=0), _averaged(problem, ws)
    parameters = problem.parameters

    def eliminated(head: Array, noise: float = 1.0) -> tuple[list[Quadratic], Array]:
        roots = [each.root(head[at]) for each, at in scales]
        return eliminate(problem, hessian * (1 / noise), linear, ws.mean(axis=0), roots)

    def covariance(information: Array) -> Array:
        theta = parameters.theta(population.values(centre[: len(population)]))
        root = _population_normal(problem, theta, information).root
        return root.T @ root

    quadratics, information = eliminated(centre)
    before, growth = covariance(information), {}
    shares = np.zeros((len(scales), len(centre)))
    for which, (each, span) in enumerate(scales):
        few, last = each.prior.levels <= _FEW_LEVELS, which + 1 == len(scales)
        for at in range(span.start, span.start + each.prior.width * (few or not last)):
            others, left = eliminated(centre + np.log(_GROWTH) * (np.arange(len(centre)) == at))
            ratios = np.array(list(map(_variance_ratio, quadratics, others)))
            shares[which + 1 :, at] = (ratios[which + 1 :] - 1).clip(0) / (_GROWTH**2 - 1)
            if few:
                growth[at] = (covariance(left) - before) / (_GROWTH**2 - 1)
    shares[shares < LEAST_SHARE] = 0
    shares /= np.maximum(shares.sum(axis=1, keepdims=True), 1)
    powers = np.full(len(centre), 2.0)
    if (noise := _noise_position(problem)) is not None:
        powers[noise], share = _noise_growth(problem, population, centre, ws.mean(axis=0))
        shares[:, noise] = share * (1 - shares.sum(axis=1))
        if problem.rows.count <= _FEW_ROWS:
            noisier = covariance(eliminated(centre, _GROWTH**2)[1])
            growth[noise] = share * (noisier - before) / (_GROWTH**2 - 1)
    stretch = Stretch.fitted(centre, powers, _linear_coordinates(problem), before, growth)
    if (noise := parameters.scale_position) is not None:
        # The quadratics hold at the noise's mean precision over the points.
        precision = np.mean(ws[:, problem.effect_count + noise] ** -2)
        centre[noise] = np.log(precision**-0.5 / parameters.unit[noise])
    dilutions = [
        Variances(at, centre[at], powers[at], own[at, None])
        for own in shares
        for at in [np.flatnonzero(own > 0)]
    ]
    return JointTarget(problem, population, scales, quadratics, scale_map, stretch, dilutions)


def _noise_position(problem: MultilevelProblem) -> int | None:
    """Return where theta holds the extra that sets the noise: a scale, a shape or a dispersion."""
    parameters = problem.parameters
    others = (
        parameters.spans[extra.name].start
        for extra in parameters.extras
        if extra.support in ("positive", "non-negative") and not extra.straight_ridge
    )
    scale = parameters.scale_position
    return next(others, None) if scale is None else scale


def _noise_growth(
    problem: MultilevelProblem, population: PopulationTarget, head: Array, w: Array
) -> tuple[float, float]:
    """Return the noise's power and share in a row's variance, as `Variances` takes them."""
    if (at := _noise_position(problem)) == problem.parameters.scale_position:
        return 2.0, 1.0
    totals = []
    for step in (0, np.log(_GROWTH)):
        moved = head[: len(population)] + step * (np.arange(len(population)) == at)
        w[problem.effect_count :][at] = population.values(moved)[at]
        totals.append(np.abs(problem.joint_loss.expand(w).effects_hessian.diagonal()).sum())
    slope = np.log(totals[0] / totals[1]) / np.log(_GROWTH)
    return float(np.sign(slope)), min(abs(slope), 1.0)


def _variance_ratio(before: Quadratic, after: Quadratic) -> float:
    """Return by how much a typical level's own estimate has grown more variable."""
    old, new = (small.diagonal(each.information).sum(axis=0) for each in (before, after))
    return float(np.median((old + _NO_INFORMATION) / (new + _NO_INFORMATION)))


def _rough_mode(problem: MultilevelProblem, theta: Array) -> tuple[Array, Array, list[Array]]:
    """Return theta, w and the covariances at the marginal mode, or else at a start for it."""
    values = problem.parameters.values(theta)
    covariances = moment_start(problem, values)
    objective = MarginalObjective(problem, kind=LogScales)
    smooth = not problem.likelihood.piecewise_linear
    if smooth and (start := objective.at(objective.join(theta, covariances))):
        with suppress(ConvergenceError, np.linalg.LinAlgError):
            if (found := quasi_newton(start, _ROUGH)).distance < _ROUGH:
                return found.at.point[: len(theta)], found.at.mode.local.w, found.at.covariances
    return theta, np.r_[np.zeros(problem.effect_count), values], covariances


def _averaged(problem: MultilevelProblem, ws: Array) -> tuple[Blocked, Array]:
    """Return G and the linear term of the quadratic that best follows the loss over the points."""
    total, linear, scale = None, np.zeros(ws.shape[1]), _noise_position(problem)
    for w in ws:
        local = problem.joint_loss.expand(w)
        hessian = local.hessian()
        if scale is not None:  # It multiplies the quadratic, and is not one of its variables.
            hessian = hessian.uncoupled(problem.effect_count + scale)
        total = hessian if total is None else total + hessian
        linear += hessian @ w - local.gradient
    assert total is not None
    return total * (1 / len(ws)), linear / len(ws)


def _population_normal(problem: MultilevelProblem, theta: Array, information: Array) -> Normal:
    population = problem.population
    values, hessian = population.parameters.values(theta), information.copy()
    population.penalty.add_curvature(values, hessian)
    stretch = population.parameters.stretch(values)
    # Theta is of order 1, so a little more curvature only tames what nothing else confines.
    return normal_at(
        population, theta, hessian * np.outer(stretch, stretch) + 1e-2 * np.eye(len(theta))
    )


def _scale_spreads(scales: LogScales, quadratic: Quadratic, root: Array) -> Array:
    """Return rough posterior sds. A level counts by the square of its effect's reliability."""
    signal = small.diagonal(quadratic.information)[..., 0] * (root**2).sum(axis=1)[:, None]
    reliability, (rows, columns) = signal / (1 + signal), scales.prior.pairs
    levels = np.r_[2 * (reliability**2).sum(1), (reliability[rows] * reliability[columns]).sum(1)]
    return (2 + levels) ** -0.5


def _linear_coordinates(problem: MultilevelProblem) -> Array:
    """Return the coordinates that are plain coefficients, or the first of some thresholds."""
    parameters = problem.parameters
    linear = np.zeros(len(parameters), bool)
    linear[parameters.coefs] = ~problem.box.bounded[parameters.coefs]
    for placed in problem.penalty.hierarchical:
        linear[placed.index] = False
    for extra in parameters.extras:
        linear[parameters.spans[extra.name].start] = extra.support == "ordered"
    return np.flatnonzero(linear)

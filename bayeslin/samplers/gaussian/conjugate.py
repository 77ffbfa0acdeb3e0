"""Independent draws from a Gaussian likelihood under flat or Gaussian priors on the coefficients.

Given sigma, the coefficients are jointly normal. Sigma's marginal has a closed form too. It is an
inverse gamma under the Gauss-Gamma prior and under flat priors; under any other prior it is a known
curve in one dimension, which is integrated and inverted on a fine grid.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import special

from bayeslin._utils.arrays import Array
from bayeslin.limits import require_memory
from bayeslin.objective.basis import with_first_row
from bayeslin.samplers.base import Draws, Evidence, Request, Sampler
from bayeslin.samplers.target.density import Target
from bayeslin.solvers.existence import propriety
from bayeslin.solvers.gaussian import ridge
from bayeslin.solvers.gaussian.ridge import Ridge

_GRID_SIZES = (1280, 256, 256, 2048)  # Three close in on the mass, and the last integrates it.
_LOG_REACH = 80.0  # The first grid's half-width in log sigma, which is beyond any rounding level.
_NEGLIGIBLE = 36.0  # A fall in log density that leaves less than rounding.


@dataclass(frozen=True)
class _Marginal:
    """Sigma's posterior: draws, a rule that integrates over it, and the evidence."""

    draws: Array
    nodes: Array
    weights: Array
    square: float  # E[sigma²]
    mean: float
    log_evidence: float
    gamma: tuple[float, float] | None = None


def run(target: Target, request: Request) -> Draws:
    """Draw sigma, and then the coefficients given it."""
    problem, rng, total = target.problem, request.rng, request.chains * request.draws
    parameters = problem.parameters
    propriety.require_proper_quadratic(problem)
    algebra = Ridge(problem)
    marginal = _sigma_marginal(algebra, rng, total)

    sigma = marginal.draws[:, None]
    prior_spread, directions = sigma / np.sqrt(algebra.t(sigma)), algebra.right
    noise = rng.standard_normal((total, len(algebra.shrunk)))
    # Noise is drawn on the columns' own axes, so that draws do not depend on the choice of V.
    along = noise @ directions.T
    if len(directions) == len(algebra.shrunk):
        whitened = (
            algebra.rotated_mean(sigma) + prior_spread * np.sqrt(algebra.kept(sigma)) * along
        ) @ directions
    else:  # With more columns than rows, directions outside V keep their prior draws.
        removed = (1 - np.sqrt(algebra.kept(sigma))) * along
        whitened = (
            prior_spread * noise
            + (algebra.rotated_mean(sigma) - prior_spread * removed) @ directions
        )
    coef = algebra.coef(whitened, sigma * rng.standard_normal((total, len(algebra.flat))))
    reported = parameters.report(parameters.pack(coef, dict.fromkeys(parameters.spans, sigma)))
    exact = len(marginal.nodes) == 1
    source = (
        "closed-form posterior" if exact else "exact posterior, with sigma integrated on a grid"
    )
    return Draws(
        reported.reshape(request.chains, request.draws, -1),
        "conjugate",
        f"Independent draws from the {source}.",
        moments=partial(_moments, algebra, marginal),
        evidence=partial(Evidence, marginal.log_evidence),
        closed_form=partial(_closed_form, algebra, marginal) if exact else None,
    )


def _sigma_marginal(algebra: Ridge, rng: np.random.Generator, total: int) -> _Marginal:
    problem = algebra.problem
    if problem.parameters.scale_position is None:
        (sigma,) = problem.likelihood.fixed.values()
        node, draws = np.array([[sigma]]), np.full(total, sigma)
        return _Marginal(draws, node, np.ones(1), sigma**2, sigma, algebra.log_joint(node)[0])

    prior = problem.penalty.covering(len(problem) - 1)
    if prior.precision_gamma is None or (len(algebra.shrunk) and not algebra.conjugate):
        return _on_grid(algebra, rng, total)
    shape = prior.precision_gamma[0] + algebra.spare / 2
    rate = prior.precision_gamma[1] + float(algebra.minimum(np.ones(1))) / 2
    # The evidence is the joint density over the posterior's, at any point: here tau = shape / rate.
    node = np.sqrt([[rate / shape]])
    log_posterior = shape * np.log(shape) - shape - special.gammaln(shape) + np.log(2)
    return _Marginal(
        np.sqrt(rate / rng.standard_gamma(shape, total)),
        node,
        np.ones(1),
        rate / (shape - 1) if shape > 1 else np.inf,
        np.sqrt(rate) / special.poch(shape - 0.5, 0.5) if shape > 0.5 else np.inf,
        algebra.log_joint(node)[0] - log_posterior,
        (shape, rate),
    )


def _on_grid(algebra: Ridge, rng: np.random.Generator, total: int) -> _Marginal:
    """Narrow a grid on log sigma to where the mass is, and integrate by the trapezium rule."""
    typical = np.log(algebra.problem.parameters.unit[-1])
    low, high = typical - _LOG_REACH, typical + _LOG_REACH
    for size in _GRID_SIZES:
        grid, step = np.linspace(low, high, size, retstep=True)
        log_density = algebra.log_joint(np.exp(grid)[:, None])
        live = grid[log_density > log_density.max() - _NEGLIGIBLE]
        low, high = live[0] - step, live[-1] + step
    weights = special.softmax(log_density)
    cumulative = np.cumsum(weights) - weights / 2
    sigma = np.exp(grid)
    draws = np.exp(np.interp(rng.random(total), cumulative, grid))
    log_evidence = float(special.logsumexp(log_density) + np.log(step))
    return _Marginal(
        draws, sigma[:, None], weights, weights @ sigma**2, weights @ sigma, log_evidence
    )


def _moments(algebra: Ridge, marginal: _Marginal) -> tuple[Array, Array]:
    """Return the exact mean and sd of the reported vector, by the law of total variance."""
    parameters, weights, nodes = algebra.problem.parameters, marginal.weights, marginal.nodes
    means = algebra.rotated_mean(nodes)
    centre = weights @ means
    coef = algebra.coef(centre @ algebra.right)
    mean = parameters.report(parameters.pack(coef, dict.fromkeys(parameters.spans, marginal.mean)))

    # The whitened shrunk coefficients have this covariance in the basis V, and `prior` outside it.
    prior = marginal.square if algebra.conjugate else 1.0
    covariance = np.diag(weights @ algebra.kept(nodes) * prior) + (means - centre).T * weights @ (
        means - centre
    )

    # The reported coefficients are linear in the shrunk ones and the flat ones. Each flat one is
    # itself linear in the shrunk ones, plus noise of its own.
    to_reported = parameters.to_given @ with_first_row(-algebra.leaning)
    by_shrunk = to_reported[:, algebra.shrunk] * algebra.scale
    by_flat = to_reported[:, algebra.flat] @ algebra.flat_inverse
    overlap, directions = algebra.flat_overlap, algebra.right
    inside = by_shrunk @ directions.T - by_flat @ (overlap @ directions.T)
    variances = np.sum(inside @ covariance * inside, axis=1)
    variances += marginal.square * np.sum(by_flat**2, axis=1) if len(algebra.flat) else 0
    if len(directions) < len(algebra.shrunk):
        through_flat = by_flat * (by_flat @ (overlap @ overlap.T) - 2 * (by_shrunk @ overlap.T))
        squared_length = (by_shrunk**2).sum(axis=1) + through_flat.sum(axis=1)
        variances += prior * np.maximum(squared_length - np.sum(inside**2, axis=1), 0)
    variances = np.r_[variances, [marginal.square - marginal.mean**2] * len(parameters.spans)]
    return mean, np.sqrt(np.nan_to_num(variances, nan=np.inf, posinf=np.inf))


def _closed_form(algebra: Ridge, marginal: _Marginal) -> dict[str, Array | float]:
    """Return the updated mean and precision (relative to tau if sigma is free), shape and rate."""
    parameters, sigma = algebra.problem.parameters, marginal.nodes[0, 0]
    require_memory(
        16 * parameters.coefs.stop**2, "The posterior precision", "Use the draws instead."
    )
    from_reported = with_first_row(algebra.leaning) @ parameters.from_given
    of_data = algebra.matrix @ from_reported
    of_prior = from_reported[algebra.shrunk] / np.reshape(algebra.scale, (-1, 1))
    precision = of_data.T @ of_data + algebra.t(sigma) * (of_prior.T @ of_prior).toarray()
    mean = parameters.report(parameters.pack(algebra.mean(sigma), {}))[parameters.coefs]
    if marginal.gamma is None:
        return {"mean": mean, "precision": precision / sigma**2}
    return {
        "mean": mean,
        "precision": precision,
        "shape": marginal.gamma[0],
        "rate": marginal.gamma[1],
    }


CONJUGATE = Sampler("conjugate", lambda target: ridge.unsupported_reason(target.problem), run)

"""Independence Metropolis with all proposals scored at once.

A GLM's posterior is close to normal, so proposals from a heavy-tailed version of the normal at the
mode need not depend on the current state. All of them are then scored in a few matrix products, in
one pass over the data, and only the cheap accept-or-reject step runs in sequence. That step makes
the chain target the exact posterior.
"""

import numpy as np

from bayeslin.arrays import Array
from bayeslin.samplers import diagnostics
from bayeslin.samplers.base import DeclinedError, Draws, Request, Sampler
from bayeslin.samplers.target import Target

_PILOT = 512
_MOST_THINNING = 40


def _propose(
    target: Target, df: float, count: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Return Student proposals and their log importance weights."""
    z = rng.standard_normal((count, len(target))) * np.sqrt(df / rng.chisquare(df, (count, 1)))
    points = target.first_guess.at(z)
    return points, target.log_density(points) + (df + len(target)) / 2 * np.log1p(
        np.sum(z * z, axis=1) / df
    )


def accept(log_weights: Array, rng: np.random.Generator) -> Array:
    """Return the proposal that the chain holds after each step."""
    thresholds = (log_weights + rng.standard_exponential(len(log_weights))).tolist()
    held, current, weights = [], 0, log_weights.tolist()
    for step, threshold in enumerate(thresholds):
        if threshold >= weights[current]:
            current = step
        held.append(current)
    return np.array(held)


def run(target: Target, request: Request) -> Draws:
    """Run the chains, thinned so that the kept draws are nearly independent."""
    rng, total, df = request.rng, request.chains * request.draws, 4.0 + 2 * len(target)
    log_weights = _propose(target, df, _PILOT, rng)[1]
    weights = np.exp(log_weights - log_weights.max())
    efficiency = weights.mean() ** 2 / np.mean(weights**2)
    if not efficiency > 0.1:
        raise DeclinedError("its proposal fits the posterior too poorly")
    thin = int(np.ceil(0.6 / efficiency**2))
    while True:
        points, log_weights = _propose(target, df, total * thin + 100, rng)
        held = accept(log_weights, rng)[100::thin]
        reported = target.report(points[held]).reshape(request.chains, request.draws, -1)
        mixing = diagnostics.measure(reported)
        if (mixing.passed and mixing.ess > 0.2 * total) or thin > _MOST_THINNING:
            return Draws(
                reported, "metropolis", f"Batched Metropolis, keeping 1 step in {thin}.", mixing
            )
        thin *= 4


METROPOLIS = Sampler("metropolis", lambda target: None, run)

"""The engine for more columns than rows: what it takes, and which chains it runs."""

import numpy as np

from bayeslin.data.design.rows import Rows
from bayeslin.samplers import running
from bayeslin.samplers.base import DeclinedError, Draws, Request, Sampler
from bayeslin.samplers.target.density import Target
from bayeslin.samplers.wide.chains import GaussianChains
from bayeslin.samplers.wide.latent import mixtures
from bayeslin.samplers.wide.local_scales import LocalScaleChains

_CHAIN_ROWS, _CHAINS = 8000, (8, 96)  # So many predictors a step outweigh Python's own time.
_CHAIN_COLUMNS = 25_000  # Under local scales, so many coordinates do.
_MOST_ROWS = 2000  # Beyond this, a matrix of rows × rows for each chain is too much.


def unsupported_reason(target: Target) -> str | None:
    """Say why the posterior is no latent Gaussian model of few rows, or return None."""
    problem, covered = target.problem, mixtures(target.problem)
    if not isinstance(problem.rows, Rows) or len(problem.rows) > _MOST_ROWS:
        return f"it needs at most {_MOST_ROWS:,} rows, in memory"
    if problem.penalty.bounded or problem.likelihood.non_negative:
        return "a parameter has bounds"
    few = 2 * sum(len(placed.index) for placed in covered) < problem.parameters.coefs.stop
    if few or not covered or set(problem.penalty.hierarchical) - set(covered):
        return "the coefficients' prior is not a scale mixture of normals"
    if len(target) > len(problem) and len(problem.penalty.hierarchical) > 1:
        return "a prior with local scales is one of several that learn a scale"
    return f"the posterior has {target.modes}" if target.modes else None


def run(target: Target, request: Request) -> Draws:
    """Warm up and sample."""
    if len(target) > len(target.problem):
        # A class or a rank says little of a row's predictor. Other responses can pin large
        # coefficients, which the partly centred coordinates of `hmc` suit far better.
        likelihood = target.problem.likelihood
        if likelihood.independent_rows and not likelihood.classes and not request.force:
            raise DeclinedError("the rows may pin coefficients that it would leave non-centred")
        count = running.chain_count(request, np.clip(_CHAIN_COLUMNS / len(target), *_CHAINS))
        return LocalScaleChains(target, count, request.rng).sample(request, "Non-centred HMC")
    predictors = len(target.problem.rows) * np.prod(target.problem.likelihood.predictor_shape)
    count = running.chain_count(request, np.clip(_CHAIN_ROWS / predictors, *_CHAINS))
    chains = GaussianChains(target, count, request.rng)
    return chains.sample(request, "HMC on the rows' predictors")


WIDE = Sampler("wide", unsupported_reason, run)

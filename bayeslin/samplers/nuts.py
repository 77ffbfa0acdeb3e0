"""PyMC's NUTS on the compiled model: the independent check, and the last resort."""

from bayeslin.samplers import diagnostics
from bayeslin.samplers.base import Draws, Request, Sampler
from bayeslin.samplers.target import Target

# The acceptance rate to aim for and the thinning, in the order that they are tried.
_ATTEMPTS = ((0.85, 1), (0.97, 3))
_DIVERGENT_SHARE = 1e-3


def run(target: Target, request: Request) -> Draws:
    """Sample the whitened model, and again with smaller steps if the checks fail."""
    from bayeslin.bridges import pymc_runs

    near, parameters = target.near_mode, target.posed.parameters
    whitened = pymc_runs.Whitened(target.posed, near.centre, near.root, jacobian=True)
    for acceptance, thin in _ATTEMPTS:
        values, statistics = whitened.sample(
            request.draws * thin, request.chains, acceptance, request.rng
        )
        reported, diverging = parameters.report(values[:, ::thin]), statistics["diverging"]
        mixing = diagnostics.measure(reported)
        fault = (
            f"{diverging.sum():,} steps diverged" if diverging.mean() > _DIVERGENT_SHARE else None
        )
        if mixing.passed and not fault:
            break
    account = f"PyMC's NUTS on the compiled model, with {diverging.sum():,} divergent steps."
    kept = {name: record[:, ::thin] for name, record in statistics.items()}
    return Draws(reported, "pymc", account, mixing, fault, kept)


NUTS = Sampler("pymc", lambda target: None, run)

"""Laplace's approximation: the normal at the mode. It is never chosen unless asked for."""

from bayeslin.samplers.base import Draws, Request, Sampler
from bayeslin.samplers.target.density import Target


def unsupported_reason(target: Target) -> str | None:
    """Say that there is no mode to expand about, or return None."""
    return "there is no mode" if target.problem.penalty.no_mode or target.mode is None else None


def run(target: Target, request: Request) -> Draws:
    """Draw from the normal, which for a positive parameter is on its log scale."""
    z = request.rng.standard_normal((request.chains, request.draws, len(target)))
    account = (
        "An approximation, not the posterior: independent draws from the normal at the mode "
        "(Laplace's method). Its error is not checked."
    )
    return Draws(target.report(target.first_guess.at(z)), "laplace", account)


LAPLACE = Sampler("laplace", unsupported_reason, run)

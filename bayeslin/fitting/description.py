"""Says in words what a model is: its name, its objective and its priors in the data's units."""

from collections.abc import Iterator
from typing import Any

from bayeslin.objective.assembly import SLOPES
from bayeslin.objective.problem import Problem
from bayeslin.priors import Prior
from bayeslin.spec import Spec

_MOST_PRIORS_SHOWN = 12  # Of each prior's parameters.
_STAND_IN = 987654  # For lam, to find its place in a penalty's text.


def title(spec: Spec, ranking: bool = False) -> str:
    """Return the model's statistical name."""
    likelihood, prior = spec.likelihood, spec.prior
    if likelihood.quadratic and prior.regression_name:
        return prior.regression_name
    name = f"Ranking from pairs ({likelihood.title.lower()})" if ranking else likelihood.title
    return f"{name}, {prior.name.capitalize()} prior" if prior.penalty_text else name


def objective(spec: Spec) -> str:
    """Return what the MAP minimises, up to a constant, with the numbers that were given."""
    weight = "weight·" if spec.weights else ""
    terms = [f"Σ {weight}[{spec.likelihood.loss_text}]", _penalty(spec.prior)]
    terms += [
        f"{_penalty(prior)} on {name}"
        for name, prior in spec.prior_on.items()
        if prior.penalty_text
    ]
    fixed = [f"{name} = {value:g}" for name, value in spec.likelihood.fixed.items()]
    return " + ".join(filter(None, terms)) + (f", with {', '.join(fixed)}" if fixed else "")


def _penalty(prior: Prior) -> str:
    if not prior.is_tuned:
        return prior.penalty_text
    return prior.with_lam(_STAND_IN).penalty_text.replace(f"{_STAND_IN:g}", "lam")


def _pending(prior: Any) -> str | None:
    """Describe a prior whose lam is still a word."""
    return f"{prior.name.capitalize()}, lam by '{prior.lam}'" if prior and prior.is_tuned else None


def _override(spec: Spec, placement: str) -> Prior | None:
    return spec.prior_on.get(placement) or spec.prior_on.get(placement.removeprefix("coef_"))


def priors(problem: Problem, spec: Spec) -> Iterator[tuple[str, str]]:
    """Yield each parameter's name with its resolved prior."""
    names = problem.parameters.names
    for placed in problem.penalty.placements:
        first = {names[at]: position for position, at in reversed(list(enumerate(placed.index)))}
        shown = sorted(first, key=first.__getitem__)[:_MOST_PRIORS_SHOWN]
        bound = ", above 0" if placed.positive else ""
        bound += " and below 1" if problem.parameters.shares[placed.index].any() else ""
        prior = spec.prior if placed.name == SLOPES else _override(spec, placed.name)
        for name in shown:
            yield name, (_pending(prior) or placed.density.describe(first[name])) + bound
        if len(first) > len(shown):
            yield f"({len(first) - len(shown):,} more)", "likewise"

"""Says in words what a model is: its name, its objective and its priors in the data's units."""

from collections.abc import Iterator

from bayeslin.problem import Problem
from bayeslin.spec import Spec

_MOST_PRIORS_SHOWN = 12  # Of each prior's parameters.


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
    terms = [f"Σ {weight}[{spec.likelihood.loss_text}]", spec.prior.penalty_text]
    terms += [
        f"{prior.penalty_text} on {name}"
        for name, prior in spec.prior_on.items()
        if prior.penalty_text
    ]
    fixed = [f"{name} = {value:g}" for name, value in spec.likelihood.fixed.items()]
    return " + ".join(filter(None, terms)) + (f", with {', '.join(fixed)}" if fixed else "")


def priors(problem: Problem) -> Iterator[tuple[str, str]]:
    """Yield each parameter's name with its resolved prior."""
    names = problem.parameters.names
    for placed in problem.penalty.placements:
        first = {names[at]: position for position, at in reversed(list(enumerate(placed.index)))}
        shown = sorted(first, key=first.__getitem__)[:_MOST_PRIORS_SHOWN]
        bound = ", above 0" if placed.positive else ""
        yield from ((name, placed.density.describe(first[name]) + bound) for name in shown)
        if len(first) > len(shown):
            yield f"({len(first) - len(shown):,} more)", "likewise"

"""Says in words what a model is: its name, its objective and its priors in the data's units."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bayeslin.data.design.matrix import INTERCEPT
from bayeslin.data.formula.smooth_terms import is_smooth
from bayeslin.data.formula.terms import parse_formula
from bayeslin.objective.assembly import SLOPES
from bayeslin.objective.basis import MixedColumns
from bayeslin.objective.multilevel.covariance import GroupPrior
from bayeslin.objective.multilevel.problem import MultilevelProblem
from bayeslin.objective.parameters import Parameters
from bayeslin.objective.penalty import Placement
from bayeslin.objective.problem import Problem
from bayeslin.priors import Gaussian, Prior
from bayeslin.spec import Spec

_MOST_PRIORS_SHOWN = 12  # Each prior is written out for no more parameters than this.
_DECORRELATED = ", on decorrelated columns"
_STAND_IN = 987654  # A value for lam that is easy to find again in a penalty's text.


def title(spec: Spec, ranking: bool = False) -> str:
    """Return the model's statistical name."""
    likelihood, prior = spec.likelihood, spec.prior
    parsed = parse_formula(spec.formula) if spec.formula else None
    if parsed and (parsed.group_terms or any(map(is_smooth, parsed.placeholders.values()))):
        kind = "multilevel" if parsed.group_terms else "additive"
        name = f"{'Linear regression' if likelihood.quadratic else likelihood.title} ({kind})"
        return f"{name}, {prior.title} prior" if prior.penalty_text or prior.bounded else name
    if likelihood.quadratic and prior.weak and isinstance(prior, Gaussian):
        return "Linear regression, Gaussian prior"  # Too weak a prior to be called ridge.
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
    if spec.prior.weak and spec.prior.covers_rest and spec.likelihood.is_density:
        terms += ["the other priors' penalties"] * (
            spec.likelihood.has_intercept or bool(spec.likelihood.extras)
        )
    fixed = [f"{name} = {value:g}" for name, value in spec.likelihood.fixed.items()]
    fixed += [spec.prior.bounds_text] * spec.prior.bounded
    fixed += [f"{on.bounds_text} on {name}" for name, on in spec.prior_on.items() if on.bounded]
    text = " + ".join(filter(None, terms)) + (f", with {', '.join(fixed)}" if fixed else "")
    grouped = spec.formula and parse_formula(spec.formula).group_terms
    return f"{text}; the groups' effects are normal, and are integrated out" if grouped else text


def _penalty(prior: Prior) -> str:
    if not prior.is_tuned:
        return prior.penalty_text
    return prior.with_lam(_STAND_IN).penalty_text.replace(f"{_STAND_IN:g}", "lam")


def _pending(prior: Any) -> str | None:
    """Describe a prior whose lam is still a word."""
    return f"{prior.name.capitalize()}, lam by '{prior.lam}'" if prior and prior.is_tuned else None


def _override(spec: Spec, placement: str) -> Prior | None:
    return spec.prior_on.get(placement) or spec.prior_on.get(placement.replace("coef_", "", 1))


def _group_priors(prior: GroupPrior) -> Iterator[tuple[str, str]]:
    """Yield the priors on one factor's standard deviations and correlations."""
    plain = prior.as_given or prior.terms == (INTERCEPT,) or prior.grouping.is_basis
    where = "" if plain else _DECORRELATED
    for term, density in zip(prior.terms, prior.densities, strict=True):
        yield f"sd_{prior.name}[{term}]", f"{density.describe(0)}, above 0{where}"
    if prior.size > prior.width:
        yield f"corr_{prior.name}", f"LKJ(eta {prior.eta:g}){where}"


def priors(problem: Problem, spec: Spec) -> Iterator[tuple[str, str]]:
    """Yield each parameter's name with its resolved prior."""
    parameters = problem.parameters
    names, mixed = parameters.names, _mixed(parameters)
    for placed in problem.penalty.placements:
        first = {names[at]: position for position, at in reversed(list(enumerate(placed.index)))}
        shown = sorted(first, key=first.__getitem__)[:_MOST_PRIORS_SHOWN]
        prior = (
            spec.prior if placed.name.split(": ")[-1] == SLOPES else _override(spec, placed.name)
        )
        for name in shown:
            density = _pending(prior) or placed.density.describe(first[name])
            moved = name in mixed and placed.density.proper and not (prior and prior.by_column)
            label = name if parameters.coefficients[placed.index[0]] else placed.name
            yield label, density + _scope(parameters, placed, prior) + _DECORRELATED * moved
        if len(first) > len(shown):
            yield f"({len(first) - len(shown):,} more)", "likewise"
    for group in problem.priors if isinstance(problem, MultilevelProblem) else ():
        yield from _group_priors(group)


def _mixed(parameters: Parameters) -> set[str]:
    """Return the slopes whose priors are on a combination of the reported coefficients."""
    columns = parameters.columns
    if not isinstance(columns, MixedColumns):
        return set()
    combined = np.flatnonzero(np.diff(columns.inverse.indptr) > 1)
    return {columns.terms[at] for at in combined if at >= columns.intercept}


def _scope(parameters: Parameters, placed: Placement, stated: Prior | None) -> str:
    """Say where a density is cut off, or where the level that it is on is measured."""
    density = placed.density
    if density.irregular:  # Its name says where it lies.
        return ""
    lower, upper = density.ends(placed.positive)
    if parameters.shares[placed.index].any() and not density.bounded:
        lower = next(extra.lowest for extra in parameters.extras if extra.name == placed.name)
        upper = lower + 1
    ends = {"above": lower, "below": upper}
    if cut := " and ".join(f"{side} {at:g}" for side, at in ends.items() if np.isfinite(at)):
        return f", {cut}"
    is_level = placed.name == INTERCEPT or placed.index[0] >= parameters.coefs.stop
    weak = stated is None and placed.density.proper and not placed.density.joint
    return ", at the columns' means" if is_level and weak else ""

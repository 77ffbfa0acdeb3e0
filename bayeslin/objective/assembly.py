"""Resolves a spec's priors on prepared data, and assembles the `Problem`."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin.data.design.matrix import INTERCEPT
from bayeslin.errors import SpecError, unknown
from bayeslin.likelihoods.base import Extra
from bayeslin.objective import submodels, weak_priors
from bayeslin.objective.confinement import confined, require_share
from bayeslin.objective.firth import FirthProblem
from bayeslin.objective.parameters import Parameters
from bayeslin.objective.penalty import Penalty, Placement
from bayeslin.objective.prepared import Prepared as Prepared
from bayeslin.objective.problem import Problem
from bayeslin.objective.standardising import Standardised, standardise
from bayeslin.priors.base import Density, Prior, Scales
from bayeslin.priors.uniform import FLAT

SLOPES = "slopes"
LEVELS = "levels"  # The columns that stand for a missing intercept.
_FLAT_DENSITY = Density()
_NOISE_ON_LINK = 2.0  # One row of a balanced logistic model is as telling as a residual of this sd.


class _Owner(NamedTuple):
    """A prior with the columns that it covers. None stands for the weak prior on the level."""

    name: str
    prior: Prior | None
    columns: Array


def assemble(
    prepared: Prepared, prior: Prior, prior_on: Mapping[str, Prior], *, scaled_by_sd: bool = False
) -> Problem:
    """Return the problem with `prior` on the slopes, and `prior_on` wherever it names.

    With `scaled_by_sd`, a prior that has no number is scaled by each column's sd alone, and covers
    no intercept or extra. That is what it means in a saved file of format 1.
    """
    prior_on, on_submodels = submodels.share_out(prepared, prior, prior_on)
    problem = _assemble_formula(prepared, prior, prior_on, scaled_by_sd)
    parts = {
        each.name: _assemble_formula(
            submodels.prepare(prepared, each), prior, on_submodels[each.modelled.name]
        )
        for each in prepared.likelihood.submodels
    }
    if not scaled_by_sd:
        _require_coverage(prior, [problem, *parts.values()])
    return submodels.joined(problem, parts) if parts else problem


def _assemble_formula(
    prepared: Prepared, prior: Prior, prior_on: Mapping[str, Prior], scaled_by_sd: bool = False
) -> Problem:
    """Return the problem of one formula. The coefficients of any submodel have no prior yet."""
    likelihood = prepared.likelihood
    on_extras, on_terms = _sort_overrides(prepared, prior, prior_on)
    if prior.joint:
        likelihood.information()  # This refuses a family that has none.
    # A stated prior is on the intercept or the cutpoints as reported, which centring would change.
    levels = [INTERCEPT, *(extra.name for extra in likelihood.extras if extra.support == "ordered")]
    stated_level = not all(prior_on.get(name, FLAT).flat for name in levels)
    if likelihood.non_negative or stated_level:
        prepared = prepared.uncentred

    covers_rest = prior.weak and prior.covers_rest and likelihood.is_density and not scaled_by_sd
    owners = list(_owners(prepared, prior, on_terms, covers_rest))
    standard = None if scaled_by_sd else _standardised(prepared, owners, stated_level)
    mixed = standard.prepared if standard else prepared

    holder, densities = _resolve(prepared, owners, standard)
    hyperpriors = {on.scaled_by: on.hyperprior for on in densities.values() if on.hyperprior}
    parameters, start = _lay_out(prepared, mixed, holder >= 0, hyperpriors)
    placements, holder = [], holder[parameters.free]
    for at, ((name, owner, _), density) in enumerate(zip(owners, densities.values(), strict=True)):
        index = (holder == at).nonzero()[0]
        stretcher = parameters.spans[density.scaled_by].start if density.scaled_by else None
        placed = Placement(name, density, index, likelihood.non_negative, stretcher)
        placements.append(placed if owner else weak_priors.at_means(prepared, parameters, placed))

    companions = {name: on for each in densities.values() for name, on in each.companions.items()}
    for name in on_extras.keys() & companions.keys():
        raise SpecError(
            f"The model's prior covers '{name}' already. Set it through that prior's own "
            "parameters, or use the 'gaussian' prior beside prior_on."
        )
    defaults = companions | hyperpriors
    for extra in (extra for extra in parameters.extras if extra not in likelihood.submodels):
        unnamed = extra.name not in on_extras and extra.name not in defaults
        if covers_rest and unnamed and extra.default_prior == FLAT.name:
            placements += weak_priors.on_extra(prepared, parameters, extra)
        else:
            placements.append(_place_extra(parameters, extra, on_extras, defaults))
    penalty = Penalty(tuple(placed for placed in placements if len(placed.index)), len(parameters))
    kind = FirthProblem if penalty.joint else Problem
    return confined(kind(parameters, mixed.rows, penalty, start, prepared.response_scale[1]))


def _sort_overrides(
    prepared: Prepared, prior: Prior, prior_on: Mapping[str, Prior]
) -> tuple[dict[str, Prior], dict[str, Prior]]:
    """Split ``prior_on`` into the priors on extras and those on terms."""
    likelihood, columns = prepared.likelihood, prepared.columns
    owners = {SLOPES: prior} | {_owner_name(name): on for name, on in prior_on.items()}
    extras = [extra.name for extra in likelihood.extras]
    extras += [_scale_name(name) for name, owner in owners.items() if owner.learns_scale]
    terms = [*prepared.groups, *columns.terms[columns.intercept and not likelihood.has_intercept :]]
    for name in prior_on:
        if name in extras and name in terms:
            raise SpecError(
                f"prior_on's '{name}' is both a column and a parameter of the model. "
                f"Write the column as I({name}) in the formula to tell them apart."
            )
        if name in likelihood.fixed and name not in terms:
            raise SpecError(
                f"'{name}' is fixed at {likelihood.fixed[name]:g}, so it takes no prior."
            )
        if name not in extras and name not in terms:
            raise SpecError(unknown("prior_on name", name, [*terms, *extras]))
        if prior_on[name].main_only:
            raise SpecError(
                f"The '{prior_on[name].name}' prior cannot be put on '{name}' alone. Make it the "
                "model's `prior`."
            )
        if prior.joint:
            raise SpecError(
                f"The '{prior.name}' prior covers all the coefficients together, '{name}' among "
                "them. Leave out prior_on, or use the 'gaussian' prior beside it."
            )
        if prior_on[name].learns_scale and name in (*extras, INTERCEPT):
            raise SpecError(
                f"A prior cannot learn its scale from '{name}' alone. Give it a 'gaussian', "
                "'laplace' or 'student' prior with a number for its scale."
            )
    on_extras = {name: on for name, on in prior_on.items() if name in extras}
    return on_extras, {name: on for name, on in prior_on.items() if name not in extras}


def _owner_name(term: str) -> str:
    return f"coef_{term}"


def _scale_name(owner: str) -> str:
    """Name a learnt scale: "prior_scale" for the main prior's, "prior_scale_dose" for a term's."""
    return "prior_scale" if owner == SLOPES else owner.replace("coef", "prior_scale", 1)


def _owners(
    prepared: Prepared, prior: Prior, on_terms: Mapping[str, Prior], covers_rest: bool
) -> Iterator[_Owner]:
    """Share out the columns, the main prior's last. One column's name overrides its term's."""
    taken = np.zeros(len(prepared.columns.terms), bool)
    if prepared.columns.intercept:
        taken[0] = True
        if prepared.likelihood.has_intercept:
            default = None if covers_rest else prior if prior.joint else FLAT
            yield _Owner(INTERCEPT, on_terms.get(INTERCEPT, default), np.array([0]))
    members = {name: prepared.members(name) for name in on_terms}
    for name in sorted(members, key=lambda name: len(members[name])):
        columns = members[name][~taken[members[name]]]
        taken[columns] = True
        if len(columns):
            yield _Owner(_owner_name(name), on_terms[name], columns)
    if covers_rest and len(columns := prepared.constant[~taken[prepared.constant]]):
        taken[columns] = True
        yield _Owner(LEVELS, None, columns)
    yield _Owner(SLOPES, prior, (~taken).nonzero()[0])


def _require_coverage(prior: Prior, parts: list[Problem]) -> None:
    """Refuse a main prior whose numbers would be ignored."""
    covers = any(placed.name == SLOPES for part in parts for placed in part.penalty.placements)
    if prior.needs_slopes and not covers:
        raise SpecError(
            f"The '{prior.name}' prior covers nothing: `prior` is for the coefficients other "
            "than the intercept that prior_on does not name, and there are none. Leave it out, or "
            "state it as prior_on={'Intercept': ...}."
        )


def _standardised(
    prepared: Prepared, owners: list[_Owner], stated_level: bool
) -> Standardised | None:
    """Return the data on the footing that weak or correlated priors need, if there are any."""
    weak, movable = np.zeros((2, len(prepared.columns.terms)), bool)
    movable[: prepared.columns.intercept] = not stated_level
    whiten, stated = True, []
    for name, prior, columns in owners:
        if name != INTERCEPT:
            movable[columns] = prior is None or prior.flat or (prior.weak and not prior.bounded)
            if prior and (basis := prior.basis(_scales(prepared, name, columns))) is not None:
                stated.append((columns, basis))
            weak[columns] = prior is not None and prior.weak
            whiten &= not (prior and prior.weak and prior.learns_scale)
    if not (weak.any() or stated):
        return None
    if prepared.likelihood.non_negative or not weak.any():
        movable[:], whiten = False, False  # Mixing would move the bounds, or serve no purpose.
    return standardise(prepared, weak, movable, whiten=whiten, stated=stated)


def _resolve(
    prepared: Prepared, owners: list[_Owner], standard: Standardised | None
) -> tuple[Array, dict[str, Density]]:
    """Return each coefficient's place among the owners, or -1 if it is held at 0; and densities."""
    likelihood, densities = prepared.likelihood, {}
    holder = np.full((*likelihood.predictor_shape, len(prepared.columns.terms)), -1)
    for at, (name, prior, columns) in enumerate(owners):
        holder[..., columns] = at
        contrasts_only = prior and (name == INTERCEPT or prior.flat or prior.on_contrasts)
        if likelihood.predictor_shape and contrasts_only:
            holder[likelihood.reference_class, columns] = -1
        covered = (holder == at).nonzero()[-1]
        if prior is None:
            densities[name] = weak_priors.on_level(prepared, len(covered))
        elif prior.flat:
            densities[name] = _FLAT_DENSITY
        else:
            scales = _scales(prepared, name, covered)
            if standard and prior.weak and name != INTERCEPT:
                weak, spread = weak_priors.on_slopes(prepared, standard)
                scales = replace(scales, weak=weak[covered], spread=spread[covered])
            densities[name] = prior.resolve(scales)
    return holder, densities


def _scales(prepared: Prepared, name: str, columns: Array) -> Scales:
    """Return the scales of some columns as they were given, each measured by its sd."""
    likelihood, (unit, size) = prepared.likelihood, prepared.response_scale
    width = weak_priors.ON_RESPONSE.sd if likelihood.location else weak_priors.ON_LINK.sd
    weak = width * unit / prepared.spread[columns]
    if name == INTERCEPT:  # It must be free to undo every slope's effect at the column's mean.
        weak = np.full(
            len(columns), width * size * np.linalg.norm(prepared.columns.mean / prepared.spread)
        )
    conjugate = name == SLOPES and likelihood.quadratic and bool(likelihood.extras)
    noise = prepared.noise if conjugate else None
    resolution = (
        unit * (1 if likelihood.location else _NOISE_ON_LINK) / np.sqrt(prepared.rows.count)
    )
    spread, positive = prepared.spread[columns], likelihood.non_negative
    names = tuple(prepared.columns.terms[at] for at in dict.fromkeys(columns.tolist()))
    return Scales(
        spread, weak, noise, positive, resolution, _scale_name(name), prepared.rows.count, names
    )


def _lay_out(
    prepared: Prepared, mixed: Prepared, free: Array, hyperpriors: Mapping[Any, Density]
) -> tuple[Parameters, Array]:
    """Choose the units of theta, and the starting point."""
    likelihood, columns = prepared.likelihood, mixed.columns
    unit, (level, start_extras) = prepared.response_scale[0], prepared.start
    coef = np.zeros(free.shape)
    if likelihood.non_negative:  # Inside the bounds, sharing the level among the columns.
        coef += level / (columns.size * len(columns.terms))
    elif columns.intercept:
        coef[..., 0] = level
    elif np.isfinite(likelihood.predictor_range).any():  # A predictor of 0 is out of range.
        design = prepared.sample.design.dense()
        coef[:] = np.linalg.lstsq(design, np.full(len(design), level))[0]

    size = np.hypot(columns.sd, columns.mean - columns.shift)  # As the design has them.
    units = [unit / np.where(size > 0, size, columns.size)[free.nonzero()[-1]]]
    extras = (*likelihood.extras, *map(Extra, hyperpriors))
    start_extras = {**start_extras, **{name: on.width[0] for name, on in hyperpriors.items()}}
    for extra in extras:
        typical = start_extras[extra.name] if extra.support == "positive" else 1.0
        units.append(np.full(extra.size, unit if extra.is_scale else typical, float))
    parameters = Parameters(likelihood, columns, free, extras, np.concatenate(units))
    return parameters, parameters.theta(parameters.pack(coef, start_extras))


def _place_extra(
    parameters: Parameters,
    extra: Extra,
    given: Mapping[str, Prior],
    defaults: Mapping[Any, Density],
) -> Placement:
    index = np.arange(len(parameters))[parameters.spans[extra.name]]
    positive = extra.support not in ("ordered", "real")
    if extra.name in defaults and extra.name not in given:
        return Placement(extra.name, defaults[extra.name], index, positive)
    prior = given.get(extra.name) or Prior.parse(extra.default_prior)
    if prior.flat:
        return Placement(extra.name, _FLAT_DENSITY, index, positive)
    weak = weak_priors.ON_RESPONSE.sd * parameters.unit[index]
    if extra.support == "ordered":  # Like the intercept, it must be free to undo the slopes.
        columns = parameters.columns
        undoing = weak_priors.ON_LINK.sd * np.linalg.norm(columns.mean / columns.spread)
        weak = np.maximum(weak, undoing * parameters.unit[index])
    scales = Scales(np.ones(extra.size), weak, None, positive)
    density = prior.resolve(scales)
    if extra.support == "share":
        require_share(extra, prior, density)
    return Placement(extra.name, density, index, positive)

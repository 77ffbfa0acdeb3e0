"""Resolves a spec's priors on prepared data, and assembles the `Problem`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin.data.design.matrix import INTERCEPT, Columns
from bayeslin.data.design.r_factor import r_factor
from bayeslin.data.design.rows import Dataset
from bayeslin.data.frames.table import Encoder
from bayeslin.errors import SpecError, unknown
from bayeslin.likelihoods.base import Extra, Likelihood
from bayeslin.objective.firth import FirthProblem
from bayeslin.objective.parameters import Parameters
from bayeslin.objective.penalty import Penalty, Placement
from bayeslin.objective.problem import Problem
from bayeslin.objective.saturation import saturated
from bayeslin.priors.base import Density, Noise, Prior, Scales
from bayeslin.priors.uniform import FLAT

SLOPES = "slopes"
_FLAT_DENSITY = Density()

# A weak prior's sd for the effect of one sd of a column: on a link's scale, or in sds of the
# response. The latter is wider because correlated columns have large effects that cancel.
_WEAK_ON_LINK = 2.5
_WEAK_ON_RESPONSE = 10.0
_NOISE_ON_LINK = 2.0  # One row of a balanced logistic model is as telling as a residual of this sd.


@dataclass(frozen=True, eq=False)
class Prepared:
    """Data that is ready for one likelihood, under any prior.

    Attributes
    ----------
    likelihood, rows, columns
        The bound likelihood, the rows with a centred design, and that design's columns.
    groups
        The columns that each term of the formula expands to.
    isotropic
        The terms whose columns must share one prior scale.
    encoder
        The maker of the columns, which knows the products and powers among them.
    """

    likelihood: Likelihood
    rows: Dataset
    columns: Columns
    groups: Mapping[str, tuple[str, ...]]
    isotropic: tuple[str, ...] = ()
    encoder: Encoder | None = None

    @cached_property
    def response_scale(self) -> tuple[float, float]:
        """The spread and the root mean square of what a location family's predictor explains."""
        if not self.likelihood.location:
            unit = self.likelihood.predictor_unit(self.rows.sample(8192).y)
            return unit, unit
        target = self.rows.spread
        sd = np.sqrt(target.squares / target.total) if target.low < target.high else 0.0
        size = float(np.hypot(target.mean, sd)) or 1.0
        return (float(sd) or size) if self.columns.intercept else size, size

    @cached_property
    def spread(self) -> Array:
        """What each column is divided by when a prior is scaled to the data."""
        spread = self.columns.spread.copy()
        for term in self.isotropic:  # A kernel's features are one variable, of their total size.
            members = self.members(term)
            spread[members] = np.linalg.norm(self.columns.size[members])
        return spread

    @cached_property
    def start(self) -> tuple[Any, Mapping[str, Any]]:
        """The constant predictor and the extras of the model with no features, roughly."""
        sample = self.rows.sample(8192)
        level, extras = self.likelihood.start(sample.y)
        if sample.offset is not None and not self.likelihood.non_negative:
            level = level - sample.y.mean(sample.offset)
        return level, extras

    def members(self, name: str) -> Array:
        """Return the columns that a term or a column's name stands for."""
        position = {term: at for at, term in enumerate(self.columns.terms)}
        return np.array([position[term] for term in self.groups.get(name, (name,))], int)

    def noise(self) -> Noise:
        """Estimate the residual variance by least squares."""
        reduced, (spread, size) = r_factor(self.rows, self.columns), self.response_scale
        coef, rank = reduced.least_squares()
        if saturated(self.rows, self.columns, size):
            return Noise(spread**2 / 2, rank, saturated=True)
        variance = reduced.rss(coef) / (self.rows.count - rank)
        # On an exact fit, the floor keeps sigma well clear of the residuals' rounding.
        floor = 1e-11 * (size + np.abs(coef) @ self.columns.size)
        return Noise(max(variance, floor**2), rank, saturated=False)

    @cached_property
    def uncentred(self) -> "Prepared":
        """The same data with the columns as they were given."""
        shift = self.columns.shift
        rows = self.rows.map(lambda block: replace(block, design=block.design.shifted(shift)))
        return replace(self, rows=rows, columns=replace(self.columns, shift=np.zeros_like(shift)))


def assemble(prepared: Prepared, prior: Prior, prior_on: Mapping[str, Prior]) -> Problem:
    """Return the problem with `prior` on the slopes, and `prior_on` wherever it names."""
    likelihood = prepared.likelihood
    on_extras, on_terms = _sort_overrides(prepared, prior, prior_on)
    if prior.joint:
        likelihood.information()  # This refuses a family that has none.
    # Centring changes what the intercept and cutpoints mean, which only a flat prior allows.
    levels = [INTERCEPT, *(extra.name for extra in likelihood.extras if extra.support == "ordered")]
    if likelihood.non_negative or not all(prior_on.get(name, FLAT).flat for name in levels):
        prepared = prepared.uncentred

    owners = list(_owners(prepared, prior, on_terms))
    # Each coefficient's owner, by its place in that list; -1 if it is held at zero.
    holder, densities = np.full((*likelihood.predictor_shape, len(prepared.columns.terms)), -1), {}
    for at, (name, owner, columns) in enumerate(owners):
        holder[..., columns] = at
        if likelihood.predictor_shape and (name == INTERCEPT or owner.flat or owner.on_contrasts):
            holder[likelihood.reference_class, columns] = -1  # Only contrasts are determined.
        densities[name] = (
            _FLAT_DENSITY
            if owner.flat
            else owner.resolve(_scales(prepared, name, (holder == at).nonzero()[-1]))
        )
    hyperpriors = {on.scaled_by: on.hyperprior for on in densities.values() if on.hyperprior}

    parameters, start = _lay_out(prepared, holder >= 0, hyperpriors)
    placements, holder = [], holder[parameters.free]
    for at, (name, density) in enumerate(densities.items()):
        index = (holder == at).nonzero()[0]
        stretcher = parameters.spans[density.scaled_by].start if density.scaled_by else None
        placements.append(Placement(name, density, index, likelihood.non_negative, stretcher))
    companions = {name: on for each in densities.values() for name, on in each.companions.items()}
    defaults = companions | hyperpriors
    for name in on_extras.keys() & companions.keys():
        raise SpecError(
            f"The model's prior covers '{name}' already. Set it through that prior's own "
            "parameters, or use the 'gaussian' prior beside prior_on."
        )
    placements += [_place_extra(parameters, e, on_extras, defaults) for e in parameters.extras]
    penalty = Penalty(tuple(placed for placed in placements if len(placed.index)), len(parameters))
    kind = FirthProblem if penalty.joint else Problem
    return kind(parameters, prepared.rows, penalty, start, prepared.response_scale[1])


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
    prepared: Prepared, prior: Prior, on_terms: Mapping[str, Prior]
) -> Iterator[tuple[str, Prior, Array]]:
    """Share out the columns among the priors. One column's name overrides its term's."""
    taken = np.zeros(len(prepared.columns.terms), bool)
    if prepared.columns.intercept:
        taken[0] = True
        if prepared.likelihood.has_intercept:
            default = prior if prior.joint else FLAT
            yield INTERCEPT, on_terms.get(INTERCEPT, default), np.array([0])
    members = {name: prepared.members(name) for name in on_terms}
    for name in sorted(members, key=lambda name: len(members[name])):
        columns = members[name][~taken[members[name]]]
        taken[columns] = True
        if len(columns):
            yield _owner_name(name), on_terms[name], columns
    yield SLOPES, prior, (~taken).nonzero()[0]


def _scales(prepared: Prepared, name: str, columns: Array) -> Scales:
    likelihood, (unit, size) = prepared.likelihood, prepared.response_scale
    width = _WEAK_ON_RESPONSE if likelihood.location else _WEAK_ON_LINK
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
    return Scales(spread, weak, noise, positive, resolution, _scale_name(name), prepared.rows.count)


def _lay_out(
    prepared: Prepared, free: Array, hyperpriors: Mapping[Any, Density]
) -> tuple[Parameters, Array]:
    """Choose the units of theta, and the starting point."""
    likelihood, columns = prepared.likelihood, prepared.columns
    unit, (level, start_extras) = prepared.response_scale[0], prepared.start
    coef = np.zeros(free.shape)
    if likelihood.non_negative:  # Inside the bounds, sharing the level among the columns.
        coef += level / (columns.size * len(columns.terms))
    elif columns.intercept:
        coef[..., 0] = level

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
    positive = extra.support != "ordered"
    if extra.name in defaults and extra.name not in given:
        return Placement(extra.name, defaults[extra.name], index, positive)
    prior = given.get(extra.name) or Prior.parse(extra.default_prior)
    if prior.flat:
        return Placement(extra.name, _FLAT_DENSITY, index, positive)
    if extra.support == "share":
        raise SpecError(
            f"'{extra.name}' lies between {extra.lowest:g} and {extra.lowest + 1:g}, and the "
            f"'{prior.name}' prior does not. Use its default, 'uniform', which is proper there, or "
            "fix it at a number."
        )
    weak = _WEAK_ON_RESPONSE * parameters.unit[index]
    if not positive:  # A threshold, like the intercept, must be free to undo the slopes' effects.
        weak = weak * max(
            1, np.linalg.norm(parameters.columns.mean / parameters.columns.spread) / 4
        )
    scales = Scales(np.ones(extra.size), weak, None, positive)
    return Placement(extra.name, prior.resolve(scales), index, positive)

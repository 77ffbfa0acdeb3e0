"""Gives the coefficients of each modelled extra their basis, their units and their priors.

An extra's formula is first posed as a model of its own, whose likelihood is only a link. So it is
centred, standardised and given priors by the same code as the main formula. Its theta then becomes
one block of the whole model's.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin.data.design.building import choose_shift
from bayeslin.data.design.matrix import Columns, Design
from bayeslin.data.design.rows import Observed, Rows
from bayeslin.data.formula.terms import spelling_among
from bayeslin.data.submodels import JointEncoder, label
from bayeslin.errors import DataError, SpecError, listing, unknown
from bayeslin.likelihoods.base import Extras, Likelihood
from bayeslin.likelihoods.submodel import Basis, Submodel
from bayeslin.objective.basis import MixedColumns
from bayeslin.objective.penalty import Penalty, Placement
from bayeslin.objective.prepared import Prepared
from bayeslin.objective.problem import Problem
from bayeslin.priors.base import Prior

_START_ROWS = 8192  # Enough to hold some rows of all but the rarest levels.


@dataclass(frozen=True, repr=False)
class _OnLink(Likelihood):
    """Stands for an extra's log or logit, whose typical value is `level`. It scores no row."""

    level: float

    def start(self, y: Observed) -> tuple[Any, Extras]:
        return self.level, {}


def prepare(prepared: Prepared, submodel: Submodel) -> Prepared:
    """Return the same rows with an extra's columns as their design."""
    assert isinstance(prepared.encoder, JointEncoder)
    name = submodel.modelled.name
    encoder, sample = prepared.encoder.submodels[name], prepared.sample.y
    shift = choose_shift(
        [sample[key] for key in submodel.keys[encoder.intercept :]], encoder.intercept
    )
    rows = prepared.rows.map(partial(_with_columns, submodel.keys, shift))
    with np.errstate(over="ignore", invalid="ignore"):
        moments = rows.fold(_moments) / prepared.rows.count
    if len(huge := np.flatnonzero(~np.isfinite(moments[1]))):
        raise DataError(
            f"The values of {listing(submodel.terms[at] for at in huge)} are too large to square. "
            "Rescale them."
        )
    columns = Columns.measure(encoder.terms, encoder.intercept, shift, moments)
    link = _OnLink(float(submodel.link(prepared.start[1][name])))
    return Prepared(link, rows, columns, encoder.groups, encoder.isotropic, encoder)


def _with_columns(keys: tuple[str, ...], shift: Array, block: Rows) -> Rows:
    columns = np.array([block.y[key] for key in keys], float) - shift[:, None]
    y = Observed({"y": np.zeros(len(block))}, block.y.weights)
    return Rows(Design(columns.T), y, place=block.place)


def _moments(block: Rows) -> Array:
    return block.design.moments(block.y.weights)


def share_out(
    prepared: Prepared, prior: Prior, prior_on: Mapping[str, Prior]
) -> tuple[dict[str, Prior], dict[str, dict[str, Prior]]]:
    """Split ``prior_on`` into the main formula's part, and each extra's by its own terms."""
    main, own = dict(prior_on), dict[str, dict[str, Prior]]()
    for submodel in prepared.likelihood.submodels:
        assert isinstance(prepared.encoder, JointEncoder)
        extra = submodel.modelled.name
        if prior.joint or prior.by_column or (prior.main_only and not prior.learns_scale):
            raise SpecError(
                f"The '{prior.name}' prior takes no formula for '{extra}'. Use 'gaussian', "
                "'student', 'laplace' or 'horseshoe'."
            )
        terms, own[extra] = [*prepared.encoder.submodels[extra].groups, *submodel.terms], {}
        for name in prior_on.keys() - {*prepared.groups, *prepared.columns.terms}:
            if name in (extra, submodel.name):
                raise SpecError(
                    f"'{extra}' has a formula, so prior_on names its terms one by one, as in "
                    f"'{label(extra, submodel.terms[0])}'."
                )
            if name.startswith(f"{extra}:"):
                term = spelling_among(name.partition(":")[2].strip(), terms)
                if term not in terms:
                    raise SpecError(
                        unknown("prior_on name", name, [label(extra, t) for t in terms])
                    )
                own[extra][term] = main.pop(name)
    return main, own


def based_on(likelihood: Likelihood, parts: Mapping[str, Problem]) -> Likelihood:
    """Return the likelihood in which each submodel multiplies its own problem's columns."""
    submodels = [replace(each, basis=_basis(parts[each.name])) for each in likelihood.submodels]
    return replace(likelihood, submodels=tuple(submodels))  # type: ignore[call-arg]


def _basis(part: Problem) -> Basis:
    parameters, columns = part.parameters, part.parameters.columns
    mixing = np.eye(len(columns.terms))
    if isinstance(columns, MixedColumns):
        mixing = columns.basis.toarray()
    to_given, from_given = parameters.to_given.toarray(), parameters.from_given.toarray()
    return Basis(columns.shift, mixing, to_given, from_given)


def joined(problem: Problem, parts: Mapping[str, Problem]) -> Problem:
    """Put each submodel's own problem, under its block's name, into the whole problem.

    A scale that a submodel's prior learns goes at the end of theta, with the main prior's.
    """
    likelihood = based_on(problem.likelihood, parts)
    extras = [*likelihood.extras, *problem.parameters.extras[len(likelihood.extras) :]]
    size = len(problem) + sum(len(part.parameters.extras) for part in parts.values())
    unit, start = np.resize(problem.parameters.unit, size), np.resize(problem.start, size)
    placements, end = list(problem.penalty.placements), len(problem)
    for submodel in likelihood.submodels:
        part, extra = parts[submodel.name], submodel.modelled.name
        scales = part.parameters.extras
        place = np.r_[problem.parameters.spans[submodel.name], end : end + len(scales)]
        end += len(scales)
        unit[place], start[place] = part.parameters.unit, _start(part)
        extras += [replace(scale, name=label(extra, scale.name)) for scale in scales]
        placements += [_moved(placed, place, extra) for placed in part.penalty.placements]
    parameters = replace(problem.parameters, likelihood=likelihood, extras=tuple(extras), unit=unit)
    penalty = Penalty(tuple(placements), size)
    return replace(problem, parameters=parameters, penalty=penalty, start=start)


def _start(part: Problem) -> Array:
    """Return theta at which the extra is about its typical value in every row."""
    parameters, likelihood = part.parameters, part.likelihood
    if parameters.columns.intercept:
        return part.start
    assert isinstance(likelihood, _OnLink)
    design, start = part.rows.sample(_START_ROWS).design.dense(), part.start.copy()
    level = np.full(len(design), likelihood.level)
    start[parameters.coefs] = np.linalg.lstsq(design * parameters.unit[parameters.coefs], level)[0]
    return start


def _moved(placed: Placement, place: Array, extra: str) -> Placement:
    moved, density = placed.moved(place), placed.density
    if density.scaled_by:
        density = replace(density, scaled_by=label(extra, density.scaled_by))
    return replace(moved, name=label(extra, placed.name), density=density)

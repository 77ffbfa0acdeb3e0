"""Standardises each factor's columns, and resolves the priors on its covariance."""

from collections.abc import Mapping

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin.data.design.grouping import Grouping
from bayeslin.data.design.rows import Observed
from bayeslin.errors import SpecError, listing, unknown
from bayeslin.likelihoods.base import Likelihood
from bayeslin.objective.assembly import assemble
from bayeslin.objective.multilevel.covariance import GroupPrior
from bayeslin.objective.multilevel.problem import MultilevelProblem
from bayeslin.objective.prepared import Prepared
from bayeslin.objective.problem import Problem
from bayeslin.priors.base import Density, Prior, Scales
from bayeslin.priors.lkj import LKJ
from bayeslin.priors.student import Student

# The default prior on an sd is half of this, at a scale of 2.5 on the link or 2.5 sds of the
# response (Gelman, 2006). Its tail is light enough for three levels, and lets larger sds through.
_DEFAULT_SD, _WEAK_SD = Student(nu=3), 2.5
_COLLINEAR = 1e-7  # A column counts as made of the earlier ones if this share of it is left.


def assemble_model(
    prepared: Prepared,
    prior: Prior,
    prior_on: Mapping[str, Prior],
    *,
    likelihood_only: bool = False,
) -> Problem:
    """Do as `assemble` does, and add any group terms.

    Their covariances have proper priors whatever `prior` is, unless `likelihood_only`.
    """
    groupings = prepared.encoder.groupings if prepared.encoder else ()
    if not groupings:
        return assemble(prepared, prior, prior_on)
    if prepared.likelihood.non_negative:
        raise SpecError(
            f"The {prepared.likelihood.name} likelihood needs a predictor above 0, which normal "
            "effects cannot keep. Use 'bernoulli' with the 'cloglog' link."
        )
    if getattr(prepared.likelihood, "quantile", 0.5) != 0.5:
        raise SpecError(
            "A quantile other than 0.5 takes no group terms, since its posterior is widened by a "
            "sandwich that needs independent rows. Use mle().robust(cluster=...) without them."
        )
    known = [name for each in groupings for name in _prior_names(each, prepared.likelihood)]
    others = {name: on for name, on in prior_on.items() if name not in known}
    for name in others.keys() - {*prepared.groups, *prepared.columns.terms}:
        if name.startswith(("sd_", "corr_")):
            raise SpecError(unknown("prior_on name", name, known))
    population, y = assemble(prepared, prior, others), prepared.rows.sample(len(prepared.rows)).y
    unit, stated = prepared.response_scale[0], None if likelihood_only else prior_on
    priors = [_group_prior(prepared.likelihood, each, y, unit, stated) for each in groupings]
    factors = sorted(
        (p for p in priors if not p.grouping.is_basis), key=lambda p: -p.width * p.levels
    )
    return MultilevelProblem.of(population, [*factors, *(p for p in priors if p.grouping.is_basis)])


def _prior_names(grouping: Grouping, likelihood: Likelihood) -> list[str]:
    """Return the names that ``prior_on`` takes for a factor: all its sds, each one, and corr."""
    sd = f"sd_{grouping.name}"
    each = (f"{sd}[{term}]" for term in _effect_terms(grouping, likelihood))
    return [sd, *each, f"corr_{grouping.name}"]


def _effect_terms(grouping: Grouping, likelihood: Likelihood) -> tuple[str, ...]:
    """Name a level's effects. With a predictor for each class, all but the reference have some."""
    if not likelihood.predictor_shape:
        return grouping.terms
    classes = [
        c for at, c in enumerate(likelihood.fitted_classes) if at != likelihood.reference_class
    ]
    return tuple(f"{term}[{label}]" for label in classes for term in grouping.terms)


def _group_prior(
    likelihood: Likelihood,
    grouping: Grouping,
    y: Observed,
    unit: float,
    prior_on: Mapping[str, Prior] | None,
) -> GroupPrior:
    """Resolve a factor's priors. `unit` is the response's spread for a location family, else 1."""
    unit = 1.0 if grouping.extra else unit  # An extra's predictor is a log or a logit.
    terms, width = _effect_terms(grouping, likelihood), len(grouping.terms)
    copies = len(terms) // width
    blocks = tuple(tuple(c * width + j for c in range(copies) for j in b) for b in grouping.blocks)
    every, *each, corr = ((prior_on or {}).get(name) for name in _prior_names(grouping, likelihood))
    as_given = any([every, *each, corr])
    basis = np.kron(np.eye(copies), unit * _standardising(grouping, y, as_given))
    sd_unit = basis.diagonal() if as_given else np.full(len(terms), unit)
    if prior_on is None:
        return GroupPrior(grouping, terms, blocks, basis, (), sd_unit, 1.0, as_given)
    if corr and not (isinstance(corr, LKJ) or corr.flat):
        raise SpecError(f"'corr_{grouping.name}' takes the 'lkj' prior, not '{corr.name}'.")
    if corr and max(map(len, blocks)) < 2:
        raise SpecError(f"The effects of '{grouping.name}' have no correlation to put a prior on.")
    densities = tuple(
        _sd_density(grouping, own or every or _DEFAULT_SD, size)
        for own, size in zip(each, sd_unit, strict=True)
    )
    eta = getattr(corr or LKJ(), "eta", 1.0)
    return GroupPrior(grouping, terms, blocks, basis, densities, sd_unit, eta, as_given)


def _sd_density(grouping: Grouping, prior: Prior, size: float) -> Density:
    if prior.main_only or prior.learns_scale or prior.is_tuned:
        raise SpecError(
            f"'sd_{grouping.name}' takes a 'gaussian', 'student', 'laplace', 'gamma' or PyMC prior "
            "with a number for its scale."
        )
    if prior.flat:
        return Density()
    density = prior.resolve(Scales(np.ones(1), np.array([_WEAK_SD * size]), positive=True))
    if not density.on_half_line(positive=True):
        raise SpecError(
            f"'sd_{grouping.name}' takes no bound but 0. Use a prior on all the positive numbers, "
            "such as 'gamma', to keep it away from small or large values."
        )
    return density


def _standardising(grouping: Grouping, y: Observed, scale_only: bool) -> Array:
    """Return B such that the columns Z B are orthonormal within each correlated block.

    The likelihood and the default prior then do not depend on a slope's units or origin.
    """
    if grouping.is_basis:  # A smooth's basis is scaled as it is made.
        return np.ones((1, 1))
    columns = grouping.columns(y.columns) * np.sqrt(y.frequencies / y.count)
    sizes = np.linalg.norm(columns, axis=1)
    basis = np.diag(1 / sizes)
    for block in map(list, grouping.blocks):
        factor = np.linalg.qr(columns[block].T, mode="r")
        left = np.abs(factor.diagonal()) if len(factor) == len(block) else np.zeros(len(block))
        if not (left > _COLLINEAR * sizes[block]).all():
            raise SpecError(
                f"The columns {listing(grouping.terms[j] for j in block)} of the group term on "
                f"'{grouping.name}' are constant or collinear. Drop one, or centre a large one."
            )
        if not scale_only:
            basis[np.ix_(block, block)] = np.linalg.inv(
                factor * np.sign(factor.diagonal())[:, None]
            )
    return basis

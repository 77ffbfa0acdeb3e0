"""Puts a number in the place of lam="cv" or lam="evidence"."""

from dataclasses import replace
from functools import partial
from typing import Any

from bayeslin._utils.threads import computing
from bayeslin.errors import SpecError
from bayeslin.objective.assembly import Prepared, assemble
from bayeslin.priors import GaussGamma, Gaussian, Prior
from bayeslin.spec import Spec
from bayeslin.tuning.cross_validation import cross_validate
from bayeslin.tuning.evidence import maximise_conjugate_evidence, maximise_evidence
from bayeslin.tuning.lambda_grid import LambdaGrid
from bayeslin.tuning.record import Tuning


def tuned_prior(spec: Spec) -> Any:
    """Return the prior whose lam is to be chosen, or None."""
    priors = {prior for prior in (spec.prior, *spec.prior_on.values()) if prior.is_tuned}
    if len(priors) > 1:
        raise SpecError(
            f"One lam can be chosen from the data, but {' and '.join(sorted(map(repr, priors)))} "
            "each ask for their own. Give all but one a number, or make them equal to share a lam."
        )
    return next(iter(priors), None)


def spec_at(spec: Spec, lam: float) -> Spec:
    """Return the spec with this number wherever it has a word for lam."""

    def settle(prior: Prior) -> Prior:
        return prior.with_lam(lam) if prior.is_tuned else prior

    prior_on = {name: settle(prior) for name, prior in spec.prior_on.items()}
    return replace(spec, prior=settle(spec.prior), prior_on=prior_on)


def choose(prepared: Prepared, spec: Spec) -> Tuning:
    """Choose the lam of a spec that has a `tuned_prior`."""
    prior = tuned_prior(spec)
    with computing():
        if isinstance(spec.prior, GaussGamma):
            return _choose_conjugate(prepared, spec)
        lam_grid = LambdaGrid.of(prepared, partial(spec_at, spec))
        if prior.lam == "cv":
            return cross_validate(lam_grid, prior.folds, prior.rule)
        return maximise_evidence(lam_grid)


def as_ridge(spec: Spec, lam: float) -> Spec:
    """Return the spec with a Gaussian prior for its Gauss-Gamma: the same fit, at sigma = 1."""
    return replace(
        spec, prior=Gaussian(lam, mean=spec.prior.mean, standardize=spec.prior.standardize)
    )


def _choose_conjugate(prepared: Prepared, spec: Spec) -> Tuning:
    """The Gauss-Gamma prior's lam is ridge's effective penalty, and its sigma stays free."""
    prior, lam_grid = spec.prior, LambdaGrid.of(prepared, partial(as_ridge, spec))
    if not (prior.is_tuned and lam_grid.is_ridge):
        raise SpecError(
            "Beside the gauss-gamma prior, only its own lam can be chosen, and only if no "
            "coefficient has another proper prior. Use prior='gaussian'."
        )
    if prior.lam == "evidence":
        problem = assemble(prepared, prior.with_lam(1.0), spec.prior_on)
        gamma = problem.penalty.covering(len(problem) - 1).precision_gamma
        assert gamma is not None
        return maximise_conjugate_evidence(lam_grid, *gamma)
    ridge = cross_validate(lam_grid, prior.folds, prior.rule)
    variance = ridge.held["sigma"] ** 2
    return replace(
        ridge, lam=ridge.lam * variance, lams=ridge.lams * variance, held={}, effective=None
    )

"""Gives a prior's scale a prior of its own, so that the posterior learns it."""

from dataclasses import replace

import numpy as np

from bayeslin.errors import SpecError
from bayeslin.priors.base import Density, Scales
from bayeslin.priors.shrinkage import Shrinkage
from bayeslin.priors.student import StudentDensity

_SCALE_NU = 3  # The fewest whole degrees of freedom that give the scale a finite variance.


def half_student(nu: float, scale: float) -> Density:
    """Return Student's density about zero on one parameter, to be cut off there."""
    return StudentDensity(np.array([scale]), np.zeros(1), nu)


def learnt_if_asked(prior: Shrinkage, density: Density, scales: Scales) -> Density:
    """Under ``lam="learn"``, stretch the density by an extra whose prior is weak."""
    if not prior.learns_scale or not len(scales.weak):
        return density
    # A bound anywhere but at the centre would cut off a share that changes with the scale.
    bounds = [end for end in density.ends(scales.positive) if np.isfinite(end)]
    if bounds and (np.any(density.centre) or any(bounds)):
        raise SpecError("Under lam='learn', a bound must be 0, and so must the mean.")
    typical = float(np.exp(np.mean(np.log(scales.weak / density.width))))
    return replace(
        density, scaled_by=scales.scale_name, hyperprior=half_student(_SCALE_NU, typical)
    )

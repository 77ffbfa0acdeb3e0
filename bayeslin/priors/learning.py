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
    return StudentDensity(nu, np.array([scale]), np.zeros(1))


def learnt_if_asked(prior: Shrinkage, density: Density, scales: Scales) -> Density:
    """Under ``lam="learn"``, stretch the density by an extra whose prior is weak."""
    if not prior.learns_scale or not len(scales.weak):
        return density
    if scales.positive and np.any(density.centre):
        raise SpecError("On non-negative coefficients, lam='learn' needs a mean of 0.")
    typical = float(np.exp(np.mean(np.log(scales.weak / density.width))))
    return replace(
        density, scaled_by=scales.scale_name, hyperprior=half_student(_SCALE_NU, typical)
    )

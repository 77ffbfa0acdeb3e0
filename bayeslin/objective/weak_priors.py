"""How wide a prior with no number is: on the slopes, on the intercept and on each extra."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin.likelihoods.base import Extra, Likelihood
from bayeslin.objective.parameters import Parameters
from bayeslin.objective.penalty import Placement
from bayeslin.objective.prepared import Prepared
from bayeslin.objective.saturation import saturated
from bayeslin.objective.standardising import Standardised
from bayeslin.priors.base import Density
from bayeslin.priors.gamma import GammaDensity
from bayeslin.priors.gauss_gamma import PrecisionGamma
from bayeslin.priors.gaussian import NormalDensity
from bayeslin.priors.lognormal import LogNormalDensity


class Widths(NamedTuple):
    """A weak prior's sd for the effect of one sd, for that of one step, and for the level."""

    sd: float
    step: float
    level: float


# In sds of the response. One column's effect alone is at most 1.
ON_RESPONSE = Widths(10.0, 20.0, 10.0)
# On a link's scale. A step of two such sds multiplies a rate or odds by 20,000.
ON_LINK = Widths(2.5, 5.0, 2.5)
# A probability levels off, so a column that sorts the classes well has a very large coefficient.
ON_CLASSES = Widths(5.0, 5.0, 10.0)

_SCALE_WIDTH = 2.5  # In sds of the response. The residuals' sd is at most 1.
_LOG_WIDTH = 3.0  # The sd of a positive extra's log: a factor of 400 either way is two sds.
_NON_NEGATIVE_MEAN = 10.0  # Dispersions and Weibull shapes have no units, and are seldom larger.
_CENTRED = 1e-13  # A column whose mean is this share of its size has none but rounding.


def _widths(prepared: Prepared) -> Widths:
    """Return the widths in the predictor's units."""
    likelihood, unit = prepared.likelihood, prepared.response_scale[0]
    if likelihood.location and len(prepared.constant):
        unit = prepared.response_moments[1] or unit
    if likelihood.location and not likelihood.quadratic:  # Limits narrow the recorded response.
        unit *= likelihood.predictor_unit(prepared.sample.y)
    on_link = ON_CLASSES if _models_probability(likelihood) else ON_LINK
    return Widths(*(unit * each for each in (ON_RESPONSE if likelihood.location else on_link)))


def _models_probability(likelihood: Likelihood) -> bool:
    counts_events = bool(likelihood.classes) or "trials" in likelihood.role_fields
    return counts_events and likelihood.is_density and not likelihood.non_negative


def _normal(sd: float, mean: float = 0.0, count: int = 1) -> Density:
    return NormalDensity(np.full(count, sd), np.full(count, mean))


def on_slopes(prepared: Prepared, standard: Standardised) -> tuple[Array, Array]:
    """Return each coefficient's sd, and its column's spread: for a step, half of it."""
    widths, unit, stepwise = _widths(prepared), standard.unit, standard.stepwise
    return np.where(stepwise, widths.step, widths.sd) / unit, np.where(stepwise, unit / 2, unit)


def on_level(prepared: Prepared, count: int) -> Density:
    """Return the density of `count` intercepts. Where the response has units, it follows them."""
    likelihood, centre, width = prepared.likelihood, 0.0, _widths(prepared).level
    if likelihood.location:
        centre = prepared.response_moments[0]
    elif not (likelihood.non_negative or _models_probability(likelihood)):
        level, extras = prepared.start
        centre, modelled = level, [each.modelled.name for each in likelihood.submodels]
        for name, shift in likelihood.level_shifts(prepared.sample.y).items():
            if name in modelled:  # It differs between rows, so the level must be free to undo it.
                width = np.hypot(width, _NON_NEGATIVE_MEAN * shift)
            else:
                centre += shift * extras[name]
    return _normal(width, centre, count)


def at_means(prepared: Prepared, parameters: Parameters, placed: Placement) -> Placement:
    """Return a placement on the intercepts as one on the predictor at the columns' means.

    A piecewise-linear loss is solved under independent priors, so its design is centred instead.
    """
    likelihood = prepared.likelihood
    if likelihood.non_negative or likelihood.piecewise_linear:
        return placed
    position, weight = _at_means(parameters)
    position, weight = (
        np.repeat(each, len(placed.index) // len(each), 0) for each in (position, weight)
    )
    for name, shift in likelihood.level_shifts(prepared.sample.y).items():
        if name in parameters.spans:
            position = np.c_[position, np.full(len(position), parameters.spans[name].start)]
            weight = np.c_[weight, np.full(len(weight), shift)]
    return replace(placed, leans_on=position, leaning=weight) if weight.size else placed


def _at_means(parameters: Parameters) -> tuple[Array, Array]:
    """Return the slopes' places in theta and their columns' means, with a row for each predictor.

    The design is centred only roughly, and a sparse one not at all. A slope that is held at zero
    gets the first place and a mean of 0.
    """
    columns, free = parameters.columns, np.atleast_2d(parameters.free)
    means = (columns.mean - columns.shift) * columns.intercept
    off_centre = np.abs(means) > _CENTRED * np.hypot(columns.sd, means)
    off_centre[:1] = False
    place = np.cumsum(free).reshape(free.shape) - 1
    return (place * free)[:, off_centre], (means * free)[:, off_centre]


def on_extra(prepared: Prepared, parameters: Parameters, extra: Extra) -> list[Placement]:
    """Return the weak prior on an extra, chosen by its support."""
    index = np.arange(len(parameters))[parameters.spans[extra.name]]
    if extra.support == "ordered":
        return _on_thresholds(prepared, parameters, extra.name, index)
    if extra.support == "real":
        size = max(1, abs(prepared.start[1][extra.name]))
        return [Placement(extra.name, _normal(ON_RESPONSE.sd * size), index)]
    density = Density()  # On a share, the flat prior is proper.
    if extra.is_scale:
        density = _on_scale(prepared)
    elif extra.support == "positive":
        density = LogNormalDensity(np.full(extra.size, prepared.start[1][extra.name]), _LOG_WIDTH)
    elif extra.support == "non-negative":
        density = GammaDensity(1, np.full(extra.size, 1 / _NON_NEGATIVE_MEAN))
    return [Placement(extra.name, density, index, positive=True)]


def _on_scale(prepared: Prepared) -> Density:
    """Return the density of the residuals' scale, which is relative to any known precisions."""
    rows, columns, likelihood = prepared.rows, prepared.columns, prepared.likelihood
    sd = _widths(prepared).sd / ON_RESPONSE.sd * np.sqrt(prepared.mean_precision)
    # Only a quadratic loss has the R factor at hand that finds copies of rows.
    suspect = likelihood.quadratic or len(rows) <= len(columns.terms)
    if suspect and saturated(rows, columns, prepared.response_scale[1]):
        # The columns can fit any response, so the likelihood grows without limit as the scale
        # falls. This density vanishes there, and gives the noise about half of the variance.
        return PrecisionGamma(1, np.array([sd**2 / 2]))
    return _normal(_SCALE_WIDTH * sd)


def _on_thresholds(
    prepared: Prepared, parameters: Parameters, name: str, index: Array
) -> list[Placement]:
    """Return the priors on the lowest threshold, at the columns' means, and on the gaps."""
    width, gaps = _widths(prepared).level, len(index) - 1
    position, weight = _at_means(parameters)
    lowest = Placement(f"{name}_lowest", _normal(width), index[:1])
    # The more gaps there are, the narrower each is.
    on_gaps = _normal(width / np.sqrt(max(gaps, 1)), count=gaps)
    return [
        replace(lowest, leans_on=position, leaning=-weight) if weight.size else lowest,
        Placement(
            f"{name}_gaps", on_gaps, index[1:], True, None, index[:-1, None], -np.ones((gaps, 1))
        ),
    ]

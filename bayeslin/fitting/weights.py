"""Tells sampling weights from frequencies, and says which estimates see them at which scale.

Sampling weights are scaled to a mean of 1, so that the observations are the rows. The MLE is the
same at any scale. Only a MAP or a path goes back to the weights as given, since the objective that
it minimises is the same under both kinds.
"""

from dataclasses import replace

from bayeslin.data.design.rows import Dataset, Rows
from bayeslin.objective.assembly import Prepared
from bayeslin.objective.binding import Bound
from bayeslin.postfit.inference.sampling_weights import mean_weight, with_unit_mean
from bayeslin.spec import BALANCED, Spec
from bayeslin.tuning import Tuning

_ROWS_AT_HAND = 1024  # Dask keeps at least so many in memory.


def resolve_weights(spec: Spec, bound: Bound) -> Bound:
    """Return the data with its weights scaled to a mean of 1, if they are sampling weights."""
    prepared, rows = bound.prepared, bound.prepared.rows
    if not _are_sampling_weights(spec, rows):
        return bound
    return replace(bound, prepared=replace(prepared, rows=with_unit_mean(rows)), as_given=prepared)


def _are_sampling_weights(spec: Spec, rows: Dataset) -> bool:
    if spec.weights is None or spec.weight_type != "auto":
        return spec._sampling
    if spec.weights == BALANCED:
        return True
    # On Dask, one fractional weight among the rows at hand saves a pass.
    return bool(_fractions(rows.sample(_ROWS_AT_HAND)) or rows.fold(_fractions))


def _fractions(block: Rows) -> int:
    return int((block.y.frequencies % 1 != 0).sum())


def scale_of(bound: Bound) -> float:
    """Return what the weights were divided by."""
    return mean_weight((bound.as_given or bound.prepared).rows) / mean_weight(bound.prepared.rows)


def remarks(spec: Spec, bound: Bound) -> tuple[str, ...]:
    """Say which kind the weights were taken to be."""
    if spec.weights is None:
        return ()
    if bound.as_given:
        return ("Sampling weights: each row is one observation, however much it weighs.",)
    return ("Frequency weights: each counts copies of its row. See weight_type for surveys.",)


def data_for_mode(spec: Spec, bound: Bound) -> Prepared:
    """Return the data under the weights as given, unless they would make a weak prior strong."""
    stated = any(
        prior.to_dict().keys() - {"name", "lower", "upper"} and not prior.flat
        for prior in (spec.prior, *spec.prior_on.values())
    )
    return bound.as_given if bound.as_given and (stated or scale_of(bound) > 1) else bound.prepared


def tuning_as_given(tuning: Tuning, bound: Bound) -> Tuning:
    """Convert a choice of lam to the weights as given, which multiply the loss by their mean."""
    scale = scale_of(bound)
    effective = tuning.effective and tuning.effective * scale
    return replace(tuning, lam=tuning.lam * scale, lams=tuning.lams * scale, effective=effective)

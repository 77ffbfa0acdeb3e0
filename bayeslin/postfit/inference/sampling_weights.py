"""What sets sampling weights apart: a row is one observation, however much it weighs."""

import numpy as np

from bayeslin.data.design.rows import Dataset
from bayeslin.errors import SpecError
from bayeslin.postfit.predict.linear_info import LinearInfo
from bayeslin.postfit.predict.model_info import ModelInfo
from bayeslin.spec import BALANCED


def has_sampling_weights(info: ModelInfo) -> bool:
    """Whether a model's weights were taken as sampling weights."""
    return isinstance(info, LinearInfo) and info.spec._sampling


def are_balanced(info: ModelInfo) -> bool:
    """Whether a model's sampling weights were computed from its rows, to even out the classes."""
    return isinstance(info, LinearInfo) and info.spec._sampling and info.spec.weights == BALANCED


def refusal(what: str, way_out: str) -> SpecError:
    """Return the error for something that needs a true likelihood, which these weights deny."""
    return SpecError(
        f"{what} needs a true likelihood, and sampling weights do not give one. {way_out} If each "
        "weight counts copies of its row, pass weight_type='frequency'."
    )


def mean_weight(rows: Dataset) -> float:
    """Return the rows' mean weight; exactly 1 if it is so up to rounding."""
    mean = rows.count / len(rows)
    return 1.0 if np.isclose(mean, 1, rtol=1e-12, atol=0) else mean


def with_unit_mean(rows: Dataset) -> Dataset:
    """Return the rows with their weights scaled to a mean of 1."""
    mean = mean_weight(rows)
    return rows if mean == 1 else rows.rescaled(1 / mean)

"""The tables that `predict` and `predict_survival` return."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import pandas as pd

from bayeslin.errors import SpecError
from bayeslin.results.belief import Belief
from bayeslin.results.blueprint import Blueprint, LinearBlueprint
from bayeslin.results.new_rows import labelled
from bayeslin.threads import computing


def predict(
    blueprint: Blueprint, belief: Belief, level: float | None, arrays: Mapping[str, Any], new: Any
) -> pd.DataFrame:
    """Return the model's forecast of each new row, and say in ``attrs`` what it is."""
    forecast = blueprint.forecast(belief, level)
    rows = blueprint.read(new, arrays, "observation" if forecast.conditional else "predictor")
    with computing():
        table = rows.apply(forecast, forecast.columns, forecast.depth)
    if "class" in table:
        table["class"] = labelled(table["class"], blueprint.classes).array
    table.attrs = {"mean": forecast.meaning}
    if level is not None:
        table.attrs |= {"level": level, "interval": belief.kind}
    return table


def predict_survival(
    blueprint: Blueprint, belief: Belief, times: Any, arrays: Mapping[str, Any], new: Any
) -> pd.DataFrame:
    """Return each new row's probability of surviving past each time."""
    if not isinstance(blueprint, LinearBlueprint) or blueprint.hazards is None:
        raise SpecError(
            f"This model ({blueprint.title}) has no survival curve. Use the 'exponential', "
            "'weibull' or 'cox' likelihood."
        )
    hazards = blueprint.hazards
    columns, points = pd.Index(hazards.times(times), name="time"), hazards.points(belief.points)
    curves = partial(hazards.curves, points, columns.to_numpy())
    table = blueprint.read(new, arrays, "observation").apply(
        curves, columns, len(points) * len(columns)
    )
    table.attrs = {"steps": hazards.baseline is not None}
    return table

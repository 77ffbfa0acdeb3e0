"""The table that `predict` returns."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from bayeslin.results.belief import Belief
from bayeslin.results.blueprint import Blueprint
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

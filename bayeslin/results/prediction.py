"""The tables that `predict` and `predict_survival` return."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import pandas as pd

from bayeslin.errors import SpecError
from bayeslin.problem import Problem
from bayeslin.results.analysis.training import require_rows
from bayeslin.results.bands import Band, CoxBand
from bayeslin.results.belief import Belief
from bayeslin.results.blueprint import Blueprint, LinearBlueprint
from bayeslin.results.new_rows import Block, labelled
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


def survival_curves(
    blueprint: Blueprint, problem: Problem | None, belief: Belief, times: Any, level: float | None
) -> Callable[[Mapping[str, Any], Any], pd.DataFrame]:
    """Return what gives each new row's probability of surviving past each time."""
    if not isinstance(blueprint, LinearBlueprint) or blueprint.hazards is None:
        raise SpecError(
            f"This model ({blueprint.title}) has no survival curve. Use the 'exponential', "
            "'weibull' or 'cox' likelihood."
        )
    hazards, times = blueprint.hazards, blueprint.hazards.times(times)
    if level is None:
        points = hazards.points(belief.points)
        curves, depth = partial(hazards.curves, points, times), len(points) * len(times)
        return partial(_survival_table, blueprint, curves, pd.Index(times, name="time"), depth)
    band = Band(hazards, belief, times, level)
    if hazards.baseline:
        band = CoxBand.learn(band, require_rows(blueprint, problem, "The error of Cox's baseline"))
    parts = ["survival", "lower", "upper"]
    columns = pd.MultiIndex.from_product([parts, times], names=[None, "time"])
    return partial(_survival_table, blueprint, band, columns, band.depth)


def _survival_table(
    blueprint: LinearBlueprint,
    curves: Callable[[Block], Any],
    columns: pd.Index,
    depth: int,
    arrays: Mapping[str, Any],
    new: Any,
) -> pd.DataFrame:
    table = blueprint.read(new, arrays, "observation").apply(curves, columns, depth)
    table.attrs = {"steps": not blueprint.likelihood.independent_rows}
    return table

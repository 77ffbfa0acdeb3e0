"""The tables that `predict` and `predict_survival` return."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import pandas as pd

from bayeslin._utils.threads import computing
from bayeslin.errors import SpecError
from bayeslin.objective.problem import Problem
from bayeslin.postfit.predict import bulk
from bayeslin.postfit.predict.heavy_tails import NO_MEAN
from bayeslin.postfit.predict.linear_info import LinearInfo
from bayeslin.postfit.predict.model_info import ModelInfo
from bayeslin.postfit.predict.new_rows import Block, labelled
from bayeslin.postfit.predict.parameter_distribution import ParameterDistribution
from bayeslin.postfit.predict.survival_intervals import CoxIntervals, SurvivalIntervals
from bayeslin.postfit.predict.training_rows import require_rows


def predict(
    info: ModelInfo,
    distribution: ParameterDistribution,
    level: float | None,
    arrays: Mapping[str, Any],
    new: Any,
) -> pd.DataFrame:
    """Return the model's forecast of each new row, and say in ``attrs`` what it is."""
    forecast = info.forecast(distribution, level)
    rows = info.read(new, arrays, "observation" if forecast.conditional else "predictor")
    with computing():
        table = rows.apply(
            forecast, forecast.columns, forecast.depth, bulk.of_forecast(info, forecast)
        )
    if "class" in table:
        table["class"] = labelled(table["class"], info.classes).array
    table.attrs = {"mean": forecast.meaning}
    if distribution.draws is not None and not info.has_mean and table["mean"].isna().any():
        table.attrs["note"] = NO_MEAN
    if level is not None:
        table.attrs |= {"level": level, "interval": distribution.kind}
    return table


def survival_curves(
    info: ModelInfo,
    problem: Problem | None,
    distribution: ParameterDistribution,
    times: Any,
    level: float | None,
) -> Callable[[Mapping[str, Any], Any], pd.DataFrame]:
    """Return what gives each new row's probability of surviving past each time."""
    if not isinstance(info, LinearInfo) or info.hazards is None:
        raise SpecError(
            f"This model ({info.title}) has no survival curve. Use the 'exponential', "
            "'weibull' or 'cox' likelihood."
        )
    hazards, times = info.hazards, info.hazards.times(times)
    if level is None:
        points = hazards.points(distribution.points)
        curves, depth = partial(hazards.curves, points, times), len(points) * len(times)
        return partial(_survival_table, info, curves, pd.Index(times, name="time"), depth)
    band = SurvivalIntervals(hazards, distribution, times, level)
    if hazards.baseline:
        band = CoxIntervals.learn(band, require_rows(info, problem, "The error of Cox's baseline"))
    parts = ["survival", "lower", "upper"]
    columns = pd.MultiIndex.from_product([parts, times], names=[None, "time"])
    return partial(_survival_table, info, band, columns, band.depth)


def _survival_table(
    info: LinearInfo,
    curves: Callable[[Block], Any],
    columns: pd.Index,
    depth: int,
    arrays: Mapping[str, Any],
    new: Any,
) -> pd.DataFrame:
    table = info.read(new, arrays, "observation").apply(curves, columns, depth)
    table.attrs = {"steps": not info.likelihood.independent_rows}
    return table

"""The plots that check a fit: residuals, calibration and decision regions."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bayeslin import plots
from bayeslin._utils.arguments import check_choice, check_count
from bayeslin._utils.arrays import Array
from bayeslin._utils.threads import computing
from bayeslin.data.frames.conversion import to_pandas
from bayeslin.errors import DataError, SpecError, listing
from bayeslin.likelihoods import support
from bayeslin.objective.problem import Problem
from bayeslin.postfit.predict import decisions
from bayeslin.postfit.predict.model_info import ModelInfo
from bayeslin.postfit.predict.new_rows import Block

_MOST_DRAWN = 5000  # Rows in a plot. More only darken it.
_MOST_BINNED = 200_000  # Rows in a calibration plot. Ten bins of them have errors under 0.004.
_GRID = 161  # Points along each axis of a boundary plot, whose steps are then a few pixels.
_STRIDE = 4  # Probabilities are smooth, so their contours need only every fourth point.
_Z = special.ndtri(0.975)  # Of Wilson's 95% interval.


@dataclass(frozen=True)
class Known:
    """Rows with their response: those of `data`, or else the training rows."""

    problem: Problem | None
    data: Any
    arrays: Mapping[str, Any]

    def block(self, info: ModelInfo, most: int) -> Block:
        """Return at most `most` of the rows."""
        if info.response is None:
            raise SpecError("A ranking's items have no response of their own to check against.")
        if self.data is not None:
            block = info.read(self.data, self.arrays, "everything").whole()
            if not len(block):
                raise DataError("No row of the data is complete, so there is nothing to draw.")
            return block.sample(most)
        if self.problem is None:
            raise SpecError("This fit holds no training rows. Pass the data to check it on.")
        return info.training(self.problem, most)


def residuals(
    info: ModelInfo, vector: Array, rows: Known, kind: str, estimator: str, ax: Any
) -> Any:
    """Draw randomised quantile residuals (Dunn and Smyth): the normal quantiles of P(Y <= y)."""
    check_choice("kind", kind, ["fitted", "qq"])
    if not info.probabilistic:
        raise SpecError("A hinge loss gives no distribution, and so no residuals to check.")
    block = rows.block(info, _MOST_DRAWN)
    with computing():
        name, fitted = info.fitted(vector, block)
        chance = info.pit_residuals(vector, block, np.random.default_rng(0))
    residual = pd.Series(special.ndtri(np.clip(chance, 1e-16, 1 - 1e-16)), name="Quantile residual")
    if kind == "qq":
        return plots.normal_quantiles(residual, info.heading, estimator, ax)
    return plots.residuals(pd.Series(fitted, name=name), residual, info.heading, estimator, ax)


def calibration(
    info: ModelInfo, points: Array, rows: Known, bins: int, estimator: str, ax: Any
) -> Any:
    """Draw a calibration curve for each class, or for the second of two."""
    decisions.require_probabilities(info, "Calibration")
    check_count("bins", bins)
    classes, block = info.classes, rows.block(info, _MOST_BINNED)
    average = partial(decisions.average, info, points, None)
    chances = block.by_parts(average, len(points) * len(classes))
    outcomes = info.outcomes(block)
    curves = {
        classes[at]: _binned(chances[at], outcomes[at], outcomes.sum(axis=0), bins)
        for at in range(len(classes) == 2, len(classes))
    }
    return plots.calibration(curves, info.heading, estimator, ax)


def _binned(chances: Array, hits: Array, weights: Array, bins: int) -> pd.DataFrame:
    """Return the predicted and observed shares in bins of equal count, with Wilson's interval."""
    which = np.searchsorted(np.quantile(chances, np.linspace(0, 1, bins + 1)[1:-1]), chances)
    sums = np.array([np.bincount(which, part) for part in (hits, weights, chances * weights)])
    hits, count, expected = sums[:, sums[1] > 0]
    centre = (hits + _Z**2 / 2) / (count + _Z**2)
    reach = _Z * np.sqrt(hits * (count - hits) / count + _Z**2 / 4) / (count + _Z**2)
    shares = {"predicted": expected / count, "observed": hits / count}
    return pd.DataFrame(shares | {"lower": centre - reach, "upper": centre + reach})


def boundary(
    info: ModelInfo,
    classify: Callable[[Any], Any],
    predict_proba: Callable[[Any], Any] | None,
    data: Any,
    y: Any,
    features: Any,
    ax: Any,
) -> Any:
    """Draw the decisions on a grid, with other columns at their median or commonest value."""
    if not info.classes or "error_rate" not in info.metrics:
        raise SpecError(f"This model ({info.title}) has no class a row, so no boundary.")
    variables = list(info.encoder.variables)
    frame = to_pandas(data) if info.formula else pd.DataFrame(data).set_axis(variables, axis=1)
    varying = list(info.for_groups("zero").encoder.variables)  # A group's number is no feature.
    across, down = _two_features(frame, varying, features)
    table = info.read(data, {} if y is None else {"response": y}, "everything").table()
    frame = frame[table.kept]
    axes = [np.linspace(*_span(frame[name]), _GRID) for name in (across, down)]
    typical = {name: _typical(column) for name, column in frame.items() if column.notna().any()}
    xs, ys = np.meshgrid(*axes)
    grid = pd.DataFrame(typical | {across: xs.ravel(), down: ys.ravel()})
    cells = np.arange(len(grid)).reshape(xs.shape)

    def at(places: Array) -> Any:
        some = grid.iloc[places.ravel()]
        return some if info.formula else some.to_numpy()

    decided = _refined(lambda places: np.asarray(classify(at(places)), object), cells)
    labels = pd.Index(list(dict.fromkeys([*info.classes, *decided.ravel()])), object)
    truth = support.codes(table.response, info.classes)
    rows = pd.concat([frame[across], frame[down]], axis=1).reset_index(drop=True)
    rows.insert(2, info.response, truth, allow_duplicates=True)
    codes = labels.get_indexer(decided.ravel()).reshape(xs.shape)
    shown = rows.sample(min(len(rows), _MOST_DRAWN), random_state=0)
    chances = []
    if predict_proba:
        x, y = (axis[::_STRIDE] for axis in axes)
        found = np.asarray(predict_proba(at(cells[::_STRIDE, ::_STRIDE])))
        chances = [pd.DataFrame(each.reshape(len(y), len(x)), y, x) for each in found.T]
    regions = pd.DataFrame(codes, axes[1], axes[0])
    return plots.boundary(regions, chances, shown, labels, info.heading, ax)


def _refined(decide: Callable[[Array], Array], cells: Array) -> Array:
    """Decide on a coarse grid, and then only within those squares whose corners disagree."""
    coarse = cells[::_STRIDE, ::_STRIDE]
    known = decide(coarse).reshape(coarse.shape)
    sides = np.arange(_GRID) // _STRIDE, -(-np.arange(_GRID) // _STRIDE)
    corners = np.array([known[np.ix_(down, across)] for down in sides for across in sides])
    decided, mixed = corners[0], (corners != corners[0]).any(axis=0)
    if mixed.any():
        decided[mixed] = decide(cells[mixed])
    return decided


def _two_features(frame: pd.DataFrame, variables: list[str], features: Any) -> list[str]:
    numeric = [name for name in variables if name in frame and frame[name].dtype.kind in "iuf"]
    chosen = numeric if features is None else list(np.atleast_1d(features))
    for name in chosen:
        check_choice("numeric feature", name, numeric)
    if len(chosen) != 2 or chosen[0] == chosen[1]:
        raise SpecError(
            "A boundary is drawn over two numeric features. Name them with features=[...], from "
            f"{listing(numeric) or 'a model that has them'}."
        )
    return chosen


def _span(column: pd.Series) -> tuple[float, float]:
    """Return a column's range: no wider, since a spline or a log may not reach beyond it."""
    return float(column.min()), float(column.max())


def _typical(column: pd.Series) -> Any:
    if column.dtype.kind in "iuf":
        return column.quantile(0.5, interpolation="lower")
    return column.value_counts().index[0]

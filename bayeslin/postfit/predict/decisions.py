"""Class probabilities, and the decisions that are best under them."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayeslin._utils.arrays import Array
from bayeslin.errors import SpecError, listing
from bayeslin.postfit.predict import bulk
from bayeslin.postfit.predict.model_info import ModelInfo
from bayeslin.postfit.predict.new_rows import Block, Shortcut, labelled

_ROUNDED_SHARES = 0.011  # Shares rounded to two digits, such as three of 0.33, still add up to 1.


def probabilities(
    info: ModelInfo, points: Array, class_shares: Any, arrays: Mapping[str, Any], new: Any
) -> pd.DataFrame:
    """Return each class's probability, averaged over the points."""
    require_probabilities(info, "predict_proba")
    averaged, classes = partial(average, info, points, _tilt(info, class_shares)), info.classes
    shortcut = bulk.of_classes(info, points) if class_shares is None else None
    return info.read(new, arrays).apply(
        averaged, list(classes), len(points) * len(classes), shortcut
    )


def classify(
    info: ModelInfo,
    points: Array,
    cost: Any,
    class_shares: Any,
    arrays: Mapping[str, Any],
    new: Any,
) -> pd.Series:
    """Return the decision of least expected cost."""
    if cost is not None or class_shares is not None or not info.classes:
        require_probabilities(info, "A decision under costs or class shares")
    table = None if cost is None else _cost_table(cost, info.classes)
    tilt = _tilt(info, class_shares)
    decide = partial(decision, info, points, tilt=tilt, cost=table)
    quick = bulk.of_classes(info, points) if info.probabilistic and tilt is None else None
    shortcut = quick and partial(_quick_decision, quick, table)
    depth = len(points) * len(info.classes)
    codes = info.read(new, arrays).apply(decide, [info.response], depth, shortcut)
    return labelled(codes.iloc[:, 0], info.classes if table is None else table.columns)


def decision(
    info: ModelInfo,
    points: Array,
    block: Block,
    tilt: Array | None = None,
    cost: pd.DataFrame | None = None,
) -> Array:
    """Return the position of each row's best decision."""
    if not info.probabilistic:  # Scores are linear, so their mean is the mean point's.
        return info.scores(points.mean(axis=0, keepdims=True), block)[0].argmax(axis=0)
    return _cheapest(average(info, points, tilt, block), cost)


def _quick_decision(quick: Shortcut, cost: pd.DataFrame | None, block: Block) -> tuple[Any, Array]:
    chances, settled = quick(block)
    return _cheapest(np.array(chances), cost), settled


def _cheapest(chances: Array, cost: pd.DataFrame | None) -> Array:
    return chances.argmax(axis=0) if cost is None else (cost.to_numpy().T @ chances).argmin(axis=0)


def average(info: ModelInfo, points: Array, tilt: Array | None, block: Block) -> Array:
    """Return the classes' probabilities, as (classes, rows), averaged over the points."""
    chances = info.probabilities(points, block)
    if tilt is not None:  # Bayes' rule, with the population's prior in place of the sample's.
        chances *= tilt[:, None]
        chances /= chances.sum(axis=1, keepdims=True)
    return chances.mean(axis=0)


def require_probabilities(info: ModelInfo, purpose: str) -> None:
    """Refuse a model that gives no class probabilities, which `purpose` needs."""
    if not info.classes:
        raise SpecError(f"This model ({info.title}) has no classes. Use predict().")
    if not info.probabilistic:
        raise SpecError(
            f"{purpose} needs class probabilities, and a hinge loss gives only scores. Use "
            "classify(new) or predict(new), or the 'bernoulli' or 'softmax' likelihood."
        )


def _tilt(info: ModelInfo, class_shares: Any) -> Array | None:
    """Return each class's share of the population over its share of the training rows."""
    if class_shares is None:
        return None
    classes, training = info.classes, np.asarray(info.class_shares)
    named = isinstance(class_shares, Mapping | pd.Series)
    given = pd.Series(class_shares).to_frame() if named else np.reshape(class_shares, (-1, 1))
    wanted = _by_class("class_shares", given, classes).to_numpy()[:, 0]
    if wanted.min() < 0 or not np.isclose(wanted.sum(), 1, atol=_ROUNDED_SHARES):
        raise SpecError(f"'class_shares' must be 0 or more and add up to 1, not {wanted.tolist()}.")
    if unseen := [label for label, share in zip(classes, training, strict=True) if not share]:
        raise SpecError(
            f"No training row is of class {listing(unseen)}, so no share applies to it."
        )
    return wanted / training


def _cost_table(cost: Any, classes: tuple[Any, ...]) -> pd.DataFrame:
    if isinstance(cost, pd.DataFrame | Mapping):
        table = cost if isinstance(cost, pd.DataFrame) else pd.DataFrame(dict(cost)).T
        return _by_class("cost", table, classes)
    if np.asarray(cost, object).shape != (len(classes),) * 2:
        raise SpecError(
            f"'cost' is a table of truth by decision: a DataFrame, or a square array in the order "
            f"{listing(classes)}."
        )
    return _by_class("cost", cost, classes).set_axis(list(classes), axis=1)


def _by_class(name: str, given: Any, classes: tuple[Any, ...]) -> pd.DataFrame:
    """Return a table of finite numbers with one row a class, in the classes' order."""
    table = pd.DataFrame(given)
    labels = table.index.tolist() if isinstance(given, pd.DataFrame) else classes
    if len(table) != len(classes) or set(labels) != set(classes):
        found = listing(labels) if isinstance(given, pd.DataFrame) else f"{len(table)} entries"
        raise SpecError(
            f"'{name}' must cover the true classes {listing(classes)}, but has {found}."
        )
    table = table.iloc[[labels.index(label) for label in classes]]
    table = table.apply(pd.to_numeric, errors="coerce").astype(float)
    if table.empty or not np.isfinite(table.to_numpy()).all():
        raise SpecError(f"'{name}' must hold a finite number in every place.")
    return table

"""Checks of a column against a family's support, and the coding of class labels."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayeslin._utils.arrays import Array
from bayeslin.errors import DataError, SpecError, listing, unknown
from bayeslin.limits import MAX_CLASSES


def require(column: pd.Series, valid: Array, rule: str) -> None:
    """Raise a `DataError` that names the column and its first rows that are not `valid`."""
    if not valid.all():
        bad = column[~valid]
        raise DataError(
            f"Column '{column.name}' must hold {rule}, but {len(bad):,} of its rows do not: "
            f"rows {listing(bad.index[:5].tolist())} hold {listing(bad.iloc[:5].tolist())}."
        )


def _floats(column: pd.Series) -> Array:
    """Return a column as floats, with NaN for whatever is no number."""
    if column.dtype.kind in "biuf":
        return column.to_numpy(float)
    return pd.to_numeric(column.astype(object), errors="coerce").to_numpy(float)


def numbers(
    column: pd.Series, rule: str = "finite numbers", valid: Callable[[Array], Array] | None = None
) -> Array:
    """Return a column as floats, if all are finite and `valid`."""
    values = _floats(column)
    require(
        column, np.isfinite(values) if valid is None else np.isfinite(values) & valid(values), rule
    )
    return values


def counts(column: pd.Series) -> Array:
    """Return a column of whole numbers from 0 up, as floats."""
    return numbers(column, "counts (0, 1, 2, ...)", lambda v: (v >= 0) & (v == np.floor(v)))


def positives(column: pd.Series) -> Array:
    """Return a column of numbers above 0."""
    return numbers(column, "finite numbers above 0", lambda v: v > 0)


def precisions(roles: Mapping[str, pd.Series]) -> dict[str, Array]:
    """Return the column of known relative precisions under its role's name, if there is one."""
    return {"precision": positives(roles["precision"])} if "precision" in roles else {}


def limits(column: pd.Series) -> Array:
    """Return a column of limits as floats. Infinity says that a row has no limit."""
    values = _floats(column)
    require(column, ~np.isnan(values), "numbers, or infinity where there is no limit")
    return values


def indicators(column: pd.Series) -> Array:
    """Return a column of 0 and 1, or of booleans, as floats."""
    rule = "1 or True for an event, and 0 or False for a censored time"
    return numbers(column, rule, lambda v: (v == 0) | (v == 1))


def plain(label: Any) -> Any:
    """Return a label as a Python value, which JSON and TOML can hold."""
    label = label.item() if isinstance(label, np.generic) else label
    if not isinstance(label, str | int | float | None):
        raise SpecError(f"A class label must be text, a number or a boolean, not {label!r}.")
    return label


def stated_levels(levels: Any) -> tuple[Any, ...] | None:
    """Check the ``levels`` parameter of a classifier."""
    if levels is None:
        return None
    if not isinstance(levels, list | tuple | np.ndarray | pd.Index | pd.Series | range):
        raise SpecError(f"'levels' must be a list of the class labels, not {levels!r}.")
    labels = tuple(map(plain, levels))
    if len(set(labels)) != len(labels) or None in labels:
        raise SpecError(f"'levels' must name each class once, not {listing(labels)}.")
    return labels


def find_levels(response: pd.Series, stated: Sequence[Any] | None = None) -> tuple[Any, ...]:
    """Return the labels that occur: in the stated order, a categorical's own order, or sorted."""
    if stated is None and isinstance(response.dtype, pd.CategoricalDtype):
        stated = response.cat.categories.tolist()
    present = response.unique()
    if len(present) > MAX_CLASSES:
        raise DataError(
            f"Column '{response.name}' has {len(present):,} distinct values, and a classifier "
            f"takes at most {MAX_CLASSES:,} classes. Is it a number to regress on?"
        )
    labels = {plain(label) for label in present}
    if stated is None:
        return tuple(sorted(labels, key=lambda label: (isinstance(label, str), label)))
    return tuple(label for label in stated if label in labels)


def several_levels(response: pd.Series, stated: Sequence[Any] | None) -> tuple[Any, ...]:
    """Return `find_levels`, which must find at least two."""
    levels = find_levels(response, stated)
    if stated is not None:
        codes(response, stated)
    if len(levels) < 2:
        raise DataError(f"Column '{response.name}' holds one class only, {listing(levels)}.")
    return levels


def position(kind: str, label: Any, levels: Sequence[Any]) -> int:
    """Return where a label that the user named stands among the levels."""
    if label not in levels:
        raise SpecError(unknown(kind, label, levels))
    return levels.index(label)


def codes(response: pd.Series, levels: Sequence[Any]) -> Array:
    """Return each row's position among the levels."""
    if len(levels) == 2 and response.dtype.kind in "biuf":
        values = response.to_numpy()
        coded = 2 * (values == levels[1]) + (values == levels[0]) - 1
    else:
        found, labels = pd.factorize(response)
        positions = {label: at for at, label in enumerate(levels)}
        coded = np.array([positions.get(label, -1) for label in labels], int)[found]
    require(response, coded >= 0, f"one of {listing(levels)}")
    return coded

"""The order of categories across partitions, which must not depend on the order of the rows.

An order stands if someone chose it: the dtype is ordered, or every partition lists the same
categories, as in Parquet files that pandas wrote. Otherwise the categories are sorted, like text.
"""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from bayeslin.data.frames.conversion import sort_categories


def unknown_columns(meta: Any) -> tuple[Any, ...]:
    """Return the labels of the categorical columns whose categories may differ by partition."""
    from dask.dataframe.utils import UNKNOWN_CATEGORIES

    return tuple(label for label, known in _categories(meta).items() if UNKNOWN_CATEGORIES in known)


def with_arrow_sorted(data: Any) -> Any:
    """Sort the categories that come from Arrow dictionaries, for which Dask lists none."""
    if labels := [label for label, known in _categories(data._meta).items() if known.empty]:
        return data.map_partitions(_sorted, labels, meta=data._meta, enforce_metadata=False)
    return data


def are_sorted(rows: pd.DataFrame, labels: Iterable[Any]) -> bool:
    """Tell whether these columns' categories are in order, so that no other rows can change it."""
    found = _categories(rows)
    return all(found[label].is_monotonic_increasing for label in labels if label in found)


def concat(top: Any, bottom: Any) -> Any:
    """Stack two frames or two Series, and sort the categories on which they disagree."""
    from dask.dataframe import dispatch  # Unlike pandas, it unites categories.

    below = _categories(bottom)
    differ = [
        label for label, above in _categories(top).items() if not above.equals(below.get(label))
    ]
    return _sorted(dispatch.concat([top, bottom]), differ)


def _categories(part: Any) -> dict[Any, pd.Index]:
    """Return the categories of each unordered categorical column of a frame, or of a Series."""
    dtypes = part.dtypes.items() if isinstance(part, pd.DataFrame) else [(None, part.dtype)]
    return {
        label: dtype.categories
        for label, dtype in dtypes
        if isinstance(dtype, pd.CategoricalDtype) and not dtype.ordered
    }


def _sorted(part: Any, labels: list[Any]) -> Any:
    if isinstance(part, pd.Series):
        return sort_categories(part) if labels else part
    part = part.copy(deep=False)
    for label in labels:
        part[label] = sort_categories(part[label])
    return part

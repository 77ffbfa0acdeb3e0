"""Applies a function of new rows to each partition of a Dask collection, without computing it."""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any
from uuid import uuid4

import numpy as np
import pandas as pd

from bayeslin.data.dask.alignment import cut_like, row_blocks
from bayeslin.data.dask.frames import UNREAD

OfRows = Callable[[Mapping[str, Any], Any], Any]


def map_partitions(
    function: OfRows, roles: Mapping[str, Any], new: Any, used: Collection[str] | None = None
) -> Any:
    """Return ``function(roles, part)`` for each partition of a frame or row block of an array.

    Parameters
    ----------
    function
        Maps a pandas frame or a NumPy block, which may have no rows, to a pandas frame or Series.
    roles
        Those that have one value a row are cut as `new` is.
    new, used
        A Dask frame or array, and the names of a frame's columns to read, if not all.

    Returns
    -------
    dask.dataframe.DataFrame or dask.dataframe.Series
        On the frame's index, or on the array's row numbers. Those start again in each block if the
        blocks' lengths are unknown.
    """
    import dask.dataframe
    from dask.optimization import cull
    from dask.task_spec import Task, TaskRef

    by_row = {role: at for role, at in roles.items() if not (at is None or np.isscalar(at))}
    beside = [cut_like(new, role, values) for role, values in by_row.items()]
    apply = partial(_apply, function, {**roles, **dict.fromkeys(by_row)}, tuple(by_row))
    collections = {"X": new, **dict(zip(by_row, beside, strict=True))}
    if not hasattr(new, "chunks"):
        if beside:
            row_blocks(
                collections
            )  # It refuses roles whose rows cannot be paired with the frame's.
        meta = apply(new._meta, *(values._meta for values in beside))
        read = [label for label in new.columns if used is None or str(label) in used]
        if 0 < len(read) < len(new.columns):
            new = new[read].assign(**{UNREAD: True})
        return new.map_partitions(apply, *beside, meta=meta, enforce_metadata=False)
    meta = apply(np.empty((0, *new.shape[1:])), *(np.empty(0) for _ in beside))
    starts = np.nan_to_num(np.cumsum([0, *new.chunks[0][:-1]])).astype(int).tolist()
    graph, keys = row_blocks(collections)
    name = f"bayeslin-{uuid4().hex}"
    for position, (start, row) in enumerate(zip(starts, keys, strict=True)):
        graph[name, position] = Task((name, position), _numbered, apply, start, *map(TaskRef, row))
    outputs = [(name, position) for position in range(len(keys))]
    return dask.dataframe.from_graph(
        cull(graph, outputs)[0], meta, (None,) * (len(keys) + 1), outputs, name
    )


def _apply(
    function: OfRows, roles: Mapping[str, Any], by_row: tuple[str, ...], part: Any, *values: Any
) -> Any:
    return function({**roles, **dict(zip(by_row, values, strict=True))}, part)


def _numbered(function: Callable[..., Any], start: int, *pieces: Any) -> Any:
    """Apply the function, and number the rows of an array's block from `start`."""
    result = function(*pieces)
    return result.set_axis(pd.RangeIndex(start, start + len(result)))

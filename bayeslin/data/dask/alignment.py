"""Lines up the partitions of Dask collections that hold the same rows.

A join, sort or shuffle leaves the rows of a partition in the order in which they arrive, which
differs from one run to the next. Optimising a collection gives it a shuffle of its own, on just its
columns, so two columns of one shuffled frame would come out in two orders. They stay paired only if
one shuffle serves both.
"""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from bayeslin.errors import DataError, listing

# The keys of Dask's shuffles on disk and between workers. Its shuffle by tasks keeps one order.
_SHUFFLE_KEY = re.compile("zpartd|shuffle-transfer|hash-join-transfer")


def is_dask(data: Any) -> bool:
    """Tell whether `data` is a Dask frame, series or array, without importing Dask."""
    return hasattr(type(data), "__dask_graph__") and hasattr(type(data), "to_delayed")


def row_blocks(collections: Mapping[str, Any]) -> tuple[dict[Any, Any], list[tuple[Any, ...]]]:
    """Return one graph for all the collections, and for each partition a key in each of them."""
    from dask.optimization import cull

    graph, keys = _joint_graph(collections.values(), optimise=True)
    if len(collections) > 1 and _shuffles(graph):
        graph, keys = _joint_graph(collections.values(), optimise=False)
        if len({_shuffles(cull(graph, each)[0]) for each in keys}) > 1:
            raise DataError(
                f"{listing(collections)} do not come from one join, sort or shuffle, so their rows "
                "may be in different orders. Give columns of one Dask frame as they are, not as "
                "arrays, or persist() the frame before taking them."
            )
    if len(set(map(len, keys))) > 1:
        counts = ", ".join(
            f"{len(each):,} in '{name}'" for name, each in zip(collections, keys, strict=True)
        )
        raise DataError(
            f"The partitions differ in number: {counts}. Partition them alike. Columns of one Dask "
            "frame are best given as they are, since turning them into arrays can merge partitions."
        )
    return graph, list(zip(*keys, strict=True))


def _joint_graph(
    collections: Iterable[Any], *, optimise: bool
) -> tuple[dict[Any, Any], list[list[Any]]]:
    """Return the union of the collections' graphs, and the keys of each one's blocks of rows."""
    import dask

    graph, keys = {}, []
    # Tuning merges partitions, after which they match neither another collection's nor the user's.
    with dask.config.set({"optimization.tune.active": False}):
        for collection in collections:
            is_matrix = hasattr(collection, "chunks") and collection.ndim > 1
            whole_rows = collection.rechunk({1: -1}) if is_matrix else collection
            blocks = whole_rows.to_delayed(optimize_graph=optimise)
            blocks = blocks.ravel() if isinstance(blocks, np.ndarray) else blocks
            graph.update(blocks[0].dask)
            keys.append([block.key for block in blocks])
    return graph, keys


def _shuffles(graph: Mapping[Any, Any]) -> frozenset[Any]:
    """Return the names of a graph's shuffles whose order of rows cannot be repeated."""
    names = {key[0] if isinstance(key, tuple) else key for key in graph}
    return frozenset(name for name in names if _SHUFFLE_KEY.search(str(name)))


def cut_like(X: Any, name: str, values: Any) -> Any:
    """Return one value a row in X's blocks. Those of unknown length are checked when read."""
    import dask.array

    known = hasattr(X, "chunks") and not np.isnan(X.shape[0])
    if is_dask(values):
        if not (known and hasattr(values, "chunks")) or np.isnan(values.shape[0]):
            return values
    elif known:
        values = np.asarray(values)
    else:
        raise DataError(
            f"The partitions' lengths are unknown, so the {name} must be a Dask collection "
            "with the same partitions."
        )
    if values.shape[:1] != X.shape[:1]:
        raise DataError(
            f"The {name} needs one value for each of {X.shape[0]:,} rows, not shape {values.shape}."
        )
    chunks = (X.chunks[0], *values.shape[1:])
    return values.rechunk(chunks) if is_dask(values) else dask.array.from_array(values, chunks)

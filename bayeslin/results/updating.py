"""Continues a conjugate posterior on new rows.

Old and new rows are each reduced to an R factor, and the two are stacked. Under the prior as
it was first resolved, the stack has the very likelihood of all the rows.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from bayeslin.data.dask.alignment import is_dask
from bayeslin.data.dask.arrays import DaskArrayReader
from bayeslin.data.dask.frames import DaskFrameReader
from bayeslin.data.design.matrix import Design
from bayeslin.data.design.reservoir import joined
from bayeslin.data.design.rows import Observed, Rows
from bayeslin.data.frames.table import Table
from bayeslin.errors import DataError
from bayeslin.limits import require_memory
from bayeslin.objective.basis import mixed_rows
from bayeslin.objective.binding.recipe import Recipe
from bayeslin.objective.problem import Problem
from bayeslin.postfit.predict.linear_info import LinearInfo
from bayeslin.solvers.gaussian.reduction import reduced


@dataclass(frozen=True)
class _Batch:
    """Rows that stand for `length` rows of data, and how many more were dropped."""

    rows: Rows | None
    length: int
    dropped: int


def extend(
    info: LinearInfo, problem: Problem, new: Any, arrays: Mapping[str, Any]
) -> tuple[LinearInfo, Problem]:
    """Return the model info and the reduced problem of the old rows and the new together."""
    old, columns, encoder = condensed(problem), problem.parameters.columns, info.encoder
    recipe = Recipe(info.likelihood, encoder, str(info.response), columns.intercept, columns.shift)
    reading = info.read(new, arrays, "everything")
    if is_dask(new):
        roles = dict(reading.roles)
        if info.formula:
            opened: Any = partial(DaskFrameReader.open, info.formula, new)
        else:
            opened = partial(DaskArrayReader.open, new, roles.pop("response", None))
        source, partitions = opened(
            roles, missing=info.spec.missing, intercept=columns.intercept, classifies=False
        )
        batch = partitions.reduce(partial(_partition, old, recipe, source), partial(_join, old))
    else:
        batch = _read(old, recipe, reading.table())
    if batch.rows is None:
        raise DataError("No row of the new data is complete, so there is nothing to update with.")
    assert isinstance(old.rows, Rows)
    both = _join(old, _Batch(old.rows, info.rows, info.dropped), batch)
    assert both.rows is not None
    count = float(f"{both.rows.count:.13g}")  # Shares of a whole count may not quite sum to it.
    grown = replace(info, retained=None, rows=both.length, count=count, dropped=both.dropped)
    return grown, old.on(both.rows)


def condensed(problem: Problem) -> Problem:
    """Return a problem with the same posterior on a few dense rows in memory."""
    few = reduced(problem).rows
    rows = few if isinstance(few, Rows) else few.sample(len(few))
    size = 8.0 * len(rows) * problem.parameters.coefs.stop
    require_memory(size, "A dense R factor of the rows", "Fit the model again on all the rows.")
    observed = {"y": rows.target, "precision": np.full(len(rows), rows.y.precision)}
    y = Observed(observed, rows.y.frequencies)
    return problem.on(Rows(Design(rows.design.dense()), y))


def _partition(problem: Problem, recipe: Recipe, source: Any, _: int, pieces: Any) -> _Batch:
    return _read(problem, recipe, source.table(recipe.encoder, pieces))


def _read(problem: Problem, recipe: Recipe, table: Table) -> _Batch:
    if not table.kept.any():
        return _Batch(None, 0, table.dropped)
    rows, _ = recipe.prepare(table)
    # A kernel's left-over feature is for prediction alone: it is 0 on every row that is fitted.
    columns, encoder = problem.parameters.columns, recipe.encoder
    rows = mixed_rows(rows, columns)
    kernels = np.isin(
        columns.terms, [t for name in encoder.isotropic for t in encoder.groups[name]]
    )
    if (unused := kernels & (columns.sd == 0) & (columns.mean == 0)).any():
        rows = replace(rows, design=Design(rows.design.dense() * ~unused))
    return _Batch(_few(problem, rows), len(rows), table.dropped)


def _few(problem: Problem, rows: Rows) -> Rows:
    return condensed(problem.on(rows)).rows.collect("An update")


def _join(problem: Problem, *batches: _Batch) -> _Batch:
    parts = [batch.rows for batch in batches if batch.rows is not None]
    # In an R factor the intercept's column no longer holds ones, so it is a column like any other.
    columns = replace(problem.parameters.columns, intercept=False)
    plain = replace(problem, parameters=replace(problem.parameters, columns=columns))
    rows = _few(plain, joined(*parts)) if parts else None
    return _Batch(rows, sum(b.length for b in batches), sum(b.dropped for b in batches))

"""Binds a frame or arrays, whether in memory or in Dask partitions."""

from collections.abc import Mapping
from typing import Any

from bayeslin.data import submodels
from bayeslin.data.dask.alignment import is_dask
from bayeslin.data.dask.arrays import DaskArrayReader
from bayeslin.data.dask.frames import DaskFrameReader
from bayeslin.data.formula.terms import parse_formula
from bayeslin.data.frames import matrix
from bayeslin.data.frames.table import Encoder, Table
from bayeslin.errors import DataError, SpecError, listing
from bayeslin.objective.binding.partitions import bind_partitions
from bayeslin.objective.binding.recipe import Bound, Recipe
from bayeslin.spec import ARRAY, BALANCED, Spec


def bind_frame(spec: Spec, data: Any, arrays: Mapping[str, Any]) -> Bound:
    """Bind a spec that has a formula to a frame."""
    assert spec.formula is not None
    if parse_formula(spec.formula).response is None:
        raise SpecError(f"The formula '{spec.formula}' has no response. Write it as 'y ~ x'.")
    given = spec.formula, data, roles_of(spec, arrays)
    settings: dict[str, Any] = {
        "missing": spec.missing,
        "intercept": None if spec.likelihood.has_intercept else True,
        "weight_type": spec.weight_type,
        "keep_aliased": _determines_empty_cells(spec),
    }
    if modelled := spec.likelihood.submodels:
        settings["formulas"] = {each.modelled.name: each.formula for each in modelled}
    if is_dask(data):
        opened = DaskFrameReader.open(*given, classifies=spec.likelihood.classifies, **settings)
        return bind_partitions(spec, *opened)
    if lazy := [role for role, values in arrays.items() if is_dask(values)]:
        raise DataError(f"The frame is in memory, so call .compute() on {listing(lazy)} too.")
    return bind_table(spec, *submodels.learn(*given, **settings))


def bind_arrays(spec: Spec, data: tuple[Any, Any], arrays: Mapping[str, Any]) -> Bound:
    """Bind a spec to a matrix and a response."""
    X, y = data
    if y is None:
        raise DataError("The response y is missing.")
    for submodel in spec.likelihood.submodels:
        raise SpecError(
            f"The formula for '{submodel.modelled.name}' needs named columns. Put them in a frame, "
            "and use bl.Model('y ~ .', frame, ...)."
        )
    given = X, y, roles_of(spec, arrays)
    intercept = spec.intercept or not spec.likelihood.has_intercept
    if any(map(is_dask, [X, y, *arrays.values()])):
        opened = DaskArrayReader.open(
            *given, missing=spec.missing, intercept=intercept, classifies=spec.likelihood.classifies
        )
        return bind_partitions(spec, *opened)
    return bind_table(spec, *matrix.learn(*given, missing=spec.missing, intercept=intercept))


def bind_table(spec: Spec, encoder: Encoder, table: Table, intercept: bool = True) -> Bound:
    """Bind a spec to encoded rows in memory."""
    assert table.response is not None
    recipe = Recipe.learn(spec.likelihood, encoder, table.features, table.response, intercept)
    if spec.weights == BALANCED:
        recipe = recipe.balanced(recipe.class_counts(table))
    return recipe.bind(table)


def roles_of(spec: Spec, arrays: Mapping[str, Any]) -> dict[str, Any]:
    """Return the column, expression or array that fills each role."""
    roles = spec.roles | dict(arrays)
    if absent := [role for role, at in roles.items() if isinstance(at, str) and at == ARRAY]:
        raise SpecError(f"A spec holds no data, so pass the array for {listing(absent)} again.")
    return roles


def has_same_columns(bound: Bound, old: Spec, new: Spec) -> bool:
    """Tell whether data that was bound under one prior has the columns for another."""
    if _determines_empty_cells(old) == _determines_empty_cells(new):
        return True
    encoders = [bound.encoder, *getattr(bound.encoder, "submodels", {}).values()]
    if _determines_empty_cells(old):
        return not any(":" in term for encoder in encoders for term in encoder.groups)
    return not any(getattr(encoder, "aliased", ()) for encoder in encoders)


def _determines_empty_cells(spec: Spec) -> bool:
    """Tell whether the user has stated or tuned a prior that gives an empty cell an estimate."""
    prior = spec.prior
    stated = prior.strength is not None or prior.is_tuned or prior.learns_scale
    # In "sigma: age", the colon and its space name an extra's term, and no interaction.
    return stated or any(":" in name.replace(": ", "", 1) for name in spec.prior_on)

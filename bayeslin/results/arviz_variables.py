"""The variables that ArviZ's regression tools look for: each term, the mean and the columns."""

from collections.abc import Collection
from contextlib import suppress
from typing import Any

import numpy as np
from scipy import sparse

from bayeslin._utils.arrays import Array
from bayeslin.errors import SpecError
from bayeslin.limits import require_memory
from bayeslin.objective.layout import Layout, allowed
from bayeslin.postfit.checks.predictive import Replicas
from bayeslin.postfit.predict.new_rows import features_as_given


def unused(name: str, taken: Collection[str]) -> str:
    """Return a variable's name, with underscores added while it is taken."""
    name = allowed(name)
    while name in taken or name in ("chain", "draw", "row"):
        name += "_"
    return name


def split_coef(layout: Layout, group: Any) -> None:
    """Give each term a variable in the place of `coef`, in one of ArviZ's groups."""
    if "coef" not in group:
        return
    for at, term in enumerate(layout.coords["term"]):
        name = unused(term, {*group.data_vars, *layout.coords})
        group[name] = group["coef"].isel(term=at, drop=True)
    del group["coef"]


class RegressionRows(Replicas):
    """The training rows, with their expected responses and their columns."""

    def means(self, draws: Array) -> Array:
        """Return each row's expected response at each of (chains, draws, entries)."""
        mean = self._problem.likelihood.mean
        filled = self._fill(lambda _, *at: mean(*at), draws, float, np.random.default_rng(0))
        return filled[self._name]

    def columns(self) -> dict[str, Array]:
        """Return the formula's numeric variables, and then the design's columns, by name."""
        found = {}
        with suppress(SpecError):  # A fit of arrays, or a loaded one, has no frame.
            for name in self._info.encoder.variables:
                values = np.asarray(self._info.training_column(name))
                if values.dtype.kind in "iuf" and len(values) == len(self._rows):
                    found[name] = values[self._positions]
        columns = self._problem.parameters.columns
        require_memory(
            8 * len(self._positions) * len(columns.terms), "The columns", "Leave out mean=True."
        )
        features = features_as_given(self._rows, columns)[self._positions]
        features = features.toarray() if sparse.issparse(features) else features
        for term, values in zip(columns.terms[columns.intercept :], features.T, strict=True):
            found.setdefault(term, values)
        taken = {*self._info.layout.dims, *self._info.layout.coords, self._name}
        return {unused(name, taken): values for name, values in found.items()}

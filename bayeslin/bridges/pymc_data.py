"""The data of a compiled model, by name: the same arrays for the fitted rows and for new ones."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from bayeslin._utils.arrays import Array
from bayeslin.data.design.rows import Observed, Rows
from bayeslin.likelihoods.base import Likelihood
from bayeslin.limits import require_memory
from bayeslin.objective.layout import allowed, response_name
from bayeslin.objective.problem import Problem

RESPONSE, FITTED = "observed", "are_fitted_rows"
_MOST_COPIES = 100_000  # Beyond this many, repeating the rows would slow PyMC's samplers too much.


def has_row_densities(likelihood: Likelihood) -> bool:
    """Return whether the response is a random variable, and not only part of a loss."""
    return likelihood.independent_rows and likelihood.is_density


def fitted_rows(problem: Problem, copies: bool) -> Rows:
    """Return the rows, with each repeated as often as its weight if that counts `copies`."""
    rows = problem.rows.collect("A PyMC model")
    if not (copies and _repeats(problem)):
        return rows
    repeated = rows.take(np.repeat(np.arange(len(rows)), rows.y.frequencies.astype(int)))
    return replace(repeated, y=Observed(repeated.y.columns))


def _repeats(problem: Problem) -> bool:
    weights = problem.rows.collect("A PyMC model").y.weights
    whole = weights is not None and not (weights % 1).any()
    return whole and has_row_densities(problem.likelihood) and problem.rows.count <= _MOST_COPIES


@dataclass(frozen=True)
class DataNames:
    """Which arrays a problem's compiled model holds.

    Attributes
    ----------
    problem, response
        The problem, and the name of the response's variable.
    weighted
        Whether the model keeps the rows' weights, and does not repeat the rows instead.
    """

    problem: Problem
    response: str
    weighted: bool

    @classmethod
    def of(cls, problem: Problem, response: str | None, copies: bool) -> "DataNames":
        """Return the names, given whether the weights count copies of rows."""
        weighted = problem.rows.sample(2).y.weights is not None
        name = response_name(problem.layout, response)
        return cls(problem, name, weighted and not (copies and _repeats(problem)))

    @property
    def is_tied(self) -> bool:
        """Whether the density's graph is built for the fitted rows, as their censoring makes it."""
        likelihood, problem = self.problem.likelihood, self.problem
        limited = "event" in problem.rows.sample(2).y.columns or likelihood.predicted_text()
        return bool(limited or problem.penalty.joint or not has_row_densities(likelihood))

    def name(self, key: str) -> str:
        """Return what the model calls an array."""
        name = f"{self.response}_{key}" if key == RESPONSE else allowed(key)
        return f"{name}_" if name == self.response else name

    def arrays(
        self, features: Any, offset: Array | None, y: Observed, fitted: bool
    ) -> dict[str, tuple[Array, tuple[str, ...]]]:
        """Return each array with its dimensions. The features are as given, with no intercept."""
        problem, count = self.problem, features.shape[0]
        terms = len(problem.layout.coords["term"])
        require_memory(16 * count * terms, "PyMC's dense design", "Use the other engines.")
        features = features.toarray() if sparse.issparse(features) else features
        X = np.hstack([np.ones((count, terms - features.shape[1])), features])
        arrays: dict[str, tuple[Array, tuple[str, ...]]] = {"X": (X, ("row", "term"))}
        for submodel in problem.likelihood.submodels:
            design = np.column_stack([np.asarray(y[key], float) for key in submodel.keys])
            arrays[f"X_{submodel.modelled.name}"] = (
                design,
                ("row", *problem.layout.dims[submodel.name]),
            )
        for grouping in problem.groupings:
            name = grouping.name
            across = f"level_{name}" if grouping.is_basis else f"column_{name}"
            arrays[f"Z_{name}"] = grouping.columns(y.columns).T, ("row", across)
            if not grouping.is_basis:
                arrays[f"index_{name}"] = grouping.codes(y.columns), ("row",)
        by_row = {"offset": offset} if offset is not None else {}
        if has_row_densities(problem.likelihood):
            by_row |= {role: np.asarray(y[role], float) for role in self.conditions(y.columns)}
            by_row |= {"weights": y.frequencies} if self.weighted else {}
            by_row[RESPONSE] = y["y"].astype(int if problem.likelihood.discrete else float)
        arrays |= {key: (values, ("row",)) for key, values in by_row.items()}
        return arrays | ({FITTED: (np.array(int(fitted)), ())} if self.is_tied else {})

    def conditions(self, columns: Mapping[str, Any]) -> list[str]:
        """Return the names of the columns that drawing a response reads."""
        return [
            role for role in self.problem.likelihood.unmodelled.prediction_roles if role in columns
        ]

"""A problem as a function of the reported vector, which is in the user's own units."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin.data.design.matrix import Design
from bayeslin.data.design.rows import Dataset
from bayeslin.limits import require_memory
from bayeslin.objective.box import Box
from bayeslin.objective.problem import Problem

_ROUNDING = 1e-10  # An entry of theta that is this little beyond a bound stands for one on it.


def values_at(problem: Problem, reported: Array) -> Array:
    """Invert `Parameters.report` for a batch of vectors. Any group terms are left out.

    Contrasts between classes do not fix the classes' common level. It is put where a Gaussian
    prior is highest, and the loss is the same at any level.
    """
    parameters, likelihood, count = problem.parameters, problem.likelihood, len(reported)
    parts = problem.layout.split(reported)
    given = np.moveaxis(parts.pop("coef"), 1, -1)
    if likelihood.predictor_shape:
        given = np.insert(given, likelihood.reference_class, 0, axis=1)
    coef = np.zeros((count, *parameters.free.shape))
    coef[..., coef.shape[-1] - given.shape[-1] :] = given
    coef = Design(parameters.from_given).matvec(coef)
    extras = {name: part.reshape(count, -1) for name, part in parts.items()}
    for each in likelihood.submodels:
        extras[each.name] = each.from_given(extras[each.name])
    for extra in parameters.extras:
        if extra.support == "ordered" and parameters.columns.intercept:
            extras[extra.name] = extras[extra.name] - coef[:, :1]  # It absorbs the constant.
    if likelihood.predictor_shape:
        centre = parameters.coef(problem.penalty.centre)
        coef += parameters.free.all(axis=0) * (centre - coef).mean(axis=1, keepdims=True)
    return parameters.pack(coef, extras)


@dataclass(frozen=True, eq=False)
class ReportedProblem:
    """A problem whose values are origin + reported @ basis. Methods take a point or a batch."""

    problem: Problem
    origin: Array
    basis: Array

    @classmethod
    def of(cls, problem: Problem) -> Self:
        """Return a problem that has no group terms in these terms."""
        size = problem.layout.size
        what = f"The objective of {size:,} parameters"
        require_memory(48.0 * size * len(problem), what, "Use fewer columns.")
        values = values_at(problem, np.eye(size + 1, size, k=-1))
        return cls(problem, values[0], values[1:] - values[0])

    @property
    def rows(self) -> Dataset:
        """The data."""
        return self.problem.rows

    def on(self, rows: Dataset) -> Self:
        """Return the same model on other rows of the same columns."""
        return replace(self, problem=self.problem.on(rows))

    def theta(self, reported: Array) -> Array:
        """Return theta, with NaN for a positive extra that is negative."""
        theta = self.problem.parameters.theta(self.origin + reported @ self.basis)
        inside = self.problem.box.clip(theta)
        return np.where(np.abs(inside - theta) < _ROUNDING, inside, theta)

    @cached_property
    def box(self) -> Box:
        """The bounds on the reported vector, where each bounded value is one entry."""
        problem, size = self.problem, len(self.basis)
        box = Box.everywhere(size)
        ends = problem.parameters.values(np.array([problem.box.lower, problem.box.upper]))
        for at in np.flatnonzero(problem.box.bounded):
            entry = np.abs(self.basis[:, at]).argmax()
            limits = (ends[:, at] - self.origin[at]) / self.basis[entry, at]
            box.lower[entry], box.upper[entry] = np.sort(limits)
        return box

    def value_and_gradient(self, reported: Array) -> tuple[Array, Array]:
        """Return the objective, and its gradient in the reported vector."""
        theta, parameters = self.theta(reported), self.problem.parameters
        value, gradient = self.problem.value_and_gradient(theta)
        return value, gradient / parameters.stretch(parameters.values(theta)) @ self.basis.T

    def gradient(self, reported: Array) -> Array:
        """Return the gradient alone."""
        return self.value_and_gradient(reported)[1]

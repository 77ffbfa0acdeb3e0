"""What every solver returns, and what it must offer."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin._utils.hessian import positive_definite
from bayeslin.objective.problem import Problem


@dataclass(frozen=True, eq=False)
class Solution:
    """A certified minimum of a problem.

    Attributes
    ----------
    problem
        The problem that was solved, which may be a reduced form of the one that was posed.
    theta, value
        The minimum and the objective there.
    engine
        The name of the method.
    optimality, criterion
        How far from optimal the point is, and by which measure.
    hessian
        The objective's Hessian at theta, if the solver had it at hand.
    root
        A matrix A with A'A the inverse Hessian, if the solver has one that is more accurate.
    notes
        What the user should know about the point.
    trace
        The objective at the start and after each iteration, if the solver keeps it.
    """

    problem: Problem
    theta: Array
    value: float
    engine: str
    optimality: float
    criterion: str
    hessian: Array | None = None
    root: Array | None = None
    notes: tuple[str, ...] = ()
    trace: Array | None = None

    @property
    def curvature(self) -> Array:
        """The objective's Hessian at theta, which is formed if the solver did not have it."""
        return self.problem.expand(self.theta).hessian if self.hessian is None else self.hessian

    def covariance_root(self) -> Array:
        """Return A with A'A the inverse Hessian. What lies at a bound is held there."""
        if self.root is not None:
            return self.root
        moving = ~self.problem.box.touches(self.theta)
        root = np.zeros((moving.sum(), len(moving)))
        root[:, moving] = positive_definite(self.curvature[moving][:, moving]).root
        return root


@dataclass(frozen=True)
class Solver:
    """A method: `unsupported_reason` says why it cannot take a problem, or is None."""

    name: str
    unsupported_reason: Callable[[Problem], str | None]
    solve: Callable[[Problem, Array | None], Solution]

"""What point fits and posteriors have in common."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from bayeslin.arrays import Array
from bayeslin.problem import Problem
from bayeslin.results.blueprint import Blueprint
from bayeslin.results.tables import Report


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """An estimate of a model's parameters.

    Attributes
    ----------
    blueprint
        The model, without its data.
    problem
        A linear model with its training rows, unless the fit was loaded without them.
    tuning
        How `lam` was chosen, if it was chosen from the data.
    """

    blueprint: Blueprint
    problem: Problem | None
    tuning: Any = field(default=None, kw_only=True)

    @property
    def vector(self) -> Array:
        """The estimate of every parameter, in the order of the layout's labels."""
        raise NotImplementedError

    @property
    def coef(self) -> pd.Series | pd.DataFrame:
        """The coefficients by term, in the data's units; by term and class for several classes."""
        return self.blueprint.layout.coef(self.vector)

    @property
    def extras(self) -> dict[str, Any]:
        """The other estimated parameters, by name."""
        return self.blueprint.layout.extras(self.vector)

    def summary(self, level: float = 0.95) -> Report:
        """Return the table of estimates, with equal-tailed intervals at this level."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return repr(self.summary())

"""A maximum likelihood or maximum a posteriori estimate."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd
from scipy import special

from bayeslin.arrays import Array
from bayeslin.data.triangle import triangle
from bayeslin.problem import Problem
from bayeslin.results.belief import Belief, Ellipse
from bayeslin.results.blueprint import Blueprint
from bayeslin.results.fit import Fit
from bayeslin.results.tables import Report
from bayeslin.solvers.base import Solution
from bayeslin.solvers.uncertainty import Wald, wald
from bayeslin.threads import computing


@dataclass(frozen=True, eq=False, repr=False)
class PointFit(Fit):
    """One certified estimate, with its standard errors.

    Attributes
    ----------
    kind
        "MLE" or "MAP".
    estimate
        The reported vector.
    engine
        The method that found it.
    loglik, objective
        The log likelihood with every constant, and minus that plus the penalty.
    optimality, criterion
        How far from optimal it is, and whether that is a gradient, a KKT residual or a duality gap.
    parameter_count
        The parameters that AIC and BIC charge for: those that are not exactly zero under L1.
    residual_se
        For Gaussian noise, sqrt(RSS / (n - rank)).
    notes
        What the user should know about the point.
    uncertainty
        Computes the Wald covariance.
    solution
        The solver's own record, unless the fit was loaded.
    """

    kind: str
    estimate: Array
    engine: str
    loglik: float
    objective: float
    optimality: float
    criterion: str
    parameter_count: float
    residual_se: float | None
    notes: tuple[str, ...]
    uncertainty: Callable[[], Wald]
    solution: Solution | None = None

    @classmethod
    def of(
        cls, blueprint: Blueprint, problem: Problem, solution: Solution, kind: str
    ) -> "PointFit":
        """Describe a solution of `problem`."""
        parameters, count = problem.parameters, problem.rows.count
        with computing():
            values = parameters.values(solution.theta)
            loglik = float(problem.penalty.value(values)) - solution.value
        zeros = int(np.sum((problem.l1 > 0) & (solution.theta == 0)))
        residual_se = None
        if problem.likelihood.quadratic:
            spare = count - (parameters.coefs.stop - zeros)
            rss = triangle(solution.problem.rows, parameters.columns).rss(parameters.coef(values))
            residual_se = float(np.sqrt(rss * np.isfinite(loglik) / spare)) if spare > 0 else np.nan
        estimate = parameters.report(values)
        return cls(
            blueprint,
            problem,
            kind,
            estimate,
            solution.engine,
            loglik if problem.likelihood.is_density else np.nan,
            solution.value,
            solution.optimality,
            solution.criterion,
            min(len(problem) - zeros, len(estimate)),
            residual_se,
            solution.notes,
            partial(wald, solution),
            solution,
        )

    @property
    def vector(self) -> Array:
        return self.estimate

    @cached_property
    def wald(self) -> Wald:
        """The covariance's root, and the degrees of freedom of intervals."""
        return self.uncertainty()

    @cached_property
    def spread(self) -> Array:
        """The standard error of every parameter; NaN where there is none."""
        if self.wald.root is None:
            return np.full_like(self.estimate, np.nan)
        spread = np.linalg.norm(self.wald.root, axis=0)
        return np.where((spread == 0) & (self.estimate == 0), np.nan, spread)  # Held at a bound.

    @property
    def se(self) -> pd.Series | pd.DataFrame:
        """The coefficients' standard errors."""
        return self.blueprint.layout.coef(self.spread)

    @property
    def cov(self) -> pd.DataFrame:
        """The coefficients' covariance."""
        labels = self.blueprint.layout.labels[: self.coef.size]
        root = (
            np.full((1, len(labels)), np.nan)
            if self.wald.root is None
            else self.wald.root[:, : len(labels)]
        )
        return pd.DataFrame(root.T @ root, labels, labels)

    @property
    def aic(self) -> float:
        """Akaike's criterion, counting estimated extras as parameters, as R does."""
        return 2 * self.parameter_count - 2 * self.loglik

    @property
    def bic(self) -> float:
        """The Bayesian information criterion."""
        return float(np.log(self.blueprint.count)) * self.parameter_count - 2 * self.loglik

    def belief(self, *, spread: bool = False) -> Belief:
        layout = self.blueprint.layout
        if not spread or self.wald.root is None:
            return Belief(layout, self.estimate, kind="noise only: the fit has no standard errors")
        root, df = np.asfortranarray(self.wald.root), self.wald.df
        ellipse = Ellipse(root, df, self.residual_se if np.isfinite(df) else None)
        return Belief(layout, self.estimate, None, ellipse, self.interval_kind)

    @property
    def interval_kind(self) -> str:
        """What kind of interval the standard errors give."""
        if np.isfinite(self.wald.df):
            return f"Student's t on {self.wald.df:,.6g} degrees of freedom"
        return "Wald" if self.kind == "MLE" else "Wald, from the curvature at the mode"

    def summary(self, level: float = 0.95) -> Report:
        reach = special.stdtrit(self.wald.df, (1 + level) / 2) * self.spread
        columns = {
            self.kind: self.estimate,
            "se": self.spread,
            "lower": self.estimate - reach,
            "upper": self.estimate + reach,
        }
        notes = (
            f"{self.blueprint.rows_text}. {self.engine}, {self.criterion} {self.optimality:.1e}.",
            *self.blueprint.remarks,
            *self.notes,
            self.wald.note,
        )
        return Report(
            self.blueprint.heading,
            pd.DataFrame(columns, self.blueprint.layout.labels),
            tuple(filter(None, notes)),
        )

"""A maximum likelihood or maximum a posteriori estimate."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from bayeslin import plots
from bayeslin._utils.arguments import check_level
from bayeslin._utils.arrays import Array
from bayeslin._utils.report import Report, number
from bayeslin._utils.threads import computing
from bayeslin.data.design.r_factor import r_factor
from bayeslin.errors import BayeslinError, SpecError
from bayeslin.objective.binding.recipe import UsedRows
from bayeslin.objective.problem import Problem
from bayeslin.postfit import inference
from bayeslin.postfit.inference import sampling_weights
from bayeslin.postfit.inference.wald_table import interval_scales, wald_table
from bayeslin.postfit.predict import training_rows
from bayeslin.postfit.predict.linear_info import LinearInfo
from bayeslin.postfit.predict.model_info import ModelInfo
from bayeslin.postfit.predict.parameter_distribution import Ellipse, ParameterDistribution
from bayeslin.results.effective_penalty import effective_penalty
from bayeslin.results.point_inference import PointInference
from bayeslin.results.storage import archive, point_fits
from bayeslin.solvers.base import Solution
from bayeslin.solvers.covariance import Wald, shrinkage, wald
from bayeslin.solvers.marginal.solution import MarginalSolution
from bayeslin.solvers.marginal.uncertainty import MarginalWald, marginal_wald
from bayeslin.tuning import PeerSettings, penalty_as

_MOST_PRINTED = 2000  # Beyond this many parameters, printing a fit does not invert its Hessian.
_ROUNDING = 1e-13  # Of a solver's coordinates, which are of order 1: a few hundred roundings.


@dataclass(frozen=True, eq=False, repr=False)
class PointFit(PointInference):
    """One certified estimate, with its standard errors.

    Attributes
    ----------
    kind
        "MLE" or "MAP".
    estimate
        Every parameter, in the order of the table's rows.
    engine
        The method that found it.
    loglik, objective
        The log likelihood with every constant, and minus that plus the penalty. Sampling weights
        are scaled to a mean of 1 in `loglik`.
    optimality, criterion
        How far from optimal it is, and whether that is a gradient, a KKT residual or a duality gap.
    parameter_count
        The number of parameters, without those that L1 or L0 sets to zero.
    residual_se
        For Gaussian noise, sqrt(RSS / (n - rank)).
    notes
        What the user should know about the point.
    trace
        The objective at the start and after each iteration, if the solver keeps it.

    Examples
    --------
    >>> plant = bl.datasets.load("stackloss")
    >>> fit = bl.Model("stack_loss ~ air_flow", plant).mle()
    >>> fit.coef.round(2).to_dict()
    {'Intercept': -44.13, 'air_flow': 1.02}
    >>> round(fit.aic, 1)
    122.7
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
    _uncertainty: Callable[[], Wald]  # Computes the covariance when it is first needed.
    _solution: Solution | None = None  # The solver's own record, which a loaded fit lacks.
    trace: tuple[float, ...] | None = field(default=None, kw_only=True)
    # Computes `parameter_count` less `effective_parameters`.
    _shrinkage: Callable[[], float] = field(default=float, kw_only=True)
    _used: UsedRows | None = field(default=None, kw_only=True)
    _is_robust: bool = field(default=False, kw_only=True)
    _reml: bool = field(default=False, kw_only=True)  # Whether `loglik` is the restricted one.

    @classmethod
    def _of(cls, info: ModelInfo, problem: Problem, solution: Solution, kind: str) -> "PointFit":
        """Describe a solution of `problem`."""
        if isinstance(solution, MarginalSolution):
            return cls._of_marginal(info, solution, kind)
        parameters, sampling = problem.parameters, inference.has_sampling_weights(info)
        scale = sampling_weights.mean_weight(problem.rows) if sampling else 1.0
        with np.errstate(all="ignore"):
            values = parameters.values(solution.theta)
            loglik = float(problem.penalty.value(values)) - solution.value
        if problem.penalty.joint:  # Then the penalty's value is not all that was added.
            with computing():
                loglik = -float(problem.loss(solution.theta))
        zeros = int(
            np.count_nonzero(((problem.l1 > 0) | problem.penalty.selected) & (solution.theta == 0))
        )
        residual_se = None
        if problem.likelihood.quadratic:
            spare = problem.rows.count / scale - (parameters.coefs.stop - zeros)
            rss = r_factor(solution.problem.rows, parameters.columns).rss(parameters.coef(values))
            residual_se = (
                float(np.sqrt(rss / scale * np.isfinite(loglik) / spare)) if spare > 0 else np.nan
            )
        estimate = parameters.report(values)
        count = min(len(problem) - zeros, len(estimate))
        uncertainty, surplus = partial(wald, solution), partial(shrinkage, solution)
        if sampling:
            uncertainty = partial(inference.design_based, info, problem, solution)
            surplus = partial(inference.design_surplus, problem, solution, count)
        return cls(
            info,
            problem,
            kind,
            estimate,
            solution.engine,
            loglik / scale if problem.likelihood.is_density else np.nan,
            solution.value,
            solution.optimality,
            solution.criterion,
            count,
            residual_se,
            solution.notes,
            uncertainty,
            solution,
            trace=None if solution.trace is None else tuple(solution.trace.tolist()),
            _shrinkage=surplus,
            _is_robust=sampling,
        )

    @classmethod
    def _of_marginal(cls, info: ModelInfo, solution: MarginalSolution, kind: str) -> "PointFit":
        """Describe a solution in which group effects were integrated out."""
        return cls(
            info,
            solution.problem,
            kind,
            solution.estimate,
            solution.engine,
            -solution.at.loss,
            solution.value,
            solution.optimality,
            solution.criterion,
            solution.parameter_count,
            None,
            solution.notes,
            partial(marginal_wald, solution.at, solution.estimate),
            solution,
            _reml=solution.reml,
        )

    @property
    def _vector(self) -> Array:
        return self.estimate.copy()

    @property
    def _estimator(self) -> str:
        return self.kind

    @cached_property
    def _fingerprint(self) -> str | None:
        if self._problem is None or not inference.has_sampling_weights(self._info):
            return super()._fingerprint
        rows = sampling_weights.with_unit_mean(self._problem.rows)  # A MAP keeps them as given.
        return training_rows.fingerprint(self._problem.on(rows))

    @property
    def held(self) -> dict[str, float]:
        """The extras that were chosen along with `lam`, and then held fixed."""
        return dict(self.tuning.held) if self.tuning else {}

    @property
    def extras(self) -> dict[str, Any]:
        return self.held | super().extras

    @property
    def _spread(self) -> Array:
        """The standard error of every parameter; NaN where there is none."""
        if (spread := self._wald.spread) is None:
            return np.full_like(self.estimate, np.nan)
        # Wald's theory does not hold at the edge of a parameter's range.
        perfect = self._info.layout.having("correlation") & np.isclose(
            abs(self.estimate), 1, 1e-9, 0
        )
        at_edge = (self.estimate == 0) | self._info.layout.having("share")
        return np.where(perfect | (spread == 0) & at_edge, np.nan, spread)

    @property
    def se(self) -> pd.Series | pd.DataFrame:
        """The coefficients' standard errors."""
        return self._info.layout.coef(self._spread)

    @property
    def df(self) -> pd.Series | pd.DataFrame:
        """The degrees of freedom of each coefficient's t test, or inf for a z test.

        With group terms and Gaussian noise, they are Satterthwaite's.
        """
        return self._info.layout.coef(self._df)

    @property
    def _df(self) -> Array:
        df, coefs = np.full(len(self.estimate), self._wald.df), self._info.layout.spans["coef"]
        if isinstance(self._wald, MarginalWald) and np.isinf(self._wald.df):
            df[coefs] = self._wald.df_of(np.eye(coefs.stop))
        return df

    @property
    def cov(self) -> pd.DataFrame:
        """The coefficients' covariance."""
        layout, root = self._info.layout, self._wald.root
        coefs = layout.spans["coef"]
        cov = np.nan if root is None else root[:, coefs].T @ root[:, coefs]
        return pd.DataFrame(cov, layout.labels[coefs], layout.labels[coefs])

    @cached_property
    def effective_parameters(self) -> float:
        """What AIC and BIC charge for: a shrunk coefficient counts as less than one."""
        return self.parameter_count - self._shrinkage()

    @cached_property
    def _criterion_parts(self) -> tuple[float, float]:
        """The log likelihood and the number of parameters that AIC and BIC use."""
        return self.smooths._for_criteria(self.loglik, self.effective_parameters, self._reml)

    @property
    def _has_criteria(self) -> bool:
        """Whether AIC and BIC can rank fits of other coefficients, which REML's cannot."""
        return not self._reml or all(each.is_basis for each in self._info.encoder.groupings)

    @property
    def _marginal_deviance(self) -> float | None:
        grouped = any(not each.is_basis for each in self._info.encoder.groupings)
        return -2 * self.loglik if grouped else None

    @property
    def aic(self) -> float:
        """Akaike's criterion, counting estimated extras. Sampling weights make it design-based."""
        loglik, parameters = self._criterion_parts
        return 2 * parameters - 2 * loglik

    @property
    def bic(self) -> float:
        """The Bayesian information criterion. It is refused under sampling weights."""
        if inference.has_sampling_weights(self._info):
            raise sampling_weights.refusal("BIC", "Use aic, which is design-based.")
        loglik, parameters = self._criterion_parts
        return float(np.log(self._info.count)) * parameters - 2 * loglik

    @property
    def _interval_kind(self) -> str:
        if not np.isfinite(self._wald.df) and np.isfinite(self._df).any():
            return "Student's t on Satterthwaite's degrees of freedom for coefficients, else Wald"
        if np.isfinite(self._wald.df):
            return f"Student's t on {self._wald.df:,.8g} degrees of freedom"
        return "Wald" if self.kind == "MLE" else "Wald, from the curvature at the mode"

    def _distribution(self, *, spread: bool = False) -> ParameterDistribution:
        layout = self._info.layout
        try:
            root = self._wald.root if spread else None
        except BayeslinError as error:  # The whole covariance is too large for the memory.
            return ParameterDistribution(layout, self.estimate, kind=f"none. {error}")
        if root is None:
            return ParameterDistribution(
                layout,
                self.estimate,
                kind="none: the fit has no standard errors, but sample() gives intervals",
            )
        root, df = np.asfortranarray(root), self._wald.df
        changes = self._wald.covariance_changes if isinstance(self._wald, MarginalWald) else None
        ellipse = Ellipse(root, df, self.residual_se if np.isfinite(df) else None, changes)
        return ParameterDistribution(
            layout, self.estimate, None, ellipse, self._interval_kind, self.effective_parameters
        )

    def to_frame(self, level: float = 0.95) -> pd.DataFrame:
        """Return every parameter's estimate, standard error and interval.

        Parameters
        ----------
        level
            The intervals' coverage.

        Returns
        -------
        DataFrame
            One row a parameter. An MLE's coefficients also have a test of 0.

        Examples
        --------
        >>> plant = bl.datasets.load("stackloss")
        >>> fit = bl.Model("stack_loss ~ air_flow", plant).mle()
        >>> fit.to_frame().columns.tolist()
        ['MLE', 'se', 'lower', 'upper', 't', 'p']
        """
        return self._table(check_level(level), self._info.layout.shown)

    def _table(self, level: float, entries: Array) -> pd.DataFrame:
        errors = self._spread, self._df
        return wald_table(self._info.layout, self.kind, self.estimate, *errors, level, entries)

    def summary(self, level: float = 0.95) -> Report:
        """Return the table of `to_frame`, with notes on the rows, the intervals and the fit.

        Parameters
        ----------
        level
            The intervals' coverage.

        Returns
        -------
        Report
            It prints as text, or as HTML in a notebook.

        Examples
        --------
        >>> plant = bl.datasets.load("stackloss")
        >>> fit = bl.Model("stack_loss ~ air_flow", plant).mle()
        >>> fit.summary(level=0.9).to_frame().shape
        (3, 6)
        """
        frame = self.to_frame(level)
        if self._wald.spread is None:
            return self._summary(frame[[self.kind]], self._wald.note)
        scale = interval_scales(self._info.layout)
        tested = " p is two-sided, for a coefficient of 0." if "p" in frame else ""
        intervals = f"{100 * level:g}% intervals: {self._interval_kind}{scale}.{tested}"
        return self._summary(frame, intervals, self._wald.note)

    def _summary(self, frame: pd.DataFrame, *notes: str) -> Report:
        sampling = inference.has_sampling_weights(self._info)
        which = "weighted " if sampling else "restricted " * self._reml
        criteria = self.kind == "MLE" and self._has_criteria
        measures = {
            f"{which}log likelihood": self.loglik,
            "objective": self.objective if self.kind == "MAP" or np.isnan(self.loglik) else None,
            "design-based AIC" if sampling else "AIC": self.aic if criteria else None,
            "BIC": self.bic if criteria and not sampling else None,
            "residual se": self.residual_se,
        }
        if self.residual_se and self.residual_se > 0 == self._summary_measures.get("deviance"):
            measures["residual se"] = 0  # The residuals are rounding error.
        known = (
            f"{name} {number(at, 5)}"
            for name, at in measures.items()
            if at is not None and not np.isnan(at)
        )
        fitted, account = f"Fit: {', '.join(known)}.", f"{self._account}."
        notes = *self._remarks, self._penalty_note, *notes, *self.notes, self._goodness, fitted
        report = Report(
            self._info.heading,
            frame,
            (*notes, account),
            details=(account,),
            label=self._labels,
            resolution=self._resolution[self._info.layout.shown],
        )
        return self.smooths._added_to(report)

    @property
    def _penalty_note(self) -> str:
        """What a MAP's `lam` comes to beside a free noise scale."""
        return effective_penalty(self._info, self.extras) if self.kind == "MAP" else ""

    @property
    def _resolution(self) -> Array:
        """For each parameter, the size up to which its estimate is rounding error."""
        resolution = np.zeros(len(self.estimate))
        if self._problem is not None:
            parameters, coefs = self._problem.parameters, self._info.layout.spans["coef"]
            # The steps are uneven, so that they do not cancel in a contrast or in the intercept.
            steps = np.sqrt(np.linspace(0.1, 1, len(parameters)))
            resolution[coefs] = _ROUNDING * abs(parameters.report(steps * parameters.unit)[coefs])
        return resolution

    @property
    def _account(self) -> str:
        """What found the point, and how near to optimal it is."""
        return f"{self.kind} by {self.engine}, {self.criterion} {self.optimality:.2g}"

    def _report(self) -> Report:
        layout = self._info.layout
        if len(layout.shown) <= _MOST_PRINTED or "_wald" in vars(self):
            return self.summary()
        frame = pd.DataFrame({self.kind: self.estimate}, layout.labels).iloc[layout.shown]
        return self._summary(frame, "summary() computes the standard errors.")

    def penalty_as(self, tool: str) -> PeerSettings:
        """Return the settings with which another tool finds these coefficients.

        Parameters
        ----------
        tool
            "sklearn" or "glmnet".

        Returns
        -------
        PeerSettings
            The tool's estimator and its arguments.

        Examples
        --------
        >>> plant = bl.datasets.load("stackloss")
        >>> prior = {"name": "laplace", "lam": 2}
        >>> lasso = bl.Model("stack_loss ~ air_flow", plant, prior=prior).map()
        >>> settings = lasso.penalty_as("sklearn")
        """
        solved = self._solved("penalty_as")
        assert isinstance(self._info, LinearInfo)
        return penalty_as(*solved, self._info.spec, tool)

    def _packed(self, data: bool) -> archive.Packed:
        return point_fits.pack(self._info.layout, vars(self), self._wald, self.effective_parameters)

    def plot_trace(self, ax: Any = None) -> Any:
        """Draw the fall of the objective over the solver's iterations.

        Parameters
        ----------
        ax
            The Matplotlib axes to draw on. By default new ones.

        Returns
        -------
        Axes
            The axes drawn on.

        Examples
        --------
        >>> plant = bl.datasets.load("stackloss")
        >>> model = bl.Model("stack_loss ~ air_flow", plant)
        >>> ax = model.mle(solver="gradient-descent").plot_trace()
        """
        if self.trace is None:
            raise SpecError(
                f"The '{self.engine}' solver keeps no trace. Fit with solver='gradient-descent'."
            )
        return plots.descent(np.array(self.trace), self._account, ax, self.kind)

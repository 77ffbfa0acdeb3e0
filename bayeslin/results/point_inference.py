"""A point fit's inference beyond its Wald table: sandwiches, profiles and nested tests."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd

from bayeslin.errors import BayeslinError, SpecError
from bayeslin.objective.binding.recipe import UsedRows
from bayeslin.objective.problem import Problem
from bayeslin.postfit import inference
from bayeslin.postfit.effects.estimates import Satterthwaite
from bayeslin.postfit.effects.joint import satterthwaite
from bayeslin.results.fit import Fit
from bayeslin.solvers.base import Solution
from bayeslin.solvers.covariance import Wald
from bayeslin.solvers.marginal.solution import MarginalSolution


class PointInference(Fit):
    """The methods of `PointFit` that go back to its problem and its solution."""

    # These are fields of `PointFit`.
    kind: str
    _uncertainty: Callable[[], Wald]
    _solution: Solution | None
    _used: UsedRows | None
    _is_robust: bool
    _reml: bool

    def robust(self, kind: str | None = None, cluster: Any = None, strata: Any = None) -> Self:
        """Return this fit with sandwich standard errors, which do not trust its variance.

        Parameters
        ----------
        kind
            "HC0" to "HC3". By default HC1 with clusters, and else HC3 where the family allows it.
        cluster
            A column of the model's frame, a Series, or a label for each row of the data or for each
            row used. A list of such clusters in several ways at once. With group terms, the
            clusters hold whole groups, and by default are the outermost factor's levels.
        strata
            A survey's strata, given as one `cluster` is. Clusters, or else rows, were sampled
            within them.

        Returns
        -------
        PointFit
            A copy whose errors, intervals and tests use the sandwich.

        Examples
        --------
        >>> plant = bl.datasets.load("stackloss")
        >>> fit = bl.Model("stack_loss ~ air_flow", plant).mle()
        >>> fit.robust().se.round(2).to_dict()
        {'Intercept': 6.56, 'air_flow': 0.12}
        """
        problem, solution = self._own("robust")
        several = isinstance(cluster, list | tuple) and len(cluster) < len(problem.rows)
        several = several and all(isinstance(at, str) or np.ndim(at) == 1 for at in cluster)
        ways = [self._labels_of(at) for at in (cluster if several else [cluster]) if at is not None]
        if not isinstance(solution, MarginalSolution):
            sandwich = inference.robust(
                self._info, problem, solution, kind, ways, self._labels_of(strata)
            )
        elif strata is None and len(ways) < 2:
            sandwich = inference.robust_multilevel(solution, kind, ways[0] if ways else None)
        else:
            raise SpecError("With group terms, errors are clustered in one way and take no strata.")
        changes: dict[str, Any] = {"_uncertainty": partial(replace, sandwich), "_is_robust": True}
        return replace(self, **changes)

    def profile_intervals(self, level: float = 0.95) -> pd.DataFrame:
        """Return each parameter's profile-likelihood interval.

        They are exact for least squares. A robust fit's are scaled to its sandwich. A REML fit's
        are those of the full likelihood.

        Parameters
        ----------
        level
            The intervals' coverage.

        Returns
        -------
        DataFrame
            The "lower" and "upper" limits. One that the data never sets is infinite, or a bound.

        Examples
        --------
        >>> plant = bl.datasets.load("stackloss")
        >>> fit = bl.Model("stack_loss ~ air_flow", plant).mle()
        >>> fit.profile_intervals().loc["sigma"].round(2).tolist()
        [3.12, 5.99]
        """
        if isinstance(self._solution, MarginalSolution):
            if self._is_robust:
                raise SpecError("A robust fit with group terms has no profile. Use its summary().")
            return inference.profile_multilevel(self._solution, level)
        return inference.profile_intervals(self._fitted("profile_intervals"), level)

    def lr_test(self, other: "PointInference") -> inference.LikelihoodRatio:
        """Test the smaller of two nested MLEs against the larger.

        For least squares this is the exact F test. If the larger fit is robust or has sampling
        weights, it is Wald's test from the sandwich. A group's variance is tested at its bound,
        against a mixture of chi-squares.

        Parameters
        ----------
        other
            The other model's `mle`, on the same rows. It may be the larger or the smaller.

        Returns
        -------
        LikelihoodRatio
            The ``statistic``, ``df`` and ``p_value``.

        Examples
        --------
        >>> plant = bl.datasets.load("stackloss")
        >>> fit = bl.Model("stack_loss ~ air_flow", plant).mle()
        >>> round(fit.lr_test(bl.Model("stack_loss ~ 1", plant).mle()).statistic, 1)
        104.2
        """
        if not isinstance(other, PointInference):
            raise SpecError("lr_test() takes another model's mle().")
        return inference.lr_test(self._fitted("lr_test"), other._fitted("lr_test"))

    @cached_property
    def _wald(self) -> Wald:
        """The covariance's root, and the degrees of freedom of intervals."""
        try:
            return self._uncertainty()
        except BayeslinError as error:  # Such as a Hessian too large for the memory.
            return Wald(None, note=f"There are no standard errors. {error}")

    @property
    def _satterthwaite(self) -> Satterthwaite | None:
        return satterthwaite(self._info, self._wald)

    @property
    def _error_note(self) -> str:
        return self._wald.note

    @property
    def _plain_mle(self) -> inference.Fitted | None:
        if self.kind != "MLE" or self._is_robust or self._reml or self._solution is None:
            return None
        problem = self._problem
        if problem is None or not problem.smooth or any(at.is_basis for at in problem.groupings):
            return None
        return inference.Fitted(problem, self._solution)

    def _labels_of(self, given: Any) -> Any:
        """Return a label for each row used, from a column's name or from the user's labels."""
        if isinstance(given, str):
            return self._info.training_column(given)
        return inference.cluster_labels(given, self._used)

    def _fitted(self, method: str) -> inference.Fitted:
        return inference.Fitted(*self._own(method), self._wald if self._is_robust else None)

    def _own(self, method: str) -> tuple[Problem, Solution]:
        if self._problem is None or self._solution is None:
            raise SpecError(f"{method}() needs a linear model's own fit, not a loaded one.")
        return self._problem, self._solution

    def _solved(self, method: str) -> tuple[Problem, Solution]:
        """Return `_own`, for a method that takes no group terms."""
        if isinstance(self._solution, MarginalSolution):
            raise SpecError(f"{method}() is not available for a model with group terms or smooths.")
        return self._own(method)

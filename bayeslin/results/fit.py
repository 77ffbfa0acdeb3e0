"""What point fits and posteriors have in common."""

from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import pandas as pd

from bayeslin.arrays import Array
from bayeslin.problem import Problem
from bayeslin.results import decisions, scoring
from bayeslin.results.belief import Belief, check_level
from bayeslin.results.blueprint import Blueprint
from bayeslin.results.new_rows import eagerly_or_lazily
from bayeslin.results.prediction import predict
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

    @cached_property
    def informed(self) -> Blueprint:
        """The blueprint, with all that prediction needs to know of the training rows."""
        return self.blueprint.informed(self.problem, self.vector)

    def belief(self, *, spread: bool = False) -> Belief:
        """Return what prediction needs of the estimate; with `spread`, what intervals need too."""
        raise NotImplementedError

    def predict(self, new: Any, level: float | None = 0.95, **roles: Any) -> pd.DataFrame:
        """Predict new rows, which need no response.

        Parameters
        ----------
        new
            A frame, or a matrix for a model made from arrays. A Dask one gives a lazy result.
        level
            The coverage of the equal-tailed intervals. None skips them, which is far quicker.
        **roles
            An array, a number or a column for ``offset``, ``trials``, ``precision`` or ``strata``.
            By default they are read from the columns that the model names.

        Returns
        -------
        DataFrame
            On the new rows' index: ``mean`` with ``mean_lower`` and ``mean_upper``, and for a new
            observation ``pred_lower`` and ``pred_upper``. Dropped rows hold NaN. Its ``attrs`` say
            what ``mean`` is, and what kind the intervals are.
        """
        level = None if level is None else check_level(level)
        belief = self.belief(spread=level is not None)
        return eagerly_or_lazily(partial(predict, self.informed, belief, level, roles), new)

    def predict_proba(self, new: Any, *, class_shares: Any = None, **roles: Any) -> pd.DataFrame:
        """Return each class's probability, under its label; for a binomial, those of one trial.

        A posterior averages over its draws. The arguments are as for `classify`.
        """
        at = (self.informed, self.belief().points)
        return eagerly_or_lazily(partial(decisions.probabilities, *at, class_shares, roles), new)

    def classify(
        self, new: Any, cost: Any = None, class_shares: Any = None, **roles: Any
    ) -> pd.Series:
        """Return the decision of least expected cost for each row: by default the likeliest class.

        Parameters
        ----------
        new, **roles
            As for `predict`.
        cost
            A table of truth (rows) by decision (columns). A decision need not be a class.
        class_shares
            Each class's share of the population, by label, where that differs from its share of
            the training rows' weight.
        """
        at = (self.informed, self.belief().points)
        return eagerly_or_lazily(partial(decisions.classify, *at, cost, class_shares, roles), new)

    def score(self, new: Any, y: Any = None, *, metric: str | None = None, **roles: Any) -> float:
        """Return the weighted mean loss on rows whose response is known. Lower is better.

        Parameters
        ----------
        new, **roles
            As for `predict`, and ``weights`` and ``event`` too.
        y
            The response, for a model made from arrays.
        metric
            "log_loss", "error_rate" or "squared_error". The default is the squared error for
            Gaussian and robust regression, the error rate for a hinge loss, and else the log loss.
        """
        arrays = roles if y is None else roles | {"response": y}
        return scoring.score(self.blueprint, self.belief(), metric, arrays, new)

    def summary(self, level: float = 0.95) -> Report:
        """Return the table of estimates, with equal-tailed intervals at this level."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return repr(self.summary())

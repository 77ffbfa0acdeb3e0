"""A fit's predictions, decisions and scores on new rows."""

from functools import partial
from typing import Any

import pandas as pd

from bayeslin._utils.arguments import check_level
from bayeslin._utils.threads import computing
from bayeslin.postfit.predict import decisions, scoring
from bayeslin.postfit.predict.new_rows import eagerly_or_lazily
from bayeslin.postfit.predict.prediction import predict, survival_curves
from bayeslin.results.methods.estimate import Estimate, with_response


class Predicting(Estimate):
    """The methods that take new rows."""

    def predict(
        self,
        new: Any,
        level: float | None = 0.95,
        *,
        response: str | None = None,
        extra: str | None = None,
        groups: str = "known",
        **roles: Any,
    ) -> pd.DataFrame:
        """Predict new rows, which need no response.

        Parameters
        ----------
        new
            A frame, or a matrix for a model made from arrays. A Dask one gives a lazy result.
        level
            The coverage of the equal-tailed intervals. None skips them, which is far quicker.
        response
            Under censoring or truncation, "latent" or "observed".
        extra
            An extra that has a formula, such as "sigma", to predict in the response's place.
        groups
            Under group terms, "known" uses each row's own effects, and refuses an unseen level.
            "new" averages over the population of groups, and widens a new observation's interval by
            their spread. "either" does so for unseen levels only. "zero" is the typical group,
            whose effects are 0. "new" and "zero" need no grouping column.
        **roles
            An array, a number or a column for ``offset``, ``trials``, ``precision`` or ``strata``.
            By default they are read from the columns that the model names.

        Returns
        -------
        DataFrame
            On the new rows' index: ``mean`` with ``mean_lower`` and ``mean_upper``, and for a new
            observation ``pred_lower`` and ``pred_upper``. Dropped rows hold NaN. Its ``attrs`` say
            what ``mean`` is, and what kind the intervals are.

        Examples
        --------
        >>> fit = bl.Model("stack_loss ~ air_flow", bl.datasets.load("stackloss")).mle()
        >>> fit.predict({"air_flow": [60]}).round(1)
           mean  mean_lower  mean_upper  pred_lower  pred_upper
        0  17.1        15.2        19.0         8.3        25.9
        """
        level = None if level is None else check_level(level)
        distribution = self._distribution(spread=level is not None)
        info = self._forecasting.predicted(response).of_extra(extra).for_groups(groups)
        return eagerly_or_lazily(partial(predict, info, distribution, level), roles, new, info)

    def predict_survival(
        self,
        new: Any,
        times: Any = None,
        *,
        level: float | None = None,
        groups: str = "known",
        **roles: Any,
    ) -> pd.DataFrame:
        """Return each new row's probability of surviving past each of some times.

        Parameters
        ----------
        new, groups, **roles
            As for `predict`.
        times
            By default Cox's event times, or else an even grid over the training rows' times.
        level
            The coverage of pointwise intervals, if any are wanted.

        Returns
        -------
        DataFrame
            One column a time. With a `level`, the columns come in three groups: "survival",
            "lower" and "upper".

        Examples
        --------
        >>> strikes = bl.datasets.load("strikes")
        >>> fit = bl.Model("duration ~ 1", strikes, likelihood="weibull").mle()
        >>> fit.predict_survival(strikes.head(1), times=[30, 90]).round(2)
        time  30.0  90.0
        0     0.47  0.13
        """
        level = None if level is None else check_level(level)
        distribution = self._distribution(spread=level is not None)
        with computing():
            info = self._forecasting.predicted("latent").for_groups(groups)
            table = survival_curves(info, self._problem, distribution, times, level)
        return eagerly_or_lazily(table, roles, new, info)

    def predict_proba(
        self, new: Any, *, class_shares: Any = None, groups: str = "known", **roles: Any
    ) -> pd.DataFrame:
        """Return each class's probability. A posterior averages over its draws.

        Parameters
        ----------
        new, class_shares, groups, **roles
            As for `classify`.

        Returns
        -------
        DataFrame
            One column a class, under its label. A binomial's are those of one trial.

        Examples
        --------
        >>> voters = bl.datasets.load("anes96")
        >>> fit = bl.Model("vote ~ age + income", voters, likelihood="bernoulli").mle()
        >>> fit.predict_proba({"age": [40], "income": [20]}).round(2)
           Clinton  Dole
        0     0.54  0.46
        """
        info = self._forecasting if class_shares is None else self._trained_info
        info = info.for_groups(groups)
        points = self._distribution().points
        probabilities = partial(decisions.probabilities, info, points, class_shares)
        return eagerly_or_lazily(probabilities, roles, new, info)

    def classify(
        self,
        new: Any,
        cost: Any = None,
        class_shares: Any = None,
        *,
        groups: str = "known",
        **roles: Any,
    ) -> pd.Series:
        """Return the decision of least expected cost for each row: by default the likeliest class.

        Parameters
        ----------
        new, groups, **roles
            As for `predict`.
        cost
            A table of truth (rows) by decision (columns). A decision need not be a class.
        class_shares
            Each class's share of the population, by label, where that differs from its share of
            the training rows' weight.

        Returns
        -------
        Series
            The decisions, on the new rows' index.

        Examples
        --------
        >>> voters = bl.datasets.load("anes96")
        >>> fit = bl.Model("vote ~ age + income", voters, likelihood="bernoulli").mle()
        >>> fit.classify({"age": [20, 80], "income": [1, 24]}).tolist()
        ['Clinton', 'Dole']
        """
        info = self._forecasting if class_shares is None else self._trained_info
        info = info.for_groups(groups)
        decide = partial(decisions.classify, info, self._distribution().points, cost, class_shares)
        return eagerly_or_lazily(decide, roles, new, info)

    def score(
        self,
        new: Any,
        y: Any = None,
        *,
        metric: str | None = None,
        groups: str = "known",
        **roles: Any,
    ) -> float:
        """Measure the predictions on rows whose response is known.

        Parameters
        ----------
        new, groups, **roles
            As for `predict`, and ``weights`` and ``event`` too.
        y
            The response, for a model made from arrays.
        metric
            "log_loss", "error_rate" or "squared_error". The default is the squared error for
            Gaussian and robust regression, the error rate for a hinge loss, and else the log loss.

        Returns
        -------
        float
            The weighted mean loss. Lower is better.

        Examples
        --------
        >>> voters = bl.datasets.load("anes96")
        >>> fit = bl.Model("vote ~ age + income", voters, likelihood="bernoulli").mle()
        >>> round(fit.score(voters, metric="error_rate"), 2)
        0.4
        """
        arrays, info = with_response(roles, y), self._forecasting.for_groups(groups)
        return scoring.score(info, self._distribution(), metric, arrays, new)

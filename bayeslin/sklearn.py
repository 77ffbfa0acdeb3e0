"""scikit-learn estimators for any likelihood and prior. Importing this loads scikit-learn."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Self

import numpy as np
from scipy.special import expit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_is_fitted,
    check_non_negative,
    check_random_state,
    validate_data,
)

from bayeslin._utils.arguments import check_choice
from bayeslin._utils.arrays import Array
from bayeslin.data.frames.matrix import MatrixEncoder
from bayeslin.errors import DataError, SpecError
from bayeslin.likelihoods.base import Likelihood
from bayeslin.likelihoods.classes import TwoClasses
from bayeslin.likelihoods.predicts import Predicts
from bayeslin.model import Model
from bayeslin.priors.base import Prior
from bayeslin.results.point_fit import PointFit

__all__ = ["BayeslinClassifier", "BayeslinRegressor"]

_ESTIMATES = ("map", "mle", "posterior")
_WEAK_RIDGE = {"lam": 0.01, "standardize": True}  # An sd of 10 sigma for one sd of a column.


class _Estimator(BaseEstimator):
    """What the regressor and the classifier share."""

    def __init__(
        self,
        likelihood: Any = "auto",
        prior: Any = "auto",
        *,
        lam: float | str | None = None,
        estimate: str = "map",
        prior_on: Mapping[str, Any] | None = None,
        fit_intercept: bool = True,
        weight_type: str = "auto",
        draws: int = 1000,
        chains: int = 4,
        random_state: Any = None,
    ) -> None:
        self.likelihood = likelihood
        self.prior = prior
        self.lam = lam
        self.estimate = estimate
        self.prior_on = prior_on
        self.fit_intercept = fit_intercept
        self.weight_type = weight_type
        self.draws = draws
        self.chains = chains
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.positive_only = self._stated().non_negative
        return tags

    def _stated(self) -> Likelihood:
        """Return the likelihood for the tags, which must not fail: `fit` refuses a wrong one."""
        with suppress(SpecError):
            return self._declared("gaussian")
        return Likelihood.parse("gaussian")

    def _declared(self, automatic: Any) -> Likelihood:
        return Likelihood.parse(automatic if self.likelihood == "auto" else self.likelihood)

    def _prior(self, likelihood: Likelihood) -> dict[str, Any]:
        given = {} if self.lam is None else {"lam": self.lam}
        if self.prior != "auto":
            return Prior.parse(self.prior).to_dict() | given
        if likelihood.quadratic and likelihood.extras:  # This has a mode even if X interpolates y.
            return {"name": "gauss-gamma"} | (given or _WEAK_RIDGE)
        return {"name": "gaussian"} | given

    def _fit(self, X: Any, y: Array, weights: Any, likelihood: Likelihood) -> tuple[Array, Any]:
        """Set `fit_`, and return the slopes and the intercept, with classes on the last axis."""
        check_choice("estimate", self.estimate, _ESTIMATES)
        if likelihood.non_negative:
            check_non_negative(X, f"the {likelihood.name} likelihood")
        model = Model.from_arrays(
            X,
            y,
            intercept=self.fit_intercept,
            likelihood=likelihood,
            prior=self._prior(likelihood),
            prior_on=self.prior_on,
            weights=None if weights is None else np.asarray(weights),
            weight_type=self.weight_type,
        )
        # Validation strips a frame's column names, by which `fit_` matches those of new frames.
        encoder = model._info.encoder
        assert isinstance(encoder, MatrixEncoder)
        encoder.labels = tuple(getattr(self, "feature_names_in_", ()))
        if self.estimate == "posterior":
            seed = check_random_state(self.random_state).randint(2**31 - 1)
            self.fit_: Any = model.sample(self.draws, self.chains, seed)
        else:
            self.fit_ = getattr(model, self.estimate)()
        coef = self.fit_._info.layout.split(self.fit_._vector)["coef"]
        first = len(coef) - X.shape[1]
        return coef[first:], coef[:first].sum(axis=0)

    def _new(self, X: Any) -> Any:
        check_is_fitted(self)
        return validate_data(self, X, accept_sparse="csr", dtype=float, reset=False)


class BayeslinRegressor(RegressorMixin, _Estimator):
    """A bayeslin model of a number.

    Parameters
    ----------
    likelihood, prior, prior_on
        As for `bl.Model`, with the columns named x0, x1, ... The "auto" likelihood is "gaussian".
        The "auto" prior is a weak "gauss-gamma" under Gaussian noise, and else "gaussian".
    lam
        The prior's `lam`, apart from it so that a grid can vary either. None leaves it as it is.
    estimate
        "map", "mle" or "posterior".
    fit_intercept
        Whether to add an intercept.
    weight_type
        As for `bl.Model`: whether `sample_weight` holds "frequency" or "sampling" weights.
    draws, chains, random_state
        For the posterior.

    Attributes
    ----------
    coef_, intercept_
        The estimate, or the posterior mean.
    fit_ : PointFit or Posterior
        The fit itself, for its summary, intervals and plots.

    Examples
    --------
    >>> from bayeslin.sklearn import BayeslinRegressor
    >>> plant = bl.datasets.load("stackloss")
    >>> regressor = BayeslinRegressor(estimate="mle").fit(plant[["air_flow"]], plant["stack_loss"])
    >>> regressor.coef_.round(2)
    array([1.02])
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self._stated().support[0] >= 0
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X, y
            A dense or sparse matrix or a frame of numbers, and the response.
        sample_weight
            The rows' weights, of the kind that `weight_type` says.

        Returns
        -------
        BayeslinRegressor
            This estimator.

        Examples
        --------
        >>> from bayeslin.sklearn import BayeslinRegressor
        >>> BayeslinRegressor(lam=2).fit([[0], [1], [2]], [1, 3, 5]).coef_.round(2)
        array([1.])
        """
        X, y = validate_data(
            self, X, y, accept_sparse="csr", dtype=float, y_numeric=True, ensure_min_samples=2
        )
        likelihood = self._declared("gaussian")
        if likelihood.classifies:
            raise SpecError(f"The {likelihood.name} likelihood needs BayeslinClassifier.")
        self.coef_, self.intercept_ = self._fit(X, y, sample_weight, likelihood)
        return self

    def predict(self, X: Any) -> Array:
        """Return each row's expected response, averaged over the posterior if there is one.

        Parameters
        ----------
        X
            New rows, with the columns that `fit` had.

        Returns
        -------
        ndarray
            One number a row.

        Examples
        --------
        >>> from bayeslin.sklearn import BayeslinRegressor
        >>> BayeslinRegressor(lam=2).fit([[0], [1], [2]], [1, 3, 5]).predict([[3]]).round(2)
        array([5.])
        """
        X = self._new(X)
        if self.fit_._info.likelihood.predicted().predicts is Predicts.LOCATION:
            return np.asarray(X @ self.coef_ + self.intercept_)
        return self.fit_.predict(X, level=None)["mean"].to_numpy(copy=True)


def _is_density(classifier: "BayeslinClassifier") -> bool:
    return classifier._declared("bernoulli").is_density


class BayeslinClassifier(ClassifierMixin, _Estimator):
    """A bayeslin model of a class. The parameters are those of `BayeslinRegressor`.

    The "auto" likelihood is "bernoulli" for two classes and "softmax" for more.

    Attributes
    ----------
    classes_
        The sorted labels of the rows that have any weight.
    coef_, intercept_
        One row for two classes or an ordinal model. Otherwise one a class, as a contrast with the
        reference class, whose row is zero.
    fit_ : PointFit or Posterior
        The fit itself, for its summary, intervals, costs and plots.

    Examples
    --------
    >>> from bayeslin.sklearn import BayeslinClassifier
    >>> voters = bl.datasets.load("anes96")
    >>> X, y = voters[["self_placement"]], voters["vote"]
    >>> round(BayeslinClassifier().fit(X, y).score(X, y), 1)
    0.8
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = not isinstance(self._stated(), TwoClasses)
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X, y
            A dense or sparse matrix or a frame of numbers, and the classes' labels.
        sample_weight
            The rows' weights, of the kind that `weight_type` says.

        Returns
        -------
        BayeslinClassifier
            This estimator.

        Examples
        --------
        >>> from bayeslin.sklearn import BayeslinClassifier
        >>> BayeslinClassifier(lam=1).fit([[-1], [1]], ["no", "yes"]).coef_.round(2)
        array([[0.67]])
        """
        X, y = validate_data(self, X, y, accept_sparse="csr", dtype=float)
        check_classification_targets(y)
        labels = np.unique(y)
        if len(labels) < 2:
            raise DataError(f"y holds one class only, {labels[0]!r}.")
        likelihood = self._declared("bernoulli" if len(labels) == 2 else "softmax")
        if not likelihood.classifies:
            raise SpecError(f"The {likelihood.name} likelihood needs BayeslinRegressor.")
        if isinstance(likelihood, TwoClasses) and len(labels) > 2:
            raise DataError(  # scikit-learn's checks ask for the first sentence.
                f"Only binary classification is supported. The {likelihood.name} likelihood takes "
                f"two classes, and y holds {len(labels):,}. Use 'softmax' or 'multiclass-hinge'."
            )
        slopes, intercept = self._fit(X, y, sample_weight, likelihood)
        bound = self.fit_._info.likelihood
        self._order = np.argsort(bound.classes)
        self.classes_ = np.array(bound.classes, y.dtype)[self._order]
        table = np.column_stack([intercept, np.atleast_2d(slopes.T)])
        if bound.predictor_shape:
            table = np.insert(table, bound.reference_class, 0, axis=0)[self._order]
            table = np.diff(table, axis=0) if len(table) == 2 else table
        elif len(self.classes_) == 2 and self._order[0]:  # The event is the first sorted label.
            table = -table
        self.intercept_, self.coef_ = table[:, 0], table[:, 1:]
        return self

    def predict(self, X: Any) -> Array:
        """Return each row's best class.

        Parameters
        ----------
        X
            New rows, with the columns that `fit` had.

        Returns
        -------
        ndarray
            One label a row.

        Examples
        --------
        >>> from bayeslin.sklearn import BayeslinClassifier
        >>> classifier = BayeslinClassifier(lam=1).fit([[-1], [1]], ["no", "yes"])
        >>> classifier.predict([[2]]).tolist()
        ['yes']
        """
        scores = self.decision_function(X)
        return self.classes_[(scores > 0) * 1 if scores.ndim == 1 else scores.argmax(axis=1)]

    def decision_function(self, X: Any) -> Array:
        """Return a score for each class, or of two for the second: the largest wins.

        It is the log probability up to a constant, or for two classes the log odds. For a hinge
        loss it is the linear predictor.

        Parameters
        ----------
        X
            New rows, with the columns that `fit` had.

        Returns
        -------
        ndarray
            One score a row for two classes, and else rows by classes.

        Examples
        --------
        >>> from bayeslin.sklearn import BayeslinClassifier
        >>> classifier = BayeslinClassifier(lam=1).fit([[-1], [1]], ["no", "yes"])
        >>> classifier.decision_function([[2]]).round(2)
        array([1.35])
        """
        X = self._new(X)
        if self._is_logistic() or not self.fit_._info.likelihood.is_density:
            scores = self._predictors(X)
            return scores[0] if len(scores) == 1 else scores.T
        logs = np.log(self._probabilities(X) + np.finfo(float).tiny)
        return np.asarray(logs[:, 1] - logs[:, 0] if len(self.classes_) == 2 else logs)

    @available_if(_is_density)
    def predict_proba(self, X: Any) -> Array:
        """Return each class's probability, averaged over the posterior if there is one.

        Parameters
        ----------
        X
            New rows, with the columns that `fit` had.

        Returns
        -------
        ndarray
            Rows by classes, in the order of `classes_`.

        Examples
        --------
        >>> from bayeslin.sklearn import BayeslinClassifier
        >>> classifier = BayeslinClassifier(lam=1).fit([[-1], [1]], ["no", "yes"])
        >>> classifier.predict_proba([[2]]).round(2)
        array([[0.21, 0.79]])
        """
        return self._probabilities(self._new(X))

    def _is_logistic(self) -> bool:
        """Whether the predictors are the log odds."""
        likelihood = self.fit_._info.likelihood
        logit = likelihood.name == "bernoulli" and likelihood.link == "logit"
        return (logit or likelihood.name == "softmax") and isinstance(self.fit_, PointFit)

    def _predictors(self, X: Any) -> Array:
        return np.asarray(self.coef_ @ X.T + self.intercept_[:, None])

    def _probabilities(self, X: Any) -> Array:
        if not self._is_logistic():
            return np.asarray(self.fit_.predict_proba(X).to_numpy()[:, self._order])
        scores = self._predictors(X)
        return np.asarray(softmax(scores, 0) if len(scores) > 1 else expit(scores * [[-1], [1]])).T

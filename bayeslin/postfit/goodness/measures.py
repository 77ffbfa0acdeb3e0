"""The measures of fit, on some training rows. One that a model lacks is refused with the reason."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from bayeslin import solvers
from bayeslin._utils.arrays import Array, slices
from bayeslin.data.design.grouping import UNSEEN
from bayeslin.data.design.r_factor import r_factor
from bayeslin.data.design.rows import Observed, Rows
from bayeslin.errors import NoEstimateError, SpecError
from bayeslin.likelihoods.survival import Survival
from bayeslin.objective.layout import Layout
from bayeslin.objective.problem import Problem
from bayeslin.postfit.goodness import families
from bayeslin.postfit.goodness.concordance import concordance
from bayeslin.postfit.predict import training_rows
from bayeslin.postfit.predict.new_effects import added_covariance
from bayeslin.postfit.predict.parameter_distribution import ParameterDistribution

_ELEMENTS = 500_000  # Predictions that take a few milliseconds, and are made at one time.
_EXACT = 1e-14  # Residuals that are this share of the response are rounding error.
_FEWEST_DRAWS = 25  # With rows enough to leave so few, R² hardly varies among the draws.


@dataclass(frozen=True, eq=False)
class Measures:
    """A fit beside some or all of its problem's rows."""

    problem: Problem
    distribution: ParameterDistribution
    rows: Rows

    def r2(self) -> dict[str, float]:
        """Return R² under its kind's name. With group terms there are two."""
        likelihood, y = self.problem.likelihood, self.rows.y
        if not likelihood.is_density:
            raise SpecError("A hinge loss predicts no mean, so it has no R². Use score().")
        if not likelihood.independent_rows:
            raise SpecError(
                "A partial likelihood predicts no mean, so it has no R². Use concordance."
            )
        if likelihood.predicted_text() or not np.all(y.columns.get("event", 1)):
            raise SpecError(
                "A censored or truncated response has no R², since its variance is not seen. Use "
                "concordance for survival times, or score()."
            )
        if not np.ptp(y["y"]):
            raise NoEstimateError("The response does not vary, so there is no R².")
        many = len(likelihood.fitted_classes) > 2
        if self.distribution.draws is not None and not many:
            conditional = self._median(partial(self._bayesian_r2, self.rows))
            if not self._factors:
                return {"Bayesian R²": conditional}
            marginal = self._median(partial(self._bayesian_r2, self._ungrouped))
            return {"marginal R²": marginal, "conditional R²": conditional}
        if self._factors:
            fixed, between, noise = self._variances(self._centre)[:, 0]
            total = fixed + between + noise
            return {"marginal R²": fixed / total, "conditional R²": (fixed + between) / total}
        if many or (likelihood.discrete and families.has_residual_deviance(likelihood)):
            return {"Nagelkerke's R²": self._nagelkerke()}
        (mean,) = self._means(self.rows, self._centre)
        if likelihood.classes:
            high = y["y"] == y["y"].max()
            return {"Tjur's R²": y.take(high).mean(mean[high]) - y.take(~high).mean(mean[~high])}
        weighted = Observed(y.columns, y.frequencies * y.precision)
        level = weighted.mean(y["y"]) if self.problem.parameters.columns.intercept else 0
        return {
            "R²": 1 - weighted.mean((y["y"] - mean) ** 2) / weighted.mean((y["y"] - level) ** 2)
        }

    def icc(self) -> dict[str, float]:
        """Return the groups' share of the variance that the coefficients leave unexplained."""
        if not self._factors:
            raise SpecError("The intraclass correlation needs a group term, such as (1 | g).")

        def share(vectors: Array) -> Array:
            _, between, noise = self._variances(vectors)
            return between / (between + noise)

        return {"ICC": self._median(share)}

    def deviance(self) -> dict[str, float]:
        """Return the deviance at the estimate, given any group effects."""
        if not self.problem.likelihood.is_density:
            raise SpecError("A hinge loss is no likelihood, so it has no deviance. Use score().")
        return {
            "deviance": families.deviance(
                self.problem.likelihood, *self._arguments(self.rows, self._centre)
            )
        }

    def events(self) -> dict[str, float]:
        """Return the number of times that end in the event."""
        if "event" not in self.rows.y.columns:
            raise SpecError("Only a model of survival times has events.")
        return {"events": float(self.rows.y.total(self.rows.y["event"]))}

    def concordance(self) -> dict[str, float]:
        """Return how often the predictor orders a pair of rows as their responses do."""
        likelihood = self.problem.likelihood
        if likelihood.predictor_shape or likelihood.predicted_text():
            raise SpecError(
                "The concordance needs one predictor, and a response that is ordered and is whole "
                "or a survival time. Use score()."
            )
        (eta,), y, _ = self._arguments(self.rows, self._centre)
        if "trials" in y.columns:  # Each trial is a row of its own.
            counts = np.r_[y.weigh(y["trials"] - y["y"]), y.weigh(y["y"])]
            eta, y = np.tile(eta, 2), Observed({"y": np.repeat([0, 1], len(y))}, counts)
        rises = getattr(likelihood, "rises", not isinstance(likelihood, Survival))
        if np.isnan(share := concordance(-eta if rises else eta, y)):
            raise NoEstimateError("No two rows have responses that can be ordered.")
        return {"concordance": share}

    @property
    def _layout(self) -> Layout:
        return self.distribution.layout

    @property
    def _centre(self) -> Array:
        return self.distribution.centre[None]

    @cached_property
    def _factors(self) -> list[Any]:
        return [each for each in self.problem.groupings if not (each.is_basis or each.extra)]

    @cached_property
    def _ungrouped(self) -> Rows:
        """The rows as if no level of theirs had been seen."""
        y = self.rows.y
        codes = {factor.code_key: np.full(len(y), UNSEEN) for factor in self._factors}
        return replace(self.rows, y=Observed({**y.columns, **codes}, y.weights))

    def _arguments(self, rows: Rows, vectors: Array) -> tuple[Any, ...]:
        return training_rows.arguments(self.problem, self._layout, vectors, rows)

    def _means(self, rows: Rows, vectors: Array) -> Array:
        likelihood, (eta, y, extras) = self.problem.likelihood, self._arguments(rows, vectors)
        if likelihood.classes:
            return likelihood.probabilities(eta, extras)[
                :, likelihood.classes.index(likelihood.fitted_classes[-1])
            ]
        return eta if likelihood.location else likelihood.mean(eta, y, extras)

    def _median(self, function: Callable[[Array], Array]) -> float:
        """Return a function's value at the estimate, or its median over evenly spaced draws."""
        points, step = self.distribution.points, max(_ELEMENTS // len(self.rows), 1)
        points = points[:: max(len(points) // max(step, _FEWEST_DRAWS), 1)]
        return float(
            np.median(np.concatenate([function(points[at]) for at in slices(len(points), step)]))
        )

    def _bayesian_r2(self, rows: Rows, vectors: Array) -> Array:
        """The fit's variance, over that plus the residuals' (Gelman and others, 2019)."""
        means, y = self._means(rows, vectors), rows.y
        seen = y["y"] == y["y"].max() if self.problem.likelihood.classes else y["y"]
        explained = _variance(means, y)
        return explained / (explained + _variance(seen - means, y))

    def _variances(self, vectors: Array) -> Array:
        """Return the predictor's variance from the coefficients, the groups and the noise.

        With slopes, the groups' part is the mean over the rows of z' Σ z (Johnson, 2014).
        """
        eta, y, extras = self._arguments(replace(self._ungrouped, offset=None), vectors)
        noise = families.latent_variance(self.problem.likelihood, y, extras)
        between = added_covariance(self._layout, self._factors, vectors, y.columns)[:, 0, 0]
        fixed = _variance(eta, y) * y.count / (y.count - 1)
        return np.array(
            [fixed, *(y.total(np.broadcast_to(at, eta.shape)) / y.count for at in (between, noise))]
        )

    def _nagelkerke(self) -> float:
        """Cox and Snell's R² from the deviances, over the most that it could be."""
        parameters = self.problem.parameters
        if not parameters.columns.intercept:
            raise SpecError(
                "Nagelkerke's R² compares with a model of the intercept alone. Add one."
            )
        likelihood, (eta, y, extras) = (
            parameters.likelihood,
            self._arguments(self.rows, self._centre),
        )
        fitted = families.deviance(likelihood, eta, y, extras)
        if likelihood.classes:
            counts = np.bincount(y["y"], y.weights)
            null = -2 * counts[counts > 0] @ np.log(counts[counts > 0] / y.count)
        else:
            population = getattr(self.problem, "population", self.problem)
            alone = population.on(self.rows).unpenalised.restricted(np.array([0]))[0]
            coef, _ = alone.parameters.unpack(alone.parameters.values(solvers.solve(alone).theta))
            null = families.deviance(
                likelihood, alone.rows.collect("R²").predictor(coef[None]), y, extras
            )
        return float(np.expm1((fitted - null) / y.count) / np.expm1(-null / y.count))


def least_squares_measures(problem: Problem, vector: Array, count: float) -> dict[str, float]:
    """Return a point fit's R² and deviance from the rows' R factor, with no pass over them.

    `count` is the number of observations. As in R, an offset is taken from the response first.
    """
    parameters = problem.parameters
    columns, size = parameters.columns, parameters.coefs.stop
    rss, coef = r_factor(problem.rows, columns).rss, parameters.from_given @ vector[:size]
    left, level = rss(coef), np.zeros(size)
    left *= left > _EXACT**2 * rss(level)
    if columns.intercept:  # The sum of squares is a parabola in the intercept.
        level[0] = coef[0]
        step = np.sqrt(rss(level) / problem.rows.count) * (np.arange(size) == 0)
        low, middle, high = (rss(level + side * step) for side in (-1, 0, 1))
        level += step * (low - high) / (2 * (low + high - 2 * middle) or 1)
    measures, unexplained = {}, np.divide(left, rss(level))
    if np.isfinite(unexplained):
        measures["R²"] = 1 - unexplained
        if problem.penalty.flat.all() and count > size:
            measures["adjusted R²"] = 1 - unexplained * (count - columns.intercept) / (count - size)
    return measures | {"deviance": left * count / problem.rows.count}


def _variance(values: Array, y: Observed) -> Array:
    centred = values - y.total(values)[:, None] / y.count
    return y.total(centred**2) / y.count

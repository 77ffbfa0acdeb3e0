"""A linear model's info: all that results need to know of its likelihood."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy import sparse

from bayeslin._utils.arguments import check_choice
from bayeslin._utils.arrays import Array
from bayeslin.data.design.building import glimpse
from bayeslin.data.design.grouping import UNSEEN
from bayeslin.data.design.matrix import Columns
from bayeslin.data.design.rows import Observed, Rows
from bayeslin.data.formula.encoder import FormulaEncoder
from bayeslin.errors import DataError, SpecError
from bayeslin.likelihoods.base import Likelihood
from bayeslin.likelihoods.predicts import Predicts
from bayeslin.likelihoods.survival import Survival
from bayeslin.objective.problem import Problem
from bayeslin.postfit.predict import forecasts, pit_residuals, responses, submodels, survival
from bayeslin.postfit.predict.model_info import GROUPS, ModelInfo, Need
from bayeslin.postfit.predict.new_groups import PopulationMean
from bayeslin.postfit.predict.new_rows import Block, features_as_given
from bayeslin.postfit.predict.parameter_distribution import ParameterDistribution
from bayeslin.postfit.predict.predictor import Predictor
from bayeslin.postfit.predict.retained_rows import is_indicator, neither_0_nor_1
from bayeslin.spec import ARRAY, Spec

# How each kind of prediction is computed, and what it is in words.
_FORECASTS: dict[Predicts, tuple[type[forecasts.Forecast], str]] = {
    Predicts.LOCATION: (responses.Location, "the predicted {response}"),
    Predicts.MEAN: (responses.Simulated, "the expected {response}"),
    Predicts.SCALED_MEAN: (responses.LogLinear, "the expected {response}"),
    Predicts.GENERAL_MEAN: (responses.General, "the expected {response}"),
    Predicts.SHARE: (responses.Simulated, "the expected {response}"),
    Predicts.EVENT: (responses.Event, "the probability of {event!r}"),
    Predicts.EXPECTED_CLASS: (forecasts.Rank, "the expected class"),
    Predicts.LIKELIEST_CLASS: (forecasts.Winner, forecasts.LIKELIEST),
    Predicts.SCORE: (responses.Score, "the score, positive for {event!r}"),
    Predicts.MARGIN: (forecasts.Winner, "the best class's score less the runner-up's"),
    Predicts.LIFETIME: (survival.Lifetime, "the expected time"),
    Predicts.RELATIVE_HAZARD: (
        survival.RelativeHazard,
        "the hazard, relative to the training rows' mean features",
    ),
}
_WHOSE = {
    "known": "",
    "new": ", averaged over the population of groups",
    "either": ", averaged over the population of groups where the level is unseen",
    "zero": ", in the typical group",
}


@dataclass(frozen=True, eq=False)
class LinearInfo(ModelInfo):
    """A linear model.

    Attributes
    ----------
    spec, likelihood
        The model as declared, and its likelihood with the classes that it learned.
    shares
        The `class_shares`, once `with_training`.
    hazards
        A survival model's baseline, once `for_forecasts`.
    normal_priors
        Whether every coefficient has a Gaussian prior of a fixed scale, once `for_forecasts`.
    which_response
        "latent" or "observed", where `predicted` chose between the two.
    which_extra
        The modelled extra that is predicted in the response's place, as `of_extra` set it.
    which_groups
        How new rows' groups are taken, as `for_groups` set it.
    scaled_by_sd
        Whether a prior with no number means what it does in a saved file of format 1.
    """

    spec: Spec
    likelihood: Likelihood
    shares: tuple[float, ...] = field(default=(), kw_only=True)
    hazards: survival.Hazards | None = field(default=None, kw_only=True)
    normal_priors: bool = field(default=False, kw_only=True)
    which_response: str = field(default="", kw_only=True)
    which_extra: str = field(default="", kw_only=True)
    which_groups: str = field(default="known", kw_only=True)
    scaled_by_sd: bool = field(default=False, kw_only=True)

    kind: ClassVar[str] = "linear"
    why_no_rows = "An updated fit has none, and a loaded one only if it was saved with data=True."

    @cached_property
    def predictor(self) -> Predictor:
        """Turns reported vectors into the likelihood's arguments."""
        averages = GROUPS[self.which_groups][1]
        return Predictor(self.likelihood, self.layout, self.encoder.groupings, averages)

    @property
    def classes(self) -> tuple[Any, ...]:
        if self.response is None:
            return ()
        return (0, 1) if self.likelihood.counts_successes else self.likelihood.classes

    @property
    def class_shares(self) -> tuple[float, ...]:
        return self.shares

    @property
    def probabilistic(self) -> bool:
        return self.likelihood.is_density

    @property
    def metrics(self) -> tuple[str, ...]:
        likelihood = self.likelihood
        if self.response is None:
            return ()
        if likelihood.classes:
            return super().metrics if self.probabilistic else ("error_rate",)
        if not likelihood.independent_rows:
            return ("partial_log_loss",)
        latent = likelihood.predicted("latent")
        if isinstance(latent, Survival) and (latent.roles or self.predicts is Predicts.LIFETIME):
            # A censored time has no error to square.
            return ("log_loss",)
        central = likelihood.location and getattr(likelihood, "quantile", 0.5) == 0.5
        return ("squared_error", "log_loss") if central else ("log_loss", "squared_error")

    @property
    def lam(self) -> float | None:
        return self.spec.prior.strength

    @property
    def predicts(self) -> Predicts:
        """What the model predicts. The items of a ranking have only a score."""
        return Predicts.SCORE if self.response is None else self.likelihood.predicts

    @property
    def has_mean(self) -> bool:
        """A bounded quantity has one. So has exp(eta) under normal priors, but not eta / shape."""
        bounded = self.predicts is Predicts.SHARE or bool(self.classes and self.probabilistic)
        divided = self.predicts is Predicts.LIFETIME and bool(self.likelihood.extras)
        divided |= bool(self.likelihood.submodels) and self.predicts is Predicts.GENERAL_MEAN
        return bounded or (self.normal_priors and not divided and not self.predictor.factors)

    @property
    def mean_needs(self) -> Need:
        conditional = self.predicts in (Predicts.MEAN, Predicts.GENERAL_MEAN) and not self.classes
        conditional |= bool(self.likelihood.submodels) and self.predicts is Predicts.LIFETIME
        return "observation" if conditional else "predictor"

    def predicted(self, response: str | None) -> Self:
        likelihood, which = (
            self.likelihood.predicted(response),
            self.likelihood.predicted_text(response),
        )
        return replace(self, likelihood=likelihood, which_response=which) if which else self

    def of_extra(self, extra: str | None) -> Self:
        if extra is None or not self.layout.submodels:
            return super().of_extra(extra)
        check_choice("modelled extra", extra, self.layout.submodels)
        return replace(self, which_extra=extra)

    def for_groups(self, groups: str) -> Self:
        super().for_groups(groups)
        if groups == self.which_groups or not self.predictor.factors:
            return self
        assert isinstance(self.encoder, FormulaEncoder)
        (unseen, averages), hazards = GROUPS[groups], self.hazards
        for factor in (each for each in self.predictor.factors if averages and each.extra):
            raise SpecError(
                f"groups='{groups}' cannot average over '{factor.name}', which is in an extra's "
                "formula. Use groups='zero' for the typical group."
            )
        if hazards:
            hazards = replace(hazards, predictor=replace(hazards.predictor, averages=averages))
        encoder = self.encoder.with_unseen(unseen)
        return replace(self, encoder=encoder, hazards=hazards, which_groups=groups)

    def for_forecasts(self, problem: Problem | None, vector: Array) -> Self:
        if problem is None:
            return self
        normal = problem.penalty.gather(
            lambda placed: (
                placed.density.quadratic and placed.stretcher is None and not placed.density.joint
            ),
            False,
        )
        latent, hazards = self.predicted("latent").predictor, None
        if isinstance(latent.likelihood, Survival):
            hazards = survival.Hazards.learn(latent, problem, vector)
        return replace(
            self, hazards=hazards, normal_priors=bool(normal[problem.parameters.coefs].all())
        )

    def with_training(self, problem: Problem | None) -> Self:
        if problem is None:
            return self
        learned = replace(self, indicators=self._indicators(problem))
        if not self.classes:
            return learned
        counts = problem.rows.fold(partial(_class_counts, len(self.classes)))
        return replace(learned, shares=tuple((counts / counts.sum()).tolist()))

    def _indicators(self, problem: Problem) -> tuple[str, ...] | None:
        names = self.encoder.variables
        if self.retained:
            columns = ((name, self.retained.frame[name].array) for name in names)
            return tuple(
                name for name, at in columns if at.dtype.kind in "iuf" and is_indicator(at)
            )
        if self.formula:
            return self.indicators
        # A few rows rule out most columns. A pass over Dask's would cost more than it could add.
        rows = problem.rows.sample(self.rows)
        others = _count_other_values(
            problem.parameters.columns, replace(rows, design=glimpse(rows.design))
        )
        if not others.all():
            with suppress(DataError):  # The user has edited a borrowed design since the fit.
                others = rows.fold(partial(_count_other_values, problem.parameters.columns))
        return tuple(name for name, count in zip(names, others, strict=True) if not count)

    def roles(self, need: Need) -> dict[str, str | None]:
        declared: dict[str, str | None] = dict(self.spec.roles)
        if need == "everything":
            return declared | ({"weights": None} if declared.get("weights", ARRAY) == ARRAY else {})
        wanted = ("offset", *(self.likelihood.prediction_roles if need == "observation" else ()))
        return {role: declared[role] for role in wanted if role in declared}

    def probabilities(self, vectors: Array, block: Block) -> Array:
        at = self.predictor
        of_eta = partial(self.likelihood.probabilities, extras=at.extras(vectors))
        return at.new_effects(vectors, block.roles).mean(of_eta, at.eta(vectors, block))

    def scores(self, vectors: Array, block: Block) -> Array:
        """Return each class's predictor less the best of the others'."""
        eta = self.predictor.eta(vectors, block)
        if not self.likelihood.predictor_shape:
            return np.stack([-eta, eta], axis=1)
        runner_up, best = np.moveaxis(np.sort(eta, axis=1)[:, -2:, None], 1, 0)
        return eta - np.where(eta == best, runner_up, best)

    def log_density(self, vectors: Array, block: Block) -> Array:
        at = self.predictor
        y, extras = at.observed(block), at.extras(vectors)
        return at.new_effects(vectors, block.roles).log_mean(
            lambda eta: self.likelihood.log_density(eta, y, extras), at.eta(vectors, block)
        )

    def joint_loss(self, vector: Array, block: Block) -> float:
        at, point = self.predictor, vector[None]
        y = Observed(at.observed(block).columns, block.weights)
        return float(self.likelihood.loss(at.eta(point, block), y, at.extras(point))[0]) / y.count

    def forecast(
        self, distribution: ParameterDistribution, level: float | None
    ) -> forecasts.Forecast:
        for each in self.likelihood.submodels:
            if each.modelled.name == self.which_extra:
                given = distribution, level, self.which_extra + _WHOSE[self.which_groups]
                return submodels.ModelledExtra(*given, self.predictor, each, has_mean=each.is_share)
        kind, meaning = _FORECASTS[self.predicts]
        if kind is responses.Location and self.likelihood.submodels:
            kind = submodels.UnequalNoise
        response = f"{self.which_response} {self.response}".lstrip()
        event = self.classes[1] if len(self.classes) == 2 else None
        meaning = meaning.format(response=response, event=event)
        meaning = (meaning if self.response else "the item's score") + _WHOSE[self.which_groups]
        forecast = kind.of(self, distribution, level, meaning)
        # A linear mean needs no average, and classes and hazards take their own.
        if self.predictor.averages and isinstance(forecast, responses.Mean | responses.General):
            return PopulationMean.around(forecast)
        return forecast

    def training(self, problem: Problem, most: int) -> Block:
        block = Block.recovered(
            problem.rows.sample(most), problem.parameters.columns, self.likelihood.classes
        )
        if GROUPS[self.which_groups][0] != "all":
            return block
        unseen = pd.Series(np.full(len(block), UNSEEN))
        codes = {factor.code_key: unseen for factor in self.predictor.factors}
        return replace(block, roles={**block.roles, **codes})

    def outcomes(self, block: Block) -> Array:
        if self.likelihood.classes:
            return super().outcomes(block)
        y = self.predictor.observed(block)
        return np.stack([y["trials"] - y["y"], y["y"]]) * block.weights

    def fitted(self, vector: Array, block: Block) -> tuple[str, Array]:
        if self.likelihood.predictor_shape:
            return super().fitted(vector, block)
        name = f"Fitted {self.response}" if self.likelihood.location else "Linear predictor"
        return name, self.predictor.eta(vector[None], block)[0]

    def pit_residuals(self, vector: Array, block: Block, rng: np.random.Generator) -> Array:
        if self.likelihood.classes:
            return super().pit_residuals(vector, block, rng)
        at, point = self.predictor, vector[None]
        eta, given = at.eta(point, block), (at.observed(block), at.extras(point))
        if self.likelihood.cdf_bounds(eta, *given) is not None:
            low, high = at.new_effects(point, block.roles).mean(
                lambda moved: np.array(self.likelihood.cdf_bounds(moved, *given)), eta
            )
            return (low + rng.random(len(block)) * (high - low))[0]
        if self.hazards:
            return self.hazards.pit_residuals(vector, block, rng)
        return pit_residuals.by_simulation(at, point, block, rng)

    def to_dict(self) -> dict[str, Any]:
        parts = {"spec": self.spec.to_dict(), "likelihood": self.likelihood.to_dict()}
        learned = {"shares": self.shares, "hazards": self.hazards and self.hazards.to_dict()}
        priors = {"normal_priors": self.normal_priors, "scaled_by_sd": self.scaled_by_sd}
        return super().to_dict() | parts | learned | priors

    @classmethod
    def restore(cls, plain: Mapping[str, Any]) -> dict[str, Any]:
        common, likelihood = super().restore(plain), Likelihood.parse(plain["likelihood"])
        likelihood = likelihood.encoded_by(common["encoder"])
        at = Predictor(
            likelihood.predicted("latent"), common["layout"], common["encoder"].groupings
        )
        return common | {
            "spec": Spec.from_dict(plain["spec"]),
            "likelihood": likelihood,
            "hazards": plain["hazards"] and survival.Hazards.from_dict(at, plain["hazards"]),
            "shares": tuple(plain["shares"]),
            "normal_priors": bool(plain.get("normal_priors")),
            "scaled_by_sd": bool(plain.get("scaled_by_sd")),
        }


def _count_other_values(columns: Columns, block: Rows) -> Array:
    """Count each feature's values that are neither 0 nor 1."""
    features = features_as_given(block, columns)
    if not sparse.issparse(features):
        return neither_0_nor_1(features).sum(axis=0)
    entries = features.tocoo()
    return np.bincount(entries.col, neither_0_nor_1(entries.data), features.shape[1])


def _class_counts(classes: int, block: Rows) -> Array:
    y = block.y
    if "trials" in y.columns:
        return np.array([y.total(y["trials"] - y["y"]), y.total(y["y"])])
    return np.bincount(y["y"], y.weights, classes)

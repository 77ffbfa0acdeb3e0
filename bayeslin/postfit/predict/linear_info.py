"""A linear model's info: all that results need to know of its likelihood."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin.data.design.rows import Observed, Rows
from bayeslin.likelihoods.base import Likelihood
from bayeslin.likelihoods.survival import Survival
from bayeslin.objective.problem import Problem
from bayeslin.postfit.predict import forecasts, pit_residuals, responses, survival
from bayeslin.postfit.predict.model_info import ModelInfo, Need
from bayeslin.postfit.predict.new_rows import Block
from bayeslin.postfit.predict.parameter_distribution import ParameterDistribution
from bayeslin.postfit.predict.predictor import Predictor
from bayeslin.spec import ARRAY, Spec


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
        A survival model's baseline, once `with_training`.
    """

    spec: Spec
    likelihood: Likelihood
    shares: tuple[float, ...] = field(default=(), kw_only=True)
    hazards: survival.Hazards | None = field(default=None, kw_only=True)

    kind: ClassVar[str] = "linear"
    why_no_rows = "An updated fit has none, and a loaded one only if it was saved with data=True."

    @cached_property
    def predictor(self) -> Predictor:
        """Turns reported vectors into the likelihood's arguments."""
        return Predictor(self.likelihood, self.layout)

    @property
    def classes(self) -> tuple[Any, ...]:
        if self.response is None:
            return ()
        return (0, 1) if "trials" in self.likelihood.roles else self.likelihood.classes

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
        if isinstance(likelihood, Survival):  # A censored time has no error to square.
            return ("log_loss",)
        central = likelihood.location and getattr(likelihood, "quantile", 0.5) == 0.5
        return ("squared_error", "log_loss") if central else ("log_loss", "squared_error")

    @property
    def lam(self) -> float | None:
        return self.spec.prior.strength

    def with_training(self, problem: Problem | None, vector: Array) -> Self:
        if problem is not None and isinstance(self.likelihood, Survival):
            return replace(self, hazards=survival.Hazards.learn(self.predictor, problem, vector))
        if problem is None or not self.classes:
            return self
        counts = problem.rows.fold(partial(_class_counts, len(self.classes)))
        return replace(self, shares=tuple((counts / counts.sum()).tolist()))

    def roles(self, need: Need) -> dict[str, str | None]:
        declared: dict[str, str | None] = dict(self.spec.roles)
        if need == "everything":
            return declared | ({"weights": None} if declared.get("weights", ARRAY) == ARRAY else {})
        wanted = ("offset", *(self.likelihood.prediction_roles if need == "observation" else ()))
        return {role: declared[role] for role in wanted if role in declared}

    def probabilities(self, vectors: Array, block: Block) -> Array:
        at = self.predictor
        return self.likelihood.probabilities(at.eta(vectors, block), at.extras(vectors))

    def scores(self, vectors: Array, block: Block) -> Array:
        """Return each class's predictor less the best of the others'."""
        eta = self.predictor.eta(vectors, block)
        if not self.likelihood.predictor_shape:
            return np.stack([-eta, eta], axis=1)
        runner_up, best = np.moveaxis(np.sort(eta, axis=1)[:, -2:, None], 1, 0)
        return eta - np.where(eta == best, runner_up, best)

    def log_density(self, vectors: Array, block: Block) -> Array:
        at = self.predictor
        eta, y = at.eta(vectors, block), at.observed(block)
        return self.likelihood.log_density(eta, y, at.extras(vectors))

    def joint_loss(self, vector: Array, block: Block) -> float:
        at, point = self.predictor, vector[None]
        y = Observed(at.observed(block).columns, block.weights)
        return float(self.likelihood.loss(at.eta(point, block), y, at.extras(point))[0]) / y.count

    def forecast(
        self, distribution: ParameterDistribution, level: float | None
    ) -> forecasts.Forecast:
        likelihood, at, classes = self.likelihood, self.predictor, self.likelihood.classes
        if self.response is None:
            return responses.Score(distribution, level, "the item's score", at)
        if likelihood.predictor_shape and self.probabilistic:
            return super().forecast(distribution, level)
        if likelihood.predictor_shape:
            meaning = "the best class's score less the runner-up's"
            return forecasts.Winner(distribution, level, meaning, self.scores, len(classes))
        if not self.probabilistic:
            return responses.Score(
                distribution, level, f"the score, positive for {classes[1]!r}", at
            )
        if "ordered" in self.layout.supports.values():
            return forecasts.Rank(
                distribution, level, "the expected class", self.probabilities, classes
            )
        if classes:
            return responses.Event(distribution, level, f"the probability of {classes[1]!r}", at)
        if self.hazards and self.hazards.baseline:
            meaning = "the hazard, relative to the training rows' mean features"
            return survival.RelativeHazard(distribution, level, meaning, self.hazards)
        if self.hazards:
            return survival.Lifetime(distribution, level, "the expected time", at, self.hazards)
        if likelihood.location:
            return responses.Location(distribution, level, "the predictor", at)
        kind = responses.LogLinear if likelihood.extras_scale_mean else responses.Simulated
        return kind(distribution, level, "the expected response", at)

    def training(self, problem: Problem, most: int) -> Block:
        return Block.recovered(
            problem.rows.sample(most), problem.parameters.columns, self.likelihood.classes
        )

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
        if self.hazards:
            return self.hazards.pit_residuals(vector, block, rng)
        if self.likelihood.location:
            return pit_residuals.of_noise(self.predictor, vector[None], block)
        return pit_residuals.by_simulation(self.predictor, vector[None], block, rng)

    def to_dict(self) -> dict[str, Any]:
        parts = {"spec": self.spec.to_dict(), "likelihood": self.likelihood.to_dict()}
        learned = {"shares": self.shares, "hazards": self.hazards and self.hazards.to_dict()}
        return super().to_dict() | parts | learned

    @classmethod
    def restore(cls, plain: Mapping[str, Any]) -> dict[str, Any]:
        common, likelihood = super().restore(plain), Likelihood.parse(plain["likelihood"])
        at = Predictor(likelihood, common["layout"])
        return common | {
            "spec": Spec.from_dict(plain["spec"]),
            "likelihood": likelihood,
            "hazards": plain["hazards"] and survival.Hazards.from_dict(at, plain["hazards"]),
            "shares": tuple(plain["shares"]),
        }


def _class_counts(classes: int, block: Rows) -> Array:
    y = block.y
    if "trials" in y.columns:
        return np.array([y.total(y["trials"] - y["y"]), y.total(y["y"])])
    return np.bincount(y["y"], y.weights, classes)

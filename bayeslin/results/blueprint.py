"""What a fit knows of its model without the data: enough to label, describe, predict and save.

Fits, decisions, scores, plots and files see a model only through `Blueprint`. A new kind of model
subclasses it with a `kind` of its own, and a classifier then needs only `classes`, `class_shares`,
`log_probabilities`, and `to_dict` and `restore` for the fields that it adds.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Literal, Self

import numpy as np

from bayeslin.arrays import Array
from bayeslin.data import encoders
from bayeslin.data.rows import Observed, Rows
from bayeslin.data.table import Encoder
from bayeslin.errors import SpecError, unknown
from bayeslin.layout import Layout
from bayeslin.likelihoods import support
from bayeslin.likelihoods.base import Likelihood
from bayeslin.likelihoods.survival import Survival
from bayeslin.problem import Problem
from bayeslin.results import forecasts, percentiles, responses, survival
from bayeslin.results.belief import Belief
from bayeslin.results.new_rows import Block, NewRows
from bayeslin.results.predictor import Predictor
from bayeslin.spec import ARRAY, Spec

# What is read beside the features: what the predictor needs, what a new observation needs too, or
# also the response, its weights and its censoring.
Need = Literal["predictor", "observation", "everything"]


@dataclass(frozen=True, eq=False)
class Blueprint:
    """Any model that has the verbs.

    Attributes
    ----------
    title
        Its statistical name, such as "Lasso".
    formula
        Its formula, or None if it was made from arrays.
    layout
        The labels of its reported vector.
    encoder
        Turns new rows into its features.
    response
        The response's name, or None for a ranking from pairs.
    rows, count, dropped
        The rows used, their summed weights, and the rows left out for a missing value.
    remarks
        What a reader must know to interpret the coefficients.
    """

    title: str
    formula: str | None
    layout: Layout
    encoder: Encoder
    response: str | None
    rows: int
    count: float
    dropped: int
    remarks: tuple[str, ...]

    kind: ClassVar[str]
    registry: ClassVar[dict[str, type["Blueprint"]]] = {}

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            cls.registry[cls.kind] = cls

    @property
    def heading(self) -> str:
        """The name and the formula."""
        return f"{self.title}: {self.formula}" if self.formula else self.title

    @property
    def rows_text(self) -> str:
        """The rows used and dropped, in words."""
        text = f"{self.rows:,} {'pairs' if self.response is None else 'rows'}"
        if self.count != self.rows:
            text += f" of total weight {self.count:,.6g}"
        return text + (
            f", after dropping {self.dropped:,} with missing values" if self.dropped else ""
        )

    @property
    def classes(self) -> tuple[Any, ...]:
        """The labels of the classes, if the model is a classifier."""
        return ()

    @property
    def class_shares(self) -> tuple[float, ...]:
        """Each class's share of the training rows' weight."""
        raise NotImplementedError

    @property
    def probabilistic(self) -> bool:
        """Whether the model gives probabilities, and not only `scores`."""
        return True

    @property
    def metrics(self) -> tuple[str, ...]:
        """What `score` can measure, with its default first."""
        return ("log_loss", "error_rate")

    @property
    def lam(self) -> float | None:
        """The strength of the prior, where that is one number."""
        return None

    def informed(self, problem: Problem | None, vector: Array) -> Self:
        """Return the blueprint with whatever else prediction needs of the training rows."""
        return self

    def roles(self, need: Need) -> dict[str, str | None]:
        """Return the column or expression for each role. One that is None may be given, or not."""
        return {"weights": None} if need == "everything" else {}

    def read(self, new: Any, arrays: Mapping[str, Any], need: Need = "predictor") -> NewRows:
        """Return new rows with the roles that are needed, which `arrays` supply or override."""
        known = [*self.roles("everything"), *["response"] * (self.formula is None)]
        for role in arrays:
            if role not in known:
                raise SpecError(unknown("keyword", role, known))
        wanted = self.roles(need) | {"response": None}
        roles = {role: arrays.get(role, source) for role, source in wanted.items()}
        for role, source in roles.items():
            if isinstance(source, str) and source == ARRAY:
                raise SpecError(
                    f"The model's '{role}' was given as an array, so pass the new rows' too: {role}=..."
                )
        given = {role: source for role, source in roles.items() if source is not None}
        return NewRows(self.encoder, new, given, response=need == "everything")

    def log_probabilities(self, vectors: Array, block: Block) -> Array:
        """Return (points, classes, rows) log probabilities at (points, entries) reported vectors."""
        raise NotImplementedError

    def probabilities(self, vectors: Array, block: Block) -> Array:
        """Return the probabilities of the classes, as (points, classes, rows)."""
        return np.exp(self.log_probabilities(vectors, block))

    def scores(self, vectors: Array, block: Block) -> Array:
        """Return (points, classes, rows) numbers, of which the largest marks the best class."""
        return self.log_probabilities(vectors, block)

    def log_density(self, vectors: Array, block: Block) -> Array:
        """Return log p(response | features), as (points, rows)."""
        truth = support.codes(block.response, self.classes)
        return self.log_probabilities(vectors, block)[:, truth, np.arange(len(block))]

    def joint_loss(self, vector: Array, rows: NewRows) -> float:
        """Return the loss per row of a model that ties the rows together."""
        raise NotImplementedError

    def forecast(self, belief: Belief, level: float | None) -> forecasts.Forecast:
        """Return what `predict` computes."""
        meaning = "the probability of the most probable class"
        return forecasts.Winner(belief, level, meaning, self.probabilities, len(self.classes))

    def training(self, problem: Problem, most: int) -> Block:
        """Return at most `most` of a problem's rows, as `read` would give them."""
        raise NotImplementedError

    def outcomes(self, block: Block) -> Array:
        """Return each row's weight in each class, as (classes, rows)."""
        truth = support.codes(block.response, self.classes)
        return (np.arange(len(self.classes))[:, None] == truth) * block.weights

    def fitted(self, vector: Array, block: Block) -> tuple[str, Array]:
        """Return what residuals are drawn against, and its name."""
        chances = self.probabilities(vector[None], block)[0]
        return f"Probability of {self.classes[-1]}", chances[-1]

    def percentiles(self, vector: Array, block: Block, rng: np.random.Generator) -> Array:
        """Return P(Y <= y) for each row, drawn evenly from its range where y has mass."""
        truth = support.codes(block.response, self.classes)
        return percentiles.of_classes(self.probabilities(vector[None], block)[0], truth, rng)

    def to_dict(self) -> dict[str, Any]:
        """Return the blueprint as JSON values."""
        plain = {item.name: getattr(self, item.name) for item in fields(Blueprint)}
        parts = {"layout": self.layout.to_dict(), "encoder": self.encoder.to_dict()}
        return {"kind": self.kind} | plain | parts

    @classmethod
    def restore(cls, plain: Mapping[str, Any]) -> dict[str, Any]:
        """Return the value of each field, from what `to_dict` gave."""
        return {item.name: plain[item.name] for item in fields(Blueprint)} | {
            "layout": Layout.from_dict(plain["layout"]),
            "encoder": encoders.from_dict(plain["encoder"]),
            "remarks": tuple(plain["remarks"]),
        }

    @staticmethod
    def from_dict(plain: Mapping[str, Any]) -> "Blueprint":
        """Undo `to_dict`, for any kind of model."""
        cls = Blueprint.registry[plain["kind"]]
        return cls(**cls.restore(plain))


@dataclass(frozen=True, eq=False)
class LinearBlueprint(Blueprint):
    """A linear model.

    Attributes
    ----------
    spec, likelihood
        The model as declared, and its likelihood with the classes that it learned.
    shares
        The `class_shares`, once `informed`.
    hazards
        A survival model's baseline, once `informed`.
    """

    spec: Spec
    likelihood: Likelihood
    shares: tuple[float, ...] = field(default=(), kw_only=True)
    hazards: survival.Hazards | None = field(default=None, kw_only=True)

    kind: ClassVar[str] = "linear"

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
        return getattr(self.spec.prior, "strength", None)

    def informed(self, problem: Problem | None, vector: Array) -> Self:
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

    def log_probabilities(self, vectors: Array, block: Block) -> Array:
        at = self.predictor
        return self.likelihood.log_probabilities(at.eta(vectors, block), at.extras(vectors))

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

    def joint_loss(self, vector: Array, rows: NewRows) -> float:
        at, block, point = self.predictor, rows.whole(), vector[None]
        y = Observed(at.observed(block).columns, block.weights)
        return float(self.likelihood.loss(at.eta(point, block), y, at.extras(point))[0]) / y.count

    def forecast(self, belief: Belief, level: float | None) -> forecasts.Forecast:
        likelihood, at, classes = self.likelihood, self.predictor, self.likelihood.classes
        if self.response is None:
            return responses.Score(belief, level, "the item's score", at)
        if likelihood.predictor_shape and self.probabilistic:
            return super().forecast(belief, level)
        if likelihood.predictor_shape:
            meaning = "the best class's score less the runner-up's"
            return forecasts.Winner(belief, level, meaning, self.scores, len(classes))
        if not self.probabilistic:
            return responses.Score(belief, level, f"the score, positive for {classes[1]!r}", at)
        if "cutpoints" in self.layout.dims:
            return forecasts.Rank(belief, level, "the expected class", self.probabilities, classes)
        if classes:
            return responses.Event(belief, level, f"the probability of {classes[1]!r}", at)
        if self.hazards and self.hazards.baseline:
            meaning = "the hazard, relative to the training rows' mean features"
            return survival.RelativeHazard(belief, level, meaning, self.hazards)
        if self.hazards:
            return survival.Lifetime(belief, level, "the expected time", at, self.hazards)
        if likelihood.location:
            return responses.Location(belief, level, "the predictor", at)
        return responses.Simulated(belief, level, "the expected response", at)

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

    def percentiles(self, vector: Array, block: Block, rng: np.random.Generator) -> Array:
        if self.likelihood.classes:
            return super().percentiles(vector, block, rng)
        if self.hazards:
            return self.hazards.percentiles(vector, block, rng)
        if self.likelihood.location:
            return percentiles.of_noise(self.predictor, vector[None], block)
        return percentiles.by_simulation(self.predictor, vector[None], block, rng)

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

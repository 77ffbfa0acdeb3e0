"""The interface through which fits, decisions, scores, plots and files see any model."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Literal, Self

import numpy as np

from bayeslin._utils.arguments import check_choice
from bayeslin._utils.arrays import Array
from bayeslin.data import encoders
from bayeslin.data.formula.group_coding import Unseen
from bayeslin.data.frames.conversion import Frame
from bayeslin.data.frames.table import Encoder
from bayeslin.errors import SpecError
from bayeslin.likelihoods import support
from bayeslin.objective.layout import Layout
from bayeslin.objective.problem import Problem
from bayeslin.postfit.predict import forecasts, pit_residuals
from bayeslin.postfit.predict.new_rows import Block, NewRows
from bayeslin.postfit.predict.parameter_distribution import ParameterDistribution
from bayeslin.postfit.predict.retained_rows import RetainedRows
from bayeslin.spec import ARRAY

# What is read beside the features: what the predictor needs, what a new observation needs too, or
# also the response, its weights and its censoring.
Need = Literal["predictor", "observation", "everything"]

# What `groups=` takes: the encoder's rule for unseen levels, and whether they are averaged over.
GROUPS: dict[str, tuple[Unseen, bool]] = {
    "known": ("refuse", False),
    "new": ("all", True),
    "either": ("allow", True),
    "zero": ("all", False),
}


@dataclass(frozen=True, eq=False)
class ModelInfo:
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
    retained
        The training rows as they were given, unless the fit was loaded.
    indicators
        The numeric variables that are 0 or 1 in every training row, once `with_training`. None if
        that is not known.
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
    retained: RetainedRows | None = field(default=None, kw_only=True)
    indicators: tuple[str, ...] | None = field(default=None, kw_only=True)

    kind: ClassVar[str]
    why_no_rows: ClassVar[str] = "Its model keeps only sufficient statistics."
    registry: ClassVar[dict[str, type["ModelInfo"]]] = {}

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
        raise NotImplementedError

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

    @property
    def has_mean(self) -> bool:
        """Whether every prediction is known to have a posterior mean, as a probability has."""
        return True

    @property
    def mean_needs(self) -> Need:
        """What must be read of a row for the outcome that effects are measured on."""
        return "predictor"

    def predicted(self, response: str | None) -> Self:
        """Return the model of the "latent" or the "observed" response, or of the default one."""
        check_choice("response", response or "latent", ("latent", "observed"))
        return self

    def of_extra(self, extra: str | None) -> Self:
        """Return the model that predicts an extra which has a formula, or else the response."""
        if extra is not None:
            raise SpecError(f"'{extra}' has no formula in this model. Any estimate is in `extras`.")
        return self

    def for_groups(self, groups: str) -> Self:
        """Return the model that takes new rows' groups as "known", "new", "either" or "zero"."""
        check_choice("groups", groups, list(GROUPS))
        return self

    def for_forecasts(self, problem: Problem | None, vector: Array) -> Self:
        """Return the model info with what `forecast` needs to know of the problem."""
        return self

    def with_training(self, problem: Problem | None) -> Self:
        """Return the model info with what effects and decisions need of the training rows."""
        return self

    def roles(self, need: Need) -> dict[str, str | None]:
        """Return the column or expression for each role. One that is None may be given, or not."""
        raise NotImplementedError

    def read(self, new: Any, arrays: Mapping[str, Any], need: Need = "predictor") -> NewRows:
        """Return new rows with the roles that are needed, which `arrays` supply or override."""
        known = [*self.roles("everything"), *["response"] * (self.formula is None)]
        for role in arrays:
            check_choice("keyword", role, known)
        wanted = self.roles(need) | {"response": None}
        roles = {role: arrays.get(role, source) for role, source in wanted.items()}
        for role, source in roles.items():
            if isinstance(source, str) and source == ARRAY:
                raise SpecError(
                    f"The model's '{role}' was an array, so pass the new rows' too: {role}=..."
                )
        given = {role: source for role, source in roles.items() if source is not None}
        return NewRows(self.encoder, new, given, response=need == "everything")

    def training_column(self, name: str) -> Any:
        """Return any column of the training frame, on the rows that the model used."""
        if self.retained is None or self.retained.source is None:
            raise SpecError(
                f"This fit has no frame in which to find the column '{name}'. Pass its values."
            )
        frame, arrays = self.retained.source
        return Frame(frame)[name][self.read(frame, arrays, "everything").table().kept]

    def probabilities(self, vectors: Array, block: Block) -> Array:
        """Return (points, classes, rows) probabilities at (points, entries) vectors."""
        raise NotImplementedError

    def probabilities_at(self, vectors: Array, block: Block) -> Array:
        """Return them at these very vectors, even if `probabilities` has an exact average."""
        return self.probabilities(vectors, block)

    def scores(self, vectors: Array, block: Block) -> Array:
        """Return (points, classes, rows) margins, if the model is not `probabilistic`."""
        raise NotImplementedError

    def log_density(self, vectors: Array, block: Block) -> Array:
        """Return log p(response | features), as (points, rows)."""
        raise NotImplementedError

    def joint_loss(self, vector: Array, block: Block) -> float:
        """Return the loss per row of a model that ties the rows together."""
        raise NotImplementedError

    def forecast(
        self, distribution: ParameterDistribution, level: float | None
    ) -> forecasts.Forecast:
        """Return what `predict` computes."""
        return forecasts.Winner.of(self, distribution, level, forecasts.LIKELIEST)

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

    def pit_residuals(self, vector: Array, block: Block, rng: np.random.Generator) -> Array:
        """Return P(Y <= y) for each row, drawn evenly from its range where y has mass."""
        truth = support.codes(block.response, self.classes)
        return pit_residuals.of_classes(self.probabilities(vector[None], block)[0], truth, rng)

    def to_dict(self) -> dict[str, Any]:
        """Return the model info as JSON values."""
        plain = {name: getattr(self, name) for name in _SAVED}
        parts = {"layout": self.layout.to_dict(), "encoder": self.encoder.to_dict()}
        return {"kind": self.kind, "indicators": self.indicators} | plain | parts

    @classmethod
    def restore(cls, plain: Mapping[str, Any]) -> dict[str, Any]:
        """Return the value of each field, from what `to_dict` gave."""
        indicators = plain.get("indicators")
        return {name: plain[name] for name in _SAVED} | {
            "indicators": None if indicators is None else tuple(indicators),
            "layout": Layout.from_dict(plain["layout"]),
            "encoder": encoders.from_dict(plain["encoder"]),
            "remarks": tuple(plain["remarks"]),
        }

    @staticmethod
    def from_dict(plain: Mapping[str, Any]) -> "ModelInfo":
        """Undo `to_dict`, for any kind of model."""
        cls = ModelInfo.registry[plain["kind"]]
        return cls(**cls.restore(plain))


_SAVED = [item.name for item in fields(ModelInfo) if not item.kw_only]

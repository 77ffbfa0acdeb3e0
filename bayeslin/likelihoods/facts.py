"""What a likelihood declares of itself, which solvers and samplers ask instead of its name."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Literal, Self, TypeAlias

import numpy as np

from bayeslin._utils.choice import Choice
from bayeslin.likelihoods.predicts import Predicts

Extras: TypeAlias = Mapping[str, Any]


@dataclass(frozen=True)
class Extra:
    """A parameter other than the coefficients.

    Attributes
    ----------
    name
        Its name, which is also that of the likelihood's field that can fix it.
    support
        A "positive" extra is solved for on the log scale. A "non-negative" one is solved for as it
        is, and may end at 0. So is a "share", which also stays below 1 and is uniform a priori.
        "ordered" thresholds on the predictor's scale replace the intercept. A "real" one is
        unbounded.
    size
        How many numbers it holds.
    is_scale
        Whether it is the scale of the residuals, in the response's units.
    default_prior
        Its prior unless ``prior_on`` names it.
    lowest
        Where a "share" starts. It stays below this plus 1.
    straight_ridge
        Whether the coefficients move in proportion to it however large it grows.
    """

    name: str
    support: Literal["positive", "non-negative", "share", "ordered", "real"] = "positive"
    size: int = 1
    is_scale: bool = False
    default_prior: Any = "uniform"
    lowest: float = 0.0
    straight_ridge: bool = False


@dataclass(frozen=True)
class Ratio:
    """What the exponential of a coefficient is called, and what it multiplies."""

    name: str
    multiplies: str


@dataclass(frozen=True, repr=False)
class Facts(Choice):
    """The part of `Likelihood` that needs no data: its shape, its parameters and its words."""

    independent_rows: ClassVar[bool] = True
    quadratic: ClassVar[bool] = False  # The loss is precision (y - eta)² / (2 sigma²) + log sigma.
    piecewise_linear: ClassVar[bool] = False  # `pieces` is defined.
    location: ClassVar[bool] = False  # The density is that of y - eta, in the response's units.
    is_density: ClassVar[bool] = True  # False for a loss that only looks like a negative log.
    discrete: ClassVar[bool] = False
    classifies: ClassVar[bool] = False  # The response is a label, and never a number.
    has_zeros: ClassVar[bool] = False  # An otherwise continuous response can be exactly 0.
    has_intercept: ClassVar[bool] = True
    non_negative: ClassVar[bool] = False  # Coefficients and features are bounded below by zero.
    counts_successes: ClassVar[bool] = False  # The response sums independent, like trials.
    support: ClassVar[tuple[float, float]] = (-np.inf, np.inf)  # The ends of the response's range.

    predicts: ClassVar[Predicts]
    links: ClassVar[tuple[str, ...]] = ()  # The choices of a link to the mean, the default first.
    predictor_range: ClassVar[tuple[float, float]] = (-np.inf, np.inf)  # Where eta may lie.
    parameters: ClassVar[tuple[Extra, ...]] = ()
    special_cases: ClassVar[Mapping[str, Extras]] = {}  # The families that these extras make it.
    role_fields: ClassVar[tuple[str, ...]] = ()  # The fields that name a column of the data.
    separation: ClassVar[str] = "the likelihood rises without limit"  # Words for `recession`.

    def _state(self, **facts: Any) -> None:
        """Set facts that are usually a class's own, where they follow from the parameters."""
        for fact, value in facts.items():
            object.__setattr__(self, fact, value)

    @property
    def title(self) -> str:
        """The statistical name of the model under a flat prior."""
        raise NotImplementedError

    @property
    def loss_text(self) -> str:
        """One row's loss, in symbols."""
        raise NotImplementedError

    @property
    def remarks(self) -> tuple[str, ...]:
        """What a reader must know to interpret the coefficients, such as the modelled event."""
        return ()

    @property
    def ratio(self) -> Ratio | None:
        """What the exponential of a coefficient means, if anything."""
        return None

    @property
    def measure(self) -> str:
        """What the likelihood is made of. Only likelihoods of one measure can be compared."""
        if not self.independent_rows:
            return "a partial likelihood"
        if self.discrete:
            return "probabilities"
        return "probabilities of zeros, and densities" if self.has_zeros else "densities"

    @property
    def convex(self) -> bool:
        """Whether the loss is known to be convex in the predictor."""
        return False

    @property
    def averaged(self) -> Self:
        """A stand-in with the expected second derivative if the true one jumps, and else itself."""
        return self

    @property
    def ranks(self) -> bool:
        """Whether it can rank from pairs: swapping the classes only flips the predictor's sign."""
        return False

    @property
    def classes(self) -> tuple[Any, ...]:
        """The labels of a classifier's classes, once bound. Empty for any other family."""
        return ()

    @property
    def fitted_classes(self) -> tuple[Any, ...]:
        """The `classes` that have rows. Predictors and cutpoints belong to these alone."""
        return self.classes

    @property
    def predictor_shape(self) -> tuple[int, ...]:
        """(K,) if there is one predictor a class, else ()."""
        return ()

    @property
    def reference_class(self) -> int:
        """The predictor that the others are reported against, where there are several."""
        return 0

    @property
    def extras(self) -> tuple[Extra, ...]:
        """The extras that are estimated: those that were not given a number."""
        return tuple(extra for extra in self.parameters if extra.name not in self.fixed)

    @cached_property
    def fixed(self) -> dict[str, float]:
        """The extras that were given a number."""
        given = {extra.name: getattr(self, extra.name, None) for extra in self.parameters}
        return {name: float(at) for name, at in given.items() if not isinstance(at, str | None)}

    @property
    def roles(self) -> dict[str, Any]:
        """The other columns that the likelihood reads, by role."""
        given = {role: getattr(self, role) for role in self.role_fields}
        return {role: column for role, column in given.items() if column is not None}

    @property
    def prediction_roles(self) -> tuple[str, ...]:
        """The roles that `conditions` reads, for `mean` and `simulate`."""
        return tuple(role for role in self.roles if role in ("trials", "precision"))

    @property
    def tail_power(self) -> float:
        """The a for which a row's likelihood falls as |eta|^-a when A d < 0; inf if faster."""
        return np.inf

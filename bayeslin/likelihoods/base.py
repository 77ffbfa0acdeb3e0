"""The interface of a likelihood: a function of the linear predictor and of a few extras.

Shapes. Rows run along the last axis, and any leading axes are a batch of parameter values:
``eta`` is (..., rows), or (..., K, rows) with K predictors, and each extra is (..., size), so
that a scalar extra broadcasts against the rows. Second derivatives are asked at one point only.
A scalar extra may also hold one value for each row, as (..., rows), in every method that gives one
result a row.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from bayeslin._utils.arguments import check_choice
from bayeslin._utils.arrays import Array, Tensor
from bayeslin._utils.choice import Choice
from bayeslin.data.design.rows import Observed
from bayeslin.data.frames.table import Encoder
from bayeslin.errors import SpecError
from bayeslin.likelihoods import jets
from bayeslin.likelihoods.curvature import Curvature, by_row
from bayeslin.likelihoods.information import Information, unsuitable
from bayeslin.likelihoods.jets import Jet
from bayeslin.likelihoods.predicts import Predicts

if TYPE_CHECKING:
    from bayeslin.likelihoods.submodel import Submodel

Extras: TypeAlias = Mapping[str, Any]
Roles: TypeAlias = Mapping[str, pd.Series]
Score: TypeAlias = dict[str, Array]
Hessian: TypeAlias = dict[tuple[str, str], Array]
RowExpansion: TypeAlias = tuple[Array, Score, Hessian]

# The parameters that any family takes, and that put it inside a wrapper.
CENSORING = ("censor_below", "censor_above", "interval_end")
TRUNCATION = ("truncate_below", "truncate_above")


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


@dataclass(frozen=True)
class SecondOrder:
    """Second derivatives of the summed loss. A pair that is left out is zero.

    Attributes
    ----------
    predictor
        Between entries of the predictor.
    cross
        Between each extra and the predictor: (size, *eta.shape).
    extras
        Between two extras, each pair once: (size, size).
    """

    predictor: Curvature
    cross: Mapping[str, Array] = field(default_factory=dict)
    extras: Mapping[tuple[str, str], Array] = field(default_factory=dict)


@dataclass(frozen=True)
class Pieces:
    """A piecewise-linear loss: row i costs sum_g max_j (slopes[g,j,:,i] . eta_i + levels[g,j,i]).

    If the likelihood has a scale, the loss is this divided by the scale, plus the scale's log.
    """

    slopes: Array
    levels: Array


class _Constructed(type):
    """Lets a class decide what calling it returns, so that a family can come back wrapped."""

    def __call__(cls, /, *given: Any, **named: Any) -> Any:
        return cls.construct(*given, **named)  # type: ignore[attr-defined]


@dataclass(frozen=True, repr=False)
class Likelihood(Choice, metaclass=_Constructed):
    """Base class of the likelihoods. A subclass is a frozen dataclass of the user's parameters.

    A family with independent rows defines `observe`, `start`, `log_density`, `score`, `mean`,
    `simulate`, one of `hessian` and `row_expansion`, and one of `pymc_distribution` and
    `pymc_log_density`. One that derives from `FromJet` defines `jet` for the density and all its
    derivatives.
    """

    kind: ClassVar[str] = "likelihood"
    registry: ClassVar[dict[str, Any]] = {}
    aliases: ClassVar[Mapping[str, str]] = {
        "normal": "'gaussian'",
        "t": "'student'",
        "logistic": "'bernoulli'",
        "logit": "'bernoulli'",
        "probit": "{'name': 'bernoulli', 'link': 'probit'}",
        "multinomial": "'softmax'",
        "categorical": "'softmax'",
        "quantile": "{'name': 'laplace', 'quantile': ...}",
        "svm": "'hinge'",
    }

    # Facts, which solvers and samplers ask about instead of asking for the family.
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

    @classmethod
    def parse(cls, value: object) -> Any:
        if isinstance(value, Mapping) and value.get("name") == "custom":
            from bayeslin.likelihoods import custom  # It derives from this class.

            return custom.from_dict(value)
        return super().parse(value)

    @classmethod
    def is_formula(cls, name: str, value: object) -> bool:
        """Tell whether a parameter is given as a formula. In most roles, "~" means "not"."""
        if not isinstance(value, str) or "~" not in value:
            return False
        extras = cls.parameters if isinstance(cls.parameters, tuple) else ()
        return name in (*(extra.name for extra in extras), "precision")

    @classmethod
    def construct(cls, /, *given: Any, **named: Any) -> "Likelihood":
        """Return the family, inside the wrappers that any limits, link or formulas call for."""
        wrapping = [*CENSORING, *TRUNCATION, *(["link"] if cls.links else [])]
        for name in named:
            known = [*(field.name for field in fields(cls)), *wrapping]
            check_choice(f"{cls.name} {cls.kind} parameter", name, known)
        if any(cls.is_formula(*each) for each in named.items()):
            from bayeslin.likelihoods.modelled import with_formulas

            return with_formulas(cls, given, named)
        settings = {name: at for name in wrapping if (at := named.pop(name, None)) is not None}
        family: Likelihood = type.__call__(cls, *given, **named)
        if not settings:
            return family
        from bayeslin.likelihoods.modifiers import modified  # The wrappers derive from this class.

        return modified(family, settings)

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
    def ranks(self) -> bool:
        """Whether it can rank from pairs: swapping the classes only flips the predictor's sign."""
        return False

    @property
    def pilots(self) -> tuple["Likelihood", ...]:
        """Easier likelihoods on the same columns, whose fits are good starts for this one."""
        return ()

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

    @property
    def submodels(self) -> tuple["Submodel", ...]:
        """The linear model of each extra that has a formula."""
        return ()

    @property
    def unmodelled(self) -> "Likelihood":
        """The likelihood that takes each modelled extra's own values, and not its coefficients."""
        return self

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

    def predicted(self, response: str | None = None) -> "Likelihood":
        """Return the likelihood of the "latent" or the "observed" response, or of the default one.

        They differ only under censoring or truncation.
        """
        check_choice("response", response or "latent", ("latent", "observed"))
        return self

    def predicted_text(self, response: str | None = None) -> str:
        """Return "latent" or "observed", whichever `predicted` gives, or "" if they are one."""
        return ""

    def bind(self, response: pd.Series) -> Self:
        """Return the likelihood with what it learns from the response's distinct values."""
        return self

    def encoded_by(self, encoder: Encoder) -> Self:
        """Return the likelihood with the columns that the encoder gives any `submodels`."""
        return self

    def from_reported(self, blocks: Mapping[str, Array]) -> dict[str, Any]:
        """Return all the extras, given the named blocks of some reported vectors."""
        return self.fixed | {extra.name: blocks[extra.name] for extra in self.extras}

    def observe(self, response: pd.Series, roles: Roles) -> dict[str, Array]:
        """Check the response against the support; return it as "y", beside `conditions`."""
        raise NotImplementedError

    def conditions(self, roles: Roles) -> dict[str, Array]:
        """Check and return the columns that `mean` and `simulate` read."""
        return {}

    def start(self, y: Observed) -> tuple[Any, Extras]:
        """Return a rough constant predictor and rough extras for the model with no features."""
        raise NotImplementedError

    def predictor_unit(self, y: Observed) -> float:
        """Return a typical size of the predictor: 1 for a log or a logit.

        For a `location` it is in sds of the recorded response, which limits can make too small.
        """
        return 1.0

    def level_shifts(self, y: Observed) -> dict[str, float]:
        """Return, for each estimated extra that adds to the predictor, its typical multiplier."""
        return {}

    def log_density(self, eta: Array, y: Observed, extras: Extras) -> Array:
        """Return log p(y_i | eta_i) for each row, unweighted, with every constant."""
        raise NotImplementedError

    def paired_log_density(self, eta: Array, y: Observed, estimated: Extras) -> Array:
        """Return `log_density` where each row has its own estimated extras, as (rows, size)."""
        own = {name: values[:, 0] for name, values in estimated.items()}
        return self.log_density(eta, y, self.fixed | own)

    def shifted_totals(self, eta: Array, shifts: Array, y: Observed, extras: Extras) -> Array:
        """Return the log likelihood of each level's rows, with each of some shifts added to eta.

        `eta` is (points, rows), and `shifts` and the result are (shifts, points, levels). The
        levels have equally many rows, and row i is of level i mod levels.
        """
        by_level = eta.reshape(len(eta), -1, shifts.shape[-1]) + shifts[:, :, None]
        each = self.log_density(by_level.reshape(len(shifts), *eta.shape), y, extras)
        return y.weigh(each).reshape(by_level.shape).sum(axis=2)

    def score(self, eta: Array, y: Observed, extras: Extras) -> Score:
        """Return each row's derivative of `log_density` in "eta" and in each estimated extra."""
        raise NotImplementedError

    def hessian(self, eta: Array, y: Observed, extras: Extras) -> Hessian:
        """Return each row's second derivatives, by pair of names, with "eta" first in a pair."""
        if type(self).row_expansion is Likelihood.row_expansion:
            raise NotImplementedError
        return self.row_expansion(eta, y, extras)[2]

    def row_expansion(self, eta: Array, y: Observed, extras: Extras) -> RowExpansion:
        """Return `log_density`, `score` and `hessian`. A family overrides it to share work."""
        at = eta, y, extras
        return self.log_density(*at), self.score(*at), self.hessian(*at)

    def jet(self, eta: Array, y: Observed, extras: Extras, order: int) -> Jet:
        """Return `log_density` with its derivatives up to an order, for a wrapper to build on."""
        if order == 0:
            return Jet(self.log_density(eta, y, extras))
        hessian: Hessian = {}
        if order == 1:
            value, score = self.log_density(eta, y, extras), self.score(eta, y, extras)
        else:
            value, score, hessian = self.row_expansion(eta, y, extras)
        first = {name: at for name, at in score.items() if name in self._variable_names}
        second = {(min(p), max(p)): at for p, at in hessian.items() if first.keys() >= set(p)}
        return Jet(value, first, None if order == 1 else second)

    def variables(self, eta: Array, extras: Extras, order: int) -> list[Jet]:
        """Return the predictor and each of `parameters` as jets. The fixed ones are constants."""
        own = [(extra.name, extra.name not in self.fixed) for extra in self.parameters]
        others = (Jet.variable(name, extras[name], order * varies) for name, varies in own)
        return [Jet.variable("eta", eta, order), *others]

    @property
    def _variable_names(self) -> list[str]:
        return ["eta", *(extra.name for extra in self.extras)]

    def loss(self, eta: Array, y: Observed, extras: Extras) -> Array:
        """Return the weighted sum of the negative log densities."""
        return -y.total(self.log_density(eta, y, extras))

    def first_order(self, eta: Array, y: Observed, extras: Extras) -> Score:
        """Return the gradient of `loss`: in the shape of `eta`, and of each extra."""
        return _summed_score(self.score(eta, y, extras), y)

    def second_order(self, eta: Array, y: Observed, extras: Extras) -> SecondOrder:
        """Return the second derivatives of `loss`."""
        return self.expansion(eta, y, extras)[2]

    def expansion(
        self, eta: Array, y: Observed, extras: Extras
    ) -> tuple[Array, Score, SecondOrder]:
        """Return `loss`, `first_order` and `second_order` at one point, from shared work."""
        log_density, score, hessian = self.row_expansion(eta, y, extras)
        return -y.total(log_density), _summed_score(score, y), _summed_hessian(hessian, y)

    def pieces(self, y: Observed) -> Pieces:
        """Return the linear pieces of a piecewise-linear loss."""
        raise NotImplementedError

    def recession(self, y: Observed) -> sparse.csr_array | None:
        """Return A such that the loss never rises along a direction d exactly when A d >= 0.

        d holds the change in the flattened predictor, and then, if A is wider, in the extras. None
        means that every change in the predictor raises the loss in the end.
        """
        return None

    @property
    def tail_power(self) -> float:
        """The a for which a row's likelihood falls as |eta|^-a when A d < 0; inf if faster."""
        return np.inf

    def spare_rows(self, y: Observed) -> Array | None:
        """Mark the rows whose likelihood falls as 1/extra when the extra grows, if any do.

        Under a flat prior on the extra, each flat coefficient uses up one such row, and more than
        one must be left for the posterior to be proper.
        """
        return None

    def confining_rows(self, y: Observed) -> Array | None:
        """Mark the rows that can confine a flat coefficient, if the others' loss is bounded."""
        return None

    def se_factor(self, eta: Array, y: Observed, rank: int, extras: Extras) -> float:
        """Return what a piecewise-linear loss's model-based standard errors are multiplied by."""
        return np.nan

    def information(self) -> Information:
        """Return a row's expected Fisher information, for Jeffreys' prior, or refuse with why."""
        if self.location:
            raise unsuitable()
        reasons = {
            "a loss has no Fisher information": self.piecewise_linear,
            "its information is infinite at the bounds": self.non_negative,
            "its expected information depends on the censoring": "event" in self.role_fields,
            "its information ties the coefficients to its extras": self.extras,
            "it states no Fisher information": True,
        }
        raise unsuitable(next(why for why, holds in reasons.items() if holds))

    def mean(self, eta: Array, y: Observed, extras: Extras) -> Array:
        """Return the expected response of each row."""
        raise SpecError(f"The {self.name} likelihood gives the response no mean.")

    def cdf_bounds(self, eta: Array, y: Observed, extras: Extras) -> tuple[Array, Array] | None:
        """Return P(Y < what was seen) and P(Y <= what was seen), or None if they are not known."""
        return None

    def log_probabilities(self, eta: Array, extras: Extras) -> Array:
        """Return the log probability of each of `classes`, as (..., classes, rows)."""
        raise SpecError(f"The {self.name} likelihood gives no class probabilities.")

    def probabilities(self, eta: Array, extras: Extras) -> Array:
        """Return the exponential of `log_probabilities`, which a family may have a shortcut to."""
        return np.exp(self.log_probabilities(eta, extras))

    def simulate(self, rng: np.random.Generator, eta: Array, y: Observed, extras: Extras) -> Array:
        """Draw one response for each row, coded as `observe` codes it."""
        raise SpecError(
            f"The {self.name} likelihood is no distribution of the response to draw from."
        )

    def pymc_distribution(
        self, eta: Tensor, y: Observed, extras: Extras
    ) -> tuple[Any, dict[str, Any]] | None:
        """Return PyMC's own distribution and its arguments, if one is exact far into the tails."""
        return None

    def pymc_log_density(self, value: Tensor, eta: Tensor, y: Observed, extras: Extras) -> Tensor:
        """Return `log_density` as a PyTensor graph. Scalar extras are scalars here."""
        import pymc as pm

        native = self.pymc_distribution(eta, y, extras)
        if native is None:
            raise NotImplementedError
        return pm.logp(native[0].dist(**native[1]), value)

    def pymc_loss(self, eta: Tensor, y: Observed, extras: Extras) -> Tensor:
        """Return `loss` as a PyTensor graph."""
        return -y.weigh(self.pymc_log_density(y["y"], eta, y, extras)).sum()


@dataclass(frozen=True, repr=False)
class FromJet(Likelihood):
    """A likelihood whose `jet` gives its density and all its derivatives."""

    def jet(self, eta: Array, y: Observed, extras: Extras, order: int) -> Jet:
        raise NotImplementedError

    def log_density(self, eta: Array, y: Observed, extras: Extras) -> Array:
        return self.jet(eta, y, extras, 0).value

    def score(self, eta: Array, y: Observed, extras: Extras) -> Score:
        return jets.unpacked(self.jet(eta, y, extras, 1), self._variable_names)[0]

    def row_expansion(self, eta: Array, y: Observed, extras: Extras) -> RowExpansion:
        jet = self.jet(eta, y, extras, 2)
        return jet.value, *jets.unpacked(jet, self._variable_names)


def _summed_score(score: Score, y: Observed) -> Score:
    return {
        name: -y.weigh(term) if name == "eta" else -y.total(term)[..., None]
        for name, term in score.items()
    }


def _summed_hessian(hessian: Hessian, y: Observed) -> SecondOrder:
    terms = {pair: -y.weigh(term) for pair, term in hessian.items()}
    predictor = by_row(terms.pop(("eta", "eta")))
    cross = {b: term[None] for (a, b), term in terms.items() if a == "eta"}
    between = {pair: term.sum().reshape(1, 1) for pair, term in terms.items() if "eta" not in pair}
    return SecondOrder(predictor, cross, between)

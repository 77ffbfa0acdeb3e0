"""The interface of a likelihood: a function of the linear predictor and of a few extras.

It has three parts. `facts.py` has what a family declares, and `derivatives.py` its density, with
the shapes of the arrays. Here it is parsed, bound to a response, checked for an estimate, used to
predict, and written in PyMC. A family imports all that it needs from this module.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from bayeslin._utils.arguments import check_choice
from bayeslin._utils.arrays import Array, Tensor
from bayeslin.data.design.rows import Observed
from bayeslin.data.frames.table import Encoder
from bayeslin.errors import SpecError
from bayeslin.likelihoods import jets
from bayeslin.likelihoods.derivatives import Differentiable, summed_score
from bayeslin.likelihoods.derivatives import Hessian as Hessian
from bayeslin.likelihoods.derivatives import RowExpansion as RowExpansion
from bayeslin.likelihoods.derivatives import Score as Score
from bayeslin.likelihoods.derivatives import SecondOrder as SecondOrder
from bayeslin.likelihoods.facts import Extra as Extra
from bayeslin.likelihoods.facts import Extras as Extras
from bayeslin.likelihoods.facts import Ratio as Ratio
from bayeslin.likelihoods.information import Information, unsuitable
from bayeslin.likelihoods.jets import Jet

if TYPE_CHECKING:
    from bayeslin.likelihoods.submodel import Submodel

Roles: TypeAlias = Mapping[str, pd.Series]

# The parameters that any family takes, and that put it inside a wrapper.
CENSORING = ("censor_below", "censor_above", "interval_end")
TRUNCATION = ("truncate_below", "truncate_above")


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
class Likelihood(Differentiable, metaclass=_Constructed):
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

    @property
    def pilots(self) -> tuple["Likelihood", ...]:
        """Easier likelihoods on the same columns, whose fits are good starts for this one."""
        return ()

    @property
    def submodels(self) -> tuple["Submodel", ...]:
        """The linear model of each extra that has a formula."""
        return ()

    @property
    def unmodelled(self) -> "Likelihood":
        """The likelihood that takes each modelled extra's own values, and not its coefficients."""
        return self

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

    def pieces(self, y: Observed) -> Pieces:
        """Return the linear pieces of a piecewise-linear loss."""
        raise NotImplementedError

    def recession(self, y: Observed) -> sparse.csr_array | None:
        """Return A such that the loss never rises along a direction d exactly when A d >= 0.

        d holds the change in the flattened predictor, and then, if A is wider, in the extras. None
        means that every change in the predictor raises the loss in the end.
        """
        return None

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

    def loss_and_first_order(self, eta: Array, y: Observed, extras: Extras) -> tuple[Array, Score]:
        jet = self.jet(eta, y, extras, 1)
        return -y.total(jet.value), summed_score(jets.unpacked(jet, self._variable_names)[0], y)

    def row_expansion(self, eta: Array, y: Observed, extras: Extras) -> RowExpansion:
        jet = self.jet(eta, y, extras, 2)
        return jet.value, *jets.unpacked(jet, self._variable_names)

"""The priors that a user gives to a generative model."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self, TypeVar

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin._utils.choice import Choice
from bayeslin.errors import SpecError, listing
from bayeslin.priors.base import Prior

_GREEK = {"alpha": "a", "beta": "b"}  # What textbooks and PyMC call a Beta's parameters.


@dataclass(frozen=True, repr=False)
class ConjugatePrior(Choice):
    """A prior under which the posterior has a closed form."""

    kind: ClassVar[str] = "prior"
    registry: ClassVar[dict[str, Any]] = {}
    aliases: ClassVar[Mapping[str, str]] = {"gaussian": "'normal-inverse-wishart'"}

    @classmethod
    def parse(cls, value: object) -> Self:
        """Return the typed prior that a name, a dict, PyMC's Beta or a prior stands for.

        Parameters
        ----------
        value
            The prior. In a dict, a Beta's `a` and `b` may be called "alpha" and "beta".

        Returns
        -------
        ConjugatePrior
            The prior, with its parameters checked.

        Examples
        --------
        >>> bl.generative.Beta.parse({"name": "beta", "alpha": 3, "beta": 4})
        Beta(a=3, b=4)
        """
        if type(value).__module__.startswith("pytensor."):
            stated = Prior.parse(value).to_dict()
            name = stated.pop("distribution", stated["name"])
            value = stated | {"name": name.lower()}
        if isinstance(value, Mapping) and value.get("name") == Beta.name:
            renamed = {_GREEK.get(key, key): item for key, item in value.items()}
            value = renamed if len(renamed) == len(value) else value
        if not isinstance(value, str | Mapping | type | cls):
            raise SpecError(
                "This model's prior is a name, an object from bl.generative, or a dict such as "
                f"{{'name': 'beta', 'a': 2, 'b': 2}}, not {value!r}."
            )
        return super().parse(value)


@dataclass(frozen=True, repr=False)
class Flat(ConjugatePrior):
    """Flat on probabilities, means and covariances, so that the MAP is the MLE."""

    name: ClassVar[str] = "uniform"


@dataclass(frozen=True, repr=False)
class Beta(ConjugatePrior):
    """Beta(a, b) on the probability of a 1. If a = b, it is `Dirichlet` on longer tables too.

    Parameters
    ----------
    a, b
        The MAP adds a - 1 to the count of ones, and b - 1 to that of zeros.

    Examples
    --------
    >>> mail = {"label": ["ham", "ham", "spam", "spam"], "offer": [0, 0, 1, 1]}
    >>> model = bl.NaiveBayes("label ~ offer", mail, prior=bl.generative.Beta(2, 3))
    >>> model.map().coef.loc["offer"].round(2).to_dict()
    {'ham': 0.2, 'spam': 0.6}
    """

    a: float = 2
    b: float = 2

    name: ClassVar[str] = "beta"

    def __post_init__(self) -> None:
        self._check_number("a", above=0)
        self._check_number("b", above=0)


@dataclass(frozen=True, repr=False)
class Dirichlet(ConjugatePrior):
    """Dirichlet(alpha, ..., alpha) on probabilities.

    Parameters
    ----------
    alpha
        The MAP adds alpha - 1 to each count.

    Examples
    --------
    >>> mail = {"label": ["ham", "ham", "spam", "spam"], "offer": [0, 0, 1, 1]}
    >>> model = bl.NaiveBayes("label ~ offer", mail, prior=bl.generative.Dirichlet(2))
    >>> model.map().coef.loc["offer"].round(2).to_dict()
    {'ham': 0.25, 'spam': 0.75}
    """

    alpha: float = 2

    name: ClassVar[str] = "dirichlet"

    def __post_init__(self) -> None:
        self._check_number("alpha", above=0)


@dataclass(frozen=True, repr=False)
class NormalInverseWishart(ConjugatePrior):
    """Σ ~ InverseWishart(nu, scale² I), and each class's mean ~ Normal(mean, Σ / kappa).

    Parameters
    ----------
    mean
        By default each feature's own mean.
    kappa
        How many rows the prior on a mean is worth. By default it is a hundredth of the smallest
        share of a feature's variance that lies within classes.
    nu
        By default d + 2, for d features that share a covariance, which makes scale² the prior mean
        of a variance.
    scale
        By default each feature's sd within classes.

    Examples
    --------
    >>> heights = {"sex": ["f", "f", "m", "m"], "cm": [160, 170, 174, 184]}
    >>> prior = bl.generative.NormalInverseWishart(mean=171, kappa=2)
    >>> bl.LDA("sex ~ cm", heights, prior=prior).map().coef.loc["cm"].to_dict()
    {'f': 168.0, 'm': 175.0}
    """

    mean: float | None = None
    kappa: float | None = None
    nu: float | None = None
    scale: float | None = None

    name: ClassVar[str] = "normal-inverse-wishart"

    def __post_init__(self) -> None:
        self._check_number("mean", also=[None])
        for parameter in ("kappa", "nu", "scale"):
            self._check_number(parameter, above=0, also=[None])


Kind = TypeVar("Kind", bound=ConjugatePrior)


@dataclass(frozen=True)
class Priors:
    """At most one prior of each kind. A part takes the one that suits it, or else the default."""

    given: tuple[ConjugatePrior, ...]
    _taken: set[ConjugatePrior | None] = field(default_factory=set)

    @classmethod
    def parse(cls, value: Any) -> "Priors":
        """Read None, one prior or a list of them."""
        listed = () if value is None else value if isinstance(value, list | tuple) else [value]
        given = tuple(map(ConjugatePrior.parse, listed))
        if len({prior.name for prior in given}) < len(given):
            raise SpecError(f"Give each kind of prior once, not {listing(p.name for p in given)}.")
        return cls(given)

    def _find(self, kind: type[Kind]) -> Kind | None:
        return next((prior for prior in self.given if isinstance(prior, kind)), None)

    def concentration(self, outcomes: int) -> Array:
        """Return the Dirichlet's parameters for a table. Of two outcomes, the second is the 1."""
        beta, dirichlet, flat = self._find(Beta), self._find(Dirichlet), self._find(Flat)
        if beta and (outcomes == 2 or (dirichlet is None and beta.a == beta.b)):
            self._taken.add(beta)
            return np.array([beta.b] + [beta.a] * (outcomes - 1), float)
        self._taken.add(dirichlet or flat)
        default = Dirichlet(1) if flat else Dirichlet()
        return np.full(outcomes, (dirichlet or default).alpha, float)

    @property
    def normal(self) -> NormalInverseWishart | None:
        """The prior on means and covariances, or None if it is flat."""
        normal, flat = self._find(NormalInverseWishart), self._find(Flat)
        self._taken.add(normal or flat)
        return normal or (None if flat else NormalInverseWishart())

    def require_taken(self, setting: str) -> None:
        """Refuse priors of which no part took any."""
        if self.given and self._taken.isdisjoint(self.given):
            raise SpecError(
                f"The {setting} {listing(prior.name for prior in self.given)} covers nothing in "
                "this model. 'beta' is for two outcomes, 'dirichlet' for any number of them, and "
                "'normal-inverse-wishart' for continuous features. In NaiveBayes, features= says "
                "what the numeric columns are."
            )

"""What the wrappers share: censoring, truncation and links each modify any family that they suit.

Users never name a wrapper. They give its parameters to the family, as in
``Gaussian(censor_below=0)``, and `modifiers.py` stacks the wrappers: the link innermost, then
truncation, then censoring.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from bayeslin._utils.arrays import Array
from bayeslin.data.design.rows import Observed
from bayeslin.errors import SpecError
from bayeslin.likelihoods.base import Extras, FromJet, Likelihood, Ratio, Roles
from bayeslin.likelihoods.distribution import Distribution
from bayeslin.likelihoods.information import Information, unsuitable
from bayeslin.likelihoods.jets import of_rows
from bayeslin.likelihoods.support import limits

# The class-level facts that hold for a wrapped family unless its wrapper restates them.
_KEPT_FACTS = (
    "name",
    "location",
    "discrete",
    "has_zeros",
    "support",
    "rises",
    "predictor_range",
    "levels_off_beyond",
    "parameters",
    "special_cases",
    "separation",
)


@dataclass(frozen=True, repr=False)
class Wrapper(FromJet):
    """A family with a modification. Its other fields are the modification's parameters."""

    family: Distribution

    adjective: ClassVar[str]

    def __new__(cls, /, *_: object, **parameters: object) -> Self:
        """Skip the check of the parameters' names, which the family has made."""
        return object.__new__(cls)

    def __post_init__(self) -> None:
        kept = (fact for fact in _KEPT_FACTS if hasattr(self.family, fact))
        self._state(**{fact: getattr(self.family, fact) for fact in kept})
        self._state(role_fields=self.family.role_fields)

    @classmethod
    def construct(cls, /, *given: Any, **named: Any) -> Likelihood:
        """Pass on the family's parameters, so that `dataclasses.replace` reaches them."""
        own = {field.name: named.pop(field.name) for field in fields(cls) if field.name in named}
        if named:
            own["family"] = replace(own["family"], **named)
        return type.__call__(cls, *given, **own)

    @property
    def settings(self) -> dict[str, Any]:
        """The parameters of the modification that were given."""
        given = {field.name: getattr(self, field.name) for field in fields(self)[1:]}
        return {name: value for name, value in given.items() if value is not None}

    def to_dict(self) -> dict[str, Any]:
        return self.family.to_dict() | self.settings

    def __repr__(self) -> str:
        given = (f"{key}={value!r}" for key, value in self.to_dict().items() if key != "name")
        return f"{self.registry[self.name].__name__}({', '.join(given)})"

    @property
    def title(self) -> str:
        plain = "Gaussian regression" if self.family.quadratic else self.family.title
        return f"{plain}, {self.adjective}"

    @property
    def remarks(self) -> tuple[str, ...]:
        return self.family.remarks

    @property
    def ratio(self) -> Ratio | None:
        return self.family.ratio

    @property
    def averaged(self) -> Self:
        family = self.family.averaged
        return self if family is self.family else replace(self, family=family)

    @cached_property
    def fixed(self) -> dict[str, float]:
        return self.family.fixed

    @property
    def roles(self) -> dict[str, Any]:
        return self.family.roles

    @property
    def prediction_roles(self) -> tuple[str, ...]:
        return self.family.prediction_roles

    @property
    def tail_power(self) -> float:
        return self.family.tail_power

    def observe(self, response: pd.Series, roles: Roles) -> dict[str, Array]:
        return self.family.observe(response, roles)

    def conditions(self, roles: Roles) -> dict[str, Array]:
        return self.family.conditions(roles)

    def start(self, y: Observed) -> tuple[Any, Extras]:
        return self.family.start(y)

    def predictor_unit(self, y: Observed) -> float:
        return self.family.predictor_unit(y)

    def level_shifts(self, y: Observed) -> dict[str, float]:
        return self.family.level_shifts(y)

    def spare_rows(self, y: Observed) -> Array | None:
        return self.family.spare_rows(y)

    def confining_rows(self, y: Observed) -> Array | None:
        return self.family.confining_rows(y)

    def information(self) -> Information:
        raise unsuitable(f"a family that is {self.adjective} states no Fisher information")


@dataclass(frozen=True, repr=False)
class Limited(Wrapper):
    """A wrapper whose parameters are limits on the response: numbers, or columns of them.

    Its last two fields are the lower and the upper limit.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        self._state(role_fields=(*self.role_fields, *self.settings))
        for name, limit in self.settings.items():
            if not isinstance(limit, str) and not hasattr(limit, "__len__"):
                self._check_number(name)
        low, high = self._limit_names
        if {low, high} <= self._numbers.keys() and self._numbers[low] >= self._numbers[high]:
            raise SpecError(f"'{low}' must be less than '{high}', in {self!r}.")
        bottom, top = self.support
        self._state(support=(self._numbers.get(low, bottom), self._numbers.get(high, top)))
        self._state(support=(max(self.support[0], bottom), min(self.support[1], top)))

    @property
    def _limit_names(self) -> list[str]:
        return [field.name for field in fields(self)[-2:]]

    @property
    def _numbers(self) -> dict[str, Any]:
        return {name: at for name, at in self.settings.items() if isinstance(at, Real)}

    @property
    def roles(self) -> dict[str, Any]:
        columns = {name: at for name, at in self.settings.items() if name not in self._numbers}
        return self.family.roles | columns

    @property
    def prediction_roles(self) -> tuple[str, ...]:
        own = (name for name in self._limit_names if name in self.roles)
        return (*self.family.prediction_roles, *own)

    @property
    def pilots(self) -> tuple[Likelihood, ...]:
        return self.family.pilots

    def conditions(self, roles: Roles) -> dict[str, Array]:
        own = {name: limits(roles[name]) for name in self._limit_names if name in self.roles}
        return self.family.conditions(roles) | own

    def limits(self, columns: Mapping[str, Array]) -> tuple[Any, Any]:
        """Return the lower and the upper limit of each row, as they were given."""
        low, high = self._limit_names
        given = {name: columns[name] for name in (low, high) if name in self.roles} | self._numbers
        return given.get(low, -np.inf), given.get(high, np.inf)

    def _limits_text(self, lower: str, upper: str) -> str:
        """Word the limits that were given, each after its own preposition."""
        words = dict(zip(self._limit_names, (lower, upper), strict=True))
        given = self.settings.items()
        return " and ".join(f"{words[name]} {at!r}" for name, at in given if name in words)


@dataclass(frozen=True)
class Subset:
    """Some rows of a block, which a wrapper scores in a way of their own."""

    rows: Array
    y: Observed

    @classmethod
    def of(cls, y: Observed, mask: Array) -> "Subset":
        """Return the rows that a mask marks."""
        rows = np.flatnonzero(mask)
        return cls(rows, y.take(rows))

    def arguments(self, eta: Array, extras: Extras) -> tuple[Array, Observed, Extras]:
        """Return the predictor, the columns and the extras of these rows."""
        own = {name: of_rows(at, self.rows) for name, at in extras.items()}
        return eta[..., self.rows], self.y, own

    def pymc_arguments(self, eta: Any, extras: Extras) -> tuple[Any, Observed, Extras]:
        """Return `arguments` for PyTensor, where an extra that the rows share has no axis."""
        own = {name: at[self.rows] if getattr(at, "ndim", 0) else at for name, at in extras.items()}
        return eta[self.rows], self.y, own

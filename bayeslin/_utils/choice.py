"""What likelihoods and priors have in common: a name, a dict and a typed object for one thing."""

import math
import sys
from collections.abc import Collection, Iterable, Mapping
from dataclasses import MISSING, dataclass, fields
from numbers import Real
from typing import Any, ClassVar, Self

from bayeslin._utils.arguments import check_choice
from bayeslin.errors import SpecError, listing


@dataclass(frozen=True, repr=False)
class Choice:
    """A named, frozen set of parameters. Defining a subclass with a `name` registers it."""

    name: ClassVar[str]
    kind: ClassVar[str]
    registry: ClassVar[dict[str, Any]]
    aliases: ClassVar[Mapping[str, str]] = {}  # Other tools' names, for the error message.

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            cls.registry[cls.name] = cls

    def __new__(cls, /, *_: object, **parameters: object) -> Self:
        """Refuse a misspelt parameter with the nearest right name."""
        for parameter in parameters:
            known = [field.name for field in fields(cls)]
            check_choice(f"{cls.name} {cls.kind} parameter", parameter, known)
        return super().__new__(cls)

    @classmethod
    def parse(cls, value: object) -> Self:
        """Return the typed object that a name, a dict or such an object stands for.

        Parameters
        ----------
        value
            A name, a dict with a "name" and any parameters, or an object of this kind.

        Returns
        -------
        Likelihood or Prior
            The object, with its parameters checked.

        Examples
        --------
        >>> bl.likelihoods.Likelihood.parse({"name": "student", "nu": 3})
        Student(nu=3)
        """
        if isinstance(value, cls):
            return value
        if isinstance(value, type) and value in cls.registry.values():
            return value()
        if isinstance(value, str):
            value = {"name": value}
        if not isinstance(value, Mapping) or not isinstance(value.get("name"), str):
            raise SpecError(
                f"A {cls.kind} is a name, a dict with a 'name', or an object from "
                f"bl.{cls.kind}s, not {value!r}."
            )
        parameters = {str(key): item for key, item in value.items()}
        name = parameters.pop("name")
        if name in cls.aliases:
            raise SpecError(f"Unknown {cls.kind} '{name}'. Did you mean {cls.aliases[name]}?")
        check_choice(cls.kind, name, cls.registry)
        return cls.registry[name](**parameters)

    def to_dict(self) -> dict[str, Any]:
        """Return the name, and the parameters that differ from their defaults.

        Returns
        -------
        dict
            Plain values that `parse` reads back.

        Examples
        --------
        >>> bl.likelihoods.Student(nu=3).to_dict()
        {'name': 'student', 'nu': 3}
        """
        given: dict[str, Any] = {"name": self.name}
        for field in fields(self):
            value = getattr(self, field.name)
            if value is not None and (field.default is MISSING or value != field.default):
                given[field.name] = list(value) if isinstance(value, tuple) else value
        return given

    def __repr__(self) -> str:
        given = (f"{key}={value!r}" for key, value in self.to_dict().items() if key != "name")
        return f"{type(self).__name__}({', '.join(given)})"

    def _check_number(
        self,
        parameter: str,
        *,
        above: float = -math.inf,
        least: float = -math.inf,
        below: float = math.inf,
        also: Iterable[str | None] = (),
    ) -> None:
        """Check that a parameter is a number in range, or one of the words in `also`."""
        value = getattr(self, parameter)
        if isinstance(value, str | None) and value in also:
            return
        if _is_number(value):
            whole = isinstance(value, int)
            number = math.inf if whole and abs(value) > sys.float_info.max else float(value)
            if above < number < below and number >= least:
                object.__setattr__(self, parameter, int(value) if whole else number)
                return
        bounds = {"above": above, "at least": least, "below": below}
        rule = " and ".join(f"{word} {at:g}" for word, at in bounds.items() if math.isfinite(at))
        words = listing(word for word in also if word)
        raise SpecError(
            f"The {self.name} {self.kind}'s '{parameter}' must be a finite number"
            f"{' ' + rule if rule else ''}{', or ' + words if words else ''}, not {value!r}."
        )

    def _check_word(self, parameter: str, words: Collection[str]) -> None:
        """Check that a parameter is one of `words`."""
        check_choice(parameter, getattr(self, parameter), words)

    def _check_flag(self, parameter: str) -> None:
        """Check that a parameter is True or False."""
        if not isinstance(getattr(self, parameter), bool):
            raise SpecError(f"The {self.name} {self.kind}'s '{parameter}' must be True or False.")


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)

"""The frozen description of a model, which holds no data."""

import tomllib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from types import MappingProxyType
from typing import Any, Self

from bayeslin._utils.arguments import check_choice
from bayeslin._utils.files import write_whole
from bayeslin.data.formula.terms import spelling_among
from bayeslin.data.frames.selection import check_missing
from bayeslin.errors import SpecError, listing, unknown
from bayeslin.likelihoods import Likelihood
from bayeslin.priors import Prior

ARRAY = "<array>"  # Stands in a spec for a column that was given as an array.
BALANCED = "balanced"
WEIGHT_TYPES = ("auto", "frequency", "sampling")


@dataclass(frozen=True)
class Spec:
    """A model without its data. It round-trips through a dict and a TOML file.

    Attributes
    ----------
    formula
        None for a model made from arrays, and one-sided for a ranking from pairs.
    likelihood, prior, prior_on, weights, weight_type, offset, missing
        As `Model` takes them, with names and dicts turned into typed objects. A column that was
        given as an array is "<array>", and `Model.from_spec` needs it again.
    intercept
        Whether a model made from arrays has an intercept.

    Examples
    --------
    >>> spec = bl.Spec("y ~ x", likelihood="poisson")
    >>> bl.Spec.from_dict(spec.to_dict()) == spec
    True
    """

    formula: str | None = None
    likelihood: Any = "gaussian"
    prior: Any = "gaussian"
    prior_on: Mapping[str, Any] = field(default_factory=dict, hash=False)
    weights: str | None = None
    offset: str | None = None
    missing: str = "raise"
    intercept: bool = True
    weight_type: str = "auto"

    def __new__(cls, /, *_: object, **settings: object) -> Self:
        """Refuse a misspelt setting with the nearest right name."""
        for name in settings:
            if name not in (known := cls.__dataclass_fields__):
                raise SpecError(unknown("keyword", name, known))
        return super().__new__(cls)

    def __post_init__(self) -> None:
        for name in ("formula", "weights", "offset"):
            if not isinstance(getattr(self, name), str | None):
                raise SpecError(f"A spec's '{name}' must be text, not {getattr(self, name)!r}.")
        if not isinstance(self.intercept, bool) or (
            self.formula is not None and not self.intercept
        ):
            raise SpecError(
                "'intercept' is True or False, and for arrays only. In a formula, write '0 +'."
            )
        check_missing(self.missing)
        check_choice("weight_type", self.weight_type, WEIGHT_TYPES)
        given = {} if self.prior_on is None else self.prior_on
        if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
            raise SpecError(f"'prior_on' must map names to priors, not {given!r}.")
        prior_on = MappingProxyType({name: Prior.parse(prior) for name, prior in given.items()})
        object.__setattr__(self, "likelihood", Likelihood.parse(self.likelihood))
        object.__setattr__(self, "prior", Prior.parse(self.prior))
        object.__setattr__(self, "prior_on", prior_on)
        for role, column in self.likelihood.roles.items():
            if not isinstance(column, str):
                raise SpecError(f"A spec's '{role}' must name a column, not {column!r}.")

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_dict, (self.to_dict(),)

    @property
    def roles(self) -> dict[str, str]:
        """The columns or expressions that the model reads beside the formula's, by role."""
        given = {
            "weights": None if self.weights == BALANCED else self.weights,
            "offset": self.offset,
        }
        return {role: at for role, at in given.items() if at is not None} | self.likelihood.roles

    @property
    def _sampling(self) -> bool:
        """Whether there are weights, declared as sampling weights. A fit's spec always says."""
        return self.weights is not None and self.weight_type == "sampling"

    def _respelt(self, terms: Collection[str]) -> Self:
        """Return the spec with `prior_on`'s names, such as "z:I(x^2)", spelt as the terms are."""
        names = [spelling_among(name, terms) for name in self.prior_on]
        if len(set(names)) < len(names):
            raise SpecError(f"prior_on names one term twice, among {listing(self.prior_on)}.")
        if names == list(self.prior_on):
            return self
        return replace(self, prior_on=dict(zip(names, self.prior_on.values(), strict=True)))

    def to_dict(self) -> dict[str, Any]:
        """Return the spec as plain values, leaving out what is unset.

        Returns
        -------
        dict
            Text, numbers, lists and dicts, which JSON or TOML can hold.

        Examples
        --------
        >>> spec = bl.Spec("y ~ x", likelihood="poisson")
        >>> spec.to_dict()["likelihood"]
        {'name': 'poisson'}
        """
        plain = {
            "formula": self.formula,
            "weights": self.weights,
            "weight_type": None if self.weight_type == "auto" else self.weight_type,
            "offset": self.offset,
            "missing": self.missing,
            "intercept": self.intercept if self.formula is None else None,
            "likelihood": self.likelihood.to_dict(),
            "prior": self.prior.to_dict(),
            "prior_on": {name: prior.to_dict() for name, prior in self.prior_on.items()} or None,
        }
        return {name: value for name, value in plain.items() if value is not None}

    @classmethod
    def from_dict(cls, plain: Mapping[str, Any]) -> Self:
        """Invert `to_dict`. Likelihoods and priors may also be bare names.

        Parameters
        ----------
        plain
            The settings by name.

        Returns
        -------
        Spec
            The checked spec.

        Examples
        --------
        >>> bl.Spec.from_dict({"formula": "y ~ x", "prior": "laplace"}).prior
        Laplace()
        """
        if not isinstance(plain, Mapping):
            raise SpecError(f"A spec is a dict of settings, not {plain!r}.")
        return cls(**{str(name): value for name, value in plain.items()})

    def to_toml(self, path: str | PathLike[str] | None = None) -> str:
        """Return the spec as TOML.

        Parameters
        ----------
        path
            A file to write it to as well.

        Returns
        -------
        str
            The TOML text.

        Examples
        --------
        >>> spec = bl.Spec("y ~ x", likelihood="poisson")
        >>> spec.to_toml().splitlines()[0]
        'formula = "y ~ x"'
        """
        import tomli_w

        text = tomli_w.dumps(self.to_dict())
        if path is not None:
            write_whole(path, text.encode())
        return text

    @classmethod
    def from_toml(cls, path: str | PathLike[str]) -> Self:
        """Read a spec from a TOML file. Nothing in the file is ever run as code.

        Parameters
        ----------
        path
            The file, in UTF-8.

        Returns
        -------
        Spec
            The checked spec.

        Examples
        --------
        >>> text = bl.Spec("y ~ x").to_toml("model.toml")
        >>> bl.Spec.from_toml("model.toml").formula
        'y ~ x'
        """
        try:
            plain = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
        except (ValueError, RecursionError) as error:
            raise SpecError(f"'{path}' is not a TOML file in UTF-8: {error}") from None
        return cls.from_dict(plain)


def separate_arrays(settings: Mapping[str, Any]) -> tuple[Spec, dict[str, Any]]:
    """Return the spec for `Model`'s settings, and the arrays among them, by role."""
    plain = dict(settings)
    likelihood = Likelihood.parse(plain.get("likelihood", Spec.likelihood))
    given = {role: plain.get(role) for role in ("weights", "offset")} | likelihood.roles
    arrays = {role: column for role, column in given.items() if not isinstance(column, str | None)}
    own = dict[str, Any].fromkeys(arrays.keys() & likelihood.role_fields, ARRAY)
    plain["likelihood"] = replace(likelihood, **own) if own else likelihood
    return Spec.from_dict(plain | dict.fromkeys(arrays.keys() - own, ARRAY)), arrays
